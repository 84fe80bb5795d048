// Where two accesses of tasks over the same points can meet.
#ifndef PLAN_OVERLAP_H
#define PLAN_OVERLAP_H

#include "plan/ir/task.h"

// Each is worse than the one before. The examples are over the points (i, j).
typedef enum {
  OVERLAP_NONE,          // A[i, j] and B[i, j]; A[0, j] and A[1, j]
  OVERLAP_SAME_ELEMENT,  // A[i, j] twice, which no other point touches
  OVERLAP_WITHIN_POINT,  // A[i, j, t] and A[i, j, t - 1]
  OVERLAP_ACROSS_POINTS, // A[i, j] and A[j, i]
} Overlap;

// An access, and the loops around it that run within the kernel.
typedef struct {
  const Term *place;
  SymbolList loops;
} LoopedAccess;

Overlap accesses_overlap(LoopedAccess a, LoopedAccess b, const AxisList *points);

#endif
