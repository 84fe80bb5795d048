// What summing an index costs depends only on which are gone already, so the cheapest order comes
// from a table over the subsets of them. With too many for that, each step is the cheapest left.
#include "plan/analysis/elimination.h"

#include <math.h>

static uint64_t bit(int index) { return UINT64_C(1) << index; }

// The indices that summing `index` runs over, once those in `gone` have been summed.
static uint64_t reach(const Network *network, uint64_t gone, int index) {
  uint64_t reached = bit(index), before = 0;
  while (reached != before) {
    before = reached;
    for (int n = 0; n < network->factors.count; n++)
      if (network->factors.items[n] & reached & (gone | bit(index)))
        reached |= network->factors.items[n];
  }
  return reached & ~gone;
}

static double step_points(const Network *network, uint64_t gone, int index) {
  uint64_t indices = reach(network, gone, index);
  double product = 1;
  for (int i = 0; i < network->indices; i++)
    if (indices & bit(i)) product *= network->extents[i];
  return product;
}

bool network_can_save(const Network *network) {
  uint64_t all = UINT64_MAX >> (MOST_NETWORK_INDICES - network->indices);
  for (int i = 0; i < network->summed; i++)
    if (reach(network, 0, i) != all) return true;
  return false;
}

static double cheapest_order(Arena *arena, const Network *network, int *order) {
  uint64_t all = bit(network->summed) - 1;
  double *costs = NEW_ARRAY(arena, double, all + 1);
  int *lasts = NEW_ARRAY(arena, int, all + 1);
  for (uint64_t gone = 1; gone <= all; gone++) {
    lasts[gone] = -1;
    for (int i = 0; i < network->summed; i++) {
      if (!(gone & bit(i))) continue;
      double cost = costs[gone - bit(i)] + step_points(network, gone - bit(i), i);
      if (lasts[gone] >= 0 && cost >= costs[gone]) continue;
      costs[gone] = cost;
      lasts[gone] = i;
    }
  }
  uint64_t gone = all;
  for (int n = network->summed - 1; n >= 0; gone -= bit(order[n--])) order[n] = lasts[gone];
  return costs[all];
}

static double greedy_order(const Network *network, int *order) {
  double total = 0;
  uint64_t gone = 0;
  for (int n = 0; n < network->summed; gone |= bit(order[n++])) {
    double least = INFINITY;
    for (int i = network->summed - 1; i >= 0; i--) {
      if (gone & bit(i)) continue;
      double cost = step_points(network, gone, i);
      if (cost > least) continue;
      least = cost;
      order[n] = i;
    }
    total += least;
  }
  return total;
}

double network_order(Arena *arena, const Network *network, int *order) {
  return network->summed <= MOST_TABULATED ? cheapest_order(arena, network, order)
                                           : greedy_order(network, order);
}
