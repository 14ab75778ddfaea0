"""pyanecc.compile: keyword arguments to libanecc's options, and its messages to exceptions."""

import json
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pyanecc._errors import AneccWarning, CompileError
from pyanecc._libraries import IR, MESSAGES, OK, REPORT, c_string, compiler, text
from pyanecc._torch import export


def compile(
    model: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    example_inputs: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Compiles `model` to `output`, and returns the report. Its times are estimates.

    `model` is the path of any input of anecc, or a PyTorch module with `example_inputs`: a tuple
    of arguments, or a dict of keyword arguments. Options are anecc's long ones, with `_` for `-`.
    One that may be repeated takes a list, or a dict if its values are NAME=VALUE:

        compile("m.onnx", "m.hwx", target="m3", shape={"x": (1, 3, 224, 224)}, tap=["conv1"])

    With `emit_ir` the text is the report's member "ir". Ctrl-C cancels, and leaves no file.
    """
    if isinstance(model, str | bytes | os.PathLike):
        if example_inputs is not None:
            raise TypeError("example_inputs is for a PyTorch module; a file takes shape={...}")
        report, messages = compile_file(model, output, options)
    else:
        with tempfile.TemporaryDirectory(prefix="pyanecc-") as folder:
            exported = export(model, example_inputs, Path(folder))
            report, messages = compile_file(exported, output, options)
    if messages:
        warnings.warn(messages, AneccWarning, stacklevel=2)
    return report


def spellings(value: Any) -> Iterator[bytes]:
    """What the command line would give an option, once for each time that it would be given."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            if isinstance(item, tuple | list):
                item = ",".join(map(str, item))
            elif isinstance(item, bool) or item is None:
                item = str(item).lower()
            yield c_string(f"{name}={item}")
    elif isinstance(value, tuple | list):
        yield from map(c_string, value)
    elif value is not None:
        yield c_string(int(value) if isinstance(value, bool) else value)


def compile_file(source: object, output: object, options: Mapping[str, Any]) -> tuple[Any, str]:
    """The report, and the warnings."""
    handle = compiler.anecc_create()
    if not handle:
        raise MemoryError

    def result(which: int) -> str:
        return text(compiler.anecc_text(handle, which))

    def check(status: int) -> None:
        if status != OK:
            raise CompileError(result(MESSAGES).rstrip())

    paths = c_string(source), None if output is None else c_string(output)
    # Python sees Ctrl-C only between calls into C, so the compiler gets a thread of its own. That
    # thread also destroys it, which no second Ctrl-C can make happen too early.
    with ThreadPoolExecutor(1) as thread:
        try:
            for name, value in options.items():
                for spelling in spellings(value):
                    check(compiler.anecc_set(handle, c_string(name.replace("_", "-")), spelling))
            check(thread.submit(compiler.anecc_compile, handle, *paths).result())
            report = json.loads(result(REPORT) or "{}")
            if ir := result(IR):
                report["ir"] = ir
            return report, result(MESSAGES).rstrip()
        finally:
            compiler.anecc_cancel(handle)
            thread.submit(compiler.anecc_destroy, handle)
