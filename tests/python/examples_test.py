"""Every program in examples/ and examples/learn/, against NumPy."""

import math
import unittest
import warnings

import hierrt
import numpy as np
from hierrt.frameworks import numpy_dtype
from numpy.testing import assert_allclose
from support import DEVICES, ROOT, require

EXAMPLES = ROOT / "examples"
FILES = sorted([*EXAMPLES.glob("*.hd"), *EXAMPLES.glob("learn/*.hd")])
TOLERANCES = {"f16": 4e-3, "bf16": 2e-2}


def random(*shape):
    """Values that every float type holds exactly."""
    return np.random.default_rng(shape).integers(-64, 65, shape) / 64


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def layer_norm(x, gain, bias):
    return (x - x.mean(-1)[..., None]) / np.sqrt(x.var(-1) + 1e-5)[..., None] * gain + bias


def spmv(start, column, value, x):
    return [value[a:b] @ x[column[a:b]] for a, b in zip(start, start[1:])]


def heat(u):
    for _ in range(10):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def recurrence(gate, x):
    for t in range(1, len(x)):
        x[t] += gate[t] * x[t - 1]
    return x


def conv2d(x, weights):
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    return np.einsum("nyxcrs,krsc->nyxk", windows, weights)


def floyd_warshall(distance):
    for k in range(len(distance)):
        distance = np.minimum(distance, distance[:, k, None] + distance[k])
    return distance


def attention(q, k, v):
    scores = q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[2])
    return softmax(np.where(np.tri(q.shape[1]), scores, -np.inf)) @ v


def decoder_block(x, gain, bias, inward, outward, up, down):
    heads = np.einsum("bte,whde->wbhtd", layer_norm(x, gain[0], bias[0]), inward)
    x = x + np.einsum("bhtd,hed->bte", [attention(*each) for each in zip(*heads)], outward)
    wide = layer_norm(x, gain[1], bias[1]) @ up.T
    return x + wide * (1 + np.vectorize(math.erf)(wide / 2**0.5)) / 2 @ down.T


def mandelbrot():
    rows, columns = np.indices((4, 8))
    c = 3 * columns / 8 - 2 + (2 * rows / 4 - 1) * 1j
    z, steps = 0 * c, 0 * rows
    for _ in range(20):
        is_near = z.real**2 + z.imag**2 <= 4
        z, steps = np.where(is_near, z * z + c, z), steps + is_near
    return steps


def nearest_neighbours(queries, points):
    return ((queries[:, None] - points) ** 2).sum(2).argsort(kind="stable")[:, :5]


def density(position):
    squared = ((position[:, None] - position) ** 2).sum(2)
    return (np.maximum(1 - 32**2 * squared, 0) ** 3).sum(1)


# Crowded about two corners of the unit cube.
PARTICLES = np.abs(random(400, 3)) / 8 + np.arange(400)[:, None] % 2 * 0.875
WEIGHTS = ((3, 2, 128, 16), (2, 16, 128), (24, 16), (16, 24))
PRODUCT = ([random(33, 20), random(20, 19)], np.matmul)
CHAIN = np.where(np.eye(11, k=1), 1, 99) * (1 - np.eye(11))

# Each example's inputs, and the function of them that it must compute.
CASES = {
    "1_vector_add": ([random(300), random(300)[::-1]], np.add),
    "2_matrix_add": ([random(9, 35), random(35, 9).T], np.add),
    "3_index_3d": ([], lambda: np.tensordot([100, 10, 1], np.indices((3, 5, 7)), 1)),
    "4_block_reduction": ([random(3, 700)], lambda x: x.sum(1)),
    "5_matmul_naive": PRODUCT,
    "6_matmul_tiled": PRODUCT,
    "add_bias": ([random(9, 35), random(35)], np.add),
    "matmul": PRODUCT,
    "swiglu": ([random(5, 40), random(40, 5).T], lambda g, u: g / (1 + np.exp(-g)) * u),
    "transpose": ([random(70, 37)], np.transpose),
    "softmax": ([random(5, 70)], softmax),
    "layer_norm": ([random(5, 70), random(70), random(70)[::-1]], layer_norm),
    "running_mean": ([random(3, 90)], lambda x: x.cumsum(1) / np.arange(1, 91)),
    "histogram": (
        [np.arange(900).reshape(30, 30) ** 2 % 256],
        lambda x: np.bincount(x.flat, None, 256),
    ),
    "spmv": ([np.array([0, 2, 2, 5]), np.array([3, 0, 1, 2, 3]), random(5), random(4)], spmv),
    "heat": ([random(9, 14)], heat),
    "recurrence": ([random(6, 40), random(40, 6).T], recurrence),
    "conjugate_gradients": ([4 * np.eye(30) + np.ones((30, 30)), random(30)], np.linalg.solve),
    "fit_diffusivity": ([], lambda: 0.2),
    "mandelbrot": ([], mandelbrot),
    "linear_relu": (
        [random(20, 32), random(24, 32), random(24)],
        lambda x, w, bias: np.maximum(x @ w.T + bias, 0),
    ),
    "einsum": (
        [random(3, 4, 5, 6), random(7, 6, 2, 4)],
        lambda x, y: np.einsum("aebf,dfce->abcd", x, y),
    ),
    "conv2d": ([random(2, 5, 6, 8), random(8, 3, 3, 8)], conv2d),
    "shortest_paths": ([CHAIN], floyd_warshall),
    "nearest_centre": (
        [random(50, 6), random(9, 6)],
        lambda points, centres: ((points[:, None] - centres) ** 2).sum(2).argmin(1),
    ),
    "nearest_neighbours": ([random(7, 3), random(300, 3)], nearest_neighbours),
    "cell_lists": ([PARTICLES], density),
    "decoder_block": (
        [
            random(2, 5, 16),
            random(2, 16),
            random(2, 16),
            *(random(*shape) / 8 for shape in WEIGHTS),
        ],
        decoder_block,
    ),
    "attention": ([random(2, 9, 128), random(128, 9, 2).T, random(2, 9, 128)[::-1]], attention),
}
SIZES = {
    "3_index_3d": {"D": 3, "H": 5, "W": 7},
    "mandelbrot": {"H": 4, "W": 8, "limit": 20},
    "fit_diffusivity": {"N": 64},
    "nearest_neighbours": {"K": 5},
}


def check(path, device):
    kernel, (inputs, function) = hierrt.compile(path, device=device), CASES[path.stem]
    types = [parameter.type for parameter in kernel.parameters.values()]
    if "bf16" in types:
        require("ml_dtypes")
    dtypes = [numpy_dtype("", hierrt.dtypes.BY_NAME[name]) for name in types]
    arrays = [x.astype(dtype, order="C") for x, dtype in zip(inputs, dtypes)]
    result = kernel(*arrays, **SIZES.get(path.stem, {}))
    result = result[0] if isinstance(result, tuple) else result
    found = (arrays[0] if result is None else result).astype(np.float64)
    tolerance = TOLERANCES.get(types[0], 1e-5)
    assert_allclose(found, function(*(x.copy() for x in inputs)), tolerance, tolerance)


class ExamplesTest(unittest.TestCase):
    def test_each_example(self):
        warnings.simplefilter("error", SyntaxWarning)
        self.assertEqual({path.stem for path in FILES}, set(CASES))
        for path in FILES:
            for device in DEVICES:
                with self.subTest(example=path.stem, device=device):
                    check(path, device)


if __name__ == "__main__":
    unittest.main()
