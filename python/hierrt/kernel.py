"""The Python face of hier_kernel."""

from __future__ import annotations

import atexit
import hashlib
import html
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import library, signature
from .binding import Binding, as_number, is_jax_tracer
from .call import Call
from .errors import UsageError
from .frameworks import Framework, torch_stream
from .library import native
from .recipe import Recipe
from .signature import ARRAYS, READ, WRITTEN, Parameter, names_of

if TYPE_CHECKING:
    from . import _native
    from .derivative import Derivative


@dataclass(frozen=True)
class Statistics:
    """What a kernel has cost so far."""

    plans: int
    compilations: int
    cache_hits: int
    kernels_compiled: int = 0


class Kernel:
    """A checked program. Call it to run it; any number of threads may.

    It owns its relatives: the kernels made from it for other types, ranks or gradients.
    """

    _digest: str
    _outputs: list[str]

    def __init__(
        self,
        compiled: _native.Kernel,
        recipe: Recipe,
        backward: Kernel | None = None,
        derivation: str = "",
    ) -> None:
        """With a `derivation`, it is a forward or backward kernel of what `recipe` makes."""
        self._native, self._recipe, self._backward = compiled, recipe, backward
        # At exit another thread may still be running the kernel, and the system frees everything.
        weakref.finalize(self, _finish_and_free, compiled).atexit = False
        _alive.add(self)
        identity = repr((recipe, backward and backward._digest, derivation)).encode()
        self._digest, self._derivation = (
            hashlib.blake2b(identity, digest_size=8).hexdigest(),
            derivation,
        )
        self._relatives: dict[Hashable, Kernel] = {}
        self._derivatives: dict[Hashable, Derivative] = {}
        self._ready: list[_native.Kernel] = []  # It and its relatives, once a call has chosen each.
        self._latest = threading.local()  # Its `device`: a Framework, or a GPU of PyTorch's.
        self.name = compiled.name()
        self.parameters: Mapping[str, Parameter] = signature.read(compiled, recipe.definitions)
        self._inputs = names_of(self.parameters, *READ)
        self._outputs = names_of(self.parameters, "output")
        self._written = names_of(self.parameters, *WRITTEN)
        self._arrays = names_of(self.parameters, *ARRAYS)

    def __repr__(self) -> str:
        listed = ", ".join(f"{p.name}: {p.declaration}" for p in self.parameters.values())
        return f"<hierrt.Kernel {self.name}({listed})>"

    def __deepcopy__(self, memo: object = None) -> Kernel:
        """A kernel never changes, so it is its own copy, as a function is."""
        return self

    __copy__ = __deepcopy__

    def __getstate__(self) -> dict[str, Any]:
        return {"recipe": vars(self._recipe), "backward": self._backward}

    def __setstate__(self, state: dict[str, Any]) -> None:
        recipe = Recipe(**state["recipe"])
        Kernel.__init__(self, recipe.compile(), recipe, state["backward"])

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Runs the kernel, and returns its output, a tuple of several, or None.

        Outputs that are not passed are allocated. On PyTorch and CuPy arrays this only queues work
        on the current stream.
        """
        torch: Any = sys.modules.get("torch")
        has_operators = torch and hasattr(torch.library, "register_fake")  # From 2.4 on.
        if has_operators and torch.compiler.is_dynamo_compiling():
            from . import pytorch

            return pytorch.trace(self._digest, inputs, named)
        result = native.call_on_tensors(self._ready, self._latest, inputs, named)
        if result is not NotImplemented:
            return result
        values = self._name_values(inputs, named)
        if has_operators and any(isinstance(value, torch.Tensor) for value in values.values()):
            from . import pytorch

            if pytorch.takes(self, values):
                return pytorch.call(self, values)
        if "jax" in sys.modules and any(map(is_jax_tracer, values.values())):
            from . import xla

            return xla.call(self, values)
        return self._run(self._bind(values))

    @property
    def operator(self) -> Any:
        """The kernel among `torch.ops`. It takes the arrays that it reads, then any numbers."""
        from . import pytorch

        return pytorch.operator(self)

    def wait(self) -> None:
        """Waits for the current stream, and raises BoundsError if a run on it had one."""
        device = getattr(self._latest, "device", None)
        if device is not None:
            stream = device.stream() if isinstance(device, Framework) else torch_stream(device)
            for kernel in self._family():
                kernel._native.wait(stream)

    def prepare(self, /, *inputs: Any, **named: Any) -> Call:
        """Does all of a call but the launch, for a loop that reuses the same arrays."""
        return Call(self._bind(self._name_values(inputs, named)))

    def shape(self, name: str, /, **sizes: float) -> tuple[int, ...]:
        """Returns the shape that the array `name` has at these sizes."""
        return self._native.shape(_numbers(sizes), name)

    def emit(self, format: str = "cuda", /, **sizes: float | str) -> str:
        """Returns "kernel", "cuda", "header", "ptx", "schedule", "ir" or "hd". It needs no GPU."""
        format = _format_among(sizes, format)
        if format == "ptx":
            library.look_for_nvrtc()
        return self._text(library.choose("the format", format, library.EMIT_FORMATS), sizes)

    def explain(self, format: str = "text", /, **sizes: float | str) -> str:
        """Returns the mapping to the GPU and its costs, as "text", "json" or "html".

        A notebook shows the text or the HTML as a page.
        """
        format = _format_among(sizes, format)
        library.look_for_nvrtc()
        text = self._text(library.choose("the format", format, library.EXPLAIN_FORMATS), sizes)
        if format == "json":
            return text
        explanation = _Explanation(text)
        explanation.page = lambda: self._text(library.EXPLAIN_FORMATS["html"], sizes)
        return explanation

    @property
    def statistics(self) -> Statistics:
        return Statistics(*map(sum, zip(*(each._native.statistics() for each in self._family()))))

    def _text(self, format: int, sizes: Mapping[str, float | str]) -> str:
        text = self._native.emit(_numbers(sizes), format)
        self._native.warn(3)
        return text

    # ---- Calling ----

    def _name_values(self, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
        if self.name is None:
            raise UsageError("the source has several kernels; choose one with compile(kernel=...)")
        if len(inputs) > len(self._inputs):
            raise UsageError(
                f"{self.name} reads {len(self._inputs)} arrays; pass other values by name"
            )
        values = dict(zip(self._inputs, inputs))
        for name, value in named.items():
            if name in values:
                raise UsageError(f"'{name}' is passed twice")
            if name not in self.parameters:
                raise UsageError(
                    f"the kernel has no parameter '{name}'; it has {', '.join(self.parameters)}"
                )
            values[name] = value
        if missing := [name for name in self._inputs if name not in values]:
            raise UsageError(f"{self.name} needs the array '{missing[0]}'")
        return values

    def _bind(self, values: dict[str, Any]) -> Binding:
        binding = Binding(self, values)
        if not self._ready:
            self._look_for_gpu()
        if binding.kernel._native not in self._ready:
            self._ready.append(binding.kernel._native)
        return binding

    def _look_for_gpu(self) -> None:
        device = self._recipe.device
        if (
            device != "cpu"
            and not library.gpu_ready()
            and device == "auto"
            and not self._derivation
        ):
            note = f"running in the interpreter, which is slow: {native.why_no_gpu()}"
            warnings.warn(note, RuntimeWarning, stacklevel=4)

    def _run(self, binding: Binding) -> Any:
        compiled = binding.kernel._native
        binding.before_run()
        if binding.on_gpu and not binding.must_wait:
            self._latest.device = binding.framework
        compiled.run(binding.arguments, binding.stream)
        if binding.must_wait:
            compiled.wait(binding.stream)
        compiled.warn(3)
        return binding.result

    def _launch(self, values: dict[str, Any]) -> Any:
        """Runs on tensors, for an operator that PyTorch has seen already."""
        result = native.call_on_tensors(self._ready, self._latest, (), values, True)
        return self._run(self._bind(values)) if result is NotImplemented else result

    def _results(self, arrays: Mapping[str, Any]) -> Any:
        results = tuple(arrays[name] for name in self._outputs)
        return results[0] if len(results) == 1 else results or None

    # ---- Relatives ----

    def _family(self) -> list[Kernel]:
        return [
            self,
            *(kernel for each in list(self._relatives.values()) for kernel in each._family()),
        ]

    def _relative(self, key: Hashable, make: Callable[[], Kernel]) -> Kernel:
        if key not in self._relatives:
            made = make()
            made._latest = self._latest
            self._relatives.setdefault(key, made)
        return self._relatives[key]

    def _recompiled(self, key: Hashable, change: Callable[[], Recipe]) -> Kernel:
        if not key or self._derivation:
            return self
        return self._relative(
            key, lambda: Kernel((recipe := change()).compile(), recipe, self._backward)
        )

    def _typed(self, types: Mapping[str, str]) -> Kernel:
        """The kernel whose `type` names follow arrays of these types."""
        changed = signature.changed_types(self.parameters, types)
        return self._recompiled(changed, lambda: signature.with_types(self._recipe, changed))

    def _mapped(self, ranks: Mapping[str, int]) -> Kernel:
        """The kernel that runs this one at each point of the arrays' extra dimensions."""
        extra = tuple(
            (name, count)
            for name in self._inputs
            if (count := ranks.get(name, 0) - self.parameters[name].rank) > 0
        )
        return self._recompiled(
            extra, lambda: signature.mapped(self._recipe, str(self.name), self.parameters, extra)
        )

    def _adopt(self, compiled: _native.Kernel, derivation: str) -> Kernel:
        made = Kernel(compiled, self._recipe, None, self._derivation + derivation)
        return self._relative(derivation, lambda: made)


class _Explanation(str):
    page: Callable[[], str]

    def _repr_html_(self) -> str:
        """A frame keeps the page's style out of the notebook's."""
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe srcdoc="{html.escape(self.page())}" style="{style}"></iframe>'

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def _numbers(sizes: Mapping[str, float | str]) -> _native.Arguments:
    return {name: as_number(name, value) for name, value in sizes.items()}


def _format_among(sizes: dict[str, float | str], otherwise: str) -> str:
    """A kernel may have a size called `format`, so the keyword is the format only if it is text."""
    return str(sizes.pop("format")) if isinstance(sizes.get("format"), str) else otherwise


# ---- Lifetimes ----

_alive: weakref.WeakSet[Kernel] = weakref.WeakSet()
_traced: dict[str, Kernel] = {}


def find_kernel(digest: str) -> Kernel:
    """A traced graph names its kernels by their digests, so each one found is kept for good."""
    if digest not in _traced:
        found = [kernel for kernel in list(_alive) if kernel._digest == digest]
        if not found:
            raise UsageError("the graph has a kernel that this process has not compiled and called")
        _traced[digest] = found[0]
    return _traced[digest]


def _warn_of_unseen_fault(compiled: _native.Kernel) -> None:
    if fault := compiled.finish():
        note = f"a call that was never waited for gave wrong results: {fault}"
        warnings.warn(note, RuntimeWarning, stacklevel=1)


def _finish_and_free(compiled: _native.Kernel) -> None:
    try:
        _warn_of_unseen_fault(compiled)
    finally:
        compiled.free()


@atexit.register
def _finish_all() -> None:
    for kernel in list(_alive):
        _warn_of_unseen_fault(kernel._native)
