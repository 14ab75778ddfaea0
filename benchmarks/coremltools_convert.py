"""The other side of coreml_speed.py: its model, exported from PyTorch and converted by coremltools.

    python3 coremltools_convert.py WEIGHTS PACKAGE FILE_FOR_SECONDS

Only converting and saving are timed: not importing, reading the weights or exporting.
"""

import sys
import time
from pathlib import Path

import coremltools as ct
import numpy as np
import torch
from harness import HIDDEN, INTERMEDIATE
from safetensors.torch import load_file


class Block(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate = torch.nn.Linear(HIDDEN, INTERMEDIATE, bias=False)
        self.up = torch.nn.Linear(HIDDEN, INTERMEDIATE, bias=False)
        self.down = torch.nn.Linear(INTERMEDIATE, HIDDEN, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(torch.nn.functional.silu(self.gate(x)) * self.up(x))


def load_model(path: str) -> torch.nn.Module:
    weights = {name.removeprefix("blocks."): w.float() for name, w in load_file(path).items()}
    with torch.device("meta"):
        model = torch.nn.Sequential(*(Block() for _ in range(len(weights) // 3)))
    model.load_state_dict(weights, assign=True)
    return model.eval()


def main() -> None:
    weights, package, timing = sys.argv[1:]
    with torch.no_grad():
        exported = torch.export.export(load_model(weights), (torch.zeros(1, HIDDEN),))
        exported = exported.run_decompositions({})
    start = time.perf_counter()
    ct.convert(
        exported,
        inputs=[ct.TensorType("x", (1, HIDDEN), dtype=np.float16)],
        minimum_deployment_target=ct.target.macOS14,
        skip_model_load=True,
        package_dir=package,  # so that the weights are not copied again
    )
    Path(timing).write_text(str(time.perf_counter() - start))


if __name__ == "__main__":
    main()
