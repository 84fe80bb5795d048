// What a `scan` demands of the GPU.
#include "plan/choose/price.h"

#include "plan/skeleton/scan/scan.h"

void scan_price(Pricer *pricer) {
  const TiledAxis *column = tiling_column(&pricer->group->tiling);
  double tiles = gauge_tiles(pricer->gauge, column->extent, column->block);
  bool is_chained = pricer->group->scan->carry == CARRY_CHAIN;
  Pass pass = pricer_one_pass(pricer);
  if (is_chained) pass.blocks *= tiles;
  Demand demand = pricer_plain_demand(pricer, pass);
  demand.chain_seconds = (is_chained ? 1 : tiles) * MEASURED.cache_trip_seconds;
  pricer_add(pricer, demand);
}
