"""Compares what --explain predicts for the steps in examples/tiling with Nsight Compute's counters.

    python3 bench/counters.py [--times]

It needs a GPU, ncu, and permission to read the counters. Sectors are compared as totals for the
launch. Bank conflicts are compared as shared memory's passes over the fewest that would do, so 1
means none. It exits with 1 if any prediction is off by more than a tenth.
"""

from __future__ import annotations

import argparse
import csv
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 0.1

# Counting passes means instrumenting the kernel, which is slow, so it gets smaller sizes.
COUNTED = {"matmul": "M=2048 K=128 N=2048", "transpose": "M=2048 N=2048"}
TIMED = {"matmul": "M=4096 K=4096 N=4096", "transpose": "M=4096 N=4096"}

LOADS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
STORES = "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum"
# The hardware's own count of conflicts includes stalls that have nothing to do with addresses.
PASSES, LEAST_PASSES = "memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal"


def command(hierc: str, step: Path, sizes: dict[str, str], action: str) -> list[str]:
    definitions = [f"-D{size}" for size in sizes[step.stem.split("_")[0]].split()]
    return [hierc, str(step), *definitions, *action.split()]


def output(words: list[str]) -> str:
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{shlex.join(words)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def predict(launches: list[Any]) -> dict[str, float]:
    def total(space: str, kinds: str, member: str) -> float:
        return float(
            sum(
                access["requests"] * access[member]
                for launch in launches
                for access in launch["accesses"]
                if access["space"] == space and access["kind"] in kinds.split()
            )
        )

    least = total("shared", "load store", "least_passes_per_request")
    return {
        "sectors loaded": total("global", "load", "sectors_per_request"),
        "sectors stored": total("global", "store", "sectors_per_request"),
        "bank passes": total("shared", "load store", "passes_per_request") / least if least else 1,
    }


def count(runs: list[list[str]]) -> list[dict[str, float]]:
    """Profiles the runs in turn under one ncu, which is slow to start."""
    metrics = [LOADS, STORES, PASSES, LEAST_PASSES]
    script = " && ".join(f"{shlex.join(run)} > /dev/null" for run in runs)
    options = "--csv --page raw --print-units base --clock-control none --target-processes all"
    text = output(["ncu", *options.split(), "--metrics", ",".join(metrics), "sh", "-c", script])
    totals: dict[str, dict[str, float]] = {}
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        if row["Process ID"]:
            run = totals.setdefault(row["Process ID"], dict.fromkeys(metrics, 0.0))
            for metric in metrics:
                run[metric] += float(row[metric].replace(",", ""))
    if len(totals) != len(runs):
        sys.exit(f"ncu reported on {len(totals)} of {len(runs)} runs:\n{text[-2000:]}")
    return [
        {
            "sectors loaded": run[LOADS],
            "sectors stored": run[STORES],
            "bank passes": run[PASSES] / run[LEAST_PASSES] if run[LEAST_PASSES] else 1,
        }
        for run in totals.values()
    ]


def compare(hierc: str, steps: list[Path]) -> bool:
    explains = [command(hierc, step, COUNTED, "--explain --json --arch native") for step in steps]
    with ThreadPoolExecutor() as pool:
        explanations = list(pool.map(output, explains))
    counts = count([command(hierc, step, COUNTED, "--run --device gpu") for step in steps])
    print(f"{'step':24}{'figure':16}{'predicted':>14}{'counted':>14}{'error':>8}")
    worst = 0.0
    for step, explained, counted in zip(steps, explanations, counts):
        for figure, predicted in predict(json.loads(explained)["launches"]).items():
            error = predicted / counted[figure] - 1
            worst = max(worst, abs(error))
            both = "".join(f"{round(value, 3):14.10g}" for value in (predicted, counted[figure]))
            print(f"{step.stem:24}{figure:16}{both}{error:8.1%}")
    return worst <= TOLERANCE


def print_times(hierc: str, steps: list[Path]) -> None:
    print(f"{'step':24}{'ms':>10}{'GB/s':>8}{'GFLOP/s':>9}  result")
    for step in steps:
        best = json.loads(output(command(hierc, step, TIMED, "--bench --json")))["candidates"][0]
        print(
            f"{step.stem:24}{best['seconds'] * 1e3:10.4f}{best['bytes_per_second'] / 1e9:8.0f}"
            f"{best['flops_per_second'] / 1e9:9.0f}  {best['result']}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares --explain with ncu's counters.")
    parser.add_argument("--hierc", default=str(ROOT / "build/hierc"))
    parser.add_argument("--times", action="store_true", help="time the steps instead")
    parser.add_argument("names", nargs="*", help="only the steps whose names hold one of these")
    options = parser.parse_args()
    steps = [
        step
        for step in sorted((ROOT / "examples/tiling").glob("*.hd"))
        if step.stem.split("_")[0] in TIMED
        and any(name in step.stem for name in options.names or [""])
    ]
    if options.times:
        print_times(options.hierc, steps)
    elif not compare(options.hierc, steps):
        sys.exit(1)


if __name__ == "__main__":
    main()
