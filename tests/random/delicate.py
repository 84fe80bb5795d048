"""Steps whose results a careless rewrite, rounding, conversion or wide store would change."""

import numpy as np
from expressions import COMPARISONS, at, operand
from formulas import LOWEST, softmax_parts
from kernel import Dim, Index
from statements import decorate, some_indices, store, temporary, use


def rows_and_column(kernel):
    indices = some_indices(kernel, 1)
    return indices, indices[:-1], indices[-1]


def given(kernel, type_name, indices, make):
    """Reads a new input, whose values `make` gives for a shape."""
    dims = [index.dim for index in indices]
    values = make(tuple(dim.value for dim in dims))
    return at(kernel.array("input", type_name, dims, values), indices)


def scaled_softmax(kernel):
    """A product is rounded the same way under the maximum and beside it."""
    indices, rows, column = rows_and_column(kernel)
    scale, c = kernel.scalar("f32", kernel.pick(0.3, 1000.1, 7e11, -3e7)), column.name
    x = operand(kernel, "float", indices)
    value = kernel.pick(f"{scale} * {x}", f"{x} * {scale}", f"{x} / (1 / {scale})")
    if kernel.chance(0.3):
        value = f"{c} < {column.dim.text} // 2 ? {kernel.pick('-inf', LOWEST)} : {value}"
    scores = temporary(kernel, "float", indices, value)
    top, weights, total = softmax_parts(kernel, scores, indices, column)
    z, top, e, total = use(scores, indices), use(top, rows), use(weights, indices), use(total, rows)
    kind, free, value = kernel.pick(
        *[("float", indices, f"{e} / {total}")] * 3,
        ("float", indices, f"sqrt({top} - {z})"),
        ("bool", indices, f"{z} - {top} == 0"),
        ("float", rows, f"{top} + log({total}) - sum[{c}]({e} * {z}) / {total}"),
    )
    store(kernel, kind, free, value)


def compared_quotient(kernel):
    """Quotients that lie exactly on a threshold, or have a divisor of any size."""
    indices, rows, column = rows_and_column(kernel)
    if kernel.chance(0.5):
        whole = kernel.pick(82, 94, 110, 6)
        type_name = kernel.pick("i32", "u8", "f32", "f64")
        x = given(kernel, type_name, indices, lambda shape: kernel.numbers.integers(0, 5, shape))
        quotient = f"{x} * {whole // 2} / {kernel.scalar(kernel.pick('i32', 'f32'), whole)}"
    else:
        x = f"abs({operand(kernel, 'float', indices)})"
        reduced = f"{kernel.pick('max', 'max', 'sum')}[{column.name}]({x})"
        quotient = f"{x} / {use(temporary(kernel, 'float', rows, reduced), rows)}"
    if kernel.chance(0.5):
        quotient = use(temporary(kernel, "float", indices, quotient), indices)
    kind, value = kernel.pick(
        *[("bool", f"{quotient} {kernel.pick(*COMPARISONS)} {kernel.pick(0.5, 1)}")] * 2,
        ("int", f"i32(floor({quotient}))"),
        ("float", quotient),
    )
    store(kernel, kind, indices, value)


def factor_in_a_sum(kernel):
    """The factor keeps the terms in range, so the sum overflows or underflows without it."""
    row, column, summed = kernel.indices(3)
    size, type_name = kernel.pick(1e20, 1e20, 1e-24, 3.0), kernel.pick("f32", "f32", "bf16")
    left, right = (
        given(kernel, type_name, used, lambda shape: kernel.numbers.uniform(0, size, shape))
        for used in ([row, summed], kernel.shuffled([summed, column]))
    )
    term = kernel.pick(
        f"{left} * {kernel.scalar('f32', 1 / size)} * {right}",
        f"{left} / {size} * {right}",
        f"{left} * ({right} * {given(kernel, 'f32', [row], lambda n: np.full(n, 1 / size))})",
    )
    store(kernel, "float", [row, column], f"sum[{summed.name}]({term})")


def running_product(kernel):
    """After an early zero, the rest alone would overflow."""
    indices, rows, column = rows_and_column(kernel)

    def factors(shape):
        values = np.full(shape, kernel.pick(40.0, -1e6, 1e15))
        values[..., :2] = (0.5, 0)[: shape[-1]]
        return values

    x = given(kernel, kernel.pick("f32", "f32", "f64", "bf16"), indices, factors)
    name, free = kernel.pick(("cumprod", indices), ("cumprod", indices), ("prod", rows))
    store(kernel, "float", free, f"{name}[{column.name}]({x})")


def mixed_signs(kernel):
    """Signed and unsigned integers are ordered by value."""
    indices = some_indices(kernel, 1)
    unsigned = operand(kernel, "int", indices, kernel.pick("u32", "u64", "u8"))
    type_name = kernel.pick("i32", "i64", "i8")
    signed = kernel.pick(None, None, "-1") or (
        kernel.scalar(type_name, -3)
        if kernel.chance(0.4)
        else operand(kernel, "int", kernel.some(indices), type_name)
    )
    a, b = kernel.shuffled([unsigned, signed])
    test = f"{a} {kernel.pick(*COMPARISONS)} {b}"
    kind, value = kernel.pick(
        ("bool", test),
        ("int", f"{test} ? 1 : 2"),
        ("int", f"{kernel.pick('min', 'max')}({a}, {b})"),
    )
    store(kernel, kind, indices, value)


def whole_numbers(kernel):
    """Integers that f32 cannot hold pass through / or ** on their way back to an integer."""
    indices, type_name = some_indices(kernel, 1), kernel.pick("i32", "i64", "u8")
    a, b = (
        given(kernel, type_name, used, lambda shape: kernel.numbers.integers(1, 15, shape))
        for used in (indices, kernel.some(indices))
    )
    value = kernel.pick(f"{a} ** {b}", f"3 ** {b} + {a}", f"({a} + 1000000000) / {b}")
    kind, form = kernel.pick(
        ("int", "i64({})"),
        ("int", f"i64({kernel.pick('floor', 'ceil', 'round')}({{}}))"),
        ("bool", f"{{}} {kernel.pick(*COMPARISONS)} 500000003"),
    )
    store(kernel, kind, indices, form.format(value))


def ragged_layer(kernel):
    """Tensor cores and TMA can take the operands, but the result's rows end within 16 bytes."""
    type_name, depth = kernel.pick("f16", "bf16"), kernel.pick(16, 32, 64)
    summed, column = (
        Index(kernel.name("k_"), Dim(str(size), size))
        for size in (depth, kernel.pick(20, 33, 62, 100))
    )
    row = kernel.index([column], 0.9, least=16)
    sides = [operand(kernel, "float", [i, summed], type_name) for i in (row, column)]
    output = kernel.array("output", kernel.pick(type_name, type_name, "f32"), [row.dim, column.dim])
    kernel.layouts[output.name] = "aligned"
    value = decorate(kernel, f"sum[{summed.name}]({' * '.join(sides)})", [row, column])
    kernel.say(f"{at(output, [row, column])} = {value}")
