"""Steps in which a product feeds further products or folds, so that it need not be stored."""

from expressions import at, gather, operand
from formulas import attention_input
from kernel import LARGE, Dim, Index
from statements import decorate, store, temporary, use


class Chain:
    """The indices that a chain's products share, and its 16-bit or 32-bit type."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.row, self.key = kernel.indices(2, 0.85)
        self.heads = kernel.indices_of([kernel.dim(3) for _ in range(kernel.pick(0, 0, 1, 2))])
        self.points = [*self.heads, self.row, self.key]
        self.type = kernel.pick("f16", "bf16", "bf16", "bf16", "f32")

    def width(self):
        widths = [Dim(str(width), width) for width in (16, 24, 32, 64, 64, 128, 272)]
        return self.kernel.indices_of([self.kernel.pick(*widths, self.kernel.dim(100))])[0]

    def input(self, line, across):
        if self.kernel.chance(0.2):
            line, across = across, line
        return attention_input(self.kernel, self.type, self.heads, line, across, False)

    def product(self, depth, rows=None):
        rows = rows or self.input(self.row, depth)
        return f"sum[{depth.name}]({rows} * {self.input(self.key, depth)})"

    def rounded(self, value):
        return f"{self.type}({value})" if self.kernel.chance(0.8) else f"({value})"

    def masked(self, value):
        i, j = self.row.name, self.key.name
        condition = self.kernel.pick(
            *(None, None, f"{j} <= {i}", f"{j} > {i}", f"{j} <= {i} && {i} - {j} < 40"),
            *(f"abs({j} - {i}) < 9", f"{j} // 16 == {i} // 16"),
        )
        if self.kernel.chance(0.1):
            condition = operand(self.kernel, "bool", [self.row, self.key])
        elif self.kernel.chance(0.15):
            shift = operand(self.kernel, "int", self.heads or [self.row], "i32")
            condition = f"{j} {self.kernel.pick('<', '>=')} {i} + {shift}"
        return f"({condition} ? {value} : 0)" if condition else value

    def named(self, value):
        return use(temporary(self.kernel, "float", self.points, value), self.points)

    def second(self, weight, values, summed, column, divisor=""):
        free = [*self.heads, self.key if summed is self.row else self.row, column]
        value = f"sum[{summed.name}]({weight} * {values}){divisor}"
        if self.kernel.chance(0.3):
            value = decorate(self.kernel, value, free)
        result = store(self.kernel, "float", free, value)
        # At these sizes a stream is seldom the faster way. A temporary may go unused.
        if self.kernel.chance(0.5) and result.role != "temporary":
            self.kernel.schedule = f"{result.name}: skeleton(stream)"


def mlp(kernel):
    chain = Chain(kernel)
    depth, out = chain.width(), chain.width()
    rows = chain.input(chain.row, depth)
    hidden = chain.product(depth, rows)
    if kernel.chance(0.5):
        hidden += f" + {operand(kernel, 'float', [chain.key], 'f32')}"
    hidden = kernel.pick("max({}, 0)", "tanh({})", "sigmoid({})").format(hidden)
    if kernel.chance(0.4):
        hidden += f" * {chain.product(depth, rows)}"
    chain.second(chain.named(chain.rounded(hidden)), chain.input(chain.key, out), chain.key, out)


def weighted(kernel):
    """Attention with no maximum, or with weights that the program rounds."""
    chain = Chain(kernel)
    out, key, rows = chain.width(), chain.key.name, [*chain.heads, chain.row]
    score = f"{chain.product(chain.width())} * 0.0625"
    values = chain.input(chain.key, out)
    if kernel.chance(0.4):
        score = chain.named(score)
        top = use(temporary(kernel, "float", rows, f"max[{key}]({score})"), rows)
        weight = chain.named(f"exp({score} - {top})")
        total = use(temporary(kernel, "float", rows, f"sum[{key}]({weight})"), rows)
        chain.second(chain.named(f"{chain.type}({weight} / {total})"), values, chain.key, out)
        return
    form = kernel.pick("exp({})", "exp({})", "sigmoid({})", "{}")
    weight = chain.named(chain.rounded(chain.masked(form.format(score))))
    divisor = f" / (1 + sum[{key}]({weight}))" if form != "{}" and kernel.chance(0.6) else ""
    chain.second(weight, values, chain.key, out, divisor)


def attention_backward(kernel):
    chain = Chain(kernel)
    depth, out, rows = chain.width(), chain.width(), [*chain.heads, chain.row]
    q, k = chain.input(chain.row, depth), chain.input(chain.key, depth)
    gradient = chain.input(chain.row, out)
    centre, delta = (operand(kernel, "float", rows, "f32") for _ in range(2))
    weight = chain.named(chain.masked(f"exp(sum[{depth.name}]({q} * {k}) * 0.0625 - {centre})"))
    change = chain.named(chain.rounded(f"{weight} * ({chain.product(out, gradient)} - {delta})"))
    seconds = [
        (change, k, chain.key, depth),
        (change, q, chain.row, depth),
        (chain.rounded(weight), gradient, chain.row, out),
    ]
    for second in kernel.shuffled(seconds):
        chain.second(*second)


def folded_product(kernel):
    """A log-sum-exp, perhaps less one element of each row, or taken from all of them; or a loss."""
    chain = Chain(kernel)
    key, rows, depth = chain.key, [*chain.heads, chain.row], chain.width()
    if kernel.budget >= LARGE:
        chain.row.dim, key.dim, depth.dim = (
            kernel.dim(1031, 1024),
            kernel.dim(1031, 1024),
            Dim("32", 32),
        )
    logits = temporary(kernel, "float", chain.points, chain.product(depth))
    logit = use(logits, chain.points)
    if kernel.chance(0.25):
        value = f"{logit} - {operand(kernel, 'float', [chain.row, key])}"
        fold = f"{kernel.pick('sum', 'max')}[{chain.row.name}, {key.name}](abs({value}))"
        store(kernel, "float", chain.heads, fold)
        return
    top = use(temporary(kernel, "float", rows, f"max[{key.name}]({logit})"), rows)
    value = f"{top} + log(sum[{key.name}](exp({logit} - {top})))"
    if kernel.chance(0.5):
        total = use(temporary(kernel, "float", rows, value), rows)
        store(kernel, "float", chain.points, f"{logit} - {total}")
        return
    if kernel.chance(0.5) and key.dim.value:
        names = ", ".join(index.name for index in rows)
        value += f" - {logits.name}[{names}, {gather(kernel, rows, key.dim)}]"
    store(kernel, "float", rows, value)


def product_within_a_fold(kernel):
    """One statement folds a product, in tiles or in spans of them."""
    chain = Chain(kernel)
    key, rows = chain.key, [*chain.heads, chain.row]
    key.name = kernel.name("v")  # It keeps such a name, which a schedule can therefore use.
    fold = kernel.pick("max", "min", "sum", "argmax")
    value = decorate(kernel, chain.product(chain.width()), chain.points)
    dims = [index.dim for index in rows]
    result = kernel.array("output", "i64" if fold == "argmax" else "f32", dims)
    kernel.say(f"{at(result, rows)} = {fold}[{key.name}]({value})")
    spans = f"split({key.name}={kernel.pick(1, 2, 3)})" * kernel.chance(0.5)
    kernel.pin_unit(result, further=f"skeleton(contract) {spans}")


def mean_of_convolution(kernel):
    """Long lines of an image may be folded, where a short one is stored."""
    is_large, type_name = kernel.budget >= LARGE, kernel.pick("f16", "bf16", "f32")
    sizes = (kernel.pick(33, 64), 64, kernel.pick(256, 500, 512), 16) if is_large else (3, 9, 20, 8)
    y, out, x, channel, tap = kernel.indices_of([Dim(str(size), size) for size in (*sizes, 2)])
    image = kernel.array("input", type_name, [y.dim, x.dim, channel.dim]).name
    weights = kernel.array("input", type_name, [out.dim, tap.dim, channel.dim])
    pixel = f"({image}[{y.name}, {x.name} + {tap.name} - 1, {channel.name}] ?? 0)"
    value = f"sum[{tap.name}, {channel.name}]({pixel} * {at(weights, [out, tap, channel])})"
    points, x.span = kernel.pick([y, x, out], [out, y, x]), f"0..{x.dim.text}"
    results = temporary(kernel, "float", points, f"max({value}, 0)")
    fold = f"{kernel.pick('mean', 'max')}[{y.name}, {x.name}]({use(results, points)})"
    kernel.say(f"{at(kernel.array('output', 'f32', [out.dim]), [out])} = {fold}")


def pooled_convolution(kernel):
    """Windows of its results are pooled, and perhaps then reduced further."""
    type_name, rank = kernel.pick("f16", "bf16", "bf16", "f32"), kernel.pick(1, 2, 2, 2, 3)
    windows = [kernel.pick(2, 2, 2, 4, 1, 3) for _ in range(rank)]
    places = kernel.indices_of([kernel.dim((130, 33, 9)[rank - 1], 4) for _ in windows])
    number, out, channel, tap = kernel.indices_of(
        [kernel.dim(3, 1), kernel.dim(70, 8), kernel.dim(40, 16), Dim("2", 2)]
    )
    image = kernel.array("input", type_name, [i.dim for i in (number, *places, channel)]).name
    weights = kernel.array("input", type_name, [out.dim, tap.dim, channel.dim])
    line = ", ".join(index.name for index in (number, *places))
    pixel = f"({image}[{line} + {tap.name} - 1, {channel.name}] ?? 0)"
    value = f"sum[{tap.name}, {channel.name}]({pixel} * {at(weights, [out, tap, channel])})"
    points = kernel.pick([number, *places, out], [number, out, *places])
    places[-1].span = f"0..{places[-1].dim.text}"
    results = temporary(kernel, "float", points, decorate(kernel, value, [out]))
    results.is_read, subscripts, binders, pooled = True, {}, [], {}
    for place, size in zip(places, windows):
        within, dim = (
            kernel.name("w"),
            Dim(f"({place.dim.text} // {size})", place.dim.value // size),
        )
        pooled[place] = Index(place.name, dim)
        subscripts[place] = f"{size} * {place.name} + {within}"
        binders.append(f"{within} in 0..{size}")
    element = f"{results.name}[{', '.join(subscripts.get(i, i.name) for i in points)}]"
    value = f"{kernel.pick('max', 'mean', 'min')}[{', '.join(binders)}]({element})"
    free = [pooled.get(index, index) for index in points]
    store(kernel, "float", free, decorate(kernel, value, free))


def gradients_of_logits(kernel):
    """Products that read a map of a product, and take strips of it."""
    chain = Chain(kernel)
    chain.heads, chain.points = [], [chain.row, chain.key]
    count, depth = kernel.pick(2, 2, 3), kernel.indices_of([kernel.dim(40, 16)])[0]
    long, short = kernel.shuffled([chain.row, chain.key])
    length = 256 * count + kernel.pick(0, 8, 77)
    long.dim, short.dim = Dim(str(length), length), kernel.dim(37, 16)
    rows, keys = chain.input(chain.row, depth), chain.input(chain.key, depth)
    logit = chain.named(f"sum[{depth.name}]({rows} * {keys})")
    weight = chain.named(f"{chain.type}(sigmoid({logit} * 0.0625))")
    seconds = [(keys, chain.key, chain.row), (rows, chain.row, chain.key)]
    for values, summed, kept in kernel.some(seconds):
        free = [kept, depth]
        result = kernel.array("output", "f32", [index.dim for index in free])
        kernel.say(f"{at(result, free)} = sum[{summed.name}]({weight} * {values})")
    kernel.schedule += f"{kernel.pick(weight, logit).partition('[')[0]}: strips({count})  "
