"""A GPU and the interpreter would share a wrong derivative, so this compares first and second
derivatives of random programs with central differences. SEEDS=1000 tries more programs, FIRST=17
starts further on, and DEVICE=gpu runs them there."""

import os
import sys
import unittest
from pathlib import Path

import numpy as np

os.environ["HIER_LIBRARY"] = str(
    Path(os.environ.get("HIER_BUILD", "build"), "libhierrt.so").resolve()
)
sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))

import differentiable
import hierrt

STEP = 1e-6


class Gradients(unittest.TestCase):
    def test_derivatives_agree_with_differences(self):
        first, count = int(os.environ.get("FIRST", "0")), int(os.environ.get("SEEDS", "100"))
        kinks = 0
        for seed in range(first, first + count):
            source = differentiable.generate(seed)
            with self.subTest(seed=seed):
                kernel = hierrt.compile(source, device=os.environ.get("DEVICE", "cpu"))
                exact, ahead, behind, here = map(np.asarray, kernel(step=STEP))
                difference = (ahead - behind) / (2 * STEP)
                room = 1e-5 * (1 + np.abs(difference))
                # Where the two sides disagree, the step has crossed a kink, or is too long.
                is_smooth = not (np.abs(ahead + behind - 2 * here) / STEP > 100 * room).any()
                kinks += not is_smooth
                if is_smooth:
                    error = np.abs(difference - exact)
                    self.assertTrue((error <= room).all(), f"{exact} is off by {error}\n{source}")
        self.assertLessEqual(kinks, 1 + count // 25)


if __name__ == "__main__":
    unittest.main(warnings="ignore")
