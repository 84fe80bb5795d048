"""Every example and benchmark program must build cleanly with the real NVRTC on each generation of
GPU, and the schedule that it gets must reproduce its code."""

import re
import shlex
from functools import cache, partial
from pathlib import Path

from .core import Failure, Skip, Test, run, unexpected

ARCHS = ("sm_75", "sm_80", "sm_90", "sm_120")
# Its kernels would take NVRTC minutes. It is tested as the field is, and by its own program.
TRAINING = Path("examples/gpt2/train.hd")


def sizes_of(path):
    sizes = re.search(r"^# sizes:(.*)", path.read_text(), re.MULTILINE)
    return shlex.split(re.sub(r"--in \S+", "", sizes[1])) if sizes else []


def programs(*folders):
    for path in sorted(path for folder in folders for path in Path(folder).rglob("*.hd")):
        yield path, sizes_of(path)


def lacks_hardware(machine, path, options, arch):
    """A program whose own schedule names a unit must be refused, by the GPUs before that unit."""
    if "--schedule" not in options:
        return False
    words = [machine.build / "hierc", path, *options, "--arch", arch, "--emit", "schedule"]
    done = run(*words, status=None)
    needed = re.search(r"honoured: .* need --arch sm_(\d+)", done.stderr)
    if needed and int(needed[1]) <= int(arch.removeprefix("sm_")):
        raise unexpected(done, "a refusal of a unit that the GPU has")
    return bool(needed)


@cache
def why_no_nvrtc(hierc):
    done = run(hierc, "examples/matmul.hd", "--emit", "ptx", status=None)
    return done.stderr.strip() if done.returncode and "install" in done.stderr else None


def check_build(machine, path, options, arch):
    hierc, folder = machine.build / "hierc", machine.new_folder()
    if reason := why_no_nvrtc(hierc):
        raise Skip(reason)
    if lacks_hardware(machine, path, options, arch):
        return
    words = [hierc, path, *options, "--arch", arch, "--emit", "cubin", "-o", folder / "cubin"]
    done = run(*words, status=None, environment={"HIER_CACHE_DIR": str(folder / "cache")})
    too_old = re.search(r"NVRTC 12\.[0-7] cannot compile for sm_120", done.stderr)
    if done.returncode:
        raise Skip(too_old[0]) if too_old else unexpected(done, f"exit status {done.returncode}")
    # The disk cache keeps ptxas's report beside the binary.
    kept = b"".join(file.read_bytes() for file in folder.glob("cache/**/*") if file.is_file())
    if b"ptxas info" not in kept:
        raise Failure("ptxas's report is not in the cache")
    if serialized := re.search(rb"\(C75\d\d\).*", kept):
        raise Failure(serialized[0].decode())


def check_round_trip(machine, path, options, arch, hierc=None):
    if lacks_hardware(machine, path, options, arch):
        return
    words = [hierc or machine.hierc, path, *options, "--arch", arch]
    schedule = machine.new_folder() / "chosen.hd"
    run(*words, "--emit", "schedule", "-o", schedule)
    chosen = run(*words, "--emit", "cuda").stdout
    again = run(*words, "--emit", "cuda", "--schedule", schedule)
    if "line is ignored" in again.stderr:
        raise Failure(again.stderr)
    if again.stdout != chosen:
        raise Failure(f"other CUDA comes of its own schedule:\n{schedule.read_text()}")


def for_each(check, what, machine):
    for path, options in programs("examples", "bench/programs"):
        for arch in ARCHS if path != TRAINING else ():
            yield Test(f"{path} ({what}, {arch})", partial(check, machine, path, options, arch))


builds = partial(for_each, check_build, "NVRTC")


def round_trips(machine):
    yield from for_each(check_round_trip, "schedule", machine)
    # The field is large, so it gets one GPU, and the build without sanitizers.
    for path, options in [*programs("bench/field"), (TRAINING, sizes_of(TRAINING))]:
        check = partial(check_round_trip, machine, path, options, "sm_90", machine.build / "hierc")
        yield Test(f"{path} (schedule, sm_90)", check)
