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
} Queue;

typedef struct {
  CUfunction function;
  unsigned grid[3], block[3], shared_bytes;
  void **parameters;
  bool is_cooperative; // as in a Launch
} KernelCall;

hier_status queue_launch(Queue *queue, const KernelCall *call);
hier_status queue_zero(Queue *queue, CUdeviceptr to, size_t bytes);
hier_status queue_copy(Queue *queue, CUdeviceptr to, CUdeviceptr from, size_t bytes);
// Makes the next node follow this one.
void queue_follow(Queue *queue, CUgraphNode node);

#endif
