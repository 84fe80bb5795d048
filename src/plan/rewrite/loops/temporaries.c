// A loop's temporary takes room for every iteration once the loop is an index, and that must not
// turn a slow program into one that runs out of memory. One that is no larger than an array of the
// call is left to the inliner. A larger one is computed where it is read, if it is cheap: this `p`
// would have M x N x K elements.
//
//   for i { for j { for k { p = A[i, k] * B[k, j]; C[i, j] += p } } }
//
// The rest must fit the memory that can be spared, or the loop stays.
#include "plan/passes.h"
#include "plan/rewrite/loops/loops.h"

typedef struct {
  Plan *plan;
  // By tensor: a place in the body's list.
  Table first_read, last_write;
  Table recomputed;    // by tensor: its definition
  TensorList arrays;   // of the signature, that the body touches
  TensorList expanded; // that it writes
} Survey;

static void survey_task(const Vectoriser *vectoriser, const Task *task, Task **at, Survey *survey) {
  Arena *arena = survey->plan->arena;
  for (int i = 0; i < task->body.count; i++)
    survey_task(vectoriser, task->body.items[i], at, survey);
  TermList accesses = task->effect ? task_accesses(task) : (TermList){0};
  for (int i = 0; i < accesses.count; i++) {
    Tensor *tensor = accesses.items[i]->read.tensor;
    bool was_read = table_get_pointer(&survey->first_read, tensor);
    if (!was_read && !table_get_pointer(&survey->last_write, tensor)) {
      if (tensor->array) LIST_PUSH(arena, &survey->arrays, tensor);
      if (tensor->id >= vectoriser->first_expanded) LIST_PUSH(arena, &survey->expanded, tensor);
    }
    if (i == accesses.count - 1)
      table_put_pointer(&survey->last_write, tensor, at);
    else if (!was_read)
      table_put_pointer(&survey->first_read, tensor, at);
  }
}

static bool is_modest(const Survey *survey, const Tensor *tensor) {
  enum { MOST_COMPARED = 16 };
  Plan *plan = survey->plan;
  const Poly *elements = tensor_elements(plan->algebra, tensor);
  for (int i = 0; i < survey->arrays.count && i < MOST_COMPARED; i++)
    if (poly_proves_at_most(elements, tensor_elements(plan->algebra, survey->arrays.items[i]),
                            &plan->class.facts))
      return true;
  return false;
}

// Whether the task gives its target the only value that is ever read, from inputs that then stay.
static bool can_recompute(const Survey *survey, Task **at) {
  enum { LARGEST = 1024, DEAREST = 512 };
  const Task *task = *at;
  if (!task_defines_target(task) || task_target(task)->ends_loop) return false;
  const Term *value = task->effect->operands.items[0];
  Task **first_read = table_get_pointer(&survey->first_read, task_target(task));
  if (table_get_pointer(&survey->last_write, task_target(task)) != at ||
      (first_read && first_read <= at) || value->has_check || value->size > LARGEST ||
      term_has_large_reduction(value) || term_cost(value) > DEAREST || term_has_long_index(value))
    return false;
  TermList reads = term_find(value, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    Task **written = table_get_pointer(&survey->last_write, reads.items[i]->read.tensor);
    if (written && written > at) return false;
  }
  return true;
}

static const Term *recompute_read(const Term *term, void *context) {
  const Task *definition =
      term->kind == TERM_READ ? table_get_pointer(context, term->read.tensor) : NULL;
  return definition ? task_value_at(definition, definition->effect->operands.items[0], term) : term;
}

static void recompute_reads(Task *task, Table *recomputed) {
  for (int i = 0; i < task->body.count; i++) recompute_reads(task->body.items[i], recomputed);
  if (task->effect && recomputed->count)
    task->effect = term_rewrite(task->effect, recompute_read, recomputed);
}

const char *fit_temporaries(const Vectoriser *vectoriser, const TaskList *tasks) {
  Plan *plan = vectoriser->plan;
  Table empty = {.arena = plan->arena};
  Survey survey = {plan, .first_read = empty, .last_write = empty, .recomputed = empty};
  for (int i = 0; i < tasks->count; i++)
    survey_task(vectoriser, tasks->items[i], &tasks->items[i], &survey);
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    recompute_reads(task, &survey.recomputed);
    if (task->effect && task_target(task)->id >= vectoriser->first_expanded &&
        can_recompute(&survey, &tasks->items[i]) && !is_modest(&survey, task_target(task)))
      table_put_pointer(&survey.recomputed, task_target(task), task);
  }
  const Poly *stored = poly_int(plan->algebra, 0);
  for (int i = 0; i < survey.expanded.count; i++) {
    const Tensor *tensor = survey.expanded.items[i];
    if (!table_get_pointer(&survey.recomputed, tensor) && !is_modest(&survey, tensor))
      stored = poly_add(stored, tensor_elements(plan->algebra, tensor));
  }
  // It is a requirement, so that an emitted launcher turns to its general plan beyond the limit.
  if (!poly_overflowed(stored) &&
      class_require_within(&plan->class, stored, INT64_MIN, MOST_SPARE_RESULTS))
    return NULL;
  return "its temporaries would take too much memory for all iterations at once";
}
