"""Prepared calls."""

from __future__ import annotations

import contextlib
from typing import Any, NoReturn

from .binding import Binding
from .errors import ArgumentError, Error, UsageError
from .library import native


class Call(native.Call):
    """A call that only has to launch. It holds its arrays, and each run sees their contents at
    that time. It serves one thread and one stream at a time.

    `call()` runs on the current stream, and `call(handle)` on another. `call(X=x, a=2)` first
    replaces those arguments, for later runs too. Each returns the outputs.
    """

    def __init__(self, binding: Binding) -> None:
        self._kernel = binding.kernel
        super().__init__(self._kernel._native, self._kernel)
        self._adopt(binding)
        if binding.on_gpu and binding.allocated:
            # The current stream may still be using a new output's memory for its last owner, and
            # a run on another would not wait. Within a capture this fails, and is not needed.
            with contextlib.suppress(Error):
                self._wait(binding.stream)

    def __reduce__(self) -> NoReturn:
        raise UsageError("a Call cannot be copied or pickled; prepare another")

    def wait(self) -> None:
        """Waits for the latest run, and raises BoundsError if any run had one."""
        self._wait(None)

    def _adopt(self, binding: Binding) -> None:
        if not binding.all_mutable:
            raise ArgumentError(
                "a prepared call rewrites its outputs, and JAX's arrays never change"
            )
        if binding.copied:
            name = binding.copied[0]
            raise ArgumentError(
                f"to be prepared, '{name}' must need no copy: aligned, and in native byte order"
            )
        values = [binding.values.get(name) for name in self._kernel.parameters]
        self._bind(binding.arguments, values, binding.device_of_tensors)
        self._binding = binding
        self._kernel._native.warn(4)

    def _run(self, /, stream: int | None = None, **changes: Any) -> Any:
        """Takes the runs that the extension does not."""
        if not isinstance(stream, (int, type(None))):
            kind = type(stream).__name__
            raise UsageError(f"pass a prepared call a stream's handle, or a {kind} by its name")
        if changes or not self._binding:
            if self._was_named:
                self.wait()  # The old arrays could otherwise be reused while they are read.
            kept = zip(self._kernel.parameters, self._values)
            values = {name: value for name, value in kept if value is not None}
            self._adopt(Binding(self._kernel, self._kernel._name_values((), values | changes)))
        binding = self._binding
        binding.before_run()
        chosen = binding.framework.stream() if stream is None else stream
        binding.follow_other_libraries(chosen)
        self._launch(chosen, stream is not None)
        if binding.must_wait:
            self.wait()
        return binding.result
