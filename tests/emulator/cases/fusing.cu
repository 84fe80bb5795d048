// A scaled value, less the greatest of them, is 0 only if both see the product rounded. Each bug
// uses a plain `*`, which may be fused with the subtraction however it gets there.
// -DIN_PLACE: wrong result at 0
// -DIN_A_VARIABLE: wrong result at 1
// -DIN_AN_ARRAY: wrong result at 2
// -DFROM_A_HELPER: wrong result at 3
// -DINTO_A_HELPER: wrong result at 4
// -DBY_UPDATES: wrong result at 5
// -DIN_DOUBLES: wrong result at 6
#include "check.cuh"

template <class T> __device__ T scaled(T x, T s) { return x * s; }
__device__ float less(float z, float top) { return z - top; }
__device__ void negate(float &x) { x = -x; }

__global__ void gaps(double *out, float x, float s, double wide) {
  const float top = fmaxf(x * s, 0.0f);
  for (int i = 0; i < 7; i++) out[i] = __fmul_rn(x, s) - top;
#if IN_PLACE
  out[0] = top - x * s;
#elif IN_A_VARIABLE
  const float z = x * s;
  out[1] = z - fmaxf(z, 0.0f);
#elif IN_AN_ARRAY
  float kept[2];
  for (int i = 0; i < 2; i++) {
    const float z = -(x * s);
    kept[i] = z;
  }
  out[2] = kept[1] + top;
#elif FROM_A_HELPER
  out[3] = scaled(x, s) - top;
#elif INTO_A_HELPER
  out[4] = less(x * s, top);
#elif BY_UPDATES
  float z = x;
  z *= s;
  z -= top;
  out[5] = z;
#elif IN_DOUBLES
  out[6] = wide * wide - fmax(wide * wide, 0.0);
#endif

  // None of these may be fused.
  const double square = fmax(wide * wide, 0.0);
  out[7] = __fadd_rn(x * s, -top);
  out[8] = __fsub_rn(x * s, top);
  out[9] = __dmul_rn(wide, wide) - square;
  out[10] = __dadd_rn(wide * wide, -square);
  out[11] = __dsub_rn(wide * wide, square);
  out[12] = x * s - double(top);
  float replaced = x * s;
  replaced = fmaxf(replaced, 0.0f);
  out[13] = replaced - top;
  float bound = x * s;
  negate(bound);
  out[14] = bound / top + 1;
  // These must be.
  out[15] = fmaf(x, s, -top) - 0x1p-26f;
  out[16] = fma(wide, wide, -square) - 0x1p-60;
}

int main() {
  double *out = allocate<double>(17);
  gaps<<<1, 1>>>(out, 1 + 0x1p-13f, 1 + 0x1p-13f, 1 + 0x1p-30);
  expect(out, 17, [](int) { return 0; });
}
