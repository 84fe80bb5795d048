// All of a statement's reads happen before any of its writes. Where a point could otherwise read
// what another has written, the task is split around a buffer: of what its points compute, or of
// its whole target if that is not much larger.
//
// Each part keeps the masks and checks around the store, so it skips and reports the same points,
// and no part reads an element of a buffer that was not written.
#include "plan/choose/cost.h"
#include "plan/passes.h"

bool points_touch_little(Plan *plan, const AxisList *axes, const Tensor *target) {
  const Poly *points = axes_points(plan->algebra, axes);
  const Poly *elements = tensor_elements(plan->algebra, target);
  return plan_may(plan, LIBERTY_REWORKING) && axes->count && poly_is_steady(points) &&
         poly_is_steady(elements) &&
         !class_at_most(&plan->class, elements, MEASURED.rewrites.large_copy - 1) &&
         class_at_most(&plan->class,
                       poly_sub(poly_mul_int(points, MEASURED.rewrites.copied_elements), elements),
                       0);
}

static Tensor *add_buffer(Plan *plan, const Task *task, const char *suffix, Type type,
                          const Poly *const *dims, int rank, const Symbol *loop) {
  const char *name = text_format(plan->arena, "%s_%s", task_target(task)->name, suffix);
  Tensor *buffer = plan_add_tensor(plan, name, type, dims, rank);
  buffer->loop = loop;
  plan_note_rewrite(plan, LIBERTY_NONE,
                    "%s reads elements that it also writes, so it goes through %s.",
                    task_label(plan->arena, task), buffer->name);
  return buffer;
}

// ---- A buffer of the points ----

// Each point's element of a new buffer.
static const Term *add_point_buffer(Plan *plan, const Task *task, const char *suffix, Type type,
                                    const Symbol *loop) {
  const Poly *dims[MAX_RANK];
  const Poly *subscripts[MAX_RANK];
  for (int d = 0; d < task->axes.count; d++) {
    dims[d] = task->axes.items[d].extent;
    subscripts[d] = task->axes.items[d].symbol->poly;
  }
  return term_read(plan->terms, add_buffer(plan, task, suffix, type, dims, task->axes.count, loop),
                   subscripts);
}

static Task *task_beside(Plan *plan, const Task *task, const Term *held, const Term *effect) {
  Task *beside = plan_add_task(plan, held->read.tensor->name, task->span);
  beside->is_generated = true;
  beside->axes = task->axes;
  beside->effect = effect;
  return beside;
}

// The effect that this one guards or binds a subscript for.
static const Term *inner_effect(const Term *effect) {
  return effect->operands.items[effect->kind == TERM_BIND || effect->kind == TERM_EACH ? 0 : 1];
}

// Whether only the value reads the target, or else subscripts that every point computes.
static bool can_buffer_points(const Task *task) {
  bool is_certain = true;
  for (const Term *part = task->effect; part->kind != TERM_STORE; part = inner_effect(part)) {
    if (part->kind == TERM_EACH) return false;
    is_certain &= part->kind == TERM_BIND;
    if (!is_certain && term_reads(part->operands.items[part->kind == TERM_BIND], task_target(task)))
      return false;
  }
  return task->axes.count <= MAX_RANK;
}

// For `Parent[Parent[Leaf[i]]] = 0`: finds each subscript that the target itself gives beforehand.
static void buffer_subscripts(Plan *plan, Task *task, const Symbol *loop, TaskList *tasks) {
  for (const Term *part = task->effect; part->kind == TERM_BIND; part = inner_effect(part)) {
    const Term *subscript = part->operands.items[1];
    if (!term_reads(subscript, task_target(task))) continue;
    const Term *held = add_point_buffer(plan, task, "at", subscript->type, loop);
    LIST_PUSH(plan->arena, tasks,
              task_beside(plan, task, held,
                          term_replace(task->effect, part, term_store(held, subscript))));
    task->effect = term_replace(
        task->effect, part, term_with_operands(part, (const Term *[]){inner_effect(part), held}));
  }
}

// Computes the new values into a buffer and then copies them, at a cost that follows the task's own
// size however large its target is.
static void write_through_buffer(Plan *plan, Task *task, const Symbol *loop, TaskList *tasks) {
  const Term *store = task_store(task);
  if (store != task->effect) plan->taken |= LIBERTY_REWORKING;
  buffer_subscripts(plan, task, loop, tasks);
  LIST_PUSH(plan->arena, tasks, task);
  if (!task_has_hazard(task)) return;
  const Term *held = add_point_buffer(plan, task, "next", store->store.place->type, loop);
  LIST_PUSH(plan->arena, tasks,
            task_beside(plan, task, held,
                        term_replace(task->effect, store, term_with_operands(store, &held))));
  task->effect = term_replace(task->effect, store, term_store(held, store->operands.items[0]));
}

// ---- A copy of the target ----

typedef struct {
  const Tensor *target;
  Tensor *snapshot;
} Redirection;

static const Term *read_snapshot(const Term *term, void *context) {
  const Redirection *redirection = context;
  if (term->kind != TERM_READ || term->read.tensor != redirection->target) return term;
  return term_read(term->terms, redirection->snapshot, term->read.subscripts);
}

static void read_from_snapshot(Plan *plan, Task *task, const Symbol *loop, TaskList *tasks) {
  Tensor *target = task_target(task);
  Redirection redirection = {
      target, add_buffer(plan, task, "before", target->type, target->dims, target->rank, loop)};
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
    else if (can_buffer_points(task) && (task->effect->kind == TERM_STORE ||
                                         points_touch_little(plan, &task->axes, task_target(task))))
      write_through_buffer(plan, task, loop, &result);
    else
      read_from_snapshot(plan, task, loop, &result);
  }
  *tasks = result;
}

void resolve_hazards(Plan *plan, TaskList *tasks) { resolve_block(plan, tasks, NULL); }
