// The error that the operands bring is found by applying the operation at the corners of their
// intervals, which is enough except near a pole or a jump. To that is added what the operation
// itself may round away.
#include "interp/bound.h"

#include <float.h>

// CUDA's least accurate functions are within 5 units in the last place.
enum { FUNCTION_ULPS = 8, DIVISION_ULPS = 3 };

double bound_within_range(Scalar result, double error) {
  double x = scalar_to_double(result);
  if (error == 0 || result.type == TYPE_BOOL) return fmin(error, 1);
  if (float_format(result.type)->saturates) return fabs(x) + error <= FLT_MAX ? error : INFINITY;
  if (type_is_float(result.type))
    return fabs(x) + error <= float_largest(result.type) ? error : INFINITY;
  bool fits = x + error <= scalar_to_double(type_highest(result.type)) &&
              x - error >= scalar_to_double(type_lowest(result.type));
  return fits ? error : INFINITY;
}

static double product_error(const Value *a, const Value *b) {
  return fabs(scalar_to_double(a->scalar)) * b->error +
         fabs(scalar_to_double(b->scalar)) * a->error + a->error * b->error;
}

static double integer_error(Op op, const Value *a, const Value *b) {
  if (op == OP_ADD || op == OP_SUB) return a->error + b->error;
  if (op == OP_MUL) return product_error(a, b);
  if (op == OP_NEGATE || op == OP_ABS || op == OP_SIGN || op == OP_MIN || op == OP_MAX)
    return fmax(a->error, b->error);
  return (op == OP_FLOOR_DIV || op == OP_SHIFT_RIGHT) && b->error == 0 ? a->error : INFINITY;
}

double bound_moved(const Application *applied, double a_move, double b_move) {
  Scalar operands[] = {applied->a.scalar, applied->b.scalar};
  operands[0].type = TYPE_F64;
  if (applied->op != OP_POW_INT) operands[1].type = TYPE_F64;
  // Adding a zero would lose the sign of another.
  if (a_move != 0) operands[0].f += a_move;
  if (b_move != 0) operands[1].f += b_move;
  return scalar_apply(applied->op, operands).f;
}

// The farthest that the result moves when the operands go to the corners of their intervals.
static double corner_error(const Application *applied) {
  Scalar centre = applied->result;
  if (isfinite(centre.f)) centre = (Scalar){TYPE_F64, .f = bound_moved(applied, 0, 0)};
  double farthest = 0;
  for (int a_side = -1; a_side <= (applied->a.error > 0); a_side += 2) {
    for (int b_side = -1; b_side <= (applied->b.error > 0); b_side += 2) {
      double corner = bound_moved(applied, a_side * applied->a.error, b_side * applied->b.error);
      farthest = fmax(farthest, scalar_distance(centre, scalar_from_double(centre.type, corner)));
    }
  }
  return farthest;
}

// Zero counts even when it is exact, because the sign of a zero sum is unspecified.
static bool may_be_zero(const Value *value) { return fabs(value->scalar.f) <= value->error; }

static double remainder_jump(const Application *applied) {
  const Value *b = &applied->b;
  if (applied->a.error == 0 && b->error == 0) return 0;
  if (may_be_zero(b)) return INFINITY;
  Application quotient = *applied;
  quotient.op = OP_FLOOR_DIV;
  quotient.result = (Scalar){TYPE_F64, .f = bound_moved(&quotient, 0, 0)};
  if (corner_error(&quotient) == 0) return 0;
  return (applied->op == OP_FMOD ? 2 : 1) * (fabs(b->scalar.f) + b->error);
}

// What the corners miss: a pole, a jump or a turning point within the intervals.
static double interior_error(const Application *applied) {
  const double full_turn = 6.3;
  Op op = applied->op;
  const Value *a = &applied->a;
  const Value *b = &applied->b;
  bool is_nan_anyway = isnan(a->scalar.f) || (a->scalar.f == 0 && a->error == 0 && b->error == 0);
  if (op == OP_DIV || op == OP_FLOOR_DIV) return may_be_zero(b) && !is_nan_anyway ? INFINITY : 0;
  if (op == OP_RSQRT) return may_be_zero(a) ? INFINITY : 0;
  if (op == OP_POW) return may_be_zero(a) && b->scalar.f < b->error ? INFINITY : 0;
  if (op == OP_MOD || op == OP_FMOD) return remainder_jump(applied);
  if (op == OP_SIN || op == OP_COS) return a->error > 1 ? 2 : 0;
  if (op == OP_TAN) return fabs(cos(a->scalar.f)) <= a->error ? INFINITY : 0;
  if (op == OP_ATAN2) return may_be_zero(a) && b->scalar.f <= b->error ? full_turn : 0;
  bool may_flip = op == OP_COPYSIGN && (may_be_zero(b) || isnan(b->scalar.f));
  return may_flip ? 2 * (fabs(a->scalar.f) + a->error) : 0;
}

bool bound_may_jump(const Application *applied) {
  Op op = applied->op;
  return op_rounds(op) || op == OP_SIGN || op == OP_FLOOR_DIV || interior_error(applied) > 0;
}

static bool is_basic(Op op) { return op == OP_ADD || op == OP_SUB || op == OP_MUL; }

// The operation's own error, relative to its result.
static double relative_rounding(const Application *applied) {
  Op op = applied->op;
  double epsilon = float_epsilon(applied->result.type);
  if (is_basic(op) || op == OP_MOD) return epsilon;
  if (op_rounds(op) || op == OP_NEGATE || op == OP_ABS || op == OP_SIGN || op == OP_MIN ||
      op == OP_MAX || op == OP_FMOD || op == OP_COPYSIGN)
    return 0;
  if (op == OP_FLOOR_DIV && fabs(applied->result.f) * epsilon * DIVISION_ULPS < 0.5) return 0;
  if (op == OP_DIV || op == OP_FLOOR_DIV) return DIVISION_ULPS * epsilon;
  if (op == OP_POW_INT) return (double)applied->b.scalar.i * epsilon;
  double stored = fmax(epsilon, applied->coarsest == TYPE_F64 ? 0 : FLT_EPSILON);
  if (op == OP_SQRT || op == OP_RSQRT || op == OP_EXP2) return FUNCTION_ULPS * stored;
  // A softmax's exponentials are rescaled, and taken to base 2, which rounds the argument.
  if (op == OP_EXP)
    return (FUNCTION_ULPS + 2 * fmin(fabs(applied->a.scalar.f), DBL_MAX_EXP)) * stored;
  // For 16-bit results, the hardware's approximations with 11 good bits are enough.
  return type_is_narrow_float(applied->coarsest) ? float_epsilon(TYPE_F16) : FUNCTION_ULPS * stored;
}

// What rounding may do to a result of this size.
static double rounding_at(const Application *applied, double size) {
  double relative = relative_rounding(applied);
  int underflows = is_basic(applied->op) ? 1 : FUNCTION_ULPS;
  return relative == 0 ? 0 : size * relative + underflows * float_smallest(applied->result.type);
}

double bound_rounding(const Application *applied) {
  return rounding_at(applied, fabs(applied->result.f));
}

static bool multiplies_exactly(double a, double b, double product) {
  // What a tiny f64 product rounds away is too small for fma() to show.
  bool is_tiny = a != 0 && b != 0 && fabs(product) < DBL_MIN / DBL_EPSILON;
  return !is_tiny && fma(a, b, -product) == 0;
}

// Whether the result needed no rounding, so that every correct way to compute it gives the same.
static bool is_exact(const Application *applied) {
  Op op = applied->op;
  double a = applied->a.scalar.f;
  double b = op == OP_SUB ? -applied->b.scalar.f : applied->b.scalar.f;
  double result = applied->result.f;
  if (op == OP_MUL) return multiplies_exactly(a, b, result);
  if (op == OP_DIV && type_bytes(applied->coarsest) > 2 && multiplies_exactly(result, b, a))
    return true;
  if (op == OP_ADD || op == OP_SUB) return result - a == b && result - b == a;
  return result == 0 && bound_moved(applied, 0, 0) == 0;
}

// A mask of the lowest float swallows the score that it is added to, and cannot overflow.
static bool is_swallowed(const Application *applied, const Value *small, const Value *large) {
  double size = fabs(large->scalar.f);
  return applied->op != OP_MUL && large->error == 0 &&
         size > float_largest(applied->result.type) / 2 &&
         fabs(small->scalar.f) + small->error < size * float_epsilon(applied->result.type) / 8;
}

static double brought_error(const Application *applied) {
  const Value *a = &applied->a;
  const Value *b = &applied->b;
  if (is_basic(applied->op) && isfinite(applied->result.f))
    return applied->op == OP_MUL ? product_error(a, b) : a->error + b->error;
  return fmax(interior_error(applied), a->error > 0 || b->error > 0 ? corner_error(applied) : 0);
}

// Whether another implementation may stay finite where this overflows: by fusing a product with an
// add, or because the result is within a function's error of the largest float.
static bool may_escape_overflow(const Application *applied) {
  Op op = applied->op;
  if (!isinf(applied->result.f) || !isfinite(applied->a.scalar.f)) return false;
  if (op == OP_POW_INT) return true;
  if (!isfinite(applied->b.scalar.f) || op == OP_ADD || op == OP_SUB) return false;
  return op == OP_MUL || fabs(bound_moved(applied, 0, 0)) * (1 - relative_rounding(applied)) <=
                             float_largest(applied->result.type);
}

static double float_error(const Application *applied) {
  double error = brought_error(applied);
  if (!isfinite(applied->result.f)) return may_escape_overflow(applied) ? INFINITY : error;
  if (error == 0 && is_exact(applied)) return 0;
  if (is_basic(applied->op) && (is_swallowed(applied, &applied->a, &applied->b) ||
                                is_swallowed(applied, &applied->b, &applied->a)))
    return 0;
  return error + rounding_at(applied, fabs(applied->result.f) + error);
}

double bound_error(const Application *applied) {
  OpClass class = op_info(applied->op)->class;
  double brought = applied->a.error + applied->b.error;
  double error;
  if (isinf(brought))
    error = INFINITY;
  else if (class == OP_CLASS_TEST)
    error = 0;
  else if (class == OP_CLASS_COMPARE)
    error = brought > 0 && scalar_distance(applied->a.scalar, applied->b.scalar) <= brought;
  else if (type_is_float(applied->result.type))
    error = float_error(applied);
  else
    error = brought == 0 ? 0 : integer_error(applied->op, &applied->a, &applied->b);
  return error == 0 ? 0 : bound_within_range(applied->result, error);
}
