// Finding the tasks of a stream. Each task's reads of the ones before it are replaced by their
// definitions, so it makes no difference which steps the user gave names to.
#include "plan/choose/fuser.h"
#include "plan/skeleton/stream/steps.h"

enum { MOST_TASKS = 16, LARGEST_EXPANSION = 1 << 11 };

typedef struct {
  Fuser fuser;
  int last; // the member with the second product, or -1 until there is one
} Expander;

static bool holds_running_maximum(const Term *term) {
  TermList reductions = term_find(term, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++)
    if (reductions.items[i]->monoid == MONOID_MAX &&
        reductions.items[i]->operands.items[0]->has_reduction)
      return true;
  return false;
}

// The second product is a sum that holds the maximum, and has an axis that the maximum lacks.
static bool has_second_product(const Task *task) {
  TermList reductions = term_find(task->effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    const Term *maximum = reductions.items[i];
    if (maximum->monoid != MONOID_MAX) continue;
    for (int n = i + 1; n < reductions.count; n++) {
      const Term *sum = reductions.items[n];
      for (int k = 0; k < task->axes.count && holds_running_maximum(sum); k++)
        if (term_uses(sum, task->axes.items[k].symbol) &&
            !term_uses(maximum, task->axes.items[k].symbol))
          return true;
    }
  }
  return false;
}

// The effect of a member with one result for each row, over the axes of the last one; or null.
static const Term *as_row_effect(const Expander *expander, const Member *member) {
  const Fuser *fuser = &expander->fuser;
  const Member *last = &fuser->members.items[expander->last];
  Table replacements = {.arena = fuser->plan->arena};
  Pairing pairing =
      pairing_create(&fuser->plan->class, &last->task->axes, &last->forwarded, &replacements);
  TermList accesses = task_accesses(member->task);
  if (!pair_by_accesses(&pairing, &member->task->axes, &accesses) || pairing.free.count != 1)
    return NULL;
  return term_substitute(member->effect, &replacements);
}

static bool is_plain(const Task *task) { return task->effect && task_defines_target(task); }

// Row results that follow the second product, such as a log-sum-exp, join the launch too.
static bool is_row_result(const Expander *expander, const Member *member) {
  const Task *last = expander->fuser.members.items[expander->last].task;
  return !term_reads(member->task->effect, task_target(last)) &&
         task_target(member->task) != task_target(last) && holds_running_maximum(member->effect) &&
         as_row_effect(expander, member);
}

static const char *admit(Fuser *fuser, const Task *task) {
  const Expander *expander = (Expander *)fuser;
  if (!is_plain(task)) return "does not define its whole target at once";
  const Term *effect = fuser_forward(fuser, task->effect);
  Member member = {(Task *)task, effect, effect->operands.items[0], TIMING_REPEATED,
                   .is_recomputed = true};
  if (expander->last >= 0 && !is_row_result(expander, &member)) return "is no result of a row";
  if (effect->size > LARGEST_EXPANSION) return "would be a very long expression";
  return fuser_add(fuser, member);
}

static const char *place_results(Streamer *streamer, const Expander *expander) {
  const Fuser *fuser = &expander->fuser;
  Plan *plan = streamer->plan;
  for (int i = 0; i < fuser->members.count; i++) {
    const Member *member = &fuser->members.items[i];
    Tensor *target = task_target(member->task);
    if (i == expander->last || member->is_overwritten) continue;
    if (fuser_is_local(fuser, member)) {
      group_keep_local(plan, streamer->group, target);
      continue;
    }
    const Term *effect = as_row_effect(expander, member);
    if (!effect)
      return text_format(plan->arena,
                         "%s must be stored, and has more than one element for each row",
                         target->name);
    LIST_PUSH(plan->arena, &streamer->stream->row_effects, effect);
  }
  return NULL;
}

// Takes every task up to the one with the second product, and returns that expanded; or null.
static const Task *take_through_product(Expander *expander) {
  Fuser *fuser = &expander->fuser;
  while (fuser->count < fuser->offer->count && !fuser_take_next(fuser)) {
    const Member *member = &fuser->members.items[fuser->count - 1];
    const Task *task =
        task_with(fuser->plan->arena, member->task, member->task->axes, member->effect);
    if (!has_second_product(task)) continue;
    expander->last = fuser->count - 1;
    return task;
  }
  return NULL;
}

// Most programs are told apart by this, before anything is expanded.
static bool takes_maximum(const Offer *offer) {
  for (int i = 0; i < offer->count && i < MOST_TASKS && is_plain(offer->tasks[i]); i++) {
    const Term *effect = offer->tasks[i]->effect;
    TermList reductions = effect->has_reduction ? term_find(effect, TERM_REDUCE) : (TermList){0};
    for (int n = 0; n < reductions.count; n++)
      if (reductions.items[n]->monoid == MONOID_MAX) return true;
  }
  return false;
}

const char *stream_expand(Streamer *streamer) {
  static const Holder HOLDER = {sizeof(Expander), MOST_TASKS, .admit = admit};
  Offer *offer = streamer->offer;
  Plan *plan = streamer->plan;
  if (!offer->tasks[0]->effect || !offer->tasks[0]->effect->has_reduction)
    return "it does not start with a product";
  if (!takes_maximum(offer)) return "no maximum is taken over its results";
  Expander expander = {fuser_create(&HOLDER, offer), .last = -1};
  const Task *task = take_through_product(&expander);
  if (!task) return "no second product follows a maximum over its results";
  fuser_take_all(&expander.fuser);
  streamer->count = expander.fuser.count;
  const char *refusal = place_results(streamer, &expander);
  if (refusal) return refusal;

  Table groups = {.arena = plan->arena};
  const Task *split = task_split_groups(plan, task, &groups);
  streamer->axes = (split ? split : task)->axes;
  streamer->stream->effect = task->effect;
  stream_substitute(streamer->stream, &groups);
  return NULL;
}
