"""Builds libhierrt with make, and puts it inside the Python package."""

import os
import re
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

LIBRARY = "libhierrt.so.0"
# A folder of its own, so that the flags of a developer's build do not end up in a wheel.
BUILD = "build/wheel"


class BuildWithLibrary(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        flags = os.environ.get("CFLAGS", "$(OPTIMISE)")
        make = ["make", f"-j{os.cpu_count()}", f"BUILD={BUILD}", f"CFLAGS={flags}"]
        if self.editable_mode:
            subprocess.run([*make[:2], f"build/{LIBRARY}"], check=True)
            return
        subprocess.run([*make, f"{BUILD}/{LIBRARY}"], check=True)
        self.copy_file(f"{BUILD}/{LIBRARY}", os.path.join(self.build_lib, "hierrt", LIBRARY))


class PlatformDistribution(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):  # type: ignore[misc]
    """The library is loaded with ctypes, so the wheel depends on the platform alone."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=re.findall(r'HIER_VERSION "(.*)"', Path("include/hierrt.h").read_text())[0],
    distclass=PlatformDistribution,
    cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": WheelForAnyPython},
)
