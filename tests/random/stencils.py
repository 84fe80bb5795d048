"""Steps whose statements read each other's results at constant offsets, once or in a loop."""

from kernel import Dim

TYPES = ("f32", "f32", "f32", "f64", "f16", "i32", "i32", "u8")
# No stencil takes a mirror, so such a loop swaps its buffers instead.
RULES = (("0", "1"), ("0", "edge"), ("edge",), ("wrap",), ("0", "wrap"), ("mirror",))


class Grid:
    """The axes that a chain's arrays share, and the arrays that it can read so far."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.names = ["w", "z", "y", "x"][-kernel.pick(1, 2, 2, 2, 2, 3, 3, 4) :]
        self.dims, room = [], kernel.budget
        for left in range(len(self.names), 0, -1):
            self.dims.insert(0, kernel.dim(max(room ** min(1, 1.3 / left), 5), 5))
            room /= self.dims[0].value
        self.type = kernel.pick(*TYPES)
        self.rules = kernel.pick(*RULES)
        self.reach = kernel.pick(1, 1, 1, 2, 3)
        self.arrays, self.weight = [], ""

    def array(self, role):
        channels = [Dim("3", 3)] if len(self.dims) == 2 and self.kernel.chance(0.15) else []
        self.arrays.append(self.kernel.array(role, self.type, channels + self.dims))
        return self.arrays[-1]

    def read(self, margins):
        """Margins of None let it reach outside, under one of the grid's rules."""
        kernel, array = self.kernel, self.kernel.pick(*self.arrays, *self.arrays[-2:])
        subscripts = [kernel.pick("0", "1", "2")] * (len(array.dims) - len(self.dims))
        for axis, name in enumerate(self.names):
            low, high = margins[axis] if margins else (self.reach, self.reach)
            moves = name != "w" and kernel.chance(0.6)
            subscripts.append(f"{name} + {kernel.random.randint(-low, high) if moves else 0}")
        rule = "" if margins else f" ?? {kernel.pick(*self.rules)}"
        return f"({array.name}[{', '.join(subscripts)}]{rule})"

    def window(self):
        array, name = self.kernel.pick(*self.arrays), self.kernel.pick(*self.names[-3:])
        subscripts = ["1"] * (len(array.dims) - len(self.dims))
        subscripts += [f"{each} + d - 1" if each == name else each for each in self.names]
        read = f"{array.name}[{', '.join(subscripts)}] ?? {self.kernel.pick(*self.rules)}"
        return f"sum[d in 0..3]({self.weight}{read})"

    def add_weights(self):
        given = self.kernel.array("input", self.type, [Dim("3", 3)]).name
        name = self.kernel.name("T")
        self.kernel.say(
            f"{name}[d] = min({given}[d], {given}[2 - d]) / sum[e](1 + abs({given}[e]))"
        )
        self.weight = f"{name}[d] * "

    def value(self, margins, extras):
        kernel = self.kernel
        terms = [self.read(margins) for _ in range(kernel.pick(1, 2, 3, 5))]
        if kernel.chance(0.6 if self.weight else 0.2):
            terms.append(self.window())
        if kernel.chance(0.3):
            terms.append(kernel.pick(f"{kernel.pick(*self.names)} % 3", *extras))
        total = " + ".join(terms)
        return f"{self.type}(0.3 * ({total}))" if self.type[0] == "f" else f"{self.type}({total})"

    def store(self, array, value, spans=None):
        spans = spans or [f"0..{dim.text}" for dim in self.dims]
        channel = ["c in 0..3"] * (len(array.dims) - len(self.dims))
        indices = channel + [f"{name} in {span}" for name, span in zip(self.names, spans)]
        self.kernel.say(f"{array.name}[{', '.join(indices)}] = {value}")

    def update(self, array, extras=()):
        """Of the whole array, of its interior, or of one face."""
        kernel = self.kernel
        if kernel.chance(0.5):
            return self.store(array, self.value(None, extras))
        margins = [[kernel.random.randint(0, self.reach) for _ in "lh"] for _ in self.dims]
        spans = [f"{low}..{dim.text} - {high}" for dim, (low, high) in zip(self.dims, margins)]
        if kernel.chance(0.2):
            axis = kernel.random.randrange(len(spans))
            margins[axis], end = (self.reach, 0), self.dims[axis].text
            spans[axis] = f"{end} - 1..{end}"
        return self.store(array, self.value(margins, extras), spans)

    def temporary(self, extras=()):
        array = self.kernel.array("temporary", self.type, self.dims)
        self.kernel.arrays.remove(array)
        self.store(array, self.value(None, extras))
        self.arrays.append(array)
        return array

    def ask(self, target, directives):
        """Small sizes favour few shapes, so a schedule asks for the others."""
        kernel = self.kernel
        if kernel.schedule or kernel.loops or "mirror" in self.rules or kernel.chance(0.25):
            return
        block, thread = [], [f"x={kernel.pick(1, 2, 2, 4, 4)}"]
        others = self.names[-3:-1]
        if others and (len(others) == 2 or kernel.chance(0.3)):
            rows = kernel.pick(1, 2, 2, 3)
            block.append(f"y={rows * kernel.pick(5, 7, 8, 8)}")
            thread.append(f"y={rows}")
            others.pop()
        for name in others:
            planes = kernel.pick(1, 3, 8, 20)
            block.append(f"{name}={planes}")
            thread.append(f"{name}={planes}")
            directives.append(f"prefetch({kernel.pick(1, 2, 3)})")
        directives += [
            f"thread({', '.join(thread)})",
            *[f"block({', '.join(block)})"] * bool(block),
        ]
        kernel.schedule = f"{target}: skeleton(stencil) {' '.join(directives)}"


def stencil_pipeline(kernel):
    grid = Grid(kernel)
    if grid.type[0] == "f" and kernel.chance(0.5):
        grid.add_weights()
    for _ in range(kernel.pick(1, 1, 2)):
        grid.array("input")
    for _ in range(kernel.pick(1, 2, 3)):
        grid.temporary()
    for _ in range(kernel.pick(1, 1, 2)):
        result = grid.array("output")
        grid.update(grid.arrays.pop())
    grid.ask(result.name, [])


def stencil_loop(kernel):
    grid = Grid(kernel)
    if kernel.chance(0.4):
        grid.array("input")
    states = [grid.array("inout") for _ in range(kernel.pick(1, 1, 2, 3))]
    name, start, count = kernel.name("t"), kernel.pick(0, 0, 2), kernel.pick(0, 1, 2, 3, 5, 7, 8)
    source = kernel.array("input", grid.type, [Dim(str(count + 1), count + 1)])
    profile = kernel.array("input", grid.type, grid.dims[-1:])
    extras = (f"{source.name}[{name} - {start}]", f"{profile.name}[x]", f"{name} % 2")
    end = kernel.scalar("i32", start + count) if kernel.chance(0.6) else start + count
    kernel.say(f"for {name} in {start}..{end} {{")
    kernel.loops.append(name)
    for state in kernel.shuffled(states + states[:1] * kernel.chance(0.3)):
        if kernel.chance(0.3):
            grid.store(state, f"{grid.temporary(extras).name}[{', '.join(grid.names)}]")
        else:
            grid.update(state, extras)
    kernel.loops.pop()
    kernel.say("}")
    grid.ask(states[0].name, [f"steps({kernel.pick(1, 2, 2, 3)})"])
