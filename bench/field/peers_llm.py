"""Training and serving kernels of language and vision models, as a Triton user would port them."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F

from .peer import Draw, Function, Peer, Shape, Sizes, Tensor, below, fan_in, normal, uniform

aten = torch.ops.aten
EPS = 1e-5
kept: dict[str, Any] = {}  # What a library call prepares once, outside its timing.


def angles(function: Function) -> Draw:

    def table(shape: Shape, sizes: Sizes) -> Tensor:
        rates = 10000.0 ** (-(torch.arange(shape[-1]) / shape[-1]))
        return function((torch.arange(math.prod(shape[:-1]))[:, None] + 1) * rates).reshape(shape)

    return table


def labels(shape: Shape, sizes: Sizes) -> Tensor:
    return torch.randint(0, sizes["V"], shape).where(torch.arange(shape[0]) % 7 != 3, -100)


def uneven_offsets(shape: Shape, sizes: Sizes) -> Tensor:
    """Splits T rows into parts of a quarter to seven quarters of the mean length."""
    parts = shape[0] - 1
    cuts = torch.arange(parts + 1) + (torch.rand(parts + 1) - 0.5) * 0.75
    cuts[0], cuts[-1] = (0, parts)
    return (cuts * sizes["T"] / parts).round()


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


def layer_norm_backward(dY: Tensor, X: Tensor, W: Tensor, Mean: Tensor, Rstd: Tensor) -> Tensor:
    stats = [s[:, None] if X.is_cuda else s[:, None].to(X.dtype) for s in (Mean, Rstd)]
    return aten.native_layer_norm_backward(dY, X, X.shape[1:], *stats, W, W, [True, True, True])


def rms_norm_backward(dY: Tensor, X: Tensor, W: Tensor, Rstd: Tensor) -> tuple[Tensor, ...]:
    unit, g = (X * Rstd[:, None], dY.float() * W)
    dX = (g - unit * (g * unit).mean(1, keepdim=True)) * Rstd[:, None]
    return (dX.to(X.dtype), (dY * unit).sum(0).to(W.dtype))


def rms_norm_backward_fused(dY: Tensor, X: Tensor, W: Tensor, Rstd: Tensor) -> Tensor:
    return aten._fused_rms_norm_backward(dY, X, X.shape[1:], Rstd[:, None], W, [True, True])


def loss_and_gradient(logits: Tensor, label: Tensor) -> tuple[Tensor, ...]:
    logp, valid = (logits.log_softmax(1, dtype=torch.float32), label != -100)
    hit = torch.arange(logits.shape[1], device=label.device) == label[:, None]
    gradient = (logp.exp() - hit.float()) * (valid / valid.sum())[:, None]
    return (F.nll_loss(logp, label), gradient.to(logits.dtype))


def linear_cross_entropy(X: Tensor, W: Tensor, Label: Tensor) -> tuple[Tensor, ...]:
    loss, dZ = loss_and_gradient(F.linear(X, W), Label)
    return (loss, dZ @ W, dZ.t() @ X)


def attention_backward(
    dO: Tensor, Q: Tensor, K: Tensor, V: Tensor, O: Tensor, Lse: Tensor
) -> tuple[Tensor, ...]:
    i, scale = (torch.arange(Q.shape[2], device=Q.device), Q.shape[3] ** (-0.5))
    p = torch.where(i <= i[:, None], (Q @ K.mT * scale - Lse[..., None]).exp(), 0)
    dS = (p * (dO @ V.mT - (dO.float() * O).sum(-1, keepdim=True)) * scale).to(Q.dtype)
    return (dS @ K, dS.mT @ Q, p.to(Q.dtype).mT @ dO)


def flash_backward(dO: Tensor, Q: Tensor, K: Tensor, V: Tensor, O: Tensor, Lse: Tensor) -> Tensor:
    if "flash" not in kept:
        kept["flash"] = aten._scaled_dot_product_flash_attention(Q, K, V, 0.0, True)
    saved = kept["flash"]
    return aten._scaled_dot_product_flash_attention_backward(
        dO, Q, K, V, O, Lse, *saved[2:6], 0.0, True, *saved[6:8]
    )


def cudnn_backward(dO: Tensor, Q: Tensor, K: Tensor, V: Tensor, O: Tensor, Lse: Tensor) -> Tensor:
    if "cudnn" not in kept:
        kept["cudnn"] = aten._scaled_dot_product_cudnn_attention(Q, K, V, None, True, 0.0, True)
    saved = kept["cudnn"]
    return aten._scaled_dot_product_cudnn_attention_backward(
        dO, Q, K, V, *saved[:2], *saved[6:8], None, *saved[2:6], 0.0, True
    )


def adamw(
    Master: Tensor, M: Tensor, V: Tensor, G: Tensor, step: float, lr: float
) -> tuple[Tensor, ...]:
    g = G.float()
    M.lerp_(g, 0.1)
    V.mul_(0.95).addcmul_(g, g, value=0.05)
    Master.mul_(1 - lr * 0.1).addcdiv_(
        M, (V / (1 - 0.95**step)).sqrt() + 1e-08, value=-lr / (1 - 0.9**step)
    )
    return (Master, M, V, Master.to(G.dtype))


def kl_divergence(Student: Tensor, Teacher: Tensor) -> Tensor:
    s, t = (
        Student.log_softmax(1, dtype=torch.float32),
        Teacher.log_softmax(1, dtype=torch.float32),
    )
    return F.kl_div(s, t, reduction="batchmean", log_target=True)


def llama_prefill(
    X: Tensor,
    G1: Tensor,
    Wq: Tensor,
    Wk: Tensor,
    Wv: Tensor,
    Wo: Tensor,
    G2: Tensor,
    Wg: Tensor,
    Wu: Tensor,
    Wd: Tensor,
    Cos: Tensor,
    Sin: Tensor,
) -> Tensor:
    n = F.rms_norm(X, G1.shape, G1, EPS)
    q, k, v = (
        F.linear(n, w.flatten(0, 1)).unflatten(2, w.shape[:2]).transpose(1, 2) for w in (Wq, Wk, Wv)
    )
    o = F.scaled_dot_product_attention(
        rotate(q, Cos, Sin), rotate(k, Cos, Sin), v, is_causal=True, enable_gqa=True
    )
    x = X + F.linear(o.transpose(1, 2).flatten(2), Wo.flatten(1))
    n = F.rms_norm(x, G2.shape, G2, EPS)
    return x + F.linear(F.silu(F.linear(n, Wg)) * F.linear(n, Wu), Wd)


def llama_decode(
    X: Tensor,
    G1: Tensor,
    Wqkv: Tensor,
    Wo: Tensor,
    G2: Tensor,
    Wgu: Tensor,
    Wd: Tensor,
    Cos: Tensor,
    Sin: Tensor,
    Kc: Tensor,
    Vc: Tensor,
) -> tuple[Tensor, ...]:
    heads, groups = (Wo.shape[1], Kc.shape[1])
    qkv = F.linear(F.rms_norm(X, G1.shape, G1, EPS), Wqkv.flatten(0, 1)).unflatten(
        1, Wqkv.shape[:2]
    )
    q, k = rotate(qkv[:, : heads + groups], Cos, Sin).split([heads, groups], 1)
    Kc[:, :, -1], Vc[:, :, -1] = (k, qkv[:, heads + groups :])
    o = F.scaled_dot_product_attention(q[:, :, None], Kc, Vc, enable_gqa=True)
    x = torch.addmm(X, o.flatten(1), Wo.flatten(1).t())
    gate, up = F.linear(F.rms_norm(x, G2.shape, G2, EPS), Wgu.flatten(0, 1)).chunk(2, 1)
    return (Kc, Vc, torch.addmm(x, F.silu(gate) * up, Wd.t()))


def paged_attention(Q: Tensor, Kc: Tensor, Vc: Tensor, Table: Tensor, Length: Tensor) -> Tensor:
    k, v = (cache[Table].flatten(1, 2).transpose(1, 2) for cache in (Kc, Vc))
    mask = torch.arange(k.shape[2], device=Q.device) < Length[:, None, None, None]
    return (
        F.scaled_dot_product_attention(Q.unflatten(1, (k.shape[1], -1)), k, v, mask)
        .flatten(1, 2)
        .contiguous()
    )


def ragged_attention(Q: Tensor, K: Tensor, V: Tensor, Start: Tensor) -> Tensor:
    i = torch.arange(Q.shape[0], device=Q.device, dtype=Start.dtype)
    sequence = torch.searchsorted(Start, i, right=True)
    mask = (sequence == sequence[:, None]) & (i <= i[:, None])
    o = F.scaled_dot_product_attention(*(x.transpose(0, 1)[None] for x in (Q, K, V)), mask)
    return o[0].transpose(0, 1).contiguous()


def flash_varlen(Q: Tensor, K: Tensor, V: Tensor, Start: Tensor) -> Tensor:
    longest = 2 * Q.shape[0] // (Start.shape[0] - 1)
    return aten._flash_attention_forward(Q, K, V, Start, Start, longest, longest, 0.0, True, False)[
        0
    ]


def mla_decode(Qn: Tensor, Qr: Tensor, Latent: Tensor, Kr: Tensor, scale: float) -> Tensor:
    return torch.baddbmm(Qr @ Kr.mT, Qn, Latent.mT, beta=scale, alpha=scale).softmax(-1) @ Latent


def moe_decode(
    X: Tensor, Pick: Tensor, Share: Tensor, Wg: Tensor, Wu: Tensor, Wd: Tensor
) -> Tensor:
    x = X[:, None, None]
    hidden = F.silu((Wg[Pick] * x).sum(-1)) * (Wu[Pick] * x).sum(-1)
    return ((Wd[Pick] * hidden[:, :, None]).sum(-1) * Share[..., None]).sum(1).to(X.dtype)


def top_k_sample(Logit: Tensor, Coin: Tensor) -> Tensor:
    value, token = Logit.topk(50)
    p = value.softmax(1)
    total = p.cumsum(1)
    mass = torch.where(total - p < 0.9, total, 0).amax(1, keepdim=True)
    return token.gather(1, (total < Coin[:, None] * mass).sum(1, keepdim=True))


def per_token_quantise(X: Tensor, G: Tensor) -> tuple[Tensor, ...]:
    n = F.rms_norm(X.float(), G.shape, G.float(), EPS)
    scale = n.abs().amax(1) / 127
    return ((n / scale[:, None]).round().to(torch.int8), scale)


def int4_gemv(X: Tensor, W: Tensor, Scale: Tensor) -> Tensor:
    q = torch.stack([W & 15, W >> 4], -1).view(*Scale.shape, -1)
    return (((q.to(X.dtype) - 8) * Scale[..., None]).flatten(1) * X).sum(1)


def int4_library(X: Tensor, W: Tensor, Scale: Tensor) -> Tensor:
    if "int4" not in kept:
        scales = torch.stack([Scale.t(), torch.zeros_like(Scale.t())], -1).contiguous()
        kept["int4"] = (aten._convert_weight_to_int4pack(W, 8), scales)
    return aten._weight_int4pack_mm(X[None], kept["int4"][0], 128, kept["int4"][1])


def selective_scan(
    U: Tensor, Delta: Tensor, A: Tensor, Bm: Tensor, Cm: Tensor, Skip: Tensor
) -> Tensor:
    dt = F.softplus(Delta.float())[..., None]
    a, h, reach = ((dt * A).exp(), dt * U[..., None] * Bm[:, :, None], 1)
    while reach < U.shape[1]:
        h = torch.cat([h[:, :reach], torch.addcmul(h[:, reach:], a[:, reach:], h[:, :-reach])], 1)
        a = torch.cat([a[:, :reach], a[:, reach:] * a[:, :-reach]], 1)
        reach *= 2
    return ((h * Cm[:, :, None]).sum(-1) + Skip * U).to(U.dtype)


def chunked_linear_attention(Q: Tensor, K: Tensor, V: Tensor) -> Tensor:
    update = (K.mT @ V).float()
    return ((Q @ K.mT).tril() @ V + Q @ (update.cumsum(2) - update).to(Q.dtype)) * Q.shape[-1] ** (
        -0.5
    )


def lstm(X: Tensor, Wx: Tensor, Wh: Tensor, Bias: Tensor) -> Tensor:
    zeros = X.new_zeros(1, X.shape[1], Wh.shape[2])
    weights = [Wx.flatten(0, 1), Wh.flatten(0, 1), Bias.flatten(), torch.zeros_like(Bias).flatten()]
    return torch.lstm(X, (zeros, zeros), weights, True, 1, 0.0, False, False, False)[0]


def patch_embedding(Image: Tensor, W: Tensor, Bias: Tensor, Position: Tensor) -> Tensor:
    return (F.conv2d(Image, W, Bias, W.shape[2]).permute(0, 2, 3, 1) + Position).contiguous()


GAIN = normal(0.1, 1.0)
ROPE = {"Cos": angles(torch.cos), "Sin": angles(torch.sin)}
DECODE_LAYER = Peer(
    llama_decode,
    {
        "G1": GAIN,
        "G2": GAIN,
        "Wqkv": fan_in("E"),
        "Wo": fan_in("KV", "R", "D"),
        "Wgu": fan_in("E"),
        "Wd": fan_in("I"),
        **ROPE,
    },
)


PEERS = {
    "layer_norm_backward": Peer(
        layer_norm_backward, {"W": GAIN, "Mean": normal(0.02), "Rstd": uniform(0.9, 1.1)}
    ),
    "rms_norm_backward": Peer(
        rms_norm_backward,
        {"W": GAIN, "Rstd": uniform(0.9, 1.1)},
        library_calls={"fused": rms_norm_backward_fused},
    ),
    "softmax_backward": Peer(
        lambda dP, P: aten._softmax_backward_data(dP, P, -1, P.dtype),
        {"P": lambda shape, sizes: torch.randn(shape).softmax(-1)},
    ),
    "cross_entropy_backward": Peer(
        lambda Logit, Label: loss_and_gradient(Logit, Label), {"Logit": normal(2), "Label": labels}
    ),
    "swiglu_backward": Peer(
        lambda dY, Gate, Up: (aten.silu_backward(dY * Up, Gate), dY * F.silu(Gate))
    ),
    "rope_backward": Peer(
        lambda dQ, dK, Cos, Sin: [
            rotate(g.transpose(1, 2), Cos[:, None], -Sin[:, None]).contiguous() for g in (dQ, dK)
        ],
        ROPE,
    ),
    "embedding_backward": Peer(
        lambda dY, Token, dTable: dTable.index_add_(0, Token.flatten(), dY.flatten(0, 1).float()),
        {
            "Token": lambda shape, sizes: (
                (sizes["V"] ** torch.rand(shape)).long().clamp(max=sizes["V"]) - 1
            )
        },
        library_calls={
            "sorted": lambda dY, Token, dTable: dTable.add_(
                aten.embedding_dense_backward(dY, Token, len(dTable), -1, False)
            )
        },
    ),
    "linear_backward": Peer(lambda dY, X, W: (dY @ W, dY.t() @ X, dY.sum(0)), {"W": fan_in("K")}),
    "conv_input_gradient": Peer(
        lambda dY, Filter: F.conv_transpose2d(dY, Filter, padding=1), {"Filter": fan_in("K")}
    ),
    "conv_weight_gradient": Peer(
        lambda dY, X: torch.nn.grad.conv2d_weight(X, (dY.shape[1], X.shape[1], 3, 3), dY, padding=1)
    ),
    "attention_backward": Peer(
        attention_backward,
        {
            "O": normal(0.1),
            "Lse": lambda shape, sizes: (torch.arange(shape[2]) + 1.0).log().expand(shape) + 0.5,
        },
        library_calls={"flash": flash_backward, "cudnn": cudnn_backward},
    ),
    "adamw_mixed_precision": Peer(adamw, {"Master": normal(0.02), "V": uniform(0.5, 1.5)}),
    "linear_cross_entropy": Peer(linear_cross_entropy, {"W": fan_in("E"), "Label": labels}),
    "kl_divergence": Peer(kl_divergence),
    "gelu_mlp": Peer(
        lambda X, W1, B1, W2, B2: F.linear(F.gelu(F.linear(X, W1, B1), approximate="tanh"), W2, B2),
        {"W1": fan_in("E"), "W2": fan_in("I"), "B1": normal(0.1), "B2": normal(0.1)},
    ),
    "gated_mlp": Peer(
        lambda X, Wg, Wu, Wd: F.linear(F.silu(F.linear(X, Wg)) * F.linear(X, Wu), Wd),
        {"Wg": fan_in("E"), "Wu": fan_in("E"), "Wd": fan_in("I")},
    ),
    "llama_block_prefill": Peer(
        llama_prefill,
        {
            "G1": GAIN,
            "G2": GAIN,
            "Wq": fan_in("E"),
            "Wk": fan_in("E"),
            "Wv": fan_in("E"),
            "Wo": fan_in("KV", "R", "D"),
            "Wg": fan_in("E"),
            "Wu": fan_in("E"),
            "Wd": fan_in("I"),
            **ROPE,
        },
    ),
    "decode_layer_batch_1": DECODE_LAYER,
    "decode_layer_batch_16": DECODE_LAYER,
    "paged_attention": Peer(
        paged_attention,
        {
            "Table": lambda shape, sizes: torch.randperm(sizes["P"])[: math.prod(shape)].reshape(
                shape
            ),
            "Length": lambda shape, sizes: (
                uniform(0.25, 1)(shape, sizes) * sizes["NB"] * sizes["PAGE"]
            ).ceil(),
        },
    ),
    "ragged_attention": Peer(
        ragged_attention, {"Start": uneven_offsets}, library_calls={"flash": flash_varlen}
    ),
    "mla_decode": Peer(mla_decode),
    "moe_decode": Peer(
        moe_decode,
        {
            "Pick": lambda shape, sizes: torch.rand(shape[0], sizes["N"]).topk(shape[1]).indices,
            "Share": lambda shape, sizes: torch.randn(shape).softmax(1),
            "Wg": fan_in("E"),
            "Wu": fan_in("E"),
            "Wd": fan_in("I"),
        },
    ),
    "grouped_gemm": Peer(
        lambda X, W, Start: torch._grouped_mm(X, W.mT, Start[1:]),
        {"W": fan_in("K"), "Start": uneven_offsets},
    ),
    "top_k_top_p_sample": Peer(top_k_sample, {"Logit": normal(3), "Coin": uniform(0, 1)}),
    "top_k_top_p_sorted": Peer(top_k_sample, {"Logit": normal(3), "Coin": uniform(0, 1)}),
    "lora_linear": Peer(
        lambda X, W, Down, Up, alpha: F.linear(X, W).addmm_(F.linear(X, Down), Up.t(), alpha=alpha),
        {"W": fan_in("K"), "Down": fan_in("K"), "Up": fan_in("R")},
    ),
    "per_token_quantise": Peer(per_token_quantise, {"G": GAIN}),
    "int4_gemv": Peer(
        int4_gemv,
        {
            "W": lambda shape, sizes: torch.randint(0, 256, shape, dtype=torch.uint8),
            "Scale": uniform(0.002, 0.004),
        },
        library_calls={"int4pack": int4_library},
    ),
    "int8_gemv": Peer(
        lambda X, W, Scale: (W * X).sum(1) * Scale,
        {
            "W": lambda shape, sizes: torch.randint(-127, 128, shape, dtype=torch.int8),
            "Scale": uniform(0.0001, 0.0002),
        },
        library_calls={"int8pack": lambda X, W, Scale: aten._weight_int8pack_mm(X[None], W, Scale)},
    ),
    "selective_scan": Peer(selective_scan, {"Delta": normal(1, -2), "A": uniform(-4, -0.1)}),
    "chunked_linear_attention": Peer(chunked_linear_attention),
    "causal_conv1d": Peer(
        lambda X, W, Bias: F.silu(
            F.conv1d(X, W[:, None], Bias, padding=W.shape[1] - 1, groups=W.shape[0])[
                ..., : X.shape[2]
            ]
        ),
        {"W": fan_in("K")},
    ),
    "lstm": Peer(lstm, {"Wx": fan_in("E"), "Wh": fan_in("H"), "Bias": normal(0.1)}),
    "patch_embedding": Peer(patch_embedding, {"W": fan_in("C", "P", "P")}),
    "bilinear_resize": Peer(lambda X: F.interpolate(X, scale_factor=2, mode="bilinear")),
    "message_passing": Peer(
        lambda X, From, To, Weight: torch.zeros_like(X).index_add_(
            0, To, Weight[:, None] * X[From]
        ),
        {"From": below("N"), "To": below("N"), "Weight": uniform(0, 1)},
    ),
}

# The forward formulas of the rows in derived/.
PEERS |= {
    "layer_norm_backward_derived": Peer(
        lambda X, W, B: F.layer_norm(X, W.shape, W, B), {"W": GAIN}
    ),
    "rms_norm_backward_derived": Peer(lambda X, W: F.rms_norm(X, W.shape, W, EPS), {"W": GAIN}),
    "softmax_backward_derived": Peer(lambda S: S.softmax(-1)),
    "swiglu_backward_derived": Peer(lambda Gate, Up: F.silu(Gate) * Up),
    "rope_backward_derived": Peer(
        lambda Qin, Kin, Cos, Sin: [rotate(x.transpose(1, 2), Cos, Sin) for x in (Qin, Kin)], ROPE
    ),
    "linear_backward_derived": Peer(lambda X, W, B: F.linear(X, W, B), {"W": fan_in("K")}),
    "attention_backward_derived": Peer(
        lambda Q, K, V: F.scaled_dot_product_attention(Q, K, V, is_causal=True)
    ),
}
