"""PyTorch, CuPy and JAX, where they are installed. Their own GPU work needs a real GPU."""

import os

import hierrt
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import GATHER, INCREMENT, MATMUL, SCALE

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
X = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.fixture
def real_gpu(gpu):
    if "HIER_CUDA_DRIVER" in os.environ:
        pytest.skip("the GPU is emulated")


@pytest.fixture
def torch(real_gpu):
    return pytest.importorskip("torch")


def test_torch_on_the_host():
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    y = hierrt.compile(SCALE, define={"T": "bf16"}, device="cpu")(x.t())
    assert y.dtype == torch.bfloat16 and torch.equal(y, 2 * x.t())


def test_torch_views(torch):
    a = torch.randint(-4, 5, (70, 131), device="cuda").float()
    b = torch.randint(-4, 5, (1 + 70 * 90,), device="cuda").float()[1:].view(70, 90)
    c = hierrt.compile(MATMUL)(a.t(), b)
    assert c.is_cuda and torch.equal(c, a.t() @ b)


@pytest.mark.parametrize("prepared", [False, True])
def test_torch_side_stream_is_followed_and_not_waited_for(torch, prepared):
    scale, side = hierrt.compile(SCALE), torch.cuda.Stream()
    x, y = torch.zeros(300, 500, device="cuda"), torch.zeros(300, 500, device="cuda")
    run = scale.prepare(x, Y=y) if prepared else lambda: scale(x, Y=y)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        run()
        # On any other stream, the kernel would run during this pause and read zeros.
        torch.cuda._sleep(200_000_000)
        x.fill_(3)
        run()
        assert not side.query()
        assert (y == 6).all()


def test_torch_graph_capture(torch):
    scale, graph = hierrt.compile(SCALE), torch.cuda.CUDAGraph()
    x = torch.zeros(30, 50, device="cuda")
    scale(x)
    with torch.cuda.graph(graph):
        y = scale(x)
    x.fill_(4)
    graph.replay()
    assert (y == 8).all()


def test_torch_bounds_error_comes_from_wait(torch):
    gather = hierrt.compile(GATHER)
    gather(torch.ones(4, device="cuda"), torch.tensor([4], dtype=torch.int32, device="cuda"))
    with pytest.raises(hierrt.BoundsError):
        gather.wait()
    gather.wait()


def test_cupy(real_gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        y = hierrt.compile(SCALE)(cupy.asarray(X).T[::2])
        assert isinstance(y, cupy.ndarray)
        assert_array_equal(y.get(), 2 * X.T[::2])


def test_jax():
    jax = pytest.importorskip("jax")
    device = "gpu" if jax.default_backend() == "gpu" else "cpu"
    scale, x = hierrt.compile(SCALE, device=device), jax.numpy.asarray(X) + 1
    first, second = scale(x), scale(x, by=3)
    assert isinstance(first, jax.Array) and first.device == x.device
    assert_array_equal(first + second, 5 * (X + 1))
    with pytest.raises(hierrt.ArgumentError, match="read-only"):
        hierrt.compile(INCREMENT, device=device)(x[0])
    with pytest.raises(hierrt.ArgumentError, match="never change"):
        scale.prepare(x)
