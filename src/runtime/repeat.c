// A loop becomes these nodes:
//
//   tester -> while { the body's commands -> tester }
//
// The tester stands apart from the program's kernels, so that they load on every driver.
#include "runtime/gpu.h"

#ifdef HIER_HAVE_CUDA
#include "runtime/repeat.h"

#include <pthread.h>

#include "base/list.h"
#include "runtime/library.h"

void loop_tester_free(LoopTester *tester, bool context_lives) {
  if (tester->module && context_lives) driver()->ModuleUnload(tester->module);
}

// The first release whose conditional nodes may hold fills and copies.
#define FIRST_RELEASE 12040

#if CUDA_VERSION >= FIRST_RELEASE

// cudaGraphSetConditional(handle, *progress != LOOP_ENDED)
static const char TESTER[] =
    ".version 8.4\n.target sm_75\n.address_size 64\n"
    ".extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);\n"
    ".visible .entry hd_test_loop(.param .u64 handle, .param .u64 progress) {\n"
    "  .reg .b64 %word;\n"
    "  .reg .b32 %goes_on;\n"
    "  .reg .pred %runs;\n"
    "  .param .b64 first;\n"
    "  .param .b32 second;\n"
    "  ld.param.u64 %word, [progress];\n"
    "  ld.s64 %word, [%word];\n"
    "  setp.ne.s64 %runs, %word, 0x7fffffffffffffff;\n"
    "  selp.u32 %goes_on, 1, 0, %runs;\n"
    "  ld.param.u64 %word, [handle];\n"
    "  st.param.b64 [first], %word;\n"
    "  st.param.b32 [second], %goes_on;\n"
    "  call.uni cudaGraphSetConditional, (first, second);\n"
    "  ret;\n"
    "}\n";

typedef struct {
  PFN_cuGraphConditionalHandleCreate_v12030 create_handle;
  PFN_cuGraphAddNode_v12020 add_node;
} NewerFunctions;

static pthread_once_t bind_once = PTHREAD_ONCE_INIT;
static NewerFunctions newer;

static void bind_newer(void) {
  static const LibrarySymbol SYMBOLS[] = {
      {"cuGraphConditionalHandleCreate", offsetof(NewerFunctions, create_handle)},
      {"cuGraphAddNode", offsetof(NewerFunctions, add_node)}};
  if (driver()->version >= FIRST_RELEASE)
    library_bind(driver()->library, SYMBOLS, COUNT_OF(SYMBOLS), &newer);
}

// Some ways of sharing a GPU refuse conditional nodes.
static bool allows_conditional_nodes(void) {
  CUgraph graph = NULL;
  CUcontext context = NULL;
  CUgraphConditionalHandle handle = 0;
  pthread_once(&bind_once, bind_newer);
  if (!newer.add_node || driver()->CtxGetCurrent(&context) != CUDA_SUCCESS ||
      driver()->GraphCreate(&graph, 0) != CUDA_SUCCESS)
    return false;
  bool allows = newer.create_handle(&handle, graph, context, 0, 0) == CUDA_SUCCESS;
  driver()->GraphDestroy(graph);
  return allows;
}

CUfunction loop_tester_get(LoopTester *tester) {
  if (tester->was_tried) return tester->function;
  tester->was_tried = true;
  if (allows_conditional_nodes() &&
      driver()->ModuleLoadData(&tester->module, TESTER) == CUDA_SUCCESS)
    driver()->ModuleGetFunction(&tester->function, tester->module, "hd_test_loop");
  return tester->function;
}

static hier_status add_loop(Queue *queue, const void *context) {
  const Repetition *repetition = context;
  CUgraphConditionalHandle handle = 0;
  TRY(driver_check(newer.create_handle(&handle, queue->graph, queue->context, 0, 0),
                   "cuGraphConditionalHandleCreate"));
  void *parameters[] = {&handle, (void *)&repetition->progress};
  const KernelCall test = {repetition->tester, {1, 1, 1}, {1, 1, 1}, 0, .parameters = parameters};
  TRY(queue_launch(queue, &test));

  CUgraphNode node = NULL;
  CUgraphNodeParams loop;
  memset(&loop, 0, sizeof loop);
  loop.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  loop.conditional.handle = handle;
  loop.conditional.type = CU_GRAPH_COND_TYPE_WHILE;
  loop.conditional.size = 1;
  loop.conditional.ctx = queue->context;
  TRY(driver_check(newer.add_node(&node, queue->graph, queue->tails, queue->tail_count, &loop),
                   "cuGraphAddNode"));
  queue_follow(queue, node);
  queue->ends_with_launch = false;

  Queue body = {.graph = loop.conditional.phGraph_out[0], .context = queue->context};
  TRY(repetition->add_body(&body, repetition->context));
  return queue_launch(&body, &test);
}

hier_status repeat_on(Queue *queue, const Repetition *repetition, CUgraphExec *kept) {
  if (queue->graph) return add_loop(queue, repetition);
  Queue captured = {0};
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  TRY(DRIVER(CtxGetCurrent, &captured.context));
  TRY(DRIVER(StreamGetCaptureInfo, queue->stream, &state, NULL, &captured.graph, &captured.tails,
             &captured.tail_count));
  if (state == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    queue->ends_with_launch = false;
    TRY(add_loop(&captured, repetition));
    return DRIVER(StreamUpdateCaptureDependencies, queue->stream, &captured.last, 1,
                  CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  }
  if (!*kept) TRY(queue_instantiate(add_loop, repetition, kept));
  return queue_replay(queue, *kept);
}

#else

CUfunction loop_tester_get(LoopTester *tester) { return tester->function; }

hier_status repeat_on(Queue *queue, const Repetition *repetition, CUgraphExec *kept) {
  (void)queue, (void)repetition, (void)kept;
  return FAIL(HIER_ERROR_INTERNAL, "this build has no conditional nodes");
}

#endif
#endif
