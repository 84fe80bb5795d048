#include "plan/analysis/ragged.h"

#include "plan/choose/cost.h"

bool term_is_ragged_sum(const Term *term) {
  if (term->kind != TERM_REDUCE || term->monoid != MONOID_SUM || term->bound.count != 1)
    return false;
  Range range = term_range(term, 0);
  return range.start->has_read || range.end->has_read;
}

static bool reads_along(const Term *term, const Symbol *index) {
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (access_is_contiguous(reads.items[i], index)) return true;
  return false;
}

static bool shares_every_range(const TermList *reductions, const Symbol *index) {
  bool streams = false;
  for (int i = 0; i < reductions->count; i++) {
    const Term *sum = reductions->items[i];
    if (!term_is_large_reduction(sum)) continue;
    Range range = term_range(sum, 0);
    if (!term_is_ragged_sum(sum) || term_uses(range.start, index) || term_uses(range.end, index))
      return false;
    streams |= reads_along(sum, index);
  }
  return streams;
}

const Axis *ragged_row_axis(Plan *plan, const Task *task) {
  if (!task->effect->has_reduction || term_find(task->effect, TERM_EACH).count) return NULL;
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  for (int i = 0; i < task->axes.count; i++) {
    const Axis *axis = &task->axes.items[i];
    if (access_is_contiguous(task_store(task)->store.place, axis->symbol) &&
        shares_every_range(&reductions, axis->symbol) &&
        !class_at_most(&plan->class, axis->extent, MEASURED.limits.shortest_shared_row - 1))
      return axis;
  }
  return NULL;
}
