// Trials at rounded sizes. What a trial asks stays in the class, so one that only compares prices
// would otherwise part a sweep through every length by each length's alignment.
#ifndef PLAN_ROUNDED_H
#define PLAN_ROUNDED_H

#include "plan/sizes/size_class.h"

// How the class was before.
typedef struct {
  const Table *rounded;
  bool is_broad;
} Unrounded;

// Takes each open size of the extent for class_estimate() of it, unless that is its value.
Unrounded class_round_sizes(Arena *arena, SizeClass *class, const Poly *extent);
void class_unround(SizeClass *class, Unrounded before);

#endif
