"""Compiles array mathematics to GPU code, and runs it on NumPy, PyTorch, CuPy and JAX arrays.

>>> import hierrt
>>> twice = hierrt.compile("kernel twice(X: f32[N]) -> (Y: f32[N]) { Y[i] = 2 * X[i] }")
>>> twice(X=[1, 2, 3])
array([2., 4., 6.], dtype=float32)
"""

from .call import Call
from .compiler import compile
from .errors import (
    ArgumentError,
    BoundsError,
    DeviceError,
    Error,
    GradientError,
    NoGpuError,
    OutOfMemoryError,
    ProgramError,
    UsageError,
)
from .kernel import Kernel, Statistics
from .library import VERSION, gpu_ready
from .signature import Parameter
from .trials import Report, bench, check, tune

__version__ = VERSION

__all__ = [
    "ArgumentError",
    "BoundsError",
    "Call",
    "DeviceError",
    "Error",
    "GradientError",
    "Kernel",
    "NoGpuError",
    "OutOfMemoryError",
    "Parameter",
    "ProgramError",
    "Report",
    "Statistics",
    "UsageError",
    "bench",
    "check",
    "compile",
    "gpu_ready",
    "tune",
]
