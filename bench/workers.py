"""Runs the contestants in worker processes: they compile all at once, then time one at a time.

A worker keeps what it compiled, and later times it. One that crashes, hangs or loses its GPU
context costs one entry: it is started afresh, and compiles again whatever it is asked for.
"""

from __future__ import annotations

import contextlib
import fcntl
import multiprocessing
import os
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

from entries import Entry, Result, Settings

ENVIRONMENT = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "PYTHONWARNINGS": "ignore",
    "JAX_ENABLE_X64": "1",
    # The workers already fill the cores.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}

# The peers that compile in workers of their own: their library, and how long a row takes them.
COMPILERS = {"inductor": ("torch", 2), "autotune": ("torch", 5), "xla": ("jax", 1)}

# hierc's rows are compiled so many to a request, which keeps each within the limit on its time.
ROWS_AT_ONCE = 64


class WorkerError(Exception):
    pass


class Worker:
    def __init__(self, settings: Settings, limit_s: float) -> None:
        self.settings, self.limit_s = settings, limit_s
        self.process: Any = None

    def ask(self, method: str, *args: object) -> Any:
        """Calls a method of the worker's Contestants."""
        if self.process is None:
            self._start()
        try:
            self.pipe.send((method, args))
            if not self.pipe.poll(self.limit_s):
                self.stop()
                raise WorkerError(f"no answer in {self.limit_s:g} s")
            answer, failure, usable = self.pipe.recv()
        except (EOFError, OSError):
            self.stop()
            raise WorkerError("the process died") from None
        if not usable:
            self.stop()
        if failure:
            raise WorkerError(failure)
        return answer

    def compile(self, entries: list[Entry], threads: int = 1) -> None:
        self.ask("compile", entries, threads)

    def measure(self, entry: Entry) -> Result:
        try:
            result: Result = self.ask("measure", entry)
        except WorkerError as error:
            return Result(failure=str(error))
        return result

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.join()
            self.process = None

    def _start(self) -> None:
        os.environ.update(ENVIRONMENT)
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.settings), daemon=True)
        self.process.start()
        theirs.close()


def _serve(pipe: Connection, settings: Settings) -> None:
    from contestants import Contestants

    contestants = Contestants(settings, _tuning_lock)
    while True:
        try:
            method, args = pipe.recv()
        except EOFError:
            return
        try:
            answer, failure = getattr(contestants, method)(*args), None
        except Exception as error:
            answer, failure = None, f"{type(error).__name__}: {error}".splitlines()[0][:300]
        pipe.send((answer, failure, contestants.still_works()))


@contextlib.contextmanager
def _tuning_lock() -> Iterator[None]:
    """A lock on a file, unlike a semaphore, is released if its holder is killed."""
    with open(__file__) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _effort(entries: Iterable[Entry]) -> int:
    return sum(COMPILERS[entry.contestant][1] for entry in entries)


class Team:
    """One worker for hierc and eager PyTorch, and several for each peer that compiles."""

    def __init__(self, settings: Settings, jobs: int, limit_s: float) -> None:
        self.settings, self.jobs, self.limit_s = settings, jobs, limit_s
        self.main = Worker(settings, limit_s)
        self.holders: dict[Worker, list[Entry]] = {}
        self.failed: list[tuple[Entry, Result]] = []
        self.machine: dict[str, str] = {}
        self.start = time.monotonic()

    def run(self, entries: list[Entry]) -> Iterator[tuple[Entry, Result]]:
        self._compile(entries)
        self._note("compiled")
        yield from self.failed
        # Each leaves when it is done, because eager PyTorch needs most of the GPU's memory.
        for worker, held in self.holders.items():
            yield from ((entry, worker.measure(entry)) for entry in held)
            worker.stop()
        if self.holders:
            self._note("timed the compiled peers")
        for entry in entries:
            if entry.contestant not in COMPILERS:
                yield entry, self.main.measure(entry)
        self.main.stop()
        self._note("timed")

    def _compile(self, entries: list[Entry]) -> None:
        # The products are slowest to compile, and they come last in the tables.
        theirs = [entry for entry in reversed(entries) if entry.contestant in COMPILERS]
        ours = [entry for entry in entries if entry.contestant == "hierc"]
        with ThreadPoolExecutor(self.jobs) as threads:
            our_threads = max(1, self.jobs // 4) if theirs else self.jobs
            tasks = [threads.submit(self._compile_ours, ours, our_threads)]
            for library in dict.fromkeys(library for library, _ in COMPILERS.values()):
                queue = deque(e for e in theirs if COMPILERS[e.contestant][0] == library)
                share = _effort(queue) / _effort(theirs) if queue else 0
                count = min(len(queue), max(1, round((self.jobs - 2) * share)))
                tasks += [threads.submit(self._compile_from, queue) for _ in range(count)]
        for task in tasks:
            task.result()

    def _compile_ours(self, entries: list[Entry], threads: int) -> None:
        self.machine = self.main.ask("describe")
        for first in range(0, len(entries), ROWS_AT_ONCE):
            with contextlib.suppress(WorkerError):
                self.main.compile(entries[first : first + ROWS_AT_ONCE], threads)

    def _compile_from(self, queue: deque[Entry]) -> None:
        worker = Worker(self.settings, self.limit_s)
        held = self.holders.setdefault(worker, [])
        with contextlib.suppress(IndexError):
            while entry := queue.popleft():
                try:
                    worker.compile([entry])
                    held.append(entry)
                except WorkerError as error:
                    self.failed.append((entry, Result(failure=str(error))))

    def _note(self, what: str) -> None:
        print(f"{what} after {time.monotonic() - self.start:.1f} s", file=sys.stderr)
