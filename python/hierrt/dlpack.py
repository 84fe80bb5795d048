"""Reads where an array lies from its DLPack capsule.

The capsule is only borrowed, never marked as used. So its own destructor releases the array, and
holding the capsule is all it takes to keep the memory alive.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p

CPU, CUDA, CUDA_PINNED, CUDA_MANAGED = 1, 2, 3, 13
HOST_DEVICES = (CPU, CUDA_PINNED)
GPU_DEVICES = (CUDA, CUDA_MANAGED)

# DLPack's numbers for streams: 0 is not allowed, and -1 asks the producer to order nothing.
DEFAULT_STREAM, NO_ORDERING = 1, -1


class Tensor(ctypes.Structure):
    """A DLTensor, which is the first member of what a capsule points to."""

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


# A prototype of our own leaves ctypes.pythonapi's, which other packages share, as it is.
_get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def tensor_of(capsule: object) -> Tensor:
    return Tensor.from_address(_get_pointer(capsule, b"dltensor"))
