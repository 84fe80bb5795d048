// The CUDA runtime's calls, on the emulated driver. The two number their errors alike.
#include "abi.hpp"
#include "device.hpp"

#include <cstring>
#pragma GCC visibility push(default)
#include "cuda_runtime.h"
#pragma GCC visibility pop

static thread_local cudaError_t last_error;

static CUresult start() {
  if (current_context()) return CUDA_SUCCESS;
  CUcontext context = nullptr;
  TRY(cuInit(0));
  TRY(cuDevicePrimaryCtxRetain(&context, 0));
  return cuCtxSetCurrent(context);
}

static cudaError_t remember(CUresult result) {
  if (result) last_error = cudaError_t(result);
  return cudaError_t(result);
}

#define FORWARD(call) remember(start() ? CUDA_ERROR_NOT_INITIALIZED : (call))

static CUdeviceptr address(const void *pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

const char *cudaGetErrorString(cudaError_t error) {
  const char *text = nullptr;
  return cuGetErrorString(CUresult(error), &text) ? "unrecognized error code" : text;
}

cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() {
  const cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

cudaError_t cudaDeviceSynchronize() { return FORWARD(cuCtxSynchronize()); }

cudaError_t cudaMalloc(void **memory, size_t size) {
  *memory = nullptr;
  return size ? FORWARD(cuMemAlloc(reinterpret_cast<CUdeviceptr *>(memory), size)) : cudaSuccess;
}

cudaError_t cudaFree(void *memory) { return FORWARD(cuMemFree(address(memory))); }

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, cudaMemcpyKind kind) {
  if (const cudaError_t error = cudaMemcpyAsync(to, from, size, kind, nullptr)) return error;
  return FORWARD(cuStreamSynchronize(nullptr));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, cudaMemcpyKind,
                            cudaStream_t stream) {
  return FORWARD(cuMemcpyAsync(address(to), address(from), size, stream));
}

cudaError_t cudaMemcpyToSymbolAsync(const void *symbol, const void *from, size_t size,
                                    size_t offset, cudaMemcpyKind, cudaStream_t stream) {
  return FORWARD(cuMemcpyHtoDAsync(address(symbol) + offset, from, size, stream));
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream) {
  return FORWARD(cuMemsetD8Async(address(to), value, size, stream));
}

cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute attribute, int value) {
  return FORWARD(
      cuFuncSetAttribute(find_linked_kernel(kernel), CUfunction_attribute(attribute), value));
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult *status) {
  if (strcmp(name, "cuTensorMapEncodeTiled") != 0) fault("the entry %s is not emulated", name);
  *function = reinterpret_cast<void *>(cuTensorMapEncodeTiled);
  if (status) *status = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

static CUlaunchConfig for_driver(const cudaLaunchConfig_t *config) {
  static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));
  const auto [grid, block, shared, stream, attributes, attribute_count] = *config;
  return {grid.x,           grid.y,  grid.z,
          block.x,          block.y, block.z,
          unsigned(shared), stream,  reinterpret_cast<CUlaunchAttribute *>(attributes),
          attribute_count};
}

cudaError_t cudaOccupancyMaxActiveClusters(int *count, const void *kernel,
                                           const cudaLaunchConfig_t *config) {
  const CUlaunchConfig same = for_driver(config);
  return FORWARD(cuOccupancyMaxActiveClusters(count, find_linked_kernel(kernel), &same));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel,
                                void **arguments) {
  const CUlaunchConfig same = for_driver(config);
  return FORWARD(cuLaunchKernelEx(&same, find_linked_kernel(kernel), arguments, nullptr));
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared, cudaStream_t stream) {
  return FORWARD(cuLaunchKernel(find_linked_kernel(kernel), grid.x, grid.y, grid.z, block.x,
                                block.y, block.z, shared, stream, arguments, nullptr));
}

cudaError_t cudaLaunchCooperativeKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                                        size_t shared, cudaStream_t stream) {
  return FORWARD(cuLaunchCooperativeKernel(find_linked_kernel(kernel), grid.x, grid.y, grid.z,
                                           block.x, block.y, block.z, shared, stream, arguments));
}
