// The 16-bit floats. They are only stored and converted; arithmetic is done in floats.

struct hd_f16 {
  unsigned short bits;
};

struct hd_bf16 {
  unsigned short bits;
};

__device__ inline float hd_from_f16(hd_f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

__device__ inline float hd_from_bf16(hd_bf16 x) { return __uint_as_float((unsigned)x.bits << 16); }

__device__ inline hd_f16 hd_to_f16(float x) {
  hd_f16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
  return half;
}

__device__ inline unsigned hd_pack_f16(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return hd_to_f16(low).bits | (unsigned)hd_to_f16(high).bits << 16;
#endif
}

// Rounds two floats to the nearest bf16, ties to even.
__device__ inline unsigned hd_pack_bf16(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto rounded = [](float x) {
    const unsigned bits = __float_as_uint(x);
    return x != x ? 0x7fffu : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return rounded(low) | rounded(high) << 16;
#endif
}

// The instruction for a pair is quicker than the one for a single value.
__device__ inline hd_bf16 hd_to_bf16(float x) { return {(unsigned short)hd_pack_bf16(x, 0.0f)}; }

template <int COUNT> __device__ inline void hd_copy_to_f16(hd_f16 *to, const float *from) {
  alignas(16) unsigned pairs[COUNT / 2];
#pragma unroll
  for (int i = 0; i < COUNT / 2; i++) pairs[i] = hd_pack_f16(from[2 * i], from[2 * i + 1]);
  hd_copy<COUNT / 2>((unsigned *)to, pairs);
}

template <int COUNT> __device__ inline void hd_copy_to_bf16(hd_bf16 *to, const float *from) {
  alignas(16) unsigned pairs[COUNT / 2];
#pragma unroll
  for (int i = 0; i < COUNT / 2; i++) pairs[i] = hd_pack_bf16(from[2 * i], from[2 * i + 1]);
  hd_copy<COUNT / 2>((unsigned *)to, pairs);
}

// Sets the last bit if anything was lost, so that rounding again, to fewer bits, is still right.
__device__ inline float hd_sticky_float(double x) {
  const float nearest = (float)x;
  return __uint_as_float((__float_as_uint(nearest) - (fabsf(nearest) > fabs(x))) | (nearest != x));
}

// The same for a 64-bit integer: bits that a double might lose are folded into one that it keeps.
template <class T> __host__ __device__ inline double hd_sticky_double(T x) {
  const bool is_large = fabs((double)x) >= 0x1p53;
  return (double)(is_large && x & 0x7ff ? (x & ~T(0x7ff)) | 0x800 : x);
}
