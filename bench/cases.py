"""The rows of the benchmark, read from the tables and programs beside this file.

programs.tsv lists the programs of programs/, whose first lines hold their arguments in hierc's own
words. matmul.tsv and tccg.tsv list products, whose programs are written here. Together they are the
core. field.tsv lists the field: the programs of field/, written as users write them.
"""

from __future__ import annotations

import argparse
import csv
import math
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import hierrt
from report import REPEATS

HERE = Path(__file__).resolve().parent
HIERC = Path(os.environ.get("HIER_BUILD", HERE.parent / "build"), "hierc")
# "inductor" is torch.compile in its default mode, and "autotune" the same with max-autotune.
PEERS = ("eager", "inductor", "autotune", "xla")

# A device-to-device copy on an H100 80GB HBM3, counting the bytes read and written.
BYTES_PER_US = 3.0e6


@dataclass(frozen=True)
class Array:
    name: str
    type: str
    shape: tuple[int, ...]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * int(self.type.lstrip("bfiu").partition("e")[0]) // 8


@dataclass(frozen=True)
class Fill:
    """How an input is drawn: "random" is uniform, "skewed" favours low values heavily, and
    "offsets" rises from `low` to `high`. An input with no Fill is normal."""

    kind: str
    low: int
    high: int


@dataclass(frozen=True)
class Case:
    name: str
    suite: str
    source: str
    sizes: dict[str, int]
    # The peers' functions have this name. For a product from a table, it is the einsum string.
    formula: str
    # Those of PEERS that can run it, and the names of further library calls.
    peers: tuple[str, ...] = ("eager",)
    floor: str = "-"  # Microseconds, "bytes" for every array moved once, or "-".
    fills: dict[str, Fill] = field(default_factory=dict)
    fp32: str = "auto"
    schedule: str | None = None
    tolerance: float | None = None
    reference: str = "f32"  # The least precise float type that the reference is computed in.
    group: str | None = None  # In the field, the part of the compiler that decides its speed.
    small: dict[str, int] = field(default_factory=dict)  # The sizes that a smoke run changes.
    scalars: dict[str, float] = field(default_factory=dict)
    forward: str | None = None  # If `source` is a derived backward kernel, the one to run first.

    @property
    def original(self) -> str:
        """The row that it repeats."""
        return self.name.removesuffix(f"_{self.suite}")

    @property
    def is_in_field(self) -> bool:
        return self.group is not None

    @property
    def fp32_option(self) -> dict[str, Any]:
        """The default goes unnamed, since an older build has another."""
        return {} if self.fp32 == "auto" else {"fp32": self.fp32}

    def is_among(self, pattern: str) -> bool:
        sets = ["all", self.suite]
        if self.suite not in REPEATS:
            sets += ["field" if self.is_in_field else "core", self.group or "core"]
        names = (self.name, f"{self.suite}/{self.name}")
        return pattern in sets or any(fnmatchcase(name, pattern) for name in names)

    def arrays(self, *roles: str) -> list[Array]:
        kernel = hierrt.compile(self.source, device="cpu")
        chosen = [each for each in kernel.parameters.values() if each.role in roles]
        values = {**self.sizes, **self.scalars}
        return [Array(p.name, p.type, kernel.shape(p.name, **values)) for p in chosen]

    def floor_us(self) -> float | None:
        if self.floor != "bytes":
            return _number(self.floor)
        return sum(each.bytes for each in self.arrays("input", "output")) / BYTES_PER_US

    def resized(self, name: str, sizes: dict[str, int]) -> Case:
        """A range that ended at a size follows that size. A floor in microseconds is dropped."""
        if unknown := sizes.keys() - self.sizes.keys():
            raise ValueError(
                f"{self.name} has the sizes {', '.join(self.sizes)}, not {min(unknown)}"
            )
        moved = {self.sizes[key]: value for key, value in sizes.items()}
        fills = {key: replace(f, high=moved.get(f.high, f.high)) for key, f in self.fills.items()}
        floor = "bytes" if self.suite in ("memory", "variations") else "-"
        return replace(self, name=name, sizes={**self.sizes, **sizes}, fills=fills, floor=floor)

    def shrunk(self) -> Case:
        if self.is_in_field or self.small:
            return self.resized(self.name, self.small)
        return self.resized(self.name, {key: min(n, 5 + n % 3) for key, n in self.sizes.items()})


def load() -> list[Case]:
    return [*_programs(), *_matmuls(), *_tensor_contractions(), *_field()]


def tilings() -> Iterator[Case]:
    """Further programs, which have no peers. tilings.py times them in many ways."""
    for path in sorted((HERE / "tilings").glob("*.hd")):
        row = {"name": path.stem, "suite": "tilings", "peers": "eager", "tolerance": "-"}
        yield _program(row, path.parent)


def select(words: list[str], known: list[Case] | None = None) -> list[Case]:
    """A word is "all", "core", "field", a suite, a group, a row or a pattern of rows. It may end in
    ":N=8,M=4"."""
    known, chosen = known or load(), {}
    for word in words:
        pattern, _, changes = word.partition(":")
        found = [case for case in known if case.is_among(pattern)]
        if not found:
            raise ValueError(f"no suite or row is called '{pattern}'; --list shows them")
        if changes:
            sizes = _assignments(changes.split(","))
            found = [case.resized(f"{case.name}:{changes}", sizes) for case in found]
        chosen.update({case.name: case for case in found})
    return list(chosen.values())


def _table(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((HERE / name).read_text().splitlines(), delimiter="\t"))


def _number(text: str) -> float | None:
    return None if text == "-" else float(text)


def _assignments(words: list[str]) -> dict[str, int]:
    return {name: int(value) for name, _, value in (word.partition("=") for word in words)}


def _definitions(title: str, source: str) -> list[tuple[str, str]]:
    """The names and values of a line such as `# small: -D M=3 -D N=5`."""
    line = re.search(rf"^# {title}:(.*)", source, re.MULTILINE)
    return re.findall(r"-D (\w+)=(\S+)", line[1]) if line else []


def _fill(text: str) -> Fill:
    kind, _, ends = text.partition(":")
    return Fill(kind, *map(int, ends.split("..")))


def _peers(text: str) -> tuple[str, ...]:
    """What torch.compile can take, it can take in both its modes."""
    return tuple(text.replace("inductor", "inductor,autotune").split(","))


def _program(row: dict[str, str], folder: Path) -> Case:
    """A row of a table, with the arguments in its program's `# sizes:` line."""
    source = (folder / f"{row['name']}.hd").read_text()
    (line,) = re.findall(r"^# sizes:(.*)", source, re.MULTILINE)
    parser = argparse.ArgumentParser()
    parser.add_argument("-D", dest="sizes", action="append")
    parser.add_argument("--in", dest="fills", action="append", default=[])
    parser.add_argument("--fp32", default="auto")
    parser.add_argument("--schedule")
    given = parser.parse_args(shlex.split(line))
    return Case(
        name=row["name"],
        suite=row["suite"],
        source=source,
        sizes=_assignments(given.sizes),
        formula=row["name"],
        peers=_peers(row["peers"]),
        fills={array: _fill(how) for array, how in (word.split("=") for word in given.fills)},
        fp32=given.fp32,
        schedule=given.schedule,
        tolerance=_number(row["tolerance"]),
        small={name: int(value) for name, value in _definitions("small", source)},
    )


def _programs() -> Iterator[Case]:
    for row in _table("programs.tsv"):
        yield replace(
            _program(row, HERE / "programs"),
            floor=row["floor_us"],
            reference="f64" if row["reference"] == "f64" else "f32",
        )


def _derived(case: Case) -> Case:
    """A line such as `# backward: X,W` makes the row its program's backward kernel."""
    line = re.search(r"^# backward: (.*)", case.source, re.MULTILINE)
    if not line:
        return case
    forward, backward = (
        subprocess.check_output(
            [HIERC, "-", option, line[1], "--emit", "hd"], input=case.source, text=True
        )
        for option in ("--forward", "--backward")
    )
    return replace(case, source=backward, forward=forward, formula=case.name)


def _field() -> Iterator[Case]:
    for row in _table("field.tsv"):
        case = _program(row, HERE / "field" / row["suite"])
        case = replace(
            case,
            formula=case.original,
            group=row["group"],
            scalars={name: float(value) for name, value in _definitions("scalars", case.source)},
        )
        yield _derived(case)


def _einsum_source(einsum: str, element: str) -> str:
    """The program for "ik,kj->ij". The size of index i is Ni."""
    operands, result = einsum.split("->")
    left, right = operands.split(",")
    summed = ", ".join(index for index in left if index not in result)
    a, b, c = (", ".join(indices) for indices in (left, right, result))
    shape_a, shape_b, shape_c = (
        f"{element}[{', '.join('N' + index for index in indices)}]"
        for indices in (left, right, result)
    )
    return (
        f"kernel product(A: {shape_a}, B: {shape_b}) -> (C: {shape_c}) {{\n"
        f"  C[{c}] = sum[{summed}](A[{a}] * B[{b}])\n}}\n"
    )


def _matmuls() -> Iterator[Case]:
    for row in _table("matmul.tsv"):
        layout, m, n, k = row["layout"], int(row["M"]), int(row["N"]), int(row["K"])
        einsum = f"{'ik' if layout[0] == 'n' else 'ki'},{'kj' if layout[1] == 'n' else 'jk'}->ij"
        name, source = f"{row['type']}_{layout}_{m}x{n}x{k}", _einsum_source(einsum, row["type"])
        yield Case(name, "shapes", source, {"Ni": m, "Nj": n, "Nk": k}, einsum)


def _tensor_contractions() -> Iterator[Case]:
    for row in _table("tccg.tsv"):
        einsum = row["einsum"]
        sizes = _assignments(["N" + word for word in row["sizes"].split()])
        name = "tccg_" + einsum.replace(",", "_").replace("->", "_")
        yield Case(name, "tccg", _einsum_source(einsum, "f32"), sizes, einsum)
