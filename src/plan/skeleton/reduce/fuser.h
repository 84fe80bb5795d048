// What the parts of row fusion share: the tasks taken so far, and the program that they make.
#ifndef PLAN_REDUCE_FUSER_H
#define PLAN_REDUCE_FUSER_H

#include "plan/skeleton/reduce/frame.h"
#include "plan/skeleton/reduce/reduce.h"

// A task that has been taken.
typedef struct {
  Task *task;
  Fit fit;
  const Term *effect; // over memory as it was, and handles
  const Term *value;  // what later tasks get for reading its place, if that is known
  int first_fold, end_fold;
  bool is_overwritten;
} Member;

typedef struct {
  Plan *plan;
  Frame frame;
  RowProgram program;
  LIST(Member) members;
  const Term *is_used; // whether the row uses any of the folds
  bool folds_columns;  // it may
} Fuser;

static inline const Term *member_place(const Member *member) {
  return task_store(member->task)->store.place;
}

// ---- reduce/hazards.c ----

// The members that store to the tensor, and are not overwritten.
int fuser_count_writers(const Fuser *fuser, const Tensor *tensor);
// Whether anything but the member's own store reads the handle.
bool fuser_uses_value(const Fuser *fuser, const RowValue *value);
// Whether something could see the store of member `number`, which it must not. A fold may read the
// very element, since folds come before stores, and so may a later store over the same points.
bool fuser_sees_store(const Fuser *fuser, int number);

// ---- reduce/collect.c ----

// Fills in all of the fusion but `why_not_more`.
void fuser_make_program(Fuser *fuser, const Offer *offer, Fusion *fusion);

#endif
