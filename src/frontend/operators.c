// The types of operators: what each takes, and what its operands are converted to.
#include "frontend/checker.h"

Typed apply_promoted(Checker *checker, Span span, Op op, const Typed *operands) {
  const OpInfo *info = op_info(op);
  if (!typed_are_valid(operands, info->arity)) return (Typed){0};
  bool orders = info->class == OP_CLASS_COMPARE || op == OP_MIN || op == OP_MAX;
  if (orders && signs_differ(checker, operands)) return signs_apply(checker, span, op, operands);
  Typed converted[MAX_ARITY] = {0};
  for (int i = 0; i < info->arity; i++)
    converted[i] = info->class == OP_CLASS_TEST && operands[i].is_loose
                       ? typed_settled(checker, operands[i])
                       : operands[i];
  typed_unify(checker, converted, info->arity,
              info->class == OP_CLASS_FLOAT || info->class == OP_CLASS_TEST);
  return typed_apply(checker, span, op, converted);
}

Typed apply_unary(Checker *checker, Span span, Op op, Typed x) {
  return apply_promoted(checker, span, op, (Typed[MAX_ARITY]){x});
}

Typed apply_binary(Checker *checker, Span span, Op op, Typed x, Typed y) {
  return apply_promoted(checker, span, op, (Typed[MAX_ARITY]){x, y});
}

// ---- Conditions ----

static Typed require_bool(Checker *checker, Typed value, const Node *node, const char *what) {
  if (!typed_is_valid(value) || typed_type(value) == TYPE_BOOL) return value;
  diagnostics_error(checker->diagnostics, node->span, "%s must be bool, but this is %s", what,
                    type_name(typed_shown_type(checker, value)));
  diagnostics_help(checker->diagnostics, "compare it: '%s != 0'", node_quote(checker, node));
  return (Typed){0};
}

Typed check_branch(Checker *checker, const Node *node, Typed condition, bool when) {
  bool was_conditional = checker->is_conditional;
  bool was_dead = checker->is_dead;
  checker->is_conditional = true;
  checker->is_dead |= typed_is_constant(condition) && condition.expr->constant.i != when;
  Typed value = check_expression(checker, node);
  checker->is_conditional = was_conditional;
  checker->is_dead = was_dead;
  return value;
}

Typed check_condition(Checker *checker, const Node *node) {
  return require_bool(checker, check_expression(checker, node), node, "a condition");
}

Typed apply_select(Checker *checker, Span span, Typed condition, Typed yes, Typed no) {
  Typed parts[MAX_ARITY] = {condition, yes, no};
  if (!typed_are_valid(parts, 3)) return (Typed){0};
  if (typed_meet_or_bool(checker, &parts[1], 2) != TYPE_BOOL)
    typed_unify(checker, &parts[1], 2, false);
  return typed_apply(checker, span, OP_SELECT, parts);
}

Typed check_select(Checker *checker, const Node *node) {
  Typed condition = check_condition(checker, node->children[0]);
  Typed yes = check_branch(checker, node->children[1], condition, true);
  Typed no = check_branch(checker, node->children[2], condition, false);
  return apply_select(checker, node->span, condition, yes, no);
}

static Typed check_logic(Checker *checker, const Node *node, Typed left) {
  const char *what = node->op == OP_AND ? "an operand of '&&'" : "an operand of '||'";
  left = require_bool(checker, left, node->children[0], what);
  Typed right = check_branch(checker, node->children[1], left, node->op == OP_AND);
  right = require_bool(checker, right, node->children[1], what);
  return typed_apply_two(checker, node->span, node->op, left, right);
}

// ---- Comparisons ----

static bool is_comparison(const Node *node) {
  return node->kind == NODE_BINARY && op_info(node->op)->class == OP_CLASS_COMPARE;
}

// Beside an f32, `A[i] / n` stays f64, as a NumPy array would, but `0.1` and `1 / N` are rounded,
// as Python's numbers would be. That holds even where floats are f64. Otherwise `p == 0.1` could
// hold while `p == 0.1 ? 1 : 0`, a size expression, was 0.
static Typed compared_with(Checker *checker, Typed value, Typed other) {
  bool is_narrow = !other.is_loose && type_widened(typed_type(other)) == TYPE_F32;
  if (!value.is_loose || !is_narrow) return value;
  if (value.has_elements) return typed_cast(checker, value, TYPE_F64);
  if (typed_is_uniform(value) && !typed_is_constant(value))
    value = typed_cast(checker, value, TYPE_F64);
  return typed_cast(checker, value, TYPE_F32);
}

static Typed check_comparison(Checker *checker, const Node *node, const Typed *operands) {
  const Node *left = node->children[0];
  if (!is_comparison(left) || left->is_parenthesized)
    return apply_promoted(checker, node->span, node->op,
                          (Typed[]){compared_with(checker, operands[0], operands[1]),
                                    compared_with(checker, operands[1], operands[0])});
  diagnostics_error(checker->diagnostics, node->name.span, "comparisons do not chain");
  diagnostics_help(checker->diagnostics, "join them with '&&': '%s && %s %s %s'",
                   node_quote(checker, left), node_quote(checker, left->children[1]),
                   op_info(node->op)->name, node_quote(checker, node->children[1]));
  return (Typed){0};
}

// ---- Bits ----

static const char *help_for_bits(Op op, Type type) {
  if (type != TYPE_BOOL)
    return op == OP_BIT_XOR ? "'^' is exclusive or; a power is written '**'"
                            : "convert it with a cast, such as 'i32(...)'";
  if (op == OP_BIT_NOT) return "to negate a bool, write '!'";
  if (op_info(op)->class == OP_CLASS_SHIFT) return "convert it with a cast, such as 'i32(...)'";
  return "it takes two integers or two bools; convert one side with 'i32(...)' or '!= 0'";
}

static bool require_integers(Checker *checker, const Node *node, const Typed *operands) {
  for (int i = 0; i < node->count; i++) {
    Type type = typed_shown_type(checker, operands[i]);
    if (type_is_integer(type)) continue;
    diagnostics_error(checker->diagnostics, node->name.span, "'%s' takes integers, but '%s' is %s",
                      op_info(node->op)->name, node_quote(checker, node->children[i]),
                      type_name(type));
    diagnostics_help(checker->diagnostics, "%s", help_for_bits(node->op, type));
    return false;
  }
  return true;
}

static Typed check_bits(Checker *checker, const Node *node, const Typed *operands) {
  if (node->count == 2 && typed_meet_or_bool(checker, operands, 2) == TYPE_BOOL)
    return typed_apply(checker, node->span, node->op, operands);
  if (!require_integers(checker, node, operands)) return (Typed){0};
  return apply_promoted(checker, node->span, node->op, operands);
}

// A u64 count too large for an i64 becomes negative, which shifts everything out just the same.
static Typed check_shift(Checker *checker, const Node *node, const Typed *operands) {
  if (!require_integers(checker, node, operands)) return (Typed){0};
  Typed converted[] = {typed_settled(checker, operands[0]),
                       typed_cast(checker, operands[1], TYPE_I64)};
  return typed_apply(checker, node->span, node->op, converted);
}

// ---- Powers ----

static Typed check_power(Checker *checker, const Node *node, const Typed *operands) {
  Typed exponent = operands[1];
  bool is_count = typed_is_constant(exponent) && type_is_integer(typed_type(exponent)) &&
                  exponent.expr->constant.i >= 0;
  if (!is_count) return apply_promoted(checker, node->span, OP_POW, operands);
  Typed converted[] = {operands[0], exponent};
  // A function's argument is not a constant, even where a call gives it a constant value.
  typed_unify(checker, converted, 2, exponent.holds & HOLDS_VARIABLE);
  converted[1] = typed_cast(checker, exponent, TYPE_I64);
  return typed_apply(checker, node->span, OP_POW_INT, converted);
}

// ---- Any operator ----

static Typed check_strict(Checker *checker, const Node *node, const Typed *operands) {
  if (!typed_are_valid(operands, node->count)) return (Typed){0};
  if (node->op == OP_POW_INT) return check_power(checker, node, operands);
  OpClass class = op_info(node->op)->class;
  if (class == OP_CLASS_COMPARE) return check_comparison(checker, node, operands);
  if (class == OP_CLASS_BITS) return check_bits(checker, node, operands);
  if (class == OP_CLASS_SHIFT) return check_shift(checker, node, operands);
  return apply_promoted(checker, node->span, node->op, operands);
}

Typed check_binary(Checker *checker, const Node *node, Typed left) {
  if (op_info(node->op)->class == OP_CLASS_LOGIC) return check_logic(checker, node, left);
  Typed operands[] = {left, check_expression(checker, node->children[1])};
  Typed result = check_strict(checker, node, operands);
  warn_of_operator(checker, node, result);
  return result;
}

// The lowest i64 is written as the negation of a number that only u64 holds.
static bool is_lowest_integer(const Node *node) {
  const Node *operand = node->children[0];
  return node->op == OP_NEGATE && operand->kind == NODE_LITERAL &&
         operand->literal.type == TYPE_U64 && operand->literal.i == INT64_MIN;
}

Typed check_unary(Checker *checker, const Node *node) {
  if (is_lowest_integer(node)) return typed_int(checker, node->span, INT64_MIN);
  Typed operand = check_expression(checker, node->children[0]);
  if (!typed_is_valid(operand)) return operand;
  if (node->op == OP_NOT) {
    operand = require_bool(checker, operand, node->children[0], "the operand of '!'");
    return typed_apply(checker, node->span, OP_NOT, &operand);
  }
  if (node->op != OP_ADD) return check_strict(checker, node, &operand);
  typed_unify(checker, &operand, 1, false);
  return operand;
}
