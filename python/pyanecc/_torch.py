"""A PyTorch module to an ONNX file, by PyTorch's own exporter."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyanecc._errors import CompileError, need


def output_names(result: Any, tensor: type) -> list[str] | None:
    """Names that a caller can foresee. Nested results keep the exporter's."""
    if isinstance(result, tensor):
        return ["output"]
    if isinstance(result, tuple | list):
        names = getattr(result, "_fields", [f"output_{i}" for i in range(len(result))])
        result = dict(zip(names, result, strict=True))
    if isinstance(result, Mapping) and all(isinstance(x, tensor) for x in result.values()):
        return list(map(str, result))
    return None


def export(module: Any, example_inputs: Any, folder: Path) -> Path:
    """Exports the module as for inference, and leaves its mode as it was."""
    if not hasattr(module, "named_modules"):
        raise TypeError(f"compile takes a path or a PyTorch module, not {type(module).__name__}")
    torch = need("torch", "torch")
    need("onnxscript", "torch")
    if example_inputs is None:
        raise TypeError("a PyTorch module needs example_inputs, which fix its shapes")
    arguments, keywords = example_inputs, {}
    if isinstance(example_inputs, Mapping):
        arguments, keywords = (), dict(example_inputs)
    elif not isinstance(example_inputs, tuple | list):
        arguments = (example_inputs,)

    path = folder / f"{type(module).__name__}.onnx"
    modes = [(part, part.training) for part in module.modules()]
    try:
        module.eval()
        with torch.no_grad():
            names = output_names(module(*arguments, **keywords), torch.Tensor)
        torch.onnx.export(
            module,
            tuple(arguments),
            path,
            kwargs=keywords,
            output_names=names,
            dynamo=True,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        raise CompileError(f"PyTorch cannot export {path.stem}: {error}") from error
    finally:
        for part, training in modes:
            part.training = training
    return path
