"""Turns results into JSON, Markdown tables and a chart.

usage: python3 bench/report.py RESULTS.json [CHART.svg]    prints the tables of an earlier run
"""

from __future__ import annotations

import json
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import chart

# A row as the JSON holds it: name, suite, sizes, target, floor_us, and under "results" each entry's
# label with its us, error and failure. A peer's time taken from an earlier run is "recorded".
Row = dict[str, Any]
PEER_TITLES = {"eager": "eager", "inductor": "torch.compile", "xla": "XLA"}
CHARTED_SUITES = ("memory", "contractions", "attentions")


def best_peer(row: Row) -> float | None:
    times = (row["results"].get(peer, {}).get("us") for peer in PEER_TITLES)
    return min(filter(None, times), default=None)


def ours(row: Row) -> dict[str, Any]:
    return {label: result for label, result in row["results"].items() if label not in PEER_TITLES}


def markdown(rows: list[Row]) -> str:
    suites = dict.fromkeys(row["suite"] for row in rows)
    return "\n".join(_suite(name, [r for r in rows if r["suite"] == name]) for name in suites)


def _suite(name: str, rows: list[Row]) -> str:
    peers = [peer for peer in PEER_TITLES if any(peer in row["results"] for row in rows)]
    titles = ["program", "hierc µs", *(PEER_TITLES[peer] for peer in peers)]
    lines = [[*titles, "speed", "target", "of floor"]]
    for row in rows:
        lines += [_line(row, label, peers) for label in ours(row)]
    kept = [column for column in zip(*lines) if any(column[1:])]
    return "\n".join([f"### {name}", "", *_aligned(kept), "", _summary(rows), *_notes(rows), ""])


def _line(row: Row, label: str, peers: list[str]) -> list[str]:
    us, target = row["results"][label]["us"], row["target"]
    speed, share = _ratio(best_peer(row), us), _ratio(row["floor_us"], us)
    return [
        row["name"] + label.removeprefix("hierc"),
        *(_time(row["results"].get(who)) for who in (label, *peers)),
        f"{speed:.2f}" if speed else "",
        f"{target:g} {'met' if speed >= target else 'MISSED'}" if speed and target else "",
        f"{share:.0%}" if share else "",
    ]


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


def _mean(ratios: Iterable[float | None]) -> float | None:
    known = [ratio for ratio in ratios if ratio]
    return statistics.geometric_mean(known) if known else None


def _summary(rows: list[Row]) -> str:
    speeds = [_ratio(best_peer(row), _first_us(row)) for row in rows]
    sentences = []
    if speed := _mean(speeds):
        sentences.append(f"Geometric mean: {speed:.2f} times the best peer's speed.")
    if over := _mean(_ratio(_first_us(row), row["floor_us"]) for row in rows):
        sentences.append(f"Time over the floor: {over:.2f}.")
    judged = [(s or 0) >= r["target"] for s, r in zip(speeds, rows) if r["target"] and best_peer(r)]
    if judged:
        sentences.append(f"Targets met: {sum(judged)} of {len(judged)}.")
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
        speeds = {row["name"]: _ratio(best_peer(row), _first_us(row)) for row in charted}
        Path(sys.argv[2]).write_text(chart.svg({name: s for name, s in speeds.items() if s}))


if __name__ == "__main__":
    main()
