"""Each formula of the phrasebook must give what the NumPy or PyTorch expression beside it gives."""

import re
import unittest

import hierrt
import numpy as np
from support import ROOT, require

PAGE = (ROOT / "docs/phrasebook.md").read_text()
SIZES = {"M": 5, "N": 7, "K": 3, "L": 2, "C": 4, "D": 6}
SIGNATURE = re.search(r"^```\n(x: .*?)```", PAGE, re.DOTALL | re.MULTILINE)[1]


def inputs():
    random = np.random.default_rng(0)
    arrays = {}
    for name, element, dimensions in re.findall(r"(\w+): (\w+)\[(.*?)\]", SIGNATURE):
        shape = [SIZES[size] for size in dimensions.split(", ")]
        if element == "i64":
            arrays[name] = random.integers(0, SIZES["N"], shape)
        else:
            arrays[name] = random.uniform(-1, 1, shape).astype(np.float32)
    return arrays


class Phrasebook(unittest.TestCase):
    def compare(self, heading, names):
        section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
        rows = re.findall(r"^\| `(.*)` \| `(.*)` \| `(.*)` \|$", section, re.MULTILINE)
        self.assertEqual(len(rows), section.count("\n| `"))
        self.assertGreater(len(rows), 10)
        for expression, output, statement in rows:
            with self.subTest(expression):
                source = f"kernel row({SIGNATURE}) -> (Y: {output}) {{ {statement} }}"
                got = hierrt.compile(source, device="cpu")(**inputs())
                wanted = np.asarray(eval(expression, SIZES | names))
                self.assertEqual(got.shape, wanted.shape)
                np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)

    def test_numpy(self):
        self.compare("NumPy", inputs() | {"np": np})

    def test_pytorch(self):
        torch = require("torch")
        tensors = {name: torch.from_numpy(array) for name, array in inputs().items()}
        self.compare("PyTorch", tensors | {"torch": torch, "F": torch.nn.functional})


if __name__ == "__main__":
    unittest.main()
