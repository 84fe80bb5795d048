// Makes the Kernel IR's values, folding constants, arithmetic on indices, and comparisons that the
// algebra decides. Float arithmetic is folded only when every operand is a constant.
#include <assert.h>

#include "codegen/kernel/builder.h"
#include "ir/scalar.h"

// A longer index would repeat its shared parts, where values name them.
enum { MAX_FOLDED_LENGTH = 64 };

static const Value *make(Builder *b, Value value) {
  ValueList *operands = &value.operands;
  if (operands->count)
    operands->items = (const Value **)arena_copy(b->arena, (const void *)operands->items,
                                                 (size_t)operands->count, sizeof *operands->items);
  operands->capacity = operands->count;
  return arena_copy(b->arena, &value, 1, sizeof value);
}

static PolyList copy_polys(Builder *b, PolyList polys) {
  PolyList copy = {0};
  for (int i = 0; i < polys.count; i++) LIST_PUSH(b->arena, &copy, polys.items[i]);
  return copy;
}

const Value *value_constant(Builder *b, Scalar constant) {
  return make(b, (Value){VALUE_CONSTANT, constant.type, .constant = constant});
}

const Value *value_int(Builder *b, Type type, int64_t value) {
  return value_constant(b, scalar_from_int(type, value));
}

const Value *value_index(Builder *b, const Poly *index) {
  return make(b, (Value){VALUE_INDEX, TYPE_I64, .index = index});
}

const Value *value_scalar(Builder *b, const Var *scalar) {
  return make(b, (Value){VALUE_SCALAR, type_widened(scalar->type), .scalar = scalar});
}

const Value *value_element(Builder *b, Memory *memory, PolyList indices) {
  assert(indices.count <= memory->rank);
  return make(b, (Value){VALUE_ELEMENT, memory->type, .element = {memory, copy_polys(b, indices)}});
}

const Value *value_address(Builder *b, const Value *element) {
  assert(element->kind == VALUE_ELEMENT);
  return make(b, (Value){VALUE_ADDRESS, element->type, .element = element->element});
}

const Value *value_call(Builder *b, Type type, const char *name, PolyList template_arguments,
                        ValueList arguments) {
  return make(
      b, (Value){VALUE_CALL, type, arguments, .call = {name, copy_polys(b, template_arguments)}});
}

const Value *value_tensor_map(Builder *b, const char *name, const TensorMap *map) {
  return make(b, (Value){VALUE_TENSOR_MAP, TYPE_U64, .tensor_map = {name, map}});
}

// ---- Looking at values ----

static bool as_constant(const Value *value, Scalar *constant) {
  *constant = value->kind == VALUE_CONSTANT ? value->constant : (Scalar){.type = TYPE_I64};
  return value->kind == VALUE_CONSTANT ||
         (value->kind == VALUE_INDEX && poly_is_int(value->index, &constant->i));
}

static bool is_integer(const Value *value, int64_t number) {
  Scalar constant;
  return !type_is_float(value->type) && as_constant(value, &constant) && constant.i == number;
}

bool value_is_true(const Value *value) { return !value || is_integer(value, 1); }
bool value_is_false(const Value *value) { return value && is_integer(value, 0); }

const Poly *value_as_index(Builder *b, const Value *value) {
  if (value->kind == VALUE_INDEX) return value->index;
  if (value->kind != VALUE_CONSTANT || value->type != TYPE_I64) return NULL;
  return value->constant.i == INT64_MIN ? NULL : poly_int(b->algebra, value->constant.i);
}

// ---- Casts ----

static bool holds_every_value(Type to, Type from) {
  if (from == TYPE_BOOL) return true;
  if (type_is_float(from) != type_is_float(to) || type_bytes(to) <= type_bytes(from)) return false;
  return type_is_signed(to) || !type_is_signed(from);
}

const Value *value_cast(Builder *b, const Value *value, Type to) {
  Scalar constant;
  if (value->type == to) return value;
  if (as_constant(value, &constant)) return value_constant(b, scalar_cast(constant, to));
  if (value->kind == VALUE_CAST && holds_every_value(value->type, value->operands.items[0]->type))
    return value_cast(b, value->operands.items[0], to);
  return make(b, (Value){VALUE_CAST, to, .operands = VALUES(value)});
}

// ---- Operations ----

static const Value *truth(Builder *b, bool is_true) { return value_int(b, TYPE_BOOL, is_true); }

static const Value *decide_at_most(Builder *b, const Poly *x, const Poly *y) {
  if (poly_proves_at_most(x, y, builder_facts(b))) return truth(b, true);
  return poly_proves_less(y, x, builder_facts(b)) ? truth(b, false) : NULL;
}

static const Value *decide_equal(Builder *b, const Poly *x, const Poly *y, bool is_wanted) {
  const Value *at_most = decide_at_most(b, x, y), *at_least = decide_at_most(b, y, x);
  if (value_is_false(at_most) || value_is_false(at_least)) return truth(b, !is_wanted);
  return at_most && at_least ? truth(b, is_wanted) : NULL;
}

// The language's arithmetic wraps and a Poly's does not, so they agree only far from overflow.
static const Value *exact_index(Builder *b, const Poly *index) {
  const int64_t limit = INT64_C(1) << 61;
  Interval range = poly_interval(index);
  return range.low > -limit && range.high < limit && index->length <= MAX_FOLDED_LENGTH
             ? value_index(b, index)
             : NULL;
}

static const Value *fold_indices(Builder *b, Op op, const Poly *x, const Poly *y) {
  if (op == OP_LESS) return decide_at_most(b, poly_add_int(x, 1), y);
  if (op == OP_LESS_EQUAL) return decide_at_most(b, x, y);
  if (op == OP_GREATER) return decide_at_most(b, poly_add_int(y, 1), x);
  if (op == OP_GREATER_EQUAL) return decide_at_most(b, y, x);
  if (op == OP_EQUAL || op == OP_NOT_EQUAL) return decide_equal(b, x, y, op == OP_EQUAL);
  if (op == OP_ADD) return exact_index(b, poly_add(x, y));
  if (op == OP_SUB) return exact_index(b, poly_sub(x, y));
  if (op == OP_MUL) return exact_index(b, poly_mul(x, y));
  if (op == OP_FLOOR_DIV) return exact_index(b, poly_div(x, y));
  if (op == OP_MOD) return exact_index(b, poly_mod(x, y));
  if (op == OP_MIN) return exact_index(b, poly_min(x, y));
  return op == OP_MAX ? exact_index(b, poly_max(x, y)) : NULL;
}

static const Value *fold_constants(Builder *b, Op op, const Value *const *operands) {
  Scalar constants[MAX_ARITY] = {0};
  int arity = op_info(op)->arity;
  assert(arity <= MAX_ARITY);
  for (int i = 0; i < arity; i++)
    if (!as_constant(operands[i], &constants[i])) return NULL;
  return value_constant(b, scalar_apply(op, constants));
}

static const Value *fold_not(Builder *b, const Value *x) {
  static const Op opposites[][2] = {
      {OP_LESS, OP_GREATER_EQUAL}, {OP_GREATER, OP_LESS_EQUAL}, {OP_EQUAL, OP_NOT_EQUAL}};
  if (x->kind != VALUE_APPLY) return NULL;
  const Value *const *operands = x->operands.items;
  if (x->op == OP_NOT) return operands[0];
  if (type_is_float(operands[0]->type)) return NULL;
  for (int i = 0; i < COUNT_OF(opposites); i++)
    for (int side = 0; side < 2; side++)
      if (x->op == opposites[i][side]) return value_apply(b, opposites[i][!side], operands);
  return NULL;
}

static const Value *fold_binary(Builder *b, Op op, const Value *x, const Value *y) {
  if (op == OP_AND || op == OP_OR) {
    int neutral = op == OP_AND;
    if (is_integer(x, neutral) || is_integer(y, !neutral)) return y;
    return is_integer(y, neutral) || is_integer(x, !neutral) ? x : NULL;
  }
  if ((op == OP_ADD && is_integer(x, 0)) || (op == OP_MUL && is_integer(x, 1))) return y;
  if ((op == OP_ADD || op == OP_SUB) && is_integer(y, 0)) return x;
  if ((op == OP_MUL || op == OP_FLOOR_DIV || op == OP_POW_INT) && is_integer(y, 1)) return x;
  const Poly *left = value_as_index(b, x), *right = left ? value_as_index(b, y) : NULL;
  return right ? fold_indices(b, op, left, right) : NULL;
}

static const Value *fold(Builder *b, Op op, const Value *const *operands) {
  const Value *x = operands[0];
  if (op == OP_SELECT) {
    if (is_integer(x, 1) || operands[1] == operands[2]) return operands[1];
    return is_integer(x, 0) ? operands[2] : NULL;
  }
  // Arithmetic on indices goes first, as it keeps the names of constants.
  const Value *folded = op_info(op)->arity == 2 ? fold_binary(b, op, x, operands[1]) : NULL;
  if (!folded) folded = fold_constants(b, op, operands);
  if (folded) return folded;
  if (op == OP_NEGATE && x->kind == VALUE_INDEX) return exact_index(b, poly_mul_int(x->index, -1));
  return op == OP_NOT ? fold_not(b, x) : NULL;
}

// `op` is OP_LESS or its opposite.
static const Value *compare_indices(Builder *b, Op op, const Poly *x, const Poly *y) {
  PolyLess less = poly_simplify_less((PolyLess){x, y});
  ValueList sides = VALUES(value_index(b, less.x), value_index(b, less.y));
  return make(b, (Value){VALUE_APPLY, TYPE_BOOL, sides, .op = op});
}

const Value *value_apply(Builder *b, Op op, const Value *const *operands) {
  Type type = op_result_type(op, operands[op == OP_SELECT ? 1 : 0]->type);
  const Value *folded = fold(b, op, operands);
  if (folded) return folded;
  if ((op == OP_LESS || op == OP_GREATER_EQUAL) && operands[0]->kind == VALUE_INDEX &&
      operands[1]->kind == VALUE_INDEX)
    return compare_indices(b, op, operands[0]->index, operands[1]->index);
  ValueList list = {(const Value **)operands, op_info(op)->arity, 0};
  return make(b, (Value){VALUE_APPLY, type, list, .op = op});
}

const Value *value_unary(Builder *b, Op op, const Value *x) {
  assert(op_info(op)->arity == 1);
  return value_apply(b, op, (const Value *[MAX_ARITY]){x, x, x});
}

const Value *value_binary(Builder *b, Op op, const Value *x, const Value *y) {
  assert(op_info(op)->arity == 2);
  return value_apply(b, op, (const Value *[MAX_ARITY]){x, y, y});
}

const Value *value_select(Builder *b, const Value *condition, const Value *yes, const Value *no) {
  return value_apply(b, OP_SELECT, (const Value *[]){value_and(b, condition, NULL), yes, no});
}

const Value *value_unfused(Builder *b, Op op, const Value *x, const Value *y) {
  const char *name = op == OP_ADD ? "add" : op == OP_SUB ? "sub" : "mul";
  name = text_format(b->arena, "__%c%s_rn", x->type == TYPE_F32 ? 'f' : 'd', name);
  return value_call(b, x->type, name, NO_POLYS, VALUES(x, y));
}

const Value *value_fused(Builder *b, const Value *x, const Value *y, const Value *z) {
  return value_call(b, x->type, x->type == TYPE_F32 ? "fmaf" : "fma", NO_POLYS, VALUES(x, y, z));
}

// ---- Conditions ----

const Value *value_less(Builder *b, const Poly *x, const Poly *y) {
  return value_binary(b, OP_LESS, value_index(b, x), value_index(b, y));
}

const Value *value_within(Builder *b, const Poly *x, const Poly *end) {
  const Value *is_not_negative =
      value_binary(b, OP_GREATER_EQUAL, value_index(b, x), value_index(b, build_int(b, 0)));
  return value_and(b, is_not_negative, value_less(b, x, end));
}

const Value *value_and(Builder *b, const Value *x, const Value *y) {
  if (!x || !y) return x ? x : y ? y : truth(b, true);
  return value_binary(b, OP_AND, x, y);
}

const Value *builder_decide(Builder *b, const Value *condition) {
  if (!condition) return truth(b, true);
  if (condition->kind != VALUE_APPLY) return condition;
  const Value *const *operands = condition->operands.items;
  if (condition->op != OP_AND && condition->op != OP_OR) {
    const Value *folded = fold(b, condition->op, operands);
    return folded ? folded : condition;
  }
  // The second operand matters only where the first has not decided.
  Frame *frame = &b->frames.items[b->frames.count - 1];
  const PolyList *facts = frame->facts;
  const Value *first = builder_decide(b, operands[0]);
  builder_learn(b, first, condition->op == OP_AND);
  const Value *second = builder_decide(b, operands[1]);
  frame->facts = facts;
  return value_binary(b, condition->op, first, second);
}

static void learn_comparison(Builder *b, Op op, const Poly *x, const Poly *y, bool is_true) {
  if (op == OP_EQUAL || op == OP_NOT_EQUAL) {
    if (is_true != (op == OP_EQUAL)) return;
    build_assume(b, poly_sub(x, y));
    build_assume(b, poly_sub(y, x));
    return;
  }
  bool is_rising = (op == OP_LESS || op == OP_LESS_EQUAL) == is_true;
  bool is_strict = (op == OP_LESS || op == OP_GREATER) == is_true;
  build_assume(b, poly_add_int(is_rising ? poly_sub(y, x) : poly_sub(x, y), -is_strict));
}

void builder_learn(Builder *b, const Value *condition, bool is_true) {
  if (condition->kind == VALUE_ELEMENT && condition->element.memory->definition)
    builder_learn(b, condition->element.memory->definition, is_true);
  if (condition->kind != VALUE_APPLY) return;
  const Value *const *operands = condition->operands.items;
  if (condition->op == OP_NOT) {
    builder_learn(b, operands[0], !is_true);
  } else if (condition->op == (is_true ? OP_AND : OP_OR)) {
    builder_learn(b, operands[0], is_true);
    builder_learn(b, operands[1], is_true);
  } else if (op_info(condition->op)->class == OP_CLASS_COMPARE) {
    const Poly *x = value_as_index(b, operands[0]), *y = value_as_index(b, operands[1]);
    if (x && y) learn_comparison(b, condition->op, x, y, is_true);
  }
}
