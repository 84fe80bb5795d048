// The ways to run each shape of a row program: how many blocks share a row, whether they form a
// cluster, and whether they stage it.
#include <math.h>

#include "base/integer.h"
#include "plan/skeleton/reduce/price.h"

enum { MOST_EACH = 32 };  // ptxas does not keep the loads of more in flight
enum { MOST_WAVES = 64 }; // of blocks that share rows

int reduce_cluster_limit(const Plan *plan) {
  return plan->target.is_portable ? 1 : plan->target.cluster_limit;
}

// It leaves room for the collectives. Every GPU has 64 KiB for a block.
int reduce_staging_limit(const Plan *plan) {
  int bytes = plan->target.is_portable ? 64 << 10 : plan->target.shared_per_block;
  return (int)int_floor_power_of_two(bytes - 1);
}

static double price(const RowSearch *search, RowCandidate candidate) {
  ReducePricer *pricer = search->context;
  if (pricer->passing && candidate.split > 1 && !candidate.is_cluster) {
    pricer->passing->rows = pricer->rows;
    pricer = pricer->passing;
  }
  reduce_pricer_set_shape(pricer, candidate.shape);
  bool overflows = candidate.is_staged && reduce_pricer_share_unstaged(pricer, candidate.split) > 0;
  return reduce_pricer_seconds(pricer, candidate) *
         (1 + overflows * MEASURED.rows.margins.overflow);
}

static void consider(RowSearch *search, RowCandidate candidate) {
  const ReducePricer *pricer = search->context;
  int parts = candidate.shape.column.threads / row_lanes(pricer->rows.space, candidate.shape);
  double bytes = (double)reduce_exchange_bytes(pricer->running, candidate, parts);
  if (candidate.is_staged) bytes += reduce_pricer_staged_bytes(pricer, candidate.split);
  if (bytes <= search->plan->target.shared_per_block) row_search_add(search, candidate);
}

// ---- Blocks that share a row ----

static bool reads_streams_again(const ReducePricer *pricer) {
  int count = 0;
  for (int i = 0; i < pricer->sweeps.count; i++) count += pricer->sweeps.items[i].reads_stream;
  return count > 1;
}

// A schedule that gives the tile gets only the staging that it asks for.
static void consider_residences(RowSearch *search, RowCandidate candidate) {
  const ReducePricer *pricer = search->context;
  const Knobs *pins = search->pinned;
  bool is_asked = pins->settings[KNOB_SHARED].entries.count > 0;
  bool may_stage = !knobs_has(pins, KNOB_SHARED) && !knobs_has(pins, KNOB_BLOCK) &&
                   !knobs_has(pins, KNOB_THREAD) && reads_streams_again(pricer) &&
                   pricer->stream_bytes && range_extent(pricer->rows.space->column) &&
                   row_steps(&pricer->rows, candidate.shape, candidate.split) > 1;
  if (!is_asked) consider(search, candidate);
  candidate.is_staged = true;
  if ((is_asked || may_stage) && (candidate.split == 1 || candidate.is_cluster))
    consider(search, candidate);
}

static void consider_split(RowSearch *search, RowShape shape, int split) {
  int cluster = knobs_get(search->pinned, KNOB_CLUSTER, NULL, 0);
  bool can_cluster =
      split > 1 && split <= reduce_cluster_limit(search->plan) && cluster != 1 &&
      (int_is_power_of_two(split) || knobs_has(search->pinned, KNOB_SPLIT) || cluster);
  if (can_cluster) consider_residences(search, (RowCandidate){shape, split, .is_cluster = true});
  if (!can_cluster || !(cluster || knobs_has(search->pinned, KNOB_SPLIT)))
    consider_residences(search, (RowCandidate){shape, .split = split});
}

// Once a schedule has `thread`, blocks share a row only if it says so. Returns 0 for any number.
static int pinned_split(const RowSearch *search) {
  const Knobs *pins = search->pinned;
  int cluster = knobs_get(pins, KNOB_CLUSTER, NULL, 0);
  return knobs_get(pins, KNOB_SPLIT, search->pricer->space->column.symbol->name,
                   cluster > 1 ? cluster : knobs_has(pins, KNOB_THREAD));
}

// Across rows, partial results cost enough that one wave of blocks may be best. It need not take
// all of a multiprocessor's places.
static void consider_one_wave(RowSearch *search, RowShape shape, int resident, double most) {
  double filling = search->plan->target.multiprocessors / row_tiles(search->pricer, shape);
  for (; resident >= 1; resident /= 2) {
    double split = floor(resident * filling);
    if (split > 2 && split <= most) consider_split(search, shape, (int)split);
  }
}

// Blocks share a row only once a whole warp does, unless its lanes gain from taking other rows.
static void consider_splits(RowSearch *search, RowShape shape) {
  const ReducePricer *pricer = search->context;
  const RowSpace *space = pricer->rows.space;
  int resident = reduce_pricer_resident(pricer);
  double places = (double)resident * search->plan->target.multiprocessors;
  double steps = fmin(row_steps(search->pricer, shape, 1), MAX_GRID_YZ);
  double most = fmax(MOST_WAVES * places / row_tiles(search->pricer, shape),
                     pricer->sweeps.count > 1 ? PORTABLE_CLUSTER : 1);
  if (space->is_lengthwise && shape.column.threads < WARP_SIZE && row_space_run(space) == 1)
    most = 1;
  for (int split = 1; split <= most && (split == 1 || split < 2 * steps) && split <= MAX_GRID_YZ;
       split *= 2)
    consider_split(search, shape, split);
  if (!space->is_lengthwise && pricer->rows.length * pricer->rows.rows > ROUGHLY_SIZED)
    consider_one_wave(search, shape, resident, steps);
}

// ---- Blocks that take the rows in turn ----

// With column folds a block holds whole rows. There is at most one wave of them.
static void consider_row_splits(RowSearch *search, RowShape shape) {
  const ReducePricer *pricer = search->context;
  const RowSpace *space = pricer->rows.space;
  int pinned = knobs_get(search->pinned, KNOB_SPLIT, space->row.symbol->name, 0);
  int multiprocessors = search->plan->target.multiprocessors;
  int resident = columns_resident(search->plan, pricer->program, shape, false);
  bool is_held = resident && row_steps(search->pricer, shape, 1) == 1;
  if (pinned && is_held) consider(search, (RowCandidate){shape, 1, .row_split = pinned});
  if (pinned || !is_held) return;
  double tiles = row_tiles(search->pricer, shape);
  for (int blocks = 1; blocks < multiprocessors && blocks <= tiles; blocks *= 2)
    consider(search, (RowCandidate){shape, 1, .row_split = blocks});
  for (int each = 1; each <= resident && each * multiprocessors <= tiles; each++)
    consider(search, (RowCandidate){shape, 1, .row_split = each * multiprocessors});
}

static void consider_shape(RowSearch *search, RowShape shape) {
  ReducePricer *pricer = search->context;
  reduce_pricer_set_shape(pricer, shape);
  if (pricer->program->column_folds.count)
    consider_row_splits(search, shape);
  else if (pinned_split(search))
    consider_split(search, shape, pinned_split(search));
  else
    consider_splits(search, shape);
}

Ranking reduce_search(Plan *plan, const Group *group, const RowProgram *program,
                      const RowProgram *running, int vector, bool is_peeled) {
  ClassCheckpoint checkpoint = class_checkpoint(&plan->class);
  Gauge gauge = row_search_gauge(plan, &program->space, vector);
  Pricer pricer = pricer_create(&gauge, group);
  ReducePricer own = reduce_pricer_create(&pricer, program, running, is_peeled);
  RowProgram early = *running;
  ReducePricer passing;
  if (row_program_store_in_last_sweep(plan, &early)) {
    passing = reduce_pricer_create(&pricer, &early, &early, is_peeled);
    own.passing = &passing;
  }
  RowSearch search = {plan,
                      &group->pinned,
                      &own.rows,
                      vector,
                      .may_go_without_vectors = is_peeled,
                      .takes_one_row =
                          program->gathers_rows || !range_extent(program->space.column),
                      .slides = program->slides && row_program_sweep_count(program) == 1,
                      .wants_one_step = row_program_sweep_count(program) > 1,
                      .is_always_snug = program->column_folds.count > 0,
                      .point_bytes = own.streams > 1 ? own.stream_bytes : 0,
                      .most_each = MOST_EACH,
                      .consider = consider_shape,
                      .price = price,
                      .context = &own};
  return row_search_run(&search, checkpoint);
}
