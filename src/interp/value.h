// Values that know how far another correct implementation's may be from them. The language lets
// the compiler reorder sums, fuse multiplies and approximate functions, so a float is really a
// small interval, and whatever is decided from it (a comparison, a cast, an argmax) may be too.
//
// Intervals alone forget that errors cancel, and so grow exponentially with the steps of a
// program. A value therefore also has a drift, which says how its error depends on the roundings
// of earlier statements, and which caps the interval: see drift.h.
#ifndef INTERP_VALUE_H
#define INTERP_VALUE_H

#include <math.h>

#include "ir/scalar.h"

enum { RUN_COUNT = 8 };

// How far a value moves in each of a few runs with perturbed roundings, as shares of its error.
typedef struct {
  float runs[RUN_COUNT];
} Drift;

typedef struct {
  Scalar scalar;
  double error;     // 0 if the language fixes the value; infinite if it may be anything, even NaN
  double inherited; // the share of the error that `drift` stands for; the rest is this statement's
  Drift drift;
} Value;

static inline Value value_within(Scalar scalar, double error) {
  return (Value){.scalar = scalar, .error = error};
}
static inline Value value_exact(Scalar scalar) { return value_within(scalar, 0); }
static inline Value value_index(int64_t index) {
  return value_exact((Scalar){TYPE_I64, .i = index});
}

// How far apart two values of one type are: 0 for two NaNs, and infinite for one.
double scalar_distance(Scalar a, Scalar b);

// `op` of one operand, given twice, or of two. Functions need be no more accurate than `coarsest`,
// the least precise float type that the program stores.
Value value_applied(Op op, Value a, Value b, Type coarsest);

Value value_converted(Value value, Type to);
Value value_bitcast(Value value, Type to);

// `chosen`, with an error that also admits `other`.
Value value_either(Value chosen, Value other);

#endif
