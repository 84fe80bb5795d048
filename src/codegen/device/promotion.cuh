// For products whose sums leave the tensor cores at every step: emulated f32, and scaled ones.

// Splits two floats, times 2^23, into bf16 pieces that sum to them, for a register of a fragment.
template <int PIECES>
__device__ inline void hd_split(unsigned (&pieces)[PIECES][4], int slot, float low, float high) {
  if (PIECES > 1) low *= 0x1p23f, high *= 0x1p23f;
#pragma unroll
  for (int n = 0; n < PIECES; n++) {
    const unsigned pair = pieces[n][slot] = hd_pack_bf16(low, high);
    low -= __uint_as_float(pair << 16);
    high -= __uint_as_float(pair & 0xffff0000);
  }
}

// Each of these takes a float, or an array of them of any rank.
__device__ inline bool hd_are_finite(float x) { return fabsf(x) <= 0x1.fffffep127f; }
template <class Row, int COUNT> __device__ inline bool hd_are_finite(const Row (&rows)[COUNT]) {
  bool all = true;
#pragma unroll
  for (int i = 0; i < COUNT; i++) all &= hd_are_finite(rows[i]);
  return all;
}

__device__ inline bool hd_are_nan(float x) { return x != x; }
template <class Row, int COUNT> __device__ inline bool hd_are_nan(const Row (&rows)[COUNT]) {
  bool all = true;
#pragma unroll
  for (int i = 0; i < COUNT; i++) all &= hd_are_nan(rows[i]);
  return all;
}

// Keeps the totals in local memory, since registers are short: ptxas cannot see that threadIdx.y is
// 0. A new sum starts in the place of each that is not finite, and the others become NaN.
__device__ inline void hd_begin_again(float &total, float &kept) {
  (&kept)[threadIdx.y] = total;
  total = hd_are_finite(total) ? __uint_as_float(0x7fffffff) : 0.0f;
}
template <class Row, int COUNT>
__device__ inline void hd_begin_again(Row (&totals)[COUNT], Row (&kept)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) hd_begin_again(totals[i], kept[i]);
}

__device__ inline void hd_end_again(float &total, float kept) {
  if (hd_are_finite(kept)) total = kept;
}
template <class Row, int COUNT>
__device__ inline void hd_end_again(Row (&totals)[COUNT], const Row (&kept)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) hd_end_again(totals[i], kept[i]);
}
