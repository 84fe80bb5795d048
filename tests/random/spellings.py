"""Steps in the spellings that the planner normalises, and in near misses that it must leave."""

import re

from expressions import at, operand
from kernel import Dim
from statements import again, some_indices, stepped, store, temporary, use, where

# Arrays are this much longer than the loops over them, so that a subscript may be shifted.
MARGIN = 2
COUNTER = re.compile(r"\b[tcr]\d+")


def at_counters(array, counters):
    return f"{array.name}[{', '.join((counters * 2)[: len(array.dims)])}]"


class Nest:
    """Loops as a C programmer writes them. Whether their iterations are independent is left to
    chance: mostly an array is touched in one way throughout, and sometimes in any other."""

    def __init__(self, kernel):
        self.kernel, self.size = kernel, kernel.dim(min(kernel.budget**0.25, 13))
        self.kind = kernel.pick("int", "int", "float")
        self.side = Dim(f"({self.size.text} + {MARGIN})", self.size.value + MARGIN)
        self.inputs = [self.array("input", rank) for rank in (1, 2)]
        keys = kernel.numbers.integers(0, self.side.value, self.side.value)
        self.keys = kernel.subscript_array([self.side], keys).name
        self.counters, self.targets, self.scalars, self.habits = [], [], [], {}

    def array(self, role, rank):
        return self.kernel.array(role, self.kernel.type_of(self.kind), [self.side] * rank)

    def span(self):
        n, kernel = self.size.text, self.kernel
        spans = [f"0..{n}"] * 5 + [f"1..{n}", f"0..{n} // 2", f"{n}..1"]
        for t in self.counters[-1:]:
            spans += [f"0..{t}", f"0..{t} + 1", f"{t}..{n}", f"max({t} - 2, 0)..min({t} + 2, {n})"]
        return kernel.pick(*spans)

    def subscript(self, name):
        n, other = self.size.text, self.kernel.pick(*self.counters)
        odd = (f"{name} + 1", f"{name} + 2", f"{n} - {name}", f"{name} // 2", "0", f"{n} + 1")
        odd += (f"{self.keys}[{name}]", f"({name} + {other}) // 2", f"({name} ^ 0x1)")
        odd += (f"i64({name} * 0.7)",)
        return self.kernel.pick(*odd) if self.kernel.chance(0.25) else name

    def element(self, array, indices=()):
        habit, names = self.habits.get(array.name), [*self.counters, *indices]
        if habit and set(COUNTER.findall(habit)) <= set(names) and self.kernel.chance(0.8):
            return habit
        used = (self.kernel.shuffled(names) * 2)[: len(array.dims)]
        self.habits[array.name] = f"{array.name}[{', '.join(map(self.subscript, used))}]"
        return self.habits[array.name]

    def operand(self, indices):
        kernel = self.kernel
        if self.scalars and kernel.chance(0.4):
            return kernel.pick(*self.scalars)
        if kernel.chance(0.1):
            k = kernel.name("r")
            return f"sum[{k} in {self.span()}]({self.operand([*indices, k])})"
        arrays = self.targets if self.targets and kernel.chance(0.2) else self.inputs
        return self.element(kernel.pick(*arrays), indices)

    def value(self, indices=()):
        x, y = self.operand(indices), self.element(self.kernel.pick(*self.inputs), indices)
        return self.kernel.pick(x, f"{x} + {y}", f"{x} * {y}", f"{x} - {self.counters[-1]}")

    def assign(self, place, value, tail=""):
        test = f"{self.element(self.inputs[0])} > 0"
        forms = (f"= {value}", f"+= {value}", f"+= {value}", f"-= {value}", f"max= {value}")
        forms += (f"= {value} + {place}", f"= min({place}, {value})", f"= {value} - {place}")
        sides = self.kernel.shuffled([place, f"({value})"])
        order = self.kernel.pick(" < ", " >= ").join(self.kernel.shuffled(sides))
        forms += (f"= {test} ? {place} + {value} : {place}", f"= {order} ? {' : '.join(sides)}")
        self.kernel.say(f"{place} {self.kernel.pick(*forms)}{tail}")

    def store(self):
        kernel = self.kernel
        if not self.targets or kernel.chance(0.5):
            self.targets.append(self.array(kernel.pick("output", "inout"), kernel.pick(0, 1, 2, 2)))
        target = kernel.pick(self.targets[-1], *self.targets)
        if len(target.dims) < 2 or kernel.chance(0.7):
            return self.assign(self.element(target), self.value())
        j, t = kernel.name("c"), kernel.pick(*self.counters, "0")
        place = f"{target.name}[{', '.join(kernel.shuffled([j, t]))}]"
        return self.assign(place, self.value([j]), f" where {j} in {self.span()}")

    def temporary(self):
        if self.scalars and self.kernel.chance(0.2):
            return self.kernel.say(f"{self.scalars[0]} = {self.value()}")
        if self.scalars and self.kernel.chance(0.6):
            return self.assign(self.kernel.pick(*self.scalars), self.value())
        name = self.kernel.name("v")
        self.kernel.say(f"{name} = {self.kernel.type_of(self.kind)}({self.value()})")
        return self.scalars.append(name)

    def condition(self, counter):
        """It may read what the loop stores, and differ from one outer iteration to the next."""
        if not self.kernel.chance(0.2):
            return ""
        keys = [f"{self.keys}[{self.kernel.pick(counter, *self.counters)}]"]
        stored = [at_counters(array, [counter, *self.counters]) for array in self.targets]
        tested = self.kernel.pick(*keys, *self.scalars, *stored)
        return f" while {tested} {self.kernel.pick('< 6', '!= 2', '> -3')}"

    def loop(self):
        kernel, known = self.kernel, len(self.scalars)
        counter = kernel.name("t")
        kernel.say(f"for {counter} in {stepped(kernel, self.span())}{self.condition(counter)} {{")
        self.counters.append(counter)
        inner = [self.loop] * 2 * (len(self.counters) < 3)
        for _ in range(kernel.pick(0, 1, 1, 2)):
            kernel.pick(self.store, self.temporary, self.temporary, *inner)()
        kernel.pick(self.store, self.store, *[self.temporary] * bool(known), *inner)()
        self.counters.pop()
        del self.scalars[known:]
        kernel.say("}")


def c_loops(kernel):
    nest = Nest(kernel)
    if kernel.chance(0.3):
        nest.scalars.append(kernel.name("v"))
        kernel.say(f"{nest.scalars[0]} = {kernel.type_of(nest.kind)}(1)")
    while not nest.targets:
        nest.loop()
    if nest.scalars and kernel.chance(0.5):
        kernel.say(f"{nest.array('output', 0).name} = {nest.scalars[0]}")


def under_equality(kernel):
    """A reduction whose terms a key selects, along an index of its own or of the result."""
    kind, indices = kernel.pick("float", "int", "int"), some_indices(kernel, 1, 2, 0.6)
    reduced = kernel.index(indices)
    keyed, chosen = kernel.shuffled([kernel.pick(*indices), reduced])
    keys = kernel.numbers.integers(-2, chosen.dim.value + 2, keyed.dim.value)
    key = at(kernel.subscript_array([keyed.dim], keys), [keyed])
    key = kernel.pick(key, key, key, f"{keyed.name} // 3", f"{key} + {keyed.name} % 2")
    side = kernel.pick(*[chosen.name] * 3, f"{chosen.name} - 1", f"5 - {chosen.name}")
    test = " == ".join(kernel.shuffled([key, side]))
    if kernel.chance(0.2):
        test = " && ".join(kernel.shuffled([test, f"{reduced.name} % 3 > 0"]))
    if kernel.chance(0.3):
        test = use(temporary(kernel, "bool", again([keyed, chosen]), test), [keyed, chosen])
    value = operand(kernel, kind, [*indices, reduced])
    lowest = "-inf" if kind == "float" else "0"
    name, body = kernel.pick(
        ("sum", f"{test} ? {value} : 0"),
        ("sum", f"({test}) * {value}"),
        ("sum", f"({test}) ? {value} : 1"),
        ("max", f"{test} ? {value} : {lowest}"),
    )
    store(kernel, kind, indices, f"{name}[{reduced.binder()}]({body})")


def padded_copy(kernel):
    """An array is copied into the middle of a larger one, and a window reads that."""
    kind, indices = kernel.pick("float", "float", "int"), some_indices(kernel, 1, 3, 0.8)
    margins = [(kernel.pick(0, 1, 2), kernel.pick(0, 1)) for _ in indices]
    dims = [
        Dim(f"({index.dim.text} + {sum(margin)})", index.dim.value + sum(margin))
        for index, margin in zip(indices, margins)
    ]
    padded = kernel.array("temporary", kernel.type_of(kind), dims)
    kernel.say(padded.declaration())
    if kernel.chance(0.4):
        whole = kernel.indices_of(dims)
        kernel.say(f"{at(padded, whole)} = -3{where(whole)}")
    inside = ", ".join(f"{i.name} + {before}" for i, (before, _) in zip(indices, margins))
    ranges = ", ".join(f"{index.name} in 0..{index.dim.text}" for index in indices)
    kernel.say(f"{padded.name}[{inside}] = {operand(kernel, kind, indices)} where {ranges}")
    indices, taps = kernel.indices_of([i.dim for i in indices]), [kernel.name("d") for _ in dims]
    window = ", ".join(f"{tap} in 0..{sum(margin) + 1}" for tap, margin in zip(taps, margins))
    moved = ", ".join(f"{index.name} + {tap}" for index, tap in zip(indices, taps))
    padded.is_read = True
    store(kernel, kind, indices, f"{kernel.pick('sum', 'max')}[{window}]({padded.name}[{moved}])")
