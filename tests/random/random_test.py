"""A quick run of random programs and schedules. run.py makes longer ones."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from layouts import LAYOUTS, Buffer
from programs import generate
from saved import load, save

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

    def test_every_path_of_a_product_is_taken(self):
        self.check("--action", "emit", "--arch", "sm_90", "--paths", "--count", "1")

    @unittest.skipUnless(HAS_DEVICE, "there is no GPU, real or emulated")
    def test_generated_code_matches_the_interpreter(self):
        self.check("--count", "24")

    @unittest.skipUnless(HAS_DEVICE, "there is no GPU, real or emulated")
    def test_a_schedule_changes_no_result(self):
        self.check("--count", "16", "--seed", "1000", "--schedules")

    @unittest.skipUnless(HAS_DEVICE, "there is no GPU, real or emulated")
    def test_a_loop_runs_in_one_kernel(self):
        self.check("--count", "6", "--step", "resident_loop", "--budget", "2000")

    @unittest.skipUnless(HAS_DEVICE, "there is no GPU, real or emulated")
    def test_a_product_keeps_within_its_rows(self):
        self.check("--count", "3", "--step", "ragged_layer")


class Tools(unittest.TestCase):
    def test_only_an_outputs_own_elements_may_change(self):
        for layout in LAYOUTS:
            for shape in ((), (0, 3), (5,), (2, 3, 5)):
                data = np.arange(np.prod(shape), dtype="u2").reshape(shape)
                buffer = Buffer(data, layout)
                np.testing.assert_array_equal(buffer.view, data)
                self.assertEqual(self.writable_bytes(buffer, is_output=True), data.nbytes)
                self.assertEqual(self.writable_bytes(buffer, is_output=False), 0)

    def writable_bytes(self, buffer, is_output):
        flipped = buffer.memory ^ np.eye(buffer.memory.size, dtype="u1")
        return sum(not buffer.damage(after, is_output) for after in flipped)

    def test_a_saved_case_is_the_same_case(self):
        for seed in range(40):
            case = generate(seed, 500)
            with tempfile.TemporaryDirectory() as folder:
                save(case, Path(folder))
                self.assertEqual(self.contents(load(Path(folder))), self.contents(case))

    def contents(self, case):
        arrays = [
            (a.name, a.role, a.type, a.data.shape, a.role == "output" or a.data.tobytes())
            for a in case.arrays
        ]
        return {**vars(case), "arrays": arrays}


if __name__ == "__main__":
    unittest.main()
