// Running reductions. A sum whose terms depend on an earlier reduction over the same index seems to
// need a second pass. But if the sum about one centre can be turned into the sum about another, it
// can be taken about the earlier reduction's value so far, and moved whenever that value moves:
//
//   sum(w * exp(x - to))  =  sum(w * exp(x - from)) * exp(from - to)
//   sum((x - to) ** 2)    =  sum((x - from) ** 2) + n * (from - to) ** 2,  if `from` is the mean
#ifndef PLAN_RUNNING_H
#define PLAN_RUNNING_H

#include "plan/ir/term.h"

typedef enum { RUNNING_NONE, RUNNING_EXPONENTIALS, RUNNING_SQUARES } Running;

// Whether the sum of `body` has the first form, with `top` as its centre and the given `x`. It has
// one weight at most: `exp(x - top) * x * x` is 0 for a huge negative x, but not about an early
// top.
bool running_is_exponentials(const Term *body, const Term *x, const Term *top);
// If it has the second form with the given `x`, returns its centre; otherwise null.
const Term *running_squares_centre(const Term *body, const Term *x);

#endif
