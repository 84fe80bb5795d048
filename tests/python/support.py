"""What the package's tests share. They run in the interpreter, and on whatever GPU the library
finds: the emulated one under `make test`, and a real one under `make test-gpu`."""

import importlib
import os
import unittest
from pathlib import Path

import hierrt
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
DEVICES = ["cpu", "gpu"] if hierrt.gpu_ready() else ["cpu"]
REAL_GPU = "gpu" in DEVICES and "HIER_CUDA_DRIVER" not in os.environ

X = np.arange(24, dtype=np.float32).reshape(4, 6)
MATMUL = """
kernel matmul(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N]) { C[i, j] = sum[k](A[i, k] * B[k, j]) }
"""
SCALE = """
type T = f32
kernel scale(X: T[R, C], by: i32 = 2) -> (Y: T[R, C]) { Y[r, c] = by * X[r, c] }
"""
GATHER = "kernel gather(X: f32[N], At: i32[M]) -> (Y: f32[M]) { Y[i] = X[At[i]] }"
INCREMENT = "kernel increment(inout X: f32[N]) { X[i] += 1 }"


def require(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        raise unittest.SkipTest(f"{module} is not installed") from None
