// What programs that are already compiled rely on: each function's type, each constant's value and
// each member's place. A release adds to these, and changes none.
#include <stdbool.h>
#include <stdio.h>

#include "expect.h"

// NOLINTBEGIN(bugprone-macro-parentheses): these take types.
#define FUNCTION(Result, name, ...)                                                                \
  assert_true(_Generic(&name, Result(*)(__VA_ARGS__) : true, default : false))
#define MEMBER(Struct, name, offset) assert_int_equal(offsetof(Struct, name), offset)
#define ENDS_WITH(Struct, name)                                                                    \
  assert_int_equal(sizeof(Struct), offsetof(Struct, name) + sizeof(((Struct *)0)->name))
// NOLINTEND(bugprone-macro-parentheses)

// The constants count up from `first`.
#define NUMBERED(first, ...)                                                                       \
  for (size_t i = 0; i < sizeof(int[]){__VA_ARGS__} / sizeof(int); i++)                            \
  assert_int_equal(((int[]){__VA_ARGS__})[i], (first) + i)

#define ARGUMENTS const hier_arg *, size_t

static void functions_keep_their_types(void **state) {
  (void)state;
  FUNCTION(const char *, hier_version, void);
  FUNCTION(const char *, hier_error_message, void);
  FUNCTION(hier_status, hier_compile, const char *, const hier_options *, hier_kernel **);
  FUNCTION(void, hier_free, hier_kernel *);
  FUNCTION(hier_status, hier_free_status, void);
  FUNCTION(const char *, hier_warnings, const hier_kernel *);
  FUNCTION(const char *, hier_type_name, hier_type);
  FUNCTION(size_t, hier_type_bytes, hier_type);
  FUNCTION(const char *, hier_name, const hier_kernel *);
  FUNCTION(const char *, hier_source_kernel, const hier_kernel *, size_t);
  FUNCTION(const char *, hier_source_import, const hier_kernel *, size_t);
  FUNCTION(size_t, hier_parameter_count, const hier_kernel *);
  FUNCTION(hier_status, hier_get_parameter, const hier_kernel *, size_t, hier_parameter *);
  FUNCTION(hier_status, hier_shape, const hier_kernel *, ARGUMENTS, const char *, int *, int64_t *);
  FUNCTION(hier_status, hier_size, const hier_kernel *, ARGUMENTS, const char *, int64_t *);
  FUNCTION(hier_status, hier_run, hier_kernel *, ARGUMENTS, void *);
  FUNCTION(hier_status, hier_wait, hier_kernel *, void *);
  FUNCTION(hier_status, hier_finish, hier_kernel *);
  FUNCTION(hier_status, hier_prepare, hier_kernel *, ARGUMENTS, hier_call **);
  FUNCTION(hier_status, hier_call_run, hier_call *, void *);
  FUNCTION(hier_status, hier_call_wait, hier_call *, void *);
  FUNCTION(hier_status, hier_call_update, hier_call *, ARGUMENTS);
  FUNCTION(void, hier_call_free, hier_call *);
  FUNCTION(hier_status, hier_get_statistics, hier_kernel *, hier_statistics *);
  FUNCTION(hier_status, hier_differentiate, hier_kernel *, const hier_gradient_options *,
           hier_kernel **, hier_kernel **);
  FUNCTION(hier_status, hier_emit, hier_kernel *, hier_format, ARGUMENTS, char **, size_t *);
  FUNCTION(void, hier_text_free, char *);
  FUNCTION(hier_status, hier_check, hier_kernel *, ARGUMENTS, const hier_trial_options *,
           hier_report **);
  FUNCTION(hier_status, hier_bench, hier_kernel *, ARGUMENTS, const hier_trial_options *,
           hier_report **);
  FUNCTION(hier_status, hier_tune, hier_kernel *, ARGUMENTS, const hier_trial_options *,
           hier_report **);
  FUNCTION(int, hier_report_passed, const hier_report *);
  FUNCTION(int, hier_report_inconclusive, const hier_report *);
  FUNCTION(const char *, hier_report_text, const hier_report *);
  FUNCTION(const char *, hier_report_schedule, const hier_report *);
  FUNCTION(double, hier_report_seconds, const hier_report *);
  FUNCTION(void, hier_report_free, hier_report *);
  FUNCTION(hier_status, hier_gpu_ready, void);
  FUNCTION(hier_status, hier_gpu_count, int *);
  FUNCTION(hier_status, hier_get_gpu_info, int, hier_gpu_info *);
  FUNCTION(hier_status, hier_driver_version, int *, const char **);
  FUNCTION(hier_status, hier_nvrtc_version, int *, const char **);
  FUNCTION(hier_status, hier_select_gpu, int);
  FUNCTION(hier_status, hier_device_alloc, size_t, void **);
  FUNCTION(void, hier_device_free, void *);
  FUNCTION(hier_status, hier_copy_to_device, void *, const void *, size_t, void *);
  FUNCTION(hier_status, hier_copy_to_host, void *, const void *, size_t, void *);
  FUNCTION(int, *(hier_progress){0}, void *, const char *, double);
}

static void constants_keep_their_values(void **state) {
  (void)state;
  NUMBERED(0, HIER_OK, HIER_ERROR_PROGRAM, HIER_ERROR_USAGE, HIER_ERROR_ARGUMENTS,
           HIER_ERROR_OPEN_SIZE, HIER_ERROR_BOUNDS, HIER_ERROR_NO_GPU, HIER_ERROR_DEVICE,
           HIER_ERROR_MEMORY, HIER_ERROR_FORKED, HIER_ERROR_STOPPED);
  NUMBERED(0, HIER_DEVICE_GPU, HIER_DEVICE_CPU, HIER_DEVICE_AUTO);
  NUMBERED(0, HIER_FP32_AUTO, HIER_FP32_TF32, HIER_FP32_EMULATED, HIER_FP32_IEEE);
  NUMBERED(1, HIER_COLOUR, HIER_NO_DISK_CACHE);
  NUMBERED(1, HIER_BOOL, HIER_I8, HIER_U8, HIER_I16, HIER_U16, HIER_F16, HIER_BF16, HIER_I32,
           HIER_U32, HIER_I64, HIER_U64, HIER_F32, HIER_F64, HIER_F8E4M3, HIER_F8E5M2);
  NUMBERED(1, HIER_INPUT, HIER_INOUT, HIER_OUTPUT, HIER_SCALAR, HIER_SIZE);
  NUMBERED(1, HIER_HOST_ARRAY, HIER_DEVICE_ARRAY, HIER_INT, HIER_UINT, HIER_FLOAT);
  NUMBERED(1, HIER_EMIT_CUDA, HIER_EMIT_HEADER, HIER_EMIT_PTX, HIER_EMIT_CUBIN, HIER_EMIT_SCHEDULE,
           HIER_EMIT_IR, HIER_EXPLAIN_TEXT, HIER_EXPLAIN_JSON, HIER_EXPLAIN_HTML, HIER_EMIT_HD,
           HIER_EMIT_KERNEL);
  NUMBERED(0, HIER_REPORT_TEXT, HIER_REPORT_JSON, HIER_REPORT_HTML);
  assert_int_equal(HIER_MAX_RANK, 16);
}

// A struct may not end in padding, or a member added there would leave its size the same.
static void members_keep_their_places(void **state) {
  (void)state;
  MEMBER(hier_options, source_name, 8);
  MEMBER(hier_options, source_length, 16);
  MEMBER(hier_options, kernel, 24);
  MEMBER(hier_options, definitions, 32);
  MEMBER(hier_options, assumptions, 40);
  MEMBER(hier_options, schedule, 48);
  MEMBER(hier_options, schedule_name, 56);
  MEMBER(hier_options, arch, 64);
  MEMBER(hier_options, temporaries, 72);
  MEMBER(hier_options, cache_dir, 80);
  MEMBER(hier_options, progress, 88);
  MEMBER(hier_options, progress_context, 96);
  MEMBER(hier_options, device, 104);
  MEMBER(hier_options, fp32, 108);
  MEMBER(hier_options, flags, 112);
  MEMBER(hier_options, import_dir, 120);
  ENDS_WITH(hier_options, import_dir);
  MEMBER(hier_parameter, name, 8);
  MEMBER(hier_parameter, declaration, 16);
  MEMBER(hier_parameter, role, 24);
  MEMBER(hier_parameter, type, 28);
  MEMBER(hier_parameter, rank, 32);
  MEMBER(hier_parameter, has_value, 36);
  MEMBER(hier_parameter, gradient_of, 40);
  MEMBER(hier_parameter, is_saved, 48);
  MEMBER(hier_parameter, type_name, 56);
  ENDS_WITH(hier_parameter, type_name);
  MEMBER(hier_gradient_options, inputs, 8);
  MEMBER(hier_gradient_options, outputs, 16);
  MEMBER(hier_gradient_options, args, 24);
  MEMBER(hier_gradient_options, count, 32);
  MEMBER(hier_gradient_options, forward_schedule, 40);
  MEMBER(hier_gradient_options, backward_schedule, 48);
  ENDS_WITH(hier_gradient_options, backward_schedule);
  MEMBER(hier_arg, name, 8);
  MEMBER(hier_arg, kind, 16);
  MEMBER(hier_arg, type, 20);
  MEMBER(hier_arg, rank, 24);
  MEMBER(hier_arg, data, 32);
  MEMBER(hier_arg, shape, 40);
  MEMBER(hier_arg, strides, 48);
  MEMBER(hier_arg, value, 56);
  ENDS_WITH(hier_arg, value);
  MEMBER(hier_statistics, plans, 8);
  MEMBER(hier_statistics, compilations, 16);
  MEMBER(hier_statistics, cache_hits, 24);
  MEMBER(hier_statistics, kernels_compiled, 32);
  ENDS_WITH(hier_statistics, kernels_compiled);
  MEMBER(hier_trial_options, format, 8);
  MEMBER(hier_trial_options, seconds, 16);
  MEMBER(hier_trial_options, progress, 24);
  MEMBER(hier_trial_options, progress_context, 32);
  MEMBER(hier_trial_options, expected, 40);
  MEMBER(hier_trial_options, expected_count, 48);
  MEMBER(hier_trial_options, results, 56);
  MEMBER(hier_trial_options, result_count, 64);
  ENDS_WITH(hier_trial_options, result_count);
  MEMBER(hier_gpu_info, name, 8);
  MEMBER(hier_gpu_info, arch, 264);
  MEMBER(hier_gpu_info, multiprocessors, 268);
  MEMBER(hier_gpu_info, threads_per_multiprocessor, 272);
  MEMBER(hier_gpu_info, blocks_per_multiprocessor, 276);
  MEMBER(hier_gpu_info, registers_per_multiprocessor, 280);
  MEMBER(hier_gpu_info, threads_per_block, 284);
  MEMBER(hier_gpu_info, shared_bytes_per_multiprocessor, 288);
  MEMBER(hier_gpu_info, shared_bytes_per_block, 292);
  MEMBER(hier_gpu_info, memory_bytes, 296);
  MEMBER(hier_gpu_info, l2_bytes, 304);
  MEMBER(hier_gpu_info, bytes_per_second, 312);
  MEMBER(hier_gpu_info, f32_flops, 320);
  MEMBER(hier_gpu_info, f64_flops, 328);
  MEMBER(hier_gpu_info, tensor_16_flops, 336);
  ENDS_WITH(hier_gpu_info, tensor_16_flops);
}

static void the_two_spellings_of_the_version_agree(void **state) {
  (void)state;
  char version[32];
  (void)snprintf(version, sizeof version, "%d.%d.%d", HIER_VERSION_NUMBER / 1000000,
                 HIER_VERSION_NUMBER / 1000 % 1000, HIER_VERSION_NUMBER % 1000);
  assert_string_equal(hier_version(), version);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(functions_keep_their_types),
      cmocka_unit_test(constants_keep_their_values),
      cmocka_unit_test(members_keep_their_places),
      cmocka_unit_test(the_two_spellings_of_the_version_agree),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
