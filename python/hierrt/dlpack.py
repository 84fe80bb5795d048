"""Asks an array's library for its DLPack capsule."""

from __future__ import annotations

from typing import Any

CPU, CUDA, CUDA_PINNED, CUDA_MANAGED = 1, 2, 3, 13
HOST_DEVICES = (CPU, CUDA_PINNED)
GPU_DEVICES = (CUDA, CUDA_MANAGED)

# DLPack's numbers for streams: 0 is not allowed, and -1 asks the producer to order nothing.
DEFAULT_STREAM, NO_ORDERING = 1, -1

VERSION = (1, 0)
READ_ONLY, IS_COPIED = 1, 2


def export(array: Any, stream: int | None, copy: bool | None) -> object:
    """Returns a capsule, whose array is ready for work on `stream`; that is None on the host."""
    try:
        return array.__dlpack__(stream=stream, max_version=VERSION, copy=copy)
    except TypeError:  # The producer is older than DLPack 1.0.
        return array.__dlpack__(stream=stream)
