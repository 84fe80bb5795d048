"""A kernel as one of PyTorch's operators: compiled, checked, cast and saved."""

import io
import unittest

import hierrt
from support import REAL_GPU, require

NORM = """
type T = f32
kernel norm(X: T[C], Gain: T[C], eps: f32 = 0) -> (Y: T[C]) {
  Y[c] = X[c] * rsqrt(mean[k](X[k] ** 2) + eps) * Gain[c]
}"""
HALVES = """
kernel halves(X: f32[B, 2 * H], inout Count: i32[B], lambda: i32 = 1) -> (Y: f32[B + lambda, H]) {
  Y[b, h] = X[b, h] * X[b, H + h] where b in 0..B
  Count[b] += 1
}"""


class OperatorTest(unittest.TestCase):
    def setUp(self):
        self.torch = require("torch")
        self.device = "cuda" if REAL_GPU else "cpu"
        self.norm, self.halves = (
            hierrt.compile(each, device="gpu" if REAL_GPU else "cpu") for each in (NORM, HALVES)
        )

    def random(self, *shape):
        return self.torch.randn(shape, device=self.device, requires_grad=True)

    def counts(self, rows):
        return self.torch.zeros(rows, dtype=self.torch.int32, device=self.device)

    def model(self, x, gain, count):
        return self.norm(self.halves(x, count, **{"lambda": 0}), gain, eps=0.5).sin()

    def plain_model(self, x, gain):
        y = x[:, :4] * x[:, 4:]
        return (y * (y.square().mean(-1, keepdim=True) + 0.5).rsqrt() * gain).sin()

    def assert_trains_like_torch(self, model, rows):
        x, gain, count = self.random(rows, 8), self.random(4), self.counts(rows)
        found, wanted = (
            (y, *self.torch.autograd.grad(y.sum(), (x, gain)))
            for y in (model(x, gain, count), self.plain_model(x, gain))
        )
        self.torch.testing.assert_close(found, wanted)
        self.assertEqual(count.tolist(), [1] * rows)

    def test_one_whole_graph_serves_every_size(self):
        backend = "inductor" if REAL_GPU else "aot_eager"
        compiled = self.torch.compile(self.model, fullgraph=True, dynamic=True, backend=backend)
        self.assert_trains_like_torch(compiled, 3)
        with self.torch.compiler.set_stance("fail_on_recompile"):
            self.assert_trains_like_torch(compiled, 21)

    @unittest.skipUnless(REAL_GPU, "there is no real GPU")
    def test_cuda_graphs(self):
        def loss(x, gain):
            return self.norm(x, gain).sin().sum()

        graphed = self.torch.compile(loss, fullgraph=True, mode="reduce-overhead")
        for _ in range(4):
            inputs = self.random(300, 64), self.random(64)
            found, wanted = (self.torch.autograd.grad(f(*inputs), inputs) for f in (graphed, loss))
            self.torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)

    def test_opcheck(self):
        self.torch.library.opcheck(self.norm.operator, (self.random(3, 4), self.random(4), 0.5))
        self.torch.library.opcheck(self.halves.operator, (self.random(3, 4), self.counts(3)))

    def test_autocast(self):
        x, gain = self.random(3, 4), self.random(4)
        with self.torch.autocast(self.device, self.torch.bfloat16):
            y = self.norm(x, gain)
            z = self.halves(y, self.counts(3))
        self.assertEqual((y.dtype, z.dtype), (self.torch.bfloat16, self.torch.float32))
        self.assertTrue(self.torch.equal(y, self.norm(x.bfloat16(), gain.bfloat16())))
        self.assertEqual(self.torch.autograd.grad(z.sum(), gain)[0].dtype, self.torch.float32)

    def test_a_model_is_saved_and_loaded(self):
        model, file = self.torch.nn.Module(), io.BytesIO()
        model.norm, inputs = self.norm, (self.random(4), self.random(4))
        self.torch.save(model, file)
        loaded = self.torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        self.assertTrue(self.torch.equal(loaded.norm(*inputs), self.norm(*inputs)))

    def test_a_dtype_defines_a_type(self):
        kernel = hierrt.compile(NORM, define={"T": self.torch.float16})
        self.assertEqual(kernel.parameters["X"].type, "f16")


if __name__ == "__main__":
    unittest.main()
