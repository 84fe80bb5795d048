"""What one call costs through each interface, beside its peer: `Y = X + 1`, on 1,024 and on 2^26
elements of f32. It needs a GPU, nvcc, PyTorch, Triton, CuPy and JAX. `make bench-latency` runs it.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

import cupy
import hierrt
import jax
import numpy as np
import torch
import triton
import triton.language as tl

BUILD = Path(__file__).resolve().parents[1] / "build"
SOURCE = "kernel add(X: f32[N]) -> (Y: f32[N]) { Y[i] = X[i] + 1 }"
SIZES = (1024, 1 << 26)
# A batch is shorter than the driver's queue, so no launch waits for the GPU.
BATCH_SECONDS, MOST_CALLS, BATCHES = 0.005, 300, 15

Work = Callable[[], object]


@triton.jit  # type: ignore[untyped-decorator]
def add_one(x, y, n, block: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + i, tl.load(x + i, i < n) + 1, i < n)


def time_batch(work: Work, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        result = work()
    if isinstance(result, jax.Array):
        result.block_until_ready()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def microseconds(works: list[Work]) -> list[float]:
    """They take turns, so that a drifting clock speed favours none."""
    firsts = [min(time_batch(work, 1) for _ in range(2)) for work in works]
    counts = [max(1, min(MOST_CALLS, int(10 * BATCH_SECONDS / first))) for first in firsts]
    counts = [
        max(1, min(count, int(BATCH_SECONDS / time_batch(w, count))))
        for w, count in zip(works, counts)
    ]
    batches = [
        list(map(time_batch, works, counts)) for _ in range(BATCHES if max(firsts) < 0.02 else 1)
    ]
    return [1e6 * statistics.median(times) for times in zip(*batches)]


def from_python(size: int) -> Iterator[tuple[str, Work, str, Work]]:
    kernel, x = hierrt.compile(SOURCE), torch.zeros(size, device="cuda")

    def eager() -> Any:
        return x + 1

    def with_triton() -> None:
        add_one[(triton.cdiv(size, 1024),)](x, torch.empty_like(x), size, 1024)

    def gradient(function: Callable[[Any], Any]) -> Any:
        return torch.autograd.grad(function(leaf), leaf, x)

    yield "A call on PyTorch's tensors", partial(kernel, x), "eager PyTorch", eager
    yield "The same", partial(kernel, x), "Triton", with_triton
    yield "A prepared call", kernel.prepare(x), "eager PyTorch", eager
    leaf = x.clone().requires_grad_()
    yield (
        "Forward and backward",
        partial(gradient, kernel),
        "eager `2 * x`",
        partial(gradient, lambda x: 2 * x),
    )
    compiled = [torch.compile(f, dynamic=False) for f in (kernel.__call__, lambda x: x + 1)]
    yield "Within `torch.compile`", partial(compiled[0], x), "Inductor", partial(compiled[1], x)
    on_cupy, on_jax = cupy.zeros(size, "f4"), jax.numpy.zeros(size)
    yield "A call on CuPy's arrays", partial(kernel, on_cupy), "CuPy", lambda: on_cupy + 1
    jitted = [jax.jit(f) for f in (kernel, lambda x: x + 1)]
    yield "Within `jax.jit`", partial(jitted[0], on_jax), "XLA", partial(jitted[1], on_jax)
    host, out = np.ones(size, np.float32), np.ones(size, np.float32)

    def there_and_back() -> None:
        torch.from_numpy(out).copy_(torch.from_numpy(host).cuda() + 1)

    yield (
        "A call on NumPy's arrays",
        partial(kernel, host, Y=out),
        "PyTorch's copies",
        there_and_back,
    )
    interpreted = hierrt.compile(SOURCE, device="cpu")
    yield (
        "The interpreter",
        partial(interpreted, host, Y=out),
        "NumPy",
        partial(np.add, host, 1, out),
    )


def from_the_command_line(size: int, folder: Path) -> Iterator[tuple[str, float]]:
    """Whole processes, whose code is in the disk cache."""
    np.save(folder / "x.npy", np.ones(size, np.float32))
    given = [str(BUILD / "hierc"), str(folder / "add.hd"), "--in", f"X={folder}/x.npy"]
    for action, more in (("--run", ["--out", f"Y={folder}/y.npy"]), ("--check", [])):
        run = partial(subprocess.run, [*given, action, *more], check=True, capture_output=True)
        yield f"`hierc {action}`, with `.npy` files", 1e6 * time_batch(run, 1)


def from_c(folder: Path) -> list[tuple[str, list[float]]]:
    """The bare launch comes first."""
    (folder / "add.cu").write_text(hierrt.compile(SOURCE).emit("cuda"))
    library = folder / "add.so"
    nvcc = ["nvcc", "-O2", "-arch=native", "-shared", "-Xcompiler", "-fPIC", str(folder / "add.cu")]
    subprocess.run([*nvcc, "-o", str(library)], check=True)
    printed = subprocess.check_output(
        [BUILD / "bench/latency", library, *map(str, SIZES)], text=True
    )
    rows = (line.split("\t") for line in printed.splitlines())
    return [(name, list(map(float, times))) for name, *times in rows]


def show(name: str, ours: list[float], peer: str = "", theirs: list[float] | None = None) -> None:
    def cells(times: list[float] | None) -> str:
        return " | ".join(f"{us:,.{2 if us < 20 else 0}f}" for us in times) if times else " | "

    print(f"| {name} | {cells(ours)} | {peer} | {cells(theirs)} |", flush=True)


def main() -> None:
    print("| interface | small µs | large µs | peer | small µs | large µs |")
    print("|---|---:|---:|---|---:|---:|")
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["HIER_CACHE_DIR"] = Path(name), name
        (folder / "add.hd").write_text(SOURCE)
        (bare, floor), *rows = from_c(folder)
        for row in rows:
            show(*row, bare, floor)
        for pair in zip(*map(from_python, SIZES)):
            ours, theirs = zip(*(microseconds([each[1], each[3]]) for each in pair))
            show(pair[0][0], list(ours), pair[0][2], list(theirs))
        for small, large in zip(*(list(from_the_command_line(size, folder)) for size in SIZES)):
            show(small[0], [small[1], large[1]])


if __name__ == "__main__":
    main()
