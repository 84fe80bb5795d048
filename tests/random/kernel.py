"""A random kernel under construction: its sizes, arrays, data and lines.

The generator knows every size's value and every subscript array's contents, so it can keep each
access in bounds and the work under a budget.
"""

import math
import random
import re
from dataclasses import dataclass, field

import hostile
import numpy as np
from layouts import LAYOUTS

FLOATS = ("f32", "f32", "f32", "f16", "bf16", "f64")
INTEGERS = ("i32", "i32", "i64", "i8", "u8", "i16", "u16", "u32", "u64")
AWKWARD = (
    0,
    1,
    1,
    2,
    3,
    3,
    5,
    7,
    9,
    13,
    17,
    31,
    33,
    37,
    65,
    67,
    100,
    129,
    257,
    515,
    1031,
    4099,
    20011,
)
ALIGNED = (1, 4, 8, 8, 16, 16, 24, 32, 32, 64, 64, 96, 128, 128, 192, 256, 512, 1024, 4096, 32768)

# From this budget, steps take the sizes that some plans need, such as a million results.
LARGE = 2**20


SWITCHES = ("inlining", "fusion", "rewrites", "vectors", "narrowing", *["requirements"] * 3)


INDEX = re.compile(r"\b[ijk]_\d+")


def kind_of(type_name):
    return "bool" if type_name == "bool" else "float" if type_name in FLOATS else "int"


def dtype_of(type_name):
    """A bf16 is held as its bits."""
    if type_name in ("bool", "bf16"):
        return np.dtype("?" if type_name == "bool" else "u2")
    return np.dtype(f"{type_name[0]}{int(type_name[1:]) // 8}")


def converted(values, type_name):
    if type_name == "bf16":
        return np.array(np.asarray(values, "f4").view("u4") >> 16, "u2")
    return np.array(values, dtype_of(type_name))


@dataclass(frozen=True)
class Dim:
    text: str
    value: int


@dataclass(eq=False)
class Index:
    """Its values lie in 0..dim, and are all of those unless it has a `span`."""

    name: str
    dim: Dim
    span: str = ""
    is_inferable: bool = False

    def binder(self):
        if self.is_inferable and not self.span:
            return self.name
        return f"{self.name} in {self.span or f'0..{self.dim.text}'}"


@dataclass(eq=False)
class Array:
    name: str
    role: str  # input, inout, output or temporary
    kind: str
    dims: tuple
    type: str = ""  # an implicit temporary has only its kind
    data: np.ndarray = None
    is_read: bool = False

    def declaration(self):
        dims = ", ".join(dim.text for dim in self.dims)
        return f"{'inout ' * (self.role == 'inout')}{self.name}: {self.type}[{dims}]"


@dataclass
class Case:
    source: str
    arrays: list  # those of the signature
    fixed: dict  # sizes and scalars to define when compiling
    passed: dict  # and those to pass with the call
    schedule: str = ""
    layouts: dict = field(default_factory=dict)
    switched_off: str = ""
    must_fault: bool = False
    fp32: str = "auto"
    traits: list = field(default_factory=list)  # its steps and its kinds of hostile data


def points(indices):
    return math.prod(max(index.dim.value, 1) for index in indices)


class Kernel:
    def __init__(self, seed, budget):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.budget = budget
        self.pool = self.pick(AWKWARD, AWKWARD, ALIGNED, ALIGNED, AWKWARD + ALIGNED)
        self.usual_float = self.pick(*FLOATS)
        self.has_specials = self.chance(0.1)
        self.mood = self.pick(*hostile.MOODS) if self.chance(0.4) else ()
        self.steps, self.layouts = [], {}
        self.sizes, self.arrays, self.loops = [], [], []
        self.scalars, self.preamble, self.lines = {}, {}, []
        self.names = 0
        self.must_fault = False
        self.schedule = ""

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def some(self, items, fewest=1):
        """A sample that usually keeps its order, as people's subscripts do."""
        chosen = self.random.sample(items, self.random.randint(min(fewest, len(items)), len(items)))
        return chosen if self.chance(0.25) else [item for item in items if item in chosen]

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def say(self, line):
        self.lines.append("  " * (1 + len(self.loops)) + line)

    def note(self, trait, applies=True):
        """Records something about a step that its plan would not show."""
        self.steps += [trait] * bool(applies)

    def pin_unit(self, array, further=""):
        """A small product would stay on the ordinary units."""
        if self.chance(0.8):
            self.schedule += f"{array.name}: unit({self.pick('mma', 'wgmma')}) {further}  "

    def dim(self, most, least=0):
        known = [dim for dim in self.sizes if least <= dim.value <= most]
        if known and self.chance(0.35):
            return self.pick(*known)
        if known and self.chance(0.12):
            derived = self.derived(self.pick(*known))
            if least <= derived.value <= most:
                return derived
        fitting = [value for value in self.pool if least <= value <= most] or [max(least, 1)]
        value = max(self.pick(*fitting), self.pick(*fitting) if self.chance(0.5) else 0)
        if value <= 16 and self.chance(0.25):
            return Dim(str(value), value)
        self.sizes.append(Dim(self.name("N"), value))
        return self.sizes[-1]

    def derived(self, size):
        n, value = size.text, size.value
        return self.pick(
            Dim(f"({n} + 2)", value + 2),
            Dim(f"(2 * {n})", 2 * value),
            Dim(f"({n} - 1)", value - 1),
            Dim(f"(({n} + 2) // 3)", (value + 2) // 3),
            Dim(f"min({n}, 8)", min(value, 8)),
            Dim(f"i64({n} * 0.7)", int(value * 0.7)),
        )

    def index(self, around=(), share=1.0, least=0):
        """A new index. Its extent is at most what those `around` leave, to the power `share`."""
        most = (self.budget / points(around)) ** share
        return Index(self.name(self.pick("i_", "j_", "k_")), self.dim(most, least))

    def indices(self, count, share=1.0):
        found = []
        for left in range(count, 0, -1):
            found.append(self.index(found, share * min(1, self.random.uniform(0.7, 1.6) / left)))
        return self.shuffled(found)

    def indices_of(self, dims):
        return [Index(self.name(self.pick("i_", "j_", "k_")), dim) for dim in dims]

    def type_of(self, kind):
        if kind == "float":
            return self.usual_float if self.chance(0.8) else self.pick(*FLOATS)
        return "bool" if kind == "bool" else self.pick(*INTEGERS)

    def data(self, type_name, shape):
        if kind_of(type_name) == "float":
            return self.float_data(type_name, shape)
        if type_name == "bool":
            return self.numbers.random(shape) < self.pick(0.05, 0.5, 0.95)
        limits = np.iinfo(dtype_of(type_name))
        low, high = (limits.min, limits.max) if self.chance(0.15) else (max(limits.min, -9), 12)
        values = self.numbers.integers(low, high, shape, dtype_of(type_name), endpoint=True)
        return hostile.extreme_integers(self, values) if self.mood and self.chance(0.4) else values

    def float_data(self, type_name, shape):
        """Lopsided, so that a lost term shows. Eighths make ties and exact sums."""
        values = self.numbers.uniform(*self.pick((-1, 2), (-1, 2), (0.5, 2), (-3, -1)), shape)
        values = np.array(np.round(values * 8) / 8 if self.chance(0.5) else values)
        if self.mood and self.chance(0.7):
            values = np.array(self.pick(*self.mood)(self, values, type_name))
        if self.has_specials and values.size > 3 and self.chance(0.5):
            values.flat[self.numbers.integers(0, values.size, 2)] = self.pick(
                np.nan, np.inf, -np.inf
            )
        return values

    def array(self, role, type_name, dims, data=None):
        stem = {"input": "X", "inout": "U", "output": "Y", "temporary": "T"}[role]
        if data is None and role != "temporary":
            data = self.data(type_name, tuple(dim.value for dim in dims))
        array = Array(self.name(stem), role, kind_of(type_name), tuple(dims), type_name)
        array.data = None if data is None else converted(data, type_name)
        self.arrays.append(array)
        return array

    def subscript_array(self, dims, values):
        """An input whose values matter, and which is therefore never stored to."""
        fits_a_byte = np.size(values) and np.min(values) >= 0 and np.max(values) < 256
        return self.array(
            "input", self.pick("i32", "i64", "u8" if fits_a_byte else "i32"), dims, values
        )

    def scalar(self, type_name, value):
        name = self.name("s")
        self.scalars[name] = (type_name, value)
        return name

    def with_common_names(self, line):
        """People use the same few index names in every statement, each time for something else."""
        counters = re.findall(r"for (\w+) in", "".join(self.lines))
        names = [name for name in dict.fromkeys(INDEX.findall(line)) if name not in counters]
        common = dict(zip(self.shuffled(names), "ijklmnpqr"))
        return INDEX.sub(lambda name: common.get(name[0], name[0]), line)

    def random_layouts(self, signature):
        """An array that has none is passed from the host."""
        if self.chance(0.2):
            return {array.name: self.pick(*LAYOUTS) for array in signature}
        if self.chance(0.25):  # The fast paths stay open.
            return {array.name: self.pick("aligned", "aligned", "plain") for array in signature}
        outputs = [array for array in signature if array.role != "input" and self.chance(0.3)]
        return {array.name: self.pick("aligned", "aligned", "window") for array in outputs}

    def finish(self):
        if self.chance(0.7):
            self.lines = [self.with_common_names(line) for line in self.lines]
        signature = [array for array in self.arrays if array.role != "temporary"]
        declared = {dim.text for array in signature for dim in array.dims}
        # A size that is no dimension of the signature has to be a parameter.
        scalars = {dim.text: ("i64", dim.value) for dim in self.sizes if dim.text not in declared}
        scalars.update(self.scalars)
        inputs = [array.declaration() for array in signature if array.role != "output"]
        inputs += [f"{name}: {type_name}" for name, (type_name, _) in scalars.items()]
        outputs = [array.declaration() for array in signature if array.role == "output"]
        head = f"kernel k({', '.join(inputs)})\n    -> ({', '.join(outputs)}) {{"
        source = "\n".join([*self.preamble.values(), head, *self.lines, "}\n"])
        passed = {dim.text: dim.value for dim in self.sizes}
        passed.update({name: value for name, (_, value) in scalars.items()})
        share = self.pick(0, 0, 0.5, 1)
        fixed = {name: passed.pop(name) for name in list(passed) if self.chance(share)}
        case = Case(source, signature, fixed, passed, self.schedule, must_fault=self.must_fault)
        case.fp32 = self.pick("tf32", "emulated", "ieee", *["auto"] * 7)
        if self.chance(0.25):
            case.switched_off = ",".join(sorted({self.pick(*SWITCHES), self.pick(*SWITCHES)}))
        case.layouts = {**self.random_layouts(signature), **self.layouts}
        case.traits = [*dict.fromkeys(self.steps), *(each.__name__ for each in self.mood)]
        return case
