"""The benchmark's tables, programs and arithmetic. Timing itself needs PyTorch: where that is
installed, two rows run at tiny sizes on the CPU."""

import importlib.util
import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BENCH = Path(__file__).resolve().parents[2] / "bench"
sys.path.insert(0, str(BENCH))
cases, report, run = map(importlib.import_module, ("cases", "report", "run"))


def row(name, ours, **peers):
    times = {"hierc": ours, **peers}
    results = {who: {"us": us, "failure": None if us else "broke"} for who, us in times.items()}
    return {"name": name, "suite": "s", "target": 1.0, "floor_us": 50, "results": results}


class BenchTest(unittest.TestCase):
    def test_every_program_is_listed_and_its_sizes_give_its_shapes(self):
        rows = cases.load()
        files = {path.stem for path in (BENCH / "programs").glob("*.hd")}
        self.assertEqual(files, {case.name for case in rows if "->" not in case.formula})
        for case in [*rows, *cases.survey()]:
            with self.subTest(case.name):
                inputs = case.arrays("input")
                self.assertTrue(all(array.bytes for array in inputs + case.arrays("output")))
                self.assertLessEqual(set(case.fills), {array.name for array in inputs})
                # Only floats can be drawn with no range.
                self.assertLessEqual({a.name for a in inputs if "f" not in a.type}, set(case.fills))

    def test_resizing_moves_the_floor_and_the_range_of_indices(self):
        (case,) = cases.select(["scatter_rows:N=3000,D=100,V=7"])
        self.assertEqual(case.fills["Row"].high, 7)
        self.assertAlmostEqual(case.floor_us(), 4 * (3000 * 100 + 3000 + 7 * 100) / 3e6)
        for wrong in ("absent", "copy:M=3"):
            with self.assertRaises(ValueError):
                cases.select([wrong])

    def test_alternatives_are_combined(self):
        found = list(run.combinations("C: block(i=8 | 16) unit(mma|simt)"))
        wanted = [f"C: block(i={i}) unit({unit})" for i in (8, 16) for unit in ("mma", "simt")]
        self.assertEqual(found, wanted)

    def test_the_summary_uses_the_best_peer_and_counts_failures_as_misses(self):
        rows = [
            row("a", 100, eager=900, xla=800),
            row("b", 400, eager=200),
            row("c", None, eager=1),
        ]
        text = report.markdown(rows)
        for words in (
            "mean: 2.00 times",
            "floor: 4.00",
            "met: 1 of 3",
            "c, hierc: broke",
            "MISSED",
        ):
            self.assertIn(words, text)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "PyTorch is not installed")
    def test_a_small_run(self):
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "results.json")
            options = ["--smoke", "--peers=eager", "--sizes=both", f"--json={out}"]
            command = [sys.executable, BENCH / "run.py", "softmax", "spmv", *options]
            subprocess.run(command, check=True, capture_output=True)
            for found in json.loads(out.read_text())["rows"]:
                self.assertEqual(list(found["results"]), ["eager", "hierc", "hierc open"])
                self.assertTrue(
                    all(r["us"] and r["error"] < 1e-2 for r in found["results"].values())
                )


if __name__ == "__main__":
    unittest.main()
