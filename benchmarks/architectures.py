"""Small seeded copies of well-known networks, and their export to ONNX, for tests and benchmarks.

`export(name, path)` writes one of ARCHITECTURES by either of PyTorch's exporters, and returns the
inputs that it was traced with. Each keeps its library's own blocks, but few and narrow ones.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from torch import nn
from torch.nn import functional as F
from torchvision import models
from torchvision.models.segmentation import deeplabv3

Inputs = dict[str, Any]
Example = tuple[Any, Inputs]  # a module with one output, and its arguments in order


def image(size: int = 32) -> Inputs:
    return {"image": torch.randn(1, 3, size, size)}


def block(inputs: int, outputs: int, size: int = 3, stride: int = 1, act: Any = nn.SiLU) -> Any:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), act())


def resnet() -> Example:
    net = timm.create_model("resnet50", layers=[1, 1, 1, 1], channels=[8, 8, 16, 16])
    return net, image(64)


def mobilenet_v2() -> Example:
    stages = [[1, 16, 1, 1], [6, 24, 2, 2], [6, 32, 2, 2]]
    return models.MobileNetV2(10, 0.5, stages), image()


def mobilenet_v3() -> Example:
    stage = partial(models.mobilenetv3.InvertedResidualConfig, dilation=1, width_mult=1)
    stages = [
        stage(16, 3, 16, 16, True, "RE", 2),
        stage(16, 3, 72, 24, False, "RE", 1),
        stage(24, 5, 96, 40, True, "HS", 2),
        stage(40, 5, 120, 40, True, "HS", 1),
    ]
    return models.MobileNetV3(stages, 64, num_classes=10), image()


def efficientnet() -> Example:
    stage = models.efficientnet.MBConvConfig
    stages = [stage(1, 3, 1, 16, 16, 1), stage(6, 3, 2, 16, 24, 2), stage(6, 5, 2, 24, 40, 1)]
    return models.EfficientNet(stages, 0.2, num_classes=10), image()


def convnext() -> Example:
    stage = models.convnext.CNBlockConfig
    stages = [stage(24, 48, 1), stage(48, None, 2)]
    return models.ConvNeXt(stages, layer_scale=0.5, num_classes=10), image()


def vit() -> Example:
    net = models.VisionTransformer(32, 8, 2, 2, 48, 96, num_classes=10)
    net.heads.head.reset_parameters()  # torchvision starts it at zero
    return net, image()


def swin() -> Example:
    """The second block's windows are shifted, and the last stage's one window is padded."""
    return models.SwinTransformer([4, 4], 24, [2, 1], [2, 4], [4, 4], num_classes=10), image(24)


class DeepLab(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            "resnet18", layers=[1, 1, 1, 1], channels=[8, 8, 16, 16], output_stride=8
        )
        self.head = nn.Sequential(deeplabv3.ASPP(16, [2, 4, 12], 16), nn.Conv2d(16, 5, 1))

    def forward(self, x: Any) -> Any:
        scores = self.head(self.backbone.forward_features(x))
        return F.interpolate(scores, size=x.shape[-2:], mode="bilinear", align_corners=False)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.top, self.middle = block(3, 8, act=nn.ReLU), block(8, 16, act=nn.LeakyReLU)
        self.bottom = nn.Sequential(nn.Conv2d(16, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.SiLU())
        self.up = nn.ConvTranspose2d(32, 16, 2, stride=2)
        self.join = nn.Sequential(
            nn.Conv2d(32, 8, 3, padding=1, padding_mode="reflect"),
            nn.InstanceNorm2d(8, affine=True),
            nn.ReLU(),
            nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
        )
        self.last = nn.Conv2d(16, 2, 1)

    def forward(self, x: Any) -> Any:
        top = self.top(x)
        middle = self.middle(F.max_pool2d(top, 2))
        x = self.up(self.bottom(F.max_pool2d(middle, 2)))
        return self.last(torch.cat([top, self.join(torch.cat([middle, x], 1))], 1))


class Detector(nn.Module):
    """Split blocks, a pyramid of pools, two scales, and boxes as distributions over 4 bins."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(block(12, 16), block(16, 16, stride=2))
        self.half_block, self.down = block(8, 8), block(24, 16, stride=2)
        self.pooled = block(48, 16, 1)
        self.heads = nn.ModuleList(nn.Conv2d(width, 16 + 3, 1) for width in (40, 16))

    def forward(self, x: Any) -> Any:
        x = torch.cat([x[..., i::2, j::2] for i in (0, 1) for j in (0, 1)], 1)
        a, b = self.stem(x).chunk(2, 1)
        fine = torch.cat([a, b, b + self.half_block(b)], 1)
        pools = [self.down(fine)]
        for _ in range(2):
            pools.append(F.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.pooled(torch.cat(pools, 1))
        fine = torch.cat([fine, F.interpolate(coarse, scale_factor=2.0)], 1)
        found = []
        for head, features in zip(self.heads, (fine, coarse), strict=True):
            batch, _, height, width = features.shape
            bins, classes = head(features).flatten(2).split([16, 3], 1)
            reach = (bins.view(batch, 4, 4, -1).softmax(2) * torch.arange(4.0)[:, None]).sum(2)
            rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
            centres = torch.stack([columns, rows]).flatten(1) + 0.5
            corners = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1)
            found.append(torch.cat([corners / width, classes.sigmoid()], 1))
        return torch.cat(found, 2)


def upscaler() -> Example:
    layers = nn.Conv2d(3, 16, 5, padding=2), nn.PReLU(16), nn.Conv2d(16, 32, 3, padding=1)
    last = nn.PixelShuffle(2), nn.Tanh(), nn.Conv2d(8, 27, 3, padding=1), nn.PixelShuffle(3)
    return nn.Sequential(*layers, *last), image(12)


class HiddenStates(nn.Module):
    """A transformers model that takes the named inputs in order and returns one tensor."""

    def __init__(self, model: Any, names: Inputs) -> None:
        super().__init__()
        self.model, self.names = model, list(names)

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def padded_tokens() -> Inputs:
    mask = (torch.arange(12) < torch.tensor([[12], [7]])).long()
    return {"input_ids": torch.randint(1, 5000, (2, 12)) * mask, "attention_mask": mask}


SIZES = {
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 96,
}


def bert(attention: str) -> Example:
    config = transformers.BertConfig(vocab_size=5000, attn_implementation=attention, **SIZES)
    inputs = padded_tokens() | {"token_type_ids": torch.randint(2, (2, 12))}
    return HiddenStates(transformers.BertModel(config), inputs), inputs


def distilbert(attention: str) -> Example:
    config = transformers.DistilBertConfig(
        vocab_size=5000, dim=48, n_layers=2, n_heads=2, hidden_dim=96, attn_implementation=attention
    )
    inputs = padded_tokens()
    return HiddenStates(transformers.DistilBertModel(config), inputs), inputs


def roberta() -> Example:
    """It computes its positions from the ids, where 1 is padding."""
    inputs = padded_tokens()
    inputs["input_ids"] += 1
    config = transformers.RobertaConfig(vocab_size=5001, **SIZES)
    return HiddenStates(transformers.RobertaModel(config), inputs), inputs


def mpnet() -> Example:
    """It sorts distances into buckets by their logarithm, as T5 does."""
    inputs = padded_tokens()
    config = transformers.MPNetConfig(vocab_size=5000, **SIZES)
    return HiddenStates(transformers.MPNetModel(config), inputs), inputs


def clip_vision() -> Example:
    config = transformers.CLIPVisionConfig(image_size=32, patch_size=8, **SIZES)
    inputs = {"pixel_values": torch.randn(1, 3, 32, 32)}
    return HiddenStates(transformers.CLIPVisionModel(config), inputs), inputs


def whisper_encoder() -> Example:
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = transformers.WhisperConfig(
        d_model=48, encoder_layers=2, encoder_ffn_dim=96, max_source_positions=80, **heads
    )
    encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
    inputs = {"input_features": torch.randn(1, 80, 160)}
    return HiddenStates(encoder, inputs), inputs


def wav2vec2() -> Example:
    config = transformers.Wav2Vec2Config(
        conv_dim=[32] * 3,
        conv_stride=[5, 2, 2],
        conv_kernel=[10, 3, 2],
        num_conv_pos_embedding_groups=4,
        **SIZES,
    )
    inputs = {"input_values": torch.randn(1, 800)}
    return HiddenStates(transformers.Wav2Vec2Model(config), inputs), inputs


ARCHITECTURES: dict[str, Callable[[], Example]] = {
    **{f.__name__: f for f in (resnet, mobilenet_v2, mobilenet_v3, efficientnet, convnext)},
    **{f.__name__: f for f in (vit, swin, upscaler, clip_vision, whisper_encoder, wav2vec2)},
    "deeplab_v3": lambda: (DeepLab(), image(48)),
    "roberta": roberta,
    "mpnet": mpnet,
    "unet": lambda: (UNet(), image(24)),
    "detector": lambda: (Detector(), image()),
    **{f"{f.__name__}_{a}": partial(f, a) for f in (bert, distilbert) for a in ("eager", "sdpa")},
}


def as_if_trained(model: Any, inputs: Inputs) -> None:
    """Varies gains and biases, which start alike, and gives batch norms their inputs' statistics.

    With the statistics that they start with, a MobileNet's outputs are about 1e-9.
    """
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            is_gain = name.endswith("weight")
            parameter.copy_(torch.randn_like(parameter) * 0.1 + is_gain)
    norms = [m for m in model.modules() if isinstance(m, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
    if norms:
        model(*(torch.randn(8, *x.shape[1:]) + torch.randn(8, 3, 1, 1) for x in inputs.values()))
    model.eval()


def write_onnx(model: Any, inputs: Inputs, path: Path, dynamo: bool, **options: Any) -> None:
    """The output is named `y`. Options are those of torch.onnx.export."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names = {"input_names": list(inputs), "output_names": ["y"]}
        arguments = tuple(inputs.values())
        torch.onnx.export(model, arguments, path, dynamo=dynamo, verbose=False, **names, **options)


def export(name: str, path: Path, dynamo: bool = False, seed: int = 0, **options: Any) -> Inputs:
    torch.manual_seed(seed)
    model, inputs = ARCHITECTURES[name]()
    with torch.no_grad():
        as_if_trained(model.eval(), inputs)
    write_onnx(model, inputs, path, dynamo, **options)
    return inputs
