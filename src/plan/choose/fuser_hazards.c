// Whether the members of a region could see each other's stores too early, or too late.
#include "plan/analysis/overlap.h"
#include "plan/choose/fuser.h"

static Overlap overlap_with_store(const Member *writer, const Term *place, SymbolList loops) {
  return accesses_overlap((LoopedAccess){place, loops},
                          (LoopedAccess){member_place(writer), writer->task->loops},
                          &writer->task->axes);
}

// A schedule may be meant for a launch for each part of an array.
int fuser_find_writer(const Fuser *fuser, const Term *access) {
  for (int i = fuser->members.count - 1; i >= 0; i--) {
    const Member *member = &fuser->members.items[i];
    if (task_target(member->task) == access->read.tensor &&
        (member->is_recomputed || !plan_may(fuser->plan, LIBERTY_REGROUPING) ||
         overlap_with_store(member, access, (SymbolList){0}) != OVERLAP_NONE))
      return i;
  }
  return -1;
}

// The worst way in which the store of member `number` may meet the touch.
static Overlap tolerance(const Fuser *fuser, int number, const Touch *touch) {
  const Member *writer = &fuser->members.items[number];
  int axes = writer->task->axes.count;
  // Outside loops, a task has no hazard of its own.
  if (touch->member == number && touch->timing != TIMING_REPEATED && !writer->task->loops.count)
    return OVERLAP_ACROSS_POINTS;
  bool may_be_same = false;
  switch (touch->timing) {
  case TIMING_IN_ORDER: return OVERLAP_WITHIN_POINT;
  case TIMING_FIRST: may_be_same = writer->value; break;
  case TIMING_POINT_FIRST: may_be_same = writer->value && axes == fuser->axes.count; break;
  case TIMING_LATEST_FIRST:
    may_be_same =
        touch->member > number && fuser->members.items[touch->member].task->axes.count == axes;
    break;
  case TIMING_ANY:
  case TIMING_REPEATED:
  case TIMING_AFTER: break;
  }
  return may_be_same ? OVERLAP_SAME_ELEMENT : OVERLAP_NONE;
}

static bool is_disturbed(const Fuser *fuser, const Touch *touch, int number) {
  const Member *writer = &fuser->members.items[number];
  const Member *owner = &fuser->members.items[touch->member];
  if (task_target(writer->task) != touch->place->read.tensor || writer->is_overwritten ||
      writer->timing == TIMING_AFTER || (touch->is_in_effect && owner->is_overwritten))
    return false;
  Overlap tolerated = tolerance(fuser, number, touch);
  return tolerated != OVERLAP_ACROSS_POINTS &&
         overlap_with_store(writer, touch->place, owner->task->loops) > tolerated;
}

// Stores that keep no order never meet: fuser_add() has seen to that. Atomics of one task may come
// in any order, whichever iteration they belong to.
static bool is_store_disturbed(const Fuser *fuser, int last) {
  const Member *member = &fuser->members.items[last];
  if (member->timing != TIMING_IN_ORDER) return false;
  Touch store = {member_place(member), member->timing, .member = last};
  for (int i = 0; i < last + !task_store(member->task)->store.is_atomic; i++)
    if (is_disturbed(fuser, &store, i)) return true;
  return false;
}

const char *fuser_find_hazard(const Fuser *fuser, int first_read) {
  Arena *arena = fuser->plan->arena;
  int last = fuser->members.count - 1;
  const char *target = task_target(fuser->members.items[last].task)->name;
  for (int i = first_read; i < fuser->reads.count; i++)
    for (int n = 0; n <= last; n++)
      if (is_disturbed(fuser, &fuser->reads.items[i], n))
        return text_format(arena, "reads elements of %s that other threads write",
                           fuser->reads.items[i].place->read.tensor->name);
  for (int i = 0; i < first_read; i++)
    if (is_disturbed(fuser, &fuser->reads.items[i], last))
      return text_format(arena, "would have %s overwritten while it is still being read", target);
  if (is_store_disturbed(fuser, last))
    return text_format(arena, "stores to elements of %s that other threads write", target);
  return NULL;
}
