"""Estimates under --quantize, beside the times that others measured on an M1. No chip is run.

The times are of Apple's own programs under Linux: github.com/joshuaswarren/mil-hwx-compiler,
receipts/2026-10-24-weight-formats-apple-compiler-h13-h14. No constant was fitted to them.
"""

import sys
import tempfile
from pathlib import Path

from estimates import CONFIG_KEYS, MODELS, Compiler, Report
from harness import Bench, common_arguments

FORMS = ("none", "int8", "lut4")
HIDDEN, WIDE = 2048, 6144
M1_US = {"one layer": (582, 342, 188), "a feed-forward block": (1708, 982, 507)}
LEAST_TOKENS_PER_S = {"int8": 43, "lut4": 64}  # Llama 3.2 1B on M3


def graph(workload: str) -> Report:
    shapes = {"gate": [WIDE, HIDDEN], "up": [WIDE, HIDDEN], "down": [HIDDEN, WIDE]}
    nodes = [
        {"name": "g", "op": "linear", "inputs": ["x", "gate"]},
        {"name": "u", "op": "linear", "inputs": ["x", "up"]},
        {"name": "s", "op": "silu", "inputs": ["g"]},
        {"name": "h", "op": "mul", "inputs": ["s", "u"]},
        {"name": "y", "op": "linear", "inputs": ["h", "down"]},
    ][: 1 if workload == "one layer" else None]
    return {
        "inputs": {"x": [1, HIDDEN]},
        "constants": {n: {"shape": s, "random": i} for i, (n, s) in enumerate(shapes.items())},
        "nodes": nodes,
        "outputs": [nodes[-1]["name"]],
    }


def main() -> int:
    arguments = common_arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(arguments.bin.resolve(), Path(folder), rounds=1)
        compiler = Compiler(bench.programs, bench.folder)
        for workload, times in M1_US.items():
            print(f"M1, {workload}")
            for form, measured in zip(FORMS, times, strict=True):
                options = "--target=m1", f"--quantize={form}"
                ours = compiler.report("m.yaml", graph(workload), *options)["estimate_us"]
                detail = f" ({ours:.0f} us estimated, {measured} measured)"
                bench.show(f"{form}, percent off", abs(ours / measured - 1) * 100, 20, detail)
        for model in ("Llama-3.2-1B", "Llama-3.2-3B"):
            print(f"M3, {model}, context 512")
            config = dict(zip(CONFIG_KEYS, MODELS[model], strict=True))
            for form, least in LEAST_TOKENS_PER_S.items():
                report = compiler.report("config.json", config, "--target=m3", f"--quantize={form}")
                rate, gib = report["estimate_tokens_per_s"], report["device_bytes"] / 2**30
                bench.show(f"{form}, GiB on the device", gib, 3.5, f"; {rate:.1f} tokens a second")
                bench.missed |= model.endswith("1B") and rate < least
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(main())
