"""A kernel's parameters, and the recipes that fit them to arrays of other types and ranks."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from . import dtypes, library
from .recipe import Recipe

if TYPE_CHECKING:
    from ._native import Kernel


@dataclass(frozen=True)
class Parameter:
    """An array, scalar or size of a kernel's signature."""

    name: str
    role: str  # "input", "inout", "output", "scalar" or "size"
    type: str  # "f32"
    rank: int
    declaration: str  # "f32[M, K]"
    has_value: bool  # A scalar with a default, or a fixed size.
    # The `type` name that an array was declared with, unless that is defined.
    _type_name: str | None = field(default=None, repr=False, compare=False)
    _gradient_of: str | None = field(default=None, repr=False, compare=False)


Parameters = Mapping[str, Parameter]
READ, WRITTEN, ARRAYS = ("input", "inout"), ("inout", "output"), ("input", "inout", "output")


def read(compiled: Kernel, defined: Container[str]) -> Parameters:
    return {
        name: Parameter(
            name,
            library.ROLES[role],
            dtypes.BY_CODE[code].name,
            rank,
            declaration,
            bool(has_value),
            None if alias in defined else alias,
            source,
        )
        for name, role, code, rank, declaration, has_value, alias, source in compiled.parameters()
    }


def names_of(parameters: Parameters, *roles: str) -> list[str]:
    return [name for name, parameter in parameters.items() if parameter.role in roles]


def is_float(parameter: Parameter) -> bool:
    return "f" in parameter.type


def changed_types(parameters: Parameters, types: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """The `type` names that these arrays change. The first array with each decides."""
    deciders: dict[str, Parameter] = {}
    for name, parameter in parameters.items():
        if parameter._type_name and name in types:
            deciders.setdefault(parameter._type_name, parameter)
    return tuple((key, types[p.name]) for key, p in deciders.items() if types[p.name] != p.type)


def with_types(recipe: Recipe, types: tuple[tuple[str, str], ...]) -> Recipe:
    added = {name: f"{name}={meaning}".encode() for name, meaning in types}
    return replace(recipe, definitions={**recipe.definitions, **added})


def mapped(
    recipe: Recipe, name: str, parameters: Parameters, extra: tuple[tuple[str, int], ...]
) -> Recipe:
    """Adds a kernel that calls `name` at each point of the extra dimensions. With one for X:

    kernel norm_mapped(X: f32[Lead0, C], G: f32[C]) -> (Y: f32[Lead0, C]) {
      Y[lead0] = norm(X[lead0], G, C=C)
    }
    """
    counts = dict(extra)
    depth = max(counts.values())
    counts.update(dict.fromkeys(names_of(parameters, "output"), depth))
    ending = _unused_ending(b" ".join([recipe.text, *recipe.imports.values()]))

    def leading(array: str, stem: str) -> list[str]:
        return [f"{stem}{axis}{ending}" for axis in range(depth - counts.get(array, 0), depth)]

    def declare(p: Parameter) -> str:
        if p.role == "scalar":
            return f"{p.name}: {p.declaration}"
        dimensions = ", ".join(filter(None, [*leading(p.name, "Lead"), dimensions_of(p)]))
        return f"{'inout ' * (p.role == 'inout')}{p.name}: {p.type}[{dimensions}]"

    def refer(array: str) -> str:
        return f"{array}[{', '.join(leading(array, 'lead'))}]" if array in counts else array

    outputs = names_of(parameters, "output")
    head = ", ".join(declare(parameters[each]) for each in names_of(parameters, *READ, "scalar"))
    results = ", ".join(declare(parameters[each]) for each in outputs)
    arguments = [f"{each}={refer(each)}" for each in names_of(parameters, *READ, "scalar", "size")]
    targets = ", ".join(map(refer, outputs)) + " = " * bool(outputs)
    caller = f"{name}_mapped{ending}"
    head = f"{caller}({head})" + f" -> ({results})" * bool(outputs)
    text = f"\nkernel {head} {{\n  {targets}{name}({', '.join(arguments)})\n}}\n"
    return replace(recipe, text=recipe.text + text.encode(), kernel=caller.encode(), schedule=None)


def _unused_ending(text: bytes) -> str:
    """Enough underscores to keep the names that mapped() makes apart from the user's."""
    return "_" * max(
        (len(found) + 1 for found in re.findall(rb"(?:_mapped|ead\d+)(_*)", text)), default=0
    )


def dimensions_of(array: Parameter) -> str:
    """As in "M, 2 * K"."""
    return array.declaration[len(array.type) + 1 : -1]
