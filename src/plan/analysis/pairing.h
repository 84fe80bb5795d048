// Pairing writes one task's indices in another's, so that the two touch the same elements.
//
//     known:  M[n, g] = mean[c](X[n, g * C + c])      over n, g and c
//     task:   Y[b, k] = X[b, k] - M[b, k // C]        b is n, and k is g * C + c
//
// Any pairing of equal extents covers the same points, so a poor one is never wrong: it only fails
// to make accesses equal, and fusion then stops.
#ifndef PLAN_PAIRING_H
#define PLAN_PAIRING_H

#include "plan/ir/task.h"
#include "plan/sizes/size_class.h"

typedef struct {
  SizeClass *class;
  const TermList *known; // accesses over the axes
  AxisList free;         // the axes that nothing is paired with yet
  Table *replacements;   // each paired Symbol, as a Poly of the axes
} Pairing;

Pairing pairing_create(SizeClass *class, const AxisList *axes, const TermList *known,
                       Table *replacements);

// Pairs each index with the subscript that a known access has where one of `accesses` has that
// index alone. Returns whether all are now paired.
bool pair_by_accesses(Pairing *pairing, const AxisList *indices, const TermList *accesses);
// The same, and then each index that is left takes the first free axis of its extent.
bool pair_indices(Pairing *pairing, const AxisList *indices, const TermList *accesses);
// Whether a reduction's ranges, which must have extents, pair with all of the free axes.
bool pair_ranges(Pairing *pairing, const RangeList *ranges, const Term *body);

// A copy of the task over those of `axes` that were paired, in their order.
Task *pairing_rename(const Pairing *pairing, const Task *task, const AxisList *axes);

#endif
