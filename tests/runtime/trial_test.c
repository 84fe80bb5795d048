// hier_check(), hier_bench() and hier_tune(), as a program that links the library sees them.
#include <math.h>

#include "support.h"

enum { N = 96 };
static const char SAXPY[] = "kernel saxpy(X: f32[N], inout Y: f32[N]) { Y[i] += 2 * X[i] }";

typedef hier_status (*Trial)(hier_kernel *, const hier_arg *, size_t, const hier_trial_options *,
                             hier_report **);
static const Trial TRIALS[] = {hier_check, hier_bench, hier_tune};

typedef struct {
  hier_kernel *kernel;
  float x[N], y[N];
  int64_t shape[1];
  hier_arg args[2];
  hier_trial_options options;
} Fixture;

static int set_up(void **state) {
  Fixture *fixture = *state = test_calloc(1, sizeof *fixture);
  for (int i = 0; i < N; i++) fixture->x[i] = fixture->y[i] = (float)i;
  fixture->shape[0] = N;
  fixture->args[0] = hier_host_array("X", fixture->x, HIER_F32, 1, fixture->shape);
  fixture->args[1] = hier_host_array("Y", fixture->y, HIER_F32, 1, fixture->shape);
  fixture->options = hier_default_trial_options();
  fixture->options.seconds = 0.2;
  EXPECT_OK(hier_compile(SAXPY, NULL, &fixture->kernel));
  return 0;
}

static int tear_down(void **state) {
  hier_free(((Fixture *)*state)->kernel);
  test_free(*state);
  return 0;
}

static long live_things(void) {
  return heap_live_blocks() + (is_emulated() ? EMULATOR(live_objects)() : 0);
}

static void trials_change_no_array_and_leak_nothing(void **state) {
  Fixture *fixture = *state;
  long before = 0;
  for (int i = 0; i < COUNT_OF(TRIALS); i++) {
    hier_report *report = NULL;
    EXPECT_OK(TRIALS[i](fixture->kernel, fixture->args, 2, &fixture->options, &report));
    assert_true(hier_report_passed(report));
    assert_int_equal(hier_report_seconds(report) > 0, i > 0);
    assert_int_equal(strstr(hier_report_schedule(report), "schedule saxpy {") != NULL, i > 0);
    assert_memory_equal(fixture->y, fixture->x, sizeof fixture->y);
    hier_report_free(report);
    // The first use of the GPU keeps a few things for good.
    if (i == 0) before = live_things();
  }
  assert_int_equal(live_things(), before);
}

static void device_arrays_keep_their_strides(void **state) {
  Fixture *fixture = *state;
  float *memory = NULL;
  float result[N / 3];
  float after[N];
  EXPECT_OK(hier_device_alloc(sizeof fixture->x, (void **)&memory));
  EXPECT_OK(hier_copy_to_device(memory, fixture->x, sizeof fixture->x, NULL));
  hier_arg args[] = {
      with_strides(hier_device_array("X", memory + N - 1, HIER_F32, SHAPE(N / 3)), DIMS(-2)),
      hier_device_array("Y", memory + 1, HIER_F32, SHAPE(N / 3))};
  hier_arg wanted = hier_host_array("Y", result, HIER_F32, SHAPE(N / 3));
  fixture->options.results = &wanted;
  fixture->options.result_count = 1;
  hier_report *report = NULL;
  EXPECT_OK(hier_check(fixture->kernel, args, 2, &fixture->options, &report));
  assert_true(hier_report_passed(report));
  for (int i = 0; i < N / 3; i++) assert_true(result[i] == (float)(1 + i + 2 * (N - 1 - 2 * i)));
  EXPECT_OK(hier_copy_to_host(after, memory, sizeof after, NULL));
  assert_memory_equal(after, fixture->x, sizeof after);
  hier_report_free(report);
  hier_device_free(memory);
}

// By the time of compiling, the GPU has its copy and the interpreter has not yet read the original.
static int spoil_an_input(void *context, const char *activity, double fraction) {
  (void)fraction;
  if (strcmp(activity, "compiling") == 0) ((Fixture *)context)->x[70] = -1;
  return 1;
}

static void a_disagreement_is_reported(void **state) {
  Fixture *fixture = *state;
  fixture->options.progress = spoil_an_input;
  fixture->options.progress_context = fixture;
  for (int i = 0; i < 2; i++) {
    hier_report *report = NULL;
    fixture->x[70] = 70;
    EXPECT_OK(TRIALS[i](fixture->kernel, fixture->args, 2, &fixture->options, &report));
    assert_false(hier_report_passed(report) || hier_report_inconclusive(report));
    assert_non_null(strstr(hier_report_text(report), "Y[70] = 210.0; the interpreter has 68.0"));
    hier_report_free(report);
  }
}

static void only_a_check_is_held_up_by_nans(void **state) {
  Fixture *fixture = *state;
  for (int i = 0; i < N; i++) fixture->x[i] = NAN;
  for (int i = 0; i < COUNT_OF(TRIALS); i++) {
    hier_report *report = NULL;
    EXPECT_OK(TRIALS[i](fixture->kernel, fixture->args, 2, &fixture->options, &report));
    assert_int_equal(hier_report_passed(report), i > 0);
    assert_int_equal(hier_report_inconclusive(report), i == 0);
    assert_non_null(strstr(hier_report_text(report), "inconclusive"));
    hier_report_free(report);
  }
}

static int stop(void *context, const char *activity, double fraction) {
  (void)context, (void)activity, (void)fraction;
  return 0;
}

static void only_a_search_survives_being_stopped(void **state) {
  Fixture *fixture = *state;
  fixture->options.progress = stop;
  fixture->options.seconds = 1e6;
  hier_report *report = NULL;
  EXPECT_ERROR(hier_check(fixture->kernel, fixture->args, 2, &fixture->options, &report),
               HIER_ERROR_STOPPED, "stopped");
  EXPECT_ERROR(hier_bench(fixture->kernel, fixture->args, 2, &fixture->options, &report),
               HIER_ERROR_STOPPED, "stopped");
  assert_null(report);
  EXPECT_OK(hier_tune(fixture->kernel, fixture->args, 2, &fixture->options, &report));
  assert_non_null(strstr(hier_report_text(report), "agrees with the interpreter"));
  hier_report_free(report);
}

static void wrong_calls_are_refused(void **state) {
  Fixture *fixture = *state;
  hier_report *report = NULL;
  EXPECT_ERROR(hier_bench(NULL, fixture->args, 2, NULL, &report), HIER_ERROR_USAGE, "null");
  EXPECT_ERROR(hier_tune(fixture->kernel, fixture->args, 1, NULL, &report), HIER_ERROR_USAGE,
               "'Y'");
  fixture->options.expected = fixture->args;
  fixture->options.expected_count = 1;
  EXPECT_ERROR(hier_check(fixture->kernel, fixture->args, 2, &fixture->options, &report),
               HIER_ERROR_USAGE, "'X'");
}

static void running_out_of_memory_is_survived(void **state) {
  Fixture *fixture = *state;
  hier_report *report = NULL;
  EXPECT_OK(hier_check(fixture->kernel, fixture->args, 2, NULL, &report));
  hier_report_free(report);
  long before = live_things();
  hier_status status = HIER_ERROR_MEMORY;
  for (long nth = 1; status != HIER_OK; nth++) {
    assert_int_equal(status, HIER_ERROR_MEMORY);
    heap_fail_allocation(nth);
    status = hier_check(fixture->kernel, fixture->args, 2, NULL, &report);
    heap_fail_allocation(0);
    hier_report_free(report);
    assert_int_equal(live_things(), before);
  }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(trials_change_no_array_and_leak_nothing),
      TEST(device_arrays_keep_their_strides),
      TEST(a_disagreement_is_reported),
      TEST(only_a_check_is_held_up_by_nans),
      TEST(only_a_search_survives_being_stopped),
      TEST(wrong_calls_are_refused),
      TEST(running_out_of_memory_is_survived),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
