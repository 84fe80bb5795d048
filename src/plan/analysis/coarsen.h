// Finding that a term sees an index only through a quotient or a remainder, and so repeats itself.
#ifndef PLAN_COARSEN_H
#define PLAN_COARSEN_H

#include "plan/ir/task.h"
#include "plan/sizes/size_class.h"

// `max[j](X[i // 64 * 64 + j])` is `max[j](X[i_i * 64 + j])`, at `i_i = i // 64`.
typedef struct {
  const Term *term; // over `axes` in place of the indices that were coarsened
  AxisList axes;    // each of their points stands for at least one of those, if those have any
  Table values;     // of the axes' symbols, in the old indices
  double repeats;   // about how many old points each new one stands for
} Coarsening;

// Coarsens each of `indices` that it can. One with no extent is left alone.
Coarsening term_coarsen(SizeClass *class, const Term *term, const AxisList *indices);

#endif
