"""Times many schedules of a row on the GPU, through the driver alone.

PyTorch takes longer to load than a thousand schedules take to time. Results are not checked.
"""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_float, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

import cases
import hierrt
import numpy as np
from hierrt import binding, dtypes, library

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
        library.check(library.lib.hier_select_gpu(0))
        self._driver = ctypes.CDLL(os.environ.get("HIER_CUDA_DRIVER", "libcuda.so.1"))
        self._stream = self._create("cuStreamCreate", NON_BLOCKING)
        self._events = [self._create("cuEventCreate", 0) for _ in range(BATCHES + 1)]
        self._args: list[library.Arg] = []

    def load(self, case: cases.Case) -> None:
        for arg in self._args:
            library.lib.hier_device_free(c_void_p(arg.data))
        self._args = [self._allocate(array) for array in case.arrays("output")]
        for array in case.arrays("input", "inout"):
            self._args.append(self._allocate(array))
            self._fill(self._args[-1].data, array.bytes, draw(array, case.fills.get(array.name)))
        self._args += [binding.scalar_arg(*each) for each in case.scalars.items()]

    def prepare(self, kernel: hierrt.Kernel) -> c_void_p:
        """For any thread. The call must be timed, which frees it, before the kernel goes."""
        call = c_void_p()
        library.check(library.lib.hier_prepare(kernel._handle, *binding.pack(self._args), call))
        return call

    def microseconds(self, call: c_void_p) -> float:
        count = min(MOST_CALLS, round(BATCH_US / (us := self._replay(call, 1))))
        if count > 1:
            us = self._replay(call, count)
        library.lib.hier_call_free(call)
        return us

    def _replay(self, call: c_void_p, count: int) -> float:
        """The calls are a graph, so that Python's time does not count."""
        graph, runnable, elapsed = c_void_p(), c_void_p(), [c_float() for _ in range(BATCHES)]
        self._call("cuStreamBeginCapture_v2", self._stream, THREAD_LOCAL_CAPTURE)
        statuses = [library.lib.hier_call_run(call, self._stream) for _ in range(count)]
        self._call("cuStreamEndCapture", self._stream, byref(graph))
        library.check(max(statuses))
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

    def _allocate(self, array: cases.Array) -> library.Arg:
        data, code = c_void_p(), dtypes.BY_NAME[array.type].code
        library.check(library.lib.hier_device_alloc(c_size_t(array.bytes), byref(data)))
        shape = (c_int64 * len(array.shape))(*array.shape)
        size, name = ctypes.sizeof(library.Arg), array.name.encode()
        return library.Arg(size, name, library.DEVICE_ARRAY, code, len(shape), data, shape)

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
