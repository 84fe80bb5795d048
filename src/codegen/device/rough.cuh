// Functions for results that are stored in 16 bits. Each is within about 2^-14 of the true value, relatively,
// and keeps NaN, infinity and subnormals.

// Halving the exponent and squaring the result reaches the subnormals that hd_fast_exp2 flushes.
__device__ __forceinline__ float hd_rough_exp(float x) {
  const float root = hd_fast_exp2(x * 0.72134752f);
  return root * root;
}

__device__ __forceinline__ float hd_rough_reciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__device__ __forceinline__ float hd_rough_divide(float x, float y, float scaled_reciprocal) {
  return x * hd_divisor_scale(y) * scaled_reciprocal;
}

__device__ __forceinline__ float hd_rough_sigmoid(float x) {
  const float small = hd_rough_exp(-fabsf(x));
  const float large = hd_rough_reciprocal(1.0f + small);
  return x < 0.0f ? small * large : large;
}

// Near 0 the subtraction would cancel, and tanh x is x there.
__device__ __forceinline__ float hd_rough_tanh(float x) {
  const float y = 1.0f - 2.0f * hd_rough_reciprocal(1.0f + hd_fast_exp2(x * 2.88539008f));
  return fabsf(x) < 0.004f ? x : y;
}

__device__ __forceinline__ float hd_rough_tanh_plus_1(float x) {
  return 2.0f * hd_rough_reciprocal(1.0f + hd_fast_exp2(x * -2.88539008f));
}

// erfc |x| = 2^(-|x| p(|x|)), where p is a minimax fit. Its error is small beside 1, not beside itself.
__device__ __forceinline__ float hd_rough_erf_tail(float x) {
  const float a = fabsf(x);
  const float p = (((0.0027806677f * a - 0.029063411f) * a + 0.1482005f) * a + 0.9185939f) * a +
                  1.6278987f;
  return hd_fast_exp2(-a * p);
}

// Near 0 the subtraction would cancel, and erf is linear there.
__device__ __forceinline__ float hd_rough_erf(float x) {
  const float y = copysignf(1.0f - hd_rough_erf_tail(x), x);
  return fabsf(x) < 0.002f ? x * 1.12837917f : y;
}

__device__ __forceinline__ float hd_rough_erf_plus_1(float x) {
  const float tail = hd_rough_erf_tail(x);
  return x < 0.0f ? tail : 2.0f - tail;
}

// The root of the normal distribution's tail beyond |x|, as 2 to a minimax fit. It holds until the
// tail underflows a bf16.
__device__ __forceinline__ float hd_rough_tail_root(float x) {
  const float a = fabsf(x);
  float p = ((8.3624827e-10f * a - 6.3077345e-08f) * a + 2.085634e-06f) * a - 3.9983031e-05f;
  p = ((p * a + 0.00049719465f) * a - 0.0042785949f) * a + 0.02685677f;
  return hd_fast_exp2(-a * ((p * a + 0.22951432f) * a + 0.57547124f) - 0.5f);
}

// The chance that a normal variable is below x, which must not be -0.
__device__ __forceinline__ float hd_rough_normal_cdf(float x) {
  const float root = hd_rough_tail_root(x);
  return fmaf(-copysignf(root, x), root, x >= 0.0f ? 1.0f : 0.0f);
}

__device__ __forceinline__ float hd_rough_erfc(float x) {
  return 2.0f * hd_rough_normal_cdf(fmaf(x, -1.41421356f, 0.0f));
}

// At -0 the product is -0 all the same.
__device__ __forceinline__ float hd_rough_gelu(float x) { return x * hd_rough_normal_cdf(x); }
