"""The shapes of a call that is being traced, whose arrays have no memory yet.

PyTorch's extents may be symbols. A dimension of plain arithmetic is then worked out from them, so
that one graph serves every size. The library works out any other from their present values, and
the graph is pinned to those that it depends on.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import dtypes
from .library import native
from .signature import Parameter, dimensions_of

if TYPE_CHECKING:
    from ._native import Arguments
    from .kernel import Kernel

_LIKELY_EXTENT = 1024
_NAME = re.compile(r"\b[A-Za-z_]\w*")
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def describe(
    kernel: Kernel, shapes: Mapping[str, Sequence[Any]], numbers: Mapping[str, Any]
) -> Arguments:
    """Arguments that the library can solve for sizes, but not run on."""
    arguments: Arguments = {name: present(value) for name, value in numbers.items()}
    for name, shape in shapes.items():
        empty = np.broadcast_to(np.uint8(0), [int(present(extent)) for extent in shape])
        code = dtypes.BY_NAME[kernel.parameters[name].type].code
        arguments[name] = native.view_of_numpy(empty.__array_struct__, code)
    return arguments


class Shapes:
    """Given the shapes of some arrays, and the scalars and sizes that are passed."""

    def __init__(
        self, kernel: Kernel, shapes: Mapping[str, Sequence[Any]], numbers: Mapping[str, Any]
    ) -> None:
        self._kernel, self._arguments = kernel, describe(kernel, shapes, numbers)
        self._extents = [
            pair
            for name, shape in shapes.items()
            for pair in zip(split(kernel.parameters[name]), shape)
        ]
        self._known = {
            text: extent for text, extent in reversed(self._extents) if text.isidentifier()
        }
        self._known.update(
            (name, n) for name, n in numbers.items() if "f" not in kernel.parameters[name].type
        )

    def of(self, array: str) -> list[Any]:
        now = self._kernel._native.shape(self._arguments, array)
        return [self._evaluate(*pair) for pair in zip(split(self._kernel.parameters[array]), now)]

    def size(self, name: str) -> Any:
        return self._evaluate(name, self._kernel._native.size(self._arguments, name))

    def _evaluate(self, dimension: str, now: int) -> Any:
        try:
            # The underscores keep a size such as `lambda` from being Python's keyword.
            return self._compute(ast.parse(_NAME.sub(r"_\g<0>", dimension), mode="eval").body)
        except (SyntaxError, KeyError):
            self._pin(dimension, set())
            return now

    def _compute(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant) and isinstance(node.value, int):
            return node.value
        if isinstance(node, ast.Name):
            return self._known[node.id[1:]]
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](self._compute(node.left), self._compute(node.right))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "_i64":
            return self._compute(node.args[0])
        raise KeyError(node)

    def _pin(self, text: str, seen: set[str]) -> None:
        """Taking a symbol's int() makes it a condition of the graph."""
        for name in (set(_NAME.findall(text)) & self._kernel.parameters.keys()) - seen:
            seen.add(name)
            if name in self._known:
                int(self._known[name])
                continue
            self._pin(self._kernel.parameters[name].declaration, seen)
            for dimension, extent in self._extents:
                if name in _NAME.findall(dimension):
                    int(extent)
                    self._pin(dimension, seen)


def split(array: Parameter) -> list[str]:
    """Its dimensions. Commas within brackets, as in `min(M, N)`, do not part them."""
    dimensions, depth = [""] * bool(array.rank), 0
    for character in dimensions_of(array):
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            dimensions.append("")
        else:
            dimensions[-1] += character
    return [each.strip() for each in dimensions]


def present(number: Any) -> Any:
    """A symbol's value in the call that is being traced, which sets no condition on the graph.
    One that depends on data, as a length of `x[x > 0]` does, takes a likely value."""
    if not hasattr(number, "node"):
        return number
    node = number.node
    return node.require_hint(_LIKELY_EXTENT) if node.hint is None else node.hint
