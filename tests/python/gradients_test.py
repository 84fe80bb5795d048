"""PyTorch and JAX get a kernel's true gradient, or an error: never a wrong one."""

import unittest

import hierrt
import numpy as np
from numpy.testing import assert_allclose
from support import REAL_GPU, require

TRIPLE = "kernel triple(inout X: f32[N]) { X[i] = 3 * X[i] }"
TIMES = "kernel times(X: f32[N], by: f32 = 5) -> (Y: f32[N]) { Y[i] = by * X[i] }"
ADD = "kernel add(A: f32[N], B: f32[N]) -> (Y: f32[N]) { Y[i] = A[i] + B[i] }"
TOP = "kernel top(X: f32[N]) -> (at: i32) { at = argmax[i](X[i]) }"
SEVERAL = """
kernel several(X: f32[N]) -> (Y: f32[N], total: f32, At: i64[N]) {
  Y[i] = X[i]
  total = sum[i](X[i])
  At[i] = N - 1 - i
}"""
NORM = """
type T = f32
kernel norm(X: T[C], Gain: T[C]) -> (Y: T[C]) {
  Y[c] = X[c] * rsqrt(mean[k](X[k] ** 2)) * Gain[c]
}"""
# Its gradient is not the true one, so that a test can tell which was used.
GIVEN = "kernel given(dY: f32[N], A: f32[N]) -> (dB: f32[N]) { dB[i] = 7 * dY[i] + A[i] }"
triple, times, add, several, norm, given = (
    hierrt.compile(source, device="cpu") for source in (TRIPLE, TIMES, ADD, SEVERAL, NORM, GIVEN)
)


def plain_norm(x, gain):
    return x * (x * x).mean(-1)[..., None] ** -0.5 * gain


class TorchTest(unittest.TestCase):
    def setUp(self):
        self.torch = require("torch")
        self.ones = self.torch.ones(3)
        self.w = self.torch.ones(3, requires_grad=True)

    def gradient(self, result):
        """`w` also reaches the loss another way, so a missing edge would raise nothing."""
        loss = result.sum() + self.w.sum()
        return (self.torch.autograd.grad(loss, self.w, retain_graph=True)[0] - 1).tolist()

    def assert_refuses(self, result):
        self.assertRaisesRegex(hierrt.GradientError, "no gradient", self.gradient, result)

    def test_new_results(self):
        self.assertEqual(self.gradient(times(self.w)), [5] * 3)
        self.assertEqual(self.gradient(times(times(2 * self.w), by=2)), [20] * 3)
        self.assertEqual(self.gradient(times(self.ones, by=self.w[0])), [3, 0, 0])
        for result in several(self.w)[:2]:
            self.assertEqual(self.gradient(result), [1] * 3)

    def test_an_incoming_gradient_need_not_lie_in_memory(self):
        self.assertEqual(self.gradient(times(self.w).sgn()), [0] * 3)
        rows = self.torch.tensor([1, 1])
        picked = self.torch.gather(times(self.w), 0, rows, sparse_grad=True)
        self.assertEqual(self.gradient(picked), [0, 10, 0])

    def test_other_types_and_further_dimensions_agree_with_differences(self):
        options = {"dtype": self.torch.float64, "requires_grad": True}
        x, gain = self.torch.randn(2, 3, 4, **options), self.torch.randn(3, 4, **options)
        self.assertTrue(self.torch.autograd.gradcheck(norm, (x, gain)))

    def test_a_call_that_mixes_in_other_arrays_is_refused(self):
        self.assert_refuses(add(np.ones(3, np.float32), self.w))
        self.assert_refuses(add([1, 2, 3], self.w))

    def test_a_kernel_with_no_derivative_runs_forward(self):
        source = "kernel k(X: f32[N], At: i32[N]) -> (Y: f32[N]) { Y[At[i]] = X[i] }"
        result = hierrt.compile(source, device="cpu")(
            self.w, self.torch.arange(3, dtype=self.torch.int32)
        )
        self.assertEqual(result.tolist(), [1] * 3)
        self.assert_refuses(result)

    def test_tensors_written_in_place(self):
        x, y, buffer = 2 * self.w, 2 * self.w, self.torch.empty(3)
        triple(x)
        times(self.ones, Y=y)
        self.assertIs(times(self.w, Y=buffer), buffer)
        for written, value, slope in ((x, 6, 6), (y, 5, 0), (buffer, 5, 5)):
            self.assertEqual(written.tolist(), [value] * 3)
            self.assertEqual(self.gradient(written), [slope] * 3)

    def test_a_write_to_a_view_reaches_its_base_and_its_siblings(self):
        x, buffer = 2 * self.w, self.torch.zeros(5)
        siblings = x[:2], buffer[2:]
        triple(x[1:])
        times(self.w, Y=buffer[1:4])
        found = [self.gradient(written) for written in (x, buffer, *siblings)]
        self.assertEqual(found, [[2, 6, 6], [5, 5, 5], [2, 6, 0], [0, 5, 5]])

    def test_a_backward_kernel_of_ones_own(self):
        own = hierrt.compile(ADD, device="cpu", backward=given)
        self.assertEqual(self.gradient(own(self.ones, self.w)), [8] * 3)
        self.assertEqual(self.gradient(own(self.torch.ones(2, 3), self.w)), [16] * 3)
        self.assert_refuses(own(self.w, self.ones))
        with self.assertRaisesRegex(hierrt.UsageError, "reads 'A'"):
            hierrt.compile(TIMES, backward=given)

    def test_a_prepared_call_follows_what_its_tensors_become(self):
        x = self.torch.ones(3)
        call = times.prepare(x)
        self.assertFalse(call().requires_grad)
        x *= self.torch.ones(3, requires_grad=True)
        call()
        x *= self.w
        self.assert_refuses(call())
        call().detach_()
        self.assert_refuses(call())

    def test_a_loop_of_prepared_runs_does_not_grow_the_graph(self):
        buffer = self.torch.zeros(5)
        call = times.prepare(self.w, Y=buffer[:3])
        call()
        history = buffer.grad_fn
        call()
        self.assertIs(buffer.grad_fn, history)

    def test_what_autograd_cannot_follow_is_not_written(self):
        array, (piece, _) = np.ones(3, np.float32), self.torch.ones(6).chunk(2)
        for run, words in (
            (lambda: triple(self.w), "leaf"),
            (lambda: triple(self.w[1:]), "leaf"),
            (lambda: times(self.w, Y=array), "not a tensor"),
            (lambda: times(array, by=self.w[0]), "not a tensor"),
            (lambda: times(self.w, Y=piece), "cannot follow"),
        ):
            self.assertRaisesRegex(hierrt.GradientError, f"(?s){words}.*no_grad", run)
        self.assertEqual([*self.w.tolist(), *array, *piece.tolist()], [1] * 9)

    def test_inference_works(self):
        self.assertEqual(times(self.w).tolist(), [5] * 3)
        for mode in (self.torch.no_grad, self.torch.inference_mode):
            with mode():
                self.assertFalse(times(self.w).requires_grad)
                triple(self.w)
        self.assertTrue(self.w.is_leaf and self.w.tolist() == [9] * 3)

    def test_constants_and_integers_leave_gradients_alone(self):
        (self.w[several(self.w)[2]] * times(self.w.detach())).sum().backward()
        self.assertEqual(self.w.grad.tolist(), [5] * 3)

    def test_a_function_may_wrap_a_kernel(self):
        class Fivefold(self.torch.autograd.Function):
            forward = backward = staticmethod(lambda _, x: times(x))

        self.assertEqual(self.gradient(Fivefold.apply(self.w) * self.w), [10] * 3)

    def test_a_second_derivative_is_refused(self):
        loss = norm(self.w[None], self.ones).sum()
        (gradient,) = self.torch.autograd.grad(loss, self.w, create_graph=True)
        self.assert_refuses(gradient)

    def test_forward_mode(self):
        forward = self.torch.autograd.forward_ad
        with forward.dual_level(), self.torch.no_grad():
            dual = forward.make_dual(self.torch.ones(3), self.ones)
            for run in (
                lambda: times(dual),
                lambda: triple(dual),
                lambda: times(self.ones, by=dual[0]),
                lambda: times(self.ones, Y=dual),
            ):
                self.assertRaisesRegex(hierrt.GradientError, "tangent", run)
            self.assertEqual(times(self.ones).tolist(), [5] * 3)

    def test_function_transforms(self):
        func, array = self.torch.func, np.ones(3, np.float32)
        for function in (times, lambda x: times(array, by=x[0])):

            def loss(x, function=function):
                return x.sum() + function(x).sum()

            self.assertRaises(RuntimeError, func.grad(loss), self.ones)
            self.assertRaises(RuntimeError, func.jvp, loss, (self.ones,), (self.ones,))


class JaxTest(unittest.TestCase):
    def setUp(self):
        self.jax = require("jax")
        self.x, self.gain = (
            self.jax.random.normal(self.jax.random.key(n), s) for n, s in enumerate([(3, 4), (4,)])
        )
        self.device = "gpu" if REAL_GPU else "cpu"

    def test_jit_grad_and_vmap_agree_with_jax(self):
        jax = self.jax

        def slope(f):
            return jax.grad(lambda x, gain: (f(x, gain) ** 3).sum(), (0, 1))

        for transform in (
            lambda f: f,
            slope,
            lambda f: slope(lambda x, gain: slope(f)(x, gain)[0]),
            lambda f: slope(jax.vmap(f, (0, None))),
        ):
            functions = hierrt.compile(NORM, device=self.device), plain_norm
            found, wanted = (jax.jit(transform(f))(self.x, self.gain) for f in functions)
            for each in zip(found, wanted):
                assert_allclose(*each, atol=1e-5 * abs(each[1]).max())

    def test_a_backward_kernel_of_ones_own(self):
        own = hierrt.compile(
            ADD, device=self.device, backward=hierrt.compile(GIVEN, device=self.device)
        )
        assert_allclose(
            self.jax.grad(lambda b: own(self.x, b).sum())(self.gain), 21 + self.x.sum(0), 1e-6
        )

    def test_integer_results_are_constants(self):
        top = hierrt.compile(TOP, device=self.device)
        slope = self.jax.grad(lambda x: x[top(x)])(self.gain)
        assert_allclose(slope, self.gain == self.gain.max())

    def test_a_list_takes_the_type_of_a_traced_array(self):
        kernel = hierrt.compile(NORM, device=self.device)
        scaled = self.jax.jit(lambda x: kernel(x, [1, 2]))(np.ones(2, np.float16))
        self.assertEqual((scaled.dtype, scaled.tolist()), (np.float16, [1, 2]))

    def test_what_cannot_be_traced_is_refused(self):
        with self.assertRaisesRegex(hierrt.UsageError, r"'by' is being traced.*f32\[\]"):
            self.jax.grad(lambda by: times(self.gain, by=by).sum())(1.0)
        self.assertRaisesRegex(hierrt.ArgumentError, "read-only", self.jax.jit(triple), self.gain)
        self.assertRaisesRegex(TypeError, "forward-mode", self.jax.jacfwd(times), self.gain)


if __name__ == "__main__":
    unittest.main()
