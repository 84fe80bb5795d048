"""Each program as a JAX user would write it, for XLA. Like the programs, they compute 16-bit
values in f32."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import plain_formulas as plain
from jax import lax

Array = Any
Function = Callable[..., Any]
NHWC = ("NHWC", "OHWI", "NHWC")


def in_f32(function: Function) -> Function:
    """Widens the arguments, and gives the result the first one's type."""
    return lambda *arrays: function(*(a.astype(jnp.float32) for a in arrays)).astype(
        arrays[0].dtype
    )


def gelu(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=False)


def normalise(x: Array, axes: tuple[int, ...]) -> Array:
    centred = x - x.mean(axes, keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean(axes, keepdims=True) + 1e-5)


def cross_entropy(x: Array, label: Array) -> Array:
    picked = jnp.take_along_axis(x, label[:, None], 1)[:, 0]
    return jax.nn.logsumexp(x.astype(jnp.float32), 1) - picked


def attention(q: Array, k: Array, v: Array, causal: bool = False) -> Array:
    how: Any = "cudnn" if jax.default_backend() == "gpu" else None
    return jax.nn.dot_product_attention(q, k, v, is_causal=causal, implementation=how)


def rope(x: Array, cos: Array, sin: Array) -> Array:
    (a, b), cos, sin = jnp.split(x, 2, -1), cos[:, None], sin[:, None]
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def max_pool(x: Array) -> Array:
    padding = ((0, 0), (0, 0), (1, 1), (1, 1))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), padding)


def recurrence(gate: Array, x: Array) -> Array:
    def step(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        state = row[0] * state + row[1]
        return state, state

    return lax.scan(step, jnp.zeros_like(x[0]), (gate, x), unroll=8)[1]


def rms_norm_residual(x: Array, residual: Array, gain: Array) -> tuple[Array, Array]:
    total = x.astype(jnp.float32) + residual
    normal = total * lax.rsqrt((total * total).mean(1, keepdims=True) + 1e-5) * gain
    return total.astype(x.dtype), normal.astype(x.dtype)


def conv(x: Array, w: Array, layout: tuple[str, str, str], groups: int = 1) -> Array:
    return lax.conv_general_dilated(
        x, w, (1, 1), "SAME", dimension_numbers=layout, feature_group_count=groups
    )


def conv_grouped(x: Array, w: Array) -> Array:
    y = conv(x.reshape(*x.shape[:3], -1), w.reshape(-1, *w.shape[2:]), NHWC, w.shape[0])
    return y.reshape(*x.shape[:3], *w.shape[:2])


def conv_transposed(x: Array, w: Array) -> Array:
    return lax.conv_transpose(x, w, (2, 2), "SAME", dimension_numbers=NHWC, transpose_kernel=True)


def matmul_int4(x: Array, packed: Array, scale: Array) -> Array:
    codes = jnp.stack([packed >> 4, packed & 15], -1).reshape(*scale.shape, -1)
    return x @ ((codes.astype(x.dtype) - 8) * scale[..., None]).reshape(len(scale), -1).T


FORMULAS: dict[str, Function] = {
    "copy": jnp.copy,
    "saxpy": lambda x, y: 2.0 * x + y,
    "bias_gelu": in_f32(lambda x, b: gelu(x + b)),
    "transpose": lambda x: x.T,
    "nchw_to_nhwc": lambda x: x.transpose(0, 2, 3, 1),
    "dot": lambda x, y: (x * y).sum(),
    "column_sum": lambda x: x.sum(0),
    "argmax": lambda x: x.argmax(1),
    "gemv": partial(jnp.matmul, precision="highest"),
    "softmax": in_f32(lambda x: jax.nn.softmax(x, 1)),
    "layernorm": in_f32(lambda x, g, b: normalise(x, (1,)) * g + b),
    "cross_entropy": cross_entropy,
    "cumsum": lambda x: x.cumsum(0),
    "histogram": lambda x: jnp.zeros(256, jnp.int32).at[x].add(1),
    "embedding": lambda w, t: w[t],
    "jacobi2d": plain.jacobi2d,
    "laplace3d": plain.laplace3d,
    "blur5x5": plain.blur5x5,
    "matmul": partial(jnp.matmul, precision="highest"),
    "batched_matmul": jnp.matmul,
    "linear_gelu": lambda x, w, b: in_f32(lambda y, bias: gelu(y + bias))(x @ w.T, b),
    "contraction": partial(jnp.einsum, "aebf,dfce->abcd", precision="highest"),
    "conv2d": partial(conv, layout=NHWC),
    "min_plus": lambda a, b: (a[:, :, None] + b[None]).min(1),
    "kmeans_assign": plain.kmeans_assign,
    "nbody": lambda p, m: plain.nbody(p, m, lax.rsqrt),
    "attention": attention,
    "attention_causal": partial(attention, causal=True),
    "broadcast_odd": in_f32(lambda x, row, column: x * column[:, None] + row),
    "swiglu": in_f32(lambda x: jax.nn.silu(jnp.split(x, 2, 1)[0]) * jnp.split(x, 2, 1)[1]),
    "split_heads": lambda x: x.transpose(0, 2, 1, 3),
    "image_to_planes": lambda x, m, s: ((x - m) * s).astype(jnp.float16).transpose(0, 3, 1, 2),
    "rope": in_f32(rope),
    "max_pool": max_pool,
    "depthwise_conv": lambda x, w: conv(x, w[:, :, None], ("NHWC", "HWIO", "NHWC"), x.shape[3]),
    "recurrence": recurrence,
    "scatter_rows": jax.ops.segment_sum,
    "histogram_skewed": lambda x: jnp.zeros(4096, jnp.int32).at[x].add(1),
    "row_norm_short": lambda x: jnp.sqrt((x * x).sum(1)),
    "middle_max": lambda x: x.max(1),
    "column_variance_f64": lambda x: x.var(0),
    "gemv_transposed": lambda a, x: x @ a,
    "softmax_columns": lambda x: jax.nn.softmax(x, 0),
    "log_softmax_odd": in_f32(lambda x: jax.nn.log_softmax(x, 1)),
    "rms_norm_residual": rms_norm_residual,
    "batch_norm": lambda x, g, b: normalise(x, (0, 2, 3)) * g[:, None, None] + b[:, None, None],
    "group_norm": in_f32(
        lambda x, g, b: jax.nn.silu(normalise(x, (2, 3)) * g[..., None] + b[..., None])
    ),
    "cumsum_rows": lambda x: x.cumsum(1),
    "matmul_i8": lambda a, b: jnp.matmul(a, b.T, preferred_element_type=jnp.int32),
    "matmul_tf32": partial(jnp.matmul, precision="tensorfloat32"),
    "matmul_int4": matmul_int4,
    "conv_nchw": partial(conv, layout=("NCHW", "OIHW", "NCHW")),
    "conv_grouped": conv_grouped,
    "conv_transposed": conv_transposed,
}


def formula(name: str) -> Function:
    return FORMULAS[plain.stem(name, FORMULAS)]
