"""Times examples/gpt2 beside the same decoder in eager PyTorch, and compares their tokens.

usage: python3 bench/gpt2.py FOLDER    after `make examples`; needs the safetensors package
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file

Tensor = Any
PROGRAM = Path(__file__).resolve().parent.parent / "build/examples/gpt2"
PROMPT, COUNT = [464, 3139, 286, 4881, 318], 256


class Decoder:
    """Like the example, it has a key-value cache and leaves each token on the GPU."""

    def __init__(self, folder: Path, device: str) -> None:
        self.config = config = json.loads((folder / "config.json").read_text())
        self.weights = load_file(folder / "model.safetensors", device=device)
        heads = config["n_head"]
        shape = (config["n_layer"], 2, 1, heads, config["n_positions"], config["n_embd"] // heads)
        self.cache = torch.empty(shape, device=device)

    def linear(self, x: Tensor, name: str) -> Tensor:
        return torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def norm(self, x: Tensor, name: str) -> Tensor:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return F.layer_norm(x, gain.shape, gain, bias, self.config["layer_norm_epsilon"])

    def step(self, tokens: Tensor, start: int) -> Tensor:
        count, end, words = len(tokens), start + len(tokens), self.weights["wte.weight"]
        x = words[tokens] + self.weights["wpe.weight"][start:end]
        for number, cache in enumerate(self.cache):
            layer = f"h.{number}"
            qkv = self.linear(self.norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
            qkv = qkv.view(1, count, 3, self.config["n_head"], -1).permute(2, 0, 3, 1, 4)
            cache[..., start:end, :] = qkv[1:]
            mixed = F.scaled_dot_product_attention(
                qkv[0], *cache[..., :end, :], is_causal=not start
            )
            x += self.linear(mixed.transpose(1, 2).reshape(count, -1), f"{layer}.attn.c_proj")
            hidden = self.linear(self.norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
            x += self.linear(F.gelu(hidden, approximate="tanh"), f"{layer}.mlp.c_proj")
        return F.linear(self.norm(x[-1:], "ln_f"), words).argmax(1)

    def generate(self, count: int) -> tuple[list[int], float]:
        """Returns the tokens, and how many came a second after the first."""
        made = [self.step(torch.tensor(PROMPT, device=self.cache.device), 0)]
        made[0].item()
        start = time.perf_counter()
        for position in range(len(PROMPT), len(PROMPT) + count - 1):
            made.append(self.step(made[-1], position))
        return torch.cat(made).tolist(), (count - 1) / (time.perf_counter() - start)


def run_example(folder: Path) -> tuple[list[int], float]:
    command = [str(word) for word in (PROGRAM, folder, COUNT, *PROMPT)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return list(map(int, done.stdout.split())), float(done.stderr.splitlines()[-1].split()[0])


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    with torch.inference_mode():
        decoder = Decoder(folder, "cuda")
        decoder.generate(8)
        theirs, their_rate = decoder.generate(COUNT)
    # The first run fills the disk cache, so that the second compiles nothing.
    run_example(folder)
    ours, our_rate = run_example(folder)
    same = next((i for i, (a, b) in enumerate(zip(ours, theirs)) if a != b), COUNT)
    print(f"tokens a second: hierc {our_rate:.0f}, eager PyTorch {their_rate:.0f}")
    print(f"the first {same} of {COUNT} tokens are the same")


if __name__ == "__main__":
    main()
