// Choosing and entering contexts, and the memory functions for callers with no CUDA of their own.
// The library is a guest: it works in the context that the caller has, and puts back whatever it
// changes.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "base/list.h"
#include "runtime/device.h"

bool gpu_stream_is_default(void *stream) {
  return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

hier_status gpu_enter(const Gpu *gpu, bool *was_pushed) {
  CUcontext current = NULL;
  *was_pushed = false;
  TRY(driver_load());
  TRY(DRIVER(CtxGetCurrent, &current));
  if (current == gpu->context) return HIER_OK;
  TRY(DRIVER(CtxPushCurrent, gpu->context));
  *was_pushed = true;
  return HIER_OK;
}

void gpu_leave(bool was_pushed) {
  CUcontext popped = NULL;
  if (was_pushed) driver()->CtxPopCurrent(&popped);
}

bool gpu_lives(const Gpu *gpu) {
  unsigned long long id = 0;
  return !driver_is_forked() && driver()->CtxGetId(gpu->context, &id) == CUDA_SUCCESS &&
         id == gpu->id;
}

Cleaning gpu_begin_cleaning(const Gpu *gpu) {
  if (!gpu_lives(gpu) || driver()->CtxPushCurrent(gpu->context) != CUDA_SUCCESS)
    return (Cleaning){0};
  return (Cleaning){.context_lives = true, .capture_mode = (int)driver_relax_capture()};
}

void gpu_end_cleaning(Cleaning cleaning) {
  if (cleaning.context_lives) driver_restore_capture((CUstreamCaptureMode)cleaning.capture_mode);
  gpu_leave(cleaning.context_lives);
}

void gpu_drain(const Gpu *gpu) {
  Cleaning cleaning = gpu_begin_cleaning(gpu);
  CUdeviceptr byte = 0;
  if (!cleaning.context_lives) return;
  if (driver()->MemAlloc(&byte, 1) == CUDA_SUCCESS)
    driver()->MemFree(byte);
  else
    driver()->CtxSynchronize();
  gpu_end_cleaning(cleaning);
}

// A CUdevice is its ordinal.
static hier_status identify(CUcontext context, Gpu *gpu) {
  bool was_pushed = false;
  *gpu = (Gpu){.context = context};
  TRY(gpu_enter(gpu, &was_pushed));
  hier_status status = DRIVER(CtxGetDevice, &gpu->ordinal);
  gpu_leave(was_pushed);
  TRY(status);
  gpu->is_current = !was_pushed;
  return DRIVER(CtxGetId, context, &gpu->id);
}

static hier_status choose_by_stream(CUstream stream, int ordinal, Gpu *gpu) {
  CUcontext context = NULL;
  TRY(DRIVER(StreamGetCtx, stream, &context));
  TRY(identify(context, gpu));
  if (ordinal == ANY_GPU || ordinal == gpu->ordinal) return HIER_OK;
  return FAIL(HIER_ERROR_ARGUMENTS, "the stream belongs to GPU %d, but the arrays are on GPU %d",
              gpu->ordinal, ordinal);
}

hier_status gpu_choose(void *stream, int ordinal, Gpu *gpu) {
  TRY(driver_load());
  if (!gpu_stream_is_default(stream)) return choose_by_stream(stream, ordinal, gpu);
  CUcontext context = NULL;
  TRY(DRIVER(CtxGetCurrent, &context));
  if (context) {
    TRY(identify(context, gpu));
    if (ordinal == ANY_GPU || ordinal == gpu->ordinal) return HIER_OK;
  }
  TRY(device_primary_context(ordinal == ANY_GPU ? 0 : ordinal, &context));
  return identify(context, gpu);
}

hier_status gpu_find_owner(const void *pointer, const char *name, int *ordinal) {
  unsigned type = 0, is_managed = 0;
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void *values[] = {&type, &is_managed, ordinal};
  TRY(driver_load());
  TRY(DRIVER(PointerGetAttributes, COUNT_OF(values), attributes, values, driver_address(pointer)));
  if (!type)
    return FAIL(HIER_ERROR_ARGUMENTS,
                "'%s' is passed as device memory, but no GPU knows its address, %p", name, pointer);
  if (type != CU_MEMORYTYPE_DEVICE || is_managed) *ordinal = ANY_GPU;
  return HIER_OK;
}

hier_status gpu_select(int ordinal) {
  CUcontext context = NULL;
  TRY(driver_load());
  TRY(device_primary_context(ordinal, &context));
  return DRIVER(CtxSetCurrent, context);
}

static hier_status enter_chosen(void *stream, int ordinal, bool *was_pushed) {
  Gpu gpu;
  TRY(gpu_choose(stream, ordinal, &gpu));
  return gpu_enter(&gpu, was_pushed);
}

hier_status gpu_allocate(size_t bytes, void **pointer) {
  bool was_pushed = false;
  CUdeviceptr address = 0;
  TRY(enter_chosen(NULL, ANY_GPU, &was_pushed));
  hier_status status = bytes ? driver_allocate(bytes, &address) : HIER_OK;
  gpu_leave(was_pushed);
  *pointer = driver_pointer(address);
  return status;
}

void gpu_free(void *pointer) {
  CUcontext context = NULL;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_CONTEXT;
  void *value = (void *)&context;
  if (!driver()->version || driver_is_forked()) return;
  driver()->PointerGetAttributes(1, &attribute, &value, driver_address(pointer));
  bool was_pushed = context && driver()->CtxPushCurrent(context) == CUDA_SUCCESS;
  driver_free(driver_address(pointer));
  gpu_leave(was_pushed);
}

hier_status gpu_copy(CopyDirection direction, void *to, const void *from, size_t bytes,
                     void *stream) {
  bool is_upload = direction == COPY_TO_DEVICE, was_pushed = false;
  int ordinal = ANY_GPU;
  TRY(gpu_find_owner(is_upload ? to : from, "device", &ordinal));
  TRY(enter_chosen(stream, ordinal, &was_pushed));
  CUstreamCaptureMode mode = driver_relax_capture();
  hier_status status = is_upload ? DRIVER(MemcpyHtoDAsync, driver_address(to), from, bytes, stream)
                                 : DRIVER(MemcpyDtoHAsync, to, driver_address(from), bytes, stream);
  driver_restore_capture(mode);
  if (status == HIER_OK) status = driver_wait(stream);
  gpu_leave(was_pushed);
  return status;
}

hier_status gpu_fill(void *to, int byte, size_t bytes) {
  return DRIVER(MemsetD8Async, driver_address(to), (unsigned char)byte, bytes, NULL);
}

hier_status gpu_duplicate(void *to, const void *from, size_t bytes) {
  return DRIVER(MemcpyDtoDAsync, driver_address(to), driver_address(from), bytes, NULL);
}

#endif
