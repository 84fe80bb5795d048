// Builds typed expressions: promotion, explicit conversions, the folding of constants, and the
// limits on the tree that an expression unfolds to.
#include "base/integer.h"
#include "frontend/checker.h"
#include "ir/expr.h"
#include "ir/scalar.h"

bool typed_are_valid(const Typed *values, int count) {
  for (int i = 0; i < count; i++)
    if (!typed_is_valid(values[i])) return false;
  return true;
}

static int own_holdings(const Checker *checker, const Expr *expr) {
  bool is_narrow = type_is_float(expr->type) && expr->type != TYPE_F64;
  int holds = is_narrow && checker->floats != FLOATS_OF_SIZE ? HOLDS_NARROW_FLOAT : 0;
  if (expr->kind == EXPR_READ) holds |= HOLDS_READ | HOLDS_VARIABLE;
  if (expr->kind == EXPR_VAR) holds |= HOLDS_VARIABLE;
  bool is_index = expr->kind == EXPR_VAR && expr->var->kind == VAR_INDEX;
  bool reduces = expr_binds_indices(expr) || expr->kind == EXPR_SCAN;
  if (is_index || reduces || expr_needs_device(expr)) holds |= HOLDS_INDEX | HOLDS_VARIABLE;
  if (reduces || expr->kind == EXPR_LET) holds |= HOLDS_BINDING;
  return holds;
}

bool require_within_limits(Checker *checker, Span span, int64_t size, int64_t depth) {
  if (size > MAX_EXPRESSION_SIZE)
    checker_pass_limit(
        checker, span,
        "with its constants and functions expanded, this has more than %d operations",
        MAX_EXPRESSION_SIZE);
  if (depth > MAX_DEPTH)
    checker_pass_limit(
        checker, span,
        "with its constants and functions expanded, this is more than %d operations deep",
        MAX_DEPTH);
  return !checker->is_over_limit;
}

Typed typed_make(Checker *checker, const Expr *expr, const Typed *parts, int count) {
  if (!typed_are_valid(parts, count)) return (Typed){0};
  int64_t size = 1;
  int64_t depth = 0;
  int holds = own_holdings(checker, expr);
  for (int i = 0; i < count; i++) {
    holds |= parts[i].holds;
    if (expr->kind == EXPR_CONSTANT) continue; // Its parts were folded away.
    size += parts[i].size;
    depth = int_max(depth, parts[i].depth + 1);
  }
  if (!require_within_limits(checker, expr->span, size, depth)) return (Typed){0};
  return (Typed){arena_copy(checker->arena, expr, 1, sizeof *expr), (int)size, (short)depth,
                 .holds = (unsigned char)holds};
}

static Typed folded(Checker *checker, Span span, Scalar constant, const Typed *parts, int count) {
  Expr expr = {EXPR_CONSTANT, constant.type, span, .constant = constant};
  return typed_make(checker, &expr, parts, count);
}

Typed typed_constant(Checker *checker, Span span, Scalar constant) {
  return folded(checker, span, constant, NULL, 0);
}

Typed typed_int(Checker *checker, Span span, int64_t number) {
  return typed_constant(checker, span, (Scalar){TYPE_I64, .i = number});
}

Typed typed_float(Checker *checker, Span span, double number) {
  Typed value = typed_constant(checker, span, (Scalar){TYPE_F64, .f = number});
  value.is_loose = typed_is_valid(value);
  return value;
}

Typed typed_of_var(Checker *checker, Span span, const Var *var) {
  return typed_make(checker, &(Expr){EXPR_VAR, var->type, span, .var = var}, NULL, 0);
}

Typed typed_moved(Checker *checker, Typed value, Span span) {
  if (!typed_is_valid(value) || value.size > 1) return value;
  Expr *copy = arena_copy(checker->arena, value.expr, 1, sizeof *copy);
  copy->span = span;
  value.expr = copy;
  return value;
}

Typed typed_cast(Checker *checker, Typed value, Type type) {
  if (value.is_loose) value = loose_settled(checker, value, type);
  if (!typed_is_valid(value)) return value;
  const Expr *operand = value.expr;
  if (operand->type == type) return value;
  if (typed_is_constant(value))
    return folded(checker, operand->span, scalar_cast(operand->constant, type), &value, 1);
  return typed_make(checker, &(Expr){EXPR_CAST, type, operand->span, .cast = operand}, &value, 1);
}

// ---- Folding ----

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
  *result = 1;
  if (base >= -1 && base <= 1) return false;
  for (int64_t i = 0; i < exponent; i++)
    if (__builtin_mul_overflow(*result, base, result)) return true;
  return false;
}

// Whether the exact result of an operation on signed integers lies outside their type.
static bool overflows(Op op, const Scalar *operands) {
  Type type = operands[0].type;
  if (!type_is_integer(type) || !type_is_signed(type)) return false;
  int64_t a = operands[0].i;
  int64_t b = operands[1].i;
  int64_t exact = 0;
  bool is_lost = false;
  if (op == OP_ADD) is_lost = __builtin_add_overflow(a, b, &exact);
  if (op == OP_SUB) is_lost = __builtin_sub_overflow(a, b, &exact);
  if (op == OP_MUL) is_lost = __builtin_mul_overflow(a, b, &exact);
  if (op == OP_POW_INT) is_lost = power_overflows(a, b, &exact);
  if (op == OP_NEGATE || op == OP_ABS || (op == OP_FLOOR_DIV && b == -1))
    is_lost = a == type_lowest(type).i;
  if (op == OP_SHIFT_LEFT && a != 0 && b >= 0)
    is_lost = b >= 64 || __builtin_mul_overflow(a, (uint64_t)1 << b, &exact);
  return is_lost || exact < type_lowest(type).i || exact > type_highest(type).i;
}

static void report_overflow(Checker *checker, Span span, Op op, const Typed *operands) {
  Type type = typed_type(operands[0]);
  const char *first = span_quote(checker->arena, operands[0].expr->span);
  diagnostics_error(checker->diagnostics, span, "this constant overflows %s", type_name(type));
  const char *wider = type == TYPE_I32 ? "i64" : "u64";
  if (op_info(op)->arity == 2)
    diagnostics_help(checker->diagnostics, "compute it in a wider type: '%s(%s) %s %s'", wider,
                     first, op_info(op)->name, span_quote(checker->arena, operands[1].expr->span));
  else
    diagnostics_help(checker->diagnostics, "compute it in a wider type: '%s(%s)'", wider, first);
}

static Typed fold(Checker *checker, Span span, Op op, const Typed *operands) {
  int arity = op_info(op)->arity;
  Scalar constants[MAX_ARITY] = {0};
  for (int i = 0; i < arity; i++) constants[i] = operands[i].expr->constant;
  Typed result = folded(checker, span, scalar_apply(op, constants), operands, arity);
  if ((result.holds & HOLDS_VARIABLE) || checker->is_dead || !overflows(op, constants))
    return result;
  report_overflow(checker, span, op, operands);
  return (Typed){0};
}

Typed typed_as_loose_as(Typed whole, const Typed *parts, int count) {
  for (int i = 0; i < count && typed_is_valid(whole) && type_is_float(typed_type(whole)); i++) {
    whole.is_loose |= parts[i].is_loose;
    whole.has_elements |= parts[i].has_elements;
  }
  return whole;
}

Typed typed_apply(Checker *checker, Span span, Op op, const Typed *operands) {
  int arity = op_info(op)->arity;
  if (!typed_are_valid(operands, arity)) return (Typed){0};
  Type type = op_result_type(op, typed_type(operands[op == OP_SELECT ? 1 : 0]));
  Expr expr = {EXPR_APPLY, type, span, .apply.op = op};
  bool is_constant = true;
  for (int i = 0; i < arity; i++) {
    expr.apply.operands[i] = operands[i].expr;
    is_constant &= typed_is_constant(operands[i]);
    if (operands[i].is_loose && op_decides(op)) loose_keep(checker, operands[i].expr);
  }
  Typed result = is_constant ? remember_power(checker, fold(checker, span, op, operands), &expr)
                             : typed_make(checker, &expr, operands, arity);
  return typed_as_loose_as(result, operands, arity);
}

Typed typed_apply_two(Checker *checker, Span span, Op op, Typed x, Typed y) {
  return typed_apply(checker, span, op, (Typed[]){x, y});
}

// ---- Naming ----

Let let_open(Checker *checker, Name name, Typed value) {
  if (!typed_is_valid(value) || value.expr->kind == EXPR_VAR || value.expr->kind == EXPR_CONSTANT)
    return (Let){value, value, NULL};
  Var *var = checker_add_var(checker, VAR_LET, name, typed_type(value));
  if (value.is_loose) value.expr = loose_hold(checker, var, &var->type, value);
  Let let = {typed_as_loose_as(typed_of_var(checker, name.span, var), &value, 1), value, var};
  let.name.holds |= value.holds;
  return let;
}

Let let_open_subscript(Checker *checker, Name name, Typed value) {
  enum { SHORT = 24 };
  bool is_short = typed_is_valid(value) && type_is_integer(typed_type(value)) &&
                  value.size <= SHORT && !(value.holds & (HOLDS_READ | HOLDS_BINDING));
  return is_short ? (Let){value, value, NULL} : let_open(checker, name, value);
}

Typed let_close(Checker *checker, const Let *let, Span span, Typed body) {
  if (!let->var || !typed_is_valid(body)) return body;
  Expr expr = {EXPR_LET, typed_type(body), span,
               .let = {let->var, let->value.expr, .body = body.expr}};
  return typed_as_loose_as(typed_make(checker, &expr, (Typed[]){let->value, body}, 2), &body, 1);
}

// ---- Promotion ----

Type checker_float_type(const Checker *checker) {
  return checker->floats == FLOATS_F32 ? TYPE_F32 : TYPE_F64;
}

Type typed_shown_type(const Checker *checker, Typed value) {
  return value.is_loose ? checker_float_type(checker) : typed_type(value);
}

Type typed_meet(const Checker *checker, const Typed *values, int count) {
  Type type = TYPE_I32;
  bool has_loose = false;
  for (int i = 0; i < count; i++) {
    has_loose |= values[i].is_loose;
    if (!loose_is_literal(values[i])) type = type_meet(type, typed_shown_type(checker, values[i]));
  }
  if (type_is_float(type)) return checker->floats == FLOATS_OF_SIZE ? TYPE_F64 : type;
  return has_loose ? checker_float_type(checker) : type;
}

Type typed_meet_or_bool(const Checker *checker, const Typed *values, int count) {
  for (int i = 0; i < count; i++)
    if (typed_type(values[i]) != TYPE_BOOL) return typed_meet(checker, values, count);
  return TYPE_BOOL;
}

void typed_unify(Checker *checker, Typed *values, int count, bool needs_float) {
  Type type = typed_meet(checker, values, count);
  bool is_loose = needs_float || type_is_float(type);
  for (int i = 0; i < count; i++)
    is_loose &= values[i].is_loose || !type_is_float(typed_type(values[i]));
  for (int i = 0; i < count; i++)
    values[i] = is_loose ? loose_from(checker, values[i]) : typed_cast(checker, values[i], type);
}

Typed typed_settled(Checker *checker, Typed value) {
  if (!typed_is_valid(value)) return value;
  return typed_cast(checker, value, typed_meet_or_bool(checker, &value, 1));
}
