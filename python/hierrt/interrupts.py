"""Lets Ctrl-C, or any signal handler that raises, stop long work in the library.

Python would run the handler inside the progress callback, where an exception cannot leave through
C. So for the length of the work it is only noted, and the callback asks the library to stop.
"""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .library import Progress

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
_this_thread = threading.local()


def _note_exception(handler: Callable[..., Any], *arguments: object) -> None:
    try:
        handler(*arguments)
    except BaseException as exception:
        _this_thread.exception = exception


progress = Progress(lambda *_: getattr(_this_thread, "exception", None) is None)


@contextlib.contextmanager
def deferred(*, drops_ctrl_c: bool = False) -> Iterator[None]:
    """Raises what a handler raised when the block ends."""
    is_main = threading.current_thread() is threading.main_thread()
    found = {number: signal.getsignal(number) for number in _SIGNALS if is_main}
    handlers = {number: handler for number, handler in found.items() if callable(handler)}
    for number, handler in handlers.items():
        signal.signal(number, partial(_note_exception, handler))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        exception, _this_thread.exception = getattr(_this_thread, "exception", None), None
        if exception and not (drops_ctrl_c and isinstance(exception, KeyboardInterrupt)):
            raise exception from None
