#include "ir/ops.h"

#define OP_ROW(constant, name, arity, class, cost) {name, arity, OP_CLASS_##class, cost},
static const OpInfo OP_TABLE[OP_COUNT] = {OPS(OP_ROW)};

static const struct {
  const char *name;
  Op op;
} MONOIDS[] = {
    [MONOID_SUM] = {"sum", OP_ADD},       [MONOID_PROD] = {"prod", OP_MUL},
    [MONOID_MAX] = {"max", OP_MAX},       [MONOID_MIN] = {"min", OP_MIN},
    [MONOID_ARGMAX] = {"argmax", OP_MAX}, [MONOID_ARGMIN] = {"argmin", OP_MIN},
};

const OpInfo *op_info(Op op) { return &OP_TABLE[op]; }

bool op_rounds(Op op) {
  return op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND || op == OP_TRUNC;
}

Type op_result_type(Op op, Type operand) {
  OpClass class = OP_TABLE[op].class;
  if (class == OP_CLASS_PHILOX) return TYPE_U32;
  return class == OP_CLASS_COMPARE || class == OP_CLASS_TEST ? TYPE_BOOL : operand;
}

const char *monoid_name(Monoid monoid) { return MONOIDS[monoid].name; }
Op monoid_op(Monoid monoid) { return MONOIDS[monoid].op; }

bool monoid_needs_exponent(Monoid monoid, Type type) {
  return monoid == MONOID_PROD && type_is_float(type);
}

const char *monoid_sort_name(Monoid monoid) {
  return monoid_finds_index(monoid) ? "argsort" : "sort";
}

bool monoid_finds_index(Monoid monoid) {
  return monoid == MONOID_ARGMAX || monoid == MONOID_ARGMIN;
}

Scalar monoid_identity(Monoid monoid, Type type) {
  if (monoid_op(monoid) == OP_MAX) return type_lowest(type);
  if (monoid_op(monoid) == OP_MIN) return type_highest(type);
  int unit = monoid == MONOID_PROD;
  return type_is_float(type) ? (Scalar){type, .f = unit} : (Scalar){type, .i = unit};
}
