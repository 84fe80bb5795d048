// Fusion for a map. Tasks over the same box share a kernel when no thread needs what another has
// written, and so do the iterations of a loop.
#include "plan/analysis/overlap.h"
#include "plan/skeleton/map/steps.h"

// Beyond this a kernel only takes longer to compile.
enum { MOST_FUSED = 64 };

// One task's use of one element.
typedef struct {
  const Term *place;
  const Task *task;
  bool is_store;
} Touch;

typedef struct {
  Plan *plan;
  AxisList axes;
  TaskList leaves;
  TermList accesses;
  LIST(Touch) touches;
} Fusion;

// ---- Sharing axes ----

static bool is_paired(const Task *task, const Table *replacements, const Symbol *axis) {
  for (int i = 0; i < task->axes.count; i++)
    if (table_get_pointer(replacements, task->axes.items[i].symbol) == axis->poly) return true;
  return false;
}

// Returns the task over the fusion's axes, or null if its box is another.
static Task *share_axes(const Fusion *fusion, const Task *task) {
  if (task->axes.count != fusion->axes.count) return NULL;
  Table matched = {.arena = fusion->plan->arena};
  task_match_indices(task, &fusion->accesses, &fusion->axes, &matched);
  Table replacements = {.arena = fusion->plan->arena};
  for (int i = 0; i < task->axes.count; i++) {
    const Symbol *own = task->axes.items[i].symbol;
    const Poly *other = table_get_pointer(&matched, own);
    if (other) table_put_pointer(&replacements, own, other);
  }
  for (int i = 0; i < task->axes.count; i++) {
    Axis own = task->axes.items[i];
    for (int n = 0; n < fusion->axes.count && !table_get_pointer(&replacements, own.symbol); n++) {
      Axis other = fusion->axes.items[n];
      if (other.extent == own.extent && !is_paired(task, &replacements, other.symbol))
        table_put_pointer(&replacements, own.symbol, other.symbol->poly);
    }
    if (!table_get_pointer(&replacements, own.symbol)) return NULL;
  }
  return task_rename(task, &replacements);
}

// ---- Staying within a thread ----

// Outside loops, a task has no hazard of its own.
static bool stay_within_thread(const Fusion *fusion, const Touch *a, const Touch *b) {
  return (a->task == b->task && !a->task->loops.count) ||
         accesses_overlap((LoopedAccess){a->place, a->task->loops},
                          (LoopedAccess){b->place, b->task->loops},
                          &fusion->axes) < OVERLAP_ACROSS_POINTS;
}

static const char *add_touch(Fusion *fusion, Touch touch) {
  Arena *arena = fusion->plan->arena;
  LIST_PUSH(arena, &fusion->touches, touch);
  if (!LIST_HAS(&fusion->accesses, touch.place)) LIST_PUSH(arena, &fusion->accesses, touch.place);
  for (int i = 0; i < fusion->touches.count; i++) {
    const Touch *other = &fusion->touches.items[i];
    if (other->place->read.tensor != touch.place->read.tensor ||
        (!other->is_store && !touch.is_store))
      continue;
    // Atomics of one task may come in any order, whichever iteration they belong to.
    if (other->task == touch.task && other->is_store && touch.is_store &&
        task_store(touch.task)->store.is_atomic)
      continue;
    if (!stay_within_thread(fusion, &touch, other))
      return text_format(arena, "%s needs elements of %s that other threads %s",
                         task_label(arena, touch.task), touch.place->read.tensor->name,
                         other->is_store ? "write" : "read");
  }
  return NULL;
}

// ---- Growing the group ----

static bool follows_counters(const Poly *poly, const SymbolList *counters, bool only_derived) {
  for (int i = 0; i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    if (symbol->kind == SYMBOL_DERIVED && !poly_is_steady(symbol->poly)) return counters->count > 0;
    if (!only_derived && LIST_HAS(counters, symbol)) return true;
  }
  return false;
}

// The host works out boxes and derived sizes, and cannot follow a loop that runs in the kernel.
static bool needs_host_loop(const Task *task) {
  for (int i = 0; i < task->axes.count; i++)
    if (follows_counters(task->axes.items[i].extent, &task->loops, false)) return true;
  for (int i = 0; i < task->effect->symbols.count; i++)
    if (follows_counters(task->effect->symbols.items[i]->poly, &task->loops, true)) return true;
  TensorList tensors = task_tensors(term_arena(task->effect), task);
  for (int i = 0; i < tensors.count; i++)
    for (int d = 0; d < tensors.items[i]->rank; d++)
      if (follows_counters(tensors.items[i]->dims[d], &task->loops, false)) return true;
  return false;
}

// The long axis along which the task stores consecutive elements of one of the caller's arrays.
static const Axis *stored_along(Fusion *fusion, const Task *task) {
  const Term *place = task_store(task)->store.place;
  for (int i = 0; place->read.tensor->array && i < fusion->axes.count; i++) {
    const Axis *axis = &fusion->axes.items[i];
    if (access_is_contiguous(place, axis->symbol) &&
        !class_at_most(&fusion->plan->class, axis->extent, SHORT_AXIS - 1))
      return axis;
  }
  return NULL;
}

// Neighbouring threads can follow only one axis, and stores across it would waste most of each
// sector.
static bool stores_across(Fusion *fusion, const Task *task) {
  const Axis *own =
      fusion->leaves.count && fusion->axes.count > 1 ? stored_along(fusion, task) : NULL;
  for (int i = 0; own && i < fusion->leaves.count; i++) {
    const Axis *other = stored_along(fusion, fusion->leaves.items[i]);
    if (other) return other != own;
  }
  return false;
}

static const char *add_leaf(Fusion *fusion, const Task *task, SymbolList loops, Task **added) {
  Arena *arena = fusion->plan->arena;
  const char *label = task_label(arena, task);
  if (fusion->leaves.count == MOST_FUSED)
    return text_format(arena, "a launch takes at most %d statements", MOST_FUSED);
  if ((fusion->leaves.count || loops.count) && term_has_large_reduction(task->effect))
    return text_format(arena, "%s holds a long reduction", label);
  if ((fusion->leaves.count || loops.count) && contract_wants(fusion->plan, task))
    return text_format(arena, "%s is a contraction", label);
  if (!fusion->leaves.count) fusion->axes = task->axes;
  Task *own = *added =
      fusion->leaves.count ? share_axes(fusion, task) : arena_copy(arena, task, 1, sizeof *task);
  if (!own) return text_format(arena, "%s runs over other points", label);
  if (!loops.count && stores_across(fusion, own))
    return text_format(arena, "%s is stored along another axis", label);
  own->loops = loops;
  if (needs_host_loop(own))
    return text_format(arena, "the sizes of %s change from one iteration to the next", label);
  LIST_PUSH(arena, &fusion->leaves, own);
  TermList accesses = task_accesses(own);
  const char *obstacle = NULL;
  for (int i = 0; i < accesses.count && !obstacle; i++)
    obstacle = add_touch(fusion, (Touch){accesses.items[i], own, i == accesses.count - 1});
  return obstacle;
}

static const char *add_task(Fusion *fusion, const Task *task, SymbolList loops, Task **added) {
  if (task->effect) return add_leaf(fusion, task, loops, added);
  Arena *arena = fusion->plan->arena;
  if (follows_counters(poly_add(task->start, task->end), &loops, true))
    return text_format(arena, "the host computes the range of %s", task->name);
  Task *loop = *added = arena_copy(arena, task, 1, sizeof *task);
  loop->body.items = NEW_ARRAY(arena, Task *, task->body.count);
  LIST_DETACH(&loops);
  LIST_PUSH(arena, &loops, task->counter);
  const char *obstacle = NULL;
  for (int i = 0; i < task->body.count && !obstacle; i++)
    obstacle = add_task(fusion, task->body.items[i], loops, &loop->body.items[i]);
  return obstacle;
}

void map_list_accesses(Mapper *mapper) {
  Arena *arena = mapper->plan->arena;
  mapper->reads = mapper->places = (TermList){0};
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    TermList accesses = task_accesses(mapper->group->tasks.items[i]);
    for (int n = 0; n < accesses.count; n++) {
      TermList *list = n == accesses.count - 1 ? &mapper->places : &mapper->reads;
      if (!LIST_HAS(list, accesses.items[n])) LIST_PUSH(arena, list, accesses.items[n]);
    }
  }
}

// A loop that cannot run in a kernel as it stands may do so with its short axes unrolled.
static const char *add_first(Fusion *fusion, const Task *task, Task **added) {
  const char *obstacle = add_task(fusion, task, (SymbolList){0}, added);
  const Task *unrolled = obstacle && !task->effect ? map_unroll_state(fusion->plan, task) : NULL;
  if (!unrolled) return obstacle;
  *fusion = (Fusion){.plan = fusion->plan};
  return add_task(fusion, unrolled, (SymbolList){0}, added) ? obstacle : NULL;
}

bool map_takes_loop(Plan *plan, const Task *loop) {
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  Task *added;
  const char *obstacle = add_first(&(Fusion){.plan = plan}, loop, &added);
  plan_roll_back(plan, checkpoint);
  return !obstacle;
}

// A task that is turned away leaves no trace.
static const char *try_task(Fusion *fusion, const Task *task, Task **added) {
  Fusion trial = *fusion;
  PlanCheckpoint checkpoint = plan_checkpoint(fusion->plan);
  const char *obstacle = add_task(&trial, task, (SymbolList){0}, added);
  if (obstacle)
    plan_roll_back(fusion->plan, checkpoint);
  else
    *fusion = trial;
  return obstacle;
}

static void take(Mapper *mapper, Task *task) {
  LIST_PUSH(mapper->plan->arena, &mapper->map->program, task);
  mapper->map->has_loop |= !task->effect;
  mapper->count++;
}

static void take_others(Mapper *mapper, Fusion *fusion) {
  const char *first_obstacle = NULL;
  while (mapper->count < mapper->offer->count) {
    Task *added;
    const char *obstacle = try_task(fusion, mapper->offer->tasks[mapper->count], &added);
    if (!first_obstacle) first_obstacle = obstacle;
    if (obstacle && fusion->leaves.count == MOST_FUSED) break;
    if (obstacle)
      offer_pass_over(mapper->offer, mapper->count);
    else
      take(mapper, added);
  }
  if (first_obstacle)
    group_remark(mapper->plan, mapper->group, "Not all is fused: %s.", first_obstacle);
}

const char *map_fuse(Mapper *mapper) {
  Fusion fusion = {.plan = mapper->plan};
  Task *first;
  const char *obstacle = add_first(&fusion, mapper->offer->tasks[0], &first);
  if (obstacle) return obstacle;
  take(mapper, first);
  if (first->effect && term_has_large_reduction(first->effect))
    group_remark(mapper->plan, mapper->group, "Each thread runs its reductions alone.");
  else
    take_others(mapper, &fusion);
  mapper->group->tasks = fusion.leaves;
  mapper->axes = fusion.axes;
  map_list_accesses(mapper);
  return NULL;
}

// ---- Registers ----

typedef enum {
  PLACE_ALONE, // its tensor is touched nowhere else
  PLACE_APART, // or only at other elements
  PLACE_IN_MEMORY,
} Standing;

// A register can stand for an element that only plain stores write, the same in every iteration.
static Standing standing_of(const Mapper *mapper, const Term *place) {
  Standing standing = PLACE_ALONE;
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    const Task *task = mapper->group->tasks.items[i];
    if (task_target(task) == place->read.tensor &&
        (task->effect->kind != TERM_STORE || task->effect->store.is_atomic))
      return PLACE_IN_MEMORY;
    bool touches =
        task_target(task) == place->read.tensor || term_reads(task->effect, place->read.tensor);
    TermList accesses = touches ? task_accesses(task) : (TermList){0};
    for (int n = 0; n < accesses.count; n++) {
      const Term *other = accesses.items[n];
      if (other->read.tensor != place->read.tensor) continue;
      if (term_uses_any(other, &task->loops)) return PLACE_IN_MEMORY;
      if (other == place) continue;
      if (!mapper->map->has_loop || !places_are_disjoint(other, place)) return PLACE_IN_MEMORY;
      standing = PLACE_APART;
    }
  }
  return standing;
}

// A store within a loop may never happen, so only one outside any makes the old value unneeded.
// A temporary that such a loop declares has no old value.
static bool needs_old_value(const Mapper *mapper, const Tensor *tensor) {
  for (int i = 0;; i++) {
    const Task *task = mapper->group->tasks.items[i];
    if (term_reads(task->effect, tensor)) return true;
    if (task_target(task) == tensor)
      return task->loops.count > 0 && !LIST_HAS(&task->loops, tensor->loop);
  }
}

void map_keep_in_registers(Mapper *mapper) {
  Plan *plan = mapper->plan;
  MapPlan *map = mapper->map;
  for (int i = 0; i < mapper->places.count; i++) {
    const Term *place = mapper->places.items[i];
    Tensor *tensor = place->read.tensor;
    if (!LIST_HAS(&map->written, tensor)) LIST_PUSH(plan->arena, &map->written, tensor);
    Standing standing = standing_of(mapper, place);
    if (standing == PLACE_IN_MEMORY) continue;
    bool is_local =
        standing == PLACE_ALONE && !offer_needs_stored(mapper->offer, mapper->count, tensor);
    if (is_local) group_keep_local(plan, mapper->group, tensor);
    if (map->has_loop && (is_local || term_is_safe(place)))
      LIST_PUSH(plan->arena, &map->states,
                (LoopState){place, standing == PLACE_APART ||
                                       (!is_local && needs_old_value(mapper, tensor))});
  }
}
