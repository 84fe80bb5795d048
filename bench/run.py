"""Times hierc beside eager PyTorch, torch.compile and XLA, and checks its results.

Run `make` first. docs/performance.md describes the method.

examples:
  python3 bench/run.py core --json results.json
  python3 bench/run.py field --peers eager,inductor,autotune
  python3 bench/run.py planner memory --peers none --baseline ../before --changed
  python3 bench/run.py 'softmax*' softmax:R=1000,C=777 --peers eager --sizes both
  python3 bench/run.py transpose --peers none --schedule transpose 'B: block(i=32|64, j=64)'
"""

from __future__ import annotations

import argparse
import dataclasses
import itertools
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parent.parent / "python"))

import builds
import cases
import report
from entries import Entry, Settings
from workers import Team, WorkerError


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "rows",
        nargs="*",
        default=["all"],
        help="core, field, suites, groups, rows or patterns; ROW:N=8 resizes one",
    )
    add("--list", action="store_true", help="list the rows, and stop")
    add(
        "--peers",
        type=peer_list,
        default="eager,inductor,xla",
        help=f"some of {','.join(cases.PEERS)}; or none (default all but autotune)",
    )
    add("--recorded", type=Path, metavar="JSON", help="an earlier run, for the peers left out")
    add("--sizes", choices=("fixed", "open", "both"), default="fixed", help="as hierc sees them")
    add(
        "--schedule",
        nargs=2,
        action="append",
        default=[],
        metavar=("ROWS", "TEXT"),
        help="also time this schedule, in every combination of its a|b alternatives",
    )
    add("--baseline", type=Path, metavar="FOLDER", help="a built checkout, to time beside this one")
    add(
        "--changed", action="store_true", help="skip rows to which the baseline gives the same CUDA"
    )
    add("--json", type=Path, metavar="FILE", help="write the results, as they come")
    add("--markdown", type=Path, metavar="FILE", help="write the tables")
    add("--jobs", type=int, default=os.cpu_count(), help="processes that compile at once")
    add("--batch-ms", type=float, default=8, help="the length of a timed batch (default 8)")
    add("--limit", type=float, default=120, help="seconds that one step may take (default 120)")
    add("--smoke", action="store_true", help="tiny sizes on the CPU, checking the peers too")
    return parser


def peer_list(text: str) -> tuple[str, ...]:
    peers = () if text == "none" else tuple(text.split(","))
    if not set(peers) <= set(cases.PEERS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(cases.PEERS)}, or none")
    return peers


def combinations(schedule: str) -> Iterator[str]:
    pieces = re.split(r"(\w+(?:\s*\|\s*\w+)+)", schedule)
    choices = [[choice.strip() for choice in p.split("|")] if "|" in p else [p] for p in pieces]
    return map("".join, itertools.product(*choices))


def entries_of(case: cases.Case, options: argparse.Namespace) -> list[Entry]:
    schedules: list[str | None] = [None]
    for pattern, text in options.schedule:
        if fnmatchcase(case.name, pattern):
            schedules += combinations(text)
    openness = {"fixed": [False], "open": [True], "both": [False, True]}[options.sizes]
    ours = [Entry(case, "hierc", is_open, text) for text in schedules for is_open in openness]
    if options.baseline:
        ours.insert(1, dataclasses.replace(ours[0], baseline=options.baseline))
    return [Entry(case, peer) for peer in case.peers if is_chosen(peer, options)] + ours


def is_chosen(peer: str, options: argparse.Namespace) -> bool:
    """A row's library calls go with eager PyTorch, but only on a GPU."""
    if peer in cases.PEERS:
        return peer in options.peers
    return "eager" in options.peers and not options.smoke


def changed(chosen: list[cases.Case], options: argparse.Namespace) -> list[cases.Case]:
    is_open = options.sizes == "open"
    return [case for case in chosen if builds.differ(case, is_open, options.baseline)]


def empty_rows(chosen: list[cases.Case], recorded: Path | None) -> dict[str, report.Row]:
    earlier = json.loads(recorded.read_text())["rows"] if recorded else []
    peer_results = {
        row["name"]: {
            peer: {**result, "recorded": True}
            for peer, result in row["results"].items()
            if report.is_peer(peer) and result["us"]
        }
        for row in earlier
    }
    return {
        case.name: {
            "name": case.name,
            "suite": case.suite,
            "group": case.group,
            "sizes": case.sizes,
            "floor_us": case.floor_us(),
            "results": peer_results.get(case.name, {}),
        }
        for case in chosen
    }


def write_whole(path: Path | None, text: str) -> None:
    if path:
        partial = path.with_name(path.name + ".partial")
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)


def benchmark(
    chosen: list[cases.Case], timed: list[cases.Case], options: argparse.Namespace
) -> list[report.Row]:
    settings = Settings("cpu" if options.smoke else "cuda", options.batch_ms * 1e3, options.smoke)
    rows = empty_rows(chosen, options.recorded)
    for name in rows.keys() - {case.name for case in timed}:
        rows[name]["unchanged"] = True
    team = Team(settings, max(1, options.jobs), options.limit)
    document = {"command": sys.argv[1:], "machine": {}, "rows": list(rows.values())}
    for entry, result in team.run([e for case in timed for e in entries_of(case, options)]):
        rows[entry.case.name]["results"][entry.label] = dataclasses.asdict(result)
        document["machine"] = team.machine
        write_whole(options.json, json.dumps(document) + "\n")
    print(", ".join(f"{name} {value}" for name, value in team.machine.items()), end="\n\n")
    return list(rows.values())


def main() -> int:
    warnings.simplefilter("ignore", SyntaxWarning)  # hierc's advice on the programs.
    parser = make_parser()
    options = parser.parse_intermixed_args()
    try:
        chosen = cases.select(options.rows)
        for pattern, _ in options.schedule:
            if not any(fnmatchcase(case.name, pattern) for case in chosen):
                raise ValueError(f"--schedule names '{pattern}', which is none of the chosen rows")
        if options.changed and not options.baseline:
            raise ValueError("--changed needs a --baseline")
        builds.package(options.baseline)
        if options.smoke:
            chosen = [case.shrunk() for case in chosen]
        timed = changed(chosen, options) if options.changed else chosen
        if options.list:
            for case in timed:
                print(f"{case.suite:13}{case.group or '':10}{case.name}")
            return 0
        if not timed:
            print("The baseline gives every row the same CUDA.")
            return 0
        rows = benchmark(chosen, timed, options)
    except (ValueError, OSError, WorkerError) as error:
        parser.error(str(error))
    tables = report.markdown(rows)
    write_whole(options.markdown, tables)
    print(tables)
    return any(result["failure"] for row in rows for result in report.ours(row).values())


if __name__ == "__main__":
    sys.exit(main())
