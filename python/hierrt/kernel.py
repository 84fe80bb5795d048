"""Kernels and prepared calls: the Python faces of hier_kernel and hier_call."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import re
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from . import dtypes, errors, interrupts, library
from .binding import Binding, Parameter, pack, scalar_arg, shape_of
from .errors import ArgumentError, BoundsError, UsageError
from .library import check, lib

__all__ = ["Call", "Kernel", "Parameter", "Statistics", "compile"]


@dataclass(frozen=True)
class Statistics:
    """What a kernel has cost so far."""

    plans: int
    compilations: int
    cache_hits: int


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
) -> Kernel:
    """Checks a program, given as text or as a Path. Machine code is made by the first run.

    `kernel` picks one of several. `define` overrides constants and types, and fixes sizes.
    `device` is "gpu", "cpu" for the interpreter, or "auto", which warns if it finds no GPU.
    `fp32` is "auto", "ieee", "tf32" or "emulated". `schedule` is text or a Path too.
    `import_dir` is the folder that imports are relative to. A Path has its own; text has none.
    """
    name, text = _read(source)
    folder = name and os.path.dirname(name) if import_dir is None else os.fsencode(import_dir)
    schedule_name, schedule_text = (None, None) if schedule is None else _read(schedule)
    definitions = [_c_string(f"{key}={_spell(value)}") for key, value in (define or {}).items()]
    options = library.Options(
        struct_size=ctypes.sizeof(library.Options),
        source_name=name,
        source_length=len(text),
        kernel=_c_string(kernel),
        definitions=(ctypes.c_char_p * (len(definitions) + 1))(*definitions),
        schedule=_c_string(schedule_text),
        schedule_name=schedule_name,
        progress=interrupts.progress,
        arch=_c_string(arch),
        device=_choose("device", device, library.DEVICES),
        fp32=_choose("fp32", fp32, library.FP32_MODES),
        flags=0 if disk_cache else library.NO_DISK_CACHE,
        import_dir=_c_string(folder),
    )
    handle = ctypes.c_void_p()
    check(lib.hier_compile(text, options, handle))
    compiled = Kernel(handle, device)
    compiled._warn()
    return compiled


class Kernel:
    """A checked program. Call it to run it; any number of threads may."""

    def __init__(self, handle: ctypes.c_void_p, device: str) -> None:
        self._handle = handle
        _free_with(self, _finish_and_free, handle)
        _alive.add(self)
        self._device, self._has_run, self._is_interpreted = device, False, device == "cpu"
        self._latest = threading.local()
        self._warned_bytes = 0
        name = lib.hier_name(handle)
        self.name: str | None = name.decode() if name else None
        found = (_parameter(handle, index) for index in range(lib.hier_parameter_count(handle)))
        self.parameters: Mapping[str, Parameter] = {each.name: each for each in found}

    def __repr__(self) -> str:
        listed = ", ".join(f"{p.name}: {p.declaration}" for p in self.parameters.values())
        return f"<hierrt.Kernel {self.name}({listed})>"

    def __deepcopy__(self, memo: object = None) -> Kernel:
        """A kernel never changes, so it is its own copy, as a function is."""
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> NoReturn:
        raise UsageError("a Kernel cannot be pickled; compile its source in each process")

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Runs the kernel, and returns its output, a tuple of several, or None.

        Outputs that are not passed are allocated. On PyTorch and CuPy arrays this only queues work
        on the current stream.
        """
        binding = self._bind(inputs, named)
        binding.before_run()
        with self._interruptible():
            status = lib.hier_run(self._handle, *binding.packed(), binding.stream)
        if binding.on_gpu and not binding.must_wait:
            self._latest.framework = binding.framework
        _conclude(status, binding, lib.hier_wait, self._handle, binding.stream)
        self._warn()
        return binding.result

    def wait(self) -> None:
        """Waits for the current stream, and raises BoundsError if a run on it had one."""
        if framework := getattr(self._latest, "framework", None):
            check(lib.hier_wait(self._handle, framework.stream()))

    def prepare(self, /, *inputs: Any, **named: Any) -> Call:
        """Does all of a call but the launch, for a loop that reuses the same arrays."""
        binding = self._bind(inputs, named)
        if not binding.all_mutable:
            raise ArgumentError(
                "a prepared call rewrites its outputs, and JAX's arrays never change"
            )
        if binding.copied:
            name = binding.copied[0]
            raise ArgumentError(
                f"to be prepared, '{name}' must need no copy: aligned, and in native byte order"
            )
        call = Call(self, binding)
        self._warn()
        return call

    def shape(self, name: str, /, **sizes: float) -> tuple[int, ...]:
        """Returns the shape that the array `name` has at these sizes."""
        args = pack([scalar_arg(key, value) for key, value in sizes.items()])
        return shape_of(self._handle, args, name)

    def emit(self, format: str = "cuda", /, **sizes: float | str) -> str:
        """Returns "cuda", "header", "ptx", "schedule", "ir" or "hd". It needs no GPU."""
        format = _format_among(sizes, format)
        if format == "ptx":
            library.look_for_nvrtc()
        return self._text(_choose("the format", format, library.EMIT_FORMATS), sizes)

    def explain(self, format: str = "text", /, **sizes: float | str) -> str:
        """Returns the mapping to the GPU and its costs, as "text", "json" or "html"."""
        format = _format_among(sizes, format)
        library.look_for_nvrtc()
        return self._text(_choose("the format", format, library.EXPLAIN_FORMATS), sizes)

    @property
    def statistics(self) -> Statistics:
        found = library.Statistics(ctypes.sizeof(library.Statistics))
        check(lib.hier_get_statistics(self._handle, found))
        return Statistics(found.plans, found.compilations, found.cache_hits)

    def _bind(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> Binding:
        if self.name is None:
            raise UsageError("the source has several kernels; choose one with compile(kernel=...)")
        names = [p.name for p in self.parameters.values() if p.role in ("input", "inout")]
        if len(inputs) > len(names):
            raise UsageError(f"{self.name} reads {len(names)} arrays; pass other values by name")
        values = dict(zip(names, inputs))
        if twice := values.keys() & named.keys():
            raise UsageError(f"'{min(twice)}' is passed twice")
        values.update(named)
        if missing := [name for name in names if name not in values]:
            raise UsageError(f"{self.name} needs the array '{missing[0]}'")
        binding = Binding(self._handle, self.parameters, values)
        if not self._has_run:
            self._look_for_gpu()
            self._has_run = True
        return binding

    def _look_for_gpu(self) -> None:
        if self._device != "cpu" and not library.gpu_ready() and self._device == "auto":
            self._is_interpreted = True
            note = f"running in the interpreter, which is slow: {library.error_message()}"
            warnings.warn(note, RuntimeWarning, stacklevel=4)

    def _warn(self, stacklevel: int = 3) -> None:
        """Issues the warnings that are new. Planning for further sizes can add some."""
        text = lib.hier_warnings(self._handle)
        if news := text[self._warned_bytes :]:
            self._warned_bytes = len(text)
            warnings.warn(news.decode(errors="replace").lstrip(), SyntaxWarning, stacklevel)

    def _interruptible(self) -> contextlib.AbstractContextManager[None]:
        return interrupts.deferred() if self._is_interpreted else contextlib.nullcontext()

    def _text(self, format: int, sizes: Mapping[str, float | str]) -> str:
        args = pack([scalar_arg(name, value) for name, value in sizes.items()])
        text, length = ctypes.c_void_p(), ctypes.c_size_t()
        check(lib.hier_emit(self._handle, format, *args, text, length))
        try:
            self._warn(stacklevel=4)
            return ctypes.string_at(text, length.value).decode(errors="replace")
        finally:
            lib.hier_text_free(text)


class Call:
    """A call that only has to launch. It holds its arrays, and each run sees their contents at
    that time. It serves one thread and one stream at a time."""

    def __init__(self, kernel: Kernel, binding: Binding) -> None:
        self._handle = ctypes.c_void_p()
        check(lib.hier_prepare(kernel._handle, *binding.packed(), self._handle))
        _free_with(self, lib.hier_call_free, self._handle, kernel, binding)
        self._binding, self._is_interpreted = binding, kernel._is_interpreted
        self._stream = binding.stream
        if binding.on_gpu and binding.allocated:
            # The current stream may still be using a new output's memory for its last owner, and
            # a run on another would not wait. Within a capture this fails, and is not needed.
            lib.hier_call_wait(self._handle, self._stream)

    def __reduce__(self) -> NoReturn:
        raise UsageError("a Call cannot be copied or pickled; prepare another")

    def __call__(self, stream: int | None = None) -> Any:
        """Runs on the current stream, or on the one with this handle. Returns the outputs, which
        are the same arrays each time."""
        if not isinstance(stream, (int, type(None))):
            kind = type(stream).__name__
            raise UsageError(f"a prepared call takes only a stream's handle, not a {kind}")
        self._binding.before_run()
        self._stream = self._binding.framework.stream() if stream is None else stream
        self._binding.follow_other_libraries(self._stream)
        if self._is_interpreted:
            with interrupts.deferred():
                status = lib.hier_call_run(self._handle, self._stream)
        else:
            status = lib.hier_call_run(self._handle, self._stream)
        _conclude(status, self._binding, lib.hier_call_wait, self._handle, self._stream)
        return self._binding.result

    def wait(self) -> None:
        """Waits for the latest run, and raises BoundsError if any run had one."""
        check(lib.hier_call_wait(self._handle, self._stream))


def _conclude(
    status: int, binding: Binding, wait: Callable[..., int], handle: ctypes.c_void_p, stream: int
) -> None:
    """Raises what a run's status stands for, and waits for the run if its arrays need that."""
    try:
        check(status)
    except BoundsError:
        # Runs repeat an earlier one's fault until a wait takes it, and raising it once is enough.
        if binding.on_gpu:
            wait(handle, stream)
        raise
    if binding.must_wait:
        check(wait(handle, stream))


def _warn_of_unseen_fault(handle: ctypes.c_void_p) -> None:
    if errors.BY_STATUS.get(lib.hier_finish(handle)) is BoundsError:
        note = f"a call that was never waited for gave wrong results: {library.error_message()}"
        warnings.warn(note, RuntimeWarning, stacklevel=1)


def _finish_and_free(handle: ctypes.c_void_p) -> None:
    try:
        _warn_of_unseen_fault(handle)
    finally:
        lib.hier_free(handle)


_alive: weakref.WeakSet[Kernel] = weakref.WeakSet()


@atexit.register
def _finish_all() -> None:
    for kernel in list(_alive):
        _warn_of_unseen_fault(kernel._handle)


def _free_with(
    owner: object, free: Callable[[ctypes.c_void_p], None], handle: ctypes.c_void_p, *needs: object
) -> None:
    """Frees `handle` when `owner` goes, and keeps `needs` alive until then."""
    finalizer = weakref.finalize(owner, lambda _: free(handle), needs)
    # At exit another thread may still be running the kernel, and the system frees everything.
    finalizer.atexit = False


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


def _spell(value: object) -> str:
    return str(value).lower() if isinstance(value, (bool, np.bool_)) else str(value)


def _format_among(sizes: dict[str, float | str], otherwise: str) -> str:
    """A kernel may have a size called `format`, so the keyword is the format only if it is text."""
    return str(sizes.pop("format")) if isinstance(sizes.get("format"), str) else otherwise


def _choose(what: str, name: str, choices: Mapping[str, int]) -> int:
    if name not in choices:
        raise UsageError(f"{what} must be one of {', '.join(choices)}, not {name!r}")
    return choices[name]


def _parameter(handle: ctypes.c_void_p, index: int) -> Parameter:
    found = library.Parameter(ctypes.sizeof(library.Parameter))
    check(lib.hier_get_parameter(handle, index, found))
    return Parameter(
        name=found.name.decode(),
        role=library.ROLES[found.role],
        type=dtypes.BY_CODE[found.type].name,
        rank=found.rank,
        declaration=found.declaration.decode(),
        has_value=bool(found.has_value),
    )
