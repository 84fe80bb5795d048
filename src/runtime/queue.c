#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/queue.h"

#include <pthread.h>

#include "runtime/library.h"

void queue_follow(Queue *queue, CUgraphNode node) {
  queue->last = node;
  queue->tails = &queue->last;
  queue->tail_count = 1;
}

// ---- Dependent launches ----

// The first release whose graphs can hold them, which a capture needs too.
#define FIRST_RELEASE 12030

#if CUDA_VERSION >= FIRST_RELEASE

static pthread_once_t bind_once = PTHREAD_ONCE_INIT;
static PFN_cuGraphAddDependencies_v12030 add_edges;

static void bind_newer(void) {
  static const LibrarySymbol SYMBOL = {"cuGraphAddDependencies_v2", 0};
  if (driver()->version >= FIRST_RELEASE)
    library_bind(driver()->library, &SYMBOL, 1, (void *)&add_edges);
}

static bool driver_can_overlap(void) {
  pthread_once(&bind_once, bind_newer);
  return add_edges != NULL;
}

static hier_status add_overlapping_edge(CUgraph graph, CUgraphNode from, CUgraphNode to) {
  const CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  return driver_check(add_edges(graph, &from, &to, &edge, 1), "cuGraphAddDependencies");
}

#else

static bool driver_can_overlap(void) { return false; }

static hier_status add_overlapping_edge(CUgraph graph, CUgraphNode from, CUgraphNode to) {
  (void)graph, (void)from, (void)to;
  return HIER_OK;
}

#endif

// ---- Work ----

static void note_work(Queue *queue, bool is_launch) {
  queue->count++;
  queue->ends_with_launch = is_launch;
}

static hier_status launch_on_stream(CUstream stream, const KernelCall *call, bool overlaps) {
  const unsigned *grid = call->grid, *block = call->block;
  if (call->is_cooperative)
    return DRIVER(LaunchCooperativeKernel, call->function, grid[0], grid[1], grid[2], block[0],
                  block[1], block[2], call->shared_bytes, stream, call->parameters);
  CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                 .value.programmaticStreamSerializationAllowed = 1};
  const CUlaunchConfig config = {
      grid[0], grid[1],    grid[2], block[0], block[1], block[2], call->shared_bytes,
      stream,  &attribute, overlaps};
  return DRIVER(LaunchKernelEx, &config, call->function, call->parameters, NULL);
}

static hier_status launch_in_graph(Queue *queue, const KernelCall *call, bool overlaps) {
  const unsigned *grid = call->grid, *block = call->block;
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
  TRY(DRIVER(GraphAddKernelNode, &node, queue->graph, queue->tails,
             overlaps ? 0 : queue->tail_count, &kernel));
  if (overlaps) TRY(add_overlapping_edge(queue->graph, queue->last, node));
  if (call->is_cooperative)
    TRY(DRIVER(GraphKernelNodeSetAttribute, node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
               &(CUlaunchAttributeValue){.cooperative = 1}));
  queue_follow(queue, node);
  return HIER_OK;
}

hier_status queue_launch(Queue *queue, const KernelCall *call) {
  bool overlaps = call->is_dependent && !call->is_cooperative && queue->ends_with_launch &&
                  driver_can_overlap();
  note_work(queue, true);
  return queue->graph ? launch_in_graph(queue, call, overlaps)
                      : launch_on_stream(queue->stream, call, overlaps);
}

hier_status queue_zero(Queue *queue, CUdeviceptr to, size_t bytes) {
  note_work(queue, false);
  if (!queue->graph) return DRIVER(MemsetD8Async, to, 0, bytes, queue->stream);
  const CUDA_MEMSET_NODE_PARAMS fill = {.dst = to, .elementSize = 1, .width = bytes, .height = 1};
  CUgraphNode node = NULL;
  TRY(DRIVER(GraphAddMemsetNode, &node, queue->graph, queue->tails, queue->tail_count, &fill,
             queue->context));
  queue_follow(queue, node);
  return HIER_OK;
}

hier_status queue_copy(Queue *queue, CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  note_work(queue, false);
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

hier_status queue_replay(Queue *queue, CUgraphExec graph) {
  note_work(queue, false);
  queue->has_replayed = true;
  return DRIVER(GraphLaunch, graph, queue->stream);
}

hier_status queue_instantiate(hier_status (*add)(Queue *queue, const void *context),
                              const void *context, CUgraphExec *made) {
  Queue own = {0};
  TRY(DRIVER(CtxGetCurrent, &own.context));
  TRY(DRIVER(GraphCreate, &own.graph, 0));
  CUstreamCaptureMode mode = driver_relax_capture();
  hier_status status = add(&own, context);
  if (status == HIER_OK) status = DRIVER(GraphInstantiateWithFlags, made, own.graph, 0);
  driver()->GraphDestroy(own.graph);
  driver_restore_capture(mode);
  return status;
}

#endif
