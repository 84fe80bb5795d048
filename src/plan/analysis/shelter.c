#include "plan/analysis/shelter.h"

#include "plan/skeleton/skeleton.h"

typedef struct {
  Plan *plan;
  Shelter *shelters;
} Finder;

static void note_operands(Task *task, void *context) {
  const Finder *finder = context;
  TermList reads = task->effect->has_reduction ? term_find(task->effect, TERM_READ) : (TermList){0};
  for (int i = 0; i < reads.count; i++) {
    const Tensor *tensor = reads.items[i]->read.tensor;
    if (tensor->type == TYPE_BF16 && !tensor->array &&
        !term_uses_only(reads.items[i], &task->axes) && contract_wants(finder->plan, task))
      finder->shelters[tensor_storage_id(tensor)] = SHELTER_ROUNDED;
  }
}

static void expose(Shelter *shelters, const Tensor *tensor) {
  Shelter *shelter = &shelters[tensor_storage_id(tensor)];
  if (*shelter == SHELTER_BEHIND) *shelter = SHELTER_NONE;
}

// From the last task to the first. Errors grow in what a loop carries, so that is exposed too.
static void expose_inputs(Shelter *shelters, const TaskList *tasks, const Symbol *loop) {
  for (int i = tasks->count - 1; i >= 0; i--) {
    const Task *task = tasks->items[i];
    expose_inputs(shelters, &task->body, task->counter);
    if (!task->effect) continue;
    const Tensor *target = task_target(task);
    if (target->array || target->ends_loop || (target->loop != loop && !target->whole))
      expose(shelters, target);
    if (shelters[tensor_storage_id(target)] != SHELTER_NONE) continue;
    TermList reads = term_find(task->effect, TERM_READ);
    for (int n = 0; n < reads.count; n++) expose(shelters, reads.items[n]->read.tensor);
  }
}

Shelter *find_shelters(Plan *plan, const TaskList *tasks) {
  Finder finder = {plan, NEW_ARRAY(plan->arena, Shelter, plan->tensors.count)};
  tasks_visit(tasks, note_operands, &finder);
  expose_inputs(finder.shelters, tasks, NULL);
  return finder.shelters;
}
