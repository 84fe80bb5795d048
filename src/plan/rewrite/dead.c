// Removing tasks whose stores are never read, by liveness from the last task to the first.
#include <string.h>

#include "plan/passes.h"

static void mark_reads(const Task *task, bool *is_live) {
  TermList reads = term_find(task->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++) is_live[reads.items[i]->read.tensor->id] = true;
}

// Whatever outlives an iteration and is read anywhere in the loop may be read by the next one.
static void mark_carried(const Task *loop, const Task *task, bool *is_live) {
  for (int i = 0; i < task->body.count; i++) mark_carried(loop, task->body.items[i], is_live);
  if (!task->effect) return;
  TermList reads = term_find(task->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Tensor *tensor = reads.items[i]->read.tensor;
    if (!tensor->loop || tensor->loop->id < loop->counter->id) is_live[tensor->id] = true;
  }
}

static void sweep(Plan *plan, TaskList *tasks, bool *is_live);

// The dimension along which a task fills its target, a slice in each iteration, or -1.
static int swept_dimension(const Task *loop, const Task *task) {
  if (!task->effect || task->effect->kind != TERM_STORE || !poly_equals_int(loop->start, 0))
    return -1;
  const Term *place = task->effect->store.place;
  for (int d = 0; d < place->read.tensor->rank; d++) {
    if (place->read.subscripts[d] != loop->counter->poly) continue;
    Task whole = *task;
    LIST_DETACH(&whole.axes);
    LIST_PUSH(term_arena(place), &whole.axes, (Axis){loop->counter, loop->end});
    return task_defines_target(&whole) ? d : -1;
  }
  return -1;
}

// Whether the tasks touch the tensor only in slices that are already filled.
static bool stays_behind(const Task *loop, const TaskList *tasks, const Task *filler,
                         int dimension) {
  const Poly *unfilled = loop->counter->poly;
  for (int i = 0; i < tasks->count; i++) {
    const Task *task = tasks->items[i];
    if (!stays_behind(loop, &task->body, filler, dimension)) return false;
    TermList reads = task->effect ? term_find(task->effect, TERM_READ) : (TermList){0};
    for (int n = 0; n < reads.count; n++)
      if (reads.items[n]->read.tensor == task_target(filler) &&
          !poly_proves_less(reads.items[n]->read.subscripts[dimension], unfilled, NULL))
        return false;
    if (task == filler) unfilled = poly_add_int(unfilled, 1);
  }
  return true;
}

// A loop may run no times, so it kills only an array that it fills slice by slice.
static void sweep_loop(Plan *plan, Task *loop, bool *is_live) {
  TensorList touched = task_tensors(plan->arena, loop);
  mark_carried(loop, loop, is_live);
  bool *was_live = NEW_ARRAY(plan->arena, bool, touched.count);
  for (int i = 0; i < touched.count; i++) was_live[i] = is_live[touched.items[i]->id];
  sweep(plan, &loop->body, is_live);
  for (int i = 0; i < touched.count; i++) is_live[touched.items[i]->id] |= was_live[i];
  for (int i = 0; i < loop->body.count && !loop->goes_on; i++) {
    const Task *task = loop->body.items[i];
    int dimension = swept_dimension(loop, task);
    if (dimension >= 0 && stays_behind(loop, &loop->body, task, dimension))
      is_live[task_target(task)->id] = false;
  }
}

static bool is_needed(Plan *plan, Task *task, bool *is_live) {
  if (!task->effect) {
    sweep_loop(plan, task, is_live);
    return task->body.count > 0;
  }
  const Tensor *target = task_target(task);
  // A fault must be reported even in a store to an output that is then overwritten.
  if (!is_live[target->id] && !target->ends_loop && !(target->array && task->effect->has_check))
    return false;
  if (task_overwrites_target(task)) is_live[target->id] = false;
  mark_reads(task, is_live);
  return true;
}

static void sweep(Plan *plan, TaskList *tasks, bool *is_live) {
  int first = tasks->count;
  for (int i = tasks->count - 1; i >= 0; i--)
    if (is_needed(plan, tasks->items[i], is_live)) tasks->items[--first] = tasks->items[i];
  tasks->count -= first;
  if (first) memmove(tasks->items, tasks->items + first, (size_t)tasks->count * sizeof(Task *));
}

void remove_dead_tasks(Plan *plan, TaskList *tasks) {
  bool *is_live = NEW_ARRAY(plan->arena, bool, plan->tensors.count);
  for (int i = 0; i < plan->tensors.count; i++)
    is_live[i] = plan->tensors.items[i]->array || plan->tensors.items[i]->whole;
  sweep(plan, tasks, is_live);
}
