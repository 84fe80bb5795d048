// A contraction's result that several statements read, such as a layer that keeps both its sum and
// its activation. Inlining would compute it for each of them, so instead they share one epilogue,
// and the temporary is never stored.
#include "plan/skeleton/contract/contraction.h"

enum { MOST_READERS = 4 };

TaskList contraction_readers(const Contraction *c, Offer *offer) {
  enum { LEAST_RESULTS = 1 << 20 }; // so that the reduction need not be split
  Task *first = offer->tasks[0];
  TaskList alone = {0};
  LIST_PUSH(c->plan->arena, &alone, first);
  if (c->folds.count || c->zeroed_product || c->task->axes.items != first->axes.items) return alone;
  TaskList tasks = offer_find_readers(offer, MOST_READERS);
  if (tasks.count == 1) return alone;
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
