// Fusion for a map. Tasks over the same box share a kernel when no thread needs what another has
// written, and so do the iterations of a loop.
#include "plan/analysis/ragged.h"
#include "plan/choose/fuser.h"
#include "plan/skeleton/map/steps.h"

// Beyond this a kernel only takes longer to compile.
enum { MOST_FUSED = 64 };

typedef struct {
  Fuser fuser;
  TaskList program; // the members, within their loops
} MapFuser;

// ---- What a map can hold ----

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
static const Axis *stored_along(const Fuser *fuser, const Task *task) {
  const Term *place = task_store(task)->store.place;
  for (int i = 0; place->read.tensor->array && i < fuser->axes.count; i++) {
    const Axis *axis = &fuser->axes.items[i];
    if (access_is_contiguous(place, axis->symbol) &&
        !class_at_most(&fuser->plan->class, axis->extent, MEASURED.limits.short_axis - 1))
      return axis;
  }
  return NULL;
}

// Neighbouring threads can follow only one axis, and stores across it would waste most of each
// sector.
static bool stores_across(const Fuser *fuser, const Task *task) {
  const Axis *own =
      fuser->members.count && fuser->axes.count > 1 ? stored_along(fuser, task) : NULL;
  for (int i = 0; own && i < fuser->members.count; i++) {
    const Axis *other = stored_along(fuser, fuser->members.items[i].task);
    if (other) return other != own;
  }
  return false;
}

static bool uses_every_axis(const Term *access, const AxisList *axes) {
  for (int i = 0; i < axes->count; i++)
    if (!term_uses(access, axes->items[i].symbol)) return false;
  return true;
}

// The task over all of the region's axes, or null. The first one gives them.
static Task *fit_leaf(Fuser *fuser, const Task *task) {
  if (!fuser->members.count) {
    fuser->axes = task->axes;
    fuser_learn(fuser, task_accesses(task));
    return task_with(fuser->plan->arena, task, task->axes, task->effect);
  }
  if (task->axes.count != fuser->axes.count) return NULL;
  TermList known = fuser->accesses;
  Task *own = fuser_fit(fuser, task, &fuser->axes);
  if (!own || !stores_across(fuser, own) || !plan_may(fuser->plan, LIBERTY_REGROUPING)) return own;
  // A small table, as D is in D[i, l] and D[j, l], is no reason to cross the stores.
  fuser->accesses = (TermList){0};
  for (int i = 0; i < known.count; i++)
    if (uses_every_axis(known.items[i], &fuser->axes))
      LIST_PUSH(fuser->plan->arena, &fuser->accesses, known.items[i]);
  return fuser_fit(fuser, task, &fuser->axes);
}

// Its long rows can be left to another launch only if it has this one to itself.
static bool walks_alone(const Plan *plan, const Task *task) {
  return task_is_ragged_walk(task) && plan_may(plan, LIBERTY_REGROUPING);
}

static const char *add_leaf(Fuser *fuser, const Task *task, SymbolList loops, Task **added) {
  bool has_company = fuser->members.count || loops.count;
  if (has_company && term_has_large_reduction(task->effect)) return "holds a long reduction";
  if (has_company && task->effect->has_sort) return "sorts";
  if (has_company && (task->recomputes_products || contract_wants(fuser->plan, task)))
    return "is a contraction";
  if (has_company && !loops.count && walks_alone(fuser->plan, task))
    return "walks a range from data";
  Task *own = *added = fit_leaf(fuser, task);
  if (!own) return "runs over other points";
  if (!loops.count && stores_across(fuser, own)) return "is stored along another axis";
  own->loops = loops;
  if (needs_host_loop(own)) return "has sizes that change from one iteration to the next";
  return fuser_add(fuser, (Member){own, own->effect, .timing = TIMING_IN_ORDER});
}

static const char *add_task(Fuser *fuser, const Task *task, SymbolList loops, Task **added) {
  if (task->effect) return add_leaf(fuser, task, loops, added);
  Arena *arena = fuser->plan->arena;
  if (task->moves_slices) return "keeps values for another loop";
  if (follows_counters(poly_add(task->start, task->end), &loops, true))
    return text_format(arena, "needs the host to compute the range of %s", task->name);
  Task *loop = *added = arena_copy(arena, task, 1, sizeof *task);
  loop->body.items = NEW_ARRAY(arena, Task *, task->body.count);
  LIST_DETACH(&loops);
  LIST_PUSH(arena, &loops, task->counter);
  for (int i = 0; i < task->body.count; i++) {
    const Task *inner = task->body.items[i];
    const char *reason = add_task(fuser, inner, loops, &loop->body.items[i]);
    if (reason && inner->effect)
      return text_format(arena, "holds %s, and that %s", task_label(arena, inner), reason);
    if (reason) return reason;
  }
  return NULL;
}

// A loop that cannot start a kernel as it stands may do so with its short axes unrolled.
static const char *admit(Fuser *fuser, const Task *task) {
  Fuser before = *fuser;
  Task *added;
  const char *reason = add_task(fuser, task, (SymbolList){0}, &added);
  const Task *unrolled =
      reason && !task->effect && !fuser->count ? map_unroll_state(fuser->plan, task) : NULL;
  if (unrolled) {
    *fuser = before;
    if (!add_task(fuser, unrolled, (SymbolList){0}, &added)) reason = NULL;
  }
  if (!reason) LIST_PUSH(fuser->plan->arena, &((MapFuser *)fuser)->program, added);
  return reason;
}

static const Holder HOLDER = {sizeof(MapFuser), MOST_FUSED, .admit = admit};

// ---- The group ----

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

bool map_takes_loop(Plan *plan, const Task *loop) {
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  MapFuser trial = {.fuser = {&HOLDER, .plan = plan}};
  const char *reason = admit(&trial.fuser, loop);
  plan_roll_back(plan, checkpoint);
  return !reason;
}

const char *map_fuse(Mapper *mapper) {
  MapFuser fused = {.fuser = fuser_create(&HOLDER, mapper->offer)};
  Fuser *fuser = &fused.fuser;
  const Task *seed = mapper->offer->tasks[0];
  const char *reason = fuser_take_next(fuser);
  if (reason) return text_format(mapper->plan->arena, "it %s", reason);
  if (seed->effect && term_has_large_reduction(seed->effect))
    group_remark(mapper->plan, mapper->group, "Each thread runs its reductions alone.");
  else if (!walks_alone(mapper->plan, seed))
    fuser_take_all(fuser);
  if (fuser->remark) group_remark(mapper->plan, mapper->group, "%s", fuser->remark);
  mapper->map->program = fused.program;
  for (int i = 0; i < fused.program.count; i++)
    mapper->map->has_loop |= !fused.program.items[i]->effect;
  mapper->group->tasks = fuser_tasks(fuser);
  mapper->count = fuser->count;
  mapper->axes = fuser->axes;
  map_unmask_whiles(&mapper->map->program);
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
    TermList accesses =
        task_touches(task, place->read.tensor) ? task_accesses(task) : (TermList){0};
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
