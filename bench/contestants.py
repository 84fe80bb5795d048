"""The workers' side: compiles, checks and times hierc and its peers."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import data
import hierrt
import peers_torch
import timing
import torch
from cases import Case
from entries import Entry, Result, Settings
from hierrt.dtypes import BY_NAME
from timing import Runner

Tensor = Any

# PyTorch keeps the memory that it frees. Past this much, hierc's scratch arrays might not fit.
HOARD_BYTES = 24 << 30

# These are timed at the clocks of a long job.
STEADY_SUITES = ("contractions", "engines", "attentions")


class Timed(NamedTuple):
    entry: Entry
    runner: Runner
    us: float


class Contestants:
    """A worker's state: the code that it has compiled, kept until it is timed."""

    def __init__(self, settings: Settings, tuning_lock: Callable[[], Any]) -> None:
        self.settings, self.device, self.tuning_lock = settings, settings.device, tuning_lock
        self.on_gpu = self.device == "cuda"
        self.compiled: dict[tuple[str, str], Any] = {}
        self.row: tuple[str, list[Tensor], list[Tensor]] | None = None
        self.fixed: Timed | None = None
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
        torch.set_grad_enabled(False)

    def describe(self) -> dict[str, str]:
        found = {"device": torch.cuda.get_device_name() if self.on_gpu else "CPU"}
        for package in ("torch", "triton", "jax"):
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                found[package] = importlib.metadata.version(package)
        return {**found, "cuda": str(torch.version.cuda), "hierc": hierrt.__version__}

    def compile(self, entries: list[Entry]) -> None:
        if entries[0].contestant == "hierc":
            # A failure here is met again, and reported, when its entry is timed.
            with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
                for entry in entries:
                    threads.submit(self._compile_ahead, entry)
        else:
            for entry in entries:
                self._compile_ahead(entry)
        self._release()

    def measure(self, entry: Entry) -> Result:
        case, ours = entry.case, entry.contestant == "hierc"
        checked = ours or entry.contestant == "eager" or self.settings.check_peers
        inputs, expected = self._row(case) if checked else (data.inputs(case, self.device), [])
        runner = self._runner(entry, inputs)
        first = runner.call()
        runner.wait(first)
        error, right = data.compare(case, _tensors(first), expected) if checked else (None, True)
        if ours and not right:
            return Result(error=error, failure=f"wrong result: the error is {error:.2g}")
        us = self._time(entry, runner)
        if not checked:
            del inputs, runner, first
            self._release()
        return Result(us, error)

    def _time(self, entry: Entry, runner: Runner) -> float:
        """Open sizes are timed against the fixed ones, if those came just before."""
        fixed, self.fixed = self.fixed, None
        if entry.open_sizes and fixed and fixed.entry == replace(entry, open_sizes=False):
            return fixed.us * timing.ratio(runner, fixed.runner, self.settings.batch_us)
        settles = self.on_gpu and entry.case.suite in STEADY_SUITES
        if settles:
            timing.settle(runner)
        span_us = timing.SWING_US if settles and _has_tensor_cores(entry.case) else 0
        us = timing.microseconds(runner, self.settings.batch_us, span_us)
        if entry.contestant == "hierc" and not entry.open_sizes:
            self.fixed = Timed(entry, runner, us)
        return us

    def synchronize(self, _: object = None) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def _release(self) -> None:
        if self.on_gpu:
            torch.cuda.empty_cache()

    def _row(self, case: Case) -> tuple[list[Tensor], list[Tensor]]:
        """The inputs and the reference, which are kept for the row's next entry."""
        if self.row is None or self.row[0] != case.name:
            self.row = self.fixed = None
            if self.on_gpu and torch.cuda.memory_reserved() > HOARD_BYTES:
                self._release()
            torch.backends.cuda.matmul.allow_tf32 = False
            inputs = data.inputs(case, self.device)
            self.row = (case.name, inputs, data.reference(case, inputs))
        return self.row[1:]

    def _compile_ahead(self, entry: Entry) -> None:
        if entry.contestant == "xla":
            self._code(entry)
        elif entry.contestant == "hierc":
            self._runner(entry, [data.empty(a, self.device) for a in entry.case.arrays("input")])
        else:
            self._runner(entry, data.inputs(entry.case, self.device)).call()

    def _code(self, entry: Entry) -> Any:
        key = (entry.case.name, entry.label)
        if key not in self.compiled:
            compilers = {"hierc": self._hierc, "inductor": self._inductor, "xla": self._xla}
            self.compiled[key] = compilers[entry.contestant](entry)
        return self.compiled[key]

    def _runner(self, entry: Entry, inputs: list[Tensor]) -> Runner:
        case = entry.case
        if entry.contestant == "hierc":
            outputs = {a.name: data.poisoned(a, self.device) for a in case.arrays("output")}
            sizes = case.sizes if entry.open_sizes else {}
            call = self._code(entry).prepare(*inputs, **outputs, **sizes)
            return Runner(call, self.synchronize, self.on_gpu)
        if entry.contestant == "xla":
            import jax

            self.synchronize()
            arrays = [jax.numpy.from_dlpack(tensor) for tensor in inputs]
            return Runner(partial(self._code(entry), *arrays), jax.block_until_ready)
        torch.backends.cuda.matmul.allow_tf32 = case.fp32 == "tf32"
        arguments = [*inputs, *data.output_sizes(case)]
        if entry.contestant == "inductor":
            return Runner(partial(self._code(entry), *arguments), self.synchronize, self.on_gpu)
        return Runner(peers_torch.eager(case.formula, arguments), self.synchronize, self.on_gpu)

    def _hierc(self, entry: Entry) -> Any:
        return hierrt.compile(
            entry.case.source,
            define={} if entry.open_sizes else entry.case.sizes,
            schedule=entry.schedule or entry.case.schedule,
            device="gpu" if self.on_gpu else "cpu",
            fp32=entry.case.fp32,
        )

    def _inductor(self, entry: Entry) -> Any:
        if not self.compiled:
            self._set_up_inductor()
        return torch.compile(peers_torch.formula(entry.case.formula), dynamic=False)

    def _set_up_inductor(self) -> None:
        """Inductor times candidate kernels as it compiles. Workers take turns at that, or each
        would spoil the others' choices."""
        from torch._inductor.runtime.benchmarking import benchmarker

        unlocked = benchmarker.benchmark_gpu

        def in_turn(*args: Any, **kwargs: Any) -> Any:
            with self.tuning_lock():
                return unlocked(*args, **kwargs)

        benchmarker.benchmark_gpu = in_turn
        # Rows share formulas, and past this limit torch.compile would quietly run them eagerly.
        torch._dynamo.config.recompile_limit = 256

    def _xla(self, entry: Entry) -> Any:
        import jax
        import peers_jax

        case = entry.case
        formula, sizes = peers_jax.formula(case.formula), data.output_sizes(case)
        shapes = [
            jax.ShapeDtypeStruct(each.shape, jax.numpy.dtype(BY_NAME[each.type].library_name))
            for each in case.arrays("input")
        ]
        return jax.jit(lambda *arrays: formula(*arrays, *sizes)).lower(*shapes).compile()


def _has_tensor_cores(case: Case) -> bool:
    return case.fp32 != "ieee" or any(each.type != "f32" for each in case.arrays("input"))


def _tensors(result: Any) -> list[Tensor]:
    if isinstance(result, (list, tuple)):
        return data.as_outputs(type(result)(torch.from_dlpack(each) for each in result))
    return [torch.from_dlpack(result)]
