// A process has one driver, so this is one of the few places with state outside a handle. It is
// written once, under pthread_once(), and the library is never unloaded: the driver runs threads of
// its own, and the caller's CUDA runtime may share it.
#include "runtime/library.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "base/list.h"

enum { OLDEST_DRIVER = 12000 };

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static struct {
  Driver driver;
  char path[LIBRARY_PATH_BYTES];
  char problem[LIBRARY_PROBLEM_BYTES]; // empty if it loaded
  bool is_forked;
} process;

#define COMPLAIN(...) (void)snprintf(process.problem, sizeof process.problem, __VA_ARGS__)

#define DRIVER_SYMBOL(member, symbol, release) {#symbol, offsetof(Driver, member)},
static const LibrarySymbol symbols[] = {DRIVER_FUNCTIONS(DRIVER_SYMBOL)};

static const char *error_name(CUresult result) {
  const char *name = NULL;
  return process.driver.GetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
}

static void note_fork(void) { process.is_forked = true; }

static void initialise(void) {
  Driver *cu = &process.driver;
  CUresult result = cu->Init(0);
  int count = 0;
  if (result == CUDA_SUCCESS) result = cu->DriverGetVersion(&cu->version);
  if (result == CUDA_SUCCESS) result = cu->DeviceGetCount(&count);

  if (result == CUDA_ERROR_NO_DEVICE || (result == CUDA_SUCCESS && count == 0))
    COMPLAIN("the NVIDIA driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  else if (result == CUDA_ERROR_STUB_LIBRARY)
    COMPLAIN("the libcuda that was found is the toolkit's stub, which drives no GPU; install the "
             "NVIDIA driver and take the stubs folder off LD_LIBRARY_PATH");
  else if (result == CUDA_ERROR_NOT_INITIALIZED)
    COMPLAIN("the NVIDIA driver cannot start the GPU in a process forked from one that used CUDA; "
             "start the process with exec or spawn");
  else if (result != CUDA_SUCCESS)
    COMPLAIN("the NVIDIA driver could not start the GPU (%s); check that nvidia-smi works",
             error_name(result));
  else if (cu->version < OLDEST_DRIVER)
    COMPLAIN("the NVIDIA driver is too old; install GPU driver 525 or later, for CUDA 12");
  else if (pthread_atfork(NULL, NULL, note_fork) != 0)
    COMPLAIN("there was too little host memory to start the GPU");
}

static void load(void) {
  const char *chosen = library_setting("HIER_CUDA_DRIVER");
  void *library = dlopen(chosen ? chosen : "libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    if (chosen)
      COMPLAIN("the GPU driver that HIER_CUDA_DRIVER names could not be loaded (%s)", dlerror());
    else
      COMPLAIN("no NVIDIA GPU driver was found; install it, or set HIER_CUDA_DRIVER to the path of "
               "libcuda.so.1");
    return;
  }
  library_find_path(library, process.path);
  process.driver.path = process.path;
  process.driver.library = library;
  const char *missing = library_bind(library, symbols, COUNT_OF(symbols), &process.driver);
  if (missing)
    COMPLAIN("the NVIDIA driver lacks %s; install GPU driver 525 or later, for CUDA 12", missing);
  else
    initialise();
}

hier_status driver_load(void) {
  pthread_once(&load_once, load);
  if (process.problem[0]) return FAIL(HIER_ERROR_NO_GPU, "%s", process.problem);
  if (process.is_forked)
    return FAIL(HIER_ERROR_FORKED, "CUDA cannot be used after fork() in a process whose parent "
                                   "used it; start the process with exec or spawn");
  return HIER_OK;
}

const Driver *driver(void) { return &process.driver; }

bool driver_is_forked(void) { return process.is_forked; }

hier_status driver_check(CUresult result, const char *function) {
  if (result == CUDA_SUCCESS) return HIER_OK;
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return FAIL(HIER_ERROR_MEMORY, "the GPU is out of memory (in %s)", function);
  const char *meaning = NULL;
  if (process.driver.GetErrorString(result, &meaning) != CUDA_SUCCESS) meaning = "no description";
  return FAIL(HIER_ERROR_DEVICE, "the GPU driver failed in %s: %s (%s)", function, meaning,
              error_name(result));
}

CUstreamCaptureMode driver_relax_capture(void) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  process.driver.ThreadExchangeStreamCaptureMode(&mode);
  return mode;
}

void driver_restore_capture(CUstreamCaptureMode mode) {
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) process.driver.ThreadExchangeStreamCaptureMode(&mode);
}

hier_status driver_allocate(size_t bytes, CUdeviceptr *address) {
  CUstreamCaptureMode mode = driver_relax_capture();
  CUresult result = process.driver.MemAlloc(address, bytes);
  driver_restore_capture(mode);
  if (result != CUDA_SUCCESS) *address = 0;
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return FAIL(HIER_ERROR_MEMORY, "the GPU is out of memory: %zu more bytes are needed", bytes);
  return driver_check(result, "cuMemAlloc");
}

void driver_free(CUdeviceptr address) {
  if (!address) return;
  CUstreamCaptureMode mode = driver_relax_capture();
  process.driver.MemFree(address);
  driver_restore_capture(mode);
}

hier_status driver_wait(CUstream stream) {
  CUstreamCaptureMode mode = driver_relax_capture();
  hier_status status = DRIVER(StreamSynchronize, stream);
  driver_restore_capture(mode);
  return status;
}

#endif
