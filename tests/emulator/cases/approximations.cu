// Approximate instructions and functions keep to their documented errors and their exact cases.
// Each bug counts on more.
// -DTRUSTS_INSTRUCTION: wrong result at 0
// -DTRUSTS_INTRINSIC: wrong result at 3
// -DTRUSTS_FUNCTION: wrong result at 5
// -DTRUSTS_WHOLE_POWER: wrong result at 7
#include "check.cuh"

#define INSTRUCTION(name, text)                                                                    \
  __device__ float name(float a, float b = 0) {                                                    \
    float result;                                                                                  \
    asm(text : "=f"(result) : "f"(a), "f"(b));                                                     \
    return result;                                                                                 \
  }
INSTRUCTION(ex2, "ex2.approx.ftz.f32 %0, %1;")
INSTRUCTION(rcp, "rcp.approx.f32 %0, %1;")
INSTRUCTION(rcp_ftz, "rcp.approx.ftz.f32 %0, %1;")
INSTRUCTION(div_full, "div.full.f32 %0, %1, %2;")
INSTRUCTION(div_ftz, "div.approx.ftz.f32 %0, %1, %2;")

// Whether `got` is further than `ulps` from the float nearest to `exact`.
__device__ bool is_off(float got, double exact, int ulps) {
  return abs(__float_as_int(got) - __float_as_int(float(exact))) > ulps;
}

#ifndef TRUSTS_INSTRUCTION
#define TRUSTS_INSTRUCTION 0
#endif
#ifndef TRUSTS_INTRINSIC
#define TRUSTS_INTRINSIC 0
#endif
#ifndef TRUSTS_FUNCTION
#define TRUSTS_FUNCTION 0
#endif
#ifndef TRUSTS_WHOLE_POWER
#define TRUSTS_WHOLE_POWER 0
#endif

// Counts the results that are too far off. `one` is passed in so that the compiler folds nothing.
__global__ void count_errors(int *errors, float one) {
  const int n = threadIdx.x + 1;
  const float x = n * 0.0371f;
  const double wide = x, cube = n * n * n;
  const bool wrong[] = {
      is_off(ex2(x), exp2(wide), TRUSTS_INSTRUCTION ? 0 : 2),
      is_off(rcp(x), 1 / wide, 1),
      is_off(div_full(3, x), 3 / wide, 2),
      is_off(__fdividef(n, 2 * n), 0.5, TRUSTS_INTRINSIC ? 0 : 2),
      is_off(__expf(x), exp(wide), 2 + int(1.173f * x)),
      is_off(expf(x), exp(wide), TRUSTS_FUNCTION ? 0 : 2),
      is_off(rsqrtf(x), 1 / sqrt(wide), 2),
      fabs(pow(double(n), 3.0 * one) - cube) > (TRUSTS_WHOLE_POWER ? 0 : 0x1p-51 * cube),
      is_off(3 / x, 3 / wide, 0) || is_off(__fdiv_rn(3, x), 3 / wide, 0),
      is_off(__frcp_rn(x), 1 / wide, 0) || is_off(sqrtf(x), sqrt(wide), 0),
      expf(x) != __shfl_xor_sync(~0u, expf((((n - 1) ^ 1) + 1) * 0.0371f), 1),
      tanhf(x) > 1 || tanhf(-x) != -tanhf(x),
      expf(0 * one) != 1 || logf(one) != 0 || ex2(3 * one) != 8 || rcp(4 * one) != 0.25f,
      rcp(0x1p-127f * one) != 0x1p127f || !isinf(rcp_ftz(0x1p-127f * one)),
      div_ftz(0x1p-130f * one, 0.5f * one) != 0 || __fdividef(x, 0x1p127f * one) != 0,
      is_off(div_full(0x1p127f * one, 0x1.8p127f * one), 1 / 1.5, 2)};
  for (int i = 0; i < 16; i++) atomicAdd(&errors[i], wrong[i]);
}

int main() {
  int *errors = upload<int>(16, [](int) { return 0; });
  count_errors<<<1, 256>>>(errors, 1);
  expect(errors, 16, [](int) { return 0; });
}
