"""Trains GPT-2 with examples/gpt2 and with PyTorch, from the same random weights and tokens.

Prints each one's rate and peak memory, and the largest gap between their losses. It needs
`make examples`. The defaults are GPT-2 124M, with the padded vocabulary that suits PyTorch.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from gpt2_weights import read_model, write_random_model

Tensor = Any
BUILD = Path(os.environ.get("HIER_BUILD", Path(__file__).resolve().parent.parent / "build"))
EPS = 1e-5


@dataclass
class Run:
    losses: list[float]
    rate: float  # tokens a second, after the first step
    peak_bytes: int  # 0 without a GPU


def parse_options(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = {"steps": 50, "batch": 32, "length": 1024, "width": 768, "heads": 12, "layers": 12}
    for name, default in {**sizes, "words": 50304}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    parser.add_argument("--rate", type=float, default=1e-4, help="AdamW's learning rate")
    parser.add_argument("--eager", action="store_true", help="do without torch.compile")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--peer-device", default=device, help="where PyTorch runs")
    options = parser.parse_args(words)
    if options.steps < 2:
        parser.error("the first step is not timed, so --steps must be at least 2")
    return options


def make_weights(folder: Path, options: argparse.Namespace) -> dict[str, Tensor]:
    config = {"vocab_size": options.words, "n_positions": options.length, "n_embd": options.width}
    config |= {"n_head": options.heads, "n_layer": options.layers}
    write_random_model(folder, config, spread=0.02)
    return {name: torch.tensor(weight) for name, weight in read_model(folder)[1].items()}


def make_tokens(options: argparse.Namespace) -> Any:
    """As in text, a word's frequency is the inverse of its rank, so there is something to learn."""
    random, odds = np.random.default_rng(0), 1 / np.arange(1, options.words + 1)
    count = options.steps * options.batch * options.length + 1
    return random.choice(options.words, count, p=random.permutation(odds / odds.sum())).astype(
        "<u2"
    )


class Example:
    """The C program. It compiles as soon as it starts, and then waits for its tokens."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        command = [BUILD / "examples/gpt2_train", folder, folder, options.batch, options.length]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [*map(str, command), str(options.rate)], bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe
        )

    def wait_until_ready(self) -> None:
        assert self.process.stdout
        if not self.process.stdout.readline():
            sys.exit(self.process.communicate()[1].decode())

    def train(self, tokens: Any) -> Run:
        """Its memory is all that the driver gets back when it ends, with its context's."""
        free_bytes = count_free_bytes()
        output, errors = (text.decode() for text in self.process.communicate(tokens.tobytes()))
        if self.process.returncode:
            sys.exit(errors)
        losses = [float(line.split()[1]) for line in output.splitlines()]
        rate = float(errors.splitlines()[-1].split()[0])
        return Run(losses, rate, count_free_bytes() - free_bytes)


def count_free_bytes() -> int:
    return int(torch.cuda.mem_get_info()[0]) if torch.cuda.is_available() else 0


class Peer:
    """f32 weights, bf16 products by autocast, and fused AdamW."""

    def __init__(self, options: argparse.Namespace, weights: dict[str, Tensor]) -> None:
        self.options, self.device = options, options.peer_device
        # A checkpoint has a layer's matrices transposed.
        self.weights = {
            name: (weight.t() if name.startswith("h.") else weight)
            .to(self.device, memory_format=torch.contiguous_format, copy=True)
            .requires_grad_()
            for name, weight in weights.items()
        }
        self.optimiser = torch.optim.AdamW(self.weights.values(), options.rate, fused=True)
        self.forward: Callable[..., Tensor] = (
            self.loss if options.eager else torch.compile(self.loss)
        )

    def linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, x: Tensor, name: str) -> Tensor:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(x, gain.shape, gain, bias, EPS)

    def loss(self, tokens: Tensor, targets: Tensor) -> Tensor:
        words = self.weights["wte.weight"]
        with torch.autocast(self.device, torch.bfloat16):
            x = F.embedding(tokens, words) + self.weights["wpe.weight"]
            for n in range(self.options.layers):
                qkv = self.linear(self.norm(x, f"h.{n}.ln_1"), f"h.{n}.attn.c_attn")
                qkv = qkv.view(*tokens.shape, 3, self.options.heads, -1).permute(2, 0, 3, 1, 4)
                mixed = F.scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], is_causal=True)
                x = x + self.linear(mixed.transpose(1, 2).flatten(2), f"h.{n}.attn.c_proj")
                wide = self.linear(self.norm(x, f"h.{n}.ln_2"), f"h.{n}.mlp.c_fc")
                x = x + self.linear(F.gelu(wide, approximate="tanh"), f"h.{n}.mlp.c_proj")
            logits = F.linear(self.norm(x, "ln_f"), words)
            return F.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def batches(self, tokens: Any) -> Tensor:
        pairs = torch.from_numpy(np.stack([tokens[:-1], tokens[1:]]).astype("i8"))
        pairs = pairs.view(2, -1, self.options.batch, self.options.length)
        return pairs.transpose(0, 1).contiguous().to(self.device)

    def warm_up(self, tokens: Any) -> None:
        """Compiles both passes, and changes no weight."""
        self.forward(*self.batches(tokens)[0]).backward()
        self.optimiser.zero_grad()
        if self.device == "cuda":
            torch.cuda.synchronize()

    def train(self, tokens: Any) -> Run:
        """Its memory is the most that its tensors take, without its context or its cache."""
        if self.device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        losses: list[Tensor] = []
        for batch in self.batches(tokens):
            loss = self.forward(*batch)
            loss.backward()
            self.optimiser.step()
            self.optimiser.zero_grad()
            losses.append(loss.detach())
            if len(losses) == 1:
                loss.item()
                start = time.perf_counter()
        values = torch.stack(losses).tolist()
        rate = (len(losses) - 1) * batch[0].numel() / (time.perf_counter() - start)
        return Run(values, rate, torch.cuda.max_memory_allocated() if self.device == "cuda" else 0)


def prepare(folder: Path, options: argparse.Namespace) -> tuple[Example, Peer, Any]:
    """The two compile side by side. The example will save its model in the folder."""
    weights, tokens = make_weights(folder, options), make_tokens(options)
    example, peer = Example(folder, options), Peer(options, weights)
    peer.warm_up(tokens)
    example.wait_until_ready()
    return example, peer, tokens


def largest_gap(ours: Run, theirs: Run) -> float:
    return float(np.abs(np.divide(ours.losses, theirs.losses) - 1).max())


def report(options: argparse.Namespace, ours: Run, theirs: Run) -> None:
    for name, run in (("hierc", ours), ("eager" if options.eager else "torch.compile", theirs)):
        milliseconds = 1e3 * options.batch * options.length / run.rate
        memory = f"{run.peak_bytes / 1e9:.1f} GB, " if run.peak_bytes else ""
        print(
            f"{name}: {run.rate:.0f} tokens a second, {milliseconds:.1f} ms a step, {memory}"
            f"loss from {run.losses[0]:.4f} to {run.losses[-1]:.4f}"
        )
    print(f"the losses of {options.steps} steps differ by at most {largest_gap(ours, theirs):.3%}")


def main() -> None:
    options = parse_options(sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        example, peer, tokens = prepare(Path(folder), options)
        report(options, example.train(tokens), peer.train(tokens))


if __name__ == "__main__":
    main()
