"""Tests of the emulated device. Each file in tests/emulator/cases is a CUDA program that must pass,
on a real GPU too. A line `// -DNAME: TEXT` in it says that with that macro it has a bug, and that
the emulated device must then stop it with a report containing the text."""

import re
from functools import partial
from pathlib import Path

from .core import Test, run, unexpected

CASES = Path("tests/emulator/cases")
HOPPER = ("-gencode", "arch=compute_90a,code=sm_90a")


def check(machine, path, macros, report):
    program = machine.new_folder() / "case"
    run(machine.nvcc(), *HOPPER, f"-I{CASES}", *macros, path, "-lcuda", "-o", program)
    done = run(*machine.on_device(), program, status=None if report else 0)
    if report and (done.returncode == 0 or report not in done.stderr):
        raise unexpected(done, f"no report of '{report}'")


def tests(machine):
    for path in sorted(CASES.glob("*.cu")):
        yield Test(str(path), partial(check, machine, path, [], None))
        bugs = re.findall(r"^// (-D\w+): (.*)", path.read_text(), re.MULTILINE)
        for macro, report in bugs if machine.device != "gpu" else []:
            yield Test(f"{path} {macro}", partial(check, machine, path, [macro], report))
