"""Times --quantize against a copy of the checkpoint, and against other quantisers, in one run.

    python3 benchmarks/quantize_speed.py --bin build/bin [--llama-quantize PATH] [copy] [peers]

`copy` needs about 5 GiB of free disk and as much free memory. `peers` needs gguf and coremltools,
and takes one layer of the same model, which coremltools can finish. Exits 1 if a limit is missed.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from compile_speed import MEMORY_LIMIT_MIB, llama_shapes, write_llama_config
from harness import LAYERS, MIB, Bench, Run, common_arguments, run, write_safetensors

COPY_RATIO_LIMITS = {"int8": 1.5, "lut4": 4}
PEERS = Path(__file__).with_name("quantize_peers.py")
PEER_VOCABULARY = 1024


def describe(name: str, runs: list[Run]) -> float:
    seconds = statistics.median(r.seconds for r in runs)
    work = statistics.median(r.processor_seconds for r in runs)
    peak = max(r.peak_mib for r in runs)
    print(f"  {name}: {seconds:.2f} s, {work:.2f} s of processor time, {peak:.0f} MiB", flush=True)
    return seconds


def take_turns(bench: Bench, commands: dict[str, list[str | Path]]) -> dict[str, list[Run]]:
    """Each command writes `output` in the bench's folder."""
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(bench.rounds):
        for name, command in commands.items():
            runs[name].append(run(*command))
            (bench.folder / "output").unlink()
    return runs


def compiles(bench: Bench, checkpoint: Path) -> dict[str, list[str | Path]]:
    anecc, output = bench.programs / "anecc", bench.folder / "output"
    return {f: [anecc, checkpoint, "--quantize", f, "-o", output, "-q"] for f in COPY_RATIO_LIMITS}


def copy(bench: Bench) -> None:
    checkpoint = write_llama_config(bench.folder / "llama", LAYERS).parent
    weights = checkpoint / "model.safetensors"
    write_safetensors(weights, llama_shapes(LAYERS))
    print(f"A random checkpoint of Llama 3.2 1B's size, {weights.stat().st_size / MIB:.0f} MiB")
    dd: list[str | Path] = ["dd", f"if={weights}", f"of={bench.folder}/output", "bs=1M"]
    runs = take_turns(bench, {"dd": [*dd, "status=none"]} | compiles(bench, checkpoint))
    seconds = {name: describe(name, runs[name]) for name in runs}
    for form, limit in COPY_RATIO_LIMITS.items():
        bench.show(f"{form}, time against dd", seconds[form] / seconds["dd"], limit)
        bench.show(f"{form}, peak MiB", max(r.peak_mib for r in runs[form]), MEMORY_LIMIT_MIB)


def peers(bench: Bench, llama_quantize: Path | None) -> None:
    config = write_llama_config(bench.folder / "layer", 1)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"vocab_size": PEER_VOCABULARY}))
    weights, gguf = config.parent / "model.safetensors", bench.folder / "model.gguf"
    write_safetensors(weights, llama_shapes(1, PEER_VOCABULARY))
    print(f"One layer of it, {weights.stat().st_size / MIB:.0f} MiB")
    commands = compiles(bench, config.parent)
    if llama_quantize:
        run(sys.executable, PEERS, "gguf", config.parent, gguf)
        quiet: list[str | Path] = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh", llama_quantize]
        for kind in ("Q8_0", "Q4_0"):
            commands[f"llama-quantize {kind}"] = [*quiet, gguf, bench.folder / "output", kind]
    for name, runs in take_turns(bench, commands).items():
        describe(name, runs)
    timing = bench.folder / "seconds.json"
    whole = run(sys.executable, PEERS, "palettize", config.parent, timing)
    seconds, work = json.loads(timing.read_text())
    describe("coremltools' palettize_weights alone, 4 bits", [Run(seconds, work, whole.peak_mib)])


def main() -> int:
    parser = common_arguments("Times --quantize against a copy and against other quantisers.")
    parser.add_argument("--llama-quantize", type=Path, help="llama.cpp's program of that name")
    parser.add_argument("cases", nargs="*", help="copy, peers; default: both")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not set(arguments.cases) <= {"copy", "peers"}:
        parser.error("an unknown case, or no rounds")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(arguments.bin.resolve(), Path(folder), arguments.rounds)
        if arguments.cases != ["peers"]:
            copy(bench)
        if arguments.cases != ["copy"]:
            peers(bench, arguments.llama_quantize)
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
