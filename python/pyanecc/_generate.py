"""From a prompt's tokens to streamed text: sampling, stopping, and reuse of the cache."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from tokenizers.decoders import DecodeStream

from pyanecc._errors import Error
from pyanecc._model import Model
from pyanecc._tokenizer import Tokenizer


class ContextFull(Error):
    """A prompt has more tokens than the cache has positions."""


@dataclass
class Sampler:
    temperature: float
    top_p: float
    random: np.random.Generator

    def choose(self, logits: NDArray[np.float32]) -> int:
        if not np.isfinite(logits.max()):
            raise Error("the logits are not finite: the model overflows fp16")
        if self.temperature == 0:
            return int(logits.argmax())
        order = np.argsort(-logits, kind="stable")
        with np.errstate(over="ignore"):
            weights = np.exp((logits[order].astype(np.float64) - logits.max()) / self.temperature)
        # The likeliest tokens that together have top_p, and one of them by its weight.
        sums = weights.cumsum()
        kept = sums[np.searchsorted(sums, self.top_p * sums[-1])]
        return int(order[np.searchsorted(sums, self.random.random() * kept)])


@dataclass
class Reply:
    """What is asked for, and then how it went."""

    prompt: list[int]
    sampler: Sampler
    max_tokens: int | None = None
    stop: list[str] = field(default_factory=list)
    continues_prompt: bool = False
    """The text follows the prompt's directly, so a space at its start counts."""

    tokens: int = 0
    reused_tokens: int = 0
    finished: bool = False
    """By an end token or a stop string, rather than for want of room."""


class Writer:
    """A decoder with its tokenizer. It remembers which tokens the cache holds."""

    def __init__(self, model: Model, tokenizer: Tokenizer) -> None:
        if not model.context:
            raise Error(f"{model.path} is not a decoder; compile a language model's folder")
        self.model, self.tokenizer = model, tokenizer
        self._end_tokens = tokenizer.end_tokens | set(model.end_tokens)
        self._cached: list[int] = []

    def sampler(self, temperature: float | None, top_p: float | None, seed: int | None) -> Sampler:
        """What is not given is the checkpoint's own choice, which may be not to sample."""
        own = self.tokenizer.generation if self.tokenizer.generation.get("do_sample") else None
        if temperature is None:
            temperature = own.get("temperature", 1) if own else 0
        if top_p is None:
            top_p = own.get("top_p", 1) if own else 1
        random = np.random.default_rng(None if seed is None else seed % 2**64)
        return Sampler(temperature, top_p, random)

    def check(self, prompt: list[int]) -> None:
        if len(prompt) > self.model.context:
            raise ContextFull(
                f"the context is full: the prompt has {len(prompt)} tokens, and the model was "
                f"compiled with --context {self.model.context}"
            )
        if not prompt:
            raise Error("the prompt is empty")
        if not 0 <= min(prompt) <= max(prompt) < self.model.vocabulary:
            raise Error(f"the prompt has tokens outside the model's {self.model.vocabulary}")

    def write(self, reply: Reply) -> Iterator[str]:
        """Yields after each token, but only whole characters, and none of a stop string."""
        stream = DecodeStream(
            reply.prompt if reply.continues_prompt else [], skip_special_tokens=True
        )
        held = ""
        for token in self._tokens(reply):
            held += stream.step(self.tokenizer.codec, token) or ""
            if stops := [held.index(stop) for stop in reply.stop if stop in held]:
                reply.finished, held = True, held[: min(stops)]
                break
            safe = len(held)
            for start in reversed(range(len(held))):
                if any(stop.startswith(held[start:]) for stop in reply.stop):
                    safe = start
            yield held[:safe]
            held = held[safe:]
        yield held

    def _tokens(self, reply: Reply) -> Iterator[int]:
        self.check(reply.prompt)
        # After an error or Ctrl-C the list may be ahead of the model. The prompt's last token is
        # always taken again, for its logits.
        for held, wanted in zip(
            self._cached[: self.model.position], reply.prompt[:-1], strict=False
        ):
            if held != wanted:
                break
            reply.reused_tokens += 1
        self.model.rewind(reply.reused_tokens)
        self._cached = list(reply.prompt)
        logits = self.model.prefill(reply.prompt[reply.reused_tokens :])
        while True:
            token = reply.sampler.choose(logits)
            reply.tokens += 1
            if token in self._end_tokens:
                reply.finished = True
                return
            yield token
            if reply.tokens == reply.max_tokens or len(self._cached) == self.model.context:
                return
            self._cached.append(token)
            logits = self.model.step(token)
