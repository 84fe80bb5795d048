#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/queue.h"

void queue_follow(Queue *queue, CUgraphNode node) {
  queue->last = node;
  queue->tails = &queue->last;
  queue->tail_count = 1;
}

hier_status queue_launch(Queue *queue, const KernelCall *call) {
  const unsigned *grid = call->grid, *block = call->block;
  if (!queue->graph && call->is_cooperative)
    return DRIVER(LaunchCooperativeKernel, call->function, grid[0], grid[1], grid[2], block[0],
                  block[1], block[2], call->shared_bytes, queue->stream, call->parameters);
  if (!queue->graph)
    return DRIVER(LaunchKernel, call->function, grid[0], grid[1], grid[2], block[0], block[1],
                  block[2], call->shared_bytes, queue->stream, call->parameters, NULL);
  const CUDA_KERNEL_NODE_PARAMS_v2 kernel = {call->function,
                                             grid[0],
                                             grid[1],
                                             grid[2],
                                             block[0],
                                             block[1],
                                             block[2],
                                             call->shared_bytes,
                                             .kernelParams = call->parameters};
  CUgraphNode node = NULL;
  TRY(DRIVER(GraphAddKernelNode, &node, queue->graph, queue->tails, queue->tail_count, &kernel));
  if (call->is_cooperative)
    TRY(DRIVER(GraphKernelNodeSetAttribute, node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
               &(CUlaunchAttributeValue){.cooperative = 1}));
  queue_follow(queue, node);
  return HIER_OK;
}

hier_status queue_zero(Queue *queue, CUdeviceptr to, size_t bytes) {
  if (!queue->graph) return DRIVER(MemsetD8Async, to, 0, bytes, queue->stream);
  const CUDA_MEMSET_NODE_PARAMS fill = {.dst = to, .elementSize = 1, .width = bytes, .height = 1};
  CUgraphNode node = NULL;
  TRY(DRIVER(GraphAddMemsetNode, &node, queue->graph, queue->tails, queue->tail_count, &fill,
             queue->context));
  queue_follow(queue, node);
  return HIER_OK;
}

hier_status queue_copy(Queue *queue, CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  if (!queue->graph) return DRIVER(MemcpyDtoDAsync, to, from, bytes, queue->stream);
  const CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                              .srcDevice = from,
                              .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                              .dstDevice = to,
                              .WidthInBytes = bytes,
                              .Height = 1,
                              .Depth = 1};
  CUgraphNode node = NULL;
  TRY(DRIVER(GraphAddMemcpyNode, &node, queue->graph, queue->tails, queue->tail_count, &copy,
             queue->context));
  queue_follow(queue, node);
  return HIER_OK;
}

#endif
