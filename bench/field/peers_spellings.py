"""Mathematics that is fast in one spelling, written in the other ways that people write it."""

from __future__ import annotations

import torch
import torch.nn.functional as F

from .peer import Peer, attend, fan_in

PEERS = {
    "values_projected_just_before_use": Peer(
        lambda Q, K, V, W: attend(Q, K, V @ W), {"W": fan_in("D")}
    ),
    "unrelated_statement_within_attention": Peer(lambda Q, K, V, B: (attend(Q, K, V), 2 * B)),
    "attention_weights_cast": Peer(attend),
    "attention_without_the_maximum": Peer(attend),
    "sigmoid_attention": Peer(
        lambda Q, K, V: torch.sigmoid(Q @ K.mT * Q.shape[2] ** (-0.5) - 8) @ V
    ),
    "narrow_mlp": Peer(lambda X, A, B: (X @ A).relu() @ B),
    "norm_then_linear_without_a_cast": Peer(
        lambda X, G, W: F.linear(F.rms_norm(X, G.shape, G, 1e-05), W), {"W": fan_in("E")}
    ),
    "linear_then_norm": Peer(lambda X, W: F.rms_norm(F.linear(X, W), (128,), None, 1e-05)),
    "add_as_a_c_loop": Peer(lambda A, B: A + B),
    "product_as_c_loops": Peer(lambda A, B: A @ B),
    "product_as_rank_one_updates": Peer(lambda A, B: A @ B),
    "products_stored_then_summed": Peer(lambda A, B: A @ B),
    "padded_then_convolved": Peer(
        lambda X, Filter: (
            F.conv2d(X.permute(0, 3, 1, 2), Filter.permute(0, 3, 1, 2), padding=1)
            .permute(0, 2, 3, 1)
            .contiguous()
        )
    ),
    "embedding_as_one_hot_product": Peer(
        lambda Token, Table: Table[Token],
        {"Token": lambda shape, sizes: torch.randint(0, sizes["V"], shape)},
    ),
    "gradients_interleaved": Peer(
        lambda X, Y, G: (X * (G - (X * G).sum(1, keepdim=True)), Y * (G - (Y * G).sum(0)))
    ),
}
