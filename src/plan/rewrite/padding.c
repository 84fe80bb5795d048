// A temporary that is filled with a constant, and then has one box copied into it, is a padded
// array. It gets the one definition that `??` would give it, which can then be inlined:
//
//   P: f32[N + 2]                  P[i] = 0 < i && i < N + 1 ? X[i - 1] : 0
//   P[i + 1] = X[i]
//
// The definition stands where the copy did, and nothing touches the array between the fill and
// that. The copy lies within the array and no two of its points collide, so its value is evaluated
// at the same points as before, with the same faults; at none, if the box is empty.
#include "plan/passes.h"

// The axis that runs along a dimension, which it alone moves, one element at a time; or null.
static const Axis *axis_along(const Task *copy, const Poly *subscript) {
  for (int i = 0; i < copy->axes.count; i++)
    if (poly_is_host(poly_sub(subscript, copy->axes.items[i].symbol->poly)))
      return &copy->axes.items[i];
  return NULL;
}

static bool copies_box(const Task *task) {
  if (!task->effect || task->effect->kind != TERM_STORE || task->effect->store.is_atomic ||
      task->effect->has_reduction || task_defines_target(task))
    return false;
  const Term *place = task->effect->store.place;
  SymbolList seen = {0};
  for (int d = 0; d < place->read.tensor->rank; d++) {
    const Axis *axis = axis_along(task, place->read.subscripts[d]);
    if (!axis || LIST_HAS(&seen, axis->symbol)) return false;
    LIST_PUSH(term_arena(place), &seen, axis->symbol);
  }
  return seen.count == task->axes.count && !term_reads(task->effect, place->read.tensor);
}

static void define_whole(Plan *plan, Task *copy, const Term *padding) {
  const Term *place = copy->effect->store.place;
  Tensor *tensor = place->read.tensor;
  AxisList axes = {0};
  const Poly *subscripts[MAX_RANK];
  Table replacements = {.arena = plan->arena};
  const Term *is_inside = term_int(plan->terms, TYPE_BOOL, true);
  for (int d = 0; d < tensor->rank; d++) {
    const Axis *old = axis_along(copy, place->read.subscripts[d]);
    Axis axis = axis_create(old->symbol->name, tensor->dims[d]);
    LIST_PUSH(plan->arena, &axes, axis);
    subscripts[d] = axis.symbol->poly;
    const Poly *margin = poly_sub(place->read.subscripts[d], old->symbol->poly);
    const Poly *position = poly_sub(axis.symbol->poly, margin);
    table_put_pointer(&replacements, old->symbol, position);
    is_inside = term_binary(OP_AND, is_inside, term_is_within(plan->terms, position, old->extent));
  }
  const Term *value = term_substitute(copy->effect->operands.items[0], &replacements);
  copy->axes = axes;
  copy->effect = term_store(term_read(plan->terms, tensor, subscripts),
                            term_select(is_inside, value, padding));
  plan_note_rewrite(plan, LIBERTY_NORMALISING, "%s is padded as it is computed, as if by '?\?'.",
                    tensor->name);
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
