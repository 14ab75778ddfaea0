"""Seeded YAML graphs of every operation, on the emulator and as Core ML, against PyTorch.

The C tests use anecc's own reference, which could share a misreading of PyTorch with the
compiler. Set ANECC_SEEDS to a range such as 100-900 to try other graphs.
"""

import json
import os
import random

import pytest

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
F = torch.nn.functional

FIRST_SEED, END_SEED = map(int, os.environ.get("ANECC_SEEDS", "0-6").split("-"))
SIZES = (1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 32, 33, 47, 64, 67)
MOST_ELEMENTS = 30_000


class Model:
    """Builds a graph and, beside it, PyTorch's value for each name."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        torch.manual_seed(seed)
        self.values, self.inputs, self.weights, self.nodes = {}, {}, {}, []

    def define(self, value):
        name = f"t{len(self.values)}"
        self.values[name] = value
        return name

    def size(self, least=1, most=67):
        return self.random.choice([size for size in SIZES if least <= size <= most])

    def flip(self):
        return self.random.random() < 0.5

    def axis(self, x):
        rank = self.values[x].dim()
        return self.random.randrange(-rank, rank)

    def shape(self, x):
        return list(self.values[x].shape)

    def operand(self, shape, deviation=1.0, constant=None):
        value = (torch.randn(shape) * deviation).half().float()
        name = self.define(value)
        is_constant = self.flip() if constant is None else constant
        (self.weights if is_constant else self.inputs)[name] = value
        return name

    def weight(self, shape, deviation=1.0):
        return self.operand(shape, deviation, constant=self.random.random() < 0.85)

    def fresh_input(self, rank):
        shape = [self.size() for _ in range(rank)]
        while torch.Size(shape).numel() > MOST_ELEMENTS:
            shape[self.random.randrange(rank)] = self.size(most=5)
        return self.operand(shape, constant=False)

    def add(self, op, inputs, function=None, **attributes):
        function = function or getattr(F, op, None) or getattr(torch, op)
        operands = [self.values[x] if isinstance(x, str) else torch.tensor(x) for x in inputs]
        value = function(*operands, **attributes)
        name = self.define(value.reshape(1) if value.dim() == 0 else value)
        self.nodes.append({"name": name, "op": op, "inputs": inputs, **attributes})
        return name

    def pair(self, low, high, axes=2):
        numbers = [self.random.randint(low, high) for _ in range(axes)]
        return (numbers, numbers) if axes == 2 and self.flip() else (numbers[0], numbers[:1] * axes)


def away_from_zero(m, x):
    return m.add("add", [m.add("abs", [x]), 0.5])


def activation(m, x):
    op, attributes = m.random.choice(
        [(op, {}) for op in ("relu", "relu6", "sigmoid", "tanh", "silu", "softplus", "abs", "gelu")]
        + [("gelu", {"approximate": "tanh"}), ("leaky_relu", {"negative_slope": 0.2})]
        + [("clamp", {"min": -0.5}), ("clamp", {"min": -1, "max": 0.75})]
    )
    return m.add(op, [x], **attributes)


def function_with_pole(m, x):
    op = m.random.choice(["log", "sqrt", "rsqrt", "reciprocal", "exp"])
    return m.add(op, [m.add("tanh", [x]) if op == "exp" else away_from_zero(m, x)])


def arithmetic(m, x):
    op = m.random.choice(["add", "sub", "mul", "div", "maximum", "minimum"])
    shape = [size if m.flip() else 1 for size in m.shape(x)]
    other = m.operand(shape[m.random.randrange(len(shape)) :]) if m.flip() else 0.75
    a, b = (x, other) if m.flip() else (other, x)
    return m.add(op, [a, away_from_zero(m, b) if op == "div" and isinstance(b, str) else b])


def linear(m, x):
    depth, outputs = m.shape(x)[-1], m.size()
    shape = m.random.choice([[outputs], [outputs], [1], [1, outputs][-len(m.shape(x)) :]])
    bias = [m.weight(shape)] if m.flip() else []
    return m.add("linear", [x, m.weight([outputs, depth], depth**-0.5), *bias])


def matmul(m, x):
    *batch, rows, depth = [1, *m.shape(x)] if len(m.shape(x)) == 1 else m.shape(x)
    batch = [size if m.flip() else 1 for size in batch] if m.flip() else []
    if m.flip() or len(m.shape(x)) == 1:
        return m.add("matmul", [x, m.operand([*batch, depth, m.size()], depth**-0.5)])
    return m.add("matmul", [m.operand([*batch, m.size(), rows], rows**-0.5), x])


def convolution(m, x):
    shape = m.shape(x)
    if len(shape) < 3:
        return None
    axes = len(shape) - 2
    groups = m.random.choice([g for g in (1, 1, 1, 2, 4, shape[1]) if shape[1] % g == 0])
    outputs = groups * (m.size(most=33) if groups < 5 else m.random.randint(1, 2))
    kernel = m.pair(1, 5, axes)[1]
    (padding, pads), (dilation, dilations) = m.pair(0, 3, axes), m.pair(1, 2, axes)
    windows = zip(shape[2:], pads, kernel, dilations, strict=True)
    if any(size + 2 * pad <= (k - 1) * d for size, pad, k, d in windows):
        return None
    weight = [outputs, shape[1] // groups, *kernel]
    inputs = [x, m.operand(weight, torch.Size(weight[1:]).numel() ** -0.5, constant=True)]
    inputs += [m.weight([outputs])] if m.flip() else []
    attributes = {"stride": m.pair(1, 3, axes)[0], "padding": padding, "dilation": dilation}
    return m.add(f"conv{axes}d", inputs, groups=groups, **attributes)


def pool(m, x):
    kernel, sides = m.pair(1, 4)
    if len(m.shape(x)) < 3 or min(m.shape(x)[-2:]) < max(sides):
        return None
    attributes = {"stride": m.pair(1, 3)[0]} if m.flip() else {}
    attributes |= {"padding": [side // 2 for side in sides]} if m.flip() else {}
    return m.add(
        m.random.choice(["max_pool2d", "avg_pool2d"]), [x], kernel_size=kernel, **attributes
    )


def reduction(m, x):
    rank = len(m.shape(x))
    dim = m.axis(x) if m.flip() else m.random.sample(range(rank), m.random.randint(1, rank))
    return m.add(m.random.choice(["sum", "mean", "amax"]), [x], dim=dim, keepdim=m.flip())


def softmax(m, x):
    return m.add("softmax", [x], dim=m.axis(x))


def norm(m, x):
    def layer_norm(x, weight=None, bias=None, eps=1e-5):
        return F.layer_norm(x, x.shape[-1:], weight, bias, eps)

    def rms_norm(x, weight=None, bias=0, eps=1e-6):
        return F.rms_norm(x, x.shape[-1:], weight, eps) + bias

    function = m.random.choice([layer_norm, rms_norm])
    affine = [m.weight(m.shape(x)[-1:]) for _ in range(m.random.randint(0, 2))]
    # Of a row that is nearly flat, a norm magnifies the rounding of the steps before.
    attributes = {} if x in m.inputs else {"eps": 0.1}
    return m.add(function.__name__, [x, *affine], function, **attributes)


def batch_norm(m, x):
    if len(m.shape(x)) < 2:
        return None
    mean, variance, *affine = (m.weight(m.shape(x)[1:2]) for _ in range(m.random.randint(2, 4)))
    return m.add("batch_norm", [x, mean, away_from_zero(m, variance), *affine])


def pad(m, x):
    amounts = [m.random.randint(0, 3) for _ in range(2 * m.random.randint(1, len(m.shape(x))))]
    return m.add("pad", [x], pad=amounts)


def reshape(m, x):
    left, shape = m.values[x].numel(), []
    for _ in range(m.random.randint(0, 3)):
        shape.append(m.random.choice([d for d in range(1, 129) if left % d == 0]))
        left //= shape[-1]
    shape.insert(m.random.randint(0, len(shape)), -1 if m.flip() else left)
    return m.add("reshape", [x], shape=shape)


def permute(m, x):
    rank = len(m.shape(x))
    return m.add("permute", [x], dims=m.random.sample(range(rank), rank))


def take(m, x):
    dim = m.axis(x)
    start, end = sorted(m.random.sample(range(m.shape(x)[dim] + 1), 2))

    def function(x, dim, start, end):
        return x.narrow(dim, start, end - start)

    return m.add("slice", [x], function, dim=dim, start=start, end=end)


def cat(m, x):
    dim, shape = m.axis(x), m.shape(x)
    shape[dim] = m.size(most=17)
    pieces = m.random.sample([x, x, m.operand(shape)], m.random.randint(2, 3))
    return m.add("cat", pieces, lambda *parts, dim: torch.cat(parts, dim), dim=dim)


def attention(m, q):
    *batch, queries, depth = [0, *m.shape(q)] if len(m.shape(q)) == 1 else m.shape(q)
    if not queries:
        return None
    if batch:
        batch[-1] = m.random.choice([h for h in (1, 2, batch[-1]) if batch[-1] % h == 0])
    if len(batch) == 2 and m.flip():  # a batch of one is broadcast, of queries or of keys
        batch[0] = 3 if batch[0] == 1 else 1
    keys = m.size()
    inputs = [m.add("tanh", [q]), m.operand([*batch, keys, depth])]
    inputs.append(m.operand([*batch, keys, m.size()]))
    attributes = m.random.choice([{}, {"is_causal": True}, {"scale": 0.1}])
    if m.flip() and "is_causal" not in attributes:
        inputs.append(m.operand([m.random.choice([1, queries]), keys]))

    def function(*operands, **attributes):
        return F.scaled_dot_product_attention(*operands, enable_gqa=bool(batch), **attributes)

    return m.add("scaled_dot_product_attention", inputs, function, **attributes)


STEPS = (
    *(activation, function_with_pole, arithmetic, linear, matmul, convolution, pool, reduction),
    *(softmax, norm, batch_norm, pad, reshape, permute, take, cat, attention),
)


def chain(m, required):
    """Up to four steps from an input, one of which is `required` if the shape allows it."""
    x = start = m.fresh_input(m.random.choice([1, 2, 3, 4, 4]))
    steps = [required, *m.random.choices(STEPS, k=m.random.randint(0, 3))]
    for step in m.random.sample(steps, len(steps)):
        if m.values[x].numel() <= 4 * MOST_ELEMENTS and m.values[x].abs().max() < 30:
            x = step(m, x) or x
    return activation(m, x) if x == start else x


@pytest.mark.parametrize("seed", range(FIRST_SEED, END_SEED))
def test_random_model(compiled, tmp_path, seed):
    m = Model(seed)
    outputs = [chain(m, step) for step in STEPS]
    used = {x for node in m.nodes for x in node["inputs"]}
    inputs = {name: value for name, value in m.inputs.items() if name in used}
    safetensors.save_file(m.weights, tmp_path / "weights.safetensors")
    graph = {"weights": "weights.safetensors", "inputs": {x: m.shape(x) for x in inputs}}
    graph |= {"nodes": m.nodes, "outputs": outputs}
    (tmp_path / "model.yaml").write_text(json.dumps(graph))

    results = compiled(tmp_path / "model.yaml", outputs)(**inputs)
    for name in outputs:
        expected = m.values[name]
        steps = [node for node in m.nodes if int(node["name"][1:]) <= int(name[1:])][-6:]
        assert results[name].shape == expected.shape, steps
        # Values are near 1 on the way, so a result that is small may have their error.
        assert (results[name] - expected).abs().max() <= 0.01 * max(expected.abs().max(), 1), steps
