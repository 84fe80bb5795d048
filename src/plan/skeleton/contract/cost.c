// What a contraction demands of the GPU, by which its tiles and its split are chosen.
#include "plan/analysis/accuracy.h"
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

#include "base/integer.h"
#include "plan/choose/price.h"

enum { MOST_SPLIT = 1024, LEAST_STEPS_PER_PART = 4 };

static bool can_split(const Contraction *c, const Candidate *candidate) {
  const TiledAxis *axis = &candidate->tiling.items[candidate->contract.step_axis];
  return !c->end && !c->task->is_literal && reduction_can_be_split(c->reduction) &&
         contraction_can_buffer(c) && !knobs_get(c->pinned, KNOB_THREAD, axis->symbol->name, 0);
}

static int64_t count_steps(const Contraction *c, const Candidate *candidate) {
  const TiledAxis *axis = &candidate->tiling.items[candidate->contract.step_axis];
  int64_t line = contraction_extent(c, axis->extent, ROLE_REDUCED);
  return int_max(1, contraction_points(c, ROLE_REDUCED) / line) * int_ceil_div(line, axis->block);
}

// The least that a step takes, however little it holds: its share of a trip to L2, or
// the wait for one wgmma after another.
static double step_seconds(const Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  if (contract->unit == UNIT_SIMT && !contract_stages_operands(contract))
    return MEASURED.cache_trip_seconds / MEASURED.simt.unstaged_steps;
  return fmax(MEASURED.cache_trip_seconds / (double)int_max(contract->stages - 1, 1),
              contract->unit == UNIT_WGMMA ? MEASURED.wgmma_step_seconds : 0);
}

// The bytes on their way for each point of a side's tile. What passes through registers is on its
// way for about half of each step, which shows where there is little arithmetic to hide it.
static double bytes_ahead(const Contraction *c, const ContractPlan *contract, Role side) {
  bool is_mma = contract->unit == UNIT_MMA;
  const Operand *operand =
      &contract->operands.items[contract->unit != UNIT_SIMT && side == ROLE_COLUMN];
  if (is_mma && operand->staging != STAGING_ASYNC) return operand_stored_bytes(operand) / 2;
  double bytes = operand_staged_bytes(operand) * (double)int_max(contract->stages - 1, 1);
  return contract->unit == UNIT_SIMT && contraction_is_thin(c) ? bytes / 2 : bytes;
}

// How many times slower than device memory loads are, with this many blocks on a multiprocessor.
static double starvation(const Contraction *c, const Candidate *candidate, double blocks) {
  double bytes = 0;
  for (Role side = ROLE_COLUMN; side <= ROLE_ROW; side++)
    bytes += bytes_ahead(c, &candidate->contract, side) *
             (double)int_min(candidate_block(candidate, side), contraction_points(c, side));
  double in_flight = blocks * bytes * candidate_block(candidate, ROLE_REDUCED);
  return cost_of_starving(in_flight);
}

// The bytes whose time a point of the operand takes. A raw tile's lines may be shorter than the
// cache's, and on an H100 each halving costs about an eighth.
static double streamed_bytes(const Candidate *candidate, const Operand *operand) {
  if (candidate->contract.unit == UNIT_SIMT) return type_bytes(operand->type);
  double bytes = operand_stored_bytes(operand);
  if (!operand->is_raw) return bytes;
  double line = bytes * candidate_block(candidate, ROLE_REDUCED);
  return bytes * (1 + fmax(log2(CACHE_LINE_BYTES / line), 0) / 8);
}

// The time that device memory needs for every array to cross it once. A thread's results leave in a
// burst, and the more of them there are, the longer its block's loads stand still. A lead
// halves the burst.
static double memory_seconds(const Contraction *c, const Candidate *candidate, double blocks) {
  double rows = (double)contraction_points(c, ROLE_ROW),
         columns = (double)contraction_points(c, ROLE_COLUMN);
  double depth = (double)contraction_extent(
      c, candidate->tiling.items[candidate->contract.step_axis].extent, ROLE_REDUCED);
  double stalling = layout_slots(&candidate->layout);
  if (candidate->contract.lead && count_steps(c, candidate) > candidate->contract.stages)
    stalling = fmin(stalling, MEASURED.contract.staggered_results);
  double burst = c->folds.count ? 0 : 1 + stalling / MEASURED.contract.stalling_results;
  if (c->pooled.count) burst = 1;
  for (int i = 0; i < c->pooled.count; i++) burst /= c->pooled.items[i].window;
  double bytes = rows * columns * burst * type_bytes(task_target(c->task)->type);
  bytes += rows * columns * candidate_cutting_bytes(c, candidate);
  double starving = starvation(c, candidate, blocks);
  for (int i = 0; i < c->operands.count; i++) {
    const Operand *operand = &candidate->contract.operands.items[i];
    double side = operand->side == ROLE_ROW ? rows : operand->side == ROLE_COLUMN ? columns : 1;
    double each = streamed_bytes(candidate, operand);
    bytes += starving * side * (operand->is_fixed ? 1 : depth) * each * operand_share(c, operand);
  }
  return cost_of_bytes(&c->plan->target, bytes * (double)contraction_points(c, ROLE_BATCH));
}

static Demand find_demand(const Contraction *c, const Candidate *candidate, Pace pace, int split) {
  double blocks = (double)(candidate_tiles(c, candidate) * split);
  double steps = (double)int_ceil_div(count_steps(c, candidate), split);
  int depth = candidate_block(candidate, ROLE_REDUCED);
  return (Demand){blocks,
                  (double)int_ceil_div(candidate->contract.threads, WARP_SIZE),
                  pace.resident,
                  pace.busy_warps,
                  .block_seconds = steps * depth * pace.seconds_per_point + pace.seconds_per_tile,
                  .chain_seconds = steps * step_seconds(candidate),
                  .memory_seconds = memory_seconds(
                      c, candidate, fmin(blocks / c->plan->target.multiprocessors, pace.resident))};
}

// Combining partial results costs a launch, and a trip to L2 and back for each of them.
static double predict(const Contraction *c, const Candidate *candidate, Pace pace, int split) {
  const Target *target = &c->plan->target;
  Demand demand = find_demand(c, candidate, pace, split);
  double seconds = cost_of_running(target, &demand).seconds;
  if (split == 1) return seconds;
  double results = (double)candidate_tiles(c, candidate) * candidate_block(candidate, ROLE_ROW) *
                   candidate_block(candidate, ROLE_COLUMN);
  double bytes = 2 * results * split * type_bytes(c->reduction->type);
  return seconds + MEASURED.stream_launch_seconds + bytes / target->bytes_per_second;
}

// Scratch memory for partial results stays within a few waves of tiles.
static int most_split(const Contraction *c, const Candidate *candidate, Pace pace) {
  if (!can_split(c, candidate)) return 1;
  int64_t steps = count_steps(c, candidate);
  int64_t room = 4 * (int64_t)pace.resident * c->plan->target.multiprocessors;
  return (int)int_clamp(int_min(steps / LEAST_STEPS_PER_PART, room / candidate_tiles(c, candidate)),
                        1, MOST_SPLIT);
}

// An enormous sum is split at least so far that its parts do not drift, if there is room for them.
static int least_split(const Contraction *c, const Candidate *candidate) {
  enum { TERMS_IN_PART = 8192, MOST_PARTIAL_RESULTS = 1 << 28 };
  int64_t terms = contraction_points(c, ROLE_REDUCED);
  if (c->reduction->monoid != MONOID_SUM || c->reduction->type != TYPE_F32 ||
      terms <= LONGEST_PLAIN_PRODUCT || !can_split(c, candidate))
    return 1;
  int64_t room = MOST_PARTIAL_RESULTS / candidate_tiles(c, candidate) /
                 candidate_block(candidate, ROLE_ROW) / candidate_block(candidate, ROLE_COLUMN);
  int64_t steps = count_steps(c, candidate) / LEAST_STEPS_PER_PART;
  return (int)int_clamp(int_min(terms / TERMS_IN_PART, int_min(room, steps)), 1, MOST_SPLIT);
}

void candidate_predict(const Contraction *c, Candidate *candidate, Pace pace) {
  TiledAxis *axis = &candidate->tiling.items[candidate->contract.step_axis];
  int pinned = contraction_can_buffer(c) && !c->task->is_literal
                   ? knobs_get(c->pinned, KNOB_SPLIT, axis->symbol->name, 0)
                   : 1;
  int best = pinned ? pinned : least_split(c, candidate);
  int most = pinned ? 0 : (int)int_max(most_split(c, candidate, pace), best);
  if (pace.waves && !pinned) {
    int64_t blocks = (int64_t)pace.waves * pace.resident * c->plan->target.multiprocessors;
    best = (int)int_clamp(blocks / candidate_tiles(c, candidate), best, most);
    most = 0;
  }
  candidate->seconds = predict(c, candidate, pace, best);
  for (int split = best + 1; split <= most; split += (int)int_max(1, split / 8)) {
    double seconds = predict(c, candidate, pace, split);
    if (seconds > 0.97 * candidate->seconds) continue;
    candidate->seconds = seconds;
    best = split;
  }
  axis->split = candidate->contract.split = best;
  candidate->contract.steps = (double)int_ceil_div(count_steps(c, candidate), best);
  candidate->contract.demand = find_demand(c, candidate, pace, best);
}

static bool same_tiles(const Candidate *a, const Candidate *b) {
  if (a->contract.stages != b->contract.stages) return false;
  for (int i = 0; i < a->tiling.count; i++) {
    const TiledAxis *x = &a->tiling.items[i], *y = &b->tiling.items[i];
    if (x->block != y->block || x->warp != y->warp || x->thread != y->thread) return false;
  }
  return true;
}

void candidates_insert(Arena *arena, CandidateList *list, const Candidate *candidate) {
  for (int i = 0; i < list->count; i++)
    if (same_tiles(&list->items[i], candidate)) return;
  LIST_PUSH(arena, list, *candidate);
  for (int i = list->count - 1; i > 0 && list->items[i - 1].seconds > candidate->seconds; i--) {
    list->items[i] = list->items[i - 1];
    list->items[i - 1] = *candidate;
  }
}
