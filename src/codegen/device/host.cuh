// What launchers use on the host.

// Whether an array could have these dimensions.
template <class... Dims> bool hd_is_shape(Dims... dims) {
  return ((dims >= 0 && dims <= 0x1p56) && ...) && (1.0 * ... * dims) <= 0x1p56;
}

inline bool hd_is_scratch(const void *scratch, long long bytes) {
  return bytes <= 0 || (scratch && (size_t)scratch % 256 == 0);
}

// Prepares a size for kernels to divide by. One of 0, or beyond 31 bits, gives quotients of 0.
inline hd_divisor hd_make_divisor(long long value) {
  if (value < 1 || value >= 1LL << 31) return {};
  unsigned shift = 31;
  while (value > 1LL << (shift - 31)) shift++;
  return {(unsigned)value, (unsigned)(((1LL << shift) + value - 1) / value), shift};
}

inline int hd_zero(void *at, long long bytes, void *stream) {
  return bytes > 0 ? cudaMemsetAsync(at, 0, bytes, (cudaStream_t)stream) : cudaSuccess;
}

struct hd_extent {
  long long x, y = 1, z = 1;
};

// A kernel has to opt in to more than 48 KiB.
inline int hd_allow_shared(const void *kernel, int bytes) {
  const auto limit = cudaFuncAttributeMaxDynamicSharedMemorySize;
  return bytes > 48 << 10 ? cudaFuncSetAttribute(kernel, limit, bytes) : cudaSuccess;
}

// How many of a kernel's clusters fit in the stream's share of the GPU, which may be small.
inline int hd_count_clusters(const void *kernel, const cudaLaunchConfig_t &config) {
  int count = 0;
  if (hd_allow_shared(kernel, (int)config.dynamicSmemBytes) ||
      cudaOccupancyMaxActiveClusters(&count, kernel, &config))
    (void)cudaGetLastError(); // A refusal means none, and is not the caller's error.
  return count;
}

template <class Kernel>
bool hd_holds_cluster(Kernel *kernel, int cluster, dim3 block, int shared_bytes, void *stream) {
  return hd_count_clusters((const void *)kernel, {dim3(cluster), block, (size_t)shared_bytes,
                                                  (cudaStream_t)stream, nullptr, 0}) > 0;
}

// Whether so many blocks can all run at once. Each counts as a cluster of one.
template <class Kernel>
bool hd_holds_grid(Kernel *kernel, int blocks, dim3 block, int shared_bytes, void *stream) {
  cudaLaunchAttribute alone = {};
  alone.id = cudaLaunchAttributeClusterDimension;
  alone.val.clusterDim = {1, 1, 1};
  return hd_count_clusters((const void *)kernel, {dim3(1), block, (size_t)shared_bytes,
                                                  (cudaStream_t)stream, &alone, 1}) >= blocks;
}

// A dependent kernel waits for the one before it by itself, and so may start while that still runs.
// It reads the inputs before it waits, so the one before must be of the same call.
struct hd_queue {
  void *stream;
  bool has_launched = false;
};

inline hd_queue hd_make_queue(void *stream) { return {stream}; }

// Launches a kernel whose blocks wait for each other, once hd_holds_grid() has said that they fit.
template <class... Parameters, class... Arguments>
int hd_launch_together(void (*kernel)(Parameters...), hd_extent grid, dim3 block, int shared_bytes,
                       hd_queue &queue, const Arguments &...arguments) {
  queue.has_launched = true;
  return [&](const Parameters &...values) {
    void *addresses[] = {(void *)&values..., nullptr};
    return cudaLaunchCooperativeKernel((const void *)kernel, dim3(grid.x), block, addresses,
                                       shared_bytes, (cudaStream_t)queue.stream);
  }((Parameters)arguments...);
}

// Launches a kernel, unless its grid is empty. Each argument is cast to its parameter's type.
template <bool IS_DEPENDENT = false, class... Parameters, class... Arguments>
int hd_launch(void (*kernel)(Parameters...), hd_extent grid, dim3 block, int shared_bytes,
              hd_queue &queue, const Arguments &...arguments) {
  if (grid.x <= 0 || grid.y <= 0 || grid.z <= 0) return cudaSuccess;
  if ((grid.x | grid.y | grid.z) > INT32_MAX) return cudaErrorInvalidConfiguration;
  if (int error = hd_allow_shared((const void *)kernel, shared_bytes)) return error;
  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  // Older releases' graphs cannot hold such a launch.
  const bool overlaps = IS_DEPENDENT && queue.has_launched && CUDART_VERSION >= 12030;
  queue.has_launched = true;
  const cudaLaunchConfig_t config = {dim3(grid.x, grid.y, grid.z), block, (size_t)shared_bytes,
                                     (cudaStream_t)queue.stream, &overlap, overlaps};
  return [&](const Parameters &...values) {
    void *addresses[] = {(void *)&values..., nullptr};
    return cudaLaunchKernelExC(&config, (const void *)kernel, addresses);
  }((Parameters)arguments...);
}

// A launcher may have the type's name, which would hide it. It could only overload a function.
inline hd_tensor_map hd_blank_tensor_map() { return {}; }

// Calls cuTensorMapEncodeTiled, found through the runtime so that nothing else need be linked.
// Elements are described only by their size, since the accelerator merely moves them unless it
// rounds.
inline int hd_encode_tensor_map(hd_tensor_map *map, const void *base, int element_bytes, int rank,
                                const long long (&dims)[5], const long long (&strides)[4],
                                const int (&box)[5], const int (&steps)[5], int swizzle_bytes,
                                bool rounds_to_tf32 = false) {
  using Encode = int(void *, int, int, const void *, const long long *, const long long *,
                     const int *, const int *, int, int, int, int);
  void *encode = nullptr;
#if CUDART_VERSION >= 12050
  if (int error = cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, 0))
    return error;
#else
  if (int error = cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &encode, 0)) return error;
#endif
  if (!encode) return cudaErrorNotSupported;
  for (int axis = 0; axis < rank; axis++)
    if (dims[axis] <= 0) return cudaSuccess; // Nothing is copied through it.
  const int promote_128_bytes = 2, tf32 = 11;
  const int type = rounds_to_tf32 ? tf32 : element_bytes == 8 ? 4 : element_bytes / 2;
  const int swizzle = swizzle_bytes == 128 ? 3 : swizzle_bytes / 32;
  const int failed = ((Encode *)encode)(map, type, rank, base, dims, strides, box, steps, 0,
                                        swizzle, promote_128_bytes, 0);
  return failed ? cudaErrorInvalidValue : cudaSuccess;
}

// The nearest number with this many significant bits, none of them below 2^lowest.
inline float hd_round_to_bits(double x, int bits, int lowest, double overflow) {
  if (!(fabs(x) > 0 && fabs(x) < overflow)) return fabs(x) >= overflow ? x * hd_infinity() : x;
  const int place = hd_max(ilogb(x) + 1 - bits, lowest);
  const double rounded = ldexp(rint(ldexp(x, -place)), place);
  return fabs(rounded) < overflow ? rounded : x * hd_infinity();
}

inline float hd_round_f16(double x) { return hd_round_to_bits(x, 11, -24, 0x1p16); }

inline float hd_round_bf16(double x) { return hd_round_to_bits(x, 8, -133, 0x1p128); }

inline float hd_round_f8e4m3(double x) {
  return fabs(x) > 448 ? copysign(448, x) : hd_round_to_bits(x, 4, -9, 0x1p9);
}

inline float hd_round_f8e5m2(double x) {
  const bool saturates = fabs(x) > 57344 && fabs(x) < hd_infinity();
  return saturates ? copysign(57344, x) : hd_round_to_bits(x, 3, -16, 0x1p16);
}
