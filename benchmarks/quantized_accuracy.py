#!/usr/bin/env python3
"""How far SmolLM2-135M's predictions move under --quantize, beside llama.cpp's Q4_0.

The measure is the mean KL divergence from float32 in PyTorch, over passages.txt, on which nothing
was tuned. Our programs run on the emulator, not on a chip. Q4_0 is the `gguf` package's rounding
of every projection, run in float32 with an exact head.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
import torch
from harness import Bench, common_arguments
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
INT8_LIMIT, LUT4_RATIO_LIMIT, LUT4_MEGABYTES = 0.008, 1.2, 94


def in_torch(model: torch.nn.Module, passages: list[list[int]]) -> torch.Tensor:
    return torch.cat([model(torch.tensor([tokens])).logits[0] for tokens in passages])


def round_to_q4_0(model: torch.nn.Module) -> None:
    kind = gguf.GGMLQuantizationType.Q4_0
    for name, weight in model.named_parameters():
        if name.endswith("_proj.weight"):
            blocks = gguf.quantize(weight.numpy(), kind)
            weight.copy_(torch.from_numpy(gguf.dequantize(blocks, kind)))


def on_emulator(
    bench: Bench, source: str, form: str, passages: list[list[int]]
) -> tuple[torch.Tensor, float]:
    """The logits, and the megabytes of weights that a token reads."""
    program, report = bench.folder / "model.hwx", bench.folder / "report.json"
    context = str(max(map(len, passages)))
    options = ["--quantize", form, "--target", "m3", "--context", context, "--prefill", "0"]
    command = [bench.programs / "anecc", source, *options, "-o", program, "--report", report]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)

    def run_passage(index: int) -> torch.Tensor:
        logits = bench.folder / f"{index}.npy"
        command = [bench.programs / "anerun", program, "--device", "emulator", "--logits", logits]
        command += ["--tokens", ",".join(map(str, passages[index]))]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return torch.from_numpy(np.load(logits)).float()

    with ThreadPoolExecutor() as threads:
        rows = list(threads.map(run_passage, range(len(passages))))
    return torch.cat(rows), json.loads(report.read_text())["weight_bytes"] / 1e6


def divergence(name: str, exact: torch.Tensor, logits: torch.Tensor) -> float:
    kl = float((exact.exp() * (exact - logits.log_softmax(-1))).sum(-1).mean())
    same = float((exact.argmax(-1) == logits.argmax(-1)).float().mean())
    print(f"{name}: KL {kl:.4f}, the same top token {same:.1%} of the time", flush=True)
    return kl


def main() -> int:
    parser = common_arguments(__doc__)
    parser.add_argument("--tokens", type=int, help="take only this many of each passage")
    arguments = parser.parse_args()
    source = snapshot_download(MODEL, allow_patterns=["*.safetensors", "*.json", "*.txt"])
    tokenizer = AutoTokenizer.from_pretrained(source)
    texts = Path(__file__).with_name("passages.txt").read_text(encoding="utf-8").split("\n%%\n")
    passages = [tokenizer(text).input_ids[: arguments.tokens] for text in texts]
    print(f"{sum(map(len, passages))} tokens in {len(passages)} passages")

    torch.set_grad_enabled(False)
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    exact = in_torch(model, passages).log_softmax(-1)
    round_to_q4_0(model)
    q4_0 = divergence("Q4_0", exact, in_torch(model, passages))
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(arguments.bin.resolve(), Path(folder), rounds=1)
        logits, megabytes = on_emulator(bench, source, "lut4", passages)
        bench.show("over Q4_0's", divergence("lut4", exact, logits) / q4_0, LUT4_RATIO_LIMIT)
        bench.show("MB a token", megabytes, LUT4_MEGABYTES)
        logits, megabytes = on_emulator(bench, source, "int8", passages)
        kl = divergence("int8", exact, logits)
        bench.show("KL", kl, INT8_LIMIT, f"; {megabytes:.0f} MB a token")
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
