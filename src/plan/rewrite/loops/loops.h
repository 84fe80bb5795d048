// What the files that turn loops into indices share. loops.c has the argument for it.
#ifndef PLAN_REWRITE_LOOPS_H
#define PLAN_REWRITE_LOOPS_H

#include "plan/plan.h"

// A loop, or those of its statements that must leave it together, on its way to being an index.
// A step that cannot be taken returns the reason, and the tasks of `body` are never changed.
typedef struct {
  Plan *plan;
  const Task *loop;
  const Symbol *outer; // the counter of the loop around it, or null
  TaskList body;
  Table accumulating; // the tasks that update one element in several iterations
  Table expanded;     // by each temporary that the loop declares: its copy with a slice for each
  int first_expanded; // the least Tensor.id that such a copy may have
} Vectoriser;

// Whether each iteration has the tensor to itself.
static inline bool loop_declares(const Task *loop, const Tensor *tensor) {
  return tensor->loop && tensor->loop->id >= loop->counter->id;
}

// The statement that stands for a loop in messages.
static inline const Task *loop_last_statement(const Task *task) {
  while (!task->effect) task = task->body.items[task->body.count - 1];
  return task;
}

// ---- private.c ----

// Makes a loop declare the temporaries that carry nothing into its iterations or out of them.
void privatise_temporaries(Plan *plan, TaskList *tasks);

// ---- updates.c ----

// A store of `element + amount`, or of their minimum or maximum, in a type in which several such
// stores give the same as one with their amounts combined.
typedef struct {
  const Term *amount; // null if the task is not one
  Monoid monoid;
} Update;

Update task_as_update(const Task *task);
// Whether the task would be one, but that it rounds the element to a narrower type each time.
bool task_rounds_its_sum(const Task *task);
// For an update: combines the points along `axis` that land on one element.
const char *update_accumulate(Task *task, Axis axis);

// ---- dependences.c ----

// Finds whether each statement may run all of its iterations before the next statement begins.
// Leaves `accumulating` set.
const char *find_carried_dependence(Vectoriser *vectoriser);

// ---- vectorise.c ----

// Leaves in `tasks` a copy of the body in which every statement has an axis for the loop.
const char *vectorise_body(Vectoriser *vectoriser, TaskList *tasks);

// ---- short.c ----

// A task within a loop, as it was before any of those loops became an index.
typedef struct {
  Task *task;
  Task written;
  const Poly *trips; // of the inner loops around it
} SavedTask;
typedef LIST(SavedTask) SavedTasks;

SavedTasks save_inner_tasks(Plan *plan, const Task *loop);
// For a loop that stays: whether the short loops within it had better stay too.
bool is_better_as_written(Plan *plan, const Task *loop, const SavedTasks *saved);
void restore_inner_tasks(const SavedTasks *saved);
// Finds a loop among `tasks` that a short loop's index would take out of its thread.
const char *find_evicted_loop(const Vectoriser *vectoriser, const TaskList *tasks);

// ---- temporaries.c ----

// Keeps the expanded temporaries within the memory that can be spared, by computing some of them
// where they are read. Their tasks are left dead.
const char *fit_temporaries(const Vectoriser *vectoriser, const TaskList *tasks);

#endif
