// Values that know how far another correct implementation's may be from them. The language lets
// the compiler reorder sums, fuse multiplies and approximate functions, so a float is really a
// small interval, and whatever is decided from it (a comparison, a cast, an argmax) may be too.
#ifndef INTERP_VALUE_H
#define INTERP_VALUE_H

#include <math.h>

#include "ir/scalar.h"

typedef struct {
  Scalar scalar;
  double error; // 0 if the language fixes the value; infinite if it may be anything, even NaN
} Value;

static inline Value value_exact(Scalar scalar) { return (Value){scalar, 0}; }
static inline Value value_index(int64_t index) { return (Value){{TYPE_I64, .i = index}, 0}; }

// The gap between 1 and the next value of a float type, and between 0 and the next.
double float_epsilon(Type type);
double float_smallest(Type type);
double float_largest(Type type);

// How far apart two values of one type are: 0 for two NaNs, and infinite for one.
double scalar_distance(Scalar a, Scalar b);

// The error of `result`, which is `op` applied to `operands`. Functions need be no more accurate
// than `coarsest`, the least precise float type that the program stores.
double value_error(Op op, const Value *operands, Scalar result, Type coarsest);

Value value_converted(Value value, Type to);

// `chosen`, with an error that also admits `other`.
Value value_either(Value chosen, Value other);

#endif
