"""Products in the number formats that tensor cores take apart: f32 in pieces, 8-bit floats and
packed weights. Small products would stay on the ordinary units, so most of these name another."""

from expressions import at, operand
from kernel import Dim, Index
from statements import decorate


def blocks_of(kernel, index, size):
    """The subscript `index // size`, and a dimension that covers it."""
    dim = Dim(f"(({index.dim.text} + {size - 1}) // {size})", (index.dim.value + size - 1) // size)
    return dim, f"{index.name} // {size}"


def read(kernel, type_name, *axes):
    array = kernel.array("input", type_name, [dim for dim, _ in axes])
    return f"{array.name}[{', '.join(subscript for _, subscript in axes)}]"


def whole(index):
    return index.dim, index.name


def scale(kernel, type_name, side, summed):
    along = kernel.pick(whole(side), whole(side), blocks_of(kernel, side, 128))
    steps = [blocks_of(kernel, summed, kernel.pick(32, 64, 128))] * kernel.chance(0.7)
    return read(kernel, type_name, along, *steps)


def wide(kernel, side, summed):
    type_name = kernel.pick("f32", "f32", "f32", "f32", "bf16", "f16")
    return read(kernel, type_name, *map(whole, kernel.shuffled([side, summed])))


def eight_bits(kernel, side, summed):
    type_name, indices = kernel.pick("f8e4m3", "f8e4m3", "f8e5m2"), kernel.shuffled([side, summed])
    value = f"{type_name}({operand(kernel, 'float', indices, 'f32')})"
    return f"{value} * {scale(kernel, 'f32', side, summed)}" if kernel.chance(0.6) else value


def packed_weights(kernel, type_name, side, summed):
    word, bits, count = kernel.pick(("u8", 4, 2), ("u8", 2, 4), ("i8", 4, 2), ("i32", 4, 8))
    place = kernel.pick(f"{summed.name} % {count}", f"{count - 1} - {summed.name} % {count}")
    element = read(kernel, word, whole(side), blocks_of(kernel, summed, count))
    zero = kernel.pick("0", "8", f"({scale(kernel, 'u8', side, summed)} & 15)")
    field = f"((({element} >> {bits} * ({place})) & {2**bits - 1}) - {zero})"
    return kernel.pick(f"{type_name}({{}})", "{}").format(
        f"{field} * {scale(kernel, type_name, side, summed)}"
    )


def formatted_product(kernel):
    row, column = kernel.indices(2, 0.7)
    summed = Index(kernel.name("k_"), kernel.dim(300, 16))
    family, half = kernel.pick(wide, wide, eight_bits, packed_weights), kernel.pick("bf16", "f16")
    kernel.note(family.__name__)
    if family is packed_weights:
        sides = (
            read(kernel, half, whole(row), whole(summed)),
            packed_weights(kernel, half, column, summed),
        )
    else:
        sides = family(kernel, row, summed), family(kernel, column, summed)
    free = kernel.shuffled([row, column])
    target = kernel.array("output", kernel.pick("f32", "bf16"), [index.dim for index in free])
    value = f"sum[{summed.binder()}]({sides[0]} * {sides[1]})"
    kernel.say(f"{at(target, free)} = {decorate(kernel, value, free)}")
    kernel.pin_unit(target)
