"""Makes a row's arrays, and compares results with its reference. Inputs are seeded, so every
contestant gets the same values."""

from __future__ import annotations

import re
from typing import Any

import peers_torch
import torch
from cases import Array, Case, Fill
from hierrt.dtypes import BY_NAME

Tensor = Any

# A few roundings of the output's type. For integers it is the share of elements that may differ.
TOLERANCES = {"bf16": 1e-2, "f16": 2e-3, "f32": 1e-4, "f64": 1e-10}

# Rows at least this long set their own scale, since some programs' rows differ greatly in size.
LONG_ROW = 32


def empty(array: Array, device: str) -> Tensor:
    dtype = getattr(torch, BY_NAME[array.type].library_name)
    return torch.empty(array.shape, dtype=dtype, device=device)


def poisoned(array: Array, device: str) -> Tensor:
    tensor = empty(array, device)
    return tensor.fill_(torch.nan if tensor.is_floating_point() else -77)


def inputs(case: Case, device: str) -> list[Tensor]:
    torch.manual_seed(1)
    return [_filled(empty(a, device), case.fills.get(a.name)) for a in case.arrays("input")]


def output_sizes(case: Case) -> list[int]:
    """The sizes that no input shows, which the peers' functions take after the arrays."""
    inputs_text = case.source.partition("kernel")[2].partition("->")[0]
    return [
        value for name, value in case.sizes.items() if not re.search(rf"\b{name}\b", inputs_text)
    ]


def _filled(tensor: Tensor, fill: Fill | None) -> Tensor:
    if fill is None:
        return tensor.normal_()
    if tensor.is_floating_point():
        return tensor.uniform_(fill.low, fill.high)
    if fill.kind == "skewed":
        # For 4096 values, a third of the elements take the first.
        shares = torch.rand(tensor.shape, device=tensor.device) ** 8
        return tensor.copy_((fill.low + shares * (fill.high - fill.low)).clamp(max=fill.high - 1))
    tensor.random_(fill.low, fill.high)
    if fill.kind == "offsets":
        tensor = tensor.sort().values
        tensor[0], tensor[-1] = fill.low, fill.high
    return tensor


def as_outputs(result: Any) -> list[Tensor]:
    """A tuple holds several outputs, and a list the rows of one."""
    if isinstance(result, list):
        return [torch.stack(result)]
    return list(result) if isinstance(result, tuple) else [result]


def reference(case: Case, given: list[Tensor]) -> list[Tensor]:
    least = getattr(torch, BY_NAME[case.reference].library_name)
    wide = [
        t.to(torch.promote_types(t.dtype, least)) if t.is_floating_point() else t for t in given
    ]
    # Searching for cuDNN's fastest algorithm would take longer than the one call.
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        return as_outputs(peers_torch.reference(case.formula)(*wide, *output_sizes(case)))


def compare(case: Case, results: list[Tensor], expected: list[Tensor]) -> tuple[float, bool]:
    """Returns the largest error, and whether every output is within its tolerance."""
    errors = [_error(result, wanted) for result, wanted in zip(results, expected)]
    limits = [case.tolerance or TOLERANCES.get(each.type, 0) for each in case.arrays("output")]
    return max(errors), all(error <= limit for error, limit in zip(errors, limits))


def _error(result: Tensor, expected: Tensor) -> float:
    """The worst element's error, relative to its own size plus that of a typical one."""
    if result.shape != expected.shape:
        raise ValueError(f"the result is {tuple(result.shape)}, not {tuple(expected.shape)}")
    if not expected.is_floating_point():
        return float((result != expected).double().mean())
    expected = expected.to(torch.promote_types(expected.dtype, torch.float32))
    squares = expected.square()
    by_row = expected.ndim > 1 and expected.shape[-1] >= LONG_ROW
    typical = (squares.mean(-1, keepdim=True) if by_row else squares.mean()).sqrt()
    worst = ((result - expected).abs() / (expected.abs() + typical + 1e-30)).max()
    return float(worst.nan_to_num(nan=1e30, posinf=1e30))
