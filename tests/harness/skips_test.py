"""In CI, a test that is skipped for anything but a missing GPU must fail the run."""

import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from harness.core import ROOT, run
from harness.programs import run_program

CASES = """
import unittest
class Test(unittest.TestCase):
    def test_passes(self): pass
    def test_gpu(self): self.skipTest("there is no real GPU")
    def test_other(self):
        with self.subTest():
            self.skipTest(%r)
unittest.main()
"""


class SkipsTest(unittest.TestCase):
    def failures(self, script, *words):
        return run_program(sys.executable, "-c", script, *words).without_excuses().failed

    def test_skips_within_a_unittest_file(self):
        self.assertEqual(self.failures(CASES % "there is no real GPU with the memory", "-v"), 0)
        self.assertEqual(self.failures(CASES % "torch is not installed", "-v"), 1)
        self.assertEqual(self.failures(CASES % "there is no GPU, real or emulated", "-v"), 1)
        self.assertEqual(self.failures(CASES % "", "-v"), 1)

    def test_skips_within_a_cmocka_program(self):
        said = "print('SKIP: %s\\n[  SKIPPED ] tests: 1 test(s), listed below:')"
        self.assertEqual(self.failures(said % "there is no real GPU"), 0)
        self.assertEqual(self.failures(said % "a header is not installed"), 1)

    def test_a_skip_needs_a_reason(self):
        self.assertEqual(self.failures("print('3 passed, 0 failed, 2 skipped')"), 2)

    def test_the_run_fails_only_in_ci(self):
        with tempfile.TemporaryDirectory() as nothing_built:
            words = [sys.executable, ROOT / "tests/run.py", "--build", nothing_built]
            words += ["--device", "none", "--suites", "runtime", "guest"]
            run(*words, environment={"CI": ""})
            done = run(*words, status=1, environment={"CI": "true"})
        self.assertIn("only a missing GPU may skip", done.stdout)


if __name__ == "__main__":
    unittest.main()
