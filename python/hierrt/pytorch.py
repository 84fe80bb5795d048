"""A kernel as an operator of PyTorch's, for the calls that autograd, autocast or a tracer must see.

A traced call allocates its outputs and then hands them to `hierrt::run`, which names its kernel by
a digest of the source. This module is imported only once PyTorch has been.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from . import autograd, derivative, dtypes
from .binding import as_number
from .errors import ArgumentError, GradientError
from .kernel import Kernel, find_kernel
from .shapes import Shapes, present
from .signature import ARRAYS, READ, WRITTEN, is_float, names_of

Values = dict[str, Any]  # Tensors and numbers, by name.

_TYPES = {
    getattr(torch, each.library_name): each.name
    for each in dtypes.ALL
    if hasattr(torch, each.library_name)
}
_DTYPES = {name: dtype for dtype, name in _TYPES.items()}
_CONVERTIBLE = (torch.float16, torch.bfloat16, torch.float32)


def takes(kernel: Kernel, values: Values) -> bool:
    """Whether all its arrays are tensors, and PyTorch must hear of the call."""
    if not all(
        isinstance(value, torch.Tensor)
        or value is None
        or kernel.parameters[name].role not in ARRAYS
        for name, value in values.items()
    ):
        return False
    tensors = _tensors(values)
    return bool(tensors) and (
        any(map(autograd.is_tracked, tensors.values()))
        or _is_traced(tensors)
        or torch._C._is_any_autocast_enabled()
    )


def call(kernel: Kernel, values: Values) -> Any:
    values = {
        name: _plain(kernel, name, value) for name, value in values.items() if value is not None
    }
    if torch._C._is_any_autocast_enabled():
        values.update(_autocast(kernel, values))
    arrays = {
        name: value for name, value in values.items() if kernel.parameters[name].role in ARRAYS
    }
    for name, array in arrays.items():
        if array.dtype not in _TYPES:
            raise dtypes.unknown_elements(name)
    kernel = kernel._typed({name: _TYPES[array.dtype] for name, array in arrays.items()})
    kernel = kernel._mapped({name: array.ndim for name, array in arrays.items()})
    is_tracked = any(map(autograd.is_tracked, values.values()))
    autograd.refuse_tangents(_tensors(values))
    written = _run_for_autograd(kernel, values) if is_tracked else _run(kernel, values)
    return kernel._results(written)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def trace(digest: str, inputs: tuple[Any, ...], named: Values) -> Any:
    """Dynamo does not look inside, and the tracers after it see `hierrt::run`."""
    kernel = find_kernel(digest)
    return call(kernel, kernel._name_values(inputs, named))


def _tensors(values: Values) -> Values:
    return {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}


def _plain(kernel: Kernel, name: str, value: Any) -> Any:
    is_kept = (
        isinstance(value, (torch.Tensor, torch.SymInt)) or kernel.parameters[name].role in ARRAYS
    )
    return (
        value
        if is_kept
        else as_number(name, float(value) if isinstance(value, torch.SymFloat) else value)
    )


def _autocast(kernel: Kernel, values: Values) -> Values:
    converted = {}
    for name in names_of(kernel.parameters, "input"):
        tensor, parameter = values[name], kernel.parameters[name]
        device = tensor.device.type
        if (
            tensor.dtype in _CONVERTIBLE
            and is_float(parameter)
            and torch.is_autocast_enabled(device)
        ):
            is_free = parameter._type_name
            converted[name] = tensor.to(
                torch.get_autocast_dtype(device) if is_free else _DTYPES[parameter.type]
            )
    return converted


# ---- Running ----


def _is_traced(tensors: Values) -> bool:
    plain = (torch.Tensor, torch.nn.Parameter)
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._is_tracing()) or any(
        type(tensor) not in plain or tensor.is_meta for tensor in tensors.values()
    )


def _solve(kernel: Kernel, values: Values) -> Shapes:
    tensors = _tensors(values)
    shapes = {
        name: tensors[name].shape
        for name in names_of(kernel.parameters, *ARRAYS)
        if name in tensors
    }
    return Shapes(kernel, shapes, {name: values[name] for name in values.keys() - tensors.keys()})


def _run(kernel: Kernel, values: Values) -> Values:
    """Returns the arrays that it writes."""
    tensors, outputs = _tensors(values), names_of(kernel.parameters, "output")
    if _is_traced(tensors):
        values = _record(kernel, values, tensors)
    else:
        results = kernel._launch(values)
        values = values | dict(zip(outputs, [results] if len(outputs) == 1 else results or ()))
    return {name: values[name] for name in names_of(kernel.parameters, *WRITTEN)}


def _record(kernel: Kernel, values: Values, tensors: Values) -> Values:
    for name in names_of(kernel.parameters, *ARRAYS):
        declared = kernel.parameters[name].type
        if name in tensors and _TYPES[tensors[name].dtype] != declared:
            raise ArgumentError(f"'{name}' must be {declared}, not {_TYPES[tensors[name].dtype]}")
    shapes, first = _solve(kernel, values), max(tensors.values(), key=lambda each: each.is_cuda)
    written = {
        name: tensors[name]
        if name in tensors
        else first.new_empty(shapes.of(name), dtype=_DTYPES[kernel.parameters[name].type])
        for name in names_of(kernel.parameters, *WRITTEN)
    }
    read = {name: tensor for name, tensor in tensors.items() if name not in written}
    reals = {name: value for name, value in values.items() if isinstance(value, float)}
    integers = {
        name: value for name, value in values.items() if name not in tensors and name not in reals
    }
    groups = (read, written, integers, reals)
    names = " ".join(name for group in groups for name in group)
    find_kernel(kernel._digest)  # The graph may outlive the caller's hold on it.
    with torch.no_grad():
        torch.ops.hierrt.run(kernel._digest, names, *(list(group.values()) for group in groups))
    return values | written


def _run_recorded(digest: str, names: str, *groups: Sequence[Any]) -> None:
    values = (value for group in groups for value in group)
    find_kernel(digest)._launch(dict(zip(names.split(), values)))


_library = torch.library.Library("hierrt", "FRAGMENT")
_library.define(
    "run(str kernel, str names, Tensor[] read, Tensor(a!)[] written, "
    "SymInt[] integers, float[] reals) -> ()"
)
_library.impl("run", _run_recorded, "CompositeExplicitAutograd")
torch.library.register_fake("hierrt::run", lambda *_: None, lib=_library)


# ---- Autograd ----


def _run_for_autograd(kernel: Kernel, values: Values) -> Values:
    """A tensor that the caller passes to be written gets a copy, which autograd can follow."""
    targets = {
        name: values[name] for name in names_of(kernel.parameters, *WRITTEN) if name in values
    }
    autograd.require_writable(targets)
    read = {
        name: value for name, value in values.items() if kernel.parameters[name].role != "output"
    }
    if targets:  # Their shapes may be what gives a size.
        shapes = _solve(kernel, values)
        read |= {name: shapes.size(name) for name in names_of(kernel.parameters, "size")}
    tensors = _tensors(read)
    numbers = {name: value for name, value in read.items() if name not in tensors}
    results = _Step.apply(_Call(kernel, tensors, numbers), *tensors.values())
    written = dict(zip(names_of(kernel.parameters, *WRITTEN), results))
    return written | {
        name: autograd.copy(name, target, written[name]) for name, target in targets.items()
    }


class _Call:
    """What the two passes of one call share. A kernel with no derivative still runs forward."""

    def __init__(self, kernel: Kernel, tensors: Values, numbers: Values) -> None:
        self.names, self.numbers = list(tensors), numbers
        self.shapes = {name: tensor.shape for name, tensor in tensors.items()}
        wanted = tuple(name for name, tensor in tensors.items() if tensor.requires_grad)
        typical = {
            name: list(map(present, self.shapes[name]))
            for name in names_of(kernel.parameters, *READ)
        }
        self.derivative, self.refusal = None, ""
        try:
            self.derivative = derivative.find(kernel, wanted, typical)
        except GradientError as error:
            self.refusal = str(error)
        self.forward = self.derivative.forward if self.derivative else kernel


class _Step(torch.autograd.Function):  # type: ignore[misc]
    """Its results are all that the forward kernel writes. The saved arrays are among them, so that
    a second derivative cannot miss a path through one."""

    @staticmethod
    def forward(context: Any, step: _Call, *tensors: Any) -> tuple[Any, ...]:
        kernel, values = step.forward, dict(zip(step.names, tensors))
        values |= {name: values[name].clone() for name in names_of(kernel.parameters, "inout")}
        written = _run(kernel, values | step.numbers)
        context.step, values = step, values | written
        context.written = {
            name: (each.shape, each.dtype, each.device) for name, each in written.items()
        }
        context.set_materialize_grads(False)
        if found := step.derivative:
            if found.sizes:
                shapes = _solve(kernel, values | step.numbers)
                step.numbers = step.numbers | {name: shapes.size(name) for name in found.sizes}
            scalars = [name for name in step.names if kernel.parameters[name].role not in ARRAYS]
            context.kept = found.kept + scalars
            context.save_for_backward(*(values[name] for name in context.kept))
        return tuple(written.values())

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        step, given = context.step, dict(zip(context.written, gradients))
        if not (found := step.derivative):
            raise GradientError(step.refusal)
        values = dict(zip(context.kept, context.saved_tensors)) | step.numbers
        for name, output in found.incoming.items():
            shape, dtype, device = context.written[output]
            values[name] = (
                torch.zeros(shape, dtype=dtype, device=device)
                if given[output] is None
                else given[output]
            )
        results = _run_backward(found, derivative.numbers_for(found.backward, values), step.shapes)
        return None, *(results.get(name) for name in step.names)


def _run_backward(
    found: derivative.Derivative, values: Values, shapes: Mapping[str, Any]
) -> Values:
    """The user's own follows its arrays too, and if it is mapped gives a gradient at each point."""
    tensors = _tensors(values)
    with torch.no_grad():
        kernel = found.backward._typed({name: _TYPES[each.dtype] for name, each in tensors.items()})
        written = _run(kernel._mapped({name: each.ndim for name, each in tensors.items()}), values)
        results = {
            source: written[name].sum_to_size(shapes[source])
            for name, source in found.outgoing.items()
        }
    if sources := [each for each in tensors.values() if autograd.is_tracked(each)]:
        why = "a derived gradient has no gradient; write it with `grad`, in a kernel of its own"
        results = {name: autograd.opaque(each, why, sources) for name, each in results.items()}
    return results


# ---- An operator of the kernel's own ----


@functools.cache
def operator(kernel: Kernel) -> Any:
    def declare(name: str) -> str:
        role = kernel.parameters[name].role
        return {"input": f"Tensor {name}", "inout": f"Tensor({name}!) {name}"}.get(
            role, f"Scalar? {name}=None"
        )

    names = names_of(kernel.parameters, *READ, "scalar", "size")
    results = ", ".join("Tensor" for _ in names_of(kernel.parameters, "output"))
    name = f"{kernel.name}_{kernel._digest}"
    if not hasattr(torch.ops.hierrt, name):
        _library.define(f"{name}({', '.join(map(declare, names))}) -> ({results})")
        _library.impl(
            name,
            lambda *values: call(kernel, dict(zip(names, values))),
            "CompositeImplicitAutograd",
        )
    return getattr(torch.ops.hierrt, name).default
