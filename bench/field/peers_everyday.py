"""One-liners from NumPy and PyTorch, at the awkward shapes that real data has."""

from __future__ import annotations

import torch
import torch.nn.functional as F

from .peer import Peer, Tensor, attend, below, uniform


def sinkhorn(K: Tensor) -> tuple[Tensor, ...]:
    v = K.new_ones(K.shape[1])
    for _ in range(10):
        u = 1 / (K @ v)
        v = 1 / (u @ K)
    return (u, v)


def group_means(X: Tensor, Label: Tensor) -> Tensor:
    count = X.new_zeros(100).index_add_(0, Label, X.new_ones(len(X)))
    return X.new_zeros(100, X.shape[1]).index_add_(0, Label, X) / count.clamp(min=1)[:, None]


PEERS = {
    "symmetric_part_norm": Peer(lambda A: ((A - A.t()) ** 2).sum()),
    "gram_of_8": Peer(lambda X: X @ X.mT),
    "batch_last_product": Peer(lambda A, W: torch.einsum("ikb,kjb->ijb", A, W).contiguous()),
    "scores_odd_length": Peer(lambda Q, K: Q @ K.mT),
    "attention_vit": Peer(attend),
    "attention_windows": Peer(attend),
    "attention_cross": Peer(attend),
    "attention_f32": Peer(attend),
    "attention_wide_head": Peer(attend),
    "standardise_columns": Peer(lambda X: (X - X.mean(0)) / X.std(0, correction=0)),
    "row_and_column_sums": Peer(lambda X: (X.sum(1), X.sum(0))),
    "independent_work_interleaved": Peer(lambda X, Z: (X - X.amax(1, keepdim=True), 2 * Z)),
    "group_means": Peer(group_means, {"Label": below("G")}),
    "sinkhorn": Peer(sinkhorn, {"K": uniform(0.5, 1.5)}),
    "log_matmul": Peer(lambda A, B: (A[:, :, None] + B).logsumexp(1)),
    "gaussian_kernel_times_vectors": Peer(
        lambda X, Y, V: torch.exp(-((X[:, None] - Y) ** 2).sum(2)) @ V
    ),
    "moving_average": Peer(lambda X: F.avg_pool1d(X[:, None], 200, 1)[:, 0]),
    "exponential_average_of_one_series": Peer(
        lambda X: F.conv1d(
            F.pad(X, (199, 0))[None, None],
            (0.1 * 0.9 ** torch.arange(199, -1, -1, device=X.device))[None, None],
        )[0, 0]
    ),
    "concatenate_three": Peer(lambda A, B, C: torch.cat([A, B, C], 1)),
    "pixel_shuffle": Peer(lambda X: F.pixel_shuffle(X, 2)),
    "take_along_rows": Peer(lambda X, At: X.gather(1, At.long()), {"At": below("C")}),
    "kronecker": Peer(lambda A, B: torch.kron(A, B)),
    "tall_times_tiny": Peer(lambda X, W, B: torch.addmm(B, X, W)),
    "matrix_chain": Peer(lambda A, B, x: A @ (B @ x)),
    "triple_hadamard": Peer(lambda X, B, C: X.flatten(1) @ (B[:, None] * C).flatten(0, 1)),
}
