"""Builds the library, its extension and the command with make, and puts them in the package."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

PRODUCTS = ("libhierrt.so.0", "_native.abi3.so", "hierc")
# A folder of its own, so that the flags of a developer's build do not end up in a wheel.
BUILD = "build/wheel"


class BuildWithLibrary(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        make = ["make", f"-j{os.cpu_count()}", f"PYTHON_INCLUDE={sysconfig.get_path('include')}"]
        if self.editable_mode:
            subprocess.run([*make, *(f"build/{name}" for name in PRODUCTS)], check=True)
            return
        make += [f"BUILD={BUILD}", f"CFLAGS={os.environ.get('CFLAGS', '$(OPTIMISE)')}"]
        subprocess.run([*make, *(f"{BUILD}/{name}" for name in PRODUCTS)], check=True)
        for name in PRODUCTS:
            self.copy_file(f"{BUILD}/{name}", os.path.join(self.build_lib, "hierrt", name))


class PlatformDistribution(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):  # type: ignore[misc]
    """The extension keeps to Python's stable ABI."""

    def get_tag(self) -> tuple[str, str, str]:
        return "cp39", "abi3", super().get_tag()[2]


setup(
    version=re.findall(r'HIER_VERSION "(.*)"', Path("include/hierrt.h").read_text())[0],
    distclass=PlatformDistribution,
    cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": WheelForAnyPython},
)
