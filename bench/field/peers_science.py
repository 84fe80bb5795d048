"""Dense linear algebra, time stepping, imaging pipelines and particle methods, as scientists write
them. The algorithms are those of PolyBench, Halide's apps, Rodinia and Parboil, and some others."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F

from .peer import Draw, Function, Peer, Shape, Sizes, Tensor, below, normal, uniform


def pixels(shape: Shape, sizes: Sizes) -> Tensor:
    return torch.randint(0, 256, shape)


def dominant(shape: Shape, sizes: Sizes) -> Tensor:
    return torch.rand(shape) + shape[0] * torch.eye(shape[0])


def skewed_offsets(total: str) -> Draw:
    """Row starts for lengths that follow a power law."""

    def make(shape: Shape, sizes: Sizes) -> Tensor:
        ends = (torch.rand(shape[0] - 1, dtype=torch.float64).clamp(min=1e-05) ** (-0.7)).cumsum(0)
        return F.pad((ends / ends[-1] * sizes[total]).round(), (1, 0))

    return make


def replicate(X: Tensor, width: int) -> Tensor:
    return F.pad(X[None], (width,) * 4, mode="replicate")[0]


def gemver(
    A: Tensor,
    U1: Tensor,
    V1: Tensor,
    U2: Tensor,
    V2: Tensor,
    Y: Tensor,
    Z: Tensor,
    alpha: float,
    beta: float,
) -> tuple[Tensor, ...]:
    A.addmm_(torch.stack([U1, U2], 1), torch.stack([V1, V2]))
    X = torch.addmv(Z, A.t(), Y, alpha=beta)
    return (A, X, alpha * (A @ X))


def syrk(A: Tensor, C: Tensor, alpha: float, beta: float) -> Tensor:
    lower = torch.ones_like(C, dtype=torch.bool).tril()
    return torch.where(lower, torch.addmm(C, A, A.t(), alpha=alpha, beta=beta), C)


def correlation(X: Tensor) -> Tensor:
    deviation, mean = torch.std_mean(X, 0, correction=0)
    Z = (X - mean) / deviation
    return Z.t() @ Z / X.shape[0]


def fdtd_2d(Ex: Tensor, Ey: Tensor, Hz: Tensor, Source: Tensor) -> tuple[Tensor, ...]:
    for t in range(Source.shape[0]):
        Ey = torch.cat([Source[t].expand(1, Ey.shape[1]), Ey[1:] - 0.5 * (Hz[1:] - Hz[:-1])])
        Ex = Ex - 0.5 * F.pad(Hz[:, 1:] - Hz[:, :-1], (1, 0))
        Hz = Hz - 0.7 * F.pad(Ex[:-1, 1:] - Ex[:-1, :-1] + Ey[1:, :-1] - Ey[:-1, :-1], (0, 1, 0, 1))
    return (Ex, Ey, Hz)


def heat_3d(U: Tensor) -> Tensor:
    for _ in range(10):
        around = (
            U[2:, 1:-1, 1:-1]
            + U[:-2, 1:-1, 1:-1]
            + U[1:-1, 2:, 1:-1]
            + U[1:-1, :-2, 1:-1]
            + U[1:-1, 1:-1, 2:]
            + U[1:-1, 1:-1, :-2]
        )
        U = U + 0.125 * F.pad(around - 6 * U[1:-1, 1:-1, 1:-1], (1,) * 6)
    return U


def adi(U: Tensor, r: float) -> Tensor:
    i = torch.arange(U.shape[0], device=U.device)
    gap = (i[:, None] - i).abs()
    inverse = torch.linalg.inv_ex((gap == 0).to(U) * (1 + 2 * r) - (gap == 1).to(U) * r)[0]
    for _ in range(4):
        P = F.pad(U, (1, 1))
        U = inverse @ ((1 - 2 * r) * U + r * (P[:, :-2] + P[:, 2:]))
        P = F.pad(U, (0, 0, 1, 1))
        U = ((1 - 2 * r) * U + r * (P[:-2] + P[2:])) @ inverse
    return U


def floyd_warshall(D: Tensor) -> Tensor:
    for k in range(D.shape[0]):
        torch.minimum(D, D[:, k, None] + D[k], out=D)
    return D


def blur_rgb(X: Tensor) -> Tensor:
    P = X.short()
    across = (P[:, :-2] + P[:, 1:-1] + P[:, 2:]) // 3
    return ((across[:-2] + across[1:-1] + across[2:]) // 3).to(torch.uint8)


def unsharp(X: Tensor, sigma: float) -> Tensor:
    taps = torch.exp(-(torch.arange(-3.0, 4, device=X.device) ** 2) / (2 * sigma * sigma))
    taps = taps / taps.sum()
    grey = (0.299 * X[0] + 0.587 * X[1] + 0.114 * X[2])[None]
    blur = F.conv2d(F.conv2d(replicate(grey, 3), taps.view(1, 1, 7, 1)), taps.view(1, 1, 1, 7))
    return X * ((2 * grey - blur) / grey)


def harris(X: Tensor) -> Tensor:
    G = 0.299 * X[0] + 0.587 * X[1] + 0.114 * X[2]
    across, down = (G[:, 2:] - G[:, :-2], G[2:] - G[:-2])
    Ix = (across[:-2] + 2 * across[1:-1] + across[2:]) / 12
    Iy = (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / 12
    xx, yy, xy = F.avg_pool2d(torch.stack([Ix * Ix, Iy * Iy, Ix * Iy]), 3, 1, divisor_override=1)
    return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2


def stencil_chain(X: Tensor, K: Tensor) -> Tensor:
    Y = X[None]
    for weights in K:
        Y = F.conv2d(replicate(Y, 2), weights[None, None])
    return Y[0]


def iir_blur(X: Tensor, alpha: float) -> Tensor:
    """Each first-order recurrence is solved by doubling."""

    def forward(Y: Tensor, axis: int) -> Tensor:
        n = Y.shape[axis]
        Y = torch.cat([Y.narrow(axis, 0, 1), alpha * Y.narrow(axis, 1, n - 1)], axis)
        for level in range((n - 1).bit_length()):
            k = 1 << level
            Y.narrow(axis, k, n - k).add_(Y.narrow(axis, 0, n - k) * (1 - alpha) ** k)
        return Y

    for axis in (1, 2):
        X = forward(forward(X, axis).flip(axis), axis).flip(axis)
    return X


def nl_means(X: Tensor, sigma: float) -> Tensor:
    H, W = (X.shape[1] - 12, X.shape[2] - 12)
    shifted = X.unfold(1, H + 6, 1).unfold(2, W + 6, 1)
    difference = ((shifted - X[:, None, None, 3:-3, 3:-3]) ** 2).sum(0)
    patch = F.avg_pool2d(F.avg_pool2d(difference, (7, 1), 1), (1, 7), 1)
    weight = torch.exp(-patch / (sigma * sigma))
    return (weight * shifted[..., 3:-3, 3:-3]).sum((1, 2)) / weight.sum((0, 1))


def equalise(X: Tensor) -> Tensor:
    total = torch.histc(X.float(), 256, 0, 256).long().cumsum(0)
    return (255 * total // X.numel()).to(torch.uint8)[X.int()]


def demosaic(Raw: Tensor) -> Tensor:
    P = Raw.short()
    here = P[1:-1, 1:-1]
    across, down = (P[1:-1, :-2] + P[1:-1, 2:] + 1 >> 1, P[:-2, 1:-1] + P[2:, 1:-1] + 1 >> 1)
    cross = across + down + 1 >> 1
    corners = P[:-2, :-2] + P[:-2, 2:] + P[2:, :-2] + P[2:, 2:] + 2 >> 2
    row = torch.arange(here.shape[0], device=Raw.device)[:, None] % 2 == 0
    column = torch.arange(here.shape[1], device=Raw.device) % 2 == 0
    red = torch.where(row, torch.where(column, here, across), torch.where(column, down, corners))
    blue = torch.where(row, torch.where(column, corners, down), torch.where(column, across, here))
    return torch.stack([red, torch.where(row == column, cross, here), blue], 2).to(torch.uint8)


def pyramid(X: Tensor) -> Tensor:
    taps = (3 - 2 * (torch.arange(4, device=X.device) % 3 == 0)) / 8
    weights, levels = (torch.outer(taps, taps).expand(3, 1, 4, 4), [])
    for _ in range(3):
        X = F.conv2d(replicate(X, 1), weights, stride=2, groups=3)
        levels.append(X)
    return levels


def srad(Image: Tensor, rate: float) -> Tensor:
    J = Image
    for _ in range(4):
        variance, mean = torch.var_mean(J, correction=0)
        q0 = variance / mean**2
        P = replicate(J[None], 1)[0]
        n, s, w, e = (P[:-2, 1:-1] - J, P[2:, 1:-1] - J, P[1:-1, :-2] - J, P[1:-1, 2:] - J)
        g, lap = ((n * n + s * s + w * w + e * e) / (J * J), (n + s + w + e) / J)
        q = (0.5 * g - lap * lap / 16) / (1 + 0.25 * lap) ** 2
        c = (1 / (1 + (q - q0) / (q0 * (1 + q0)))).clamp(0, 1)
        P = replicate(c[None], 1)[0]
        J = J + 0.25 * rate * (c * (n + w) + P[2:, 1:-1] * s + P[1:-1, 2:] * e)
    return J


def needleman_wunsch(A: Tensor, B: Tensor, Match: Tensor) -> Tensor:
    """A row at a time: a running maximum takes in the gaps along it."""
    gaps = 10 * torch.arange(B.shape[1] + 1, device=A.device, dtype=torch.int32)
    score = Match[A[:, :, None], B[:, None, :]] + 10
    S = A.new_zeros(A.shape[0], A.shape[1] + 1, B.shape[1] + 1)
    S[:, :, 0] = -gaps
    for i in range(A.shape[1]):
        torch.maximum(S[:, i, :-1] + score[:, i], S[:, i, 1:] - 10, out=S[:, i + 1, 1:])
        S[:, i + 1] = S[:, i + 1].cummax(1)[0]
    return S - gaps


def kmeans_step(X: Tensor, Centre: Tensor) -> tuple[Tensor, ...]:
    label = torch.addmm((Centre * Centre).sum(1), X, Centre.t(), alpha=-2).argmin(1)
    count = X.new_zeros(Centre.shape[0]).index_add_(0, label, X.new_ones(X.shape[0]))
    return (label, torch.zeros_like(Centre).index_add_(0, label, X) / count.clamp(min=1)[:, None])


def lbm_d2q9(Old: Tensor, omega: float) -> Tensor:
    q = torch.arange(9, device=Old.device)[:, None, None]
    cx, cy = (q % 3 - 1, q // 3 - 1)
    f = torch.stack([Old[k].roll((k // 3 - 1, k % 3 - 1), (0, 1)) for k in range(9)])
    rho = f.sum(0)
    ux, uy = ((cx * f).sum(0) / rho, (cy * f).sum(0) / rho)
    cu, weight = (cx * ux + cy * uy, (4 - 3 * cx * cx) * (4 - 3 * cy * cy) / 36)
    return f + omega * (weight * rho * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * (ux * ux + uy * uy)) - f)


def mri_q(
    Kx: Tensor, Ky: Tensor, Kz: Tensor, PhiR: Tensor, PhiI: Tensor, X: Tensor, Y: Tensor, Z: Tensor
) -> tuple[Tensor, ...]:
    phase = torch.stack([X, Y, Z], 1) @ (2 * math.pi * torch.stack([Kx, Ky, Kz]))
    magnitude = PhiR * PhiR + PhiI * PhiI
    return (phase.cos() @ magnitude, phase.sin() @ magnitude)


def conjugate_gradients(product: Function, B: Tensor, steps: int) -> tuple[Tensor, ...]:
    X, R, P = (torch.zeros_like(B), B, B)
    rr = torch.dot(R.flatten(), R.flatten())
    for _ in range(steps):
        Q = product(P)
        alpha = rr / torch.dot(P.flatten(), Q.flatten())
        X, R = (torch.addcmul(X, alpha, P), torch.addcmul(R, -alpha, Q))
        rr, before = (torch.dot(R.flatten(), R.flatten()), rr)
        P = torch.addcmul(R, rr / before, P)
    return (X, rr)


def cg_stencil(B: Tensor) -> Tensor:

    def laplacian(U: Tensor) -> Tensor:
        P = F.pad(U, (1, 1, 1, 1))
        return 4 * U - P[:-2, 1:-1] - P[2:, 1:-1] - P[1:-1, :-2] - P[1:-1, 2:]

    return conjugate_gradients(laplacian, B, 10)


def cg_csr(Diagonal: Tensor, Start: Tensor, Column: Tensor, Value: Tensor, B: Tensor) -> Tensor:
    A = torch.sparse_csr_tensor(Start, Column, Value, (len(B), len(B)), check_invariants=False)
    return conjugate_gradients(lambda P: torch.addmv(Diagonal * P, A, P), B, 10)


def wave_small(U: Tensor, Before: Tensor, Speed: Tensor) -> tuple[Tensor, ...]:
    for _ in range(100):
        P = F.pad(U, (1, 1, 1, 1))
        around = P[:-2, 1:-1] + P[2:, 1:-1] + P[1:-1, :-2] + P[1:-1, 2:]
        U, Before = (torch.addcmul(Before.lerp(U, 2), Speed, around.sub_(U, alpha=4)), U)
    return (U, Before)


def inverse_3x3(A: Tensor) -> tuple[Tensor, ...]:
    a, b, c = A.unbind(1)
    adjugate = torch.stack(
        [torch.linalg.cross(b, c), torch.linalg.cross(c, a), torch.linalg.cross(a, b)], 2
    )
    determinant = (a * adjugate[:, :, 0]).sum(1)
    return (adjugate / determinant[:, None, None], determinant)


def coil_combine(Image: Tensor, Sensitivity: Tensor) -> Tensor:
    (a, b), (c, d) = (Image.unbind(-1), Sensitivity.unbind(-1))
    return torch.stack([(a * c + b * d).sum(0), (b * c - a * d).sum(0)], -1)


def black_scholes(
    Spot: Tensor, Strike: Tensor, Years: Tensor, rate: float, sigma: float
) -> tuple[Tensor, ...]:
    spread = sigma * Years.sqrt()
    d1 = ((Spot / Strike).log() + (rate + 0.5 * sigma * sigma) * Years) / spread
    discounted = Strike * torch.exp(-rate * Years)
    call = Spot * torch.special.ndtr(d1) - discounted * torch.special.ndtr(d1 - spread)
    return (call, call - Spot + discounted)


def lattice(count: int) -> tuple[Tensor, ...]:
    side = round(count ** (1 / 3))
    return (side, torch.cartesian_prod(*[torch.arange(side)] * 3))


def lattice_neighbours(shape: Shape, sizes: Sizes) -> Tensor:
    side, sites = lattice(shape[0])
    steps = lattice(125)[1] - 2
    near = (
        sites[:, None] + steps[(steps * steps).sum(1).argsort(stable=True)[1 : shape[1] + 1]]
    ) % side
    return (near[..., 0] * side + near[..., 1]) * side + near[..., 2]


def lennard_jones(
    X: Tensor, Neighbour: Tensor, Count: Tensor, Box: Tensor, cutoff: float
) -> Tensor:
    d = X[:, None] - X[Neighbour]
    d = d - Box * (d / Box).round()
    r2 = (d * d).sum(2)
    counted = (torch.arange(Neighbour.shape[1], device=X.device) < Count[:, None]) & (
        r2 < cutoff * cutoff
    )
    r6 = r2 ** (-3)
    return (torch.where(counted, 48 * r6 * (r6 - 0.5) / r2, 0)[..., None] * d).sum(1)


def deposit(X: Tensor, Y: Tensor, Charge: Tensor) -> Tensor:
    grid, i, j = (X.new_zeros(512 * 512), X.long(), Y.long())
    fx, fy = (X - i, Y - j)
    for a, wy in enumerate([1 - fy, fy]):
        for b, wx in enumerate([1 - fx, fx]):
            grid.index_add_(0, (j + a) % 512 * 512 + (i + b) % 512, Charge * wy * wx)
    return grid


def spectral_gradient(U: Tensor, D: Tensor) -> tuple[Tensor, ...]:
    E, P = U.shape[:2]
    return (U @ D.t(), D @ U, D @ U.view(E, P, P * P))


PEERS = {
    "two_mm": Peer(lambda A, B, C, D, alpha, beta: D.addmm_(A @ B, C, alpha=alpha, beta=beta)),
    "atax": Peer(lambda A, X: A @ X @ A),
    "gemver": Peer(gemver),
    "syrk": Peer(syrk),
    "correlation": Peer(correlation),
    "doitgen": Peer(
        lambda A, C: A @ C,
        {"C": lambda shape, sizes: torch.linalg.qr(torch.randn(shape, dtype=torch.float64))[0]},
    ),
    "fdtd_2d": Peer(fdtd_2d),
    "heat_3d": Peer(heat_3d),
    "adi": Peer(adi),
    "floyd_warshall": Peer(
        floyd_warshall, {"D": lambda shape, sizes: torch.randint(1, 10000, shape)}
    ),
    "trisolv": Peer(
        lambda L, B: torch.linalg.solve_triangular(L, B[:, None], upper=False), {"L": dominant}
    ),
    # The CPU's factorisation must pivot, but it swaps no rows of a diagonally dominant matrix.
    "lu": Peer(
        lambda A: torch.linalg.lu_factor_ex(A, pivot=not A.is_cuda)[0].contiguous(), {"A": dominant}
    ),
    "blur_rgb": Peer(blur_rgb, {"X": pixels}),
    "unsharp": Peer(unsharp, {"X": uniform(0.1, 1)}),
    "harris": Peer(harris, {"X": uniform(0, 1)}),
    "stencil_chain": Peer(stencil_chain, {"X": uniform(0, 1), "K": uniform(0, 0.08)}),
    "iir_blur": Peer(iir_blur, {"X": uniform(0, 1)}),
    "nl_means": Peer(nl_means, {"X": uniform(0, 1)}),
    "equalise": Peer(
        equalise, {"X": lambda shape, sizes: (90 + 25 * torch.randn(shape)).clamp(0, 255)}
    ),
    "demosaic": Peer(demosaic, {"Raw": pixels}),
    "pyramid": Peer(pyramid, {"X": uniform(0, 1)}),
    "srad": Peer(srad, {"Image": uniform(1, 2.7)}),
    "needleman_wunsch": Peer(
        needleman_wunsch,
        {
            "A": below("L"),
            "B": below("L"),
            "Match": lambda shape, sizes: torch.randint(-4, 12, shape),
        },
    ),
    "kmeans_step": Peer(kmeans_step),
    "lbm_d2q9": Peer(lbm_d2q9, {"Old": uniform(0.08, 0.14)}),
    "mri_q": Peer(mri_q),
    "cg_stencil": Peer(cg_stencil),
    "cg_csr": Peer(
        cg_csr,
        {
            "Diagonal": uniform(1, 100),
            "Start": skewed_offsets("Z"),
            "Column": below("N"),
            "Value": normal(0.01),
        },
    ),
    "wave_small": Peer(wave_small, {"Speed": uniform(0.1, 0.4)}),
    "inverse_3x3": Peer(
        inverse_3x3, {"A": lambda shape, sizes: torch.rand(shape) + 3 * torch.eye(3)}
    ),
    "coil_combine": Peer(coil_combine),
    "fft": Peer(lambda X: torch.view_as_real(torch.fft.fft(torch.view_as_complex(X)))),
    "black_scholes": Peer(
        black_scholes,
        {"Spot": uniform(5, 30), "Strike": uniform(1, 100), "Years": uniform(0.25, 10)},
    ),
    "lennard_jones": Peer(
        lennard_jones,
        {
            "X": lambda shape, sizes: 1.1 * lattice(shape[0])[1] + 0.2 * torch.rand(shape),
            "Neighbour": lattice_neighbours,
            "Count": lambda shape, sizes: torch.randint(sizes["K"] * 3 // 4, sizes["K"] + 1, shape),
            "Box": lambda shape, sizes: torch.full(shape, 1.1 * lattice(sizes["N"])[0]),
        },
    ),
    "deposit": Peer(deposit, {"X": uniform(0, 512), "Y": uniform(0, 512), "Charge": uniform(0, 1)}),
    "spectral_gradient": Peer(spectral_gradient),
    "segment_sum": Peer(
        lambda Start, X: torch.segment_reduce(X, "sum", offsets=Start, unsafe=True),
        {"Start": skewed_offsets("N")},
    ),
}
