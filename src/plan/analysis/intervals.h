// Ranges whose ends are read from arrays, and the masks that say the same.
#ifndef PLAN_INTERVALS_H
#define PLAN_INTERVALS_H

#include "plan/ir/task.h"

// start <= index && index < end
const Term *range_has(Range range, const Poly *index);
const Term *range_has_one(Range range); // point, and no more
// The nearest place in 0..size, for a subscript that is known to be there but not provably so.
const Poly *poly_clamp(const Poly *index, const Poly *size);
// Its part within 0..size.
Range range_cut(Range range, const Poly *size);
// Whether a range is empty, or else lies within 0..size.
const Term *range_is_inside(Range range, const Poly *size);
// Whether a mask only compares the index with ends that do not use it, one of them from an array.
// An end that it does not have is null. A check around the mask is passed over.
bool mask_as_range(const Term *mask, const Symbol *index, Range *range);
// The size of a dimension that `body` always checks the index against, and that check's site.
const Poly *term_checked_size(const Term *body, const Symbol *index, int *site);
// A bound on an integer or a condition as the axes run, if it moves one way with each; or null.
const Term *term_at_extreme(const Term *term, const AxisList *axes, bool is_greatest);

#endif
