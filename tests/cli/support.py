"""Runs hierc in a scratch folder, as a user would."""

import json
import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

HIERC = [
    str(Path(word).resolve()) if os.sep in word and "=" not in word else word
    for word in shlex.split(os.environ.get("HIERC", "build/hierc"))
]
DEVICE = os.environ.get("HIER_TEST_DEVICE", "none")
NO_GPU = {"HIER_CUDA_DRIVER": "/nonexistent/libcuda.so.1"}

MATMUL = """
kernel matmul(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N]) {
  C[i, j] = sum[k](A[i, k] * B[k, j])
}
"""


class HiercTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.source(MATMUL)

    def source(self, text):
        (self.folder / "k.hd").write_text(text)

    def save(self, **arrays):
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array)

    def load(self, name):
        return np.load(self.folder / f"{name}.npy")

    def hierc(self, line, status=0, says=(), env=None, **options):
        """Runs it, and requires an exit status and some words on standard error."""
        done = subprocess.run(
            [*HIERC, *shlex.split(line)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
            **options,
        )
        self.assertEqual(done.returncode, status, f"{line}\n{done.stdout}{done.stderr}")
        for words in [says] if isinstance(says, str) else says:
            self.assertIn(words, done.stderr)
        return done

    def json(self, line, **options):
        return json.loads(self.hierc(f"{line} --json", **options).stdout)
