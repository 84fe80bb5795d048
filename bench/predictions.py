"""Scores the times that --explain predicts against those measured on an H100. It needs no GPU.

measured.tsv has each row's time, and a digest of the schedule that was timed. A row whose schedule
has changed since then is not scored. The model's constants may be fitted to the core and to half of
the field. The other half is held out, and only its score is shown.

examples:
  python3 bench/predictions.py
  python3 bench/predictions.py --misses
"""

from __future__ import annotations

import argparse
import csv
import json
import statistics
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

import snapshot  # It puts hierrt on the path.

# isort: split
import cases

TOLERANCE = 0.25
CORE, FITTED, HELD_OUT = "core", "field, fitted", "field, held out"


@dataclass(frozen=True)
class Row:
    name: str
    part: str
    measured_us: float
    predicted_us: float
    is_current: bool

    @property
    def error(self) -> float:
        return abs(self.predicted_us / self.measured_us - 1)


def digest(schedule: str) -> str:
    return f"{zlib.crc32(schedule.encode()):08x}"


def part_of(case: cases.Case) -> str:
    if not case.group:
        return CORE
    return HELD_OUT if zlib.crc32(case.name.encode()) % 2 else FITTED


def predict(hierc: Path, case: cases.Case, measured: dict[str, str]) -> Row:
    (kernel,) = json.loads(snapshot.ask(hierc, case, False, "--explain", "--json"))["kernels"]
    return Row(
        case.name,
        part_of(case),
        float(measured["us"]),
        kernel["predicted_seconds"] * 1e6,
        digest(kernel["schedule"]) == measured["schedule"],
    )


def summary(part: str, rows: list[Row]) -> str:
    errors = [row.error for row in rows if row.is_current]
    if not errors:
        return f"{part}: every schedule has changed"
    close = sum(error <= TOLERANCE for error in errors)
    return (
        f"{part}: {close} of {len(errors)} within {TOLERANCE:.0%} ({close / len(errors):.0%}), "
        f"median error {statistics.median(errors):.0%}; {len(rows) - len(errors)} not scored"
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--hierc", type=Path, default=cases.HERE.parent / "build" / "hierc")
    parser.add_argument("--misses", action="store_true", help="list those that are not held out")
    options = parser.parse_args()
    table = csv.DictReader((cases.HERE / "measured.tsv").read_text().splitlines(), delimiter="\t")
    known = {case.name: case for case in cases.load()}
    rows = [predict(options.hierc, known[each["name"]], each) for each in table]
    for row in rows:
        if options.misses and row.part != HELD_OUT and row.is_current and row.error > TOLERANCE:
            print(f"{row.name}: {row.predicted_us:.1f} us predicted, {row.measured_us} measured")
    for part in (CORE, FITTED, HELD_OUT):
        print(summary(part, [row for row in rows if row.part == part]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
