// A copy by vectors, scaled from constant memory.
// -DMISALIGNED: misaligned address
// -DOVERRUN: heap-buffer-overflow
// -DUNWRITTEN: wrong result at 255
// -DHOST_POINTER: is not memory of this device
// -DTALL_GRID: the launch was refused
// -DSHARED_WITHOUT_OPTING_IN: the launch was refused
#include "check.cuh"

__constant__ float scale[2];

__global__ void copy(float *to, const float *from, int count) {
  const int at = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  if (at >= count) return;
  float4 run = *reinterpret_cast<const float4 *>(from + at);
  run.w *= scale[1];
  *reinterpret_cast<float4 *>(to + at) = run;
#ifdef UNWRITTEN
  __shared__ float never_written[1];
  if (at == 252) to[255] = never_written[0];
#endif
}

int main() {
  float *from = upload<float>(260, [](int i) { return i; }), *to = allocate<float>(256);
  const float factors[] = {0, 2};
  cudaMemcpyToSymbolAsync(scale, factors, sizeof factors, 0, cudaMemcpyHostToDevice, nullptr);
#if MISALIGNED
  copy<<<1, 1>>>(to, from + 1, 4);
#elif OVERRUN
  copy<<<3, 32>>>(to, from, 260);
#elif HOST_POINTER
  copy<<<1, 1>>>(to, new float[4], 4);
#elif TALL_GRID
  copy<<<dim3(1, 65536), 1>>>(to, from, 0);
#elif SHARED_WITHOUT_OPTING_IN
  copy<<<1, 1, 49 << 10>>>(to, from, 0);
#endif
  copy<<<3, 32>>>(to, from, 256);
  expect(to, 256, [](int i) { return i % 4 == 3 ? 2 * i : i; });
}
