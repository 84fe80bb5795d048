// The state of each monoid in registers, and how two states combine.
#include "codegen/tile/lower.h"

Partial partial_identity(Builder *b, Monoid monoid, Type type) {
  return (Partial){value_constant(b, monoid_identity(monoid, type)),
                   monoid_finds_index(monoid) ? value_int(b, TYPE_I64, -1) : NULL};
}

Partial partial_declare(Builder *b, const char *name, Monoid monoid, Type type) {
  Partial identity = partial_identity(b, monoid, type);
  Partial partial = {build_variable(b, name, type, identity.value), NULL};
  if (identity.where)
    partial.where =
        build_variable(b, text_format(builder_arena(b), "%s_at", name), TYPE_I64, identity.where);
  return partial;
}

const Value *partial_result(Builder *b, Monoid monoid, Partial partial) {
  if (!partial.where) return partial.value;
  if (monoid_finds_index(monoid)) return partial.where;
  return value_call(b, partial.value->type, "ldexp", NO_POLYS,
                    VALUES(partial.value, partial.where));
}

// ---- Products ----

Partial partial_of_factor(Builder *b, const Value *factor) {
  factor = build_let(b, "factor", factor);
  return (Partial){value_call(b, factor->type, "hd_fraction", NO_POLYS, VALUES(factor)),
                   value_call(b, TYPE_I32, "hd_exponent", NO_POLYS, VALUES(factor))};
}

// ---- Extremes ----

// Whether x is strictly further toward the monoid's extreme than y. NaN is the furthest of all.
static const Value *is_beyond(Builder *b, Monoid monoid, const Value *x, const Value *y) {
  bool is_max = monoid == MONOID_ARGMAX;
  if (!type_is_float(x->type)) return value_binary(b, is_max ? OP_GREATER : OP_LESS, x, y);
  const Value *is_behind = value_binary(b, is_max ? OP_LESS_EQUAL : OP_GREATER_EQUAL, x, y);
  return value_and(b, value_unary(b, OP_NOT, is_behind), value_binary(b, OP_EQUAL, y, y));
}

// An empty state holds the identity and -1. A real point may hold the identity too, so emptiness is
// tested apart; as an unsigned number, -1 also loses every tie.
static void combine_extremes(Builder *b, Monoid monoid, Partial total, Partial next,
                             bool is_later) {
  const Value *value = build_let(b, "candidate", next.value);
  const Value *wins = is_beyond(b, monoid, value, total.value);
  const Value *wins_tie;
  if (is_later) {
    wins_tie = value_binary(b, OP_LESS, total.where, value_int(b, total.where->type, 0));
  } else {
    Type bits = total.where->type == TYPE_I32 ? TYPE_U32 : TYPE_U64;
    const Value *is_earlier =
        value_binary(b, OP_LESS, value_cast(b, next.where, bits), value_cast(b, total.where, bits));
    wins_tie =
        value_and(b, value_unary(b, OP_NOT, is_beyond(b, monoid, total.value, value)), is_earlier);
  }
  build_if(b, value_binary(b, OP_OR, wins, wins_tie));
  build_store(b, total.value, value);
  build_store(b, total.where, value_cast(b, next.where, total.where->type));
  build_end(b);
}

void partial_combine(Builder *b, Monoid monoid, Partial total, Partial next, bool is_later) {
  if (monoid_finds_index(monoid))
    combine_extremes(b, monoid, total, next, is_later);
  else if (total.where)
    build_call(b, "hd_multiply_apart", NO_POLYS,
               VALUES(total.value, total.where, next.value, value_cast(b, next.where, TYPE_I32)));
  else
    build_store(b, total.value, value_binary(b, monoid_op(monoid), total.value, next.value));
}
