"""The one way that every contestant is timed.

A batch is many calls back to back, then a wait, on the host's clock. A short batch's time is taken
from a long one's, so that the cost of starting and of waiting, which differs between libraries,
counts for nobody. Each of the two is a median.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

BATCHES = 5
SETTLING_US = 200_000
# At the power limit the clock keeps swinging, by up to a fifth for a third of a second at a time.
SWING_US = 800_000

# A call this long is timed only twice.
SLOW_US = 50_000

# A graph holds as many calls as take this long, up to a limit.
GRAPH_US = 2000
MOST_CALLS_IN_GRAPH = 20


@dataclass(frozen=True)
class Runner:
    call: Callable[[], Any]
    wait: Callable[[Any], Any]
    # Python's cost could hide the GPU's in a call under this time, so a graph of it is timed too.
    graph_below_us: float = 0
    repeats: int = 1  # How often `call` does the work.
    captured: Runner | None = None  # What a graph replays, whose arrays must outlive it.


class Timed(NamedTuple):
    runner: Runner  # The faster of the calls themselves and their graph.
    us: float


def settle(runner: Runner) -> None:
    """Tensor cores reach the card's power limit, and its clock then drops by about a tenth. Running
    until that has happened keeps a contestant that follows a pause from looking faster."""
    alone = _batch(runner, 1)
    if alone < SETTLING_US:
        _batch(runner, round(SETTLING_US / alone))


def measure(runner: Runner, batch_us: float, span_us: float = 0) -> Timed:
    """The batches go on for at least `span_us`."""
    # A lone call is too noisy to decide by: one slow wake-up would time Python's launches.
    direct = Timed(runner, _per_call(runner, batch_us, span_us))
    if direct.us >= runner.graph_below_us:
        return direct
    graph = _captured(runner, max(1, min(MOST_CALLS_IN_GRAPH, int(GRAPH_US / direct.us))))
    if graph is None:
        return direct
    replayed = Timed(graph, _per_call(graph, batch_us, span_us) / graph.repeats)
    return replayed if replayed.us < direct.us else direct


def ratio(runner: Runner, other: Timed, batch_us: float) -> tuple[float, float]:
    """The first's time over the other's, and the noise in that as a share of it. They take short
    turns, so the clock's swings cancel."""
    turn_us = batch_us / 4
    first = measure(runner, turn_us)

    def turn(timed: Timed) -> float:
        return _per_call(timed.runner, turn_us, 0) / timed.runner.repeats

    turns = BATCHES if max(first.us, other.us) < SLOW_US else 2
    ratios = [turn(first) / turn(other) for _ in range(turns)]
    middle = statistics.median(ratios)
    return middle, (max(ratios) - min(ratios)) / 2 / middle


def _per_call(runner: Runner, batch_us: float, span_us: float) -> float:
    alone = min(_batch(runner, 1) for _ in range(2))
    if alone > SLOW_US:
        return alone
    if alone > batch_us:
        return statistics.median([alone, _batch(runner, 1), _batch(runner, 1)])
    # The first batch wakes the clocks, and corrects a count that a slow wait has made too small.
    count = round(batch_us / alone)
    count = max(count, round(count * batch_us / _batch(runner, count)))
    # A lone call would not do for the short batch: it starts and waits differently.
    few = max(1, count // 3)
    pairs: list[tuple[float, float]] = []
    while len(pairs) < BATCHES or sum(map(sum, pairs)) < span_us:
        pairs.append((_batch(runner, few + count), _batch(runner, few)))
    long, short = (statistics.median(times) for times in zip(*pairs))
    return float((long - short if long > short else long) / count)


def _batch(runner: Runner, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        result = runner.call()
    runner.wait(result)
    return (time.perf_counter() - start) * 1e6


def _captured(runner: Runner, repeats: int) -> Runner | None:
    """None for a call that a graph cannot hold."""
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.stream(torch.cuda.Stream()):
            runner.wait(runner.call())
            runner.wait(_call_without_waiting(runner))
            graph.capture_begin()
            try:
                for _ in range(repeats):
                    runner.call()
            finally:
                graph.capture_end()
    except RuntimeError:
        runner.wait(None)
        return None
    return Runner(graph.replay, runner.wait, repeats=repeats, captured=runner)


def _call_without_waiting(runner: Runner) -> Any:
    """Raises if PyTorch would wait for the GPU, which would spoil a capture halfway."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        return runner.call()
    finally:
        torch.cuda.set_sync_debug_mode("default")
