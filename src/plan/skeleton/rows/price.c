#include "plan/skeleton/rows/price.h"

#include <math.h>

#include "base/integer.h"

// ---- Sizes ----

RowPricer row_pricer_create(const Pricer *pricer, const RowSpace *space, bool can_peel) {
  const Poly *extent = range_extent(space->column);
  double rows = fmax(gauge_extent(pricer->gauge, space->row.extent), 1);
  double length =
      fmax(extent ? gauge_extent(pricer->gauge, extent) : pricer->tally.longest_walk, 1);
  return (RowPricer){pricer, space, rows, length, rows * length, can_peel};
}

static double scaled(const RowPricer *pricer, double bytes) {
  return bytes * (pricer->rows * pricer->length / pricer->gauged_points);
}

// `A[j, i]` comes from memory again beside `A[i, j]`.
double row_bytes_read(const RowPricer *pricer) {
  const Term *crossing = pricer->space->crossing_read;
  double bytes = scaled(pricer, pricer->pricer->read);
  if (!crossing || crossing->read.tensor != pricer->space->main_read->read.tensor) return bytes;
  return bytes + pricer->rows * pricer->length * type_bytes(crossing->type);
}

double row_bytes_written(const RowPricer *pricer) {
  return scaled(pricer, pricer->pricer->written);
}

double row_tiles(const RowPricer *pricer, RowShape shape) {
  return ceil(pricer->rows / (shape.row.threads * shape.row.each));
}

static double step_length(RowShape shape, int split) {
  return (double)shape.column.threads * shape.column.each * split;
}

// Rows that differ in length keep a block for as long as its longest.
double row_steps(const RowPricer *pricer, RowShape shape, int split) {
  double steps = pricer->length / step_length(shape, split);
  if (range_extent(pricer->space->column)) return ceil(steps);
  return fmax(steps * (1 + MEASURED.rows.ragged_spread * log2(shape.row.threads)) + 0.5, 1);
}

// ---- One step ----

// A row that starts at `Start[i // 3]` is taken to start `i // 3` mean lengths along.
static const Term *with_even_rows(const RowPricer *pricer, const Term *term) {
  Range column = pricer->space->column;
  TermList reads = term_find(column.start, TERM_READ);
  if (!reads.count || !reads.items[0]->read.tensor->rank) return term;
  const Poly *number = reads.items[0]->read.subscripts[reads.items[0]->read.tensor->rank - 1];
  const Poly *start = poly_mul_int(number, (int64_t)fmin(pricer->length, INT32_MAX));
  return term_replace_symbol(term, column.symbol, poly_add(column.symbol->poly, start));
}

static Home home_of(const RowPricer *pricer, const PatternAccess *access) {
  double bytes = gauge_bytes(pricer->pricer->gauge, access->tensor);
  if (bytes <= L1_BYTES) return HOME_L1;
  return cost_fits_cache(pricer->pricer->target, bytes) ? HOME_L2 : HOME_MEMORY;
}

// A division or a look-up that depends only on the row is made once.
static void keep_along(PatternAccess *access, int column) {
  bool divides = false, jumps = false;
  for (int d = 0; d < access->rank; d++) {
    Motion motion = access->strides[d].motions[column];
    divides |= motion.step > 0 && (motion.step < 1 || !isinf(motion.period));
    jumps |= motion.step >= access->strides[d].size;
  }
  access->divides &= divides;
  access->is_looked_up &= jumps;
}

Pattern row_pattern(const RowPricer *pricer, TermList terms) {
  const RowSpace *space = pricer->space;
  Gauge *gauge = pricer->pricer->gauge;
  Arena *arena = gauge->plan->arena;
  const Poly *one = poly_int(gauge->plan->algebra, 1);
  Axis column = {space->column.symbol, one}, row = {space->row.symbol, one};
  PatternSource source = {0};
  LIST_PUSH(arena, &source.axes, space->is_lengthwise ? column : row);
  if (row.symbol) LIST_PUSH(arena, &source.axes, space->is_lengthwise ? row : column);
  for (int i = 0; i < terms.count; i++)
    LIST_PUSH(arena, &source.terms, with_even_rows(pricer, terms.items[i]));
  Pattern pattern = pattern_create(gauge, &source);
  for (int i = 0; i < pattern.accesses.count; i++) {
    PatternAccess *access = &pattern.accesses.items[i];
    access->home = home_of(pricer, access);
    keep_along(access, space->is_lengthwise ? 0 : 1);
    for (int d = 0; pricer->can_peel && d <= access->rank; d++)
      access->strides[d].alignment = WIDEST_ACCESS;
  }
  return pattern;
}

static TiledAxis tiled(Share share, int run) {
  return (TiledAxis){.block = share.threads * share.each,
                     .thread = share.each,
                     .run = (int)int_gcd(run, share.each)};
}

Usage row_usage(const RowPricer *pricer, const Pattern *pattern, RowShape shape, int vector) {
  const RowSpace *space = pricer->space;
  int column = space->is_lengthwise ? 0 : 1, row = 1 - column;
  TiledAxis axes[2];
  axes[column] = tiled(shape.column, space->is_lengthwise ? vector : 1);
  axes[row] = tiled(shape.row, space->is_lengthwise ? row_space_run(space) : vector);
  double extents[2];
  extents[column] = ceil(pricer->length / axes[column].run) * axes[column].run;
  extents[row] = pricer->rows;
  Pattern sized = *pattern;
  sized.extents = extents;
  return usage_of_tiling(&sized, &(Tiling){axes, pattern->axes, 0}, vector);
}

int row_lanes(const RowSpace *space, RowShape shape) {
  int faster = space->is_lengthwise ? 1 : shape.row.threads;
  if (!int_is_power_of_two(faster) || faster >= WARP_SIZE) return 1;
  return (int)int_gcd(shape.column.threads, WARP_SIZE / faster);
}

// ---- A block's walk ----

Walk walk_begin(const RowPricer *pricer, RowShape shape, int split) {
  return (Walk){pricer,
                shape,
                split,
                row_steps(pricer, shape, split),
                .instructions = MEASURED.rows.thread,
                .registers = MEASURED.rows.base_registers};
}

void walk_compute(Walk *walk, const Usage *step, double at_point) {
  const MeasuredRows *measured = &MEASURED.rows;
  double live = fmin(walk->pricer->length / step_length(walk->shape, walk->split), walk->steps);
  double steps = live + measured->dead_share * (walk->steps - live);
  if (!range_extent(walk->pricer->space->column))
    walk->instructions += walk->steps * measured->ragged_point * step->points;
  walk->instructions +=
      walk->steps * measured->step +
      steps * (measured->access * step->instructions + measured->division * step->divisions +
               measured->arithmetic * step->arithmetic + at_point * step->points);
  walk->cache_cycles +=
      live * (measured->cache_weight * step->cache_cycles + measured->line_cycles * step->lines);
}

// A Usage's bytes for a block are those of the mean step, and a warp's those of a whole one.
void walk_fetch(Walk *walk, const Usage *step, double share) {
  const MeasuredRows *measured = &MEASURED.rows;
  double steps = share * step->tiles / row_tiles(walk->pricer, walk->shape) / walk->split;
  double whole = share * walk->pricer->length / step_length(walk->shape, walk->split);
  double waste =
      walk->pricer->space->is_lengthwise ? measured->along_weight : measured->across_weight;
  walk->cache_bytes += measured->fetch_weight *
                       (steps * (step->fetch_bytes + measured->lookup_weight * step->lookup_bytes) +
                        whole * step->threads / WARP_SIZE * step->write_bytes);
  walk->waste_bytes +=
      steps * (waste * step->waste_bytes + measured->unaligned_bytes * step->unaligned_runs);
}

void walk_wait(Walk *walk, const Pattern *pattern, const Usage *step, double rounds,
               double round_seconds) {
  const MeasuredRows *measured = &MEASURED.rows;
  // ptxas keeps only so many loads in flight.
  double batches = fmax(step->loads / measured->loads_in_flight, 1);
  double lookups = pattern->has_lookups * measured->lookup_seconds +
                   (step->lookup_bytes > 0) * measured->checked_seconds * step->points;
  walk->wait_seconds +=
      rounds * (batches * round_seconds + measured->word_seconds * step->held + lookups);
}

// What is small enough is taken to be in the L2 cache already.
static double share_uncached(const RowPricer *pricer) {
  double room = MEASURED.rows.cached_share * (double)pricer->pricer->target->l2_bytes;
  return 1 - 1 / (1 + pow((row_bytes_read(pricer) + row_bytes_written(pricer)) / room,
                          MEASURED.rows.cached_power));
}

double walk_round_seconds(const Walk *walk, bool prefetches) {
  const MeasuredRows *measured = &MEASURED.rows;
  double seconds = prefetches ? measured->prefetched_seconds : measured->round_seconds;
  return measured->cached_seconds +
         share_uncached(walk->pricer) * (seconds - measured->cached_seconds);
}

// Shuffles join the lanes of each warp, and shared memory the rest. With many of those, the lanes
// share out the reading and shuffle again.
void walk_meet(Walk *walk, double words, double times) {
  enum { MOST_READ_ALONE = 8 };
  const MeasuredRows *measured = &MEASURED.rows;
  RowShape shape = walk->shape;
  double lanes = row_lanes(walk->pricer->space, shape), parts = shape.column.threads / lanes;
  double shuffles = log2(lanes), reads = parts > 1 ? parts : 0;
  if (parts > MOST_READ_ALONE && lanes > 1) {
    shuffles *= 2;
    reads = ceil(parts / lanes);
  }
  words *= shape.row.each;
  walk->instructions += times * words * (measured->shuffle * shuffles + measured->exchange * reads);
  walk->wait_seconds += times * measured->shuffle_seconds * shuffles;
  if (parts == 1) return;
  double warps = (double)shape.row.threads * shape.column.threads / WARP_SIZE;
  walk->wait_seconds += times * measured->barrier_seconds * log2(1 + warps);
  walk->shared_bytes += words * WORD_BYTES * parts * shape.row.threads;
}

static double count_threads(const Walk *walk) {
  return (double)walk->shape.row.threads * walk->shape.column.threads;
}

int walk_resident(const Walk *walk) {
  return cost_resident(walk->pricer->pricer->target, count_threads(walk), walk->registers,
                       walk->shared_bytes);
}

// Device memory is fastest when what is being read at one time lies together: in long stretches,
// few of them, and by blocks that are too short-lived to drift apart.
static double scattering_loss(const Walk *walk, int resident) {
  const MeasuredRows *measured = &MEASURED.rows;
  const RowSpace *space = walk->pricer->space;
  RowShape shape = walk->shape;
  double rows = shape.row.threads * shape.row.each, columns = step_length(shape, 1);
  double stretch = space->is_lengthwise ? columns * (columns >= walk->pricer->length ? rows : 1)
                                        : rows * (rows >= walk->pricer->rows ? columns : 1);
  double shortness =
      log2(fmax(MEASURED.rows.long_stretch_bytes / (stretch * space->element_bytes), 1));
  if (!space->is_lengthwise)
    return measured->across_loss * shortness + measured->drift_loss * log2(walk->steps);
  return measured->along_loss * shortness + measured->drift_loss * log2(walk->steps) +
         measured->stream_loss * (walk->steps > 1) * log2(resident * rows);
}

Demand walk_demand(const Walk *walk, double blocks, double read, double written) {
  const MeasuredRows *measured = &MEASURED.rows;
  const Target *target = walk->pricer->pricer->target;
  double warps = ceil(count_threads(walk) / WARP_SIZE);
  Demand demand = {blocks, warps, walk_resident(walk), .arrival = ARRIVAL_DRIFTING};
  // What does not fit the registers is spilled.
  double room = fmin(target->registers_per_sm / warps / WARP_SIZE, target->registers_per_thread);
  double instructions = walk->instructions * pow(fmax(walk->registers / room, 1), 2);
  demand.block_seconds = cost_overlapped(
      cost_of_block(target, warps, instructions, walk->cache_cycles), measured->start_seconds);
  demand.chain_seconds = walk->wait_seconds + instructions * measured->instruction_seconds;
  double bytes = measured->read_weight * read + measured->write_weight * written;
  double uncached = share_uncached(walk->pricer);
  bytes = (1 - uncached) * bytes * measured->cached_weight +
          uncached *
              (bytes * (1 + scattering_loss(walk, demand.resident)) + blocks * walk->waste_bytes);
  demand.memory_seconds = cost_overlapped(cost_of_bytes(target, bytes),
                                          cost_of_bytes(target, blocks * walk->cache_bytes));
  return demand;
}
