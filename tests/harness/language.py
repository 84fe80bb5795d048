"""Runs the language tests: each file is checked once, and run in each of several ways."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np

from . import directives, launcher
from .core import Failure, Test, find_tool, run, unexpected

DEFAULT_ARCH = "sm_90"
MESSAGE = re.compile(r"^(?:\S*?:(\d+):\d+: |hierc: )?(error|warning): ", re.MULTILINE)
EXAMPLE = re.compile(r"^```hd\n(.*?)^```", re.MULTILINE | re.DOTALL)
TOLERANCES = {"f16": 1e-2, "bf16": 1e-2, "f32": 1e-4, "f64": 1e-10}


def messages(said, kind):
    """The line and whole text, notes included, of each error or warning."""
    starts = list(MESSAGE.finditer(said))
    ends = [match.start() for match in starts[1:]] + [len(said)]
    return [
        (int(match[1] or 0), said[match.start() : end])
        for match, end in zip(starts, ends)
        if match[2] == kind
    ]


def matches(message, expected):
    return expected[0] in (None, message[0]) and expected[1] in message[1]


def check_messages(done, case):
    if done.returncode not in ((1, 2) if case.errors else (0,)):
        raise unexpected(done, f"exit status {done.returncode}")
    for kind, expectations in (("error", case.errors), ("warning", case.warnings)):
        found = messages(done.stderr, kind)
        for line, text in expectations:
            if not any(matches(message, (line, text)) for message in found):
                raise unexpected(done, f"no {kind} '{text}'" + (f" on line {line}" if line else ""))
    for message in messages(done.stderr, "warning"):
        if not any(matches(message, expected) for expected in case.warnings):
            raise unexpected(done, "a warning")


def default_tolerance(program, name, got):
    """A bf16 result is saved as float32, so it is known by its declaration."""
    if re.search(rf"\b{name}\s*:\s*bf16\b".encode(), program):
        return TOLERANCES["bf16"]
    return TOLERANCES.get(f"f{8 * got.itemsize}")


def compare(name, got, want, tolerance):
    if got.shape != want.shape:
        raise Failure(f"{name} has the shape {got.shape}, not {want.shape}")
    if got.dtype.kind == "f":
        got, want = got.astype(np.float64), want.astype(np.float64)
        ordinary = np.abs(want[np.isfinite(want) & (want != 0)])
        with np.errstate(all="ignore"):
            bound = tolerance * (np.abs(want) + (np.median(ordinary) if ordinary.size else 0))
            is_close = np.isfinite(want) & (np.abs(got - want) <= bound)
        wrong = ~(is_close | (got == want) | (np.isnan(got) & np.isnan(want)))
    else:
        wrong = np.asarray(got.astype(object) != want.astype(object))
    if wrong.any():
        at = tuple(int(i) for i in np.argwhere(wrong)[0])
        first = f"{name}{list(at)} is {got[at]}, not {want[at]}"
        raise Failure(f"{first}; {wrong.sum()} of {wrong.size} are wrong")


def run_hierc(words, case, source, inputs, names):
    folder = source.parent
    words = [*words, source, *case.options, "--run"]
    for number, (name, array) in enumerate(inputs.items()):
        np.save(folder / f"in{number}.npy", array)
        words += ["--in", f"{name}={folder}/in{number}.npy"]
    for number, name in enumerate(names):
        words += ["--out", f"{name}={folder}/out{number}.npy"]
    check_messages(run(*words, status=None), case)
    if not case.errors:
        yield {name: np.load(folder / f"out{number}.npy") for number, name in enumerate(names)}


def in_interpreter(machine, *job):
    return run_hierc([machine.hierc, "--device", "cpu"], *job)


def through_jit(machine, case, *job, tool=None):
    machine.require_device()
    for arch in case.archs or [None]:
        words = [*machine.on_device("--arch", arch or DEFAULT_ARCH), machine.hierc]
        if tool:
            checker = [find_tool("compute-sanitizer"), "--tool", tool, "--error-exitcode", "99"]
            # racecheck itself can crash on the kernel that decides whether a graph's loop goes on.
            checker += ["--kernel-name-exclude", "kns=hd_test_loop"]
            words = [*checker, "--log-file", "/dev/stderr", *words]
        if arch and machine.device == "gpu":
            words += ["--arch", arch]
        yield from run_hierc([*words, "--device", "gpu"], case, *job)


# Each gives the outputs of every run that it makes of a case.
WAYS = {
    "cpu": ("cpu", in_interpreter),
    "jit": ("jit", through_jit),
    "launcher": ("launcher", launcher.run_case),
    "memcheck": ("jit", partial(through_jit, tool="memcheck")),
    "racecheck": ("jit", partial(through_jit, tool="racecheck")),
}


def write_program(machine, path, program):
    source = machine.new_folder() / path.name
    source.write_bytes(program)
    return source


def run_cases(machine, path, program, cases, way):
    source = write_program(machine, path, program)
    for number, case in cases:
        inputs, expected = case.evaluate()
        try:
            for outputs in way(machine, case, source, inputs, list(expected)):
                for name, got in outputs.items():
                    tolerance = case.tolerance
                    if tolerance is None:
                        tolerance = default_tolerance(program, name, got)
                    compare(name, got, expected[name], tolerance)
        except Failure as failure:
            raise Failure(f"case {number}: {failure}") from None


def targets(case):
    return [["--arch", arch] for arch in case.archs or [DEFAULT_ARCH]]


def names_for(directive, words):
    """What the conditions of a `cuda` or an `explain` line may mention."""
    if directive == "cuda":
        return {"text": run(*words, "--emit", "cuda").stdout}
    report = json.loads(run(*words, "--explain", "--json").stdout)
    return {**report, "schedule": report["kernels"][0]["schedule"]}


def check_conditions(words, case):
    for target in targets(case):
        asked = {directive for directive, _ in case.conditions}
        names = {directive: names_for(directive, [*words, *target]) for directive in asked}
        for directive, condition in case.conditions:
            if not eval(condition, {"re": re, **names[directive]}):
                raise Failure(f"{' '.join(target)}: this is false: {condition}")


def check_without_running(machine, path, program, cases):
    source = write_program(machine, path, program)
    for case in cases:
        words = [machine.hierc, source, *case.options]
        if not case.runs:
            done = run(*words, status=None)
            # A schedule meets the device's limits only when code is generated.
            if case.errors and done.returncode == 0:
                done = run(*words, *targets(case)[0], "--emit", "cuda", status=None)
            check_messages(done, case)
        check_conditions(words, case)


def report(failure):
    raise failure


def tests_of_file(machine, path):
    try:
        program, cases = directives.parse(path)
    except Failure as failure:
        yield Test(str(path), partial(report, failure))
        return
    if any(case.conditions or not case.runs for case in cases):
        yield Test(str(path), partial(check_without_running, machine, path, program, cases))
    for name in machine.ways:
        needs, way = WAYS[name]
        chosen = [(n, case) for n, case in enumerate(cases, 1) if case.runs and needs in case.ways]
        if name == "launcher":
            chosen = [(n, case) for n, case in chosen if launcher.can_run(case)]
        if chosen:
            yield Test(f"{path} ({name})", partial(run_cases, machine, path, program, chosen, way))


def tests_of_manual(machine, page):
    """A page's `hd` blocks are tests too. They show what programs mean, so they are interpreted."""
    text = page.read_text(encoding="utf-8")
    for block in EXAMPLE.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        path = write_program(machine, Path("example.hd"), f"#: only cpu\n{block[1]}".encode())
        for test in tests_of_file(machine, path):
            yield Test(f"{page}:{line}", test.run)


def tests(machine):
    for page in sorted(Path("docs").glob("*.md")):
        yield from tests_of_manual(machine, page)
    for path in sorted(Path("tests/language").rglob("*.hd")):
        yield from tests_of_file(machine, path)
