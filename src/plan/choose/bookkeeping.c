// Within a loop on the host, work on scalars gets no launch of its own:
//
//   - A statement such as `steps += 1` rides on a launch that it has nothing to do with, whose
//     first thread runs it. So does clearing a counter.
//   - The last block of a split reduction to finish combines the blocks' results.
#include "plan/choose/regions.h"
#include "plan/skeleton/map/map.h"
#include "plan/skeleton/reduce/reduce.h"

Task *bookkeeping_task(const Task *loop, const Term *place, const Term *value) {
  Task *task = NEW(term_arena(place), Task);
  *task = (Task){place->read.tensor->name, 1, loop->span, .is_generated = true,
                 .effect = term_store(place, value)};
  return task;
}

// A fault must stay in order with the others.
bool task_is_bookkeeping(const Task *task) {
  return task->effect && !task->axes.count && !task->effect->has_check && !task->effect->has_sort &&
         !term_has_large_reduction(task->effect) && !term_find(task->effect, TERM_EACH).count;
}

static bool can_ride(const Group *group) {
  if (group->loop || group->skeleton != SKELETON_MAP || group->map->has_loop ||
      group->before.count || group->after.count || knobs_shape_launch(&group->pinned))
    return false;
  for (int i = 0; i < group->tasks.count; i++)
    if (!task_is_bookkeeping(group->tasks.items[i])) return false;
  return true;
}

// Its first launch must be sure to have a block.
static bool can_carry(Plan *plan, const Group *group) {
  bool has_kernel = group->skeleton == SKELETON_REDUCE || group->skeleton == SKELETON_STENCIL ||
                    (group->skeleton == SKELETON_MAP && !group->map->only_clears);
  if (group->loop || !has_kernel || !group->tiling.count) return false;
  for (int i = 0; i < group->tiling.count; i++) {
    const TiledAxis *axis = &group->tiling.items[i];
    if (!axis->is_reduced && !(poly_is_steady(axis->extent) &&
                               class_require_within(&plan->class, axis->extent, 1, INT64_MAX)))
      return false;
  }
  return true;
}

// ---- Independence ----

static bool writes(const Task *task, const Tensor *tensor) {
  for (int i = 0; i < task->body.count; i++)
    if (writes(task->body.items[i], tensor)) return true;
  return task->effect && task_target(task) == tensor;
}

static bool task_conflicts(const Task *task, const TaskList *riders) {
  for (int i = 0; i < riders->count; i++) {
    const Task *rider = riders->items[i];
    TensorList tensors = task_tensors(term_arena(rider->effect), rider);
    if (task_touches(task, task_target(rider))) return true;
    for (int n = 0; n < tensors.count; n++)
      if (writes(task, tensors.items[n])) return true;
  }
  return false;
}

// A loop may stand for its body over other tensors, so both are asked.
static bool conflicts(const Group *group, const TaskList *riders) {
  bool found = group->loop && task_conflicts(group->loop, riders);
  for (int i = 0; i < group->tasks.count; i++)
    found |= task_conflicts(group->tasks.items[i], riders);
  for (int i = 0; i < group->riders.count; i++)
    found |= task_conflicts(group->riders.items[i], riders);
  for (int i = 0; i < group->before.count; i++) found |= conflicts(group->before.items[i], riders);
  for (int i = 0; i < group->after.count; i++) found |= conflicts(group->after.items[i], riders);
  return found;
}

// The nearest group in that direction that the tasks of number `at` can move to; or null.
static Group *find_carrier(Plan *plan, const GroupList *groups, int at, int direction) {
  const TaskList *riders = &groups->items[at]->tasks;
  for (int i = at + direction; i >= 0 && i < groups->count; i += direction) {
    if (conflicts(groups->items[i], riders)) break;
    if (can_carry(plan, groups->items[i])) return groups->items[i];
  }
  return NULL;
}

// ---- Riding ----

static void board(Plan *plan, Group *carrier, const TaskList *riders) {
  for (int i = 0; i < riders->count; i++) {
    LIST_PUSH(plan->arena, &carrier->riders, riders->items[i]);
    group_remark(plan, carrier, "Its first thread also runs %s.",
                 task_label(plan->arena, riders->items[i]));
  }
}

static void remove_group(GroupList *groups, int at) {
  for (groups->count--; at < groups->count; at++) groups->items[at] = groups->items[at + 1];
}

static void find_rides(Plan *plan, GroupList *groups) {
  for (int at = 0; at < groups->count; at++) {
    if (!can_ride(groups->items[at])) continue;
    Group *carrier = find_carrier(plan, groups, at, 1);
    if (!carrier) carrier = find_carrier(plan, groups, at, -1);
    if (!carrier) continue;
    board(plan, carrier, &groups->items[at]->tasks);
    remove_group(groups, at--);
  }
}

void ride_before(Plan *plan, GroupList *groups, Group *next) {
  const Group *last = groups->items[groups->count - 1];
  if (groups->count == 1 || !can_ride(last) || !can_ride(next)) return;
  board(plan, next, &last->tasks);
  groups->count--;
}

// ---- Counters ----

static void clear_before_loop(Plan *plan, Group *loop, Tensor *counter) {
  LIST_PUSH(plan->arena, &loop->scratch, counter);
  LIST_PUSH(plan->arena, &loop->cleared, counter);
}

// Any other launch of the body comes between one use of the counter and the next.
static void clear_elsewhere(Plan *plan, Group *loop, Group *group) {
  for (int i = 0; i < loop->body.count && group->cleared.count && !group->loop; i++) {
    Group *carrier = loop->body.items[i];
    if (carrier == group || !can_carry(plan, carrier)) continue;
    for (int n = 0; n < group->cleared.count; n++) {
      Tensor *counter = group->cleared.items[n];
      LIST_PUSH(plan->arena, &carrier->riders,
                bookkeeping_task(loop->loop, term_read(plan->terms, counter, NULL),
                                 term_int(plan->terms, counter->type, 0)));
      clear_before_loop(plan, loop, counter);
    }
    group->cleared.count = 0;
  }
}

void spare_launches(Plan *plan, Group *loop) {
  if (plan->switched_off & SWITCH_OFF_FUSION) return;
  find_rides(plan, &loop->body);
  for (int i = 0; i < loop->body.count; i++) {
    Group *group = loop->body.items[i];
    clear_elsewhere(plan, loop, group);
    bool is_reduce = !group->loop && group->skeleton == SKELETON_REDUCE;
    Tensor *arrivals = is_reduce ? reduce_finish_in_last_block(plan, group) : NULL;
    if (arrivals) clear_before_loop(plan, loop, arrivals);
  }
}
