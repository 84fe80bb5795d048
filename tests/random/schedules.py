"""Random schedules. They start from the one that the compiler chose, which supplies the names."""

import re

DIRECTIVE = re.compile(r"(\w+)(?:\(([^)]*)\))?")
LINE = re.compile(r"^\s*(\w+(?:@\d+)?):([^#\n]*)", re.MULTILINE)
TILES = (1, 2, 3, 4, 7, 8, 16, 24, 32, 64, 128, 256)


def tiles(random, indices):
    """A block that its threads divide, and that has no more threads than a GPU allows."""
    block, thread, threads = [], [], 1
    for index in random.sample(indices, len(indices)):
        each = random.choice((1, 1, 2, 3, 4, 8))
        across = random.choice([count for count in TILES if threads * count <= 512])
        threads *= across
        block.append(f"{index}={each * across}")
        thread += [f"{index}={each}"] * (random.random() < 0.85)
    return {
        "block": ", ".join(block),
        **({"thread": ", ".join(thread)} if random.random() < 0.6 else {}),
    }


def invented(random, indices, arrays):
    index, array = random.choice(indices), random.choice(arrays)
    choices = (
        ("order", ", ".join(random.sample(indices, random.randint(1, len(indices))))),
        ("shared", ", ".join(random.sample(arrays, random.randint(0, min(2, len(arrays)))))),
        ("split", f"{index}={random.choice((1, 2, 3, 8))}"),
        ("pad", f"{array}={random.choice((0, 1, 4))}"),
        ("swizzle", array),
        ("constant", array),
        ("skeleton", "map"),
        ("unit", random.choice(("simt", "mma", "wgmma"))),
        *[("stages", random.choice("1234")), ("vector", random.choice("1248"))] * 2,
    )
    return dict([random.choice(choices)])


def changed(random, settings):
    """Halves or doubles a number now and then."""

    def change(number):
        value = int(number[0])
        return str(random.choice((value, value, value, max(value // 2, 1), 2 * value)))

    return settings and re.sub(r"\b\d+\b", change, settings)


def for_tensor_cores(random, chosen):
    """Keeps the unit, and changes the tiles only by factors of two, so that it may still apply."""
    kept = {name: chosen[name] for name in ("skeleton", "unit")}
    for name in random.sample(("block", "warp", "stages", "split", "swizzle", "pad"), 3):
        if name in chosen and random.random() < 0.7:
            kept[name] = changed(random, chosen[name])
    return kept


def spelt(directives):
    return " ".join(
        name if value is None else f"{name}({value})" for name, value in directives.items()
    )


def random_line(random, target, text, arrays):
    chosen = {match[1]: match[2] for match in DIRECTIVE.finditer(text)}
    indices = re.findall(r"(\w+)=", chosen.get("block") or "")
    if chosen.get("unit", "simt") != "simt" and random.random() < 0.7:
        return spelt(for_tensor_cores(random, chosen))
    if target.startswith("T") and (not indices or random.random() < 0.3):
        return random.choice(("inline", "materialize", ""))
    share = random.choice((0, 0.3, 0.7))
    directives = {
        name: changed(random, value) for name, value in chosen.items() if random.random() < share
    }
    if "method" in chosen and random.random() < 0.7:
        return f"method({random.choice(('merge', 'filter', 'histogram', 'radix'))})"
    if indices and random.random() < 0.6:
        directives.pop("warp", None)
        directives.update(tiles(random, indices))
    if indices and arrays and random.random() < 0.6:
        directives.update(invented(random, indices, arrays))
    return spelt(directives)


def random_schedule(random, complete, source, pinned):
    """`complete` is what --emit schedule printed for `source` under the schedule `pinned`. Some of
    the lines of that stay, since the names of the others may depend on them. So do those of folds,
    without which a product that has a line is stored."""
    lines = LINE.findall(complete)
    kept = re.findall(r"(\w+): (.*?)(?=\w+: |$)", pinned)
    kept += [(target, "") for target, _ in lines if "_over_" in target]
    result = dict(kept) if random.random() < 0.7 else {}
    for target, text in random.sample(lines, min(len(lines), random.choice((1, 1, 2)))):
        stores = re.findall(rf"^\s*{target.partition('@')[0]}\[.*", source, re.MULTILINE)
        arrays = sorted(set(re.findall(r"\b[XU]\d+", " ".join(stores))))
        result.pop(target.partition("@")[0], None)
        result[target] = random_line(random, target, text, arrays)
    return "  ".join(f"{target}: {line}" for target, line in result.items())
