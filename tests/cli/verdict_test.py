"""What --expect passes, fails and calls inconclusive, on programs whose errors build up."""

import unittest

import numpy as np
from support import DEVICE, HiercTest

RUN = "k.hd --run --device cpu"

LAYERS = """
type T = f32
kernel layers(X: T[N, D], Wq: T[L, D, D], Wk: T[L, D, D], W: T[L, D, D]) -> (Y: T[N, D]) {
  Y[i, d] = X[i, d]
  for l in 0..L {
    r[i] = rsqrt(mean[d](Y[i, d] ** 2) + 1e-5)
    Z[i, d] = T(Y[i, d] * r[i])
    Q[i, e] = T(sum[d](Z[i, d] * Wq[l, d, e]) / sqrt(D))
    K[i, e] = T(sum[d](Z[i, d] * Wk[l, d, e]) / sqrt(D))
    S[i, j] = sum[d](Q[i, d] * K[j, d]) / sqrt(D)
    E[i, j] = exp(S[i, j] - max[k](S[i, k]))
    Y[i, d] += sum[j](E[i, j] * Z[j, d]) / sum[j](E[i, j])
    Y[i, e] += max(0, sum[d](Y[i, d] * W[l, d, e]) / sqrt(D))
  }
}
"""

CONJUGATE_GRADIENTS = """
kernel solve(B: f32[N]) -> (Y: f32[N]) {
  R[i] = B[i]
  P[i] = B[i]
  for t in 0..10 {
    Q[i] = 2.1 * P[i] - P[i - 1] ?? 0 - P[i + 1] ?? 0
    rr = sum[i](R[i] ** 2)
    alpha = rr / sum[i](P[i] * Q[i])
    Y[i] += alpha * P[i]
    R[i] -= alpha * Q[i]
    P[i] = R[i] + sum[j](R[j] ** 2) / rr * P[i]
  }
}
"""

NORMALISE = """
kernel normalise(X: f32[N], Variance: f32[N]) -> (Y: f32[N]) {
  Scale[i] = Variance[i] + 1e-5
  Y[i] = sum[j](X[i] * rsqrt(Scale[j]))
}
"""

LOGISTIC_MAP = """
kernel logistic(X: f32[N], steps: i32) -> (Y: f32[N]) {
  Y[i] = X[i]
  for t in 0..steps { Y[i] = 3.9 * Y[i] * (1 - Y[i]) }
}
"""


def layers(x, wq, wk, w):
    y, root = np.float64(x), np.sqrt(x.shape[1])
    for each_q, each_k, each in zip(wq, wk, w):
        z = y / np.sqrt((y**2).mean(1, keepdims=True) + 1e-5)
        e = np.exp((z @ each_q) @ (z @ each_k).T / root**3)
        y = y + e @ z / e.sum(1, keepdims=True)
        y = y + np.maximum(0, y @ each / root)
    return y


def conjugate_gradients(b):
    y, r, p = np.zeros(len(b)), np.float64(b), np.float64(b)
    for _ in range(10):
        q, rr = np.convolve(p, [-1, 2.1, -1], "same"), r @ r
        y, r = y + rr / (p @ q) * p, r - rr / (p @ q) * q
        p = r + r @ r / rr * p
    return y


def uniform(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


class Verdicts(HiercTest):
    def assert_fails(self, line, expected):
        self.save(y=np.float32(expected))
        report = self.json(f"{line} --expect Y=y.npy", status=1)
        self.assertEqual((report["passed"], report["inconclusive"]), (False, False))

    def assert_tells_apart(self, line, right):
        self.save(y=np.float32(right))
        self.assertIn("passed", self.hierc(f"{line} --expect Y=y.npy").stdout)
        self.assert_fails(line, 1.01 * right)
        self.assert_fails(line, 0 * right)

    def against_itself(self, line, status):
        self.hierc(f"{line} --out Y=y.npy")
        return self.hierc(f"{line} --expect Y=y.npy", status).stdout

    @unittest.skipIf(DEVICE == "none", "there is no GPU, real or emulated")
    def test_a_gradient_is_compared_with_finite_differences(self):
        self.source("kernel k(X: f32[9]) -> (G: f32[9]) { G = grad(sum[i](log(X[i])), X) }")
        (check,) = self.json("k.hd --check --in X=random:1..2")["checks"]
        self.assertEqual([(g["name"], g["result"]) for g in check["gradients"]], [("X", "right")])
        done = self.hierc("k.hd --check", status=1)
        self.assertIn("the gradient of X, at line 1: inconclusive", done.stdout)

    def test_layers_of_a_transformer(self):
        self.source(LAYERS)
        x, (wq, wk, w) = uniform(8, 24), uniform(3, 3, 24, 24)
        self.save(x=x, wq=wq, wk=wk, w=w)
        line = f"{RUN} --in X=x.npy --in Wq=wq.npy --in Wk=wk.npy --in W=w.npy"
        right = layers(x, wq, wk, w)
        self.assert_tells_apart(line, right)
        self.assertIn("passed", self.against_itself(f"{line} -D T=bf16", 0))
        self.assert_fails(f"{line} -D T=bf16", 0 * right)

    def test_keys_within_rounding_of_a_tie_may_sort_either_way(self):
        self.source("kernel k(X: f32[N]) -> (Y: f32[N]) { Y[k] = argsort[j](exp(X[j]))[k] }")
        self.save(x=np.r_[np.float32([2e-8, 1e-8]), np.arange(1, 9, dtype="f4")])
        line = f"{RUN} --in X=x.npy"
        for pair in ([0, 1], [1, 0]):
            self.save(y=np.float32([*pair, *range(2, 10)]))
            self.assertIn("passed", self.hierc(f"{line} --expect Y=y.npy").stdout)
        self.assert_fails(line, [0, 1, 3, 2, *range(4, 10)])

    def test_exact_ties_must_keep_their_order(self):
        self.source("kernel k(X: f32[N]) -> (Y: f32[N]) { Y[k] = argsort[j](-X[j])[k] }")
        self.save(x=np.float32([3, 3, 2, 1]))
        self.assert_fails(f"{RUN} --in X=x.npy", [1, 0, 2, 3])

    def test_conjugate_gradients(self):
        self.source(CONJUGATE_GRADIENTS)
        self.save(b=uniform(60))
        self.assert_tells_apart(f"{RUN} --in B=b.npy", conjugate_gradients(uniform(60)))

    def test_the_advice_on_nans_names_the_input_and_works(self):
        self.source(NORMALISE)
        line = f"{RUN} -D N=40 --in X=random --in Variance=random"
        said = self.against_itself(line, 1)
        self.assertRegex(said, "(?s): inconclusive\n.*'rsqrt' on line 4")
        self.assertTrue(said.endswith("as with --in Variance=random:0..1\n"), said)
        report = self.json(f"{line} --expect Y=y.npy", status=1)
        self.assertEqual((report["passed"], report["inconclusive"]), (False, True))
        (array,) = report["checks"][0]["arrays"]
        self.assertEqual((array["nans"], array["wrong"], array["inconclusive"]), (40, 0, True))
        self.assertIn(array["advice"], said)
        self.against_itself(f"{line}:0..1", 0)

    def test_results_that_all_underflow_are_inconclusive_but_exact_zeros_are_not(self):
        self.source("kernel k(X: f32[8, N]) -> (Y: f32[8]) { Y[r] = prod[i](X[r, i]) }")
        line = f"{RUN} -D N=384 --in X=random"
        said = self.against_itself(line, 1)
        self.assertRegex(said, "(?s): inconclusive\n.*underflow.* --in X=random:0.9..1.1\n")
        self.against_itself(f"{line}:0.9..1.1", 0)
        self.save(x=np.zeros((8, 384), np.float32))
        self.against_itself(f"{RUN} --in X=x.npy", 0)

    def test_the_advice_on_chaos_names_the_loop_and_works(self):
        self.source(LOGISTIC_MAP)
        line = f"{RUN} -D N=40 --in X=random:0.1..0.9"
        said = self.against_itself(f"{line} -D steps=200", 1)
        self.assertIn("fewer steps of the loop over 't', which ends at steps", said)
        self.against_itself(f"{line} -D steps=8", 0)


if __name__ == "__main__":
    unittest.main()
