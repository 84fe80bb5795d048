// The runtime of a build without the CUDA Toolkit's headers. Every way to a GPU or to NVRTC fails
// with one sentence; the other functions are here for the linker, and are never reached.
#include "runtime/executor.h"
#include "runtime/stopwatch.h"

#ifndef HIER_HAVE_CUDA
// NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter)
#pragma GCC diagnostic ignored "-Wunused-parameter"

static hier_status absent(void) {
  return FAIL(HIER_ERROR_NO_GPU, "GPU support was left out of this build; install the CUDA Toolkit "
                                 "and build hierc again");
}

hier_status gpu_driver_version(int *version, const char **path) { return absent(); }
hier_status gpu_count(int *count) { return absent(); }
hier_status gpu_describe(int ordinal, hier_gpu_info *info) { return absent(); }
hier_status gpu_target(int ordinal, const Target **target) { return absent(); }
const Target *gpu_target_below_cluster(int ordinal, int cluster) { return NULL; }
hier_status gpu_choose(void *stream, int ordinal, Gpu *gpu) { return absent(); }
bool gpu_stream_is_default(void *stream) { return true; }
hier_status gpu_find_owner(const void *pointer, const char *name, int *ordinal) { return absent(); }
hier_status gpu_select(int ordinal) { return absent(); }
hier_status gpu_allocate(size_t bytes, void **pointer) { return absent(); }
void gpu_free(void *pointer) {}
hier_status gpu_copy(CopyDirection direction, void *to, const void *from, size_t bytes,
                     void *stream) {
  return absent();
}
hier_status gpu_enter(const Gpu *gpu, bool *was_pushed) { return absent(); }
void gpu_leave(bool was_pushed) {}
hier_status gpu_fill(void *to, int byte, size_t bytes) { return absent(); }
hier_status gpu_duplicate(void *to, const void *from, size_t bytes) { return absent(); }

hier_status stopwatch_start(Stopwatch *stopwatch) { return absent(); }
hier_status stopwatch_stop(Stopwatch *stopwatch, double *seconds) { return absent(); }
void stopwatch_free(Stopwatch *stopwatch) {}

hier_status nvrtc_find(int driver_version, Nvrtc **nvrtc) { return absent(); }
const char *nvrtc_identity(const Nvrtc *nvrtc) { return ""; }
hier_status nvrtc_version(Nvrtc *nvrtc, int *version, const char **path) { return absent(); }
hier_status nvrtc_compile(Nvrtc *nvrtc, const NvrtcRequest *request, NvrtcOutput *output) {
  return absent();
}

void executor_free(Executor *executor) {}
hier_status executor_run(Executor *executor, Arena *arena, const Invocation *invocation,
                         void *stream, const Access **fault) {
  return absent();
}
hier_status executor_wait(Executor *executor, void *stream, const Access **fault) {
  return absent();
}
hier_status executor_finish(Executor *executor, const Access **fault) { return absent(); }
bool executor_can_fault(const Executor *executor) { return false; }
hier_status executor_fits_clusters(Executor *executor, const Invocation *invocation, void *stream,
                                   bool *fits) {
  return absent();
}
hier_status executor_prepare(Executor *executor, Arena *arena, const Invocation *invocation,
                             Prepared **prepared) {
  return absent();
}
hier_status prepared_replace(Prepared **prepared, Arena *arena, const Invocation *invocation) {
  return absent();
}
hier_status prepared_run(Prepared *prepared, void *stream, const Access **fault) {
  return absent();
}
hier_status prepared_wait(Prepared *prepared, void *stream, const Access **fault) {
  return absent();
}
void prepared_free(Prepared *prepared) {}

// NOLINTEND(misc-unused-parameters, readability-non-const-parameter)
#endif
