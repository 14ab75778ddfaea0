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


def features(model: Any) -> Any:
    """The inputs, outputs and states of the function that was loaded."""
    whole = model.get_spec().description
    return next((f for f in whole.functions if f.name == model.function_name), whole)


def load(path: Path, function: str | None = None) -> Any:
    units = ct.ComputeUnit.CPU_AND_NE
    return ct.models.MLModel(str(path), compute_units=units, function_name=function)


class Decoder:
    """The packages of one decoder, in any order, and the state that is their cache."""

    def __init__(self, paths: Sequence[Path]) -> None:
        loaded = [(load(path), path) for path in paths]
        loaded.sort(key=lambda pair: description(pair[0])["package"])
        self.models = [model for model, _ in loaded]
        self.host = description(self.models[0])
        numbers = [description(model)["package"] for model in self.models]
        if numbers != list(range(1, self.host["packages"] + 1)):
            raise ValueError(f"the decoder has {self.host['packages']} packages; given {numbers}")
        self.tables = np.memmap(loaded[0][1] / "Data/anecc/tables.bin", "<f2", mode="r")
        self.features = [features(model) for model in self.models]
        self.prefills = [  # a package that has only the head has no such function
            load(path, "prefill") if model.get_spec().description.functions else None
            for model, path in loaded
        ]
        self.reset()

    def reset(self) -> None:
        self.tokens: list[int] = []
        pairs = zip(self.models, self.features, strict=True)
        self.states = [model.make_state() if own.state else None for model, own in pairs]

    def run(self, models: list[Any], host: Any, tokens: list[int], positions: list[int]) -> Any:
        arrays = {host["position"]: np.array(positions[:1], np.int32)}
        for lookup in host["lookups"]:
            rows = []
            for index in tokens if lookup["index"] == "token" else positions:
                if not 0 <= index < lookup["rows"]:
                    raise ValueError(f"{lookup['index']} {index} is not below {lookup['rows']}")
                start = lookup["start"] + index * lookup["step"]
                rows.append(self.tables[start : start + np.prod(lookup["shape"]) // len(tokens)])
            arrays[lookup["input"]] = np.array(rows).reshape(lookup["shape"])
        for model, state in zip(models, self.states, strict=True):
            if model:
                inputs = {i.name: arrays[i.name] for i in features(model).input}
                arrays |= model.predict(inputs, state)
        return arrays

    def step(self, token: int) -> NDArray[Any]:
        """Add a token to the cache, and return the logits of the next."""
        arrays = self.run(self.models, self.host, [token], [len(self.tokens)])
        self.tokens.append(token)
        return np.ravel(arrays[self.host["logits"]])

    def prefill(self, tokens: Sequence[int]) -> NDArray[Any]:
        """The same for a prompt. Only a step gives logits, so the last token takes one."""
        text, context = [*self.tokens, *tokens[:-1]], self.host["context"]
        if len(text) >= context:
            raise ValueError(f"{len(text) + 1} tokens do not fit the context of {context}")
        while "prefill" in self.host and len(self.tokens) < len(text):
            size = self.host["prefill"]["tokens"]
            start = min(len(self.tokens), context - size)  # a chunk must end within the cache
            positions = [min(start + row, len(text) - 1) for row in range(size)]
            self.run(self.prefills, self.host["prefill"], [text[p] for p in positions], positions)
            self.tokens = text[: start + size]
        for token in text[len(self.tokens) :]:
            self.step(token)
        return self.step(tokens[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description="Print a decoder's greedy continuation.")
    parser.add_argument("packages", type=Path, nargs="+")
    parser.add_argument("--tokens", required=True, help="the prompt, as comma-separated ids")
    parser.add_argument("-n", "--generate", type=int, default=32, help="the most tokens to add")
    args = parser.parse_args()

    decoder = Decoder(args.packages)
    logits = decoder.prefill([int(token) for token in args.tokens.split(",")])
    chosen = [int(logits.argmax())]
    while len(chosen) < args.generate and chosen[-1] not in decoder.host["end_tokens"]:
        chosen.append(int(decoder.step(chosen[-1]).argmax()))
    print(*chosen, sep=",")


if __name__ == "__main__":
    main()
