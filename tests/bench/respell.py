"""Other spellings of a kernel's source that mean the same. Each takes a seeded random.Random."""

import re

STORE = r"(\w+) *(\[(?:[^\[\]]|\[[^\[\]]*\])*\])?\?? *(=|\+=|-=|max=|min=)(?!=)"
START = re.compile(rf"for\s|const\s|\w+: |{STORE}")
PLAIN_STORE = re.compile(r"(\w+) *(\[[a-z]\w*(?:, *[a-z]\w*)*\])? *=(?!=)\s*(.*)", re.DOTALL)
SPARE = "Unrelated"


def parts(source):
    """The text up to the first statement of a kernel or a loop, and the statements. The constants
    that open a kernel's body may be sizes of its signature, so they stay where they are."""
    source = re.sub(r"#.*", "", source)
    opening = re.search(r"\b(kernel|for) [^{]*{(\s*const .*)*", source).end()
    return source[:opening], statements_of(source[opening : source.rindex("}")])


def joined(head, statements):
    return "\n  ".join([head, *statements]) + "\n}"


def statements_of(body):
    starts, depth = [], 0
    for at, letter in enumerate(body):
        is_apart = not body[:at].strip() or body[at - 1] == "\n" or body[at - 2 : at] == "  "
        if not depth and is_apart and START.match(body, at):
            starts.append(at)
        depth += (letter in "([{") - (letter in ")]}")
    return [body[a:b].strip() for a, b in zip(starts, [*starts[1:], None])]


def names(text):
    return re.findall(r"[A-Za-z_]\w*", text)


def written(statement):
    if statement.startswith("for "):
        return set().union(*map(written, parts(statement)[1]))
    return {names(statement)[statement.startswith("const ")]}


def depend(a, b):
    return bool(written(a) & {*names(b)} or written(b) & {*names(a)})


def in_every_block(change):
    """Applies a change of a list of statements to the kernel's body and to each loop's."""

    def apply(block, source, random):
        head, statements = parts(block)
        statements = [apply(s, source, random) if s.startswith("for ") else s for s in statements]
        return joined(head, change(statements, source, random))

    return lambda source, random: apply(source, joined(*parts(source)), random)


@in_every_block
def shuffled(statements, _, random):
    done = []
    while statements:
        ready = [
            n for n, s in enumerate(statements) if not any(depend(s, t) for t in statements[:n])
        ]
        done.append(statements.pop(random.choice(ready)))
    return done


def with_unrelated(source, random):
    """Adds updates of arrays whose names start with SPARE, outside the loops."""
    head, statements = parts(source)
    for n in range(3):
        place = random.randint(min(1, len(statements) - 1), max(1, len(statements) - 1))
        statements.insert(place, f"{SPARE}{n}[u] = 2 * {SPARE}{n}[u]")
        head = re.sub(r"(kernel \w+\()", rf"\1inout {SPARE}{n}: f32[{991 + n}], ", head)
    return joined(head, statements)


def indices(subscripts):
    return names(subscripts or "")


@in_every_block
def named(statements, source, random):
    """`Y[i] = E` becomes `Y_value[i] = E` and `Y[i] = Y_value[i]`, where E gives `i` its range."""
    result = []
    for statement in statements:
        store = PLAIN_STORE.fullmatch(statement)
        name = f"{store[1]}_value{random.randrange(10**6)}" if store else ""
        if (
            store
            and "where" not in names(statement)
            and "??" not in statement
            and all(is_whole_subscript(index, store[3], source) for index in indices(store[2]))
            and random.random() < 0.7
        ):
            at = store[2] or ""
            result += [f"{name}{at} = {store[3]}", f"{store[1]}{at} = {name}{at}"]
        else:
            result.append(statement)
    return result


def is_whole_subscript(index, value, source):
    return index not in re.findall(r"(?:for|const) (\w+)", source) and re.search(
        rf"((?<!\))\[|,) *{index} *[\],]",
        value,  # A sort's rank is no subscript.
    )


@in_every_block
def nested(statements, source, random):
    """A temporary that is read once, by the indices that define it, is written out there."""
    for at in reversed(range(len(statements))):
        store = PLAIN_STORE.fullmatch(statements[at])
        if not store or names(source).count(store[1]) != 2 or "where" in names(store[3]):
            continue
        read = re.compile(rf"\b{re.escape(store[1] + (store[2] or ''))}(?![\w\[]| *\?\?)")
        bound = {*names(" ".join(re.findall(r"\[([^\]]*)\]\(", store[3])))}
        for later in range(at + 1, len(statements)):
            reader = statements[later]
            if written(reader) & {*names(store[3])}:
                break
            is_free = not reader.startswith("for ") and not bound & {*names(reader)}
            if read.search(reader) and is_free and random.random() < 0.7:
                statements[later] = read.sub(lambda _, value=store[3]: f"({value})", reader)
                del statements[at]
                break
    return statements
