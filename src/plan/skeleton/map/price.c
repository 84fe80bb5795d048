// What a `map` demands of the GPU.
#include "plan/choose/price.h"

#include <math.h>

#include "plan/skeleton/map/map.h"

// A loop waits for its loads once in each stretch of iterations that are fetched together.
static double loop_seconds(const Pricer *pricer) {
  const MapPlan *map = pricer->group->map;
  double steps = 0;
  const Symbol *last = NULL;
  for (int i = 0; i < pricer->group->tasks.count; i++) {
    const SymbolList *loops = &pricer->group->tasks.items[i]->loops;
    if (!loops->count || loops->items[loops->count - 1] == last) continue;
    last = loops->items[loops->count - 1];
    double trips = 1;
    for (int n = 0; n < loops->count; n++) trips *= gauge_trips(pricer->gauge, loops->items[n]);
    steps += trips;
  }
  return steps * MEASURED.cache_trip_seconds / fmax(map->prefetched_steps, 1);
}

void map_price(Pricer *pricer) {
  const MapPlan *map = pricer->group->map;
  const Tally *tally = &pricer->tally;
  Pass pass = pricer_one_pass(pricer);
  if (map->only_clears) {
    pricer_add(pricer, (Demand){pass.bytes > 0, 1, 1,
                                .memory_seconds = pricer_memory_seconds(pricer, pass.bytes)});
    return;
  }
  // A thread's points share most of their loads.
  if (map->is_stencil || map->sliding) pass.instructions -= 0.75 * tally->loading;
  if (map->bins.count) pass.lone_sectors = 0;
  if (map->has_loop) pass.bytes_ahead = INFINITY; // its waiting is counted as a chain
  Demand demand = pricer_plain_demand(pricer, pass);
  double threads = fmax(pass.blocks, 1) * layout_threads(&pricer->group->layout);
  demand.chain_seconds =
      loop_seconds(pricer) + pass.instructions / threads * MEASURED.dependent_instruction_seconds;
  if (!map->bins.count)
    demand.block_seconds += tally->atomics * MEASURED.atomic_seconds / fmax(demand.blocks, 1);
  pricer_add(pricer, demand);
}
