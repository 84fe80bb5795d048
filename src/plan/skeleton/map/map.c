// Planning a map, step by step.
#include "plan/analysis/accuracy.h"
#include "plan/analysis/ragged.h"
#include "plan/skeleton/map/steps.h"
#include "plan/skeleton/reduce/long_rows.h"

static bool only_clears(const Mapper *mapper) {
  const Task *task = mapper->offer->tasks[0];
  if (mapper->count > 1 || !task_only_clears(task)) return false;
  for (int knob = 0; knob < KNOB_COUNT; knob++)
    if (knobs_has(&mapper->group->pinned, knob)) return false;
  return task_target(task)->is_dense;
}

static bool window_may_drift(Plan *plan, const Term *window) {
  if (!window || window->method != METHOD_COMPENSATED) return false;
  const Poly *points = poly_int(plan->algebra, 1);
  for (int i = 0; i < window->bound.count; i++)
    points = poly_mul(points, range_extent(term_range(window, i)));
  return !class_at_most(&plan->class, points, LONGEST_PLAIN_PRODUCT);
}

// A neighbour keeps every choice but one of these, doubled or halved along one axis.
static void add_neighbour(Mapper *mapper, const TiledAxis *axis, int block, int thread) {
  if (thread < 1 || block < thread || block % thread) return;
  Arena *arena = mapper->plan->arena;
  Knobs knobs = knobs_copy(arena, &mapper->group->chosen);
  knobs_set(arena, &knobs, KNOB_BLOCK, axis->symbol->name, block);
  knobs_set(arena, &knobs, KNOB_THREAD, axis->symbol->name, thread);
  LIST_PUSH(arena, &mapper->group->neighbours, knobs);
}

static void add_runner_up(Mapper *mapper, const Tiling *tiling) {
  Arena *arena = mapper->plan->arena;
  Knobs knobs = knobs_copy(arena, &mapper->group->chosen);
  for (int i = 0; i < tiling->count; i++) {
    knobs_set(arena, &knobs, KNOB_BLOCK, tiling->items[i].symbol->name, tiling->items[i].block);
    knobs_set(arena, &knobs, KNOB_THREAD, tiling->items[i].symbol->name, tiling->items[i].thread);
  }
  LIST_PUSH(arena, &mapper->group->neighbours, knobs);
}

static void add_neighbours(Mapper *mapper) {
  enum { VARIED_AXES = 3 };
  for (int i = 0; i < mapper->runners_up.count; i++)
    add_runner_up(mapper, &mapper->runners_up.items[i]);
  const Tiling *tiling = &mapper->group->tiling;
  for (int i = 0; i < tiling->count && i < VARIED_AXES; i++) {
    const TiledAxis *axis = &tiling->items[i];
    add_neighbour(mapper, axis, axis->block * 2, axis->thread * 2);
    add_neighbour(mapper, axis, axis->block / 2, axis->thread / 2);
    add_neighbour(mapper, axis, axis->block * 2, axis->thread);
    add_neighbour(mapper, axis, axis->block / 2, axis->thread);
  }
}

static void leave_long_rows(Mapper *mapper) {
  Group *group = mapper->group;
  const Task *task = group->tasks.items[0];
  if (group->tasks.count > 1 || mapper->map->has_loop ||
      !(mapper->map->shares_ranges || task_is_ragged_walk(mapper->offer->tasks[0])))
    return;
  Arena *arena = mapper->plan->arena;
  AxisList slowest_first = {0};
  for (int i = mapper->axes.count - 1; i >= 0; i--)
    LIST_PUSH(arena, &slowest_first, mapper->axes.items[i]);
  mapper->map->long_rows = long_rows_plan_task(mapper->offer, group,
                                               task_with(arena, task, slowest_first, task->effect));
}

// Choices that other skeletons have, which a schedule may state of a map too.
static void choose_trivially(Mapper *mapper, Knob knob, int value) {
  if (knobs_has(&mapper->group->pinned, knob))
    knobs_set(mapper->plan->arena, &mapper->group->chosen, knob, NULL, value);
}

const char *map_plan(Offer *offer, Group *group) {
  Mapper mapper = {offer, offer->plan, group, .map = NEW(offer->plan->arena, MapPlan)};
  group->map = mapper.map;
  const char *refusal = map_fuse(&mapper);
  if (!refusal) refusal = offer_take(offer, mapper.count, group);
  if (refusal) return refusal;
  mapper.map->only_clears = only_clears(&mapper);
  if (mapper.map->only_clears) return NULL;

  mapper.map->shares_ranges =
      !mapper.map->has_loop && ragged_row_axis(mapper.plan, group->tasks.items[0]);
  map_arrange_axes(&mapper);
  map_keep_in_registers(&mapper);
  mapper.map->sliding = map_choose_sliding(&mapper);
  mapper.map->is_compensated = window_may_drift(mapper.plan, mapper.map->sliding);
  mapper.map->is_serial = map_is_serial(&mapper);
  refusal = map_choose_bins(&mapper);
  if (!refusal && mapper.map->sliding) refusal = map_choose_steps(&mapper);
  if (!refusal) refusal = map_choose_tiling(&mapper);
  if (!refusal) refusal = map_choose_staging(&mapper);
  if (refusal) return refusal;
  if (mapper.map->has_loop) map_plan_loops(&mapper);
  leave_long_rows(&mapper);
  choose_trivially(&mapper, KNOB_UNIT, UNIT_SIMT);
  choose_trivially(&mapper, KNOB_STAGES, 1);
  add_neighbours(&mapper);
  return NULL;
}
