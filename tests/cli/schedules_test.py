"""Schedules that were printed for other sizes, or by an earlier release."""

import re
import unittest
from pathlib import Path

from support import DEVICE, HiercTest

HERE = Path(__file__).resolve().parent
EMIT = "k.hd --arch sm_90 --emit schedule"
IGNORED = "warning: this line is ignored"

PAIRS = """
kernel pairs(X: f32[N], Y: f32[M]) -> (C: f32, C_total: f32[N]) {
  C = sum[i, j](abs(X[i] - Y[j]))
  C_total[row_at] = cumsum[row_at](X[row_at])
}
"""
FOR_MANY_PAIRS = "C_sum: materialize skeleton(contract) C: skeleton(reduce) block(i=8192) order(i)"
FEW = "-D N=100 -D M=100"

DECODE = """
kernel decode(Q: f16[256, 64], K: f16[256, 2048, 64], V: f16[256, 2048, 64]) -> (O: f16[256, 64]) {
  S[h, j] = sum[d](Q[h, d] * K[h, j, d])
  E[h, j] = exp(S[h, j] - max[k](S[h, k]))
  O[h, d] = sum[j](E[h, j] * V[h, j, d]) / sum[j](E[h, j])
}
"""

STRIPS = """
kernel gradients(X: bf16[T, E], W: bf16[V, E]) -> (dX: f32[T, E], dW: f32[V, E]) {
  Z[t, v] = sum[e](X[t, e] * W[v, e])
  dZ[t, v] = bf16(sigmoid(Z[t, v]))
  dX[t, e] = sum[v](dZ[t, v] * W[v, e])
  dW[v, e] = sum[t](dZ[t, v] * X[t, e])
}
"""

GROUPS = """
kernel groups(X: bf16[T, K], Key: i32[T], W: bf16[G, N, K]) -> (Y: f32[T, N]) {
  Y[t, n] = sum[k](X[t, k] * W[Key[t], n, k])
}
"""

WIDENED = """
kernel widened(S: f32[512, 512], V: f16[512, 64]) -> (Y: f64[512, 64]) {
  T[i, d] = sum[j](S[i, j] / sqrt(128) * V[j, d])
  Y[i, d] = T[i, d] + 1
}
"""

needs_device = unittest.skipIf(DEVICE == "none", "there is no device")


def stored(kind):
    """Each program with its options, and its schedule."""
    for block in (HERE / "stored_schedules.txt").read_text().split("\n\n")[1:]:
        if heading := re.match(rf"# {kind} (\S+)(.*)", block):
            yield HERE.parents[1] / heading[1], heading[2], block


def launches(schedule):
    """Each launch's directives by its line's target, less the names, which may be another's."""
    lines = re.findall(r"^ *(\S+):.*(skeleton.*)", schedule, re.MULTILINE)
    return {
        target: set(re.findall(r"\w+\(.*?\)", re.sub(r"\w+=|order\(.*?\)", "", choices)))
        for target, choices in lines
    }


class OtherSizes(HiercTest):
    def test_a_line_for_a_statement_that_is_not_made_is_ignored(self):
        self.source(PAIRS)
        schedule = f"--schedule '{FOR_MANY_PAIRS} C_total: block(row_at=512)'"
        self.assertEqual(self.hierc(f"{EMIT} -D N=20000 -D M=20000 {schedule}").stderr, "")
        done = self.hierc(f"{EMIT} {FEW} {schedule}", says="makes no statement 'C_sum'")
        self.assertIn("block(row_at=512)", done.stdout)
        self.assertEqual(done.stderr.count(IGNORED), 2)

    def test_a_line_with_an_index_that_is_not_made_is_ignored(self):
        schedule = "--schedule 'C: skeleton(reduce) block(i_j=128, k=64) order(i_j, k)'"
        self.assertEqual(self.hierc(f"{EMIT} -D M=1 -D K=4096 -D N=4096 {schedule}").stderr, "")
        done = self.hierc(f"{EMIT} {schedule}", says=(IGNORED, "makes no index 'i_j'"))
        self.assertEqual(done.stdout, self.hierc(EMIT).stdout)

    def test_strips_and_groups_open_at_sizes_that_cut_them_otherwise(self):
        for source, line, printed_at, opened_at in (
            (STRIPS, "dZ: strips(2)", "-D T=64 -D V=600 -D E=32", "-D T=600 -D V=64 -D E=32"),
            (
                GROUPS,
                "Y: unit(mma)",
                "-D T=99 -D N=64 -D K=64 -D G=4",
                "-D T=99 -D N=64 -D K=4 -D G=4",
            ),
        ):
            self.source(source)
            printed = self.hierc(f"{EMIT} {printed_at} --schedule '{line}'").stdout
            lines = " ".join(printed.splitlines()[1:-1])
            self.hierc(f"{EMIT} {opened_at} --schedule '{lines}'", says=IGNORED)

    def test_a_line_for_a_sum_that_a_literal_once_widened_is_ignored(self):
        self.source(WIDENED)
        line = "T: inline Y: skeleton(contract) unit(mma) block(i=16, d=32, j=32) vector(2)"
        self.hierc(f"{EMIT} --schedule '{line}'", says=IGNORED)

    def test_a_warning_is_given_once_and_needs_no_action(self):
        for action in ("k.hd", EMIT, "k.hd --emit cuda"):
            done = self.hierc(f"{action} --schedule 'C_max: block(i=32|64) C: block(i=32|64)'")
            self.assertEqual(done.stderr.count(IGNORED), 1)

    def test_a_printed_line_is_judged_only_at_the_sizes_of_a_call(self):
        self.source(PAIRS)
        for line in ("C_max: inline", "C_max: materialize", "C: skeleton(reduce) block(i2_j2=64)"):
            self.assertEqual(self.hierc(f"k.hd --schedule '{line}'").stderr, "")
            self.hierc(f"{EMIT} {FEW} --schedule '{line}'", says=IGNORED)

    def test_a_misspelt_name_is_an_error_even_beside_a_stale_line(self):
        self.source(PAIRS)
        for line, says in {
            "D: vector(1)": "no statement stores to 'D'",
            "C_totl: skeleton(scan)": "did you mean 'C_total'?",
            "C@2: vector(1)": "stores to 'C' 1 time",
            "C_total: block(row_ta=512)": "has no index 'row_ta'",
            "C: block(i_j=64, jj=2)": "has no index 'jj'",
            "C: shared(Z)": "has no array 'Z'",
            "C_sum: blok(i=4)": "no directive 'blok'",
        }.items():
            for stale in ("", "C_max: vector(1)"):
                self.hierc(f"{EMIT} {FEW} --schedule '{stale} {line}'", 1, says)

    def test_a_line_for_what_is_made_is_honoured_or_refused(self):
        self.source(PAIRS)
        many = (
            "-D N=20000 -D M=20000 --schedule 'C_sum: skeleton(contract) block(i=64) thread(i=5)'"
        )
        self.hierc(f"{EMIT} {many}", 1, "not divide")
        self.hierc(f"{EMIT} {FEW} --schedule 'C: block(j_i=64) thread(j_i=5)'", 1, "not divide")

    def test_the_row_that_attention_is_given_can_be_named(self):
        self.source(DECODE)
        self.assertIn("j_row", self.hierc(EMIT).stdout)
        self.hierc(f"{EMIT} -o chosen.hd")
        again = self.hierc("k.hd --arch sm_90 --emit cuda --schedule chosen.hd")
        self.assertEqual(again.stderr, "")
        self.assertEqual(again.stdout, self.hierc("k.hd --arch sm_90 --emit cuda").stdout)

    @needs_device
    def test_what_is_left_of_the_schedule_gives_right_results(self):
        self.source(PAIRS)
        self.hierc(f"k.hd --check {FEW} --schedule '{FOR_MANY_PAIRS}'", says=IGNORED)

    @needs_device
    def test_a_sweep_never_times_an_alternative_that_it_ignored(self):
        sweep = "C_max: vector(1) C: skeleton(map) block(i=8, j=8) thread(j=2|3)"
        report = self.json(f"k.hd --bench -D M=8 -D N=8 -D K=8 --schedule '{sweep}'", says=IGNORED)
        self.assertEqual([each["label"] for each in report["candidates"]], ["C: thread(j=2)"])
        self.assertEqual([each["label"] for each in report["skipped"]], ["C: thread(j=3)"])


class EarlierRelease(HiercTest):
    def follow(self, path, line, schedule):
        self.source(path.read_text())
        (self.folder / "stored.hd").write_text(schedule)
        return self.hierc(f"{line} --schedule stored.hd")

    def test_the_lines_for_the_users_statements_are_honoured(self):
        for path, options, schedule in stored("plan"):
            with self.subTest(path.stem):
                chosen = launches(self.follow(path, f"{EMIT} {options}", schedule).stdout).values()
                names = re.findall(r"\w+", path.read_text())
                for target, choices in launches(schedule).items():
                    if target.partition("@")[0] in names:
                        # A launch that now takes in more statements may make further choices.
                        self.assertTrue(any(choices <= each for each in chosen), target)

    @needs_device
    def test_they_give_right_results(self):
        for path, options, schedule in stored("check"):
            with self.subTest(path.stem):
                self.follow(path, f"k.hd --check {options}", schedule)


if __name__ == "__main__":
    unittest.main()
