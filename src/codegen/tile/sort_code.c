#include "codegen/tile/sort_code.h"

#include "ir/scalar.h"

static const Value *bits_of_highest(Builder *b, KeyFormat format) {
  int64_t bits = 0;
  scalar_store(type_highest(format.type), &bits);
  return value_int(b, key_code_type(format), bits);
}

const Value *key_encode(Builder *b, KeyFormat format, const Value *key) {
  Type type = key_code_type(format);
  if (type_is_float(format.type))
    return value_call(b, type, "hd_float_code", NO_POLYS,
                      VALUES(value_cast(b, key, format.type), bits_of_highest(b, format)));
  return value_binary(b, OP_SUB, value_cast(b, key, type), value_int(b, type, format.lowest));
}

const Value *key_decode(Builder *b, KeyFormat format, const Value *code, Type type) {
  if (type_is_float(format.type))
    return value_cast(b,
                      value_call(b, format.type, "hd_code_float", NO_POLYS,
                                 VALUES(code, value_int(b, format.type, 0))),
                      type);
  Type wide = type_bytes(type) > 4 ? TYPE_U64 : TYPE_U32;
  return value_cast(
      b, value_binary(b, OP_ADD, value_cast(b, code, wide), value_int(b, wide, format.lowest)),
      type);
}

const Value *code_is_negative_zero(Builder *b, KeyFormat format, const Value *code) {
  const Value *of_zero =
      value_int(b, code->type, (int64_t)((UINT64_C(1) << (format.bits - 1)) - 1));
  return value_cast(b, value_binary(b, OP_EQUAL, code, of_zero), code->type);
}

// ---- Searching in one thread ----

typedef struct {
  const Poly *column;
  const Value *code;
} Walk;

// Opens a loop along the row, which build_end() closes.
static Walk open_walk(Scope *outer, const Term *sort, const Poly *length) {
  Builder *b = scope_builder(outer);
  Scope *scope = scope_child(outer);
  KeyFormat format = key_format(sort_key(sort));
  Walk walk = {build_for(b, sort->bound.items[0]->name, build_int(b, 0), length, build_int(b, 1),
                         UNROLL_AUTO),
               NULL};
  scope_bind_index(scope, sort->bound.items[0], walk.column);
  walk.code = build_let(b, "code", key_encode(b, format, lower_term(scope, sort_key(sort))));
  if (type_is_float(format.type) && monoid_finds_index(sort->monoid))
    walk.code = build_let(
        b, "code", value_binary(b, OP_ADD, walk.code, code_is_negative_zero(b, format, walk.code)));
  return walk;
}

static void count_if(Builder *b, const Value *count, const Value *holds) {
  build_store(b, count, value_binary(b, OP_ADD, count, value_cast(b, holds, TYPE_I64)));
}

// `before` holds the number of keys with lesser codes.
static const Value *find_position(Scope *scope, const Term *sort, const Poly *length,
                                  const Value *rank, const Value *code, const Value *before) {
  Builder *b = scope_builder(scope);
  const Value *position = build_variable(b, "position", TYPE_I64, value_int(b, TYPE_I64, 0));
  Walk walk = open_walk(scope, sort, length);
  build_store(b, position,
              value_select(b, value_binary(b, OP_LESS_EQUAL, before, rank),
                           value_index(b, walk.column), position));
  count_if(b, before, value_binary(b, OP_EQUAL, walk.code, code));
  build_end(b);
  return position;
}

const Value *search_for_rank(Scope *scope, const Term *sort, const Poly *length,
                             const Value *rank) {
  Builder *b = scope_builder(scope);
  KeyFormat format = key_format(sort_key(sort));
  Type type = key_code_type(format);
  const Value *zero = value_int(b, TYPE_I64, 0);
  rank = build_let(b, "rank", rank);
  const Value *code = build_variable(b, "found", type, value_int(b, type, 0));
  const Value *before = build_variable(b, "before", TYPE_I64, zero);
  const Poly *step = build_for(b, "step", build_int(b, 0), build_int(b, format.bits),
                               build_int(b, 1), UNROLL_NEVER);
  const Value *bit = value_binary(b, OP_SHIFT_LEFT, value_int(b, type, 1),
                                  value_index(b, poly_sub(build_int(b, format.bits - 1), step)));
  const Value *trial = build_let(b, "trial", value_binary(b, OP_BIT_OR, code, bit));
  const Value *lesser = build_variable(b, "lesser", TYPE_I64, zero);
  count_if(b, lesser, value_binary(b, OP_LESS, open_walk(scope, sort, length).code, trial));
  build_end(b);
  build_if(b, value_binary(b, OP_LESS_EQUAL, lesser, rank));
  build_store(b, code, trial);
  build_store(b, before, lesser);
  build_end(b);
  build_end(b);
  if (monoid_finds_index(sort->monoid))
    return find_position(scope, sort, length, rank, code, before);
  return key_decode(b, format, code, sort->type);
}
