// What the parts of row fusion share: the tasks taken so far, and the program that they make.
#ifndef PLAN_REDUCE_ROW_FUSER_H
#define PLAN_REDUCE_ROW_FUSER_H

#include "plan/choose/fuser.h"
#include "plan/skeleton/reduce/frame.h"
#include "plan/skeleton/reduce/reduce.h"

enum { MOST_ROW_TASKS = 24 }; // bounds the planner's work, and the kernel's size

typedef struct {
  Fuser fuser;
  Frame frame;
  RowProgram program;
  const Term *is_used; // whether the row uses any of the folds
  bool folds_columns;  // it may
  // The tasks up to the first with a reduction, which were fitted from that one backwards.
  int anchor;
  Task *leading[MOST_ROW_TASKS];
} RowFuser;

// Fills in the fusion (collect.c).
void row_fuser_collect(RowFuser *rows, Fusion *fusion);

#endif
