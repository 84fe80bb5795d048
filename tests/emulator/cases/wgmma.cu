// A warpgroup multiplies A[64, 60] by the first 16 columns of B[60, 64]. TMA brings both into
// swizzled shared memory, filling with zeros past the 60, and a bulk copy takes the product out.
// -DNO_WAIT_FOR_LOAD: wrong result
// -DNO_WAIT_FOR_PRODUCT: wrong result
// -DNO_WAIT_FOR_STORE: without waiting for its bulk copy
// -DEXPECTS_TOO_MUCH: threads wait for an mbarrier
// -DOVERWRITES_OPERAND: shared memory changed between a wgmma
#include "tensor_map.cuh"

#ifndef EXPECTS_TOO_MUCH
#define EXPECTS_TOO_MUCH 0
#endif

constexpr int DEPTH = 60, BOX_BYTES = 64 * 128;

__device__ void load_box(unsigned to, const CUtensorMap *map, unsigned barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {0, 0}], [%2];" ::"r"(to),
               "l"(map), "r"(barrier)
               : "memory");
}

__device__ unsigned long long descriptor(unsigned address) {
  return 0x4000004000010000 | (address & 0x3ffff) >> 4;
}

__global__ void product(const __grid_constant__ CUtensorMap a_map,
                        const __grid_constant__ CUtensorMap b_map, float *c) {
  extern __shared__ __align__(1024) char memory[];
  float *staged = reinterpret_cast<float *>(memory + 2 * BOX_BYTES);
  const unsigned a = shared_address(memory), b = a + BOX_BYTES, barrier = a + 3 * BOX_BYTES;
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier));
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
                 "n"(2 * BOX_BYTES + EXPECTS_TOO_MUCH));
    load_box(a, &a_map, barrier);
    load_box(b, &b_map, barrier);
  }
  __syncthreads();
#ifndef NO_WAIT_FOR_LOAD
  asm volatile("{ .reg .pred open; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 open, [%0], 0;"
               "@!open bra AGAIN; }" ::"r"(barrier)
               : "memory");
#endif

  float d[8] = {};
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int step = 0; step < 4; step++)
    asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1, 1, 1, 0, 1;"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]),
                   "+f"(d[6]), "+f"(d[7])
                 : "l"(descriptor(a + 32 * step)), "l"(descriptor(b + 2048 * step)));
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#ifdef OVERWRITES_OPERAND
  memory[BOX_BYTES] ^= threadIdx.x == 0;
#endif
#ifndef NO_WAIT_FOR_PRODUCT
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#endif

  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
#pragma unroll
  for (int i = 0; i < 8; i++) {
    asm volatile("" : "+f"(d[i])::"memory");
    staged[(row + i / 2 % 2 * 8) * 16 + column + i / 4 * 8 + i % 2] = d[i];
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  if (threadIdx.x != 0) return;
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 4096;"
               "cp.async.bulk.commit_group;" ::"l"(c),
               "r"(shared_address(staged))
               : "memory");
#ifndef NO_WAIT_FOR_STORE
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
#endif
}

int main() {
  unsigned short *a = upload<unsigned short>(2 * 4096, small_bf16), *b = a + 4096;
  float *c = allocate<float>(1024);
  product<<<1, 128, 3 * BOX_BYTES + 8>>>(describe(a, DEPTH, 64), describe(b, 64, DEPTH), c);
  expect(c, 1024, [](int i) {
    int sum = 0;
    for (int k = 0; k < DEPTH; k++) sum += small(i / 16 * 64 + k) * small(4096 + k * 64 + i % 16);
    return sum;
  });
}
