"""What differs between array libraries: finding the current stream, and allocating a result.

No library is imported here before one of its arrays has been passed, except NumPy.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import dlpack
from .dtypes import ALL, NOT_IN_NUMPY, Dtype
from .errors import ArgumentError, UsageError
from .library import native


class Framework:
    """The library of one array, and the device that the array is on. This base serves any library
    that speaks DLPack."""

    # Whether the library's own work and memory follow `stream()`, so that a run need not be waited
    # for.
    follows_stream = False
    mutable = True

    def __init__(self, example: Any) -> None:
        self.example = example

    def stream(self) -> int:
        return 0

    def export(self, array: Any, stream: int | None, copy: bool | None = False) -> object:
        """Returns a capsule. `stream` is in DLPack's terms, and None for an array on the host."""
        return dlpack.export(array, stream, copy)

    def watch(self, name: str, is_written: bool) -> Callable[[], None] | None:
        """Returns what must be called before each run that uses the example, if anything."""
        return None

    def empty(self, name: str, shape: tuple[int, ...], dtype: Dtype) -> Any:
        if not hasattr(self.example, "__array_namespace__"):
            kind = type(self.example).__name__
            raise UsageError(f"pass the output '{name}': hierrt cannot allocate a {kind}")
        space = self.example.__array_namespace__()
        element = getattr(space, dtype.library_name)
        return space.empty(shape, dtype=element, device=self.example.device)


class NumPy(Framework):
    def empty(self, name: str, shape: tuple[int, ...], dtype: Dtype) -> Any:
        return np.empty(shape, numpy_dtype(name, dtype))


class Torch(Framework):
    follows_stream = True

    def __init__(self, example: Any) -> None:
        super().__init__(example)
        self.torch, self.device = sys.modules["torch"], example.device
        _enable_tensors(self.torch)

    def stream(self) -> int:
        return torch_stream(self.device.index) if self.device.type == "cuda" else 0

    def export(self, array: Any, stream: int | None, copy: bool | None = False) -> object:
        if stream == dlpack.NO_ORDERING:
            # Unlike __dlpack__, this takes a tensor on a GPU that is not the current one.
            return self.torch.utils.dlpack.to_dlpack(array.detach())
        return super().export(array.detach(), stream, copy)

    def watch(self, name: str, is_written: bool) -> Callable[[], None]:
        tensor, address = self.example, self.example.data_ptr()
        if tensor.is_neg():
            raise ArgumentError(f"'{name}' is negated lazily; pass its resolve_neg()")
        # By its version, autograd notices that a tensor saved for the backward pass has changed.
        has_version = is_written and not tensor.is_inference()
        increment = getattr(self.torch.autograd.graph, "increment_version", None)

        def before_run() -> None:
            if tensor.data_ptr() != address:
                raise ArgumentError(f"the memory of '{name}' has moved; prepare the call again")
            if has_version and increment:
                increment(tensor)

        return before_run

    def empty(self, name: str, shape: tuple[int, ...], dtype: Dtype) -> Any:
        element = getattr(self.torch, dtype.library_name)
        return self.torch.empty(shape, dtype=element, device=self.device)


def torch_stream(gpu: int) -> int:
    return int(sys.modules["torch"].cuda.current_stream(gpu).cuda_stream)


@functools.cache
def _enable_tensors(torch: Any) -> None:
    """Gives python/native/tensors.c what it needs, which PyTorch has from 2.10 on."""
    exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    if type(exchange).__name__ != "PyCapsule":
        return
    native.enable_tensors(
        exchange,
        torch.Tensor,
        torch.nn.Parameter,
        torch.Tensor.is_neg,
        torch._C._increment_version,
        torch.is_grad_enabled,
        (None, *({"dtype": getattr(torch, each.library_name)} for each in ALL)),
        (
            torch._C._len_torch_dispatch_stack,
            torch._C._is_tracing,
            torch._C._is_any_autocast_enabled,
        ),
        torch.autograd.forward_ad,
        *map(sys.intern, ("requires_grad", "_current_level", "device", "new_empty")),
    )


class CuPy(Framework):
    follows_stream = True

    def __init__(self, example: Any) -> None:
        self.cupy, self.device = sys.modules["cupy"], example.device

    def stream(self) -> int:
        return int(self.cupy.cuda.get_current_stream(self.device.id).ptr)

    def empty(self, name: str, shape: tuple[int, ...], dtype: Dtype) -> Any:
        with self.device:
            return self.cupy.empty(shape, numpy_dtype(name, dtype))


class Jax(Framework):
    mutable = False

    def empty(self, name: str, shape: tuple[int, ...], dtype: Dtype) -> Any:
        jax, element = sys.modules["jax"], jax_dtype(name, dtype)
        # Nobody else has seen this array yet, so writing to it breaks no promise of JAX's.
        return jax.numpy.empty(shape, element, device=self.example.device).block_until_ready()


_KNOWN = (("torch", "Tensor", Torch), ("cupy", "ndarray", CuPy), ("jax", "Array", Jax))


def framework_of(array: Any) -> Framework:
    if isinstance(array, np.ndarray):
        return NumPy(array)
    for module, class_name, framework in _KNOWN:
        if isinstance(array, getattr(sys.modules.get(module), class_name, ())):
            return framework(array)
    return Framework(array)


def jax_dtype(name: str, dtype: Dtype) -> Any:
    element = numpy_dtype(name, dtype)
    if sys.modules["jax"].dtypes.canonicalize_dtype(element) != element:
        raise ArgumentError(f"'{name}' is {dtype.name}, which needs JAX's jax_enable_x64")
    return element


def numpy_dtype(name: str, dtype: Dtype) -> Any:
    if dtype.name not in NOT_IN_NUMPY:
        return np.dtype(dtype.library_name)
    try:
        import ml_dtypes
    except ImportError:
        lack = f"'{name}' is {dtype.name}, which NumPy lacks: pip install ml_dtypes"
        raise ArgumentError(lack) from None
    return np.dtype(getattr(ml_dtypes, dtype.library_name))
