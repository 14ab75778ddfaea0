"""Compile models for Apple's Neural Engine, and run them.

report = pyanecc.compile("model.onnx", "model.hwx", target="m3")
with pyanecc.Model("model.hwx") as model:
    outputs = model.run({"x": x})
"""

from pyanecc._compile import compile
from pyanecc._errors import AneccWarning, CompileError, EmulatorWarning, Error, RunError
from pyanecc._libraries import compiler
from pyanecc._model import Model, Tensor

__version__: str = compiler.anecc_version().decode()
__all__ = [
    "AneccWarning",
    "CompileError",
    "EmulatorWarning",
    "Error",
    "Model",
    "RunError",
    "Tensor",
    "compile",
]
