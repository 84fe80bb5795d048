"""Scores the tilings that the planner chooses for maps, reductions and scans against others timed.

tilings.tsv has times from an H100, for rows of the benchmark and for the programs of tilings/. A
row's first entry is a schedule of all of those, and each later one replaces one line of that. The
cost model's constants for them are fitted to this table. A name may change sizes, as
"softmax:R=64,C=4096" does, and may end in " open" to leave them open.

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
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

import snapshot  # It puts hierrt on the path.

# isort: split
import cases
import hierrt
from stopwatch import Stopwatch

TILED = re.compile(r"skeleton\((map|reduce|scan)\)")
OPEN = " open"
THREADS = 2  # That compile, in each process.
TURN = 12  # The entries of a row that are timed together.


@dataclass(frozen=True)
class Entry:
    name: str
    case: cases.Case
    change: str
    us: float

    @property
    def is_open(self) -> bool:
        return self.name.endswith(OPEN)


def statement_of(line: str) -> str:
    return line.partition(":")[0]


def tiling_of(line: str) -> list[str]:
    knobs = "block|thread" + (
        "" if "skeleton(map)" in line else "|split|cluster|shared|carry|vector"
    )
    return [statement_of(line), *re.findall(rf"(?:{knobs})\(.*?\)", line)]


def read(table: Path) -> list[list[Entry]]:
    """The entries of each row."""
    entries = list(csv.DictReader(table.read_text().splitlines(), delimiter="\t"))
    names = list({each["name"].removesuffix(OPEN) for each in entries})
    known = {case.name: case for case in cases.select(names, [*cases.load(), *cases.tilings()])}
    rows: dict[str, list[Entry]] = {}
    for each in entries:
        entry = Entry(
            each["name"],
            known[each["name"].removesuffix(OPEN)],
            each["schedule"],
            float(each["us"]),
        )
        rows.setdefault(each["name"], []).append(entry)
    return list(rows.values())


def chosen_lines(hierc: Path, entry: Entry) -> list[str]:
    schedule = snapshot.ask(hierc, entry.case, entry.is_open, "--emit", "schedule")
    return [line.strip() for line in schedule.splitlines() if TILED.search(line)]


def find(row: list[Entry], line: str) -> Entry | None:
    wanted = tiling_of(line)
    return next((e for e in row if wanted in map(tiling_of, e.change.split("; "))), None)


# ---- Scoring ----


def score(options: argparse.Namespace) -> None:
    """Each choice's time, over that of the row's first entry and over that of its fastest rival."""
    ratios, untimed = [], 0
    for row in read(options.table):
        for line in chosen_lines(options.hierc, row[0]):
            rivals = [
                each.us for each in row[1:] if statement_of(each.change) == statement_of(line)
            ]
            name = f"{row[0].name} {statement_of(line)}"
            if rivals and (entry := find(row, line)):
                ratios.append((entry.us / row[0].us, entry.us / min(row[0].us, *rivals)))
                print(f"{name}: {ratios[-1][0]:.3f} of the first, {ratios[-1][1]:.3f} of the best")
            elif rivals:
                untimed += 1
                print(f"{name}: not timed")
    first, best = map(statistics.geometric_mean, zip(*ratios))
    print(f"{len(ratios)} timed: {first:.3f} of the first, {best:.3f} of the best; {untimed} not")


# ---- Timing ----


def compile_entry(row: list[Entry], entry: Entry) -> hierrt.Kernel:
    lines = row[0].change.split("; ") + entry.change.split("; ")
    schedule = "\n".join({statement_of(line): line for line in lines}.values())
    case = entry.case
    return hierrt.compile(
        case.source,
        define={} if entry.is_open else case.sizes,
        schedule=schedule or None,
        device="gpu",
        fp32=case.fp32,
    )


def alone(table: Path) -> TextIO:
    """Only one process has the GPU and the table, until it closes this."""
    out = table.open("a")
    fcntl.flock(out, fcntl.LOCK_EX)
    return out


def time_turn(watch: Stopwatch, row: list[Entry], first: int, table: Path) -> None:
    def prepare(entry: Entry) -> tuple[Entry, hierrt.Kernel, Any] | None:
        try:
            kernel = compile_entry(row, entry)
            return entry, kernel, watch.prepare(kernel)
        except hierrt.Error as error:
            print(f"{entry.name} {entry.change}: {error}".splitlines()[0], file=sys.stderr)
            return None

    with alone(table):
        watch.load(row[0].case)
    with ThreadPoolExecutor(THREADS) as threads:
        prepared = list(filter(None, threads.map(prepare, row[first : first + TURN])))
    with alone(table) as out:
        for entry, _, call in prepared:
            out.write(f"{entry.name}\t{entry.change}\t{watch.microseconds(call):.1f}\n")


def time_rows(rows: list[list[Entry]], taken: Any, deadline: float, table: Path) -> None:
    """The rows take turns, so that each has its first entries timed if time runs out."""
    watch = Stopwatch()
    starts = range(0, max(map(len, rows)), TURN)
    turns = [(row, first) for first in starts for row in rows if first < len(row)]
    while time.time() < deadline:
        with taken.get_lock():
            place, taken.value = taken.value, taken.value + 1
        if place >= len(turns):
            return
        row, first = turns[place]
        time_turn(watch, row, first, table)


def time_all(options: argparse.Namespace) -> None:
    deadline = time.time() + options.seconds
    rows = read(options.table)
    for row in [] if options.only_table else rows:
        lines = chosen_lines(options.hierc, row[0])
        row[1:1] = [replace(row[0], change=line) for line in lines if not find(row, line)]
    options.timed.write_text("name\tschedule\tus\n")
    context = multiprocessing.get_context("fork")
    shared = (rows, context.Value("i"), deadline, options.timed)
    workers = [context.Process(target=time_rows, args=shared) for _ in range(options.jobs)]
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
    add("--jobs", type=int, default=8, help="processes")
    add("--only-table", action="store_true", help="do not add today's choices")
    options = parser.parse_args()
    (score if options.action == "score" else time_all)(options)


if __name__ == "__main__":
    main()
