// A contraction's result that several statements read, such as a layer that keeps both its sum and
// its activation. Inlining would compute it for each of them, so instead they share one epilogue,
// and the temporary is never stored.
#include "plan/skeleton/contract/contraction.h"

enum { MOST_READERS = 4 };

// A copy of `next` over the first task's axes, if it is elementwise in that task's result.
static Task *as_reader(const Task *first, const Task *next) {
  const Term *place = first->effect->store.place;
  if (!next->effect || next->effect->kind != TERM_STORE || next->effect->store.is_atomic ||
      next->effect->has_reduction || next->axes.count != first->axes.count ||
      !term_reads(next->effect, place->read.tensor))
    return NULL;
  Table pairs = {.arena = term_arena(place)};
  task_match_indices(next, &LIST_OF(TermList, const Term *, place), &first->axes, &pairs);
  Task *reader = task_rename(next, &pairs);
  for (int i = 0; i < first->axes.count; i++)
    if (!axes_find(&reader->axes, first->axes.items[i].symbol)) return NULL;
  SymbolList symbols = axes_symbols(pairs.arena, &first->axes);
  return place_is_injective(reader->effect->store.place, &symbols) ? reader : NULL;
}

// Whether each array that is stored to is touched by that one store alone, apart from reads of the
// very element that the first task stores.
static bool are_independent(const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    const Term *place = tasks->items[i]->effect->store.place;
    for (int j = 0; j < tasks->count; j++) {
      TermList accesses = task_accesses(tasks->items[j]);
      for (int n = 0; n < accesses.count; n++) {
        bool is_allowed =
            accesses.items[n] == place && (i == j || (i == 0 && n < accesses.count - 1));
        if (accesses.items[n]->read.tensor == place->read.tensor && !is_allowed) return false;
      }
    }
  }
  return true;
}

TaskList contraction_readers(const Contraction *c, Offer *offer) {
  enum { LEAST_RESULTS = 1 << 20 }; // so that the reduction need not be split
  Task *first = offer->tasks[0];
  TaskList tasks = {0}, alone = {0};
  LIST_PUSH(c->plan->arena, &tasks, first);
  LIST_PUSH(c->plan->arena, &alone, first);
  if (first->effect->kind != TERM_STORE || first->effect->store.is_atomic ||
      task_target(first)->array || term_reads(first->effect, task_target(first)) ||
      c->folds.count || c->zeroed_product || c->task->axes.items != first->axes.items)
    return alone;
  while (tasks.count < offer->count && tasks.count <= MOST_READERS &&
         offer_needs_stored(offer, tasks.count, task_target(first))) {
    Task *reader = as_reader(first, offer->tasks[tasks.count]);
    if (reader)
      LIST_PUSH(c->plan->arena, &tasks, reader);
    else
      offer_pass_over(offer, tasks.count);
  }
  if (tasks.count == 1 || offer_needs_stored(offer, tasks.count, task_target(first)) ||
      !are_independent(&tasks))
    return alone;
  double results = (double)contraction_points(c, ROLE_ROW) *
                   (double)contraction_points(c, ROLE_COLUMN) *
                   (double)contraction_points(c, ROLE_BATCH);
  return results >= LEAST_RESULTS ? tasks : alone;
}

void contraction_fuse_readers(Contraction *c) {
  const TaskList *tasks = &c->group->tasks;
  if (tasks->count == 1) return;
  const Term *place = c->task->effect->store.place, *value = c->task->effect->operands.items[0];
  group_keep_local(c->plan, c->group, place->read.tensor);
  Task *task = task_with(c->plan->arena, c->task, c->task->axes,
                         term_replace(tasks->items[1]->effect, place, value));
  task->is_literal = true;
  c->task = task;
  for (int i = 2; i < tasks->count; i++)
    LIST_PUSH(c->plan->arena, &c->further_effects,
              term_replace(tasks->items[i]->effect, place, value));
}
