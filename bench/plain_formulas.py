"""The formulas that read the same in PyTorch and in JAX, and how a row finds its formula."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

Array = Any


def stem(name: str, known: Container[str]) -> str:
    """A row with no formula of its own takes its stem's: softmax_long is a softmax."""
    while name not in known and "_" in name:
        name = name.rpartition("_")[0]
    return name


def jacobi2d(u: Array) -> Array:
    return 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def laplace3d(u: Array) -> Array:
    c = slice(1, -1)
    around = u[:-2, c, c] + u[2:, c, c] + u[c, :-2, c] + u[c, 2:, c] + u[c, c, :-2] + u[c, c, 2:]
    return around - 6 * u[c, c, c]


def blur5x5(x: Array, w: Array) -> Array:
    height, width = x.shape[0] - 4, x.shape[1] - 4
    return sum(w[r, s] * x[r : r + height, s : s + width] for r in range(5) for s in range(5))


def kmeans_assign(points: Array, centres: Array) -> Array:
    return ((points[:, None] - centres[None]) ** 2).sum(2).argmin(1)


def nbody(position: Array, mass: Array, rsqrt: Callable[[Array], Array]) -> list[Array]:
    """The three rows of the result are left unstacked, which spares the peers a copy."""
    deltas = [position[c][None, :] - position[c][:, None] for c in range(3)]
    inverse = rsqrt(deltas[0] * deltas[0] + deltas[1] * deltas[1] + deltas[2] * deltas[2] + 1e-4)
    weight = mass[None, :] * inverse * inverse * inverse
    return [(weight * delta).sum(1) for delta in deltas]
