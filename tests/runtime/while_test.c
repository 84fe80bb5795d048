// A loop that ends early, in each way that it can be issued.
#include "support.h"

#include <stdlib.h>

// Y is X, doubled until its sum reaches a million.
static const char *const DOUBLING =
    "kernel doubling(X: i32[N], limit: i32) -> (Y: i32[N]) {\n"
    "  Y[i] = X[i]\n"
    "  for t in 0..limit while sum[i](Y[i]) < 1000000 { Y[i] = 2 * Y[i] }\n"
    "}";
enum { LENGTH = 1000, HUGE_LIMIT = 1000000000 };

typedef struct {
  hier_kernel *kernel;
  CUstream stream;
  void *x, *y;
  hier_arg args[3];
} Doubling;

static const int64_t shape[] = {LENGTH};

static Doubling doubling_create(int limit) {
  Doubling d = {0};
  EXPECT_OK(hier_select_gpu(0));
  hier_options on_host = hier_default_options();
  on_host.schedule = "Y@2: skeleton(map)";
  EXPECT_OK(hier_compile(DOUBLING, &on_host, &d.kernel));
  EXPECT_CU(cuStreamCreate, &d.stream, CU_STREAM_NON_BLOCKING);
  EXPECT_OK(hier_device_alloc(LENGTH * sizeof(int32_t), &d.x));
  EXPECT_OK(hier_device_alloc(LENGTH * sizeof(int32_t), &d.y));
  d.args[0] = hier_device_array("X", d.x, HIER_I32, 1, shape);
  d.args[1] = hier_device_array("Y", d.y, HIER_I32, 1, shape);
  d.args[2] = hier_int("limit", limit);
  return d;
}

static void doubling_free(Doubling *d) {
  hier_free(d->kernel);
  hier_device_free(d->x);
  hier_device_free(d->y);
  EXPECT_CU(cuStreamDestroy, d->stream);
  if (is_emulated()) assert_int_equal(EMULATOR(live_objects)(), 0);
}

static void fill(const Doubling *d, int32_t value) {
  int32_t x[LENGTH];
  for (int i = 0; i < LENGTH; i++) x[i] = value;
  EXPECT_OK(hier_copy_to_device(d->x, x, sizeof x, d->stream));
}

static void expect_result(const Doubling *d, int32_t value) {
  int32_t y[LENGTH];
  EXPECT_OK(hier_copy_to_host(y, d->y, sizeof y, d->stream));
  for (int i = 0; i < LENGTH; i++) assert_int_equal(y[i], value);
}

// X's value, and Y's after 10, 9 and no iterations.
static const int32_t CASES[][2] = {{1, 1024}, {3, 1536}, {1000, 1000}};

static void a_huge_limit_is_not_issued(void **state) {
  (void)state;
  Doubling d = doubling_create(HUGE_LIMIT);
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    fill(&d, CASES[i][0]);
    EXPECT_OK(hier_run(d.kernel, d.args, 3, d.stream));
    expect_result(&d, CASES[i][1]);
  }
  doubling_free(&d);
}

static void a_prepared_call_builds_one_graph_and_never_waits(void **state) {
  (void)state;
  Doubling d = doubling_create(HUGE_LIMIT);
  hier_call *call = NULL;
  EXPECT_OK(hier_prepare(d.kernel, d.args, 3, &call));
  long graphs = is_emulated() ? EMULATOR(call_count)("cuGraphInstantiateWithFlags") : 0;
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    fill(&d, CASES[i][0]);
    long waits = is_emulated() ? EMULATOR(call_count)("cuStreamSynchronize") : 0;
    EXPECT_OK(hier_call_run(call, d.stream));
    if (is_emulated()) assert_int_equal(EMULATOR(call_count)("cuStreamSynchronize"), waits);
    expect_result(&d, CASES[i][1]);
  }
  if (is_emulated())
    assert_int_equal(EMULATOR(call_count)("cuGraphInstantiateWithFlags"), graphs + 1);
  hier_call_free(call);
  doubling_free(&d);
}

static void a_captured_loop_follows_the_data_of_each_replay(void **state) {
  (void)state;
  Doubling d = doubling_create(HUGE_LIMIT);
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  EXPECT_CU(cuStreamBeginCapture, d.stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  for (int twice = 0; twice < 2; twice++) EXPECT_OK(hier_run(d.kernel, d.args, 3, d.stream));
  EXPECT_CU(cuStreamEndCapture, d.stream, &graph);
  EXPECT_CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  EXPECT_CU(cuGraphDestroy, graph);
  for (int i = 0; i < COUNT_OF(CASES); i++) {
    fill(&d, CASES[i][0]);
    EXPECT_CU(cuGraphLaunch, executable, d.stream);
    expect_result(&d, CASES[i][1]);
  }
  EXPECT_CU(cuGraphExecDestroy, executable);
  doubling_free(&d);
}

static void without_conditional_nodes_the_launches_left_over_do_nothing(void **state) {
  (void)state;
  setenv("HIER_EMULATOR_CONDITIONAL_NODES", "0", 1);
  Doubling d = doubling_create(30);
  long replays = is_emulated() ? EMULATOR(call_count)("cuGraphLaunch") : 0;
  fill(&d, 3);
  EXPECT_OK(hier_run(d.kernel, d.args, 3, d.stream));
  expect_result(&d, 1536);
  if (is_emulated()) assert_int_equal(EMULATOR(call_count)("cuGraphLaunch"), replays);
  doubling_free(&d);
  unsetenv("HIER_EMULATOR_CONDITIONAL_NODES");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_huge_limit_is_not_issued),
      cmocka_unit_test(a_prepared_call_builds_one_graph_and_never_waits),
      cmocka_unit_test(a_captured_loop_follows_the_data_of_each_replay),
      cmocka_unit_test(without_conditional_nodes_the_launches_left_over_do_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
