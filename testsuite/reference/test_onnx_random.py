"""Single ONNX nodes with seeded attributes, against onnxruntime.

These are the operators and opsets that libonnx-testdata lacks, or has few forms of. Set
ANECC_ONNX_SEEDS for a wider sweep.
"""

import os
import random

import pytest
from conftest import CHIPS

np = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")
ort = pytest.importorskip("onnxruntime")

SEEDS = range(int(os.environ.get("ANECC_ONNX_SEEDS", "6")))
TOLERANCE = 0.02


def sizes(r, count, low, high):
    return [r.randint(low, high) for _ in range(count)]


def floats(r, *shape):
    values = np.random.default_rng(r.getrandbits(32)).normal(size=shape)
    return values.astype(np.float16).astype(np.float32)


def window(r, axes):
    kernel = sizes(r, axes, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": sizes(r, axes, 1, 3)}
    if r.random() < 0.3:
        kernel[:] = map(max, kernel, attributes["strides"])  # onnxruntime crops otherwise
        return attributes | {"auto_pad": r.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])}
    pads = [r.randrange(size) for size in kernel * 2]
    return attributes | {"pads": pads, "dilations": sizes(r, axes, 1, 2)}


# Each gives an operator, its opset, its inputs and its attributes. The first input is the model's.
def convolution(r):
    axes, groups = r.randint(1, 2), r.randint(1, 2)
    attributes = window(r, axes) | {"group": groups}
    inputs = [floats(r, 2, 4, *sizes(r, axes, 5, 9))]
    if r.random() < 0.5:
        inputs += [floats(r, 6, 4 // groups, *attributes["kernel_shape"]), floats(r, 6)]
        return "Conv", 22, inputs, attributes
    attributes["output_padding"] = [r.randrange(stride) for stride in attributes["strides"]]
    if "auto_pad" in attributes:
        del attributes["output_padding"]
    inputs += [floats(r, 4, 3, *attributes["kernel_shape"]), floats(r, 3 * groups)]
    return "ConvTranspose", 22, inputs, attributes


def pool(r):
    axes, op = r.randint(1, 2), r.choice(["MaxPool", "AveragePool", "LpPool"])
    attributes = window(r, axes) | {"ceil_mode": r.randint(0, 1)}
    if op == "AveragePool":
        attributes["count_include_pad"] = r.randint(0, 1)
    return op, 22, [floats(r, 1, 3, *sizes(r, axes, 5, 9))], attributes


def resize(r):
    x = floats(r, 1, 2, *sizes(r, 2, 3, 8))
    scales = np.float32([1, 1, *r.choices([0.5, 0.75, 1, 1.5, 2, 3], k=2)])
    if r.random() < 0.2:
        return "Resize", 10, [x, scales], {"mode": r.choice(["nearest", "linear"])}
    places = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
    attributes = {
        "mode": r.choice(["nearest", "linear", "cubic"]),
        "nearest_mode": r.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "coordinate_transformation_mode": r.choice(places),
    }
    if r.random() < 0.5 and (x.shape * scales).astype(int).tolist() != list(x.shape):
        return "Resize", 19, [x, None, scales], attributes
    if r.random() < 0.3:
        attributes["coordinate_transformation_mode"] = "align_corners"
    else:
        attributes["keep_aspect_ratio_policy"] = r.choice(["stretch", "not_larger", "not_smaller"])
    return (
        "Resize",
        19,
        [x, None, None, np.int64(sizes(r, 2, 4, 12))],
        attributes | {"axes": [2, 3]},
    )


def pad(r):
    mode = r.choice(["constant", "reflect", "edge", "wrap"])
    pads = np.int64(sizes(r, 4, -1 if mode == "constant" else 0, 2))
    inputs = [floats(r, 3, 4, 5), pads, floats(r), np.int64(r.sample([0, 1, -1], 2))]
    return "Pad", 19, inputs, {"mode": mode}


def norm(r):
    x, axis = floats(r, 2, 6, 3, 5), r.randint(-3, -1)
    weight = floats(r, *x.shape[r.randint(axis, -1) :])
    return r.choice(
        [
            ("LayerNormalization", 17, [x, weight, weight], {"axis": axis}),
            ("RMSNormalization", 23, [x, weight], {"axis": axis}),
            ("GroupNormalization", 21, [x, floats(r, 6), floats(r, 6)], {"num_groups": 3}),
            ("LpNormalization", 21, [x], {"axis": axis, "p": r.randint(1, 2)}),
            ("LRN", 13, [x], {"size": r.choice([1, 3, 5]), "alpha": 0.5}),
        ]
    )


def einsum(r):
    size = dict(zip("abcde", sizes(r, 5, 1, 4), strict=True))
    terms = ["".join(r.sample("abcde", r.randint(1, 4))) for _ in range(r.randint(1, 3))]
    letters = sorted(set("".join(terms)))
    result = "".join(r.sample(letters, r.randint(1, min(len(letters), 4))))
    inputs = [np.abs(floats(r, *map(size.get, term))) for term in terms]
    return "Einsum", 12, inputs, {"equation": f"{','.join(terms)}->{result}"}


def attention(r):
    heads, length = r.choice([2, 4]), r.randint(2, 5)
    attributes = {"is_causal": r.randint(0, 1)}
    inputs = [floats(r, 2, n, length, 8) for n in (4, heads, heads)]
    if r.random() < 0.5:
        inputs = [x.reshape(2, length, -1) for x in inputs]
        attributes |= {"q_num_heads": 4, "kv_num_heads": heads}
    mask = floats(r, length, length)
    mask[:, 0] = 1
    masks = [[], [mask], [mask > 0], [np.where(mask > 0, 0, -np.inf).astype(np.float32)]]
    return "Attention", 23, inputs + r.choice(masks), attributes


def rotary(r):
    turned = r.choice([4, 8])
    tables = [floats(r, 9, turned // 2) for _ in range(2)]
    x = floats(r, *r.choice([(2, 3, 4, 8), (2, 4, 24)]))
    attributes = {"interleaved": r.randint(0, 1), "rotary_embedding_dim": turned, "num_heads": 3}
    return "RotaryEmbedding", 23, [x, *tables, np.int64([sizes(r, 4, 0, 8)] * 2)], attributes


def recurrent(r):
    op, gates = r.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction = r.choice(["forward", "reverse", "bidirectional"])
    n = 2 if direction == "bidirectional" else 1
    attributes = {"direction": direction, "hidden_size": 5}
    weights = [floats(r, n, gates * 5, 3), floats(r, n, gates * 5, 5), floats(r, n, gates * 10)]
    inputs = [floats(r, 4, 2, 3), *(w / 2 for w in weights), None, floats(r, n, 2, 5)]
    if op == "GRU":
        attributes["linear_before_reset"] = r.randint(0, 1)
    if op == "LSTM":
        inputs += [floats(r, n, 2, 5), floats(r, n, 15)]
    return op, 14, inputs, attributes


def reduction(r):
    op = r.choice(["Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare"])
    axes = np.int64(r.sample([0, 1, -1], r.randint(0, 3)))
    attributes = {"keepdims": r.randint(0, 1)}
    return f"Reduce{op}", 18, [np.abs(floats(r, 3, 4, 5)), axes], attributes


def model_of(op, opset, inputs, attributes):
    helper, kind = onnx.helper, onnx.TensorProto.FLOAT
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    stored = [onnx.numpy_helper.from_array(x, n) for x, n in zip(inputs, names, strict=True) if n]
    graph = helper.make_graph(
        [helper.make_node(op, names, ["y"], **attributes)],
        "one",
        [helper.make_tensor_value_info("x0", kind, inputs[0].shape)],
        [helper.make_tensor_value_info("y", kind, None)],
        stored[1:],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


MAKERS = [convolution, pool, resize, pad, norm, einsum, attention, rotary, recurrent, reduction]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make", MAKERS)
def test_against_onnxruntime(run, tmp_path, make, seed):
    op, opset, inputs, attributes = make(random.Random(seed))
    onnx.save(model_of(op, opset, inputs, attributes), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", inputs[0])
    session = ort.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])
    wanted = np.atleast_1d(session.run(None, {"x0": inputs[0]})[0])

    run("anecc", "m.onnx", "--target", CHIPS[seed % len(CHIPS)], "-o", "m.hwx", cwd=tmp_path)
    run("anerun", "m.hwx", "--device", "emulator", "-i", "x.npy", "-o", "y.npy", cwd=tmp_path)
    got = np.load(tmp_path / "y.npy")
    case = f"{op} {opset} {inputs[0].shape} {attributes}"
    assert got.shape == wanted.shape, case
    assert np.abs(got - wanted).max() <= TOLERANCE * np.abs(wanted).max(), case


def gather_by_negated(op, table, indices, axis, folder):
    """Saves y = op(table, -x), so that the indices are computed and not an input's own."""
    helper, kinds = onnx.helper, onnx.TensorProto
    nodes = [("Neg", ["x"], ["i"], {}), (op, ["table", "i"], ["y"], {"axis": axis})]
    graph = helper.make_graph(
        [helper.make_node(*node[:3], **node[3]) for node in nodes],
        "gather",
        [helper.make_tensor_value_info("x", kinds.INT64, indices.shape)],
        [helper.make_tensor_value_info("y", kinds.FLOAT, None)],
        [onnx.numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, folder / "m.onnx")
    np.save(folder / "x.npy", -indices)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("op", ["Gather", "GatherElements"])
def test_computed_indices(run, tmp_path, op, axis):
    shape = [3, 4, 5]
    shape[axis] = 2048
    table = floats(random.Random(0), *shape)
    indices = np.int64([0, 2047, -1, -2048, 1025, 2046, -1027, 7, 1, 7, 513, -2])
    indices = indices.reshape((2, 2, 3) if op == "GatherElements" else (3, 4))
    gather_by_negated(op, table, indices, axis, tmp_path)
    wanted = ort.InferenceSession(tmp_path / "m.onnx").run(None, {"x": -indices})[0]
    run("anecc", "m.onnx", "-o", "m.hwx", cwd=tmp_path)
    run("anerun", "m.hwx", "--device", "emulator", "-i", "x.npy", "-o", "y.npy", cwd=tmp_path)
    got = np.load(tmp_path / "y.npy")
    assert got.shape == wanted.shape
    assert np.abs(got - wanted).max() <= 2**-14


def test_computed_indices_beyond_fp16(run, tmp_path):
    gather_by_negated("Gather", np.ones((2049, 2), np.float32), np.int64([1]), 0, tmp_path)
    done = run("anecc", "m.onnx", "-o", "m.hwx", status=1, cwd=tmp_path)
    assert "at most 2048 places" in done.stderr


@pytest.mark.parametrize(
    ("size", "weight", "bias"),
    [(0.015, 0.01, 1e-4), (1500, 0.01, 0.1), (5000, 0.03, 0.1), (1, 0.01, 10000)],
)
def test_faint_last_layer(run, tmp_path, size, weight, bias):
    """Products near 2^-16 keep their precision, and large sums their range."""
    r = random.Random(0)
    inputs = [floats(r, 1, 1024) * size, floats(r, 10, 1024) * weight, floats(r, 10) * bias]
    onnx.save(model_of("Gemm", 13, inputs, {"transB": 1}), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", inputs[0])
    run("anecc", "m.onnx", "-o", "m.hwx", cwd=tmp_path)
    run("anerun", "m.hwx", "--device", "emulator", "-i", "x.npy", "-o", "y.npy", cwd=tmp_path)
    wanted = inputs[0] @ inputs[1].T + inputs[2]
    assert np.abs(np.load(tmp_path / "y.npy") - wanted).max() <= TOLERANCE * np.abs(wanted).max()
