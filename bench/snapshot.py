"""Records what a hierc makes of the benchmark, and compares two records. It needs no GPU.

A record is a folder with three files for each row, planned for an H100 at the sizes that are timed:
ROW.cu, ROW.schedule, and ROW.json with its launches and scratch. A refused row has ROW.error.

examples:
  python3 bench/snapshot.py take /tmp/before --hierc /tmp/old/build/hierc --sizes both
  python3 bench/snapshot.py take /tmp/after planner 'attention*'
  python3 bench/snapshot.py compare /tmp/before /tmp/after
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parent.parent / "python"))

import cases
from builds import without_comments

KINDS = (".cu", ".schedule", ".json", ".error")


def ask(hierc: Path, case: cases.Case, is_open: bool, *action: str) -> str:
    """What hierc prints for the row. Raises CalledProcessError if it refuses."""
    words = [str(hierc), "-", "--arch", "sm_90", "--fp32", case.fp32]
    for name, size in case.sizes.items():
        words += ["--assume" if is_open else "-D", f"{name}={size}"]
    for name, value in case.scalars.items():
        words += ["-D", f"{name}={value}"]
    if case.schedule and "--schedule" not in action:
        words += ["--schedule", case.schedule]
    # With an NVRTC, --explain would compile every kernel to count its registers.
    environment = {**os.environ, "HIER_NVRTC": os.devnull, "HIER_CACHE_DIR": "off"}
    return subprocess.run(
        [*words, *action],
        input=case.source,
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    ).stdout


def files_of(hierc: Path, case: cases.Case, is_open: bool) -> dict[str, str]:
    try:
        cuda = ask(hierc, case, is_open, "--emit", "cuda")
        report = json.loads(ask(hierc, case, is_open, "--explain", "--json"))
    except subprocess.CalledProcessError as refusal:
        return {".error": f"{refusal.stderr}exit status {refusal.returncode}\n"}
    costs = {"launches": len(report["launches"]), "scratch_bytes": report["scratch_bytes"]}
    schedule = report["kernels"][0]["schedule"]
    return {".cu": cuda, ".schedule": schedule, ".json": json.dumps(costs) + "\n"}


def record(folder: Path, hierc: Path, case: cases.Case, is_open: bool) -> None:
    stem = f"{case.name}.open" if is_open else case.name
    files = files_of(hierc, case, is_open)
    for kind in KINDS:
        (folder / (stem + kind)).unlink(missing_ok=True)
    for kind, text in files.items():
        (folder / (stem + kind)).write_text(text)
    if ".error" in files:
        print(f"{stem}: {files['.error']}", end="", file=sys.stderr)


def take(options: argparse.Namespace) -> int:
    chosen = cases.select(options.rows or ["all"])
    openness = {"fixed": [False], "open": [True], "both": [False, True]}[options.sizes]
    options.folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as threads:
        jobs = [
            threads.submit(record, options.folder, options.hierc, case, is_open)
            for case in chosen
            for is_open in openness
        ]
    for job in jobs:
        job.result()
    return 0


def read(folder: Path) -> dict[str, dict[str, str]]:
    rows: dict[str, dict[str, str]] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix in KINDS:
            rows.setdefault(path.stem, {})[path.suffix] = path.read_text()
    return rows


def changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    if ".error" in after:
        return [] if before == after else [f"REFUSED: {after['.error'].splitlines()[0]}"]
    if ".error" in before:
        return ["no longer refused"]
    old, new = json.loads(before[".json"]), json.loads(after[".json"])
    found = [f"{name} {old[name]:,} -> {new[name]:,}" for name in old if old[name] != new[name]]
    if before[".schedule"] != after[".schedule"]:
        found.append("schedule")
    if without_comments(before[".cu"]) != without_comments(after[".cu"]):
        found.append("CUDA")
    return found


def compare(options: argparse.Namespace) -> int:
    before, after = read(options.before), read(options.after)
    common = [name for name in after if name in before]
    if not common:
        raise ValueError("the two folders have no row in common")
    changed = {name: found for name in common if (found := changes(before[name], after[name]))}
    for name, found in changed.items():
        print(f"{name}: {', '.join(found)}")
    print(f"{len(changed)} of the {len(common)} rows in both folders changed.")
    return bool(changed)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    actions = parser.add_subparsers(required=True, dest="action")
    add = actions.add_parser("take", help="write a record").add_argument
    add("folder", type=Path)
    add("rows", nargs="*", help="core, field, suites, groups, rows or patterns (default all)")
    add("--hierc", type=Path, default=cases.HERE.parent / "build" / "hierc")
    add("--sizes", choices=("fixed", "open", "both"), default="fixed")
    add("--jobs", type=int, default=os.cpu_count())
    add = actions.add_parser("compare", help="list the changes; exits 1 if any").add_argument
    add("before", type=Path)
    add("after", type=Path)
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    try:
        return take(options) if options.action == "take" else compare(options)
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
