"""Makes arrays, and measures how far one is from another."""

from __future__ import annotations

from typing import Any

import torch
from cases import Array, Fill
from hierrt.dtypes import BY_NAME

Tensor = Any

# Rows at least this long set their own scale, since some programs' rows differ greatly in size.
LONG_ROW = 32


def dtype(name: str) -> Any:
    return getattr(torch, BY_NAME[name].library_name)


def empty(array: Array, device: str) -> Tensor:
    return torch.empty(array.shape, dtype=dtype(array.type), device=device)


def poisoned(array: Array, device: str) -> Tensor:
    tensor = empty(array, device)
    return tensor.fill_(torch.nan if tensor.is_floating_point() else -77)


def filled(tensor: Tensor, fill: Fill | None) -> Tensor:
    if tensor.is_floating_point() and tensor.element_size() == 1:  # PyTorch cannot draw these.
        return tensor.copy_(filled(torch.empty_like(tensor, dtype=torch.float16), fill))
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


def worst_error(result: Tensor, expected: Tensor) -> float:
    """The worst element's error, relative to its own size plus that of a typical one."""
    _require_shape(result, expected)
    if not expected.is_floating_point():
        return _share_unequal(result, expected)
    expected = expected.to(torch.promote_types(expected.dtype, torch.float32))
    squares = expected.square()
    by_row = expected.ndim > 1 and expected.shape[-1] >= LONG_ROW
    typical = (squares.mean(-1, keepdim=True) if by_row else squares.mean()).sqrt()
    worst = ((result - expected).abs() / (expected.abs() + typical + 1e-30)).max()
    return _finite(worst)


def overall_error(result: Tensor, expected: Tensor) -> float:
    """The norm of the difference over that of the expected array, whose axes may be merged."""
    if result.numel() == expected.numel():
        expected = expected.reshape(result.shape)
    _require_shape(result, expected)
    if not result.is_floating_point():
        return _share_unequal(result.long(), expected.long())
    wide = torch.promote_types(result.dtype, torch.float32)
    result, expected = result.to(wide), expected.to(wide)
    size = torch.where(expected.isfinite(), expected, 0).norm(dtype=torch.float64)
    difference = torch.where(result == expected, 0, result - expected).norm(dtype=torch.float64)
    return _finite(difference / (size + 1e-300))


def _require_shape(result: Tensor, expected: Tensor) -> None:
    if result.shape != expected.shape:
        raise ValueError(f"the result is {tuple(result.shape)}, not {tuple(expected.shape)}")


def _share_unequal(result: Tensor, expected: Tensor) -> float:
    return float((result != expected).double().mean())


def _finite(error: Tensor) -> float:
    return float(error.nan_to_num(nan=1e30, posinf=1e30))
