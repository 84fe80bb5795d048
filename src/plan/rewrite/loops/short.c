// Short loops within one that stays serial are sometimes better as they were written. One thread
// runs all of this in one launch, but with j as an index it would take two launches for each step:
//
//   for t in 0..T {
//     for j in 0..3 { D[j] = X[(j + 1) % 3] - X[j] }
//     for j in 0..3 { X[j] += 0.1 * D[j] }
//   }
//
// The same goes for a short loop around a serial one.
#include "plan/choose/cost.h"
#include "plan/rewrite/loops/loops.h"
#include "plan/skeleton/skeleton.h"

static void save_body(Arena *arena, const Task *loop, const Poly *trips, SavedTasks *saved) {
  for (int i = 0; i < loop->body.count; i++) {
    Task *task = loop->body.items[i];
    LIST_PUSH(arena, saved, (SavedTask){task, *task, trips});
    if (!task->effect) save_body(arena, task, poly_mul(trips, task->trips), saved);
  }
}

SavedTasks save_inner_tasks(Plan *plan, const Task *loop) {
  SavedTasks saved = {0};
  save_body(plan->arena, loop, poly_int(plan->algebra, 1), &saved);
  return saved;
}

bool is_better_as_written(Plan *plan, const Task *loop, const SavedTasks *saved) {
  bool has_inner_loop = false;
  for (int i = 0; i < saved->count; i++) {
    const SavedTask *entry = &saved->items[i];
    const Term *effect = entry->written.effect;
    if (effect && term_has_large_reduction(effect)) return false; // it needs launches either way
    has_inner_loop |= effect != entry->task->effect && !poly_equals_int(entry->trips, 1);
  }
  for (int i = 0; has_inner_loop && i < saved->count; i++) {
    const SavedTask *entry = &saved->items[i];
    if (entry->written.effect != entry->task->effect &&
        !class_at_most(&plan->class, entry->trips, MEASURED.rewrites.statements_in_launch))
      return false;
  }
  return has_inner_loop && !map_takes_loop(plan, loop);
}

void restore_inner_tasks(const SavedTasks *saved) {
  for (int i = 0; i < saved->count; i++) *saved->items[i].task = saved->items[i].written;
}

const char *find_evicted_loop(const Vectoriser *vectoriser, const TaskList *tasks) {
  Plan *plan = vectoriser->plan;
  for (int i = 0; i < tasks->count; i++) {
    const Task *inner = vectoriser->body.items[i];
    if (!inner->effect &&
        class_at_most(&plan->class, vectoriser->loop->trips,
                      MEASURED.rewrites.statements_in_launch) &&
        map_takes_loop(plan, inner) && !map_takes_loop(plan, tasks->items[i]))
      return text_format(plan->arena, "it is short, and the loop over %s would leave its thread",
                         inner->name);
  }
  return NULL;
}
