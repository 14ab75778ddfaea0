"""anecc.h and ane_rt.h, as ctypes sees them. The wheel carries both libraries."""

import ctypes
import os
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

OK = 0  # enum anecc_status
MESSAGES, REPORT, IR = 0, 2, 3  # enum anecc_text
INPUT = 1  # ane_role

WarningHandler = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


class AneOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("device", c_char_p),
        ("threads", c_int),
        ("find_overflow", c_int),
        ("window_bytes", c_uint64),
        ("warn", WarningHandler),
        ("context", c_void_p),
    )


class AneTensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("role", c_int),
        ("is_mask", c_int),
        ("rank", c_int),
        ("shape", c_int64 * 4),
    )


def load(stem: str, **functions: tuple[Any, ...]) -> ctypes.CDLL:
    """Each function is given as its result's type, then those of its arguments."""
    library = ctypes.CDLL(str(Path(__file__).parent / f"lib{stem}.so"))
    for name, (result, *arguments) in functions.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def c_string(value: object) -> bytes:
    encoded = os.fsencode(value if isinstance(value, os.PathLike | bytes) else str(value))
    if b"\0" in encoded:
        raise ValueError(f"{value!r} holds a zero byte")
    return encoded


def text(value: bytes) -> str:
    return value.decode(errors="replace")


FLOATS = np.ctypeslib.ndpointer(np.float32, flags="C")
INTEGERS = np.ctypeslib.ndpointer(np.int64, flags="C")
TENSOR = POINTER(AneTensor)

compiler = load(
    "anecc",
    anecc_version=(c_char_p,),
    anecc_create=(c_void_p,),
    anecc_destroy=(None, c_void_p),
    anecc_set=(c_int, c_void_p, c_char_p, c_char_p),
    anecc_compile=(c_int, c_void_p, c_char_p, c_char_p),
    anecc_cancel=(None, c_void_p),
    anecc_text=(c_char_p, c_void_p, c_int),
)

runtime = load(
    "ane_rt",
    ane_open=(c_int, c_char_p, POINTER(AneOptions), POINTER(c_void_p)),
    ane_close=(None, c_void_p),
    ane_error=(c_char_p, c_void_p),
    ane_device=(c_char_p, c_void_p),
    ane_target=(c_char_p, c_void_p),
    ane_tensor_count=(c_size_t, c_void_p),
    ane_tensor_at=(TENSOR, c_void_p, c_size_t),
    ane_write_float=(c_int, c_void_p, TENSOR, FLOATS, c_size_t),
    ane_write_int64=(c_int, c_void_p, TENSOR, INTEGERS, c_size_t),
    ane_read_float=(c_int, c_void_p, TENSOR, FLOATS, c_size_t),
    ane_run=(c_int, c_void_p),
    ane_context=(c_size_t, c_void_p),
    ane_vocabulary=(c_size_t, c_void_p),
    ane_position=(c_size_t, c_void_p),
    ane_end_tokens=(POINTER(c_int64), c_void_p, POINTER(c_size_t)),
    ane_decode=(c_int, c_void_p, c_int64),
    ane_prefill=(c_int, c_void_p, INTEGERS, c_size_t),
    ane_rewind=(c_int, c_void_p, c_size_t),
    ane_logits=(c_int, c_void_p, FLOATS, c_size_t),
    ane_reset=(c_int, c_void_p),
)
