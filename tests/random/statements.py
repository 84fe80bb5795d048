"""What the steps of a random program share: choosing indices and targets, and storing to them."""

from expressions import at, operand
from kernel import Array, Index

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


def stepped(kernel, span):
    """A loop's range, or at times some of its values, rising or falling."""
    if not kernel.chance(0.25):
        return span
    start, end = span.split("..")
    step = kernel.pick(-1, -1, -2, 2, 3)
    by = kernel.scalar("i32", step) if kernel.chance(0.3) else step
    return f"{span} by {by}" if step > 0 else f"{end} - 1..{start} - 1 by {by}"
