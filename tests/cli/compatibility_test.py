"""What scripts and saved files rely on. A release adds to these, and changes none."""

import json
import unittest
from pathlib import Path

from support import DEVICE, HiercTest

CALL = "kernel sizes device passed"
CANDIDATE = """schedule seconds spread bytes_per_second flops_per_second roofline bound occupancy
    registers spill_bytes result"""
LAUNCH = """kernel name grid block cluster shared_bytes registers registers_estimated spill_bytes
    occupancy occupancy_limit blocks_per_multiprocessor waves repeat skeleton statements remarks
    refusals mapping accesses requested_bytes guards bounds_checks predicted_seconds
    predicted_bound"""
SIZES = "-D M=5 -D K=6 -D N=7"

# A complete schedule of release 0.1.
TUNED = """schedule matmul {
  C: skeleton(contract) unit(simt) block(i=128, j=128, k=16) warp(i=32, j=64) thread(i=8, j=8)
     order(j, i) split(k=1) shared(A, B) pad(A=4, B=0) stages(2) vector(4)
}
"""


class Compatibility(HiercTest):
    def assert_has(self, found, members):
        self.assertEqual(set(members.split()) - found.keys(), set())

    def test_the_members_of_an_explanation(self):
        self.hierc(f"k.hd --explain {SIZES} -o report.json")
        report = json.loads((self.folder / "report.json").read_text())
        self.assert_has(report, "arch model multiprocessors scratch_bytes kernels launches")
        self.assert_has(
            report["kernels"][0],
            """name sizes schedule scratch_bytes roofline rewrites temporaries bounds_tests
            launches_omitted predicted_seconds ranges_assumed""",
        )
        launch = report["launches"][0]
        self.assert_has(launch, LAUNCH)
        self.assert_has(launch["mapping"][0], "index extent reduced block thread formula")
        self.assert_has(launch["accesses"][0], "array space kind bytes_per_thread requests")

    @unittest.skipIf(DEVICE == "none", "there is no GPU, real or emulated")
    def test_the_members_of_trials(self):
        (check,) = self.json(f"k.hd --check {SIZES}")["checks"]
        self.assert_has(check, CALL)
        (array,) = check["arrays"]
        self.assert_has(array, "name elements compared wrong undetermined worst")
        self.assert_has(array["worst"], "at got wanted tolerance share_of_tolerance unwritten")
        bench = self.json(f"k.hd --bench {SIZES}")
        self.assert_has(bench, f"{CALL} candidates skipped array_copies")
        self.assert_has(bench["candidates"][0], CANDIDATE)
        tune = self.json(f"k.hd --tune --budget 0.01 {SIZES}")
        self.assert_has(tune, f"{CALL} best automatic timed search_seconds stopped skipped")
        self.assert_has(tune["best"], CANDIDATE)
        self.assert_has(self.json("--devices"), "gpus driver nvrtc")

    def test_a_launcher_has_the_documented_declarations(self):
        manual = Path("docs/command-line.md").read_text()
        declarations = manual.partition("```c\n")[2].partition("```")[0]
        header = self.hierc("k.hd --emit header").stdout
        self.assertIn("hd_matmul(", declarations)
        self.assertIn(" ".join(declarations.split()), " ".join(header.split()))

    def test_a_saved_schedule_is_honoured(self):
        (self.folder / "tuned.hd").write_text(TUNED)
        printed = self.hierc("k.hd --emit schedule --arch sm_90 --schedule tuned.hd").stdout
        self.assertEqual(set(TUNED.split()) - set(printed.split()), set())


if __name__ == "__main__":
    unittest.main()
