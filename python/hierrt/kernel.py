"""Compiling, and the Python face of hier_kernel."""

from __future__ import annotations

import atexit
import os
import re
import threading
import warnings
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import dtypes, library
from .binding import Binding, Parameter, as_number
from .call import Call
from .errors import UsageError
from .frameworks import Framework, torch_stream
from .library import native

if TYPE_CHECKING:
    from . import _native


@dataclass(frozen=True)
class Statistics:
    """What a kernel has cost so far."""

    plans: int
    compilations: int
    cache_hits: int
    kernels_compiled: int = 0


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
    compiled = native.compile(
        text,
        source_name=name,
        kernel=_c_string(kernel),
        definitions=tuple(definitions),
        schedule=_c_string(schedule_text),
        schedule_name=schedule_name,
        arch=_c_string(arch),
        device=_choose("device", device, library.DEVICES),
        fp32=_choose("fp32", fp32, library.FP32_MODES),
        flags=0 if disk_cache else library.NO_DISK_CACHE,
        import_dir=_c_string(folder),
    )
    made = Kernel(compiled, device)
    compiled.warn(2)
    return made


class Kernel:
    """A checked program. Call it to run it; any number of threads may."""

    def __init__(self, compiled: _native.Kernel, device: str) -> None:
        self._native, self._device = compiled, device
        # At exit another thread may still be running the kernel, and the system frees everything.
        weakref.finalize(self, _finish_and_free, compiled).atexit = False
        _alive.add(self)
        self._ready: list[_native.Kernel] = []  # Those that have looked for a GPU.
        self._latest = threading.local()  # Its `device`: a Framework, or a GPU of PyTorch's.
        self.name = compiled.name()
        found = (_parameter(*fields) for fields in compiled.parameters())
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
        result = native.call_on_tensors(self._ready, self._latest, inputs, named)
        if result is not NotImplemented:
            return result
        binding = self._bind(inputs, named)
        binding.before_run()
        if binding.on_gpu and not binding.must_wait:
            self._latest.device = binding.framework
        self._native.run(binding.arguments, binding.stream)
        if binding.must_wait:
            self._native.wait(binding.stream)
        self._native.warn(2)
        return binding.result

    def wait(self) -> None:
        """Waits for the current stream, and raises BoundsError if a run on it had one."""
        device = getattr(self._latest, "device", None)
        if device is not None:
            self._native.wait(
                device.stream() if isinstance(device, Framework) else torch_stream(device)
            )

    def prepare(self, /, *inputs: Any, **named: Any) -> Call:
        """Does all of a call but the launch, for a loop that reuses the same arrays."""
        return Call(self, self._bind(inputs, named))

    def shape(self, name: str, /, **sizes: float) -> tuple[int, ...]:
        """Returns the shape that the array `name` has at these sizes."""
        return self._native.shape(_numbers(sizes), name)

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
        return Statistics(*self._native.statistics())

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
        binding = Binding(self._native, self.parameters, values)
        if not self._ready:
            self._look_for_gpu()
            self._ready.append(self._native)
        return binding

    def _look_for_gpu(self) -> None:
        if self._device != "cpu" and not library.gpu_ready() and self._device == "auto":
            note = f"running in the interpreter, which is slow: {native.why_no_gpu()}"
            warnings.warn(note, RuntimeWarning, stacklevel=4)

    def _text(self, format: int, sizes: Mapping[str, float | str]) -> str:
        text = self._native.emit(_numbers(sizes), format)
        self._native.warn(3)
        return text


def _warn_of_unseen_fault(compiled: _native.Kernel) -> None:
    if fault := compiled.finish():
        note = f"a call that was never waited for gave wrong results: {fault}"
        warnings.warn(note, RuntimeWarning, stacklevel=1)


def _finish_and_free(compiled: _native.Kernel) -> None:
    try:
        _warn_of_unseen_fault(compiled)
    finally:
        compiled.free()


_alive: weakref.WeakSet[Kernel] = weakref.WeakSet()


@atexit.register
def _finish_all() -> None:
    for kernel in list(_alive):
        _warn_of_unseen_fault(kernel._native)


def _numbers(sizes: Mapping[str, float | str]) -> _native.Arguments:
    return {name: as_number(name, value) for name, value in sizes.items()}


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


def _parameter(
    name: str, role: int, code: int, rank: int, declaration: str, has_value: int
) -> Parameter:
    type_name = dtypes.BY_CODE[code].name
    return Parameter(name, library.ROLES[role], type_name, rank, declaration, bool(has_value))
