"""A small Llama, whose five heavy parts come from PyTorch or from the formulas of llama.hd."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hierrt
import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True)
class Shape:
    layers: int = 6
    width: int = 1024
    hidden: int = 2816
    head: int = 64
    group: int = 4  # Heads of queries, for each head of keys.
    words: int = 32000
    length: int = 1024


class Formulas:
    """Each is a kernel. The dimensions that a formula does not name are mapped."""

    def __init__(self, shape: Shape, **options: Any) -> None:
        def load(name: str) -> hierrt.Kernel:
            source = Path(__file__).with_name("llama.hd")
            return hierrt.compile(source, kernel=name, define={"D": shape.head}, **options)

        self.rms_norm, self.add_norm = load("rms_norm"), load("add_norm")
        self.rotate, self.attend = load("rotate"), load("attend")
        self.gated_mlp, self.cross_entropy = load("gated_mlp"), load("cross_entropy")


class Plain:
    """The same five, as they are written in PyTorch."""

    def rms_norm(self, x: Tensor, gain: Tensor) -> Tensor:
        return F.rms_norm(x, gain.shape, gain, 1e-5)

    def add_norm(self, x: Tensor, change: Tensor, gain: Tensor) -> tuple[Tensor, Tensor]:
        x = x + change
        return x, self.rms_norm(x, gain)

    def rotate(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        (low, high), cos, sin = x.unbind(-2), cos[:, None], sin[:, None]
        return torch.stack([low * cos - high * sin, high * cos + low * sin], -2).to(x.dtype)

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        heads = [each.transpose(1, 2) for each in (q.flatten(2, 3), k, v)]
        return F.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True).transpose(
            1, 2
        )

    def gated_mlp(self, x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
        return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)

    def cross_entropy(self, x: Tensor, words: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(F.linear(x, words), label)


def weights(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(shape))


class Layer(nn.Module):
    def __init__(self, shape: Shape, parts: Formulas | Plain) -> None:
        super().__init__()
        self.shape, self.parts, width = shape, parts, shape.width
        self.gains = nn.ParameterList(torch.ones(width) for _ in range(2))
        self.query, self.out = weights(width, width), weights(width, width)
        self.key, self.value = (weights(width // shape.group, width) for _ in range(2))
        self.gate, self.up = (weights(shape.hidden, width) for _ in range(2))
        self.down = weights(width, shape.hidden)

    def forward(self, x: Tensor, normal: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        """Takes and gives the residual stream, and its norm."""
        parts, head, rows = self.parts, self.shape.head, x.shape[:2]
        q, k = (
            parts.rotate(F.linear(normal, each).view(*rows, -1, 2, head // 2), cos, sin)
            for each in (self.query, self.key)
        )
        v = F.linear(normal, self.value).view(*rows, -1, head)
        mixed = parts.attend(q.reshape(*rows, -1, self.shape.group, head), k.reshape(v.shape), v)
        x, normal = parts.add_norm(x, F.linear(mixed.reshape(x.shape), self.out), self.gains[0])
        change = parts.gated_mlp(normal.flatten(0, 1), self.gate, self.up, self.down)
        return parts.add_norm(x, change.view(x.shape), self.gains[1])


class Llama(nn.Module):
    def __init__(self, shape: Shape, parts: Formulas | Plain) -> None:
        super().__init__()
        self.parts, self.gain = parts, nn.Parameter(torch.ones(shape.width))
        self.embedding, self.words = (weights(shape.words, shape.width) for _ in range(2))
        self.layers = nn.ModuleList(Layer(shape, parts) for _ in range(shape.layers))
        rates = 1e4 ** -(torch.arange(0, shape.head, 2) / shape.head)
        angles = torch.outer(torch.arange(shape.length), rates)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, tokens: Tensor) -> Tensor:
        """The loss of predicting each token from those before it."""
        x = F.embedding(tokens[:, :-1], self.embedding)
        normal = self.parts.rms_norm(x, self.gain)
        for layer in self.layers:
            x, normal = layer(x, normal, self.cos, self.sin)
        return self.parts.cross_entropy(normal.flatten(0, 1), self.words, tokens[:, 1:].flatten())
