// What a `map` demands of the GPU.
#include "plan/choose/price.h"

#include <math.h>

#include "plan/skeleton/map/map.h"

void map_price(Pricer *pricer) {
  const MapPlan *map = pricer->group->map;
  const Tally *tally = &pricer->tally;
  Demand demand = pricer_plain_demand(pricer, pricer->read + pricer->written, tally->instructions);
  if (map->only_clears) {
    demand.block_seconds = 0;
    demand.blocks = pricer->written > 0;
  }
  demand.chain_seconds = tally->longest_walk * MEASURED.serial_step_seconds;
  if (!map->bins.count) {
    demand.block_seconds += tally->atomics * MEASURED.atomic_seconds / fmax(demand.blocks, 1);
    demand.memory_seconds = fmax(demand.memory_seconds, pricer_scattered_seconds(pricer));
  }
  pricer_add(pricer, demand);
}
