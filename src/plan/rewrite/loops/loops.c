// A loop becomes an index of each statement in it, and a reduction where it only accumulates:
//
//   for i in 0..M {                              s[i] = 0
//     s = 0                                      s[i] += sum[k](A[i, k] * X[k])
//     for k in 0..K { s += A[i, k] * X[k] }      Y[i] = s[i]
//     Y[i] = s
//   }
//
// Loops are taken from the inside out. One that must stay serial does not stop those around it,
// whose indices pass through it to its statements. Why the results are the same:
//
// - Order. Statements that share no written array leave the loop apart. Among those that do, the
//   order of two accesses changes only if they provably touch different elements, or both are
//   updates by one monoid (dependences.c). So of several plain stores to an element, the last still
//   wins. The arrays of a call do not overlap, unless they are only read.
// - Faults and empty ranges. Every term is evaluated at the points where it was, with its checks,
//   and at no others: a range that depends on the counter is masked, and an element is not touched
//   for a loop that never runs, unless it is provably there.
// - A `while` stays a loop. When an index passes through it, each point has a condition of its own,
//   which masks the statements.
// - Rounding. A sum that is rounded to a narrower type in each iteration stays serial. Any other is
//   reordered as `sum` would be. A product stays serial, as its factors alone could overflow.
// - The same bits on every run. Only integers are combined by atomics.
#include "plan/rewrite/loops/loops.h"

#include "base/sets.h"
#include "plan/passes.h"

// ---- Statements that must stay together ----

static void note_targets(const Task *task, const int *position, Table *writers) {
  if (task->effect) table_put_pointer(writers, task_target(task), position);
  for (int i = 0; i < task->body.count; i++) note_targets(task->body.items[i], position, writers);
}

// Gives each task of the body the number of its component: the tasks that written arrays connect.
static int *find_components(Arena *arena, const TaskList *body) {
  int *parents = NEW_ARRAY(arena, int, body->count);
  Table writers = {.arena = arena};
  for (int i = 0; i < body->count; i++) {
    parents[i] = i;
    note_targets(body->items[i], &parents[i], &writers);
  }
  for (int i = 0; i < body->count; i++) {
    TensorList touched = task_tensors(arena, body->items[i]);
    for (int n = 0; n < touched.count; n++) {
      const int *writer = table_get_pointer(&writers, touched.items[n]);
      if (!writer) continue;
      int root = set_root(parents, i);
      parents[root] = set_root(parents, (int)(writer - parents));
    }
  }
  for (int i = 0; i < body->count; i++) parents[i] = set_root(parents, i);
  return parents;
}

// ---- One component ----

// The plan knows a statement by its task, so each takes the place of its original.
static void adopt(TaskList *originals, const TaskList *copies) {
  for (int i = 0; i < originals->count; i++) {
    Task *original = originals->items[i];
    const Task *copy = copies->items[i];
    adopt(&original->body, &copy->body);
    original->axes = copy->axes;
    original->effect = copy->effect;
    original->goes_on = copy->goes_on;
  }
}

// Returns why the tasks must stay in the loop, or null once they no longer need it.
static const char *leave_loop(Plan *plan, const Task *loop, const Symbol *outer, TaskList body) {
  Arena *arena = plan->arena;
  Vectoriser vectoriser = {
      plan, loop, outer, body, {.arena = arena}, {.arena = arena}, plan->tensors.count};
  TaskList copies = {0};
  const char *obstacle = find_carried_dependence(&vectoriser);
  if (!obstacle) obstacle = vectorise_body(&vectoriser, &copies);
  if (!obstacle) obstacle = find_evicted_loop(&vectoriser, &copies);
  if (!obstacle) obstacle = fit_temporaries(&vectoriser, &copies);
  if (!obstacle) adopt(&body, &copies);
  return obstacle;
}

// ---- One loop ----

static void note_outcome(Plan *plan, const Task *loop, const TaskList *tasks, int first_left) {
  int left = tasks->count - first_left;
  if (left)
    plan_note_rewrite(plan, LIBERTY_NORMALISING, "The loop over %s becomes an index of %s%s.",
                      loop->name,
                      task_label(plan->arena, loop_last_statement(tasks->items[tasks->count - 1])),
                      left > 1 ? " and the statements before it" : "");
  if (loop->body.count)
    plan_note_rewrite(plan, LIBERTY_NONE, "The loop over %s around %s runs in order, because %s.",
                      loop->name, task_label(plan->arena, loop_last_statement(loop)),
                      loop->why_serial);
}

// Appends the tasks that leave the loop, and then the loop if any remain in it.
static void distribute(Plan *plan, Task *loop, const Symbol *outer, TaskList *tasks) {
  Arena *arena = plan->arena;
  if (loop->goes_on) {
    LIST_PUSH(arena, tasks, loop);
    return;
  }
  TaskList body = loop->body;
  const int *component_of = find_components(arena, &body);
  TaskList *components = NEW_ARRAY(arena, TaskList, body.count);
  for (int i = 0; i < body.count; i++)
    LIST_PUSH(arena, &components[component_of[i]], body.items[i]);
  const char **obstacles = NEW_ARRAY(arena, const char *, body.count);
  for (int i = 0; i < body.count; i++)
    if (components[i].count) obstacles[i] = leave_loop(plan, loop, outer, components[i]);

  int first_left = tasks->count;
  loop->body = (TaskList){0};
  for (int i = 0; i < body.count; i++) {
    const char *obstacle = obstacles[component_of[i]];
    TaskList *side = obstacle ? &loop->body : tasks;
    LIST_PUSH(arena, side, body.items[i]);
    if (!loop->why_serial) loop->why_serial = obstacle;
  }
  note_outcome(plan, loop, tasks, first_left);
  if (loop->body.count) LIST_PUSH(arena, tasks, loop);
}

static void vectorise_block(Plan *plan, TaskList *tasks, const Symbol *outer);

static void vectorise_nest(Plan *plan, Task *loop, const Symbol *outer, TaskList *tasks) {
  Task written = *loop;
  SavedTasks saved = save_inner_tasks(plan, loop);
  int task_count = tasks->count, rewrite_count = plan->rewrites.count;
  vectorise_block(plan, &loop->body, loop->counter);
  distribute(plan, loop, outer, tasks);
  if (!loop->body.count || !is_better_as_written(plan, loop, &saved)) return;
  *loop = written;
  restore_inner_tasks(&saved);
  tasks->count = task_count;
  plan->rewrites.count = rewrite_count;
  plan_note_rewrite(plan, LIBERTY_NONE, "The short loops within the one over %s stay in a thread.",
                    loop->name);
  distribute(plan, loop, outer, tasks);
}

static void vectorise_block(Plan *plan, TaskList *tasks, const Symbol *outer) {
  TaskList result = {0};
  for (int i = 0; i < tasks->count; i++) {
    if (tasks->items[i]->effect)
      LIST_PUSH(plan->arena, &result, tasks->items[i]);
    else
      vectorise_nest(plan, tasks->items[i], outer, &result);
  }
  *tasks = result;
}

void vectorise_loops(Plan *plan, TaskList *tasks) {
  if (!plan_may(plan, LIBERTY_NORMALISING)) return;
  privatise_temporaries(plan, tasks);
  vectorise_block(plan, tasks, NULL);
}
