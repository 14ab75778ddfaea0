#!/usr/bin/env python3
"""Sets our estimates beside published measurements, for erratum.md and cost-model.md.

Every estimate comes from `anecc --dry-run`, so this needs no weights and no network. The published
figures are other people's; only those named FITTED went into the cost model's constants.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networks

ROOT = Path(__file__).resolve().parents[1]
SWEEP_OUTPUTS = 4096

# Microseconds for a [1, D] by [4096, D] layer on an M3 Air, the median of each of three runs.
# Eileen Yoon, eiln.github.io/posts/ane-dma.html, as relayed by
# github.com/4rg0naut/silicon-ledger-public.
SWEEP_US = {
    576: (150.4, 157.8, 148.7),
    768: (196.8, 190.2, 189.6),
    1024: (238.1, 250.1, 249.4),
    1280: (293.8, 288.3, 275.2),
    1536: (310.9, 326.8, 316.5),
    2048: (997.6, 995.0, 995.4),
}
SWEEP_GB_PER_S = {2016: 44.5, 2048: 16.93}
SPLIT_GB_PER_S = 45.52

# Each model's config.json, as transcribed in github.com/Lightning-AI/litgpt (litgpt/config.py).
CONFIG_KEYS = (
    "model_type",
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "vocab_size",
)
MODELS: dict[str, tuple[Any, ...]] = {
    "Llama-3.2-1B": ("llama", 16, 2048, 8192, 32, 8, 64, 128256),
    "Llama-3.2-3B": ("llama", 28, 3072, 8192, 24, 8, 128, 128256),
    "Llama-3.1-8B": ("llama", 32, 4096, 14336, 32, 8, 128, 128256),
    "Qwen3-0.6B": ("qwen3", 28, 1024, 3072, 16, 8, 128, 151936),
    "Qwen3-1.7B": ("qwen3", 28, 2048, 6144, 16, 8, 128, 151936),
    "Qwen3-4B": ("qwen3", 36, 2560, 9728, 32, 8, 128, 151936),
    "Qwen3-8B": ("qwen3", 36, 4096, 12288, 32, 8, 128, 151936),
    "Gemma-3-1B": ("gemma3_text", 26, 1152, 6912, 4, 1, 256, 262144),
    "Gemma-3-4B": ("gemma3_text", 34, 2560, 10240, 8, 4, 256, 262144),
    "SmolLM2-135M": ("llama", 30, 576, 1536, 9, 3, 64, 49152),
}
PUBLISHED_TOKENS_PER_S = {"Llama-3.2-1B": (10.0, 24.3), "Qwen3-8B": (1.36, 2.97)}

# Layers on a base M1 under Linux, from github.com/joshuaswarren/mil-hwx-compiler, receipts/
# 2026-10-18-h13-matmul-m64-series. Inputs, outputs, tasks (from the program's size), and the median
# microseconds of a call on 64 tokens.
M1_FITTED = (
    (256, 256, 2, 24),
    (512, 256, 2, 33),
    (256, 512, 2, 33),
    (1024, 256, 2, 41),
    (256, 1024, 3, 41),
    (1024, 512, 2, 58),
    (1024, 1024, 2, 74),
    (2048, 2048, 3, 231),
)
# From that and the same project's other receipts. Tokens, inputs, outputs and microseconds.
M1_CHECKED = (
    (1, 512, 512, (27, 35)),
    (64, 512, 512, (36, 37)),
    (64, 4096, 2048, (406,)),
    (1, 2048, 6144, (582,)),
)

# Inputs, outputs and microseconds for one token. On an M2 Pro under macOS, from arXiv 2606.22283,
# chapter 7.
M2_FITTED = ((2048, 2048, 290), (4096, 4096, 740), (8192, 8192, 2610))
# On an M4 under Core ML, from github.com/kasper0406/stablehlo-coreml, pull 110. All but the first
# of those that are clear of the notch had their inputs split.
M4_FITTED_CLEAR = (
    (4096, 2016, 426),
    (4096, 2048, 430),
    (4096, 4096, 697),
    (8192, 2048, 698),
    (14336, 4096, 1989),
)
M4_FITTED_NOTCH = ((4096, 2048, 840), (4096, 4096, 1142), (8192, 2048, 1350), (14336, 4096, 3522))
# Channels and microseconds of a square 1x1 convolution on 64 positions, unsplit, from
# github.com/maderix/ANE, pull 51 and issue 3.
SQUARES_US = {
    "m2": {256: 136, 512: 140, 1024: 204, 2048: 358, 3072: 552, 4096: 909},
    "m4": {256: 106, 512: 84, 1024: 116, 2048: 237, 3072: 421, 4096: 1012},
}

Report = dict[str, Any]


@dataclass
class Row:
    """One workload: its published values, and our estimate in the same unit."""

    workload: str
    unit: str
    published: tuple[float, ...]
    estimate: float

    def errors(self) -> list[float]:
        return [self.estimate / value - 1 for value in self.published]


class Compiler:
    """Dry runs of anecc in a folder of its own."""

    def __init__(self, programs: Path, folder: Path) -> None:
        self.anecc = programs / "anecc"
        self.folder = folder

    def report(self, name: str, source: Report, *options: str) -> Report:
        path, report = self.folder / name, self.folder / "report.json"
        path.write_text(json.dumps(source))
        command = [str(self.anecc), str(path), "-q", "--dry-run", "--report", str(report), *options]
        subprocess.run(command, check=True)
        result: Report = json.loads(report.read_text())
        return result

    def layers(self, x: list[int], weight: list[int], count: int, *options: str) -> Report:
        """`count` layers side by side on one input: convolutions, if the weight has four axes."""
        names = [f"y{i}" for i in range(count)]
        kind = {"op": "conv2d", "padding": weight[2] // 2} if len(weight) == 4 else {"op": "linear"}
        graph = {
            "inputs": {"x": x},
            "constants": {f"w_{y}": {"shape": weight, "random": i} for i, y in enumerate(names)},
            "nodes": [{"name": y, "inputs": ["x", f"w_{y}"], **kind} for y in names],
            "outputs": names,
        }
        return self.report("layers.yaml", graph, *options)

    def gemv(self, inputs: int, alias: str, outputs: int = SWEEP_OUTPUTS, count: int = 1) -> Report:
        return self.layers([1, inputs], [outputs, inputs], count, "--target=m3", f"--alias={alias}")

    def decoder(self, model: str) -> Report:
        config = dict(zip(CONFIG_KEYS, MODELS[model], strict=True))
        return self.report("config.json", config, "--target=m3", "--context=512")


def gb_per_s(report: Report) -> float:
    return float(report["weight_bytes"] / report["estimate_us"] / 1e3)


def own_bytes(model: str) -> int:
    """Every projection and the output head, in fp16."""
    _, layers, hidden, intermediate, heads, key_heads, head_dim, vocabulary = MODELS[model]
    rows = 2 * (heads + key_heads) * head_dim + 3 * intermediate
    return int(2 * hidden * (layers * rows + vocabulary))


def m3_layer_rows(compiler: Compiler) -> list[Row]:
    rows = [
        Row(f"D = {d}", "us", times, compiler.gemv(d, "off")["estimate_us"])
        for d, times in SWEEP_US.items()
    ]
    rates = [
        *((f"D = {d}", rate, compiler.gemv(d, "off")) for d, rate in SWEEP_GB_PER_S.items()),
        ("1 MiB a core, whole", 17.25, compiler.gemv(2048, "off")),
        ("1 MiB a core, in 2 (`split`)", SPLIT_GB_PER_S, compiler.gemv(2048, "split")),
        ("1 MiB a core, in 2 (`split-input`)", SPLIT_GB_PER_S, compiler.gemv(2048, "split-input")),
        ("1 MiB a core, in 4", 44.83, compiler.gemv(2048, "off", SWEEP_OUTPUTS // 4, 4)),
        # github.com/Anemll/anemll-bench
        ("4096 to 128256 (ANEMLL)", 63.1, compiler.gemv(4096, "split", 128256)),
    ]
    return rows + [Row(name, "GB/s", (rate,), gb_per_s(report)) for name, rate, report in rates]


def m3_decoder_rows(reports: dict[str, Report]) -> list[Row]:
    rows = []
    for model, (off, on) in PUBLISHED_TOKENS_PER_S.items():
        report = reports[model]
        rows.append(Row(f"{model}, unsplit", "tok/s", (off,), 1e6 / report["estimate_us_unfixed"]))
        rows.append(Row(f"{model}, split", "tok/s", (on,), 1e6 / report["estimate_us"]))
    return rows


def m1_layer_row(
    compiler: Compiler, tokens: int, inputs: int, outputs: int, times: tuple[float, ...]
) -> Row:
    report = compiler.layers([tokens, inputs], [outputs, inputs], 1, "--target=m1")
    return Row(f"[{tokens}, {inputs}] to {outputs}", "us", times, report["estimate_us"])


def token_row(
    compiler: Compiler, target: str, layer: tuple[int, int, float], note: str, *options: str
) -> Row:
    """A layer on one token, unsplit unless the options say otherwise."""
    inputs, outputs, time = layer
    options = (f"--target={target}", "--alias=off", *options)
    report = compiler.layers([1, inputs], [outputs, inputs], 1, *options)
    return Row(f"{inputs} to {outputs}{note}", "us", (time,), report["estimate_us"])


def square_rows(compiler: Compiler, target: str) -> list[Row]:
    rows = []
    for side, time in SQUARES_US[target].items():
        options = (f"--target={target}", "--alias=off")
        report = compiler.layers([1, side, 1, 64], [side, side, 1, 1], 1, *options)
        rows.append(Row(f"{side} to {side}, 64 positions", "us", (time,), report["estimate_us"]))
    return rows


def m2_tables(compiler: Compiler) -> dict[str, str]:
    """cost-model.md has the sources."""
    int8, lut4 = "--quantize=int8", "--quantize=lut4"
    checked: list[tuple[Any, ...]] = [
        ((2048, 2048, 253), ", int8; M2 Pro", int8),
        ((4096, 4096, 447), ", int8; M2 Pro", int8),
        ((8192, 8192, 1351), ", int8; M2 Pro", int8),
        ((4096, 128256, 17381), " (ANEMLL)"),
        ((2048, 6144, 1480), "; M2 Max, Linux"),
        ((2048, 6144, 1120), ", int8; M2 Max, Linux", int8),
        ((2048, 6144, 811), ", 4 bits; M2 Max, Linux", lut4),
    ]
    rows = square_rows(compiler, "m2") + [token_row(compiler, "m2", *row) for row in checked]
    return {
        "m2_fitted": comparison_table([token_row(compiler, "m2", row, "") for row in M2_FITTED]),
        "m2_checked": comparison_table(rows),
    }


def m4_tables(compiler: Compiler) -> dict[str, str]:
    """cost-model.md has the sources. Published rates are turned into times."""
    control, *split = M4_FITTED_CLEAR
    fitted = [token_row(compiler, "m4", control, "")]
    fitted += [token_row(compiler, "m4", row, ", split", "--alias=split-input") for row in split]
    fitted += [token_row(compiler, "m4", row, ", in the notch") for row in M4_FITTED_NOTCH]
    checked: list[tuple[Any, ...]] = [
        ((2048, 4032, 379), ""),
        ((2048, 4096, 385), ", outputs split", "--alias=split"),
        ((2048, 4096, 709), ", in the notch"),
        ((4096, 4096, 1102), ", in the notch"),
        ((4096, 128256, 16372), " (ANEMLL)", "--alias=split"),
    ]
    rows = [token_row(compiler, "m4", *row) for row in checked] + square_rows(compiler, "m4")
    return {"m4_fitted": comparison_table(fitted), "m4_checked": comparison_table(rows)}


def network_rows(compiler: Compiler) -> list[Row]:
    """cost-model.md has the sources."""
    published = [
        ("Whisper tiny encoder; M1, Linux", "m1", networks.whisper_encoder(384, 4), (14.2,)),
        ("Whisper base encoder; M1, Linux", "m1", networks.whisper_encoder(512, 6), (30.2,)),
        ("Whisper small encoder; M1, Linux", "m1", networks.whisper_encoder(768, 12), (106.9,)),
        ("MobileNetV1; M1 Pro, Linux", "m1", networks.mobilenet_v1(), (2.25, 1.64)),
        ("DenseNet-121; M1, Core ML", "m1", networks.densenet121(), (1.8,)),
        ("ResNet-50; A16, Core ML", "m3", networks.resnet50(), (1.52,)),
        ("MobileNetV2; A16, Core ML", "m3", networks.mobilenet_v2(), (0.48,)),
    ]
    rows = []
    for name, target, graph, times in published:
        report = compiler.report("network.yaml", graph.source(), f"--target={target}")
        unit = f"ms, `{target}`, {report['tasks']} tasks"
        rows.append(Row(name, unit, times, report["estimate_us"] / 1e3))
    return rows


def m1_macos_rows(compiler: Compiler) -> list[Row]:
    """The first is from github.com/dev-erik/ANE, the rest from arXiv 2606.22283, ch. 9 and 18."""
    convolutions = [
        (512, 8, 1, 244),
        (256, 28, 3, 507),
        (512, 32, 1, 444),
        (1024, 16, 1, 686),
        (2048, 8, 1, 1047),
    ]
    rows = []
    for channels, side, kernel, time in convolutions:
        report = compiler.layers([1, channels, side, side], [channels, channels, kernel, kernel], 1)
        name = f"{kernel}x{kernel} convolution, {channels} channels, {side * side} positions"
        rows.append(Row(name, "us", (time,), report["estimate_us"]))
    large = compiler.layers([1, 4096], [128256, 4096], 1)
    return [*rows, Row("a large matrix times a vector", "GB/s", (51,), gb_per_s(large))]


def table(head: list[str], body: list[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(head) - 1)
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [head, rule, *body])


def comparison_table(rows: list[Row]) -> str:
    body = []
    for row in rows:
        errors = (f"**{e:+.1%}**" if abs(e) > 0.1 else f"{e:+.1%}" for e in row.errors())
        published = ", ".join(f"{value:g}" for value in row.published)
        estimate = f"{row.estimate:.4g}" if row.estimate < 1e4 else f"{row.estimate:.0f}"
        body.append([row.workload, row.unit, published, estimate, ", ".join(errors)])
    return table(["Workload", "Unit", "Published", "Estimated", "Error"], body)


def model_table(reports: dict[str, Report]) -> str:
    head = ["Model", "GB a token", "Against its own", "Tasks", "Layers in the notch"]
    head += ["tok/s, pass off", "tok/s, pass on", "Gain"]
    body = [
        [
            model + ("" if report["weights_resident"] else " †"),
            f"{report['weight_bytes'] / 1e9:.3f}",
            f"{report['weight_bytes'] / own_bytes(model) - 1:+.2%}",
            str(report["tasks"]),
            str(sum(layer["in_notch"] for layer in report["layers"])),
            f"{1e6 / report['estimate_us_unfixed']:.2f}",
            f"{1e6 / report['estimate_us']:.2f}",
            f"{report['estimate_us_unfixed'] / report['estimate_us']:.2f}",
        ]
        for model, report in reports.items()
    ]
    return table(head, body)


def notch_plot(compiler: Compiler) -> str:
    def x(inputs: float) -> float:
        return round(60 + inputs * 720 / 4608, 1)

    def y(rate: float) -> float:
        return round(330 - rate * 5, 1)

    def text(left: float, top: float, words: object, anchor: str = "middle") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}">{words}</text>'

    edges = (middle + offset for middle in (2048, 4096) for offset in (-32, -31, 31, 32))
    sizes = sorted({*range(128, 4609, 128), *edges})
    parts = ['<rect width="800" height="380" fill="#fff"/>']
    for inputs in range(0, 4609, 512):
        parts.append(f'<path d="M{x(inputs)} {y(0)}V{y(60)}" stroke="#e3e7eb"/>')
        parts.append(text(x(inputs), y(0) + 18, inputs))
    for rate in range(0, 61, 10):
        parts.append(f'<path d="M{x(0)} {y(rate)}H{x(4608)}" stroke="#e3e7eb"/>')
        parts.append(text(x(0) - 6, y(rate) + 4, rate, "end"))
    parts.append(
        text(420, 370, "D, the inputs of a layer with 4096 outputs (2048 is 1 MiB a core)")
    )
    parts.append(text(16, 18, "GB/s of weights on M3, dispatch included", "start"))

    for alias, colour, width, top in (("off", "#c8550c", 3, 270), ("split", "#0b6bcb", 1.5, 290)):
        points = " ".join(f"{x(d)},{y(gb_per_s(compiler.gemv(d, alias)))}" for d in sizes)
        stroke = f'fill="none" stroke="{colour}" stroke-width="{width}"'
        parts.append(f'<polyline points="{points}" {stroke}/>')
        parts.append(f'<path d="M470 {top}h24" {stroke}/>')
        parts.append(text(502, top + 4, f"estimated, --alias {alias}", "start"))
    published = [
        *((d, 2 * d * SWEEP_OUTPUTS / us / 1e3) for d, times in SWEEP_US.items() for us in times),
        *SWEEP_GB_PER_S.items(),
        (2048, SPLIT_GB_PER_S),
    ]
    for left, top_of_mark in [*((x(d), y(rate)) for d, rate in published), (482, 310)]:
        parts.append(f'<circle cx="{left}" cy="{top_of_mark}" r="3.5" fill="none" stroke="#000"/>')
    parts.append(text(502, 314, "measured by Eileen Yoon", "start"))
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 380" font-family="sans-serif" '
        'font-size="13">\n' + "\n".join(parts) + "\n</svg>\n"
    )


def write_tables(path: Path, tables: dict[str, str]) -> None:
    page = path.read_text(encoding="utf-8")
    for name, content in tables.items():
        region = rf"(<!-- table: {name} -->\n).*?(<!-- end -->)"
        page, found = re.subn(region, rf"\g<1>{content}\n\g<2>", page, flags=re.DOTALL)
        if found != 1:
            raise SystemExit(f"{path.name} needs one place marked <!-- table: {name} -->")
        print(content, end="\n\n")
    path.write_text(page, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    programs = os.environ.get("ANECC_BIN", ROOT / "build" / "bin")
    parser.add_argument("--bin", type=Path, default=programs, help="the folder that holds anecc")
    parser.add_argument(
        "--docs", type=Path, default=ROOT / "docs/internals", help="holds the pages"
    )
    arguments = parser.parse_args()
    if not (arguments.bin / "anecc").is_file():
        parser.error(f"there is no anecc in {arguments.bin}; build it, or give --bin")

    with tempfile.TemporaryDirectory() as folder:
        compiler = Compiler(arguments.bin, Path(folder))
        decoders = {model: compiler.decoder(model) for model in MODELS}
        fitted = [m1_layer_row(compiler, 64, k, n, (us,)) for k, n, _, us in M1_FITTED]
        pages = {
            "erratum.md": {
                "m3": comparison_table(m3_layer_rows(compiler) + m3_decoder_rows(decoders)),
                "models": model_table(decoders),
            },
            "cost-model.md": {
                "fitted": comparison_table(fitted),
                "checked": comparison_table([m1_layer_row(compiler, *row) for row in M1_CHECKED]),
                "networks": comparison_table(network_rows(compiler)),
                "macos": comparison_table(m1_macos_rows(compiler)),
                **m2_tables(compiler),
                **m4_tables(compiler),
            },
        }
        plot = notch_plot(compiler)

    for name, tables in pages.items():
        write_tables(arguments.docs / name, tables)
    (arguments.docs / "notch.svg").write_text(plot, encoding="utf-8")


if __name__ == "__main__":
    main()
