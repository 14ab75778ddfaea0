"""Times anecc against a plain copy, in one run: see docs/internals/performance.md.

    python3 benchmarks/compile_speed.py --bin build/bin [linear] [onnx] [llama] [planning]

Needs about 9 GiB of free disk and as much free memory. Exits 1 if a figure misses its limit.
"""

import json
import math
import os
import random
import statistics
import struct
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import (
    HIDDEN,
    INTERMEDIATE,
    KEY_WIDTH,
    LAYERS,
    MIB,
    VOCABULARY,
    Bench,
    Shapes,
    common_arguments,
    run,
    write_safetensors,
)

COPY_RATIO_LIMIT = 1.25
MEMORY_LIMIT_MIB = 256
PLANNING_RATIO_LIMIT = 12


def race(bench: Bench, model: Path, copied: Path) -> None:
    """Takes turns at compiling and copying, each into a new file. The first round is a warm-up."""
    output = bench.folder / "output.hwx"
    compiles, copies = [], []
    for _ in range(bench.rounds + 1):
        compiles.append(run(bench.programs / "anecc", model, "-o", output, "-q"))
        output.unlink()
        copies.append(run("dd", f"if={copied}", f"of={output}", "bs=1M", "status=none"))
        output.unlink()
    ours = statistics.median(r.seconds for r in compiles[1:])
    theirs = statistics.median(r.seconds for r in copies[1:])
    ratios = [a.seconds / b.seconds for a, b in zip(compiles[1:], copies[1:], strict=True)]
    print(f"  {copied.stat().st_size / MIB:.0f} MiB: anecc {ours:.2f} s, dd {theirs:.2f} s")
    work = [statistics.median(r.processor_seconds for r in runs[1:]) for runs in (compiles, copies)]
    print(f"  processor time over all threads: anecc {work[0]:.2f} s, dd {work[1]:.2f} s")
    spread = f" (rounds from {min(ratios):.2f} to {max(ratios):.2f})"
    bench.show("time against dd", ours / theirs, COPY_RATIO_LIMIT, spread)
    bench.show("peak resident MiB", max(r.peak_mib for r in compiles), MEMORY_LIMIT_MIB)


def linear(bench: Bench) -> None:
    print("32 bf16 linear layers, 2048 to 8192 and back")
    shapes: Shapes = {
        f"w{i}": (HIDDEN, INTERMEDIATE) if i % 2 else (INTERMEDIATE, HIDDEN) for i in range(32)
    }
    weights, model = bench.folder / "linear.safetensors", bench.folder / "linear.yaml"
    write_safetensors(weights, shapes)
    graph = {
        "weights": weights.name,
        "inputs": {"h0": [1, HIDDEN]},
        "nodes": [
            {"name": f"h{i + 1}", "op": "linear", "inputs": [f"h{i}", name]}
            for i, name in enumerate(shapes)
        ],
        "outputs": [f"h{len(shapes)}"],
    }
    model.write_text(json.dumps(graph, indent=1))
    race(bench, model, weights)


def field(number: int, payload: int | str | bytes) -> bytes:
    """One field of a protobuf message, with a number below 16."""
    if isinstance(payload, int):
        groups = [payload >> shift & 0x7F for shift in range(0, payload.bit_length() or 1, 7)]
        return bytes([number << 3, *(group | 0x80 for group in groups[:-1]), groups[-1]])
    data = payload.encode() if isinstance(payload, str) else payload
    return bytes([number << 3 | 2]) + field(number, len(data))[1:] + data


def write_onnx(path: Path, data: Path, element: int, shapes: list[tuple[int, int]]) -> None:
    """A chain of MatMul nodes, whose weights follow one another in `data`."""
    axes = field(1, field(1, 1)) + field(1, field(1, HIDDEN))
    row = field(2, field(1, field(1, element) + field(2, axes)))
    graph = field(11, field(1, "h0") + row) + field(12, field(1, f"h{len(shapes)}") + row)
    for i, (inputs, outputs) in enumerate(shapes):
        node = field(1, f"h{i}") + field(1, f"w{i}") + field(2, f"h{i + 1}") + field(4, "MatMul")
        weight = field(1, inputs) + field(1, outputs) + field(2, element) + field(8, f"w{i}")
        offset = i * data.stat().st_size // len(shapes)
        for key, value in (("location", data.name), ("offset", str(offset))):
            weight += field(13, field(1, key) + field(2, value))
        graph += field(1, node) + field(5, weight + field(14, 1))
    path.write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 17)))


def onnx(bench: Bench) -> None:
    generator = random.Random(1)
    values = [generator.gauss(0, 0.02) for _ in range(20011)]
    model, data = bench.folder / "model.onnx", bench.folder / "model.onnx.data"
    for name, element, code, layers in (("fp32", 1, "f", 16), ("fp16", 10, "e", 32)):
        print(f"{layers} {name} MatMul nodes, 2048 to 8192 and back, with external data")
        block = struct.pack(f"<{len(values)}{code}", *values) * 16
        with data.open("wb") as file:
            while file.tell() < 1024 * MIB:
                file.write(block[: 1024 * MIB - file.tell()])
            file.flush()
            os.fsync(file.fileno())
        shapes = [(HIDDEN, INTERMEDIATE), (INTERMEDIATE, HIDDEN)] * (layers // 2)
        write_onnx(model, data, element, shapes)
        race(bench, model, data)


def write_llama_config(folder: Path, layers: int) -> Path:
    config = {
        "model_type": "llama",
        "hidden_act": "silu",
        "hidden_size": HIDDEN,
        "intermediate_size": INTERMEDIATE,
        "num_hidden_layers": layers,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 64,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500000.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
        "tie_word_embeddings": True,
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


def llama_shapes(layers: int, vocabulary: int = VOCABULARY) -> Shapes:
    layer: Shapes = {
        "input_layernorm": (HIDDEN,),
        "self_attn.q_proj": (HIDDEN, HIDDEN),
        "self_attn.k_proj": (KEY_WIDTH, HIDDEN),
        "self_attn.v_proj": (KEY_WIDTH, HIDDEN),
        "self_attn.o_proj": (HIDDEN, HIDDEN),
        "post_attention_layernorm": (HIDDEN,),
        "mlp.gate_proj": (INTERMEDIATE, HIDDEN),
        "mlp.up_proj": (INTERMEDIATE, HIDDEN),
        "mlp.down_proj": (HIDDEN, INTERMEDIATE),
    }
    shapes: Shapes = {
        "model.embed_tokens.weight": (vocabulary, HIDDEN),
        "model.norm.weight": (HIDDEN,),
    }
    for i in range(layers):
        shapes |= {f"model.layers.{i}.{name}.weight": shape for name, shape in layer.items()}
    return shapes


def llama(bench: Bench) -> None:
    print("A random checkpoint of Llama 3.2 1B's size")
    checkpoint = write_llama_config(bench.folder / "llama", LAYERS).parent
    write_safetensors(checkpoint / "model.safetensors", llama_shapes(LAYERS))
    output, logits = bench.folder / "llama.hwx", bench.folder / "logits.npy"
    run(bench.programs / "anecc", checkpoint, "-o", output, "-q")
    os.sync()
    race(bench, checkpoint, output)

    anerun = bench.programs / "anerun"
    step = run(anerun, output, "--device", "emulator", "--tokens", "1,2", "--logits", logits)
    last_row = struct.unpack(f"<{VOCABULARY}e", logits.read_bytes()[-2 * VOCABULARY :])
    if not all(map(math.isfinite, last_row)) or min(last_row) == max(last_row):
        sys.exit("the logits are not finite, or are all the same")
    print(f"  loading and decoding two tokens on the emulator (not a chip): {step.seconds:.1f} s")


def planning(bench: Bench) -> None:
    print(f"Planning Llama 3.2 1B with {LAYERS} layers and with {10 * LAYERS}")
    configs = [write_llama_config(bench.folder / str(n), n) for n in (LAYERS, 10 * LAYERS)]
    rounds = [
        [run(bench.programs / "anecc", config, "--dry-run", "-q").seconds for config in configs]
        for _ in range(bench.rounds)
    ]
    small, large = (statistics.median(column) for column in zip(*rounds, strict=True))
    print(f"  {small:.3f} s and {large:.3f} s")
    bench.show("ten times the layers against one", large / small, PLANNING_RATIO_LIMIT)


def main() -> int:
    cases: dict[str, Callable[[Bench], None]] = {
        f.__name__: f for f in (linear, onnx, llama, planning)
    }
    parser = common_arguments("Times anecc against a plain copy.")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; default: all")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not set(arguments.cases) <= set(cases):
        parser.error("an unknown case, or no rounds")
    missed = False
    for name in arguments.cases or cases:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            bench = Bench(arguments.bin.resolve(), Path(folder), arguments.rounds)
            cases[name](bench)
            missed |= bench.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
