"""Loads libhierrt and the extension that calls it, and names the numbers of hierrt.h."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import errors, progress

SONAME, EXTENSION = "libhierrt.so.0", "_native.abi3.so"
NO_DISK_CACHE = 2

DEVICES = {"gpu": 0, "cpu": 1, "auto": 2}
FP32_MODES = {"auto": 0, "tf32": 1, "emulated": 2, "ieee": 3}
ROLES = {1: "input", 2: "inout", 3: "output", 4: "scalar", 5: "size"}
EMIT_FORMATS = {"cuda": 1, "header": 2, "ptx": 3, "schedule": 5, "ir": 6, "hd": 10, "kernel": 11}
EXPLAIN_FORMATS = {"text": 7, "json": 8, "html": 9}


def find(name: str, otherwise: str | None = None) -> str:
    """The file in the package, or a checkout's. A bare name could mean the current folder's."""
    package = Path(__file__).resolve().parent
    nearby = (package / name, package.parent.parent / "build" / name)
    return next((str(path) for path in nearby if path.exists()), otherwise or str(nearby[0]))


def _import_extension() -> Any:
    spec = importlib.util.spec_from_file_location(f"{__package__}._native", find(EXTENSION))
    assert spec
    try:
        return importlib.util.module_from_spec(spec)
    except ImportError as error:
        advice = "Build it with `make`, which needs Python's headers."
        raise ImportError(f"cannot load hierrt's extension: {error}. {advice}") from None


if TYPE_CHECKING:
    from . import _native as native
else:
    native = _import_extension()

__all__ = ["native"]

PATH = os.environ.get("HIER_LIBRARY") or find(SONAME, otherwise=SONAME)
try:
    VERSION = native.load(os.fsencode(PATH), errors.BY_STATUS, progress.show)
except OSError as error:
    raise ImportError(
        f"cannot load libhierrt: {error}. Build it with `make`, or set HIER_LIBRARY to its path."
    ) from None


def choose(what: str, name: str, choices: Mapping[str, int]) -> int:
    if name not in choices:
        raise errors.UsageError(f"{what} must be one of {', '.join(choices)}, not {name!r}")
    return choices[name]


def gpu_ready() -> bool:
    """Whether kernels can run on a GPU: there is a driver, a device and an NVRTC."""
    if native.why_no_gpu() and native.gpu_count():
        _open_nvrtc_of_wheels()
    return not native.why_no_gpu()


@functools.cache
def look_for_nvrtc() -> None:
    """Compiles a trifle, since asking for NVRTC's version would start CUDA and spoil a fork."""
    probe = native.compile(b"kernel probe() -> (one: f32) { one = 1 }", flags=NO_DISK_CACHE)
    try:
        probe.emit({}, EMIT_FORMATS["ptx"])
    except errors.Error:
        _open_nvrtc_of_wheels()
    finally:
        probe.free()


def wheels_nvrtc() -> list[Path]:
    """Those who got CUDA through pip have no toolkit."""
    return [
        path for folder in sys.path for path in Path(folder, "nvidia").glob("*/lib/libnvrtc.so.*")
    ]


def _open_nvrtc_of_wheels() -> None:
    """Once open, an NVRTC is found by its name."""
    for path in wheels_nvrtc():
        native.open_library(os.fsencode(path))
