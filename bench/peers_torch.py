"""Each program as a PyTorch user would write it.

FORMULAS serve torch.compile. Eager PyTorch runs them too, unless LIBRARY_CALLS has a faster call.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import peers_attention
import plain_formulas as plain
import torch
import torch.nn.functional as F

Tensor = Any
Function = Callable[..., Any]


def nchw(x: Tensor) -> Tensor:
    """A view, which PyTorch takes as its channels-last format."""
    return x.permute(0, 3, 1, 2)


def nhwc(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    (a, b), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat([(a * cos - b * sin).to(x.dtype), (b * cos + a * sin).to(x.dtype)], -1)


def recurrence(gate: Tensor, x: Tensor) -> Tensor:
    y, state = torch.empty_like(x), torch.zeros_like(x[0])
    for gate_t, x_t, y_t in zip(gate, x, y):
        state = torch.addcmul(x_t, gate_t, state, out=y_t)
    return y


def rms_norm_residual(x: Tensor, residual: Tensor, gain: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return total, F.rms_norm(total, gain.shape, gain, 1e-5)


def group_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    normal = F.group_norm(x.flatten(1, 2), x.shape[1], gain.flatten(), bias.flatten())
    return F.silu(normal).view(x.shape)


def depthwise_conv(x: Tensor, w: Tensor) -> Tensor:
    return nhwc(F.conv2d(nchw(x), w.permute(2, 0, 1)[:, None], padding=1, groups=x.shape[3]))


def conv_grouped(x: Tensor, w: Tensor) -> Tensor:
    y = F.conv2d(nchw(x.flatten(3)), nchw(w.flatten(0, 1)), padding=1, groups=w.shape[0])
    return nhwc(y).unflatten(3, w.shape[:2])


def stable_top_k(x: Tensor, k: int) -> tuple[Tensor, ...]:
    return tuple(each[:, :k] for each in x.sort(descending=True, stable=True))


def spmv(start: Tensor, column: Tensor, value: Tensor, x: Tensor) -> Tensor:
    return torch.sparse_csr_tensor(start, column, value, (len(start) - 1, len(x))) @ x


def matmul_i8(a: Tensor, b: Tensor) -> Tensor:
    return torch._int_mm(a, b.t())


def matmul_fp8(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
    if not a.is_cuda:  # Only a GPU has scales by row.
        return ((a.float() @ b.float().t()) * scale_a[:, None] * scale_b).bfloat16()
    return torch._scaled_mm(a, b.t(), scale_a[:, None], scale_b[None], out_dtype=torch.bfloat16)


def matmul_int4(x: Tensor, packed: Tensor, scale: Tensor) -> Tensor:
    codes = torch.stack([packed >> 4, packed & 15], -1).view(*scale.shape, -1)
    weights = ((codes.to(x.dtype) - 8) * scale[..., None]).bfloat16()
    return F.linear(x, weights.flatten(1).to(x.dtype))


FORMULAS: dict[str, Function] = {
    "copy": lambda x: x.clone(),
    "saxpy": lambda x, y: torch.add(y, x, alpha=2.0),
    "bias_gelu": lambda x, b: F.gelu(x + b),
    "transpose": lambda x: x.t().contiguous(),
    "nchw_to_nhwc": lambda x: nhwc(x).contiguous(),
    "dot": lambda x, y: (x * y).sum(),
    "column_sum": lambda x: x.sum(0),
    "argmax": lambda x: x.argmax(1),
    "gemv": lambda a, x: a @ x,
    "softmax": lambda x: x.softmax(1),
    "layernorm": lambda x, g, b: F.layer_norm(x, g.shape, g, b),
    "cross_entropy": lambda x, t: F.cross_entropy(x.float(), t, reduction="none"),
    "cumsum": lambda x: x.cumsum(0),
    "histogram": lambda x: torch.bincount(x, minlength=256),
    "embedding": lambda w, t: F.embedding(t, w),
    "jacobi2d": plain.jacobi2d,
    "laplace3d": plain.laplace3d,
    "blur5x5": plain.blur5x5,
    "matmul": lambda a, b: a @ b,
    "batched_matmul": lambda a, b: a @ b,
    "linear_gelu": lambda x, w, b: F.gelu(F.linear(x, w, b)),
    "contraction": lambda a, b: torch.einsum("aebf,dfce->abcd", a, b).contiguous(),
    "conv2d": lambda x, w: nhwc(F.conv2d(nchw(x), nchw(w), padding=1)),
    "min_plus": lambda a, b: (a[:, :, None] + b[None]).amin(1),
    "l1_distance": lambda a, b: (a[:, None] - b[None]).abs().sum(2),
    "kmeans_assign": plain.kmeans_assign,
    "nbody": lambda p, m: plain.nbody(p, m, torch.rsqrt),
    "attention": attention,
    "attention_causal": partial(attention, causal=True),
    **peers_attention.FORMULAS,
    "broadcast_odd": lambda x, row, column: torch.addcmul(row, x, column[:, None]),
    "swiglu": lambda x: F.silu(x.chunk(2, 1)[0]) * x.chunk(2, 1)[1],
    "split_heads": lambda x: x.transpose(1, 2).contiguous(),
    "image_to_planes": lambda x, mean, scale: nchw((x - mean) * scale).to(
        torch.float16, memory_format=torch.contiguous_format
    ),
    "rope": rope,
    "max_pool": lambda x: F.max_pool2d(x, 3, 2, 1),
    "depthwise_conv": depthwise_conv,
    "recurrence": recurrence,
    "scatter_rows": lambda x, row, n: x.new_zeros(n, x.shape[1]).index_add_(0, row, x),
    "histogram_skewed": lambda x: torch.bincount(x, minlength=4096),
    "row_norm_short": lambda x: torch.linalg.vector_norm(x, dim=1),
    "middle_max": lambda x: x.amax(1),
    "column_variance_f64": lambda x: x.var(0, correction=0),
    "gemv_transposed": lambda a, x: x @ a,
    "softmax_columns": lambda x: x.softmax(0),
    "log_softmax_odd": lambda x: x.log_softmax(1),
    "rms_norm_residual": rms_norm_residual,
    "batch_norm": lambda x, g, b: F.batch_norm(x, None, None, g, b, training=True),
    "group_norm": group_norm,
    "spmv": spmv,
    "cumsum_rows": lambda x: x.cumsum(1),
    "matmul_i8": matmul_i8,
    "matmul_fp8": matmul_fp8,
    "matmul_int4": matmul_int4,
    "conv_nchw": lambda x, w: F.conv2d(x, w, padding=1),
    "conv_grouped": conv_grouped,
    "conv_transposed": lambda x, w: nhwc(F.conv_transpose2d(nchw(x), nchw(w), stride=2, padding=1)),
    "sort": lambda x: tuple(x.sort()),
    "top_k": lambda x, k: tuple(x.topk(k)),
    "median": lambda x: tuple(x.median(1)),
}

LIBRARY_CALLS: dict[str, Function] = {
    "dot": torch.dot,
    "cross_entropy": lambda x, t: F.cross_entropy(x, t, reduction="none"),
    "blur5x5": lambda x, w: F.conv2d(x[None, None], w[None, None])[0, 0],
    "l1_distance": lambda a, b: torch.cdist(a, b, p=1),
    "kmeans_assign": lambda a, b: torch.cdist(a, b).argmin(1),
}

# Where the formula would fill the GPU's memory, cannot take wider inputs, or breaks ties anyhow.
REFERENCES: dict[str, Function] = {
    "min_plus": lambda a, b: torch.cat([FORMULAS["min_plus"](rows, b) for rows in a.split(128)]),
    "l1_distance": LIBRARY_CALLS["l1_distance"],
    "kmeans_assign": LIBRARY_CALLS["kmeans_assign"],
    "matmul_i8": lambda a, b: (a.double() @ b.double().t()).int(),
    **dict.fromkeys(("sort", "sort_rows"), lambda x: tuple(x.sort(stable=True))),
    **dict.fromkeys(("top_k", "top_k_rows"), stable_top_k),
    "median": lambda x: tuple(a[:, (x.shape[1] - 1) // 2] for a in x.sort(stable=True)),
    "matmul_fp8": lambda a, b, scale_a, scale_b: (a @ b.t()) * scale_a[:, None] * scale_b,
    **peers_attention.REFERENCES,
}


def formula(name: str) -> Function:
    if "->" not in name:
        return FORMULAS[plain.stem(name, FORMULAS)]
    if name.endswith("->ij"):
        # These are views, so cuBLAS gets the transposed operands as they lie.
        return lambda a, b: (a if "ik" in name else a.t()) @ (b if "kj" in name else b.t())
    return lambda a, b: torch.einsum(name, a, b).contiguous()


def reference(name: str) -> Function:
    return REFERENCES.get(name) or formula(name)


def eager(name: str, inputs: list[Any]) -> Callable[[], Any]:
    if name == "matmul_int4" and inputs[0].is_cuda:
        return packed_int4_call(*inputs)
    if name in peers_attention.PREPARED_CALLS:
        return peers_attention.PREPARED_CALLS[name](*inputs)
    return partial(LIBRARY_CALLS.get(name) or formula(name), *inputs)


def packed_int4_call(x: Tensor, packed: Tensor, scale: Tensor) -> Callable[[], Any]:
    """PyTorch's own 4-bit kernel wants its own layout. Repacking the weights is not timed."""
    weights = torch._convert_weight_to_int4pack(packed, 8)
    scales_and_zeros = torch.stack([scale.t(), torch.zeros_like(scale.t())], -1).contiguous()
    return partial(torch._weight_int4pack_mm, x, weights, 128, scales_and_zeros)
