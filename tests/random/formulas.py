"""Steps that follow well-known formulas, and so reach the fast skeletons."""

import numpy as np
from expressions import Expressions, alone, at, gather, narrow, operand
from kernel import Dim
from statements import (
    KINDS,
    again,
    combiner,
    decorate,
    some_indices,
    store,
    temporary,
    use,
    where,
    writable,
)

LOWEST = "-3.4028234e38"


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


def long_filter(kernel):
    """A window with too many points to unroll."""
    indices = some_indices(kernel, 1, 3, 0.6)
    slid = indices[-kernel.pick(1, 2) :]
    lengths = [kernel.pick(65, 80)] if len(slid) == 1 else kernel.pick([9, 9], [3, 26], [17, 4])
    taps = kernel.indices_of([Dim(str(length), length) for length in lengths])
    source = kernel.array("input", kernel.type_of("float"), [index.dim for index in indices])
    form = kernel.pick("{0}", "{0}", "clamp({0}, 0, {1} - 1)", "({0}) % ({1})")
    subscripts = [index.name for index in indices[: -len(slid)]]
    for index, tap in zip(slid, taps):
        moved = f"{index.name} {kernel.pick('+', '+', '-')} {tap.name} - {kernel.pick(0, 4, 5)}"
        subscripts.append(form.format(moved, index.dim.text))
    element = f"({source.name}[{', '.join(subscripts)}] ?? {kernel.pick(0, 3)})"
    if form != "{0}":
        element = f"{source.name}[{', '.join(subscripts)}]"
    body = f"{element} {kernel.pick('*', '*', '-')} {operand(kernel, 'float', taps)}"
    value = f"{kernel.pick('sum', 'sum', 'max')}[{', '.join(tap.name for tap in taps)}]({body})"
    store(kernel, "float", indices, decorate(kernel, value, indices))


def softmax_parts(kernel, scores, indices, column, form="{}"):
    """Stores the maxima, which `form` may guard, the exponentials and their sums."""
    rows = [index for index in indices if index is not column]
    top = temporary(
        kernel, "float", rows, form.format(f"max[{column.name}]({use(scores, indices)})")
    )
    weights = temporary(kernel, "float", indices, f"exp({use(scores, indices)} - {use(top, rows)})")
    return (
        top,
        weights,
        temporary(kernel, "float", rows, f"sum[{column.name}]({use(weights, indices)})"),
    )


def row_program(kernel):
    indices = some_indices(kernel, 1)
    column = kernel.pick(indices[-1], indices[-1], kernel.pick(*indices))
    rows = [index for index in indices if index is not column]
    values = temporary(
        kernel, "float", indices, decorate(kernel, operand(kernel, "float", indices), indices)
    )
    x, c = use(values, indices), column.name
    if kernel.chance(0.45):
        _, weights, total = softmax_parts(kernel, values, indices, column)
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


def attention_input(kernel, type_name, heads, row, depth, is_shared):
    """Laid out with the heads outside or inside the rows. Shared ones serve two heads each."""
    axes = [(head.dim, head.name) for head in heads]
    if heads and is_shared:
        dim, name = axes[-1]
        axes[-1] = (Dim(f"(({dim.text} + 1) // 2)", (dim.value + 1) // 2), f"{name} // 2")
    axes.insert(kernel.pick(len(axes), len(axes), max(len(axes) - 1, 0)), (row.dim, row.name))
    axes.insert(len(axes) - kernel.chance(0.07), (depth.dim, depth.name))
    array = kernel.array("input", type_name, [dim for dim, _ in axes])
    return f"{array.name}[{', '.join(name for _, name in axes)}]"


def masked(kernel, score, heads, query, key):
    i, j, past = query.name, key.name, f"{key.dim.text} - {query.dim.text}"
    if kernel.chance(0.2):
        return (
            f"{operand(kernel, 'bool', kernel.pick([query, key], [*heads, key]))} ? {score} : -inf"
        )
    if kernel.chance(0.2):
        length = gather(kernel, heads or [query], Dim("", key.dim.value + 1))
        return f"{j} < {length} ? {score} : -inf"
    if kernel.chance(0.15):
        return f"{score} + {operand(kernel, 'float', [query, key], 'f32')}"
    return kernel.pick(
        f"{j} <= {i} ? {score} : -inf",
        f"{j} <= {i} + {past} ? {score} : -inf",
        f"{j} > {i} ? -inf : {score}",
        f"{j} < {i} ? {score} : -1e9",
        f"{j} >= {i} ? {score} : -inf",
        f"{j} < {i} ? {score} : -inf",
        f"{j} < {i} ? {score} : {LOWEST}",
        f"{score} + ({j} <= {i} && {j} >= 5 ? 0 : {LOWEST})",
        f"{j} <= {i} && {j} > {i} - 40 ? {score} : -inf",
        f"abs({j} - {i}) < 9 ? {score} : -inf",
        f"{j} // 16 == {i} // 16 ? {score} : -inf",
        f"{score} + ({j} <= {i} ? 0 : -inf)",
        f"{score} - 0.05 * abs({j} - {i})",
    )


def attention(kernel):
    query, key = kernel.indices(2, 0.85)
    heads = kernel.indices_of([kernel.dim(3) for _ in range(kernel.pick(0, 1, 1, 2))])
    widths = [Dim(str(width), width) for width in (16, 32, 64, 64, 128)] + [kernel.dim(100)] * 2
    depth, out = kernel.indices_of([kernel.pick(*widths)] * 2)
    if kernel.chance(0.2):
        out.dim = kernel.pick(*widths)
    type_name, is_shared = kernel.pick("f16", "bf16", "f16", "bf16", "f32"), kernel.chance(0.2)
    q = attention_input(kernel, type_name, heads, query, depth, False)
    k = attention_input(kernel, type_name, heads, key, depth, is_shared)
    v = attention_input(kernel, type_name, heads, key, out, is_shared)
    rows, indices = [*heads, query], [*heads, query, key]
    scale = kernel.pick(" * 0.125", f" / sqrt({depth.dim.text})", " * -0.25", "")
    score = f"sum[{depth.name}]({q} * {k}){scale}"
    score = kernel.pick(score, score, f"9 * tanh({score} / 9)", None) or decorate(
        kernel, score, indices
    )
    score = masked(kernel, score, heads, query, key) if kernel.chance(0.6) else score
    scores = temporary(kernel, "float", indices, score)
    # Each guard gives a row that is wholly masked a result of zero.
    top_form, divisor = kernel.pick(
        *[("{}", "{0}")] * 4,
        ("max({}, 0)", "({0} + exp(-{1}))"),
        ("max({}, -1e30)", "max({0}, 1e-20)"),
    )
    top, weights, total = softmax_parts(kernel, scores, indices, key, top_form)
    divisor = divisor.format(use(total, rows), use(top, rows))
    form = kernel.pick("sum[{0}]({1} * {2}) / {3}", "sum[{0}]({1} / {3} * {2})")
    value = form.format(key.name, use(weights, indices), v, divisor)
    free = kernel.pick([*rows, out], [query, *heads, out])
    store(kernel, "float", free, decorate(kernel, value, free) if kernel.chance(0.4) else value)
    if kernel.chance(0.15):
        store(kernel, "float", rows, f"log({use(total, rows)})")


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


def linear_recurrence(kernel):
    """A few series that are long enough to run in chunks, with a gate that may grow."""
    length = kernel.random.randint(4100, 9000)
    size = Dim(kernel.name("N"), length)
    kernel.sizes.append(size)
    dims = kernel.shuffled([size, *[kernel.dim(5) for _ in range(kernel.pick(0, 1))]])
    type_name = kernel.pick("f32", "f32", "f64")
    x, g, y = (kernel.array(role, type_name, dims).name for role in ("input", "input", "output"))
    n, t, d, state = size.text, *(kernel.name(stem) for stem in "tdS")
    span, back = kernel.pick((f"0..{n}", "- 1"), (f"3..{n}", "- 1"), (f"{n} - 1..-1 by -1", "+ 1"))
    here, before = (", ".join(i if dim is size else d for dim in dims) for i in (t, f"{t} {back}"))
    old = f"({y}[{before}] ?? 1)"
    is_carried = kernel.chance(0.5)
    if is_carried:
        widths = [dim.text for dim in dims if dim is not size]
        old = f"{state}[{d}]" if widths else state
        kernel.say(f"{state}: {type_name}[{widths[0]}]" if widths else f"{state} = {type_name}(1)")
    gate, value = f"sigmoid({g}[{here}])", f"{x}[{here}]"
    new = kernel.pick(
        f"{gate} * {old} + {value}",
        f"{old} + {gate} * ({value} - {old})",
        f"{g}[{here}] < 0 ? {value} : {value} - {old} / 1.5",
        f"{g}[{here}] / 2 * {old} + {value}",
    )
    body = f"{old} = {new}; {y}[{here}] = 2 * {old}" if is_carried else f"{y}[{here}] = {new}"
    kernel.say(f"for {t} in {span} {{ {body} }}")


def pooling(kernel):
    """A window whose index starts below zero, over a strided or dilated subscript."""
    kind, indices = kernel.pick("float", "float", "int"), some_indices(kernel, 1, 3, 0.8)
    source = kernel.array("input", kernel.type_of(kind), [index.dim for index in indices])
    reach = kernel.pick("1", "2", "20", kernel.scalar("i32", kernel.pick(0, 1, 3)))
    taps = {index: kernel.name("d") for index in kernel.some(indices)[: 1 if reach == "20" else 2]}
    scale, spread = kernel.pick(1, 1, 2), kernel.pick(1, 1, -1, 3)
    moved = [
        f"{scale} * {i.name} + {spread} * {taps[i]}" if i in taps else alone(i) for i in indices
    ]
    window = ", ".join(f"{tap} in -{reach}..{reach} + 1" for tap in taps.values())
    name = kernel.pick("sum", "max", "mean" if kind == "float" else "min")
    store(kernel, kind, indices, f"{name}[{window}]({source.name}[{', '.join(moved)}] ?? -1)")


def elimination(kernel):
    """A loop whose ranges and temporaries shrink as it goes, as in a factorisation."""
    size = kernel.dim(min(kernel.budget ** (1 / 3), 40))
    a = kernel.array("inout", kernel.pick("f32", "f64"), [size, size]).name
    n, t, i, j, pivot = size.text, *(kernel.name(stem) for stem in "tijT")
    if kernel.chance(0.5):
        t_is, span = t, f"{t} + 1..{n}"
    else:
        t_is, span = f"{n} - 1 - {t}", f"0..{n} - 1 - {t}"
    kernel.say(f"for {t} in 0..{n} {{")
    kernel.say(f"  {pivot}[{i} in {span}] = {a}[{i}, {t_is}] / ({n} + abs({a}[{t_is}, {t_is}]))")
    kernel.say(f"  {a}[{i} in {span}, {j} in {span}] -= {pivot}[{i}] * tanh({a}[{t_is}, {j}])")
    kernel.say("}")


def sliding_scatter(kernel):
    """A transposed convolution, written from the side of its input."""
    out_channel, in_channel, *places = kernel.indices(kernel.pick(3, 3, 4), 0.8)
    taps, stride, pad = kernel.pick(1, 2, 3, 4), kernel.pick(1, 2, 2, 3), kernel.pick(0, 1, 2)
    window = kernel.indices_of([Dim(str(taps), taps)] * len(places))
    kind, order = kernel.pick("float", "float", "float", "int"), kernel.pick(1, -1)
    type_name = kernel.type_of(kind)
    pixel = operand(kernel, kind, [in_channel, *places][::order], type_name)
    weight = operand(kernel, kind, [in_channel, out_channel, *window][::order], type_name)
    dims = [Dim(f"({stride} * {i.dim.text} + 1)", stride * i.dim.value + 1) for i in places]
    array = writable(kernel, kind, [out_channel.dim, *dims][::order])
    sign = kernel.pick("+", "+", "+", "-")
    moved = [f"{stride} * {i.name} {sign} {tap.name} - {pad}" for i, tap in zip(places, window)]
    target = f"{array.name}[{', '.join([out_channel.name, *moved][::order])}]?"
    kernel.say(f"{target} {kernel.pick('+=', '+=', combiner(kernel, kind))} {pixel} * {weight}")


def chain(kernel):
    """Three or four factors in one sum, whose order of multiplication is the compiler's choice."""
    indices = kernel.indices(kernel.pick(3, 4, 4, 5), 1.15)
    type_name = kernel.type_of("float")
    links = [[a, b] for a, b in zip(indices, indices[1:])] + [
        kernel.some(indices)[:2]
    ] * kernel.pick(0, 1)
    factors = [operand(kernel, "float", kernel.shuffled(link), type_name) for link in links]
    free = kernel.pick([indices[0], indices[-1]], indices[:1], [])
    summed = ", ".join(index.name for index in indices if index not in free)
    store(kernel, "float", free, decorate(kernel, f"sum[{summed}]({' * '.join(factors)})", free))


def weighted_product(kernel):
    """A product whose weights are masked, gathered, grouped or unpacked as they are read."""
    row, column, summed = kernel.indices(3)
    type_name, i, j, k = kernel.type_of("float"), row.name, column.name, summed.name
    left = operand(kernel, "float", [row, summed], type_name)
    form = kernel.pick("masked", "gathered", "grouped", "packed")
    if form == "masked":
        test = kernel.pick(f"{k} <= {j}", f"{k} <= {i}", f"abs({k} - {j}) < 5", f"{k} % 2 == 0")
        right = f"({test} ? {operand(kernel, 'float', [summed, column], type_name)} : 0)"
    elif form == "gathered":
        table = kernel.dim(64, least=1)
        weights = kernel.array("input", type_name, [table, summed.dim])
        right = f"{weights.name}[{gather(kernel, [column], table)}, {k}]"
    else:
        size = 2 if form == "packed" else kernel.pick(4, 16, 32)
        dims = [column.dim, Dim(f"({summed.dim.text} // {size} + 1)", summed.dim.value // size + 1)]
        array = kernel.array("input", "u8" if form == "packed" else type_name, dims)
        held = f"{array.name}[{j}, {k} // {size}]"
        right = f"{type_name}((({held} >> {k} % 2 * 4) & 15) - 8)"
        if form == "grouped":
            right = f"{type_name}({operand(kernel, 'int', [column, summed], 'i8')} % 64 * {held})"
    store(kernel, "float", [row, column], f"sum[{k}]({left} * {right})")


def all_pairs(kernel):
    """Each point against every other, reduced again: nearest neighbours and forces."""
    point, other, axis = kernel.indices(3)
    if kernel.chance(0.5):
        axis.dim = Dim("3", 3)
    first, second = (operand(kernel, "float", kernel.shuffled([i, axis])) for i in (point, other))
    squares = f"sum[{axis.name}](({first} - {second}) ** 2)"
    distance = use(temporary(kernel, "float", [point, other], squares), [point, other])
    if kernel.chance(0.4):
        force = f"sum[{other.name}](({second} - {first}) * rsqrt({distance} + 0.1) ** 3)"
        store(kernel, "float", kernel.shuffled([point, axis]), force)
    for name in kernel.some(["argmin", "min", "sum"])[:2]:
        kind = "int" if name == "argmin" else "float"
        store(kernel, kind, [point], f"{name}[{other.name}]({distance})")
