// A temporary that is stored as bf16 for a product hides the last bits of what it was computed
// from. That shelters every temporary that reaches the results only through such ones.
#ifndef PLAN_SHELTER_H
#define PLAN_SHELTER_H

#include "plan/plan.h"

typedef enum {
  SHELTER_BEHIND,  // all that depends on it is rounded for a product
  SHELTER_ROUNDED, // it is such an operand
  SHELTER_NONE,
} Shelter;

// A slice counts as its buffer, which other slices share.
static inline int tensor_storage_id(const Tensor *tensor) {
  return (tensor->whole ? tensor->whole : tensor)->id;
}

// By tensor_storage_id().
Shelter *find_shelters(Plan *plan, const TaskList *tasks);

#endif
