"""Keeps PyTorch from giving a wrong gradient for what a kernel computed.

Autograd cannot see a kernel, and would take its results for constants. So each float tensor that a
kernel writes is entered in the graph, as the result of a step whose backward pass raises.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

from .errors import GradientError

_ADVICE = "call it under torch.no_grad(), or within a torch.autograd.Function that has a backward"


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_tracked(value: Any) -> bool:
    """Whether autograd would record an operation on it."""
    return is_tensor(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled()


class Guard:
    """It serves one call, given its tensors and the float arrays of any library that it writes."""

    def __init__(self, tensors: Mapping[str, Any], written: Mapping[str, Any]) -> None:
        self._torch, self._tensors, self._written = sys.modules["torch"], tensors, written
        self._forward_mode = self._torch.autograd.forward_ad
        self._recorded: list[object] = []

    def before_run(self) -> None:
        # Forward mode is seldom on, and asking each tensor would slow a prepared call.
        if getattr(self._forward_mode, "_current_level", 0) >= 0:
            self._refuse_tangents()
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

    def _refuse_tangents(self) -> None:
        for name, tensor in self._tensors.items():
            if self._written and self._forward_mode.unpack_dual(tensor)[1] is not None:
                raise GradientError(f"'{name}' has a tangent, but a kernel has no derivative")

    def _record(self, sources: list[Any]) -> None:
        for name, array in self._written.items():
            if not is_tensor(array):
                _refuse(name, "is not a tensor, and would hide a tensor's gradient")
            if array.requires_grad and _base_of(array).is_leaf:
                _refuse(name, "is a leaf that requires grad, or a view of one")
        for name, tensor in self._written.items():
            try:
                _opaque_step().apply(
                    tensor, name, *(each for each in sources if each is not tensor)
                )
            except RuntimeError as error:
                _refuse(name, f"autograd cannot follow ({error})")


def _refuse(name: str, problem: str) -> NoReturn:
    raise GradientError(f"the kernel writes '{name}', which {problem}; {_ADVICE}") from None


def _base_of(tensor: Any) -> Any:
    return tensor if tensor._base is None else tensor._base


@functools.cache
def _opaque_step() -> Any:
    function: Any = sys.modules["torch"].autograd.Function

    class HierrtKernel(function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, written: Any, name: str, *sources: Any) -> Any:
            context.written_name = name
            context.mark_dirty(written)
            return written

        @staticmethod
        def backward(context: Any, gradient: Any) -> NoReturn:
            raise GradientError(
                f"a kernel wrote '{context.written_name}', and has no gradient; {_ADVICE}"
            )

    return HierrtKernel
