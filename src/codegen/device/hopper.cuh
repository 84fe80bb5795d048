// What sm_90a adds: barriers in shared memory, the tensor memory accelerator, and wgmma.

// ---- Threads ----

// The shuffle shows ptxas that the number is the same across the warp, so that what derives from it
// can live in the uniform registers that wgmma takes its descriptors from.
__device__ inline int hd_warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

template <int COUNT> __device__ inline void hd_give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> __device__ inline void hd_claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// Two warpgroups pass a turn back and forth. Named barrier 0 belongs to __syncthreads.
__device__ inline void hd_take_turn(int group) {
  asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
}

__device__ inline void hd_pass_turn(int group) {
  asm volatile("bar.arrive %0, 256;" ::"r"(2 - group) : "memory");
}

__device__ inline void hd_first_turn(int group) {
  if (group == 1) hd_pass_turn(group);
}

// A barrier for all the threads that multiply, which the producer does not wait at.
template <int THREADS> __device__ inline void hd_sync_consumers() {
  asm volatile("bar.sync 3, %0;" ::"n"(THREADS) : "memory");
}

// ---- Barriers ----

__device__ inline void hd_mbarrier_init(unsigned long long *barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(hd_shared_address(barrier)),
               "r"(arrivals) : "memory");
}

// Shows new barriers to the accelerator. The block must still synchronise.
__device__ inline void hd_mbarrier_publish() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Waits for the phase of this parity to end. A fresh barrier counts as having just ended an odd one.
__device__ inline void hd_mbarrier_wait(unsigned long long *barrier, int parity) {
  unsigned is_open = 0;
  while (!is_open)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; "
                 "selp.u32 %0, 1, 0, p; }"
                 : "=r"(is_open) : "r"(hd_shared_address(barrier)), "r"(parity) : "memory");
}

// Arrives, and keeps the phase from ending until the accelerator has delivered this many bytes.
__device__ inline void hd_mbarrier_expect(unsigned long long *barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
                   hd_shared_address(barrier)), "r"(bytes) : "memory");
}

__device__ inline void hd_mbarrier_arrive_alone(unsigned long long *barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(hd_shared_address(barrier)) : "memory");
}

// Arrives once for the whole warp.
__device__ inline void hd_mbarrier_arrive(unsigned long long *barrier) {
  if (threadIdx.x % 32 == 0) hd_mbarrier_arrive_alone(barrier);
}

template <int SLOTS> __device__ inline void hd_ring_advance(int &slot, int &lap) {
  if (++slot == SLOTS) slot = 0, lap ^= 1;
}

// ---- The tensor memory accelerator ----

// Starts fetching a map into the accelerator's cache, so that its first box need not wait for it.
__device__ inline void hd_prefetch_map(const hd_tensor_map *map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

// Starts loading the box at these coordinates, innermost first. It is counted against `barrier`.
template <class... Int>
__device__ inline void hd_load_box(void *to, unsigned long long *barrier, const hd_tensor_map *map,
                                   Int... coordinates) {
  const int at[5] = {(int)coordinates...};
#define HD_LOAD_BOX(RANK, AT)                                                                      \
  if constexpr (sizeof...(Int) == RANK)                                                            \
  asm volatile("cp.async.bulk.tensor." #RANK "d.shared::cluster.global.mbarrier::complete_tx::"    \
               "bytes [%0], [%1, {" AT "}], [%2];" ::"r"(hd_shared_address(to)), "l"(map),         \
               "r"(hd_shared_address(barrier)), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]),    \
               "r"(at[4]) : "memory")
  HD_LOAD_BOX(2, "%3, %4");
  HD_LOAD_BOX(3, "%3, %4, %5");
  HD_LOAD_BOX(4, "%3, %4, %5, %6");
  HD_LOAD_BOX(5, "%3, %4, %5, %6, %7");
#undef HD_LOAD_BOX
}

// Reads a warp's 16 lines of a swizzled panel, laid out as wgmma's results are.
template <class T> __device__ inline void hd_read_box(T *to, const void *panel, int warp) {
  const int lane = threadIdx.x % 32;
  const char *lines = (const char *)panel + warp * 16 * 128;
  if constexpr (sizeof(T) == 4) {
#pragma unroll
    for (int pair = 0; pair < 8; pair++) {
      const int line = pair % 2 * 8 + lane / 4, chunk = pair / 2 * 2 + lane % 4 / 2;
      const float2 both = *(const float2 *)(lines + line * 128 + (chunk ^ lane / 4) * 16 + lane % 2 * 8);
      to[2 * pair] = both.x, to[2 * pair + 1] = both.y;
    }
  } else {
#pragma unroll
    for (int part = 0; part < 4; part++) {
      unsigned pairs[4];
      hd_load_matrices(pairs, lines + lane % 16 * 128 + ((2 * part + lane / 16) ^ lane % 8) * 16);
#pragma unroll
      for (int i = 0; i < 8; i++) to[8 * part + i] = {(unsigned short)(pairs[i / 2] >> i % 2 * 16)};
    }
  }
  __syncwarp();
}

// Waits until at most PENDING of this warp's boxes are still being read from shared memory.
template <int PENDING> __device__ inline void hd_wait_boxes() {
  if (threadIdx.x % 32 == 0)
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
  __syncwarp();
}

// Rounds a warp's 16 x 64 results, laid out as wgmma leaves them, into a swizzled box.
template <unsigned (*pack)(float, float)>
__device__ inline void hd_fill_box(void *box, const float (&results)[32]) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int part = 0; part < 4; part++) {
    const float *x = results + 8 * part;
    const unsigned row = hd_shared_address(box) + lane % 16 * 128;
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     row + ((2 * part + lane / 16) ^ lane % 8) * 16),
                 "r"(pack(x[0], x[1])), "r"(pack(x[2], x[3])), "r"(pack(x[4], x[5])),
                 "r"(pack(x[6], x[7])) : "memory");
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncwarp();
}

// Starts storing a warp's box. Whatever lies outside the array is dropped.
template <class... Int>
__device__ inline void hd_store_box(const hd_tensor_map *map, const void *from, Int... coordinates) {
  const int at[5] = {(int)coordinates...};
  if (threadIdx.x % 32 != 0) return;
#define HD_STORE_BOX(RANK, AT)                                                                     \
  if constexpr (sizeof...(Int) == RANK)                                                            \
  asm volatile("cp.async.bulk.tensor." #RANK "d.global.shared::cta.bulk_group [%0, {" AT "}], "    \
               "[%1];" ::"l"(map), "r"(hd_shared_address(from)), "r"(at[0]), "r"(at[1]),           \
               "r"(at[2]), "r"(at[3]), "r"(at[4]) : "memory")
  HD_STORE_BOX(2, "%2, %3");
  HD_STORE_BOX(3, "%2, %3, %4");
  HD_STORE_BOX(4, "%2, %3, %4, %5");
  HD_STORE_BOX(5, "%2, %3, %4, %5, %6");
#undef HD_STORE_BOX
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// ---- wgmma ----

// Describes a tile of swizzled lines. Only an operand whose lines cross the reduction has panels.
template <int LINE_BYTES, int PANEL_BYTES>
__device__ inline unsigned long long hd_describe_tile(const void *tile) {
  const unsigned long long swizzle = LINE_BYTES == 128 ? 1 : LINE_BYTES == 64 ? 2 : 3;
  const unsigned low = PANEL_BYTES / 16 << 16 | (hd_shared_address(tile) & 0x3ffff) / 16;
  return swizzle << 62 | 8ull * LINE_BYTES / 16 << 32 | low;
}

// The address never carries out of its field, so a 32-bit addition is enough.
__device__ inline unsigned long long hd_tile_at(unsigned long long tile, unsigned bytes) {
  return tile >> 32 << 32 | ((unsigned)tile + bytes / 16);
}

// The compiler believes that a wgmma has finished once it is issued. This keeps other uses of its
// registers on the right side of the fence before it and of the wait after it.
[[maybe_unused]] __device__ inline void hd_pin(float &x) { asm volatile("" : "+f"(x)::"memory"); }
[[maybe_unused]] __device__ inline void hd_pin(int &x) { asm volatile("" : "+r"(x)::"memory"); }
[[maybe_unused]] __device__ inline void hd_pin(unsigned &x) {
  asm volatile("" : "+r"(x)::"memory");
}
template <class Row, int COUNT> __device__ inline void hd_pin(Row (&rows)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) hd_pin(rows[i]);
}

__device__ inline void hd_wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void hd_wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING_GROUPS> __device__ inline void hd_wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING_GROUPS) : "memory");
}

// An instruction names each of its accumulators, so the lists of them are made by macros.
enum class hd_format { f16, bf16, f32, i8, f8e4m3, f8e5m2, f8e4m3_f8e5m2, f8e5m2_f8e4m3 };
#define HD_4(C, i) C(d[i]), C(d[i + 1]), C(d[i + 2]), C(d[i + 3])
#define HD_16(C, i) HD_4(C, i), HD_4(C, i + 4), HD_4(C, i + 8), HD_4(C, i + 12)
#define HD_32(C, i) HD_16(C, i), HD_16(C, i + 16)
#define HD_64(C, i) HD_32(C, i), HD_32(C, i + 32)
#define HD_96(C, i) HD_64(C, i), HD_32(C, i + 64)
#define HD_128(C, i) HD_64(C, i), HD_64(C, i + 64)
#define HD_FIVE(t, a, b, c, d, e) "%" #t #a ",%" #t #b ",%" #t #c ",%" #t #d ",%" #t #e ","
#define HD_TEN(t) HD_FIVE(t, 0, 1, 2, 3, 4) HD_FIVE(t, 5, 6, 7, 8, 9)
#define HD_THIRTY(a, b, c) HD_TEN(a) HD_TEN(b) HD_TEN(c)
#define HD_ISSUE(SHAPE, ADDS, OPERANDS, ...)                                                       \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, " ADDS ", 0; wgmma.mma_async.sync.aligned.m64"      \
               SHAPE " " OPERANDS "; }" : __VA_ARGS__                                              \
               : "l"(a), "l"(b), "r"((int)adds), "n"(A_CROSSES), "n"(B_CROSSES))
#define HD_WGMMA(N, D, OPERANDS, ADDS, CROSSINGS)                                                  \
  if constexpr (FORMAT == hd_format::f16)                                                          \
    HD_ISSUE(N "k16.f32.f16.f16", ADDS, OPERANDS ", p, 1, 1, " CROSSINGS, D("+f", 0));             \
  else if constexpr (FORMAT == hd_format::bf16)                                                    \
    HD_ISSUE(N "k16.f32.bf16.bf16", ADDS, OPERANDS ", p, 1, 1, " CROSSINGS, D("+f", 0));           \
  else if constexpr (FORMAT == hd_format::f32)                                                     \
    HD_ISSUE(N "k8.f32.tf32.tf32", ADDS, OPERANDS ", p, 1, 1", D("+f", 0));                        \
  else if constexpr (FORMAT == hd_format::f8e4m3)                                                  \
    HD_ISSUE(N "k32.f32.e4m3.e4m3", ADDS, OPERANDS ", p, 1, 1", D("+f", 0));                       \
  else if constexpr (FORMAT == hd_format::f8e5m2)                                                  \
    HD_ISSUE(N "k32.f32.e5m2.e5m2", ADDS, OPERANDS ", p, 1, 1", D("+f", 0));                       \
  else if constexpr (FORMAT == hd_format::f8e4m3_f8e5m2)                                           \
    HD_ISSUE(N "k32.f32.e4m3.e5m2", ADDS, OPERANDS ", p, 1, 1", D("+f", 0));                       \
  else if constexpr (FORMAT == hd_format::f8e5m2_f8e4m3)                                           \
    HD_ISSUE(N "k32.f32.e5m2.e4m3", ADDS, OPERANDS ", p, 1, 1", D("+f", 0));                       \
  else                                                                                             \
    HD_ISSUE(N "k32.s32.s8.s8", ADDS, OPERANDS ", p", D("+r", 0))

// Starts d = a b, or d += a b, for 64 rows by 64 columns and 32 bytes of the reduction.
template <hd_format FORMAT, int A_CROSSES, int B_CROSSES, class T>
__device__ inline void hd_wgmma_64(T (&d)[32], unsigned long long a, unsigned long long b, bool adds) {
  HD_WGMMA("n64", HD_32, "{" HD_THIRTY(, 1, 2) "%30,%31}, %32, %33", "%34", "%35, %36");
}

// Starts d = a b, or d += a b, for 64 rows by 128 columns and 32 bytes of the reduction.
template <hd_format FORMAT, int A_CROSSES, int B_CROSSES, class T>
__device__ inline void hd_wgmma_128(T (&d)[64], unsigned long long a, unsigned long long b, bool adds) {
  HD_WGMMA("n128", HD_64, "{" HD_THIRTY(, 1, 2) HD_THIRTY(3, 4, 5) "%60,%61,%62,%63}, %64, %65",
           "%66", "%67, %68");
}

// Starts d = a b, or d += a b, for 64 rows by 192 columns and 32 bytes of the reduction.
template <hd_format FORMAT, int A_CROSSES, int B_CROSSES, class T>
__device__ inline void hd_wgmma_192(T (&d)[96], unsigned long long a, unsigned long long b, bool adds) {
  HD_WGMMA("n192", HD_96,
           "{" HD_THIRTY(, 1, 2) HD_THIRTY(3, 4, 5) HD_THIRTY(6, 7, 8)
               HD_FIVE(9, 0, 1, 2, 3, 4) "%95}, %96, %97",
           "%98", "%99, %100");
}

// Starts d = a b, or d += a b, for 64 rows by 256 columns and 32 bytes of the reduction.
template <hd_format FORMAT, int A_CROSSES, int B_CROSSES, class T>
__device__ inline void hd_wgmma_256(T (&d)[128], unsigned long long a, unsigned long long b, bool adds) {
  HD_WGMMA("n256", HD_128,
           "{" HD_THIRTY(, 1, 2) HD_THIRTY(3, 4, 5) HD_THIRTY(6, 7, 8) HD_THIRTY(9, 10, 11)
               HD_FIVE(12, 0, 1, 2, 3, 4) "%125,%126,%127}, %128, %129",
           "%130", "%131, %132");
}

// Starts d = a b, or d += a b, for 16 points of the reduction, where `a` is in registers, laid out
// as a product's results are.
template <hd_format FORMAT, int B_CROSSES, int COUNT>
__device__ inline void hd_wgmma_chained(float (&d)[COUNT], const unsigned (&a)[4], unsigned long long b,
                                        bool adds = true) {
#define HD_CHAIN_AS(TYPES, N, D, OPERANDS, ADDS, CROSSING)                                         \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, " ADDS ", 0; wgmma.mma_async.sync.aligned.m64" N    \
               "k16.f32." TYPES " " OPERANDS ", p, 1, 1, " CROSSING "; }" : D("+f", 0)             \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((int)adds), "n"(B_CROSSES))
#define HD_CHAIN(SIZE, ...)                                                                        \
  if constexpr (COUNT == SIZE && FORMAT == hd_format::f16) HD_CHAIN_AS("f16.f16", __VA_ARGS__);    \
  if constexpr (COUNT == SIZE && FORMAT == hd_format::bf16) HD_CHAIN_AS("bf16.bf16", __VA_ARGS__)
  HD_CHAIN(32, "n64", HD_32, "{" HD_THIRTY(, 1, 2) "%30,%31}, {%32,%33,%34,%35}, %36", "%37", "%38");
  HD_CHAIN(64, "n128", HD_64,
           "{" HD_THIRTY(, 1, 2) HD_THIRTY(3, 4, 5) "%60,%61,%62,%63}, {%64,%65,%66,%67}, %68",
           "%69", "%70");
  HD_CHAIN(128, "n256", HD_128,
           "{" HD_THIRTY(, 1, 2) HD_THIRTY(3, 4, 5) HD_THIRTY(6, 7, 8) HD_THIRTY(9, 10, 11)
               HD_FIVE(12, 0, 1, 2, 3, 4) "%125,%126,%127}, {%128,%129,%130,%131}, %132",
           "%133", "%134");
#undef HD_CHAIN
#undef HD_CHAIN_AS
}
