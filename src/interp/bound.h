// The worst that one operation can make of its operands' errors, and what it adds to them.
#ifndef INTERP_BOUND_H
#define INTERP_BOUND_H

#include "interp/value.h"

// One operation at one point. An operation of one operand has it again, exact, as `b`.
typedef struct {
  Op op;
  Value a, b;
  Scalar result;
  Type coarsest; // as for value_applied()
} Application;

// The whole error of the result.
double bound_error(const Application *applied);
// The part of it that a float operation's own rounding makes.
double bound_rounding(const Application *applied);
// Whether a float operation may have a jump or a pole within its operands' intervals.
bool bound_may_jump(const Application *applied);
// A float operation's unrounded result when its operands are moved by these amounts.
double bound_moved(const Application *applied, double a_move, double b_move);

// `error`, unless it reaches an end of the type's range, where integers wrap and floats overflow.
double bound_within_range(Scalar result, double error);

#endif
