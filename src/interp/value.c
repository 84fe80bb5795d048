// Carries errors through operations: the worst case from bound.c, and the drift by the slope.
#include "interp/value.h"

#include "interp/bound.h"
#include "interp/drift.h"

double scalar_distance(Scalar a, Scalar b) {
  if (!type_is_float(a.type)) {
    bool is_less = a.type == TYPE_U64 ? a.u < b.u : a.i < b.i;
    return (double)(is_less ? b.u - a.u : a.u - b.u);
  }
  if (a.f == b.f || (isnan(a.f) && isnan(b.f))) return 0;
  return isnan(a.f) || isnan(b.f) ? INFINITY : fabs(a.f - b.f);
}

// `chosen`, where by this `chance`, from 0 to 1, `other` takes its place.
static Value with_rival(const Value *chosen, const Value *other, double chance, double gap,
                        double error) {
  if (chosen->inherited == 0 && other->inherited == 0) return value_within(chosen->scalar, error);
  Deviation deviation = {0};
  deviation_add(&deviation, chosen, 1);
  deviation.fresh =
      fmax(deviation.fresh, gap + chance * (drift_spread(chosen) + drift_typical(other)));
  return deviation_value(&deviation, chosen->scalar, error);
}

Value value_either(Value chosen, Value other) {
  double gap = scalar_distance(chosen.scalar, other.scalar);
  return with_rival(&chosen, &other, 1, gap, fmax(chosen.error, gap + other.error));
}

// The gap from a finite float to the next one that is farther from 0.
static double step_at(Scalar x) {
  double step = x.f == 0 ? 0 : ldexp(float_epsilon(x.type), ilogb(x.f));
  return fmax(step, float_smallest(x.type));
}

Value value_converted(Value value, Type to) {
  Scalar result = scalar_cast(value.scalar, to);
  if (value.error == 0) return value_exact(result);
  bool is_between_floats = type_is_float(to) && type_is_float(value.scalar.type);
  if (is_between_floats &&
      (to == value.scalar.type || type_bytes(to) > type_bytes(value.scalar.type))) {
    value.scalar = result;
    return value;
  }
  value = drift_capped(value);
  double x = scalar_to_double(value.scalar);
  if (to == TYPE_BOOL) return value_within(result, isinf(value.error) || fabs(x) <= value.error);
  if (isinf(value.error)) return value_within(result, value.error);
  if (!type_is_float(to) && !type_is_float(value.scalar.type))
    return value_within(result, bound_within_range(result, value.error));
  // Rounding is monotonic, so most intervals collapse to a point and the rest span one step.
  double below = scalar_distance(result, scalar_from_double(to, x - value.error));
  double above = scalar_distance(result, scalar_from_double(to, x + value.error));
  if (!is_between_floats || !isfinite(result.f)) return value_within(result, fmax(below, above));
  // Two roundings of nearby numbers differ by 0.4 of a step, as a root mean square.
  Deviation deviation = {.fresh = step_at(result) / 2};
  deviation_add(&deviation, &value, 1);
  return deviation_value(&deviation, result, fmax(below, above));
}

// Floats of one sign are ordered as their bits are. Where the ends of the interval differ in sign,
// their bits lie about as far apart as any can. The bits of a NaN are not specified.
Value value_bitcast(Value value, Type to) {
  Scalar result = scalar_bitcast(value.scalar, to);
  double x = scalar_to_double(value.scalar), error = drift_capped(value).error;
  if (isnan(x) || isinf(error)) return value_within(result, INFINITY);
  if (error == 0) return value_exact(result);
  double farthest = 0;
  for (int side = -1; side <= 1; side += 2) {
    // A double may drop the last eleven bits of an integer.
    double reach = error + fabs(x) * float_epsilon(TYPE_F64);
    Scalar end = scalar_from_double(value.scalar.type, x + side * reach);
    farthest = fmax(farthest, scalar_distance(result, scalar_bitcast(end, to)));
  }
  return value_within(result, bound_within_range(result, farthest));
}

// Adds what one operand brings through a function. The slope is the steepest chord to a typical
// error or to the worst, either way, so that neither a steep nor a saturating curve hides any.
static void add_through_curve(Deviation *deviation, const Application *applied, bool is_second) {
  const Value *operand = is_second ? &applied->b : &applied->a;
  if (operand->error == 0) return;
  double x = operand->scalar.f;
  double centre = bound_moved(applied, 0, 0);
  double typical = fmin(drift_typical(operand), operand->error);
  double moves[] = {typical, -typical, operand->error, -operand->error};
  double slope = 0;
  double bend = 0; // as for abs() at 0, whose errors all have one sign
  for (int i = 0; i < (typical < operand->error ? 4 : 2); i++) {
    double move = (x + moves[i]) - x;
    if (move == 0 || !isfinite(move)) continue;
    double rise = bound_moved(applied, is_second ? 0 : move, is_second ? move : 0) - centre;
    if (fabs(rise / move) > fabs(slope)) slope = rise / move;
    if (i < 2) bend += rise;
  }
  deviation_add(deviation, operand, slope);
  deviation->fresh += fabs(bend);
}

// An operand that is fused into this operation, or is rescaled with it, is not rounded as it is
// where it stands alone. So its drift never cancels to less than its last place.
static double last_place(const Value *operand) {
  if (operand->inherited == 0) return 0;
  return fmin(operand->error, fabs(operand->scalar.f) * float_epsilon(operand->scalar.type));
}

static Deviation deviation_of(const Application *applied) {
  Op op = applied->op;
  const Value *a = &applied->a;
  const Value *b = &applied->b;
  Deviation deviation = {.fresh = bound_rounding(applied)};
  if (op == OP_ADD || op == OP_SUB) {
    deviation_add(&deviation, a, 1);
    deviation_add(&deviation, b, op == OP_ADD ? 1 : -1);
    deviation.fresh += last_place(a) + last_place(b);
  } else if (op == OP_MUL) {
    deviation_add(&deviation, a, b->scalar.f);
    deviation_add(&deviation, b, a->scalar.f);
    if (a->error > 0 && b->error > 0) deviation.fresh += drift_typical(a) * drift_typical(b);
  } else {
    add_through_curve(&deviation, applied, false);
    add_through_curve(&deviation, applied, true);
  }
  return deviation;
}

// min() or max() of floats, which is one of them unless their intervals overlap.
static Value extreme(const Application *applied, double error) {
  bool is_first = applied->result.f == applied->a.scalar.f;
  const Value *winner = is_first ? &applied->a : &applied->b;
  const Value *loser = is_first ? &applied->b : &applied->a;
  double overlap = 1 - fabs(winner->scalar.f - loser->scalar.f) / (winner->error + loser->error);
  return overlap > 0 ? with_rival(winner, loser, overlap, 0, error) : *winner;
}

// Whether this subtracts a value from itself, as a softmax does at its maximum. That gives 0 unless
// the value is a longer computation, such as a product on tensor cores, that may be rescaled.
static bool cancels_exactly(const Application *applied) {
  const Value *a = &applied->a;
  return applied->op == OP_SUB && drift_is_shared(a, &applied->b) && a->error <= 4 * last_place(a);
}

Value value_applied(Op op, Value a, Value b, Type coarsest) {
  Application applied = {op, a, op_info(op)->arity > 1 ? b : value_exact(a.scalar),
                         scalar_apply(op, (Scalar[]){a.scalar, b.scalar}), coarsest};
  if (a.inherited == 0 && b.inherited == 0)
    return value_within(applied.result, bound_error(&applied));
  if (cancels_exactly(&applied)) return value_exact(applied.result);
  bool is_smooth = op == OP_ADD || op == OP_SUB || op == OP_MUL;
  if (!is_smooth) {
    applied.a = drift_capped(applied.a);
    applied.b = drift_capped(applied.b);
  }
  double error = bound_error(&applied);
  if (error == 0 || isinf(error) || !type_is_float(applied.result.type) ||
      (!is_smooth && bound_may_jump(&applied)))
    return value_within(applied.result, error);
  if (op == OP_MIN || op == OP_MAX) return extreme(&applied, error);
  Deviation deviation = deviation_of(&applied);
  return deviation_value(&deviation, applied.result, error);
}
