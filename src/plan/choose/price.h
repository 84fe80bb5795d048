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
// The seconds for tasks that would be grouped among themselves, with no schedule. They hold no
// hazard, nor a loop that would run on the host. Nothing else needs `temporary`, which may be null.
double price_tasks(Plan *plan, const TaskList *tasks, const Tensor *temporary);

// A rewrite is priced with the tasks within so many places that it concerns.
enum { NEIGHBOURHOOD = 8 };

// ---- For the skeletons, each of which adds its launches in order ----

typedef struct {
  Gauge *gauge;
  const Target *target;
  const Group *group;
  Tally tally;
  double read, written; // bytes, if each is moved once
  PriceList prices;
} Pricer;

Pricer pricer_create(Gauge *gauge, const Group *group);

void sort_price(Pricer *pricer);
void stream_price(Pricer *pricer);
void contract_price(Pricer *pricer);
void scan_price(Pricer *pricer);
void reduce_price(Pricer *pricer);
void stencil_price(Pricer *pricer);
void map_price(Pricer *pricer);
void resident_price(Pricer *pricer);

void pricer_add(Pricer *pricer, Demand demand);
// Adds what a library's functions cost beyond their count. That is the same for every tiling, so
// candidates leave it out.
Demand pricer_with_functions(const Pricer *pricer, Demand demand);
double pricer_blocks(const Pricer *pricer); // that cover the group's tiling
double pricer_memory_seconds(const Pricer *pricer, double bytes);

// A launch of the group's blocks on the ordinary units.
typedef struct {
  double blocks, bytes, instructions;
  double lone_sectors; // accesses that each fetch a sector from the L2 cache for one element
  double bytes_ahead;  // that a thread asks for at once, if that is more than usual
} Pass;

Pass pricer_one_pass(const Pricer *pricer); // that does all of the group's work
Demand pricer_plain_demand(const Pricer *pricer, Pass pass);

#endif
