#!/usr/bin/env python3
"""Run a decoder's Core ML packages on macOS 15 or later. It has not been run on a Mac.

pip install coremltools
anecc SmolLM2-135M-Instruct/ -o model.mlpackage
python3 coreml_decoder.py --tokens 504,3575,282,4649,314 model*.mlpackage
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from numpy.typing import NDArray


def description(model: Any) -> Any:
    return json.loads(model.user_defined_metadata["anecc.decoder"])


class Decoder:
    """The packages of one decoder, in any order, and the state that is their cache."""

    def __init__(self, paths: Sequence[Path]) -> None:
        units = ct.ComputeUnit.CPU_AND_NE
        loaded = [(ct.models.MLModel(str(path), compute_units=units), path) for path in paths]
        loaded.sort(key=lambda pair: description(pair[0])["package"])
        self.models = [model for model, _ in loaded]
        self.host = description(self.models[0])
        numbers = [description(model)["package"] for model in self.models]
        if numbers != list(range(1, self.host["packages"] + 1)):
            raise ValueError(f"the decoder has {self.host['packages']} packages; given {numbers}")
        self.tables = np.memmap(loaded[0][1] / "Data/anecc/tables.bin", "<f2", mode="r")
        self.features = [model.get_spec().description for model in self.models]
        self.reset()

    def reset(self) -> None:
        self.position = 0
        pairs = zip(self.models, self.features, strict=True)
        self.states = [model.make_state() if features.state else None for model, features in pairs]

    def step(self, token: int) -> NDArray[Any]:
        """Add a token to the cache, and return the logits of the next."""
        arrays = {self.host["position"]: np.array([self.position], np.int32)}
        for lookup in self.host["lookups"]:
            index = token if lookup["index"] == "token" else self.position
            if not 0 <= index < lookup["rows"]:
                raise ValueError(f"{lookup['index']} {index} is not below {lookup['rows']}")
            start = lookup["start"] + index * lookup["step"]
            row = self.tables[start : start + np.prod(lookup["shape"])]
            arrays[lookup["input"]] = np.array(row).reshape(lookup["shape"])
        for model, features, state in zip(self.models, self.features, self.states, strict=True):
            arrays |= model.predict({i.name: arrays[i.name] for i in features.input}, state)
        self.position += 1
        return arrays[self.host["logits"]].ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description="Print a decoder's greedy continuation.")
    parser.add_argument("packages", type=Path, nargs="+")
    parser.add_argument("--tokens", required=True, help="the prompt, as comma-separated ids")
    parser.add_argument("-n", "--generate", type=int, default=32, help="the most tokens to add")
    args = parser.parse_args()

    decoder = Decoder(args.packages)
    for token in args.tokens.split(","):
        logits = decoder.step(int(token))
    chosen = [int(logits.argmax())]
    while len(chosen) < args.generate and chosen[-1] not in decoder.host["end_tokens"]:
        chosen.append(int(decoder.step(chosen[-1]).argmax()))
    print(*chosen, sep=",")


if __name__ == "__main__":
    main()
