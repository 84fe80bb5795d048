// GPUs, their contexts and their memory, in terms that need no CUDA header. Every function that
// returns a status loads the driver first, and fails cleanly if there is none.
#ifndef RUNTIME_GPU_H
#define RUNTIME_GPU_H

#include "ir/target.h"
#include "runtime/failure.h"

hier_status gpu_driver_version(int *version, const char **path);
hier_status gpu_count(int *count);
hier_status gpu_describe(int ordinal, hier_gpu_info *info);

// What to plan for on a GPU. The result lasts as long as the process.
hier_status gpu_target(int ordinal, const Target **target);

// The same for a part of that GPU which cannot hold a cluster of this many blocks.
const Target *gpu_target_below_cluster(int ordinal, int cluster);

// A context. The driver reuses a destroyed context's handle, but never its id.
typedef struct {
  void *context;
  unsigned long long id;
  int ordinal;
  bool is_current; // in the thread that chose it
} Gpu;

enum { ANY_GPU = -1 };

// The context for work on `stream` and on memory of GPU `ordinal`, by the rule in hierrt.h.
hier_status gpu_choose(void *stream, int ordinal, Gpu *gpu);
bool gpu_stream_is_default(void *stream);

// The GPU whose memory `pointer` is in, or ANY_GPU for managed and mapped memory. It is an error,
// about `name`, if no GPU can reach it.
hier_status gpu_find_owner(const void *pointer, const char *name, int *ordinal);

// Makes the context current if it is not, until gpu_leave() is given the same `was_pushed`.
hier_status gpu_enter(const Gpu *gpu, bool *was_pushed);
void gpu_leave(bool was_pushed);

// False once the caller has destroyed or reset the context, and everything in it with it.
bool gpu_lives(const Gpu *gpu);

// Enters a context to clean up, if it lives, and leaves the thread's last failure alone.
//
// The driver's functions that free memory and modules wait for the work in flight, so nothing else
// does. cuCtxSynchronize() would spoil a graph capture on any stream, and garbage collectors free
// kernels at such moments.
typedef struct {
  bool context_lives;
  int capture_mode;
} Cleaning;
Cleaning gpu_begin_cleaning(const Gpu *gpu);
void gpu_end_cleaning(Cleaning cleaning);

// Waits for all the work in a context, if it lives, and leaves the thread's last failure alone.
void gpu_drain(const Gpu *gpu);

hier_status gpu_select(int ordinal);
hier_status gpu_allocate(size_t bytes, void **pointer);
void gpu_free(void *pointer);

typedef enum { COPY_TO_DEVICE, COPY_TO_HOST } CopyDirection;
hier_status gpu_copy(CopyDirection direction, void *to, const void *from, size_t bytes,
                     void *stream);

// These two queue their work on the current context's default stream.
hier_status gpu_fill(void *to, int byte, size_t bytes);
hier_status gpu_duplicate(void *to, const void *from, size_t bytes);

#endif
