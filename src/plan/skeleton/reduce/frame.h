// A Frame is the rows and columns of one reduction. Other tasks can share its launch once their
// indices are written in the frame's, which is done by comparing the subscripts that they use.
#ifndef PLAN_REDUCE_FRAME_H
#define PLAN_REDUCE_FRAME_H

#include "plan/ir/task.h"
#include "plan/sizes/size_class.h"

typedef struct {
  Arena *arena;
  SizeClass *class;
  AxisList rows;
  RangeList columns;
  const TermList *accesses; // those known so far, over the frame's indices
} Frame;

// The frame of one of a task's reductions. Its columns are the reduction's leading ranges that have
// an extent, or else just the first. `accesses` starts as the reduction's reads and the task's
// place.
Frame frame_create(SizeClass *class, const Task *task, const Term *reduction, TermList *accesses);
// The rows, and then the columns that have an extent.
AxisList frame_axes(const Frame *frame);

// Whether every column has an extent and there are rows, so that the two can change places.
bool frame_can_transpose(const Frame *frame);
Frame frame_transposed(const Frame *frame);

// A task has FIT_COLUMNS if it runs once for each row of the transposed frame.
typedef enum { FIT_NONE, FIT_ROWS, FIT_POINTS, FIT_COLUMNS } Fit;

// Whether a task over some of the frame's axes runs once for each row, or once for each point.
Fit frame_fit_of(const Frame *frame, const Task *task);

// If a reduction runs along the frame's columns, returns what it combines at each; otherwise null.
// `replacements` learns the reduction's indices as Polys of the frame's.
const Term *frame_fit_reduction(const Frame *frame, const Term *reduction, Table *replacements);

// Whether data picks a row that the one column then runs along.
bool frame_gathers_rows(const Frame *frame);
// Whether some read has each of the frame's indices, and no two in one subscript unless they count
// through it, or is gathered. So it is no window and no product: each element belongs to one row.
bool frame_has_own_rows(const Frame *frame);

#endif
