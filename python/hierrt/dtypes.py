"""The element types, as the language, hierrt.h and the array libraries name them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .errors import ArgumentError, UsageError


class Dtype(NamedTuple):
    code: int
    name: str
    library_name: str


ALL = (
    Dtype(1, "bool", "bool"),
    Dtype(2, "i8", "int8"),
    Dtype(3, "u8", "uint8"),
    Dtype(4, "i16", "int16"),
    Dtype(5, "u16", "uint16"),
    Dtype(6, "f16", "float16"),
    Dtype(7, "bf16", "bfloat16"),
    Dtype(8, "i32", "int32"),
    Dtype(9, "u32", "uint32"),
    Dtype(10, "i64", "int64"),
    Dtype(11, "u64", "uint64"),
    Dtype(12, "f32", "float32"),
    Dtype(13, "f64", "float64"),
    Dtype(14, "f8e4m3", "float8_e4m3fn"),
    Dtype(15, "f8e5m2", "float8_e5m2"),
)
NOT_IN_NUMPY = ("bf16", "f8e4m3", "f8e5m2")
# Magnitudes from these on round to infinity.
OVERFLOWS = {"f16": 2.0**16 - 2.0**4, "bf16": 2.0**128 - 2.0**119, "f32": 2.0**128 - 2.0**103}
BY_CODE = {dtype.code: dtype for dtype in ALL}
BY_NAME = {dtype.name: dtype for dtype in ALL}
BY_LIBRARY_NAME = {dtype.library_name: dtype for dtype in ALL}


def unknown_elements(array: str) -> ArgumentError:
    return ArgumentError(f"the elements of '{array}' are of none of the types {' '.join(BY_NAME)}")


def name_of(value: Any) -> str | None:
    """The language's name for a dtype of NumPy's, JAX's or PyTorch's, or None for another value."""
    if isinstance(value, (type, np.dtype)):
        name = np.dtype(value).name
    elif type(value).__name__ == "dtype":
        name = str(value).removeprefix("torch.")
    else:
        return None
    if name not in BY_LIBRARY_NAME:
        raise UsageError(f"{value!r} is none of the types {' '.join(BY_NAME)}")
    return BY_LIBRARY_NAME[name].name
