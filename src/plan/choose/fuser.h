// The fuser grows a region from the tasks on offer, for every skeleton. It walks the offer, writes
// each task over the region's axes, forwards what earlier members store, and tests for hazards. A
// skeleton says only what it can hold, and when its kernel evaluates each part:
//
//     static const char *admit(Fuser *fuser, const Task *task) {
//       Task *own = fuser_fit(fuser, task, &fuser->axes);
//       if (!own) return "runs over other points";
//       const Term *effect = fuser_forward(fuser, own->effect);
//       return fuser_add(fuser, (Member){own, effect, effect->operands.items[0], TIMING_ANY});
//     }
//
// A reason is the rest of a sentence about the task.
#ifndef PLAN_FUSER_H
#define PLAN_FUSER_H

#include "plan/analysis/pairing.h"
#include "plan/skeleton/skeleton.h"

// When a kernel evaluates a term. That decides which of the region's stores may meet its reads.
typedef enum {
  TIMING_ANY,          // at any time, so only its own member's store may
  TIMING_REPEATED,     // the same, and in several threads, so not even that
  TIMING_FIRST,        // before a barrier that the stores follow, so those to the very element may
  TIMING_POINT_FIRST,  // the same with no barrier, so only those that have all of the axes
  TIMING_LATEST_FIRST, // stores run in reverse, so earlier members' over the same axes may
  TIMING_IN_ORDER,     // one thread runs a point's members as written, so all of that point's may
  TIMING_AFTER,        // in later launches, as written. Such a member's store meets nothing.
} Timing;

// A task that the region holds, or one within a loop that it holds.
typedef struct {
  Task *task;
  const Term *effect; // with the others' values forwarded
  const Term *value;  // what later members get for reading its place, or null
  Timing timing;      // of the effect
  // The value is computed again for a read of any other element. The task defines its target.
  bool is_recomputed;

  // The fuser fills these in.
  bool is_overwritten;
  TermList forwarded; // the reads that values replaced in its effect, or in those values
} Member;

// An access that the kernel makes for a member.
typedef struct {
  const Term *place;
  Timing timing;
  int member;
  bool is_in_effect;
} Touch;

typedef struct Fuser Fuser;

// What a skeleton can hold. Its own state is a struct of `size` bytes that starts with the Fuser.
// That is put back when a task is turned away, so its lists may only be appended to.
typedef struct {
  size_t size;
  int most_members;
  // Adds the task's members, or returns why it cannot.
  const char *(*admit)(Fuser *fuser, const Task *task);
  bool (*is_complete)(const Fuser *fuser); // so it wants no more tasks; may be null
} Holder;

struct Fuser {
  const Holder *holder;
  Plan *plan;
  Offer *offer;      // null if the skeleton only tries a task, by calling `admit` itself
  int count;         // of the offered tasks that it has taken
  AxisList axes;     // of the region's points
  TermList accesses; // over those, which guide the pairing of later tasks
  LIST(Member) members;
  const char *remark; // why the first task that was passed over could not join, or null

  LIST(Touch) reads;
  TermList forwarded;        // for the member to come
  const Tensor *unforwarded; // it reads this where no member is known to have stored
};

// ---- The walk (fuser.c) ----

Fuser fuser_create(const Holder *holder, Offer *offer);
// Takes the next task on offer, or returns why not. One that is turned away leaves no trace.
const char *fuser_take_next(Fuser *fuser);
// Takes all the further tasks that it can, and passes over the rest.
void fuser_take_all(Fuser *fuser);

// ---- Members (fuser.c) ----

// The task over those of `axes` that its own pair with, or null if some do not. Its accesses are
// learnt.
Task *fuser_fit(Fuser *fuser, const Task *task, const AxisList *axes);
void fuser_learn(Fuser *fuser, TermList accesses);
// The term, with the members' values in place of reads of what they store.
const Term *fuser_forward(Fuser *fuser, const Term *term);
// Notes a term that is evaluated for the member to come, apart from its effect.
void fuser_evaluate(Fuser *fuser, const Term *term, Timing timing);
// Returns why that would change a result, or null.
const char *fuser_add(Fuser *fuser, Member member);

static inline const Term *member_place(const Member *member) {
  return task_store(member->task)->store.place;
}
TaskList fuser_tasks(const Fuser *fuser); // the members'
// Whether the member's target need never be in memory, since all who read it got its value.
bool fuser_is_local(const Fuser *fuser, const Member *member);

// ---- Hazards (fuser_hazards.c) ----

// The last member that may store to an element of the access, or -1.
int fuser_find_writer(const Fuser *fuser, const Term *access);
// Why the last member's store, or a read from `first_read` on, cannot share the launch; or null.
const char *fuser_find_hazard(const Fuser *fuser, int first_read);

#endif
