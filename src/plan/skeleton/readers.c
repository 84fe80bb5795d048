// The elementwise readers of a temporary, which can be the epilogue of the launch that computes it.
#include "plan/analysis/overlap.h"
#include "plan/skeleton/skeleton.h"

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
  const Term *rest = term_replace(reader->effect, place, term_int(place->terms, place->type, 1));
  if (term_reads(rest, place->read.tensor)) return NULL;
  SymbolList symbols = axes_symbols(pairs.arena, &first->axes);
  return place_is_injective(reader->effect->store.place, &symbols) ? reader : NULL;
}

// Whether no task sees another's store, apart from the readers at the very element of the first.
static bool are_independent(const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    const Task *writer = tasks->items[i];
    for (int j = 0; j < tasks->count; j++) {
      const Task *other = tasks->items[j];
      Overlap allowed = i == 0 || i == j ? OVERLAP_SAME_ELEMENT : OVERLAP_NONE;
      if (reads_overlap(other->effect, writer) > allowed ||
          (i != j && task_target(other) == task_target(writer)))
        return false;
    }
  }
  return true;
}

TaskList offer_find_readers(Offer *offer, int most) {
  Task *first = offer->tasks[0];
  const Tensor *target = task_target(first);
  TaskList tasks = {0};
  LIST_PUSH(offer->plan->arena, &tasks, first);
  if (!task_defines_target(first) || target->array || term_reads(first->effect, target))
    return tasks;
  while (tasks.count < offer->count && tasks.count <= most &&
         offer_needs_stored(offer, tasks.count, target)) {
    Task *reader = as_reader(first, offer->tasks[tasks.count]);
    if (reader)
      LIST_PUSH(offer->plan->arena, &tasks, reader);
    else
      offer_pass_over(offer, tasks.count);
  }
  if (offer_needs_stored(offer, tasks.count, target) || !are_independent(&tasks)) tasks.count = 1;
  return tasks;
}
