// Streams, events and graph capture. A stream's work runs as late as CUDA's ordering rules allow:
// when the host or another stream waits for it, or when the queue is full.
#include "device.hpp"

#include <chrono>
#include <deque>
#include <map>
#include <thread>
#include <vector>

namespace {

constexpr size_t QUEUE_LIMIT = 256;

struct Queue {
  std::deque<Work> pending;
  uint64_t done = 0;
};

// A point in a queue. It keeps the queue alive after its stream is destroyed.
struct Mark {
  std::shared_ptr<Queue> queue;
  uint64_t position;

  bool is_reached() const { return !queue || queue->done >= position; }
  void reach() const {
    while (!is_reached()) {
      const Work work = std::move(queue->pending.front());
      queue->pending.pop_front();
      queue->done++;
      work();
    }
  }
};

} // namespace

// Only references that move to a graph are emulated.
struct CUuserObject_st {
  void *data;
  CUhostFn destroy;
};

struct CUgraph_st {
  std::vector<Work> work;
  std::vector<std::shared_ptr<CUuserObject_st>> objects;
  std::vector<std::shared_ptr<void>> parts; // the values of its conditional nodes
};

struct CUgraphExec_st : CUgraph_st {};

namespace {

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  uint64_t id;
  CUgraph_st graph = {};
  bool is_invalidated = false;
};

} // namespace

struct CUstream_st {
  CUcontext context;
  bool is_blocking; // it is ordered with the legacy stream
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  std::unique_ptr<Capture> capture = nullptr;
  static inline unsigned long long created;
  unsigned long long id = ++created;

  Mark end() const { return {queue, queue->done + queue->pending.size()}; }
};

struct CUevent_st {
  Mark mark;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
  bool is_captured;
};

namespace {

Handles<CUstream_st> streams;
Handles<CUevent_st> events;
Handles<CUgraph_st> graphs;
Handles<CUgraphExec_st> executables;
auto &legacy_streams = *new std::map<CUcontext, CUstream_st>;
uint64_t captures_begun;
thread_local CUstreamCaptureMode thread_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool is_default(CUstream stream) {
  return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

CUstream legacy_stream(CUcontext context) {
  auto found = legacy_streams.find(context);
  if (found == legacy_streams.end())
    found = legacy_streams.emplace(context, CUstream_st{context, false}).first;
  return &found->second;
}

// Replaces a handle that stands for the default stream with that stream.
CUresult resolve(CUstream &stream) {
  if (!is_default(stream)) return streams.has(stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  if (!current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  stream = legacy_stream(current_context());
  return CUDA_SUCCESS;
}

CUresult invalidate(Capture &capture, CUresult error) {
  capture.is_invalidated = true;
  return error;
}

void wait_for(CUstream stream, const Mark &mark) {
  if (!mark.is_reached()) stream->queue->pending.emplace_back([mark] { mark.reach(); });
}

// The legacy stream and the blocking streams of its context wait for each other.
CUresult order_with_legacy_stream(CUstream stream) {
  CUstream legacy = legacy_stream(stream->context);
  if (stream->is_blocking) wait_for(stream, legacy->end());
  if (stream != legacy) return CUDA_SUCCESS;
  for (CUstream other : streams.all()) {
    if (!other->is_blocking || other->context != stream->context) continue;
    if (other->capture) return invalidate(*other->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    wait_for(legacy, other->end());
  }
  return CUDA_SUCCESS;
}

CUresult add_work(CUstream stream, Work work) {
  if (Capture *capture = stream->capture.get()) {
    capture->graph.work.push_back(std::move(work));
    return capture->is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  }
  TRY(order_with_legacy_stream(stream));
  stream->queue->pending.push_back(std::move(work));
  if (stream->queue->pending.size() > QUEUE_LIMIT) stream->end().reach();
  return CUDA_SUCCESS;
}

CUresult check_event(CUevent event) {
  if (!events.has(event)) return CUDA_ERROR_INVALID_HANDLE;
  return event->is_captured ? CUDA_ERROR_CAPTURED_EVENT : CUDA_SUCCESS;
}

CUstreamCaptureStatus capture_status(CUstream stream) {
  if (!stream->capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream->capture->is_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                         : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

} // namespace

CUresult submit(CUstream stream, Work work) {
  TRY(resolve(stream));
  if (!current_context() || stream->context->device != current_context()->device)
    return CUDA_ERROR_INVALID_HANDLE;
  return add_work(stream, std::move(work));
}

CUcontext context_of(CUstream stream) { return resolve(stream) ? nullptr : stream->context; }

CUresult finish_stream(CUstream stream) {
  TRY(resolve(stream));
  if (stream->capture) return invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  TRY(order_with_legacy_stream(stream));
  stream->end().reach();
  return CUDA_SUCCESS;
}

void finish_all_streams() {
  for (CUstream stream : streams.all()) stream->end().reach();
  for (const auto &[context, stream] : legacy_streams) stream.end().reach();
}

CUresult check_not_capturing() {
  if (thread_capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  for (CUstream stream : streams.all()) {
    Capture *capture = stream->capture.get();
    if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    const bool is_global = capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                           thread_capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (is_global || capture->thread == std::this_thread::get_id())
      return invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  ENTER(CONTEXT);
  for (CUstream stream : streams.all())
    if (stream->context == current_context()) TRY(finish_stream(stream));
  return finish_stream(nullptr);
}

// ---- Streams ----

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  ENTER(CONTEXT);
  *stream = streams.add(new CUstream_st{current_context(), !(flags & CU_STREAM_NON_BLOCKING)});
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  ENTER(DRIVER);
  if (streams.has(stream)) stream->end().reach();
  return streams.destroy(stream);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  ENTER(DRIVER);
  TRY(resolve(stream));
  *context = stream->context;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
  ENTER(DRIVER);
  TRY(resolve(stream));
  *id = stream->id;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(DRIVER);
  return finish_stream(stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  ENTER(DRIVER);
  TRY(resolve(stream));
  if (!events.has(event)) return CUDA_ERROR_INVALID_HANDLE;
  if (event->is_captured && !stream->capture) fault("a capture of two streams is not emulated");
  if (stream->capture && !event->is_captured && event->mark.queue)
    return invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  wait_for(stream, event->mark);
  return CUDA_SUCCESS;
}

// ---- Events ----

CUresult cuEventCreate(CUevent *event, unsigned) {
  ENTER(CONTEXT);
  *event = events.add(new CUevent_st{});
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  ENTER(DRIVER);
  return events.destroy(event);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(DRIVER);
  TRY(resolve(stream));
  if (!events.has(event)) return CUDA_ERROR_INVALID_HANDLE;
  *event = {{}, std::make_shared<std::chrono::steady_clock::time_point>(), bool(stream->capture)};
  if (event->is_captured) return CUDA_SUCCESS;
  TRY(add_work(stream, [time = event->time] { *time = std::chrono::steady_clock::now(); }));
  event->mark = stream->end();
  return CUDA_SUCCESS;
}

// Unfinished work is reported as such, and is done by the time of the next query.
CUresult cuEventQuery(CUevent event) {
  ENTER(DRIVER);
  TRY(check_event(event));
  TRY(check_not_capturing());
  const bool was_reached = event->mark.is_reached();
  event->mark.reach();
  return was_reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER(DRIVER);
  TRY(check_event(event));
  TRY(check_not_capturing());
  event->mark.reach();
  return CUDA_SUCCESS;
}

// Newer headers rename this, and the driver exports both names.
#undef cuEventElapsedTime
extern "C" __attribute__((visibility("default"))) CUresult
cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  ENTER(DRIVER);
  for (CUevent event : {start, end}) {
    TRY(check_event(event));
    if (!event->time) return CUDA_ERROR_INVALID_HANDLE;
    if (!event->mark.is_reached()) return CUDA_ERROR_NOT_READY;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return CUDA_SUCCESS;
}

// ---- Graphs ----

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  std::swap(*mode, thread_capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  ENTER(DRIVER);
  if (is_default(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  TRY(resolve(stream));
  if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
  stream->capture.reset(new Capture{mode, std::this_thread::get_id(), ++captures_begun});
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  ENTER(DRIVER);
  TRY(resolve(stream));
  const std::unique_ptr<Capture> capture = std::move(stream->capture);
  *graph = nullptr;
  if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
  if (capture->is_invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  *graph = graphs.add(new CUgraph_st{std::move(capture->graph)});
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  ENTER(DRIVER);
  TRY(resolve(stream));
  *status = capture_status(stream);
  return CUDA_SUCCESS;
}

extern "C" __attribute__((visibility("default"))) CUresult
cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                          CUgraph *graph, const CUgraphNode **tails, size_t *tail_count) {
  ENTER(DRIVER);
  TRY(resolve(stream));
  *status = capture_status(stream);
  if (id && stream->capture) *id = stream->capture->id;
  if (tails) *tails = nullptr;
  if (tail_count) *tail_count = 0;
  if (graph && stream->capture) *graph = &stream->capture->graph;
  return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy, unsigned count,
                            unsigned flags) {
  ENTER(DRIVER);
  if (count != 1 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) return CUDA_ERROR_INVALID_VALUE;
  *object = new CUuserObject_st{data, destroy};
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                 unsigned flags) {
  ENTER(DRIVER);
  if (count != 1 || flags != CU_GRAPH_USER_OBJECT_MOVE) fault("that retention is not emulated");
  graph->objects.emplace_back(object, [](CUuserObject last) {
    last->destroy(last->data);
    delete last;
  });
  return CUDA_SUCCESS;
}

// ---- Nodes, which run in the order that they are added ----

namespace {

// Makes a node of the work that `call` gives a stream.
CUresult add_node(CUgraph graph, const std::function<CUresult(CUstream)> &call) {
  CUstream stream = streams.add(new CUstream_st{current_context(), false});
  stream->capture.reset(new Capture{CU_STREAM_CAPTURE_MODE_RELAXED, {}, 0});
  const CUresult result = call(stream);
  for (Work &work : stream->capture->graph.work) graph->work.push_back(std::move(work));
  streams.destroy(stream);
  return result;
}

} // namespace

CUresult cuGraphCreate(CUgraph *graph, unsigned) {
  ENTER(DRIVER);
  *graph = graphs.add(new CUgraph_st);
  return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *, CUgraph graph, const CUgraphNode *, size_t,
                              const CUDA_KERNEL_NODE_PARAMS *kernel) {
  ENTER(CONTEXT);
  return add_node(graph, [&](CUstream stream) {
    return cuLaunchKernel(kernel->func, kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ,
                          kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ,
                          kernel->sharedMemBytes, stream, kernel->kernelParams, nullptr);
  });
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode, CUkernelNodeAttrID id,
                                       const CUkernelNodeAttrValue *) {
  ENTER(DRIVER);
  if (id != CU_LAUNCH_ATTRIBUTE_COOPERATIVE) fault("node attribute %d is not emulated", id);
  return CUDA_SUCCESS;
}

CUresult cuGraphAddMemsetNode(CUgraphNode *, CUgraph graph, const CUgraphNode *, size_t,
                              const CUDA_MEMSET_NODE_PARAMS *fill, CUcontext) {
  ENTER(CONTEXT);
  return add_node(graph, [&](CUstream stream) {
    return cuMemsetD8Async(fill->dst, fill->value, fill->width * fill->elementSize, stream);
  });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *, CUgraph graph, const CUgraphNode *, size_t,
                              const CUDA_MEMCPY3D *copy, CUcontext) {
  ENTER(CONTEXT);
  return add_node(graph, [&](CUstream stream) {
    return cuMemcpyDtoDAsync(copy->dstDevice, copy->srcDevice, copy->WidthInBytes, stream);
  });
}

// Newer headers rename these two.
#undef cuStreamUpdateCaptureDependencies
extern "C" __attribute__((visibility("default"))) CUresult
cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode *, size_t, unsigned) {
  ENTER(DRIVER);
  TRY(resolve(stream));
  return stream->capture ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

#if CUDA_VERSION >= 12030
extern "C" __attribute__((visibility("default"))) CUresult
cuGraphAddDependencies_v2(CUgraph, const CUgraphNode *, const CUgraphNode *,
                          const CUgraphEdgeData *, size_t) {
  ENTER(DRIVER);
  return CUDA_SUCCESS;
}
#endif

#if CUDA_VERSION >= 12040
#undef cuGraphAddNode
extern "C" __attribute__((visibility("default"))) CUresult
cuGraphAddNode(CUgraphNode *, CUgraph graph, const CUgraphNode *, size_t, CUgraphNodeParams *node) {
  ENTER(CONTEXT);
  if (node->type != CU_GRAPH_NODE_TYPE_CONDITIONAL ||
      node->conditional.type != CU_GRAPH_COND_TYPE_WHILE)
    fault("only a while node is emulated");
  struct Body {
    CUgraph_st graph;
    CUgraph handle = &graph;
  };
  const auto body = std::make_shared<Body>();
  const auto *value = reinterpret_cast<const unsigned *>(node->conditional.handle);
  node->conditional.phGraph_out = &body->handle;
  graph->work.emplace_back([body, value] {
    while (*value)
      for (const Work &work : body->graph.work) work();
  });
  return CUDA_SUCCESS;
}

// A handle is the address of its value.
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *handle, CUgraph graph, CUcontext,
                                        unsigned, unsigned) {
  ENTER(CONTEXT);
  if (!setting("HIER_EMULATOR_CONDITIONAL_NODES", 1)) return CUDA_ERROR_NOT_SUPPORTED;
  graph->parts.push_back(std::make_shared<unsigned>(0));
  *handle = reinterpret_cast<uintptr_t>(graph->parts.back().get());
  return CUDA_SUCCESS;
}
#endif

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
  ENTER(CONTEXT);
  if (!graphs.has(graph)) return CUDA_ERROR_INVALID_VALUE;
  *executable = executables.add(new CUgraphExec_st{*graph});
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER(DRIVER);
  TRY(resolve(stream));
  if (!executables.has(executable)) return CUDA_ERROR_INVALID_VALUE;
  for (const Work &work : executable->work) TRY(add_work(stream, work));
  // A replay holds the graph's objects until it has run.
  return add_work(stream, [objects = executable->objects, parts = executable->parts] {});
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(DRIVER);
  return graphs.destroy(graph);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  ENTER(DRIVER);
  return executables.destroy(executable);
}
