"""Programs that several tests share."""

MATMUL = """
kernel matmul(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N]) { C[i, j] = sum[k](A[i, k] * B[k, j]) }
"""
SCALE = """
type T = f32
kernel scale(X: T[R, C], by: i32 = 2) -> (Y: T[R, C]) { Y[r, c] = by * X[r, c] }
"""
GATHER = "kernel gather(X: f32[N], At: i32[M]) -> (Y: f32[M]) { Y[i] = X[At[i]] }"
INCREMENT = "kernel increment(inout X: f32[N]) { X[i] += 1 }"
