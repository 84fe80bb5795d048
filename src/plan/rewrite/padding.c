// A temporary that is filled with a constant, and then has one box copied into it, is a padded
// array. It gets the one definition that `??` would give it, which can then be inlined:
//
//   P: f32[N + 2]                  P[i] = 0 < i && i < N + 1 ? X[i - 1] : 0
//   P[i + 1] = X[i]
//
// The definition stands where the copy did, and nothing touches the array between the fill and
// that. The copy lies within the array and no two of its points collide, so its value is evaluated
// at the same points as before, with the same faults; at none, if the box is empty.
#include "plan/analysis/box.h"
#include "plan/passes.h"

static bool copies_box(const Task *task) {
  BoxSide sides[MAX_RANK];
  if (!task->effect || !task_stores_box(task, sides) || task->effect->has_reduction ||
      task_defines_target(task))
    return false;
  for (int d = 0; d < task_target(task)->rank; d++)
    if (!sides[d].axis || sides[d].step != 1) return false;
  return !term_reads(task->effect, task_target(task));
}

static void define_whole(Plan *plan, Task *copy, const Term *padding) {
  const Task box = *copy;
  const Term *place = task_widen_box(copy);
  BoxElement element = task_box_element(&box, place);
  const Term *const *bounds = element.conditions.items;
  const Term *is_inside = term_int(plan->terms, TYPE_BOOL, true);
  for (int i = 0; i < element.conditions.count; i += 2)
    is_inside = term_binary(OP_AND, is_inside, term_binary(OP_AND, bounds[i], bounds[i + 1]));
  copy->effect = term_store(place, term_select(is_inside, element.value, padding));
  plan_note_rewrite(plan, LIBERTY_NORMALISING, "%s is padded as it is computed, as if by '?\?'.",
                    place->read.tensor->name);
}

// The constant that the task fills a temporary with, or null.
static const Term *filling_of(const Task *task) {
  if (!task_defines_target(task) || task_target(task)->array) return NULL;
  const Term *value = task->effect->operands.items[0];
  return value->kind == TERM_CONSTANT || term_is_constant(value, 0) ? value : NULL;
}

static void note_last_store(Task *task, void *last_stores) {
  table_put_pointer(last_stores, task_target(task), task);
}

// An array that is stored to again would not be inlined, so it is left as it is.
static void merge_block(Plan *plan, const TaskList *tasks, const Table *last_stores) {
  Table fillings = {.arena = plan->arena};
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    merge_block(plan, &task->body, last_stores);
    const Tensor *target = task->effect ? task_target(task) : NULL;
    const Term *padding = table_get_pointer(&fillings, target);
    if (padding && table_get_pointer(last_stores, target) == task && copies_box(task))
      define_whole(plan, task, padding);
    TensorList touched = task_tensors(plan->arena, task);
    for (int n = 0; n < touched.count; n++) table_put_pointer(&fillings, touched.items[n], NULL);
    if (target) table_put_pointer(&fillings, target, filling_of(task));
  }
}

void merge_padding(Plan *plan, const TaskList *tasks) {
  if (!plan_may(plan, LIBERTY_NORMALISING)) return;
  Table last_stores = {.arena = plan->arena};
  tasks_visit(tasks, note_last_store, &last_stores);
  merge_block(plan, tasks, &last_stores);
}
