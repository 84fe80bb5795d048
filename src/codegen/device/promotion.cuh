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

// Takes a float, or an array of them of any rank.
__device__ inline bool hd_are_finite(float x) { return fabsf(x) <= 0x1.fffffep127f; }
template <class Row, int COUNT> __device__ inline bool hd_are_finite(const Row (&rows)[COUNT]) {
  bool all = true;
#pragma unroll
  for (int i = 0; i < COUNT; i++) all &= hd_are_finite(rows[i]);
  return all;
}

template <class Array> __device__ inline bool hd_warp_is_finite(const Array &values) {
  return !__ballot_sync(~0u, !hd_are_finite(values));
}

template <int COUNT> __device__ inline bool hd_are_nan(const float (&values)[COUNT]) {
  bool all = true;
#pragma unroll
  for (int i = 0; i < COUNT; i++) all &= values[i] != values[i];
  return all;
}

// Starts a new sum for each total that is not finite, and makes the other sums NaN.
template <int COUNT>
__device__ inline void hd_begin_again(const float (&totals)[COUNT], float (&sums)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    sums[i] = hd_are_finite(totals[i]) ? __uint_as_float(0x7fffffff) : 0.0f;
}

template <int COUNT>
__device__ inline void hd_end_again(float (&totals)[COUNT], const float (&sums)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++)
    if (!hd_are_finite(totals[i])) totals[i] = sums[i];
}
