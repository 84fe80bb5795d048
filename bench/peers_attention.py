"""Variations of attention on [batch, head, position, depth] arrays, for PyTorch.

Those that change the scores are written for FlexAttention, which torch.compile makes one kernel of.
Each has a reference that computes the scores outright, a few rows at a time.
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

WINDOW = 1024
CAP = 50.0
REFERENCE_SCORES = 1 << 28


def causal(_batch: Tensor, _head: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return j <= i


def window(_batch: Tensor, _head: Tensor, i: Tensor, j: Tensor) -> Tensor:
    return (j <= i) & (i - j < WINDOW)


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
}
