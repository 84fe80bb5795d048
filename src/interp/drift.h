// The error that really builds up, as against the worst that could.
//
// Imagine a few more runs of the program. In each, every stored float is moved by a random
// multiple, about 1 or -1, of the most that its own statement could round away. A value's drift is
// where that leaves it in each run. It is carried through each operation by the slope, with its
// sign, so errors cancel here as they do on a GPU:
//
//   B = A + 1       B drifts as A does
//   C = 2 * A - B   so does C, although intervals would give it three times A's error
//
// An error is never more than a wide margin times the typical drift. Within a statement nothing is
// left to chance: its roundings and jumps add up at their worst, as its `fresh` error.
#ifndef INTERP_DRIFT_H
#define INTERP_DRIFT_H

#include "interp/value.h"

// A value's drift and fresh error in its own units, for adding up.
typedef struct {
  double runs[RUN_COUNT];
  double fresh;
} Deviation;

// Only floats drift. An integer's error, like one too large or too small to scale, is always fresh.
static inline bool drift_is_possible(Type type, double error) {
  return isnormal(error) && type_is_float(type);
}

// Adds what an operand brings to a result that has this slope in it.
void deviation_add(Deviation *deviation, const Value *operand, double slope);
// The value that has this deviation, where `error` is the worst case.
Value deviation_value(const Deviation *deviation, Scalar scalar, double error);

// The root mean square of the drift, and that plus the fresh error.
double drift_spread(const Value *value);
double drift_typical(const Value *value);

// Whether both are one stored value, to which any implementation gives one rounding.
bool drift_is_shared(const Value *a, const Value *b);

// The value with its error capped by its drift.
Value drift_capped(Value value);
// The value with more fresh error.
Value drift_widened(Value value, double error);
// The value as it is stored: capped, and with its fresh error turned into drift.
Value drift_settled(Value value, uint64_t *random);

#endif
