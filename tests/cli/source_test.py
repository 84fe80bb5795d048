"""What `--emit hd` prints must compile, and give the same bits as the program that it came from."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1]))

from harness import directives

HIERC = Path(os.environ.get("HIER_BUILD", "build"), "hierc")
# The other folders test the planner, with programs that these have the forms of.
FOLDERS = ["basics", "calls", "declarations", "expressions", "gradients", "loops", "numerics"]
FOLDERS += ["ranges", "sort", "statements", "text", "types"]
MOST_ELEMENTS = 3000


def option(words, name):
    return words[words.index(name) :][:2] if name in words else []


class Source(unittest.TestCase):
    def hierc(self, *words):
        done = subprocess.run([HIERC, *words], capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def compare(self, path, options, inputs, folder):
        run = ["--run", "--device", "cpu"]
        for name, array in inputs.items():
            np.save(folder / f"{name}.npy", array)
            run += ["--in", f"{name}={folder / name}.npy"]
        source = self.hierc(path, *options, "--emit", "hd")
        (folder / "emitted.hd").write_text(source, encoding="utf-8")
        again = option(options, "--kernel")
        for name, value in re.findall(r"^# (\w+) is fixed at (\d+)$", source, re.MULTILINE):
            again += ["-D", f"{name}={value}"]
        emitted = self.hierc(folder / "emitted.hd", *again, *run)
        self.assertEqual(emitted, self.hierc(path, *options, *run), source)

    def test_the_language_tests_give_the_same_results(self):
        compared = 0
        for path in sorted(
            p for each in FOLDERS for p in Path("tests/language", each).glob("*.hd")
        ):
            cases = directives.parse(path)[1]
            case = next((c for c in cases if c.runs and not c.errors and "cpu" in c.ways), None)
            inputs = case.evaluate()[0] if case else {}
            if case and sum(map(np.size, inputs.values())) <= MOST_ELEMENTS:
                with self.subTest(str(path)), tempfile.TemporaryDirectory() as folder:
                    self.compare(path, list(case.options), inputs, Path(folder))
                compared += 1
        self.assertGreater(compared, 100)


if __name__ == "__main__":
    unittest.main()
