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
from typing import Any

import torch

BATCHES = 5
SETTLING_US = 200_000
# At the power limit the clock keeps swinging, by up to a fifth for a third of a second at a time.
SWING_US = 800_000

# Below this, Python's cost for a call could hide the GPU's, so the calls are replayed from a graph.
GRAPH_BELOW_US = 80
CALLS_IN_GRAPH = 20


@dataclass
class Runner:
    call: Callable[[], Any]
    wait: Callable[[Any], Any]
    can_capture: bool = False


def settle(runner: Runner) -> None:
    """Tensor cores reach the card's power limit, and its clock then drops by about a tenth. Running
    until that has happened keeps a contestant that follows a pause from looking faster."""
    alone = _batch(runner, 1)
    if alone < SETTLING_US:
        _batch(runner, round(SETTLING_US / alone))


def microseconds(runner: Runner, batch_us: float, span_us: float = 0) -> float:
    """The batches go on for at least `span_us`."""
    # A lone call is too noisy to decide by: one slow wake-up would time Python's launches.
    direct = _per_call(runner, batch_us, span_us)
    if direct < GRAPH_BELOW_US and runner.can_capture:
        return _per_call(_captured(runner), batch_us, span_us) / CALLS_IN_GRAPH
    return direct


def ratio(runner: Runner, other: Runner, batch_us: float) -> float:
    """The first's time over the other's. They take short turns, so the clock's swings cancel."""
    turn_us = batch_us / 4
    return statistics.median(
        microseconds(runner, turn_us) / microseconds(other, turn_us) for _ in range(BATCHES)
    )


def _per_call(runner: Runner, batch_us: float, span_us: float) -> float:
    alone = min(_batch(runner, 1) for _ in range(2))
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


def _captured(runner: Runner) -> Runner:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        runner.wait(runner.call())
        graph.capture_begin()
        for _ in range(CALLS_IN_GRAPH):
            runner.call()
        graph.capture_end()
    return Runner(graph.replay, runner.wait)
