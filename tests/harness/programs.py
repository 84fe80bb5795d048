"""Tests that are programs of their own: cmocka's, and scripts named tests/*/*_test.py or .sh."""

import os
import re
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

from .core import ROOT, Failure, Skip, Tally, Test, run

SKIPPED_STATUS = 77
LINES_SHOWN = 40
PASSING = re.compile(r"^\[ +(RUN|OK) +\]| \.\.\. ok$")
SKIPPING = re.compile(r"(?:skipped ['\"]|^SKIP:? )(\w.*?)['\"]?$", re.MULTILINE)


def count(pattern, text):
    return sum(int(number) for number in re.findall(pattern, text, re.MULTILINE))


def judge(done):
    """Reads the closing lines of cmocka, unittest or a script that counts for itself."""
    said = done.stdout + done.stderr
    if done.returncode == SKIPPED_STATUS:
        raise Skip(said.strip().rpartition("\n")[2])
    if done.returncode:
        lines = [line for line in said.splitlines() if not PASSING.search(line)]
        shown = "\n".join(lines[:LINES_SHOWN])
        raise Failure(f"exit status {done.returncode} from {shlex.join(done.args)}\n{shown}")
    by_unittest = count(r"^OK \(.*skipped=(\d+)", said)
    skipped = by_unittest + count(r"^\[ +SKIPPED \] (?:\S+: )?(\d+) test", said)
    skipped += count(r"^\d+ passed, 0 failed, (\d+) skipped$", said)
    passed = count(r"^Ran (\d+) tests? in", said) - by_unittest
    passed += count(r"^\[ +PASSED +\] (\d+) test", said) + count(r"^(\d+) passed, 0 failed", said)
    reasons = tuple(SKIPPING.findall(said))
    return Tally(passed, 0, skipped, reasons=reasons) if passed or skipped else None


def run_program(*words, environment=None):
    return judge(run(*words, status=None, environment=environment))


def environment_for(machine):
    return {
        "HIERC": shlex.join(map(str, [*machine.on_device(), machine.hierc.resolve()])),
        "HIER_BUILD": str(machine.build.resolve()),
        "HIER_TEST_DEVICE": machine.device,
        "PYTHONPATH": str(ROOT / "python"),
    }


def unit_tests(machine):
    run_unit = partial(run_program, environment=environment_for(machine))
    for source in sorted(Path("tests/unit").glob("*_test.c")):
        program = source.with_suffix("")
        checked = machine.checked_build / program
        yield Test(str(source), partial(run_unit, *machine.on_device(), checked))
        if machine.thread_build and "thread" in source.name:
            # ThreadSanitizer cannot start in the address space that some kernels randomise.
            words = ["setarch", "-R", *machine.on_device("--plain"), machine.thread_build / program]
            yield Test(f"{source} (ThreadSanitizer)", partial(run_unit, *words))


def runtime_tests(machine):
    """The library's tests that need a device. Those of leaks count for themselves, at speed."""

    def run_on_device(build, program, *before):
        machine.require_device()
        words = [*before, *machine.on_device("--plain", "--devices", "2"), build / program]
        return run_program(*words, environment={"HIER_CACHE_DIR": str(machine.new_folder())})

    for source in sorted(Path("tests/runtime").glob("*_test.c")):
        program = source.with_suffix("")
        is_long = "leaks" in source.name
        build = machine.build if is_long else machine.checked_build
        # Processes take turns on a GPU, so each of its many waits would last a whole turn.
        runs_alone = is_long and machine.device == "gpu"
        yield Test(str(source), partial(run_on_device, build, program), runs_alone)
        if machine.thread_build and "thread" in source.name:
            checked = partial(run_on_device, machine.thread_build, program, "setarch", "-R")
            yield Test(f"{source} (ThreadSanitizer)", checked)


def sharing_objects(machine):
    """The tests of installing build the project four times, from the same files."""
    compiler = os.environ.get("CC", "cc")
    if "ccache" in compiler or not shutil.which("ccache"):
        return {}
    return {"CC": f"ccache {compiler}", "CCACHE_DIR": str(machine.new_folder())}


def scripts(machine):
    environment = {**environment_for(machine), **sharing_objects(machine)}
    run_script = partial(run_program, environment=environment)
    for suffix, interpreter in (("py", sys.executable), ("sh", "bash")):
        for script in sorted(Path("tests").glob(f"*/*_test.{suffix}")):
            words = [*machine.on_device("--plain"), interpreter, script]
            if "unittest.main" in script.read_text():
                words.append("--verbose")  # so that it says why it skips a test
            yield Test(str(script), partial(run_script, *words))
