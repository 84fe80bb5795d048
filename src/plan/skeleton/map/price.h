// The price of a map's tiling, which need not be the group's own.
#ifndef PLAN_MAP_PRICE_H
#define PLAN_MAP_PRICE_H

#include "plan/choose/price.h"
#include "plan/choose/usage.h"

// The group is not serial, and needs only its tiling's axes. `staged` are the tensors that go
// through shared tiles.
Pattern map_pattern(Gauge *gauge, const Group *group, TensorList staged);

typedef struct {
  Demand demand;
  double held; // registers that a thread's loads fill at once
  double shared_bytes;
} MapPrice;

MapPrice map_price_tiling(const Pricer *pricer, const Pattern *pattern, const Tiling *tiling);

// The instructions that a serial task's loads cost, beyond those in its tally.
double map_price_loads(const Pricer *pricer, const Task *task);

#endif
