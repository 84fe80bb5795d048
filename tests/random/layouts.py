"""Arrays as views inside larger buffers, whose other bytes are guards that nothing may change."""

import numpy as np

# A NaN in every float type, so that reading a guard shows too.
GUARD = np.array([0xFA, 0xFF], np.uint8)
GUARD_BYTES = 256  # before and after, which keeps the allocation's alignment
VECTOR_BYTES = 16

LAYOUTS = ("plain", "transposed", "reversed", "offset", "padded", "window", "aligned")


def margins(layout, shape, itemsize):
    """The elements of guard before and after each axis."""
    outer, vector = len(shape) - 1, VECTOR_BYTES // itemsize
    if not shape or layout not in ("padded", "window", "aligned"):
        return [(0, 0)] * len(shape)
    return {
        "padded": [(0, 0)] * outer + [(0, 8)],
        "window": [(1, 1)] * outer + [(1, 2)],
        # Every row starts on 16 bytes, as vectors and TMA need, wherever it ends.
        "aligned": [(1, 1)] * outer + [(vector, vector + -shape[-1] % vector)],
    }[layout]


class Buffer:
    """`view` has the elements of `data`, and lies within the bytes of `memory`."""

    def __init__(self, data, layout):
        self.layout, self.dtype = layout, data.dtype
        self.shape = data.shape[::-1] if layout == "transposed" else data.shape
        self.margins = margins(layout, self.shape, data.itemsize)
        self.outer_shape = [size + sum(around) for size, around in zip(self.shape, self.margins)]
        self.start = GUARD_BYTES + data.itemsize * (layout == "offset")
        self.end = self.start + data.itemsize * int(np.prod(self.outer_shape))
        self.memory = np.tile(GUARD, (self.end + GUARD_BYTES + 1) // 2)
        self.view = self.view_of(self.memory)
        self.view[...] = data

    def view_of(self, memory):
        whole = memory[self.start : self.end].view(self.dtype).reshape(self.outer_shape)
        step = -1 if self.layout == "reversed" else 1
        inner = (slice(before, before + n) for n, (before, _) in zip(self.shape, self.margins))
        view = whole[(*inner, ...)][(*[slice(None, None, step)] * whole.ndim, ...)]
        return view.T if self.layout == "transposed" else view

    def damage(self, after, is_output):
        """What is wrong with `after`, the memory as a kernel left it; "" if nothing is."""
        if is_output:
            self.view_of(after)[...] = self.view
        changed = np.flatnonzero(after != self.memory)
        if not changed.size:
            return ""
        element = (changed[0] - self.start) // self.dtype.itemsize
        place = f"{element} elements from its buffer's start"
        if self.start <= changed[0] < self.end:
            at = np.unravel_index(element, self.outer_shape)
            place = f"at {[int(i) - before for i, (before, _) in zip(at, self.margins)]}"
        what = "outside it" if is_output else "in or around this input"
        return f"{changed.size} bytes {what} were changed, first {place} of {list(self.shape)}"
