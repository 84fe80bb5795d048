#!/usr/bin/env python3
"""Compares random programs on a GPU with the interpreter. See docs/testing.md.

Each seed is one program with its sizes and data. Workers take seeds one by one, so a CUDA context
serves many programs, and one that crashes or hangs is replaced.
"""

import argparse
import json
import os
import re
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
from typing import NamedTuple

sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))
# NumPy's own threads would only compete with the workers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

LINES_SHOWN = 12
SUMMARY_WIDTH = 220
# The part of a report that says most, best first: a sanitizer's, an exception's, a wrong array's.
TELLING = (r".*(ERROR|runtime error): .*", r"^[\w.]+Error: .*", r".* wrong among .*\n.*", r"\S.*")


class Job(NamedTuple):
    seed: int
    path: str = ""  # of paths.py; the search for a seed that takes it then starts at `seed`

    @property
    def name(self):
        return f"{self.seed}-{self.path}" if self.path else str(self.seed)


def parse_options(words):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first seed")
    add("--count", type=int, default=100)
    add("--budget", type=int, default=20000, help="points in a statement, roughly")
    add("--step", help="use one step of programs.py alone, such as attention")
    add(
        "--paths",
        nargs="?",
        const=".",
        metavar="PATTERN",
        help="run COUNT programs on each path of paths.py, or on those that match",
    )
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
    add("--save", type=Path, metavar="FOLDER", help="write each failing case here")
    add("--replay", type=Path, metavar="FOLDER", help="run the cases that --save wrote there")
    add("--verbose", action="store_true", help="print every program and its whole report")
    add("--worker", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args(words)


def case_for(job, options):
    from paths import case_on
    from programs import generate
    from saved import load

    if options.replay:
        return load(options.replay / job.name)
    if job.path:
        return case_on(job.path, job.seed)
    return generate(job.seed, options.budget, options.step)


def prepare(job, options):
    """The seed to run, and its case with the schedule."""
    from paths import search
    from trial import add_schedule, drop_refused_schedule

    if job.path and not options.replay:
        return search(job.path, job.seed, options.arch, options.schedules)
    case = case_for(job, options)
    if options.schedules:
        add_schedule(case, job.seed, options.arch)
    elif options.action != "interpret" and not options.replay:
        drop_refused_schedule(case, options.arch)
    return job.seed, case


def work(options):
    """Answers each job with two lines: the seed with its schedule, and then the outcome."""
    from trial import attempt

    for line in sys.stdin:
        seed, case = prepare(Job(*json.loads(line)), options)
        print(json.dumps([seed, case.schedule]), flush=True)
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

    def try_job(self, job, options, words):
        if not self.process:
            self.start(words)
        self.process.stdin.write(f"{json.dumps(job)}\n".encode())
        prepared = self.answer(options.timeout)
        outcome = prepared and self.answer(options.timeout)
        seed, schedule = prepared or (job.seed, "")
        return Job(seed, job.path), schedule, *(outcome or ("failed", self.stop()))


def reason(said):
    """One line on why a case did not pass."""
    found = (re.search(pattern, said, re.MULTILINE) for pattern in TELLING)
    return next(("; ".join(map(str.strip, each[0].splitlines())) for each in found if each), "")


def repeating(seed, options):
    """The command that runs one seed again."""
    if options.replay:
        return f"{sys.argv[0]} --replay {options.replay} --verbose"
    again = f"{sys.argv[0]} --seed {seed} --count 1 --budget {options.budget}"
    again += (
        f" --action {options.action} --arch {options.arch}" + " --schedules" * options.schedules
    )
    again += " --paths PATH" * bool(options.paths)
    return again + f" --step {options.step}" * bool(options.step)


def details(case, said):
    facts = {
        "fixed": case.fixed,
        "passed": case.passed,
        "layouts": case.layouts,
        "schedule": case.schedule,
        "fp32": case.fp32,
        "HIER_SWITCH_OFF": case.switched_off,
    }
    lines = [case.source.rstrip(), *(f"# {name}: {fact}" for name, fact in facts.items() if fact)]
    said = said.strip().splitlines()
    return lines + (said[-3:] if said and said[0].startswith("Traceback") else said[:LINES_SHOWN])


def report(job, schedule, outcome, said, options):
    from saved import save

    case = case_for(job, options)
    case.schedule = schedule
    print(f"{outcome.upper()} {job.name} ({' '.join(case.traits)}): {reason(said)}"[:SUMMARY_WIDTH])
    lines = details(case, said)
    if options.save and outcome == "failed":
        folder = options.save / job.name
        lines.append("hierc " + shlex.join(save(case, folder)))
        (folder / "report.txt").write_text("\n".join([*lines, ""]))
    if options.verbose or options.count == 1:
        print(*lines, "", sep="\n")
    sys.stdout.flush()


def jobs_of(options):
    if options.replay:
        saved = (path.parent.name.partition("-") for path in options.replay.glob("*/case.json"))
        jobs = sorted(Job(int(seed), path) for seed, _, path in saved)
        return jobs or sys.exit(f"{options.replay} holds no saved case")
    if not options.paths:
        return [Job(options.seed + n) for n in range(options.count)]
    from paths import PATHS, SEEDS_SEARCHED

    names = [name for name in PATHS if re.search(options.paths, name)]
    seeds = [options.seed + n * SEEDS_SEARCHED for n in range(options.count)]
    jobs = [Job(seed, name) for seed in seeds for name in names]
    return jobs or sys.exit(f"no path matches {options.paths}")


def main(words):
    options = parse_options(words)
    if options.worker:
        return work(options)
    worker, tally, start = Worker(), Counter(), time.monotonic()

    def try_job(job):
        if time.monotonic() - start > options.deadline:
            return job, "", "skipped", ""
        return worker.try_job(job, options, words)

    with ThreadPoolExecutor(options.jobs) as pool:
        for job, schedule, outcome, said in pool.map(try_job, jobs_of(options)):
            tally[outcome] += 1
            if outcome == "failed" or options.verbose:
                report(job, schedule, outcome, said, options)
    if tally["failed"] and options.count > 1:
        print(f"To see one in full: {repeating('SEED', options)}")
    if options.schedules:
        print(f"{tally['refused']} of the schedules were refused with a reason, which passes")
    if options.action == "check":
        print(f"{tally['inconclusive']} were inconclusive, which neither passes nor fails")
    passed = tally["passed"] + tally["refused"]
    print(f"{passed} passed, {tally['failed']} failed, {tally['skipped']} skipped")
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
