// Integer sums accumulate in 64 bits, which takes a GPU two instructions for each of its own. A
// short sum of small values, such as a window of pixels, cannot leave 32.
#include "plan/passes.h"

static const Term *narrow_sum(const Term *term, void *context) {
  (void)context;
  if (term->kind != TERM_REDUCE || term->monoid != MONOID_SUM || term->type != TYPE_I64 ||
      term_is_large_reduction(term) ||
      term_magnitude(term->operands.items[0]) * SMALL_REDUCTION > INT32_MAX)
    return term;
  return term_named(term_cast(term_cast(term, TYPE_I32), TYPE_I64), term->name);
}

void narrow_sums(const TaskList *tasks) { tasks_rewrite_reductions(tasks, narrow_sum, NULL); }
