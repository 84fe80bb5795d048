"""Checks one case against the interpreter, through libhierrt in this process."""

import ctypes
import os
import random
import tempfile
import warnings
from contextlib import ExitStack
from dataclasses import replace

import hierrt
import numpy as np
from hierrt import dtypes, library
from hierrt.binding import pack, scalar_arg
from hierrt.library import check, lib
from layouts import Buffer
from schedules import random_schedule

lib.hier_report_text.restype = ctypes.c_char_p
warnings.simplefilter("ignore", SyntaxWarning)


def upload(memory, cleanup):
    device, size = ctypes.c_void_p(), ctypes.c_size_t(memory.nbytes)
    check(lib.hier_device_alloc(size, ctypes.byref(device)))
    cleanup.callback(lib.hier_device_free, device)
    check(lib.hier_copy_to_device(device, ctypes.c_void_p(memory.ctypes.data), size, None))
    return device


class Guarded(Buffer):
    """An array with a layout. It is put on the device, since a host array would be repacked."""

    def __init__(self, array, layout, cleanup):
        super().__init__(array.data, layout)
        self.array, self.device = array, upload(self.memory, cleanup)
        self.address = self.device.value + self.view.ctypes.data - self.memory.ctypes.data

    def complaint(self):
        after = np.empty_like(self.memory)
        host, size = ctypes.c_void_p(after.ctypes.data), ctypes.c_size_t(after.nbytes)
        check(lib.hier_copy_to_host(host, self.device, size, None))
        damage = self.damage(after, self.array.role != "input")
        return damage and f"{self.array.name}, {self.layout}: {damage}\n"


def view_arg(array, view, guarded=None):
    address = guarded.address if guarded else view.ctypes.data
    longs = ctypes.c_int64 * view.ndim
    return library.Arg(
        struct_size=ctypes.sizeof(library.Arg),
        name=array.name.encode(),
        kind=library.DEVICE_ARRAY if guarded else library.HOST_ARRAY,
        type=dtypes.BY_NAME[array.type].code,
        rank=view.ndim,
        data=address if view.size else None,
        shape=longs(*view.shape),
        strides=longs(*(stride // view.itemsize for stride in view.strides)),
    )


def array_arg(array, guarded, cleanup):
    view = guarded.view if guarded else array.data.copy()
    cleanup.callback(id, view)  # This keeps it alive for as long as its address is in use.
    return view_arg(array, view, guarded)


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


def complete_schedule(case, arch):
    """A step may pin a line that these sizes refuse. The automatic schedule must then do."""
    try:
        return compile_case(case, arch=arch).emit("schedule", **case.passed)
    except hierrt.ProgramError:
        if not case.schedule:
            raise
    return complete_schedule(replace(case, schedule=""), arch)


def add_schedule(case, seed, arch):
    case.schedule = random_schedule(random.Random(seed), complete_schedule(case, arch), case.source)


def guarded_arrays(case, cleanup):
    laid_out = (array for array in case.arrays if array.name in case.layouts)
    return {array.name: Guarded(array, case.layouts[array.name], cleanup) for array in laid_out}


def arguments(case, guarded, cleanup):
    args = [array_arg(array, guarded.get(array.name), cleanup) for array in case.arrays]
    return pack(args + [scalar_arg(name, value) for name, value in case.passed.items()])


# Each action returns whether it passed (None if it cannot tell), and what it has to say.


def run(case, kernel, args):
    try:
        check(lib.hier_run(kernel._handle, *args, None))
        check(lib.hier_wait(kernel._handle, None))
    except hierrt.BoundsError as error:
        return case.must_fault, str(error)
    return not case.must_fault, "no access outside an array was reported"


def run_guarded(case, kernel, cleanup):
    """A check works on copies of the arrays, so it takes a run to test their guards."""
    if not case.layouts and not case.must_fault:
        return True, ""
    guarded = guarded_arrays(case, cleanup)
    has_passed, said = run(case, kernel, arguments(case, guarded, cleanup))
    complaints = "".join(each.complaint() for each in guarded.values())
    return has_passed and not complaints, complaints or said


def compare(case, arch, cleanup):
    # A cache of its own lets the check and the run share one compilation.
    os.environ["HIER_CACHE_DIR"] = cleanup.enter_context(tempfile.TemporaryDirectory())
    kernel, report = compile_case(case, disk_cache=True, device="gpu", arch=arch), ctypes.c_void_p()
    has_kept_within, said = run_guarded(case, kernel, cleanup)
    if case.must_fault or not has_kept_within:
        return has_kept_within, said
    args, count = arguments(case, guarded_arrays(case, cleanup), cleanup)
    check(lib.hier_check(kernel._handle, args, ctypes.c_size_t(count), None, ctypes.byref(report)))
    cleanup.callback(lib.hier_report_free, report)
    has_passed = None if lib.hier_report_inconclusive(report) else lib.hier_report_passed(report)
    return has_passed, lib.hier_report_text(report).decode()


def interpret(case, arch, cleanup):
    return run(case, compile_case(case, device="cpu"), arguments(case, {}, cleanup))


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
