"""The extension in python/native. Strings for the library are bytes, and streams are handles."""

from collections.abc import Callable, Sequence
from typing import Any

from typing_extensions import TypeAlias

class View:
    """Where an array lies."""

    type: int  # A hier_type, or 0 if there is none such.
    rank: int
    flags: int  # DLPack's.

Arguments: TypeAlias = dict[str, View | float]

class Kernel:
    def name(self) -> str | None: ...
    def parameters(self) -> tuple[tuple[str, int, int, int, str, int, str | None, str | None], ...]:
        """Each has the members of hier_parameter, in the order of hierrt.Parameter."""
    def imports(self) -> list[bytes]: ...
    def differentiate(
        self, inputs: tuple[bytes, ...], typical: Arguments, /
    ) -> tuple[Kernel, Kernel]: ...
    def statistics(self) -> tuple[int, int, int, int]: ...
    def warn(self, stacklevel: int, /) -> None:
        """Issues the warnings that are new. Planning for further sizes can add some."""
    def shape(self, known: Arguments, array: str, /) -> tuple[int, ...]: ...
    def size(self, known: Arguments, size: str, /) -> int: ...
    def emit(self, known: Arguments, format: int, /) -> str: ...
    def run(self, arguments: Arguments, stream: int, /) -> None: ...
    def wait(self, stream: int, /) -> None: ...
    def finish(self) -> str | None:
        """Waits for every run, and returns the message of a fault that no wait has raised."""
    def free(self) -> None: ...

class Call:
    _values: list[Any]  # By parameter.
    _binding: Any  # None once it is out of date.
    _was_named: bool  # Whether the latest run was given its stream.
    def __init__(self, kernel: Kernel, owner: object, /) -> None: ...
    def __call__(self, /, stream: int | None = None, **changes: Any) -> Any: ...
    def _bind(self, arguments: Arguments, values: list[Any], device: tuple[int, int], /) -> None:
        """Prepares or updates. `device` is DLPack's for the tensors, or zeros for other arrays."""
    def _launch(self, stream: int, is_named: bool, /) -> None: ...
    def _wait(self, stream: int | None, /) -> None:
        """None stands for the latest run's."""

def load(path: bytes, exceptions: Sequence[type], show_progress: Callable[..., None], /) -> str:
    """Opens libhierrt, and returns its version."""

def open_library(path: bytes, /) -> bool: ...
def why_no_gpu() -> str | None: ...
def gpu_count() -> int: ...
def compile(source: bytes, **options: Any) -> Kernel: ...
def trial(
    kind: int, kernel: Kernel, arguments: Arguments, seconds: float, /
) -> tuple[bool, str, str, float, bool]:
    """Checks, times or tunes, for a kind of 0, 1 or 2."""

def view_of_numpy(array_struct: object, type: int, is_on_gpu: bool = False, /) -> View: ...
def view_of_capsule(capsule: object, /) -> View: ...
def enable_tensors(*parts_of_torch: object) -> None: ...
def call_on_tensors(
    kernels: list[Kernel],
    latest: object,
    inputs: tuple[Any, ...],
    named: dict[str, Any],
    is_seen: bool = ...,
    /,
) -> Any:
    """Runs the kernel that suits the tensors and sets `latest.device`, or gives NotImplemented.

    It gives that within a tracer or autocast too, unless `is_seen` says that they saw the call.
    """

def register_with_xla(number: int, kernel: Kernel, numbers: Arguments, /) -> None: ...
def xla_handler(is_for_gpu: bool, /) -> object: ...
