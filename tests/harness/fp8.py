"""The 8-bit floats, from a list of each type's 256 values."""

import numpy as np


def _list_values(exponent_bits, last):
    """`last` are the values of the highest codes, which are not finite."""
    one, bias = 1 << (7 - exponent_bits), (1 << (exponent_bits - 1)) - 1
    exponents, fractions = np.divmod(np.arange(128 - len(last)), one)
    finite = ((exponents > 0) + fractions / one) * 2.0 ** (np.maximum(exponents, 1) - bias)
    return np.float32([*finite, *last, *-finite, *np.negative(last)])


VALUES = {"f8e4m3": _list_values(4, [np.nan]), "f8e5m2": _list_values(5, [np.inf, *[np.nan] * 3])}


def encode(type_name, values):
    """The codes of the nearest values, with ties going to the even code."""
    values = np.asarray(values, np.float64)
    listed = VALUES[type_name][:128].astype(np.float64)
    finite = listed[np.isfinite(listed)]
    middles = (finite[:-1] + finite[1:]) / 2
    below, above = (np.searchsorted(middles, abs(values), side) for side in ("left", "right"))
    codes = np.where(below % 2 == 0, below, above)
    codes = codes + (np.isinf(values) & np.isinf(listed).any())
    return np.where(np.isnan(values), 127, codes + 128 * np.signbit(values)).astype(np.uint8)


def rounded(type_name, values):
    return VALUES[type_name][encode(type_name, values)]
