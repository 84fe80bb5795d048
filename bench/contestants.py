"""The workers' side: compiles, checks and times hierc and its peers."""

from __future__ import annotations

import contextlib
import importlib.metadata
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import builds
import data
import hierrt
import problems
import timing
import torch
from cases import PEERS, Case
from entries import Entry, Result, Settings
from hierrt.dtypes import BY_NAME
from problems import Inputs
from timing import Runner, Timed

Tensor = Any

# PyTorch keeps the memory that it frees. Past this much, hierc's scratch arrays might not fit.
HOARD_BYTES = 24 << 30

# These are timed at the clocks of a long job.
STEADY_SUITES = ("contractions", "engines", "attentions", "backward")

# Calls under these times are also replayed from a graph. A call in the field may be thousands of
# small launches, so it can be long and still be Python's time.
CORE_GRAPH_BELOW_US = 80
FIELD_GRAPH_BELOW_US = 100_000

# The harness makes its own graphs, for every contestant alike.
INDUCTOR_MODES = {"inductor": "default", "autotune": "max-autotune-no-cudagraphs"}


class Row(NamedTuple):
    """What a row's entries share."""

    name: str
    inputs: Inputs
    expected: list[Tensor]
    timed: dict[str, Timed]  # The latest entry that others may be compared with, by its label.


class Contestants:
    """A worker's state: the code that it has compiled, kept until it is timed."""

    def __init__(self, settings: Settings, tuning_lock: Callable[[], Any]) -> None:
        self.settings, self.device, self.tuning_lock = settings, settings.device, tuning_lock
        self.on_gpu = self.device == "cuda"
        self.compiled: dict[tuple[str, str], Any] = {}
        self.row: Row | None = None
        torch.set_grad_enabled(False)

    def describe(self) -> dict[str, str]:
        found = {"device": torch.cuda.get_device_name() if self.on_gpu else "CPU"}
        for package in ("torch", "triton", "jax"):
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                found[package] = importlib.metadata.version(package)
        return {**found, "cuda": str(torch.version.cuda), "hierc": hierrt.__version__}

    def compile(self, entries: list[Entry], threads: int) -> None:
        if entries[0].contestant == "hierc":
            for checkout in {entry.baseline for entry in entries}:
                builds.package(checkout)
            # A failure here is met again, and reported, when its entry is timed.
            with ThreadPoolExecutor(threads) as pool:
                for entry in entries:
                    pool.submit(self._compile_ours, entry)
        else:
            for entry in entries:
                self._compile_peer(entry)
        self._release()

    def measure(self, entry: Entry) -> Result:
        if entry.contestant == "hierc":
            return self._measure_ours(entry)
        if entry.contestant in (*INDUCTOR_MODES, "xla") and not self.settings.check_peers:
            inputs = problems.of(entry.case).inputs(self.device)
            us = self._time(entry, self._peer(entry, inputs)).us
            del inputs
            self._release()
            return Result(us)
        return self._measure_checked_peer(entry)

    def synchronize(self, _: object = None) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def still_works(self) -> bool:
        """A fault loses the GPU's context, and a capture that fails spoils its random numbers."""
        try:
            torch.rand(1, device=self.device)
            self.synchronize()
        except RuntimeError:
            return False
        return True

    def _measure_ours(self, entry: Entry) -> Result:
        row = self._row(entry)
        call, written = self._prepared(entry, row.inputs)
        call()
        call.wait()
        error, right = problems.of(entry.case).compare(written, row.expected)
        if not right:
            return Result(error=error, failure=f"wrong result: the error is {error:.2g}")
        runner = self._runner(entry.case, call)
        if (other := entry.compared_with) and (timed := row.timed.get(other.label)):
            ratio, noise = timing.ratio(runner, timed, self.settings.batch_us)
            return Result(timed.us * ratio, error, noise=noise)
        row.timed.clear()
        timed = row.timed[entry.label] = self._time(entry, runner)
        return Result(timed.us, error)

    def _measure_checked_peer(self, entry: Entry) -> Result:
        """A peer's error is recorded and not judged. Library calls have their own layouts."""
        problem, row = problems.of(entry.case), self._row(entry)
        runner, error = self._peer(entry, row.inputs), None
        if entry.contestant in PEERS:
            error, _ = problem.compare(problem.outputs(_run_once(runner)), row.expected)
        return Result(self._time(entry, runner).us, error)

    def _time(self, entry: Entry, runner: Runner) -> Timed:
        _run_once(runner)
        settles = self.on_gpu and entry.case.suite in STEADY_SUITES
        if settles:
            timing.settle(runner)
        span_us = timing.SWING_US if settles and _has_tensor_cores(entry.case) else 0
        return timing.measure(runner, self.settings.batch_us, span_us)

    def _release(self) -> None:
        if self.on_gpu:
            torch.cuda.empty_cache()

    def _row(self, entry: Entry) -> Row:
        if self.row is None or self.row.name != entry.case.name:
            self.row = None
            # cuDNN keeps the first algorithm that it uses for a shape, so the reference must search
            # for the fastest if a peer is to be timed. A row's peers come before hierc.
            torch.backends.cudnn.benchmark = entry.contestant != "hierc"
            problem = problems.of(entry.case)
            inputs = problem.inputs(self.device)
            self.row = Row(entry.case.name, inputs, problem.reference(inputs), {})
        if self.on_gpu and torch.cuda.memory_reserved() > HOARD_BYTES:
            self._release()
        return self.row

    def _compile_ours(self, entry: Entry) -> None:
        """Preparing a call makes its machine code."""
        arrays = entry.case.arrays("input", "inout", "output")
        self._prepare(entry, {each.name: data.empty(each, self.device) for each in arrays})
        self._release()

    def _compile_peer(self, entry: Entry) -> None:
        if entry.contestant == "xla":
            self._code(entry)
        else:
            _run_once(self._peer(entry, problems.of(entry.case).inputs(self.device)))

    def _code(self, entry: Entry) -> Any:
        key = (entry.case.name, entry.label)
        if key not in self.compiled:
            compilers = {"hierc": self._hierc, "xla": self._xla}
            self.compiled[key] = compilers.get(entry.contestant, self._inductor)(entry)
        return self.compiled[key]

    def _prepared(self, entry: Entry, inputs: Inputs) -> tuple[Any, list[Tensor]]:
        """hierc's call, and the arrays that it writes."""
        written = problems.of(entry.case).copies_of_inout(inputs)
        written |= {a.name: data.poisoned(a, self.device) for a in entry.case.arrays("output")}
        return self._prepare(entry, inputs | written), list(written.values())

    def _prepare(self, entry: Entry, arrays: dict[str, Tensor]) -> Any:
        sizes = entry.case.sizes if entry.open_sizes else {}
        return self._code(entry).prepare(**arrays, **sizes, **entry.case.scalars)

    def _peer(self, entry: Entry, inputs: Inputs) -> Runner:
        if entry.contestant == "xla":
            import jax

            self.synchronize()
            arrays = [jax.numpy.from_dlpack(tensor) for tensor in inputs.values()]
            return Runner(partial(self._code(entry), *arrays), jax.block_until_ready)
        problem = problems.of(entry.case)
        problems.allow_tf32(entry.case.fp32 == "tf32")
        torch.backends.cudnn.benchmark = True
        if entry.contestant in INDUCTOR_MODES:
            return self._runner(entry.case, problem.bind(self._code(entry), inputs))
        return self._runner(entry.case, problem.eager(entry.contestant, inputs))

    def _runner(self, case: Case, call: Callable[[], Any]) -> Runner:
        graph_below_us = FIELD_GRAPH_BELOW_US if case.is_in_field else CORE_GRAPH_BELOW_US
        return Runner(call, self.synchronize, graph_below_us if self.on_gpu else 0)

    def _hierc(self, entry: Entry) -> Any:
        return builds.package(entry.baseline).compile(
            entry.case.source,
            define={} if entry.open_sizes else entry.case.sizes,
            schedule=entry.schedule or entry.case.schedule,
            device="gpu" if self.on_gpu else "cpu",
            **entry.case.fp32_option,
        )

    def _inductor(self, entry: Entry) -> Any:
        if not self.compiled:
            self._set_up_inductor()
        formula, mode = problems.of(entry.case).formula(), INDUCTOR_MODES[entry.contestant]
        return torch.compile(formula, dynamic=False, mode=mode)

    def _set_up_inductor(self) -> None:
        """Inductor times candidate kernels as it compiles. Workers take turns at that, or each
        would spoil the others' choices."""
        from torch._inductor import config
        from torch._inductor.runtime.benchmarking import benchmarker

        unlocked = benchmarker.benchmark_gpu

        def in_turn(*args: Any, **kwargs: Any) -> Any:
            # A candidate may tune kernels of its own, and must not wait for the lock that it holds.
            benchmarker.benchmark_gpu = unlocked
            try:
                with self.tuning_lock():
                    return unlocked(*args, **kwargs)
            finally:
                benchmarker.benchmark_gpu = in_turn

        benchmarker.benchmark_gpu = in_turn
        # Rows share formulas, and past this limit torch.compile would quietly run them eagerly.
        torch._dynamo.config.recompile_limit = 256
        logging.disable(logging.CRITICAL)  # Each candidate that does not fit is logged as an error.
        config.autotune_num_choices_displayed = 0
        config.max_autotune_report_choices_stats = False

    def _xla(self, entry: Entry) -> Any:
        import jax
        import peers_jax

        case = entry.case
        formula, sizes = peers_jax.formula(case.formula), problems.output_sizes(case)
        shapes = [
            jax.ShapeDtypeStruct(each.shape, jax.numpy.dtype(BY_NAME[each.type].library_name))
            for each in case.arrays("input")
        ]
        return jax.jit(lambda *arrays: formula(*arrays, *sizes)).lower(*shapes).compile()


def _has_tensor_cores(case: Case) -> bool:
    return case.fp32 != "ieee" or any(each.type != "f32" for each in case.arrays("input"))


def _run_once(runner: Runner) -> Any:
    result = runner.call()
    runner.wait(result)
    return result
