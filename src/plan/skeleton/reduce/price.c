// What a `reduce` demands of the GPU.
#include "plan/skeleton/reduce/price.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "plan/skeleton/reduce/long_rows.h"

// ---- Describing the program ----

static double state_words(const Fold *fold) {
  return type_words(fold->body->type) + 2 * fold_has_second_part(fold);
}

// A follower is summed in its leader's sweep.
static SweepPrice describe_sweep(const RowPricer *rows, const RowProgram *program, int level) {
  Arena *arena = rows->pricer->gauge->plan->arena;
  SweepPrice sweep = {.level = level};
  TermList terms = level == program->levels ? program->point_effects : (TermList){0};
  if (level == row_program_last_sweep(program)) terms = program->early_effects;
  for (int i = 0; level < program->levels && program->space.is_lengthwise && i < terms.count; i++)
    sweep.stored += type_words(effect_store(terms.items[i])->store.place->type);
  LIST_DETACH(&terms);
  for (int i = 0; i < program->folds.count; i++) {
    const Fold *fold = program->folds.items[i];
    if ((fold->leader ? fold->leader : fold)->level != level) continue;
    LIST_PUSH(arena, &terms, fold->body);
    sweep.words += state_words(fold);
    if (fold->leader) sweep.followers += state_words(fold);
  }
  sweep.pattern = row_pattern(rows, terms);
  TermList reads = row_space_reads(&program->space, terms);
  for (int i = 0; i < reads.count; i++)
    sweep.reads_stream |= row_space_streams(&program->space, reads.items[i]);
  return sweep;
}

static SweepPrice describe_whole(const RowPricer *rows, const RowProgram *program) {
  Arena *arena = rows->pricer->gauge->plan->arena;
  SweepPrice whole = {.pattern = row_pattern(rows, row_program_point_terms(arena, program))};
  for (int i = 0; i < program->folds.count; i++)
    whole.words += state_words(program->folds.items[i]);
  return whole;
}

static double count_row_instructions(const RowProgram *program) {
  double instructions = 0;
  for (int i = 0; i < program->values.count; i++)
    instructions += (double)term_cost(program->values.items[i].value);
  for (int i = 0; i < program->row_effects.count; i++)
    instructions += MEASURED.access.store + (double)term_cost(program->row_effects.items[i]);
  return instructions;
}

ReducePricer reduce_pricer_create(const Pricer *pricer, const RowProgram *program,
                                  const RowProgram *running, bool can_peel) {
  const Plan *plan = pricer->gauge->plan;
  const RowSpace *space = &program->space;
  ReducePricer own = {row_pricer_create(pricer, space, can_peel), program, .running = running};
  own.whole = describe_whole(&own.rows, program);
  for (int level = 0; level <= running->levels; level++)
    if (level < running->levels ? row_program_sweeps(running, level) : running->point_effects.count)
      LIST_PUSH(plan->arena, &own.sweeps, describe_sweep(&own.rows, running, level));
  TermList streams = row_program_streams(plan->arena, program);
  own.streams = streams.count;
  for (int i = 0; i < streams.count; i++) {
    own.stream_bytes += type_bytes(streams.items[i]->type);
    own.can_prefetch |= row_space_offset(space, streams.items[i]) && space->row.symbol &&
                        row_program_sweep_count(program) > 1 && plan_can_prefetch(plan);
  }
  own.row_instructions = count_row_instructions(program);
  own.divides = row_program_divides_to_read(plan->arena, program);
  return own;
}

static bool can_hold(const ReducePricer *pricer, int split) {
  RowShape shape = pricer->shape;
  return range_extent(pricer->rows.space->column) && row_steps(&pricer->rows, shape, split) == 1 &&
         shape.row.each * shape.column.each <= MOST_HELD;
}

void reduce_pricer_set_shape(ReducePricer *pricer, RowShape shape) {
  const RowPricer *rows = &pricer->rows;
  if (!memcmp(&pricer->shape, &shape, sizeof shape) && pricer->shaped_length == rows->length)
    return;
  pricer->shape = shape;
  pricer->shaped_length = rows->length;
  pricer->is_peeled = rows->can_peel && shape.vector > 1 && row_shape_can_peel(shape, 1);
  int vector = rows->can_peel && !pricer->is_peeled ? 1 : shape.vector;
  if (pricer->program->column_folds.count)
    pricer->column_registers =
        columns_registers(rows->pricer->gauge->plan->arena, pricer->program, shape);
  if (can_hold(pricer, PORTABLE_CLUSTER) || pricer->program->column_folds.count)
    pricer->whole.usage = row_usage(rows, &pricer->whole.pattern, shape, vector);
  for (int i = 0; i < pricer->sweeps.count; i++) {
    SweepPrice *sweep = &pricer->sweeps.items[i];
    sweep->usage = row_usage(rows, &sweep->pattern, shape, vector);
  }
}

// ---- The parts of a launch ----

static double count_registers(const ReducePricer *pricer, const SweepPrice *sweep) {
  const MeasuredRows *measured = &MEASURED.rows;
  bool divides = pricer->divides && pricer->shape.vector == 1;
  return measured->base_registers + measured->held_share * sweep->usage.held * (1 + 2 * divides) +
         measured->division_registers * sweep->usage.divisions +
         (measured->state_registers * sweep->words +
          measured->follower_registers * sweep->followers) *
             pricer->shape.row.each;
}

static void add_arithmetic(const ReducePricer *pricer, Walk *walk, const SweepPrice *sweep,
                           double at_point) {
  const MeasuredRows *measured = &MEASURED.rows;
  walk_compute(walk, &sweep->usage, at_point + measured->fold * sweep->words);
  walk->instructions += walk->steps * measured->follow * sweep->followers * walk->shape.row.each;
  if (pricer->is_peeled)
    walk->instructions +=
        measured->fringe + measured->arithmetic * sweep->usage.arithmetic / sweep->usage.points;
  walk->registers = fmax(walk->registers, count_registers(pricer, sweep));
}

static void add_sweep_from_memory(const ReducePricer *pricer, Walk *walk, const SweepPrice *sweep,
                                  double round_seconds) {
  add_arithmetic(pricer, walk, sweep, 0);
  walk_fetch(walk, &sweep->usage, 1);
  walk_wait(walk, &sweep->pattern, &sweep->usage, walk->steps, round_seconds);
}

// The threads of a row meet at each level, and then compute its values.
static void add_meetings(const ReducePricer *pricer, Walk *walk, const RowProgram *program,
                         bool is_cluster) {
  const MeasuredRows *measured = &MEASURED.rows;
  for (int level = 0; level < program->levels; level++) {
    double words = 0;
    bool are_common = true;
    for (int i = 0; i < program->folds.count; i++) {
      if (program->folds.items[i]->level != level) continue;
      words += state_words(program->folds.items[i]);
      are_common &= fold_is_common(program->folds.items[i], walk->shape.row.each);
    }
    if (are_common) words /= walk->shape.row.each;
    walk_meet(walk, words, 1);
    if (!is_cluster) continue;
    walk->wait_seconds += measured->cluster_seconds;
    walk->instructions += measured->cluster_exchange * words * walk->shape.row.each * walk->split;
    walk->shared_bytes +=
        words * WORD_BYTES * walk->shape.row.threads * walk->shape.row.each * walk->split;
  }
  walk->instructions += measured->row * pricer->row_instructions * walk->shape.row.each;
  if (!range_extent(program->space.column)) walk->wait_seconds += measured->lookup_seconds;
}

static double first_round_seconds(const ReducePricer *pricer, const Walk *walk) {
  bool prefetches =
      pricer->can_prefetch && pricer->rows.length * pricer->stream_bytes >= LEAST_PREFETCH_BYTES;
  return walk_round_seconds(walk, prefetches);
}

// The share of what is read again that has left the L2 cache, with so many bytes read in between.
static double share_evicted(const ReducePricer *pricer, double bytes) {
  double room = MEASURED.rows.reread_share * (double)pricer->rows.pricer->target->l2_bytes;
  return bytes * bytes / (bytes * bytes + room * room);
}

static double stream_bytes(const ReducePricer *pricer) {
  const RowPricer *rows = &pricer->rows;
  return fmin(rows->rows * rows->length * pricer->stream_bytes, row_bytes_read(rows));
}

// ---- One launch ----

static Walk walk_held(const ReducePricer *pricer, int split) {
  const SweepPrice *whole = &pricer->whole;
  Walk walk = walk_begin(&pricer->rows, pricer->shape, split);
  walk.steps = 1;
  add_sweep_from_memory(pricer, &walk, whole, first_round_seconds(pricer, &walk));
  if (row_program_sweep_count(pricer->program) > 1)
    walk.registers += MEASURED.rows.point_registers * whole->usage.points * pricer->streams;
  return walk;
}

static double staged_step_bytes(const ReducePricer *pricer) {
  RowShape shape = pricer->shape;
  return fmax(pricer->stream_bytes, 1) * shape.row.threads * shape.row.each * shape.column.threads *
         shape.column.each;
}

double reduce_pricer_staged_bytes(const ReducePricer *pricer, int split) {
  double step_bytes = staged_step_bytes(pricer);
  double room = floor(reduce_staging_limit(pricer->rows.pricer->gauge->plan) / step_bytes);
  return step_bytes * fmin(fmax(room, 1), row_steps(&pricer->rows, pricer->shape, split));
}

double reduce_pricer_share_unstaged(const ReducePricer *pricer, int split) {
  return 1 - reduce_pricer_staged_bytes(pricer, split) / staged_step_bytes(pricer) /
                 row_steps(&pricer->rows, pricer->shape, split);
}

// The first sweep finds all its staged steps on their way at once. Returns the share left over.
static double add_staged_sweeps(const ReducePricer *pricer, Walk *walk) {
  const MeasuredRows *measured = &MEASURED.rows;
  RowShape shape = walk->shape;
  double bytes = reduce_pricer_staged_bytes(pricer, walk->split);
  double staged = bytes / staged_step_bytes(pricer);
  double left = reduce_pricer_share_unstaged(pricer, walk->split);
  walk->shared_bytes += bytes;
  const SweepPrice *first = &pricer->sweeps.items[0];
  double round_seconds =
      left > 0 ? walk_round_seconds(walk, false) : first_round_seconds(pricer, walk);
  walk_wait(walk, &first->pattern, &first->usage, 1, round_seconds);
  walk->wait_seconds += measured->fill_seconds * bytes;
  walk->instructions +=
      staged * (measured->fill * first->usage.loads + measured->division * first->usage.divisions);
  walk_fetch(walk, &first->usage, pricer->sweeps.count > 1 ? left : 0);
  for (int i = 0; i < pricer->sweeps.count; i++) {
    const SweepPrice *sweep = &pricer->sweeps.items[i];
    add_arithmetic(pricer, walk, sweep, measured->staged * pricer->streams / shape.vector);
    if (i == pricer->sweeps.count - 1) walk_fetch(walk, &sweep->usage, 1);
    walk_wait(walk, &sweep->pattern, &sweep->usage, left * walk->steps,
              i ? measured->cached_seconds : round_seconds);
    walk->wait_seconds += staged * measured->staged_seconds;
  }
  return left;
}

static double share_evicted_in_wave(const ReducePricer *pricer, const Walk *walk, double share) {
  double blocks = row_tiles(&pricer->rows, walk->shape) * walk->split;
  double together = (double)walk_resident(walk) * pricer->rows.pricer->target->multiprocessors;
  return share_evicted(pricer, share * stream_bytes(pricer) * fmin(together / blocks, 1));
}

static void add_sweeps_from_memory(const ReducePricer *pricer, Walk *walk) {
  double round_seconds = walk_round_seconds(walk, false), cached = MEASURED.rows.cached_seconds;
  for (int i = 0; i < pricer->sweeps.count; i++) {
    double evicted = i ? share_evicted_in_wave(pricer, walk, 1) : 1;
    add_sweep_from_memory(pricer, walk, &pricer->sweeps.items[i],
                          cached + evicted * (round_seconds - cached));
  }
}

// Each sweep reads again what did not stay on the chip.
static Demand whole_demand(const ReducePricer *pricer, RowCandidate candidate) {
  const RowPricer *rows = &pricer->rows;
  bool is_held = !candidate.is_staged && can_hold(pricer, candidate.split);
  Walk walk = is_held ? walk_held(pricer, candidate.split)
                      : walk_begin(rows, pricer->shape, candidate.split);
  double left = is_held ? 0 : 1, read = row_bytes_read(rows);
  if (candidate.is_staged)
    left = add_staged_sweeps(pricer, &walk);
  else if (!is_held)
    add_sweeps_from_memory(pricer, &walk);
  add_meetings(pricer, &walk, is_held ? pricer->program : pricer->running, candidate.is_cluster);
  if (left > 0 && pricer->sweeps.count > 1)
    read += left * (pricer->sweeps.count - 1) * stream_bytes(pricer) *
            share_evicted_in_wave(pricer, &walk, left);
  Demand demand = walk_demand(&walk, row_tiles(rows, pricer->shape) * candidate.split, read,
                              row_bytes_written(rows));
  // The blocks of a cluster must start together, on neighbouring multiprocessors.
  double idling = 1 + MEASURED.rows.cluster_loss * log2(candidate.split) / demand.resident;
  demand.chain_seconds *= idling;
  demand.block_seconds *= idling;
  demand.memory_seconds *= 1 + MEASURED.rows.cluster_drag * log2(candidate.split) / demand.resident;
  return demand;
}

// Few blocks take the rows in turn, and each team leaves its share of every column fold.
static double column_partial_bytes(const ReducePricer *pricer, int row_split) {
  const RowProgram *program = pricer->program;
  double bytes = 0;
  for (int i = 0; i < program->column_folds.count; i++)
    bytes += type_bytes(program->column_folds.items[i].body->type);
  return bytes * pricer->rows.length * row_split * pricer->shape.row.threads;
}

static Demand columns_demand(const ReducePricer *pricer, int row_split) {
  const RowPricer *rows = &pricer->rows;
  double tiles = row_tiles(rows, pricer->shape);
  Walk walk = walk_held(pricer, 1);
  add_meetings(pricer, &walk, pricer->program, false);
  walk.instructions +=
      MEASURED.rows.fold * pricer->program->column_folds.count * pricer->whole.usage.points;
  walk.registers = pricer->column_registers;
  double written = row_bytes_written(rows) + column_partial_bytes(pricer, row_split);
  Demand demand = walk_demand(&walk, tiles, row_bytes_read(rows), written);
  double turns = ceil(tiles / row_split);
  demand.blocks = row_split;
  demand.block_seconds *= turns;
  demand.chain_seconds *= turns;
  return demand;
}

// ---- Several launches ----

static Demand merge_demand(const ReducePricer *pricer, int split) {
  const MeasuredRows *measured = &MEASURED.rows;
  const RowPricer *rows = &pricer->rows;
  RowShape shape = reduce_merging_shape(rows->space, split);
  Walk walk = walk_begin(rows, shape, 1);
  walk.steps = 1;
  walk.wait_seconds = measured->cached_seconds +
                      measured->merge_seconds * ceil((double)split / shape.column.threads);
  add_meetings(pricer, &walk, pricer->running, false);
  double bytes = rows->rows * split * pricer->whole.words * WORD_BYTES;
  return walk_demand(&walk, row_tiles(rows, shape), measured->partial_weight * bytes, 0);
}

// Each block first gathers the results of the launches before.
static Demand sweep_demand(const ReducePricer *pricer, int number, int split) {
  const RowPricer *rows = &pricer->rows;
  const SweepPrice *sweep = &pricer->sweeps.items[number];
  Walk walk = walk_begin(rows, pricer->shape, split);
  add_sweep_from_memory(pricer, &walk, sweep, walk_round_seconds(&walk, false));
  for (int i = 0; i <= number; i++) {
    if (pricer->sweeps.items[i].words > 0) walk_meet(&walk, pricer->sweeps.items[i].words, 1);
    if (i < number) walk.wait_seconds += MEASURED.rows.cached_seconds;
  }
  if (number)
    walk.instructions += MEASURED.rows.row * pricer->row_instructions * walk.shape.row.each;
  bool is_last = number == pricer->sweeps.count - 1;
  double partials = rows->rows * split * sweep->words * WORD_BYTES;
  Demand demand =
      walk_demand(&walk, row_tiles(rows, pricer->shape) * split,
                  is_last ? row_bytes_read(rows) : stream_bytes(pricer),
                  is_last * row_bytes_written(rows) + MEASURED.rows.partial_weight * partials);
  if (sweep->stored * sweep->usage.points > MEASURED.rows.stored_words)
    demand.memory_seconds *= MEASURED.rows.storing_drag;
  return demand;
}

typedef void Launched(void *context, Demand demand);

static void list_launches(const ReducePricer *pricer, RowCandidate candidate, Launched *launched,
                          void *context) {
  if (candidate.row_split || candidate.split == 1 || candidate.is_cluster) {
    launched(context, candidate.row_split ? columns_demand(pricer, candidate.row_split)
                                          : whole_demand(pricer, candidate));
    return;
  }
  bool merges = reduce_needs_merging(pricer->shape, candidate.split);
  for (int i = 0; i < pricer->sweeps.count; i++) {
    launched(context, sweep_demand(pricer, i, candidate.split));
    bool is_last = i == pricer->sweeps.count - 1;
    if (is_last ? !pricer->running->point_effects.count : merges)
      launched(context, merge_demand(pricer, candidate.split));
  }
}

// ---- Candidates and groups ----

typedef struct {
  const Target *target;
  double seconds;
} Total;

static void add_to_total(void *context, Demand demand) {
  Total *total = context;
  total->seconds += cost_of_launch(total->target, &demand).seconds;
}

double reduce_pricer_seconds(const ReducePricer *pricer, RowCandidate candidate) {
  Total total = {.target = pricer->rows.pricer->target};
  list_launches(pricer, candidate, add_to_total, &total);
  if (!candidate.row_split) return total.seconds;
  return total.seconds +
         cost_of_bytes(total.target, column_partial_bytes(pricer, candidate.row_split));
}

int reduce_pricer_resident(const ReducePricer *pricer) {
  Walk walk = walk_begin(&pricer->rows, pricer->shape, 1);
  for (int i = 0; i < pricer->sweeps.count; i++)
    walk.registers = fmax(walk.registers, count_registers(pricer, &pricer->sweeps.items[i]));
  return walk_resident(&walk);
}

// The first launch is charged with all of the group's functions.
static void add_to_pricer(void *context, Demand demand) {
  Pricer *pricer = context;
  pricer_add(pricer, pricer->prices.count ? demand : pricer_with_functions(pricer, demand));
}

void reduce_price(Pricer *pricer) {
  const ReducePlan *reduce = pricer->group->reduce;
  ReducePricer own = reduce_pricer_create(pricer, &reduce->program, &reduce->program, reduce->peel);
  RowCandidate candidate = {row_tiling_shape(&pricer->group->tiling, reduce->vector), reduce->split,
                            reduce->is_cluster, reduce->residence == RESIDENCE_SHARED,
                            .row_split = reduce->row_split};
  reduce_pricer_set_shape(&own, candidate.shape);
  list_launches(&own, candidate, add_to_pricer, pricer);
  if (reduce->arrivals) {
    double merging = pricer->prices.items[--pricer->prices.count].seconds;
    pricer->prices.items[pricer->prices.count - 1].seconds += merging - MEASURED.launch_seconds;
  }
  long_rows_price(pricer, reduce->long_rows);
}
