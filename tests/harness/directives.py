"""Reads a language test's `#:` comments, which tests/language/README.md describes."""

import copy
import functools
import re
import shlex
import zlib
from dataclasses import dataclass, field
from typing import Optional

import numpy as np

from . import fp8
from .core import Failure

DIRECTIVE = re.compile(rb"(.*?)#:[ \t]*(\w+)[ \t]*([^\r\n]*)")
ARCH_OPTION = re.compile(r"--arch[ =](\S+)")
WAYS = ("cpu", "jit", "launcher")


@dataclass
class Case:
    definitions: list = field(default_factory=list)  # (directive, name, expression)
    options: list = field(default_factory=list)
    tolerance: Optional[float] = None
    errors: list = field(default_factory=list)  # (line or None, text)
    warnings: list = field(default_factory=list)
    conditions: list = field(default_factory=list)  # (directive, expression)
    archs: list = field(default_factory=list)
    ways: tuple = WAYS

    def add(self, directive, text, line):
        if directive in ("in", "out", "let"):
            name, _, expression = text.partition("=")
            self.definitions.append((directive, name.strip(), expression.strip()))
        elif directive == "options":
            self.options += shlex.split(ARCH_OPTION.sub("", text))
            self.archs = ARCH_OPTION.findall(text) or self.archs
        elif directive == "tolerance":
            self.tolerance = float(text)
        elif directive in ("error", "warning"):
            (self.errors if directive == "error" else self.warnings).append((line, text))
        elif directive in ("explain", "cuda"):
            self.conditions.append((directive, text))
        elif directive == "arch":
            self.archs = text.split()
        elif directive == "only" and set(text.split()) <= set(WAYS):
            self.ways = tuple(text.split())
        else:
            raise Failure(f"'#: {directive} {text}' is not a directive")

    @property
    def runs(self):
        return any(directive != "let" for directive, _, _ in self.definitions)

    def evaluate(self):
        """Returns the inputs and the expected outputs, as dictionaries of arrays."""
        names = builtins(zlib.crc32(repr(self.definitions).encode()))
        found = {"in": {}, "out": {}, "let": {}}
        # A definition that cases share may use what each of them defines further down.
        waiting = sorted(self.definitions, key=lambda definition: definition[0] == "out")
        while waiting:
            directive, name, value = evaluate_first_ready(waiting, names)
            found[directive][name] = value if directive == "let" else np.asarray(value)
            if directive != "out" or name not in names:
                names[name] = found[directive][name]
        return found["in"], found["out"]


def evaluate_first_ready(waiting, names):
    for at, (directive, name, expression) in enumerate(waiting):
        try:
            with np.errstate(all="ignore"):
                value = eval(expression, names)
        except NameError:
            if at + 1 == len(waiting):
                raise
        else:
            del waiting[at]
            return directive, name, value
    raise AssertionError("nothing is waiting")


def bf16(values):
    """The nearest bfloat16 values, held as float32."""
    values = np.asarray(values, np.float32)
    bits = values.view(np.uint32).astype(np.int64)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1) & 0xFFFF0000).astype(np.uint32)
    return np.where(np.isnan(values), values, rounded.view(np.float32))


def builtins(seed):
    generator = np.random.default_rng(seed)
    return {
        "np": np,
        "inf": np.inf,
        "nan": np.nan,
        "bf16": bf16,
        **{name: functools.partial(fp8.rounded, name) for name in fp8.VALUES},
        "random": lambda *shape: generator.integers(-128, 128, shape) / 128,
        "integers": lambda low, high, *shape: generator.integers(low, high, shape),
    }


def parse(path):
    """Returns the program without its directives, which messages would echo, and the cases."""
    common, cases, program = Case(), [], []
    for number, line in enumerate(path.read_bytes().split(b"\n"), 1):
        match = DIRECTIVE.match(line)
        program.append(match[1] + line[match.end() :] if match else line)
        if match and match[2] == b"case":
            cases.append(copy.deepcopy(common))
        elif match:
            place = number if match[1].strip() else None
            (cases[-1] if cases else common).add(
                match[2].decode(), match[3].decode().strip(), place
            )
    return b"\n".join(program), cases or [common]
