// Parts a reduction over several indices into two, where the inner one is much faster as a task of
// its own. Hoisting then makes it one.
//
// An error over a whole product, or an energy over all pairs, has no free index to tile by. With
// one of its indices taken alone, the others become the results of a contraction. A range that
// varies, as a triangle's does, would otherwise be left to a single thread.
#include "plan/passes.h"
#include "plan/skeleton.h"

bool reduction_is_contraction(Plan *plan, const Term *reduction, const AxisList *around) {
  Task task = {.name = "trial"};
  for (int i = 0; i < around->count; i++) {
    if (!term_uses(reduction, around->items[i].symbol)) continue;
    if (!around->items[i].extent) return false;
    LIST_PUSH(plan->arena, &task.axes, around->items[i]);
  }
  if (task.axes.count > MAX_RANK || !term_uses_only(reduction, &task.axes)) return false;
  task.effect = term_store(plan_imaginary_place(plan, &task.axes, reduction->type), reduction);
  return contract_wants(plan, &task);
}

bool task_has_few_points(Plan *plan, const Task *task) {
  enum { FEW_POINTS = 4096 };
  return class_at_most(&plan->class, axes_points(plan->algebra, &task->axes), FEW_POINTS);
}

// The same reduction, with its range number `inner` in one of its own.
static const Term *nest(const Term *reduction, int inner) {
  RangeList others = {0};
  for (int i = 0; i < reduction->bound.count; i++)
    if (i != inner) LIST_PUSH(term_arena(reduction), &others, term_range(reduction, i));
  Range range = term_range(reduction, inner);
  const Term *body =
      term_reduce(reduction->monoid, (RangeList){&range, 1, 0}, reduction->operands.items[0]);
  return term_named(term_reduce(reduction->monoid, others, body), reduction->name);
}

static const Term *part_reduction(Plan *plan, const Task *task, const Term *reduction) {
  int last = reduction->bound.count - 1;
  AxisList around = task->axes;
  LIST_DETACH(&around);
  for (int i = 0; i <= last; i++) {
    Range range = term_range(reduction, i);
    if (!range_extent(range))
      return i == last && task_has_few_points(plan, task) ? nest(reduction, last) : reduction;
    LIST_PUSH(plan->arena, &around, (Axis){range.symbol, range_extent(range)});
  }
  for (int i = last; i >= 0; i--) {
    const Term *nested = nest(reduction, i);
    if (nested->kind == TERM_REDUCE &&
        reduction_is_contraction(plan, nested->operands.items[0], &around))
      return contract_wants(plan, task) ? reduction : nested;
  }
  return reduction;
}

void part_nests(Plan *plan, const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    part_nests(plan, &task->body);
    TermList outer = {0};
    if (task->effect) term_outer_reductions(task->effect, &outer);
    for (int n = 0; n < outer.count; n++)
      if (outer.items[n]->bound.count > 1)
        task->effect =
            term_replace(task->effect, outer.items[n], part_reduction(plan, task, outer.items[n]));
  }
}
