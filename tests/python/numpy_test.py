"""Calls on NumPy arrays, and everything that needs no arrays."""

import array
import copy
import gc
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import hierrt
import numpy as np
from numpy.testing import assert_array_equal
from support import DEVICES, GATHER, INCREMENT, MATMUL, ROOT, SCALE, X, require


def packed_field():
    records = np.zeros(X.shape, "i1,f4")
    records["f1"] = X
    return records["f1"]


def run_without_gpu(code):
    environment = {**os.environ, "HIER_CUDA_DRIVER": "/absent", "PYTHONPATH": str(ROOT / "python")}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


class ImportTest(unittest.TestCase):
    def test_a_missing_file_is_not_taken_from_the_current_folder(self):
        package = Path(hierrt.__file__).resolve().parent
        self.assertEqual(hierrt.library.find("absent.so"), str(package / "absent.so"))

    def test_text_imports_only_from_a_folder_that_is_named(self):
        source = 'import "softmax.hd"\nkernel k(X: f32[R, C]) -> (Y: f32[R, C]) { Y = softmax(X) }'
        with self.assertRaisesRegex(hierrt.ProgramError, "import_dir"):
            hierrt.compile(source)
        kernel = hierrt.compile(source, import_dir=ROOT / "examples", device="cpu")
        assert_array_equal(kernel(np.ones((1, 2), np.float32)), [[0.5, 0.5]])


class NumPyTest(unittest.TestCase):
    def test_outputs_are_allocated_or_written_in_place(self):
        for device in DEVICES:
            scale = hierrt.compile(SCALE, device=device)
            assert_array_equal(scale(X=X), 2 * X, strict=True)
            assert_array_equal(scale(X, by=np.int64(-3)), -3 * X)
            wide = np.full((4, 12), -1, np.float32)
            view = wide[:, ::2]
            self.assertIs(scale(X, Y=view), view)
            assert_array_equal(wide[:, ::2], 2 * X)
            self.assertTrue((wide[:, 1::2] == -1).all())

    def test_any_layout_is_read(self):
        cases = [
            X.T,
            X[::-1, ::-2],
            np.broadcast_to(X[0], (3, 6)),
            X[:0],
            X.astype(">f4"),
            packed_field(),
        ]
        for x in cases:
            with self.subTest(x=x):
                assert_array_equal(hierrt.compile(SCALE, device="cpu")(x), 2 * x)

    def test_every_type_passes_through(self):
        for dtype in hierrt.dtypes.ALL:
            with self.subTest(dtype=dtype):
                if dtype.name == "bf16":
                    require("ml_dtypes")
                source = (
                    f"kernel copy(X: {dtype.name}[N]) -> (Y: {dtype.name}[N]) {{ Y[i] = X[i] }}"
                )
                x = np.array([0, 1, 100, -1]).astype(dtype.library_name)
                y = hierrt.compile(source, device="cpu")(x)
                self.assertEqual((y.dtype, y.tobytes()), (x.dtype, x.tobytes()))

    def test_several_outputs_and_rank_zero(self):
        source = (
            "kernel ends(X: f32[N], s: f32[]) -> (lo: f32, hi: f32) { lo = min[i](X[i]) hi = s }"
        )
        low, high = hierrt.compile(source, device="cpu")([3, 1, 2], 7)
        self.assertEqual((low.shape, low, high), ((), 1, 7))

    def test_inout(self):
        for device in DEVICES:
            x = np.zeros(5, np.float32)
            self.assertIs(hierrt.compile(INCREMENT, device=device)(x), None)
            assert_array_equal(x, np.ones(5))

    def test_sizes_scalars_and_names_that_python_uses(self):
        source = """kernel ramp(self: u64, inputs: f64) -> (Y: u64[N], z: f64) {
          Y[i] = self - i; z = inputs
        }"""
        y, z = hierrt.compile(source, device="cpu")(N=2, self=2**64 - 1, inputs=0.1)
        self.assertEqual((y.tolist(), z), ([2**64 - 1, 2**64 - 2], 0.1))

    def test_definitions_and_the_choice_of_kernel(self):
        scale = hierrt.compile(
            SCALE + MATMUL, kernel="scale", define={"T": "i64", "by": 5}, device="cpu"
        )
        assert_array_equal(scale([[1, 2]]), np.array([[5, 10]]), strict=True)
        with self.assertRaisesRegex(hierrt.UsageError, "several kernels"):
            hierrt.compile(SCALE + MATMUL)()

    def test_a_prepared_call_sees_new_contents_and_holds_its_arrays(self):
        for device in DEVICES:
            x = X.copy()
            call = hierrt.compile(SCALE, device=device).prepare(x)
            x += 1
            held = weakref.ref(x)
            del x
            gc.collect()
            assert_array_equal(call(), 2 * (X + 1))
            del call
            gc.collect()
            self.assertIs(held(), None)

    def test_a_prepared_call_refuses_an_array_that_it_would_have_to_copy(self):
        with self.assertRaisesRegex(hierrt.ArgumentError, "native byte order"):
            hierrt.compile(SCALE, device="cpu").prepare(X.astype(">f4"))

    def test_the_interpreter_shares_long_statements_among_cores(self):
        source = """kernel k(inout X: i64[R, C], At: i32[R, C]) -> (Y: i64[R, C]) {
          Y[r, c] = cumsum[c](X[r, c]) + sum[i, j](X[i, j] % 2)
          X[r, c] = X[R - 1 - r, At[r, c]] }"""
        kernel, x = hierrt.compile(source, device="cpu"), np.arange(900_000).reshape(3, -1)
        at = np.indices(x.shape, np.int32)[1, :, ::-1].copy()
        changed = x.copy()
        assert_array_equal(kernel(changed, at), x.cumsum(1) + x.size // 2)
        assert_array_equal(changed, x[::-1, ::-1])
        at[2, [5, -5]] = -7, -9
        self.assertRaisesRegex(hierrt.BoundsError, "-7", kernel, x, at)

    def test_threads_share_a_kernel(self):
        for device in DEVICES:
            scale = hierrt.compile(SCALE, device=device)
            with ThreadPoolExecutor(4) as threads:
                runs = [threads.submit(scale, X, by=by) for by in range(8)]
            for by, run in enumerate(runs):
                assert_array_equal(run.result(), by * X)

    def test_wrong_arguments_are_named(self):
        cases = [
            ({"A": X}, hierrt.UsageError, "'B'"),
            ({"A": X, "B": X.T, "D": X}, hierrt.UsageError, "no parameter 'D'"),
            ({"A": X, "B": X}, hierrt.ArgumentError, "K"),
            ({"A": X, "B": X.T.astype("f8")}, hierrt.ArgumentError, "f64"),
            ({"A": X, "B": X.T.astype("c8")}, hierrt.ArgumentError, "elements of 'B'"),
            ({"A": X, "B": "text"}, hierrt.ArgumentError, "'B'"),
            ({"A": X, "B": None}, hierrt.ArgumentError, "'B'"),
            ({"A": X, "B": X.T, "M": "4"}, hierrt.UsageError, "takes a number"),
            ({"A": X, "B": X.T, "C": [[0] * 4] * 4}, hierrt.UsageError, "is written"),
            ({"A": X, "B": X.T, "C": np.broadcast_to(X[0, :4], (4, 4))}, ValueError, "read-only"),
        ]
        for arguments, error, words in cases:
            with self.subTest(words=words), self.assertRaisesRegex(error, words):
                hierrt.compile(MATMUL, device="cpu")(**arguments)

    def test_wrong_positions(self):
        matmul = hierrt.compile(MATMUL, device="cpu")
        with self.assertRaisesRegex(TypeError, "reads 2 arrays"):
            matmul(X, X, X)
        with self.assertRaisesRegex(TypeError, "'A' is passed twice"):
            matmul(X, A=X)

    def test_a_list_is_not_rounded_or_wrapped(self):
        for at in ([0.5], [2**40]):
            with self.subTest(at=at), self.assertRaisesRegex(hierrt.ArgumentError, "'At'"):
                hierrt.compile(GATHER, device="cpu")([1, 2], at)

    def test_what_has_a_type_or_a_mask_is_not_converted(self):
        gather = hierrt.compile(GATHER, device="cpu")
        self.assertEqual(gather(array.array("f", [1, 2]), [1]).tolist(), [2])
        with self.assertRaisesRegex(hierrt.ArgumentError, "f64"):
            gather(array.array("d", [1, 2]), [1])
        with self.assertRaisesRegex(hierrt.ArgumentError, "masked"):
            gather(np.ma.array(X[0], mask=X[0] > 2), [1])

    def test_a_prepared_call_takes_new_values_by_name(self):
        for device in DEVICES:
            call, y = hierrt.compile(SCALE, device=device).prepare(X), np.empty_like(X)
            assert_array_equal(call(by=3), 3 * X)
            self.assertIs(call(X=X + 1, Y=y), y)
            with self.assertRaises(hierrt.ArgumentError):
                call(X=X.T, by=5)
            assert_array_equal(call(), 3 * (X + 1))

    def test_a_prepared_call_takes_no_arrays_by_position(self):
        call = hierrt.compile(SCALE, device="cpu").prepare(X)
        with self.assertRaisesRegex(hierrt.UsageError, "stream"):
            call(X)
        assert_array_equal(call(), 2 * X)

    def test_a_handler_that_raises_stops_the_interpreter(self):
        def time_out(*_):
            raise TimeoutError

        source = "kernel k(n: i64) -> (total: i64) { total = sum[i in 0..n](i % 7) }"
        self.addCleanup(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, time_out))
        with self.assertRaises(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            hierrt.compile(source, device="cpu")(n=10**15)
        self.assertIs(signal.getsignal(signal.SIGALRM), time_out)

    @unittest.skipUnless("gpu" in DEVICES, "there is no GPU, real or emulated")
    def test_explaining_leaves_a_fork_its_gpu(self):
        script = f"""
import os, hierrt
kernel = hierrt.compile({GATHER!r}, device="gpu")
kernel.explain(format="json")
if os.fork() == 0:
    os._exit(int(kernel([0, 7], [1])[0]))
print(os.waitstatus_to_exitcode(os.wait()[1]))"""
        self.assertEqual(subprocess.check_output([sys.executable, "-c", script], text=True), "7\n")

    def test_a_scalar_that_overflows_says_so(self):
        echo = hierrt.compile("kernel k(x: f16) -> (y: f32) { y = x }", device="cpu")
        for value in (-65520.0, 65520):
            with self.assertWarnsRegex(RuntimeWarning, "'x'.* overflows f16") as caught:
                self.assertEqual(abs(echo(x=value)), np.inf)
            self.assertEqual(caught.filename, __file__)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            self.assertEqual([echo(x=65519.0), echo(x=np.inf)], [65504, np.inf])

    def test_the_interpreter_cannot_be_timed(self):
        with self.assertRaisesRegex(hierrt.UsageError, "interpreter"):
            hierrt.bench(hierrt.compile(SCALE, device="cpu"), {"X": X})

    def test_bounds_errors_leave_the_kernel_usable(self):
        for device in DEVICES:
            gather = hierrt.compile(GATHER, device=device)
            with self.assertRaisesRegex(IndexError, "X"):
                gather([1, 2], [2])
            self.assertEqual(gather([1, 2], [1]).tolist(), [2])

    def test_messages_about_a_file_name_it(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = Path(folder.name) / "wrong.hd"
        path.write_bytes(b"\xef\xbb\xbfkernel f() -> (y: f32) {\r\n  y = z\r\n}")
        with self.assertRaisesRegex(hierrt.ProgramError, r"wrong\.hd:2:"):
            hierrt.compile(path)
        with self.assertRaises(hierrt.ProgramError):
            hierrt.compile(SCALE + "\0 kernel")
        with self.assertRaisesRegex(hierrt.UsageError, "device must be one of"):
            hierrt.compile(SCALE, device="tpu")
        with self.assertWarnsRegex(SyntaxWarning, r"\^"):
            hierrt.compile("kernel f(x: i32) -> (y: i32) { y = x ^ 2 }")

    def test_a_line_that_a_call_ignores_is_a_warning_once_for_each_kernel(self):
        def plan(kernel, device):
            return kernel(A=X, B=X.T.copy()) if device == "gpu" else kernel.emit(M=4, K=6, N=4)

        # The second kernel for a device could take its plan from the disk cache.
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, HIER_CACHE_DIR=cache),
        ):
            for device in DEVICES * 2:
                kernel = hierrt.compile(MATMUL, schedule="C_sum: skeleton(map)", device=device)
                with self.assertWarnsRegex(SyntaxWarning, "makes no statement 'C_sum'"):
                    plan(kernel, device)
                with warnings.catch_warnings():
                    warnings.simplefilter("error")
                    kernel.emit(M=4000, K=6000, N=4000)

    def test_a_file_is_named_by_a_path_and_never_by_a_str(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "tuned.hd"
            path.write_text("schedule increment { X: block(i=96) }")
            self.assertIn("block(i=96)", hierrt.compile(INCREMENT, schedule=path).emit("schedule"))
            with self.assertRaisesRegex(hierrt.UsageError, r"pass Path\('.*tuned"):
                hierrt.compile(str(path))

    def test_a_copy_outlives_its_original(self):
        for duplicate in (copy.copy, copy.deepcopy):
            scale = duplicate(hierrt.compile(SCALE.encode(), device="cpu"))
            gc.collect()
            assert_array_equal(scale(X, Y=None), 2 * X)
            self.assertRaisesRegex(hierrt.UsageError, "prepare", duplicate, scale.prepare(X))

    def test_a_pickle_carries_its_imports(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "scale.hd").write_text(SCALE)
            source = """import "../scale.hd"
            type T = f32 kernel k(X: T[R, C]) -> (Y: T[R, C]) { Y = scale(X) }"""
            os.mkdir(f"{folder}/main")
            stored = pickle.dumps(hierrt.compile(source, import_dir=f"{folder}/main", device="cpu"))
        assert_array_equal(pickle.loads(stored)(X.astype("f8")), 2 * X)

    def test_type_names_follow_the_arrays_unless_they_are_defined(self):
        source = (
            "type T = f32 type U = T kernel k(A: T[N], B: U[N]) -> (C: T[N]) { C[i] = A[i] + B[i] }"
        )
        add, x = hierrt.compile(source, device="cpu"), np.arange(3, dtype=np.int16)
        assert_array_equal(add([1, 1, 1], x), x + 1, strict=True)
        assert_array_equal(add(X[0], X[0]), 2 * X[0], strict=True)
        self.assertRaisesRegex(hierrt.ArgumentError, "'B'.*f32", add, x, X[0, :3])
        fixed = hierrt.compile(source, define={"T": np.float32}, device="cpu")
        self.assertRaisesRegex(hierrt.ArgumentError, "'A'.*i16", fixed, x, x)

    def test_extra_leading_dimensions_map_the_kernel(self):
        source = """kernel k_mapped(X: f32[lead0], W: f32[lead0], inout n: i32[], by: f64 = 1 / 3)
          -> (y: f64) { y = by * sum[i](X[i] * W[i]); n += 1 }"""
        dot, x, n = hierrt.compile(source, device="cpu"), X.reshape(2, 2, 6), np.zeros((2, 2), "i4")
        assert_array_equal(dot(x, X[:2], n), 1 / 3 * (x * X[:2]).sum(-1, float))
        assert_array_equal(dot.prepare(x, X[0], n, by=2)(), 2 * x @ X[0])
        assert_array_equal(n, np.full((2, 2), 2))
        self.assertRaises(hierrt.ArgumentError, dot, x, X, n)

    def test_ctrl_c_stops_the_interpreter(self):
        source = "kernel f(n: i64) -> (y: i64) { y = sum[i in 0..n](i % 7) }"
        total = hierrt.compile(source, device="cpu")
        self.addCleanup(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for run in (lambda: total(n=10**15), total.prepare(n=10**15)):
            with self.assertRaises(KeyboardInterrupt):
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                run()
        self.assertEqual(total(n=7 * 10**5), 21 * 10**5)

    def test_looking_inside(self):
        matmul = hierrt.compile(MATMUL)
        self.assertEqual(
            matmul.parameters["C"], hierrt.Parameter("C", "output", "f32", 2, "f32[M, N]", False)
        )
        self.assertEqual(matmul.shape("B", M=1, K=2, N=3), (2, 3))
        self.assertEqual(matmul.statistics.compilations, 0)
        self.assertIn("hd_matmul(", matmul.emit("cuda"))
        self.assertIn("matmul_kernel<<<", matmul.emit("kernel"))
        self.assertIn('srcdoc="&lt;!', hierrt.compile(INCREMENT).explain()._repr_html_())
        self.assertTrue(json.loads(matmul.explain("json", M=64))["launches"])

    @unittest.skipUnless("gpu" in DEVICES, "there is no GPU, real or emulated")
    def test_trials_report_and_write_nothing(self):
        increment, x = hierrt.compile(INCREMENT), np.ones(300, np.float32)
        self.assertTrue(hierrt.check(increment, {"X": x}).passed)
        report = hierrt.check(increment, {"X": x * np.float32("nan")})
        self.assertEqual((report.passed, report.inconclusive), (False, True))
        self.assertGreater(hierrt.bench(increment, {"X": x}).seconds, 0)
        best = hierrt.tune(increment, {"X": x}, seconds=0.1).schedule
        self.assertIn("block(", best)
        hierrt.compile(INCREMENT, schedule=best)(x)
        assert_array_equal(x, np.full(300, 2))

    def test_the_manual_runs_without_a_gpu_and_says_so(self):
        manual = (ROOT / "docs/python.md").read_text()
        done = run_without_gpu("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(done.stderr.count("running in the interpreter"), 1)

    def test_asking_for_a_gpu_never_falls_back(self):
        done = run_without_gpu(f"import hierrt; hierrt.compile({SCALE!r}, device='gpu')([[1]])")
        self.assertIn("NoGpuError", done.stderr)


if __name__ == "__main__":
    unittest.main()
