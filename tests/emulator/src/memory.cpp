// Device memory is host memory, allocated at exactly its size so that AddressSanitizer guards both
// ends, and poisoned so that reading what was never written shows in the result.
#include "device.hpp"

#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

namespace {

constexpr size_t ALIGNMENT = 256;

auto &allocations = *new std::map<uintptr_t, Allocation>;

void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }
size_t total_bytes() { return size_t(setting("HIER_EMULATOR_MEBIBYTES", 4096)) << 20; }

CUresult allocate(void **memory, size_t size, MemoryKind kind) {
  TRY(check_not_capturing());
  if (!size) return CUDA_ERROR_INVALID_VALUE;
  CUcontext context = current_context();
  if (size > total_bytes() - context->allocated_bytes || posix_memalign(memory, ALIGNMENT, size))
    return CUDA_ERROR_OUT_OF_MEMORY;
  fill_with_poison(*memory, size);
  add_allocation(*memory, {size, kind, context});
  context->allocated_bytes += size;
  live_objects++;
  return CUDA_SUCCESS;
}

CUresult release(void *memory, MemoryKind kind) {
  if (!memory) return CUDA_SUCCESS;
  TRY(check_not_capturing());
  const auto found = allocations.find(reinterpret_cast<uintptr_t>(memory));
  if (found == allocations.end() || found->second.kind != kind) return CUDA_ERROR_INVALID_VALUE;
  finish_all_streams();
  found->second.context->allocated_bytes -= found->second.size;
  live_objects--;
  allocations.erase(found);
  free(memory);
  return CUDA_SUCCESS;
}

CUresult check_device_range(CUdeviceptr start, size_t size) {
  return !size || find_allocation(pointer(start), size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// As on the device, only copies between allocations of the driver's own are asynchronous.
CUresult copy(void *to, const void *from, size_t size, CUstream stream) {
  if (!size) return CUDA_SUCCESS;
  if (!find_allocation(from, size)) {
    const char *start = static_cast<const char *>(from);
    return submit(stream, [=, bytes = std::vector<char>(start, start + size)] {
      memcpy(to, bytes.data(), size);
    });
  }
  TRY(submit(stream, [=] { memcpy(to, from, size); }));
  return find_allocation(to, size) ? CUDA_SUCCESS : finish_stream(stream);
}

} // namespace

const Allocation *find_allocation(const void *start, size_t size) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin()) return nullptr;
  --found;
  const size_t whole = found->second.size;
  return size <= whole && address - found->first <= whole - size ? &found->second : nullptr;
}

void add_allocation(const void *start, Allocation allocation) {
  allocations[reinterpret_cast<uintptr_t>(start)] = allocation;
}

void remove_allocation(const void *start) { allocations.erase(reinterpret_cast<uintptr_t>(start)); }

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
  ENTER(DRIVER);
  *bytes = total_bytes();
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
  ENTER(CONTEXT);
  *total = total_bytes();
  *available = *total - current_context()->allocated_bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  ENTER(CONTEXT);
  return allocate(reinterpret_cast<void **>(address), size, MemoryKind::DEVICE);
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER(DRIVER);
  return release(pointer(address), MemoryKind::DEVICE);
}

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned) {
  ENTER(CONTEXT);
  return allocate(memory, size, MemoryKind::PINNED);
}

CUresult cuMemFreeHost(void *memory) {
  ENTER(DRIVER);
  return release(memory, MemoryKind::PINNED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned) {
  ENTER(CONTEXT);
  *address = reinterpret_cast<CUdeviceptr>(memory);
  return check_device_range(*address, 1);
}

// NOLINTNEXTLINE(readability-non-const-parameter): cuda.h declares it so.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **results,
                                CUdeviceptr address) {
  ENTER(DRIVER);
  const Allocation *found = find_allocation(pointer(address), 1);
  for (unsigned i = 0; i < count; i++) {
    int *number = static_cast<int *>(results[i]);
    switch (attributes[i]) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      *number = !found                              ? 0
                : found->kind == MemoryKind::DEVICE ? CU_MEMORYTYPE_DEVICE
                                                    : CU_MEMORYTYPE_HOST;
      break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      *number = found ? found->context->device : CU_DEVICE_INVALID;
      break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: *number = 0; break;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      *static_cast<CUcontext *>(results[i]) = found ? found->context : nullptr;
      break;
    default: fault("pointer attribute %d is not emulated", attributes[i]);
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  ENTER(CONTEXT);
  TRY(check_device_range(to, size));
  return copy(pointer(to), from, size, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER(CONTEXT);
  TRY(check_device_range(from, size));
  return copy(to, pointer(from), size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER(CONTEXT);
  TRY(check_device_range(to, size));
  TRY(check_device_range(from, size));
  return copy(pointer(to), pointer(from), size, stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER(CONTEXT);
  return copy(pointer(to), pointer(from), size, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  ENTER(CONTEXT);
  TRY(check_device_range(to, size));
  return size ? submit(stream, [=] { memset(pointer(to), value, size); }) : CUDA_SUCCESS;
}
