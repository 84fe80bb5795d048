"""Turns a call's Python values into the library's arguments, and allocates the missing outputs.

One array leads: the signature's first on a GPU, or else its first of all. The run goes on that
library's current stream, and new outputs are of its kind. Tensors that autograd is tracking come
first, since only a tensor can refuse a backward pass.
"""

from __future__ import annotations

import functools
import math
import numbers
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import autograd, dlpack, dtypes
from .errors import ArgumentError, OutOfMemoryError, UsageError
from .frameworks import Framework, NumPy, framework_of, numpy_dtype
from .library import native
from .signature import WRITTEN, Parameter, is_float

if TYPE_CHECKING:
    from ._native import Arguments, View
    from .kernel import Kernel

_UNTYPED = (list, tuple, range, numbers.Number, np.generic)


class Binding:
    """The arguments of one call. It keeps alive all the memory that they point to."""

    def __init__(self, kernel: Kernel, values: dict[str, Any]) -> None:
        self.arguments: Arguments = {}
        self._views: dict[str, View] = {}
        self._watchers: list[Callable[[], None]] = []
        # The device arrays whose libraries do not follow the run's stream.
        self._foreign: list[tuple[Framework, Any]] = []
        given = self._add_scalars(kernel.parameters, values)
        # A list has no library to speak for.
        self._given = [given[name] for name in kernel.parameters if _is_array(given.get(name))]
        self.framework = _leader(self._given)
        self.stream = self.framework.stream()
        self.on_gpu = False
        self.copied: list[str] = []
        self._arrays: dict[str, Any] = {}
        self.kernel = self._add_arrays(kernel, given)
        self.allocated = [name for name in kernel._outputs if name not in given]
        for name in self.allocated:
            self._allocate(self.kernel.parameters[name])
        # Whether some array's library cannot be told that the run is still using it.
        self.must_wait = bool(self._foreign)
        self.values = values | self._arrays
        self._guard_gradients(self.kernel.parameters, self.values)
        self.result = kernel._results(self._arrays)

    @property
    def all_mutable(self) -> bool:
        return all(framework_of(array).mutable for array in self._given)

    @property
    def device_of_tensors(self) -> tuple[int, int]:
        """DLPack's numbers for it if all the arrays are PyTorch's on one device, and else zeros."""
        values = [value for value in self.values.values() if autograd.is_tensor(value)]
        if len(values) != len(self._arrays) or not all(
            map(autograd.is_tensor, self._arrays.values())
        ):
            return 0, 0
        devices = {tensor.device for tensor in values}
        if len(devices) != 1:
            return 0, 0
        return (dlpack.CUDA, devices.pop().index) if self.on_gpu else (dlpack.CPU, 0)

    def before_run(self) -> None:
        for watcher in self._watchers:
            watcher()

    def follow_other_libraries(self, stream: int) -> None:
        """Exports their arrays again, which makes `stream` wait for what they have queued."""
        for framework, array in self._foreign:
            framework.export(array, stream or dlpack.DEFAULT_STREAM)

    def _guard_gradients(self, parameters: Mapping[str, Parameter], values: dict[str, Any]) -> None:
        if tensors := {name: value for name, value in values.items() if autograd.is_tensor(value)}:
            written = {
                name: values[name]
                for name, parameter in parameters.items()
                if parameter.role in WRITTEN and is_float(parameter)
            }
            self._watchers.insert(0, autograd.Guard(tensors, written).before_run)

    def _add_scalars(
        self, parameters: Mapping[str, Parameter], values: dict[str, Any]
    ) -> dict[str, Any]:
        """Adds the scalars and sizes, and returns the other values."""
        arrays = {}
        for name, value in values.items():
            if is_jax_tracer(value):
                raise UsageError(f"'{name}' is being traced, which only a plain call allows")
            if parameters[name].role in ("scalar", "size"):
                self.arguments[name] = number = as_number(name, value)
                _warn_of_overflow(parameters[name], number)
            elif value is not None or parameters[name].role != "output":
                arrays[name] = value
        return arrays

    def _add_arrays(self, kernel: Kernel, given: dict[str, Any]) -> Kernel:
        """Returns the kernel that suits them. Lists come last, to take the types of others."""
        lists = [name for name, value in given.items() if isinstance(value, _UNTYPED)]
        for name in given:
            if name not in lists:
                self._add_given(kernel.parameters[name], given[name])
        kernel = kernel._typed(
            {name: dtypes.BY_CODE[view.type].name for name, view in self._views.items()}
        )
        for name in lists:
            self._add_given(kernel.parameters[name], given[name])
        return kernel._mapped({name: view.rank for name, view in self._views.items()})

    def _add_given(self, parameter: Parameter, value: Any) -> None:
        array = as_array(parameter, value)
        if parameter.role != "input":
            _require_writable(parameter.name, array)
        self._add_array(parameter, array)

    def _allocate(self, output: Parameter) -> None:
        shape = self.kernel._native.shape(self.arguments, output.name)
        try:
            array = self.framework.empty(output.name, shape, dtypes.BY_NAME[output.type])
        except MemoryError as error:
            raise OutOfMemoryError(f"there is no memory for '{output.name}': {error}") from None
        self._add_array(output, array)

    def _add_array(self, parameter: Parameter, array: Any) -> None:
        self._arrays[parameter.name] = array
        if isinstance(array, np.ndarray):
            if not (array.flags.aligned and array.dtype.isnative):
                array = _addressable_copy(parameter, array)
                self.copied.append(parameter.name)
            self._add_view(parameter.name, _view_of_numpy(parameter.name, array))
        else:
            self._add_exported(parameter, array)

    def _add_view(self, name: str, view: View) -> None:
        if not view.type:
            raise dtypes.unknown_elements(name)
        self.arguments[name] = self._views[name] = view

    def _add_exported(self, parameter: Parameter, array: Any) -> None:
        name, is_written = parameter.name, parameter.role != "input"
        framework = framework_of(array)
        stream = self._stream_for_export(name, framework, array)
        try:
            capsule, may_be_copy = _export(framework, array, stream, is_written)
            view = native.view_of_capsule(capsule)
        except BufferError as error:
            raise ArgumentError(f"'{name}' cannot be used where it lies: {error}") from None
        # The immutable arrays that get here to be written are outputs that nobody has seen yet.
        if is_written and framework.mutable and view.flags & (dlpack.READ_ONLY | dlpack.IS_COPIED):
            _refuse_to_write(name)
        if may_be_copy or view.flags & dlpack.IS_COPIED:
            self.copied.append(name)
        self._add_view(name, view)
        if watcher := framework.watch(name, is_written):
            self._watchers.append(watcher)

    def _stream_for_export(self, name: str, framework: Framework, array: Any) -> int | None:
        device = array.__dlpack_device__()[0]
        if device in dlpack.HOST_DEVICES:
            return None
        if device not in dlpack.GPU_DEVICES:
            raise ArgumentError(f"'{name}' is neither on the host nor on a CUDA device")
        self.on_gpu = True
        if framework.follows_stream and type(framework) is type(self.framework):
            return dlpack.NO_ORDERING
        self._foreign.append((framework, array))
        return self.stream or dlpack.DEFAULT_STREAM


def _export(
    framework: Framework, array: Any, stream: int | None, is_written: bool
) -> tuple[object, bool]:
    """Returns a capsule, and whether the producer had to be allowed a copy, as an input's may."""
    try:
        return framework.export(array, stream), False
    except BufferError:
        if is_written:
            raise
        return framework.export(array, stream, copy=None), True


def as_number(name: str, value: Any) -> float:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, numbers.Integral) and -(2**63) <= int(value) < 2**64:
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise UsageError(f"'{name}' takes a number, not a {type(value).__name__}")


def _warn_of_overflow(parameter: Parameter, value: float) -> None:
    if dtypes.OVERFLOWS.get(parameter.type, math.inf) <= abs(value) < math.inf:
        note = f"'{parameter.name}' is {value}, which overflows {parameter.type} to infinity"
        warnings.warn(note, RuntimeWarning, stacklevel=6)


def _leader(arrays: Sequence[Any]) -> Framework:
    others = [array for array in arrays if not isinstance(array, np.ndarray)]
    on_gpu = [array for array in others if array.__dlpack_device__()[0] in dlpack.GPU_DEVICES]
    candidates = on_gpu or arrays
    candidates = [array for array in candidates if autograd.is_tracked(array)] or candidates
    return framework_of(candidates[0]) if candidates else NumPy(None)


def is_jax_tracer(value: Any) -> bool:
    return isinstance(value, getattr(getattr(sys.modules.get("jax"), "core", None), "Tracer", ()))


def _is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.generic)


def as_array(parameter: Parameter, value: Any) -> Any:
    name = parameter.name
    if "numpy.ma" in sys.modules and np.ma.is_masked(value):
        raise ArgumentError(f"'{name}' has masked elements; pass its filled()")
    if _is_array(value):
        return value
    if parameter.role != "input":
        raise UsageError(f"'{name}' is written, so it takes an array, not a {type(value).__name__}")
    if isinstance(value, _UNTYPED):
        return _with_declared_type(parameter, value)
    return np.asarray(value)


def _with_declared_type(parameter: Parameter, value: Any) -> Any:
    name = parameter.name
    dtype = numpy_dtype(name, dtypes.BY_NAME[parameter.type])
    try:
        given = np.asarray(value)
        if given.dtype.kind not in "biuf":
            raise ValueError("it holds more than bools, floats and integers of up to 64 bits")
        array = np.asarray(value, dtype)
        if dtype.kind in "biu" and not np.array_equal(array, given):
            raise ValueError("its values would change")
    except (ValueError, OverflowError) as error:
        raise ArgumentError(f"'{name}' cannot be made {parameter.declaration}: {error}") from None
    return array


def _require_writable(name: str, array: Any) -> None:
    read_only = isinstance(array, np.ndarray) and not array.flags.writeable
    if read_only or not framework_of(array).mutable:
        _refuse_to_write(name)


def _refuse_to_write(name: str) -> NoReturn:
    raise ArgumentError(f"the kernel writes '{name}', but the array passed is read-only")


def _addressable_copy(parameter: Parameter, array: Any) -> Any:
    """Copies an input that pointers to its elements cannot reach, as a packed record's field."""
    if parameter.role != "input":
        raise ArgumentError(f"'{parameter.name}' must be aligned, and in native byte order")
    return array.astype(array.dtype.newbyteorder("="))


def _view_of_numpy(name: str, array: Any) -> View:
    try:
        return native.view_of_numpy(array.__array_struct__, _code_of(array.dtype))
    except BufferError as error:
        raise ArgumentError(f"'{name}' cannot be used where it lies: {error}") from None


@functools.cache  # NumPy takes microseconds to spell a name.
def _code_of(dtype: Any) -> int:
    return dtypes.BY_LIBRARY_NAME[dtype.name].code if dtype.name in dtypes.BY_LIBRARY_NAME else 0
