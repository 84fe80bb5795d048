"""Makes a random kernel the callee of another, which maps it over a dimension that it adds to some
of the arrays. The call's results are known without expanding it: at each point they are the
callee's own.
"""

import random
import re
from dataclasses import dataclass, replace

import numpy as np
from kernel import Dim


@dataclass
class Mapping:
    """A case that calls another at `count` points. `axes` has the dimension that each mapped array
    gains, by its name."""

    case: object
    count: int
    axes: dict

    def at(self, point, name, data):
        return np.array(data.take(point, self.axes[name])) if name in self.axes else data


def varied(array, point):
    """Integers may be subscripts, and must stay as they are. Floats take other places."""
    return np.roll(array.data, point) if array.kind == "float" and array.data.ndim else array.data


def widened(array, axis, count):
    dims = (*array.dims[:axis], Dim("POINTS", count), *array.dims[axis:])
    data = np.stack([varied(array, point) for point in range(count)], axis)
    return replace(array, dims=dims, data=data)


def sliced(name, axes, index):
    return f"{name}[{':, ' * axes[name]}{index}]" if name in axes else name


def call_line(chance, callee, case, axes, index, scalars):
    arguments = [(a.name, sliced(a.name, axes, index)) for a in case.arrays if a.role != "output"]
    arguments += [(name, name) for name in scalars]
    in_order = chance.randint(0, len(arguments))
    words = [text for _, text in arguments[:in_order]]
    named = arguments[in_order:]
    words += [f"{name}={text}" for name, text in chance.sample(named, len(named))]
    targets = [sliced(a.name, axes, index) for a in case.arrays if a.role == "output"]
    return f"{', '.join(targets)}{' = ' * bool(targets)}{callee}({', '.join(words)})"


def with_dirty_targets(chance, arrays, lines):
    """Outputs start as zeros in the callee, whatever their targets hold."""
    for array in arrays:
        if array.role == "output" and chance.random() < 0.3:
            indices = ", ".join(f"d{axis}" for axis in range(len(array.dims)))
            lines.insert(0, f"{array.name}[{indices}] = true")
    return lines


def map_over(case, seed):
    chance = random.Random(f"calls {seed}")
    count = chance.choice((1, 2, 2, 3))
    axes = {
        array.name: chance.choice((0, chance.randint(0, len(array.dims))))
        for array in case.arrays
        if array.role != "input" or chance.random() < 0.6
    }
    arrays = [widened(a, axes[a.name], count) if a.name in axes else a for a in case.arrays]
    scalars = dict(re.findall(r"(\w+): (\w+)[,)]", re.search(r"kernel k\(.*", case.source)[0]))
    index = chance.choice("bij")
    if chance.random() < 0.2:
        lines = [
            f"for {index} in 0..{count} {{",
            call_line(chance, "inner", case, axes, index, scalars),
            "}",
        ]
    else:
        lines = [call_line(chance, "inner", case, axes, index, scalars)]
    inputs = [array.declaration() for array in arrays if array.role != "output"]
    inputs += [f"{name}: {type_name}" for name, type_name in scalars.items()]
    outputs = [array.declaration() for array in arrays if array.role == "output"]
    source = "\n".join(
        [
            case.source.replace("kernel k(", "kernel inner("),
            f"kernel k({', '.join(inputs)})\n    -> ({', '.join(outputs)}) {{",
            *(f"  {line}" for line in with_dirty_targets(chance, arrays, lines)),
            "}\n",
        ]
    )
    caller = replace(case, source=source, arrays=arrays, schedule="", traits=[*case.traits, "call"])
    return Mapping(caller, count, axes)
