"""Loops of maps and reductions over a small state, which a schedule keeps in one kernel."""

import re

import numpy as np
from kernel import Dim

TYPES = ("i32", "i32", "i32", "i64", "u8", "f32", "f32", "f64", "f16")


class State:
    """A matrix, a vector along each of its sides and a scalar, for each problem of a batch."""

    def __init__(self, kernel, steps):
        self.kernel, self.type = kernel, kernel.pick(*TYPES)
        batch = [kernel.dim(9, 1) for _ in range(kernel.pick(0, 0, 1, 1, 2))]
        room = kernel.budget / np.prod([dim.value for dim in batch])
        n = kernel.dim(max(room ** kernel.pick(0.4, 0.6, 0.8), 5), 2)
        m = kernel.dim(max(room / n.value, 5), 2)
        self.n, self.m = n.text, m.text
        self.b = "".join(f"{name}, " for name in "ab"[: len(batch)])
        self.M, self.V, self.W, self.S = (
            self.array("inout", batch + dims) for dims in ([n, m], [n], [m], [])
        )
        self.K, self.stream = self.array("input", [n, m]), self.array("input", [steps, n])
        self.history = self.array("output", [steps, *batch, n])
        self.order = kernel.subscript_array([n], kernel.numbers.permutation(n.value)).name
        self.bins = kernel.subscript_array([n], kernel.numbers.integers(0, m.value, n.value)).name
        self.scalar = f"{self.S}[{self.b[:-2]}]" if batch else self.S

    def array(self, role, dims):
        return self.kernel.array(role, self.type, dims).name

    def store(self, place, value):
        """Values stay small, and errors do not grow."""
        tamed = f"tanh(0.01 * ({value}))" if self.type[0] == "f" else f"({value}) % 101"
        self.kernel.say(f"{place} = {self.type}({tamed})")

    def fold(self):
        return self.kernel.pick("sum", "sum", "sum", "max", "min")


def product(s, t):
    value = f"{s.fold()}[j]({s.K}[i, j] * {s.W}[{s.b}j]) + {s.stream}[{t}, i]"
    s.store(f"{s.V}[{s.b}i]", value)


def transposed_product(s, t):
    s.store(f"{s.W}[{s.b}j]", f"{s.fold()}[i]({s.M}[{s.b}i, j] + {s.V}[{s.b}i])")


def elimination(s, t):
    row, column = f"{t} % {s.n}", f"{t} % {s.m}"
    place = f"{s.M}[{s.b}i in {row} + 1..{s.n}, j in {column}..{s.m}]"
    s.store(place, f"{s.M}[{s.b}i, j] - {s.M}[{s.b}i, {column}] * {s.M}[{s.b}{row}, j]")


def substitution(s, t):
    row = f"{s.n} - 1 - {t} % {s.n}"
    s.store(f"{s.V}[{s.b}{row}]", f"sum[i in 0..{row}]({s.K}[i, {t} % {s.m}] * {s.V}[{s.b}i])")


def total(s, t):
    s.store(s.scalar, f"{s.fold()}[i, j]({s.M}[{s.b}i, j]) + {s.fold()}[i]({s.V}[{s.b}i])")


def position(s, t):
    found = f"{s.kernel.pick('argmax', 'argmin')}[i in 1..{s.n}]({s.stream}[{t}, i])"
    s.store(s.scalar, f"{s.scalar} + {found} + {s.V}[{s.b}{found}]")


def long_product(s, t):
    s.store(s.scalar, f"prod[j](1 + {s.W}[{s.b}j] {'/ 64' if s.type[0] == 'f' else '* 2'})")


def suffixes(s, t):
    s.store(f"{s.W}[{s.b}j]", f"sum[k in j..{s.m}]({s.W}[{s.b}k] * (k - j)) + {s.scalar}")


def permutation(s, t):
    s.store(f"{s.V}[{s.b}{s.order}[i]]", f"{s.V}[{s.b}i] + {s.W}[{s.b}{s.bins}[i]]")


def histogram(s, t):
    s.kernel.say(f"{s.W}[{s.b}{s.bins}[i]] {'max=' if s.type[0] == 'f' else '+='} {s.V}[{s.b}i]")


def shift(s, t):
    table = s.kernel.name("T")
    s.kernel.say(f"{table}[j in 0..{s.m}] = (j + {t}) % 5")
    beside = f"({s.M}[{s.b}i - 1, j] ?? {s.kernel.pick('0', 'wrap')})"
    s.store(f"{s.M}[{s.b}i, j]", f"{beside} + {s.V}[{s.b}i] * {table}[j] + {s.scalar}")


def record(s, t):
    s.kernel.say(f"{s.history}[{t}, {s.b}i] = {s.V}[{s.b}i]")


STATEMENTS = (
    *(product, transposed_product, elimination, substitution, total, position),
    *(long_product, suffixes, permutation, histogram, shift, record),
)


def say_loop(state, end, depth):
    kernel = state.kernel
    t, condition = kernel.name("t"), ""
    if not state.b and state.type[0] != "f" and kernel.chance(0.4):
        condition = f" while {state.S} % 7 != 3"
    kernel.say(f"for {t} in {kernel.pick(0, 0, 1)}..{end}{condition} {{")
    kernel.loops.append(t)
    state.store(f"{state.V}[{state.b}i]", f"{state.V}[{state.b}i] * 3 + {state.M}[{state.b}i, 0]")
    for _ in range(kernel.pick(1, 2, 3, 4)):
        if depth and kernel.chance(0.15):
            say_loop(state, kernel.pick(t, end), depth - 1)
        else:
            kernel.pick(*STATEMENTS)(state, t)
    kernel.pick(product, transposed_product, elimination, total)(state, t)
    kernel.loops.pop()
    kernel.say("}")


def resident_loop(kernel):
    count = kernel.pick(0, 1, 3, 4, 5, 6)
    state = State(kernel, Dim(str(count + 1), count + 1))
    say_loop(state, kernel.scalar("i32", count) if kernel.chance(0.6) else count, 1)
    if kernel.schedule or kernel.loops:
        return
    directives = [
        f"spread({kernel.pick(1, 1, 2, 3, 8, 9, 13)})",
        f"warps({kernel.pick(1, 1, 2, 4)})",
    ]
    if state.b and kernel.chance(0.3):
        directives.append(f"batch({kernel.pick(1, 2)})")
    if kernel.chance(0.3):
        directives.append("shared()")
    targets = re.findall(r"^\s*(U\d+)\b", "\n".join(kernel.lines), re.MULTILINE)
    last = f"{targets[-1]}@{targets.count(targets[-1])}"
    kernel.schedule = f"{last}: skeleton(resident) {' '.join(directives)}"
