// What each GPU is: its limits and rates, asked of the driver once and kept as a Target.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/device.h"

#include <pthread.h>

#include "base/integer.h"
#include "base/list.h"

// Far more GPUs than any one machine holds; a process sees only this many.
enum { MOST_GPUS = 64 };

typedef struct {
  _Atomic bool is_described;
  Target target;
  Target parts[PORTABLE_CLUSTER / 2]; // with clusters of at most 1, 2, 3 ... blocks
  char name[256];
  _Atomic(CUcontext) primary;
} Device;

static pthread_mutex_t describing = PTHREAD_MUTEX_INITIALIZER;
static Device devices[MOST_GPUS];

hier_status gpu_driver_version(int *version, const char **path) {
  TRY(driver_load());
  if (version) *version = driver()->version;
  if (path) *path = driver()->path;
  return HIER_OK;
}

hier_status gpu_count(int *count) {
  TRY(driver_load());
  TRY(DRIVER(DeviceGetCount, count));
  *count = (int)int_min(*count, MOST_GPUS);
  return HIER_OK;
}

static hier_status find_device(int ordinal, CUdevice *device) {
  int count = 0;
  TRY(gpu_count(&count));
  if (ordinal < 0 || ordinal >= count)
    return FAIL(HIER_ERROR_NO_GPU, "there is no GPU %d; this machine has %d, numbered from 0",
                ordinal, count);
  return DRIVER(DeviceGet, device, ordinal);
}

static hier_status ask_limits(CUdevice device, Target *target) {
  int l2_bytes = 0;
  const struct {
    int *value;
    CUdevice_attribute attribute;
  } limits[] = {
      {&target->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
      {&target->threads_per_sm, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
      {&target->blocks_per_sm, CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR},
      {&target->registers_per_sm, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR},
      {&target->threads_per_block, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
      {&target->shared_per_sm, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR},
      {&target->shared_per_block, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
      {&target->shared_reserved, CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK},
      {&l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
  };
  for (int i = 0; i < COUNT_OF(limits); i++)
    TRY(DRIVER(DeviceGetAttribute, limits[i].value, limits[i].attribute, device));
  target->l2_bytes = l2_bytes;
  size_t memory_bytes = 0;
  TRY(DRIVER(DeviceTotalMem, &memory_bytes, device));
  target->memory_bytes = (int64_t)memory_bytes;
  return HIER_OK;
}

// The driver knows clocks and widths but no peak rates. The f32 rate follows from them, and the
// others keep the ratios to it that the architecture's typical card has.
static hier_status ask_rates(CUdevice device, Target *target) {
  int core_khz = 0, memory_khz = 0, bus_bits = 0;
  TRY(DRIVER(DeviceGetAttribute, &core_khz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, device));
  TRY(DRIVER(DeviceGetAttribute, &memory_khz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, device));
  TRY(DRIVER(DeviceGetAttribute, &bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, device));
  if (memory_khz > 0 && bus_bits > 0) target->bytes_per_second = 2e3 * memory_khz * bus_bits / 8;
  if (core_khz <= 0) return HIER_OK;
  int f32_lanes = target->sm <= 80 ? 64 : 128;
  double scale = 2e3 * core_khz * f32_lanes * target->multiprocessors / target->f32_flops;
  target->f32_flops *= scale;
  target->f64_flops *= scale;
  target->tensor_16_flops *= scale;
  return HIER_OK;
}

static hier_status describe(CUdevice handle, Device *device) {
  int major = 0, minor = 0;
  TRY(DRIVER(DeviceGetName, device->name, sizeof device->name, handle));
  TRY(DRIVER(DeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle));
  TRY(DRIVER(DeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle));
  int sm = 10 * major + minor;
  if (!target_for_sm(sm, &device->target))
    return FAIL(HIER_ERROR_NO_GPU, "the GPU %s is sm_%d; hierc needs sm_75 (Turing) or later",
                device->name, sm);
  device->target.sm = sm;
  device->target.model = device->name;
  TRY(ask_limits(handle, &device->target));
  TRY(ask_rates(handle, &device->target));
  for (int i = 0; i < COUNT_OF(device->parts); i++) {
    device->parts[i] = device->target;
    device->parts[i].cluster_limit = i + 1;
  }
  device->is_described = true;
  return HIER_OK;
}

static bool is_described(int ordinal) {
  return ordinal >= 0 && ordinal < MOST_GPUS && devices[ordinal].is_described;
}

hier_status gpu_target(int ordinal, const Target **target) {
  if (!is_described(ordinal)) {
    CUdevice handle = 0;
    TRY(find_device(ordinal, &handle));
    pthread_mutex_lock(&describing);
    hier_status status = is_described(ordinal) ? HIER_OK : describe(handle, &devices[ordinal]);
    pthread_mutex_unlock(&describing);
    TRY(status);
  }
  *target = &devices[ordinal].target;
  return HIER_OK;
}

const Target *gpu_target_below_cluster(int ordinal, int cluster) {
  return &devices[ordinal]
              .parts[int_floor_power_of_two(int_min(cluster, PORTABLE_CLUSTER) - 1) - 1];
}

hier_status gpu_describe(int ordinal, hier_gpu_info *info) {
  CUdevice handle = 0;
  const Target *target = NULL;
  TRY(find_device(ordinal, &handle));
  TRY(gpu_target(ordinal, &target));
  *info = (hier_gpu_info){
      .arch = target->sm,
      .multiprocessors = target->multiprocessors,
      .threads_per_multiprocessor = target->threads_per_sm,
      .blocks_per_multiprocessor = target->blocks_per_sm,
      .registers_per_multiprocessor = target->registers_per_sm,
      .threads_per_block = target->threads_per_block,
      .shared_bytes_per_multiprocessor = target->shared_per_sm,
      .shared_bytes_per_block = target->shared_per_block,
      .memory_bytes = target->memory_bytes,
      .l2_bytes = target->l2_bytes,
      .bytes_per_second = target->bytes_per_second,
      .f32_flops = target->f32_flops,
      .f64_flops = target->f64_flops,
      .tensor_16_flops = target->tensor_16_flops,
  };
  memcpy(info->name, devices[ordinal].name, sizeof info->name);
  return HIER_OK;
}

hier_status device_primary_context(int ordinal, CUcontext *context) {
  unsigned long long id = 0;
  *context = ordinal >= 0 && ordinal < MOST_GPUS ? devices[ordinal].primary : NULL;
  // A context that the caller has reset has no id until it is retained again.
  if (*context && driver()->CtxGetId(*context, &id) == CUDA_SUCCESS) return HIER_OK;
  CUdevice handle = 0;
  TRY(find_device(ordinal, &handle));
  TRY(DRIVER(DevicePrimaryCtxRetain, context, handle));
  devices[ordinal].primary = *context;
  return HIER_OK;
}

#endif
