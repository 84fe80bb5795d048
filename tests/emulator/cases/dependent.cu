// The second launch may start before the first has ended, so it waits for it.
// -DNO_WAIT: exits without waiting for the launch before it
#include "check.cuh"

__global__ void add(int *numbers, int term) {
#ifndef NO_WAIT
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  asm volatile("griddepcontrol.launch_dependents;");
  numbers[threadIdx.x] += term;
}

int main() {
  int *numbers = upload<int>(32, small), term = 5;
  void *arguments[] = {&numbers, &term};
  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {1, 32, 0, nullptr, &overlap, 1};
  add<<<1, 32>>>(numbers, 1);
  cudaLaunchKernelExC(&config, (const void *)add, arguments);
  expect(numbers, 32, [](int i) { return small(i) + 6; });
}
