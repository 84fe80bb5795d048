"""Steps for the forms that save typing: conditions, tables, edge rules and the like."""

from expressions import EDGE_RULES, Expressions, alone, at, gather, narrow, operand, table
from kernel import Dim, points
from statements import KINDS, again, combiner, some_indices, store, temporary, use, where, writable


def where_with(indices, conditions):
    return f"{where(indices) + ',' if where(indices) else ' where'} {', '.join(conditions)}"


def conditional(kernel):
    """A store under conditions, which are all that keep its subscripts in bounds."""
    kind, indices = kernel.pick(*KINDS), some_indices(kernel, 1)
    if kernel.chance(0.3):
        narrow(kernel, indices[-1], indices[:-1])
    expressions = Expressions(kernel, indices)
    conditions = [expressions.make("bool", indices, 1) for _ in range(kernel.pick(1, 1, 2))]
    value = expressions.make(kind, indices, kernel.pick(1, 2))
    if kernel.chance(0.5):
        target, sign = at(writable(kernel, kind, [index.dim for index in indices]), indices), "="
    elif kernel.chance(0.5):
        kept = kernel.some(indices, 0)
        target = at(writable(kernel, kind, [index.dim for index in kept]), kept)
        sign = combiner(kernel, kind)
    else:
        dim = kernel.dim(100, 1)
        place = gather(kernel, indices, dim, margin=2)
        conditions.insert(kernel.pick(0, 1), f"{place} >= 0, {place} < {dim.text}")
        target, sign = f"{writable(kernel, kind, [dim]).name}[{place}]", combiner(kernel, kind)
    for index in indices:
        index.is_inferable = False
    kernel.say(f"{target} {sign} {value}{where_with(indices, conditions)}")


def product(kernel):
    kind, indices = kernel.pick("float", "int"), some_indices(kernel, 1, share=0.7)
    value = operand(kernel, kind, indices)
    value = f"1 + tanh({value}) / {points(indices)}" if kind == "float" else f"{value} | 1"
    if kernel.chance(0.5):
        kept = kernel.some(indices, 0)
        target = at(writable(kernel, kind, [index.dim for index in kept], "inout"), kept)
    else:
        dim = kernel.dim(100, 1)
        target = f"{writable(kernel, kind, [dim], 'inout').name}[{gather(kernel, indices, dim)}]"
    kernel.say(f"{target} *= {value}")


def shrinking(kernel):
    """Temporaries that each end where their reads would overrun."""
    indices = some_indices(kernel, 1, 2)
    source = kernel.array("input", kernel.type_of("float"), [index.dim for index in indices]).name
    names = [index.name for index in indices]
    for _ in range(kernel.pick(1, 2, 3)):
        moved, scale, name = kernel.pick(*names), kernel.pick(1, 1, 2, 3), kernel.name("T")
        subscripts = ", ".join(f"{scale} * {n} + {{}}" if n == moved else n for n in names)
        reads = [f"{source}[{subscripts.format(by)}]" for by in kernel.some([0, 1, 2, 5], 2)]
        kernel.say(f"{name}[{', '.join(names)}] = {' + '.join(reads)}")
        source = name
    padded = f"{source}[{', '.join(f'{name} - 1' for name in names)}] ?? 3"
    store(kernel, "float", indices, padded)


def table_filter(kernel):
    """A stencil whose weights, and at times whose offsets, come from tables."""
    indices = some_indices(kernel, 1, share=0.8)
    source = kernel.array("input", kernel.type_of("float"), [index.dim for index in indices])
    count = kernel.pick(2, 3, 5, 9)
    (tap,) = kernel.indices_of([Dim(str(count), count)])
    moved = kernel.some(indices)
    subscripts = [index.name for index in indices]
    for index in moved:
        offsets = f"{table(kernel, range(-3, 4), [count])}[{tap.name}]"
        subscripts[indices.index(index)] += " + " + kernel.pick(offsets, f"{tap.name} - 2")
    weight = f"{table(kernel, kernel.pick((0, 1, -2, 4), (0.1, 0.25, 1)), [count])}[{alone(tap)}]"
    term = f"{weight} * {source.name}[{', '.join(subscripts)}] ?? {kernel.pick(0, *EDGE_RULES)}"
    if kernel.chance(0.75):
        store(kernel, "float", indices, f"sum[{tap.name}]({term})")
    else:
        store(kernel, "float", [tap, *indices], term)


def array_function(kernel):
    rows, columns = indices = some_indices(kernel, 2, 2, 0.7)
    source = temporary(kernel, "float", indices, operand(kernel, "float", indices))
    name, rule = kernel.name("f"), kernel.pick(0, *EDGE_RULES)
    body = kernel.pick(
        f"U[y - 1, x] ?? {rule} + U[y, x + 1] ?? {rule} - 2 * U[y, x]",
        "(m = mean[c](U[y, c]); U[y, x] - m)",
        "(s = U[y, x] / 2; softmax[x](s) + cumsum[y](s))",
    )
    kernel.preamble[name] = f"fn {name}(U, y, x) = {body}"
    source.is_read = True
    store(kernel, "float", again(indices), f"{name}({source.name}, {rows.name}, {columns.name})")


def softmax_attention(kernel):
    query, key, depth = kernel.indices(3)
    type_name = kernel.type_of("float")
    sides = [operand(kernel, "float", [each, depth], type_name) for each in (query, key)]
    weights = f"softmax[{key.name}](sum[{depth.name}]({' * '.join(sides)}) / 4)"
    mask = kernel.pick(
        None,
        f"{key.name} <= {query.name}",
        f"{key.name} < {query.name}",
        lambda: operand(kernel, "bool", [key]),
        lambda: f"{key.name} < {gather(kernel, [query], Dim('', key.dim.value + 1))}",
    )
    if mask:
        weights += f" where {mask() if callable(mask) else mask}"
    stored = temporary(kernel, "float", [query, key], weights)
    query, key, depth = again([query, key, depth])
    values = operand(kernel, "float", [key, depth], type_name)
    value = f"sum[{key.name}]({use(stored, [query, key])} * {values})"
    store(kernel, "float", [query, depth], value)
