// The box of elements that a task stores to. Each axis moves one subscript in equal steps:
//
//     Y[2 * i + 1, N - 1 - j, 0]      steps of 2 from 1, of -1 from N - 1, and none from 0
#ifndef PLAN_BOX_H
#define PLAN_BOX_H

#include "plan/ir/task.h"

typedef struct {
  const Axis *axis; // null if the subscript is fixed, and the step is then 1
  int64_t step;     // positive, or -1
  const Poly *start;
} BoxSide;

// Whether its effect is one plain store to a box. If so, it fills in a side for each dimension.
bool task_stores_box(const Task *task, BoxSide *sides);

// A task that stores to a box, seen from an element of its target.
typedef struct {
  TermList conditions; // in pairs, each a lower and an upper bound; all hold within the box
  const Term *value;   // that it then gets
} BoxElement;

BoxElement task_box_element(const Task *task, const Term *element);

// Makes such a task run over the whole of its target, and returns the element at a point. Axes keep
// their names. Its effect is left for the caller to set.
const Term *task_widen_box(Task *task);
// The name of the axis that a fixed subscript then gets.
const char *box_side_name(Arena *arena, int dimension);

#endif
