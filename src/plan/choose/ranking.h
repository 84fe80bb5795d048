// The cheapest few of a skeleton's candidates. The first is chosen, and --tune tries the others.
#ifndef PLAN_RANKING_H
#define PLAN_RANKING_H

#include "base/arena.h"

enum { RANKED = 8 };

typedef struct {
  const void *candidate;
  double seconds;
} Priced;

typedef struct {
  Priced items[RANKED]; // cheapest first
  int count;
} Ranking;

// Keeps a copy of the candidate if it is among the cheapest. Many come to the same kernel, and so
// to the same price: the first stands for them all. An infinite price refuses one.
void ranking_add(Arena *arena, Ranking *ranking, const void *candidate, size_t size,
                 double seconds);

#endif
