// The arithmetic of running reductions (plan/running.h).
#ifndef CODEGEN_RUNNING_H
#define CODEGEN_RUNNING_H

#include "codegen/kernel.h"
#include "plan/running.h"

// What the leading reduction has made of some points: their maximum, or their sum and number.
typedef struct {
  const Value *lead, *count;
} Basis;

// The centre to take those points' terms about. It is never -inf, which would make NaN of a point
// that is masked out.
const Value *running_centre(Builder *b, Running kind, Basis basis);
// Given the sum of their terms about that centre, returns the sum about `to`.
const Value *running_move(Builder *b, Running kind, const Value *sum, Basis basis, const Value *to);

// exp(x) for an f32 x of at most 0, as a term of a sum in which another term is 1. Its error is
// that of a few roundings of that sum, though not of the term itself.
const Value *running_weight(Builder *b, const Value *x);

#endif
