"""Random programs. Each is a few steps, and each step is a family of statements that people write,
with its shapes, types and expressions left to chance. Later steps read what earlier ones stored.
"""

import numpy as np
from expressions import Expressions, at, gather, loose_subscript, narrow, operand
from kernel import Array, Dim, Index, Kernel, points

KINDS = ("float", "float", "float", "int", "int", "bool")


def where(indices):
    binders = [index.binder() for index in indices if index.binder() != index.name]
    return f" where {', '.join(binders)}" if binders else ""


def some_indices(kernel, fewest=0, most=3, share=1.0):
    """Often those of an earlier result, so that there is something to fuse."""
    earlier = [a.dims for a in kernel.arrays if a.role != "input" and fewest <= len(a.dims) <= most]
    if earlier and kernel.chance(0.65):
        return kernel.indices_of(kernel.pick(earlier[-1], kernel.pick(*earlier)))
    return kernel.indices(kernel.pick(*range(fewest, most + 1), max(fewest, min(2, most))), share)


def temporary(kernel, kind, indices, value):
    array = Array(kernel.name("T"), "temporary", kind, tuple(index.dim for index in indices))
    kernel.say(
        f"{array.name}[{', '.join(index.name for index in indices)}] = {value}{where(indices)}"
    )
    kernel.arrays.append(array)
    return array


def writable(kernel, kind, dims, role=None):
    """An array that exists before it is stored to."""
    fitting = [
        a for a in kernel.arrays if a.role != "input" and (a.kind, a.dims) == (kind, tuple(dims))
    ]
    if fitting and not role and kernel.chance(0.6):
        return kernel.pick(*fitting)
    role = role or kernel.pick("output", "output", "inout", "temporary")
    array = kernel.array(role, kernel.type_of(kind), dims)
    if role == "temporary":
        kernel.say(array.declaration())
    return array


def store(kernel, kind, indices, value):
    if not any(index.span for index in indices) and kernel.chance(0.5):
        return temporary(kernel, kind, indices, value)
    array = writable(kernel, kind, [index.dim for index in indices])
    kernel.say(f"{at(array, indices)} = {value}{where(indices)}")
    return array


def combiner(kernel, kind):
    return kernel.pick("max=", "min=", *("+=", "+=", "+=", "-=") * (kind != "bool"))


def use(array, indices):
    array.is_read = True
    return at(array, indices)


def again(indices):
    """The same names for another statement, which must find their ranges afresh."""
    return [Index(index.name, index.dim) for index in indices]


def decorate(kernel, value, indices):
    """A prologue or an epilogue."""
    if kernel.chance(0.55):
        return value
    other = kernel.pick("0.5", None, None) or operand(kernel, "float", kernel.some(indices))
    return kernel.pick(
        f"({value} + {other})",
        f"({value} * {other})",
        f"max({value} - {other}, 0)",
        f"tanh({value} * {other})",
    )


# ---- The steps ----


def general(kernel):
    kind, indices = (
        kernel.pick(*KINDS),
        some_indices(kernel, most=4, share=kernel.pick(0.5, 0.7, 1)),
    )
    if indices and kernel.chance(0.2):
        narrow(kernel, indices[-1], indices[:-1])
    value = Expressions(kernel, indices).make(kind, indices, kernel.pick(1, 2, 2, 3))
    store(kernel, kind, kernel.shuffled(indices) if kernel.chance(0.3) else indices, value)


def combine(kernel):
    kind, indices = kernel.pick(*KINDS), some_indices(kernel, 1)
    if kernel.chance(0.2):
        narrow(kernel, indices[-1], indices[:-1])
    kept = kernel.some(indices, 0)
    array = writable(kernel, kind, [index.dim for index in kept])
    value = Expressions(kernel, indices).make(kind, indices, kernel.pick(0, 1, 2))
    kernel.say(f"{at(array, kept)} {combiner(kernel, kind)} {value}{where(indices)}")


def in_place(kernel):
    """The value reads the target elsewhere, which must not see the statement's own writes."""
    kind, indices = kernel.pick("float", "int"), some_indices(kernel, 1)
    if kernel.chance(0.4) and points(indices[:1]) ** 2 <= kernel.budget:
        indices = kernel.indices_of([indices[0].dim] * 2)
    array = writable(kernel, kind, [index.dim for index in indices], kernel.pick("inout", None))
    moved = [kernel.pick(i.name, f"{i.dim.text} - 1 - {i.name}", f"{i.name} // 2") for i in indices]
    is_square = len(indices) == 2 and indices[0].dim == indices[1].dim
    other = f"{array.name}[{', '.join(moved[::-1] if is_square else moved)}]"
    value = Expressions(kernel, indices).make(kind, indices, kernel.pick(0, 1))
    sign = kernel.pick("=", "=", combiner(kernel, kind))
    kernel.say(f"{at(array, indices)} {sign} {other} + {value}")


def scatter(kernel):
    kind, indices = kernel.pick(*KINDS), some_indices(kernel, 1, 2)
    skips = kernel.chance(0.4)
    bins, rest = kernel.dim(kernel.budget**0.6, least=1), kernel.some(indices, 0)[:1]
    if points(rest) * bins.value > kernel.budget:
        rest = []
    array = writable(kernel, kind, [bins, *(index.dim for index in rest)])
    if not skips and kernel.chance(0.2):
        first = f"{kernel.pick(*indices).name} % {bins.text}"
    else:
        first = (loose_subscript if skips else gather)(kernel, indices, bins)
    target = f"{array.name}[{', '.join([first, *(index.name for index in rest)])}]{'?' * skips}"
    counts = kind == "int" and kernel.chance(0.3)
    value = "1" if counts else Expressions(kernel, []).make(kind, indices, kernel.pick(0, 1))
    kernel.say(f"{target} {combiner(kernel, kind)} {value}{where(indices)}")


def permute(kernel):
    """A store with `=` through a subscript that no two points share."""
    kind, indices = kernel.pick(*KINDS), some_indices(kernel, 1, 2)
    first, array = indices[0], writable(kernel, kind, [index.dim for index in indices])
    moved, skips = kernel.pick(f"{first.name} + 2", f"2 * {first.name} - 1"), kernel.chance(0.5)
    if not skips:
        order = kernel.subscript_array([first.dim], kernel.numbers.permutation(first.dim.value))
        moved = at(order, [first])
    value = Expressions(kernel, indices).make(kind, indices, kernel.pick(0, 1))
    target = ", ".join([moved, *(index.name for index in indices[1:])])
    kernel.say(f"{array.name}[{target}]{'?' * skips} = {value}{where(indices)}")


def transpose(kernel):
    kind, indices = kernel.pick(*KINDS), some_indices(kernel, 2, 4)
    value = operand(kernel, kind, indices)
    value = decorate(kernel, value, indices) if kind == "float" else value
    store(kernel, kind, kernel.shuffled(indices), value)


def contraction(kernel):
    counts = [kernel.pick(0, 0, 0, 1), *(kernel.pick(1, 1, 1, 1, 2) for _ in range(3))]
    indices = kernel.indices(sum(counts))
    if kernel.chance(0.4):
        indices[:2] = some_indices(kernel, 2, 2, 0.6)
        indices[2:] = [kernel.index(indices[:2], 1 / (len(indices) - 2)) for _ in indices[2:]]
    rows, summed, columns, batch = ([indices.pop(0) for _ in range(n)] for n in counts[::-1])
    kind = kernel.pick("float", "float", "float", "float", "int")
    type_name = kernel.pick("i8", "u8", "i32") if kind == "int" else kernel.type_of(kind)
    sides = []
    for own in (rows, columns):
        used = batch + kernel.pick(own + summed, summed + own, kernel.shuffled(own + summed))
        side = operand(kernel, kind, used, type_name)
        sides.append(
            decorate(kernel, side, used) if kind == "float" and kernel.chance(0.4) else side
        )
    name, form = kernel.pick(
        *[("sum", "{} * {}")] * 7,
        ("min", "{} + {}"),
        ("max", "{} * {}"),
        ("sum", "abs({} - {})"),
        ("sum", "({} - {}) ** 2"),
    )
    free, body = batch + kernel.pick(rows + columns, columns + rows), form.format(*sides)
    if name == "sum" and kernel.chance(0.15):
        array = writable(kernel, kind, [index.dim for index in free])
        kernel.say(f"{at(array, free)} += {body}")
        return
    if kernel.chance(0.1):
        narrow(kernel, summed[0], free)
    value = f"{name}[{', '.join(index.binder() for index in summed)}]({body})"
    store(kernel, kind, free, decorate(kernel, value, free) if kind == "float" else value)


def convolution(kernel):
    rank, taps, stride, pad = (
        kernel.pick(1, 2),
        kernel.pick(1, 2, 3, 3),
        kernel.pick(1, 1, 2),
        kernel.pick(0, 1),
    )
    out_channel, in_channel, *places = kernel.indices(2 + rank, 0.85)
    window = kernel.indices_of([Dim(str(taps), taps)] * rank)
    type_name, order = kernel.type_of("float"), kernel.pick(1, -1)
    image = kernel.array(
        "input", type_name, [in_channel.dim, *(place.dim for place in places)][::order]
    )
    moved = [f"{stride} * {place.name} + {tap.name} - {pad}" for place, tap in zip(places, window)]
    pixel = f"{image.name}[{', '.join([in_channel.name, *moved][::order])}] ?? 0"
    summed = [in_channel, *window][::order]
    weight = operand(kernel, "float", [out_channel, *summed], type_name)
    free = [out_channel, *places][::order]
    value = f"sum[{', '.join(index.name for index in summed)}]({pixel} * {weight})"
    store(kernel, "float", free, decorate(kernel, value, free))


def stencil(kernel):
    indices = some_indices(kernel, 1)
    source = (
        store(kernel, "float", indices, operand(kernel, "float", indices))
        if kernel.chance(0.4)
        else None
    )
    source = source or kernel.array(
        kernel.pick("input", "inout"), kernel.type_of("float"), [i.dim for i in indices]
    )
    source.is_read, indices = True, again(indices)
    reach, edge = kernel.pick(1, 1, 2, 3), kernel.pick("fallback", "clamp", "wrap", "interior")
    terms = []
    for _ in range(kernel.pick(2, 3, 5, 7)):
        moved = [f"{index.name} + {kernel.random.randint(-reach, reach)}" for index in indices]
        if edge in ("clamp", "wrap"):
            form = "clamp({}, 0, {} - 1)" if edge == "clamp" else "({}) % ({})"
            moved = [form.format(s, index.dim.text) for s, index in zip(moved, indices)]
        fallback = f" ?? {kernel.pick(0, 0, 3)}" * (edge == "fallback")
        terms.append(f"{kernel.pick(0.25, -1, 2)} * {source.name}[{', '.join(moved)}]{fallback}")
    for index in indices if edge == "interior" else ():
        index.span = f"{reach}..{index.dim.text} - {reach}"
    store(kernel, "float", indices, " + ".join(terms))


def softmax_parts(kernel, scores, indices, column):
    """Stores the exponentials and their sums."""
    rows = [index for index in indices if index is not column]
    top = temporary(kernel, "float", rows, f"max[{column.name}]({use(scores, indices)})")
    weights = temporary(kernel, "float", indices, f"exp({use(scores, indices)} - {use(top, rows)})")
    return weights, temporary(kernel, "float", rows, f"sum[{column.name}]({use(weights, indices)})")


def row_program(kernel):
    indices = some_indices(kernel, 1)
    column = kernel.pick(indices[-1], indices[-1], kernel.pick(*indices))
    rows = [index for index in indices if index is not column]
    values = temporary(
        kernel, "float", indices, decorate(kernel, operand(kernel, "float", indices), indices)
    )
    x, c = use(values, indices), column.name
    if kernel.chance(0.45):
        weights, total = softmax_parts(kernel, values, indices, column)
        value = kernel.pick(f"{use(weights, indices)} / {{}}", f"{x} - log({{}})").format(
            use(total, rows)
        )
    elif kernel.chance(0.6):
        centre = use(temporary(kernel, "float", rows, f"mean[{c}]({x})"), rows)
        spread = use(temporary(kernel, "float", rows, f"mean[{c}](({x} - {centre}) ** 2)"), rows)
        value = f"({x} - {centre}) * rsqrt({spread} + 0.1)"
    else:
        best = use(store(kernel, "int", rows, f"{kernel.pick('argmax', 'argmin')}[{c}]({x})"), rows)
        other = kernel.indices_of([column.dim])[0]
        along = use(values, [other if index is column else index for index in indices])
        value = f"({c} == {best} ? 0 : {x} * rsqrt(sum[{other.name}]({along} ** 2) + 1))"
    store(kernel, "float", indices, decorate(kernel, value, indices))


def attention(kernel):
    *heads, query, key, depth = kernel.indices(kernel.pick(3, 4))
    if kernel.chance(0.7):
        width = kernel.pick(8, 16, 32, 64)
        depth.dim = Dim(str(width), width)
    type_name = kernel.pick("f16", "bf16", "f32")
    q, k, v = (
        at(kernel.array("input", type_name, [i.dim for i in used]), used)
        for used in ([*heads, row, depth] for row in (query, key, key))
    )
    rows, indices = [*heads, query], [*heads, query, key]
    score = f"sum[{depth.name}]({q} * {k}) * 0.125"
    masks = (
        f"{key.name} <= {query.name} ? {score} : -inf",
        f"abs({key.name} - {query.name}) < 9 ? {score} : -inf",
    )
    scores = temporary(
        kernel,
        "float",
        indices,
        kernel.pick(*masks) if kernel.chance(0.4) else decorate(kernel, score, indices),
    )
    weights, total = softmax_parts(kernel, scores, indices, key)
    form = kernel.pick("sum[{0}]({1} * {2}) / {3}", "sum[{0}]({1} / {3} * {2})")
    store(
        kernel,
        "float",
        [*rows, depth],
        form.format(key.name, use(weights, indices), v, use(total, rows)),
    )


def scan(kernel):
    kind, indices = kernel.pick(*KINDS), some_indices(kernel, 1)
    if kernel.chance(0.2):
        narrow(kernel, indices[-1], [])
    value = Expressions(kernel, indices).scan(kind, indices, kernel.pick(0, 0, 1))
    store(kernel, kind, indices, decorate(kernel, value, indices) if kind == "float" else value)


def ragged(kernel):
    """Rows of a compressed sparse matrix."""
    row, entry = kernel.index(share=0.5), kernel.index(share=0.8)
    ends = np.sort(kernel.numbers.integers(0, entry.dim.value + 1, row.dim.value + 1))
    starts = kernel.subscript_array([Dim(f"{row.dim.text} + 1", row.dim.value + 1)], ends).name
    entry.span = f"{starts}[{row.name}]..{starts}[{row.name} + 1]"

    row.span = f"0..{row.dim.text}"
    kind = kernel.pick("float", "float", "int")
    value = Expressions(kernel, []).make(kind, [entry], kernel.pick(0, 1))
    array = writable(kernel, kind, [row.dim])
    if kernel.chance(0.6):
        value = f"{kernel.pick('sum', 'max')}[{entry.binder()}]({value})"
        kernel.say(f"{at(array, [row])} = {value}{where([row])}")
    else:
        kernel.say(f"{at(array, [row])} += {value}{where([entry, row])}")


def recurrence(kernel):
    """A loop that fills one row at a time from the row before."""
    step, *rest = kernel.indices(kernel.pick(1, 2, 2, 3), 0.8)
    step.dim = kernel.dim(24)
    array = writable(kernel, "float", [index.dim for index in (step, *rest)], "output")
    names = "".join(f", {index.name}" for index in rest)
    value = operand(kernel, "float", [step, *rest])
    kernel.say(f"for {step.name} in 1..{step.dim.text} {{")
    kernel.say(
        f"  {array.name}[{step.name}{names}] = 0.5 * {array.name}[{step.name} - 1{names}] + {value}"
    )
    kernel.say("}")


def loop(kernel):
    """A loop over other steps. What they leave in its temporaries is added to outputs."""
    name, before = kernel.name("t"), len(kernel.arrays)
    count = kernel.pick(0, 1, 2, 3, 3)
    kernel.say(
        f"for {name} in 0..{kernel.scalar('i32', count) if kernel.chance(0.5) else count} {{"
    )
    kernel.loops.append(name)
    for _ in range(kernel.pick(1, 1, 2)):
        kernel.pick(*(step for step in STEPS if step is not loop or len(kernel.loops) < 2))(kernel)
    for array in [array for array in kernel.arrays[before:] if array.role == "temporary"]:
        if not array.is_read:
            publish(kernel, array, "max=" if array.kind == "bool" else "+=")
        kernel.arrays.remove(array)
    kernel.loops.pop()
    kernel.say("}")


STEPS = (
    *[general] * 7,
    *[contraction] * 4,
    *[combine, scatter, stencil, row_program, scan, loop] * 2,
    *(in_place, permute, transpose, convolution, attention, ragged, recurrence),
)


def publish(kernel, array, sign):
    indices = kernel.indices_of(array.dims)
    output = writable(kernel, array.kind, array.dims, "output")
    kernel.say(f"{at(output, indices)} {sign} {use(array, indices)}")


def generate(seed, budget):
    """The case for a seed. No statement has many more points than `budget`."""
    kernel = Kernel(seed, budget)
    for _ in range(kernel.pick(1, 1, 1, 2, 2, 3)):
        kernel.pick(*STEPS)(kernel)
    for array in list(kernel.arrays):
        if array.role == "temporary" and (not array.is_read or kernel.chance(0.1)):
            publish(kernel, array, "=")
    return kernel.finish()
