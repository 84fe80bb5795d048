"""A kernel as one of PyTorch's operators: compiled, checked, cast and saved."""

import io
import unittest
import warnings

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
SEEDED = "kernel seeded(X: f32[N], seed: u64) -> (Y: f32[N]) { Y[i] = f32(seed % 10) * X[i] }"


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

    def test_an_exported_model_is_saved_and_still_trains(self):
        torch, file = self.torch, io.BytesIO()
        module = type("Model", (torch.nn.Module,), {"forward": lambda _, *x: self.model(*x)})()
        example = (self.random(3, 8).detach(), self.random(4).detach(), self.counts(3))
        torch.export.save(torch.export.export(module, example), file)
        self.assert_trains_like_torch(torch.export.load(io.BytesIO(file.getvalue())).module(), 3)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # TorchScript is deprecated, and warns of each shape.
            traced = torch.jit.trace(module, example, check_trace=False)
        self.assert_trains_like_torch(traced, 3)

    def test_a_graph_takes_any_u64_and_a_size_that_depends_on_data(self):
        kernel = hierrt.compile(SEEDED, device="gpu" if REAL_GPU else "cpu")

        def model(x):
            return kernel(x[x > 0], seed=2**64 - 3).sum()

        x = self.random(9)
        self.torch.compile(model, fullgraph=True, backend="aot_eager")(x).backward()
        self.torch.testing.assert_close(x.grad, 3.0 * (x > 0))

    @unittest.skipUnless(REAL_GPU, "there is no real GPU, and Inductor is slow on a CPU")
    def test_inductor_differentiates_a_write_to_a_view(self):
        square = hierrt.compile("kernel square(inout X: f32[N]) { X[i] = X[i] ** 2 }")

        def model(x):
            y = 2 * x
            square(y[1])
            return y.sum()

        x = self.random(3, 4)
        self.torch.compile(model, fullgraph=True, dynamic=True)(x).backward()
        self.torch.testing.assert_close(x.grad[1], 8 * x[1])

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

    def test_under_autocast_a_written_array_decides_its_type(self):
        x, gain, y = self.random(4), self.random(4), self.random(4).detach()
        with self.torch.autocast(self.device, self.torch.bfloat16):
            self.norm(x.bfloat16(), gain, Y=y)
        self.assertTrue(self.torch.equal(y, self.norm(x.bfloat16().float(), gain)))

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
