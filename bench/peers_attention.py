"""Variations of attention on [batch, head, position, depth] arrays, for PyTorch.

Those that change the scores are written for FlexAttention, which torch.compile makes one kernel of.
Each has a reference that computes the scores outright, a few rows at a time.

A backward pass is timed alone: its library call first runs the forward pass, and keeps what that
saves. hierc and the reference take `O` and `Lse` as they are drawn.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

Tensor = Any
Function = Callable[..., Any]
Call = Callable[[], Any]

WINDOW = 1024
CAP = 50.0
DEPTHS = (64, 128)
REFERENCE_SCORES = 1 << 28


def causal(_batch: Tensor, _head: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return j <= i


def window(_batch: Tensor, _head: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return (j <= i) & (i - j < WINDOW)


def documents(document: Tensor) -> Function:
    return lambda _batch, _head, i, j: (j <= i) & (document[i] == document[j])


def alibi(heads: int) -> Function:
    return lambda score, _batch, head, i, j: score + torch.exp2(-8 * (head + 1) / heads) * (j - i)


def softcap(_heads: int) -> Function:
    return lambda score, *_: CAP * torch.tanh(score / CAP)


@cache
def _block_mask(mask: Function, length: int, device: Any) -> Any:
    return create_block_mask(mask, None, None, length, length, device=device)


# The mask is built once, and is not timed.
block_mask = torch.compiler.disable(_block_mask)


def flex(
    q: Tensor, k: Tensor, v: Tensor, mask: Function | None = None, change: Function | None = None
) -> Tensor:
    blocks = block_mask(mask, q.shape[2], q.device) if mask else None
    score_mod = change(q.shape[1]) if change else None
    return flex_attention(q, k, v, score_mod, blocks, enable_gqa=q.shape[1] != k.shape[1])


def outright(
    q: Tensor, k: Tensor, v: Tensor, mask: Function | None = None, change: Function | None = None
) -> Tensor:
    batch, heads, queries, depth = q.shape
    group = heads // k.shape[1]
    head = torch.arange(heads, device=q.device)[:, None, None]
    j = torch.arange(k.shape[2], device=q.device)
    parts = []
    step = max(1, REFERENCE_SCORES // (batch * heads * len(j)))
    for i in torch.arange(queries, device=q.device).split(step):
        rows = q[:, :, i].reshape(batch, -1, group * len(i), depth)
        scores = (rows @ k.mT / depth**0.5).reshape(batch, heads, len(i), -1)
        if change:
            scores = change(heads)(scores, None, head, i[:, None], j)
        if mask:
            scores = scores.masked_fill(~mask(None, head, i[:, None], j), -torch.inf)
        weights = scores.softmax(-1).reshape(batch, -1, group * len(i), len(j))
        parts.append((weights @ v).reshape(batch, heads, len(i), -1))
    return torch.cat(parts, 2)


def outright_backward(
    *arrays: Tensor, mask: Function | None = None, change: Function | None = None
) -> tuple[Tensor, ...]:
    """The gradients of Q, K and V from dO, Q, K, V, O and Lse, a sequence at a time."""
    _, heads, length, depth = arrays[0].shape
    head = torch.arange(heads, device=arrays[0].device)[:, None, None]
    j = torch.arange(length, device=head.device)
    parts = []
    for do, q, k, v, o, lse in zip(*arrays):
        scores = q @ k.mT / depth**0.5
        if change:
            scores = change(heads)(scores, None, head, j[:, None], j)
        if mask:
            scores = scores.masked_fill(~mask(None, head, j[:, None], j), -torch.inf)
        p = (scores - lse[..., None]).exp()
        ds = p * (do @ v.mT - (do * o).sum(-1, keepdim=True)) / depth**0.5
        parts.append((ds @ k, ds.mT @ q, p.mT @ do))
    return tuple(torch.stack(each) for each in zip(*parts))


def cudnn_backward(
    do: Tensor, q: Tensor, k: Tensor, v: Tensor, *_: Tensor, is_causal: bool
) -> Call:
    aten = torch.ops.aten
    saved = aten._scaled_dot_product_cudnn_attention(q, k, v, None, True, 0.0, is_causal)
    arguments = (do, q, k, v, *saved[:2], *saved[6:8], None, *saved[2:6], 0.0, is_causal)
    return partial(aten._scaled_dot_product_cudnn_attention_backward, *arguments)


def compiled_flex(
    q: Tensor, k: Tensor, v: Tensor, mask: Function, change: Function | None = None
) -> Call:
    score_mod = change(q.shape[1]) if change else None
    blocks = _block_mask(mask, q.shape[2], q.device)
    return partial(torch.compile(flex_attention, dynamic=False), q, k, v, score_mod, blocks)


def flex_backward(do: Tensor, q: Tensor, k: Tensor, v: Tensor, *_: Tensor, **how: Any) -> Call:
    from torch._functorch import config

    config.donated_buffer = False  # A pass that overwrites what was saved could run only once.
    leaves = [each.detach().requires_grad_() for each in (q, k, v)]
    with torch.enable_grad():
        result = compiled_flex(*leaves, **how)()
    return partial(torch.autograd.grad, result, leaves, do, retain_graph=True)


FLEXIBLE: dict[str, dict[str, Any]] = {
    "attention_window": {"mask": window},
    "attention_alibi": {"mask": causal, "change": alibi},
    "attention_softcap": {"change": softcap},
    "attention_grouped": {"mask": causal},
}

FORMULAS: dict[str, Function] = {
    **{name: partial(flex, **how) for name, how in FLEXIBLE.items()},
    "attention_decode": partial(F.scaled_dot_product_attention, enable_gqa=True),
    "attention_long": partial(F.scaled_dot_product_attention, is_causal=True),
}

REFERENCES: dict[str, Function] = {
    **{name: partial(outright, **how) for name, how in FLEXIBLE.items()},
    "attention_decode": outright,
    "attention_long": partial(outright, mask=causal),
    "attention_documents": lambda q, k, v, document: outright(q, k, v, documents(document)),
    **{f"backward_full_{depth}": outright_backward for depth in DEPTHS},
    **{f"backward_causal_{depth}": partial(outright_backward, mask=causal) for depth in DEPTHS},
    "backward_alibi": partial(outright_backward, **FLEXIBLE["attention_alibi"]),
    "backward_window": partial(outright_backward, **FLEXIBLE["attention_window"]),
}

# Each takes a row's inputs, does what is not timed, and returns the call that is.
PREPARED_CALLS: dict[str, Callable[..., Call]] = {
    "attention_documents": lambda q, k, v, document: compiled_flex(q, k, v, documents(document)),
    **{f"backward_full_{depth}": partial(cudnn_backward, is_causal=False) for depth in DEPTHS},
    **{f"backward_causal_{depth}": partial(cudnn_backward, is_causal=True) for depth in DEPTHS},
    "backward_alibi": partial(flex_backward, **FLEXIBLE["attention_alibi"]),
    "backward_window": partial(flex_backward, **FLEXIBLE["attention_window"]),
}
