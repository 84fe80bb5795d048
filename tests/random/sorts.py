"""Steps that sort: whole rows, a few ranks, windows, and ranges from data."""

import numpy as np
from expressions import Expressions, at, operand
from kernel import Dim, Index
from statements import KINDS, again, store, where, writable


def key(kernel, kind, indices):
    """Often a plain read, whose order no rounding leaves in doubt."""
    value = operand(kernel, kind, indices)
    if kind != "bool" and kernel.chance(0.3):
        return kernel.pick(f"-{value}", f"abs({value})", f"min({value}, 1)")
    if kernel.chance(0.3):
        other = Expressions(kernel, []).make(kind, indices, kernel.pick(0, 1))
        return f"({value} {'^' if kind == 'bool' else kernel.pick('+', '*')} {other})"
    return value


def forms(kernel, kind):
    """The forms that read one key, and the kinds that they give."""
    both = [("sort", kind), ("argsort", "int")]
    return kernel.pick(both, both[:1], both[1:])


def ranks(kernel, column):
    """A rank within the column's range, and the indices that it uses."""
    n = column.dim
    few = Index(kernel.name("k_"), kernel.dim(min(n.value, kernel.pick(8, 70))))
    every = Index(kernel.name("k_"), n)
    if kernel.chance(0.15):
        values = kernel.numbers.integers(0, n.value, few.dim.value)
        return at(kernel.subscript_array([few.dim], values), [few]), [few]
    index = kernel.pick(few, every)
    return kernel.pick(
        *[(index.name, [index])] * 3,
        (f"{n.text} - 1 - {index.name}", [index]),
        (f"{index.name} * 7 % {n.text}", [index]),
        (kernel.pick(f"{n.text} // 2", "0", f"{n.text} - 1"), []),
    )


def sorted_rows(kernel):
    rows = kernel.indices(kernel.pick(0, 1, 1, 2), 0.4)
    column, kind = kernel.index(rows, least=1), kernel.pick(*KINDS)
    value = key(
        kernel, kind, kernel.shuffled([*rows, column]) if kernel.chance(0.3) else [*rows, column]
    )
    rank, free = ranks(kernel, column)
    for name, gives in forms(kernel, kind):
        result, free = f"{name}[{column.binder()}]({value})[{rank}]", again(free)
        if free and gives != "bool" and kernel.chance(0.15):
            store(kernel, gives, rows, f"max[{free[0].binder()}]({result})")
        elif rows and kernel.chance(0.15):
            other = operand(kernel, gives, rows)
            store(
                kernel,
                gives,
                [*rows, *free],
                f"{operand(kernel, 'bool', rows)} ? {result} : {other}",
            )
        else:
            store(kernel, gives, [*rows, *free], result)


def rank_filter(kernel):
    """A median filter, or another rank of a window."""
    indices, kind = kernel.indices(kernel.pick(1, 2), 0.7), kernel.pick("float", "float", "int")
    array = kernel.array("input", kernel.type_of(kind), [index.dim for index in indices])
    widths = [kernel.pick(1, 2, 3, 3, 5, 7) for _ in indices]
    names = [kernel.name("j_") for _ in indices]
    binders = ", ".join(f"{name} in -1..{width - 1}" for name, width in zip(names, widths))
    subscripts = ", ".join(f"{index.name} + {name}" for index, name in zip(indices, names))
    name, gives = kernel.pick(*forms(kernel, kind)) if len(indices) == 1 else ("sort", kind)
    rank = kernel.random.randrange(int(np.prod(widths)))
    store(kernel, gives, indices, f"{name}[{binders}]({array.name}[{subscripts}] ?? 1)[{rank}]")


def sorted_segments(kernel):
    """The rows of a compressed sparse matrix, sorted in place or cut down to their medians."""
    row, entry, kind = kernel.index(share=0.4), kernel.index(share=0.8), kernel.pick(*KINDS)
    ends = np.sort(kernel.numbers.integers(0, entry.dim.value + 1, row.dim.value + 1))
    starts = kernel.subscript_array([Dim(f"{row.dim.text} + 1", row.dim.value + 1)], ends).name
    first, end = f"{starts}[{row.name}]", f"{starts}[{row.name} + 1]"
    row.span = f"0..{row.dim.text}"
    value = key(kernel, kind, [entry])
    for name, gives in forms(kernel, kind):
        result = f"{name}[{entry.name} in {first}..{end}]({value})"
        if kernel.chance(0.5):
            rank = Index(kernel.name("k_"), entry.dim, f"0..{end} - {first}")
            target = f"{writable(kernel, gives, [entry.dim]).name}[{first} + {rank.name}]"
            kernel.say(f"{target} = {result}[{rank.name}]{where([row, rank])}")
        else:
            none = "false" if gives == "bool" else "0"
            median = f"{end} > {first} ? {result}[({end} - {first}) // 2] : {none}"
            kernel.say(f"{at(writable(kernel, gives, [row.dim]), [row])} = {median}{where([row])}")
