"""What pyanecc raises and warns of."""

import importlib
from types import ModuleType


class Error(Exception):
    """The base of pyanecc's errors."""


class CompileError(Error):
    """The compiler refused a model or an option. The text is the compiler's own."""


class RunError(Error):
    """A model could not be opened or run, or was given what it cannot take."""


class AneccWarning(UserWarning):
    """A warning of the compiler's or the runtime's."""


class EmulatorWarning(AneccWarning):
    """No Neural Engine can run the model, so the emulator does."""


def need(module: str, extra: str) -> ModuleType:
    """Imports a module that comes with one of the package's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Error(f"this needs {error.name}: pip install 'pyanecc[{extra}]'") from error
