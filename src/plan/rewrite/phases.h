// What the rewrites of convolutions share: phases.c for transposed ones, blocks.c for narrow ones.
#ifndef PLAN_PHASES_H
#define PLAN_PHASES_H

#include "plan/plan.h"

typedef struct {
  Axis position, phase;
} Split;

// Replaces an axis by `stride * position + phase`, and skips the points past its end. The phase is
// named after the axis and the tap.
Split task_split_axis(Plan *plan, Task *task, Axis axis, int64_t stride, const Symbol *tap);
// Makes one axis of those that the image lacks, the filter's channels and phases, as a copy engine
// follows only a few. One along which the target is contiguous stays apart.
void task_merge_channels(Plan *plan, Task *task, const Term *image);

#endif
