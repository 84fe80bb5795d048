"""Checks one case against the interpreter, through libhierrt in this process."""

import ctypes
import os
import random
import warnings
from contextlib import ExitStack
from dataclasses import replace

import hierrt
import numpy as np
from hierrt import dtypes, library
from hierrt.binding import pack, scalar_arg
from hierrt.library import check, lib
from schedules import random_schedule

lib.hier_report_text.restype = ctypes.c_char_p
warnings.simplefilter("ignore", SyntaxWarning)


def laid_out(data, layout):
    """The same elements in another arrangement, and the memory that holds them."""
    if data.ndim == 0 or layout == "plain":
        memory = data.copy()
        return memory, memory
    if layout in ("transposed", "reversed"):
        turn = np.transpose if layout == "transposed" else np.flip
        memory = turn(data).copy()
        return turn(memory), memory
    if layout == "offset":
        memory = np.concatenate([np.zeros(1, data.dtype), data.ravel()])
        return memory[1:].reshape(data.shape), memory
    memory = np.concatenate([data, np.zeros((*data.shape[:-1], 8), data.dtype)], -1)
    return memory[..., : data.shape[-1]], memory


def array_arg(array, layout, cleanup):
    """A host array is copied to a contiguous one, so other layouts are put on the device here."""
    view, memory = laid_out(array.data, layout or "plain")
    address, longs = view.ctypes.data, ctypes.c_int64 * view.ndim
    if layout and view.size:
        device = ctypes.c_void_p()
        check(lib.hier_device_alloc(ctypes.c_size_t(memory.nbytes), ctypes.byref(device)))
        cleanup.callback(lib.hier_device_free, device)
        host = ctypes.c_void_p(memory.ctypes.data)
        check(lib.hier_copy_to_device(device, host, ctypes.c_size_t(memory.nbytes), None))
        address += device.value - memory.ctypes.data
    cleanup.callback(id, memory)  # This keeps it alive for as long as its address is in use.
    return library.Arg(
        struct_size=ctypes.sizeof(library.Arg),
        name=array.name.encode(),
        kind=library.DEVICE_ARRAY if layout else library.HOST_ARRAY,
        type=dtypes.BY_NAME[array.type].code,
        rank=view.ndim,
        data=address if view.size else None,
        shape=longs(*view.shape),
        strides=longs(*(stride // view.itemsize for stride in view.strides)),
    )


def compile_case(case, **options):
    os.environ["HIER_SWITCH_OFF"] = case.switched_off
    return hierrt.compile(
        case.source,
        define=case.fixed,
        schedule=case.schedule or None,
        fp32=case.fp32,
        disk_cache=False,
        **options,
    )


def add_schedule(case, seed, arch):
    complete = compile_case(case, arch=arch).emit("schedule", **case.passed)
    case.schedule = random_schedule(random.Random(seed), complete, case.source)


def arguments(case, layouts, cleanup):
    args = [array_arg(array, layouts.get(array.name), cleanup) for array in case.arrays]
    return pack(args + [scalar_arg(name, value) for name, value in case.passed.items()])


# Each action returns whether it passed, and what it has to say.


def run(case, kernel, args):
    try:
        check(lib.hier_run(kernel._handle, *args, None))
        check(lib.hier_wait(kernel._handle, None))
    except hierrt.BoundsError as error:
        return case.must_fault, str(error)
    return not case.must_fault, "no access outside an array was reported"


def compare(case, arch, cleanup):
    kernel, report = compile_case(case, device="gpu", arch=arch), ctypes.c_void_p()
    args, count = arguments(case, case.layouts, cleanup)
    if case.must_fault:
        return run(case, kernel, (args, count))
    check(lib.hier_check(kernel._handle, args, ctypes.c_size_t(count), None, ctypes.byref(report)))
    cleanup.callback(lib.hier_report_free, report)
    return lib.hier_report_passed(report), lib.hier_report_text(report).decode()


def interpret(case, arch, cleanup):
    return run(case, compile_case(case, device="cpu"), arguments(case, {}, cleanup))


def emit(case, arch, cleanup):
    """The complete schedule, fed back, must give the same code."""
    kernel = compile_case(case, arch=arch)
    code, complete = (kernel.emit(form, **case.passed) for form in ("cuda", "schedule"))
    try:
        again = compile_case(replace(case, schedule=complete), arch=arch).emit(**case.passed)
    except hierrt.ProgramError as error:
        return False, f"its own schedule is refused: {error}"
    return again == code, "" if again == code else f"its own schedule gives other code:\n{complete}"


def attempt(case, action, arch):
    """Returns "passed", "refused" or "failed", and what was said."""
    actions = {"check": compare, "interpret": interpret, "emit": emit}
    try:
        with ExitStack() as cleanup:
            has_passed, said = actions[action](case, arch, cleanup)
    except hierrt.ProgramError as error:
        return "refused" if case.schedule else "failed", str(error)
    except hierrt.BoundsError as error:
        return "failed", str(error)
    return "passed" if has_passed else "failed", said
