#include "plan/choose/price.h"

#include <math.h>

void pricer_add(Pricer *pricer, Demand demand) {
  if (pricer->group->is_standby)
    demand = (Demand){demand.blocks, demand.warps, demand.resident,
                      .chain_seconds = MEASURED.cache_trip_seconds};
  LIST_PUSH(pricer->gauge->plan->arena, &pricer->prices, cost_of_launch(pricer->target, &demand));
}

Demand pricer_with_functions(const Pricer *pricer, Demand demand) {
  demand.block_seconds +=
      cost_of_instructions(pricer->target, pricer->tally.function_surplus / fmax(demand.blocks, 1));
  return demand;
}

// What is small enough is taken to be in the L2 cache already.
double pricer_memory_seconds(const Pricer *pricer, double bytes) {
  bool is_cached = cost_fits_cache(pricer->target, pricer->read + pricer->written);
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

Demand pricer_plain_demand(const Pricer *pricer, Pass pass) {
  const Target *target = pricer->target;
  int threads = layout_threads(&pricer->group->layout);
  int resident = target_occupancy(target, threads, MEASURED.usual_registers, 0).blocks;
  Demand demand = {pass.blocks, ceil((double)threads / WARP_SIZE), resident ? resident : 1,
                   .busy_warps = MEASURED.busy_warps};
  double blocks = fmax(pass.blocks, 1);
  double with_idle_lanes = pass.instructions * demand.warps * WARP_SIZE / threads;
  demand.block_seconds = cost_of_instructions(target, with_idle_lanes / blocks);
  double each = fmax(pass.bytes_ahead, MEASURED.thread_bytes_in_flight);
  double starving = cost_of_starving(each * threads * blocks / target->multiprocessors);
  demand.is_starved = starving > 2;
  demand.memory_seconds = pricer_memory_seconds(pricer, pass.bytes) * starving +
                          cost_of_lone_sectors(target, pass.lone_sectors);
  return demand;
}

Pass pricer_one_pass(const Pricer *pricer) {
  double again = tally_bytes_read_again(&pricer->tally,
                                        MEASURED.cached_share * (double)pricer->target->l2_bytes);
  return (Pass){pricer_blocks(pricer), pricer->read + again + pricer->written,
                pricer->tally.instructions, .lone_sectors = pricer->tally.scattered};
}

// ---- Groups ----

Pricer pricer_create(Gauge *gauge, const Group *group) {
  Pricer pricer = {gauge, &gauge->plan->target, group, .tally = tally_create(gauge)};
  for (int i = 0; i < group->tasks.count; i++) tally_task(&pricer.tally, group->tasks.items[i], 1);
  for (int i = 0; i < group->locals.count; i++) tally_forget(&pricer.tally, group->locals.items[i]);
  pricer.read = tally_bytes_read(&pricer.tally);
  // An array that only counts as very long may well be cached.
  if (!gauge->is_coarse)
    pricer.read +=
        tally_bytes_wasted(&pricer.tally, MEASURED.cached_share * (double)pricer.target->l2_bytes);
  pricer.written = tally_bytes_written(&pricer.tally);
  return pricer;
}

PriceList price_launches(Gauge *gauge, const Group *group) {
  Pricer pricer = pricer_create(gauge, group);
  switch (group->skeleton) {
  case SKELETON_SORT: sort_price(&pricer); break;
  case SKELETON_STREAM: stream_price(&pricer); break;
  case SKELETON_CONTRACT: contract_price(&pricer); break;
  case SKELETON_SCAN: scan_price(&pricer); break;
  case SKELETON_REDUCE: reduce_price(&pricer); break;
  case SKELETON_STENCIL: stencil_price(&pricer); break;
  case SKELETON_MAP: map_price(&pricer); break;
  case SKELETON_RESIDENT: resident_price(&pricer); break;
  }
  for (int i = 0; i < pricer.prices.count; i++)
    if (group_launch_is_dependent(group, i))
      pricer.prices.items[i].seconds -= MEASURED.overlapped_seconds;
  return pricer.prices;
}

double price_group(Gauge *gauge, const Group *group) {
  double seconds = price_groups(gauge, &group->before) + price_groups(gauge, &group->after);
  if (group->loop && group->loop->is_fallback) return seconds;
  if (group->loop)
    return seconds + gauge_trips(gauge, group->loop->counter) * price_groups(gauge, &group->body);
  PriceList prices = price_launches(gauge, group);
  for (int i = 0; i < prices.count; i++) seconds += prices.items[i].seconds;
  return seconds;
}

double price_groups(Gauge *gauge, const GroupList *groups) {
  double seconds = 0;
  for (int i = 0; i < groups->count; i++) seconds += price_group(gauge, groups->items[i]);
  return seconds;
}
