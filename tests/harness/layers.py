"""Checks that includes between the folders of src/ point one way."""

import re
from pathlib import Path

from .core import Failure, Test

# What each folder may include directly. It may also include whatever those may.
USES = {
    "cli": ["api"],
    "api": ["frontend", "interp", "report", "runtime"],
    "report": ["codegen"],
    "codegen": ["plan"],
    "frontend": ["ir"],
    "interp": ["ir"],
    "plan": ["ir"],
    "runtime": ["ir"],
    "ir": ["base"],
    "base": [],
}


def reachable(layer):
    return {layer}.union(*map(reachable, USES[layer]))


def check_includes():
    wrong = [
        f"{path} includes {target}/"
        for path in sorted(Path("src").rglob("*.[ch]"))
        for target in re.findall(r'^#\s*include "([^"/]+)/', path.read_text(), re.MULTILINE)
        if target not in reachable(path.parts[1])
    ]
    if wrong:
        raise Failure("\n".join(wrong))


def tests(_):
    yield Test("includes point one way", check_includes)
