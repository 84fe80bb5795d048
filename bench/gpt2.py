"""Times examples/gpt2 beside torch.compile replayed from a CUDA graph, and compares their results.

usage: python3 bench/gpt2.py [FOLDER]    after `make examples`

Without a folder, the weights are seeded random ones of GPT-2's shapes.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from gpt2_weights import FULL, read_model, write_random_model

Tensor = Any
PROGRAM = Path(__file__).resolve().parent.parent / "build/examples/gpt2"
PROMPT = [464, 3139, 286, 4881, 318]
CONTEXT = 256  # The tokens that are taken in, with the prompt.
RUNS = 3


class Result(NamedTuple):
    rate: float  # Of tokens, after the first.
    tokens: list[int]
    logits: Any  # Of the last.


class Decoder:
    """Like the example, it has f32 weights and a fixed cache, and keeps its position on the GPU."""

    def __init__(self, folder: Path, context: int, device: str) -> None:
        self.config, arrays = read_model(folder)
        self.weights = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
        for name, weight in self.weights.items():
            if ".c_" in name and name.endswith("weight"):
                self.weights[name] = weight.t().contiguous()
        heads = self.config["n_head"]
        shape = (heads, context, self.config["n_embd"] // heads)
        self.caches = [
            [torch.zeros(shape, device=device) for _ in "kv"] for _ in range(self.config["n_layer"])
        ]
        self.token, self.at, self.made = (
            torch.zeros(size, dtype=torch.int64, device=device) for size in (1, 1, context)
        )
        self.logits = torch.empty(1, self.config["vocab_size"], device=device)

    def linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, x: Tensor, name: str) -> Tensor:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(x, gain.shape, gain, bias, self.config["layer_norm_epsilon"])

    def step(self) -> None:
        words, at = self.weights["wte.weight"], self.at
        x = words[self.token] + self.weights["wpe.weight"][at]
        is_later = torch.arange(len(self.made), device=at.device) > at
        for number, (keys, values) in enumerate(self.caches):
            layer = f"h.{number}"
            new = self.linear(self.norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
            query, keys[:, at], values[:, at] = new.view(3, len(keys), 1, -1)
            scores = (query @ keys.mT / keys.shape[2] ** 0.5).masked_fill(is_later, -torch.inf)
            x = x + self.linear((scores.softmax(-1) @ values).view(1, -1), f"{layer}.attn.c_proj")
            hidden = self.linear(self.norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
            x = x + self.linear(F.gelu(hidden, approximate="tanh"), f"{layer}.mlp.c_proj")
        self.logits.copy_(F.linear(self.norm(x, "ln_f"), words))
        self.token.copy_(self.logits.argmax(1))
        self.made[at] = self.token
        at += 1

    def generate(self, step: Callable[[], object], prompt: list[int]) -> Result:
        self.at.zero_()
        for token in prompt:
            self.token.fill_(token)
            step()
        self.token.item()
        start, steps = time.perf_counter(), len(self.made) - len(prompt)
        for _ in range(steps):
            step()
        tokens = self.made[len(prompt) - 1 :].tolist()
        return Result(steps / (time.perf_counter() - start), tokens, self.logits[0].cpu().numpy())


def run_peer(folder: Path) -> Result:
    decoder = Decoder(folder, CONTEXT, "cuda")
    step = torch.compile(decoder.step, options={"coordinate_descent_tuning": True})
    for _ in range(3):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return fastest(lambda: decoder.generate(graph.replay, PROMPT))


def run_example(folder: Path, prompt: list[int], context: int) -> Result:
    with tempfile.NamedTemporaryFile() as logits:
        words = (PROGRAM, "--logits", logits.name, folder, context - len(prompt) + 1, *prompt)
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        rate = float(done.stderr.splitlines()[-1].split()[0])
        return Result(rate, list(map(int, done.stdout.split())), np.fromfile(logits.name, "f4"))


def fastest(run: Callable[[], Result]) -> Result:
    return max((run() for _ in range(RUNS)), key=lambda result: result.rate)


def report(ours: Result, theirs: Result) -> str:
    count = len(ours.tokens)
    same = next((i for i, (a, b) in enumerate(zip(ours.tokens, theirs.tokens)) if a != b), count)
    error = np.linalg.norm(ours.logits - theirs.logits) / np.linalg.norm(theirs.logits)
    return (
        f"tokens a second: hierc {ours.rate:.0f}, torch.compile in a CUDA graph {theirs.rate:.0f}; "
        f"{ours.rate / theirs.rate:.2f} times\n"
        f"the first {same} of {count} tokens are the same; the last logits differ by {error:.1e}"
    )


def main() -> None:
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as made_up, torch.no_grad():
        folder = Path(sys.argv[1] if sys.argv[1:] else made_up)
        if not sys.argv[1:]:
            write_random_model(folder, FULL, spread=0.05)
        print(report(fastest(lambda: run_example(folder, PROMPT, CONTEXT)), run_peer(folder)))


if __name__ == "__main__":
    main()
