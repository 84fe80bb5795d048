"""Shows how far long work has come, if standard error is a terminal."""

from __future__ import annotations

import sys
import threading
import time

_QUIET_SECONDS = 1.0
_this_thread = threading.local()


def show(activity: str | None = None, fraction: float = 1) -> None:
    """The library calls this now and then, and with no arguments when the work has ended."""
    began = getattr(_this_thread, "began", None) or time.monotonic()
    _this_thread.began = began if activity else None
    if time.monotonic() - began > _QUIET_SECONDS and sys.stderr and sys.stderr.isatty():
        line = f"hierrt: {activity}, {fraction:.0%}" if activity else ""
        print(f"\r{line}\033[K", end="", file=sys.stderr, flush=True)
