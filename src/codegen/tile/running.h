// The arithmetic of running reductions (plan/analysis/running.h).
#ifndef CODEGEN_TILE_RUNNING_H
#define CODEGEN_TILE_RUNNING_H

#include "codegen/kernel/kernel.h"
#include "plan/analysis/running.h"

// What a sum of some points is taken about: their maximum, or their mean and their number.
typedef struct {
  const Value *from, *count;
} Basis;

// From the leading reduction's state: a maximum with no count, or a sum with one.
Basis running_basis(Builder *b, const Value *lead, const Value *count);
// The centre to take those points' terms about. It is never -inf, which would make NaN of a point
// that is masked out.
const Value *running_centre(Builder *b, Running kind, Basis basis);
// Given the sum of their terms about that centre, returns the sum about `to`.
const Value *running_move(Builder *b, Running kind, const Value *sum, Basis basis, const Value *to);

// exp(x) for an f32 x of at most 0, as a term of a sum in which another term is 1. Its error is
// that of a few roundings of that sum, though not of the term itself.
const Value *running_weight(Builder *b, const Value *x);

#endif
