// Widens quantised weights in pairs, with 16-bit arithmetic.

// What that needs of a type: the bits of the float whose last place is 1, packing, and a * b + c.
template <class T> struct hd_pairs;
template <> struct hd_pairs<hd_f16> {
  static constexpr int WHOLE = 1024, WHOLE_BITS = 0x6400;
  __device__ static unsigned pack(float low, float high) { return hd_pack_f16(low, high); }
  __device__ static unsigned fma(unsigned a, unsigned b, unsigned c) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
  }
};
template <> struct hd_pairs<hd_bf16> {
  static constexpr int WHOLE = 128, WHOLE_BITS = 0x4300;
  __device__ static unsigned pack(float low, float high) { return hd_pack_bf16(low, high); }
  __device__ static unsigned fma(unsigned a, unsigned b, unsigned c) {
#if __CUDA_ARCH__ >= 800
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
#else
    const auto low = [](unsigned x) { return __uint_as_float(x << 16); };
    const auto high = [](unsigned x) { return __uint_as_float(x & 0xffff0000); };
    return pack(fmaf(low(a), low(b), low(c)), fmaf(high(a), high(b), high(c)));
#endif
  }
};

// run[n] = ((element >> shifts[n] & MASK) - zeros[n]) * scales[n], where `words` hold elements of
// BYTES bytes, each of which serves PACKING points. A field becomes the fraction of WHOLE + field.
template <int MASK, int BYTES, int PACKING, bool IS_SCALED, class T, int WORDS, int COUNT>
__device__ inline void hd_unpack(const unsigned (&words)[WORDS], const int (&shifts)[COUNT],
                                 const int (&zeros)[COUNT], const float (&scales)[COUNT],
                                 T (&run)[COUNT]) {
  using Pairs = hd_pairs<T>;
#pragma unroll
  for (int n = 0; n < COUNT; n += 2) {
    const int byte = n / PACKING * BYTES;
    const unsigned word = words[byte / 4], low = byte % 4 * 8 + shifts[n], high = byte % 4 * 8 + shifts[n + 1];
    unsigned pair = __byte_perm(word >> low % 8, word >> high % 8, low / 8 | (4 + high / 8) << 8);
    asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(pair) : "r"(MASK * 0x10001), "r"(Pairs::WHOLE_BITS * 0x10001));
    pair = Pairs::fma(pair, Pairs::pack(1, 1), Pairs::pack(-Pairs::WHOLE - zeros[n], -Pairs::WHOLE - zeros[n + 1]));
    if (IS_SCALED) pair = Pairs::fma(pair, Pairs::pack(scales[n], scales[n + 1]), 0x80008000);
    hd_copy<1>((unsigned *)&run[n], &pair);
  }
}
