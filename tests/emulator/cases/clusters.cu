// Each block of a cluster reads a word of its neighbour's shared memory.
// -DNO_BARRIER_BEFORE_READ: wrong result
// -DNO_BARRIER_BEFORE_EXIT: out of bounds
#include "check.cuh"

__device__ void cluster_barrier() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;"); }

__global__ void __cluster_dims__(4, 1, 1) neighbours(int *out) {
  __shared__ int word;
  unsigned rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  word = 10 * blockIdx.x;
#ifndef NO_BARRIER_BEFORE_READ
  cluster_barrier();
#endif
  asm volatile("{ .reg .u32 there; mapa.shared::cluster.u32 there, %1, %2;"
               "ld.shared::cluster.u32 %0, [there]; }"
               : "=r"(out[blockIdx.x])
               : "r"(shared_address(&word)), "r"((rank + 1) % 4)
               : "memory");
#ifndef NO_BARRIER_BEFORE_EXIT
  cluster_barrier();
#endif
}

int main() {
  int *out = allocate<int>(8);
  neighbours<<<8, 1>>>(out);
  expect(out, 8, [](int i) { return 10 * (i / 4 * 4 + (i + 1) % 4); });
}
