// Takes the minus signs out of large sums, so that `Y -= A * B` and `sum[k](-A * B)` are the plain
// product that `Y += A * B` is, and tensor cores can take them.
//
// Rounding is symmetric and integers wrap alike, so only the sign of a sum that is zero can change,
// which the language leaves open.
#include "plan/analysis/factors.h"
#include "plan/passes.h"

static const Term *extract_sign(const Term *sum, void *plan) {
  if (!term_is_large_reduction(sum) || sum->monoid != MONOID_SUM) return sum;
  bool is_negative = false;
  const Term *body = term_without_sign(sum->operands.items[0], &is_negative);
  if (body == sum->operands.items[0]) return sum;
  plan_note_rewrite(plan, LIBERTY_REWORKING, "A minus sign is taken out of a sum over %s.",
                    sum->bound.items[0]->name);
  sum = term_reduce(MONOID_SUM, term_ranges(sum), body);
  return is_negative ? term_unary(OP_NEGATE, sum) : sum;
}

void extract_signs(Plan *plan, const TaskList *tasks) {
  if (plan_may(plan, LIBERTY_REWORKING)) tasks_rewrite_reductions(tasks, extract_sign, plan);
}
