// The elementwise readers of a temporary, which can be the epilogue of the launch that computes it.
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

Epilogue offer_find_epilogue(Offer *offer, int most_readers) {
  Task *seed = offer->tasks[0];
  const Tensor *target = task_target(seed);
  Epilogue alone = {0};
  LIST_PUSH(offer->plan->arena, &alone.tasks, seed);
  if (!most_readers || !task_defines_target(seed) || target->array) return alone;
  Holder holder = {sizeof(Fuser), 1 + most_readers, admit, has_all_readers};
  Fuser fuser = fuser_create(&holder, offer);
  if (fuser_take_next(&fuser)) return alone;
  fuser_take_all(&fuser);
  Epilogue epilogue = collect(&fuser);
  return has_all_readers(&fuser) && epilogue.effects.count ? epilogue : alone;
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
