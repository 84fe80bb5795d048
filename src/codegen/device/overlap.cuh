// Dependent launch, on sm_90 and later: a kernel starts while the one before it is still running.

// Waits until the kernel before has ended and its stores can be seen, and lets the next one start.
// Compilers take a load through a const __restrict__ pointer to be timeless, and may move it above
// the wait. They cannot move it above a branch on what is read after the wait, so return unless
// this is true, as it always is.
__device__ inline bool hd_wait_for_previous() {
  long long now;
  asm volatile("griddepcontrol.wait; mov.u64 %0, %%clock64;" : "=l"(now)::"memory");
  asm volatile("griddepcontrol.launch_dependents;");
  return now != -1;
}

// The first blocks each ask the L2 cache for a share of the elements.
template <class T> __device__ inline void hd_prefetch_share(const T *from, long long count) {
  const int total = count < 1 << 24 ? count : 0, blocks = gridDim.x < 128 ? gridDim.x : 128;
  const int share = (total / blocks + 1024) & -1024, first = blockIdx.x * share;
  if (!(threadIdx.x | threadIdx.y | threadIdx.z | blockIdx.y | blockIdx.z) && blockIdx.x < blocks &&
      first < total)
    hd_prefetch(from + first, share < total - first ? share : total - first);
}
