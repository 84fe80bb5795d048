// The elementwise readers of a result, which can be the epilogue of the launch that computes it.
#include "plan/choose/fuser.h"

static const Tensor *seed_target(const Fuser *fuser) { return task_target(fuser->offer->tasks[0]); }

// A handle stands for its value, which the skeleton may yet rewrite.
static const char *admit_seed(Fuser *fuser, const Task *task) {
  const Term *place = task->effect->store.place;
  fuser->axes = task->axes;
  fuser_learn(fuser, LIST_OF(TermList, const Term *, place));
  fuser_evaluate(fuser, task->effect, TIMING_REPEATED);
  const Term *handle = plan_imaginary_place(fuser->plan, &task->axes, place->type);
  return fuser_add(fuser,
                   (Member){(Task *)task, term_store(place, handle), handle, .timing = TIMING_ANY});
}

static const char *admit(Fuser *fuser, const Task *task) {
  if (!fuser->count) return admit_seed(fuser, task);
  if (!task->effect || task->effect->has_reduction || !term_reads(task->effect, seed_target(fuser)))
    return "is no elementwise reader";
  Task *own = fuser_fit(fuser, task, &fuser->axes);
  if (!own || own->axes.count < fuser->axes.count) return "runs over other points";
  if (!task_stores_plainly(own)) return "may not store one element at each point";
  const Term *effect = fuser_forward(fuser, own->effect);
  return fuser_add(fuser, (Member){own, effect, effect->operands.items[0], .timing = TIMING_ANY});
}

// One with a line of its own may have been given it for a launch of its own.
static const char *admit_unless_pinned(Fuser *fuser, const Task *task) {
  return fuser->count && offer_is_pinned(fuser->offer, task) ? "has a schedule"
                                                             : admit(fuser, task);
}

static bool has_all_readers(const Fuser *fuser) {
  return !offer_needs_stored(fuser->offer, fuser->count, seed_target(fuser));
}

static Epilogue collect(const Fuser *fuser) {
  Arena *arena = fuser->plan->arena;
  Epilogue epilogue = {fuser_tasks(fuser), .result = fuser->members.items[0].value};
  for (int i = 0; i < fuser->members.count; i++) {
    const Member *member = &fuser->members.items[i];
    if (fuser_is_local(fuser, member))
      LIST_PUSH(arena, &epilogue.locals, task_target(member->task));
    else if (!member->is_overwritten)
      LIST_PUSH(arena, &epilogue.effects, member->effect);
  }
  return epilogue;
}

Epilogue offer_seed_alone(const Offer *offer) {
  Epilogue alone = {0};
  LIST_PUSH(offer->plan->arena, &alone.tasks, offer->tasks[0]);
  return alone;
}

static Epilogue gather_readers(Offer *offer, const Holder *holder) {
  Offer trial = offer_copy(offer);
  Fuser fuser = fuser_create(holder, &trial);
  if (!task_defines_target(offer->tasks[0]) || fuser_take_next(&fuser))
    return offer_seed_alone(offer);
  fuser_take_all(&fuser);
  Epilogue epilogue = collect(&fuser);
  if (fuser.count == 1 || !epilogue.effects.count ||
      (holder->is_complete && !holder->is_complete(&fuser)))
    return offer_seed_alone(offer);
  offer_assign(offer, &trial);
  return epilogue;
}

Epilogue offer_find_epilogue(Offer *offer, int most_readers) {
  if (offer->count == 1 || task_target(offer->tasks[0])->array) return offer_seed_alone(offer);
  return gather_readers(offer, &(Holder){sizeof(Fuser), 1 + most_readers, admit, has_all_readers});
}

Epilogue offer_find_further_stores(Offer *offer, int most_readers) {
  if (offer->count == 1 || !plan_may(offer->plan, LIBERTY_REGROUPING))
    return offer_seed_alone(offer);
  return gather_readers(offer,
                        &(Holder){sizeof(Fuser), 1 + most_readers, .admit = admit_unless_pinned});
}

TermList group_adopt_epilogue(Plan *plan, Group *group, const Epilogue *epilogue,
                              const Term *value) {
  for (int i = 0; i < epilogue->locals.count; i++)
    group_keep_local(plan, group, epilogue->locals.items[i]);
  TermList effects = {0};
  for (int i = 0; i < epilogue->effects.count; i++)
    LIST_PUSH(plan->arena, &effects,
              term_replace(epilogue->effects.items[i], epilogue->result, value));
  return effects;
}
