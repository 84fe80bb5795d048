// All of a statement's reads happen before any of its writes. Where a point could otherwise read
// what another has written, the task is split in two around a buffer.
#include "plan/passes.h"

static Tensor *add_buffer(Plan *plan, const Task *task, const char *suffix, const Poly *const *dims,
                          int rank, const Symbol *loop) {
  const Tensor *target = task_target(task);
  const char *name = text_format(plan->arena, "%s_%s", target->name, suffix);
  Tensor *buffer = plan_add_tensor(plan, name, target->type, dims, rank);
  buffer->loop = loop;
  LIST_PUSH(plan->arena, &plan->rewrites,
            text_format(plan->arena,
                        "%s reads elements that it also writes, so it goes through %s.",
                        task_label(plan->arena, task), buffer->name));
  return buffer;
}

// Computes the new values into a buffer and then copies them, at a cost that follows the task's own
// size however large its target is.
static void write_through_buffer(Plan *plan, Task *task, const Symbol *loop, TaskList *tasks) {
  const Poly *dims[MAX_RANK];
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < task->axes.count; d++) {
    dims[d] = task->axes.items[d].extent;
    subscripts[d] = task->axes.items[d].symbol->poly;
  }
  Tensor *buffer = add_buffer(plan, task, "next", dims, task->axes.count, loop);
  const Term *held = term_read(plan->terms, buffer, subscripts);
  Task *copy = plan_add_task(plan, buffer->name, task->span);
  copy->is_generated = true;
  copy->axes = task->axes;
  copy->effect = term_with_operands(task->effect, &held);
  task->effect = term_store(held, task->effect->operands.items[0]);
  LIST_PUSH(plan->arena, tasks, task);
  LIST_PUSH(plan->arena, tasks, copy);
}

typedef struct {
  const Tensor *target;
  Tensor *snapshot;
} Redirection;

static const Term *read_snapshot(const Term *term, void *context) {
  const Redirection *redirection = context;
  if (term->kind != TERM_READ || term->read.tensor != redirection->target) return term;
  return term_read(term->terms, redirection->snapshot, term->read.subscripts);
}

// For a store that is masked or goes through computed subscripts: copies the target first.
static void read_from_snapshot(Plan *plan, Task *task, const Symbol *loop, TaskList *tasks) {
  Tensor *target = task_target(task);
  Redirection redirection = {target,
                             add_buffer(plan, task, "before", target->dims, target->rank, loop)};
  const Term *place;
  Task *copy = plan_add_whole_task(plan, redirection.snapshot->name, task->span,
                                   redirection.snapshot, &place);
  copy->effect = term_store(place, term_read(plan->terms, target, place->read.subscripts));
  task->effect = term_rewrite(task->effect, read_snapshot, &redirection);
  LIST_PUSH(plan->arena, tasks, copy);
  LIST_PUSH(plan->arena, tasks, task);
}

static void resolve_block(Plan *plan, TaskList *tasks, const Symbol *loop) {
  TaskList result = {0};
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    if (!task->effect) resolve_block(plan, &task->body, task->counter);
    if (!task->effect || !task_has_hazard(task))
      LIST_PUSH(plan->arena, &result, task);
    else if (task->effect->kind == TERM_STORE && task->axes.count <= MAX_RANK)
      write_through_buffer(plan, task, loop, &result);
    else
      read_from_snapshot(plan, task, loop, &result);
  }
  *tasks = result;
}

void resolve_hazards(Plan *plan, TaskList *tasks) { resolve_block(plan, tasks, NULL); }
