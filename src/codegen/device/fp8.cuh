// The 8-bit floats. They are only stored and converted. sm_89 has instructions for that.

struct hd_f8e4m3 {
  unsigned char bits;
};

struct hd_f8e5m2 {
  unsigned char bits;
};

__device__ inline float hd_from_f8e4m3(hd_f8e4m3 x) {
#if __CUDA_ARCH__ >= 890
  unsigned pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((unsigned short)x.bits));
  return hd_from_f16({(unsigned short)pair});
#else
  const int magnitude = x.bits & 0x7f, bits = magnitude == 0x7f ? 0x7fff : magnitude << 7;
  return 256 * hd_from_f16({(unsigned short)((x.bits & 0x80) << 8 | bits)});
#endif
}

__device__ inline float hd_from_f8e5m2(hd_f8e5m2 x) {
  return hd_from_f16({(unsigned short)(x.bits << 8)});
}

// Rounds to nearest even and saturates. Adding a number whose last place is the result's does the
// rounding, and leaves the result's significand in its low bits.
template <int FRACTION_BITS, int BIAS, int LARGEST>
__device__ inline unsigned char hd_encode_f8(float x) {
  if (x != x) return 0x7f;
  const float size = fminf(fabsf(x), LARGEST);
  const unsigned exponent = max(__float_as_uint(size) >> 23, 128u - BIAS);
  const float rounder = __uint_as_float((exponent + 23 - FRACTION_BITS) << 23);
  const unsigned significand = __float_as_uint(__fadd_rn(size, rounder)) & 0xff;
  return (__float_as_uint(x) >> 31 << 7) + ((exponent + BIAS - 128) << FRACTION_BITS) + significand;
}

__device__ inline hd_f8e4m3 hd_to_f8e4m3(float x) {
#if __CUDA_ARCH__ >= 890
  unsigned short pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(x));
  return {(unsigned char)pair};
#else
  return {hd_encode_f8<3, 7, 448>(x)};
#endif
}

__device__ inline hd_f8e5m2 hd_to_f8e5m2(float x) {
#if __CUDA_ARCH__ >= 890
  unsigned short bits;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(0.0f), "f"(x));
#else
  const unsigned char bits = hd_encode_f8<2, 15, 57344>(x);
#endif
  return {(unsigned char)(bits + isinf(x))}; // infinity comes after the largest number
}
