#include "codegen/tile/running.h"

#include "ir/scalar.h"

Basis running_basis(Builder *b, const Value *lead, const Value *count) {
  if (!count) return (Basis){lead, NULL};
  count = build_let(b, "seen", value_cast(b, count, lead->type));
  const Value *divisor = value_binary(b, OP_MAX, count, value_int(b, lead->type, 1));
  return (Basis){build_let(b, "mean", value_binary(b, OP_DIV, lead, divisor)), count};
}

const Value *running_centre(Builder *b, Running kind, Basis basis) {
  if (kind == RUNNING_SQUARES) return basis.from;
  Type type = basis.from->type;
  const Value *is_empty =
      value_binary(b, OP_EQUAL, basis.from, value_constant(b, type_lowest(type)));
  return value_select(b, is_empty, value_int(b, type, 0), basis.from);
}

const Value *running_move(Builder *b, Running kind, const Value *sum, Basis basis,
                          const Value *to) {
  const Value *shift = value_binary(b, OP_SUB, basis.from, to);
  if (kind == RUNNING_EXPONENTIALS)
    return value_binary(b, OP_MUL, sum, value_unary(b, OP_EXP, shift));
  shift = build_let(b, "shift", shift);
  // The count goes first, so that no points times an overflowing square is 0 and not NaN.
  const Value *extra = value_binary(b, OP_MUL, value_binary(b, OP_MUL, basis.count, shift), shift);
  return value_binary(b, OP_ADD, sum, extra);
}

const Value *running_weight(Builder *b, const Value *x) {
  const Value *log2_e = value_constant(b, scalar_from_double(TYPE_F32, 1.4426950408889634));
  return value_call(b, TYPE_F32, "hd_fast_exp2", NO_POLYS,
                    VALUES(value_binary(b, OP_MUL, x, log2_e)));
}
