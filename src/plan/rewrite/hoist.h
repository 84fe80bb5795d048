// What the two halves of hoisting share: hoist_choice.c decides, and hoist.c moves.
#ifndef PLAN_HOIST_H
#define PLAN_HOIST_H

#include "plan/plan.h"

// Walks that follow every path through a term are not tried on one that unfolds to more.
enum { LARGEST_UNFOLDED = 1024 };

typedef struct {
  Plan *plan;
  const Task *task;
  const Symbol *loop;
  TaskList *before;
  Table hoisted;     // reads of the new tensors, by the reduction that each stands for
  bool is_shared;    // the task has several large reductions
  const Term *first; // of those, or null
  int *misplaced;    // if set, nothing is hoisted, and those that would gain are only counted
  TermList sorts;    // that stay in the task
} Hoister;

// The ranges around a term.
typedef struct {
  AxisList indices;         // an extent is null where the range is not a box
  bool is_certain;          // the term is evaluated at every point of them
  const Term *path;         // or else wherever this holds; null if no condition says that
  bool is_within_reduction; // a large one
  bool is_within_scan;      // whose threads would each take a whole reduction alone
  Table *done;
  int64_t copies; // that the reductions around it unroll it into; 0 for none
} LoopNest;

bool wants_hoisting(const Hoister *hoister, const Term *reduction, const LoopNest *nest);
// Counts its results among those that are stored only for speed, if there is room.
bool hoist_reserve_room(Plan *plan, const Term *reduction, const LoopNest *nest);
// The axis of a long scan that may fault, and that only some points evaluate; or null. Where it
// stands, each of those would walk its whole prefix.
const Axis *guarded_scan_axis(const Term *reduction, const LoopNest *nest);
// Whether one of its reads takes consecutive elements along the index.
bool reduction_is_read_along(const Term *reduction, const Symbol *index);

#endif
