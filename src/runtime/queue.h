// Where work for the GPU is put, in order: on a stream, or at the end of a graph.
#ifndef RUNTIME_QUEUE_H
#define RUNTIME_QUEUE_H

#include "runtime/driver.h"

typedef struct {
  CUstream stream;
  CUgraph graph; // if set, it takes the work as nodes, and the rest of this says where
  CUcontext context;
  const CUgraphNode *tails; // what the next node follows
  size_t tail_count;
  CUgraphNode last;
  int64_t count;         // of what it has been given
  bool has_replayed;     // a graph
  bool ends_with_launch; // of its own, which a dependent one may overlap
} Queue;

typedef struct {
  CUfunction function;
  unsigned grid[3], block[3], shared_bytes;
  void **parameters;
  bool is_cooperative, is_dependent; // as in a Launch
} KernelCall;

hier_status queue_launch(Queue *queue, const KernelCall *call);
hier_status queue_zero(Queue *queue, CUdeviceptr to, size_t bytes);
hier_status queue_copy(Queue *queue, CUdeviceptr to, CUdeviceptr from, size_t bytes);
hier_status queue_replay(Queue *queue, CUgraphExec graph); // on a stream
// Makes the next node follow this one.
void queue_follow(Queue *queue, CUgraphNode node);

// Makes a graph, in the current context, of the work that `add` queues. The caller destroys it,
// which it may do while it runs.
hier_status queue_instantiate(hier_status (*add)(Queue *queue, const void *context),
                              const void *context, CUgraphExec *made);

#endif
