// What a `reduce` demands of the GPU.
#include "plan/choose/price.h"

#include <math.h>

#include "plan/skeleton/reduce/reduce.h"

// A launch that only combines what the blocks of a sweep left.
static void add_merge(Pricer *pricer) {
  pricer_add(pricer, (Demand){1, 1, 1, .chain_seconds = MEASURED.cache_trip_seconds});
}

// Each sweep reads the row again, unless it stays on the chip.
void reduce_price(Pricer *pricer) {
  const ReducePlan *reduce = pricer->group->reduce;
  const RowProgram *program = &reduce->program;
  int sweeps = row_program_sweep_count(program);
  double instructions = pricer->tally.instructions;
  if (!reduce_passes_partials(reduce)) {
    double read = pricer->read * (reduce->residence == RESIDENCE_MEMORY ? sweeps : 1);
    Demand demand = pricer_plain_demand(pricer, read + pricer->written, instructions);
    demand.memory_seconds = fmax(demand.memory_seconds, pricer_scattered_seconds(pricer));
    const TiledAxis *column = tiling_column(&pricer->group->tiling);
    double steps = ceil(pricer->tally.longest_walk / column->block / reduce->split);
    demand.chain_seconds = steps * MEASURED.cache_trip_seconds;
    pricer_add(pricer, demand);
    return;
  }
  for (int level = 0; level < program->levels; level++) {
    if (!row_program_sweeps(program, level)) continue;
    pricer_add(pricer, pricer_plain_demand(pricer, pricer->read, instructions / sweeps));
    if (reduce_merges_after(reduce, level)) add_merge(pricer);
  }
  if (program->point_effects.count)
    pricer_add(pricer,
               pricer_plain_demand(pricer, pricer->read + pricer->written, instructions / sweeps));
  else
    add_merge(pricer);
}
