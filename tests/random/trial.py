"""Checks one case against the interpreter, through libhierrt in this process."""

import os
import random
import sys
import tempfile
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import hierrt
import numpy as np
from hierrt import dtypes
from hierrt.binding import as_number
from hierrt.library import native
from layouts import Buffer
from schedules import random_schedule

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
from raw import DeviceMemory

warnings.simplefilter("ignore", SyntaxWarning)


class Guarded(Buffer):
    """An array with a layout. It is put on the device, since a host array would be repacked."""

    def __init__(self, array, layout):
        super().__init__(array.data, layout)
        self.array, self.device, view = array, DeviceMemory(self.memory), self.view
        offset = view.ctypes.data - self.memory.ctypes.data if view.size else 0
        self.on_device = np.ndarray(
            view.shape, view.dtype, self.device.buffer, offset, view.strides
        )

    def complaint(self):
        damage = self.damage(
            self.device.fetch(np.empty_like(self.memory)), self.array.role != "input"
        )
        return damage and f"{self.array.name}, {self.layout}: {damage}\n"


def compile_case(case, disk_cache=False, **options):
    os.environ["HIER_SWITCH_OFF"] = case.switched_off
    return hierrt.compile(
        case.source,
        define=case.fixed,
        schedule=case.schedule or None,
        fp32=case.fp32,
        disk_cache=disk_cache,
        **options,
    )


def drop_refused_schedule(case, arch):
    """A step may pin a line that these sizes refuse. The automatic schedule must then do."""
    try:
        if case.schedule:
            compile_case(case, arch=arch).emit("schedule", **case.passed)
    except hierrt.ProgramError:
        case.schedule = ""


def add_schedule(case, seed, arch):
    drop_refused_schedule(case, arch)
    complete = compile_case(case, arch=arch).emit("schedule", **case.passed)
    case.schedule = random_schedule(random.Random(seed), complete, case.source, case.schedule)


def guarded_arrays(case):
    laid_out = (array for array in case.arrays if array.name in case.layouts)
    return {array.name: Guarded(array, case.layouts[array.name]) for array in laid_out}


def arguments(case, guarded, on_host=None):
    """An array that neither mapping has is a copy of the case's data."""
    made = {name: as_number(name, value) for name, value in case.passed.items()}
    for array in case.arrays:
        name, code = array.name, dtypes.BY_NAME[array.type].code
        data = guarded[name].on_device if name in guarded else (on_host or {}).get(name)
        data = array.data.copy() if data is None else data
        made[name] = native.view_of_numpy(data.__array_struct__, code, name in guarded)
    return made


# Each action returns whether it passed (None if it cannot tell), and what it has to say.


def run(case, kernel, args):
    try:
        kernel._native.run(args, 0)
        kernel._native.wait(0)
    except hierrt.BoundsError as error:
        return case.must_fault, str(error)
    return not case.must_fault, "no access outside an array was reported"


def run_guarded(case, kernel):
    """A check works on copies of the arrays, so it takes a run to test their guards."""
    if not case.layouts and not case.must_fault:
        return True, ""
    guarded = guarded_arrays(case)
    has_passed, said = run(case, kernel, arguments(case, guarded))
    complaints = "".join(each.complaint() for each in guarded.values())
    return has_passed and not complaints, complaints or said


def compare(case, arch, cleanup):
    # A cache of its own lets the check and the run share one compilation.
    os.environ["HIER_CACHE_DIR"] = cleanup.enter_context(tempfile.TemporaryDirectory())
    kernel = compile_case(case, disk_cache=True, device="gpu", arch=arch)
    has_kept_within, said = run_guarded(case, kernel)
    if case.must_fault or not has_kept_within:
        return has_kept_within, said
    guarded = guarded_arrays(case)
    report = hierrt.Report(*native.trial(0, kernel._native, arguments(case, guarded), 0))
    return None if report.inconclusive else report.passed, report.text


def interpret(case, arch, cleanup):
    return run(case, compile_case(case, device="cpu"), arguments(case, {}))


def emit(case, arch, cleanup):
    """The complete schedule, fed back, must give the same code."""
    kernel = compile_case(case, arch=arch)
    code, complete = (kernel.emit(form, **case.passed) for form in ("cuda", "schedule"))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "(?s).*line is ignored")
            again = compile_case(replace(case, schedule=complete), arch=arch).emit(**case.passed)
    except (hierrt.ProgramError, SyntaxWarning) as error:
        return False, f"its own schedule is refused: {error}"
    return again == code, "" if again == code else f"its own schedule gives other code:\n{complete}"


def attempt(case, action, arch):
    """Returns "passed", "inconclusive", "refused" or "failed", and what was said."""
    actions = {"check": compare, "interpret": interpret, "emit": emit}
    try:
        with ExitStack() as cleanup:
            has_passed, said = actions[action](case, arch, cleanup)
    except hierrt.ProgramError as error:
        return "refused" if case.schedule else "failed", str(error)
    except hierrt.BoundsError as error:
        return "failed", str(error)
    if has_passed is None:
        return "inconclusive", said
    return "passed" if has_passed else "failed", said
