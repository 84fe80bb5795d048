// A warp's tensor-core instructions, and the copies that feed them. Those for 16-bit floats fall
// back on what sm_75 has, so that portable code can use them.

__device__ inline unsigned hd_shared_address(const void *pointer) {
  return (unsigned)__cvta_generic_to_shared(pointer);
}

// Starts copying BYTES at from[further] to shared memory, or zeros if they do not exist. With
// LOOKS_AHEAD, the L2 cache fetches all the 256 bytes around them, which device memory prefers.
template <int BYTES, bool LOOKS_AHEAD = false, class T>
__device__ inline void hd_copy_async(void *to, const T *from, bool exists, long long further = 0) {
  from += further;
#if __CUDA_ARCH__ >= 800
  const unsigned address = hd_shared_address(to), bytes = exists ? BYTES : 0;
  if constexpr (LOOKS_AHEAD)
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(bytes) : "memory");
  else if constexpr (BYTES == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(bytes) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(address), "l"(from),
                 "r"(bytes), "n"(BYTES) : "memory");
#else
  alignas(16) unsigned words[BYTES / 4] = {};
  if (exists) hd_copy<BYTES / 4>(words, (const unsigned *)from);
  hd_copy<BYTES / 4>((unsigned *)to, words);
#endif
}

// Makes a group of the copies that this thread has started since the last one.
__device__ inline void hd_commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int PENDING_GROUPS> __device__ inline void hd_wait_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING_GROUPS) : "memory");
#endif
}

// Loads four matrices of 8 rows by 16 bytes. Each lane gives the address of one row.
__device__ inline void hd_load_matrices(unsigned (&to)[4], const void *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(hd_shared_address(row)) : "memory");
}

__device__ inline void hd_load_matrices_transposed(unsigned (&to)[4], const void *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(hd_shared_address(row)) : "memory");
}

// Two neighbouring 16-bit elements, as a fragment's register holds them.
template <class T> __device__ inline unsigned hd_pair(const T *first) {
  unsigned pair;
  hd_copy<1>(&pair, (const unsigned *)first);
  return pair;
}

// Adds the product of a 16 x 16 and a 16 x 8 matrix to `d`.
__device__ inline void hd_mma_f16(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
               "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int half = 0; half < 2; half++)
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, "
                 "{%6}, {%0, %1, %2, %3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
#endif
}

// Adds the product of a 16 x 16 and a 16 x 8 matrix to `d`.
__device__ inline void hd_mma_bf16(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, "
               "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  const int lane = threadIdx.x % 32;
#pragma unroll 1
  for (int pair = 0; pair < 8; pair++) {
    const bool is_late = pair >= 4;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const unsigned x = __shfl_sync(~0u, is_late ? a[2 + i / 2] : a[i / 2], lane / 4 * 4 + pair % 4);
      const unsigned y = __shfl_sync(~0u, is_late ? b1 : b0, lane % 4 * 8 + i % 2 * 4 + pair % 4);
      d[i] += __uint_as_float(x << 16) * __uint_as_float(y << 16);
      d[i] += __uint_as_float(x & 0xffff0000) * __uint_as_float(y & 0xffff0000);
    }
  }
#endif
}

// Adds the product of a 16 x 32 and a 32 x 8 matrix to `d`.
__device__ inline void hd_mma_i8(int (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, "
               "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ inline unsigned hd_to_tf32(float x) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

// Adds the product of a 16 x 8 and an 8 x 8 matrix of TF32 to `d`.
__device__ inline void hd_mma_f32(float (&d)[4], const float (&a)[4], float b0, float b1) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, "
               "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(hd_to_tf32(a[0])), "r"(hd_to_tf32(a[1])), "r"(hd_to_tf32(a[2])),
                 "r"(hd_to_tf32(a[3])), "r"(hd_to_tf32(b0)), "r"(hd_to_tf32(b1)));
}

// Adds the product of a 16 x 8 and an 8 x 8 matrix to `d`. On sm_90, the older shape has half the rate.
__device__ inline void hd_mma_f64(double (&d)[4], const double (&a)[4], double b0, double b1) {
#if __CUDA_ARCH__ >= 900
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, "
               "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
               : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b0), "d"(b1));
#else
#pragma unroll
  for (int i = 0; i < 4; i++)
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(d[i % 2 * 2]), "+d"(d[i % 2 * 2 + 1]) : "d"(a[i]), "d"(i < 2 ? b0 : b1));
#endif
}
