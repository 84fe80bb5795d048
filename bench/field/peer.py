"""What a field program is timed against, and the ways to draw its inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F

Tensor = Any
Function = Callable[..., Any]
Shape = tuple[int, ...]
Sizes = dict[str, int]

# An input's values. Tensors are made on the right device, and then cast to the declared type.
Draw = Callable[[Shape, Sizes], Tensor]


@dataclass(frozen=True)
class Peer:
    # Takes the kernel's inputs, inout arrays and scalars by name. Returns the inout arrays and then
    # the outputs, in the signature's order. It may update inout arrays in place.
    function: Function
    # By an input's name, or a pattern of names. Other floats are normal, and integers below 100.
    draws: Mapping[str, Draw] = field(default_factory=dict)
    # Further peers, which need a GPU and are only timed.
    library_calls: Mapping[str, Function] = field(default_factory=dict)


def normal(scale: float, mean: float = 0.0) -> Draw:
    return lambda shape, sizes: torch.randn(shape) * scale + mean


def uniform(low: float, high: float) -> Draw:
    return lambda shape, sizes: torch.rand(shape) * (high - low) + low


def fan_in(*names: str) -> Draw:
    """Weights that keep a sum over these sizes near 1."""
    return lambda shape, sizes: torch.randn(shape) * math.prod(sizes[n] for n in names) ** -0.5


def below(name: str) -> Draw:
    return lambda shape, sizes: torch.randint(0, sizes[name], shape)


def attend(Q: Tensor, K: Tensor, V: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(Q[None], K[None], V[None])[0]
