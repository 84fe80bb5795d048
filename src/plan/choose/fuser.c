#include "plan/choose/fuser.h"

#include <string.h>

// ---- The walk ----

Fuser fuser_create(const Holder *holder, Offer *offer) {
  return (Fuser){holder, offer->plan, .offer = offer};
}

const char *fuser_take_next(Fuser *fuser) {
  Plan *plan = fuser->plan;
  const Holder *holder = fuser->holder;
  const void *before = arena_copy(plan->arena, fuser, 1, holder->size);
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  const char *reason = holder->admit(fuser, fuser->offer->tasks[fuser->count]);
  if (reason) {
    memcpy(fuser, before, holder->size);
    plan_roll_back(plan, checkpoint);
  } else {
    fuser->count++;
  }
  return reason;
}

static void note_left_out(Fuser *fuser, const char *reason) {
  Arena *arena = fuser->plan->arena;
  const Task *task = fuser->offer->tasks[fuser->count];
  if (!fuser->remark)
    fuser->remark =
        text_format(arena, "Fusion left out %s%s, which %s.", task->effect ? "" : "the loop over ",
                    task->effect ? task_label(arena, task) : task->name, reason);
}

void fuser_take_all(Fuser *fuser) {
  const Holder *holder = fuser->holder;
  while (fuser->count < fuser->offer->count &&
         !(holder->is_complete && holder->is_complete(fuser))) {
    const char *reason = fuser_take_next(fuser);
    if (!reason) continue;
    note_left_out(fuser, reason);
    if (fuser->members.count >= holder->most_members) return;
    offer_pass_over(fuser->offer, fuser->count);
  }
}

// ---- Fitting ----

void fuser_learn(Fuser *fuser, TermList accesses) {
  for (int i = 0; i < accesses.count; i++)
    if (!LIST_HAS(&fuser->accesses, accesses.items[i]))
      LIST_PUSH(fuser->plan->arena, &fuser->accesses, accesses.items[i]);
}

Task *fuser_fit(Fuser *fuser, const Task *task, const AxisList *axes) {
  Table replacements = {.arena = fuser->plan->arena};
  Pairing pairing = pairing_create(&fuser->plan->class, axes, &fuser->accesses, &replacements);
  TermList accesses = task_accesses(task);
  if (!pair_indices(&pairing, &task->axes, &accesses)) return NULL;
  Task *renamed = pairing_rename(&pairing, task, axes);
  fuser_learn(fuser, task_accesses(renamed));
  return renamed;
}

// ---- Forwarding ----

static int count_writers(const Fuser *fuser, const Tensor *tensor) {
  int count = 0;
  for (int i = 0; i < fuser->members.count; i++)
    count += !fuser->members.items[i].is_overwritten &&
             task_target(fuser->members.items[i].task) == tensor;
  return count;
}

static const Term *recompute(Fuser *fuser, const Member *writer, const Term *read) {
  Table subscripts = task_axes_at(writer->task, read);
  LIST_PUSH(subscripts.arena, &fuser->forwarded, read);
  for (int i = 0; i < writer->forwarded.count; i++)
    LIST_PUSH(subscripts.arena, &fuser->forwarded,
              term_substitute(writer->forwarded.items[i], &subscripts));
  return term_substitute(writer->value, &subscripts);
}

static const Term *forward_read(const Term *term, void *context) {
  Fuser *fuser = context;
  if (term->kind != TERM_READ || !count_writers(fuser, term->read.tensor)) return term;
  int found = fuser_find_writer(fuser, term);
  const Member *writer = found < 0 ? NULL : &fuser->members.items[found];
  if (writer && writer->is_recomputed) return recompute(fuser, writer, term);
  if (writer && writer->value && term == member_place(writer)) return writer->value;
  fuser->unforwarded = term->read.tensor;
  return term;
}

const Term *fuser_forward(Fuser *fuser, const Term *term) {
  return term_rewrite(term, forward_read, fuser);
}

bool fuser_is_local(const Fuser *fuser, const Member *member) {
  const Tensor *target = task_target(member->task);
  return member->value && count_writers(fuser, target) == 1 &&
         !offer_needs_stored(fuser->offer, fuser->count, target);
}

// ---- Adding ----

TaskList fuser_tasks(const Fuser *fuser) {
  TaskList tasks = {0};
  for (int i = 0; i < fuser->members.count; i++)
    LIST_PUSH(fuser->plan->arena, &tasks, fuser->members.items[i].task);
  return tasks;
}

static void add_reads(Fuser *fuser, const Term *term, Timing timing, bool is_in_effect) {
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    LIST_PUSH(fuser->plan->arena, &fuser->reads,
              (Touch){reads.items[i], timing, fuser->members.count, is_in_effect});
}

void fuser_evaluate(Fuser *fuser, const Term *term, Timing timing) {
  add_reads(fuser, term, timing, false);
}

static bool runs_as_written(const Member *a, const Member *b) {
  return a->timing == b->timing && (a->timing == TIMING_IN_ORDER || a->timing == TIMING_AFTER);
}

// Where stores keep no order, an earlier one to the same elements is dropped. Returns whether the
// member's is then the only one.
static bool supersede(Fuser *fuser, const Member *member) {
  int found = fuser_find_writer(fuser, member_place(member));
  if (found < 0) return true;
  const Member *earlier = &fuser->members.items[found];
  if (runs_as_written(earlier, member)) return true;
  bool is_covered = member->is_recomputed || member_place(earlier) == member_place(member);
  if (!earlier->value || !member->value || !is_covered) return false;
  // The list is shared with the state that a refusal puts back.
  fuser->members.items =
      arena_copy(fuser->plan->arena, fuser->members.items, fuser->members.count, sizeof(Member));
  LIST_DETACH(&fuser->members);
  fuser->members.items[found].is_overwritten = true;
  return true;
}

const char *fuser_add(Fuser *fuser, Member member) {
  Arena *arena = fuser->plan->arena;
  if (fuser->members.count == fuser->holder->most_members)
    return text_format(arena, "would make more than %d statements for one launch",
                       fuser->members.count);
  if (fuser->unforwarded)
    return text_format(arena, "reads elements of %s that other threads write",
                       fuser->unforwarded->name);
  if (!supersede(fuser, &member))
    return text_format(arena, "stores to other elements of %s", task_target(member.task)->name);
  add_reads(fuser, member.effect, member.timing, true);
  int first_read = fuser->reads.count;
  while (first_read && fuser->reads.items[first_read - 1].member == fuser->members.count)
    first_read--;
  member.forwarded = fuser->forwarded;
  fuser->forwarded = (TermList){0};
  LIST_PUSH(arena, &fuser->members, member);
  return fuser_find_hazard(fuser, first_read);
}
