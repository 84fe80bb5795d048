// hier_differentiate(): what its kernels take and give, what they save, and how long they last.
#include "base/text.h"
#include "expect.h"

#define F32(name, data, ...) hier_host_array(name, data, HIER_F32, SHAPE(__VA_ARGS__))
#define ONE(name, data) hier_host_array(name, data, HIER_F32, 0, NULL)

static const char *const NORM =
    "kernel norm(X: f32[N], Unused: f32[N], Id: i32[N], gain: f32 = 2)\n"
    "    -> (Y: f32[N], Same: i32[N]) {\n"
    "  total = sum[i](X[i] ** 2)\n"
    "  Y[i] = gain * X[i] * rsqrt(total)\n"
    "  Same[i] = Id[i]\n"
    "}\n";
static const char *const LAYER = "kernel layer(X: bf16[T, E], W: bf16[F, E]) -> (Y: bf16[T, F]) {\n"
                                 "  H[t, f] = bf16(sum[e](X[t, e] * W[f, e]))\n"
                                 "  Y[t, f] = sin(H[t, f])\n"
                                 "}\n";

static hier_kernel *forward, *backward;

// The original is freed at once, as a caller may do.
static hier_status derive(const char *source, const char *schedule, hier_gradient_options wanted) {
  hier_free(forward);
  hier_free(backward);
  hier_options options = {sizeof options, .schedule = schedule, .device = HIER_DEVICE_CPU};
  hier_kernel *kernel = NULL;
  EXPECT_OK(hier_compile(source, &options, &kernel));
  wanted.struct_size = sizeof wanted;
  hier_status status = hier_differentiate(kernel, &wanted, &forward, &backward);
  hier_free(kernel);
  return status;
}

// As "dY(Y) X saved:total:f32 -> dX(X)".
static void expect_arrays(const hier_kernel *kernel, const char *expected) {
  Arena arena = {0};
  Text text = {.arena = &arena};
  hier_parameter each = {.struct_size = sizeof each};
  for (size_t i = 0, outputs = 0; i < hier_parameter_count(kernel); i++) {
    EXPECT_OK(hier_get_parameter(kernel, i, &each));
    if (each.role > HIER_OUTPUT) break;
    if (each.role == HIER_OUTPUT && outputs++ == 0) text_add(&text, " ->");
    text_printf(&text, " %s%s", each.is_saved ? "saved:" : "", each.name);
    if (each.is_saved) text_printf(&text, ":%s", hier_type_name(each.type));
    if (each.gradient_of) text_printf(&text, "(%s)", each.gradient_of);
  }
  assert_string_equal(text_string(&text) + 1, expected);
  arena_free(&arena);
}

static void the_backward_kernel_takes_what_the_forward_one_leaves(void **state) {
  (void)state;
  EXPECT_OK(derive(NORM, NULL, (hier_gradient_options){.inputs = STRINGS("X", "gain")}));
  expect_arrays(forward, "X Unused Id -> Y Same saved:total:f32");
  expect_arrays(backward, "dY(Y) X saved:total:f32 -> dX(X) dgain(gain)");
  float x[] = {3, 4}, y[2], total = 0, dy[] = {125, 0}, dx[2], dgain = 0;
  int32_t id[2] = {0}, same[2];
  EXPECT_OK(hier_run(forward,
                     ARGS(F32("X", x, 2), F32("Unused", x, 2), F32("Y", y, 2), ONE("total", &total),
                          hier_host_array("Id", id, HIER_I32, SHAPE(2)),
                          hier_host_array("Same", same, HIER_I32, SHAPE(2))),
                     NULL));
  EXPECT_OK(hier_run(backward,
                     ARGS(F32("dY", dy, 2), F32("X", x, 2), ONE("total", &total), F32("dX", dx, 2),
                          ONE("dgain", &dgain)),
                     NULL));
  assert_float_equal(y[1], 1.6, 1e-6);
  assert_float_equal(dx[0], 32, 1e-4);
  assert_float_equal(dx[1], -24, 1e-4);
  assert_float_equal(dgain, 75, 1e-4);
}

static void an_inout_array_is_an_input_and_an_output(void **state) {
  (void)state;
  EXPECT_OK(derive("kernel k(inout H: f32[N], dH: f32[N]) { H[i] = sin(H[i]) + dH[i] }", NULL,
                   (hier_gradient_options){0}));
  expect_arrays(forward, "H dH -> saved:H_old:f32");
  expect_arrays(backward, "dH_new(H) saved:H_old:f32 -> dH2(H) ddH(dH)");
}

static void expect_saved(int64_t rows, int64_t depth, const char *schedule, bool is_saved) {
  hier_arg sizes[] = {hier_int("T", rows), hier_int("F", 4096), hier_int("E", depth)};
  EXPECT_OK(derive(LAYER, schedule, (hier_gradient_options){.args = sizes, .count = rows ? 3 : 0}));
  expect_arrays(forward, is_saved ? "X W -> Y saved:H:bf16" : "X W -> Y");
}

static void a_product_is_saved_if_it_is_deep_and_known_to_fit(void **state) {
  (void)state;
  expect_saved(4096, 4096, NULL, true);
  expect_saved(4096, 64, NULL, false);
  expect_saved(1 << 24, 4096, NULL, false);
  expect_saved(0, 0, NULL, false);
  expect_saved(4096, 4096, "H: inline", false);
  expect_saved(4096, 64, "H: materialize", true);
}

static void a_map_between_two_products_is_saved(void **state) {
  (void)state;
  hier_arg sizes[] = {hier_int("N", 4096)};
  EXPECT_OK(derive("kernel k(X: bf16[N, N], W: bf16[N, N]) -> (Y: bf16[N, N]) {\n"
                   "  H[t, f] = bf16(gelu(bf16(sum[e](X[t, e] * W[f, e]))))\n"
                   "  Y[t, e] = sum[f](H[t, f] * W[f, e])\n"
                   "}",
                   NULL, (hier_gradient_options){.args = sizes, .count = 1}));
  expect_arrays(forward, "X W -> Y saved:H:bf16 saved:H_part:bf16");
}

static void attention_saves_no_scores(void **state) {
  (void)state;
  hier_arg sizes[] = {hier_int("L", 2048), hier_int("D", 256)};
  EXPECT_OK(derive("kernel k(Q: bf16[L, D], K: bf16[L, D], V: bf16[L, D]) -> (O: bf16[L, D]) {\n"
                   "  P[i, j] = softmax[j](sum[d](Q[i, d] * K[j, d]))\n"
                   "  O[i, d] = sum[j](P[i, j] * V[j, d])\n"
                   "}",
                   NULL, (hier_gradient_options){.args = sizes, .count = 2}));
  expect_arrays(backward, "dO(O) Q K V O saved:P_top:f32 saved:P_total:f32 -> dQ(Q) dK(K) dV(V)");
}

static hier_status derive_for(const char *const *inputs, const char *const *outputs) {
  return derive(NORM, NULL, (hier_gradient_options){.inputs = inputs, .outputs = outputs});
}

static void wrong_requests_are_refused(void **state) {
  (void)state;
  EXPECT_ERROR(derive_for(STRINGS("Y"), NULL), HIER_ERROR_USAGE, "no input 'Y'");
  EXPECT_ERROR(derive_for(NULL, STRINGS("gain")), HIER_ERROR_USAGE, "no output 'gain'");
  EXPECT_ERROR(derive_for(STRINGS("Id"), NULL), HIER_ERROR_USAGE, "only floats");
  EXPECT_ERROR(derive_for(STRINGS("X", "X"), NULL), HIER_ERROR_USAGE, "twice");
  EXPECT_ERROR(derive_for(NULL, STRINGS(NULL)), HIER_ERROR_USAGE, "none is named");
  EXPECT_ERROR(derive(NORM, NULL, (hier_gradient_options){.backward_schedule = "Q: inline"}),
               HIER_ERROR_PROGRAM, "'Q'");
  assert_true(!forward && !backward);
  EXPECT_ERROR(derive("kernel k(X: f32[N], At: i32[N]) -> (Y: f32[N]) { Y[At[i]] = X[i] }", NULL,
                      (hier_gradient_options){0}),
               HIER_ERROR_PROGRAM, "has no derivative", "backward kernel needs one");
  EXPECT_ERROR(hier_differentiate(NULL, NULL, NULL, NULL), HIER_ERROR_USAGE, "null");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_backward_kernel_takes_what_the_forward_one_leaves),
      cmocka_unit_test(an_inout_array_is_an_input_and_an_output),
      cmocka_unit_test(a_product_is_saved_if_it_is_deep_and_known_to_fit),
      cmocka_unit_test(a_map_between_two_products_is_saved),
      cmocka_unit_test(attention_saves_no_scores),
      cmocka_unit_test(wrong_requests_are_refused),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  hier_free(forward);
  hier_free(backward);
  return failures;
}
