"""A kernel as an operator of PyTorch's, for the calls that autograd, autocast or a tracer must see.

A traced call allocates its outputs and then hands them to `hierrt::run`, which names its kernel by
a digest of the source. This module is imported only once PyTorch has been.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from . import autograd, derivative, dtypes
from .binding import as_number
from .errors import ArgumentError, GradientError
from .kernel import Kernel, find_kernel
from .shapes import Shapes, present
from .signature import READ, is_float, names_of

Values = dict[str, Any]  # Tensors and numbers, by name.

_TYPES = {
    getattr(torch, each.library_name): each.name
    for each in dtypes.ALL
    if hasattr(torch, each.library_name)
}
_DTYPES = {name: dtype for dtype, name in _TYPES.items()}
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_CONVERTIBLE = (torch.float16, torch.bfloat16, torch.float32)


def takes(kernel: Kernel, values: Values) -> bool:
    """Whether all its arrays are tensors, and PyTorch must hear of the call."""
    tensors = _tensors(values)
    if len(tensors) < len(values) and any(
        name not in tensors and values.get(name) is not None for name in kernel._arrays
    ):
        return False
    return bool(tensors) and (
        _is_tracked(tensors) or _is_traced(tensors) or torch._C._is_any_autocast_enabled()
    )


def call(kernel: Kernel, values: Values) -> Any:
    values = {
        name: value if isinstance(value, torch.Tensor) else _plain(kernel, name, value)
        for name, value in values.items()
        if value is not None
    }
    if torch._C._is_any_autocast_enabled():
        values.update(_autocast(kernel, values))
    kernel, tensors = _fitted(kernel, values), _tensors(values)
    autograd.refuse_tangents(tensors)
    if _is_exported():
        return kernel._results(_run_and_copy(_export, kernel, values))
    if _is_tracked(tensors):
        return kernel._results(_run_and_copy(_run_for_autograd, kernel, values))
    return kernel._results(_run(kernel, values))


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def trace(digest: str, inputs: tuple[Any, ...], named: Values) -> Any:
    """Dynamo does not look inside, and the tracers after it see `hierrt::run`."""
    kernel = find_kernel(digest)
    return call(kernel, kernel._name_values(inputs, named))


def _tensors(values: Values) -> Values:
    return {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}


def _is_tracked(tensors: Values) -> bool:
    return torch.is_grad_enabled() and any(each.requires_grad for each in tensors.values())


def _plain(kernel: Kernel, name: str, value: Any) -> Any:
    if isinstance(value, torch.SymInt) or name in kernel._arrays:
        return value
    return as_number(name, float(value) if isinstance(value, torch.SymFloat) else value)


def _fitted(kernel: Kernel, values: Values) -> Kernel:
    """Its relative for the types and ranks of these arrays."""
    types, ranks = {}, {}
    for name in kernel._arrays:
        if (array := values.get(name)) is not None:
            if array.dtype not in _TYPES:
                raise dtypes.unknown_elements(name)
            types[name], ranks[name] = _TYPES[array.dtype], array.ndim
    return kernel._typed(types)._mapped(ranks)


def _autocast(kernel: Kernel, values: Values) -> Values:
    """An array that is written cannot be converted, so it decides its `type` name."""
    decided = {
        kernel.parameters[name]._type_name: values[name].dtype
        for name in kernel._written
        if name in values
    }
    converted = {}
    for name in names_of(kernel.parameters, "input"):
        tensor, parameter = values[name], kernel.parameters[name]
        device = tensor.device.type
        if (
            tensor.dtype in _CONVERTIBLE
            and is_float(parameter)
            and torch.is_autocast_enabled(device)
        ):
            converted[name] = tensor.to(
                decided.get(parameter._type_name, torch.get_autocast_dtype(device))
                if parameter._type_name
                else _DTYPES[parameter.type]
            )
    return converted


# ---- Running ----


def _is_traced(tensors: Values) -> bool:
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._is_tracing()) or any(
        type(tensor) not in _PLAIN or tensor.is_meta for tensor in tensors.values()
    )


def _solve(kernel: Kernel, values: Values) -> Shapes:
    tensors = _tensors(values)
    shapes = {name: tensors[name].shape for name in kernel._arrays if name in tensors}
    return Shapes(kernel, shapes, {name: values[name] for name in values.keys() - tensors.keys()})


def _run(kernel: Kernel, values: Values) -> Values:
    """Returns the arrays that it writes."""
    tensors, outputs = _tensors(values), kernel._outputs
    if _is_traced(tensors):
        values = _record(kernel, values, tensors)
    else:
        results = kernel._launch(values)
        values = values | dict(zip(outputs, [results] if len(outputs) == 1 else results or ()))
    return {name: values[name] for name in kernel._written}


def _record(kernel: Kernel, values: Values, tensors: Values) -> Values:
    for name in kernel._arrays:
        declared = kernel.parameters[name].type
        if name in tensors and _TYPES[tensors[name].dtype] != declared:
            raise ArgumentError(f"'{name}' must be {declared}, not {_TYPES[tensors[name].dtype]}")
    shapes, first = _solve(kernel, values), max(tensors.values(), key=lambda each: each.is_cuda)
    written = {
        name: tensors[name]
        if name in tensors
        else first.new_empty(shapes.of(name), dtype=_DTYPES[kernel.parameters[name].type])
        for name in kernel._written
    }
    read = {name: tensor for name, tensor in tensors.items() if name not in written}
    with torch.no_grad():
        torch.ops.hierrt.run(*_pack(kernel, values, read, written))
    return values | written


def _pack(kernel: Kernel, values: Values, *tensors: Values) -> list[Any]:
    """An operator's arguments: the digest, all the names, and each group's values."""
    numbers = {name: value for name, value in values.items() if not autograd.is_tensor(value)}
    reals = {name: value for name, value in numbers.items() if isinstance(value, float)}
    integers = {name: value for name, value in numbers.items() if name not in reals}
    # PyTorch's integers are signed, so the upper half of a u64 goes as "name=digits".
    spelt = [f"{name}={integers.pop(name)}" for name in numbers if _is_huge(numbers[name])]
    groups = (*tensors, integers, reals)
    names = " ".join([*(name for group in groups for name in group), *spelt])
    find_kernel(kernel._digest)  # The graph may outlive the caller's hold on it.
    return [kernel._digest, names, *(list(group.values()) for group in groups)]


def _is_huge(number: Any) -> bool:
    return isinstance(number, int) and number >= 2**63


def _unpack(names: str, groups: Sequence[Sequence[Any]]) -> Values:
    words, listed = names.split(), [value for group in groups for value in group]
    values = dict(zip(words, listed))
    for word in words[len(listed) :]:
        name, digits = word.split("=")
        values[name] = int(digits)
    return values


def _run_recorded(digest: str, names: str, *groups: Sequence[Any]) -> None:
    find_kernel(digest)._launch(_unpack(names, groups))


_library = torch.library.Library("hierrt", "FRAGMENT")
_library.define(
    "run(str kernel, str names, Tensor[] read, Tensor(a!)[] written, "
    "SymInt[] integers, float[] reals) -> ()"
)
_library.impl("run", _run_recorded, "CompositeExplicitAutograd")
torch.library.register_fake("hierrt::run", lambda *_: None, lib=_library)


# ---- Autograd ----

# Inductor drops an ordinary clone of a view, and with dynamic shapes then fails to write the view.
_library.define("clone(Tensor array) -> Tensor")
_library.impl("clone", torch.clone, "CompositeExplicitAutograd")
torch.library.register_fake("hierrt::clone", torch.empty_like, lib=_library)


def _run_and_copy(
    run: Callable[[Kernel, Values], Sequence[Any]], kernel: Kernel, values: Values
) -> Values:
    """A tensor that the caller passes to be written gets a copy, which autograd can follow."""
    targets = {name: values[name] for name in kernel._written if name in values}
    if not targets:
        return dict(zip(kernel._written, run(kernel, values)))
    autograd.require_writable(targets)
    shapes = _solve(kernel, values)  # A target's may be what gives a size.
    read = {name: value for name, value in values.items() if name not in kernel._outputs}
    read |= {name: shapes.size(name) for name in names_of(kernel.parameters, "size")}
    written = dict(zip(kernel._written, run(kernel, read)))
    return written | {
        name: autograd.copy(name, target, written[name]) for name, target in targets.items()
    }


def _run_for_autograd(kernel: Kernel, values: Values) -> Sequence[Any]:
    """Returns new tensors for the inout arrays and the outputs."""
    tensors = _tensors(values)
    numbers = {name: value for name, value in values.items() if name not in tensors}
    results = _Step.apply(_Call(kernel, tensors, numbers), *tensors.values())
    return list(results[: len(kernel._written)])


class _Call:
    """What the two passes of one call share. A kernel with no derivative still runs forward."""

    def __init__(self, kernel: Kernel, tensors: Values, numbers: Values) -> None:
        self.names, self.numbers = list(tensors), numbers
        self.shapes = {name: tensor.shape for name, tensor in tensors.items()}
        wanted = tuple(name for name, tensor in tensors.items() if autograd.is_tracked(tensor))
        typical = {name: list(map(present, self.shapes[name])) for name in kernel._inputs}
        self.derivative, self.refusal = None, ""
        try:
            self.derivative = derivative.find(kernel, wanted, typical) if wanted else None
        except GradientError as error:
            self.refusal = str(error)
        self.forward = self.derivative.forward if self.derivative else kernel


class _Step(torch.autograd.Function):  # type: ignore[misc]
    """Its results are all that the forward kernel writes. The saved arrays are among them, so that
    a second derivative cannot miss a path through one."""

    @staticmethod
    def forward(context: Any, step: _Call, *tensors: Any) -> tuple[Any, ...]:
        kernel, values = step.forward, dict(zip(step.names, tensors))
        values |= {
            name: torch.ops.hierrt.clone(values[name]) for name in kernel._written if name in values
        }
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
            scalars = [name for name in step.names if name not in kernel._arrays]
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
            values[name] = _in_memory(given[output], *context.written[output])
        results = _run_backward(found, derivative.numbers_for(found.backward, values), step.shapes)
        return None, *(results.get(name) for name in step.names)


def _in_memory(gradient: Any, shape: Sequence[Any], dtype: Any, device: Any) -> Any:
    """Other operators may hand back no gradient, zeros with no storage, or a sparse or lazy one."""
    if gradient is None or gradient._is_zerotensor():
        return torch.zeros(shape, dtype=dtype, device=device)
    return gradient.resolve_neg() if gradient.layout is torch.strided else gradient.to_dense()


def _run_backward(
    found: derivative.Derivative, values: Values, shapes: Mapping[str, Any]
) -> Values:
    """The user's own follows its arrays too, and if it is mapped gives a gradient at each point."""
    if torch.is_grad_enabled():  # Only for a second derivative.
        with torch.no_grad():
            results = _run_backward(found, values, shapes)
        sources = [each for each in _tensors(values).values() if each.requires_grad]
        why = "a derived gradient has no gradient; write it with `grad`, in a kernel of its own"
        return {
            name: autograd.opaque(each, why, sources) if sources else each
            for name, each in results.items()
        }
    if found.backward._derivation:  # It was derived for just these types and ranks.
        written = _run(found.backward, values)
        return {source: written[name] for name, source in found.outgoing.items()}
    written = _run(_fitted(found.backward, values), values)
    return {
        source: written[name].sum_to_size(shapes[source]) for name, source in found.outgoing.items()
    }


# ---- Exporting ----


def _is_exported() -> bool:
    """These tracers keep no backward pass, and TorchScript's drops a write to a list of tensors.
    So they see `hierrt::call`, which writes nothing, and meets autograd each time that it runs."""
    return bool(torch._C._is_tracing() or getattr(torch.compiler, "is_exporting", bool)())


def _export(kernel: Kernel, values: Values) -> Sequence[Any]:
    return list(torch.ops.hierrt.call(*_pack(kernel, values, _tensors(values))))


def _run_exported(digest: str, names: str, *groups: Sequence[Any]) -> Sequence[Any]:
    return _run_for_autograd(find_kernel(digest), _unpack(names, groups))


_library.define(
    "call(str kernel, str names, Tensor[] read, SymInt[] integers, float[] reals) -> Tensor[]"
)
_library.impl("call", _run_exported, "CompositeImplicitAutograd")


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
