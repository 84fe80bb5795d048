"""PyTorch, CuPy and JAX, where they are installed. Their own GPU work needs a real GPU."""

import gc
import os
import unittest
from functools import partial
from unittest import mock

import hierrt
from numpy.testing import assert_array_equal
from support import GATHER, INCREMENT, MATMUL, REAL_GPU, SCALE, X, require

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


PAUSE = 200_000_000  # cycles
ADD = "kernel add(A: f32[R, C], B: f32[R, C]) -> (Y: f32[R, C]) { Y[r, c] = A[r, c] + B[r, c] }"
TOTAL = "kernel total(X: f32[N]) -> (y: f32) { y = sum[i](X[i]) }"

needs_real_gpu = unittest.skipUnless(REAL_GPU, "there is no real GPU")


class FrameworksTest(unittest.TestCase):
    def test_torch_on_the_host(self):
        torch = require("torch")
        x = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
        y = hierrt.compile(SCALE, define={"T": "bf16"}, device="cpu")(x.t())
        self.assertTrue(y.dtype == torch.bfloat16 and torch.equal(y, 2 * x.t()))

    def test_later_calls_on_tensors_agree_with_the_first(self):
        """The extension binds those by itself."""
        torch = require("torch")
        source = """kernel k(X: f32[N], inout S: f32[N], a: f16 = 1) -> (Y: f32[N], At: i64[N]) {
          Y[i] = a * X[i]; At[i] = i; S[i] += 1 }"""
        kernel, x, s = hierrt.compile(source, device="cpu"), torch.arange(6.0)[::2], torch.zeros(3)
        kernel(x, s)
        with mock.patch.object(hierrt.kernel, "Binding", None):
            y, at = kernel(x, S=s, a=2, Y=None)
            self.assertIs(kernel(x, s, At=at)[1], at)
        self.assertEqual([y.tolist(), at.tolist(), s.tolist()], [[0, 4, 8], [0, 1, 2], [3] * 3])
        self.assertEqual(s._version, 3)
        self.assertRaisesRegex(hierrt.ArgumentError, "N", kernel, x, torch.zeros(4))
        self.assertRaisesRegex(hierrt.UsageError, "twice", kernel, x, s, X=x)
        self.assertWarnsRegex(RuntimeWarning, "overflows", kernel, x, s, a=1e5)

    def test_a_prepared_call_takes_new_tensors(self):
        torch = require("torch")
        x, y = torch.ones(2, 3), torch.empty(2, 3)
        call = hierrt.compile(SCALE, device="cpu").prepare(torch.zeros(2, 3))
        with mock.patch.object(hierrt.Call, "_run", None):
            self.assertIs(call(X=x, by=3, Y=y), y)
            x += 1
            self.assertEqual(call().tolist(), [[6] * 3] * 2)
        x += 1
        self.assertEqual(call(0).tolist(), [[9] * 3] * 2)

    def test_autograd_notices_a_write(self):
        torch = require("torch")
        increment = hierrt.compile(INCREMENT, device="cpu")
        saved = torch.ones(4)
        for write in (partial(increment, saved), increment.prepare(saved)):
            loss = (torch.ones(4, requires_grad=True) * saved).sum()
            write()
            with self.assertRaisesRegex(RuntimeError, "inplace operation"):
                loss.backward()
        with torch.inference_mode():
            increment(torch.ones(4))

    def test_tensors_that_are_not_what_their_memory_holds(self):
        torch = require("torch")
        scale, x = hierrt.compile(SCALE, device="cpu"), torch.ones(2, 3)
        with self.assertRaisesRegex(hierrt.ArgumentError, "resolve_neg"):
            scale(torch.complex(x, x).conj().imag)
        call = scale.prepare(x)
        x.data = torch.zeros(2, 3)
        with self.assertRaisesRegex(hierrt.ArgumentError, "has moved"):
            call()

    def test_the_first_array_in_the_signature_leads(self):
        torch = require("torch")
        gather, at = hierrt.compile(GATHER, device="cpu"), torch.tensor([1], dtype=torch.int32)
        self.assertIsInstance(gather([1, 2], at), torch.Tensor)
        self.assertIsInstance(gather(At=at, X=X[0]), type(X))

    def test_a_fault_within_jit_is_raised(self):
        jax = require("jax")
        gather = jax.jit(hierrt.compile(GATHER, device="cpu"))
        with (
            jax.default_device(jax.devices("cpu")[0]),
            self.assertRaisesRegex(Exception, "outside 'X'"),
        ):
            gather(X[0], X[1].astype("i4")).block_until_ready()

    @needs_real_gpu
    def test_torch_views(self):
        torch = require("torch")
        a = torch.randint(-4, 5, (70, 131), device="cuda").float()
        b = torch.randint(-4, 5, (1 + 70 * 90,), device="cuda").float()[1:].view(70, 90)
        c = hierrt.compile(MATMUL)(a.t(), b)
        self.assertTrue(c.is_cuda and torch.equal(c, a.t() @ b))

    @needs_real_gpu
    def test_torch_side_stream_is_followed_and_not_waited_for(self):
        torch = require("torch")
        for prepared in (False, True):
            with self.subTest(prepared=prepared):
                scale, side = hierrt.compile(SCALE), torch.cuda.Stream()
                x, y = torch.zeros(300, 500, device="cuda"), torch.zeros(300, 500, device="cuda")
                run = scale.prepare(x, Y=y) if prepared else partial(scale, x, Y=y)
                torch.cuda.synchronize()
                with torch.cuda.stream(side):
                    run()
                    # On any other stream, the kernel would run during this pause and read zeros.
                    torch.cuda._sleep(PAUSE)
                    x.fill_(3)
                    run()
                    self.assertFalse(side.query())
                    self.assertTrue((y == 6).all())

    @needs_real_gpu
    def test_torch_graph_capture(self):
        torch = require("torch")
        scale, graph = hierrt.compile(SCALE), torch.cuda.CUDAGraph()
        x = torch.zeros(30, 50, device="cuda")
        scale(x)
        with torch.cuda.graph(graph):
            y = scale(x)
        x.fill_(4)
        graph.replay()
        self.assertTrue((y == 8).all())

    @needs_real_gpu
    def test_a_graph_outlives_its_kernel_and_its_call(self):
        torch = require("torch")
        total, graph = hierrt.compile(TOTAL), torch.cuda.CUDAGraph()
        x = torch.zeros(1 << 22, device="cuda")
        call = total.prepare(x)
        with torch.cuda.graph(graph):
            results = total(x), call()
        del total, call
        gc.collect()
        # Its code and scratch memory would take the place of any that was freed.
        hierrt.compile(TOTAL.replace("X[i]", "X[i] - 1")).prepare(x)()
        x.fill_(1)
        graph.replay()
        self.assertEqual([result.item() for result in results], [1 << 22] * 2)

    @needs_real_gpu
    def test_a_prepared_run_waits_for_a_second_library(self):
        torch, cupy = require("torch"), require("cupy")
        x, y, side = (
            cupy.zeros((30, 50), "f4"),
            torch.zeros(30, 50, device="cuda"),
            torch.cuda.Stream(),
        )
        call = hierrt.compile(ADD).prepare(y, x)
        x += 0
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(PAUSE)
        with cupy.cuda.ExternalStream(side.cuda_stream):
            x += 3
            self.assertTrue((call() == 3).all())

    @needs_real_gpu
    def test_a_dropped_call_keeps_its_arrays_until_a_named_stream_is_done(self):
        torch = require("torch")
        scale, side = hierrt.compile(SCALE), torch.cuda.Stream()
        for is_output_dropped in (True, False):
            with self.subTest(is_output_dropped=is_output_dropped):
                call = scale.prepare(torch.ones(300, 500, device="cuda"))
                torch.full((300, 500), 7.0, device="cuda")
                torch.cuda.synchronize()
                with torch.cuda.stream(side):
                    torch.cuda._sleep(PAUSE)
                kept = [call(side.cuda_stream)][is_output_dropped:]
                del call
                others = [torch.full((300, 500), 7.0, device="cuda") for _ in range(8)]
                torch.cuda.synchronize()
                self.assertTrue(all((each == 7).all() for each in others))
                self.assertTrue(all((each == 2).all() for each in kept))

    @needs_real_gpu
    def test_a_new_output_is_not_written_by_its_last_owner(self):
        torch = require("torch")
        scale, side = hierrt.compile(SCALE), torch.cuda.Stream()
        x = torch.ones(300, 500, device="cuda")
        last_owner = scale(x).fill_(7)
        torch.cuda.synchronize()
        torch.cuda._sleep(PAUSE)
        last_owner.fill_(7)
        del last_owner
        call = scale.prepare(x)
        y = call(side.cuda_stream)
        torch.cuda.synchronize()
        self.assertTrue((y == 2).all())

    @needs_real_gpu
    def test_torch_backward_on_the_gpu(self):
        torch = require("torch")
        x = torch.ones(3, 5, device="cuda", requires_grad=True)
        (x + hierrt.compile(SCALE)(x)).sum().backward()
        self.assertTrue((x.grad == 3).all())

    @needs_real_gpu
    def test_torch_bounds_error_comes_from_wait(self):
        torch = require("torch")
        gather = hierrt.compile(GATHER)
        gather(torch.ones(4, device="cuda"), torch.tensor([4], dtype=torch.int32, device="cuda"))
        with self.assertRaises(hierrt.BoundsError):
            gather.wait()
        gather.wait()

    @needs_real_gpu
    def test_cupy(self):
        cupy = require("cupy")
        with cupy.cuda.Stream(non_blocking=True):
            y = hierrt.compile(SCALE)(cupy.asarray(X).T[::2])
            self.assertIsInstance(y, cupy.ndarray)
            assert_array_equal(y.get(), 2 * X.T[::2])
            assert_array_equal(hierrt.compile(SCALE)(y[::-1, ::-2]).get(), 2 * y.get()[::-1, ::-2])

    def test_jax(self):
        jax = require("jax")
        device = "gpu" if jax.default_backend() == "gpu" else "cpu"
        scale, x = hierrt.compile(SCALE, device=device), jax.numpy.asarray(X) + 1
        first, second = scale(x), scale(x, by=3)
        self.assertTrue(isinstance(first, jax.Array) and first.device == x.device)
        assert_array_equal(first + second, 5 * (X + 1))
        with self.assertRaisesRegex(hierrt.ArgumentError, "read-only"):
            hierrt.compile(INCREMENT, device=device)(x[0])
        with self.assertRaisesRegex(hierrt.ArgumentError, "never change"):
            scale.prepare(x)


if __name__ == "__main__":
    unittest.main()
