#!/usr/bin/env python3
"""Prints the tasks, memory traffic, device memory and estimated time of many programs, by dry runs.

Each is held to its estimate in baselines.json with `anecc --baseline`, and to its count of tasks,
its traffic and its memory. `--write` makes today's figures the baselines, and the manual's table.
The ONNX models are exported from architectures.py, which needs PyTorch.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import estimates
import networks

HERE = Path(__file__).resolve().parent
BIN = Path(os.environ.get("ANECC_BIN", HERE.parent / "build" / "bin"))
BASELINES = HERE / "baselines.json"
TARGETS = ("m1", "m3")
MIB = 1 << 20
TOLERANCE = 0.05  # that of --baseline, for the other figures too
FIGURES = ("tasks", "activation_bytes", "device_bytes", "estimate_us")

Figures = dict[str, list[int]]  # FIGURES, for each target


@dataclass
class Case:
    file: str
    text: str
    options: tuple[str, ...] = ()


def layer(shape: list[int], expression: str, *options: str) -> Case:
    return Case("layer.ang", f"input x: {shape}\noutput y = {expression}\n", options)


def convolution(shape: list[int], weight: list[int], arguments: str) -> Case:
    return layer(shape, f"conv{len(shape) - 2}d(x, random({weight}, 1), {arguments})")


def encoder(**sizes: int) -> Case:
    text = (HERE / "encoder.ang").read_text(encoding="utf-8")
    return Case("encoder.ang", text, tuple(f"-D{name}={size}" for name, size in sizes.items()))


def network(graph: networks.Graph) -> Case:
    return Case("network.yaml", json.dumps(graph.source()))


def decoder(model: str) -> Case:
    config = dict(zip(estimates.CONFIG_KEYS, estimates.MODELS[model], strict=True))
    return Case("config.json", json.dumps(config), ("--context=512",))


def windowed_layer(window: int, context: int) -> Case:
    sizes = ("mistral", 1, 2048, 2048, 32, 8, 64, 1024)
    config = dict(zip(estimates.CONFIG_KEYS, sizes, strict=True), sliding_window=window)
    return Case("config.json", json.dumps(config), (f"--context={context}",))


ATTENTION = "".join(f"input {x}: [1, 6, 1500, 64]\n" for x in "qkv")
UPSAMPLED = "expand(reshape(x, [1, 64, 256, 1, 256, 1]), [1, 64, 256, 2, 256, 2])"
CASES = {
    "Attention, 6 heads of 1,500 x 64": Case(
        "attention.ang", ATTENTION + "output y = scaled_dot_product_attention(q, k, v)\n"
    ),
    "conv1d, kernel 128, 16 groups, on 768 x 499": convolution(
        [1, 768, 499], [768, 48, 128], "padding=64, groups=16"
    ),
    "conv1d, kernel 400, stride 160, on 480,400": convolution(
        [1, 1, 480400], [402, 1, 400], "stride=160"
    ),
    "3x3 at dilation 12 on 320 x 33 x 33": convolution(
        [1, 320, 33, 33], [256, 320, 3, 3], "padding=12, dilation=12"
    ),
    "Patches of 16 on 3 x 224 x 224": convolution([1, 3, 224, 224], [768, 3, 16, 16], "stride=16"),
    "Flattening 256 x 56 x 56": layer([1, 256, 56, 56], "reshape(x, [1, -1])"),
    "1080 x 1920 x 3 to planes": layer([1, 1080, 1920, 3], "permute(x, [0, 3, 1, 2])"),
    "Doubling 64 x 256 x 256": layer([1, 64, 256, 256], f"reshape({UPSAMPLED}, [1, 64, 512, 512])"),
    "Max pool 3x3 on 64 x 112 x 112": layer([1, 64, 112, 112], "max_pool2d(x, 3, 2, 1)"),
    "silu on 32 x 320 x 320": layer([1, 32, 320, 320], "silu(x)"),
    "layer_norm on 56 x 56 x 96": layer([1, 56, 56, 96], "layer_norm(x)"),
    "The same with --norms fast": layer([1, 56, 56, 96], "layer_norm(x)", "--norms=fast"),
    "A layer with a window of 512 at context 16,384": windowed_layer(512, 16384),
    "Encoder layers of Whisper-tiny": encoder(),
    "One layer of BERT-base, 32 x 512": encoder(batch=32, tokens=512, heads=12, layers=1),
    "One layer of ViT-L, 4,096 tokens": encoder(tokens=4096, heads=16, layers=1),
    "One layer of Whisper-large": encoder(heads=20, layers=1),
    "Whisper-tiny's whole encoder": network(networks.whisper_encoder(384, 4)),
    "ResNet-50": network(networks.resnet50()),
    "SmolLM2-135M, a step at context 512": decoder("SmolLM2-135M"),
    "Llama 3.2 1B, a step at context 512": decoder("Llama-3.2-1B"),
}
# Each takes many seconds to plan, so the tests hold one of its layers, above.
DEEP_CASES = {
    "All 12 layers of BERT-base": encoder(batch=32, tokens=512, heads=12, layers=12),
    "All 24 layers of ViT-L": encoder(tokens=4096, heads=16, layers=24),
    "All 32 layers of Whisper-large": encoder(heads=20, layers=32),
}


def onnx_label(architecture: str) -> str:
    return f"ONNX: small {architecture}"


@dataclass
class Bench:
    anecc: Path
    folder: Path
    baselines: dict[str, Figures] | None  # None while they are being written

    def run_case(self, name: str) -> tuple[Figures, list[str]]:
        case = (CASES | DEEP_CASES)[name]
        (self.folder / case.file).write_text(case.text, encoding="utf-8")
        return self.run(name, self.folder / case.file, *case.options)

    def run(self, name: str, source: Path, *options: str) -> tuple[Figures, list[str]]:
        """The figures, and a message for each that is worse than its baseline."""
        figures: Figures = {}
        faults = []
        report, baseline = self.folder / "report.json", self.folder / "baseline.json"
        for target in TARGETS:
            command = [str(self.anecc), str(source), "-q", "--dry-run", f"--target={target}"]
            command += [*options, f"--report={report}"]
            old = (self.baselines or {}).get(name, {}).get(target)
            if old:
                least_report = {"target": target, "estimate_us": old[-1], "layers": []}
                baseline.write_text(json.dumps(least_report))
                held = [*command, f"--baseline={baseline}"]
                done = subprocess.run(held, capture_output=True, text=True, check=False)
                if done.returncode:
                    faults.append(f"{name} on {target}: {done.stderr.splitlines()[0]}")
            elif self.baselines is not None:
                faults.append(f"{name} on {target} has no baseline")
            if not old or done.returncode:
                subprocess.run(command, check=True)
            members = json.loads(report.read_text(encoding="utf-8"))
            figures[target] = [round(members[figure]) for figure in FIGURES]
            for figure, now, was in zip(FIGURES[:-1], figures[target], old or (), strict=False):
                if now > was * (1 + TOLERANCE):
                    faults.append(f"{name} on {target}: {figure} is {now}, and was {was}")
        return figures, faults


def read_baselines() -> dict[str, Figures]:
    baselines: dict[str, Figures] = json.loads(BASELINES.read_text(encoding="utf-8"))
    return baselines


def table(rows: dict[str, Figures]) -> str:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    lines = [
        "| Program | Tasks | Traffic, MiB | Memory, MiB | Estimate, ms |",
        "|---|---:|---:|---:|---:|",
    ]
    for name, figures in rows.items():
        cells = [
            " / ".join(dict.fromkeys(number(figures[target][i] / unit) for target in TARGETS))
            for i, unit in enumerate((1, MIB, MIB, 1000))
        ]
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=BIN, help="the folder that holds anecc")
    parser.add_argument("--write", action="store_true", help="rewrite the baselines and the table")
    parser.add_argument("--quick", action="store_true", help="omit the deep and the ONNX models")
    arguments = parser.parse_args()
    if not (arguments.bin / "anecc").is_file():
        parser.error(f"there is no anecc in {arguments.bin}; build it, or give --bin")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bench = Bench(
            arguments.bin / "anecc", folder, None if arguments.write else read_baselines()
        )
        results = {
            case: bench.run_case(case) for case in CASES | ({} if arguments.quick else DEEP_CASES)
        }
        if not arguments.quick:
            import architectures

            for architecture in architectures.ARCHITECTURES:
                label = onnx_label(architecture)
                architectures.export(architecture, folder / "model.onnx")
                results[label] = bench.run(label, folder / "model.onnx")

    rows = {case: figures for case, (figures, _) in results.items()}
    if not arguments.write:
        print(f"Estimates, not measurements. Where they differ: {' / '.join(TARGETS)}.\n")
        print(table(rows))
        sys.exit("\n".join(fault for _, faults in results.values() for fault in faults) or None)
    if arguments.quick:
        kept = read_baselines().items()
        rows |= {k: v for k, v in kept if k in DEEP_CASES or k.startswith(onnx_label(""))}
    lines = ",\n".join(f"{json.dumps(case)}: {json.dumps(row)}" for case, row in rows.items())
    BASELINES.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
    estimates.write_tables(HERE.parent / "docs/internals/programs.md", {"programs": table(rows)})


if __name__ == "__main__":
    main()
