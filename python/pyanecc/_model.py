"""pyanecc.Model: libane_rt on NumPy arrays."""

import ctypes
import itertools
import operator
import os
import threading
import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyanecc._errors import AneccWarning, EmulatorWarning, RunError
from pyanecc._libraries import INPUT, AneOptions, WarningHandler, c_string, runtime, text

ON_EMULATOR = "running on the emulator, not on a Neural Engine; its speed says nothing of a chip's"


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    is_mask: bool
    """An attention mask: added to the scores or, if given as bools, true where a key is kept."""


class Model:
    """A compiled `.hwx` on a device. Threads may share it; their calls take turns.

    `device` is "auto", "emulator" or a path such as "/dev/accel/accel0". If "auto" comes to the
    emulator, there is an EmulatorWarning.
    """

    def __init__(
        self, path: str | os.PathLike[str], device: str = "auto", *, threads: int = 0
    ) -> None:
        self.path = os.fspath(path)
        self._lock = threading.RLock()
        self._warnings: list[bytes] = []
        pending = self._warnings  # the handler must not keep the model alive
        self._handler = WarningHandler(lambda _, message: pending.append(message))
        options = AneOptions(
            size=ctypes.sizeof(AneOptions),
            device=c_string(device),
            threads=threads,
            warn=self._handler,
        )
        handle = self._handle = ctypes.c_void_p()
        self._close = weakref.finalize(self, runtime.ane_close, handle)
        self._close.atexit = False  # a daemon thread may still be in a call
        try:
            with self._use():
                self._check(runtime.ane_open(c_string(path), options, handle))
        except BaseException:
            self.close()
            raise

        self.device = text(runtime.ane_device(handle))
        self.target = text(runtime.ane_target(handle))
        self._inputs: dict[Tensor, Any] = {}
        self._outputs: dict[Tensor, Any] = {}
        for index in range(runtime.ane_tensor_count(handle)):
            pointer = runtime.ane_tensor_at(handle, index)
            found = pointer.contents
            tensor = Tensor(text(found.name), tuple(found.shape[: found.rank]), bool(found.is_mask))
            (self._inputs if found.role == INPUT else self._outputs)[tensor] = pointer
        self.inputs, self.outputs = tuple(self._inputs), tuple(self._outputs)

        self.context: int = runtime.ane_context(handle)
        """Positions in a decoder's cache; 0 in any other model."""
        self.vocabulary: int = runtime.ane_vocabulary(handle)
        count = ctypes.c_size_t()
        ends = runtime.ane_end_tokens(handle, count)
        self.end_tokens: tuple[int, ...] = tuple(ends[i] for i in range(count.value))
        if self.device == "emulator" and device != "emulator":
            warnings.warn(ON_EMULATOR, EmulatorWarning, stacklevel=2)

    def close(self) -> None:
        """Waits for a call on another thread. Later calls raise RunError."""
        with self._lock:
            self._close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {self.path!r} {f'on {self.device}' if self._close.alive else 'closed'}>"

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[np.float32]]:
        """Runs once on all the inputs. The outputs are fp16 values, widened to float32."""
        with self._use():
            names = [tensor.name for tensor in self.inputs]
            if self.context:
                raise RunError(f"{self.path} is a decoder: use prefill and step")
            if set(inputs) != set(names):
                raise RunError(f"the model's inputs are {names}, not {list(inputs)}")
            for tensor in self.inputs:
                self._write(tensor, np.asarray(inputs[tensor.name]))
            self._check(runtime.ane_run(self._handle))
            return self.read()

    def read(self) -> dict[str, NDArray[np.float32]]:
        """The outputs of the last run or step, tapped layers included."""
        with self._use():
            outputs = {}
            for tensor, pointer in self._outputs.items():
                array = outputs[tensor.name] = np.empty(tensor.shape, np.float32)
                self._check(runtime.ane_read_float(self._handle, pointer, array, array.size))
            return outputs

    @property
    def position(self) -> int:
        """How many tokens a decoder's cache holds."""
        with self._use():
            return int(runtime.ane_position(self._handle))

    def step(self, token: int) -> NDArray[np.float32]:
        """Takes one token, and returns the logits of the next."""
        with self._use():
            self._check(runtime.ane_decode(self._handle, int(integers([token])[0])))
            return self._logits()

    def prefill(self, tokens: Iterable[int]) -> NDArray[np.float32]:
        """Takes many tokens, and returns the logits of the next. If they do not fit, takes none."""
        with self._use():
            ids = integers(tokens)
            self._check(runtime.ane_prefill(self._handle, ids, ids.size))
            return self._logits()

    def rewind(self, position: int) -> None:
        """Forgets the tokens from `position` on."""
        with self._use():
            if not 0 <= position <= self.position:
                raise RunError(f"cannot rewind to {position}: the cache holds {self.position}")
            self._check(runtime.ane_rewind(self._handle, position))

    def reset(self) -> None:
        """Empties the cache."""
        with self._use():
            self._check(runtime.ane_reset(self._handle))

    @contextmanager
    def _use(self) -> Iterator[None]:
        with self._lock:
            if not self._close.alive:
                raise RunError(f"{self.path} is closed")
            yield
            while self._warnings:
                warnings.warn(text(self._warnings.pop(0)), AneccWarning, stacklevel=4)

    def _check(self, status: int) -> None:
        if status != 0:
            raise RunError(text(runtime.ane_error(self._handle)))

    def _logits(self) -> NDArray[np.float32]:
        logits = np.empty(self.vocabulary, np.float32)
        self._check(runtime.ane_logits(self._handle, logits, logits.size))
        return logits

    def _write(self, tensor: Tensor, array: NDArray[Any]) -> None:
        if without_leading_ones(array.shape) != without_leading_ones(tensor.shape):
            raise RunError(f"{tensor.name!r} has the shape {tensor.shape}, not {array.shape}")
        if array.dtype.kind not in "biuf":
            raise RunError(f"{tensor.name!r} takes numbers, not {array.dtype}")
        if array.dtype == bool and tensor.is_mask:
            array = np.where(array, 0, np.finfo(np.float16).min)
        if np.can_cast(array.dtype, np.int64):
            write, values = runtime.ane_write_int64, np.ascontiguousarray(array, np.int64)
        else:
            write, values = runtime.ane_write_float, np.ascontiguousarray(array, np.float32)
        self._check(write(self._handle, self._inputs[tensor], values, values.size))


def without_leading_ones(shape: tuple[int, ...]) -> list[int]:
    return list(itertools.dropwhile(lambda size: size == 1, shape))


def integers(tokens: Iterable[int]) -> NDArray[np.int64]:
    """Raises rather than round or wrap, as ctypes would."""
    return np.array([operator.index(token) for token in tokens], np.int64)
