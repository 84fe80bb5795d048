// A prepared call that is given new arguments, and that replays a graph while it is not.
#include "support.h"

static const char *const AXPY = "kernel axpy(X: f32[N], a: f32, b: f32 = 2 * a, at: i64 = 0)\n"
                                "    -> (Y: f32[N]) { Y[i] = a * X[i] + b + X[at] }";
enum { LENGTH = 256, ROOM = 4 * LENGTH };

typedef struct {
  hier_kernel *kernel;
  hier_call *call;
  float *memory; // ROOM floats, which start as 0, 1, 2...
} Axpy;

static const int64_t shape[] = {LENGTH};

static hier_arg array_at(const char *name, const Axpy *axpy, int start) {
  return hier_device_array(name, axpy->memory + start, HIER_F32, 1, shape);
}

static Axpy axpy_create(void) {
  Axpy axpy = {0};
  float ramp[ROOM];
  for (int i = 0; i < ROOM; i++) ramp[i] = (float)i;
  EXPECT_OK(hier_select_gpu(0));
  EXPECT_OK(hier_compile(AXPY, NULL, &axpy.kernel));
  EXPECT_OK(hier_device_alloc(sizeof ramp, (void **)&axpy.memory));
  EXPECT_OK(hier_copy_to_device(axpy.memory, ramp, sizeof ramp, NULL));
  hier_arg args[] = {array_at("X", &axpy, 0), array_at("Y", &axpy, 2 * LENGTH), hier_int("a", 1)};
  EXPECT_OK(hier_prepare(axpy.kernel, args, 3, &axpy.call));
  return axpy;
}

static void axpy_free(Axpy *axpy) {
  hier_call_free(axpy->call);
  hier_free(axpy->kernel);
  hier_device_free(axpy->memory);
  if (is_emulated()) assert_int_equal(EMULATOR(live_objects)(), 0);
}

static void expect_line(const Axpy *axpy, int start, int first, int slope) {
  float y[LENGTH];
  EXPECT_OK(hier_copy_to_host(y, axpy->memory + start, sizeof y, NULL));
  for (int i = 0; i < LENGTH; i++) assert_true(y[i] == (float)(first + slope * i));
}

static void queued_runs_keep_their_values_and_defaults_follow(void **state) {
  (void)state;
  Axpy axpy = axpy_create();
  hier_arg changes[] = {hier_float("a", 3), array_at("Y", &axpy, 3 * LENGTH)};
  EXPECT_OK(hier_call_run(axpy.call, NULL));
  long allocations = heap_allocations();
  EXPECT_OK(hier_call_update(axpy.call, changes, 2));
  assert_int_equal(heap_allocations(), allocations);
  EXPECT_OK(hier_call_run(axpy.call, NULL));
  expect_line(&axpy, 2 * LENGTH, 2, 1);
  expect_line(&axpy, 3 * LENGTH, 6, 3);

  hier_arg misaligned = array_at("X", &axpy, 1);
  EXPECT_OK(hier_call_update(axpy.call, &misaligned, 1));
  EXPECT_OK(hier_call_run(axpy.call, NULL));
  expect_line(&axpy, 3 * LENGTH, 3 + 6 + 1, 3);
  axpy_free(&axpy);
}

static void a_refused_update_changes_nothing(void **state) {
  (void)state;
  Axpy axpy = axpy_create();
  float on_host[LENGTH];
  const struct {
    hier_arg arg;
    hier_status status;
  } cases[] = {
      {array_at("Y", &axpy, LENGTH - 1), HIER_ERROR_ARGUMENTS},
      {hier_device_array("X", axpy.memory, HIER_F32, 1, (int64_t[]){8}), HIER_ERROR_ARGUMENTS},
      {hier_device_array("X", on_host, HIER_F32, 1, shape), HIER_ERROR_ARGUMENTS},
      {hier_host_array("X", on_host, HIER_F32, 1, shape), HIER_ERROR_USAGE},
      {hier_int("at", LENGTH), HIER_ERROR_BOUNDS},
      {hier_int("a", 5), HIER_ERROR_USAGE},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    hier_arg changes[] = {hier_float("a", 7), cases[i].arg};
    assert_int_equal(hier_call_update(axpy.call, changes, 2), cases[i].status);
  }
  EXPECT_OK(hier_call_run(axpy.call, NULL));
  expect_line(&axpy, 2 * LENGTH, 2, 1);
  axpy_free(&axpy);
}

// The graph needs the scratch memory that the call outgrows, and the fault is of its first class.
static void a_graph_and_a_fault_outlast_new_shapes(void **state) {
  (void)state;
  static Problem small, large;
  hier_kernel *kernel = compile_gather();
  hier_call *call = NULL;
  CUstream stream = NULL;
  CUgraph graph = NULL;
  CUgraphExec replay = NULL;
  EXPECT_OK(hier_select_gpu(0));
  EXPECT_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  EXPECT_OK(problem_create(&small, 100));
  EXPECT_OK(problem_create(&large, MOST_ELEMENTS));
  EXPECT_OK(hier_prepare(kernel, small.args, 3, &call));
  EXPECT_CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_OK(hier_call_run(call, stream));
  EXPECT_CU(cuStreamEndCapture, stream, &graph);
  EXPECT_CU(cuGraphInstantiateWithFlags, &replay, graph, 0);
  EXPECT_OK(problem_fill(&small, -1, stream));
  EXPECT_OK(hier_call_run(call, stream));

  EXPECT_OK(hier_call_update(call, large.args, 3));
  EXPECT_OK(problem_fill(&large, 1, stream));
  assert_int_equal(hier_call_run(call, stream), HIER_ERROR_BOUNDS);
  assert_int_equal(hier_call_wait(call, stream), HIER_ERROR_BOUNDS);
  assert_true(problem_is_solved(&large, stream));
  EXPECT_OK(problem_fill(&small, 2, stream));
  EXPECT_CU(cuGraphLaunch, replay, stream);
  assert_true(problem_is_solved(&small, stream));

  EXPECT_CU(cuGraphExecDestroy, replay);
  EXPECT_CU(cuGraphDestroy, graph);
  hier_call_free(call);
  hier_free(kernel);
  problem_free(&small);
  problem_free(&large);
  EXPECT_CU(cuStreamDestroy, stream);
}

static long count_graphs(void) {
  return is_emulated() ? EMULATOR(call_count)("cuGraphInstantiateWithFlags") : 0;
}

static void a_graph_of_its_own_serves_until_an_update(void **state) {
  (void)state;
  static Problem problems[2];
  hier_kernel *kernel = compile_gather();
  hier_call *call = NULL;
  EXPECT_OK(hier_select_gpu(0));
  for (int i = 0; i < 2; i++) EXPECT_OK(problem_create(&problems[i], 100));
  EXPECT_OK(hier_prepare(kernel, problems[0].args, 3, &call));
  long graphs = count_graphs();
  // The arrays change at each of the first four runs, and then at every fourth.
  for (int run = 0; run < 12; run++) {
    Problem *problem = &problems[run < 4 ? run % 2 : run / 4 % 2 == 0];
    EXPECT_OK(problem_fill(problem, run, NULL));
    EXPECT_OK(hier_call_update(call, problem->args, 3));
    EXPECT_OK(hier_call_run(call, NULL));
    assert_true(problem_is_solved(problem, NULL));
    if (is_emulated()) assert_int_equal(count_graphs() - graphs, (run >= 6) + (run >= 10));
  }
  EXPECT_OK(problem_fill(&problems[1], -1, NULL));
  EXPECT_OK(hier_call_run(call, NULL));
  assert_int_equal(hier_call_wait(call, NULL), HIER_ERROR_BOUNDS);
  hier_call_free(call);
  hier_free(kernel);
  for (int i = 0; i < 2; i++) problem_free(&problems[i]);
  if (is_emulated()) assert_int_equal(EMULATOR(live_objects)(), 0);
}

static void host_arrays_swap_on_either_device(void **state) {
  (void)state;
  for (hier_device device = HIER_DEVICE_GPU; device <= HIER_DEVICE_CPU; device++) {
    float grids[2][LENGTH] = {{0}};
    hier_options options = hier_default_options();
    hier_kernel *kernel = NULL;
    hier_call *call = NULL;
    options.device = device;
    EXPECT_OK(hier_compile(AXPY, &options, &kernel));
    for (int step = 0; step < 3; step++) {
      hier_arg args[] = {hier_host_array("X", grids[step % 2], HIER_F32, 1, shape),
                         hier_host_array("Y", grids[1 - step % 2], HIER_F32, 1, shape),
                         hier_float("a", 1)};
      EXPECT_OK(step ? hier_call_update(call, args, 2) : hier_prepare(kernel, args, 3, &call));
      EXPECT_OK(hier_call_run(call, NULL));
    }
    assert_true(grids[1][LENGTH - 1] == 14);
    hier_call_free(call);
    hier_free(kernel);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(queued_runs_keep_their_values_and_defaults_follow),
      cmocka_unit_test(a_refused_update_changes_nothing),
      cmocka_unit_test(a_graph_and_a_fault_outlast_new_shapes),
      cmocka_unit_test(a_graph_of_its_own_serves_until_an_update),
      cmocka_unit_test(host_arrays_swap_on_either_device),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
