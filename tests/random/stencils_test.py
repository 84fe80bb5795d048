"""Steps that share a launch give the bits that they give apart. SEEDS=500 tries more programs."""

import os
import sys
import unittest
from dataclasses import replace
from itertools import islice
from pathlib import Path

os.environ["HIER_LIBRARY"] = str(
    Path(os.environ.get("HIER_BUILD", "build"), "libhierrt.so").resolve()
)
sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))

import numpy as np
import trial
from programs import generate_kernel

HAS_DEVICE = os.environ.get("HIER_TEST_DEVICE", "none") != "none"


class Stencils(unittest.TestCase):
    def results(self, case):
        kernel = trial.compile_case(case, device="gpu")
        copies = {array.name: array.data.copy() for array in case.arrays}
        self.assertTrue(*trial.run(case, kernel, trial.arguments(case, {}, copies)))
        return copies

    def fused_cases(self):
        """Loops over floats that the compiler fuses by itself."""
        for seed in range(10_000):
            case = replace(
                generate_kernel(seed, 4000, "stencil_loop"), schedule="", switched_off=""
            )
            if case.arrays[0].kind == "float" and not case.must_fault:
                kernel = trial.compile_case(case, device="gpu")
                if "skeleton(stencil)" in kernel.emit("schedule", **case.passed):
                    yield seed, case

    @unittest.skipUnless(HAS_DEVICE, "there is no GPU, real or emulated")
    def test_fusing_steps_changes_no_bit(self):
        cases = list(islice(self.fused_cases(), int(os.environ.get("SEEDS", "4"))))
        self.assertTrue(cases)
        for seed, case in cases:
            with self.subTest(seed=seed, source=case.source):
                apart = self.results(replace(case, switched_off="fusion"))
                for name, fused in self.results(case).items():
                    np.testing.assert_array_equal(fused, apart[name], name)


if __name__ == "__main__":
    unittest.main(warnings="ignore")
