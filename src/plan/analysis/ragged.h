// Sums over a range that data gives, which all the elements of a row have in common:
//
//   Y[r, d] = sum[j in Start[r]..Start[r + 1]](X[Column[j], d])
//
// A thread that takes several values of d runs the loop once for them all, with wide loads.
#ifndef PLAN_RAGGED_H
#define PLAN_RAGGED_H

#include "plan/plan.h"

// Whether the term is a sum, a maximum or a minimum over one range whose ends are read from memory.
bool term_is_ragged_sum(const Term *term);
// Whether data gives each point of the axes a range of its own, of any length.
bool range_is_ragged(Range range, const AxisList *axes);
// Whether the task stores at each point of such a range, and may do so in any order:
//
//   Y[Column[p]] += X[r] where p in Start[r]..Start[r + 1]
bool task_is_ragged_walk(const Task *task);
// The long axis along which the task stores, if all its long reductions are such sums whose ranges
// do not use it; otherwise null.
const Axis *ragged_row_axis(Plan *plan, const Task *task);

#endif
