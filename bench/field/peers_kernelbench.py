"""Problems and sizes from KernelBench (Stanford's Scaling Intelligence lab), written anew from
their mathematics.

These are the even ids of levels 1 and 2 that 6 does not divide, and six models of level 3. The
batch is halved until a case fits 3 GB and about 10 ms; every other dimension is KernelBench's.
Batch norm uses the batch's own statistics, and dropout is the identity.
"""

from __future__ import annotations

import math
from functools import partial
from types import FunctionType

import torch
import torch.nn.functional as F

from .peer import Function, Peer, Shape, Sizes, Tensor, uniform


def weights(shape: Shape, sizes: Sizes) -> Tensor:
    return torch.randn(shape).mul_(math.prod(shape[1:]) ** -0.5)


WEIGHTS = {"Weight*": weights}


def then(layer: Function, tail: Function = lambda Z: Z) -> Function:
    """A first layer, and what takes its result Z and the remaining arrays on to the output."""

    def peer(X: Tensor, Weight: Tensor, Bias: Tensor = None, **rest: Tensor) -> Tensor:
        return tail(layer(X, Weight, Bias), **rest)

    # A code object of its own, since torch.compile keeps what it compiled on that.
    return FunctionType(
        peer.__code__.replace(), globals(), argdefs=(None,), closure=peer.__closure__
    )


def attend(
    X: Tensor, WeightIn: Tensor, BiasIn: Tensor, WeightOut: Tensor, BiasOut: Tensor, heads: int
) -> Tensor:
    q, k, v = F.linear(X, WeightIn, BiasIn).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    return F.linear(mixed.transpose(1, 2).flatten(2), WeightOut, BiasOut)


def batch_norm(Z: Tensor, Gamma: Tensor, Beta: Tensor) -> Tensor:
    return F.batch_norm(Z, None, None, Gamma, Beta, training=True)


def per_channel(V: Tensor, rank: int) -> Tensor:
    return V.view(-1, *[1] * rank)


def upper(shape: Shape, sizes: Sizes) -> Tensor:
    return torch.randn(shape).triu_()


def distribution(shape: Shape, sizes: Sizes) -> Tensor:
    return torch.rand(shape).softmax(1)


def doubled_logsumexp(Z: Tensor) -> Tensor:
    scaled = Z * 2
    total = (scaled + scaled).clamp(-10, 10).logsumexp(1, keepdim=True)
    return total * F.mish(total)


def gated_sum(Z: Tensor, Other: Tensor) -> Tensor:
    total = Z + Other
    return total * F.hardswish(total)


def squashed_logsumexp(Z: Tensor, Shift: Tensor) -> Tensor:
    total = Z.logsumexp(1, keepdim=True)
    return (total * (total + 3).sigmoid() / 6 - Shift).clamp(-1, 1)


def doubled_group_norm(Z: Tensor, Gamma: Tensor, Beta: Tensor) -> Tensor:
    active = F.leaky_relu(F.group_norm(Z, 512, Gamma, Beta), 0.01)
    return active + active


def centred_max(Z: Tensor) -> Tensor:
    top = Z.amax(1, keepdim=True)
    return F.gelu(top - top.mean(1, keepdim=True))


def pooled_first(X: Tensor, Weight: Tensor, Bias: Tensor, Scale: Tensor) -> Tensor:
    Z = F.conv_transpose3d(
        F.avg_pool3d(X, 2), Weight, Bias, stride=2, padding=1, output_padding=1
    ).clamp(0, 1)
    return Z.flatten(2).softmax(2).view_as(Z) * per_channel(Scale, 3)


def mlp(
    X: Tensor,
    Weight1: Tensor,
    Bias1: Tensor,
    Weight2: Tensor,
    Bias2: Tensor,
    Weight3: Tensor,
    Bias3: Tensor,
) -> Tensor:
    return F.linear(
        F.linear(F.linear(X, Weight1, Bias1).relu(), Weight2, Bias2).relu(), Weight3, Bias3
    )


def lenet(
    X: Tensor, WeightA: Tensor, BiasA: Tensor, WeightB: Tensor, BiasB: Tensor, **dense: Tensor
) -> Tensor:
    first = F.max_pool2d(F.conv2d(X, WeightA, BiasA).relu(), 2)
    return mlp(F.max_pool2d(F.conv2d(first, WeightB, BiasB).relu(), 2).flatten(1), **dense)


def basic_block(
    X: Tensor,
    Weight1: Tensor,
    Gamma1: Tensor,
    Beta1: Tensor,
    Weight2: Tensor,
    Gamma2: Tensor,
    Beta2: Tensor,
    Weight3: Tensor,
    Gamma3: Tensor,
    Beta3: Tensor,
) -> Tensor:
    first = batch_norm(F.conv2d(X, Weight1, padding=1), Gamma1, Beta1).relu_()
    second = batch_norm(F.conv2d(first, Weight2, padding=1), Gamma2, Beta2)
    return second.add_(batch_norm(F.conv2d(X, Weight3), Gamma3, Beta3)).relu_()


def mbconv(
    X: Tensor,
    Weight1: Tensor,
    Gamma1: Tensor,
    Beta1: Tensor,
    Weight2: Tensor,
    Gamma2: Tensor,
    Beta2: Tensor,
    Weight3: Tensor,
    Gamma3: Tensor,
    Beta3: Tensor,
) -> Tensor:
    wide = F.relu6(batch_norm(F.conv2d(X, Weight1), Gamma1, Beta1), inplace=True)
    wide = F.conv2d(wide, Weight2, stride=2, padding=2, groups=wide.shape[1])
    return batch_norm(
        F.conv2d(F.relu6(batch_norm(wide, Gamma2, Beta2), inplace=True), Weight3), Gamma3, Beta3
    )


def rnn(
    X: Tensor, Start: Tensor, WeightIn: Tensor, BiasIn: Tensor, WeightOut: Tensor, BiasOut: Tensor
) -> Tensor:
    states = [Start]
    for step in X:
        states.append(F.linear(torch.cat([step, states[-1]], 1), WeightIn, BiasIn).tanh())
    return F.linear(torch.stack(states[1:]), WeightOut, BiasOut)


def rnn_library(
    X: Tensor, Start: Tensor, WeightIn: Tensor, BiasIn: Tensor, WeightOut: Tensor, BiasOut: Tensor
) -> Tensor:
    halves = [half.contiguous() for half in WeightIn.split([X.shape[2], Start.shape[1]], 1)]
    states, _ = torch.rnn_tanh(
        X,
        Start[None],
        [*halves, BiasIn, torch.zeros_like(BiasIn)],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=False,
        bidirectional=False,
        batch_first=False,
    )
    return F.linear(states, WeightOut, BiasOut)


PEERS = {
    "l1_002_matmul": Peer(lambda A, B: A @ B),
    "l1_004_matvec": Peer(lambda A, B: A @ B),
    "l1_008_matmul_irregular": Peer(lambda A, B: A @ B),
    "l1_010_tensor_matmul": Peer(lambda A, B: A @ B),
    "l1_014_matmul_upper": Peer(lambda A, B: (A @ B).triu(), {"A": upper, "B": upper}),
    "l1_016_matmul_tn": Peer(lambda A, B: A.t() @ B),
    "l1_020_leaky_relu": Peer(lambda X: F.leaky_relu(X, 0.01)),
    "l1_022_tanh": Peer(lambda X: X.tanh()),
    "l1_026_gelu": Peer(lambda X: F.gelu(X)),
    "l1_028_hardsigmoid": Peer(lambda X: F.hardsigmoid(X)),
    "l1_032_hardtanh": Peer(lambda X: F.hardtanh(X)),
    "l1_034_instance_norm": Peer(lambda X: F.instance_norm(X)),
    "l1_038_l1_norm": Peer(lambda X: X / X.abs().mean(1, keepdim=True)),
    "l1_040_layer_norm": Peer(lambda X, Gamma, Beta: F.layer_norm(X, Gamma.shape, Gamma, Beta)),
    "l1_044_avg_pool1d": Peer(lambda X: F.avg_pool1d(X, 8, 1, 4)),
    "l1_046_avg_pool3d": Peer(lambda X: F.avg_pool3d(X, 3, 2, 1)),
    "l1_050_conv2d": Peer(then(partial(F.conv2d, stride=4, padding=2)), WEIGHTS),
    "l1_052_argmin": Peer(lambda X: X.argmin(1)),
    "l1_056_conv2d_5x7": Peer(then(F.conv2d), WEIGHTS),
    "l1_058_convt3d_3x5x7": Peer(then(F.conv_transpose3d), WEIGHTS),
    "l1_062_conv2d_5x9": Peer(then(F.conv2d), WEIGHTS),
    "l1_064_convt1d": Peer(then(F.conv_transpose1d), WEIGHTS),
    "l1_068_convt3d_3x5x5": Peer(then(F.conv_transpose3d), WEIGHTS),
    "l1_070_convt3d": Peer(then(F.conv_transpose3d), WEIGHTS),
    "l1_074_convt1d_dilated": Peer(then(partial(F.conv_transpose1d, dilation=3)), WEIGHTS),
    "l1_076_conv1d_dilated_strided": Peer(then(partial(F.conv1d, stride=3, dilation=4)), WEIGHTS),
    "l1_080_conv2d_dilated": Peer(
        then(partial(F.conv2d, padding=(2, 4), dilation=(2, 3))), WEIGHTS
    ),
    "l1_082_depthwise": Peer(lambda X, Weight: F.conv2d(X, Weight, groups=X.shape[1]), WEIGHTS),
    "l1_086_depthwise_separable": Peer(
        lambda X, WeightDepth, WeightPoint: F.conv2d(
            F.conv2d(X, WeightDepth, padding=1, groups=X.shape[1]), WeightPoint
        ),
        WEIGHTS,
    ),
    "l1_088_gelu_tanh": Peer(lambda X: F.gelu(X, approximate="tanh")),
    "l1_092_cumsum_exclusive": Peer(lambda X: F.pad(X[:, :-1].cumsum(1), (1, 0))),
    "l1_094_mse_loss": Peer(lambda X, Target: F.mse_loss(X, Target)),
    "l1_098_kl_div_loss": Peer(
        lambda X, Target: F.kl_div(X.log(), Target, reduction="batchmean"),
        {"X": distribution, "Target": distribution},
    ),
    # As in KernelBench, the labels broadcast along the last axis.
    "l1_100_hinge_loss": Peer(
        lambda X, Label: (1 - X * Label).clamp(min=0).mean(),
        {"Label": lambda shape, sizes: torch.randint(0, 2, shape) * 2 - 1},
    ),
    "l2_002_convt2d_clamp_scale": Peer(
        then(
            partial(F.conv_transpose2d, stride=2, padding=1, output_padding=1),
            lambda Z, Shift: ((Z + per_channel(Shift, 2)).clamp(0, 1) * 2).clamp(0, 1) / 2,
        ),
        WEIGHTS,
    ),
    "l2_004_conv2d_mish_mish": Peer(then(F.conv2d, lambda Z: F.mish(F.mish(Z))), WEIGHTS),
    "l2_008_conv3d_max_pool_mean_sum": Peer(
        then(F.conv3d, lambda Z, Shift: (F.max_pool3d(Z / 2, 2).mean((2, 3, 4)) + Shift).sum(1)),
        WEIGHTS,
    ),
    "l2_010_convt2d_max_pool_mean": Peer(
        then(
            partial(F.conv_transpose2d, padding=1),
            lambda Z: F.hardtanh(F.max_pool2d(Z, 2)).mean((2, 3)).tanh(),
        ),
        WEIGHTS,
    ),
    "l2_014_gemm_divide_sum": Peer(then(F.linear, lambda Z: (Z / 2).sum(1) * 1.5), WEIGHTS),
    "l2_016_convt2d_mish_hardtanh": Peer(
        then(
            partial(F.conv_transpose2d, stride=2, padding=1, output_padding=1),
            lambda Z: F.hardtanh(F.mish(Z) + 0.5) * 2,
        ),
        WEIGHTS,
    ),
    "l2_020_convt3d_residuals": Peer(
        then(
            partial(F.conv_transpose3d, stride=2, padding=1, output_padding=1),
            lambda Z, Shift: (Z + per_channel(Shift, 3) + Z) * Z + Z,
        ),
        WEIGHTS,
    ),
    "l2_022_gemm_clamp_logsumexp": Peer(then(F.linear, doubled_logsumexp), WEIGHTS),
    "l2_026_convt3d_add_hardswish": Peer(
        then(partial(F.conv_transpose3d, stride=2, padding=1, output_padding=1), gated_sum), WEIGHTS
    ),
    "l2_028_gemm_instance_norm": Peer(
        then(F.linear, lambda Z, Other: (F.instance_norm(Z[:, None])[:, 0] + Other) * Other),
        WEIGHTS,
    ),
    "l2_032_conv2d_scale_min": Peer(then(F.conv2d, lambda Z: (Z * 2).amin(1)), WEIGHTS),
    # As in KernelBench, the norm is over the last axis, which is as long as the channels.
    "l2_034_convt3d_layer_norm_gelu": Peer(
        then(
            partial(F.conv_transpose3d, stride=2, padding=1),
            lambda Z, Gamma, Beta: F.gelu(F.layer_norm(Z, Gamma.shape, Gamma, Beta)) * 1.0,
        ),
        WEIGHTS,
    ),
    "l2_038_pool_convt3d_softmax": Peer(pooled_first, WEIGHTS),
    "l2_040_gemm_scale_residual": Peer(then(F.linear, lambda Z: Z * 0.5 + Z), WEIGHTS),
    "l2_044_convt2d_mean_mean": Peer(
        then(
            partial(F.conv_transpose2d, stride=2, padding=1, output_padding=1),
            lambda Z: (Z * 0.5).mean((2, 3), keepdim=True).mean((2, 3)),
        ),
        {**WEIGHTS, "X": uniform(0, 1)},
    ),
    "l2_046_conv2d_tanh_avg_pool": Peer(
        then(F.conv2d, lambda Z: F.avg_pool2d((Z - 0.5).tanh() - 0.2, 2)), WEIGHTS
    ),
    "l2_050_convt3d_scale_avg_pool": Peer(
        then(
            partial(F.conv_transpose3d, stride=2, padding=1),
            lambda Z, Before, Shift, After: (
                (F.avg_pool3d(Z * Before, 2) + per_channel(Shift, 3)) * After
            ),
        ),
        WEIGHTS,
    ),
    "l2_052_conv2d_mish_batch_norm": Peer(
        then(F.conv2d, lambda Z, Gamma, Beta: batch_norm(F.mish(Z), Gamma, Beta)), WEIGHTS
    ),
    "l2_056_gemm_sigmoid_sum": Peer(then(F.linear, lambda Z: Z.sigmoid().sum(1)), WEIGHTS),
    "l2_058_convt3d_logsumexp_clamp": Peer(
        then(partial(F.conv_transpose3d, stride=2, padding=1), squashed_logsumexp),
        {**WEIGHTS, "Shift": uniform(0, 1)},
    ),
    "l2_062_gemm_group_norm_leaky": Peer(then(F.linear, doubled_group_norm), WEIGHTS),
    "l2_064_gemm_logsumexp_gelu": Peer(
        then(
            F.linear,
            lambda Z: F.gelu(F.gelu(F.leaky_relu(F.leaky_relu(Z.logsumexp(1), 0.01), 0.01))),
        ),
        WEIGHTS,
    ),
    "l2_068_gemm_min_subtract": Peer(
        then(F.linear, lambda Z, Limit: torch.minimum(Z, Limit) - Limit),
        {**WEIGHTS, "Limit": lambda shape, sizes: torch.full(shape, 2.0)},
    ),
    "l2_070_gemm_sigmoid_residual": Peer(then(F.linear, lambda Z: Z.sigmoid() * 2 + Z), WEIGHTS),
    "l2_074_convt3d_leaky_max_pool": Peer(
        then(
            partial(F.conv_transpose3d, stride=2, padding=1, output_padding=1),
            lambda Z, Scale: F.max_pool3d(
                F.leaky_relu(F.leaky_relu(Z, 0.2) * per_channel(Scale, 3), 0.2), 2
            ),
        ),
        WEIGHTS,
    ),
    "l2_076_gemm_relu": Peer(then(F.linear, lambda Z: Z.relu()), WEIGHTS),
    # As in KernelBench, the mean is over one element, so the result is all zeros.
    "l2_080_gemm_max_centre_gelu": Peer(then(F.linear, centred_max), WEIGHTS),
    "l2_082_conv2d_tanh_max_pool": Peer(
        then(F.conv2d, lambda Z, Shift: F.max_pool2d(Z.tanh() * 2 + per_channel(Shift, 2), 4)),
        WEIGHTS,
    ),
    "l2_086_gemm_divide_gelu": Peer(then(F.linear, lambda Z: F.gelu(Z / 10)), WEIGHTS),
    "l2_088_gemm_group_norm_swish": Peer(
        then(
            F.linear,
            lambda Z, Gamma, Beta, Scale: F.silu(F.silu(F.group_norm(Z, 256, Gamma, Beta)) * Scale),
        ),
        WEIGHTS,
    ),
    "l2_092_conv2d_group_norm_logsumexp": Peer(
        then(
            F.conv2d,
            lambda Z, Gamma, Beta: (
                Z + F.hardswish(F.group_norm(Z, 16, Gamma, Beta).tanh())
            ).logsumexp(1),
        ),
        WEIGHTS,
    ),
    "l2_094_gemm_mish_group_norm": Peer(
        then(
            F.linear,
            lambda Z, Shift, Gamma, Beta: F.group_norm(
                F.mish(F.hardtanh(Z + Shift)), 256, Gamma, Beta
            ),
        ),
        WEIGHTS,
    ),
    "l2_098_gemm_avg_pool_gelu_max": Peer(
        then(F.linear, lambda Z: (F.gelu(F.avg_pool1d(Z, 16)) * 2).amax(1)), WEIGHTS
    ),
    "l2_100_convt3d_clamp_divide": Peer(
        then(partial(F.conv_transpose3d, stride=2, padding=1), lambda Z: Z.clamp(min=-1) / 2),
        WEIGHTS,
    ),
    "l3_001_mlp": Peer(mlp, WEIGHTS),
    "l3_004_lenet5": Peer(lenet, WEIGHTS),
    "l3_008_resnet_basic_block": Peer(basic_block, WEIGHTS),
    "l3_021_mbconv": Peer(mbconv, WEIGHTS),
    "l3_034_rnn": Peer(rnn, WEIGHTS, library_calls={"library": rnn_library}),
    "l3_043_causal_attention": Peer(
        lambda X, **projections: attend(X, **projections, heads=8), WEIGHTS
    ),
}
