"""The kernels that give a call's gradients, for PyTorch and JAX alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .errors import GradientError, ProgramError, UsageError
from .shapes import describe, split
from .signature import ARRAYS, READ, WRITTEN, is_float, names_of

if TYPE_CHECKING:
    from .kernel import Kernel


@dataclass(frozen=True)
class Derivative:
    forward: Kernel  # The original, perhaps with further outputs to save.
    backward: Kernel
    kept: list[str]  # The arrays of `forward` that `backward` reads.
    incoming: dict[str, str]  # Each input of `backward` that is a gradient, and what of.
    outgoing: dict[str, str]  # Likewise its outputs.
    sizes: list[str]  # Those that no array of `backward` gives.


def find(
    kernel: Kernel, wanted: tuple[str, ...], shapes: Mapping[str, Sequence[int]]
) -> Derivative:
    """For the gradients of `wanted`. Calls of about the same shapes save the same arrays."""
    key = wanted, tuple(int(extent).bit_length() for shape in shapes.values() for extent in shape)
    if key not in kernel._derivatives:
        made = _given(kernel, wanted) if kernel._backward else _derived(kernel, wanted, shapes)
        kernel._derivatives[key] = made
    return kernel._derivatives[key]


def _derived(
    kernel: Kernel, wanted: tuple[str, ...], shapes: Mapping[str, Sequence[int]]
) -> Derivative:
    try:
        pair = kernel._native.differentiate(
            tuple(map(str.encode, wanted)), describe(kernel, shapes, {})
        )
    except (ProgramError, UsageError) as error:
        raise GradientError(f"{kernel.name} has no gradient: {error}") from None
    # What is saved shows in the two signatures, so they tell one derivative from another.
    label = repr([each.parameters() for each in pair])
    forward, backward = (kernel._adopt(each, f"{label} {i}") for i, each in enumerate(pair))
    gradients = {name: p._gradient_of for name, p in backward.parameters.items() if p._gradient_of}
    return _describe(forward, backward, gradients)


def _given(kernel: Kernel, wanted: tuple[str, ...]) -> Derivative:
    """The user's names the gradient of `Y` `dY`, and any other array as the forward kernel does."""
    backward = kernel._backward
    assert backward
    names = [
        name for name in names_of(kernel.parameters, *ARRAYS) if is_float(kernel.parameters[name])
    ]
    gradients = {
        f"d{name}": name
        for name in names
        if f"d{name}" in backward.parameters.keys() - kernel.parameters.keys()
    }
    made = _describe(kernel, backward, gradients)
    for name in wanted:
        if name not in made.outgoing.values():
            raise GradientError(
                f"{kernel.name} has no gradient of '{name}': {backward.name} gives no 'd{name}'"
            )
    return made


def check_given(kernel: Kernel, backward: Kernel) -> None:
    arrays = names_of(kernel.parameters, *ARRAYS)
    if changed := names_of(kernel.parameters, "inout") + names_of(backward.parameters, "inout"):
        raise UsageError(
            f"a backward kernel of your own cannot serve the inout array '{changed[0]}'"
        )
    known = [*arrays, *(f"d{name}" for name in names_of(kernel.parameters, *WRITTEN))]
    for name in names_of(backward.parameters, *READ):
        if name not in known:
            raise UsageError(f"{backward.name} reads '{name}', which is none of {', '.join(known)}")


def _describe(forward: Kernel, backward: Kernel, gradients: Mapping[str, str]) -> Derivative:
    own = backward.parameters
    read = names_of(own, *READ)
    plain = {dimension for name in read for dimension in split(own[name])}
    return Derivative(
        forward,
        backward,
        kept=[name for name in read if name not in gradients],
        incoming={name: gradients[name] for name in read if name in gradients},
        outgoing={name: gradients[name] for name in names_of(own, "output") if name in gradients},
        sizes=[
            name
            for name in names_of(own, "size")
            if name not in plain and name in forward.parameters
        ],
    )


def numbers_for(backward: Kernel, numbers: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in numbers.items() if name in backward.parameters}
