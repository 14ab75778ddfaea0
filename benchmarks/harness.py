"""What the benchmarks of the compiler share: timing a command, random weights, and verdicts."""

import argparse
import json
import math
import os
import random
import struct
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
HIDDEN, INTERMEDIATE, KEY_WIDTH, VOCABULARY, LAYERS = 2048, 8192, 512, 128256, 16  # Llama 3.2 1B

Shapes = dict[str, tuple[int, ...]]


@dataclass
class Bench:
    programs: Path
    folder: Path
    rounds: int
    missed: bool = False

    def show(self, what: str, value: float, limit: float, detail: str = "") -> None:
        verdict = "within" if value <= limit else "OVER"
        print(f"  {what}: {value:.3g}, {verdict} the limit of {limit}{detail}", flush=True)
        self.missed |= value > limit


@dataclass
class Run:
    seconds: float
    processor_seconds: float
    peak_mib: float


def run(*command: str | Path) -> Run:
    """Linux starts a child's peak memory at its parent's, so this script imports nothing large."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    seconds = time.perf_counter() - start
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def write_safetensors(path: Path, shapes: Shapes) -> None:
    """Matrices repeat a block of normal values, of a prime length; vectors are ones."""
    generator = random.Random(1)
    block = b"".join(struct.pack("<f", generator.gauss(0, 0.02))[2:] for _ in range(20011)) * 16
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for shape in shapes.values():
            data = block if len(shape) > 1 else b"\x80\x3f" * shape[0]
            whole, rest = divmod(2 * math.prod(shape), len(data))
            for _ in range(whole):
                file.write(data)
            file.write(data[:rest])
        file.flush()
        os.fsync(file.fileno())


def common_arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bin", type=Path, default=os.environ.get("ANECC_BIN", "build/bin"))
    parser.add_argument("--folder", type=Path, help="where the temporary files go")
    parser.add_argument("--rounds", type=int, default=5, help="how often each command is timed")
    return parser
