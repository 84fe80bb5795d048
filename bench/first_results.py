"""The time from source text to a first result: compiling, and then from the disk cache. The context
is up, NVRTC is loaded, and the arrays are on the GPU. It needs PyTorch.

  python3 bench/first_results.py layers field
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

import cases
import data
import hierrt


def layers(name: str, widths: list[int]) -> cases.Case:
    count = len(widths) - 1
    body = (f"H{n + 1}[b, j] = max(sum[k](H{n}[b, k] * W{n}[j, k]), 0)" for n in range(count))
    weights = (f"W{n}: f32[{widths[n + 1]}, {widths[n]}]" for n in range(count))
    head = f"k(H0: f32[B, {widths[0]}], {', '.join(weights)}) -> (H{count}: f32[B, {widths[-1]}])"
    return cases.Case(name, "layers", f"kernel {head} {{ {' '.join(body)} }}", {"B": 1024}, "")


LAYERS = [
    layers("twelve_layers", [512 + 64 * n for n in range(13)]),
    layers("fifty_identical", [512] * 51),
]


def seconds(case: cases.Case) -> list[float]:
    """The kernel's own time is left out: a prepared call has done all but launch."""
    arrays = {
        each.name: data.empty(each, "cuda") for each in case.arrays("input", "inout", "output")
    }
    found = []
    with tempfile.TemporaryDirectory() as os.environ["HIER_CACHE_DIR"]:
        for _ in range(2):
            start = time.perf_counter()
            kernel = hierrt.compile(
                case.source, define=case.sizes, schedule=case.schedule, **case.fp32_option
            )
            call = kernel.prepare(**arrays, **case.scalars)
            found.append(time.perf_counter() - start)
            del call, kernel
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="+", help="`layers`, or rows as for run.py")
    words = parser.parse_args().rows
    warnings.simplefilter("ignore", SyntaxWarning)
    seconds(layers("warm_up", [8, 8]))
    rows = cases.select([word for word in words if word != "layers"])
    found = []
    for case in LAYERS * ("layers" in words) + rows:
        found.append(seconds(case))
        print(
            f"{case.name:44} {found[-1][0]:6.2f} s, or {1e3 * found[-1][1]:5.1f} ms from the cache",
            flush=True,
        )
    if rows:
        compiled, cached = zip(*found[-len(rows) :])
        print(f"Of {len(rows)} rows: the median is {statistics.median(compiled):.2f} s", end="")
        print(f", the most {max(compiled):.2f} s, and from the cache {1e3 * max(cached):.1f} ms.")


if __name__ == "__main__":
    main()
