// Starting a draft: what the loop does with each tensor, and how large its extents can be.
#include "plan/skeleton/resident/draft.h"

#include "base/integer.h"
#include "plan/rewrite/loops/loops.h"

Home *draft_home(const Draft *draft, const Tensor *tensor) {
  for (int i = 0; i < draft->homes.count; i++)
    if (draft->homes.items[i].tensor == tensor) return &draft->homes.items[i];
  return NULL;
}

static void note_accesses(const Draft *draft, const Task *task) {
  TermList accesses = task_accesses(task);
  for (int i = 0; i < accesses.count; i++) {
    Home *home = draft_home(draft, accesses.items[i]->read.tensor);
    bool is_store = i == accesses.count - 1;
    home->is_written |= is_store;
    home->is_streamed |= term_uses_any(accesses.items[i], &task->loops);
    home->is_read |= !is_store || home->tensor->ends_loop;
  }
}

Draft draft_create(const Offer *offer, Group *group) {
  Plan *plan = offer->plan;
  Draft draft = {plan,
                 group,
                 {plan, .class = &plan->class, .is_fine = true},
                 offer->tasks[0],
                 offer->loop.earlier,
                 .refusal = NULL};
  TensorList tensors = task_tensors(plan->arena, draft.loop);
  for (int i = 0; i < tensors.count; i++) {
    if (!task_touches(draft.loop, tensors.items[i])) continue;
    Home home = {.tensor = tensors.items[i]};
    home.is_loaded = !loop_declares(draft.loop, home.tensor);
    for (int cut = 0; cut < MOST_CUTS; cut++) home.shares[cut].dim = WHOLE;
    LIST_PUSH(plan->arena, &draft.homes, home);
  }
  for (int i = 0; i < group->tasks.count; i++) note_accesses(&draft, group->tasks.items[i]);
  for (int i = 0; i < draft.homes.count; i++) {
    Home *home = &draft.homes.items[i];
    home->is_stored = home->is_written && home->is_loaded && home->tensor != draft.loop->goes_on &&
                      offer_needs_stored(offer, 1, home->tensor);
  }
  return draft;
}

Draft draft_with(const Draft *blank, Choice choice) {
  Arena *arena = blank->plan->arena;
  Draft draft = *blank;
  draft.homes.items =
      arena_copy(arena, blank->homes.items, (size_t)blank->homes.count, sizeof(Home));
  draft.choice = choice;
  draft.group->scratch = (TensorList){0};
  draft.resident = NEW(arena, ResidentPlan);
  draft.resident->spread = choice.spread;
  draft.resident->is_cluster =
      choice.spread <= int_min(blank->plan->target.cluster_limit, PORTABLE_CLUSTER);
  return draft;
}

void draft_refuse(Draft *draft, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (!draft->refusal) draft->refusal = text_vformat(draft->plan->arena, format, arguments);
  va_end(arguments);
}

int64_t draft_estimate(Draft *draft, const Poly *extent) {
  const Poly *most = poly_steady_bounds(extent).high;
  int64_t value = SHORT_LOOP;
  if (most && !poly_is_known(most, &value)) value = class_estimate(&draft->plan->class, most);
  return int_clamp(value, 1, SHORT_LOOP);
}

// An extent that reaches its bound exactly needs no guards.
int64_t draft_bound(Draft *draft, const Poly *extent) {
  int64_t bound = draft_estimate(draft, extent);
  if (poly_is_steady(extent)) class_require_round(&draft->plan->class, extent, bound, bound);
  if (!class_require_within(&draft->plan->class, extent, INT64_MIN, bound))
    draft_refuse(draft, "it needs a limit on %s", poly_text(extent));
  return bound;
}

Home *draft_state(Draft *draft) {
  Home *state = NULL;
  double most = -1;
  for (int i = 0; i < draft->homes.count; i++) {
    Home *home = &draft->homes.items[i];
    if (!home->is_written) continue;
    double bytes = home->is_read ? gauge_bytes(&draft->gauge, home->tensor) : 0;
    if (bytes > most) state = home, most = bytes;
  }
  return state;
}
