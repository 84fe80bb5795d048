"""Times many schedules of a row on the GPU, through the driver alone.

PyTorch takes longer to load than a thousand schedules take to time. Results are not checked.
"""

from __future__ import annotations

import ctypes
import math
import os
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from typing import Any

import cases
import hierrt
import numpy as np
from hierrt import dtypes, library
from hierrt.library import native

BATCHES, BATCH_US, MOST_CALLS = 3, 150, 20
# An input repeats after so many elements.
PERIOD = 1 << 22
THREAD_LOCAL_CAPTURE, NON_BLOCKING = 1, 1


def draw(array: cases.Array, fill: cases.Fill | None) -> Any:
    """An input's first elements. Without a Fill, integers are 0, which is a safe subscript."""
    count, random = array.bytes * 8 // int(array.type.lstrip("bfiu")), np.random.default_rng(0)
    if fill and fill.kind == "offsets":
        ends = np.cumsum(random.exponential(size=count))
        values = fill.low + (ends - ends[0]) / (ends[-1] - ends[0]) * (fill.high - fill.low)
    elif fill:
        shares = random.random(min(count, PERIOD)) ** (8 if fill.kind == "skewed" else 1)
        values = fill.low + shares * (fill.high - fill.low)
    else:
        values = random.random(min(count, PERIOD // 16), np.float32) - 0.5
    if array.type == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(dtypes.BY_NAME[array.type].library_name)


class Stopwatch:
    """Holds the arrays of one row at a time."""

    def __init__(self) -> None:
        if ctypes.CDLL(library.PATH).hier_select_gpu(0):
            raise hierrt.NoGpuError(native.why_no_gpu())
        self._driver = ctypes.CDLL(os.environ.get("HIER_CUDA_DRIVER", "libcuda.so.1"))
        self._stream = self._create("cuStreamCreate", NON_BLOCKING)
        self._events = [self._create("cuEventCreate", 0) for _ in range(BATCHES + 1)]
        self._addresses: list[c_void_p] = []
        self._arguments: dict[str, Any] = {}

    def load(self, case: cases.Case) -> None:
        while self._addresses:
            self._call("cuMemFree_v2", self._addresses.pop())
        self._arguments = dict(case.scalars)
        for array in case.arrays("output"):
            self._allocate(array)
        for array in case.arrays("input", "inout"):
            self._fill(self._allocate(array), array.bytes, draw(array, case.fills.get(array.name)))

    def prepare(self, kernel: hierrt.Kernel) -> Any:
        """For any thread."""
        call = native.Call(kernel._native, kernel)
        call._bind(self._arguments, [], (0, 0))
        return call

    def microseconds(self, call: Any) -> float:
        count = min(MOST_CALLS, round(BATCH_US / (us := self._replay(call, 1))))
        if count > 1:
            us = self._replay(call, count)
        return us

    def _replay(self, call: Any, count: int) -> float:
        """The calls are a graph, so that Python's time does not count."""
        graph, runnable, elapsed = c_void_p(), c_void_p(), [c_float() for _ in range(BATCHES)]
        self._call("cuStreamBeginCapture_v2", self._stream, THREAD_LOCAL_CAPTURE)
        try:
            for _ in range(count):
                call._launch(self._stream.value, True)
        finally:
            self._call("cuStreamEndCapture", self._stream, byref(graph))
        self._call("cuGraphInstantiateWithFlags", byref(runnable), graph, c_uint64(0))
        for event in self._events:
            self._call("cuGraphLaunch", runnable, self._stream)
            self._call("cuEventRecord", event, self._stream)
        self._call("cuStreamSynchronize", self._stream)
        for milliseconds, start, end in zip(elapsed, self._events, self._events[1:]):
            self._call("cuEventElapsedTime", byref(milliseconds), start, end)
        self._call("cuGraphExecDestroy", runnable)
        self._call("cuGraphDestroy", graph)
        return min(each.value for each in elapsed) * 1e3 / count

    def _allocate(self, array: cases.Array) -> int:
        self._addresses.append(address := c_void_p())
        self._call("cuMemAlloc_v2", byref(address), c_size_t(array.bytes))
        assert address.value
        memory = memoryview((ctypes.c_char * array.bytes).from_address(address.value))
        elements = np.frombuffer(memory, f"V{array.bytes // math.prod(array.shape)}").reshape(
            array.shape
        )
        code = dtypes.BY_NAME[array.type].code
        self._arguments[array.name] = native.view_of_numpy(elements.__array_struct__, code, True)
        return address.value

    def _fill(self, address: int, size: int, values: Any) -> None:
        start, done = c_uint64(address), values.nbytes
        host = c_void_p(values.ctypes.data)
        self._call("cuMemcpyHtoDAsync_v2", start, host, c_size_t(done), self._stream)
        while done < size:
            more = c_size_t(min(done, size - done))
            self._call("cuMemcpyDtoDAsync_v2", c_uint64(address + done), start, more, self._stream)
            done += more.value
        self._call("cuStreamSynchronize", self._stream)

    def _create(self, function: str, flags: int) -> c_void_p:
        handle = c_void_p()
        self._call(function, byref(handle), flags)
        return handle

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._driver, function)(*arguments):
            raise hierrt.DeviceError(f"{function} failed with status {status}")
