"""Plans that only large calls get, and that calls on either side of each class are right."""

import re
import unittest

from support import DEVICE, HiercTest

# A real GPU needs this many times the batch before it counts as full.
BATCH = 256 if DEVICE == "gpu" else 2
ONE_MULTIPROCESSOR = {"HIER_EMULATOR_MULTIPROCESSORS": "1"}


def assuming(sizes):
    return " ".join(f"--assume {size}" for size in sizes.split())


class Classes(HiercTest):
    def forms(self, sizes):
        """What the plan requires, and its kernels, as a run would have them."""
        text = self.hierc(f"k.hd --emit ir --arch sm_90 {assuming(sizes)}").stdout
        return text.partition("Kernel IR")[2]

    def launcher(self, sizes):
        return self.hierc(f"k.hd --emit cuda --arch sm_90 {assuming(sizes)}").stdout

    def bounds(self, sizes):
        """Of the launcher's first kernel."""
        return self.launcher(sizes).partition("__launch_bounds__(")[2].partition(")")[0]

    def schedule(self, sizes):
        return self.hierc(f"k.hd --emit schedule --arch sm_90 {assuming(sizes)}").stdout

    def launches(self, sizes):
        return self.json(f"k.hd --explain --arch sm_90 {assuming(sizes)}")["launches"]

    def check(self, *calls):
        if DEVICE == "none":
            self.skipTest("there is no GPU, real or emulated")
        for sizes in calls:
            with self.subTest(sizes):
                self.hierc(f"k.hd --check {assuming(sizes)}", env=ONE_MULTIPROCESSOR)

    def test_a_window_with_a_vast_range_and_many_reads_is_planned(self):
        def summed(term):
            for _ in range(13):
                term = f"({term} + {term})"
            return term

        self.source(f"""kernel k(X: f32[N], W: f32[K]) -> (Y: f32[N]) {{
            Y[i] = sum[k in 0..{summed("K")}]({summed("(X[i + k] ?? 0)")}) }}""")
        self.assertIn("requires K is from 3 to 3", self.forms("K=3"))

    def test_a_round_count_of_channels_is_built_in(self):
        self.source("""kernel k(X: f32[N, H, W, C], K: f32[3, 3, C]) -> (Y: f32[N, H, W, C]) {
            Y[n, y, x, c] = sum[r, s]((X[n, y + r - 1, x + s - 1, c] ?? 0) * K[r, s, c]) }""")
        self.assertIn("requires C is from 96 to 96", self.forms("N=64 H=56 W=56 C=96"))
        self.assertNotIn("requires C is from 100", self.forms("N=64 H=56 W=56 C=100"))
        self.assertNotIn("y + dy, H)", self.forms("N=64 H=56 W=56 C=96"))
        self.assertIn("y + dy, H)", self.forms("N=64 H=57 W=56 C=96"))
        self.check(f"N={BATCH} H=8 W=8 C=96", f"N={BATCH} H=9 W=7 C=100")

    def test_a_depthwise_filter_with_long_rows_takes_one_at_a_time(self):
        self.source("""kernel k(X: f16[N, H, W, C], K: f16[R, S, C]) -> (Y: f32[N, H, W, C]) {
            Y[n, y, x, c] =
              sum[a, b](K[a, b, c] * X[n, y + a - R // 2, x + b - S // 2, c] ?? 0) }""")
        long_rows = self.schedule("N=32 H=56 W=56 C=64 R=31 S=31")
        self.assertIn("block(a=1, b=31,", long_rows)
        self.assertIn("x=28, y=1, n=1) order", long_rows)
        self.assertIn("x=32, y=1, n=1) order", self.schedule("N=8 H=99 W=150 C=64 R=5 S=51"))
        for sizes in ("C=64 R=31 S=7", "C=8 R=11 S=11"):
            self.assertIn("block(a=4,", self.schedule(f"N=32 H=56 W=56 {sizes}"))
        self.check(f"N={BATCH} H=13 W=27 C=32 R=9 S=11", f"N={BATCH} H=9 W=70 C=22 R=3 S=51")

    def test_taps_that_channels_share_keep_their_rows_together(self):
        self.source("""kernel k(X: f32[H, W, C], K: f32[R, R]) -> (Y: f32[H, W, C]) {
            Y[y, x, c] = sum[a, b](K[a, b] * X[y + a, x + b, c] ?? 0) }""")
        self.assertIn("block(a=4, b=11,", self.schedule("H=1000 W=1000 C=32 R=11"))

    def test_a_ragged_step_of_a_window_stops_at_its_end(self):
        self.source("""kernel k(X: bf16[N], K: bf16[R]) -> (Y: f32[N - R + 1]) {
            Y[i] = sum[r](K[r] * X[i + r]) }""")
        self.assertIn("if (r + dr >= R) break;", self.launcher("N=40000000 R=63"))
        self.check(*(f"N={BATCH * 10000} R={taps}" for taps in (49, 63, 65)))

    def test_a_short_row_whose_elements_all_meet_is_built_in_and_shared(self):
        self.source("""kernel k(X: f32[N, K]) -> (Y: i32[N, K]) {
            Y[n, k] = sum[j](X[n, j] < X[n, k]) }""")
        self.assertIn("requires K is from 21 to 21", self.forms("N=400000 K=21"))
        self.assertNotIn("requires K is from 49 to 49", self.forms("N=400000 K=49"))
        self.assertIn("thread(k=4, n=", self.schedule("N=400000 K=21"))
        merged = self.hierc(
            "k.hd --emit schedule -D N=400000 -D K=21 --schedule 'Y: thread(n_k=2)'"
        )
        self.assertIn("thread(n_k=2)", merged.stdout)
        self.check(*(f"N={BATCH * 501} K={length}" for length in (10, 21, 32, 33, 49)))

    def built_in(self, sizes):
        return set(re.findall(r"requires (\w+) is from (\d+) to \2\n", self.forms(sizes)))

    def test_a_length_is_built_in_up_to_48_unless_it_is_a_rows(self):
        for value, limit in (
            ("sum[k](A[i, k] * A[k, j])", 48),
            ("sum[k](X[0, i] > A[0, k])", 48),
            ("sum[k](A[0, k] * X[0, i + k] ?? 0) / sum[k](A[0, k])", 48),
            ("sum[k](A[0, k])", 8),
            ("sum[k](A[i, k] * A[0, k])", 8),
            ("A[i, j] / sum[k](exp(A[i, k] - max[l](A[i, l])))", 8),
            ("sum[k](A[i, k] * A[k, j]) / sum[k](A[i, k])", 8),
        ):
            with self.subTest(value):
                self.source(f"""kernel k(A: f32[N, N], X: f32[M, N]) -> (Y: f32[N, N]) {{
                    Y[i, j] = {value} }}""")
                self.assertEqual(self.built_in(f"M=99 N={limit}"), {("N", str(limit))})
                self.assertEqual(self.built_in(f"M=99 N={limit + 1}"), set())

    def test_a_launcher_serves_other_values_of_a_size_that_is_built_in(self):
        self.source("""kernel k(A: bf16[M, K], B: bf16[K, N]) -> (C: f32[M, N]) {
            C[i, j] = sum[k](A[i, k] * B[k, j]) }""")
        fast, other = self.launcher("K=32").split("int hd_k(")[1].split("hd_launch(k_kernel,")
        self.assertIn("K == 32", fast)
        self.assertNotIn("K == 32", other)
        self.assertRegex(other, r"(?s)K % 8 == 0.*tensor_map.*k_kernel_open.*k_kernel_general")
        self.assertNotIn("k_kernel_open", self.launcher("K=64"))

    def test_a_product_of_differences_is_divided_quickly_and_in_vectors(self):
        self.source("""kernel k(X: f32[N, C, H - 2, W - 2], Z: f32[H, W]) -> (Y: f32[C]) {
            Y[c] = sum[n, y, x](X[n, c, y, x]) + Z[0, 0] }""")
        self.assertIn("vector(4)", self.schedule("N=32 C=128 H=128 W=128"))
        self.assertIn("divisor", self.forms("N=32 C=128 H=128 W=128"))
        self.check("N=5 C=3 H=12 W=20", "N=5 C=3 H=13 W=20", "N=5 C=3 H=3 W=3")

    def test_rows_of_a_large_quotient_are_read_in_vectors(self):
        self.source("""kernel k(W: bf16[N, K], S: bf16[N, K // 128]) -> (Y: f32[N]) {
            Y[n] = sum[k](W[n, k] * S[n, k // 128]) }""")
        self.assertIn("vector(8)", self.schedule("N=8192 K=4096"))
        self.check("N=5 K=1024", "N=5 K=1152")

    def test_a_few_groups_are_built_in_where_they_divide(self):
        self.source("""kernel k(X: f32[B, L, G * 4, D], K: f32[G]) -> (S: f32[B, L, G * 4]) {
            S[b, j, h] = max[d](X[b, j, h, d] * K[h // 4]) }""")
        self.assertIn("requires G is from 8 to", self.forms("B=32 G=8 L=2048 D=128"))
        self.assertNotIn("requires G is from 9 to", self.forms("B=32 G=9 L=2048 D=128"))
        self.check("B=2 G=3 L=9 D=128")

    def test_a_side_that_is_a_quotient_is_known_to_be_positive(self):
        self.source("""kernel k(X: f32[N, C, H, W], K: f32[O, C, 11, 11])
                -> (Y: f32[N, O, (H - 11) // 4 + 1, (W - 11) // 4 + 1]) {
            Y[n, o, y, x] = sum[c, r, s](X[n, c, 4 * y + r, 4 * x + s] * K[o, c, r, s]) }""")
        self.assertNotIn("max((H", self.forms("N=256 C=3 H=227 W=227 O=96"))
        self.check("N=2 C=3 H=27 W=31 O=20", "N=40 C=3 H=11 W=14 O=20")

    def test_a_store_with_an_open_stride_clears_nothing(self):
        self.source("""kernel k(A: f32[M], B: f32[P]) -> (C: f32[M * P]) {
            C[i * P + p] = A[i] * B[p] }""")
        self.assertNotIn("bytes at C", self.forms("M=1000 P=90"))
        self.check("M=7 P=90")
        self.source("""kernel k(A: f32[M], B: f32[P]) -> (C: f32[M * P]) {
            C[i * P + p] = A[i] * B[p] where p in 0..P - 1 }""")
        self.assertIn("bytes at C", self.forms("M=1000 P=90"))

    def test_a_depthwise_filter_is_not_computed_within_a_product(self):
        self.source("""kernel k(X: f32[C, H, W], D: f32[C, 3, 3], P: f32[O, C])
                -> (Y: f32[O, H, W]) {
            Z[c, y in 0..H, x in 0..W] = sum[r, s]((X[c, y + r - 1, x + s - 1] ?? 0) * D[c, r, s])
            Y[o, y, x] = sum[c](Z[c, y, x] * P[o, c]) }""")
        for channels in (64, 128):
            self.assertIn("Z: materialize", self.schedule(f"C={channels} H=512 W=512 O=128"))

    def test_a_loop_fetches_ahead_the_elements_that_it_replaces(self):
        self.source("""kernel k(inout Y: f32[T, D], inout Z: f32[D, T]) {
            for t in 1..T { Y[t, d] = 0.5 * Y[t - 1, d] + Y[t, d] }
            for t in 1..T { Z[d, T - 1 - t] = 0.5 * Z[d, T - t] + Z[d, T - 1 - t] } }""")
        self.assertIn("STEPS_T", self.launcher("T=4096 D=1000"))
        self.check("T=150 D=70", "T=1 D=70")

    def test_the_stores_of_a_loop_share_the_registers_for_earlier_results(self):
        stores = "\n".join(
            f"{y}[t, b] = X[t, b] + {y}[t - 1, b] ?? 0 - {y}[t - 16, b] ?? 0" for y in "UVW"
        )
        self.source(f"""kernel k(X: i64[T, B]) -> (U: i64[T, B], V: i64[T, B], W: i64[T, B]) {{
            for t in 0..T {{ {stores} }} }}""")
        first = self.launcher("T=2048 B=65536").split("__global__")[1]
        self.assertEqual(re.findall(r"long earlier\d*\[(\d+)\]", first), ["16", "1", "1"])
        self.check("T=50 B=70")

    def test_a_large_table_in_registers_takes_smaller_blocks(self):
        self.source("""kernel k(X: f32[N, D], C: f32[K, D]) -> (Y: f32[N]) {
            Y[n] = min[k](sum[d]((X[n, d] - C[k, d]) ** 2)) }""")
        self.assertEqual(self.bounds("N=2000000 K=10 D=12"), "128")
        self.assertEqual(self.bounds("N=20000000 K=2 D=2"), "256")
        self.check(f"N={BATCH * 5001} K=10 D=12")

    def test_a_recursive_filter_takes_long_stretches_and_looks_ahead(self):
        self.source("""kernel k(X: f32[B, T], K: f32[3]) -> (Y: f32[B, T]) {
            for t in 0..T {
              Y[b, t] = K[0] * X[b, t] + K[1] * X[b, t - 1] ?? 0 + K[2] * X[b, t - 2] ?? 0
                + 0.3 * Y[b, t - 1] ?? 0 - 0.2 * Y[b, t - 2] ?? 0 } }""")
        self.assertIn("STEPS_T = 64", self.launcher("B=16384 T=2048"))
        self.check("B=70 T=200", "B=70 T=131")
        self.source("""kernel k(X: f32[T, B], A: f32[P]) -> (Y: f32[T, B]) {
            for t in 0..T { Y[t, b] = X[t, b] + 0.01 * sum[p](A[p] * Y[t - 1 - p, b] ?? 0) } }""")
        self.assertIn("hd_prefetch_line(&X[", self.launcher("T=2000 B=8192 P=32"))
        self.assertNotIn("hd_prefetch_line(&X[", self.launcher("T=2000 B=65536 P=32"))
        self.check("B=70 T=75 P=32")

    def test_the_round_square_planes_of_a_long_star_are_built_in(self):
        self.source("""kernel k(X: f32[D, H, W], K: f32[5]) -> (Y: f32[D, H, W]) {
            Y[z, y, x] = sum[s](K[s] * ((X[z + s - 4, y, x] ?? 0) + (X[z, y + s - 4, x] ?? 0)
                                        + (X[z, y, x + s - 4] ?? 0) + (X[z + s, y, x] ?? 0)
                                        + (X[z, y + s, x] ?? 0) + (X[z, y, x + s] ?? 0))) }""")
        forms = self.forms("D=256 H=384 W=384")
        self.assertIn("requires H is from 384 to 384", forms)
        self.assertIn("requires W is from 384 to 384", forms)
        self.assertNotIn("requires D is from 256", forms)
        self.assertNotIn("requires W is from 388", self.forms("D=256 H=388 W=388"))
        self.assertNotIn("requires W is from 384", self.forms("D=256 H=320 W=384"))
        self.check(f"D={BATCH} H=128 W=128", f"D={BATCH} H=128 W=132")

    def test_a_long_star_has_a_budget_of_registers_unless_it_would_spill(self):
        for element, arm, bounds in (
            ("f32", "x + s]", "128, 4"),
            ("f64", "x + s]", "128, 3"),
            ("f32", "x + s + 5] ?? 0", "128"),
            ("f32", "(x + s - 4) % W]", "128"),
            ("f32", "max(x + s - 4, 0)]", "128"),
        ):
            self.source(f"""type T = {element}
              kernel k(X: T[D, H, W]) -> (Y: T[D - 8, H - 8, W - 8]) {{
                Y[z, y, x] = sum[s in 0..9](X[z + s, y + 4, x + 4] + X[z + 4, y + s, x + 4]
                                            + X[z + 4, y + 4, {arm}) }}""")
            self.assertEqual(self.bounds("D=300 H=340 W=500"), bounds, arm)
            self.check(f"D={8 + BATCH} H=72 W=136")

    def test_a_short_periodic_star_keeps_three_blocks(self):
        self.source("""kernel k(X: f32[D, H, W]) -> (Y: f32[D, H, W]) {
            Y[z, y, x] = sum[s in -2..3](X[(z + s) % D, y, x] + X[z, (y + s) % H, x]
                                         + X[z, y, (x + s) % W]) }""")
        self.assertEqual(self.bounds("D=300 H=340 W=500"), "128, 3")
        self.check(f"D={8 + BATCH} H=72 W=136")

    def test_a_wide_periodic_array_needs_no_division(self):
        self.source("""kernel k(X: u8[H, W]) -> (Y: u8[H, W]) {
            Y[y, x] = max[r in -2..3, s in -2..3](X[(y + r) % H, (x + s) % W]) }""")
        self.assertIn("hd_wrap(", self.launcher("H=4096 W=4096"))
        self.assertIn("requires H is from 64 to", self.forms("H=4097 W=4096"))
        self.check(f"H={129 * BATCH} W=128", f"H={65 * BATCH} W=65")
        self.check(f"H=1 W={16384 * BATCH}", f"H={16384 * BATCH} W=1")

    def test_small_square_matrices_are_planned_as_with_fixed_sizes(self):
        self.source("""kernel k(X: f32[B, M, M], Y: f32[B, M, M]) -> (Z: f32[B, M, M]) {
            Z[b, i, j] = sum[k](X[b, i, k] * Y[b, k, j]) }""")
        fixed = self.hierc("k.hd --emit schedule --arch sm_90 --assume B=100000 -D M=12").stdout
        self.assertEqual(self.schedule("B=100000 M=12"), fixed)
        self.assertNotIn("requires M is from 49 to 49", self.forms("B=100000 M=49"))
        self.check(f"B={9 * BATCH} M=12")

    def test_the_side_of_a_square_temporary_stays_open(self):
        self.source("""kernel k(X: f32[B, M]) -> (Y: f32[B, M]) {
            S[b, i, j] = exp(X[b, i] - X[b, j])
            Y[b, i] = sum[j](S[b, i, j]) }""")
        self.assertNotIn("M == 12", self.launcher("B=100000 M=12"))
        self.assertIn("M == 8", self.launcher("B=100000 M=8"))

    def test_resident_blocks_find_their_tiles_in_32_bits(self):
        self.source("""kernel k(X: bf16[N, H, W, G, C], F: bf16[G, K, 3, 3, C])
                -> (Y: bf16[N, H, W, G, K]) {
            Y[n, y, x, g, k] = sum[r, s, c]((X[n, y + r - 1, x + s - 1, g, c] ?? 0)
                                            * F[g, k, r, s, c]) }""")
        text = self.launcher("N=128 H=28 W=28 G=8 C=64 K=64")
        self.assertEqual(text.count("for (int tile = blockIdx.x;"), 2)
        self.assertEqual(text.count("const int in_matrix = tile % divisor;"), 2)
        self.assertEqual(text.count("const int x0 = tile_row % divisor"), 2)

    def test_a_guard_that_divides_has_no_branches(self):
        self.source("""kernel k(X: f32[N, C, H, W], K: f32[O, C, 3, 3]) -> (Y: f32[N, O, H, W]) {
            Y[n, o, y, x] = sum[c, r, s]((X[n, c, y + r - 1, x + s - 1] ?? 0) * K[o, c, r, s]) }
            schedule k { Y: unit(simt) }""")
        sizes = "N=32 C=64 O=64 H=56 W=56"
        self.assertRegex(self.launcher(sizes), r"< H\)+\s+&\s+\(")
        self.assertIn("requires N is a multiple of 32", self.forms(sizes))
        self.check("N=2 C=16 O=64 H=8 W=8", "N=2 C=17 O=65 H=7 W=9")

    def test_opposite_borders_are_cleared_by_one_launch(self):
        self.source("""kernel k(X: f32[N, N, N]) -> (Y: f32[N, N, N]) {
            Y[z in 4..N-4, y in 4..N-4, x in 4..N-4] = X[z - 4, y, x] + X[z + 4, y, x] }""")
        self.assertEqual(len(self.launches("N=388")), 4)

    def test_a_batch_of_small_transposes_gets_a_tile_that_fits(self):
        self.source("kernel k(X: f32[B, M, N]) -> (Y: f32[B, N, M]) { Y[b, n, m] = X[b, m, n] }")
        self.assertIn("block(m=24, n=24, b=1)", self.schedule("B=100000 M=17 N=19"))
        self.assertNotIn("divisor", self.forms("B=100000 M=17 N=19"))
        self.check(*(f"B={4 * BATCH} {sides}" for sides in ("M=17 N=19", "M=20 N=24", "M=9 N=70")))

    def test_a_strided_gather_clears_nothing(self):
        self.source("""kernel k(G: f32[N, H // 2, W // 2]) -> (Y: f32[N, H, W]) {
            Y[n, 2 * y + r - 1, 2 * x + s - 1]? += G[n, y, x] where r in 0..3, s in 0..3 }""")
        self.assertEqual(len(self.launches("N=64 H=112 W=112")), 1)
        self.check(f"N={BATCH} H=48 W=48", f"N={BATCH} H=47 W=48", f"N={BATCH} H=48 W=47")

    def test_a_border_is_stored_with_what_it_surrounds(self):
        self.source("""kernel k(X: f32[H, W]) -> (Y: f32[H, W]) {
            Y[y in 2..H-2, x in 2..W-2] = X[y - 2, x + 2] }""")
        line = "k.hd --arch sm_90 --explain --assume H=4096 --assume W=4096"
        self.assertEqual([each["statements"] for each in self.json(line)["launches"]], [["Y"]])

    def test_only_the_border_of_a_large_result_is_cleared(self):
        # With no long reduction, the border would be stored by the statement's own launch.
        self.source("""kernel k(X: f32[H, W, 100]) -> (Y: f32[H, W]) {
            Y[y in 2..H-2, x in 2..W-2] = sum[k](X[y - 2, x + 2, k]) }""")
        self.assertIn("Y_zero", self.forms("H=4096 W=4096"))
        self.assertNotIn("Y_zero", self.forms("H=64 W=64"))
        # An array this thin is all border.
        self.assertNotIn("Y_zero", self.forms("H=1 W=16000000"))

    def test_whole_steps_of_a_long_window_have_no_guards(self):
        self.source("""kernel k(X: f32[N], K: f32[T]) -> (Y: f32[N - T + 1]) {
            Y[i] = sum[t](X[i + t] * K[t]) }""")
        self.assertNotIn("<(t + dt, T)", self.forms("N=1000000 T=128"))
        self.assertIn("<(t + dt, T)", self.forms("N=1000000 T=129"))
        self.check(f"N={1024 * BATCH} T=128", f"N={1024 * BATCH + 1} T=129")

    def test_a_short_line_is_one_step(self):
        self.source("""kernel k(X: f32[N], K: f32[T]) -> (Y: f32[N - T + 1]) {
            Y[i] = sum[t](X[i + t] * K[t]) }""")
        self.assertNotIn("block(t=", self.schedule("N=10000000 T=24"))
        for taps, step in ((25, 25), (48, 48), (63, 16)):
            self.assertIn(f"block(t={step},", self.schedule(f"N=10000000 T={taps}"))
        self.check(*(f"N={8192 * BATCH} T={taps}" for taps in (9, 24, 33, 49)))

    def test_a_short_ragged_window_across_channels_takes_shorter_steps(self):
        self.source("""kernel k(X: f32[N, C], K: f32[T, C]) -> (Y: f32[N - T + 1, C]) {
            Y[i, c] = sum[t](X[i + t, c] * K[t, c]) }""")
        for taps, step in ((32, 16), (33, 12), (63, 16)):
            self.assertIn(f"block(t={step},", self.schedule(f"N=100000 C=256 T={taps}"))
        self.check(*(f"N={128 * BATCH} C=64 T={taps}" for taps in (9, 24, 33)))

    def test_the_first_half_of_a_short_row_has_no_guards(self):
        self.source("""kernel k(X: f16[R, C]) -> (Y: f16[R, C]) {
            m[r] = max[c](X[r, c])
            Y[r, c] = X[r, c] - m[r] }""")
        singles = "--schedule 'Y: block(c=128, r=8) thread(c=8, r=1) vector(1)'"
        forms = self.hierc(f"k.hd --emit ir --arch sm_90 {assuming('R=400000 C=77')} {singles}")
        self.assertIn("requires C is from 65 to", forms.stdout)
        self.assertNotIn("C >= 65", self.launcher("R=400000 C=77"))
        self.check(*(f"R={1024 * BATCH + 1} C={length}" for length in (65, 127, 129)))

    def test_a_snug_row_is_built_in_only_where_it_saves_much(self):
        self.source("""kernel k(X: bf16[T, E], G: bf16[E]) -> (Q: i8[T, E]) {
            N[t, e] = X[t, e] * rsqrt(mean[k](X[t, k] ** 2)) * G[e]
            top[t] = max[e](abs(N[t, e]))
            Q[t, e] = i8(round(N[t, e] / top[t])) }""")
        self.assertIn("block(e=5120, ", self.schedule("T=8192 E=5120"))
        self.assertIn("requires E is from 5120 to", self.forms("T=8192 E=5120"))
        self.assertNotIn("requires E is from 5120 to", self.forms("T=8192 E=5112"))
        self.assertNotIn("block(e=5120, ", self.schedule("T=8 E=5120"))

    def test_a_merged_open_axis_is_tiled_as_a_fixed_one_is(self):
        self.source("""kernel k(X: f32[N, C, W]) -> (Y: f32[N, C, W + 3]) {
            Y[n, c, x] = sum[s in 0..6](X[n, c, x + s - 4] ?? 0) }""")
        self.assertRegex(self.schedule("N=100 C=100 W=10000"), r"thread\(x=[248], ")

    def test_whole_steps_of_a_loop_have_no_guards(self):
        self.source("""kernel k(X: f32[T, D]) -> (Y: f32[T, D]) {
            for t in 0..T { Y[t, d] = 0.5 * (Y[t - 1, d] ?? 0) + X[t, d] } }""")
        self.assertIn("STEPS_T = 32", self.launcher("T=64 D=1000"))
        self.assertIn("STEPS_T = 16", self.launcher("T=64 D=1000000"))
        self.assertNotIn("<(t + dt, T)", self.forms("T=64 D=1000"))
        self.assertIn("<(t + dt, T)", self.forms("T=65 D=1000"))
        self.assertIn("__launch_bounds__(64, 1)", self.launcher("T=64 D=1000"))
        self.assertIn("__launch_bounds__(256)", self.launcher("T=64 D=1000000"))
        self.check("T=64 D=70", "T=65 D=70", "T=0 D=70")

    def test_the_steps_of_a_loop_fit_the_registers(self):
        self.source("""kernel k(X: f32[T, P, D]) -> (Y: f32[T, D]) {
              for t in 0..T { Y[t, d] = 0.5 * (Y[t - 1, d] ?? 0) + sum[p](X[t, p, d]) } }""")
        self.assertIn("STEPS_T = 32", self.launcher("T=4096 P=2 D=1000"))
        self.assertIn("STEPS_T = 16", self.launcher("T=4096 P=8 D=1000"))
        self.check("T=48 P=2 D=70", "T=130 P=8 D=70")

    def test_a_loop_with_two_inputs_takes_a_step_for_each_lane(self):
        for element in ("f32", "f64"):
            self.source(f"""type E = {element}
                kernel k(A: E[T, D], X: E[T, D]) -> (Y: E[T, D]) {{
                  for t in 0..T {{ Y[t, d] = A[t, d] * (Y[t - 1, d] ?? 0) + X[t, d] }} }}""")
            self.assertIn("STEPS_T = 32", self.launcher("T=4096 D=1000"))
            self.check("T=48 D=70", "T=130 D=70")

    def test_a_short_product_in_whole_steps_has_no_ragged_one(self):
        self.assertNotIn("The end of k", self.forms("M=4096 N=4096 K=32"))
        self.assertIn("The end of k", self.forms("M=4096 N=4096 K=33"))
        self.check(
            *(f"M={256 * BATCH} {rest}" for rest in ("N=512 K=32", "N=513 K=33", "N=512 K=0"))
        )

    def test_a_batch_of_small_products_divides_nothing(self):
        self.source("""kernel k(X: f32[B, M, M], Y: f32[B, M, M]) -> (Z: f32[B, M, M]) {
            Z[b, i, j] = sum[k](X[b, i, k] * Y[b, k, j]) }""")
        self.assertNotIn("divisor", self.forms("B=10000 M=16"))
        self.assertNotIn("divisor", self.forms("B=10000 M=32"))
        self.check(*(f"B={9 * BATCH} M={side}" for side in (15, 16, 17, 32)))

    def test_a_product_of_indices_is_divided_in_32_bits_if_it_fits(self):
        self.source("""kernel k(X: f32[B, N]) -> (Y: f32[B, N]) {
            Y[b, f] = sum[t](X[b, t] * (f * t % N)) }""")
        self.assertIn("divisor(N)", self.forms("B=256 N=4001"))
        self.assertNotIn("divisor(N)", self.forms("B=256 N=50001"))
        self.check("B=37 N=101")

    def test_a_bound_that_would_overflow_narrows_nothing(self):
        self.source("""kernel k(X: f32[N], Z: f32[M]) -> (Y: i64) {
            Y = sum[t in 0..N](t < 2 ? t * M * M * M % N : 0) + i64(0 * Z[0] + 0 * X[0]) }""")
        self.assertNotIn("2147483647", self.forms("N=60 M=8"))
        self.check("N=60 M=1500001")

    def test_a_launcher_serves_sizes_that_tiles_do_not_divide(self):
        self.source("kernel k(X: f32[R, C]) -> (Y: f32[C]) { Y[c] = sum[r](X[r, c]) }")
        self.assertIn("requires R is a multiple", self.forms("R=4096 C=4096"))
        self.assertNotRegex(self.launcher("R=4096 C=4096"), r"R % \d+ == 0|C % \d\d+ == 0")

    def test_a_launcher_keeps_its_bins_at_larger_sizes(self):
        self.source("kernel k(A: u8[N], V: u8[N]) -> (H: i64[256]) { H[A[i]] += V[i] }")
        self.assertIn("8421504", self.forms("N=4000000"))
        self.assertNotIn("8421504", self.launcher("N=4000000"))

    def test_a_launcher_stores_a_buried_product_only_while_it_is_small(self):
        self.source("""kernel k(X: f32[N, 32], W: f32[N, C]) -> (F: f32[N, C]) {
            F[i, c] = sum[j](exp(-sum[d]((X[i, d] - X[j, d]) ** 2)) * W[j, c]) }""")
        launch, scratch = self.launcher("N=4096 C=3").split("size_t hd_k_scratch_bytes")
        self.assertIn("N * N <= (1 << 29)", launch)
        self.assertNotIn("N * N * 4", scratch)

    def test_the_schedule_of_a_parted_sum_can_be_given_back(self):
        for body in ("X[n, i] * S[i, j] * X[n, j]", "abs(X[n, i] - S[i, j] * X[n, j])"):
            self.source(f"""kernel k(X: f32[N, D], S: f32[D, D]) -> (Y: f32[N]) {{
                Y[n] = sum[i, j]({body}) }}""")
            (self.folder / "given.hd").write_text(self.schedule("N=70 D=33"))
            options = f"--arch sm_90 {assuming('N=70 D=33')} --schedule given.hd"
            self.assertEqual(
                self.hierc(f"k.hd --emit cuda {options}").stdout, self.launcher("N=70 D=33")
            )

    def test_stores_with_gaps_keep_neighbouring_threads_together(self):
        self.source("""kernel k(X: u8[H + 1, W + 1]) -> (Y: u8[H, W, 3]) {
            Y[y, x, 0] = X[y, x]
            Y[y, x, 1] = X[y + 1, x]
            Y[y, x, 2] = X[y, x + 1] }""")
        self.assertIn("thread(x=1,", self.schedule("H=4000 W=6000"))
        self.check(f"H={40 * BATCH} W=512")

    def test_a_stencil_is_tiled_alike_however_it_is_spelt(self):
        tilings = set()
        for body in (
            "sum[s in 0..3](X[y + s, x + 1] + X[y + 1, x + s])",
            "X[y, x + 1] + X[y + 2, x + 1] + X[y + 1, x] + X[y + 1, x + 2] + 2 * X[y + 1, x + 1]",
        ):
            self.source(f"kernel k(X: f32[H + 2, W + 4]) -> (Y: f32[H, W]) {{ Y[y, x] = {body} }}")
            tilings.add(self.schedule("H=8192 W=8192"))
        self.assertEqual(len(tilings), 1, tilings)
        self.assertNotIn("y=1) order", tilings.pop())

    def test_a_block_that_cuts_sectors_is_predicted_to_be_slower(self):
        self.source("kernel k(X: f32[H, W]) -> (Y: f32[H, W]) { Y[y, x] = X[y, x] }")

        def seconds(block):
            words = f"-D H=8192 -D W=8192 --schedule 'Y: block({block}) thread(x=1, y=1)'"
            (launch,) = self.json(f"k.hd --explain --arch sm_90 {words}")["launches"]
            return launch["predicted_seconds"]

        self.assertGreater(seconds("x=2, y=128"), 2 * seconds("x=256, y=1"))

    def test_what_a_schedule_leaves_out_is_chosen_to_suit_it(self):
        self.source("kernel k(X: f32[H, W]) -> (Y: f32[W, H]) { Y[x, y] = X[y, x] }")
        for pin, kept in (("block(y=128)", "block(y=128,"), ("thread(x=2)", "x=2) order")):
            words = f"--arch sm_90 -D H=8192 -D W=8192 --schedule 'Y: {pin}'"
            schedule = self.hierc(f"k.hd --emit schedule {words}").stdout
            self.assertIn(kept, schedule)
            self.assertIn("shared(X)", schedule)

    def test_turned_pixels_are_taken_in_squares(self):
        self.source("""kernel k(X: u8[H, W, 3]) -> (Y: u8[W, H, 3]) {
            Y[x, y, c] = X[H - 1 - y, x, c] }""")
        self.assertIn("block(c=3, y=64, x=64)", self.schedule("H=4000 W=3000"))
        self.check(f"H={37 * BATCH} W=45")

    def test_the_shifts_of_a_correlation_share_a_thread(self):
        self.source("""kernel k(L: f32[C, H, W], R: f32[C, H, W]) -> (Y: f32[D, H, W]) {
            Y[d, y, x] = sum[c](L[c, y, x] * (R[c, y, x - d] ?? 0)) }""")
        self.assertIn("thread(x=4, y=1, d=16)", self.schedule("C=32 H=512 W=1024 D=64"))
        self.check(f"C=12 H={8 * BATCH} W=128 D=16", f"C=11 H={8 * BATCH} W=131 D=13")


if __name__ == "__main__":
    unittest.main()
