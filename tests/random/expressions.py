"""Random expressions of each kind, over the indices in scope. Every access stays in bounds."""

from kernel import FLOATS, INTEGERS, Dim, points

# `{}` is an operand. Each keeps ordinary values ordinary.
FLOAT_FUNCTIONS = (
    *(
        "-({})",
        "abs({})",
        "({}) ** 2",
        "({}) ** 3",
        "tanh({})",
        "sigmoid({})",
        "erf({})",
        "atan({})",
    ),
    *("sqrt(abs({}))", "rsqrt(abs({}) + 1)", "log(abs({}) + 1)", "log1p(abs({}))", "cbrt({})"),
    *("exp(-abs({}))", "exp2(min({}, 4))", "sin(clamp({}, -9, 9))", "cos(tanh({}))", "sign({})"),
    *("floor({})", "round({})", "trunc({})", "max({}, 0)", "({} * 0.5)", "({} / 3)", "({} + 1)"),
    *("f16(clamp({}, -99, 99))", "bf16({})", "f32({})", "f64({})", "pow(abs({}) + 1, -0.5)"),
    *("relu({})", "gelu({})", "gelu_tanh({})", "silu({})", "softplus({})", "mish({})", "({} / pi)"),
    "bitcast(f32, bitcast(u32, f32({})) ^ 0x80000000)",
)
FLOAT_OPERATORS = (
    *("({} + {})", "({} - {})", "({} * {})", "({} + {})", "({} * {})", "({} / (abs({}) + 1))"),
    *(
        "max({}, {})",
        "min({}, {})",
        "hypot({}, {})",
        "copysign({}, {})",
        "({} // (abs({}) + 1))",
        "atan2({}, abs({}) + 1)",
        "({} % (abs({}) + 1))",
    ),
)
INTEGER_FUNCTIONS = (
    *(
        "-({})",
        "~({})",
        "abs({})",
        "sign({})",
        "popcount({})",
        "({}) ** 2",
        "({} // 3)",
        "({} % 5)",
    ),
    *("({} // -4)", "({} % 8)", "({} >> 2)", "({} << 3)", "({} & 0xf)", "({} * 3)", "({} - 7)"),
    *("clamp({}, 0, 5)", *(f"{name}({{}})" for name in INTEGERS)),
)
INTEGER_OPERATORS = (
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "+", "//", "%", "&", "|", "^", "<<", ">>")),
    *("max({}, {})", "min({}, {})"),
)
BOOL_OPERATORS = ("({} && {})", "({} || {})", "({} ^ {})", "(!{} & {})", "max({}, {})")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
FUNCTIONS = {
    "gelu": "fn gelu(x) = 0.5 * x * (1 + erf(x / sqrt(2)))",
    "soft": "fn soft(x) = abs(x) < 1 ? x * x / 2 : abs(x) - 0.5",
    "series": "fn series(x) = sum[n in 1..4](tanh(x / n))",
}
EDGE_RULES = ("edge", "wrap", "mirror")
LITERALS = {
    "float": ("0.0", "1.0", "-2.5", "0.1"),
    "int": ("0", "1", "-3"),
    "bool": ("true", "false"),
}


def alone(index):
    index.is_inferable = True
    return index.name


def at(array, indices):
    """The array read or written at indices whose dimensions are its own."""
    return f"{array.name}[{', '.join(map(alone, indices))}]"


def gather(kernel, scope, dim, margin=0):
    """A subscript read from an array. It lies within `margin` of 0..dim."""
    indices = kernel.some(scope)[:2]
    shape = [index.dim.value for index in indices]
    values = kernel.numbers.integers(-margin, dim.value + margin, shape)
    return at(kernel.subscript_array([index.dim for index in indices], values), indices)


def safe_subscript(kernel, scope, dim):
    """One that is within `dim` wherever it is evaluated, or None."""
    own = [index for index in scope if index.dim == dim]
    if own and (kernel.chance(0.8) or dim.value == 0):
        index = kernel.pick(*own)
        if kernel.chance(0.8):
            return alone(index)
        i, n = index.name, dim.text
        return kernel.pick(
            f"{n} - 1 - {i}",
            f"{i} // 2",
            f"max({i} - 1, 0)",
            f"min({i} + 2, {n} - 1)",
            f"({i} + 1) % ({n})",
        )
    if dim.value == 0:
        return None
    if scope and kernel.chance(0.3):
        return gather(kernel, scope, dim)
    names = [index.name for index in scope] + kernel.loops
    if names and kernel.chance(0.7):
        scale, offset = kernel.pick(1, 1, 2, 3), kernel.pick(*names, 0, 1)
        return f"({scale} * {kernel.pick(*names)} + {offset}) % ({dim.text})"
    return kernel.pick("0", f"{dim.text} - 1", f"({dim.text}) // 2")


def loose_subscript(kernel, scope, dim):
    """One that may fall outside."""
    if kernel.chance(0.15):
        return gather(kernel, scope, dim, margin=2)
    index = kernel.pick(*([index for index in scope if index.dim == dim] or scope))
    term = kernel.pick(
        index.name, index.name, f"2 * {index.name}", f"{index.name} + {kernel.pick(*scope).name}"
    )
    return f"{term} {kernel.pick('+', '-')} {kernel.pick(1, 1, 2, 5)}"


def readable(kernel, kind):
    """Temporaries come several times, so that statements build on each other."""
    arrays = [array for array in kernel.arrays if array.kind == kind]
    return arrays + 3 * [array for array in arrays if array.role == "temporary"]


def match(dims, scope):
    """Distinct indices of `scope` with these dimensions, or None."""
    found = []
    for dim in dims:
        found += [index for index in scope if index.dim == dim and index not in found][:1]
    return found if len(found) == len(dims) else None


def operand(kernel, kind, indices, type_name=None):
    """A plain read that uses all of `indices`, of an earlier array if one fits."""
    fitting = [
        a for a in readable(kernel, kind) if len(a.dims) == len(indices) and match(a.dims, indices)
    ]
    if fitting and kernel.chance(0.7):
        array = kernel.pick(*fitting)
    else:
        array = kernel.array(
            "input", type_name or kernel.type_of(kind), [index.dim for index in indices]
        )
    array.is_read = True
    return at(array, match(array.dims, indices))


def guarded_read(kernel, array, scope):
    subscripts = [loose_subscript(kernel, scope, dim) for dim in array.dims]
    text = f"{array.name}[{', '.join(subscripts)}]"
    fallback = kernel.pick(*LITERALS[array.kind])
    if kernel.chance(0.3) and all(dim.value for dim in array.dims):
        return f"({text} ?? {kernel.pick(*EDGE_RULES)})"
    if kernel.chance(0.7):
        return f"({text} ?? {fallback})"
    tests = [f"{s} >= 0 && {s} < {dim.text}" for s, dim in zip(subscripts, array.dims)]
    return f"({' && '.join(tests)} ? {text} : {fallback})"


def read(kernel, kind, scope):
    arrays = readable(kernel, kind)
    if arrays and kernel.chance(0.5):
        array = kernel.pick(*arrays)
        if scope and array.dims and kernel.chance(0.25):
            array.is_read = True
            return guarded_read(kernel, array, scope)
        inferable = [index.is_inferable for index in scope]
        subscripts = [safe_subscript(kernel, scope, dim) for dim in array.dims]
        if None not in subscripts:
            array.is_read = True
            return f"{array.name}[{', '.join(subscripts)}]"
        for index, was in zip(scope, inferable):
            index.is_inferable = was
    return operand(kernel, kind, scope if kernel.chance(0.5) else kernel.some(scope))


def table(kernel, elements, shape):
    """Defines a table of some of these elements, and returns its name."""

    def rows(shape):
        if not shape:
            return str(kernel.pick(*elements))
        return f"[{', '.join(rows(shape[1:]) for _ in range(shape[0]))}]"

    name = kernel.name("TABLE")
    kernel.preamble[name] = f"const {name} = {rows(shape)}"
    return name


def table_read(kernel, kind, scope):
    dims = [Dim(str(n), n) for n in kernel.some([kernel.pick(1, 3, 5), kernel.pick(2, 16)])]
    name = table(kernel, LITERALS[kind], [dim.value for dim in dims])
    if scope and kernel.chance(0.4):
        subscripts = ", ".join(loose_subscript(kernel, scope, dim) for dim in dims)
        return f"({name}[{subscripts}] ?? {kernel.pick(*EDGE_RULES, *LITERALS[kind])})"
    return f"{name}[{', '.join(safe_subscript(kernel, scope, dim) for dim in dims)}]"


def draw(kernel, scope):
    seed = kernel.pick("7", "-1", None) or kernel.scalar("i64", 2**40 + 3)
    counters = [index.name for index in kernel.some(scope, 0)] + kernel.loops
    return f"{kernel.pick('random', 'normal')}({', '.join([seed, *counters[:3]])})"


def leaf(kernel, kind, scope):
    names = [index.name for index in scope] + kernel.loops + [dim.text for dim in kernel.sizes]
    if kernel.chance(0.04):
        return table_read(kernel, kind, scope)
    if kind == "float" and kernel.chance(0.03):
        return draw(kernel, scope)
    if kind == "int" and names and kernel.chance(0.2):
        return kernel.pick(*names)
    if kind == "int" and kernel.chance(0.07):
        return kernel.scalar(kernel.pick(*INTEGERS), kernel.pick(0, 2, 7))
    if kind == "float" and kernel.chance(0.1):
        return kernel.scalar(kernel.pick(*FLOATS), kernel.pick(0.5, -1.25, 3.0))
    return read(kernel, kind, scope)


def narrow(kernel, index, scope):
    """Gives `index` a part of its dimension, which may depend on the indices in `scope`."""
    n = index.dim.text
    spans = [f"1..{n}", f"0..{n} - 1", f"2..{n} - 1", f"({n}) // 2..{n}"]
    for t in kernel.loops:
        spans += [f"{t}..{n}", f"0..{n} - {t}", f"0..min({t} + 1, {n})"] * 2
    for other in scope:
        i = other.name
        if other.dim == index.dim:
            spans += [f"0..{i} + 1", f"{i}..{n}", f"0..{i}"] * 2
        spans.append(f"max({i} - 2, 0)..min({i} + 3, {n})")
    index.span = kernel.pick(*spans)
    if scope and kernel.chance(0.25):
        ends = Dim("", index.dim.value + 1)
        start = gather(kernel, scope, ends) if kernel.chance(0.5) else "0"
        index.span = f"{start}..{gather(kernel, scope, ends)}"


class Expressions:
    """`free` are the statement's free indices, which a scan may run along."""

    def __init__(self, kernel, free):
        self.kernel, self.free = kernel, list(free)
        self.locals = []  # the names in scope, each with its kind

    def make(self, kind, scope, depth):
        kernel = self.kernel
        named = [name for name, its_kind in self.locals if its_kind == kind]
        if named and kernel.chance(0.5 if depth <= 0 else 0.1):
            return kernel.pick(*named)
        if depth > 0 and kernel.chance(0.05):
            return self.with_local(kind, scope, depth)
        if depth <= 0 or kernel.chance(0.1):
            return leaf(kernel, kind, scope)
        if kernel.chance(0.17) and 2 * points(scope) <= kernel.budget:
            return self.reduction(kind, scope, depth - 1)
        if self.free and kernel.chance(0.05):
            return self.scan(kind, scope, depth - 1)
        if kernel.chance(0.1):
            parts = [self.make(each, scope, depth - 1) for each in ("bool", kind, kind)]
            return "({} ? {} : {})".format(*parts)
        return getattr(self, f"{kind}_operation")(scope, depth - 1)

    def with_local(self, kind, scope, depth):
        name, own_kind = self.kernel.name("v"), self.kernel.pick(kind, kind, "bool")
        value = self.make(own_kind, scope, depth - 1)
        self.locals.append((name, own_kind))
        body = self.make(kind, scope, depth)
        self.locals.pop()
        return f"({name} = {value}; {body})"

    def fill(self, templates, kind, scope, depth):
        template = self.kernel.pick(*templates)
        return template.format(
            *(self.make(kind, scope, depth) for _ in range(template.count("{}")))
        )

    def float_operation(self, scope, depth):
        kernel = self.kernel
        if kernel.chance(0.08):
            name = kernel.pick(*FUNCTIONS)
            kernel.preamble[name] = FUNCTIONS[name]
            return f"{name}({self.make('float', scope, depth)})"
        if kernel.chance(0.1):
            return f"(({self.make(kernel.pick('int', 'bool'), scope, depth)}) % 64 / 8)"
        return self.fill(
            kernel.pick(FLOAT_FUNCTIONS, FLOAT_OPERATORS, FLOAT_OPERATORS), "float", scope, depth
        )

    def int_operation(self, scope, depth):
        kernel = self.kernel
        if kernel.chance(0.15):
            return (
                f"{kernel.pick(*INTEGERS)}({self.make(kernel.pick('float', 'bool'), scope, depth)})"
            )
        return self.fill(kernel.pick(INTEGER_FUNCTIONS, INTEGER_OPERATORS), "int", scope, depth)

    def bool_operation(self, scope, depth):
        kernel = self.kernel
        if kernel.chance(0.3):
            return self.fill(BOOL_OPERATORS, "bool", scope, depth)
        sign = kernel.pick(*COMPARISONS)
        if scope and kernel.chance(0.3):
            other = kernel.pick(
                *(index.name for index in scope), "3", f"({scope[0].dim.text}) // 2"
            )
            return f"({kernel.pick(*scope).name} {sign} {other})"
        if kernel.chance(0.05):
            return self.fill(("isnan({})", "isinf({})", "bool({})"), "float", scope, depth)
        templates = (f"({{}} {sign} {{}})", f"({{}} {sign} 1)")
        return self.fill(templates, kernel.pick("float", "int"), scope, depth)

    def reduction(self, kind, scope, depth):
        kernel = self.kernel
        name, body_kind = kernel.pick(
            *[(each, kind) for each in ("max", "min")],
            *[(each, kind) for each in ("sum", "sum", "sum", "prod") if kind != "bool"],
            *[("mean", "float"), ("mean", "float"), ("logsumexp", "float")] * (kind == "float"),
            *[("argmax", "float"), ("argmin", "int"), ("sum", "bool")] * (kind == "int"),
        )
        bound = []
        for _ in range(1 if name.startswith("arg") else kernel.pick(1, 1, 1, 2)):
            index = kernel.index(scope + bound, kernel.pick(0.5, 1))
            if kernel.chance(0.25):
                narrow(kernel, index, scope + bound)
            bound.append(index)
        body = self.accumulated(name, body_kind, scope + bound, depth)
        return f"{name}[{', '.join(index.binder() for index in bound)}]({body})"

    def scan(self, kind, scope, depth):
        name = self.kernel.pick("max", "min", *("sum", "sum", "sum", "prod") * (kind != "bool"))
        index = self.kernel.pick(*self.free)
        if kind == "float" and self.kernel.chance(0.3):
            return f"softmax[{index.name}]({self.make(kind, scope, depth)})"
        return f"cum{name}[{index.name}]({self.accumulated(name, kind, scope, depth)})"

    def accumulated(self, name, kind, scope, depth):
        body = self.make(kind, scope, depth)
        if name != "prod":
            return body
        return f"1 + tanh({body}) / {points(scope)}" if kind == "float" else f"{body} | 1"
