// Finds what a loop that goes back through an earlier one's iterations computes again:
//
//   for n in 0..N { Tape[n] = X;  Y = f(X, W[n]);  X += g(Y) }
//   for m in 0..N { A = Tape[N - 1 - m];  B = f(A, W[N - 1 - m]);  ... }      B replays Y
#ifndef PLAN_REPLAYS_H
#define PLAN_REPLAYS_H

#include "plan/analysis/graph.h"

// `span` runs from the forward loop to the reversed one, which has as many trips. Returns a table
// from a Task of the reversed loop to the one of the forward loop that stored the same values. Both
// define their targets, which have one shape, and neither is a copy.
Table find_replays(Plan *plan, const NodeList *span);

// The forward loop's counter in the iteration that the reversed one is going back through.
const Poly *replayed_counter(const Task *forward, const Task *reversed);

#endif
