"""Seeded random programs in f64, to compare their gradients with central differences.

The kernel `f` gives one number. `slope` takes its gradient and multiplies that by a direction.
`curvature` does the same to `slope`, and `point` gives the inputs at a step along that direction.
"""

import random

DERIVATIVE = """
kernel {name}({parameters}) -> (value: f64) {{
  before = {of}(A, B, s)
  dA, dB, ds = grad(before, A, B, s)
  value = sum[i](dA[i] * normal(1, i)) + sum[i, j](dB[i, j] * normal(2, i, j)) + ds
}}
"""
POINT = """
kernel point(step: f64) -> (A: f64[{n}], B: f64[{n}, {m}]) {{
  A[i] = normal({seed}, 1, i) + step * normal(1, i)
  B[i, j] = normal({seed}, 2 + i, j) + step * normal(2, i, j)
}}
"""
PARAMETERS = "A: f64[N], B: f64[N, M], s: f64"

# Each keeps its operands where it is smooth and of modest size.
TOTAL = ["sin", "cos", "atan", "tanh", "erf", "erfc", "sigmoid", "abs", "-"]
ACTIVATIONS = ["relu", "gelu", "gelu_tanh", "silu", "softplus", "mish"]
OF_POSITIVE = ["sqrt", "rsqrt", "cbrt", "log", "log2", "log10", "log1p"]
OF_SMALL = ["exp", "exp2", "expm1", "tan", "asin", "acos", "sinh", "cosh"]
UNARY = [
    *(f"{name}({{0}})" for name in TOTAL + ACTIVATIONS),
    *(f"{name}(1 + {{0}} ** 2)" for name in OF_POSITIVE),
    *(f"{name}(sin({{0}}) / 2)" for name in OF_SMALL),
    "(sin({0}) ** 3)",
    "((2 + sin({0})) ** -2)",
    "clamp({0}, -0.51, 0.52)",
    "floor({0} + 0.123)",
]
BINARY = [
    *["({0} + {1})", "({0} - {1})", "({0} * {1})"] * 3,
    "({0} / (2 + sin({1})))",
    "max({0}, {1} + 0.01)",
    "min({0} + 0.01, {1})",
    "hypot({0}, 2 + sin({1}))",
    "atan2({0}, 2 + sin({1}))",
    "pow(2 + sin({0}), cos({1}))",
    "copysign({0}, {1} + 0.123)",
    "fmod({0} + 0.123, 1.5 + sin({1}))",
    "(({0} + 0.123) % (1.5 + sin({1})))",
    "({0} > 0.123 ? sqrt({0}) : {1})",
]
FOLDS = ["sum", "sum", "mean", "max", "min", "logsumexp", "prod"]
SCANS = ["cumsum", "cumprod", "cummax", "cummin", "softmax"]


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.arrays = {"A": ["N"], "B": ["N", "M"]}
        self.temporaries = []
        self.loops = {}
        self.count = 0

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def shape(self):
        return self.rng.choices("NM", k=self.rng.choice([0, 1, 1, 2, 2]))

    def subscript(self, size, scope):
        """A subscript, and whether it may lie outside `size`."""
        names = list(scope) + list(self.loops) or ["1"]
        same = [name for name in names if {**scope, **self.loops}.get(name) == size]
        if same and self.rng.random() < 0.7:
            return self.rng.choice(same), False
        a, b = self.rng.choice(names), self.rng.choice(names)
        inside = [f"({a} + 2) % {size}", f"({a} * {b} + 1) % {size}", "0", f"{size} - 1"]
        inside.append(f"i64(abs(A[{a} % N]) * 7) % {size}")
        outside = [a, f"{a} + 1", f"{a} - 1", f"{a} + {b}", f"2 * {a} - {b}", f"{a} // 2"]
        outside += [f"{size} - 1 - {a}", f"{a} * M + {b}", f"3 * {a} + 1", f"({a} + {b}) // 2"]
        subscript = self.rng.choice(inside + outside)
        return subscript, subscript in outside

    def place(self, array, scope):
        subscripts = [self.subscript(size, scope) for size in self.arrays[array]]
        text = f"{array}[{', '.join(each for each, _ in subscripts)}]"
        return text, any(may_leave for _, may_leave in subscripts)

    def read(self, scope):
        recent = self.temporaries[-2:]
        text, may_leave = self.place(self.rng.choice(list(self.arrays) + recent * 2), scope)
        rule = self.rng.choice(["0", "0", "0.5", "s", "edge", "wrap", "mirror"])
        return f"({text} ?? {rule})" if may_leave else text

    def fold(self, scope, names, depth):
        own = {self.name("k"): self.rng.choice("NM") for _ in range(self.rng.choice([1, 1, 2]))}
        kind = self.rng.choice([*FOLDS, "sort"])
        ranges, outer = [], dict(scope)
        for index, size in own.items():
            ends = [f"0..{size}"] * 3 + [f"1..{size}", "0..2"]
            ends.append(f"0..1 + i64(abs(A[0]) * 5) % {size}")
            for other in scope if kind == "sort" else outer:
                ends += [f"0..{other} + 1", f"{other}..{size}"] * (outer[other] == size)
            ranges.append(f"{index} in {self.rng.choice(ends)}")
            outer[index] = size
        body = self.expression(outer, names, [], depth - 1)
        if kind == "sort":
            count = f"sum[{', '.join(ranges)}](1)"
            return f"sort[{', '.join(ranges)}]({body})[{count} // 2]"
        return f"{kind}[{', '.join(ranges)}]({f'cos({body})' if kind == 'prod' else body})"

    def expression(self, scope, names, free, depth):
        """`names` are the local names in scope, and `free` the indices that a scan may follow."""
        roll = self.rng.random()
        if depth <= 0 or roll < 0.1:
            return self.rng.choice([self.read(scope)] * 5 + ["s"] + names * 3)

        def part(more=()):
            return self.expression(scope, [*names, *more], free, depth - 1)

        if roll < 0.3:
            return self.rng.choice(UNARY).format(f"({part()})")
        if roll < 0.6:
            return self.rng.choice(BINARY).format(f"({part()})", f"({part()})")
        if roll < 0.7:
            a, b = self.name("x"), self.name("x")
            return f"({a} = {part()}; {b} = {part([a])}; {part([a, b])})"
        if roll < 0.75 and scope:
            return f"({self.rng.choice(list(scope))} % 2 == 0 ? {part()} : {part()})"
        if roll < 0.83 and free:
            return f"{self.rng.choice(SCANS)}[{self.rng.choice(free)}](sin({part()}))"
        return self.fold(scope, names, depth) if len(scope) < 3 else part()

    def indices(self, sizes):
        return {self.name("i"): size for size in sizes}

    def store(self, target, operator, scope, starts=(0,)):
        value = self.expression(scope, [], list(scope), self.rng.choice([1, 2, 3]))
        limits = [f"{index} in {self.rng.choice(starts)}..{size}" for index, size in scope.items()]
        if self.rng.random() < 0.2:
            limits.append(f"{self.read(scope)} > -0.321")
        if operator == "*=":
            value = f"cos({value})"
        return f"{target} {operator} {value}" + (f" where {', '.join(limits)}" if limits else "")

    def definition(self):
        array, shape = self.name("T"), self.shape()
        scope = self.indices(shape)
        text = self.store(f"{array}[{', '.join(scope)}]", "=", scope)
        self.arrays[array] = shape
        self.temporaries.append(array)
        return f"{array}: f64[{', '.join(shape)}]\n{text}"

    def overwrite(self):
        array = self.rng.choice(self.temporaries)
        scope, subscripts = {}, []
        for size in self.arrays[array]:
            if self.rng.random() < (0.5 if self.loops else 0.2):
                subscripts.append(self.rng.choice([*self.loops, *self.loops, "1"]))
                continue
            index = self.name("i")
            scope[index] = size
            forms = [index] * 4 + [f"{index} + 1", f"2 * {index}", f"{size} - 1 - {index}"]
            subscripts.append(self.rng.choice(forms))
        skips = "?" if subscripts and self.rng.random() < 2 * (subscripts != list(scope)) else ""
        return self.store(f"{array}[{', '.join(subscripts)}]{skips}", "=", scope, (0, 0, 1))

    def combination(self):
        scope = self.indices(self.shape())
        target, may_leave = self.place(self.rng.choice(self.temporaries), scope)
        operator = self.rng.choice(["+=", "+=", "-=", "*=", "max=", "min="])
        return self.store(target + "?" * may_leave, operator, scope, (0, 0, 1))

    def recurrence(self):
        """Each iteration stores a row, and may read only rows that are finished."""
        array, name, choose = self.name("T"), self.name("t"), self.rng.choice
        ends = choose(["0..N", "1..N", "N - 1..-1 by -1"])
        rows = [f"{array}[{name} + {choose([-1, -1, -1, 0, 1])}, j] ?? 0.5" for _ in range(2)]
        value = self.expression({"j": "M"}, [], ["j"], 1)
        total = self.name("T")
        self.arrays |= {array: ["N", "M"], total: []}
        self.temporaries += [total, array]
        return f"""{array}: f64[N, M]
{total}: f64
for {name} in {ends} {{
{array}[{name}, j] {choose(["=", "=", "+="])} sin({rows[0]} * {value} + s)
{total} += cos({rows[1]}) where j in 0..M
}}"""

    def simulation(self):
        """Enough steps to need checkpoints, or nearly. The state forgets, so it is not chaotic."""
        array, name = self.name("T"), self.name("t")
        ends = self.rng.choice(["0..130", "3..32 * M + 35", "60 * M..0 by -1", "0..N * 26"])
        force = self.expression({"j": "M"}, [], [], 0)
        self.arrays[array] = ["M"]
        self.temporaries.append(array)
        return f"""{array}: f64[M]
for {name} in {ends} {{
{array}_pull[j in 0..M] = sin({array}[j + 1] ?? wrap + {name} + {force})
{array}[j] += ({array}_pull[j] - {array}[j]) / 100
}}"""

    def statistics(self):
        """A softmax or something near one, which may or may not cancel its row's statistics."""
        top, total, weights, array = (self.name("T") for _ in range(4))
        choose = self.rng.choice
        score = f"atan({self.expression({'i': 'N', 'j': 'M'}, [], [], 1)})"
        gap = f"({score} - {choose([f'{top}[i]'] * 4 + [f'{top}[0]', f'2 * {top}[i]'])})"
        power = choose(["exp({})", "exp({})", "exp2({})", "exp({} * s)", "exp({} / 2)", "exp(-{})"])
        share = f"{weights}[i, j] / " + choose([f"{total}[i]"] * 4 + [f"({total}[i] + 1)", "2"])
        result = choose(
            [
                f"sum[j]({share} * B[k, j])",
                f"sum[j]({share} * B[k, j]) + A[i]",
                f"sum[j](j <= k ? {share} * {share} : 0)",
                f"A[k] * (log({total}[i]) + {top}[i]{choose(['', ' * s', ' / 2'])})",
            ]
        )
        self.arrays[array] = ["N", "N"]
        self.temporaries.append(array)
        return f"""{top}[i in 0..N] = {choose(["max", "min"])}[j in 0..M]({score})
{weights}[i in 0..N, j in 0..M] = {power.format(gap)}
{total}[i] = sum[j]({weights}[i, j])
{array}[i in 0..N, k in 0..N] = {result}"""

    def loop(self):
        name, size = self.name("t"), self.rng.choice("NM")
        ends = self.rng.choice([f"0..{size}", f"1..{size}", f"{size} - 1..-1 by -1", "0..3 by 2"])
        arrays, temporaries = dict(self.arrays), list(self.temporaries)
        self.loops[name] = size
        body = self.block(self.rng.randint(1, 3))
        del self.loops[name]
        self.arrays, self.temporaries = arrays, temporaries
        return f"for {name} in {ends} {{\n{body}\n}}"

    def block(self, length):
        kinds = [self.definition, self.overwrite, self.combination] * 2 + [
            self.statistics,
            self.recurrence,
        ]
        kinds += [self.simulation] * (not self.loops and self.rng.random() < 0.3)
        kinds += [self.loop] * 2 * (len(self.loops) < 2)
        return "\n".join(self.rng.choice(kinds)() for _ in range(length))

    def kernel(self):
        body = [self.definition(), self.block(self.rng.randint(1, 4))]
        for array in self.temporaries:
            scope = self.indices(self.arrays[array])
            weight = f"normal(3, {' + 7 * '.join(scope) or 0})"
            body.append(f"loss += atan({array}[{', '.join(scope)}]) * {weight}")
        return f"kernel f({PARAMETERS}) -> (loss: f64) {{\n" + "\n".join(body) + "\n}"

    def layer(self):
        """A kernel whose temporaries have all become outputs, inout arrays or worth saving."""
        body = self.kernel().split("\n", 1)[1]
        inputs, outputs, saved = [PARAMETERS], ["loss: f64"], []
        for array in self.temporaries:
            declaration = f"{array}: f64[{', '.join(self.arrays[array])}]"
            place = self.rng.choice([inputs, outputs, saved])
            if place is not saved and f"{declaration}\n" in body:
                body = body.replace(f"{declaration}\n", "")
                place.append("inout " * (place is inputs) + declaration)
            elif place is saved:
                saved.append(f"{array}: materialize\n")
        schedule = f"schedule f {{\n{''.join(saved)}}}"
        return f"kernel f({', '.join(inputs)}) -> ({', '.join(outputs)}) {{\n{body}\n{schedule}"


def generate(seed):
    """The source of each kernel, by its name."""
    rng = random.Random(seed)
    point = POINT.format(seed=seed, n=rng.randint(3, 5), m=rng.randint(3, 4))
    sources = {"point": point, "f": Writer(seed).kernel()}
    for name, of in (("slope", "f"), ("curvature", "slope")):
        sources[name] = sources[of] + DERIVATIVE.format(name=name, of=of, parameters=PARAMETERS)
    return sources
