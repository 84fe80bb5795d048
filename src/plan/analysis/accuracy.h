// When one f32 accumulator would take too many terms. Each addition rounds, and equal terms all
// round the same way: a thousand of 0.1 are 1e-5 off, and two million are 2% off.
#ifndef PLAN_ACCURACY_H
#define PLAN_ACCURACY_H

#include "plan/plan.h"

enum { LONGEST_PLAIN_SUM = 1 << 10 }; // for a result in f32

// Whether a plain sum of so many terms may lose accuracy that a result of this type would show.
// `terms` is null if nothing bounds them.
bool sum_may_drift(Plan *plan, const Poly *terms, Type result);

// Where the additions are the work, as in a product or a filter, shorter sums than this stay plain.
enum { LONGEST_PLAIN_PRODUCT = 1 << 16 };

// The most points of the axes that can land on one element, or null if nothing bounds them. An
// extent is null where the range comes from data.
const Poly *most_points_at_place(Plan *plan, const AxisList *axes, const Term *place);

#endif
