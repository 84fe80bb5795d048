"""Runs a language test through its emitted launcher. The .cu file is compiled, and linked with
launcher_main.c and a few generated lines of C that call it through its emitted header."""

import argparse
import math
import re
import warnings
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from . import fp8
from .core import Failure, run, unexpected
from .directives import bf16, evaluate_first_ready

# A test's warnings are judged where hierc prints them.
warnings.filterwarnings("ignore", category=SyntaxWarning, module=__name__)

MAIN = Path(__file__).with_name("launcher_main.c")
FAULT_STATUS = 3
OLDEST_ARCH = "sm_75"

CALL = """#include <math.h>
#include "kernels.h"
size_t scratch_bytes(void) {{ return {launcher}_scratch_bytes({sizes}); }}
int launch(void **arrays, void *scratch, int *fault) {{
  return {launcher}({arguments}, scratch, fault, NULL);
}}
"""


def can_run(case):
    """A launcher is told its sizes, so of a run's errors it can meet only those of bounds."""
    return all(re.search(r"outside|bounds|out of range", text) for _, text in case.errors)


def compile_kernel(case, source):
    """The library tells the signature's types, and solves for its sizes."""
    import hierrt

    parser = argparse.ArgumentParser()
    parser.add_argument("--kernel")
    parser.add_argument("-D", action="append", default=[])
    options = parser.parse_known_args(case.options)[0]
    definitions = dict(each.split("=", 1) for each in options.D)
    return hierrt.compile(source, kernel=options.kernel, define=definitions, device="cpu")


def describe_inputs(kernel, inputs):
    from hierrt import dtypes
    from hierrt.library import native

    codes = {name: dtypes.BY_NAME[kernel.parameters[name].type].code for name in inputs}
    shaped = {name: np.empty(array.shape, np.uint8) for name, array in inputs.items()}
    return {
        name: native.view_of_numpy(shaped[name].__array_struct__, codes[name]) for name in inputs
    }


def solve(kernel, inputs):
    """Returns the shape of each array, and the value of each scalar and size."""
    args, shapes, values = describe_inputs(kernel, inputs), {}, {}
    for name, parameter in kernel.parameters.items():
        if parameter.role == "size":
            values[name] = kernel._native.size(args, name)
        elif parameter.role != "scalar":
            shapes[name] = kernel._native.shape(args, name)
    names = {**vars(math), "true": 1, "false": 0, "rsqrt": lambda x: x**-0.5}
    names.update(f32=float, f64=float, i32=int, i64=int)
    scalars = [each for each in kernel.parameters.values() if each.role == "scalar"]
    waiting = [("let", each.name, each.declaration.partition("=")[2]) for each in scalars]
    while waiting:
        _, name, value = evaluate_first_ready(waiting, {**names, **values})
        values[name] = value
    return shapes, values


def storage_type(parameter):
    from hierrt import dtypes

    if parameter.type in fp8.VALUES:
        return np.dtype("uint8")
    is_bf16 = parameter.type == "bf16"
    return np.dtype("uint16" if is_bf16 else dtypes.BY_NAME[parameter.type].library_name)


def to_bytes(parameter, array):
    if parameter.type in fp8.VALUES:
        return fp8.encode(parameter.type, array).tobytes()
    stored = bf16(array).view(np.uint32) >> 16 if parameter.type == "bf16" else array
    return stored.astype(storage_type(parameter)).tobytes()


def from_bytes(parameter, data, shape):
    array = np.frombuffer(data, storage_type(parameter))
    if parameter.type in fp8.VALUES:
        array = fp8.VALUES[parameter.type][array]
    if parameter.type == "bf16":
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.reshape(shape)


def literal(value):
    if isinstance(value, int):
        return f"{value % 2**64}ULL" if value >= 0 else f"({value + 1}LL - 1)"
    return value.hex().replace("inf", "INFINITY").replace("nan", "NAN")


def write_call(folder, kernel, shapes, values):
    header = (folder / "kernels.h").read_text()
    launcher = f"hd_{kernel.name}"

    def parameters(function):
        declared = re.search(rf"^\w+ {function}\(([^)]*)\)", header, re.MULTILINE)[1]
        return [] if declared == "void" else re.findall(r"(\w+)\s*(?:,|$)", declared)

    passed = [f"arrays[{number}]" for number in range(len(shapes))]
    for name, parameter in kernel.parameters.items():
        if parameter.role == "scalar" or (parameter.role == "size" and not parameter.has_value):
            passed.append(literal(values[name]))
    # The header may have changed a name that C reserves, so values are matched by position.
    by_name = dict(zip(parameters(launcher), passed))
    sizes = ", ".join(by_name[name] for name in parameters(f"{launcher}_scratch_bytes"))
    text = CALL.format(launcher=launcher, sizes=sizes, arguments=", ".join(passed))
    (folder / "call.c").write_text(text)


@cache
def main_object(machine):
    path = machine.new_folder() / "main.o"
    run(machine.nvcc(), "-c", MAIN, "-o", path)
    return path


@lru_cache(maxsize=64)
def emitted(*words):
    """The header and the CUDA. Cases that differ only in their data share them."""
    return [run(*words, "--emit", form).stdout for form in ("header", "cuda")]


def build_object(machine, case, source, arch):
    """Compiles as the file's first comment says to. The object is kept for the next case."""
    header, text = emitted(
        machine.hierc, source, *case.options, *(["--arch", arch] if arch else [])
    )
    source.with_name("kernels.h").write_text(header)
    advice = re.search(r"\bnvcc -.*", text)[0]
    flags = " ".join(re.findall(r"-(?:arch|gencode|std)[ =]\S+", advice)).split()
    cuda = source.with_name("kernels.cu")
    if not cuda.exists() or cuda.read_text() != text:
        cuda.write_text(text)
        run(machine.nvcc(), *flags, "-c", cuda, "-o", cuda.with_suffix(".o"))


def run_case(machine, case, source, inputs, names):
    machine.require_device()
    folder, kernel = source.parent, compile_kernel(case, source)
    shapes, values = solve(kernel, inputs)
    if not set(names) <= set(shapes):
        return  # a temporary, which only hierc can show
    # Without a schedule, which may need a newer GPU, the default is the code that runs on any.
    is_scheduled = "--schedule" in case.options or re.search(rb"(?m)^schedule", source.read_bytes())
    for arch in case.archs or ["sm_90" if is_scheduled else None]:
        build_object(machine, case, source, arch)
        target = arch or OLDEST_ARCH
        write_call(folder, kernel, shapes, values)
        program = folder / "program"
        parts = [main_object(machine), folder / "call.c", folder / "kernels.o"]
        run(machine.nvcc(), *parts, "-o", program)
        words = [*machine.on_device("--arch", target), program]
        for number, (name, shape) in enumerate(shapes.items()):
            parameter, path = kernel.parameters[name], folder / f"array{number}"
            size = storage_type(parameter).itemsize
            unwritten = (b"\xf5\xff" * size * math.prod(shape))[: size * math.prod(shape)]
            if parameter.role != "output" and name not in inputs:
                raise Failure(f"the input {name} is not given")
            path.write_bytes(to_bytes(parameter, inputs[name]) if name in inputs else unwritten)
            words += [path, size]
        done = run(*words, status=None)
        if done.returncode != (FAULT_STATUS if case.errors else 0):
            raise unexpected(done, f"exit status {done.returncode} on {target}")
        # Arrays that are aligned only to an element take the launcher's general path.
        for shift in () if case.errors else (0, 1):
            files = {name: folder / f"array{number}.{shift}" for number, name in enumerate(shapes)}
            yield {
                name: from_bytes(kernel.parameters[name], files[name].read_bytes(), shapes[name])
                for name in names
            }
