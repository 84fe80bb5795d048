"""A kernel has no derivative, so asking for one must raise, and nothing else may."""

import unittest

import hierrt
import numpy as np
from support import require

TRIPLE = "kernel triple(inout X: f32[N]) { X[i] = 3 * X[i] }"
TIMES = "kernel times(X: f32[N], by: f32 = 5) -> (Y: f32[N]) { Y[i] = by * X[i] }"
ADD = "kernel add(A: f32[N], B: f32[N]) -> (Y: f32[N]) { Y[i] = A[i] + B[i] }"
SEVERAL = """
kernel several(X: f32[N]) -> (Y: f32[N], total: f32, At: i64[N]) {
  Y[i] = X[i]
  total = sum[i](X[i])
  At[i] = N - 1 - i
}"""
triple, times, add, several = (
    hierrt.compile(source, device="cpu") for source in (TRIPLE, TIMES, ADD, SEVERAL)
)


class TorchTest(unittest.TestCase):
    def setUp(self):
        self.torch = require("torch")
        self.ones = self.torch.ones(3)
        self.w = self.torch.ones(3, requires_grad=True)

    def assert_refuses(self, result):
        """`w` also reaches the loss another way, so a missing edge would give a gradient."""
        loss = result.sum() + self.w.sum()
        with self.assertRaisesRegex(hierrt.GradientError, "no gradient"):
            self.torch.autograd.grad(loss, self.w, retain_graph=True)

    def test_new_results(self):
        self.assert_refuses(times(self.w))
        self.assert_refuses(times(times(2 * self.w)))
        self.assert_refuses(times(self.ones, by=self.w[0]))
        self.assert_refuses(add(np.ones(3, np.float32), self.w))
        self.assert_refuses(add([1, 2, 3], self.w))
        for result in several(self.w)[:2]:
            self.assert_refuses(result)

    def test_tensors_written_in_place(self):
        x, y, buffer = 2 * self.w, 2 * self.w, self.torch.empty(3)
        triple(x)
        times(self.ones, Y=y)
        times(self.w, Y=buffer)
        for written, value in ((x, 6), (y, 5), (buffer, 5)):
            self.assertEqual(written.tolist(), [value] * 3)
            self.assert_refuses(written)

    def test_a_write_to_a_view_reaches_its_base_and_its_siblings(self):
        x, buffer = 2 * self.w, self.torch.zeros(5)
        siblings = x[:2], buffer[2:]
        triple(x[1:])
        times(self.w, Y=buffer[1:4])
        for written in (x, buffer, *siblings):
            self.assert_refuses(written)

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

    def test_a_function_supplies_the_first_derivative_only(self):
        class Fivefold(self.torch.autograd.Function):
            forward = backward = staticmethod(lambda _, x: times(x))

        loss = (Fivefold.apply(self.w) * self.w).sum()
        (gradient,) = self.torch.autograd.grad(loss, self.w, create_graph=True)
        self.assertEqual(gradient.tolist(), [10] * 3)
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
    def test_every_mode_is_refused(self):
        jax = require("jax")
        ones = jax.numpy.ones(3)
        for function in (times, lambda x: times(ones, by=x[0])):

            def loss(x, function=function):
                return x.sum() + function(x).sum()

            for derivative in (jax.grad(loss), jax.jacfwd(loss)):
                self.assertRaisesRegex(hierrt.UsageError, "traced", derivative, ones)


if __name__ == "__main__":
    unittest.main()
