// The comparison of gradients with finite differences: it must pass right ones and fail wrong ones.
#include "api/trial/trial.h"
#include "expect.h"
#include "frontend/syntax.h"
#include "ir/expr.h"

enum { N = 6 };

// One for each argument: R is right, W wrong, I inconclusive, and - never taken.
static char verdicts[8];

static hier_status compare(Trial *trial) {
  SlopeList slopes = {0};
  TRY(differences_compare(trial, HIER_DEVICE_CPU, &slopes));
  memset(verdicts, 0, sizeof verdicts);
  for (int i = 0; i < slopes.count; i++) verdicts[i] = "-RRIW"[slopes.items[i].verdict];
  return HIER_OK;
}

// Only the derivative of `x ** 3` has a float 3.
static bool spoil(const Expr *expr, void *unused) {
  (void)unused;
  if (expr->kind == EXPR_CONSTANT && expr->type == TYPE_F32 && expr->constant.f == 3)
    ((Expr *)expr)->constant.f = 3.01F;
  return false;
}

// Returns false if the body does not compile.
static bool find_verdicts(const char *body, bool is_spoilt) {
  Arena arena = {0};
  const char *source = text_format(
      &arena, "kernel k(X: f32[N], inout W: f32[N], s: f32 = 2) -> (G: f32[N]) {\n%s\n}", body);
  hier_kernel *kernel = NULL;
  hier_status status = hier_compile(source, NULL, &kernel);
  arena_free(&arena);
  if (status != HIER_OK) return false;
  const StatementList *statements = &kernel->units.items[0].program->body;
  for (int i = 0; is_spoilt && i < statements->count; i++)
    statement_find(statements->items[i], spoil, NULL);
  float x[N] = {0, 0, 1.5F, 1.5F, -2, 0.25F}, w[N] = {1, 2, 3, 4, 5, 6}, g[N];
  hier_report *report = NULL;
  EXPECT_OK(trial_conduct(kernel,
                          ARGS(hier_host_array("X", x, HIER_F32, SHAPE(N)),
                               hier_host_array("W", w, HIER_F32, SHAPE(N)),
                               hier_host_array("G", g, HIER_F32, SHAPE(N))),
                          NULL, compare, &report));
  hier_report_free(report);
  hier_free(kernel);
  return true;
}

static void expect_verdicts(const char *body, bool is_spoilt, const char *expected) {
  assert_true(find_verdicts(body, is_spoilt));
  assert_string_equal(verdicts, expected);
}

// Of the ways to use the name, at least one must be valid, and each valid one have the right
// slopes.
static void expect_derivative(Arena *arena, const char *name, const char *const *uses) {
  int valid = 0;
  for (; *uses; uses++) {
    const char *at = strchr(*uses, '@');
    const char *body = text_format(arena,
                                   "A[i] = W[i] / 7; B[i] = X[i] + 2.3; C[i] = W[i] / 3\n"
                                   "Y[i] = f32(%.*s%s%s) + 0 * A[i]\n"
                                   "G, dB, dC = grad(sum[i](Y[i] * W[i]), A, B, C)",
                                   (int)(at - *uses), *uses, name, at + 1);
    if (!find_verdicts(body, false)) {
      assert_null(strstr(hier_error_message(), "derivative"));
      continue;
    }
    valid++;
    if (!text_equal(verdicts, "RRR")) fail_msg("%s gives %s", body, verdicts);
  }
  if (!valid) fail_msg("there is no use of '%s' here", name);
}

static void every_operation_has_its_derivative(void **state) {
  (void)state;
  Arena arena = {0};
  NameList functions = {0}, reductions = {0};
  builtin_names(&arena, &functions);
  reduction_names(&arena, &reductions);
  for (int op = 0; op < OP_SELECT; op++)
    if (op != OP_FMIN) // Only the planner makes it.
      expect_derivative(&arena, op_info((Op)op)->name,
                        STRINGS("B[i] @ A[i]", "A[i] @ 3", "@(A[i] > 0)", "@i32(B[i])", "@A[i]",
                                "i32(B[i]) @ 1", "(A[i] > 0.5) @ (B[i] > 0)"));
  for (int i = 0; i < functions.count; i++)
    expect_derivative(&arena, functions.items[i],
                      STRINGS("@(A[i])", "@(B[i], A[i])", "@(A[i], C[i])", "@(B[i], A[i], C[i])",
                              "@(i32(A[i] + 1))", "@(1, i + 1)", "@(i32, A[i])", "@(1, i, 0, 0)"));
  for (int i = 0; i < reductions.count; i++)
    expect_derivative(&arena, reductions.items[i],
                      STRINGS("@[k](A[k] * B[k])", "@[i](A[i] * B[i])", "@[k](A[k] * B[k])[i]"));
  arena_free(&arena);
}

static void a_wrong_derivative_fails_for_its_own_argument(void **state) {
  (void)state;
  const char *body = "G, dW, ds = grad(sum[i](X[i] ** 3 + s * sin(W[i])), X, W, s)";
  expect_verdicts(body, false, "RRR");
  expect_verdicts(body, true, "WRR");
  const char *loop = "for t in 0..5 { D = grad(sum[i](W[i] ** 3), W); W[i] -= 0.01 * D[i] }";
  expect_verdicts(loop, false, "R");
  expect_verdicts(loop, true, "W");
}

static void what_has_no_slope_does_not_fail(void **state) {
  (void)state;
  expect_verdicts("G = grad(max[i](X[i]) + sum[i](relu(X[i]) + abs(X[i])), X)", false, "R");
  expect_verdicts("G = grad(sum[i]((a = X[i] * s; a * stop(a) + floor(a))), X)", false, "R");
  expect_verdicts("G = grad(sum[i](bf16(X[i] * W[i]) ** 2), X)", false, "R");
  expect_verdicts("G = grad(sum[i](W[i]), X)", false, "R");
}

static void arguments_count_from_where_grad_takes_them(void **state) {
  (void)state;
  expect_verdicts("T[i] = X[i] * s; T[i] *= W[i]; G, D = grad(sum[i](T[i] ** 2), T, X)", false,
                  "RR");
  expect_verdicts("W += grad(sum[i](exp(X[i])), X)", false, "R");
  expect_verdicts("D = grad(sum[i](X[i] ** 4), X); G = grad(sum[i](sin(D[i])), X)", false, "RR");
}

static void a_gradient_that_cannot_be_compared_does_not_pass(void **state) {
  (void)state;
  expect_verdicts("G = grad(sum[i](log(X[i])), X)", false, "I");
  expect_verdicts("for t in 9..N { G = grad(sum[i](X[i]), X) }", false, "-");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_wrong_derivative_fails_for_its_own_argument),
      cmocka_unit_test(every_operation_has_its_derivative),
      cmocka_unit_test(what_has_no_slope_does_not_fail),
      cmocka_unit_test(arguments_count_from_where_grad_takes_them),
      cmocka_unit_test(a_gradient_that_cannot_be_compared_does_not_pass),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
