"""pyanecc compare: an ONNX model here and in onnxruntime, layer by layer.

A tap keeps a layer from being fused with the next, so the outputs come from a compile without any.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

import pyanecc
from pyanecc._errors import Error
from pyanecc._model import ON_EMULATOR
from pyanecc._terminal import note, plain

Arrays = dict[str, NDArray[Any]]
FP16_MAX = float(np.finfo(np.float16).max)
MOST_OUTPUT_AXES = 4


def graph_inputs(graph: onnx.GraphProto) -> dict[str, np.dtype[Any]]:
    stored = {tensor.name for tensor in graph.initializer}
    return {
        value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        for value in graph.input
        if value.name not in stored
    }


def read_inputs(specs: list[str], types: dict[str, np.dtype[Any]]) -> Arrays:
    arrays = {}
    for spec in specs:
        name, named, path = spec.partition("=")
        if not named and len(types) == 1:
            name, path = next(iter(types)), spec
        if name not in types:
            raise Error(f"--input {spec}: give NAME=FILE.npy, with one of {list(types)}")
        try:
            arrays[name] = np.load(path).astype(types[name])
        except (ValueError, EOFError, AttributeError) as error:
            raise Error(f"{path} is not an .npy file of numbers") from error
    return arrays


def invent_input(tensor: pyanecc.Tensor, dtype: np.dtype[Any], seed: int) -> NDArray[Any]:
    """Ones are valid as token ids, and as a mask that keeps everything."""
    is_real = dtype.kind == "f"
    note(f"no --input for {tensor.name!r}: using {'normal noise' if is_real else 'ones'}")
    if is_real:
        return np.random.default_rng(seed).standard_normal(tensor.shape).astype(dtype)
    return np.ones(tensor.shape, dtype)


def run_reference(model: onnx.ModelProto, folder: Path, taps: list[str], inputs: Arrays) -> Arrays:
    """Adds the taps to the model's outputs."""
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in taps)
    scalars = {v.name for v in model.graph.input if not v.type.tensor_type.shape.dim}
    inputs = {name: x.reshape(()) if name in scalars else x for name, x in inputs.items()}
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    settings.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(folder)
    )
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), settings, ["CPUExecutionProvider"]
        )
        results = session.run(None, inputs)
    except Exception as error:  # onnxruntime's errors have no common base
        raise Error(f"onnxruntime cannot run the model: {error}") from error
    return {value.name: x for value, x in zip(session.get_outputs(), results, strict=True)}


def percent_off(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    """The largest error over the largest value, scores that both sides have masked aside."""
    ours, theirs = ours.ravel().astype(np.float64), theirs.ravel().astype(np.float64)
    counts = (ours != theirs) & ~((theirs < -FP16_MAX) & (ours < -FP16_MAX / 2))
    largest = np.abs(theirs[np.isfinite(theirs) & (theirs >= -FP16_MAX)]).max(initial=0)
    with np.errstate(all="ignore"):
        error = 100 * np.abs(ours - theirs)[counts].max(initial=0) / (largest or 1)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


class Comparison:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.program = options, folder / "model.hwx"
        self.shapes: list[str] = list(options.shape)

    def compile(self, quantize: str | None = None, taps: list[str] | None = None) -> dict[str, Any]:
        given = {n: getattr(self.options, n) for n in ("define", "target", "activations", "norms")}
        return pyanecc.compile(
            self.options.model,
            self.program,
            shape=self.shapes,
            quantize=quantize,
            tap=taps,
            **given,
        )

    def open(self) -> pyanecc.Model:
        return pyanecc.Model(self.program, self.options.device)

    def run(self, inputs: Arrays, quantize: str | None, taps: list[str]) -> tuple[Any, Arrays]:
        """The report and outputs of the model as it is, and the taps."""
        self.compile(quantize, taps)
        with self.open() as model:
            results = model.run(inputs)
        report = self.compile(quantize)
        with self.open() as model:
            return report, results | model.run(inputs)


def print_table(rows: list[list[str]]) -> None:
    widths = [max(len(row[i]) for row in rows) for i in range(len(rows[0]))]
    for row in rows:
        cells = zip(row, widths, strict=True)
        print("  ".join(c.ljust(w) if i < 2 else c.rjust(w) for i, (c, w) in enumerate(cells)))


def compare(options: argparse.Namespace) -> int:
    try:
        model = onnx.load(options.model, "protobuf", load_external_data=False)
    except Exception as error:  # the compiler can name the cause
        pyanecc.compile(options.model, dry_run=True)
        raise Error(f"{options.model}: {error}") from error
    types = graph_inputs(model.graph)
    inputs = read_inputs(options.input, types)
    outputs = [value.name for value in model.graph.output]

    with tempfile.TemporaryDirectory(prefix="pyanecc-") as folder:
        ours = Comparison(options, Path(folder))
        ours.shapes += [f"{n}={','.join(map(str, x.shape))}" for n, x in inputs.items() if x.ndim]
        layers = {layer["name"] for layer in ours.compile()["layers"]}
        with ours.open() as plain_model:
            note(ON_EMULATOR if plain_model.device == "emulator" else f"on {plain_model.device}")
            for seed, tensor in enumerate(plain_model.inputs):
                if tensor.name not in inputs:
                    inputs[tensor.name] = invent_input(tensor, types[tensor.name], seed)

        # The pieces of a norm that was recognised are no layers: tapped, they could overflow.
        makers = {name: node for node in model.graph.node for name in node.output if name}
        taps = [
            name
            for name, node in makers.items()
            if name not in outputs and name == node.output[0] and layers & {name, node.name}
        ]
        expected = run_reference(model, options.model.resolve().parent, taps, inputs)
        taps = [name for name in taps if expected[name].ndim <= MOST_OUTPUT_AXES]
        formats = {"fp16": None} | (
            {options.quantize: options.quantize} if options.quantize else {}
        )
        reports, errors = {}, {}
        for title, quantize in formats.items():
            reports[title], results = ours.run(inputs, quantize, taps)
            errors[title] = {
                name: percent_off(results[name], expected[name])
                for name in makers
                if name in results
            }

    def label(name: str) -> str:
        return plain(makers[name].name or name) + (" (output)" if name in outputs else "")

    rows = [["layer", "operator", *formats]]
    for name in errors["fp16"]:
        cells = [f"{errors[title][name]:.2f}%" for title in formats]
        rows.append([label(name), plain(makers[name].op_type), *cells])
    print_table(rows)
    print("Each is the largest error, as a share of that layer's largest value in onnxruntime.")
    for title, report in reports.items():
        first = next((name for name, e in errors[title].items() if e > options.tolerance), None)
        verdict = f"the first layer to diverge is {label(first)}" if first else "no layer diverges"
        print(
            f"{title}: {verdict} (tolerance {options.tolerance:g}%); "
            f"{report['weight_bytes'] / 2**20:.1f} MiB of weights, "
            f"an estimated {report['estimate_us'] / 1000:.3g} ms on {report['target']}"
        )
    return int(any(error > options.tolerance for error in errors["fp16"].values()))
