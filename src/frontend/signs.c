// Orders signed and unsigned integers by their values. Arithmetic would convert the signed one to
// the unsigned type, where -1 is the highest number of all.
#include "frontend/checker.h"
#include "ir/scalar.h"

static bool may_be_negative(const Expr *expr) {
  if (!type_is_signed(expr->type)) return false;
  if (expr->kind == EXPR_CONSTANT) return expr->constant.i < 0;
  return expr->kind != EXPR_VAR || expr->var->kind != VAR_SIZE;
}

// Whether meeting in `type` could change one of the two values.
static bool loses_sign(const Typed *pair, Type type) {
  return (type == TYPE_U32 || type == TYPE_U64) &&
         (may_be_negative(pair[0].expr) || may_be_negative(pair[1].expr));
}

bool signs_differ(const Checker *checker, const Typed *pair) {
  return loses_sign(pair, typed_meet(checker, pair, 2));
}

Typed signs_saturated(Checker *checker, Typed value, Type to) {
  if (!typed_is_valid(value)) return value;
  bool may_not_fit = to == TYPE_U64 ? may_be_negative(value.expr) : typed_type(value) == TYPE_U64;
  if (!may_not_fit) return typed_cast(checker, value, to);
  Span span = value.expr->span;
  Type type = type_widened(typed_type(value));
  Typed limit =
      typed_constant(checker, span, scalar_from_int(type, to == TYPE_U64 ? 0 : INT64_MAX));
  Typed operands[] = {typed_cast(checker, value, type), limit};
  return typed_cast(checker, typed_apply(checker, span, to == TYPE_U64 ? OP_MAX : OP_MIN, operands),
                    to);
}

// `s < u` is `s < 0 ? true : u64(s) < u`, except that `u` is always evaluated.
static Typed compare_with_u64(Checker *checker, Span span, Op op, const Typed *pair) {
  int side = typed_type(pair[0]) == TYPE_U64;
  Scalar example[] = {{TYPE_I32, .i = 0}, {TYPE_I32, .i = 0}};
  example[side].i = -1;
  bool holds_if_negative = scalar_apply(op, example).i;

  Let let = let_open(checker, (Name){"signed", span}, pair[side]);
  Typed sign[] = {typed_cast(checker, let.name, TYPE_I64), typed_int(checker, span, 0)};
  Typed wrapped[] = {pair[0], pair[1]};
  wrapped[side] = typed_cast(checker, let.name, TYPE_U64);
  Typed tests[] = {typed_apply(checker, span, holds_if_negative ? OP_LESS : OP_GREATER_EQUAL, sign),
                   typed_apply(checker, span, op, wrapped)};
  return let_close(checker, &let, span,
                   typed_apply(checker, span, holds_if_negative ? OP_BIT_OR : OP_BIT_AND, tests));
}

// Beside a u64, a maximum is never negative and a minimum is never beyond i64, so the loser may
// be saturated.
Typed signs_apply(Checker *checker, Span span, Op op, const Typed *pair) {
  bool has_u64 = typed_meet(checker, pair, 2) == TYPE_U64;
  if (has_u64 && op_info(op)->class == OP_CLASS_COMPARE)
    return compare_with_u64(checker, span, op, pair);
  Type type = has_u64 && op == OP_MAX ? TYPE_U64 : TYPE_I64;
  return typed_apply(
      checker, span, op,
      (Typed[]){signs_saturated(checker, pair[0], type), signs_saturated(checker, pair[1], type)});
}
