"""Data at the edges of its type. Each function takes ordinary values and makes them hostile."""

import numpy as np


def limits(type_name):
    return np.finfo({"f16": "f2", "bf16": "f4", "f32": "f4", "f64": "f8"}[type_name])


def region(kernel, shape):
    """Scattered elements, the start of each row, some whole rows, or everything."""
    form = kernel.pick("scattered", "scattered", "start", "rows", "all") if shape else "all"
    if form == "start":
        return np.broadcast_to(np.arange(shape[-1]) < kernel.pick(1, shape[-1] // 2), shape)
    drawn = kernel.numbers.random((*shape[:-1], 1) if form == "rows" else shape)
    return np.broadcast_to(drawn < (1 if form == "all" else kernel.pick(0.05, 0.5)), shape)


def huge(kernel, values, type_name):
    """Products of two, or sums of a few, come near to overflow."""
    top = limits(type_name).maxexp
    return values * 2.0 ** kernel.pick(top // 8, top // 4, top // 2 - 3, top // 2 + 2, top - 3)


def tiny(kernel, values, type_name):
    """They, or their products, are subnormal or nearly so."""
    bottom = limits(type_name).minexp
    return values * 2.0 ** kernel.pick(bottom // 2 - 2, bottom + 6, bottom, bottom - 4)


def zero(kernel, values, type_name):
    return np.where(region(kernel, values.shape), kernel.pick(0.0, 0.0, -0.0), values)


def masked(kernel, values, type_name):
    mask = kernel.pick(-np.inf, float(limits(type_name).min))
    return np.where(region(kernel, values.shape), mask, values)


def tied(kernel, values, type_name):
    """Two or three values, whose products and quotients need rounding."""
    return kernel.numbers.choice(kernel.some([0.1, 0.7, 41 / 3]), values.shape)


# Those of one program. Huge and tiny operands together give ordinary results.
MOODS = ((huge,), (tiny,), (huge, tiny), (zero,), (masked,), (tied,), (tiny, zero, masked, tied))


def extreme_integers(kernel, values):
    """The ends of the type, and the first integers that f32 and f64 cannot hold."""
    ends = np.iinfo(values.dtype)
    wanted = (ends.min, ends.max, ends.max // 2 + 1, 0, -1, 2**24 + 1, 2**53 + 1)
    extremes = np.array([n for n in wanted if ends.min <= n <= ends.max], values.dtype)
    chosen = kernel.numbers.choice(extremes, values.shape)
    return np.where(region(kernel, values.shape), chosen, values)
