#include "plan/choose/price.h"

#include <math.h>

enum { USUAL_REGISTERS = 64, BUSY_WARPS = 16 };

void pricer_add(Pricer *pricer, Demand demand) {
  LIST_PUSH(pricer->gauge->plan->arena, &pricer->prices, cost_of_launch(pricer->target, &demand));
}

// What is small enough is taken to be in the L2 cache already.
double pricer_memory_seconds(const Pricer *pricer, double bytes) {
  double room = MEASURED.cached_share * (double)pricer->target->l2_bytes;
  bool is_cached = pricer->read + pricer->written <= room;
  return cost_of_bytes(pricer->target, is_cached ? bytes / MEASURED.cache_speedup : bytes);
}

double pricer_blocks(const Pricer *pricer) {
  double blocks = 1;
  for (int i = 0; i < pricer->group->tiling.count; i++) {
    const TiledAxis *axis = &pricer->group->tiling.items[i];
    blocks *= axis->is_reduced ? fmax(axis->split, 1)
                               : gauge_tiles(pricer->gauge, axis->extent, axis->block);
  }
  return blocks;
}

Demand pricer_plain_demand(const Pricer *pricer, double bytes, double instructions) {
  int threads = layout_threads(&pricer->group->layout);
  Demand demand = {
      pricer_blocks(pricer), ceil((double)threads / WARP_SIZE),
      (int)fmax(target_occupancy(pricer->target, threads, USUAL_REGISTERS, 0).blocks, 1),
      BUSY_WARPS, .memory_seconds = pricer_memory_seconds(pricer, bytes)};
  double with_idle_lanes = instructions * demand.warps * WARP_SIZE / threads;
  demand.block_seconds =
      cost_of_instructions(pricer->target, with_idle_lanes / fmax(demand.blocks, 1));
  return demand;
}

// Each scattered access moves a whole sector out of the L2 cache.
double pricer_scattered_seconds(const Pricer *pricer) {
  return cost_of_bytes(pricer->target,
                       pricer->tally.scattered * SECTOR_BYTES / MEASURED.cache_speedup);
}

// ---- Groups ----

static void price_one_pass(Pricer *pricer) {
  pricer_add(pricer, pricer_plain_demand(pricer, pricer->read + pricer->written,
                                         pricer->tally.instructions));
}

PriceList price_launches(Gauge *gauge, const Group *group) {
  Pricer pricer = {gauge, &gauge->plan->target, group, .tally = tally_create(gauge)};
  for (int i = 0; i < group->tasks.count; i++) tally_task(&pricer.tally, group->tasks.items[i], 1);
  for (int i = 0; i < group->locals.count; i++) tally_forget(&pricer.tally, group->locals.items[i]);
  pricer.read = tally_bytes_read(&pricer.tally);
  pricer.written = tally_bytes_written(&pricer.tally);
  switch (group->skeleton) {
  case SKELETON_STREAM: stream_price(&pricer); break;
  case SKELETON_CONTRACT: contract_price(&pricer); break;
  case SKELETON_SCAN: price_one_pass(&pricer); break;
  case SKELETON_REDUCE: reduce_price(&pricer); break;
  case SKELETON_MAP: map_price(&pricer); break;
  }
  return pricer.prices;
}

double price_group(Gauge *gauge, const Group *group) {
  if (group->loop)
    return gauge_trips(gauge, group->loop->counter) * price_groups(gauge, &group->body);
  double seconds = price_groups(gauge, &group->before) + price_groups(gauge, &group->after);
  PriceList prices = price_launches(gauge, group);
  for (int i = 0; i < prices.count; i++) seconds += prices.items[i].seconds;
  return seconds;
}

double price_groups(Gauge *gauge, const GroupList *groups) {
  double seconds = 0;
  for (int i = 0; i < groups->count; i++) seconds += price_group(gauge, groups->items[i]);
  return seconds;
}
