#!/usr/bin/env python3
"""Compares random programs on a GPU with the interpreter. See docs/testing.md.

Each seed is one program with its sizes and data. Workers take seeds one by one, so a CUDA context
serves many programs, and one that crashes or hangs is replaced.
"""

import argparse
import json
import os
import select
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))
# NumPy's own threads would only compete with the workers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

LINES_SHOWN = 12


def parse_options(words):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first seed")
    add("--count", type=int, default=100)
    add("--budget", type=int, default=20000, help="points in a statement, roughly")
    add("--step", help="use one step of programs.py alone, such as attention")
    add("--schedules", action="store_true", help="give each program a random schedule")
    add(
        "--action",
        choices=("check", "interpret", "emit"),
        default="check",
        help="only check compares, and needs a GPU",
    )
    add("--arch", default="native", help="what to plan for; emit needs one")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    add("--timeout", type=float, default=300, help="seconds for one program")
    add("--deadline", type=float, default=float("inf"), help="start no program after these seconds")
    add("--save", type=Path, metavar="FOLDER", help="write failing cases here, for hierc")
    add("--verbose", action="store_true", help="print every program and what came of it")
    add("--worker", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args(words)


def work(options):
    """Answers each seed with two lines: the schedule, and then the outcome."""
    from programs import generate
    from trial import add_schedule, attempt

    for line in sys.stdin:
        case = generate(int(line), options.budget, options.step)
        if options.schedules:
            add_schedule(case, int(line), options.arch)
        print(json.dumps(case.schedule), flush=True)
        print(json.dumps(attempt(case, options.action, options.arch)), flush=True)


class Worker(threading.local):
    process = None

    def start(self, words):
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [sys.executable, __file__, "--worker", *words]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self.log, bufsize=0
        )

    def answer(self, timeout):
        """The next line's value, or None if the worker has died or hangs."""
        if not select.select([self.process.stdout], [], [], timeout)[0]:
            self.log.write(f"no answer in {timeout} s\n".encode())
            return None
        return json.loads(self.process.stdout.readline() or "null")

    def stop(self):
        self.process.kill()
        self.process.communicate()
        status, self.process = self.process.returncode, None
        with self.log:
            self.log.seek(0)
            return (
                f"{self.log.read().decode(errors='replace')}\nthe worker ended with status {status}"
            )

    def try_seed(self, seed, options, words):
        if not self.process:
            self.start(words)
        self.process.stdin.write(f"{seed}\n".encode())
        schedule = self.answer(options.timeout)
        outcome = None if schedule is None else self.answer(options.timeout)
        return schedule or "", *(outcome or ("failed", self.stop()))


def save(case, folder):
    """Returns the options with which hierc checks the same case, if with contiguous arrays."""
    import numpy as np

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "case.hd").write_text(case.source)
    words = [str(folder / "case.hd"), "--check", "--fp32", case.fp32]
    for name, value in {**case.fixed, **case.passed}.items():
        words += ["-D", f"{name}={value}"]
    for array in (array for array in case.arrays if array.role != "output"):
        path = folder / f"{array.name}.npy"
        np.save(path, array.data.view("V2") if array.type == "bf16" else array.data)
        words += ["--in", f"{array.name}={path}"]
    return words + ["--schedule", case.schedule] * bool(case.schedule)


def describe(seed, schedule, outcome, said, options):
    from programs import generate

    case = generate(seed, options.budget, options.step)
    case.schedule = schedule
    again = f"--seed {seed} --count 1 --budget {options.budget} --action {options.action}"
    again += f" --arch {options.arch}" + " --schedules" * options.schedules
    again += f" --step {options.step}" * bool(options.step)
    facts = {
        "fixed": case.fixed,
        "passed": case.passed,
        "layouts": case.layouts,
        "schedule": schedule,
        "fp32": case.fp32,
        "HIER_SWITCH_OFF": case.switched_off,
    }
    lines = [f"{outcome.upper()}: {sys.argv[0]} {again}", case.source.rstrip()]
    lines += [f"# {name}: {fact}" for name, fact in facts.items() if fact]
    if options.save:
        lines.append("hierc " + shlex.join(save(case, options.save / str(seed))))
    said = said.strip().splitlines()
    said = said[-3:] if said and said[0].startswith("Traceback") else said[:LINES_SHOWN]
    return "\n".join([*lines, *said, ""])


def main(words):
    options = parse_options(words)
    if options.worker:
        return work(options)
    worker, tally, start = Worker(), Counter(), time.monotonic()

    def try_seed(seed):
        if time.monotonic() - start > options.deadline:
            return "", "skipped", ""
        return worker.try_seed(seed, options, words)

    seeds = range(options.seed, options.seed + options.count)
    with ThreadPoolExecutor(options.jobs) as pool:
        for seed, (schedule, outcome, said) in zip(seeds, pool.map(try_seed, seeds)):
            tally[outcome] += 1
            if outcome == "failed" or options.verbose:
                print(describe(seed, schedule, outcome, said, options), flush=True)
    if options.schedules:
        print(f"{tally['refused']} of the schedules were refused with a reason, which passes")
    passed = tally["passed"] + tally["refused"]
    print(f"{passed} passed, {tally['failed']} failed, {tally['skipped']} skipped")
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
