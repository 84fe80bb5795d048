// The library as a guest in a CUDA program: its contexts, streams, graphs and memory.
#include "support.h"

static hier_kernel *kernel;
static CUstream streams[2];
static Problem first, second;

static int set_up(void **state) {
  (void)state;
  EXPECT_OK(hier_select_gpu(0));
  kernel = compile_gather();
  for (int i = 0; i < 2; i++) EXPECT_CU(cuStreamCreate, &streams[i], CU_STREAM_NON_BLOCKING);
  EXPECT_OK(problem_create(&first, 1001));
  EXPECT_OK(problem_create(&second, 1001));
  EXPECT_OK(problem_fill(&first, 1, NULL));
  EXPECT_OK(problem_fill(&second, 2, NULL));
  return 0;
}

static int tear_down(void **state) {
  (void)state;
  hier_free(kernel);
  problem_free(&first);
  problem_free(&second);
  for (int i = 0; i < 2; i++) EXPECT_CU(cuStreamDestroy, streams[i]);
  if (is_emulated()) assert_int_equal(EMULATOR(live_objects)(), 0);
  return 0;
}

static hier_status run(Problem *problem, void *stream) {
  return hier_run(kernel, problem->args, 3, stream);
}

static CUcontext current_context(void) {
  CUcontext context = NULL;
  EXPECT_CU(cuCtxGetCurrent, &context);
  return context;
}

// ---- Memory ----

static void host_and_device_arrays_mix(void **state) {
  (void)state;
  hier_arg picks = hier_host_array("Picks", first.picks, HIER_I32, SHAPE(first.n));
  EXPECT_OK(hier_run(kernel, ARGS(first.args[0], picks, first.args[2]), streams[0]));
  assert_true(problem_is_solved(&first, NULL));

  static Problem on_host;
  hier_call *call = NULL;
  problem_create_on_host(&on_host, 1001);
  EXPECT_OK(hier_prepare(kernel, on_host.args, 3, &call));
  for (int seed = 0; seed < 2; seed++) {
    EXPECT_OK(problem_fill(&on_host, seed, NULL));
    EXPECT_OK(hier_call_run(call, NULL));
    assert_true(problem_is_solved(&on_host, NULL));
  }
  hier_call_free(call);
  problem_create_on_host(&on_host, 0);
  EXPECT_OK(run(&on_host, NULL));
}

enum { ROWS = 12, COLUMNS = 16, ROOM = 4 * ROWS * COLUMNS };

typedef struct {
  int64_t offset, strides[2];
} Layout;

static hier_arg laid_out(const char *name, hier_arg_kind kind, float *base, const Layout *layout) {
  static const int64_t shape[] = {ROWS, COLUMNS};
  hier_arg arg = hier_host_array(name, base + layout->offset, HIER_F32, 2, shape);
  arg.kind = kind;
  return with_strides(arg, layout->strides);
}

// Compares all the memory, so that a store between the elements is caught too.
static void check_layouts(hier_kernel *update, const Layout *of_x, const Layout *of_y) {
  float before[2][ROOM], expected[2][ROOM], got[2][ROOM];
  for (int i = 0; i < ROOM; i++) before[0][i] = (float)i, before[1][i] = (float)(1000 * i);
  memcpy(expected, before, sizeof before);
  for (int i = 0; i < ROWS; i++)
    for (int j = 0; j < COLUMNS; j++)
      expected[1][of_y->offset + i * of_y->strides[0] + j * of_y->strides[1]] +=
          before[0][of_x->offset + i * of_x->strides[0] + j * of_x->strides[1]];

  float *device = NULL;
  EXPECT_OK(hier_device_alloc(sizeof before, (void **)&device));
  EXPECT_OK(hier_copy_to_device(device, before, sizeof before, NULL));
  EXPECT_OK(hier_run(update,
                     ARGS(laid_out("X", HIER_DEVICE_ARRAY, device, of_x),
                          laid_out("Y", HIER_DEVICE_ARRAY, device + ROOM, of_y)),
                     NULL));
  EXPECT_OK(hier_copy_to_host(got, device, sizeof got, NULL));
  hier_device_free(device);
  assert_memory_equal(got, expected, sizeof got);
  EXPECT_OK(hier_run(update,
                     ARGS(laid_out("X", HIER_HOST_ARRAY, before[0], of_x),
                          laid_out("Y", HIER_HOST_ARRAY, before[1], of_y)),
                     NULL));
  assert_memory_equal(before, expected, sizeof before);
}

static void any_strides_and_offsets_are_used_in_place(void **state) {
  (void)state;
  const Layout plain = {0, {COLUMNS, 1}}, odd = {1, {COLUMNS, 1}}, transposed = {0, {1, ROWS}},
               padded = {4, {COLUMNS + 1, 1}}, broadcast = {3, {0, 1}},
               reversed = {ROOM - 1, {INT64_C(-3) * COLUMNS, -2}};
  const Layout *pairs[][2] = {{&plain, &plain},       {&odd, &plain},         {&plain, &odd},
                              {&transposed, &plain},  {&padded, &transposed}, {&reversed, &padded},
                              {&broadcast, &reversed}};
  hier_kernel *update = NULL;
  EXPECT_OK(hier_compile("kernel k(X: f32[M, N], inout Y: f32[M, N]) { Y[i, j] += X[i, j] }", NULL,
                         &update));
  for (int i = 0; i < COUNT_OF(pairs); i++) check_layouts(update, pairs[i][0], pairs[i][1]);
  hier_free(update);
}

static void host_memory_passed_as_device_memory_is_refused(void **state) {
  (void)state;
  hier_arg x = hier_device_array("X", first.x, HIER_I32, SHAPE(first.n));
  EXPECT_ERROR(hier_run(kernel, ARGS(x, first.args[1], first.args[2]), NULL), HIER_ERROR_ARGUMENTS,
               "'X'", "device memory");
  EXPECT_ERROR(hier_copy_to_device(first.x, first.y, 4, NULL), HIER_ERROR_ARGUMENTS,
               "no GPU knows");
}

static void running_out_of_device_memory_is_an_error(void **state) {
  (void)state;
  void *pointer = &first;
  EXPECT_ERROR(hier_device_alloc((size_t)1 << 45, &pointer), HIER_ERROR_MEMORY, "out of memory");
  assert_null(pointer);

  hier_kernel *greedy = NULL;
  hier_call *call = NULL;
  EXPECT_OK(hier_compile("kernel k(X: i32[N], rows: i64) -> (Y: i32[N]) {\n"
                         "  T[r in 0..rows, i] = X[i] + i32(r)\n"
                         "  Y[i] = T[rows - 1, i]\n"
                         "}\n"
                         "schedule k { T: materialize }",
                         NULL, &greedy));
  hier_arg args[] = {first.args[0], first.args[2], hier_int("rows", 100000000)};
  EXPECT_ERROR(hier_run(greedy, args, 3, NULL), HIER_ERROR_MEMORY, "out of memory");
  EXPECT_ERROR(hier_prepare(greedy, args, 3, &call), HIER_ERROR_MEMORY, "out of memory");
  args[2] = hier_int("rows", 3);
  EXPECT_OK(hier_run(greedy, args, 3, NULL));
  EXPECT_OK(hier_copy_to_host(first.y, first.args[2].data, 1001 * sizeof(int32_t), NULL));
  assert_int_equal(first.y[1000], first.x[1000] + 2);
  hier_free(greedy);
}

// ---- Streams and contexts ----

static long costly_calls(void) {
  const char *names[] = {"cuMemAlloc",       "cuMemFree",           "cuMemHostAlloc",
                         "cuModuleLoadData", "cuStreamSynchronize", "cuCtxSynchronize",
                         "cuEventCreate",    "cuEventSynchronize",  "nvrtcCompileProgram"};
  long count = heap_allocations();
  for (int i = 0; i < COUNT_OF(names) && is_emulated(); i++)
    count += EMULATOR(call_count)(names[i]);
  return count;
}

static void warm_runs_neither_allocate_nor_wait(void **state) {
  (void)state;
  hier_call *call = NULL;
  EXPECT_OK(hier_prepare(kernel, second.args, 3, &call));
  EXPECT_OK(run(&first, streams[0]));
  long before = costly_calls();
  for (int i = 0; i < 20; i++) {
    EXPECT_OK(run(&first, streams[0]));
    EXPECT_OK(hier_call_run(call, streams[1]));
  }
  assert_int_equal(costly_calls(), before);
  assert_true(problem_is_solved(&first, streams[0]) && problem_is_solved(&second, streams[1]));
  hier_call_free(call);
}

static void runs_in_flight_do_not_share_scratch(void **state) {
  (void)state;
  EXPECT_OK(run(&first, streams[0]));
  long before = is_emulated() ? EMULATOR(call_count)("cuMemAlloc") : 0;
  EXPECT_OK(run(&second, streams[1]));
  if (is_emulated()) assert_int_equal(EMULATOR(call_count)("cuMemAlloc"), before + 1);
  assert_true(problem_is_solved(&second, streams[1]) && problem_is_solved(&first, streams[0]));
}

static void short_lived_streams_share_scratch(void **state) {
  (void)state;
  CUstream many[20];
  for (int i = 0; i < COUNT_OF(many); i++) EXPECT_CU(cuStreamCreate, &many[i], 0);
  EXPECT_OK(run(&first, NULL));
  EXPECT_OK(hier_wait(kernel, NULL));
  long before = costly_calls();
  for (int i = 0; i < COUNT_OF(many); i++) {
    EXPECT_OK(run(&first, many[i]));
    EXPECT_OK(hier_wait(kernel, many[i]));
    before += is_emulated(); // the wait itself
  }
  assert_int_equal(costly_calls(), before);
  for (int i = 0; i < COUNT_OF(many); i++) EXPECT_CU(cuStreamDestroy, many[i]);
}

static void a_thread_with_no_context_is_left_with_none(void **state) {
  (void)state;
  CUcontext mine = current_context();
  EXPECT_CU(cuCtxSetCurrent, NULL);
  EXPECT_OK(run(&first, NULL));
  EXPECT_OK(run(&second, streams[0]));
  assert_true(problem_is_solved(&first, NULL) && problem_is_solved(&second, streams[0]));
  EXPECT_OK(problem_fill(&first, -1, NULL));
  EXPECT_OK(run(&first, NULL));
  EXPECT_ERROR(hier_wait(kernel, NULL), HIER_ERROR_BOUNDS, "'Twice'");
  assert_null(current_context());
  EXPECT_CU(cuCtxSetCurrent, mine);
}

static void arrays_choose_their_gpu(void **state) {
  (void)state;
  static Problem other;
  int count = 0;
  EXPECT_OK(hier_gpu_count(&count));
  EXPECT_ERROR(hier_select_gpu(count), HIER_ERROR_NO_GPU, "no GPU");
  if (count < 2) SKIP_BECAUSE("there is only one GPU");
  EXPECT_OK(hier_select_gpu(1));
  EXPECT_OK(problem_create(&other, 1001));
  EXPECT_OK(hier_select_gpu(0));
  CUcontext mine = current_context();
  EXPECT_OK(problem_fill(&other, 3, NULL));
  EXPECT_OK(run(&first, NULL));
  EXPECT_OK(run(&other, NULL));
  assert_true(problem_is_solved(&first, NULL) && problem_is_solved(&other, NULL));
  EXPECT_ERROR(run(&other, streams[0]), HIER_ERROR_ARGUMENTS, "GPU 0", "GPU 1");
  EXPECT_ERROR(hier_run(kernel, ARGS(first.args[0], other.args[1], first.args[2]), NULL),
               HIER_ERROR_ARGUMENTS, "'X' is on GPU 0", "'Picks' is on GPU 1");
  problem_free(&other);
  assert_ptr_equal(current_context(), mine);
}

static void streams_do_not_share_constant_memory(void **state) {
  (void)state;
  hier_kernel *filter = NULL;
  hier_options options = hier_default_options();
  options.schedule = "Y: constant(W)";
  EXPECT_OK(hier_compile("kernel k(X: i32[N], W: i32[2]) -> (Y: i32[N]) {\n"
                         "  Y[i] = X[i] * W[0] + W[1]\n"
                         "}",
                         &options, &filter));
  Problem *problems[] = {&first, &second};
  long before = is_emulated() ? EMULATOR(call_count)("cuModuleLoadData") : 0;
  for (int i = 0; i < 2; i++) {
    const hier_arg *args = problems[i]->args;
    hier_arg weights = hier_device_array("W", args[1].data, HIER_I32, SHAPE(2));
    EXPECT_OK(hier_run(filter, ARGS(args[0], weights, args[2]), streams[i]));
  }
  if (is_emulated()) assert_int_equal(EMULATOR(call_count)("cuModuleLoadData"), before + 2);
  for (int i = 0; i < 2; i++) {
    Problem *problem = problems[i];
    EXPECT_OK(hier_copy_to_host(problem->y, problem->args[2].data, 40, streams[i]));
    assert_int_equal(problem->y[9], problem->x[9] * problem->picks[0] + problem->picks[1]);
  }
  hier_free(filter);
}

// ---- Faults ----

static void a_fault_comes_back_once_to_whoever_caused_it(void **state) {
  (void)state;
  hier_call *call = NULL;
  EXPECT_OK(problem_fill(&first, -1, NULL));
  EXPECT_OK(hier_prepare(kernel, first.args, 3, &call));
  EXPECT_OK(run(&first, streams[0]));
  EXPECT_OK(run(&second, streams[1]));
  EXPECT_CU(cuStreamSynchronize, streams[0]);
  EXPECT_OK(hier_wait(kernel, streams[1]));
  EXPECT_OK(hier_call_wait(call, streams[0]));
  EXPECT_ERROR(hier_wait(kernel, streams[0]), HIER_ERROR_BOUNDS, "<source>:3:", "'Twice'");
  EXPECT_OK(hier_wait(kernel, streams[0]));

  EXPECT_OK(hier_call_run(call, streams[0]));
  EXPECT_ERROR(hier_call_wait(call, streams[0]), HIER_ERROR_BOUNDS, "<source>:3:", "'Twice'");
  EXPECT_OK(problem_fill(&first, 1, streams[0]));
  EXPECT_OK(hier_call_run(call, streams[0]));
  EXPECT_OK(hier_call_wait(call, streams[0]));
  assert_true(problem_is_solved(&first, streams[0]));
  hier_call_free(call);
}

static void a_fault_comes_back_from_later_runs_until_a_wait_takes_it(void **state) {
  (void)state;
  EXPECT_OK(problem_fill(&first, -1, NULL));
  EXPECT_OK(run(&first, streams[0]));
  EXPECT_CU(cuStreamSynchronize, streams[0]);
  EXPECT_OK(run(&first, streams[1]));
  // Another size has other code, and so a word of its own.
  second.n = 1000;
  EXPECT_OK(problem_fill(&second, 2, NULL));
  for (int i = 0; i < 2; i++)
    EXPECT_ERROR(run(&second, streams[0]), HIER_ERROR_BOUNDS, "'Twice'", "earlier run");
  assert_true(problem_is_solved(&second, streams[0]));
  EXPECT_ERROR(hier_wait(kernel, streams[0]), HIER_ERROR_BOUNDS, "'Twice'");
  EXPECT_OK(run(&second, streams[0]));

  hier_call *call = NULL;
  EXPECT_OK(hier_prepare(kernel, first.args, 3, &call));
  EXPECT_OK(hier_call_run(call, streams[1]));
  EXPECT_OK(problem_fill(&first, 1, streams[1]));
  EXPECT_ERROR(hier_call_run(call, streams[1]), HIER_ERROR_BOUNDS, "'Twice'", "earlier run");
  EXPECT_ERROR(hier_call_wait(call, streams[1]), HIER_ERROR_BOUNDS, "'Twice'");
  EXPECT_OK(hier_call_run(call, streams[1]));
  hier_call_free(call);
}

static void a_freed_call_leaves_its_fault_to_the_kernel(void **state) {
  (void)state;
  EXPECT_OK(problem_fill(&first, -1, NULL));
  for (int i = 0; i < 3; i++) {
    hier_call *call = NULL;
    EXPECT_OK(hier_prepare(kernel, first.args, 3, &call));
    EXPECT_OK(hier_call_run(call, streams[0]));
    hier_call_free(call);
  }
  EXPECT_ERROR(run(&second, streams[1]), HIER_ERROR_BOUNDS, "'Twice'");
  EXPECT_ERROR(hier_wait(kernel, streams[1]), HIER_ERROR_BOUNDS, "'Twice'");
  EXPECT_OK(hier_finish(kernel));
}

static void finishing_finds_the_faults_of_any_stream_and_any_call(void **state) {
  (void)state;
  hier_call *call = NULL;
  EXPECT_OK(hier_finish(kernel));
  EXPECT_OK(problem_fill(&first, -1, NULL));
  EXPECT_OK(hier_prepare(kernel, first.args, 3, &call));
  EXPECT_OK(run(&first, streams[0]));
  EXPECT_ERROR(hier_finish(kernel), HIER_ERROR_BOUNDS, "'Twice'");
  EXPECT_OK(hier_call_run(call, streams[1]));
  EXPECT_ERROR(hier_finish(kernel), HIER_ERROR_BOUNDS, "'Twice'");
  EXPECT_OK(hier_finish(kernel));
  hier_call_free(call);
}

static void freeing_a_kernel_reports_the_fault_that_no_wait_returned(void **state) {
  (void)state;
  EXPECT_OK(problem_fill(&first, -1, NULL));
  hier_kernel *unwaited = compile_gather(), *waited = compile_gather();
  EXPECT_OK(hier_run(unwaited, first.args, 3, streams[0]));
  hier_free(unwaited);
  EXPECT_ERROR(hier_free_status(), HIER_ERROR_BOUNDS, "'Twice'");
  EXPECT_OK(hier_run(waited, first.args, 3, streams[0]));
  EXPECT_ERROR(hier_wait(waited, streams[0]), HIER_ERROR_BOUNDS, "'Twice'");
  hier_free(waited);
  EXPECT_OK(hier_free_status());
}

static void freeing_a_call_with_no_scratch_waits_for_it(void **state) {
  (void)state;
  hier_kernel *copy = NULL;
  hier_call *call = NULL;
  CUevent done = NULL;
  EXPECT_OK(hier_compile("kernel k(X: i32[N]) -> (Y: i32[N]) { Y[i] = X[i] }", NULL, &copy));
  EXPECT_OK(hier_prepare(copy, ARGS(first.args[0], first.args[2]), &call));
  EXPECT_CU(cuEventCreate, &done, 0);
  EXPECT_OK(hier_call_run(call, streams[0]));
  EXPECT_CU(cuEventRecord, done, streams[0]);
  hier_call_free(call);
  EXPECT_CU(cuEventQuery, done);
  EXPECT_CU(cuEventDestroy, done);
  hier_free(copy);
}

static void a_run_on_host_arrays_has_only_its_own_faults(void **state) {
  (void)state;
  static Problem on_host;
  problem_create_on_host(&on_host, 1001);
  EXPECT_OK(problem_fill(&first, -1, NULL));
  EXPECT_OK(problem_fill(&on_host, 4, NULL));
  EXPECT_OK(run(&first, NULL));
  EXPECT_OK(run(&on_host, NULL));
  EXPECT_ERROR(hier_wait(kernel, NULL), HIER_ERROR_BOUNDS, "'Twice'");
  EXPECT_OK(problem_fill(&on_host, -1, NULL));
  EXPECT_ERROR(run(&on_host, NULL), HIER_ERROR_BOUNDS, "'Twice'");
  EXPECT_OK(hier_wait(kernel, NULL));
}

static void an_affine_overrun_is_refused_before_compiling(void **state) {
  (void)state;
  hier_kernel *shifted = NULL;
  hier_statistics statistics = {.struct_size = sizeof statistics};
  EXPECT_OK(hier_compile("kernel k(X: i32[N], by: i32) -> (Y: i32[N]) { Y[i] = X[i + by] }", NULL,
                         &shifted));
  EXPECT_ERROR(hier_run(shifted, ARGS(first.args[0], first.args[2], hier_int("by", 2)), NULL),
               HIER_ERROR_BOUNDS, "'X'", "1002");
  EXPECT_OK(hier_get_statistics(shifted, &statistics));
  assert_int_equal(statistics.compilations + statistics.cache_hits, 0);
  hier_free(shifted);
}

// ---- Graphs ----

static void begin_capture(CUstream stream) {
  EXPECT_CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static CUgraphExec end_capture(CUstream stream) {
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  EXPECT_CU(cuStreamEndCapture, stream, &graph);
  EXPECT_CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  EXPECT_CU(cuGraphDestroy, graph);
  return executable;
}

// Captures a plain run of the first problem, and then the call.
static CUgraphExec capture_run_and(hier_call *call) {
  begin_capture(streams[0]);
  EXPECT_OK(run(&first, streams[0]));
  EXPECT_OK(hier_call_run(call, streams[0]));
  return end_capture(streams[0]);
}

static void captured_runs_replay_on_any_stream(void **state) {
  (void)state;
  hier_call *call = NULL;
  EXPECT_OK(hier_prepare(kernel, second.args, 3, &call));
  CUgraphExec graph = capture_run_and(call);
  for (int seed = 5; seed < 8; seed++) {
    CUstream stream = streams[seed % 2];
    EXPECT_OK(problem_fill(&first, seed, stream));
    EXPECT_OK(problem_fill(&second, 10 * seed, stream));
    EXPECT_CU(cuGraphLaunch, graph, stream);
    assert_true(problem_is_solved(&first, stream) && problem_is_solved(&second, stream));
  }
  EXPECT_OK(problem_fill(&first, -1, streams[1]));
  EXPECT_CU(cuGraphLaunch, graph, streams[1]);
  EXPECT_ERROR(hier_wait(kernel, streams[1]), HIER_ERROR_BOUNDS, "'Twice'");
  EXPECT_CU(cuGraphExecDestroy, graph);
  hier_call_free(call);
}

static void a_graph_outlives_its_kernel_and_its_call(void **state) {
  (void)state;
  for (int is_prepared = 0; is_prepared < 2; is_prepared++) {
    hier_call *call = NULL;
    EXPECT_OK(hier_prepare(kernel, first.args, 3, &call));
    begin_capture(streams[0]);
    EXPECT_OK(is_prepared ? hier_call_run(call, streams[0]) : run(&first, streams[0]));
    CUgraphExec graph = end_capture(streams[0]);
    hier_call_free(call);
    hier_free(kernel);
    kernel = compile_gather();
    for (int seed = -1; seed < 1; seed++) {
      EXPECT_OK(problem_fill(&first, seed, streams[1]));
      EXPECT_CU(cuGraphLaunch, graph, streams[1]);
    }
    assert_true(problem_is_solved(&first, streams[1]));
    EXPECT_CU(cuGraphExecDestroy, graph);
  }
}

static void destroyed_graphs_give_their_memory_back(void **state) {
  (void)state;
  long live[3] = {0};
  for (int i = 0; i < COUNT_OF(live); i++) {
    hier_call *call = NULL;
    EXPECT_OK(hier_prepare(kernel, second.args, 3, &call));
    CUgraphExec graph = capture_run_and(call);
    hier_call_free(call);
    EXPECT_CU(cuGraphExecDestroy, graph);
    live[i] = heap_live_blocks();
  }
  // A real driver tells of a graph's end when it likes.
  if (is_emulated()) assert_int_equal(live[2], live[0]);
}

static void other_work_does_not_spoil_a_capture(void **state) {
  (void)state;
  static Problem on_host;
  problem_create_on_host(&on_host, 3001);
  EXPECT_OK(problem_fill(&on_host, 4, NULL));
  EXPECT_OK(run(&first, streams[0]));
  EXPECT_OK(problem_fill(&first, 9, streams[0]));
  begin_capture(streams[0]);
  hier_kernel *passing = compile_gather();
  hier_call *call = NULL;
  EXPECT_OK(hier_prepare(passing, second.args, 3, &call));
  EXPECT_OK(hier_call_run(call, streams[1]));
  hier_call_free(call);
  hier_free(passing);
  assert_true(problem_is_solved(&second, streams[1]));
  EXPECT_OK(run(&on_host, streams[1]));
  EXPECT_ERROR(run(&on_host, streams[0]), HIER_ERROR_USAGE, "captured");
  EXPECT_ERROR(hier_wait(kernel, streams[0]), HIER_ERROR_USAGE, "captured");
  EXPECT_OK(run(&first, streams[0]));
  CUgraphExec graph = end_capture(streams[0]);
  EXPECT_CU(cuGraphLaunch, graph, streams[0]);
  assert_true(problem_is_solved(&first, streams[0]) && problem_is_solved(&on_host, NULL));
  EXPECT_CU(cuGraphExecDestroy, graph);
}

// ---- Processes ----

static int use_after_fork(void *call) {
  void *pointer = NULL;
  EXPECT_ERROR(run(&first, NULL), HIER_ERROR_FORKED, "fork");
  EXPECT_ERROR(hier_call_run(call, NULL), HIER_ERROR_FORKED, "fork");
  EXPECT_ERROR(hier_wait(kernel, NULL), HIER_ERROR_FORKED, "fork");
  EXPECT_ERROR(hier_device_alloc(4, &pointer), HIER_ERROR_FORKED, "fork");
  hier_call_free(call);
  hier_free(kernel);
  problem_free(&first);

  hier_options options = hier_default_options();
  options.device = HIER_DEVICE_CPU;
  EXPECT_OK(hier_compile(GATHER, &options, &kernel));
  problem_create_on_host(&first, 1001);
  EXPECT_OK(run(&first, NULL));
  return !problem_is_solved(&first, NULL);
}

static void a_forked_child_gets_errors_and_the_parent_goes_on(void **state) {
  (void)state;
  hier_call *call = NULL;
  EXPECT_OK(hier_prepare(kernel, first.args, 3, &call));
  assert_int_equal(in_child(use_after_fork, call), 0);
  EXPECT_OK(hier_call_run(call, NULL));
  assert_true(problem_is_solved(&first, NULL));
  hier_call_free(call);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(host_and_device_arrays_mix),
      TEST(any_strides_and_offsets_are_used_in_place),
      TEST(host_memory_passed_as_device_memory_is_refused),
      TEST(running_out_of_device_memory_is_an_error),
      TEST(warm_runs_neither_allocate_nor_wait),
      TEST(runs_in_flight_do_not_share_scratch),
      TEST(short_lived_streams_share_scratch),
      TEST(a_thread_with_no_context_is_left_with_none),
      TEST(arrays_choose_their_gpu),
      TEST(streams_do_not_share_constant_memory),
      TEST(a_fault_comes_back_once_to_whoever_caused_it),
      TEST(a_fault_comes_back_from_later_runs_until_a_wait_takes_it),
      TEST(a_freed_call_leaves_its_fault_to_the_kernel),
      TEST(finishing_finds_the_faults_of_any_stream_and_any_call),
      TEST(freeing_a_kernel_reports_the_fault_that_no_wait_returned),
      TEST(freeing_a_call_with_no_scratch_waits_for_it),
      TEST(a_run_on_host_arrays_has_only_its_own_faults),
      TEST(an_affine_overrun_is_refused_before_compiling),
      TEST(captured_runs_replay_on_any_stream),
      TEST(a_graph_outlives_its_kernel_and_its_call),
      TEST(destroyed_graphs_give_their_memory_back),
      TEST(other_work_does_not_spoil_a_capture),
      TEST(a_forked_child_gets_errors_and_the_parent_goes_on),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
