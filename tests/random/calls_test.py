"""A GPU and the interpreter would share a call that is expanded wrongly, so this compares a mapped
call with its callee run alone. SEEDS=5000 tries more programs."""

import os
import sys
import unittest
from pathlib import Path

import numpy as np

os.environ["HIER_LIBRARY"] = str(
    Path(os.environ.get("HIER_BUILD", "build"), "libhierrt.so").resolve()
)
sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))

import calls
import trial
from programs import generate_kernel


class Calls(unittest.TestCase):
    def results(self, case, arrays):
        kernel = trial.compile_case(case, device="cpu")
        copies = {name: data.copy() for name, data in arrays.items()}
        self.assertTrue(*trial.run(case, kernel, trial.arguments(case, {}, copies)))
        return copies

    def test_a_mapped_call_is_its_callee_at_each_point(self):
        for seed in range(int(os.environ.get("SEEDS", "200"))):
            callee = generate_kernel(seed, 500)
            mapping = calls.map_over(callee, seed)
            given = {array.name: array.data for array in mapping.case.arrays}
            with self.subTest(seed=seed, source=mapping.case.source):
                together = self.results(mapping.case, given)
                for point in range(0 if callee.must_fault else mapping.count):
                    own = {name: mapping.at(point, name, data) for name, data in given.items()}
                    for name, alone in self.results(callee, own).items():
                        np.testing.assert_array_equal(
                            mapping.at(point, name, together[name]), alone, name
                        )


if __name__ == "__main__":
    unittest.main(warnings="ignore")
