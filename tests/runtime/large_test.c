// Arrays of more than 2^32 elements, and life after a bad subscript. They need a real GPU's memory.
#include "support.h"

enum { ROW = 4096, TAIL = 8 };
static const int64_t ROWS = (INT64_C(1) << 20) + 3;
static const int64_t COUNT = ((INT64_C(1) << 20) + 3) * ROW;
// The array is all ones but for these, at its far end. A 32-bit offset would find ones instead.
static const uint8_t FAR_END[TAIL] = {2, 3, 5, 7, 11, 200, 17, 19};

static hier_status run(const char *source, const hier_arg *args, size_t count) {
  hier_kernel *kernel = NULL;
  EXPECT_OK(hier_compile(source, NULL, &kernel));
  hier_status status = hier_run(kernel, args, count, NULL);
  if (status == HIER_OK) status = hier_wait(kernel, NULL);
  hier_free(kernel);
  return status;
}

static uint8_t *large_array(void **state) {
  if (!*state) SKIP_BECAUSE("there is no real GPU with the memory for it");
  return *state;
}

#define FLAT(name, data) hier_device_array(name, data, HIER_U8, SHAPE(COUNT))
#define MATRIX(name, data) hier_device_array(name, data, HIER_U8, SHAPE(ROWS, ROW))

static void the_far_end_is_read(void **state) {
  uint8_t *x = large_array(state);
  uint8_t tail[TAIL];
  EXPECT_OK(run("kernel k(X: u8[N]) -> (Y: u8[8]) { Y[i] = X[N - 8 + i] }",
                ARGS(FLAT("X", x), hier_host_array("Y", tail, HIER_U8, SHAPE(TAIL)))));
  assert_memory_equal(tail, FAR_END, TAIL);
}

static void reductions_reach_the_far_end(void **state) {
  uint8_t *x = large_array(state);
  int64_t extra = -TAIL;
  for (int i = 0; i < TAIL; i++) extra += FAR_END[i];
  int64_t total = 0;
  int64_t peak = 0;
  EXPECT_OK(run("kernel k(X: u8[N]) -> (total: i64, peak: i64) { total = sum[i](X[i])  peak = "
                "argmax[i](X[i]) }",
                ARGS(FLAT("X", x), hier_host_array("total", &total, HIER_I64, 0, NULL),
                     hier_host_array("peak", &peak, HIER_I64, 0, NULL))));
  assert_int_equal(total, COUNT + extra);
  assert_int_equal(peak, COUNT - 3);

  int32_t *sums = test_calloc((size_t)ROWS, sizeof *sums);
  EXPECT_OK(run("kernel k(X: u8[R, C]) -> (Y: i32[R]) { Y[r] = sum[c](X[r, c]) }",
                ARGS(MATRIX("X", x), hier_host_array("Y", sums, HIER_I32, SHAPE(ROWS)))));
  for (int64_t r = 0; r < ROWS; r++) assert_int_equal(sums[r], ROW + (r == ROWS - 1 ? extra : 0));
  test_free(sums);
}

static void the_far_end_is_written(void **state) {
  uint8_t *x = large_array(state);
  uint8_t tail[TAIL];
  void *y = NULL;
  EXPECT_OK(hier_device_alloc((size_t)COUNT, &y));
  EXPECT_OK(run("kernel k(X: u8[N]) -> (Y: u8[N]) { Y[i] = X[i] + 1 }",
                ARGS(FLAT("X", x), FLAT("Y", y))));
  EXPECT_OK(hier_copy_to_host(tail, (uint8_t *)y + COUNT - TAIL, TAIL, NULL));
  for (int i = 0; i < TAIL; i++) assert_int_equal(tail[i], FAR_END[i] + 1);

  EXPECT_OK(run("kernel k(X: u8[R, C]) -> (Y: u8[C, R]) { Y[c, r] = X[r, c] }",
                ARGS(MATRIX("X", x), hier_device_array("Y", y, HIER_U8, SHAPE(ROW, ROWS)))));
  for (int i = 0; i < TAIL; i++)
    EXPECT_OK(hier_copy_to_host(&tail[i], (uint8_t *)y + (ROW - TAIL + i + 1) * ROWS - 1, 1, NULL));
  assert_memory_equal(tail, FAR_END, TAIL);
  hier_device_free(y);
}

static void a_bad_gather_names_its_line_and_the_next_kernel_runs(void **state) {
  uint8_t *x = large_array(state);
  const char *source = "kernel k(X: u8[N], At: i64[M]) -> (Y: u8[M]) {\n"
                       "  Y[i] = X[At[i]]\n"
                       "}";
  int64_t at[] = {COUNT - 1, COUNT, 0};
  uint8_t y[3];
  hier_arg args[] = {FLAT("X", x), hier_host_array("At", at, HIER_I64, SHAPE(3)),
                     hier_host_array("Y", y, HIER_U8, SHAPE(3))};
  hier_kernel *kernel = NULL;
  EXPECT_OK(hier_compile(source, NULL, &kernel));
  EXPECT_ERROR(hier_run(kernel, args, 3, NULL), HIER_ERROR_BOUNDS, "<source>:2:", "'X'");
  hier_free(kernel);
  at[1] = COUNT - 3;
  EXPECT_OK(run(source, args, 3));
  assert_memory_equal(y, ((uint8_t[]){19, 200, 1}), 3);
}

static int set_up(void **state) {
  hier_gpu_info gpu = {.struct_size = sizeof gpu};
  EXPECT_OK(hier_get_gpu_info(0, &gpu));
  if (is_emulated() || gpu.memory_bytes < 3 * COUNT) return 0;
  EXPECT_OK(hier_select_gpu(0));
  EXPECT_OK(hier_device_alloc((size_t)COUNT, state));
  EXPECT_CU(cuMemsetD8Async, (CUdeviceptr)*state, 1, (size_t)COUNT, NULL);
  EXPECT_OK(hier_copy_to_device((uint8_t *)*state + COUNT - TAIL, FAR_END, TAIL, NULL));
  return 0;
}

static int tear_down(void **state) {
  hier_device_free(*state);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_far_end_is_read),
      cmocka_unit_test(reductions_reach_the_far_end),
      cmocka_unit_test(the_far_end_is_written),
      cmocka_unit_test(a_bad_gather_names_its_line_and_the_next_kernel_runs),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
