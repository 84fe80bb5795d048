// The predicted time of planned groups: what each skeleton's launches demand, priced by cost.h.
#ifndef PLAN_PRICE_H
#define PLAN_PRICE_H

#include "plan/analysis/work.h"
#include "plan/choose/cost.h"

typedef LIST(Price) PriceList;

// The group's own launches in order, without those before and after it. Within a loop on the host,
// each is priced at the mean of the sizes that change.
PriceList price_launches(Gauge *gauge, const Group *group);

// The seconds for everything that the groups run.
double price_group(Gauge *gauge, const Group *group);
double price_groups(Gauge *gauge, const GroupList *groups);

// ---- For the skeletons, each of which adds its launches in order ----

typedef struct {
  Gauge *gauge;
  const Target *target;
  const Group *group;
  Tally tally;
  double read, written; // bytes, if each is moved once
  PriceList prices;
} Pricer;

void stream_price(Pricer *pricer);
void contract_price(Pricer *pricer);
void reduce_price(Pricer *pricer);
void map_price(Pricer *pricer);

void pricer_add(Pricer *pricer, Demand demand);
double pricer_blocks(const Pricer *pricer); // that cover the group's tiling
// A launch of that grid on the ordinary units.
Demand pricer_plain_demand(const Pricer *pricer, double bytes, double instructions);
double pricer_memory_seconds(const Pricer *pricer, double bytes);
double pricer_scattered_seconds(const Pricer *pricer);

#endif
