"""The element types, as the language, hierrt.h, the array libraries and DLPack name them."""

from __future__ import annotations

from typing import NamedTuple

_INT, _UINT, _FLOAT, _BFLOAT, _BOOL, _E4M3, _E5M2 = 0, 1, 2, 4, 6, 10, 12


class Dtype(NamedTuple):
    code: int
    name: str
    library_name: str
    dlpack: tuple[int, int]  # The kind and the bits.


ALL = (
    Dtype(1, "bool", "bool", (_BOOL, 8)),
    Dtype(2, "i8", "int8", (_INT, 8)),
    Dtype(3, "u8", "uint8", (_UINT, 8)),
    Dtype(4, "i16", "int16", (_INT, 16)),
    Dtype(5, "u16", "uint16", (_UINT, 16)),
    Dtype(6, "f16", "float16", (_FLOAT, 16)),
    Dtype(7, "bf16", "bfloat16", (_BFLOAT, 16)),
    Dtype(8, "i32", "int32", (_INT, 32)),
    Dtype(9, "u32", "uint32", (_UINT, 32)),
    Dtype(10, "i64", "int64", (_INT, 64)),
    Dtype(11, "u64", "uint64", (_UINT, 64)),
    Dtype(12, "f32", "float32", (_FLOAT, 32)),
    Dtype(13, "f64", "float64", (_FLOAT, 64)),
    Dtype(14, "f8e4m3", "float8_e4m3fn", (_E4M3, 8)),
    Dtype(15, "f8e5m2", "float8_e5m2", (_E5M2, 8)),
)
NOT_IN_NUMPY = ("bf16", "f8e4m3", "f8e5m2")
# Magnitudes from these on round to infinity.
OVERFLOWS = {"f16": 2.0**16 - 2.0**4, "bf16": 2.0**128 - 2.0**119, "f32": 2.0**128 - 2.0**103}
BY_CODE = {dtype.code: dtype for dtype in ALL}
BY_NAME = {dtype.name: dtype for dtype in ALL}
BY_LIBRARY_NAME = {dtype.library_name: dtype for dtype in ALL}
BY_DLPACK = {dtype.dlpack: dtype for dtype in ALL}
