// What a `map` demands of the GPU. Each access is followed from a thread's instructions, through
// the lines that a warp asks of the L1 cache, to the sectors that a block asks of the L2 cache.
#include "plan/skeleton/map/price.h"

#include <math.h>

#include "base/integer.h"
#include "plan/skeleton/map/map.h"

enum { REGISTER_BYTES = 4 };

// Points along each axis.
typedef struct {
  const Pattern *pattern;
  int vector;
  double *run, *thread; // a thread's: side by side, and in all
  double *lanes;        // a warp's threads
  double *block;        // of those that exist, on average
  double points, threads, blocks;
  double ragged;  // the share of runs that the end of a row cuts short
  double guarded; // axes along which each of a thread's runs is tested against the end
} Shape;

typedef struct {
  // For a thread.
  double instructions;
  double held;   // registers that its loads fill in one step
  double rounds; // of loads, each of which waits for the one before
  // For a warp.
  double cache_cycles; // of the L1 cache and shared memory
  double write_bytes;  // that go through to the L2 cache, weighted by their cost
  // For a block.
  double fetch_bytes; // from the L2 cache, weighted likewise
  double waste_bytes; // what scattered rows cost device memory, beyond their own bytes
  double shared_bytes;
} Usage;

static Shape measure_tiling(const Pattern *pattern, const Tiling *tiling, int vector) {
  size_t axes = (size_t)pattern->axes;
  double *room = pattern->room;
  Shape shape = {pattern,         vector,      room,         room + axes, room + 2 * axes,
                 room + 3 * axes, .points = 1, .threads = 1, .blocks = 1};
  for (int i = 0; i < pattern->axes; i++) {
    const TiledAxis *axis = &tiling->items[i];
    double lanes = (double)axis->block / axis->thread, extent = pattern->extents[i];
    double tiles = ceil((extent + axis->shift) / axis->block);
    shape.thread[i] = axis->thread;
    shape.run[i] = lanes > 1 ? axis->run : axis->thread;
    shape.lanes[i] = fmin(lanes, fmax(WARP_SIZE / shape.threads, 1));
    shape.block[i] = extent / tiles;
    shape.points *= axis->thread;
    shape.threads *= lanes;
    shape.blocks *= tiles;
    shape.guarded += axis->thread > axis->run && fmod(extent, axis->block) != 0;
    if (!i && (axis->shift || fmod(extent, axis->run) != 0))
      shape.ragged = fmin((1 + (axis->shift > 0)) * axis->run / extent, 1);
  }
  return shape;
}

static double product_over(const Shape *shape, const bool *uses, const double *counts) {
  double product = 1;
  for (int i = 0; i < shape->pattern->axes; i++)
    if (uses[i]) product *= counts[i];
  return product;
}

// ---- One access ----

static int common_divisor(double bytes, int64_t power_of_two) {
  return (int)int_gcd((int64_t)fmin(ceil(bytes), 1 << 30), power_of_two);
}

// The sectors or lines that runs overlap, on average over the places where they may start.
static double count_granules(Runs runs, int granule) {
  int unit = common_divisor(runs.bytes, runs.alignment < WIDEST_ACCESS ? runs.alignment : granule);
  return runs.count * ((runs.bytes - unit) / granule + 1);
}

// Loads or stores of `width` bytes each.
typedef struct {
  double count;
  int width;
  double used_share; // of what they move
} Moves;

// For one step of points that lie side by side.
static Moves count_moves(const Shape *shape, const MapAccess *access, const double *counts) {
  Points points = {counts, NULL};
  Runs own = access_runs(shape->pattern, access, points, COVER_ELEMENT, access->bytes + 1);
  Runs all = access_runs(shape->pattern, access, points, COVER_HALO, access->bytes + 1);
  double step = access->rank && shape->pattern->axes ? access->strides[0].motions[0].step : 0;
  // A vector must divide the distance to the next thread's first element.
  double distance = own.bytes > access->bytes ? own.bytes : all.bytes;
  if (step >= 1) distance = fmax(step * counts[0] * access->bytes, own.bytes);
  if (access->route == ROUTE_STAGED) distance = own.bytes;
  int width =
      common_divisor(distance, int_gcd(all.alignment, (int64_t)shape->vector * access->bytes));
  if (width < NARROWEST_ACCESS || width < access->bytes || access->route == ROUTE_BINNED)
    width = access->bytes;
  double halo = all.bytes - own.bytes, sides = halo > access->bytes ? 2 : 1;
  double in_run = ceil(own.bytes / width) + sides * ceil(halo / sides / width);
  return (Moves){all.count * in_run, width, all.bytes / (in_run * width)};
}

// What one instruction of a warp touches.
static Runs warp_runs(const Shape *shape, const MapAccess *access, int width, int granule) {
  Points lanes = {shape->lanes, shape->run};
  Runs runs = access_runs(shape->pattern, access, lanes, COVER_ELEMENT, granule);
  runs.bytes += width - access->bytes;
  return runs;
}

static double warp_granules(const Shape *shape, const MapAccess *access, int width, int granule) {
  return fmin(count_granules(warp_runs(shape, access, width, granule), granule), WARP_SIZE);
}

static Runs block_runs(const Shape *shape, const MapAccess *access) {
  return access_runs(shape->pattern, access, (Points){shape->block, NULL}, COVER_WALK,
                     SECTOR_BYTES);
}

// A block fetches each sector once, if the L1 cache can hold them all.
static void add_fetches(Runs runs, double requested_sectors, Usage *usage) {
  enum { L1_BYTES = 128 << 10 };
  double bytes = count_granules(runs, SECTOR_BYTES) * SECTOR_BYTES;
  if (bytes > L1_BYTES) bytes = fmax(bytes, requested_sectors * SECTOR_BYTES);
  usage->fetch_bytes += MEASURED.map.fetch_weight * bytes;
  usage->waste_bytes += MEASURED.map.run_bytes * runs.count;
}

// The block copies its tile along the contiguous axis, and threads then take single elements.
static void add_staged(const Shape *shape, const MapAccess *access, Usage *usage) {
  const MeasuredMap *measured = &MEASURED.map;
  Moves moves = count_moves(shape, access, shape->block);
  Runs runs = block_runs(shape, access);
  double loads = moves.count / shape->threads, copied = loads * moves.width / access->bytes;
  double taken = product_over(shape, access->uses, shape->thread) * access->elements;
  double rounds = ceil(loads / STAGED_IN_FLIGHT);
  double words = fmin(loads, STAGED_IN_FLIGHT) * fmax((double)moves.width / REGISTER_BYTES, 1);
  double bank_turns =
      taken * fmax(shape->lanes[0] * shape->run[0] / BANK_COUNT, 1) +
      copied * fmax(fmin(runs.bytes, WARP_SIZE * moves.width) / CACHE_LINE_BYTES, 1);
  usage->instructions += measured->load * ceil(loads) + measured->shared * (copied + taken);
  usage->held += words;
  usage->rounds = fmax(usage->rounds, rounds);
  usage->cache_cycles +=
      measured->bank_cycles * bank_turns + measured->word_cycles * words * rounds +
      measured->line_cycles * count_granules(runs, CACHE_LINE_BYTES) * WARP_SIZE / shape->threads;
  usage->shared_bytes += moves.count * moves.width;
  add_fetches(runs, 0, usage);
}

static void add_loads(const Shape *shape, const MapAccess *access, Moves moves, Usage *usage) {
  const MeasuredMap *measured = &MEASURED.map;
  double loads = moves.count * access->steps, elements = (double)moves.width / access->bytes;
  double held = moves.count * elements * fmax((double)access->bytes / REGISTER_BYTES, 1);
  usage->instructions +=
      loads * (measured->load + (access->is_looked_up ? measured->lookup : 0) +
               (access->bytes < REGISTER_BYTES ? measured->widen * elements : 0));
  // Elements that only fill a vector out are never widened.
  usage->held += fmax(fmin(held, moves.count * elements * moves.used_share),
                      moves.count * fmax((double)moves.width / REGISTER_BYTES, 1));
  usage->cache_cycles +=
      loads * (measured->word_cycles * fmax((double)moves.width / REGISTER_BYTES, 1) +
               measured->line_cycles * warp_granules(shape, access, moves.width, CACHE_LINE_BYTES));
  double sectors = loads * warp_granules(shape, access, moves.width, SECTOR_BYTES);
  add_fetches(block_runs(shape, access), sectors * shape->threads / WARP_SIZE, usage);
}

// The L1 cache joins no stores, so a warp pays for each sector that one of them only partly fills.
static void add_stores(const Shape *shape, const MapAccess *access, Moves moves, Usage *usage) {
  const MeasuredMap *measured = &MEASURED.map;
  double stores = moves.count * access->steps;
  double sectors = warp_granules(shape, access, moves.width, SECTOR_BYTES);
  double gaps = fmax(sectors * SECTOR_BYTES - moves.width * fmin(shape->threads, WARP_SIZE), 0);
  gaps += shape->ragged * ((double)moves.width / access->bytes - 1) * sectors * SECTOR_BYTES;
  usage->instructions += measured->store * stores;
  usage->cache_cycles += measured->sector_cycles * stores * sectors;
  usage->write_bytes +=
      stores * (measured->store_weight * sectors * SECTOR_BYTES + measured->gap_weight * gaps);
  Runs runs = block_runs(shape, access);
  bool splits_sectors = common_divisor(runs.bytes, runs.alignment) < WIDEST_ACCESS;
  usage->waste_bytes +=
      runs.count * (measured->run_bytes + (splits_sectors ? measured->split_bytes : 0));
}

static void add_atomics(const Shape *shape, const MapAccess *access, Moves moves, Usage *usage) {
  enum { MOST_CONFLICTS = 6 }; // among the lanes of a warp, if they are spread at random
  const MeasuredMap *measured = &MEASURED.map;
  double count = moves.count * access->steps;
  Runs runs = warp_runs(shape, access, moves.width, SECTOR_BYTES);
  if (access->route == ROUTE_BINNED) {
    usage->instructions += measured->shared * count;
    usage->cache_cycles += measured->bin_cycles * count * fmin(runs.count, MOST_CONFLICTS);
    return;
  }
  usage->instructions += measured->load * count;
  usage->write_bytes += measured->atomic_weight * count * SECTOR_BYTES *
                        fmin(count_granules(runs, SECTOR_BYTES), WARP_SIZE);
}

static Moves thread_moves(const Shape *shape, const MapAccess *access) {
  Moves moves = count_moves(shape, access, shape->run);
  double points = product_over(shape, access->uses, shape->thread);
  if (access->route == ROUTE_ATOMIC || access->route == ROUTE_BINNED)
    moves.count = points * access->elements * access->bytes / moves.width;
  else
    moves.count *= points / product_over(shape, access->uses, shape->run);
  return moves;
}

static void add_access(const Shape *shape, const MapAccess *access, Usage *usage) {
  Moves moves = access->route == ROUTE_STAGED ? (Moves){0} : thread_moves(shape, access);
  double count = moves.count * access->steps;
  // A vector that is cut short goes one element at a time.
  if (moves.width > access->bytes)
    usage->instructions += MEASURED.map.load * count * fmin(WARP_SIZE * shape->ragged, 1) *
                           moves.width / access->bytes;
  if (access->divides) usage->instructions += count * MEASURED.map.load / 2;
  switch (access->route) {
  case ROUTE_STAGED: add_staged(shape, access, usage); break;
  case ROUTE_LOAD: add_loads(shape, access, moves, usage); break;
  case ROUTE_STORE: add_stores(shape, access, moves, usage); break;
  case ROUTE_ATOMIC:
  case ROUTE_BINNED: add_atomics(shape, access, moves, usage); break;
  }
}

// ---- The whole ----

// The CUDA compiler finds about half of the arithmetic that is the same for a thread's points, and
// all that a stencil's points inherit from each other.
static double count_arithmetic(const Shape *shape) {
  const Pattern *pattern = shape->pattern;
  double at_point = 0, instructions = 0;
  for (int i = 0; i < pattern->arithmetic.count; i++) {
    const Arithmetic *each = &pattern->arithmetic.items[i];
    double distinct = product_over(shape, each->uses, shape->thread);
    at_point += each->instructions;
    instructions += each->instructions * (distinct + shape->points) / 2;
  }
  for (int i = 0; i < pattern->axes; i++)
    if (at_point > 0)
      instructions *= 1 - fmin(pattern->inherited[i] / at_point, 1) * (1 - 1 / shape->run[i]);
  return instructions;
}

static Usage usage_of(const Shape *shape) {
  const Pattern *pattern = shape->pattern;
  const MeasuredMap *measured = &MEASURED.map;
  Usage usage = {measured->thread * (1 + pattern->open_axes) +
                     measured->guard * shape->points * shape->guarded +
                     measured->arithmetic * count_arithmetic(shape),
                 .rounds = pattern->window_steps};
  for (int i = 0; i < pattern->accesses.count; i++)
    add_access(shape, &pattern->accesses.items[i], &usage);
  return usage;
}

static double count_registers(const Shape *shape, const Usage *usage) {
  const MeasuredMap *measured = &MEASURED.map;
  return measured->base_registers + measured->held_share * usage->held +
         measured->point_registers * shape->points;
}

static int count_resident(const Target *target, const Shape *shape, const Usage *usage) {
  double most =
      fmin((double)target->registers_per_sm / WARP_SIZE / ceil(shape->threads / WARP_SIZE),
           target->registers_per_thread);
  int registers = (int)fmin(count_registers(shape, usage), most);
  int shared = (int)fmin(usage->shared_bytes, target->shared_per_block);
  return (int)int_max(target_occupancy(target, (int)shape->threads, registers, shared).blocks, 1);
}

static Demand demand_of(const Pricer *pricer, const Shape *shape, const Usage *usage) {
  enum { INSTRUCTIONS_IN_CYCLE = 4 * WARP_SIZE };
  const MeasuredMap *measured = &MEASURED.map;
  const Target *target = pricer->target;
  double warps = ceil(shape->threads / WARP_SIZE);
  Demand demand = {shape->blocks, warps, count_resident(target, shape, usage),
                   .is_staggered = true};
  demand.block_seconds = cost_overlapped(
      cost_of_instructions(target, warps * WARP_SIZE * usage->instructions),
      cost_of_instructions(target, warps * INSTRUCTIONS_IN_CYCLE * usage->cache_cycles));
  demand.memory_seconds = cost_overlapped(
      pricer_memory_seconds(pricer, measured->stream_weight * (pricer->read + pricer->written)) +
          cost_of_bytes(target, shape->blocks * usage->waste_bytes),
      cost_of_bytes(target, shape->blocks * (usage->fetch_bytes + warps * usage->write_bytes)));
  demand.chain_seconds = usage->rounds * measured->round_seconds +
                         shape->pattern->has_lookups * measured->lookup_seconds +
                         usage->instructions * measured->instruction_seconds;
  return demand;
}

MapPrice map_price_tiling(const Pricer *pricer, const Pattern *pattern, const Tiling *tiling) {
  Shape shape = measure_tiling(pattern, tiling, pricer->group->map->vector);
  Usage usage = usage_of(&shape);
  return (MapPrice){demand_of(pricer, &shape, &usage), usage.held, usage.shared_bytes};
}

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

// Threads that loop or reduce alone run for the whole launch, and their steps wait for each other.
static Demand serial_demand(const Pricer *pricer) {
  const MapPlan *map = pricer->group->map;
  Pass pass = pricer_one_pass(pricer);
  if (map->bins.count) pass.lone_sectors = 0;
  if (map->has_loop) pass.bytes_ahead = INFINITY; // its waiting is counted as a chain
  Demand demand = pricer_plain_demand(pricer, pass);
  double threads = fmax(pass.blocks, 1) * layout_threads(&pricer->group->layout);
  demand.chain_seconds =
      loop_seconds(pricer) + pass.instructions / threads * MEASURED.dependent_instruction_seconds;
  if (!map->bins.count)
    demand.block_seconds +=
        pricer->tally.atomics * MEASURED.atomic_seconds / fmax(demand.blocks, 1);
  return demand;
}

static Demand tiled_demand(const Pricer *pricer) {
  const Group *group = pricer->group;
  TensorList staged = {0};
  for (int i = 0; i < group->map->tiles.count; i++)
    LIST_PUSH(pricer->gauge->plan->arena, &staged, group->map->tiles.items[i].footprint.tensor);
  Pattern pattern = pattern_create(pricer->gauge, group, &staged);
  return map_price_tiling(pricer, &pattern, &group->tiling).demand;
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
}
