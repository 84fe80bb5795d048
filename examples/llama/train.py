"""Trains the model with PyTorch's parts and with the formulas, eagerly and compiled, from the same
weights and tokens. It prints each one's losses and the time of a step."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Iterator

import torch
from model import Formulas, Llama, Plain, Shape


def batches(shape: Shape, rows: int, steps: int) -> torch.Tensor:
    """Tokens with something to learn: each row counts in its own small stride."""
    random = torch.Generator().manual_seed(0)
    starts, strides = (
        torch.randint(1, top, (steps, rows, 1), generator=random) for top in (shape.words, 4)
    )
    return (starts + strides * torch.arange(shape.length + 1)) % (shape.words // 8)


def train(
    shape: Shape, parts: Formulas | Plain, tokens: torch.Tensor, backend: str | None
) -> Iterator[float]:
    """Gives the loss of each step. The products are in bf16, and the weights in f32."""
    torch.manual_seed(0)
    with tokens.device:
        model = Llama(shape, parts)
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
    forward = torch.compile(model, fullgraph=True, backend=backend) if backend else model
    for batch in tokens:
        with torch.autocast(tokens.device.type, torch.bfloat16):
            loss = forward(batch)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--rows", type=int, default=16, help="sequences in each step")
    options = parser.parse_args()
    shape = Shape()
    tokens = batches(shape, options.rows, options.steps).cuda()
    runs = {
        f"{type(parts).__name__}, {'compiled' if backend else 'eager'}": train(
            shape, parts, tokens, backend
        )
        for parts in (Plain(), Formulas(shape))
        for backend in (None, "inductor")
    }
    losses: dict[str, list[float]] = {name: [] for name in runs}
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    # They take turns, so that a drifting clock speed favours none.
    for _ in range(options.steps):
        for name, run in runs.items():
            start = time.perf_counter()
            losses[name].append(next(run))
            seconds[name].append(time.perf_counter() - start)
    for name, found in losses.items():
        gap = max(abs(a / b - 1) for a, b in zip(found, losses["Plain, eager"]))
        step = 1e3 * statistics.median(seconds[name])
        print(f"{name:18} {step:6.2f} ms a step; loss {found[0]:.3f} to {found[-1]:.3f}", end="")
        print(f", within {gap:.2%} of the first's")


if __name__ == "__main__":
    main()
