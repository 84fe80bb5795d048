"""Lets Ctrl-C stop long work in the library.

Python would raise KeyboardInterrupt inside the progress callback, where it cannot leave through C.
So for the length of the work an interrupt is only noted, and the callback asks the library to stop.
"""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator

from .library import Progress

_this_thread = threading.local()


def _is_interrupted() -> bool:
    return getattr(_this_thread, "is_interrupted", False)


def _note(*_: object) -> None:
    _this_thread.is_interrupted = True


progress = Progress(lambda *_: not _is_interrupted())


@contextlib.contextmanager
def deferred(*, raises: bool = True) -> Iterator[None]:
    """Raises an interrupt when the block ends, or else drops it."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        was_interrupted, _this_thread.is_interrupted = _is_interrupted(), False
        if was_interrupted and raises:
            raise KeyboardInterrupt from None
