"""Checking, timing and tuning. Each takes the arguments of a call, and writes to none."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from . import interrupts, library
from .kernel import Kernel
from .library import lib


@dataclass(frozen=True)
class Report:
    passed: bool  # False if any result was wrong, or if the report is inconclusive.
    text: str
    schedule: str  # The fastest, complete; "" for a check.
    seconds: float  # One run of it; 0 for a check.
    inconclusive: bool = False  # A check found nothing wrong, but could compare too little.

    def __str__(self) -> str:
        return self.text


def check(kernel: Kernel, arguments: Mapping[str, Any]) -> Report:
    """Runs on the GPU and in the interpreter, and compares."""
    return _trial(lib.hier_check, kernel, arguments)


def bench(kernel: Kernel, arguments: Mapping[str, Any]) -> Report:
    """Times the kernel, in every combination of its schedule's alternatives."""
    return _trial(lib.hier_bench, kernel, arguments)


def tune(kernel: Kernel, arguments: Mapping[str, Any], *, seconds: float = 10) -> Report:
    """Searches for the fastest schedule. Compile again with the report's to use it.

    Ctrl-C ends the search early, and keeps its best.
    """
    return _trial(lib.hier_tune, kernel, arguments, seconds)


def _trial(
    function: Callable[..., int], kernel: Kernel, arguments: Mapping[str, Any], seconds: float = 0
) -> Report:
    binding = kernel._bind((), dict(arguments))
    if binding.on_gpu:
        # A trial runs on the default stream, so the arrays' own must finish writing them first.
        library.check(lib.hier_wait(kernel._handle, binding.stream))
    options = library.TrialOptions(
        ctypes.sizeof(library.TrialOptions), seconds=seconds, progress=interrupts.progress
    )
    report = ctypes.c_void_p()
    try:
        with interrupts.deferred(drops_ctrl_c=function is lib.hier_tune):
            library.check(function(kernel._handle, *binding.packed(), options, report))
        kernel._warn(stacklevel=4)
        return Report(
            passed=bool(lib.hier_report_passed(report)),
            text=lib.hier_report_text(report).decode(errors="replace"),
            schedule=lib.hier_report_schedule(report).decode(),
            seconds=lib.hier_report_seconds(report),
            inconclusive=bool(lib.hier_report_inconclusive(report)),
        )
    finally:
        lib.hier_report_free(report)
