"""--explain, on schedules whose costs can be worked out by hand."""

import os
import re
import subprocess
import unittest
from itertools import permutations
from pathlib import Path
from xml.etree import ElementTree

from support import DEVICE, MATMUL, HiercTest

TILING = Path("examples/tiling").resolve()
SQUARE = "--arch sm_90 -D M=1024 -D N=1024"
SQUARE_GRID = "--arch sm_90 -D H=8192 -D W=8192"
NO_NVRTC = {"HIER_NVRTC": "/nonexistent/libnvrtc.so"}


# The tutorial's steps: their microseconds on an H100, and the fault that the next mends.
LADDERS = {
    "-D M=4096 -D K=4096 -D N=4096": {
        "matmul_1_naive": (142589, "uncoalesced"),
        "matmul_2_coalesced": (25778, "global loads"),
        "matmul_3_shared": (21748, "shared loads"),
        "matmul_4_registers": (3272, "one stage"),
        "matmul_5_automatic": (2668, "ordinary units"),
        "matmul_6_tensor_cores": (1043, "tensor cores"),
    },
    "-D M=4096 -D N=4096": {
        "transpose_1_direct": (73.4, "uncoalesced"),
        "transpose_2_shared": (85.2, "conflicts"),
        "transpose_3_padded": (48.8, "narrow accesses"),
        "transpose_4_automatic": (48.8, "memory"),
    },
    "-D H=8192 -D W=8192": {
        "heat_1_copy": (36222, "copies"),
        "heat_2_swap": (18702, "round trips"),
        "heat_3_two_steps": (9069, "round trips"),
        "heat_4_eight_steps": (3883, "halo"),
        "heat_5_automatic": (3589, "instructions"),
    },
}
CUBE = "--arch sm_90 -D M=4096 -D K=4096 -D N=4096"
TWO_PRODUCTS = """kernel k(A: f32[N, N], B: f32[N, N], X: f32[N]) -> (Y: f32[N], C: f32[N, N]) {
    Y[i] = sum[j](A[i, j] * X[j])
    C[i, j] = sum[k](A[i, k] * B[k, j]) + Y[j] }"""


class Explain(HiercTest):
    def explain(self, line):
        return self.json(f"{line} --explain", env=NO_NVRTC)

    def costs(self, step, more=""):
        (launch,) = self.explain(f"{TILING}/{step}.hd {SQUARE} {more}")["launches"]
        return {
            (access["space"], access["kind"], access["array"][0]): (
                access.get("sectors_per_request") or access["passes_per_request"]
            )
            for access in launch["accesses"]
        }

    def kernel(self, line):
        (kernel,) = self.explain(line)["kernels"]
        return kernel

    def test_each_ladder_has_its_faults_and_its_measured_order(self):
        steps = {step for ladder in LADDERS.values() for step in ladder}
        self.assertEqual(steps, {path.stem for path in TILING.glob("*.hd")})
        for sizes, ladder in LADDERS.items():
            predicted = {}
            for step, (microseconds, fault) in ladder.items():
                kernel = self.kernel(f"{TILING}/{step}.hd --arch sm_90 {sizes}")
                self.assertEqual(kernel["verdict"]["fault"], fault, step)
                self.assertTrue(kernel["verdict"]["changes"] or step == [*ladder][-1], step)
                predicted[step] = kernel["predicted_seconds"]
                self.assertAlmostEqual(
                    predicted[step] * 1e6 / microseconds, 1, delta=0.25, msg=step
                )
            for one, other in permutations(ladder, 2):
                if ladder[one][0] < ladder[other][0]:
                    self.assertLess(predicted[one], predicted[other], (one, other))

    def test_a_change_gains_what_it_says_when_it_is_made(self):
        def changes(line):
            return {
                each["text"]: each["predicted_seconds"]
                for each in self.kernel(line)["verdict"]["changes"]
            }

        def seconds(more):
            return self.kernel(f"k.hd {CUBE} {more}")["predicted_seconds"]

        rest = "block(i=16, j=16, k=16) shared(A, B) stages(1)"
        self.assertEqual(
            changes(f"k.hd {CUBE} --schedule 'C: {rest} thread(i=1, j=1)'"),
            {
                "without thread(...) in the line for C": seconds(f"--schedule 'C: {rest}'"),
                "with no schedule": seconds(""),
            },
        )
        for mode, better in (("ieee", "auto"), ("auto", "tf32")):
            ((text, promised),) = changes(f"k.hd {CUBE} --fp32 {mode}").items()
            self.assertIn(f"--fp32 {better}", text)
            self.assertEqual(promised, seconds(f"--fp32 {better}"))

    def test_conflicts_follow_the_length_of_a_row(self):
        def seconds(length):
            return self.kernel(
                f"{TILING}/transpose_1_direct.hd --arch sm_90 -D M=4096 -D N={length}"
            )["predicted_seconds"]

        self.assertGreater(seconds(4096), 1.2 * seconds(4097))

    def test_the_verdict_and_the_longest_launch_come_first(self):
        self.source(TWO_PRODUCTS)
        text = self.hierc("k.hd --explain --arch sm_90", env=NO_NVRTC).stdout
        verdict, table, *_, last = text.split("\n\n")
        self.assertRegex(verdict, r"(?s)\n  predicted .*% of that.*\n  costs most .*\n  try ")
        shares = [int(share) for share in re.findall(r"(\d+)%", table)]
        self.assertEqual(shares, sorted(shares, reverse=True))
        self.assertAlmostEqual(sum(shares), 100, delta=2)
        self.assertIn("k_C_kernel", table.splitlines()[1])
        self.assertIn("not run as", last)

    def test_an_older_target_hears_nothing_of_wgmma_and_has_every_figure(self):
        for path in ("examples/matmul.hd", "examples/attention.hd"):
            text = self.hierc(f"{Path(path).resolve()} --explain --arch sm_80", env=NO_NVRTC).stdout
            self.assertIn("unit(mma)", text)
            self.assertNotIn("wgmma", text)
            self.assertNotIn("depends on the data", text)

    def test_order_decides_the_sectors(self):
        accesses = [("global", "load", "A"), ("global", "load", "B"), ("global", "store", "C")]
        for step, sectors in {"1_naive": [16, 1, 16], "2_coalesced": [2, 2, 4]}.items():
            self.assertEqual(self.costs(f"matmul_{step}", "-D K=64"), dict(zip(accesses, sectors)))

    def test_the_stencil_ladder_trades_launches_for_repeated_work(self):
        ladder = {"1_copy": (200, None), "2_swap": (103, None)}
        ladder |= {"3_two_steps": (50, "1.22"), "4_eight_steps": (14, "1.52")}
        ladder |= {"5_automatic": (10, "1.33")}
        for step, (count, repeated) in ladder.items():
            explained = self.explain(f"{TILING}/heat_{step}.hd {SQUARE_GRID}")
            self.assertEqual(len(explained["launches"]), count)
            said = re.search(r"computed (\S+) times", " ".join(explained["launches"][0]["remarks"]))
            self.assertEqual(said and said[1], repeated)
            self.assertAlmostEqual(
                explained["kernels"][0]["roofline"]["bytes"] / 8192**2, 8, places=1
            )

    @unittest.skipIf(DEVICE == "none", "there is no GPU, real or emulated")
    def test_the_stencil_ladder_is_right(self):
        for step in sorted(TILING.glob("heat_*.hd")):
            self.hierc(f"{step} --check -D H=70 -D W=132")

    def test_padding_removes_bank_conflicts(self):
        self.assertEqual(self.costs("transpose_2_shared")["shared", "load", "A"], 32)
        self.assertEqual(self.costs("transpose_3_padded")["shared", "load", "A"], 1)

    def test_requests_are_scaled_to_the_grid_and_the_loop(self):
        (launch,) = self.explain(f"{TILING}/matmul_3_shared.hd {SQUARE} -D K=512")["launches"]
        self.assertEqual(launch["requested_bytes"], 4 * 1024 * 1024 * (2 * 512 // 16 + 1))
        self.assertAlmostEqual(
            launch["waves"], 64 * 64 / 132 / launch["blocks_per_multiprocessor"], places=3
        )

    def test_a_partly_filled_warp_and_estimates_are_marked(self):
        schedule = "--schedule 'C: block(i=7, j=13) thread(i=1, j=1) shared()'"
        text = self.hierc(f"k.hd --explain {schedule}", env=NO_NVRTC).stdout
        self.assertIn("fills only 27 of its 32 lanes", text)
        self.assertIn("estimated", text)

    def test_a_gather_is_checked_and_has_no_figure(self):
        self.source("kernel g(X: f32[N], P: i32[M]) -> (Y: f32[M]) {\n Y[i] = X[P[i]] }")
        (launch,) = self.explain("k.hd")["launches"]
        self.assertEqual(launch["bounds_checks"], [{"array": "X", "axis": 0, "line": 2}])
        sectors = {access["array"]: access["sectors_per_request"] for access in launch["accesses"]}
        self.assertIsNone(sectors["X"])
        self.assertGreaterEqual(sectors["P"], 4)

    def test_the_text_says_what_became_of_temporaries_and_subscripts(self):
        self.source("""kernel g(X: f32[N], P: i32[M]) -> (Y: f32[M]) {
            T[i] = 2 * X[P[i]]
            Y[i] = T[i] + X[i + 1] }""")
        text = " ".join(self.hierc("k.hd --explain", env=NO_NVRTC).stdout.split())
        self.assertIn("temporaries T is inlined: ", text)
        self.assertIn("tested first subscript 1 of X, line 3", text)
        self.assertIn("bounds checks subscript 1 of X, line 2", text)

    def test_launches_are_those_that_a_run_makes(self):
        self.source("""kernel k(inout X: f32[N], inout Y: f32[N], T: i32) {
            for t in 0..T { Y[i] = X[N - 1 - i] + X[i]; X[i] = Y[N - 1 - i] * Y[i] } }""")
        self.assertEqual(len(self.explain("k.hd -D T=5 -D N=1000000")["launches"]), 10)
        self.assertEqual(self.explain("k.hd -D T=5 -D N=0")["launches"], [])
        endless = self.explain("k.hd -D T=2000000000 -D N=1000000")
        self.assertTrue(endless["kernels"][0]["launches_omitted"])

    def test_kernels_after_an_endless_loop_are_still_explained(self):
        self.source("""kernel k(inout X: f32[N], T: i32) -> (Last: f32[N]) {
            for t in 0..T { X[i] = X[i - 1] ?? 0 + X[i] }
            Last[i] = sqrt(X[N - 1 - i]) }""")
        text = self.hierc("k.hd --explain -D T=9000 -D N=1000000", env=NO_NVRTC).stdout
        self.assertIn("k_Last_kernel", text)

    def test_a_copy_is_predicted_from_each_cards_bandwidth(self):
        self.source("kernel k(X: f32[N]) -> (Y: f32[N]) { Y[i] = X[i] }")
        for arch, bytes_per_second in {"sm_75": 320e9, "sm_90": 3352e9}.items():
            (launch,) = self.explain(f"k.hd --arch {arch} -D N={2**28}")["launches"]
            self.assertEqual(launch["predicted_bound"], "memory")
            self.assertAlmostEqual(launch["predicted_seconds"] * bytes_per_second / 2**31, 1.1, 1)

    def test_each_bound_is_named(self):
        def bound(sizes):
            return self.explain(f"k.hd --arch sm_90 {sizes}")["launches"][-1]["predicted_bound"]

        self.assertEqual(bound("-D M=4096 -D K=4096 -D N=4096"), "instructions")
        self.assertEqual(bound("-D M=2 -D K=2 -D N=2"), "launch")
        self.source("""kernel k(inout X: f32[N, 32]) {
            for t in 1..N { X[t, i] = X[t - 1, i] * X[t - 1, i] } }""")
        self.assertEqual(bound("-D N=1000"), "latency")

    def test_a_kernels_time_is_the_sum_of_its_launches(self):
        self.source("""kernel k(inout X: f32[N]) { for t in 0..3 {
            top = max[i](X[i]); spread = sum[i](abs(X[i] - top)); X[i] = X[i] / spread } }""")
        report = self.explain("k.hd --arch sm_90 -D N=100000000")
        seconds = [launch["predicted_seconds"] for launch in report["launches"]]
        self.assertGreaterEqual(len(seconds), 9)
        self.assertAlmostEqual(report["kernels"][0]["predicted_seconds"] / sum(seconds), 1, 3)

    def test_ranges_from_data_share_out_their_axis(self):
        self.source("""kernel k(Start: i32[R + 1], At: i32[Z], A: f32[Z], X: f32[R])
            -> (Y: f32[R]) {
            Y[r] = sum[k in Start[r]..Start[r + 1]](A[k] * X[At[k]]) }""")
        line = "k.hd --arch sm_90 -D R=1000000 -D Z=30000000"
        (kernel,) = self.explain(line)["kernels"]
        self.assertTrue(kernel["ranges_assumed"])
        self.assertEqual(kernel["roofline"]["flops"], 2 * 30000000)
        self.assertLess(kernel["predicted_seconds"], 1e-3)
        self.assertIn("share out their axis", self.hierc(f"{line} --explain", env=NO_NVRTC).stdout)

    def predicted(self, sizes):
        return self.explain(f"k.hd --arch sm_90 {sizes}")["kernels"][0]["predicted_seconds"]

    def test_a_sorted_scatter_is_predicted_near_the_time_of_its_bytes(self):
        self.source("""kernel k(X: f32[N, D], Row: i32[N]) -> (Y: f32[V, D]) {
            Y[Row[n], d] += X[n, d] }""")
        self.assertLess(self.predicted("-D N=1000000 -D D=256 -D V=50000"), 3 * 1024e6 / 3e12)

    def test_attention_in_a_band_is_predicted_by_its_width(self):
        self.source("""const W = 256
            kernel k(Q: bf16[H, L, 64], K: bf16[H, L, 64], V: bf16[H, L, 64])
            -> (O: bf16[H, L, 64]) {
            S[h, i, j] = j <= i && i - j < W ? sum[d](Q[h, i, d] * K[h, j, d]) : -inf
            E[h, i, j] = exp(S[h, i, j] - max[k](S[h, i, k]))
            O[h, i, d] = sum[j](E[h, i, j] * V[h, j, d]) / sum[j](E[h, i, j]) }""")
        short, long = (self.predicted(f"-D H=64 -D L={length}") for length in (4096, 16384))
        self.assertLess(long, 5 * short)

    def test_the_helpers_that_it_traces_by_name_exist(self):
        helpers = "".join(path.read_text() for path in Path("src/codegen/device").iterdir())
        names = re.findall(r'"(hd_\w+)"', Path("src/report/trace.c").read_text())
        self.assertGreater(len(names), 0)
        for name in names:
            self.assertRegex(helpers, rf" {name}\w*\(")

    def page(self, line):
        self.hierc(f"{line} -o page.html")
        page = (self.folder / "page.html").read_text()
        self.assertNotRegex(page, r"<script|https?:|\bsrc=")
        # With its two kinds of empty element closed, the page must be well formed.
        return ElementTree.fromstring(re.sub(r"(<meta [^>]*)>", r"\1/>", page))

    def test_the_page_has_its_pictures_and_the_code(self):
        page = self.page(f"{TILING}/transpose_2_shared.hd --explain")
        captions = " ".join(caption.text for caption in page.iter("figcaption"))
        for words in ("roofline", "coloured by warp", "sectors", "32-way bank conflicts"):
            self.assertIn(words, captions)
        self.assertIn("__syncthreads();", [*page.iter("pre")][-1].text)

    def test_the_page_marks_only_the_bad_rows(self):
        for step, marked in {"2_shared": [["A_tile", "shared load"]], "3_padded": []}.items():
            rows = self.page(f"{TILING}/transpose_{step}.hd --explain").findall(
                ".//tr[@class='bad']"
            )
            self.assertEqual([[cell.text for cell in row[:2]] for row in rows], marked)

    def test_the_page_draws_what_passes_between_launches(self):
        self.source("""kernel k(X: f32[N]) -> (Y: f32[N], Z: f32[N]) {
            Y[i] = sum[j in 0..i + 1](X[j]); Z[i] = Y[N - 1 - i] * Y[i] }""")
        flow = next(self.page("k.hd --explain").iter("svg"))
        labels = [text.text for text in flow.iter("text") if text.text.startswith("reads")]
        self.assertEqual(labels, ["reads X; writes Y", "reads Y; writes Z"])
        self.assertEqual(len(flow.findall("path[@class='flow']")), 1)

    def test_a_product_is_drawn_between_its_operands(self):
        labels = [text.text for text in self.page("k.hd --explain").iter("text")]
        self.assertEqual(labels.count("k"), 2)

    @unittest.skipIf(DEVICE == "none", "there is no GPU, real or emulated")
    def test_a_sweep_has_a_chart(self):
        sweep = "--schedule 'B: block(i=16|32, j=32)'"
        page = self.page(f"{TILING}/transpose_1_direct.hd --bench -D M=32 -D N=32 {sweep}")
        self.assertEqual(len(next(page.iter("svg")).findall("rect")), 2)


class LineInformationTest(HiercTest):
    def test_the_binary_names_the_source_only_on_request(self):
        name = 'a"é\\b??(.hd'
        (self.folder / name).write_text(MATMUL)
        for setting, is_named in (("0", False), ("1", True)):
            cache = self.folder / f"cache{setting}"
            variables = {"HIER_LINE_INFO": setting, "HIER_CACHE_DIR": str(cache)}
            command = [
                Path(os.environ.get("HIER_BUILD", "build"), "hierc").resolve(),
                name,
                "--explain",
                "-D",
                "K=2",
            ]
            environment = {key: value for key, value in os.environ.items() if "HIER_" not in key}
            subprocess.run(
                command,
                cwd=self.folder,
                env=environment | variables,
                check=True,
                capture_output=True,
            )
            if not cache.exists():
                self.skipTest("NVRTC is not installed")
            self.assertEqual(
                any(b"a____b??(.hd" in each.read_bytes() for each in cache.iterdir()), is_named
            )


if __name__ == "__main__":
    unittest.main()
