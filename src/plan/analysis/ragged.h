// Sums over a range that data gives, which all the elements of a row have in common:
//
//   Y[r, d] = sum[j in Start[r]..Start[r + 1]](X[Column[j], d])
//
// A thread that takes several values of d runs the loop once for them all, with wide loads.
#ifndef PLAN_RAGGED_H
#define PLAN_RAGGED_H

#include "plan/plan.h"

// Whether the term is a sum over one range whose ends are read from memory.
bool term_is_ragged_sum(const Term *term);
// The long axis along which the task stores, if all its long reductions are such sums whose ranges
// do not use it; otherwise null.
const Axis *ragged_row_axis(Plan *plan, const Task *task);

#endif
