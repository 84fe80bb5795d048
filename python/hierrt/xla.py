"""A kernel within JAX's `jit`, `grad` and `vmap`, through XLA's foreign function interface.

A compiled program names a kernel and its numbers by a digest, and python/native/xla.c runs it.
This module is imported only once JAX has been.
"""

from __future__ import annotations

import hashlib
from typing import Any

import jax
import numpy as np

from . import derivative, dtypes
from .binding import as_array, as_number
from .errors import ArgumentError, UsageError
from .frameworks import jax_dtype
from .kernel import Kernel
from .library import native
from .shapes import Shapes
from .signature import ARRAYS, is_float, names_of

Values = dict[str, Any]

_TARGET = "hierrt_run"
for _platform in ("cpu", "CUDA"):
    jax.ffi.register_ffi_target(_TARGET, native.xla_handler(_platform == "CUDA"), _platform)

# A compiled program may run at any time, so these are kept for good.
_registered: dict[int, Kernel] = {}


def call(kernel: Kernel, values: Values) -> Any:
    typed = {
        name: _type_of(name, each) for name, each in values.items() if isinstance(each, jax.Array)
    }
    kernel = kernel._typed(typed)  # First, so that a list takes the type of the arrays.
    arrays, numbers = {}, {}
    for name, value in values.items():
        parameter = kernel.parameters[name]
        if parameter.role == "input":
            arrays[name] = value if isinstance(value, jax.Array) else as_array(parameter, value)
        elif parameter.role not in ARRAYS and isinstance(value, jax.core.Tracer):
            raise UsageError(
                f"'{name}' is being traced; declare it {parameter.type}[], or pass a number"
            )
        elif parameter.role not in ARRAYS:
            numbers[name] = as_number(name, value)
        elif value is not None:
            raise ArgumentError(f"the kernel writes '{name}', but JAX's arrays are read-only")
    return kernel._results(_call(kernel, arrays, numbers))


def _type_of(name: str, array: Any) -> str:
    if array.dtype.name not in dtypes.BY_LIBRARY_NAME:
        raise dtypes.unknown_elements(name)
    return dtypes.BY_LIBRARY_NAME[array.dtype.name].name


def _call(kernel: Kernel, arrays: Values, numbers: Values) -> Values:
    """Both passes come back here, so derivatives of any order follow."""
    kernel = kernel._typed({name: _type_of(name, array) for name, array in arrays.items()})
    kernel = kernel._mapped({name: array.ndim for name, array in arrays.items()})
    names, outputs = names_of(kernel.parameters, "input"), names_of(kernel.parameters, "output")
    shapes = {name: arrays[name].shape for name in names}
    solved = Shapes(kernel, shapes, numbers)
    numbers = numbers | {name: solved.size(name) for name in names_of(kernel.parameters, "size")}

    def run(*inputs: Any) -> tuple[Any, ...]:
        return _run(kernel, dict(zip(names, inputs)), numbers, solved)

    inputs = [arrays[name] for name in names]
    if not any(is_float(kernel.parameters[name]) for name in outputs):
        return dict(zip(outputs, run(*map(jax.lax.stop_gradient, inputs))))

    def forward(*inputs: Any) -> tuple[Any, Any]:
        wanted = tuple(name for name, each in zip(names, inputs) if each.perturbed)
        found = derivative.find(kernel, wanted, shapes)
        values = {name: each.value for name, each in zip(names, inputs)}
        values |= _call(found.forward, values, numbers)
        kept = {name: values[name] for name in found.kept}
        # Only arrays may be handed to the backward pass, so the names that are wanted are keys.
        return tuple(values[name] for name in outputs), (kept, dict.fromkeys(wanted))

    def backward(residuals: Any, gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        kept, wanted = residuals
        found = derivative.find(kernel, tuple(name for name in names if name in wanted), shapes)
        given = {name: _made_real(each) for name, each in zip(outputs, gradients)}
        values = kept | {name: given[output] for name, output in found.incoming.items()}
        written = _call(found.backward, values, derivative.numbers_for(found.backward, numbers))
        results = {
            source: written[name] for name, source in found.outgoing.items() if source in wanted
        }
        return tuple(
            _summed_to(results[name], shapes[name]) if name in results else None for name in names
        )

    function = jax.custom_vjp(run)
    function.defvjp(forward, backward, symbolic_zeros=True)
    return dict(zip(outputs, function(*inputs)))


def _made_real(gradient: Any) -> Any:
    is_zero = isinstance(gradient, jax.custom_derivatives.SymbolicZero)
    return jax.numpy.zeros(gradient.shape, gradient.dtype) if is_zero else gradient


def _summed_to(gradient: Any, shape: tuple[int, ...]) -> Any:
    """A mapped backward kernel of the user's gives a gradient at each point."""
    return gradient.sum(range(gradient.ndim - len(shape)), gradient.dtype)


def _run(kernel: Kernel, arrays: Values, numbers: Values, solved: Shapes) -> tuple[Any, ...]:
    for name, array in arrays.items():
        if (given := _type_of(name, array)) != kernel.parameters[name].type:
            raise ArgumentError(f"'{name}' must be {kernel.parameters[name].type}, not {given}")
    results = [
        jax.ShapeDtypeStruct(
            solved.of(name), jax_dtype(name, dtypes.BY_NAME[kernel.parameters[name].type])
        )
        for name in names_of(kernel.parameters, "output")
    ]
    function = jax.ffi.ffi_call(_TARGET, results, vmap_method="sequential")
    return tuple(function(*arrays.values(), call=np.int64(_register(kernel, numbers))))


def _register(kernel: Kernel, numbers: Values) -> int:
    text = repr((kernel._digest, sorted(numbers.items()))).encode()
    number = int.from_bytes(hashlib.blake2b(text, digest_size=7).digest(), "little")
    if number not in _registered:
        kernel._look_for_gpu()
        native.register_with_xla(number, kernel._native, numbers)
        _registered[number] = kernel
    return number
