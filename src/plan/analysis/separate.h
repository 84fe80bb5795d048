// Finding the reductions of a statement that can be computed before the rest of it.
#ifndef PLAN_SEPARATE_H
#define PLAN_SEPARATE_H

#include "plan/ir/task.h"

// Returns the outermost reductions that can be evaluated at every point of `axes`, apart from what
// stands around them, large ones first. It may rewrite the term to make that true of more of them.
// `uses` then learns, for each of those, the condition under which its value is used.
TermList separate_reductions(const Term **term, const AxisList *axes, Table *uses);

#endif
