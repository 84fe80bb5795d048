// Each access is followed from a thread's instructions, through the lines that a warp asks of the
// L1 cache, to the sectors that a block asks of the L2 cache.
#include "plan/choose/usage.h"

#include <math.h>

#include "base/integer.h"
#include "plan/choose/cost.h"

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

double runs_granules(Runs runs, int granule) {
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
static Moves count_moves(const Shape *shape, const PatternAccess *access, const double *counts) {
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
static Runs warp_runs(const Shape *shape, const PatternAccess *access, int width, int granule) {
  Points lanes = {shape->lanes, shape->run};
  Runs runs = access_runs(shape->pattern, access, lanes, COVER_ELEMENT, granule);
  runs.bytes += width - access->bytes;
  return runs;
}

static double warp_granules(const Shape *shape, const PatternAccess *access, int width,
                            int granule) {
  return fmin(runs_granules(warp_runs(shape, access, width, granule), granule), WARP_SIZE);
}

static Runs block_runs(const Shape *shape, const PatternAccess *access) {
  Runs runs =
      access_runs(shape->pattern, access, (Points){shape->block, NULL}, COVER_WALK, SECTOR_BYTES);
  runs.count *= access->places;
  return runs;
}

// A block fetches each sector once, if the L1 cache can hold them all.
static void add_fetches(const PatternAccess *access, Runs runs, double requested_sectors,
                        Usage *usage) {
  if (access->home == HOME_L1) return;
  double bytes = runs_granules(runs, SECTOR_BYTES) * SECTOR_BYTES;
  if (bytes > L1_BYTES) bytes = fmax(bytes, requested_sectors * SECTOR_BYTES);
  usage->fetch_bytes += MEASURED.access.fetch_weight * bytes;
  if (access->is_looked_up) usage->lookup_bytes += MEASURED.access.fetch_weight * bytes;
  if (access->home == HOME_L2) return;
  usage->waste_bytes += MEASURED.access.run_bytes * runs.count;
  if (runs.alignment < WIDEST_ACCESS) usage->unaligned_runs += runs.count;
}

// The block copies its tile along the contiguous axis, and threads then take single elements.
static void add_staged(const Shape *shape, const PatternAccess *access, Usage *usage) {
  const MeasuredAccess *measured = &MEASURED.access;
  Moves moves = count_moves(shape, access, shape->block);
  Runs runs = block_runs(shape, access);
  double loads = moves.count / shape->threads, copied = loads * moves.width / access->bytes;
  double taken = product_over(shape, access->uses, shape->thread) * access->elements;
  double rounds = ceil(loads / STAGED_IN_FLIGHT);
  double words = fmin(loads, STAGED_IN_FLIGHT) * fmax((double)moves.width / WORD_BYTES, 1);
  double bank_turns =
      taken * fmax(shape->lanes[0] * shape->run[0] / BANK_COUNT, 1) +
      copied * fmax(fmin(runs.bytes, WARP_SIZE * moves.width) / CACHE_LINE_BYTES, 1);
  usage->instructions += measured->load * ceil(loads) + measured->shared * (copied + taken);
  usage->held += words;
  usage->rounds = fmax(usage->rounds, rounds);
  usage->cache_cycles +=
      measured->bank_cycles * bank_turns + measured->word_cycles * words * rounds +
      measured->line_cycles * runs_granules(runs, CACHE_LINE_BYTES) * WARP_SIZE / shape->threads;
  usage->shared_bytes += moves.count * moves.width;
  add_fetches(access, runs, 0, usage);
}

// A thread fetches its loads ahead, unless its points compute different subscripts. Each load is
// then made where it is needed, within its checks.
static bool waits_for_checks(const Shape *shape, const PatternAccess *access) {
  for (int i = 0; i < shape->pattern->axes && shape->pattern->has_checks; i++)
    if (access->computes[i] && shape->thread[i] > 1) return true;
  return false;
}

static void add_loads(const Shape *shape, const PatternAccess *access, Moves moves, Usage *usage) {
  const MeasuredAccess *measured = &MEASURED.access;
  double loads = moves.count * access->steps, elements = (double)moves.width / access->bytes;
  double held = moves.count * elements * fmax((double)access->bytes / WORD_BYTES, 1);
  usage->instructions += loads * (measured->load + access->is_padded * measured->padding +
                                  (access->is_looked_up ? measured->lookup : 0) +
                                  (waits_for_checks(shape, access) ? measured->tested_load : 0) +
                                  (access->bytes < WORD_BYTES ? measured->widen * elements : 0));
  // Elements that only fill a vector out are never widened.
  usage->held += fmax(fmin(held, moves.count * elements * moves.used_share),
                      moves.count * fmax((double)moves.width / WORD_BYTES, 1));
  double lines = warp_granules(shape, access, moves.width, CACHE_LINE_BYTES);
  usage->loads += loads;
  usage->lines += loads * lines;
  usage->cache_cycles +=
      loads * (measured->word_cycles * fmax((double)moves.width / WORD_BYTES, 1) +
               measured->line_cycles * lines);
  double sectors = loads * warp_granules(shape, access, moves.width, SECTOR_BYTES);
  add_fetches(access, block_runs(shape, access), sectors * shape->threads / WARP_SIZE, usage);
}

// The L1 cache joins no stores, so a warp pays for each sector that one of them only partly fills.
static void add_stores(const Shape *shape, const PatternAccess *access, Moves moves, Usage *usage) {
  const MeasuredAccess *measured = &MEASURED.access;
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

static void add_atomics(const Shape *shape, const PatternAccess *access, Moves moves,
                        Usage *usage) {
  const MeasuredAccess *measured = &MEASURED.access;
  double count = moves.count * access->steps;
  Runs runs = warp_runs(shape, access, moves.width, SECTOR_BYTES);
  if (access->route == ROUTE_BINNED) {
    usage->instructions += measured->shared * count;
    usage->cache_cycles += measured->bin_cycles * count * fmin(runs.count, measured->bin_conflicts);
    return;
  }
  usage->instructions += measured->load * count;
  usage->write_bytes += measured->atomic_weight * count * SECTOR_BYTES *
                        fmin(runs_granules(runs, SECTOR_BYTES), WARP_SIZE);
}

static Moves thread_moves(const Shape *shape, const PatternAccess *access) {
  Moves moves = count_moves(shape, access, shape->run);
  double points = product_over(shape, access->uses, shape->thread);
  if (access->route == ROUTE_ATOMIC || access->route == ROUTE_BINNED)
    moves.count = points * access->elements * access->bytes / moves.width;
  else
    moves.count *= points / product_over(shape, access->uses, shape->run);
  moves.count *= access->places;
  return moves;
}

static void add_access(const Shape *shape, const PatternAccess *access, Usage *usage) {
  Moves moves = access->route == ROUTE_STAGED ? (Moves){0} : thread_moves(shape, access);
  double count = moves.count * access->steps;
  // A vector that is cut short goes one element at a time.
  if (moves.width > access->bytes)
    usage->instructions += MEASURED.access.load * count * fmin(WARP_SIZE * shape->ragged, 1) *
                           moves.width / access->bytes;
  usage->divisions += access->divides * count;
  usage->instructions += access->divides * count * MEASURED.access.load / 2;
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

Usage usage_of_tiling(const Pattern *pattern, const Tiling *tiling, int vector) {
  Shape shape = measure_tiling(pattern, tiling, vector);
  Usage usage = {shape.points,
                 shape.threads,
                 shape.blocks,
                 .instructions = MEASURED.access.guard * shape.points * shape.guarded,
                 .arithmetic = count_arithmetic(&shape),
                 .rounds = pattern->window_steps};
  for (int i = 0; i < pattern->accesses.count; i++)
    add_access(&shape, &pattern->accesses.items[i], &usage);
  return usage;
}
