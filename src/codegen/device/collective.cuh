// The value in the lane whose number differs from this one's in just that bit.
template <typename T> __device__ __forceinline__ T hd_lane_across(T value, int bit) {
  return (T)__shfl_xor_sync(~0u, value, 1 << bit);
}

// The value 2^bit lanes below, or `none` if that is outside this lane's group of WIDTH.
template <int WIDTH, typename T>
__device__ __forceinline__ T hd_lane_below(T value, int bit, T none) {
  const T below = (T)__shfl_up_sync(~0u, value, 1 << bit, WIDTH);
  return threadIdx.x % WIDTH >= 1u << bit ? below : none;
}

// The value DISTANCE lanes further along, or the lane's own if that is outside the warp.
template <int DISTANCE, typename T> __device__ __forceinline__ T hd_lane_beside(T value) {
  return (T)(DISTANCE < 0 ? __shfl_up_sync(~0u, value, DISTANCE < 0 ? -DISTANCE : 0)
                          : __shfl_down_sync(~0u, value, DISTANCE < 0 ? 0 : DISTANCE));
}

// The value in the lane that has this one's number with all of BITS set.
template <int BITS, typename T> __device__ __forceinline__ T hd_lane_last(T value) {
  return (T)__shfl_sync(~0u, value, threadIdx.x % 32 | BITS);
}

// Says that this block has started, so that the others of its cluster may store to it.
__device__ __forceinline__ void hd_cluster_start() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}

// Waits until every thread of the cluster has arrived.
__device__ __forceinline__ void hd_cluster_wait() {
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
}

// A barrier for the whole cluster, after which each block sees what the others stored to it.
__device__ __forceinline__ void hd_cluster_sync() {
  asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
  hd_cluster_wait();
}

// A barrier for the whole of a cooperative grid. `arrivals` starts as 0, and so does each thread's
// own `awaited`.
__device__ __forceinline__ void hd_grid_sync(unsigned *arrivals, unsigned &awaited) {
  awaited += gridDim.x;
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(arrivals) : "memory");
    unsigned seen = awaited - 1;
    while ((int)(seen - awaited) < 0)
      asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(arrivals) : "memory");
  }
  __syncthreads();
}

// Stores to the same element of shared memory in another block of the cluster.
template <typename T>
__device__ __forceinline__ void hd_cluster_store(T *element, int block, T value) {
  T *remote;
  asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(element), "r"(block));
  *remote = value;
}

// Numbers the blocks in the order that they start. A block that waits only for lower numbers waits
// for blocks that are running, so it cannot deadlock, as it might with blockIdx.
__device__ __forceinline__ int hd_take_ticket(unsigned long long *counter) {
  return (int)atomicAdd(counter, 1ull);
}

// A value as 32-bit pieces.
template <typename T> union hd_pieces {
  T value;
  unsigned bits[(sizeof(T) + 3) / 4];
};

// Publishes a value to other blocks, in cleared words `stride` apart. Each word holds a piece and
// its own ready flag, so no fence is needed.
template <typename T>
__device__ __forceinline__ void hd_publish(unsigned long long *words, long long stride, T value) {
  hd_pieces<T> pieces = {};
  pieces.value = value;
#pragma unroll
  for (int i = 0; i < (int)sizeof pieces / 4; i++)
    *(volatile unsigned long long *)(words + i * stride) = 1ull << 32 | pieces.bits[i];
}

// Waits for what hd_publish() stores there.
template <typename T>
__device__ __forceinline__ T hd_await(unsigned long long *words, long long stride, T) {
  hd_pieces<T> pieces;
#pragma unroll
  for (int i = 0; i < (int)sizeof pieces / 4; i++) {
    unsigned long long word = 0;
    while (!word) word = *(volatile unsigned long long *)(words + i * stride);
    pieces.bits[i] = (unsigned)word;
  }
  return pieces.value;
}

// Takes `count` places of a list, and returns the first.
__device__ __forceinline__ long long hd_reserve(long long *listed, long long count) {
  return (long long)atomicAdd((unsigned long long *)listed, (unsigned long long)count);
}

// Whether this is the last of so many warps to arrive. It then sees all that the others stored.
__device__ __forceinline__ bool hd_warp_arrives_last(int *arrivals, long long warps) {
  __threadfence();
  __syncwarp();
  int earlier = 0;
  if (threadIdx.x % 32 == 0) earlier = atomicAdd(arrivals, 1);
  if (__shfl_sync(~0u, earlier, 0) != warps - 1) return false;
  __threadfence();
  return true;
}

// The same for one thread of each block. It leaves the count at 0 for the next launch.
__device__ __forceinline__ int hd_arrives_last(int *arrivals, long long blocks) {
  __threadfence();
  if (atomicAdd(arrivals, 1) != blocks - 1) return 0;
  *arrivals = 0;
  __threadfence();
  return 1;
}
