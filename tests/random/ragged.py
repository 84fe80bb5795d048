"""Products whose work arrays decide, and convolutions that are cut into phases or blocks. Small
products would stay on the ordinary units, so most of these name another."""

import numpy as np
from expressions import at
from formats import read, whole
from formulas import softmax_parts
from kernel import LARGE, Dim, Index
from statements import decorate, store, temporary, use


def constant(kernel, value):
    return Index(kernel.name("k_"), Dim(str(value), value))


def sized(kernel, most, least=1):
    return Index(kernel.name("i_"), kernel.dim(most, least))


def narrow_type(kernel):
    return kernel.pick("f16", "f16", "bf16", "f32")


def matrix(kernel, type_name, first, *others):
    return read(kernel, type_name, first, *kernel.shuffled(others))


def result(kernel, dims, further=""):
    target = kernel.array(kernel.pick("output", "output", "inout"), kernel.pick("f32", "f16"), dims)
    kernel.pin_unit(target, further)
    return target


def picks(kernel, indices, dim):
    """A subscript within `dim` for each point of `indices`. Some values never come."""
    values = kernel.numbers.integers(0, dim.value, [index.dim.value for index in indices])
    values = kernel.pick(values, values, np.sort(values), values // 2 * 2)
    return at(kernel.subscript_array([index.dim for index in indices], values), indices)


def bounds(kernel, owner, dim):
    """The ends of a range within `dim` for each point of `owner`: neighbours, or any at all."""
    count = owner.dim.value
    values = kernel.numbers.integers(0, dim.value + 1, count + 1)
    if kernel.chance(0.6):
        dims = [Dim(f"({owner.dim.text} + 1)", count + 1)]
        starts = kernel.subscript_array(dims, np.sort(values)).name
        return f"{starts}[{owner.name}]", f"{starts}[{owner.name} + 1]"
    ends = (values[1:] // 2, kernel.numbers.integers(0, dim.value + 1, count))
    return [f"{kernel.subscript_array([owner.dim], end).name}[{owner.name}]" for end in ends]


def grouped_product(kernel):
    """Each row meets the matrix of its group."""
    group, row, summed, column = (
        sized(kernel, *span) for span in ((5,), (130, 9), (72, 16), (70, 8))
    )
    type_name, form = narrow_type(kernel), kernel.pick("range", "range", "key", "mask")
    owner = (group.dim, picks(kernel, [row], group.dim)) if form == "key" else whole(group)
    source = whole(row) if kernel.chance(0.7) else (row.dim, picks(kernel, [row], row.dim))
    left = read(kernel, type_name, source, whole(summed))
    right = matrix(kernel, type_name, owner, whole(summed), whole(column))
    value = f"sum[{summed.name}]({left} * {right})"
    place = at(result(kernel, [row.dim, column.dim]), [row, column])
    if form == "key":
        kernel.say(f"{place} = {decorate(kernel, value, [row, column])}")
        return
    start, end = bounds(kernel, group, row.dim)
    if form == "range":
        kernel.say(f"{place} += {value} where {group.binder()}, {row.name} in {start}..{end}")
    else:
        mask = f"{start} <= {row.name} && {row.name} < {end}"
        kernel.say(f"{place} = sum[{group.binder()}]({mask} ? {value} : 0)")


def experts(kernel):
    """Each token goes to a few experts, and their results are added up by a sum or a scatter."""
    token, summed, column = sized(kernel, 70, 3), sized(kernel, 72, 16), sized(kernel, 40, 8)
    slot, count, type_name = sized(kernel, 3), kernel.dim(5, 1), narrow_type(kernel)
    scatters = kernel.chance(0.4)
    kernel.note("scatters", scatters)
    pairs = [sized(kernel, 100, 9)] if scatters else [token, slot]
    row = picks(kernel, pairs, token.dim) if scatters else token.name
    left = read(kernel, type_name, (token.dim, row), whole(summed))
    right = matrix(
        kernel, type_name, (count, picks(kernel, pairs, count)), whole(summed), whole(column)
    )
    value = f"{read(kernel, 'f32', *map(whole, pairs))} * sum[{summed.name}]({left} * {right})"
    target = result(kernel, [token.dim, column.dim]).name
    if scatters:
        kernel.say(f"{target}[{row}, {column.name}] += {value}")
    else:
        kernel.say(f"{target}[{row}, {column.name}] = sum[{slot.name}]({value})")


def gathered_product(kernel):
    """Each row sums over its neighbours, of which some are missing."""
    row, tap, summed, column = (sized(kernel, *span) for span in ((130, 9), (3,), (40, 8), (70, 8)))
    type_name, table = narrow_type(kernel), kernel.dim(40, 1)
    values = kernel.numbers.integers(-1, table.value, (row.dim.value, tap.dim.value))
    near = at(kernel.subscript_array([row.dim, tap.dim], values), [row, tap])
    left = read(kernel, type_name, (table, near), whole(summed))
    right = matrix(kernel, type_name, whole(tap), whole(summed), whole(column))
    form = kernel.pick("({1} ?? 0) * {2}", "({0} >= 0 ? {1} : 0) * {2}", "{0} >= 0 ? {1} * {2} : 0")
    value = f"sum[{tap.name}, {summed.name}]({form.format(near, left, right)})"
    place = at(result(kernel, [row.dim, column.dim]), [row, column])
    kernel.say(f"{place} = {decorate(kernel, value, [row, column])}")


def product_over_ranges(kernel):
    """Each group sums its own terms, as the gradient of a grouped product does."""
    group, summed = sized(kernel, 4), sized(kernel, 260, 9)
    free, type_name = [sized(kernel, 70, 4), sized(kernel, 40, 4)], narrow_type(kernel)
    sides = [read(kernel, type_name, *map(whole, kernel.shuffled([summed, i]))) for i in free]
    (start, end), k, body = bounds(kernel, group, summed.dim), summed.name, " * ".join(sides)
    value = kernel.pick(
        f"sum[{k} in {start}..{end}]({body})",
        f"sum[{k}]({start} <= {k} && {k} < {end} ? {body} : 0)",
    )
    target = kernel.array("output", "f32", [index.dim for index in (group, *free)])
    kernel.say(f"{at(target, [group, *free])} = {value} where {group.name} in 0..{group.dim.text}")


def product_by_key(kernel):
    """Each term goes to the matrix of its key."""
    group, summed, type_name = sized(kernel, 4), sized(kernel, 130, 16), narrow_type(kernel)
    free, key = [sized(kernel, 70, 32), sized(kernel, 40, 32)], picks(kernel, [summed], group.dim)
    body = " * ".join(read(kernel, type_name, whole(summed), whole(index)) for index in free)
    target = result(kernel, [index.dim for index in (group, *free)])
    if kernel.chance(0.5):
        value = f"sum[{summed.name}]({key} == {group.name} ? {body} : 0)"
        kernel.say(f"{at(target, [group, *free])} = {value}")
        return
    key = kernel.pick(f"{key}, {{}}]", f"{key} - 1, {{}}]?").format(", ".join(i.name for i in free))
    kernel.say(f"{target.name}[{key} += {body}")


def block_sparse_product(kernel):
    row, block, column = sized(kernel, 4), sized(kernel, 9), sized(kernel, 40, 4)
    height, within = kernel.pick(16, 32), constant(kernel, kernel.pick(8, 16, 24))
    width, count, type_name = within.dim.value, kernel.pick(1, 3), narrow_type(kernel)
    line = Index(kernel.name("i_"), Dim(f"({height} * {row.dim.text})", height * row.dim.value))
    row.name = f"({line.name} // {height})"
    start, end = bounds(kernel, row, block.dim)
    place = (Dim(str(height), height), f"{line.name} % {height}")
    entry = read(kernel, type_name, whole(block), place, whole(within))
    source = f"{picks(kernel, [block], Dim('', count))} * {width} + {within.name}"
    right = read(kernel, type_name, (Dim(str(count * width), count * width), source), whole(column))
    target = kernel.array("output", "f32", [line.dim, column.dim])
    value = f"sum[{block.name} in {start}..{end}, {within.name}]({entry} * {right})"
    kernel.say(f"{at(target, [line, column])} = {value}")


def masked_product(kernel):
    """Only some results are wanted."""
    row, column, summed = sized(kernel, 260, 4), sized(kernel, 130, 4), sized(kernel, 40, 9)
    further = ""
    if kernel.budget >= LARGE:  # A table of the tiles that are needed pays only for a long sum.
        column, summed = sized(kernel, 9, 4), Index(kernel.name("e"), Dim("16384", 16384))
        further = f"split({summed.name}=1)"
    type_name, free = narrow_type(kernel), [row, column]
    sides = [read(kernel, type_name, *map(whole, kernel.shuffled([summed, i]))) for i in free]
    size = kernel.pick(16, 64)
    dims = [Dim(f"(({i.dim.text} + {size - 1}) // {size})", -(-i.dim.value // size)) for i in free]
    mask = kernel.pick(
        lambda: read(kernel, "bool", *((d, f"{i.name} // {size}") for d, i in zip(dims, free))),
        lambda: f"{row.name} < {bounds(kernel, column, row.dim)[1]}",
    )()
    value = f"{mask} ? sum[{summed.name}]({' * '.join(sides)}) : {kernel.pick(0, 3)}"
    kernel.say(f"{at(result(kernel, [row.dim, column.dim], further), free)} = {value}")


def interleaved_product(kernel):
    """The batch is the fastest index of every array."""
    batch, row, column, summed = (sized(kernel, *span) for span in ((8, 4), (33,), (33,), (40, 9)))
    type_name, free = narrow_type(kernel), [row, column, batch]
    sides = [read(kernel, type_name, *map(whole, (i, summed, batch))) for i in (row, column)]
    value = decorate(kernel, f"sum[{summed.name}]({' * '.join(sides)})", free)
    kernel.say(f"{at(result(kernel, [index.dim for index in free]), free)} = {value}")


def spread_convolution(kernel):
    """Strided, dilated or transposed, and written as a scatter or as a gather."""
    rank, type_name = kernel.pick(1, 2, 2), narrow_type(kernel)
    stride, dilation, pad = (
        kernel.pick(1, 1, 2, 3),
        kernel.pick(1, 1, 1, 2, 3),
        kernel.pick(0, 1, 2),
    )
    channel, out = sized(kernel, kernel.pick(3, 17)), sized(kernel, 33 // rank)
    places = [sized(kernel, (130, 13)[rank - 1], 2) for _ in range(rank)]
    taps = [constant(kernel, kernel.pick(1, 2, 3, 3, 4)) for _ in places]
    order, form = (
        kernel.pick(1, 1, -1),
        kernel.pick("scatter", "scatter", "gather", "plain", "full"),
    )
    kernel.note("transposed", form != "plain")
    kernel.note("strided", stride > 1)
    kernel.note("dilated", dilation > 1 and form != "full" and taps[0].dim.value > 1)
    larger = [Dim(f"({stride} * {p.dim.text} + 1)", stride * p.dim.value + 1) for p in places]
    shifts = [f"({dilation} * {tap.name} - {pad})" for tap in taps]
    axes = [*kernel.shuffled([channel, out]), *taps]
    weight = form != "full" and read(kernel, type_name, *map(whole, axes))
    spread = [f"{stride} * {p.name} + {shift}" for p, shift in zip(places, shifts)]
    summed = ", ".join(index.name for index in (channel, *taps))

    def pixel(dims, subscripts):
        element = read(kernel, type_name, *[whole(channel), *zip(dims, subscripts)][::order])
        if dilation == 1 and (form == "plain" or stride == 1) and kernel.chance(0.7):
            kernel.schedule += f"{kernel.arrays[-1].name}_blocks: materialize  "
        return element

    if form == "scatter":
        term = f"{pixel([p.dim for p in places], [p.name for p in places])} * {weight}"
        target = result(kernel, [out.dim, *larger][::order]).name
        kernel.say(f"{target}[{', '.join([out.name, *spread][::order])}]? += {term}")
        return
    if form == "plain":
        value = f"sum[{summed}](({pixel(larger, spread)} ?? 0) * {weight})"
    elif form == "full":
        sources, places = places, kernel.indices_of(larger)
        moved = [f"{p.name} + {pad} - {stride} * {s.name}" for p, s in zip(places, sources)]
        axes = [whole(channel), whole(out), *((t.dim, m) for t, m in zip(taps, moved))]
        term = f"{pixel([s.dim for s in sources], [s.name for s in sources])} * "
        summed = ", ".join(index.name for index in (channel, *sources))
        value = f"sum[{summed}]({term}{read(kernel, type_name, *axes)} ?? 0)"
    else:
        dims, places = [p.dim for p in places], kernel.indices_of(larger)
        moved = [f"({p.name} - {shift})" for p, shift in zip(places, shifts)]
        fits = " && ".join(f"{m} % {stride} == 0" for m in moved)
        source = pixel(dims, [f"{m} // {stride}" for m in moved])
        form = kernel.pick("{} ? {} * {} : 0", "({} ? {} : 0) * {}", "!({}) ? 0 : {} * {}")
        value = f"sum[{summed}]({form.format(fits, f'({source} ?? 0)', weight)})"
    free = [out, *places][::order]
    target = result(kernel, [index.dim for index in free])
    kernel.say(f"{at(target, free)} = {decorate(kernel, value, free)}")


def cached_attention(kernel):
    """Sequences of different lengths, whose keys and values may lie in pages."""
    batch, query, key = sized(kernel, 3), sized(kernel, kernel.pick(40, 130)), sized(kernel, 200, 2)
    width, type_name = kernel.pick(16, 32, 20, 64, 64), narrow_type(kernel)
    depth, out = constant(kernel, width), constant(kernel, width)
    line = [whole(batch), whole(key)]
    if kernel.chance(0.6):
        kernel.note("paged")
        size, pages = kernel.pick(8, 12, 16), kernel.dim(9, 1)
        slots = Dim(f"(({key.dim.text} + {size - 1}) // {size})", -(-key.dim.value // size))
        table = kernel.numbers.integers(0, pages.value, (batch.dim.value, slots.value))
        table = kernel.subscript_array([batch.dim, slots], table).name
        line = [(pages, f"{table}[{batch.name}, {key.name} // {size}]")]
        line.append((Dim(str(size), size), f"{key.name} % {size}"))
    q = read(kernel, type_name, *map(whole, (batch, query, depth)))
    k, v = (read(kernel, type_name, *line, whole(index)) for index in (depth, out))
    (start, end), j = bounds(kernel, batch, key.dim), key.name
    rows, indices = [batch, query], [batch, query, key]
    key.span, batch.span = f"0..{key.dim.text}", f"0..{batch.dim.text}"
    score, seen = f"sum[{depth.name}]({q} * {k}) * 0.25", f"{start} <= {j} && {j} < {end}"
    if kernel.chance(0.4):
        scores, keys = use(temporary(kernel, "float", indices, score), indices), f"{start}..{end}"
        top = temporary(kernel, "float", rows, f"max[{j} in {keys}]({scores})")
        weight = f"exp({scores} - {use(top, rows)})"
        total = temporary(kernel, "float", rows, f"sum[{j} in {keys}]({weight})")
        value = f"sum[{j} in {keys}]({weight} / {use(total, rows)} * {v})"
    else:
        scores = temporary(kernel, "float", indices, f"{seen} ? {score} : -inf")
        _, weights, total = softmax_parts(kernel, scores, indices, key)
        form = kernel.pick("{1} * {2}", "{0} ? {1} * {2} : 0", "{1} * ({0} ? {2} : 0)")
        value = f"sum[{j}]({form.format(seen, f'{use(weights, indices)} / {use(total, rows)}', v)})"
    store(kernel, "float", [*rows, out], value)


def document_attention(kernel):
    """Heads share a mask from arrays. With enough keys, a table says which tiles it empties."""
    head, query, key = constant(kernel, 4), sized(kernel, 70, 33), sized(kernel, 100, 2)
    if kernel.budget >= LARGE:
        key = constant(kernel, kernel.pick(520, 640))
    width, type_name = kernel.pick(16, 64), kernel.pick("f16", "bf16")
    depth, out = constant(kernel, width), constant(kernel, width)
    q, k, v = (
        read(kernel, type_name, *map(whole, (head, *pair)))
        for pair in ((query, depth), (key, depth), (key, out))
    )
    documents = [
        at(kernel.subscript_array([i.dim], np.sort(np.arange(i.dim.value) % count)), [i])
        for i, count in ((query, kernel.pick(1, 2)), (key, 2))
    ]
    score = f"{' == '.join(documents)} ? sum[{depth.name}]({q} * {k}) * 0.125 : -inf"
    indices = [head, query, key]
    scores = temporary(kernel, "float", indices, score)
    _, weights, total = softmax_parts(kernel, scores, indices, key)
    value = f"sum[{key.name}]({use(weights, indices)} * {v}) / {use(total, [head, query])}"
    store(kernel, "float", [head, query, out], value)
