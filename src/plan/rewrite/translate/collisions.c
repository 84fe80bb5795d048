// Points that collide where their target's type would lose too much: it is narrower than their
// values, or it is f32 and so many may land on one element that their sum would drift. They are
// sorted by where they land, or combined in a wider type and converted once.
#include <assert.h>

#include "plan/analysis/accuracy.h"
#include "plan/passes.h"
#include "plan/rewrite/translate/translator.h"

// ---- Widening ----

static Task *conversion_task(Plan *plan, const char *name, Span span, Tensor *to, Tensor *from) {
  const Term *place;
  Task *task = plan_add_whole_task(plan, name, span, to, &place);
  const Term *element = term_read(plan->terms, from, place->read.subscripts);
  task->effect = term_store(place, term_cast(element, to->type));
  return task;
}

static const Term *combine_in_wide_copy(Plan *plan, const Collisions *store, TaskList *tasks,
                                        Task **after) {
  const Term *place = store->location->place;
  Tensor *target = place->read.tensor;
  Tensor *wide = plan_add_tensor(plan, text_format(plan->arena, "%s_wide", target->name),
                                 store->wide, target->dims, target->rank);
  wide->loop = target->loop;
  LIST_PUSH(plan->arena, tasks, conversion_task(plan, wide->name, store->span, wide, target));
  const char *name = plan_unique_name(plan, text_format(plan->arena, "%s_narrow", target->name));
  *after = conversion_task(plan, name, store->span, target, wide);
  return term_atomic(store->monoid, term_read(plan->terms, wide, place->read.subscripts),
                     term_cast(store->value, store->wide));
}

static bool may_drift(Plan *plan, const Collisions *store) {
  const Term *place = store->location->place;
  if (store->monoid != MONOID_SUM || store->value->type != TYPE_F32) return false;
  AxisList indices = *store->axes;
  LIST_DETACH(&indices);
  for (int i = 0; i < store->walks.count; i++)
    LIST_PUSH(plan->arena, &indices, (Axis){store->walks.items[i].symbol, NULL});
  const Poly *points = most_points_at_place(plan, &indices, place);
  if (sum_may_drift(plan, points, place->type)) return true;
  // A loop rounds once in each iteration anyway, and a few more times make little difference.
  enum { FEW_POINTS = 16 };
  if (!store->repeats.count || class_at_most(&plan->class, points, FEW_POINTS)) return false;
  for (int i = 0; i < store->repeats.count; i++)
    LIST_PUSH(plan->arena, &indices, store->repeats.items[i]);
  return sum_may_drift(plan, most_points_at_place(plan, &indices, place), place->type);
}

Task *combine_widely(Plan *plan, Collisions store, Task *task, TaskList *tasks) {
  bool drifts = may_drift(plan, &store), is_box = !store.walks.count;
  store.wide = drifts || monoid_needs_exponent(store.monoid, store.value->type)
                   ? TYPE_F64
                   : type_widened(store.value->type);
  if (drifts && is_box && store.location->place->type != TYPE_F64 &&
      sum_by_buckets(plan, &store, task, tasks))
    return NULL;
  Task *after = NULL;
  const Term *effect = is_box ? combine_in_wide_slots(plan, &store, tasks, &after) : NULL;
  if (!effect) effect = combine_in_wide_copy(plan, &store, tasks, &after);
  effect =
      location_bind(store.location, location_guard(store.location, store.skips_outside, effect));
  task->effect = term_when(store.mask, term_each(store.walks, effect));
  return after;
}

// ---- Crowded sums in f32 ----

// Takes apart an effect as translate_store() puts it together.
static Collisions find_collisions(const Task *task, const Symbol *loop, Location *location) {
  const Term *effect = task->effect, *store = task_store(task);
  Arena *arena = term_arena(effect);
  *location = (Location){.place = store->store.place};
  Collisions found = {task->span,
                      loop,
                      &task->axes,
                      .location = location,
                      .mask = term_int(effect->terms, TYPE_BOOL, true),
                      .monoid = store->store.monoid,
                      .value = store->operands.items[0]};
  for (; effect->kind == TERM_APPLY; effect = effect->operands.items[1])
    found.mask = term_binary(OP_AND, found.mask, effect->operands.items[0]);
  if (effect->kind == TERM_EACH) {
    found.walks = term_ranges(effect);
    effect = effect->operands.items[0];
  }
  for (; effect->kind == TERM_BIND; effect = effect->operands.items[0]) {
    const Term *value = effect->operands.items[1];
    const Symbol *symbol = effect->bound.count ? effect->bound.items[0] : term_create_symbol(value);
    LIST_PUSH(arena, &location->bindings, (Range){symbol, value, NULL});
  }
  found.skips_outside = effect->kind == TERM_APPLY;
  for (int d = 0; effect != store; d++, effect = effect->operands.items[1]) {
    assert(d < location->place->read.tensor->rank &&
           effect->kind == (found.skips_outside ? TERM_APPLY : TERM_CHECK));
    location->tests[d].condition = effect->operands.items[0];
    if (!found.skips_outside) location->tests[d].site = effect->site;
  }
  return found;
}

// A wide tensor that stands in for a narrow one was already given a type that suits it.
static bool adds_to_own_array(const Task *task) {
  const Tensor *target = task_target(task);
  return task_store(task)->store.is_atomic && target->type == TYPE_F32 &&
         text_equal(task->name, target->name);
}

// Whether the task, or one in it, stores to the tensor without regard to what that held.
static bool starts_afresh(const Task *task, const Tensor *tensor) {
  for (int i = 0; i < task->body.count; i++)
    if (starts_afresh(task->body.items[i], tensor)) return true;
  return task->effect && task_target(task) == tensor && task_overwrites_target(task) &&
         !term_reads(task->effect, tensor);
}

// `loops` runs from the outermost in.
static AxisList find_repeats(Arena *arena, const TaskList *loops, const Tensor *target) {
  AxisList repeats = {0};
  for (int i = loops->count - 1; i >= 0 && !starts_afresh(loops->items[i], target); i--)
    LIST_PUSH(arena, &repeats, (Axis){loops->items[i]->counter, loops->items[i]->trips});
  return repeats;
}

static void widen_in_block(Plan *plan, TaskList *tasks, TaskList loops) {
  const Symbol *loop = loops.count ? loops.items[loops.count - 1]->counter : NULL;
  TaskList result = {0};
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i], *after = NULL;
    if (!task->effect) {
      TaskList inner = loops;
      LIST_DETACH(&inner);
      LIST_PUSH(plan->arena, &inner, task);
      widen_in_block(plan, &task->body, inner);
    } else if (adds_to_own_array(task)) {
      Location location;
      const Task written = *task;
      Collisions store = find_collisions(&written, loop, &location);
      store.repeats = find_repeats(plan->arena, &loops, task_target(task));
      if (may_drift(plan, &store)) after = combine_widely(plan, store, task, &result);
    }
    LIST_PUSH(plan->arena, &result, task);
    if (after) LIST_PUSH(plan->arena, &result, after);
  }
  *tasks = result;
}

void widen_crowded_sums(Plan *plan, TaskList *tasks) { widen_in_block(plan, tasks, (TaskList){0}); }
