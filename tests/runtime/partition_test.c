// Streams that have only a part of a GPU, which cannot hold the clusters planned for the whole.
#include "support.h"

enum { ROWS = 2, COLUMNS = 65536, ELEMENTS = ROWS * COLUMNS };

// So few and so long rows are each held by a cluster of 8.
static const char *const CENTRE = "kernel centre(X: i32[R, C]) -> (Y: i32[R, C]) {\n"
                                  "  top[r] = max[c](X[r, c])\n"
                                  "  Y[r, c] = X[r, c] - top[r]\n"
                                  "}";
// The same, by blocks that read each other's last column.
static const char *const CENTRE_TWICE = "kernel centre(X: i32[R, C]) -> (Y: i32[R, C]) {\n"
                                        "  Y[r, c] = X[r, c]\n"
                                        "  for t in 0..2 { Y[r, c] = Y[r, c] - Y[r, C - 1] }\n"
                                        "}";
static const int64_t DIMENSIONS[] = {ROWS, COLUMNS};
static int32_t values[ELEMENTS];
static hier_arg args[2];
static CUstream small_stream;

static void create_emulated_stream(void) {
  CUcontext popped = NULL;
  EXPECT_CU(cuCtxPushCurrent, EMULATOR(partition)(2));
  EXPECT_CU(cuStreamCreate, &small_stream, CU_STREAM_NON_BLOCKING);
  EXPECT_CU(cuCtxPopCurrent, &popped);
}

static void create_green_stream(void) {
#if CUDA_VERSION >= 12050
  CUdevResource whole, part;
  CUdevResourceDesc description = NULL;
  CUgreenCtx green = NULL;
  unsigned parts = 1;
  if (!CU(cuGreenCtxStreamCreate)) return;
  EXPECT_CU(cuDeviceGetDevResource, 0, &whole, CU_DEV_RESOURCE_TYPE_SM);
  EXPECT_CU(cuDevSmResourceSplitByCount, &part, &parts, &whole, NULL,
            CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, 2);
  EXPECT_CU(cuDevResourceGenerateDesc, &description, &part, 1);
  EXPECT_CU(cuGreenCtxCreate, &green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  EXPECT_CU(cuGreenCtxStreamCreate, &small_stream, green, CU_STREAM_NON_BLOCKING, 0);
#endif
}

static int set_up(void **state) {
  (void)state;
  hier_gpu_info gpu = {.struct_size = sizeof gpu};
  EXPECT_OK(hier_select_gpu(0));
  EXPECT_OK(hier_get_gpu_info(0, &gpu));
  if (gpu.arch >= 90) (is_emulated() ? create_emulated_stream : create_green_stream)();
  for (int i = 0; i < COUNT_OF(args); i++) {
    args[i] = hier_device_array(i ? "Y" : "X", NULL, HIER_I32, 2, DIMENSIONS);
    EXPECT_OK(hier_device_alloc(sizeof values, &args[i].data));
  }
  return 0;
}

static hier_kernel *compile(const char *source, const char *schedule) {
  if (!small_stream) SKIP_BECAUSE("there is no real GPU with clusters and green contexts");
  hier_kernel *kernel = NULL;
  hier_options options = hier_default_options();
  options.schedule = schedule;
  EXPECT_OK(hier_compile(source, &options, &kernel));
  for (int i = 0; i < ELEMENTS; i++) values[i] = i;
  for (int i = 0; i < COUNT_OF(args); i++)
    EXPECT_OK(hier_copy_to_device(args[i].data, values, sizeof values, NULL));
  return kernel;
}

static void expect_centred(CUstream stream) {
  EXPECT_OK(hier_copy_to_host(values, args[1].data, sizeof values, stream));
  for (int i = 0; i < ELEMENTS; i++) assert_int_equal(values[i], i % COLUMNS - (COLUMNS - 1));
}

static uint64_t binaries_of(hier_kernel *kernel) {
  hier_statistics statistics = {.struct_size = sizeof statistics};
  EXPECT_OK(hier_get_statistics(kernel, &statistics));
  return statistics.compilations + statistics.cache_hits;
}

static void a_run_falls_back_to_smaller_clusters(void **state) {
  (void)state;
  hier_kernel *kernel = compile(CENTRE, NULL);
  EXPECT_OK(hier_run(kernel, args, 2, small_stream));
  expect_centred(small_stream);
  assert_true(binaries_of(kernel) > 1);
  hier_free(kernel);
}

static void a_prepared_call_falls_back_only_when_it_moves(void **state) {
  (void)state;
  hier_kernel *kernel = compile(CENTRE, NULL);
  hier_call *call = NULL;
  EXPECT_OK(hier_prepare(kernel, args, 2, &call));
  assert_int_equal(binaries_of(kernel), 1);
  CUstream streams[] = {small_stream, NULL};
  for (int i = 0; i < COUNT_OF(streams); i++) {
    EXPECT_OK(hier_call_run(call, streams[i]));
    expect_centred(streams[i]);
  }
  hier_call_free(call);
  hier_free(kernel);
}

static void a_check_falls_back_too(void **state) {
  (void)state;
  hier_kernel *kernel = compile(CENTRE, NULL);
  hier_report *report = NULL;
  CUcontext part = NULL;
  EXPECT_CU(cuStreamGetCtx, small_stream, &part);
  EXPECT_CU(cuCtxPushCurrent, part);
  EXPECT_OK(hier_check(kernel, args, 2, NULL, &report));
  EXPECT_CU(cuCtxPopCurrent, &part);
  assert_true(hier_report_passed(report) && binaries_of(kernel) > 1);
  hier_report_free(report);
  hier_free(kernel);
}

static void a_schedule_that_asks_for_more_is_refused(void **state) {
  (void)state;
  hier_kernel *kernel = compile(CENTRE, "Y: cluster(8)");
  hier_call *call = NULL;
  EXPECT_OK(hier_prepare(kernel, args, 2, &call));
  EXPECT_ERROR(hier_run(kernel, args, 2, small_stream), HIER_ERROR_PROGRAM, "part of the GPU");
  EXPECT_ERROR(hier_call_run(call, small_stream), HIER_ERROR_PROGRAM, "clusters of 8");
  EXPECT_OK(hier_call_run(call, NULL));
  expect_centred(NULL);
  hier_call_free(call);
  hier_free(kernel);
}

static void a_grid_barrier_needs_room_for_every_block(void **state) {
  (void)state;
  hier_kernel *kernel = compile(CENTRE_TWICE, "Y@2: spread(10) warps(16)");
  EXPECT_ERROR(hier_run(kernel, args, 2, small_stream), HIER_ERROR_PROGRAM, "part of the GPU");
  EXPECT_OK(hier_run(kernel, args, 2, NULL));
  expect_centred(NULL);
  hier_free(kernel);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_run_falls_back_to_smaller_clusters),
      cmocka_unit_test(a_prepared_call_falls_back_only_when_it_moves),
      cmocka_unit_test(a_check_falls_back_too),
      cmocka_unit_test(a_schedule_that_asks_for_more_is_refused),
      cmocka_unit_test(a_grid_barrier_needs_room_for_every_block),
  };
  return cmocka_run_group_tests(tests, set_up, NULL);
}
