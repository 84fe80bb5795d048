// The functions for GPUs and their memory: the runtime's, behind checks of the caller's pointers.
#include "api/handle.h"

static hier_status find_nvrtc_for_driver(Nvrtc **nvrtc) {
  int driver_version = 0;
  TRY(gpu_driver_version(&driver_version, NULL));
  return nvrtc_find(driver_version, nvrtc);
}

hier_status hier_gpu_ready(void) {
  Nvrtc *nvrtc = NULL;
  const Target *target = NULL;
  int count = 0;
  TRY(gpu_count(&count));
  hier_status status = gpu_target(0, &target);
  for (int gpu = 1; gpu < count && status == HIER_ERROR_NO_GPU; gpu++)
    status = gpu_target(gpu, &target);
  return status == HIER_OK ? find_nvrtc_for_driver(&nvrtc) : status;
}

hier_status hier_gpu_count(int *count) {
  REQUIRE(count);
  *count = 0;
  return gpu_count(count);
}

hier_status hier_get_gpu_info(int gpu, hier_gpu_info *info) {
  REQUIRE(info);
  hier_gpu_info described;
  TRY(gpu_describe(gpu, &described));
  return handle_write_struct(info, &described, sizeof described, "hier_gpu_info");
}

hier_status hier_driver_version(int *version, const char **path) {
  return gpu_driver_version(version, path);
}

hier_status hier_nvrtc_version(int *version, const char **path) {
  Nvrtc *nvrtc = NULL;
  if (find_nvrtc_for_driver(&nvrtc) != HIER_OK) TRY(nvrtc_find(0, &nvrtc));
  return nvrtc_version(nvrtc, version, path);
}

hier_status hier_select_gpu(int gpu) { return gpu_select(gpu); }

hier_status hier_device_alloc(size_t bytes, void **pointer) {
  REQUIRE(pointer);
  *pointer = NULL;
  return gpu_allocate(bytes, pointer);
}

void hier_device_free(void *pointer) {
  if (pointer) gpu_free(pointer);
}

hier_status hier_copy_to_device(void *device, const void *host, size_t bytes, void *stream) {
  if (!bytes) return HIER_OK;
  REQUIRE(device);
  REQUIRE(host);
  return gpu_copy(COPY_TO_DEVICE, device, host, bytes, stream);
}

hier_status hier_copy_to_host(void *host, const void *device, size_t bytes, void *stream) {
  if (!bytes) return HIER_OK;
  REQUIRE(host);
  REQUIRE(device);
  return gpu_copy(COPY_TO_HOST, host, device, bytes, stream);
}
