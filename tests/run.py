#!/usr/bin/env python3
"""Runs the test suites in parallel, from what `make test` has built. See docs/testing.md."""

import argparse
import os
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from harness import emulator, examples, language, layers, programs
from harness.core import ROOT, Failure, Machine, Skip, Tally

# The slowest tests come first, so that no core idles at the end.
SUITES = {
    "scripts": programs.scripts,
    "runtime": programs.runtime_tests,
    "unit": programs.unit_tests,
    "emulator": emulator.tests,
    "nvrtc": examples.builds,
    "examples": examples.round_trips,
    "language": language.tests,
    "layers": layers.tests,
}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", help="run the tests whose names contain one of these")
    add("--suites", default=",".join(SUITES), help="default: %(default)s")
    add("--ways", default="cpu,jit,launcher", help="of language tests; also memcheck, racecheck")
    add("--device", choices=("emulated", "gpu", "none"), default="emulated")
    add("--why-no-device", default="there is no device")
    add("--build", type=Path, default=Path("build"))
    add("--checked-build", type=Path, help="the instrumented build to prefer")
    add("--thread-build", type=Path, help="the build with ThreadSanitizer")
    add("--every", type=int, default=1, metavar="N", help="run only every Nth test")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    add("--slowest", type=int, default=0, metavar="N", help="list the N slowest tests")
    return parser.parse_args()


def attempt(test):
    """Returns the test's tally and its seconds."""
    start = time.monotonic()
    try:
        tally = test.run() or Tally(passed=1)
    except Skip as skip:
        tally = Tally(skipped=1, reasons=(str(skip),))
    except Failure as failure:
        tally = Tally(failed=1, message=str(failure))
    except Exception:
        tally = Tally(failed=1, message=traceback.format_exc())
    return tally, time.monotonic() - start


def main():
    options = parse_options()
    os.chdir(ROOT)
    total, skipped, timings = Counter(), {}, []
    # On a real GPU, the tests of the emulated device are rightly skipped.
    must_run_all = os.environ.get("CI") == "true" and options.device != "gpu"
    with Machine(options) as machine, ThreadPoolExecutor(options.jobs) as pool:
        found = [test for name in options.suites.split(",") for test in SUITES[name](machine)]
        tests = [test for test in found if any(text in test.name for text in options.only or [""])]
        tests = tests[:: options.every]
        together = [test for test in tests if not test.runs_alone]
        alone = [test for test in tests if test.runs_alone]
        outcomes = chain(pool.map(attempt, together), map(attempt, alone))
        for test, (outcome, seconds) in zip(together + alone, outcomes):
            tally = outcome.without_excuses() if must_run_all else outcome
            total.update(passed=tally.passed, failed=tally.failed, skipped=tally.skipped)
            timings.append((seconds, test.name))
            if tally.failed:
                print(
                    f"FAIL {test.name}: " + tally.message.strip().replace("\n", "\n    "),
                    flush=True,
                )
            elif tally.skipped:
                skipped.setdefault("; ".join(dict.fromkeys(tally.reasons)), []).append(test.name)
    for seconds, name in sorted(timings, reverse=True)[: options.slowest]:
        print(f"{seconds:6.1f} s  {name}")
    for reason, names in skipped.items():
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        print(f"SKIP {', '.join(names[:3])}{more}: {reason}")
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] or not tests else 0


if __name__ == "__main__":
    sys.exit(main())
