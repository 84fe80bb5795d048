"""Calls on NumPy arrays, and everything that needs no arrays."""

import gc
import json
import os
import re
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hierrt
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import GATHER, INCREMENT, MATMUL, SCALE

ROOT = Path(__file__).parents[2]
X = np.arange(24, dtype=np.float32).reshape(4, 6)


def test_outputs_are_allocated_or_written_in_place(device):
    scale = hierrt.compile(SCALE, device=device)
    assert_array_equal(scale(X=X), 2 * X, strict=True)
    assert_array_equal(scale(X, by=np.int64(-3)), -3 * X)
    wide = np.full((4, 12), -1, np.float32)
    view = wide[:, ::2]
    assert scale(X, Y=view) is view
    assert_array_equal(wide[:, ::2], 2 * X)
    assert (wide[:, 1::2] == -1).all()


def packed_field():
    records = np.zeros(X.shape, "i1,f4")
    records["f1"] = X
    return records["f1"]


@pytest.mark.parametrize(
    "x",
    [X.T, X[::-1, ::-2], np.broadcast_to(X[0], (3, 6)), X[:0], X.astype(">f4"), packed_field()],
    ids=["transposed", "reversed", "broadcast", "empty", "big-endian", "unaligned"],
)
def test_any_layout_is_read(x):
    assert_array_equal(hierrt.compile(SCALE, device="cpu")(x), 2 * x)


@pytest.mark.parametrize("dtype", hierrt.dtypes.ALL, ids=lambda dtype: dtype.name)
def test_every_type_passes_through(dtype):
    if dtype.name == "bf16":
        pytest.importorskip("ml_dtypes")
    source = f"kernel copy(X: {dtype.name}[N]) -> (Y: {dtype.name}[N]) {{ Y[i] = X[i] }}"
    x = np.array([0, 1, 100, -1]).astype(dtype.library_name)
    y = hierrt.compile(source, device="cpu")(x)
    assert (y.dtype, y.tobytes()) == (x.dtype, x.tobytes())


def test_several_outputs_and_rank_zero():
    source = "kernel ends(X: f32[N], s: f32[]) -> (lo: f32, hi: f32) { lo = min[i](X[i]) hi = s }"
    low, high = hierrt.compile(source, device="cpu")([3, 1, 2], 7)
    assert (low.shape, low, high) == ((), 1, 7)


def test_inout(device):
    x = np.zeros(5, np.float32)
    assert hierrt.compile(INCREMENT, device=device)(x) is None
    assert_array_equal(x, np.ones(5))


def test_sizes_scalars_and_names_that_python_uses():
    source = (
        "kernel ramp(self: u64, inputs: f64) -> (Y: u64[N], z: f64) { Y[i] = self - i z = inputs }"
    )
    y, z = hierrt.compile(source, device="cpu")(N=2, self=2**64 - 1, inputs=0.1)
    assert (y.tolist(), z) == ([2**64 - 1, 2**64 - 2], 0.1)


def test_definitions_and_the_choice_of_kernel():
    scale = hierrt.compile(
        SCALE + MATMUL, kernel="scale", define={"T": "i64", "by": 5}, device="cpu"
    )
    assert_array_equal(scale([[1, 2]]), np.array([[5, 10]]), strict=True)
    with pytest.raises(hierrt.UsageError, match="several kernels"):
        hierrt.compile(SCALE + MATMUL)()


def test_a_prepared_call_sees_new_contents_and_holds_its_arrays(device):
    x = X.copy()
    call = hierrt.compile(SCALE, device=device).prepare(x)
    x += 1
    held = weakref.ref(x)
    del x
    gc.collect()
    assert_array_equal(call(), 2 * (X + 1))
    del call
    gc.collect()
    assert held() is None


def test_a_prepared_call_refuses_an_array_that_it_would_have_to_copy():
    with pytest.raises(hierrt.ArgumentError, match="native byte order"):
        hierrt.compile(SCALE, device="cpu").prepare(X.astype(">f4"))


def test_threads_share_a_kernel(device):
    scale = hierrt.compile(SCALE, device=device)
    with ThreadPoolExecutor(4) as threads:
        for by, y in enumerate(threads.map(lambda by: scale(X, by=by), range(8))):
            assert_array_equal(y, by * X)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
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
    ],
)
def test_wrong_arguments_are_named(arguments, error, words):
    with pytest.raises(error, match=words):
        hierrt.compile(MATMUL, device="cpu")(**arguments)


def test_wrong_positions():
    matmul = hierrt.compile(MATMUL, device="cpu")
    with pytest.raises(TypeError, match="reads 2 arrays"):
        matmul(X, X, X)
    with pytest.raises(TypeError, match="'A' is passed twice"):
        matmul(X, A=X)


@pytest.mark.parametrize("at", [[0.5], [2**40]])
def test_a_list_is_not_rounded_or_wrapped(at):
    with pytest.raises(hierrt.ArgumentError, match="'At'"):
        hierrt.compile(GATHER, device="cpu")([1, 2], at)


def test_bounds_errors_leave_the_kernel_usable(device):
    gather = hierrt.compile(GATHER, device=device)
    with pytest.raises(IndexError, match="X"):
        gather([1, 2], [2])
    assert gather([1, 2], [1]).tolist() == [2]


def test_messages_about_a_file_name_it(tmp_path):
    path = tmp_path / "wrong.hd"
    path.write_bytes(b"\xef\xbb\xbfkernel f() -> (y: f32) {\r\n  y = z\r\n}")
    with pytest.raises(hierrt.ProgramError, match=r"wrong\.hd:2:"):
        hierrt.compile(path)
    with pytest.raises(hierrt.ProgramError):
        hierrt.compile(SCALE + "\0 kernel")
    with pytest.raises(hierrt.UsageError, match="device must be one of"):
        hierrt.compile(SCALE, device="tpu")
    with pytest.warns(SyntaxWarning, match=r"\^"):
        hierrt.compile("kernel f(x: i32) -> (y: i32) { y = x ^ 2 }")


def test_looking_inside():
    matmul = hierrt.compile(MATMUL)
    assert matmul.parameters["C"] == ("C", "output", "f32", 2, "f32[M, N]", False)
    assert matmul.shape("B", M=1, K=2, N=3) == (2, 3)
    assert "hd_matmul(" in matmul.emit("cuda")
    assert json.loads(matmul.explain("json", M=64))["launches"]
    assert matmul.statistics.compilations == 0


def run_without_gpu(code):
    environment = {**os.environ, "HIER_CUDA_DRIVER": "/absent", "PYTHONPATH": str(ROOT / "python")}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_the_manual_runs_without_a_gpu_and_says_so():
    manual = (ROOT / "docs/python.md").read_text()
    done = run_without_gpu("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("running in the interpreter") == 1


def test_asking_for_a_gpu_never_falls_back():
    done = run_without_gpu(f"import hierrt; hierrt.compile({SCALE!r}, device='gpu')([[1]])")
    assert "NoGpuError" in done.stderr
