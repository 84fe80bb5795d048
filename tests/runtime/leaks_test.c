// Long lives. The heap is counted block by block, and so are the emulated driver's objects.
#include "support.h"

static long live_things(void) {
  return heap_live_blocks() + (is_emulated() ? EMULATOR(live_objects)() : 0);
}

// Blocks of one thread keep the emulated device quick.
static hier_kernel *compile_small_gather(void) {
  hier_options options = hier_default_options();
  options.schedule = "Twice: materialize block(i=1) thread(i=1)  Y: block(i=1) thread(i=1)";
  hier_kernel *kernel = NULL;
  EXPECT_OK(hier_compile(GATHER, &options, &kernel));
  return kernel;
}

static void a_million_runs_leak_nothing(void **state) {
  Problem *problem = *state;
  hier_kernel *kernel = compile_small_gather();
  hier_call *call = NULL;
  EXPECT_OK(hier_prepare(kernel, problem->args, 3, &call));
  EXPECT_OK(hier_run(kernel, problem->args, 3, NULL));
  // A call's third run makes the graph that it then keeps.
  for (int i = 0; i < 3; i++) EXPECT_OK(hier_call_run(call, NULL));
  EXPECT_OK(hier_wait(kernel, NULL));
  long before = live_things();
  for (int i = 0; i < 1000000; i++)
    EXPECT_OK(i % 2 ? hier_call_run(call, NULL) : hier_run(kernel, problem->args, 3, NULL));
  EXPECT_OK(hier_wait(kernel, NULL));
  assert_int_equal(live_things(), before);
  assert_true(problem_is_solved(problem, NULL));
  hier_call_free(call);
  hier_free(kernel);
}

static void ten_thousand_kernels_leak_nothing(void **state) {
  Problem *problem = *state;
  long before = live_things();
  for (int i = 0; i < 10000; i++) {
    hier_kernel *kernel = compile_small_gather();
    hier_call *call = NULL;
    EXPECT_OK(hier_prepare(kernel, problem->args, 3, &call));
    EXPECT_OK(i % 2 ? hier_call_run(call, NULL) : hier_run(kernel, problem->args, 3, NULL));
    hier_call_free(call);
    hier_free(kernel);
  }
  assert_int_equal(live_things(), before);
}

static int set_up(void **state) {
  static Problem problem;
  *state = &problem;
  EXPECT_OK(problem_create(&problem, 1));
  EXPECT_OK(problem_fill(&problem, 1, NULL));
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_million_runs_leak_nothing),
      cmocka_unit_test(ten_thousand_kernels_leak_nothing),
  };
  return cmocka_run_group_tests(tests, set_up, NULL);
}
