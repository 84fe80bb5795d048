"""Keeps PyTorch from giving a wrong gradient for a call that it cannot differentiate.

That is a prepared call, or one that mixes tensors with other arrays. Autograd cannot see it, and
would take its results for constants. So each float tensor that it writes is entered in the graph,
as the result of a step whose backward pass raises.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from .errors import GradientError

_ADVICE = "call it under torch.no_grad(), or unprepared and on tensors alone"


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_tracked(value: Any) -> bool:
    """Whether autograd would record an operation on it."""
    return is_tensor(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled()


class Guard:
    """It serves one call, given its tensors and the float arrays of any library that it writes."""

    def __init__(self, tensors: Mapping[str, Any], written: Mapping[str, Any]) -> None:
        self._torch, self._tensors, self._written = sys.modules["torch"], tensors, written
        self._recorded: list[object] = []

    def before_run(self) -> None:
        if self._written:
            refuse_tangents(self._tensors)
        if not self._torch.is_grad_enabled():
            return
        sources = [tensor for tensor in self._tensors.values() if tensor.requires_grad]
        # A prepared call would otherwise lengthen the graph with every run.
        if sources and self._histories() != self._recorded:
            self._record(sources)
            self._recorded = self._histories()

    def _histories(self) -> list[object]:
        return [
            _base_of(tensor).grad_fn or tensor.requires_grad for tensor in self._tensors.values()
        ]

    def _record(self, sources: list[Any]) -> None:
        require_writable(self._written)
        for name, tensor in self._written.items():
            with _following(name):
                why = f"the call that wrote '{name}' has no gradient; {_ADVICE}"
                opaque(tensor, why, [each for each in sources if each is not tensor])


def refuse_tangents(tensors: Mapping[str, Any]) -> None:
    forward_mode = sys.modules["torch"].autograd.forward_ad
    # Forward mode is seldom on, and asking each tensor is slow.
    for name, tensor in tensors.items() if getattr(forward_mode, "_current_level", 0) >= 0 else ():
        if forward_mode.unpack_dual(tensor)[1] is not None:
            raise GradientError(f"'{name}' has a tangent, but a kernel has no forward derivative")


def require_writable(written: Mapping[str, Any]) -> None:
    for name, array in written.items():
        if not is_tensor(array):
            _refuse(name, "is not a tensor, and would hide a tensor's gradient")
        if array.requires_grad and _base_of(array).is_leaf:
            _refuse(name, "is a leaf that requires grad, or a view of one")


def copy(name: str, target: Any, value: Any) -> Any:
    with _following(name):
        return target.copy_(value)


def opaque(tensor: Any, why: str, sources: list[Any]) -> Any:
    """Makes the tensor depend on the sources, through a step whose backward pass raises."""
    return _opaque_step().apply(tensor, why, *sources)


@contextlib.contextmanager
def _following(name: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        _refuse(name, f"autograd cannot follow ({error})")


def _refuse(name: str, problem: str) -> NoReturn:
    advice = "pass another, or call the kernel under torch.no_grad()"
    raise GradientError(f"the kernel writes '{name}', which {problem}; {advice}") from None


def _base_of(tensor: Any) -> Any:
    return tensor if tensor._base is None else tensor._base


@functools.cache
def _opaque_step() -> Any:
    function: Any = sys.modules["torch"].autograd.Function

    class HierrtKernel(function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, written: Any, why: str, *sources: Any) -> Any:
            context.why = why
            context.mark_dirty(written)
            return written

        @staticmethod
        def backward(context: Any, gradient: Any) -> NoReturn:
            raise GradientError(context.why)

    return HierrtKernel
