"""Loads libhierrt, and declares the parts of hierrt.h that the package uses."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from . import errors

SONAME = "libhierrt.so.0"
MAX_RANK = 16
HOST_ARRAY, DEVICE_ARRAY, INT, UINT, FLOAT = range(1, 6)
NO_DISK_CACHE = 2

DEVICES = {"gpu": 0, "cpu": 1, "auto": 2}
FP32_MODES = {"auto": 0, "tf32": 1, "emulated": 2, "ieee": 3}
ROLES = {1: "input", 2: "inout", 3: "output", 4: "scalar", 5: "size"}
EMIT_FORMATS = {"cuda": 1, "header": 2, "ptx": 3, "schedule": 5, "ir": 6, "hd": 10}
EXPLAIN_FORMATS = {"text": 7, "json": 8, "html": 9}

Progress = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, c_double)


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("source_name", c_char_p),
        ("source_length", c_size_t),
        ("kernel", c_char_p),
        ("definitions", POINTER(c_char_p)),
        ("assumptions", POINTER(c_char_p)),
        ("schedule", c_char_p),
        ("schedule_name", c_char_p),
        ("arch", c_char_p),
        ("temporaries", POINTER(c_char_p)),
        ("cache_dir", c_char_p),
        ("progress", Progress),
        ("progress_context", c_void_p),
        ("device", c_int),
        ("fp32", c_int),
        ("flags", c_uint64),
        ("import_dir", c_char_p),
    )


class Parameter(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("declaration", c_char_p),
        ("role", c_int),
        ("type", c_int),
        ("rank", c_int),
        ("has_value", c_int),
    )


class Value(ctypes.Union):
    _fields_ = (("i", c_int64), ("u", c_uint64), ("f", c_double))


class Arg(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("kind", c_int),
        ("type", c_int),
        ("rank", c_int),
        ("data", c_void_p),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("value", Value),
    )


class Statistics(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("plans", c_uint64),
        ("compilations", c_uint64),
        ("cache_hits", c_uint64),
        ("kernels_compiled", c_uint64),
    )


class TrialOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("format", c_int),
        ("seconds", c_double),
        ("progress", Progress),
        ("progress_context", c_void_p),
        ("expected", POINTER(Arg)),
        ("expected_count", c_size_t),
        ("results", POINTER(Arg)),
        ("result_count", c_size_t),
    )


_ARGS = (POINTER(Arg), c_size_t)
_TRIAL = (c_int, c_void_p, *_ARGS, POINTER(TrialOptions), POINTER(c_void_p))
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    # The result's type, then the parameters'.
    "hier_version": (c_char_p,),
    "hier_error_message": (c_char_p,),
    "hier_compile": (c_int, c_char_p, POINTER(Options), POINTER(c_void_p)),
    "hier_free": (None, c_void_p),
    "hier_warnings": (c_char_p, c_void_p),
    "hier_name": (c_char_p, c_void_p),
    "hier_parameter_count": (c_size_t, c_void_p),
    "hier_get_parameter": (c_int, c_void_p, c_size_t, POINTER(Parameter)),
    "hier_shape": (c_int, c_void_p, *_ARGS, c_char_p, POINTER(c_int), POINTER(c_int64)),
    "hier_run": (c_int, c_void_p, *_ARGS, c_void_p),
    "hier_wait": (c_int, c_void_p, c_void_p),
    "hier_finish": (c_int, c_void_p),
    "hier_prepare": (c_int, c_void_p, *_ARGS, POINTER(c_void_p)),
    "hier_call_run": (c_int, c_void_p, c_void_p),
    "hier_call_wait": (c_int, c_void_p, c_void_p),
    "hier_call_free": (None, c_void_p),
    "hier_get_statistics": (c_int, c_void_p, POINTER(Statistics)),
    "hier_emit": (c_int, c_void_p, c_int, *_ARGS, POINTER(c_void_p), POINTER(c_size_t)),
    "hier_text_free": (None, c_void_p),
    "hier_check": _TRIAL,
    "hier_bench": _TRIAL,
    "hier_tune": _TRIAL,
    "hier_report_passed": (c_int, c_void_p),
    "hier_report_inconclusive": (c_int, c_void_p),
    "hier_report_text": (c_char_p, c_void_p),
    "hier_report_schedule": (c_char_p, c_void_p),
    "hier_report_seconds": (c_double, c_void_p),
    "hier_report_free": (None, c_void_p),
    "hier_gpu_ready": (c_int,),
    "hier_gpu_count": (c_int, POINTER(c_int)),
}


def _find() -> str:
    """Prefers the library in the package, then a checkout's, then the system's."""
    package = Path(__file__).resolve().parent
    nearby = (package / SONAME, package.parent.parent / "build" / SONAME)
    return os.environ.get("HIER_LIBRARY") or next((str(p) for p in nearby if p.exists()), SONAME)


def _load() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(_find())
    except OSError as error:
        advice = "Build it with `make`, or set HIER_LIBRARY to its path."
        raise ImportError(f"cannot load libhierrt: {error}. {advice}") from None
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded


lib = _load()


def error_message() -> str:
    return str(lib.hier_error_message().decode(errors="replace"))


def check(status: int) -> None:
    if status:
        raise errors.BY_STATUS.get(status, errors.Error)(error_message())


def version() -> str:
    return str(lib.hier_version().decode())


def gpu_ready() -> bool:
    """Whether kernels can run on a GPU: there is a driver, a device and an NVRTC."""
    if lib.hier_gpu_ready() and not lib.hier_gpu_count(c_int()):
        _open_nvrtc_of_wheels()
    return not lib.hier_gpu_ready()


@functools.cache
def look_for_nvrtc() -> None:
    """Compiles a trifle, since asking for NVRTC's version would start CUDA and spoil a fork."""
    source = b"kernel probe() -> (one: f32) { one = 1 }"
    kernel, text = c_void_p(), c_void_p()
    check(lib.hier_compile(source, Options(ctypes.sizeof(Options), flags=NO_DISK_CACHE), kernel))
    if lib.hier_emit(kernel, EMIT_FORMATS["ptx"], None, 0, text, None):
        _open_nvrtc_of_wheels()
    lib.hier_text_free(text)
    lib.hier_free(kernel)


def _open_nvrtc_of_wheels() -> None:
    """Those who got CUDA through pip have no toolkit. Once open, an NVRTC is found by its name."""
    for folder in sys.path:
        for path in Path(folder, "nvidia").glob("*/lib/libnvrtc.so.*"):
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(path))
