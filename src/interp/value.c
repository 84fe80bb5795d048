// Carries errors through operations. The error that the operands bring is found by applying the
// operation at the corners of their intervals, which is enough except near a pole or a jump. To
// that is added what the operation itself may round away.
#include "interp/value.h"

#include <float.h>

// CUDA's least accurate functions are within 5 units in the last place.
enum { FUNCTION_ULPS = 8, DIVISION_ULPS = 3 };

double float_epsilon(Type type) {
  if (type == TYPE_F32) return FLT_EPSILON;
  if (type == TYPE_F64) return DBL_EPSILON;
  return type == TYPE_F16 ? 0x1p-10 : 0x1p-7;
}

double float_smallest(Type type) {
  if (type == TYPE_F32) return FLT_TRUE_MIN;
  if (type == TYPE_F64) return DBL_TRUE_MIN;
  return type == TYPE_F16 ? 0x1p-24 : 0x1p-133;
}

double float_largest(Type type) {
  if (type == TYPE_F32) return FLT_MAX;
  if (type == TYPE_F64) return DBL_MAX;
  return type == TYPE_F16 ? 0x1.ffcp15 : 0x1.fep127;
}

double scalar_distance(Scalar a, Scalar b) {
  if (!type_is_float(a.type)) {
    bool is_less = a.type == TYPE_U64 ? a.u < b.u : a.i < b.i;
    return (double)(is_less ? b.u - a.u : a.u - b.u);
  }
  if (a.f == b.f || (isnan(a.f) && isnan(b.f))) return 0;
  return isnan(a.f) || isnan(b.f) ? INFINITY : fabs(a.f - b.f);
}

Value value_either(Value chosen, Value other) {
  chosen.error = fmax(chosen.error, scalar_distance(chosen.scalar, other.scalar) + other.error);
  return chosen;
}

// `error`, unless it reaches an end of the type's range, where integers wrap and floats overflow.
static double unless_near_the_ends(Scalar result, double error) {
  double x = scalar_to_double(result);
  if (error == 0 || result.type == TYPE_BOOL) return fmin(error, 1);
  if (type_is_float(result.type))
    return fabs(x) + error <= float_largest(result.type) ? error : INFINITY;
  bool fits = x + error <= scalar_to_double(type_highest(result.type)) &&
              x - error >= scalar_to_double(type_lowest(result.type));
  return fits ? error : INFINITY;
}

Value value_converted(Value value, Type to) {
  Scalar result = scalar_cast(value.scalar, to);
  if (value.error == 0) return value_exact(result);
  double x = scalar_to_double(value.scalar);
  if (to == TYPE_BOOL) return (Value){result, isinf(value.error) || fabs(x) <= value.error};
  if (isinf(value.error)) return (Value){result, value.error};
  if (!type_is_float(to) && !type_is_float(value.scalar.type))
    return (Value){result, unless_near_the_ends(result, value.error)};
  // Rounding is monotonic, so most intervals collapse to a point and the rest span one step.
  double below = scalar_distance(result, scalar_from_double(to, x - value.error));
  double above = scalar_distance(result, scalar_from_double(to, x + value.error));
  return (Value){result, fmax(below, above)};
}

static double product_error(Value a, Value b) {
  return fabs(scalar_to_double(a.scalar)) * b.error + fabs(scalar_to_double(b.scalar)) * a.error +
         a.error * b.error;
}

static double integer_error(Op op, Value a, Value b) {
  switch (op) {
  case OP_ADD:
  case OP_SUB: return a.error + b.error;
  case OP_MUL: return product_error(a, b);
  case OP_NEGATE:
  case OP_ABS:
  case OP_SIGN:
  case OP_MIN:
  case OP_MAX: return fmax(a.error, b.error);
  case OP_FLOOR_DIV:
  case OP_SHIFT_RIGHT: return b.error == 0 ? a.error : INFINITY;
  default: return INFINITY;
  }
}

static Scalar apply_as_double(Op op, double a, Scalar b) {
  if (op != OP_POW_INT) b.type = TYPE_F64;
  Scalar operands[] = {{TYPE_F64, .f = a}, b};
  return scalar_apply(op, operands);
}

// The farthest that the result moves when the operands go to the corners of their intervals.
static double corner_error(Op op, Value a, Value b, Scalar result) {
  Scalar centre = apply_as_double(op, a.scalar.f, b.scalar);
  double farthest = 0;
  for (int a_side = -1; a_side <= (a.error > 0); a_side += 2) {
    for (int b_side = -1; b_side <= (b.error > 0); b_side += 2) {
      Scalar b_corner = b.scalar;
      if (b.error > 0) b_corner.f += b_side * b.error;
      Scalar corner = apply_as_double(op, a.scalar.f + a_side * a.error, b_corner);
      double distance = isfinite(result.f)
                            ? scalar_distance(centre, corner)
                            : scalar_distance(result, scalar_cast(corner, result.type));
      farthest = fmax(farthest, distance);
    }
  }
  return farthest;
}

// Zero counts even when it is exact, because the sign of a zero sum is unspecified.
static bool may_be_zero(Value value) { return fabs(value.scalar.f) <= value.error; }

static double remainder_jump(Op op, Value a, Value b) {
  if (a.error == 0 && b.error == 0) return 0;
  if (may_be_zero(b)) return INFINITY;
  Scalar quotient = apply_as_double(OP_FLOOR_DIV, a.scalar.f, b.scalar);
  if (corner_error(OP_FLOOR_DIV, a, b, quotient) == 0) return 0;
  return (op == OP_FMOD ? 2 : 1) * (fabs(b.scalar.f) + b.error);
}

// What the corners miss: a pole, a jump or a turning point within the intervals.
static double interior_error(Op op, Value a, Value b) {
  const double full_turn = 6.3;
  bool is_nan_anyway = isnan(a.scalar.f) || (a.scalar.f == 0 && a.error == 0 && b.error == 0);
  switch (op) {
  case OP_DIV:
  case OP_FLOOR_DIV: return may_be_zero(b) && !is_nan_anyway ? INFINITY : 0;
  case OP_RSQRT: return may_be_zero(a) ? INFINITY : 0;
  case OP_POW: return may_be_zero(a) && b.scalar.f < b.error ? INFINITY : 0;
  case OP_MOD:
  case OP_FMOD: return remainder_jump(op, a, b);
  case OP_SIN:
  case OP_COS: return a.error > 1 ? 2 : 0;
  case OP_TAN: return fabs(cos(a.scalar.f)) <= a.error ? INFINITY : 0;
  case OP_ATAN2: return may_be_zero(a) && b.scalar.f <= b.error ? full_turn : 0;
  case OP_COPYSIGN:
    return may_be_zero(b) || isnan(b.scalar.f) ? 2 * (fabs(a.scalar.f) + a.error) : 0;
  default: return 0;
  }
}

// The operation's own error, relative to its result.
static double relative_rounding(Op op, Value a, Value b, Scalar result, Type coarsest) {
  double epsilon = float_epsilon(result.type);
  double stored = fmax(epsilon, coarsest == TYPE_F64 ? 0 : FLT_EPSILON);
  switch (op) {
  case OP_NEGATE:
  case OP_ABS:
  case OP_SIGN:
  case OP_MIN:
  case OP_MAX:
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND:
  case OP_TRUNC:
  case OP_FMOD:
  case OP_COPYSIGN: return 0;
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_MOD: return epsilon;
  case OP_DIV: return DIVISION_ULPS * epsilon;
  case OP_FLOOR_DIV:
    return fabs(result.f) * epsilon * DIVISION_ULPS < 0.5 ? 0 : DIVISION_ULPS * epsilon;
  case OP_POW_INT: return (double)b.scalar.i * epsilon;
  case OP_SQRT:
  case OP_RSQRT:
  case OP_EXP2: return FUNCTION_ULPS * stored;
  // A softmax's exponentials are rescaled, and taken to base 2, which rounds the argument.
  case OP_EXP: return (FUNCTION_ULPS + 2 * fabs(a.scalar.f)) * stored;
  // For 16-bit results, the hardware's approximations with 11 good bits are enough.
  default: return type_bytes(coarsest) == 2 ? float_epsilon(TYPE_F16) : FUNCTION_ULPS * stored;
  }
}

// Whether a sum, difference or product needed no rounding, so that fusing it changes nothing.
static bool is_exact(Op op, double a, double b, double result) {
  if (op == OP_MUL) return fma(a, b, -result) == 0;
  if (op == OP_SUB) b = -b;
  return result - a == b && result - b == a;
}

static double basic_error(Op op, Value a, Value b, Scalar result) {
  double error = op == OP_MUL ? product_error(a, b) : a.error + b.error;
  if (error == 0 && is_exact(op, a.scalar.f, b.scalar.f, result.f)) return 0;
  return error + (fabs(result.f) + error) * float_epsilon(result.type) +
         float_smallest(result.type);
}

static double float_error(Op op, Value a, Value b, Scalar result, Type coarsest) {
  if (isfinite(result.f) && (op == OP_ADD || op == OP_SUB || op == OP_MUL))
    return basic_error(op, a, b, result);
  double error = interior_error(op, a, b);
  if (a.error > 0 || b.error > 0) error = fmax(error, corner_error(op, a, b, result));
  if (!isfinite(result.f)) return error;
  bool is_true_zero =
      result.f == 0 && error == 0 && apply_as_double(op, a.scalar.f, b.scalar).f == 0;
  double relative = is_true_zero ? 0 : relative_rounding(op, a, b, result, coarsest);
  if (relative == 0) return error;
  return error + (fabs(result.f) + error) * relative + FUNCTION_ULPS * float_smallest(result.type);
}

double value_error(Op op, const Value *operands, Scalar result, Type coarsest) {
  const OpInfo *info = op_info(op);
  Value a = operands[0];
  Value b = info->arity > 1 ? operands[1] : value_exact(a.scalar);
  double brought = a.error + b.error;
  double error;
  if (isinf(brought))
    error = INFINITY;
  else if (info->class == OP_CLASS_TEST)
    error = 0;
  else if (info->class == OP_CLASS_COMPARE)
    error = brought > 0 && scalar_distance(a.scalar, b.scalar) <= brought;
  else if (type_is_float(result.type))
    error = float_error(op, a, b, result, coarsest);
  else
    error = brought == 0 ? 0 : integer_error(op, a, b);
  return error == 0 ? 0 : unless_near_the_ends(result, error);
}
