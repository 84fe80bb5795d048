// A contraction's result that several statements read, such as a layer that keeps both its sum and
// its activation. Inlining would compute it for each of them, so instead they share one epilogue,
// and a temporary that nothing else reads is never stored.
#include "plan/choose/cost.h"
#include "plan/skeleton/contract/contraction.h"

enum { MOST_READERS = 4 };

Epilogue contraction_find_epilogue(const Contraction *c, Offer *offer) {
  if (c->folds.count || c->zeroed_product || c->task->axes.items != offer->tasks[0]->axes.items)
    return offer_seed_alone(offer);
  Epilogue epilogue = offer_find_epilogue(offer, MOST_READERS);
  bool stores_result = !epilogue.effects.count;
  if (stores_result) epilogue = offer_find_further_stores(offer, MOST_READERS);
  if (!epilogue.effects.count) return epilogue;
  double results = (double)contraction_points(c, ROLE_ROW) *
                   (double)contraction_points(c, ROLE_COLUMN) *
                   (double)contraction_points(c, ROLE_BATCH);
  if (results < MEASURED.rewrites.unsplit_results) return offer_seed_alone(offer);
  c->group->may_part = stores_result;
  return epilogue;
}

void contraction_adopt_epilogue(Contraction *c, const Epilogue *epilogue) {
  if (!epilogue->effects.count) return;
  TermList effects =
      group_adopt_epilogue(c->plan, c->group, epilogue, c->task->effect->operands.items[0]);
  Task *task = task_with(c->plan->arena, c->task, c->task->axes, effects.items[0]);
  task->is_literal = true;
  c->task = task;
  c->further_effects = (TermList){effects.items + 1, effects.count - 1, 0};
}
