"""Runs one model on the emulator and with llama.cpp: see docs/internals/performance.md.

    python3 benchmarks/decode_speed.py --build build --llama-bench PREFIX/bin/llama-bench

Needs the gguf, huggingface_hub, safetensors and torch packages. Exits 1 if the emulator decodes at
less than half of llama.cpp's speed, or takes a prompt at less than three times that of its steps.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gguf
import huggingface_hub
from safetensors.torch import load_file

LEAST_RATIO = 0.5
LEAST_GAIN = 3
TARGETS = ("m1", "m3")


def write_gguf(checkpoint: Path, path: Path) -> None:
    """A Llama checkpoint with F16 matrices, and no tokenizer: llama-bench feeds random ids."""
    config = json.loads((checkpoint / "config.json").read_text())
    heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("none")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(checkpoint / "model.safetensors").items():
        values = (tensor.half() if tensor.dim() == 2 else tensor.float()).numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring rows, where transformers rotates a head's two halves.
            count = heads if "q_proj" in name else key_heads
            halves = values.reshape(count, 2, -1, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(str(names.get_name(name, try_suffixes=(".weight",))), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_rates(program: Path, model: Path, args: argparse.Namespace) -> dict[str, float]:
    command = [program, "-m", model, "-p", args.prompt, "-n", args.tokens, "-t", args.threads]
    command += ["-r", 1, "-o", "json"]
    report = subprocess.run([*map(str, command)], check=True, capture_output=True)
    prompt, decoding = json.loads(report.stdout)
    return {"prompt": prompt["avg_ts"], "decoding": decoding["avg_ts"]}


class Options(ctypes.Structure):
    """ane_options, from ane_rt.h."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("device", ctypes.c_char_p),
        ("threads", ctypes.c_int),
        ("find_overflow", ctypes.c_int),
        ("window_bytes", ctypes.c_uint64),
        ("warn", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
    )


def emulator_rates(library: ctypes.CDLL, path: Path, args: argparse.Namespace) -> dict[str, float]:
    """Each starts from an empty cache, after a run to warm up, as llama-bench has."""
    library.ane_error.restype = ctypes.c_char_p
    library.ane_best_token.restype = ctypes.c_int64
    model = ctypes.c_void_p()

    def check(status: int) -> None:
        if status != 0:
            sys.exit(library.ane_error(model).decode())

    options = Options(ctypes.sizeof(Options), b"emulator", args.threads)
    check(library.ane_open(os.fsencode(path), ctypes.byref(options), ctypes.byref(model)))
    prompt = (ctypes.c_int64 * args.prompt)(*range(1, args.prompt + 1))

    def prefill() -> None:
        check(library.ane_prefill(model, prompt, ctypes.c_size_t(args.prompt)))

    def step_through() -> None:
        for token in prompt:
            check(library.ane_decode(model, ctypes.c_int64(token)))

    def decode() -> None:
        token = 1
        for _ in range(args.tokens):
            check(library.ane_decode(model, ctypes.c_int64(token)))
            token = library.ane_best_token(model)

    def rate(work: Callable[[], None]) -> float:
        check(library.ane_reset(model))
        start = time.perf_counter()
        work()
        return int(library.ane_position(model)) / (time.perf_counter() - start)

    prefill()
    rates = {"prompt": rate(prefill), "decoding": rate(decode), "by steps": rate(step_through)}
    library.ane_close(model)
    return rates


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--llama-bench", type=Path, default=Path("llama-bench"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt", type=int, default=512)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    files = ["config.json", "generation_config.json", "model.safetensors"]
    checkpoint = Path(huggingface_hub.snapshot_download(args.model, allow_patterns=files))
    library = ctypes.CDLL(str(next(args.build.resolve().rglob("libane_rt.so"))))

    runs: dict[str, list[dict[str, float]]] = {name: [] for name in ("llama.cpp", *TARGETS)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_gguf(checkpoint, folder / "model.gguf")
        for target in TARGETS:
            output = folder / f"{target}.hwx"
            command = [args.build / "bin/anecc", checkpoint, "--target", target, "-q", "-o", output]
            command += ["--context", str(max(args.prompt, args.tokens))]
            subprocess.run(command, check=True)
        os.sync()
        for _ in range(args.rounds):
            runs["llama.cpp"].append(llama_rates(args.llama_bench, folder / "model.gguf", args))
            for target in TARGETS:
                runs[target].append(emulator_rates(library, folder / f"{target}.hwx", args))

    def median(name: str, work: str) -> float:
        return statistics.median(run[work] for run in runs[name])

    print(f"{args.model}, {args.threads} threads, medians of {args.rounds} rounds")
    for work, count in (("prompt", args.prompt), ("decoding", args.tokens)):
        print(f"{work}, {count} tokens: llama.cpp takes {median('llama.cpp', work):.1f} a second")
        for target in TARGETS:
            rate, ratio = median(target, work), median(target, work) / median("llama.cpp", work)
            print(f"  emulator, {target}: {rate:.1f} a second, {ratio:.2f} of llama.cpp")
    gains = {target: median(target, "prompt") / median(target, "by steps") for target in TARGETS}
    for target, gain in gains.items():
        print(f"prefill on the emulator, {target}: {gain:.1f} times as fast as token by token")
    slowest = min(median(target, "decoding") for target in TARGETS)
    met = slowest >= LEAST_RATIO * median("llama.cpp", "decoding")
    return 0 if met and min(gains.values()) >= LEAST_GAIN else 1


if __name__ == "__main__":
    sys.exit(main())
