// What a `resident` kernel cannot run.
#include "plan/skeleton/resident/draft.h"

enum { MOST_STATEMENTS = 32, DEEPEST_LOOP = 4 };

// A size that is no polynomial of the counters, as in `0..1 << s`.
static bool needs_host(const Poly *poly) {
  for (int i = 0; i < poly->symbols.count; i++)
    if (poly->symbols.items[i]->kind == SYMBOL_DERIVED &&
        !poly_is_steady(poly->symbols.items[i]->poly))
      return true;
  return false;
}

static bool has_host_size(const Task *task) {
  bool has = false;
  for (int i = 0; i < task->loops.count; i++)
    has |= i && (needs_host(task->loops.items[i]->low) || needs_host(task->loops.items[i]->high));
  for (int i = 0; i < task->axes.count; i++) has |= needs_host(task->axes.items[i].extent);
  for (int i = 0; i < task->effect->symbols.count; i++)
    has |= needs_host(task->effect->symbols.items[i]->poly);
  TensorList tensors = task_tensors(term_arena(task->effect), task);
  for (int i = 0; i < tensors.count; i++)
    for (int d = 0; d < tensors.items[i]->rank; d++) has |= needs_host(tensors.items[i]->dims[d]);
  return has;
}

static const char *find_flaw(const Task *task) {
  const Term *store = task_store(task);
  TensorList tensors = task_tensors(term_arena(store), task);
  for (int i = 0; i < tensors.count; i++)
    if (tensors.items[i]->rank > MOST_STEP_AXES) return "has too many dimensions";
  if (task->effect->has_sort || term_find(task->effect, TERM_TICKET).count) return "sorts";
  if (store->store.is_atomic && type_is_float(store->store.place->type) &&
      store->store.monoid != MONOID_MAX && store->store.monoid != MONOID_MIN)
    return "adds floats in no fixed order";
  if (task->loops.count > DEEPEST_LOOP) return "lies within too many loops";
  return has_host_size(task) ? "needs the host to compute a size" : NULL;
}

static bool moves_slices(const Task *loop) {
  bool moves = loop->moves_slices;
  for (int i = 0; i < loop->body.count; i++) moves |= moves_slices(loop->body.items[i]);
  return moves;
}

const char *find_obstacle(Plan *plan, const Task *loop, const TaskList *tasks) {
  if (moves_slices(loop)) return "it keeps values for another loop";
  if (tasks->count > MOST_STATEMENTS)
    return text_format(plan->arena, "it has more than %d statements", MOST_STATEMENTS);
  for (int i = 0; i < tasks->count; i++) {
    const char *flaw = find_flaw(tasks->items[i]);
    if (flaw)
      return text_format(plan->arena, "%s %s", task_label(plan->arena, tasks->items[i]), flaw);
  }
  return NULL;
}

void check_replicas(Draft *draft) {
  for (int i = 0; i < draft->group->tasks.count && draft->choice.spread > 1; i++) {
    const Task *task = draft->group->tasks.items[i];
    const Term *store = task_store(task);
    SymbolList points = task_point_symbols(task);
    if (!task_owner(draft, task, draft->resident->cuts.count - 1) && !store->store.is_atomic &&
        !place_is_injective(store->store.place, &points))
      draft_refuse(draft, "the points of %s may collide", task_label(draft->plan->arena, task));
  }
}
