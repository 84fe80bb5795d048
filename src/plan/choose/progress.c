// The host cannot wait to learn whether a `while` goes on, so the GPU keeps count. A helper sets
// the count before the loop and after each iteration, and the loop's kernels return once it has
// ended:
//
//   t_now = t_goes_on && t + 1 < T ? t + 1 : LOOP_ENDED
#include "plan/choose/regions.h"

static const Term *any_goes_on(Plan *plan, Tensor *goes_on) {
  RangeList ranges = {0};
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < goes_on->rank; d++) {
    Range range = range_create("i", term_int(plan->terms, TYPE_I64, 0),
                               term_index(plan->terms, goes_on->dims[d]));
    LIST_PUSH(plan->arena, &ranges, range);
    subscripts[d] = range.symbol->poly;
  }
  return term_reduce(MONOID_MAX, ranges, term_read(plan->terms, goes_on, subscripts));
}

static Group *plan_turn(Grouping *grouping, const Group *group, const Poly *turn) {
  Plan *plan = grouping->plan;
  const Task *loop = group->loop;
  const Term *runs = term_binary(OP_AND, term_less(plan->terms, turn, loop->end),
                                 any_goes_on(plan, loop->goes_on));
  const Term *next =
      term_select(runs, term_index(plan->terms, turn), term_int(plan->terms, TYPE_I64, LOOP_ENDED));
  TaskList tasks = {0};
  LIST_PUSH(plan->arena, &tasks, bookkeeping_task(loop, group->progress, next));
  if (group->trips_run)
    LIST_PUSH(plan->arena, &tasks,
              bookkeeping_task(loop, group->trips_run,
                               term_index(plan->terms, poly_sub(turn, loop->start))));
  return offer_plan_helper(&(Offer){plan, .grouping = grouping}, tasks);
}

void add_loop_progress(Grouping *grouping, Group *group) {
  Plan *plan = grouping->plan;
  const Task *loop = group->loop;
  const char *name = text_format(plan->arena, "%s_now", loop->name);
  group->progress = term_read(plan->terms, plan_add_tensor(plan, name, TYPE_I64, NULL, 0), NULL);
  LIST_PUSH(plan->arena, &group->before, plan_turn(grouping, group, loop->start));
  Group *turn = plan_turn(grouping, group, poly_add_int(loop->counter->poly, 1));
  ride_before(plan, &group->body, turn);
  LIST_PUSH(plan->arena, &group->body.items[group->body.count - 1]->after, turn);
}
