"""examples/gpt2 against a NumPy GPT-2 that has no cache, on small seeded weights.

With GPT2_FOLDER naming a copy of openai-community/gpt2, the published weights are tested too.
"""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

sys.path.insert(0, "bench")
from gpt2_weights import FULL, read_model, write_random_model

PROGRAM = Path(os.environ.get("HIER_BUILD", "build"), "examples/gpt2")
SMALL = {"vocab_size": 101, "n_positions": 16, "n_embd": 32, "n_head": 2, "n_layer": 2}


def all_logits(config, weights, tokens):
    def linear(x, name):
        return x @ weights[f"{name}.weight"].astype("f8") + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + config["layer_norm_epsilon"])
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    n = len(tokens)
    x = weights["wte.weight"][tokens].astype("f8") + weights["wpe.weight"][:n]
    for layer in (f"h.{i}" for i in range(config["n_layer"])):
        mixed = linear(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        q, k, v = mixed.reshape(n, 3, config["n_head"], -1).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(n), q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[2]), -np.inf)
        p = np.exp(scores - scores.max(2, keepdims=True))
        x += linear(np.hstack(p / p.sum(2, keepdims=True) @ v), f"{layer}.attn.c_proj")
        h = linear(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
        h *= 0.5 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x += linear(h, f"{layer}.mlp.c_proj")
    return norm(x, "ln_f") @ weights["wte.weight"].astype("f8").T


def gpt2(*arguments, **variables):
    command, environment = [PROGRAM, *map(str, arguments)], {**os.environ, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@unittest.skipUnless(PROGRAM.exists(), "the GPT-2 example is not built: it needs cJSON")
class Gpt2Test(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def check(self, model, prompt, count, **variables):
        done = gpt2("--logits", self.folder / "logits", model, count, *prompt, **variables)
        self.assertEqual(done.returncode, 0, done.stderr)
        made = [int(token) for token in done.stdout.split()]
        self.assertEqual(len(made), count)
        # If each token is the best after those before it, the whole is the greedy continuation.
        expected = all_logits(*read_model(model), prompt + made[:-1])[-count:]
        self.assertEqual(made, expected.argmax(1).tolist())
        logits = np.fromfile(self.folder / "logits", "f4")
        np.testing.assert_allclose(logits, expected[-1], rtol=1e-4, atol=1e-4)

    def test_in_the_interpreter_to_the_end_of_the_context(self):
        write_random_model(self.folder, SMALL, prefix="transformer.")
        self.check(self.folder, [5, 0, 100], 13, HIER_CUDA_DRIVER="/absent")

    @unittest.skipIf(
        os.environ.get("HIER_TEST_DEVICE") == "none", "there is no GPU, real or emulated"
    )
    def test_on_the_gpu(self):
        write_random_model(self.folder, SMALL)
        self.check(self.folder, [5, 0, 100, 7, 7], 3)

    @unittest.skipUnless(os.environ.get("HIER_TEST_DEVICE") == "gpu", "there is no real GPU")
    def test_at_full_size_the_gpu_matches_the_interpreter(self):
        write_random_model(self.folder, FULL, spread=0.05)
        on_gpu = gpt2("--logits", self.folder / "gpu", self.folder, 2, 464, 3139)
        on_cpu = gpt2(
            "--logits", self.folder / "cpu", self.folder, 2, 464, 3139, HIER_CUDA_DRIVER="/absent"
        )
        self.assertNotIn("interpreter", on_gpu.stderr)
        self.assertEqual((on_gpu.returncode, on_gpu.stdout), (0, on_cpu.stdout), on_gpu.stderr)
        logits = [np.fromfile(self.folder / name, "f4") for name in ("gpu", "cpu")]
        np.testing.assert_allclose(*logits, rtol=1e-4, atol=1e-4)

    @unittest.skipIf(
        os.environ.get("HIER_TEST_DEVICE") == "emulated", "there is no real GPU for a full model"
    )
    @unittest.skipUnless("GPT2_FOLDER" in os.environ, "GPT2_FOLDER is not set")
    def test_the_published_weights(self):
        # "The capital of France is"
        self.check(Path(os.environ["GPT2_FOLDER"]), [464, 3139, 286, 4881, 318], 8)

    def test_bad_input_is_explained(self):
        def refuses(words, *arguments):
            done = gpt2(*arguments)
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertIn(words, done.stderr)

        refuses("config.json: No such file", self.folder, 1, 0)
        write_random_model(self.folder, SMALL)
        refuses("usage", self.folder, 1)
        refuses("a token must be from 0 to 100", self.folder, 1, 101)
        refuses("COUNT must be from 1 to 15", self.folder, 16, 0)
        weights = self.folder / "model.safetensors"
        weights.write_bytes(weights.read_bytes()[:-1])
        refuses("cut short", self.folder, 1, 0)
        weights.write_text("version 1 of a pointer to a large file")
        refuses("not a safetensors file", self.folder, 1, 0)


if __name__ == "__main__":
    unittest.main()
