// What a `reduce` demands of the GPU.
#include "plan/choose/price.h"

#include <math.h>

#include "plan/skeleton/reduce/reduce.h"

// A launch that only combines what the blocks of a sweep left.
static void add_merge(Pricer *pricer) {
  pricer_add(pricer, (Demand){1, 1, 1, .chain_seconds = MEASURED.cache_trip_seconds});
}

static const Poly *last_subscript(const Term *read) {
  return read->read.tensor->rank ? read->read.subscripts[read->read.tensor->rank - 1] : NULL;
}

// Reads at every point that run across the main one, as `A[j, i]` does beside `A[i, j]`.
static int count_crossing_reads(const Pricer *pricer) {
  const RowSpace *space = &pricer->group->reduce->program.space;
  const Poly *last = space->main_read ? last_subscript(space->main_read) : NULL;
  const Symbol *along = last ? poly_as_symbol(last) : NULL;
  TermList crossing = {0};
  for (int i = 0; along && i < pricer->group->tasks.count; i++) {
    TermList reads = term_find(pricer->group->tasks.items[i]->effect, TERM_READ);
    for (int n = 0; n < reads.count; n++) {
      const Term *read = reads.items[n];
      if (term_uses(read, along) && !poly_uses(last_subscript(read), along) &&
          !poly_is_host(last_subscript(read)) && !LIST_HAS(&crossing, read) &&
          read->symbols.count >= space->main_read->symbols.count)
        LIST_PUSH(term_arena(read), &crossing, read);
    }
  }
  return crossing.count;
}

// Whether the rows of all the blocks that run together are still in the L2 cache for the next
// sweep.
static bool rows_stay_cached(const Pricer *pricer, Pass pass) {
  const Target *target = pricer->target;
  double together = (double)pricer_plain_demand(pricer, pass).resident * target->multiprocessors;
  return cost_fits_cache(target, pricer->read * fmin(together / pass.blocks, 1));
}

// Each sweep reads again what did not stay on the chip.
static void add_whole(Pricer *pricer, Pass pass) {
  const ReducePlan *reduce = pricer->group->reduce;
  const TiledAxis *column = tiling_column(&pricer->group->tiling);
  double steps = fmax(ceil(pricer->tally.longest_walk / column->block / reduce->split), 1);
  double held = reduce->residence == RESIDENCE_MEMORY ? 0 : fmin(reduce->steps / steps, 1);
  if (!rows_stay_cached(pricer, pass))
    pass.bytes += pricer->read * (1 - held) * (row_program_sweep_count(&reduce->program) - 1);
  Demand demand = pricer_plain_demand(pricer, pass);
  demand.chain_seconds = steps * MEASURED.cache_trip_seconds;
  pricer_add(pricer, demand);
}

// Few blocks take the rows in turn, and each team leaves its share of every column fold.
static void add_with_columns(Pricer *pricer, Pass pass) {
  const ReducePlan *reduce = pricer->group->reduce;
  const RowProgram *program = &reduce->program;
  double turns = ceil(pass.blocks / reduce->row_split);
  pass.blocks = reduce->row_split;
  for (int i = 0; i < program->column_folds.count; i++)
    pass.bytes += gauge_bytes(pricer->gauge, program->column_folds.items[i].partial->read.tensor);
  pass.bytes_ahead *= row_program_streams(pricer->gauge->plan->arena, program).count *
                      (reduce->prefetch.ahead ? 2 : 1);
  Demand demand = pricer_plain_demand(pricer, pass);
  demand.resident = reduce->resident;
  demand.chain_seconds = turns * (program->levels + 1) * MEASURED.cache_trip_seconds;
  pricer_add(pricer, demand);
}

static void add_sweeps(Pricer *pricer, Pass pass) {
  const ReducePlan *reduce = pricer->group->reduce;
  const RowProgram *program = &reduce->program;
  pass.instructions /= row_program_sweep_count(program);
  Pass sweep = pass;
  if (!program->early_effects.count) sweep.bytes = pricer->read;
  for (int level = 0; level < program->levels; level++) {
    if (!row_program_sweeps(program, level)) continue;
    pricer_add(pricer, pricer_plain_demand(pricer, sweep));
    if (reduce_merges_after(reduce, level)) add_merge(pricer);
  }
  if (program->point_effects.count)
    pricer_add(pricer, pricer_plain_demand(pricer, pass));
  else
    add_merge(pricer);
}

void reduce_price(Pricer *pricer) {
  const ReducePlan *reduce = pricer->group->reduce;
  Pass pass = pricer_one_pass(pricer);
  const TiledAxis *row = tiling_row(&pricer->group->tiling);
  if (!row || row->run == 1 || !reduce->program.space.is_lengthwise)
    pass.lone_sectors += count_crossing_reads(pricer) * pricer->tally.longest_walk *
                         gauge_extent(pricer->gauge, reduce->program.space.row.extent);
  pass.bytes_ahead = layout_slots(&pricer->group->layout) * reduce->program.space.element_bytes;
  if (reduce_passes_partials(reduce))
    add_sweeps(pricer, pass);
  else if (reduce->row_split)
    add_with_columns(pricer, pass);
  else
    add_whole(pricer, pass);
}
