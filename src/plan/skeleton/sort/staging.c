// Stores a sort's keys first, each row in order. Several methods pass along a row more than once,
// which is dear if its keys lie across the rows in memory, or take long to compute:
//
//   Y[c] = sort[j](X[j, c])[k]      keys[c, j] = X[j, c]
//                                   Y[c]       = sort[j](keys[c, j])[k]
#include "plan/skeleton/sort/sort.h"

bool sort_can_stage(const SortRows *rows, const AxisList *axes) {
  bool sorts_all = rows->length->kind == TERM_INDEX && rows->length->index == rows->longest &&
                   rows->rows == rows->row.extent && rows->rows == rows->most_rows;
  return sorts_all && axes->count < MAX_RANK && !rows->key->has_sort &&
         (rows->is_crosswise || term_cost(rows->key) > MEASURED.sort.cheap_key);
}

static Type storage_type(const Term *key) {
  static const Type NARROW[] = {TYPE_U8, TYPE_I8, TYPE_U16, TYPE_I16, TYPE_I32};
  if (!type_is_integer(key->type)) return key_format(key).type;
  Interval interval = term_tight_interval(key);
  for (int i = 0; i < COUNT_OF(NARROW); i++)
    if (interval.low >= type_lowest(NARROW[i]).i && interval.high <= type_highest(NARROW[i]).i)
      return NARROW[i];
  return key->type;
}

static const Term *read_staged(const Term *effect, const Term *place) {
  const Symbol *column = poly_as_symbol(place->read.subscripts[place->read.tensor->rank - 1]);
  TermList sorts = term_outer_sorts(effect);
  for (int i = 0; i < sorts.count; i++) {
    const Term *sort = sorts.items[i];
    Range row = term_range(sort, 0);
    const Term *key = term_replace_symbol(place, column, row.symbol->poly);
    effect = term_replace(
        effect, sort,
        term_sort(sort->monoid, row, term_cast(key, sort_key(sort)->type), sort_rank(sort)));
  }
  return effect;
}

void sort_stage_keys(Offer *offer, Group *group, const AxisList *rows) {
  Plan *plan = offer->plan;
  const Task *seed = group->tasks.items[0];
  const Term *sort = term_outer_sorts(seed->effect).items[0], *key = sort_key(sort);
  AxisList axes = *rows;
  LIST_DETACH(&axes);
  LIST_PUSH(plan->arena, &axes, (Axis){sort->bound.items[0], sort_length(sort)->index});
  const Term *place = group_add_buffer(plan, group, "keys", storage_type(key), &axes);
  Task *copy = NEW(plan->arena, Task);
  *copy = (Task){place->read.tensor->name,
                 1,
                 seed->span,
                 .is_generated = true,
                 .axes = axes,
                 .effect = term_store(place, term_cast(key, place->type)),
                 .precision = seed->precision};
  LIST_PUSH(plan->arena, &group->before, offer_plan_helper(offer, (TaskList){&copy, 1, 0}));
  TaskList tasks = {0};
  for (int i = 0; i < group->tasks.count; i++) {
    const Task *task = group->tasks.items[i];
    LIST_PUSH(plan->arena, &tasks,
              task_with(plan->arena, task, task->axes, read_staged(task->effect, place)));
  }
  group->tasks = tasks;
  group_remark(plan, group, "The keys are stored first, with each row in order.");
}
