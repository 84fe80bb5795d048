// Plans the sort skeleton. It takes the seed, and every task on offer that sorts the same rows, as
// a `sort` and an `argsort` of one key do.
#include "plan/skeleton/sort/sort.h"

#include <math.h>

// ---- Tasks that share the work ----

static const Term *first_sort(const Task *task) { return term_outer_sorts(task->effect).items[0]; }

static bool touches_target(const Task *task, const Task *writer) {
  return task_target(task) == task_target(writer) || term_reads(task->effect, task_target(writer));
}

// A copy of `task` over the seed's rows, or null if it sorts others or depends on a member.
static Task *as_member(const Group *group, const AxisList *rows, const Task *task) {
  if (!task->effect || task_sort_obstacle(task)) return NULL;
  for (int i = 0; i < group->tasks.count; i++)
    if (touches_target(task, group->tasks.items[i]) || touches_target(group->tasks.items[i], task))
      return NULL;
  Table pairs = {.arena = term_arena(task->effect)};
  const Term *own = first_sort(group->tasks.items[0]);
  return task_sorts_rows_of(task, first_sort(task), own, rows, &pairs) ? task_rename(task, &pairs)
                                                                       : NULL;
}

static void gather_members(Offer *offer, Group *group, const AxisList *rows) {
  while (group->tasks.count < offer->count) {
    Task *member = as_member(group, rows, offer->tasks[group->tasks.count]);
    if (member)
      LIST_PUSH(offer->plan->arena, &group->tasks, member);
    else
      offer_pass_over(offer, group->tasks.count);
  }
}

// ---- The skeleton ----

static void remark_on_method(Plan *plan, Group *group, const SortPlan *sort) {
  const char *name = sort->rows.column->name;
  int digits = sort_key_digits(sort);
  switch (sort->method) {
  case SORT_MERGE:
    group_remark(plan, group,
                 "Each of %d threads sorts %d of %s in registers, and they merge in shared memory.",
                 sort->threads, sort->items, name);
    break;
  case SORT_FILTER:
    group_remark(plan, group, "The keys along %s stream past the %s %d so far, %s.", name,
                 sort->is_reversed ? "greatest" : "least", sort->wanted,
                 sort->has_rounds ? "and again for the next ranks" : "and only those are sorted");
    break;
  case SORT_HISTOGRAM:
    group_remark(plan, group,
                 "Nothing is sorted: %d counts of a digit along %s close in on each rank.",
                 digits + digits_in(sort->record.tag_bits), name);
    break;
  case SORT_RADIX:
    group_remark(plan, group,
                 "One launch counts the keys' digits, and %d more each order %s by one of them.",
                 digits, name);
    break;
  }
}

static void set_tiling(Plan *plan, Group *group, const SortPlan *sort) {
  const SortRows *rows = &sort->rows;
  const Poly *extent = rows->longest ? rows->longest : poly_int(plan->algebra, -1);
  LIST_PUSH(plan->arena, &group->tiling,
            (TiledAxis){rows->column, extent, true, sort_tile(sort), .thread = sort->items,
                        .run = sort->vector, .split = sort->split});
  if (sort->method != SORT_RADIX) {
    group->layout = layout_from_tiling(plan->arena, &group->tiling);
    return;
  }
  digits_add(plan->arena, &group->layout.thread, 0, WARP_SIZE, 1);
  digits_add(plan->arena, &group->layout.thread, 0, sort->threads / WARP_SIZE,
             WARP_SIZE * sort->items);
  digits_add(plan->arena, &group->layout.slot, 0, sort->items, WARP_SIZE);
}

static double seconds_of(Offer *offer, const Group *model, const AxisList *axes, bool stages) {
  Plan *plan = offer->plan;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Group group = {.skeleton = SKELETON_SORT, .tasks = model->tasks, .pinned = model->pinned};
  if (stages) sort_stage_keys(offer, &group, axes);
  SortRows rows = sort_rows_create(plan, &group.tasks, axes);
  double seconds = sort_choose(plan, &group, &rows)
                       ? INFINITY
                       : price_group(&(Gauge){plan, .class = &plan->class}, &group);
  plan_roll_back(plan, checkpoint);
  return seconds;
}

const char *sort_plan(Offer *offer, Group *group) {
  Plan *plan = offer->plan;
  Task *seed = offer->tasks[0];
  const char *refusal = task_sort_obstacle(seed);
  if (refusal) return refusal;
  AxisList axes = task_row_axes(seed, first_sort(seed));
  LIST_PUSH(plan->arena, &group->tasks, seed);
  gather_members(offer, group, &axes);
  refusal = offer_take(offer, group->tasks.count, group);
  if (refusal) return refusal;
  SortRows rows = sort_rows_create(plan, &group->tasks, &axes);
  if (sort_can_stage(&rows, &axes) &&
      seconds_of(offer, group, &axes, true) < seconds_of(offer, group, &axes, false)) {
    sort_stage_keys(offer, group, &axes);
    rows = sort_rows_create(plan, &group->tasks, &axes);
  }
  refusal = sort_choose(plan, group, &rows);
  if (refusal) return refusal;

  SortPlan *sort = arena_copy(plan->arena, group->sort, 1, sizeof *sort);
  group->sort = sort;
  sort_add_scratch(plan, group, sort);
  set_tiling(plan, group, sort);
  remark_on_method(plan, group, sort);
  return NULL;
}
