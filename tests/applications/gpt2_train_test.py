"""examples/gpt2 trains a tiny model as PyTorch does, and saves it whole or not at all."""

import importlib.util
import os
import resource
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
from gpt2_test import PROGRAM, SMALL, gpt2, read_model, write_random_model

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
TRAINER = PROGRAM.with_name("gpt2_train")
# The emulated device would take a minute to build a step's kernels.
DEVICE = {} if os.environ.get("HIER_TEST_DEVICE") == "gpu" else {"HIER_CUDA_DRIVER": "/absent"}


def fill_the_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))


@unittest.skipUnless(TRAINER.exists(), "the GPT-2 example is not built: it needs cJSON")
@mock.patch.dict(os.environ, DEVICE)
class TrainingTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "PyTorch is not installed")
    def test_it_learns_as_pytorch_does_and_the_decoder_loads_the_result(self):
        import gpt2_train

        sizes = "--steps 6 --batch 2 --length 6 --width 8 --heads 2 --layers 2 --words 11"
        # On a GPU, PyTorch rounds the log-probabilities to bf16, and so is a rougher reference.
        peer_options = "--eager --peer-device cpu"
        options = gpt2_train.parse_options(f"{sizes} --rate 0.02 {peer_options}".split())
        example, peer, tokens = gpt2_train.prepare(self.folder, options)
        _, before = read_model(self.folder)
        ours, theirs = example.train(tokens), peer.train(tokens)
        self.assertLess(ours.losses[-1], 0.95 * ours.losses[0])
        self.assertLess(gpt2_train.largest_gap(ours, theirs), 0.01)

        _, saved = read_model(self.folder)
        self.assertEqual(saved.keys(), before.keys())
        for name, weight in peer.weights.items():
            expected = (weight.t() if name.startswith("h.") else weight).detach().cpu().numpy()
            gap, change = saved[name] - expected, expected - before[name]
            if name.endswith(
                "c_attn.bias"
            ):  # The keys' has no slope, so it follows rounding errors.
                gap, change = gap.reshape(3, -1)[::2], change.reshape(3, -1)[::2]
            self.assertLess(np.linalg.norm(gap), 0.2 * np.linalg.norm(change), name)
        decoded = gpt2(self.folder, 2, 1, 2)
        self.assertEqual((decoded.returncode, len(decoded.stdout.split())), (0, 2), decoded.stderr)

    def test_a_failure_is_explained_and_leaves_the_model_as_it_was(self):
        def refuses(words, tokens, *arguments, into=self.folder, **more):
            command = [TRAINER, self.folder, into, *map(str, arguments)]
            tokens = np.array(tokens, "<u2").tobytes()
            done = subprocess.run(command, input=tokens, capture_output=True, check=False, **more)
            self.assertEqual(done.returncode, 1)
            self.assertIn(words, done.stderr.decode())
            self.assertEqual({path: path.read_bytes() for path in self.folder.iterdir()}, files)

        write_random_model(self.folder, {**SMALL, "n_embd": 16})
        files = {path: path.read_bytes() for path in self.folder.iterdir()}
        refuses("usage", [], 1, 2)
        refuses("LENGTH must be from 1 to 16", [], 1, 17, 0.1)
        refuses("RATE must be", [], 1, 2, "fast")
        refuses("Not a directory", [], 1, 2, 0.1, into=self.folder / "config.json")
        refuses("under 3 tokens", [1, 2], 1, 2, 0.1)
        refuses("no token 101", [1, 2, 101], 1, 2, 0.1)
        refuses("could not be saved", [1, 2, 3], 1, 2, 0.1, preexec_fn=fill_the_disk)
        write_random_model(self.folder, {**SMALL, "n_embd": 16}, spread=np.inf)
        files = {path: path.read_bytes() for path in self.folder.iterdir()}
        refuses("nothing is saved", [1, 2, 3], 1, 2, 0.1)


if __name__ == "__main__":
    unittest.main()
