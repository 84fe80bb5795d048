// The order in which to sum the indices of a product, one at a time, so as to visit few points.
#ifndef PLAN_ELIMINATION_H
#define PLAN_ELIMINATION_H

#include <stdbool.h>
#include <stdint.h>

#include "base/list.h"

// With at most MOST_TABULATED summed indices, the order is the cheapest there is.
enum { MOST_NETWORK_INDICES = 64, MOST_TABULATED = 10 };

// A product as its shape alone. A set of indices has a bit for each, and the summed ones come
// first.
typedef struct {
  int indices, summed;
  double extents[MOST_NETWORK_INDICES];
  LIST(uint64_t) factors; // the indices that each uses
} Network;

// Whether summing some index first would run over fewer than all of them. It needs no extents.
bool network_can_save(const Network *network);
// Fills in the summed indices from first to last, and returns the points that they then visit.
double network_order(Arena *arena, const Network *network, int *order);

#endif
