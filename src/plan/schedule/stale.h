// A schedule outlives the sizes and the release that it was made for, and the compiler's own
// statements and indices, such as `C_sum` and `i_j`, come and go with those. A line is stale if it
// names one that is not made, or a unit that would cost its statement the accuracy that the
// language promises. Such a schedule is followed as far as it can be, with warnings.
#ifndef PLAN_STALE_H
#define PLAN_STALE_H

#include "plan/plan.h"

// Plans by the whole of a schedule that has no alternatives, or reports why not. With `names_only`
// it stops once the schedule's names are found, and the plan has no groups.
typedef const Plan *Planner(Arena *arena, const PlanRequest *request, const Schedule *schedule,
                            bool names_only, Diagnostics *diagnostics);

// The same, but if a line is stale, those that cannot be honoured are ignored with a warning each.
const Plan *plan_despite_stale_lines(Planner *planner, Arena *arena, const PlanRequest *request,
                                     const Schedule *schedule, bool names_only,
                                     Diagnostics *diagnostics);

#endif
