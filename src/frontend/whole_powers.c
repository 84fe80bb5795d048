// Keeps `i64(B ** E)` exact where f64 runs out of digits. The value is computed twice: in f64, and
// in integers, which are exact unless they wrap or the power is a fraction. The first tells whether
// the second can be trusted.
#include <math.h>

#include "frontend/checker.h"
#include "ir/scalar.h"

// From here on, f64 skips whole numbers.
static const double FIRST_INEXACT = 0x1p53;
// Far more than f64's error, and far less than that of an integer that has wrapped.
static const double AGREEMENT = 0x1p-40;

typedef struct {
  Checker *checker;
  Type type;
  bool has_power;
} Twin;

static bool is_power(Op op) { return op == OP_POW || op == OP_POW_INT; }

static const Expr *keep(const Twin *twin, Expr expr) {
  return arena_copy(twin->checker->arena, &expr, 1, sizeof expr);
}

static const Expr *converted(const Twin *twin, const Expr *expr, Type type) {
  if (expr->type == type) return expr;
  return keep(twin, (Expr){EXPR_CAST, type, expr->span, .cast = expr});
}

static const Expr *in_integers(Twin *twin, const Expr *expr);

static const Expr *operation_in_integers(Twin *twin, Expr expr) {
  Op op = expr.apply.op;
  const Expr **operands = expr.apply.operands;
  if (op_rounds(op)) return in_integers(twin, operands[0]);
  if (!is_power(op) && op != OP_ADD && op != OP_SUB && op != OP_MUL && op != OP_NEGATE &&
      op != OP_SELECT)
    return NULL;
  for (int i = 0; i < op_info(op)->arity; i++) {
    if (operands[i]->type == TYPE_F64) operands[i] = in_integers(twin, operands[i]);
    if (!operands[i]) return NULL;
  }
  if (is_power(op)) {
    twin->has_power = true;
    expr.apply.op = OP_POW_INT;
    operands[1] = converted(twin, operands[1], TYPE_I64);
  }
  expr.type = twin->type;
  return keep(twin, expr);
}

// A loose value in wrapping integers. Null unless it only adds, multiplies and raises integers.
static const Expr *in_integers(Twin *twin, const Expr *expr) {
  switch (expr->kind) {
  case EXPR_CONSTANT:
    if (!scalar_fits(expr->constant, TYPE_I64)) return NULL;
    return keep(twin, (Expr){EXPR_CONSTANT, twin->type, expr->span,
                             .constant = scalar_from_int(twin->type, (int64_t)expr->constant.f)});
  case EXPR_CAST: return converted(twin, expr->cast, twin->type);
  case EXPR_APPLY: return operation_in_integers(twin, *expr);
  case EXPR_LET: {
    Expr let = {EXPR_LET, twin->type, expr->span, .let = expr->let};
    let.let.body = in_integers(twin, expr->let.body);
    return let.let.body ? keep(twin, let) : NULL;
  }
  case EXPR_VAR:
  case EXPR_READ:
  case EXPR_REDUCE:
  case EXPR_SORT:
  case EXPR_SCAN: break;
  }
  return NULL;
}

// abs(rough) >= 2^53 && abs(f64(whole) - rough) < abs(rough) * 2^-40
static Typed is_better(Checker *checker, Span span, Typed whole, Typed rough) {
  Typed first_inexact = typed_constant(checker, span, (Scalar){TYPE_F64, .f = FIRST_INEXACT});
  Typed agreement = typed_constant(checker, span, (Scalar){TYPE_F64, .f = AGREEMENT});
  Typed size = typed_apply(checker, span, OP_ABS, &rough);
  Typed difference =
      typed_apply_two(checker, span, OP_SUB, typed_cast(checker, whole, TYPE_F64), rough);
  Typed distance = typed_apply(checker, span, OP_ABS, &difference);
  return typed_apply_two(checker, span, OP_AND,
                         typed_apply_two(checker, span, OP_GREATER_EQUAL, size, first_inexact),
                         typed_apply_two(checker, span, OP_LESS, distance,
                                         typed_apply_two(checker, span, OP_MUL, size, agreement)));
}

Typed remember_power(Checker *checker, Typed folded, const Expr *operation) {
  if (typed_is_valid(folded) && is_power(operation->apply.op) && operation->type == TYPE_F64 &&
      fabs(folded.expr->constant.f) >= FIRST_INEXACT)
    folded.power = arena_copy(checker->arena, operation, 1, sizeof *operation);
  return folded;
}

Typed cast_with_whole_powers(Checker *checker, Span span, Typed value, Type to) {
  Twin twin = {checker, to, false};
  bool is_wide = value.is_loose && (to == TYPE_I64 || to == TYPE_U64);
  const Expr *expr = is_wide ? in_integers(&twin, value.power ? value.power : value.expr) : NULL;
  if (!expr || !twin.has_power) return typed_cast(checker, value, to);
  Let rough = let_open(checker, (Name){"rough", span}, typed_cast(checker, value, TYPE_F64));
  Let whole = let_open(checker, (Name){"whole", span}, typed_make(checker, expr, &value, 1));
  Typed choice[] = {is_better(checker, span, whole.name, rough.name), whole.name,
                    typed_cast(checker, rough.name, to)};
  Typed result = typed_apply(checker, span, OP_SELECT, choice);
  result = let_close(checker, &rough, span, let_close(checker, &whole, span, result));
  if (!typed_is_valid(result)) return result;
  Expr let = *result.expr;
  let.let.written = converted(&twin, value.expr, to);
  result.expr = keep(&twin, let);
  return result;
}
