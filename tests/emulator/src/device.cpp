// The emulated driver's devices and contexts, and the bookkeeping that every call goes through.
#include "device.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <pthread.h>
#include <string>
#include <string_view>

long live_objects;

namespace {

constexpr int MAX_DEVICES = 8, MAX_CLUSTER = 16, MAX_CONTEXT_DEPTH = 32, KIB = 1024;

// The last model at or below the architecture asked for is the one used.
constexpr Model MODELS[] = {
    {75, 40, 1024, 16, 64 * KIB, 64 * KIB},    {80, 108, 2048, 32, 164 * KIB, 163 * KIB},
    {86, 84, 1536, 16, 100 * KIB, 99 * KIB},   {89, 128, 1536, 24, 100 * KIB, 99 * KIB},
    {90, 132, 2048, 32, 228 * KIB, 227 * KIB}, {100, 148, 2048, 32, 228 * KIB, 227 * KIB},
    {120, 170, 1536, 24, 100 * KIB, 99 * KIB},
};

std::recursive_mutex mutex;
bool is_initialized, is_forked;
long calls_until_failure = setting("HIER_EMULATOR_FAIL_CALL", 0);
auto &call_counts = *new std::map<std::string_view, long>;
CUctx_st contexts[MAX_DEVICES], partitions[MAX_CLUSTER];
thread_local CUcontext context_stack[MAX_CONTEXT_DEPTH];
thread_local int context_depth;

int device_count() { return int(std::min<long>(setting("HIER_EMULATOR_DEVICES", 1), MAX_DEVICES)); }

CUresult check_device(CUdevice device) {
  return device >= 0 && device < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

int attribute_value(CUdevice_attribute attribute) {
  const Model &card = model();
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return card.sm / 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return card.sm % 10;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return card.multiprocessors;
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return 1024;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return card.threads_per_sm;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return card.blocks_per_sm;
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return 64 * KIB;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return 48 * KIB;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return card.shared_per_block;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return card.shared_per_sm;
  case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
    return card.shared_per_sm - card.shared_per_block;
  case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH: return card.sm >= 90;
  case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
  case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY: return 1;
  // These four are an H100's.
  case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 50 * KIB * KIB;
  case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return 1980000;
  case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return 2619000;
  case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return 5120;
  default: fault("device attribute %d is not emulated", attribute);
  }
}

struct Error {
  CUresult code;
  const char *name, *text;
};
#define ERROR(name, text)                                                                          \
  { CUDA_ERROR_##name, "CUDA_ERROR_" #name, text }
constexpr Error ERRORS[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_IMAGE, "device kernel image is invalid"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(NOT_READY, "device not ready"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    ERROR(STREAM_CAPTURE_ISOLATION, "dependency created on uncaptured work in another stream"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capturing stream"),
    ERROR(CAPTURED_EVENT, "the event was last recorded in a capturing stream"),
    ERROR(INVALID_CLUSTER_SIZE, "cluster misconfiguration"),
};

CUresult describe(CUresult code, const char *Error::*field, const char **result) {
  *result = nullptr;
  for (const Error &error : ERRORS)
    if (error.code == code) *result = error.*field;
  return *result ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

long setting(const char *name, long usual) {
  const char *text = getenv(name);
  return text && *text ? strtol(text + strcspn(text, "0123456789"), nullptr, 10) : usual;
}

const Model &model() {
  static const Model chosen = [] {
    const int sm = int(setting("HIER_EMULATOR_ARCH", 90));
    Model card = MODELS[0];
    for (const Model &each : MODELS)
      if (each.sm <= sm) card = each;
    card.sm = sm;
    card.multiprocessors = int(setting("HIER_EMULATOR_MULTIPROCESSORS", card.multiprocessors));
    return card;
  }();
  return chosen;
}

Lock::Lock() { mutex.lock(); }
Lock::~Lock() { mutex.unlock(); }

CUcontext current_context() { return context_depth ? context_stack[context_depth - 1] : nullptr; }

bool count_call(const char *name) {
  call_counts[std::string_view(name, strcspn(name, "_"))]++;
  if (!calls_until_failure) return false;
  for (const char *releases : {"Free", "Destroy", "Unload", "Release", "Pop"})
    if (strstr(name, releases)) return false;
  return --calls_until_failure == 0;
}

CUresult check_call(const char *name, Needs needs) {
  if (count_call(name)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (is_forked || (needs != Needs::NOTHING && !is_initialized)) return CUDA_ERROR_NOT_INITIALIZED;
  return needs == Needs::CONTEXT && !current_context() ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

long emulator_fail_call(long nth) {
  const Lock lock;
  std::swap(nth, calls_until_failure);
  return nth;
}

long emulator_call_count(const char *name) {
  const Lock lock;
  const auto found = call_counts.find(name);
  return found == call_counts.end() ? 0 : found->second;
}

long emulator_live_objects() {
  const Lock lock;
  return live_objects;
}

void *emulator_partition(int cluster_limit) {
  const Lock lock;
  partitions[cluster_limit - 1].cluster_limit = cluster_limit;
  return &partitions[cluster_limit - 1];
}

CUresult cuInit(unsigned) {
  ENTER(NOTHING);
  if (!device_count()) return CUDA_ERROR_NO_DEVICE;
  if (!is_initialized) pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  is_initialized = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
  return describe(code, &Error::name, name);
}

CUresult cuGetErrorString(CUresult code, const char **text) {
  return describe(code, &Error::text, text);
}

CUresult cuDeviceGetCount(int *count) {
  ENTER(DRIVER);
  *count = device_count();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER(DRIVER);
  *device = ordinal;
  return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  ENTER(DRIVER);
  snprintf(name, size, "Emulated sm_%d", model().sm);
  return check_device(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  ENTER(DRIVER);
  *value = attribute_value(attribute);
  return check_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  ENTER(DRIVER);
  TRY(check_device(device));
  *context = &contexts[device];
  contexts[device].device = device;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ENTER(DRIVER);
  return check_device(device);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  ENTER(DRIVER);
  *context = current_context();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(DRIVER);
  if (context_depth) context_depth--;
  if (context) context_stack[context_depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER(DRIVER);
  if (!context) return CUDA_ERROR_INVALID_VALUE;
  if (context_depth == MAX_CONTEXT_DEPTH) fault("contexts are pushed and never popped");
  context_stack[context_depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  ENTER(CONTEXT);
  if (context) *context = current_context();
  context_depth--;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  ENTER(CONTEXT);
  *device = current_context()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  ENTER(DRIVER);
  if (!context) context = current_context();
  if (!context) return CUDA_ERROR_INVALID_CONTEXT;
  *id = context->cluster_limit * MAX_DEVICES + context->device + 1;
  return CUDA_SUCCESS;
}
