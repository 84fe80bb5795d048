"""The `hierc` that pip installs: it starts the program that the package carries."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from . import library


def main() -> NoReturn:
    # The program then finds an NVRTC that came with PyTorch or JAX, after any that the user names.
    folders = [os.environ.get("LD_LIBRARY_PATH"), *(str(p.parent) for p in library.wheels_nvrtc())]
    environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program inherits that.
    os.execve(library.find("hierc"), sys.argv, environment)
