// Runs launch lists on GPUs. An executor owns what one kernel keeps in each context that it has
// run in, and any number of threads may use it at once.
#ifndef RUNTIME_EXECUTOR_H
#define RUNTIME_EXECUTOR_H

#include <pthread.h>

#include "runtime/binary.h"
#include "runtime/gpu.h"
#include "runtime/staging.h"

typedef struct Residence Residence;

// Start one as `Executor executor = {.lock = PTHREAD_MUTEX_INITIALIZER}`.
typedef struct {
  pthread_mutex_t lock;
  _Atomic(Residence *) residences;
} Executor;

// What a graph has captured stays until the graph has gone.
void executor_free(Executor *executor);

// One call, ready for a GPU. The list and the binary must last as long as the executor.
typedef struct {
  Gpu gpu;
  const LaunchList *list;
  const Binary *binary; // null if the list has no kernels
  const Arguments *arguments;
  Staging staging;
} Invocation;

// Whether the call's clusters can be launched on `stream`, which is of the call's context.
hier_status executor_fits_clusters(Executor *executor, const Invocation *invocation, void *stream,
                                   bool *fits);

// Each function with a `fault` sets it if a kernel has met a subscript outside its array. That is
// no failure to the executor. Waiting takes the fault. A run that only queues work sets that of an
// earlier run, if one has come in, and leaves it to be taken.

// Queues the call on `stream`, and waits for it if it has host arrays.
hier_status executor_run(Executor *executor, Arena *arena, const Invocation *invocation,
                         void *stream, const Access **fault);
hier_status executor_wait(Executor *executor, void *stream, const Access **fault);
// Waits for every run, of any stream or prepared call.
hier_status executor_finish(Executor *executor, const Access **fault);
// Whether finishing could find a fault. No other thread may be using the executor.
bool executor_can_fault(const Executor *executor);

// A call with resources of its own. It lives in `arena`, as the invocation's parts must.
typedef struct Prepared Prepared;
hier_status executor_prepare(Executor *executor, Arena *arena, const Invocation *invocation,
                             Prepared **prepared);
// Makes a call in the same context that takes over the resources of `*prepared`, and replaces it.
// The old one's arena may then be freed. On failure the old one stays as it was.
hier_status prepared_replace(Prepared **prepared, Arena *arena, const Invocation *invocation);
hier_status prepared_run(Prepared *prepared, void *stream, const Access **fault);
hier_status prepared_wait(Prepared *prepared, void *stream, const Access **fault);
void prepared_free(Prepared *prepared);

#endif
