// hierrt.h as far as it needs no GPU: options, introspection, binding, and solving sizes.
#include "expect.h"

#define F32(name, data, ...) hier_host_array(name, data, HIER_F32, SHAPE(__VA_ARGS__))

static const char *const SCALE =
    "kernel scale(X: f32[M, N], W: f32[N], alpha: f32 = 2) -> (Y: f32[M, N]) {\n"
    "  Y[i, j] = alpha * X[i, j] * W[j]\n"
    "}\n";

// The kernel under test. Each compilation frees the last.
static hier_kernel *kernel;

static hier_status compile_with(const char *source, hier_options options) {
  hier_free(kernel);
  options.struct_size = sizeof options;
  options.device = HIER_DEVICE_CPU;
  return hier_compile(source, &options, &kernel);
}

static void compile(const char *source) { EXPECT_OK(compile_with(source, (hier_options){0})); }

static int64_t size_from(const hier_arg *args, size_t count, const char *name) {
  int64_t value = -1;
  EXPECT_OK(hier_size(kernel, args, count, name, &value));
  return value;
}

static hier_status solve(const hier_arg *args, size_t count) {
  return hier_shape(kernel, args, count, "Y", NULL, (int64_t[HIER_MAX_RANK]){0});
}

static void arguments_go_by_name_with_any_strides(void **state) {
  (void)state;
  float x[6] = {1, 2, 3, 4, 5, 6}, w[3] = {1, 10, 100}, y[6];
  compile(SCALE);
  EXPECT_OK(hier_run(kernel, ARGS(F32("Y", y, 2, 3), F32("W", w, 3), F32("X", x, 2, 3)), NULL));
  assert_memory_equal(y, ((float[]){2, 40, 600, 8, 100, 1200}), sizeof y);

  hier_call *call = NULL;
  EXPECT_OK(hier_prepare(kernel,
                         ARGS(with_strides(F32("X", x, 2, 3), DIMS(1, 2)),
                              with_strides(F32("W", w + 2, 3), DIMS(-1)), F32("Y", y, 2, 3),
                              hier_int("alpha", 1)),
                         &call));
  x[0] = 7;
  EXPECT_OK(hier_call_run(call, NULL));
  EXPECT_OK(hier_call_wait(call, NULL));
  EXPECT_OK(hier_wait(kernel, NULL));
  hier_call_free(call);
  assert_memory_equal(y, ((float[]){700, 30, 5, 200, 40, 6}), sizeof y);
}

static void sizes_are_solved_in_any_order(void **state) {
  (void)state;
  compile("fn twice(n) = n + n\n"
          "kernel k(A: f32[G * C + 1], B: f32[twice(G), 9 - P], step: i32 = 2)\n"
          "    -> (Y: f32[(C + P) // step, Free]) { Y[i, j] = 0 }");
  hier_arg a = F32("A", NULL, 22), b = hier_host_array("B", NULL, HIER_F32, SHAPE(6, 4));
  assert_int_equal(size_from(ARGS(a, b), "C"), 7);
  assert_int_equal(size_from(ARGS(b, a), "P"), 5);
  assert_int_equal(size_from(ARGS(a, hier_int("C", 3)), "G"), 7);

  int rank = 0;
  int64_t shape[HIER_MAX_RANK];
  EXPECT_OK(hier_shape(kernel, ARGS(a, b, hier_int("Free", 0)), "Y", &rank, shape));
  assert_int_equal(rank, 2);
  assert_memory_equal(shape, DIMS(6, 0), 2 * sizeof *shape);
  EXPECT_ERROR(solve(ARGS(a, b)), HIER_ERROR_OPEN_SIZE, "'Free'");
  EXPECT_ERROR(solve(ARGS(a)), HIER_ERROR_OPEN_SIZE, "'C'");
  EXPECT_ERROR(solve(ARGS(F32("A", NULL, 1), F32("B", NULL, 0, 4))), HIER_ERROR_OPEN_SIZE, "'C'");
}

static void defaults_may_use_sizes(void **state) {
  (void)state;
  float x[4] = {2, 4, 6, 8}, y[4];
  compile("kernel k(X: f32[N], scale: f32 = 1 / sqrt(N)) -> (Y: f32[N]) { Y[i] = scale * X[i] }");
  EXPECT_OK(hier_run(kernel, ARGS(F32("X", x, 4), F32("Y", y, 4)), NULL));
  assert_memory_equal(y, ((float[]){1, 2, 3, 4}), sizeof y);
}

static void wrong_shapes_name_the_size_and_the_arrays(void **state) {
  (void)state;
  const hier_status wrong = HIER_ERROR_ARGUMENTS;
  compile(SCALE);
  EXPECT_ERROR(solve(ARGS(F32("X", NULL, 5, 37), F32("W", NULL, 29))), wrong, "'W'", "[29]",
               "N = 37", "'X'");
  EXPECT_ERROR(solve(ARGS(F32("X", NULL, 5))), wrong, "'X'", "f32[M, N]", "rank 1");
  EXPECT_ERROR(solve(ARGS(F32("W", NULL, -1))), wrong, "'W'", "negative");
  EXPECT_ERROR(solve(ARGS(hier_host_array("W", NULL, HIER_F64, SHAPE(1)))), wrong, "'W'", "f64");
  EXPECT_ERROR(solve(ARGS(F32("X", NULL, INT64_MAX, 2))), wrong, "'X'", "more memory");
  EXPECT_OK(compile_with(SCALE, (hier_options){.definitions = STRINGS("N=53")}));
  EXPECT_ERROR(solve(ARGS(F32("W", NULL, 37))), wrong, "N = 53", "[37]");
  EXPECT_ERROR(solve(ARGS(hier_int("N", 37))), wrong, "'N'", "53", "37");

  compile("kernel k(X: f32[2 * H + 4]) -> (Y: f32[H - 40]) { Y[i] = X[i] }");
  EXPECT_ERROR(solve(ARGS(F32("X", NULL, 37))), wrong, "'X'", "remainder", "'H'");
  EXPECT_ERROR(solve(ARGS(F32("X", NULL, 2))), wrong, "'X'", "negative", "'H'");
  EXPECT_ERROR(solve(ARGS(F32("X", NULL, 10))), wrong, "'Y'", "-37", "H = 3", "'X'");

  compile("kernel k(X: f32[N]) -> (Y: f32[N * N]) { T: f32[N - 2]  Y[i] = 1 }");
  EXPECT_ERROR(solve(ARGS(F32("X", NULL, 1))), wrong, "'T'", "negative");
  EXPECT_ERROR(solve(ARGS(F32("X", NULL, INT64_C(1) << 32))), wrong, "'Y'", "overflows");
}

static void scalars_must_fit_their_types(void **state) {
  (void)state;
  compile("kernel k(a: u8, b: u64, c: bool = true) -> (Y: u64[N]) { Y[i] = c ? a + b : 0 }");
  uint64_t y = 0;
  hier_arg out = hier_host_array("Y", &y, HIER_U64, SHAPE(1));
  EXPECT_OK(
      hier_run(kernel, ARGS(out, hier_int("a", 255), hier_uint("b", UINT64_MAX - 255)), NULL));
  assert_true(y == UINT64_MAX);
  EXPECT_ERROR(solve(ARGS(hier_int("a", 256))), HIER_ERROR_ARGUMENTS, "'a'", "u8", "256");
  EXPECT_ERROR(solve(ARGS(hier_int("b", -1))), HIER_ERROR_ARGUMENTS, "'b'", "-1");
  EXPECT_ERROR(solve(ARGS(hier_int("c", 2))), HIER_ERROR_ARGUMENTS, "'c'", "bool");
  EXPECT_ERROR(solve(ARGS(hier_float("a", 1.5))), HIER_ERROR_ARGUMENTS, "'a'", "1.5");
  EXPECT_ERROR(solve(ARGS(hier_int("N", -1))), HIER_ERROR_ARGUMENTS, "'N'", "size");
  EXPECT_ERROR(hier_run(kernel, ARGS(out, hier_int("a", 1)), NULL), HIER_ERROR_USAGE, "'b'");
}

static void wrong_calls_are_refused(void **state) {
  (void)state;
  float memory[32] = {0};
  hier_arg x = F32("X", memory, 2, 3), w = F32("W", memory + 6, 3), y = F32("Y", memory + 9, 2, 3);
  const hier_status usage = HIER_ERROR_USAGE;
  compile(SCALE);
  EXPECT_ERROR(hier_run(kernel, ARGS(x, w), NULL), usage, "output 'Y'");
  EXPECT_ERROR(hier_run(kernel, ARGS(x, w, y, w), NULL), usage, "'W'", "twice");
  EXPECT_ERROR(hier_run(kernel, ARGS(hier_int("alhpa", 1)), NULL), usage, "did you mean 'alpha'");
  EXPECT_ERROR(hier_run(kernel, ARGS(hier_int("X", 1)), NULL), usage, "'X' is an array");
  EXPECT_ERROR(hier_run(kernel, ARGS(F32("alpha", memory, 1)), NULL), usage, "'alpha' is a number");
  EXPECT_ERROR(hier_run(kernel, ARGS(x, F32("W", NULL, 3), y), NULL), usage, "'W'", "null");
  EXPECT_ERROR(hier_run(kernel, ARGS(hier_int(NULL, 1)), NULL), usage, "no name");
  EXPECT_ERROR(hier_run(kernel, ARGS({.name = "X"}), NULL), usage, "sizeof(hier_arg)");
  EXPECT_ERROR(hier_run(kernel, NULL, 3, NULL), usage, "null");
  EXPECT_ERROR(hier_run(NULL, ARGS(x, w, y), NULL), usage, "null");
  EXPECT_ERROR(hier_call_run(NULL, NULL), usage, "null");
  EXPECT_ERROR(hier_run(kernel, ARGS(x, F32("W", (char *)memory + 1, 3), y), NULL),
               HIER_ERROR_ARGUMENTS, "'W'", "aligned");
  w.kind = HIER_DEVICE_ARRAY;
  EXPECT_ERROR(hier_run(kernel, ARGS(x, w, y), NULL), usage, "'W'", "interpreter");
}

static void written_arrays_may_not_overlap(void **state) {
  (void)state;
  float memory[12] = {1, 2, 3, 0, 0, 0, 4, 5, 6};
  hier_arg x = with_strides(F32("X", memory, 2, 3), DIMS(6, 1)), w = F32("W", memory, 3);
  compile(SCALE);
  EXPECT_OK(
      hier_run(kernel, ARGS(x, w, with_strides(F32("Y", memory + 3, 2, 3), DIMS(6, 1))), NULL));
  assert_memory_equal(memory, ((float[]){1, 2, 3, 2, 8, 18, 4, 5, 6, 8, 20, 36}), sizeof memory);
  EXPECT_ERROR(hier_run(kernel, ARGS(x, w, F32("Y", memory + 3, 2, 3)), NULL), HIER_ERROR_ARGUMENTS,
               "'Y'", "overlaps 'X'", "inout");
  EXPECT_ERROR(
      hier_run(kernel, ARGS(x, w, with_strides(F32("Y", memory + 3, 2, 3), DIMS(0, 1))), NULL),
      HIER_ERROR_ARGUMENTS, "'Y'", "strides");
}

static void parameters_are_listed(void **state) {
  (void)state;
  EXPECT_OK(compile_with(SCALE, (hier_options){.definitions = STRINGS("N=8")}));
  const hier_parameter expected[] = {
      {0, "X", "f32[M, N]", HIER_INPUT, HIER_F32, 2, .has_value = 0},
      {0, "W", "f32[N]", HIER_INPUT, HIER_F32, 1, .has_value = 0},
      {0, "Y", "f32[M, N]", HIER_OUTPUT, HIER_F32, 2, .has_value = 0},
      {0, "alpha", "f32 = 2.0", HIER_SCALAR, HIER_F32, 0, .has_value = 1},
      {0, "M", "i64", HIER_SIZE, HIER_I64, 0, .has_value = 0},
      {0, "N", "i64 = 8", HIER_SIZE, HIER_I64, 0, .has_value = 1},
  };
  assert_int_equal(hier_parameter_count(kernel), COUNT_OF(expected));
  hier_parameter got = {.struct_size = sizeof got};
  for (int i = 0; i < COUNT_OF(expected); i++) {
    EXPECT_OK(hier_get_parameter(kernel, (size_t)i, &got));
    assert_string_equal(got.name, expected[i].name);
    assert_string_equal(got.declaration, expected[i].declaration);
    assert_true(got.role == expected[i].role && got.type == expected[i].type);
    assert_true(got.rank == expected[i].rank && got.has_value == expected[i].has_value);
  }
  EXPECT_ERROR(hier_get_parameter(kernel, 6, &got), HIER_ERROR_USAGE, "6 parameters");
  assert_string_equal(hier_type_name(HIER_BF16), "bf16");
  assert_int_equal(hier_type_bytes(HIER_U16), 2);
  assert_null(hier_type_name((hier_type)0));
}

static void one_of_several_kernels_must_be_chosen(void **state) {
  (void)state;
  const char *source = "kernel one() -> (Y: i32) { Y = 1 }  kernel two() -> (Y: i32) { Y = 2 }";
  int32_t y = 0;
  hier_arg out = hier_host_array("Y", &y, HIER_I32, 0, NULL);
  compile(source);
  assert_null(hier_name(kernel));
  assert_string_equal(hier_source_kernel(kernel, 1), "two");
  assert_null(hier_source_kernel(kernel, 2));
  EXPECT_ERROR(hier_run(kernel, &out, 1, NULL), HIER_ERROR_USAGE, "'one', 'two'");
  EXPECT_ERROR(compile_with(source, (hier_options){.kernel = "three"}), HIER_ERROR_USAGE,
               "'three'");
  assert_null(kernel);
  EXPECT_OK(compile_with(source, (hier_options){.kernel = "two"}));
  EXPECT_OK(hier_run(kernel, &out, 1, NULL));
  assert_int_equal(y, 2);
}

static void wrong_options_are_told_from_wrong_programs(void **state) {
  (void)state;
  const hier_status usage = HIER_ERROR_USAGE, program = HIER_ERROR_PROGRAM;
  EXPECT_ERROR(compile_with("kernel k(", (hier_options){.source_name = "a.hd"}), program,
               "a.hd:1:");
  EXPECT_ERROR(compile_with("kernel k(", (hier_options){.flags = HIER_COLOUR}), program, "\033[");
  EXPECT_ERROR(compile_with(SCALE, (hier_options){.source_length = 20}), program, "<source>:1:");
  EXPECT_ERROR(compile_with(SCALE, (hier_options){.schedule = "Y: block("}), program, "<schedule>");
  EXPECT_ERROR(compile_with(SCALE, (hier_options){.schedule = "Y: tyle(i=4)"}), program, "tyle");
  EXPECT_ERROR(compile_with(SCALE, (hier_options){.definitions = STRINGS("Q=1")}), usage, "Q");
  EXPECT_ERROR(compile_with(SCALE, (hier_options){.definitions = STRINGS("N")}), usage, "NAME=");
  EXPECT_ERROR(compile_with(SCALE, (hier_options){.assumptions = STRINGS("Q=1")}), usage, "'Q'");
  EXPECT_ERROR(compile_with(SCALE, (hier_options){.assumptions = STRINGS("N=1x")}), usage, "'1x'");
  EXPECT_ERROR(compile_with(SCALE, (hier_options){.arch = "sm_60"}), usage, "sm_60", "sm_75");
  EXPECT_ERROR(compile_with(SCALE, (hier_options){.flags = 64}), usage, "flag");
  EXPECT_ERROR(compile_with(NULL, (hier_options){0}), usage, "null");
  compile("kernel k(X: i32[N]) -> (Y: i32[N]) { Y[i] = X[i] ^ 2 }");
  assert_non_null(strstr(hier_warnings(kernel), "warning"));
}

static void planning_adds_to_the_warnings(void **state) {
  (void)state;
  const char *source = "kernel k(X: i32[N]) -> (Y: i32[N]) { Y[i] = X[i] ^ 2 }";
  assert_int_equal(compile_with(source, (hier_options){.schedule = "Y_sum: skeleton(map)"}),
                   HIER_OK);
  const char *first = hier_warnings(kernel);
  char *text = NULL;
  assert_int_equal(hier_emit(kernel, HIER_EMIT_SCHEDULE, NULL, 0, &text, NULL), HIER_OK);
  hier_text_free(text);
  assert_null(strstr(first, "Y_sum"));
  assert_memory_equal(hier_warnings(kernel), first, strlen(first));
  assert_non_null(strstr(hier_warnings(kernel), "makes no statement 'Y_sum'"));
}

static bool plans_multiply_adds(hier_options options, size_t struct_size) {
  static const char *const SIZES[] = {"N=4096", NULL};
  options.struct_size = struct_size;
  options.arch = "sm_90";
  options.definitions = SIZES;
  hier_free(kernel);
  EXPECT_OK(hier_compile(
      "kernel k(A: f32[N, N]) -> (C: f32[N, N]) { C[i, j] = sum[k](A[i, k] * A[k, j]) }", &options,
      &kernel));
  char *schedule = NULL;
  EXPECT_OK(hier_emit(kernel, HIER_EMIT_SCHEDULE, NULL, 0, &schedule, NULL));
  bool is_simt = strstr(schedule, "unit(simt)");
  hier_text_free(schedule);
  return is_simt;
}

static void zero_is_auto_unless_the_header_called_it_ieee(void **state) {
  (void)state;
  assert_false(plans_multiply_adds((hier_options){0}, sizeof(hier_options)));
  assert_true(plans_multiply_adds((hier_options){.fp32 = HIER_FP32_IEEE}, sizeof(hier_options)));
  assert_true(plans_multiply_adds((hier_options){0}, offsetof(hier_options, import_dir)));
}

static void structs_may_be_older_or_newer(void **state) {
  (void)state;
  hier_options older = {.struct_size = offsetof(hier_options, kernel), .kernel = "unseen"};
  hier_free(kernel);
  EXPECT_OK(hier_compile(SCALE, &older, &kernel));

  struct {
    hier_arg arg;
    int64_t added;
  } newer[] = {{hier_int("M", 4), 0}, {hier_int("N", 5), 0}};
  newer[0].arg.struct_size = newer[1].arg.struct_size = sizeof *newer;
  assert_int_equal(size_from(&newer[0].arg, 2, "N"), 5);
  newer[1].added = 1;
  EXPECT_ERROR(solve(&newer[0].arg, 2), HIER_ERROR_USAGE, "does not know");

  hier_parameter pointer_sized = {.struct_size = sizeof(void *)};
  EXPECT_ERROR(hier_get_parameter(kernel, 0, &pointer_sized), HIER_ERROR_USAGE, "struct_size");
  hier_parameter shorter = {.struct_size = offsetof(hier_parameter, role), .rank = -7};
  EXPECT_OK(hier_get_parameter(kernel, 0, &shorter));
  assert_string_equal(shorter.name, "X");
  assert_int_equal(shorter.rank, -7);
}

static void temporaries_become_outputs(void **state) {
  (void)state;
  const char *source = "kernel k(X: f32[N]) -> (Y: f32) {\n"
                       "  Square[i] = X[i] * X[i]\n"
                       "  Step[i in 0..N - 2] = Square[i + 2] - Square[i]\n"
                       "  for t in 0..2 { Inner[i] = Step[i] * t  Y += Inner[i] }\n"
                       "}";
  float x[4] = {1, 2, 3, 4}, y = 0, step[2];
  hier_arg out = hier_host_array("Y", &y, HIER_F32, 0, NULL);
  EXPECT_OK(compile_with(source, (hier_options){.temporaries = STRINGS("Step")}));
  EXPECT_OK(hier_run(kernel, ARGS(F32("X", x, 4), out, F32("Step", step, 2)), NULL));
  assert_true(step[0] == 8 && step[1] == 12 && y == 20);
  EXPECT_OK(hier_run(kernel, ARGS(F32("X", x, 1), out, F32("Step", NULL, 0)), NULL));
  const hier_status usage = HIER_ERROR_USAGE;
  EXPECT_ERROR(compile_with(source, (hier_options){.temporaries = STRINGS("Inner")}), usage,
               "loop");
  EXPECT_ERROR(compile_with(source, (hier_options){.temporaries = STRINGS("Stpe")}), usage,
               "'Step'");
}

static int stop_at_second_call(void *context, const char *activity, double fraction) {
  assert_string_equal(activity, "interpreting");
  assert_true(fraction > 0 && fraction < 1);
  return ++*(int *)context < 2;
}

static void progress_can_stop_the_interpreter(void **state) {
  (void)state;
  int calls = 0;
  int64_t y = 0;
  EXPECT_OK(
      compile_with("kernel k() -> (y: i64) { y = sum[i in 0..1000000000000](i % 7) }",
                   (hier_options){.progress = stop_at_second_call, .progress_context = &calls}));
  EXPECT_ERROR(hier_run(kernel, ARGS(hier_host_array("y", &y, HIER_I64, 0, NULL)), NULL),
               HIER_ERROR_STOPPED, "stopped");
  assert_int_equal(calls, 2);
}

static void a_long_message_is_kept_whole(void **state) {
  (void)state;
  char name[2000] = {0};
  memset(name, 'q', sizeof name - 1);
  compile(SCALE);
  EXPECT_ERROR(solve(ARGS(hier_int(name, 1))), HIER_ERROR_USAGE, name, "X, W, Y");
  EXPECT_ERROR(hier_call_wait(NULL, NULL), HIER_ERROR_USAGE, "hier_call_wait");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(arguments_go_by_name_with_any_strides),
      cmocka_unit_test(sizes_are_solved_in_any_order),
      cmocka_unit_test(defaults_may_use_sizes),
      cmocka_unit_test(wrong_shapes_name_the_size_and_the_arrays),
      cmocka_unit_test(scalars_must_fit_their_types),
      cmocka_unit_test(wrong_calls_are_refused),
      cmocka_unit_test(written_arrays_may_not_overlap),
      cmocka_unit_test(parameters_are_listed),
      cmocka_unit_test(one_of_several_kernels_must_be_chosen),
      cmocka_unit_test(wrong_options_are_told_from_wrong_programs),
      cmocka_unit_test(planning_adds_to_the_warnings),
      cmocka_unit_test(zero_is_auto_unless_the_header_called_it_ieee),
      cmocka_unit_test(structs_may_be_older_or_newer),
      cmocka_unit_test(temporaries_become_outputs),
      cmocka_unit_test(progress_can_stop_the_interpreter),
      cmocka_unit_test(a_long_message_is_kept_whole),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  hier_free(kernel);
  return failures;
}
