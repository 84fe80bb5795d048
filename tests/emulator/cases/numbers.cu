// Conversions and arithmetic at their edges, by the bits that the hardware gives.
// -DUNKNOWN_INSTRUCTION: this instruction is not emulated
#include "check.cuh"

#define CONVERT(instruction, x)                                                                    \
  do {                                                                                             \
    unsigned short half;                                                                           \
    asm(instruction " %0, %1;" : "=h"(half) : "f"(x));                                             \
    *out++ = half;                                                                                 \
  } while (0)

// `one` is passed in so that the compiler folds nothing.
__global__ void edges(unsigned *out, float one) {
  const float nan = __int_as_float(0x7fc00000) * one;
  CONVERT("cvt.rn.f16.f32", one * 65519);
  CONVERT("cvt.rn.f16.f32", one * 65520);
  CONVERT("cvt.rz.f16.f32", one * 1e9f);
  CONVERT("cvt.rn.f16.f32", one * -0x1.8p-24f);
  CONVERT("cvt.rn.f16.f32", nan);
  CONVERT("cvt.rn.bf16.f32", one * 0x1.01p0f);
  CONVERT("cvt.rn.bf16.f32", one * 0x1.03p0f);
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(*out++) : "f"(one), "f"(-2 * one));
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(*out++) : "f"(one * 0x1.002p0f));
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((unsigned short)one));
  *out++ = __float_as_uint(x);
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(x) : "f"(one), "f"(nan));
  *out++ = x != x;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(-130 * one));
  *out++ = __float_as_uint(x);
  *out++ = __float2int_rz(one * 3e9f);
  *out++ = __float2uint_rz(-one);
  *out++ = __float2int_rz(nan);
  *out++ = __double2int_rz(nan);
  *out++ = __float2ll_rz(nan) >> 32;
  // Tensor cores round toward zero: 1 + 0.75 units in the last place is 1.
  float d[4] = {one, one, one, one};
  asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %4}, {%5}, "
      "{%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(0x33c0), "r"(threadIdx.x % 4 ? 0 : 0x3f80));
  *out++ = __float_as_uint(d[0]);
#ifdef UNKNOWN_INSTRUCTION
  asm volatile("pmevent 1;");
#endif
}

int main() {
  static const unsigned bits[] = {
      0x7bff,     0x7c00, 0x7bff, 0x8002,     0x7fff, 0x3f80, 0x3f82,     0x3f80c000, 0x3f802000,
      0x33800000, 1,      0,      0x7fffffff, 0,      0,      0x80000000, 0x80000000, 0x3f800000};
  const int count = sizeof bits / sizeof *bits;
  unsigned *out = allocate<unsigned>(count);
  edges<<<1, 32>>>(out, 1);
  expect(out, count, [](int i) { return bits[i]; });
}
