// A launch list that is read back from its image must answer as the original does, after all that
// the original was made of has been freed.
#include "expect.h"

#include "api/pipeline.h"
#include "ir/launch_image.h"

static void note(Text *out, const Poly *poly, const Arguments *call) {
  text_printf(out, " %lld", poly ? (long long)poly_evaluate(poly, call) : 0);
}

static void note_address(Text *out, Address address, const Arguments *call) {
  text_printf(out, " %s", address.array ? address.array->name : "scratch");
  note(out, address.offset, call);
}

static void note_launch(Text *out, const Launch *launch, const Arguments *call) {
  text_printf(out, "\nlaunch %s %d %d", launch->name, launch->block[0], launch->shared_bytes);
  for (int axis = 0; axis < 3; axis++) note(out, launch->grid[axis], call);
  for (int i = 0; i < launch->arguments.count; i++) {
    const LaunchArgument *argument = &launch->arguments.items[i];
    if (argument->kind == ARGUMENT_POINTER) note_address(out, argument->pointer, call);
    if (argument->kind == ARGUMENT_INDEX) note(out, argument->index.value, call);
    if (argument->kind == ARGUMENT_DIVISOR) note(out, argument->divisor, call);
    if (argument->kind == ARGUMENT_SCALAR) text_printf(out, " scalar %s", argument->scalar->name);
    if (argument->kind != ARGUMENT_TENSOR_MAP) continue;
    text_add(out, " tensor map");
    note_address(out, argument->tensor_map->base, call);
    for (int axis = 0; axis < argument->tensor_map->rank; axis++) {
      note(out, argument->tensor_map->dims[axis], call);
      note(out, argument->tensor_map->strides[axis], call);
    }
  }
}

static void note_steps(Text *out, const StepList *steps, const Arguments *call) {
  for (int i = 0; i < steps->count; i++) {
    const Step *step = steps->items[i];
    switch (step->kind) {
    case STEP_LAUNCH: note_launch(out, &step->launch, call); break;
    case STEP_ZERO:
      text_add(out, "\nzero");
      note_address(out, step->zero.at, call);
      note(out, step->zero.bytes, call);
      break;
    case STEP_SET_CONSTANT:
      text_printf(out, "\nconstant %s", step->constant.name);
      note_address(out, step->constant.from, call);
      break;
    case STEP_LOOP:
      text_printf(out, "\nloop %s", step->loop.var->name);
      note(out, step->loop.start, call);
      note(out, step->loop.end, call);
      note_steps(out, &step->loop.body, call);
      break;
    }
  }
}

static const char *answers(Arena *arena, const LaunchList *list, const Arguments *call) {
  Text out = {.arena = arena};
  Overrun overrun = {0};
  const BoundsTest *test = launch_list_find_overrun(list, call, &overrun);
  if (test)
    text_printf(&out, "overrun %s %lld", test->access.array->name, (long long)overrun.subscript);
  for (int i = 0; i < list->fault_sites.count; i++)
    text_printf(&out, "\nfault on line %d", span_line(list->fault_sites.items[i].span));
  for (int i = 0; i < list->conditions.count; i++)
    note(&out, list->conditions.items[i].value, call);
  note(&out, list->scratch_bytes, call);
  note_steps(&out, &list->steps, call);
  return text_string(&out);
}

// `part` is something that the list must have, for the case to test what it is meant to; null if
// it must have no image.
static void round_trip(const char *source, const char *schedule, const char *part) {
  hier_options options = hier_default_options();
  options.schedule = schedule;
  hier_kernel *kernel = NULL;
  EXPECT_OK(hier_compile(source, &options, &kernel));
  Arena arena = {0}, planning = {0};
  Lowered lowered;
  PlanRequest request = pipeline_request(kernel, &kernel->units.items[0]);
  assert_true(target_for_sm(90, &request.target));
  request.arguments = planner_typical_arguments(&arena, request.program, NULL, 0);
  EXPECT_OK(pipeline_lower(kernel, &planning, &request, &lowered));

  Text image = {.arena = &arena};
  const LaunchList *list = &lowered.module->launches;
  assert_int_equal(launch_image_write(list, request.program, &image), part != NULL);
  const char *expected = answers(&arena, list, request.arguments);
  int together = launch_list_largest_cluster(list);
  arena_free(&planning);
  if (part) {
    assert_non_null(strstr(expected, part));
    list = launch_image_read(&arena, request.program, image.bytes, image.length);
    assert_true(launch_list_fits(list, request.arguments));
    assert_int_equal(launch_list_largest_cluster(list), together);
    assert_string_equal(answers(&arena, list, request.arguments), expected);
  }
  arena_free(&arena);
  hier_free(kernel);
}

static void every_kind_of_step_and_argument_comes_back(void **state) {
  (void)state;
  round_trip("kernel k(X: f32[N], a: f32 = 2) -> (Y: f32[N // 3]) { Y[i] = a * X[3 * i] }", NULL,
             "scalar a");
  round_trip("kernel k(X: f32[N]) -> (Y: f32[N]) { Y[i] = X[i + 1] }", NULL, "overrun X");
  round_trip("kernel k(P: i32[N]) -> (Y: i32[M]) {\n Y[P[i]] += 1 }", NULL, "fault on line 2");
  round_trip("kernel k(P: i32[N]) -> (Y: i32[M]) { Y[P[i]] = 1 }", NULL, "zero Y");
  round_trip("kernel k(X: f32[N], W: f32[2]) -> (Y: f32[N]) { Y[i] = X[i] * W[0] + W[1] }",
             "Y: constant(W)", "constant");
  round_trip("kernel k(inout A: f32[N]) { for t in 0..N { A[i] = A[(i + t) % N] + 1 } }", NULL,
             "loop t");
  round_trip("kernel k(inout A: f32[99]) { for t in 0..9 { A[i] = A[98 - i] + t } }",
             "A: spread(33)", "zero");
  round_trip("kernel k(A: bf16[M, K], B: bf16[K, N]) -> (C: bf16[M, N]) {\n"
             "  C[i, j] = sum[k](A[i, k] * B[k, j])\n"
             "}",
             "C: unit(wgmma)", "tensor map");
}

static void a_size_that_is_no_polynomial_has_no_image(void **state) {
  (void)state;
  round_trip("kernel k(X: f32[N]) -> (Y: f32[i64(sqrt(N))]) { Y[i] = X[i] }", NULL, NULL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_kind_of_step_and_argument_comes_back),
      cmocka_unit_test(a_size_that_is_no_polynomial_has_no_image),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
