"""From a caller's source and options to a Kernel."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

import numpy as np

from . import derivative, dtypes, library
from .errors import UsageError
from .kernel import Kernel
from .recipe import Recipe


def compile(
    source: str | bytes | os.PathLike[str],
    *,
    kernel: str | None = None,
    define: Mapping[str, object] | None = None,
    schedule: str | os.PathLike[str] | None = None,
    device: str = "auto",
    fp32: str = "auto",
    arch: str | None = None,
    disk_cache: bool = True,
    import_dir: str | os.PathLike[str] | None = None,
    backward: Kernel | None = None,
) -> Kernel:
    """Checks a program, given as text or as a Path. Machine code is made by the first run.

    `kernel` picks one of several. `define` overrides constants and types, and fixes sizes.
    `device` is "gpu", "cpu" for the interpreter, or "auto", which warns if it finds no GPU.
    `fp32` is "auto", "ieee", "tf32" or "emulated". `schedule` is text or a Path too.
    `import_dir` is the folder that imports are relative to. A Path has its own; text has none.
    `backward` gives its gradients to PyTorch and JAX, instead of the kernel that would be derived.
    """
    name, text = _read(source)
    folder = name and os.path.dirname(name) if import_dir is None else os.fsencode(import_dir)
    schedule_name, schedule_text = (None, None) if schedule is None else _read(schedule)
    library.choose("device", device, library.DEVICES)
    library.choose("fp32", fp32, library.FP32_MODES)
    recipe = Recipe(
        text=text,
        name=name,
        kernel=_c_string(kernel),
        definitions={key: _define(key, value) for key, value in (define or {}).items()},
        schedule=_c_string(schedule_text),
        schedule_name=schedule_name,
        arch=_c_string(arch),
        device=device,
        fp32=fp32,
        disk_cache=disk_cache,
        folder=_c_string(folder),
    )
    compiled = recipe.compile()
    made = Kernel(compiled, recipe.with_imports_of(compiled), backward)
    if backward:
        derivative.check_given(made, backward)
    compiled.warn(2)
    return made


def _read(source: str | bytes | os.PathLike[str]) -> tuple[bytes | None, bytes]:
    if isinstance(source, bytes):
        return None, source
    if isinstance(source, str) and re.fullmatch(r"[^\n#:{]+\.hd", source):
        raise UsageError(f"a str is a program's text; to read a file, pass Path({source!r})")
    if isinstance(source, str):
        return None, source.encode(errors="surrogatepass")
    with open(os.fspath(source), "rb") as file:
        return os.fsencode(source), file.read()


def _c_string(text: str | bytes | None) -> bytes | None:
    encoded = text.encode() if isinstance(text, str) else text
    if not isinstance(encoded, (bytes, type(None))):
        raise UsageError(f"{text!r} is not a string")
    if encoded is not None and b"\0" in encoded:
        raise UsageError(f"{text!r} holds a zero byte")
    return encoded


def _define(name: str, value: object) -> bytes:
    text = (
        str(value).lower()
        if isinstance(value, (bool, np.bool_))
        else dtypes.name_of(value) or value
    )
    return _c_string(f"{name}={text}") or b""
