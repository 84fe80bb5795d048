"""A quick run of random programs and schedules. run.py makes longer ones."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

HAS_DEVICE = os.environ.get("HIER_TEST_DEVICE", "none") != "none"


class RandomPrograms(unittest.TestCase):
    def check(self, *options):
        command = [sys.executable, Path(__file__).with_name("run.py"), "--jobs", "1", *options]
        library = Path(os.environ.get("HIER_BUILD", "build"), "libhierrt.so").resolve()
        environment = {**os.environ, "HIER_LIBRARY": str(library)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_every_program_is_valid(self):
        self.check("--action", "interpret", "--count", "300", "--budget", "2000")

    def test_every_program_compiles_and_takes_back_its_schedule(self):
        for seed, arch in enumerate(("sm_75", "sm_80", "sm_90", "sm_120")):
            self.check(
                "--action", "emit", "--arch", arch, "--seed", str(100 * seed), "--count", "100"
            )

    @unittest.skipUnless(HAS_DEVICE, "there is no GPU, real or emulated")
    def test_generated_code_matches_the_interpreter(self):
        self.check("--count", "24")

    @unittest.skipUnless(HAS_DEVICE, "there is no GPU, real or emulated")
    def test_a_schedule_changes_no_result(self):
        self.check("--count", "16", "--seed", "1000", "--schedules")


if __name__ == "__main__":
    unittest.main()
