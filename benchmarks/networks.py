"""Public networks as YAML graphs, for estimates.py: the shapes from their papers, with no weights.

Batch norms that follow a convolution are taken as folded into its bias.
"""

from typing import Any


class Graph:
    def __init__(self, *shape: int) -> None:
        self.inputs = {"x": list(shape)}
        self.constants: dict[str, Any] = {}
        self.nodes: list[dict[str, Any]] = []

    def constant(self, *shape: int) -> str:
        name = f"w{len(self.constants)}"
        self.constants[name] = {"shape": shape, "random": len(self.constants)}
        return name

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append({"name": name, "op": op, "inputs": inputs, **attributes})
        return name

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.op("linear", x, self.constant(outputs, inputs), self.constant(outputs))

    def conv(
        self, x: str, inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1
    ) -> str:
        weights = self.constant(outputs, inputs // groups, size, size), self.constant(outputs)
        return self.op("conv2d", x, *weights, stride=stride, padding=size // 2, groups=groups)

    def layer_norm(self, x: str, width: int) -> str:
        return self.op("layer_norm", x, self.constant(width), self.constant(width))

    def classify(self, x: str, channels: int) -> None:
        self.linear(self.op("mean", x, dim=[2, 3]), channels, 1000)

    def source(self) -> dict[str, Any]:
        return vars(self) | {"outputs": [self.nodes[-1]["name"]]}


def whisper_encoder(width: int, layers: int) -> Graph:
    """arXiv 2212.04356, on 30 seconds of sound."""
    g, h, heads = Graph(1, 80, 3000), "x", width // 64
    for inputs, stride in (80, 1), (width, 2):
        weights = g.constant(width, inputs, 3), g.constant(width)
        h = g.op("gelu", g.op("conv1d", h, *weights, stride=stride, padding=1))
    h = g.op("add", g.op("permute", h, dims=[0, 2, 1]), g.constant(1500, width))
    for _ in range(layers):
        x = g.layer_norm(h, width)
        qkv = [g.op("reshape", g.linear(x, width, width), shape=[1500, heads, 64]) for _ in "qkv"]
        x = g.op("scaled_dot_product_attention", *(g.op("permute", t, dims=[1, 0, 2]) for t in qkv))
        x = g.op("reshape", g.op("permute", x, dims=[1, 0, 2]), shape=[1, 1500, width])
        h = g.op("add", h, g.linear(x, width, width))
        x = g.op("gelu", g.linear(g.layer_norm(h, width), width, 4 * width))
        h = g.op("add", h, g.linear(x, 4 * width, width))
    g.layer_norm(h, width)
    return g


def mobilenet_v1() -> Graph:
    """arXiv 1704.04861."""
    g, channels = Graph(1, 3, 224, 224), 32
    h = g.op("relu", g.conv("x", 3, channels, 3, 2))
    for outputs in 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024:
        stride = 2 if outputs > max(channels, 64) else 1
        h = g.op("relu", g.conv(h, channels, channels, 3, stride, groups=channels))
        h, channels = g.op("relu", g.conv(h, channels, outputs)), outputs
    g.classify(h, channels)
    return g


def mobilenet_v2() -> Graph:
    """arXiv 1801.04381."""
    g, channels = Graph(1, 3, 224, 224), 32
    h = g.op("relu6", g.conv("x", 3, channels, 3, 2))
    stages = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for outputs, blocks, stride in stages:
        for block in range(blocks):
            wide = channels if outputs == 16 else 6 * channels
            x = h if wide == channels else g.op("relu6", g.conv(h, channels, wide))
            x = g.op("relu6", g.conv(x, wide, wide, 3, 1 if block else stride, groups=wide))
            x = g.conv(x, wide, outputs)
            h, channels = g.op("add", h, x) if block else x, outputs
    g.classify(g.op("relu6", g.conv(h, channels, 1280)), 1280)
    return g


def stem(g: Graph) -> str:
    h = g.op("relu", g.conv("x", 3, 64, 7, 2))
    return g.op("max_pool2d", h, kernel_size=3, stride=2, padding=1)


def resnet50() -> Graph:
    """arXiv 1512.03385, with each stride on the 3x3 layer."""
    g, channels = Graph(1, 3, 224, 224), 64
    h = stem(g)
    for narrow, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 1 if block or narrow == 64 else 2
            x = g.op("relu", g.conv(h, channels, narrow))
            x = g.conv(g.op("relu", g.conv(x, narrow, narrow, 3, stride)), narrow, 4 * narrow)
            skip = h if block else g.conv(h, channels, 4 * narrow, 1, stride)
            h, channels = g.op("relu", g.op("add", skip, x)), 4 * narrow
    g.classify(h, channels)
    return g


def densenet121() -> Graph:
    """arXiv 1608.06993."""
    g, channels = Graph(1, 3, 224, 224), 64

    def activate(x: str) -> str:
        g.constants[f"ones{channels}"] = {"shape": [channels], "fill": 1}
        mean, weight, bias = (g.constant(channels) for _ in range(3))
        return g.op("relu", g.op("batch_norm", x, mean, f"ones{channels}", weight, bias))

    h = stem(g)
    for stage, layers in enumerate((6, 12, 24, 16)):
        if stage:
            h = g.op("avg_pool2d", g.conv(activate(h), channels, channels // 2), kernel_size=2)
            channels //= 2
        for _ in range(layers):
            x = g.conv(g.op("relu", g.conv(activate(h), channels, 128)), 128, 32, 3)
            h, channels = g.op("cat", h, x, dim=1), channels + 32
    g.classify(activate(h), channels)
    return g
