"""The benchmark's tables, programs and arithmetic. Timing itself needs PyTorch: where that is
installed, some rows run at tiny sizes on the CPU."""

import contextlib
import dataclasses
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
BENCH = ROOT / "bench"
BUILD = Path(os.environ.get("HIER_BUILD", ROOT / "build")).resolve()
sys.path.insert(0, str(BENCH))
run, cases, report = map(importlib.import_module, ("run", "cases", "report"))
needs_torch = unittest.skipUnless(importlib.util.find_spec("torch"), "PyTorch is not installed")


def row(name, ours, group=None, **others):
    times = {"hierc": ours, **{who.replace("_", " "): us for who, us in others.items()}}
    results = {who: {"us": us, "failure": None if us else "broke"} for who, us in times.items()}
    facts = {"name": name, "suite": "s", "group": group, "floor_us": 50}
    return {**facts, "results": results}


def cells(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]


def tool(name, *words):
    command = [sys.executable, BENCH / name, *words]
    return subprocess.run(command, check=False, capture_output=True, text=True)


class BenchTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def copy_of_checkout(self):
        shutil.copytree(ROOT / "python" / "hierrt", self.folder / "python" / "hierrt")
        (self.folder / "build").mkdir()
        for built in ("libhierrt.so.0", "_native.abi3.so"):
            shutil.copy(BUILD / built, self.folder / "build")
        return self.folder

    def test_every_program_is_listed_and_its_sizes_give_its_shapes(self):
        rows = cases.load()
        files = [*BENCH.glob("programs/*.hd"), *BENCH.glob("field/*/*.hd")]
        listed = [case.name for case in rows if "->" not in case.formula]
        self.assertCountEqual([path.stem for path in files], set(listed))
        for case in rows:
            with self.subTest(case.name):
                arrays = case.arrays("input", "inout", "output")
                self.assertTrue(all(array.bytes for array in arrays))
                self.assertLessEqual(set(case.small), set(case.sizes))
                self.assertLessEqual(set(case.fills), {array.name for array in arrays})
                if not case.is_in_field:
                    # Only floats can be drawn with no range.
                    integers = {a.name for a in case.arrays("input") if "f" not in a.type}
                    self.assertLessEqual(integers, set(case.fills))

    def test_rows_are_chosen_by_part_suite_group_or_pattern(self):
        def names(*words):
            return {case.name for case in cases.select(list(words))}

        self.assertEqual(names("core") | names("field") | names(*cases.REPEATS), names("all"))
        self.assertEqual(names("planner", "products", "loops", "language"), names("field"))
        self.assertEqual(names("llm/*"), names("llm"))
        self.assertEqual(names("science/cg_*", "dot"), {"cg_csr", "cg_stencil", "dot"})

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

    def test_the_summary_uses_the_best_peer_and_names_failures(self):
        rows = [
            row("a", 100, eager=900, xla=800),
            row("b", 400, eager=200),
            row("c", None, eager=1),
        ]
        text = report.markdown(rows)
        for words in ("mean: 2.00 times", "floor: 4.00", "leave out 1", "c, hierc: broke"):
            self.assertIn(words, text)

    def test_the_field_is_summed_up_by_group_with_its_library_calls(self):
        rows = [
            row("a", 100, "planner", eager=900, flash=400, cudnn=800),
            row("b", 400, "planner", eager=300, autotune=100),
            row("c", None, "planner", eager=1),
            row("d", 100, "loops", eager=70),
        ]
        table = cells(report.markdown(rows))
        self.assertIn(["planner", "3", "1.00", "0.25", "1", "1", "1"], table)
        self.assertIn(["loops", "1", "0.70", "0.7", "1", "0", ""], table)

    def test_a_baseline_and_open_sizes_are_compared_with_this_build(self):
        slower = row("a", 400, hierc_baseline=100, hierc_open=600)
        slower["results"]["hierc baseline"]["noise"] = 0.02
        same = {**row("b", None), "results": {}, "unchanged": True}
        text = report.markdown([slower, same])
        self.assertIn(["s", "1", "1.500", "1.500", "1.500"], cells(text))
        self.assertIn(["s", "2", "2.000", "1.000", "4.000"], cells(text))
        self.assertIn("Longest: a 4.000 ± 2.0%", text)

    def test_only_rows_with_other_cuda_count_as_changed(self):
        checkout = self.copy_of_checkout()
        words = ["dot", "matmul", "--list", "--changed", "--baseline", checkout]
        self.assertEqual(tool("run.py", *words).stdout, "")
        with open(checkout / "python" / "hierrt" / "__init__.py", "a") as package:
            package.write("own = compile\n")
            package.write("compile = lambda text, **more: own(text, **more | {'fp32': 'tf32'})\n")
        self.assertEqual(tool("run.py", *words).stdout.split(), ["contractions", "matmul"])
        self.assertIn("not a built checkout", tool("run.py", "--baseline", BENCH).stderr)

    def test_snapshots_list_what_changed(self):
        before, after = self.folder / "before", self.folder / "after"
        take = ["softmax", "saxpy", "--hierc", BUILD / "hierc"]
        tool("snapshot.py", "take", before, *take)
        tool("snapshot.py", "take", after, *take)
        self.assertEqual(tool("snapshot.py", "compare", before, after).returncode, 0)
        with mock.patch.dict(os.environ, HIER_SWITCH_OFF="fusion"):
            tool("snapshot.py", "take", after, *take)
        done = tool("snapshot.py", "compare", before, after)
        self.assertRegex(done.stdout, r"^softmax: launches 1 -> 3, scratch.*CUDA\n1 of the 2 rows")
        self.assertEqual(done.returncode, 1)

    @needs_torch
    def test_a_small_run(self):
        out = self.folder / "results.json"
        options = ["--smoke", "--peers=eager", "--sizes=both", "--batch-ms=0.01", f"--json={out}"]
        options += ["--baseline", self.copy_of_checkout()]
        done = tool("run.py", "softmax", "spmv", "gemver", "int8_gemv", *options)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        for found in json.loads(out.read_text())["rows"]:
            results = found["results"]
            self.assertEqual(list(results), ["eager", "hierc", "hierc baseline", "hierc open"])
            self.assertTrue(all(r["us"] and r["error"] < 1e-2 for r in results.values()))

    @needs_torch
    def test_the_field_agrees_with_its_peers_and_a_wrong_program_does_not(self):
        from contestants import Contestants
        from entries import Entry, Settings

        def failure(case):
            worker = Contestants(Settings("cpu", 1, True), contextlib.nullcontext)
            return worker.measure(Entry(case.shrunk(), "hierc")).failure

        with mock.patch("timing.measure"):
            for case in cases.select(["field", "derived"]):
                with self.subTest(case.name):
                    self.assertIsNone(failure(case))
            for name, right, wrong in [("gemver", "+=", "-="), ("l1_052_argmin", "min[", "max[")]:
                (case,) = cases.select([name])
                spoilt = dataclasses.replace(case, source=case.source.replace(right, wrong))
                self.assertIn("wrong result", failure(spoilt))


@needs_torch
class TimingTest(unittest.TestCase):
    """On a made-up clock, which launching and waiting move on."""

    def setUp(self):
        self.timing, self.now_us, self.capturing = importlib.import_module("timing"), 0, None
        self.may_wait = True
        clock = mock.Mock(perf_counter=lambda: self.now_us / 1e6)
        cuda = mock.MagicMock(CUDAGraph=self.graph, set_sync_debug_mode=self.set_mode)
        patch = mock.patch.multiple(self.timing, time=clock, torch=mock.Mock(cuda=cuda))
        patch.start()
        self.addCleanup(patch.stop)

    def spend(self, us):
        self.now_us += us

    def set_mode(self, mode):
        self.may_wait = mode == "default"

    def graph(self):
        work = []
        return mock.Mock(
            capture_begin=lambda: setattr(self, "capturing", work),
            capture_end=lambda: setattr(self, "capturing", None),
            replay=lambda: self.spend(sum(work)),
        )

    def runner(self, gpu_us, host_us, waits=False):
        def call():
            if waits and not self.may_wait:
                raise RuntimeError("called a synchronizing operation")
            if self.capturing is not None:
                self.capturing.append(gpu_us)
            self.spend(max(gpu_us, host_us))

        return self.timing.Runner(call, lambda _: self.spend(15), graph_below_us=1000)

    def test_neither_waiting_nor_launching_is_counted(self):
        for gpu_us, host_us in [(3, 10), (300, 900), (1500, 10)]:
            timed = self.timing.measure(self.runner(gpu_us, host_us), 8000)
            self.assertAlmostEqual(timed.us, gpu_us)

    def test_a_call_that_waits_is_timed_as_it_is(self):
        self.assertAlmostEqual(self.timing.measure(self.runner(3, 10, waits=True), 8000).us, 10)
        self.assertTrue(self.may_wait)

    def test_turns_compare_graphs_of_different_lengths(self):
        other = self.timing.measure(self.runner(4, 10), 8000)
        ratio, noise = self.timing.ratio(self.runner(400, 500), other, 8000)
        self.assertAlmostEqual(ratio, 100)
        self.assertAlmostEqual(noise, 0)


if __name__ == "__main__":
    unittest.main()
