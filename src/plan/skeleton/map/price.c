// What a `map` demands of the GPU.
#include "plan/skeleton/map/price.h"

#include <math.h>

#include "plan/analysis/footprint.h"
#include "plan/choose/banks.h"
#include "plan/skeleton/map/map.h"
#include "plan/skeleton/reduce/long_rows.h"

Pattern map_pattern(Gauge *gauge, const Group *group, TensorList staged) {
  Arena *arena = gauge->plan->arena;
  const MapPlan *map = group->map;
  PatternSource source = {.sliding = map->sliding, .steps = map->steps, .staged = staged};
  for (int i = 0; i < group->tiling.count; i++)
    LIST_PUSH(arena, &source.axes,
              (Axis){group->tiling.items[i].symbol, group->tiling.items[i].extent});
  for (int i = 0; i < group->tasks.count; i++)
    LIST_PUSH(arena, &source.terms, group->tasks.items[i]->effect);
  for (int i = 0; i < map->bins.count; i++)
    LIST_PUSH(arena, &source.binned, map->bins.items[i].store->store.place->read.tensor);
  return pattern_create(gauge, &source);
}

static Demand demand_of(const Pricer *pricer, const Pattern *pattern, const Usage *usage) {
  const MeasuredMap *measured = &MEASURED.map;
  const Target *target = pricer->target;
  double warps = ceil(usage->threads / WARP_SIZE);
  double instructions = measured->thread * (1 + pattern->open_axes) + usage->instructions +
                        measured->arithmetic * usage->arithmetic;
  double registers = measured->base_registers + measured->held_share * usage->held +
                     measured->point_registers * usage->points;
  if (usage->held > LARGEST_WINDOW) registers = MEASURED.registers.stencil_budget; // it is not held
  Demand demand = {usage->tiles, warps,
                   cost_resident(target, usage->threads, registers, usage->shared_bytes),
                   .arrival = ARRIVAL_STAGGERED};
  demand.block_seconds = cost_of_block(target, warps, instructions, usage->cache_cycles);
  double bytes = pricer->read + pricer->written;
  if (cost_fits_cache(target, bytes)) bytes /= MEASURED.tile_speedup;
  demand.memory_seconds = cost_overlapped(
      cost_of_bytes(target, measured->stream_weight * bytes + usage->tiles * usage->waste_bytes),
      cost_of_bytes(target, usage->tiles * (usage->fetch_bytes + warps * usage->write_bytes)));
  demand.chain_seconds = usage->rounds * measured->round_seconds +
                         pattern->has_lookups * measured->lookup_seconds +
                         instructions * measured->instruction_seconds;
  return demand;
}

MapPrice map_price_tiling(const Pricer *pricer, const Pattern *pattern, const Tiling *tiling) {
  Usage usage = usage_of_tiling(pattern, tiling, pricer->group->map->vector);
  return (MapPrice){demand_of(pricer, pattern, &usage), usage.held, usage.shared_bytes};
}

static const Symbol *innermost_counter(const Task *task) {
  return task->loops.count ? task->loops.items[task->loops.count - 1] : NULL;
}

static bool loop_streams_input(const Group *group, const Symbol *counter) {
  for (int i = 0; i < group->tasks.count; i++)
    if (map_streams_input(group->map, group->tasks.items[i]->effect, counter)) return true;
  return false;
}

// Whether some read moves with the loop, or has a subscript that is computed within it.
static bool loop_loads(const Group *group, const Symbol *counter) {
  for (int i = 0; i < group->tasks.count; i++) {
    const Task *task = group->tasks.items[i];
    TermList reads =
        LIST_HAS(&task->loops, counter) ? term_find(task->effect, TERM_READ) : (TermList){0};
    for (int n = 0; n < reads.count; n++)
      if (!access_stays_in_register(task, reads.items[n])) return true;
  }
  return false;
}

// A loop waits for its loads once in each stretch of iterations that are fetched together.
static double loop_seconds(const Pricer *pricer) {
  const Group *group = pricer->group;
  double seconds = 0;
  const Symbol *last = NULL;
  for (int i = 0; i < group->tasks.count; i++) {
    const Task *task = group->tasks.items[i];
    if (!task->loops.count || innermost_counter(task) == last) continue;
    last = innermost_counter(task);
    if (!loop_loads(group, last)) continue;
    bool is_prefetched =
        group->map->looks_ahead && loop_streams_input(group, last) &&
        !term_contains(task->effect->operands.items[0], task_store(task)->store.place);
    seconds += gauge_iterations(pricer->gauge, task) *
               (is_prefetched ? MEASURED.prefetched_trip_seconds : MEASURED.cache_trip_seconds);
  }
  return seconds / fmax(group->map->prefetched_steps, 1);
}

// Threads that each run along a row of their own store an element to a sector, unless the loop
// takes its iterations in stretches. The L2 cache must fetch the rest of the sector first.
static double count_lone_stores(const Pricer *pricer, double threads) {
  const Group *group = pricer->group;
  double sectors = 0;
  for (int i = 0; group->tiling.count && i < group->tasks.count; i++) {
    const Task *task = group->tasks.items[i];
    const Term *place = task_store(task)->store.place;
    const Symbol *counter = innermost_counter(task);
    if (counter && !LIST_HAS(&group->locals, place->read.tensor) &&
        access_is_contiguous(place, counter) && !loop_streams_input(group, counter))
      sectors += 2 * threads * gauge_iterations(pricer->gauge, task);
  }
  return sectors;
}

// Threads that loop or reduce alone run for the whole launch, and their steps wait for each other.
static Demand serial_demand(const Pricer *pricer) {
  const MapPlan *map = pricer->group->map;
  Pass pass = pricer_one_pass(pricer);
  double threads = fmax(pass.blocks, 1) * layout_threads(&pricer->group->layout);
  pass.lone_sectors = map->bins.count ? 0 : pass.lone_sectors + count_lone_stores(pricer, threads);
  for (int i = 0; !map->has_loop && !map->shares_ranges && i < pricer->group->tasks.count; i++)
    pass.instructions += map_price_loads(pricer, pricer->group->tasks.items[i]);
  if (map->has_loop) pass.instructions *= MEASURED.map.serial_arithmetic;
  pass.instructions += pricer->tally.function_surplus;
  if (map->has_loop) pass.bytes_ahead = INFINITY; // its waiting is counted as a chain
  Demand demand = pricer_plain_demand(pricer, pass);
  bool is_f64 = pricer->gauge->plan->program->float_type == TYPE_F64;
  double each = MEASURED.dependent_instruction_seconds * (is_f64 ? MEASURED.f64_latency : 1);
  demand.chain_seconds = loop_seconds(pricer) + pass.instructions / threads * each;
  if (!map->bins.count)
    demand.block_seconds +=
        pricer->tally.atomics * MEASURED.atomic_seconds / fmax(demand.blocks, 1);
  return demand;
}

// Where a read lies in the block's shared tile, or else in its array. Null if no stride says so.
static const Poly *offset_in_banks(const MapPlan *map, const Term *read) {
  for (int i = 0; i < map->tiles.count; i++) {
    const SharedTile *tile = &map->tiles.items[i];
    const Footprint *footprint = &tile->footprint;
    if (footprint->tensor != read->read.tensor) continue;
    if (tile->swizzle.period || footprint->rank != footprint->tensor->rank) return NULL;
    const Poly *offset = read->read.subscripts[0];
    for (int d = 1; d < footprint->rank; d++) {
      int64_t length = d == footprint->rank - 1 ? tile->pitch : footprint_extent(footprint, d);
      offset = poly_add(poly_mul_int(offset, length), read->read.subscripts[d]);
    }
    return offset;
  }
  return access_offset(read);
}

// A warp's turns of the banks beyond the first, where its lanes read down a column.
static double count_conflicts(const Pricer *pricer, const Term *read) {
  const Tiling *tiling = &pricer->group->tiling;
  const Tensor *tensor = read->read.tensor;
  if (!tiling->count || tensor->rank < 2 ||
      poly_uses(read->read.subscripts[tensor->rank - 1], tiling->items[0].symbol))
    return 0;
  SymbolList indices = {0};
  double loads = 1;
  for (int i = 0; i < tiling->count; i++) {
    const TiledAxis *axis = &tiling->items[i];
    LIST_PUSH(pricer->gauge->plan->arena, &indices, axis->symbol);
    if (term_uses(read, axis->symbol)) loads *= axis->thread;
    if (access_is_contiguous(read, axis->symbol))
      loads /= fmin(axis->thread, pricer->group->map->vector);
  }
  const Poly *offset = offset_in_banks(pricer->group->map, read);
  return offset ? loads * (bank_turns(pricer, &indices, offset, type_bytes(tensor->type)) - 1) : 0;
}

static Demand tiled_demand(const Pricer *pricer) {
  const Group *group = pricer->group;
  TensorList staged = {0};
  for (int i = 0; i < group->map->tiles.count; i++)
    LIST_PUSH(pricer->gauge->plan->arena, &staged, group->map->tiles.items[i].footprint.tensor);
  Pattern pattern = map_pattern(pricer->gauge, group, staged);
  Usage usage = usage_of_tiling(&pattern, &group->tiling, group->map->vector);
  const MeasuredAccess *measured = &MEASURED.access;
  for (int i = 0; pricer->gauge->arguments && i < group->tasks.count; i++) {
    TermList reads = term_find(group->tasks.items[i]->effect, TERM_READ);
    for (int n = 0; n < reads.count; n++) {
      // Each turn of the L1 cache is for a line of its own, which the usage has counted.
      double cycles = LIST_HAS(&staged, reads.items[n]->read.tensor)
                          ? measured->shared_turn_cycles
                          : measured->turn_cycles - measured->line_cycles;
      usage.cache_cycles += cycles * count_conflicts(pricer, reads.items[n]);
    }
  }
  return pricer_with_functions(pricer, demand_of(pricer, &pattern, &usage));
}

void map_price(Pricer *pricer) {
  const MapPlan *map = pricer->group->map;
  double bytes = pricer->read + pricer->written;
  if (map->only_clears)
    pricer_add(pricer,
               (Demand){bytes > 0, 1, 1, .memory_seconds = pricer_memory_seconds(pricer, bytes)});
  else if (pricer_blocks(pricer) == 0)
    pricer_add(pricer, (Demand){0});
  else
    pricer_add(pricer,
               map->is_serial || map->shares_ranges ? serial_demand(pricer) : tiled_demand(pricer));
  long_rows_price(pricer, map->long_rows);
}
