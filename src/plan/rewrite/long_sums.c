// Marks the sums that need compensating wherever one thread runs through all their terms.
#include "base/integer.h"
#include "plan/analysis/accuracy.h"
#include "plan/passes.h"

static int64_t highest(const Term *end) {
  if (!term_applies(end, OP_MIN)) return term_interval(end).high;
  return int_min(highest(end->operands.items[0]), highest(end->operands.items[1]));
}

// Null if nothing bounds it.
static const Poly *most_terms(Range range) {
  if (range.start->kind == TERM_INDEX && range.end->kind == TERM_INDEX)
    return poly_steady_bounds(poly_sub(range.end->index, range.start->index)).high;
  int64_t first = term_interval(range.start).low, end = highest(range.end);
  return first >= 0 && end >= first ? poly_int(range.symbol->poly->algebra, end - first) : NULL;
}

static const Term *mark(const Term *term, void *context) {
  Plan *plan = context;
  if (!term_is_large_reduction(term) || term->monoid != MONOID_SUM || term->type != TYPE_F32)
    return term;
  const Poly *terms = poly_int(plan->algebra, 1);
  for (int i = 0; i < term->bound.count && terms; i++) {
    const Poly *length = most_terms(term_range(term, i));
    terms = length ? poly_mul(terms, length) : NULL;
  }
  return sum_may_drift(plan, terms, TYPE_F32) ? term_with_method(term, METHOD_COMPENSATED) : term;
}

void mark_long_sums(Plan *plan, const TaskList *tasks) {
  tasks_rewrite_reductions(tasks, mark, plan);
}
