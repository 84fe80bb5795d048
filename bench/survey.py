"""Times the programs of survey.hd with open sizes against fixed ones. It needs a GPU and PyTorch.

usage: python3 bench/survey.py [PATTERN...]
"""

from __future__ import annotations

import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

sys.path.insert(1, str(Path(__file__).resolve().parent.parent / "python"))

import cases
import data
import hierrt
import timing
import torch

BATCH_US = 8000
ALLOWED_LOSS = 0.1


def compiled(case: cases.Case) -> list[Any]:
    """The kernels for fixed and for open sizes. Preparing a call makes their machine code."""
    kernels = [hierrt.compile(case.source, define=each, device="gpu") for each in (case.sizes, {})]
    prepared(case, kernels, [data.empty(array, "cuda") for array in case.arrays("input")])
    return kernels


def prepared(case: cases.Case, kernels: list[Any], inputs: list[Any]) -> list[Any]:
    return [
        kernel.prepare(
            *inputs, **{a.name: data.poisoned(a, "cuda") for a in case.arrays("output")}, **sizes
        )
        for kernel, sizes in zip(kernels, ({}, case.sizes))
    ]


def measure(case: cases.Case, kernels: list[Any]) -> tuple[float, float]:
    """The time with fixed sizes, and the ratio of the other to it. The two must agree."""
    calls = prepared(case, kernels, data.inputs(case, "cuda"))
    expected, results = (data.as_outputs(call()) for call in calls)
    error, agree = data.compare(case, results, expected)
    if not agree:
        raise ValueError(f"the results differ by {error:.2g}")
    fixed, left_open = (
        timing.Runner(call, lambda _: torch.cuda.synchronize(), True) for call in calls
    )
    return timing.microseconds(fixed, BATCH_US), timing.ratio(left_open, fixed, BATCH_US)


def main() -> None:
    patterns = sys.argv[1:] or ["*"]
    chosen = [c for c in cases.survey() if any(fnmatchcase(c.formula, p) for p in patterns)]
    if not chosen:
        sys.exit(__doc__)
    with ThreadPoolExecutor() as threads:
        kernels = list(threads.map(compiled, chosen))
    ratios = []
    for case, pair in zip(chosen, kernels):
        try:
            us, ratio = measure(case, pair)
        except ValueError as error:
            print(f"{case.name:56}{error}", flush=True)
            continue
        ratios.append(ratio)
        print(f"{case.name:56}{us:8.1f} µs fixed {ratio - 1:+7.1%} open", flush=True)
    if len(ratios) < len(chosen):
        sys.exit(f"{len(chosen) - len(ratios)} of {len(chosen)} calls got no time.")
    misses = sum(ratio > 1 + ALLOWED_LOSS for ratio in ratios)
    print(
        f"Geometric mean: {statistics.geometric_mean(ratios) - 1:+.1%}. "
        f"{misses} of {len(ratios)} lose more than {ALLOWED_LOSS:.0%}."
    )


if __name__ == "__main__":
    main()
