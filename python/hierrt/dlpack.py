"""Reads where an array lies from its DLPack capsule.

The capsule is only borrowed, never marked as used. So its own destructor releases the array, and
holding the capsule is all it takes to keep the memory alive.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

CPU, CUDA, CUDA_PINNED, CUDA_MANAGED = 1, 2, 3, 13
HOST_DEVICES = (CPU, CUDA_PINNED)
GPU_DEVICES = (CUDA, CUDA_MANAGED)

# DLPack's numbers for streams: 0 is not allowed, and -1 asks the producer to order nothing.
DEFAULT_STREAM, NO_ORDERING = 1, -1

VERSION = (1, 0)
READ_ONLY, IS_COPIED = 1, 2


class Tensor(ctypes.Structure):
    """A DLTensor. An unversioned capsule points to a struct that begins with one."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("kind", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Versioned(ctypes.Structure):
    """A DLManagedTensorVersioned. Another major version may differ after the deleter."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


# Prototypes of our own leave ctypes.pythonapi's, which other packages share, as they are.
_get_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(array: Any, stream: int | None, copy: bool | None) -> object:
    """Returns a capsule, whose array is ready for work on `stream`; that is None on the host."""
    try:
        return array.__dlpack__(stream=stream, max_version=VERSION, copy=copy)
    except TypeError:  # The producer is older than DLPack 1.0.
        return array.__dlpack__(stream=stream)


def read(capsule: object) -> tuple[Tensor, int]:
    """Returns the capsule's tensor and its flags."""
    if _get_name(capsule) != b"dltensor_versioned":
        return Tensor.from_address(_get_pointer(capsule, b"dltensor")), 0
    managed = Versioned.from_address(_get_pointer(capsule, b"dltensor_versioned"))
    if managed.major != VERSION[0]:
        raise BufferError(f"it speaks DLPack {managed.major}, and hierrt speaks {VERSION[0]}")
    return managed.tensor, managed.flags


def strides_of(tensor: Tensor) -> Any:
    """CuPy divides a stride's bytes as unsigned, so -4 bytes of f32 come as 2**62 - 1 elements."""
    if not tensor.strides:
        return None
    size = tensor.bits // 8
    strides = (c_int64(stride * size).value // size for stride in tensor.strides[: tensor.ndim])
    return (c_int64 * tensor.ndim)(*strides)
