"""Turns results into JSON, Markdown tables and a chart.

usage: python3 bench/report.py RESULTS.json [CHART.svg]    prints the tables of an earlier run
"""

from __future__ import annotations

import json
import math
import statistics
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import chart

# These suites' rows repeat others, and are named after those. They count in no mean.
REPEATS = ("composed", "derived")

# A row as the JSON holds it: name, suite, group, sizes, floor_us, and under "results" each
# entry's label with its us, error, failure and noise. A peer's time taken from an earlier run is
# "recorded". A row that was skipped, because the baseline gives it the same CUDA, is "unchanged".
Row = dict[str, Any]
PEER_TITLES = {
    "eager": "eager",
    "calls": "library",  # The fastest of a row's further library calls.
    "inductor": "torch.compile",
    "autotune": "max-autotune",
    "xla": "XLA",
}
CHARTED_SUITES = ("memory", "contractions", "attentions")

# How many rows a summary names, of those that changed most.
MOST_NAMED = 8


def is_peer(label: str) -> bool:
    return not label.startswith("hierc")


def peers(row: Row) -> dict[str, Any]:
    """The results under each of PEER_TITLES."""
    found = {label: result for label, result in row["results"].items() if is_peer(label)}
    if calls := [found.pop(label) for label in list(found) if label not in PEER_TITLES]:
        found["calls"] = min(calls, key=lambda result: result["us"] or math.inf)
    return found


def best_peer(row: Row) -> float | None:
    return min(filter(None, (result["us"] for result in peers(row).values())), default=None)


def ours(row: Row) -> dict[str, Any]:
    return {label: result for label, result in row["results"].items() if not is_peer(label)}


def markdown(rows: list[Row]) -> str:
    """A table for each suite, and then the summaries."""
    timed = [row for row in rows if ours(row)]
    sections = [_suite(name, members) for name, members in _split(timed, "suite").items()]
    return "\n".join([*sections, *_field(timed), *_open_sizes(timed), *_baseline(rows)])


def _split(rows: list[Row], key: str) -> dict[str, list[Row]]:
    names = dict.fromkeys(filter(None, (row.get(key) for row in rows)))
    return {name: [row for row in rows if row.get(key) == name] for name in names}


def _sets(rows: list[Row]) -> dict[str, list[Row]]:
    """The suites, the field's groups, and the core and the field as wholes."""
    counted = [row for row in rows if row["suite"] not in REPEATS]
    core, field = ([r for r in counted if bool(r.get("group")) == each] for each in (False, True))
    sets = {**_split(rows, "suite"), **_split(counted, "group"), "core": core, "field": field}
    return {name: members for name, members in sets.items() if members}


def _section(title: str, lines: list[list[str]], *after: str) -> str:
    """A table, less its empty columns, and the lines that follow it."""
    kept = [column for column in zip(*lines) if any(column[1:])]
    return "\n".join([f"### {title}", "", *_aligned(kept), "", *after, ""])


def _suite(name: str, rows: list[Row]) -> str:
    shown = [peer for peer in PEER_TITLES if any(peer in peers(row) for row in rows)]
    titles = ["program", "hierc µs", *(PEER_TITLES[peer] for peer in shown)]
    lines = [[*titles, "speed", "of floor", "over the first"]]
    for row in rows:
        lines += [_line(row, label, shown) for label in ours(row)]
    return _section(name, lines, _summary(rows), *_notes(rows))


def _line(row: Row, label: str, shown: list[str]) -> list[str]:
    result = row["results"][label]
    speed, share = _ratio(best_peer(row), result["us"]), _ratio(row["floor_us"], result["us"])
    over, noise = _ratio(result["us"], _first_us(row)), result.get("noise")
    return [
        row["name"] + label.removeprefix("hierc"),
        _time(result),
        *(_time(peers(row).get(peer)) for peer in shown),
        f"{speed:.2f}" if speed else "",
        f"{share:.0%}" if share else "",
        f"{over:.3f} ± {noise:.1%}" if over and noise is not None else "",
    ]


def _field(rows: list[Row]) -> list[str]:
    lines = [["set", "cases", "speed", "worst", "under 0.85", "under 0.5", "no speed"]]
    for name, members in _sets([row for row in rows if row.get("group")]).items():
        if speeds := [speed for row in members if (speed := _speed(row))]:
            counts = (sum(s < 0.85 for s in speeds), sum(s < 0.5 for s in speeds))
            absent = len(members) - len(speeds)
            figures = [f"{_mean(speeds):.2f}", f"{min(speeds):.2g}", *map(str, counts)]
            lines.append([name, str(len(members)), *figures, str(absent or "")])
    return [_section("The field", lines)] if lines[1:] else []


def _open_sizes(rows: list[Row]) -> list[str]:
    def change(row: Row) -> Change | None:
        fixed, left_open = (row["results"].get(label) for label in ("hierc", "hierc open"))
        ratio = _ratio(left_open["us"], fixed["us"]) if fixed and left_open else None
        return Change(ratio, left_open.get("noise"), row["name"]) if ratio else None

    return _comparison("Time with open sizes, over that with fixed ones", rows, change)


def _baseline(rows: list[Row]) -> list[str]:
    def change(row: Row) -> Change | None:
        if row.get("unchanged"):
            return Change(1, None, row["name"])
        old = next((r for label, r in ours(row).items() if label.endswith(" baseline")), None)
        ratio = _ratio(_first_us(row), old["us"]) if old else None
        return Change(ratio, old.get("noise"), row["name"]) if old and ratio else None

    return _comparison("Time over the baseline's", rows, change)


class Change(NamedTuple):
    ratio: float
    noise: float | None  # None for a row that was not timed in turns.
    name: str

    def __str__(self) -> str:
        noise = "" if self.noise is None else f" ± {self.noise:.1%}"
        return f"{self.name} {self.ratio:.3f}{noise}"


def _comparison(title: str, rows: list[Row], change: Callable[[Row], Change | None]) -> list[str]:
    def changes(members: list[Row]) -> list[Change]:
        return sorted(filter(None, map(change, members)), key=lambda each: each.ratio)

    lines = [["set", "rows", "mean", "least", "most"]]
    for name, members in _sets(rows).items():
        if ratios := [each.ratio for each in changes(members)]:
            figures = (statistics.geometric_mean(ratios), ratios[0], ratios[-1])
            lines.append([name, str(len(ratios)), *(f"{figure:.3f}" for figure in figures)])
    ordered = changes(rows)
    longer = [str(each) for each in reversed(ordered) if each.ratio > 1][:MOST_NAMED]
    shorter = [str(each) for each in ordered if each.ratio < 1][:MOST_NAMED]
    ends = {"Longest": longer, "Shortest": shorter}
    notes = [f"- {end}: {', '.join(named)}." for end, named in ends.items() if named]
    if unchanged := sum(row.get("unchanged", False) for row in rows if change(row)):
        notes.append(f"- {unchanged} rows have the same CUDA, and count as 1.")
    return [_section(title, lines, *notes)] if ordered else []


def _ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def _time(result: dict[str, Any] | None) -> str:
    if result is None:
        return "-"
    if result["us"] is None:
        return "FAILED"
    return f"{'~' if result.get('recorded') else ''}{result['us']:.{int(result['us'] < 1000)}f}"


def _aligned(columns: list[tuple[str, ...]]) -> list[str]:
    padded = []
    for number, (title, *cells) in enumerate(columns):
        width = max(map(len, (title, *cells)))
        pad, rule = (str.rjust, "-" * (width - 1) + ":") if number else (str.ljust, "-" * width)
        padded.append([pad(cell, width) for cell in (title, rule, *cells)])
    return ["| " + " | ".join(line) + " |" for line in zip(*padded)]


def _first_us(row: Row) -> float | None:
    """The time with the automatic schedule."""
    return next((result["us"] for result in ours(row).values()), None)


def _speed(row: Row) -> float | None:
    return _ratio(best_peer(row), _first_us(row))


def _mean(ratios: Iterable[float | None]) -> float | None:
    known = [ratio for ratio in ratios if ratio]
    return statistics.geometric_mean(known) if known else None


def _summary(rows: list[Row]) -> str:
    speeds = [_speed(row) for row in rows]
    sentences = []
    if speed := _mean(speeds):
        sentences.append(f"Geometric mean: {speed:.2f} times the best peer's speed.")
    if over := _mean(_ratio(_first_us(row), row["floor_us"]) for row in rows):
        sentences.append(f"Time over the floor: {over:.2f}.")
    if absent := sum(_first_us(row) is None for row in rows):
        sentences.append(f"The means leave out {absent} with no time.")
    return " ".join(sentences)


def _notes(rows: list[Row]) -> list[str]:
    results = [(row["name"], *item) for row in rows for item in row["results"].items()]
    notes = [f"- {name}, {label}: {r['failure']}" for name, label, r in results if r["failure"]]
    if any(result.get("recorded") for _, _, result in results):
        notes.append("- A time marked ~ comes from an earlier run.")
    return ["", *notes] if notes else []


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    rows = json.loads(Path(sys.argv[1]).read_text())["rows"]
    print(markdown(rows))
    if len(sys.argv) == 3:
        charted = [row for row in rows if row["suite"] in CHARTED_SUITES]
        speeds = {row["name"]: _speed(row) for row in charted}
        Path(sys.argv[2]).write_text(chart.svg({name: s for name, s in speeds.items() if s}))


if __name__ == "__main__":
    main()
