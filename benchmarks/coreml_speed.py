"""Times anecc's Core ML writer against coremltools, in one run: see docs/internals/performance.md.

    python3 benchmarks/coreml_speed.py --bin build/bin

Needs coremltools, safetensors and torch, 8 GiB of free memory and 5 GiB of free disk. Exits 1 if
anecc takes more than a tenth of the time or of the memory.
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from harness import (
    HIDDEN,
    INTERMEDIATE,
    LAYERS,
    Bench,
    Shapes,
    common_arguments,
    run,
    write_safetensors,
)

SHARE_LIMIT = 0.1
MODEL = f"""
weights "mlp.safetensors"
input x: [1, {HIDDEN}]
h = x
for i in 0..len(blocks) {{
    w = blocks[i]
    h = h + linear(silu(linear(h, w.gate.weight)) * linear(h, w.up.weight), w.down.weight)
}}
output y = h
"""


def race(bench: Bench, blocks: int) -> None:
    print(f"{blocks} Llama-sized MLP blocks in bf16, to Core ML")
    shapes: Shapes = {}
    for i in range(blocks):
        shapes |= {f"blocks.{i}.{name}.weight": (INTERMEDIATE, HIDDEN) for name in ("gate", "up")}
        shapes[f"blocks.{i}.down.weight"] = (HIDDEN, INTERMEDIATE)
    weights, model = bench.folder / "mlp.safetensors", bench.folder / "mlp.ang"
    write_safetensors(weights, shapes)
    model.write_text(MODEL)

    package, compiles = bench.folder / "mlp.mlpackage", []
    for _ in range(bench.rounds):
        compiles.append(run(bench.programs / "anecc", model, "-o", package, "-q"))
        shutil.rmtree(package)
    seconds = statistics.median(r.seconds for r in compiles)
    peak_mib = max(r.peak_mib for r in compiles)
    print(f"  anecc: {seconds:.2f} s, {peak_mib:.0f} MiB", flush=True)

    timing = bench.folder / "seconds"
    script = Path(__file__).with_name("coremltools_convert.py")
    theirs = run(sys.executable, script, weights, package, timing)
    converting = float(timing.read_text())
    print(
        f"  coremltools: {converting:.1f} s to convert and save, of {theirs.seconds:.1f} s in all; "
        f"{theirs.peak_mib:.0f} MiB"
    )
    for what, share in (("time", seconds / converting), ("memory", peak_mib / theirs.peak_mib)):
        bench.show(f"{what} against coremltools", share, SHARE_LIMIT, f" (1 in {1 / share:.0f})")


def main() -> int:
    parser = common_arguments("Times anecc's Core ML writer against coremltools.")
    parser.add_argument("--blocks", type=int, default=LAYERS)
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.blocks) < 1:
        parser.error("no rounds, or no blocks")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(arguments.bin.resolve(), Path(folder), arguments.rounds)
        race(bench, arguments.blocks)
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
