"""Steps that mix the features of the language freely, as no formula would."""

from expressions import Expressions, alone, at, gather, loose_subscript, narrow, operand
from kernel import Dim, points
from statements import (
    KINDS,
    again,
    combiner,
    some_indices,
    store,
    temporary,
    use,
    where,
    writable,
)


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


def tangle(kernel):
    """Short statements over one matrix's points, rows and columns, which read and update each
    other's arrays in no tidy order. Only their dependences say which may be moved and fused."""
    row, column = kernel.indices(2, 0.8)
    both = [row, column]
    arrays = []

    def add(role, box):
        """Some have a last dimension of 2, whose halves are used apart."""
        dims = [index.dim for index in box] + [Dim("2", 2)] * kernel.chance(0.4)
        arrays.append((kernel.array(role, "i32", dims), box))
        if role == "temporary":
            kernel.say(arrays[-1][0].declaration())
        return arrays[-1]

    def element(array, box, is_reversed=False):
        subscripts = [f"{i.dim.text} - 1 - {i.name}" if is_reversed else i.name for i in box]
        halves = [kernel.pick("0", "1") for _ in array.dims[len(box) :]]
        return f"{array.name}[{', '.join(subscripts + halves)}]"

    def read(scope):
        array, box = kernel.pick(*(each for each in arrays if {*each[1]} <= {*scope}))
        array.is_read = True
        return element(array, box, kernel.chance(0.2))

    boxes = [add("inout", box)[1] for box in (both, both, [row], [column])]
    for _ in range(kernel.pick(5, 7, 9)):
        box = kernel.pick(*boxes)
        value = f"{read(box)} - {read(box)}"
        if len(box) == 1 and kernel.chance(0.7):
            along = column if box[0] is row else row
            terms = f"{element(*arrays[kernel.pick(0, 1)])} ^ {read(both)}"
            monoid = kernel.pick("sum", "max")
            value = f"i32({monoid}[{along.name}]({terms}))"
        elif len(box) == 2 and kernel.chance(0.2):
            value = f"i32(cumsum[{kernel.pick(*box).name}]({element(*arrays[0])}))"
        if kernel.chance(0.5):
            target = add(kernel.pick("output", "temporary"), box)
        else:
            target = kernel.pick(*(each for each in arrays if each[1] == box))
        kernel.say(f"{element(*target)} = {value}")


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


def reshape(kernel):
    """Two axes are flattened into one, or one is split into two."""
    kind, (outer, inner) = kernel.pick(*KINDS), some_indices(kernel, 2, 2)
    width = inner.dim.text
    flat = Dim(f"({outer.dim.text} * {width})", outer.dim.value * inner.dim.value)
    place = f"{outer.name} * {width} + {inner.name}"
    if kernel.chance(0.35):
        source = kernel.array("input", kernel.type_of(kind), [flat])
        store(kernel, kind, kernel.shuffled([outer, inner]), f"{source.name}[{place}]")
    elif kernel.chance(0.5):
        value = Expressions(kernel, [outer, inner]).make(kind, [outer, inner], 1)
        kernel.say(
            f"{writable(kernel, kind, [flat]).name}[{place}] = {value}{where([outer, inner])}"
        )
    else:
        name = operand(kernel, kind, [outer, inner]).partition("[")[0]
        source, (index,) = (
            next(a for a in kernel.arrays if a.name == name),
            kernel.indices_of([flat]),
        )
        width = source.dims[1].text
        store(kernel, kind, [index], f"{name}[{index.name} // {width}, {index.name} % {width}]")


def concatenate(kernel):
    kind, (first, second, other) = kernel.pick(*KINDS), kernel.indices(3, 1.2)
    order, edge = kernel.pick(1, -1), first.dim.text
    parts = [
        kernel.array("input", kernel.type_of(kind), [i.dim, other.dim][::order]).name
        for i in (first, second)
    ]
    (whole,) = kernel.indices_of(
        [Dim(f"({edge} + {second.dim.text})", first.dim.value + second.dim.value)]
    )
    array = writable(kernel, kind, [whole.dim, other.dim][::order])

    def element(name, subscript):
        return f"{name}[{', '.join([subscript, other.name][::order])}]"

    i = whole.name
    if kernel.chance(0.5):
        value = f"{i} < {edge} ? {element(parts[0], i)} : {element(parts[1], f'{i} - {edge}')}"
        kernel.say(f"{element(array.name, i)} = {value}")
    else:
        kernel.say(f"{element(array.name, i)} = {element(parts[0], i)} where {i} in 0..{edge}")
        kernel.say(f"{element(array.name, f'{i} + {edge}')} = {element(parts[1], i)}")


def borders(kernel):
    """Several stores to single rows or elements of one array."""
    kind, indices = kernel.pick(*KINDS), some_indices(kernel, 1)
    array = writable(kernel, kind, [index.dim for index in indices])
    for _ in range(kernel.pick(1, 2, 4)):
        indices = again(indices)
        kept = kernel.some(indices, 0)[: len(indices) - 1]
        edges = [
            alone(i) if i in kept else kernel.pick("0", "1", f"{i.dim.text} - 1", *kernel.loops)
            for i in indices
        ]
        value = Expressions(kernel, kept).make(kind, kept, kernel.pick(0, 1))
        sign = kernel.pick("=", "=", combiner(kernel, kind))
        kernel.say(f"{array.name}[{', '.join(edges)}]? {sign} {value}{where(kept)}")


def fault(kernel):
    """One subscript lies outside its array, where an output depends on it."""
    row = kernel.index(share=0.5, least=1)
    column, table = kernel.index([row], 0.5, least=1), kernel.dim(kernel.budget**0.4, least=1)
    subscripts = kernel.numbers.integers(0, table.value, row.dim.value)
    bad = kernel.pick(-1, table.value, table.value + 1000, 2**32, -(2**40))
    subscripts[kernel.pick(0, -1, row.dim.value // 2)] = bad
    picked = f"{at(kernel.array('input', 'i64', [row.dim], subscripts), [row])}, {column.name}"
    kernel.must_fault = True
    if kernel.chance(0.3):
        output = writable(kernel, "float", [table, column.dim], "output")
        kernel.say(f"{output.name}[{picked}] {kernel.pick('=', '+=', 'max=')} 1")
        return
    value = f"{kernel.array('input', kernel.type_of('float'), [table, column.dim]).name}[{picked}]"
    if kernel.chance(0.3):
        alone(column)
        value = use(temporary(kernel, "float", [row, column], value), [row, column])
    other = kernel.index([row, column], least=1)
    free, value = kernel.pick(
        ([row, column], value),
        ([row, column], f"cumsum[{kernel.pick(row, column).name}]({value})"),
        ([column], f"max[{row.name}]({value})"),
        ([], f"sum[{row.name}, {column.name}]({value})"),
        (
            [row, other],
            f"sum[{column.name}]({value} * {operand(kernel, 'float', [column, other])})",
        ),
    )
    kernel.say(f"{at(writable(kernel, 'float', [i.dim for i in free], 'output'), free)} = {value}")
