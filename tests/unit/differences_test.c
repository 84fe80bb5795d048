// The comparison of gradients with finite differences: it must pass right ones and fail wrong ones.
#include "api/trial/trial.h"
#include "expect.h"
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

static void expect_verdicts(const char *body, bool is_spoilt, const char *expected) {
  Arena arena = {0};
  const char *source = text_format(
      &arena, "kernel k(X: f32[N], inout W: f32[N], s: f32 = 2) -> (G: f32[N]) {\n%s\n}", body);
  hier_kernel *kernel = NULL;
  EXPECT_OK(hier_compile(source, NULL, &kernel));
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
  assert_string_equal(verdicts, expected);
  hier_report_free(report);
  hier_free(kernel);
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
      cmocka_unit_test(what_has_no_slope_does_not_fail),
      cmocka_unit_test(arguments_count_from_where_grad_takes_them),
      cmocka_unit_test(a_gradient_that_cannot_be_compared_does_not_pass),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
