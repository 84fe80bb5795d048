// What each scalar operation and conversion means, on the host.
#ifndef IR_SCALAR_H
#define IR_SCALAR_H

#include "base/arena.h"
#include "ir/ops.h"

// The number converted to `type`, as by scalar_cast().
Scalar scalar_from_int(Type type, int64_t value);
Scalar scalar_from_double(Type type, double value);
double scalar_to_double(Scalar value);
bool scalar_is_nan(Scalar value);

// The language's cast: rounds to nearest even, wraps between integers, saturates from floats.
Scalar scalar_cast(Scalar value, Type to);
// The same bits, in a type of the same width.
Scalar scalar_bitcast(Scalar value, Type to);
// Whether an integer type, or bool, holds the number exactly.
bool scalar_fits(Scalar number, Type type);

// Takes op_info(op)->arity operands, typed as ops.h says, and rounds the result to its type.
Scalar scalar_apply(Op op, const Scalar *operands);

// One element as arrays store it. `address` need not be aligned.
Scalar scalar_load(Type type, const void *address);
void scalar_store(Scalar value, void *address);

// The shortest text that reads back as the same value, in the language's spelling and whatever
// the locale: `true`, `-3`, `0.1`, `2.0`, `1e-05`, `-inf`.
const char *scalar_text(Arena *arena, Scalar value);

#endif
