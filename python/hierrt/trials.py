"""Checking, timing and tuning. Each takes the arguments of a call, and writes to none."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .kernel import Kernel
from .library import native

_CHECK, _BENCH, _TUNE = range(3)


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
    return _trial(_CHECK, kernel, arguments)


def bench(kernel: Kernel, arguments: Mapping[str, Any]) -> Report:
    """Times the kernel, in every combination of its schedule's alternatives."""
    return _trial(_BENCH, kernel, arguments)


def tune(kernel: Kernel, arguments: Mapping[str, Any], *, seconds: float = 10) -> Report:
    """Searches for the fastest schedule. Compile again with the report's to use it.

    Ctrl-C ends the search early, and keeps its best.
    """
    return _trial(_TUNE, kernel, arguments, seconds)


def _trial(kind: int, kernel: Kernel, arguments: Mapping[str, Any], seconds: float = 0) -> Report:
    binding = kernel._bind(kernel._name_values((), dict(arguments)))
    kernel = binding.kernel
    if binding.on_gpu:
        # A trial runs on the default stream, so the arrays' own must finish writing them first.
        kernel._native.wait(binding.stream)
    report = Report(*native.trial(kind, kernel._native, binding.arguments, seconds))
    kernel._native.warn(3)
    return report
