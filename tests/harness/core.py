"""What the suites share: tests and their outcomes, and how commands reach a device."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable, NamedTuple, Optional

ROOT = Path(__file__).resolve().parents[2]
EMULATOR = ROOT / "tests/emulator/run"
TIME_LIMIT_SECONDS = 300
LINES_SHOWN = 30
NO_REAL_GPU = "there is no real GPU"


class Failure(Exception):
    pass


class Skip(Exception):
    pass


class Tally(NamedTuple):
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    message: str = ""  # what failed
    reasons: tuple[str, ...] = ()  # one for each skipped test that gave one

    def without_excuses(self):
        """Makes failures of the skips, except those for lack of a real GPU."""
        others = [reason for reason in self.reasons if not reason.startswith(NO_REAL_GPU)]
        others += ["it gave no reason"] * (self.skipped - len(self.reasons))
        if not others:
            return self
        why = "; ".join(dict.fromkeys(others))
        return Tally(
            self.passed,
            self.failed + len(others),
            self.skipped - len(others),
            f"only a missing GPU may skip a test in CI, but {why}",
        )


class Test(NamedTuple):
    """`run` raises Failure or Skip. It returns a tally unless it is exactly one test."""

    name: str
    run: Callable[[], Optional[Tally]]
    runs_alone: bool = False


def run(*words, status=0, environment=None):
    """Runs a command, which must end with `status` unless that is None."""
    words = [str(word) for word in words]
    try:
        done = subprocess.run(
            words,
            capture_output=True,
            stdin=subprocess.DEVNULL,
            text=True,
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
            env={**os.environ, **(environment or {})},
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"no answer in {TIME_LIMIT_SECONDS} s from {shlex.join(words)}") from None
    if status is not None and done.returncode != status:
        raise unexpected(done, f"exit status {done.returncode}")
    return done


def unexpected(done, what):
    said = (done.stderr or done.stdout).splitlines()[:LINES_SHOWN]
    return Failure("\n".join([f"{what} from {shlex.join(done.args)}", *said]))


class Machine:
    """The builds and the device under test, and a folder that lasts for the run."""

    def __init__(self, options):
        self.device = options.device
        self.why_no_device = options.why_no_device
        self.ways = options.ways.split(",")
        self.build = options.build
        self.checked_build = options.checked_build or options.build
        self.thread_build = options.thread_build
        self.hierc = self.checked_build / "hierc"
        self._scratch = tempfile.TemporaryDirectory(prefix="hierc-tests-")
        sys.path.insert(0, str(ROOT / "python"))
        os.environ["HIER_LIBRARY"] = str((self.build / "libhierrt.so").resolve())
        os.environ["HIER_CACHE_DIR"] = "off"
        os.environ["ASAN_OPTIONS"] = "exitcode=99"
        os.environ["UBSAN_OPTIONS"] = "exitcode=99:print_stacktrace=1"
        if options.checked_build:
            # The real driver maps memory where AddressSanitizer would forbid it.
            os.environ["ASAN_OPTIONS"] += ":detect_leaks=1:protect_shadow_gap=0"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._scratch.cleanup()

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self._scratch.name))

    def require_device(self):
        if self.device == "none":
            raise Skip(self.why_no_device)

    def on_device(self, *emulator_options):
        """The words to put before a command that may use the device."""
        return [EMULATOR, *emulator_options] if self.device == "emulated" else []

    def nvcc(self):
        self.require_device()
        return ROOT / "build/emulator/nvcc" if self.device == "emulated" else find_tool("nvcc")


def find_tool(name):
    """Finds one of the CUDA Toolkit's programs."""
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    found = shutil.which(name) or shutil.which(name, path=f"{home}/bin")
    if not found:
        raise Skip(f"{name} is not installed")
    return found
