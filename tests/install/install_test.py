"""Builds from a git clone and from the release tarball, installs, and uses the result from outside
the checkout. It tests what is committed. Nothing is optimised, which keeps it quick and only makes
the library larger."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MAKE = ["make", "-s", f"-j{os.cpu_count()}"]
SQUARE = "7 10 15 22\n"
MATMUL = """
import hierrt, sys
source = "kernel f(A: f32[N, N]) -> (C: f32[N, N]) { C[i, j] = sum[k](A[i, k] * A[k, j]) }"
print(*hierrt.compile(source, device="cpu")(A=[[1, 2], [3, 4]]).astype(int).flat)
assert hierrt.library.PATH.startswith(sys.argv[1])
"""

# Nothing of the build that is running these tests may reach the builds that they make.
INHERITED = ("MAKE", "MFLAGS", "HIER", "PYTHONPATH", "LD_", "VARIANT", "BUILD", "PREFIX", "DESTDIR")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(INHERITED)}


def run(*command, cwd, **variables):
    environment = {**ENVIRONMENT, "CFLAGS": "-O0", **{k: str(v) for k, v in variables.items()}}
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise AssertionError(f"{shlex.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return unittest.skipIf(missing, f"{' and '.join(missing)} is not installed")


@unittest.skipUnless((ROOT / ".git").exists(), "this is not a git checkout")
@needs("git")
class InstallTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.top = top = Path(folder.name)
        cls.clone = top / "clone"
        run("git", "clone", "-q", ROOT, cls.clone, cwd=top)
        run("tar", "xf", cls.clone / run(*MAKE, "dist", cwd=cls.clone).strip(), cwd=top)
        (cls.release,) = top.glob("hierc-*")

        cls.prefixes = [top / "from clone", top / "from-release"]
        run(*MAKE, "install", f"PREFIX={cls.prefixes[0]}", cwd=cls.clone)
        # The wheel is built in the same folder later, which spares compiling everything again.
        without_tools = ["BISON=false", "RE2C=false", "BUILD=build/wheel"]
        run(*MAKE, "install", f"PREFIX={cls.prefixes[1]}", *without_tools, cwd=cls.release)

    def setUp(self):
        self.work = Path(tempfile.mkdtemp(dir=self.top))
        shutil.copytree(HERE, self.work, dirs_exist_ok=True)

    def check_program(self, path, shared):
        self.assertEqual(run(path, cwd=self.work), SQUARE)
        self.assertEqual("libhierrt.so.0" in run("readelf", "-d", path, cwd=self.work), shared)

    @needs("pkg-config", "c++")
    def test_pkg_config(self):
        for prefix in self.prefixes:
            for shared in (True, False):
                query = ["pkg-config", "--cflags", "--libs", *([] if shared else ["--static"])]
                found = run(
                    *query, "hierrt", cwd=self.work, PKG_CONFIG_PATH=prefix / "lib/pkgconfig"
                )
                if not shared:
                    found = found.replace("-lhierrt", "-l:libhierrt.a")
                for compiler in (["cc", "-std=c99"], ["c++", "-x", "c++"]):
                    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
                    run(*compiler, *strict, "app.c", *shlex.split(found), cwd=self.work)
                    self.check_program("./a.out", shared)

    @needs("cmake", "c++")
    def test_cmake(self):
        for prefix in self.prefixes:
            build = self.work / prefix.name
            run("cmake", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", cwd=self.work)
            run("cmake", "--build", build, "-j", cwd=self.work)
            for program in ("c_hierrt", "cxx_hierrt", "c_static", "cxx_static"):
                self.check_program(build / program, shared=program.endswith("hierrt"))

    def test_the_command_runs(self):
        for prefix in self.prefixes:
            example = ROOT / "examples/matmul.hd"
            code = run(prefix / "bin/hierc", example, "--emit", "cuda", cwd=self.work)
            self.assertIn("__global__", code)

    def test_the_library_is_small_and_exports_only_its_own_names(self):
        library = self.prefixes[0] / "lib"
        # These installations are built without optimising, to save time. Users' are not.
        optimised = ROOT / os.environ.get("HIER_BUILD", "build") / "libhierrt.so"
        run("strip", "-o", "stripped.so", optimised, cwd=self.work)
        self.assertLess((self.work / "stripped.so").stat().st_size, 2_000_000)
        for which, name in (("-D", "libhierrt.so"), ("-g", "libhierrt.a")):
            listed = run("nm", which, "--defined-only", "-A", library / name, cwd=self.work)
            symbols = [line.split()[-1] for line in listed.splitlines()]
            self.assertIn("hier_run", symbols)
            self.assertEqual([each for each in symbols if not each.startswith("hier_")], [])

    def test_staging_and_uninstalling(self):
        stage = self.work / "stage"
        places = [f"DESTDIR={stage}", "PREFIX=/usr"]
        run(*MAKE, "install", *places, cwd=self.clone)
        self.assertTrue((stage / "usr/share/man/man1/hierc.1").exists())
        for file in [*stage.rglob("*.pc"), *stage.rglob("*.cmake")]:
            self.assertNotIn(str(stage), file.read_text())
            self.assertNotIn("rpath", file.read_text())
        (stage / "usr/lib/another.so").touch()
        run(*MAKE, "uninstall", *places, cwd=self.clone)
        self.assertEqual([p.name for p in stage.rglob("*") if not p.is_dir()], ["another.so"])

    def test_pip(self):
        pip = [sys.executable, "-m", "pip", "-q"]
        try:
            run(*pip, "download", "--retries=0", "setuptools>=70.1", cwd=self.work)
        except AssertionError:
            self.skipTest("pip cannot fetch setuptools")
        tools = {"BISON": "false", "RE2C": "false"}
        run(*pip, "wheel", "--no-deps", self.release, cwd=self.work, **tools)
        (wheel,) = self.work.glob("hierrt-*-cp39-abi3-linux_*.whl")
        for number, source in enumerate([wheel, f"git+{self.clone.as_uri()}"]):
            site = self.work / f"site{number}"
            run(*pip, "install", "--no-deps", "--target", site, source, cwd=self.work)
            printed = run(sys.executable, "-c", MATMUL, site, cwd=self.work, PYTHONPATH=site)
            self.assertEqual(printed, SQUARE)
            example = ROOT / "examples/matmul.hd"
            cuda = run(
                site / "bin/hierc", example, "--emit", "cuda", cwd=self.work, PYTHONPATH=site
            )
            self.assertIn("hd_matmul(", cuda)


if __name__ == "__main__":
    unittest.main()
