#include "plan/analysis/ragged.h"

#include "plan/choose/cost.h"

bool term_is_ragged_sum(const Term *term) {
  if (term->kind != TERM_REDUCE || monoid_finds_index(term->monoid) ||
      term->monoid == MONOID_PROD || term->bound.count != 1)
    return false;
  Range range = term_range(term, 0);
  return range.start->has_read || range.end->has_read;
}

bool range_is_ragged(Range range, const AxisList *axes) {
  bool differs = false;
  for (int i = 0; i < axes->count; i++) differs |= range_uses(range, axes->items[i].symbol);
  return differs && range_is_unbounded(range) && term_uses_only(range.start, axes) &&
         term_uses_only(range.end, axes);
}

// A row's own points would collide in an order that varies, where now they are added in turn.
static bool rounds_by_order(const Task *task, const Term *store) {
  bool has_own_places = false;
  for (int i = 0; i < task->axes.count; i++) {
    const Symbol *axis = task->axes.items[i].symbol;
    has_own_places |=
        term_uses(store->store.place, axis) && range_uses(term_range(task->effect, 0), axis);
  }
  return has_own_places && type_is_float(store->store.place->type) &&
         (store->store.monoid == MONOID_SUM || store->store.monoid == MONOID_PROD);
}

bool task_is_ragged_walk(const Task *task) {
  const Term *each = task->effect;
  if (!each || each->kind != TERM_EACH || !task->axes.count || term_has_large_reduction(each) ||
      each->has_sort || term_find(each, TERM_TICKET).count)
    return false;
  Range range = term_range(each, 0);
  const Term *store = task_store(task);
  if (!range.start->has_read && !range.end->has_read) return false;
  if (term_reads(each, task_target(task))) return false;
  return place_is_injective(store->store.place, &each->bound) ||
         (store->store.is_atomic && !rounds_by_order(task, store));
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
    if (!term_is_ragged_sum(sum) || range_uses(term_range(sum, 0), index)) return false;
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
