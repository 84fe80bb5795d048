// Threads pass values round a block through shared memory, and then add them up by shuffles.
// -DNO_BARRIER_BEFORE_READ: wrong result
// -DNO_BARRIER_BEFORE_WRITE: wrong result
// -DLANE_SKIPS_SHUFFLE: deadlock in rotate
// -DSHARED_OVERRUN: runtime error: index 64 out of bounds
// -DTOO_MANY_THREADS: the launch was refused
#include "check.cuh"

__global__ void __launch_bounds__(64) rotate(int *out) {
  __shared__ int ring[64];
  int value = threadIdx.x;
  for (int round = 0; round < 3; round++) {
    ring[threadIdx.x] = value;
#ifndef NO_BARRIER_BEFORE_READ
    __syncthreads();
#endif
#ifdef SHARED_OVERRUN
    value = ring[threadIdx.x + 1];
#endif
    value = ring[(threadIdx.x + 32) % 64] + 1;
#ifndef NO_BARRIER_BEFORE_WRITE
    __syncthreads();
#endif
  }
#ifdef LANE_SKIPS_SHUFFLE
  if (threadIdx.x != 5)
#endif
    for (int flip = 1; flip < 8; flip *= 2) value += __shfl_xor_sync(~0u, value, flip);
  const int odd = __syncthreads_count(threadIdx.x % 2);
  out[blockIdx.x * 64 + threadIdx.x] = value + odd + __popc(__ballot_sync(~0u, threadIdx.x < 40));
}

int main() {
  int *out = allocate<int>(192);
#ifdef TOO_MANY_THREADS
  rotate<<<1, 128>>>(out);
#endif
  rotate<<<3, 64>>>(out);
  expect(out, 192, [](int i) { return (i + 32) % 64 / 8 * 64 + 52 + 32 + (i % 64 < 32 ? 32 : 8); });
}
