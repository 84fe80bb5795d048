"""Scores the tilings that the planner chooses for maps against others that were timed.

tilings.tsv has times from an H100, for rows of the benchmark and for the programs of tilings/. A
row's first entry is a schedule of all its maps, and each later one replaces one line of that. The
cost model's constants for maps are fitted to this table.

examples:
  python3 bench/tilings.py score
  python3 bench/tilings.py time bench/tilings.tsv /tmp/timed.tsv --seconds 300
"""

from __future__ import annotations

import argparse
import csv
import fcntl
import multiprocessing
import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import snapshot  # It puts hierrt on the path.

# isort: split
import cases
import hierrt

PROCESSES, THREADS = 4, 4
BATCHES, BATCH_US, MOST_CALLS = 3, 250, 6


@dataclass(frozen=True)
class Entry:
    case: cases.Case
    change: str
    us: float


def statement_of(line: str) -> str:
    return line.partition(":")[0]


def tiling_of(line: str) -> list[str]:
    return [statement_of(line), *re.findall(r"(?:block|thread)\(.*?\)", line)]


def read(table: Path) -> list[list[Entry]]:
    """The entries of each row."""
    known = {case.name: case for case in chain(cases.load(), cases.tilings())}
    rows: dict[str, list[Entry]] = {}
    for each in csv.DictReader(table.read_text().splitlines(), delimiter="\t"):
        entry = Entry(known[each["name"]], each["schedule"], float(each["us"]))
        rows.setdefault(each["name"], []).append(entry)
    return list(rows.values())


def chosen_lines(hierc: Path, case: cases.Case) -> list[str]:
    schedule = snapshot.ask(hierc, case, False, "--emit", "schedule")
    return [line.strip() for line in schedule.splitlines() if "skeleton(map)" in line]


def find(row: list[Entry], line: str) -> Entry | None:
    wanted = tiling_of(line)
    return next((e for e in row if wanted in map(tiling_of, e.change.split("; "))), None)


# ---- Scoring ----


def score(options: argparse.Namespace) -> None:
    """Each choice's time, over that of the row's first entry and over that of its fastest rival."""
    ratios, untimed = [], 0
    for row in read(options.table):
        for line in chosen_lines(options.hierc, row[0].case):
            rivals = [
                each.us for each in row[1:] if statement_of(each.change) == statement_of(line)
            ]
            name = f"{row[0].case.name} {statement_of(line)}"
            if rivals and (entry := find(row, line)):
                ratios.append((entry.us / row[0].us, entry.us / min(row[0].us, *rivals)))
                print(f"{name}: {ratios[-1][0]:.3f} of the first, {ratios[-1][1]:.3f} of the best")
            elif rivals:
                untimed += 1
                print(f"{name}: not timed")
    first, best = map(statistics.geometric_mean, zip(*ratios))
    print(
        f"{len(ratios)} maps: {first:.3f} of the first, {best:.3f} of the best; {untimed} not timed"
    )


# ---- Timing ----


def prepare(row: list[Entry], entry: Entry, arrays: dict[str, Any]) -> Any:
    lines = row[0].change.split("; ") + entry.change.split("; ")
    schedule = "\n".join({statement_of(line): line for line in lines}.values())
    case = entry.case
    kernel = hierrt.compile(
        case.source, define=case.sizes, schedule=schedule, device="gpu", disk_cache=False
    )
    return kernel.prepare(**arrays, **case.scalars)


def microseconds(call: Any, count: int) -> float:
    """The GPU is kept waiting while the calls are queued, so that Python's time does not count."""
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(50_000 * (count + 2))
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / count


def arrays_of(case: cases.Case) -> dict[str, Any]:
    import data
    import problems

    written = {a.name: data.empty(a, "cuda").zero_() for a in case.arrays("inout", "output")}
    return written | problems.of(case).inputs("cuda")


def compile_until(row: list[Entry], arrays: dict[str, Any], deadline: float) -> list[Any]:
    """A call for each entry, or None if it is refused or there is no time for it."""

    def compile_one(entry: Entry) -> Any:
        try:
            return (
                prepare(row, entry, arrays) if entry is row[0] or time.time() < deadline else None
            )
        except hierrt.Error as error:
            print(f"{entry.case.name} {entry.change}: {error}".splitlines()[0], file=sys.stderr)
            return None

    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(compile_one, row))


def time_row(row: list[Entry], deadline: float, table: Path) -> None:
    calls = compile_until(row, arrays_of(row[0].case), deadline)
    with table.open("a") as out:
        fcntl.flock(out, fcntl.LOCK_EX)  # Only one process times at once.
        for entry, call in zip(row, calls):
            if call is None:
                continue
            count = max(1, min(MOST_CALLS, round(BATCH_US / microseconds(call, 1))))
            us = min(microseconds(call, count) for _ in range(BATCHES))
            out.write(f"{entry.case.name}\t{entry.change}\t{us:.1f}\n")


def time_rows(rows: list[list[Entry]], taken: Any, deadline: float, table: Path) -> None:
    """Takes rows until none is left. Each gets its share of the time that remains."""
    while True:
        with taken.get_lock():
            place, taken.value = taken.value, taken.value + 1
        if place >= len(rows):
            return
        share = PROCESSES * len(rows[place]) / sum(map(len, rows[place:]))
        now = time.time()
        print(f"{rows[place][0].case.name}, with {deadline - now:.1f} s left", file=sys.stderr)
        time_row(rows[place], now + (deadline - now) * min(share, 1), table)


def time_all(options: argparse.Namespace) -> None:
    deadline = time.time() + options.seconds
    import problems  # noqa: F401  It loads PyTorch once, for all of the processes.

    rows = read(options.table)
    for row in rows:
        lines = chosen_lines(options.hierc, row[0].case)
        row[1:1] = [Entry(row[0].case, line, 0) for line in lines if not find(row, line)]
    options.timed.write_text("name\tschedule\tus\n")
    context = multiprocessing.get_context("fork")
    shared = (rows, context.Value("i"), deadline, options.timed)
    workers = [context.Process(target=time_rows, args=shared) for _ in range(PROCESSES)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--hierc", type=Path, default=cases.HERE.parent / "build" / "hierc")
    actions = parser.add_subparsers(required=True, dest="action")
    add = actions.add_parser("score", help="needs no GPU").add_argument
    add("table", type=Path, nargs="?", default=cases.HERE / "tilings.tsv")
    add = actions.add_parser("time", help="time the table again, with today's choices").add_argument
    add("table", type=Path)
    add("timed", type=Path)
    add("--seconds", type=float, default=600, help="to compile for; the rest is left out")
    options = parser.parse_args()
    (score if options.action == "score" else time_all)(options)


if __name__ == "__main__":
    main()
