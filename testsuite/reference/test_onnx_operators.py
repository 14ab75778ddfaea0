"""ONNX's own test data, from Debian's libonnx-testdata: each case is right or refused, never wrong.

Every input but the first becomes a constant. Cases with floats beyond fp16's range are left out.
"""

import itertools
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import CHIPS

np = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")
reference = pytest.importorskip("onnx.reference")

DATA = Path("/usr/share/libonnx-testdata/data")
SUITES = ["node", "pytorch-converted", "pytorch-operator"]
LEAST_RIGHT = 690
TOLERANCE = 0.02
# These tell 10000 from 10001, which are one number in fp16. They are held to ONNX's reference
# evaluator on the input as it reaches the model.
ROUNDED = re.compile(r"test_(log)?softmax_large_number")


def tensors(case, kind, declared):
    """None if one of them is a sequence or an optional."""
    if not all(value.type.HasField("tensor_type") for value in declared):
        return None
    folder = case / "test_data_set_0"
    return [onnx.load_tensor(folder / f"{kind}_{i}.pb") for i in range(len(declared))]


def fits_fp16(array):
    largest = np.abs(array.astype(float)).max(initial=0) if array.dtype.kind == "f" else 0
    return largest == 0 or 2**-24 <= largest <= 65504


def judge(case, folder, run, chip):
    model = onnx.load(case / "model.onnx")
    stored = {tensor.name for tensor in model.graph.initializer}
    declared = [value for value in model.graph.input if value.name not in stored]
    inputs = tensors(case, "input", declared)
    outputs = tensors(case, "output", model.graph.output)
    for value, tensor in list(zip(declared, inputs or [], strict=False))[1:]:
        tensor.name = value.name
        model.graph.initializer.append(tensor)
    folder.mkdir()
    onnx.save(model, folder / "m.onnx")
    done = run("anecc", "m.onnx", "-j1", "--target", chip, "-o", "m.hwx", status=None, cwd=folder)
    if done.returncode == 1 and "error: " in done.stderr and "internal" not in done.stderr:
        return "refused", done.stderr
    if done.returncode:
        return "wrong", done.stderr

    arrays = [onnx.numpy_helper.to_array(tensor) for tensor in inputs + outputs]
    if not all(map(fits_fp16, arrays)):
        return "out of range", ""
    if ROUNDED.match(case.name):
        rounded = {declared[0].name: arrays[0].astype(np.float16).astype(np.float32)}
        arrays[1:] = reference.ReferenceEvaluator(model).run(None, rounded)
    arguments = ["--device", "emulator"]
    if inputs:
        np.save(folder / "x.npy", arrays[0])
        arguments += ["--input", f"{declared[0].name}=x.npy"]
    for i, value in enumerate(model.graph.output):
        arguments += ["--output", f"{value.name}={i}.npy"]
    done = run("anerun", "m.hwx", *arguments, status=None, cwd=folder)
    if done.returncode:
        return "wrong", done.stderr
    for i, array in enumerate(arrays[len(inputs) :]):
        got, wanted = np.load(folder / f"{i}.npy").astype(float), np.atleast_1d(array).astype(float)
        if got.shape != wanted.shape:
            return "wrong", f"shape {got.shape}, not {wanted.shape}"
        error, largest = np.abs(got - wanted).max(), np.abs(wanted).max()
        if not error <= TOLERANCE * largest:
            return "wrong", f"output {i} is off by {error}, of {largest}"
    return "right once rounded" if ROUNDED.match(case.name) else "right", ""


def test_right_or_refused(run, tmp_path):
    cases = sorted(model.parent for suite in SUITES for model in DATA.glob(f"{suite}/*/model.onnx"))
    if not cases:
        pytest.skip(f"libonnx-testdata is not in {DATA}")

    def verdict(case, chip):
        return judge(case, tmp_path / f"{case.parent.name}-{case.name}", run, chip)

    with ThreadPoolExecutor(2) as pool:
        verdicts = dict(zip(cases, pool.map(verdict, cases, itertools.cycle(CHIPS)), strict=True))
    for case, (kind, detail) in verdicts.items():
        print(f"{kind}: {case.name}: {detail.strip()}")
    counts = Counter(kind for kind, _ in verdicts.values())
    print(counts)
    assert {case.name: why for case, (kind, why) in verdicts.items() if kind == "wrong"} == {}
    assert counts["right"] >= LEAST_RIGHT
