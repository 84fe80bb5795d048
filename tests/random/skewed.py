"""Reductions over rows of very different lengths, and loops that keep scalars beside arrays."""

import numpy as np
from expressions import at
from kernel import Dim, Index
from statements import decorate, writable


def size(kernel, value):
    kernel.sizes.append(Dim(kernel.name("N"), value))
    return kernel.sizes[-1]


def skewed_ends(kernel, row, count):
    """Lengths follow a power law. Ranges are neighbours, or else may overlap or be backwards."""
    rows = row.dim.value
    shares = np.cumsum(kernel.numbers.uniform(1e-3, 1, rows) ** -kernel.pick(0.7, 2, 4))
    ends = np.concatenate([[0], np.round(shares / shares[-1] * count)]).astype(int)
    if kernel.chance(0.5):
        starts = kernel.subscript_array([Dim(f"({row.dim.text} + 1)", rows + 1)], ends).name
        return f"{starts}[{row.name}]..{starts}[{row.name} + 1]"
    order = kernel.numbers.permutation(rows)
    low = np.clip(ends[order] + kernel.numbers.integers(-9, 9, rows), 0, count)
    return "..".join(
        at(kernel.subscript_array([row.dim], end), [row]) for end in (low, ends[order + 1])
    )


def looked_up(kernel, entry):
    """A dimension and a subscript of it: the entry's own, or at times a column number."""
    if kernel.chance(0.7):
        return entry.dim, entry.name
    dim = size(kernel, kernel.pick(7, 100))
    columns = kernel.numbers.integers(0, dim.value, entry.dim.value)
    return dim, at(kernel.subscript_array([entry.dim], columns), [entry])


def term_of(kernel, kind, entry, dense):
    """A read along the range, with the dense indices either side."""
    parts = [looked_up(kernel, entry), *((index.dim, index.name) for index in dense)]
    parts = kernel.shuffled(parts) if kernel.chance(0.3) else parts
    array = kernel.array("input", kernel.type_of(kind), [dim for dim, _ in parts])
    return f"{array.name}[{', '.join(text for _, text in parts)}]"


def scatter_along(kernel, kind, value, entry, results, binder):
    """Each point of a row goes to its own place, or to one that an array gives."""
    row, *dense = results
    dim, subscript = looked_up(kernel, entry)
    target = writable(kernel, kind, [dim, *(index.dim for index in dense)], "inout")
    place = ", ".join([subscript, *(index.name for index in dense)])
    value = f"{value} * ({row.name} % 3) where {row.name} in 0..{row.dim.text}, {binder}"
    kernel.say(f"{target.name}[{place}] {kernel.pick('+=', '+=', 'max=')} {value}")
    if kernel.chance(0.7):
        kernel.schedule += f"{target.name}: balance({kernel.pick(1, 8, 100)})  "


def skewed_rows(kernel):
    extents = kernel.pick((), (), (), (3,), (4,), (20,), (40,), (2, 5))
    dense = [Index(kernel.name("j_"), size(kernel, extent)) for extent in extents]
    count = max(kernel.budget // int(np.prod(extents)) - kernel.pick(0, 1, 37), 1)
    row = Index(kernel.name("i_"), size(kernel, kernel.pick(1, 5, 33, 256)))
    entry = Index(kernel.name("k_"), size(kernel, count))
    over = f"[{entry.name} in {skewed_ends(kernel, row, count)}]"
    kind = kernel.pick("float", "float", "int")
    x, results = term_of(kernel, kind, entry, dense), [row, *dense]
    if kernel.chance(0.25):
        scatter_along(kernel, kind, x, entry, results, over[1:-1])
        return
    fold = kernel.pick("sum", "sum", "sum", "max", "min", "argmax", "argmin", "prod")
    value = f"{fold}{over}({f'1 + {x} / 1024' if (fold, kind) == ('prod', 'float') else x})"
    if fold.startswith("arg"):
        kind = "int"
    elif len(dense) == 1 and fold != "prod" and kernel.chance(0.2):
        both = ", ".join(kernel.shuffled([over[1:-1], dense[0].name]))
        value, results = f"{fold}[{both}]({x})", [row]
    elif fold == "sum" and kernel.chance(0.2):
        value += f" - sum[{entry.name} in {skewed_ends(kernel, row, count)}]({x})"
    elif kernel.chance(0.15):
        value = f"{row.name} % 3 > 0 ? {value} : 0"
    elif kind == "float" and fold in ("max", "min") and kernel.chance(0.7):
        top = f"{kernel.name('T')}[{', '.join(index.name for index in results)}]"
        kernel.say(f"{top} = {value} where {row.name} in 0..{row.dim.text}")
        value = f"sum{over}({'exp' if fold == 'max' else 'abs'}({x} - {top}))"
    elif kind == "float":
        value = decorate(kernel, value, results)
    target = writable(
        kernel, kind, [index.dim for index in results], kernel.pick("output", "inout")
    )
    kernel.say(f"{at(target, results)} {kernel.pick('=', '=', '+=')} {value}")
    if kernel.chance(0.7) and value.count(" in ") == 1 and len(results) > len(dense):
        skeleton = "skeleton(map) " * (fold == "sum" and len(dense) == 1 and kernel.chance(0.5))
        kernel.schedule += f"{target.name}: {skeleton}balance({kernel.pick(1, 8, 100)})  "


def solver(kernel):
    """A loop that updates a line and some scalars, and may run until one of those has fallen."""
    line = size(kernel, kernel.budget - kernel.pick(0, 1, 37))
    u, f = (
        kernel.array(role, "f64", [line], kernel.numbers.random(line.value)).name
        for role in ("inout", "input")
    )
    rate, clock, norm = (kernel.array("inout", "f64", [], np.array(0.75)).name for _ in range(3))
    t, i, new, total = (kernel.name(stem) for stem in ("t", "i_", "T", "T"))
    condition = kernel.pick("", "", f" while {rate} > {kernel.pick(0.8, 0.3, 0.2, 0.1)}")
    update = f"({u}[{i} - 1] ?? 0 + {u}[{i} + 1] ?? 0) * {rate} / 2 + {clock} * {f}[{i}]"
    whole = f"where {i} in 0..{line.text}"
    sweep = kernel.pick(
        [f"{u}[{i}] = {update} {whole}"],
        [
            f"{new}[{i}] = {update} {whole}",
            f"{norm} = max[{i}]({new}[{i}])",
            f"{u}[{i}] = {new}[{i}]",
        ],
        [
            f"{new} = sum[{i}]({u}[{i}] * {f}[{i}])",
            f"{u}[{i}] += {f}[{i}] * {norm} / {new}",
            f"{total} = sum[{i}]({u}[{i}] * {u}[{i}])",
            f"{u}[{i}] *= {rate} * {total} / ({total} + {norm})",
            f"{norm} = {total}",
        ],
    )
    lines = list(sweep)
    for line_of_scalars in (f"{rate} *= 0.875", f"{clock} += {kernel.pick(rate, '1', t)}"):
        lines.insert(kernel.random.randint(0, len(lines)), line_of_scalars)
    kernel.say(f"for {t} in {kernel.pick(0, 3)}..{kernel.pick(3, 12, 13, 24)}{condition} {{")
    for text in lines:
        kernel.say(f"  {text}")
    kernel.say("}")
