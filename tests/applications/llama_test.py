"""examples/llama trains to the same losses with the formulas as with PyTorch's own parts."""

import sys
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples/llama"))
sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
from support import REAL_GPU, require


class LlamaTest(unittest.TestCase):
    def test_the_losses_agree(self):
        torch, model, train = map(require, ("torch", "model", "train"))
        shape = model.Shape(layers=1, width=32, hidden=16, head=16, group=2, words=40, length=6)
        tokens = train.batches(shape, 2, 1).expand(12, -1, -1).to("cuda" if REAL_GPU else "cpu")

        class Unrounded(model.Plain):
            """On a GPU, PyTorch would round each token's loss to bf16, which is 1/64 apart here."""

            def cross_entropy(self, x, words, label):
                return torch.nn.functional.cross_entropy((x @ words.T).float(), label)

        wanted = list(train.train(shape, Unrounded(), tokens, None))
        self.assertLess(wanted[-1], wanted[0] - 0.05)
        formulas = model.Formulas(shape, device="gpu" if REAL_GPU else "cpu")
        for backend in (None, "aot_eager"):
            found = list(train.train(shape, formulas, tokens, backend))
            torch.testing.assert_close(found, wanted, atol=2e-3, rtol=0)


if __name__ == "__main__":
    unittest.main()
