"""A row on PyTorch's side: its inputs, its peers' functions, and how a result is judged.

Inputs are seeded, so every contestant gets the same values.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import data
import field
import hierrt
import peers_torch
import torch
from cases import Array, Case

Tensor = Any
Function = Callable[..., Any]
Call = Callable[[], Any]
Inputs = dict[str, Tensor]

# A few roundings of the output's type. Integers must be equal.
CORE_TOLERANCES = {"bf16": 1e-2, "f16": 2e-3, "f32": 1e-4, "f64": 1e-10}

# The loosest among a program's types holds for all its floats.
FIELD_TOLERANCES = {"bf16": 3e-2, "f16": 5e-3, "tf32": 5e-3, "f32": 2e-4, "f64": 1e-9}
FIELD_INTEGER_TOLERANCE = 1e-3  # The share of elements that may differ, for ties in argmax.


class Problem(ABC):
    def __init__(self, case: Case) -> None:
        self.case = case

    @abstractmethod
    def inputs(self, device: str) -> Inputs:
        """The input and inout arrays."""

    @abstractmethod
    def formula(self) -> Function:
        """What torch.compile is given."""

    @abstractmethod
    def bind(self, function: Function, inputs: Inputs) -> Call:
        """A call of the formula, compiled or not."""

    @abstractmethod
    def eager(self, peer: str, inputs: Inputs) -> Call:
        """A call of a peer that compiles nothing."""

    @abstractmethod
    def outputs(self, result: Any) -> list[Tensor]:
        """The inout arrays and outputs in a peer's result."""

    @abstractmethod
    def reference(self, inputs: Inputs) -> list[Tensor]:
        """What those should hold."""

    @abstractmethod
    def errors(self, results: list[Tensor], expected: list[Tensor]) -> list[tuple[float, float]]:
        """Each array's error, and the most that it may be."""

    def compare(self, results: list[Tensor], expected: list[Tensor]) -> tuple[float, bool]:
        """Returns the largest error, and whether every array is within its tolerance."""
        if len(results) != len(expected):
            raise ValueError(f"there are {len(results)} results, not {len(expected)}")
        errors = self.errors(results, expected)
        return max(error for error, _ in errors), all(error <= most for error, most in errors)

    def copies_of_inout(self, inputs: Inputs) -> Inputs:
        """A contestant writes to these, which leaves the next one the same inputs."""
        return {each.name: inputs[each.name].clone() for each in self.case.arrays("inout")}


class CoreProblem(Problem):
    """Every element is compared with the formula's, computed in f32 or f64."""

    def inputs(self, device: str) -> Inputs:
        torch.manual_seed(1)
        return {
            each.name: data.filled(data.empty(each, device), self.case.fills.get(each.name))
            for each in self.case.arrays("input")
        }

    def formula(self) -> Function:
        return peers_torch.formula(self.case.formula)

    def bind(self, function: Function, inputs: Inputs) -> Call:
        return partial(function, *inputs.values(), *output_sizes(self.case))

    def eager(self, peer: str, inputs: Inputs) -> Call:
        return peers_torch.eager(self.case.formula, [*inputs.values(), *output_sizes(self.case)])

    def outputs(self, result: Any) -> list[Tensor]:
        """A tuple holds several outputs, and a list the rows of one. They may be JAX's arrays."""
        if isinstance(result, list):
            return [torch.stack([torch.from_dlpack(row) for row in result])]
        return [torch.from_dlpack(a) for a in (result if isinstance(result, tuple) else [result])]

    def reference(self, inputs: Inputs) -> list[Tensor]:
        least = data.dtype(self.case.reference)
        wide = {
            name: t.to(least) if t.is_floating_point() and t.dtype != torch.float64 else t
            for name, t in inputs.items()
        }
        allow_tf32(False)
        # Searching for cuDNN's fastest algorithm would take longer than the one call.
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
            return self.outputs(self.bind(peers_torch.reference(self.case.formula), wide)())

    def errors(self, results: list[Tensor], expected: list[Tensor]) -> list[tuple[float, float]]:
        return [
            (
                data.worst_error(result, wanted),
                self.case.tolerance or CORE_TOLERANCES.get(array.type, 0),
            )
            for result, wanted, array in zip(results, expected, self.case.arrays("output"))
        ]


class FieldProblem(Problem):
    """Whole arrays are compared with the eager peer's, which rounds as the program's types do."""

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.peer = field.PEERS[case.formula]

    def inputs(self, device: str) -> Inputs:
        torch.manual_seed(0)
        return {each.name: self._drawn(each, device) for each in self.case.arrays("input", "inout")}

    def _drawn(self, array: Array, device: str) -> Tensor:
        dtype = data.dtype(array.type)
        draws = [draw for names, draw in self.peer.draws.items() if fnmatchcase(array.name, names)]
        with torch.device(device):
            if draws:
                values = draws[-1](array.shape, self.case.sizes)
            elif dtype.is_floating_point:
                values = torch.randn(array.shape)
            else:
                values = torch.randint(0, 100, array.shape)
        return values.to(device, dtype).contiguous()

    def formula(self) -> Function:
        return self.peer.function

    def bind(self, function: Function, inputs: Inputs) -> Call:
        return partial(function, **{**inputs, **self.copies_of_inout(inputs)}, **self.case.scalars)

    def eager(self, peer: str, inputs: Inputs) -> Call:
        return self.bind({"eager": self.peer.function, **self.peer.library_calls}[peer], inputs)

    def outputs(self, result: Any) -> list[Tensor]:
        return list(result) if isinstance(result, (tuple, list)) else [result]

    def reference(self, inputs: Inputs) -> list[Tensor]:
        allow_tf32(self.case.fp32 == "tf32")
        return self.outputs(self.eager("eager", inputs)())

    def errors(self, results: list[Tensor], expected: list[Tensor]) -> list[tuple[float, float]]:
        types = {each.type for each in self.case.arrays("input", "inout", "output")}
        for_floats = max(FIELD_TOLERANCES.get(name, 0) for name in {*types, self.case.fp32, "f64"})
        return [
            (
                data.overall_error(result, wanted),
                self.case.tolerance
                or (for_floats if result.is_floating_point() else FIELD_INTEGER_TOLERANCE),
            )
            for result, wanted in zip(results, expected)
        ]


class DerivedProblem(FieldProblem):
    """The peer's function is the forward formula, which autograd differentiates."""

    def __init__(self, case: Case, forward: str) -> None:
        super().__init__(case)
        self.forward = replace(case, source=forward)

    def inputs(self, device: str) -> Inputs:
        """What the forward kernel writes must go with the inputs that it had."""
        given = FieldProblem(self.forward).inputs(device)
        written = {each.name: data.empty(each, device) for each in self.forward.arrays("output")}
        hierrt.compile(self.forward.source, device="cpu" if device == "cpu" else "gpu")(
            **given, **written
        )
        known = given | written
        return {
            each.name: known[each.name] if each.name in known else self._drawn(each, device)
            for each in self.case.arrays("input")
        }

    def bind(self, function: Function, inputs: Inputs) -> Call:
        """An input that the backward kernel does not take has no effect on the gradients."""
        device = next(iter(inputs.values())).device
        given = {
            each.name: inputs.get(each.name, data.empty(each, device).zero_()).detach()
            for each in self.forward.arrays("input")
        }
        leaves = [given[each.name[1:]].requires_grad_() for each in self.case.arrays("output")]
        with torch.enable_grad():
            results = self.outputs(function(**given))
        weights = list(inputs.values())[: len(results)]
        return partial(torch.autograd.grad, results, leaves, weights, retain_graph=True)


def of(case: Case) -> Problem:
    if case.forward:
        return DerivedProblem(case, case.forward)
    return FieldProblem(case) if case.is_in_field else CoreProblem(case)


def allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def output_sizes(case: Case) -> list[int]:
    """The sizes that no input shows, which the core's formulas take after the arrays."""
    inputs_text = case.source.partition("kernel")[2].partition("->")[0]
    return [
        value for name, value in case.sizes.items() if not re.search(rf"\b{name}\b", inputs_text)
    ]
