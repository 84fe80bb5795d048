// Plans a contraction for the ordinary arithmetic units, which take any monoid and any body.
//
// Each thread keeps a small tile of results in registers. A scheduler issues one instruction a
// cycle and the multiplications can use every one, so the aim is the fewest loads for each of them
// that still leaves every multiprocessor busy. A few tiles and lengths of a step are fitted to the
// pins and priced.
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

#include "base/integer.h"
#include "plan/choose/cost.h"

typedef struct {
  int rows, columns, thread_rows, thread_columns;
} Shape;

static const Shape SHAPES[] = {
    {128, 128, 8, 8}, {64, 128, 8, 8}, {128, 64, 8, 8}, {64, 64, 8, 8},  {256, 32, 8, 8},
    {32, 256, 8, 8},  {128, 64, 8, 4}, {64, 64, 8, 4},  {32, 128, 4, 8}, {128, 32, 8, 4},
    {64, 64, 4, 4},   {32, 64, 4, 4},  {16, 128, 4, 4}, {128, 16, 4, 4}, {32, 32, 4, 4},
    {32, 32, 2, 4},   {256, 8, 4, 4},  {16, 32, 2, 2},  {16, 16, 1, 2},  {16, 16, 1, 1},
};

static const Shape PAIR_SHAPES[] = {
    {1, 1024, 1, 8}, {1, 512, 1, 4}, {1, 256, 1, 2}, {1, 128, 1, 1}, {1, 32, 1, 1}};

enum {
  USUAL_DEPTH = 16,       // words of a step
  LEAST_DEPTH = 4,        // points
  MOST_UNROLLED = 4096,   // instructions in a step, which must fit the instruction cache
  MOST_SLOTS = 1024,      // results in a thread; far more than registers hold
  MOST_POINTS = 1 << 20,  // in a block's step; far more than shared memory holds
  LANES_ALONG_COLUMNS = 8 // so that a warp's loads of 16 bytes span the 32 banks once
};

static int pin(const Contraction *c, Knob knob, const TiledAxis *axis, int otherwise) {
  return knobs_get(c->pinned, knob, axis->symbol->name, otherwise);
}

// ---- Tiles ----

static int largest_divisor(int value, int limit) {
  while (value % limit != 0) limit--;
  return limit;
}

// Gives each axis of a role its share of a thread's points, and fits open blocks to the pins.
static void share_threads(const Contraction *c, Candidate *candidate, Role role, int points) {
  AxisNumbers axes = candidate_axes(c, candidate, role);
  for (int i = 0; i < axes.count; i++) {
    TiledAxis *axis = &candidate->tiling.items[axes.items[i]];
    axis->warp = pin(c, KNOB_WARP, axis, 0);
    int wanted = i < axes.count - 1 ? (int)int_min(points, 4) : points;
    int natural = largest_divisor(axis->warp ? axis->warp : axis->block, wanted);
    axis->thread = pin(c, KNOB_THREAD, axis, natural);
    if (!pin(c, KNOB_BLOCK, axis, 0)) {
      int64_t block = int_ceil_div(axis->block, natural) * axis->thread;
      axis->block = (int)int_min(int_round_up(block, axis->warp ? axis->warp : 1), MOST_POINTS);
    }
    points = (int)int_max(1, points / axis->thread);
  }
}

static void hold_components(const Contraction *c, Candidate *candidate) {
  AxisNumbers axes = candidate_axes(c, candidate, ROLE_BATCH);
  for (int i = 0; i < axes.count; i++) {
    TiledAxis *axis = &candidate->tiling.items[axes.items[i]];
    int64_t extent;
    if (axis_is_component(&(Axis){axis->symbol, axis->extent}) &&
        poly_is_int(axis->extent, &extent))
      axis->block = axis->thread = (int)extent;
  }
}

static const char *share_step(const Contraction *c, Candidate *candidate) {
  TiledAxis *axis = &candidate->tiling.items[candidate->contract.step_axis];
  axis->warp = pin(c, KNOB_WARP, axis, 0);
  axis->thread = pin(c, KNOB_THREAD, axis, axis->block);
  if (!pin(c, KNOB_BLOCK, axis, 0))
    axis->block = (int)int_round_up(axis->block, axis->warp ? axis->warp : axis->thread);
  bool is_shared = axis->thread < axis->block || pin(c, KNOB_SPLIT, axis, 1) > 1;
  if (is_shared && c->folds.count)
    return text_format(c->plan->arena, "within another reduction, one thread keeps all of %s",
                       axis->symbol->name);
  if (is_shared && !reduction_can_be_split(c->reduction))
    return text_format(c->plan->arena, "a tiled %s keeps all of %s in one thread",
                       monoid_name(c->reduction->monoid), axis->symbol->name);
  return NULL;
}

// Gives a role's open axes up to `lanes` of a warp's threads, and returns how many they took.
static int share_lanes(const Contraction *c, Candidate *candidate, Role role, int lanes) {
  AxisNumbers axes = candidate_axes(c, candidate, role);
  int taken = 1;
  for (int i = 0; i < axes.count; i++) {
    TiledAxis *axis = &candidate->tiling.items[axes.items[i]];
    if (pin(c, KNOB_WARP, axis, 0) || (axis->is_reduced && axis->thread == axis->block)) continue;
    int held = axis->warp ? axis->warp : axis->thread;
    int more = (int)int_gcd(int_max(1, axis->block / held), lanes / taken);
    axis->warp = held * more;
    taken *= more;
  }
  return taken;
}

// Threads with register tiles form warps that are nearly square, to share what they load.
static void arrange_warps(const Contraction *c, Candidate *candidate, int slots) {
  bool is_pinned = knobs_has(c->pinned, KNOB_WARP);
  if (!is_pinned && (slots == 1 || knobs_has(c->pinned, KNOB_ORDER))) return;
  int lanes = WARP_SIZE;
  for (int i = 0; i < candidate->tiling.count; i++) {
    const TiledAxis *axis = &candidate->tiling.items[i];
    if (axis->warp >= axis->thread) lanes = (int)int_max(1, lanes / (axis->warp / axis->thread));
  }
  // A fold that stays within a warp needs no shared memory, which is worth a tenth to a short sum.
  int along_columns = c->folds.count ? WARP_SIZE : LANES_ALONG_COLUMNS;
  lanes /= share_lanes(c, candidate, ROLE_COLUMN, (int)int_gcd(lanes, along_columns));
  lanes /= share_lanes(c, candidate, ROLE_ROW, lanes);
  for (int role = 0; role < ROLE_COUNT; role++)
    lanes /= share_lanes(c, candidate, (Role)role, lanes);
  for (int i = 0; i < candidate->tiling.count && lanes > 1 && !is_pinned; i++)
    candidate->tiling.items[i].warp = 0;
}

static const char *check_size(const Contraction *c, const Candidate *candidate) {
  int64_t slots = simt_thread_points(candidate, NULL);
  if (slots > MOST_SLOTS)
    return text_format(c->plan->arena, "a thread would hold %lld results; the most is %d",
                       (long long)slots, MOST_SLOTS);
  const char *refusal = plan_check_tiling(c->plan, &candidate->tiling);
  if (refusal) return refusal;
  int64_t side =
      int_max(candidate_block(candidate, ROLE_ROW), candidate_block(candidate, ROLE_COLUMN));
  int64_t points =
      side * candidate_block(candidate, ROLE_BATCH) * candidate_block(candidate, ROLE_REDUCED);
  if (points > MOST_POINTS)
    return text_format(c->plan->arena,
                       "a step would cover %lld points of one operand; the most is %d",
                       (long long)points, MOST_POINTS);
  return NULL;
}

// ---- Staging ----

// Where no operand has a name for `shared` to list, only `stages` can say that they are staged.
static bool stages_nothing(const Contraction *c) {
  bool has_names = false;
  for (int i = 0; i < c->operands.count; i++) has_names |= c->operands.items[i].name != NULL;
  if (!has_names && knobs_get(c->pinned, KNOB_STAGES, NULL, 1) > 1) return false;
  return knobs_has(c->pinned, KNOB_SHARED) && !c->pinned->settings[KNOB_SHARED].entries.count;
}

static bool is_staged(const Contraction *c, const Operand *operand) {
  if (operand->is_fixed || stages_nothing(c)) return false;
  return !operand->name || !knobs_has(c->pinned, KNOB_SHARED) ||
         knobs_get(c->pinned, KNOB_SHARED, operand->name, 0);
}

// Runs are as long as a thread has elements to fill them with.
static int choose_vector(const Contraction *c, const Candidate *candidate) {
  int64_t most = simt_thread_points(candidate, NULL);
  int64_t staged = (int64_t)candidate_block(candidate, ROLE_COLUMN) *
                   candidate_block(candidate, ROLE_REDUCED) / candidate->contract.threads;
  most = int_min(int_max(most, staged), 4 / type_words(c->operands.items[0].type));
  return knobs_get(c->pinned, KNOB_VECTOR, NULL, (int)int_floor_power_of_two(most));
}

static void choose_runs(const Contraction *c, Candidate *candidate) {
  for (Role role = ROLE_COLUMN; role <= ROLE_ROW && c->axes[role].count; role++) {
    int first = candidate_axes(c, candidate, role).items[0];
    TiledAxis *axis = &candidate->tiling.items[first];
    axis->run = (int)int_gcd(axis->thread, candidate->contract.vector);
  }
}

static bool is_transposed(const Operand *operand) {
  return operand->across.count && operand->copy_order.items[0] != operand->across.items[0];
}

static void lay_out_tile(const Contraction *c, const Candidate *candidate, Operand *operand) {
  operand->staging = STAGING_REGISTERS;
  operand->down = candidate_tiled_axes(c, candidate, ROLE_REDUCED, operand->term);
  AxisNumbers batch = candidate_tiled_axes(c, candidate, ROLE_BATCH, operand->term);
  for (int i = 0; i < batch.count; i++) LIST_PUSH(c->plan->arena, &operand->down, batch.items[i]);
  if (operand->side != ROLE_BATCH)
    operand->across = candidate_tiled_axes(c, candidate, operand->side, operand->term);
  operand_plan_copy(c, candidate, operand, candidate->contract.vector);
}

// Stores that transpose a tile go down its columns, so its lines are shifted or permuted by one
// load's width to put them in different banks. Operands that share a name share these choices.
static const char *spread_over_banks(const Contraction *c, const Candidate *candidate,
                                     Operand *operand) {
  const OperandList *all = &candidate->contract.operands;
  int chunk = candidate->contract.vector;
  for (int i = 0; i < all->count && operand->name; i++)
    if (all->items[i].name == operand->name && is_transposed(&all->items[i])) operand->pad = chunk;
  if (!operand->name) return NULL;
  if (knobs_get(c->pinned, KNOB_SWIZZLE, operand->name, 0)) {
    int width = axis_numbers_points(&candidate->tiling, &operand->across);
    int period = width % chunk ? 1 : (int)int_gcd(width / chunk, int_max(1, WARP_SIZE / chunk));
    if (period == 1)
      return text_format(c->plan->arena,
                         "swizzle(%s) needs an even number of runs of %d in a line, which has %d "
                         "elements",
                         operand->name, chunk, width);
    operand->swizzle = (Swizzle){chunk, is_transposed(operand) ? operand->run : 1, period};
    operand->pad = 0;
  }
  operand->pad = knobs_get(c->pinned, KNOB_PAD, operand->name, operand->pad);
  return NULL;
}

// Threads that share the reduced index meet in shared memory at the end.
static int64_t meeting_bytes(const Contraction *c, const Candidate *candidate) {
  const TiledAxis *step = &candidate->tiling.items[candidate->contract.step_axis];
  if (step->thread == step->block) return 0;
  return candidate->contract.threads * simt_thread_points(candidate, NULL) *
         type_bytes(c->reduction->type);
}

static const char *stage_operands(const Contraction *c, Candidate *candidate) {
  ContractPlan *contract = &candidate->contract;
  for (int i = 0; i < contract->operands.count; i++)
    if (is_staged(c, &contract->operands.items[i]))
      lay_out_tile(c, candidate, &contract->operands.items[i]);
  int64_t bytes = 0;
  for (int i = 0; i < contract->operands.count; i++) {
    Operand *operand = &contract->operands.items[i];
    if (operand->staging == STAGING_NONE) continue;
    const char *refusal = spread_over_banks(c, candidate, operand);
    if (refusal) return refusal;
    bytes += operand_tile_bytes(candidate, operand);
  }
  bool has_room = bytes > 0 && 2 * bytes <= c->plan->target.shared_per_block;
  contract->stages = knobs_get(c->pinned, KNOB_STAGES, NULL, has_room ? 2 : 1);
  if (!bytes && contract->stages > 1)
    return text_format(c->plan->arena, "stages(%d) needs an array in shared memory",
                       contract->stages);
  candidate->shared_bytes =
      bytes * contract->stages + meeting_bytes(c, candidate) + candidate_fold_bytes(c, candidate);
  return plan_check_block(c->plan, contract->threads, candidate->shared_bytes);
}

// A run that keeps within the fastest of some merged indices needs one division, and not one for
// each point. That shows only after a short reduction.
static void align_accesses(const Contraction *c, const Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  for (int i = 0; i < candidate->tiling.count; i++) {
    const Dimension *dimension = &contract->dimensions.items[i];
    int run = candidate->tiling.items[i].run;
    candidate_align_epilogue(c, candidate, i, run);
    if (dimension->parts.count > 1 &&
        contraction_points(c, ROLE_REDUCED) <= MEASURED.simt.short_reduction)
      class_require_multiple(&c->plan->class, dimension_fastest(dimension)->extent, run);
    for (int j = 0; j < contract->operands.count; j++)
      if (contract->operands.items[j].staging == STAGING_NONE)
        dimension_align(c, dimension, contract->operands.items[j].term, run);
  }
}

// ---- Candidates ----

static const char *fit_shape(const Contraction *c, Candidate *candidate, Shape shape, int depth) {
  ContractPlan *contract = &candidate->contract;
  candidate_share_block(c, candidate, ROLE_COLUMN, shape.columns);
  candidate_share_block(c, candidate, ROLE_ROW, shape.rows);
  candidate_share_block(c, candidate, ROLE_BATCH, 1);
  share_threads(c, candidate, ROLE_COLUMN, shape.thread_columns);
  share_threads(c, candidate, ROLE_ROW, shape.thread_rows);
  share_threads(c, candidate, ROLE_BATCH, 1);
  if (!c->axes[ROLE_ROW].count) hold_components(c, candidate);
  const char *refusal = candidate_set_depth(c, candidate, depth);
  if (!refusal) refusal = share_step(c, candidate);
  if (refusal) return refusal;
  arrange_warps(c, candidate, (int)simt_thread_points(candidate, NULL));
  refusal = check_size(c, candidate);
  if (refusal) return refusal;

  candidate->layout = layout_from_tiling(c->plan->arena, &candidate->tiling);
  contract->threads = layout_threads(&candidate->layout);
  contract->vector = choose_vector(c, candidate);
  choose_runs(c, candidate);
  candidate->layout = layout_from_tiling(c->plan->arena, &candidate->tiling);
  contract->is_unrolled =
      simt_slice_cost(c, candidate) * candidate->tiling.items[contract->step_axis].thread <=
      MOST_UNROLLED;
  return stage_operands(c, candidate);
}

// An operand that is contiguous along no axis of its tile would take a sector for each element.
static void pack_scattered_operands(Contraction *c) {
  const Axis *step = contraction_best_step(c);
  c->operands.items =
      arena_copy(c->plan->arena, c->operands.items, (size_t)c->operands.count, sizeof(Operand));
  for (int i = 0; i < c->operands.count && !c->end && !c->task->is_literal; i++) {
    Operand *operand = &c->operands.items[i];
    const Term *term = operand->term;
    bool is_scattered = operand->name && operand->side != ROLE_BATCH &&
                        term_uses(term, step->symbol) &&
                        read_distance(term_main_read(term), step->symbol) != 0 &&
                        !operand_contiguous_index(c, operand, operand->side);
    if (!is_scattered || !is_staged(c, operand) ||
        class_at_most(&c->plan->class, step->extent, 7) || !term_is_safe(term) ||
        !operand_is_worth_packing(c, operand) || !operand_can_pack(c, operand, step->symbol))
      continue;
    operand_pack(c, operand, step->symbol, false);
    c->body = term_replace(c->body, term, operand->term);
  }
}

// The steps of `depth` points, or the longest shorter ones that can be unrolled.
static const char *fit_steps(const Contraction *c, const Candidate *base, Shape shape, int depth,
                             Candidate *candidate) {
  for (;; depth /= 2) {
    *candidate = candidate_copy(c, base);
    const char *refusal = fit_shape(c, candidate, shape, stages_nothing(c) ? 1 : depth);
    if (refusal) return refusal;
    if (candidate->contract.is_unrolled || depth <= LEAST_DEPTH) break;
  }
  candidate_predict(c, candidate, simt_pace(c, candidate));
  return NULL;
}

// Whether the last step runs past the index's end by a sixteenth of its points, and need not.
static bool overshoots(const Contraction *c, const Candidate *candidate) {
  const TiledAxis *step = &candidate->tiling.items[candidate->contract.step_axis];
  int64_t points = contraction_extent(c, step->extent, ROLE_REDUCED);
  return step->block > LEAST_DEPTH &&
         16 * (int_round_up(points, step->block) - int_round_up(points, LEAST_DEPTH)) > points;
}

// Lists a tile with the usual step, and with shorter ones while those overshoot the index.
static const char *consider(const Contraction *c, const Candidate *base, Shape shape, int depth,
                            Candidate *candidate, CandidateList *list) {
  const char *refusal = fit_steps(c, base, shape, depth, candidate);
  if (refusal) return refusal;
  candidates_insert(c->plan->arena, list, candidate);
  if (depth > LEAST_DEPTH && overshoots(c, candidate))
    consider(c, base, shape, depth / 2, candidate, list);
  return NULL;
}

const char *simt_candidates(Contraction *c, CandidateList *list) {
  int vector = knobs_get(c->pinned, KNOB_VECTOR, NULL, 1);
  if (!int_is_power_of_two(vector))
    return text_format(c->plan->arena, "vector(%d) is not a power of two", vector);
  pack_scattered_operands(c);
  Candidate base = candidate_create(c, UNIT_SIMT, contraction_step_index(c, USUAL_DEPTH));
  const char *reason = NULL;
  bool has_rows = c->axes[ROLE_ROW].count > 0;
  const Shape *shapes = has_rows ? SHAPES : PAIR_SHAPES, *best = NULL;
  int depth = USUAL_DEPTH / type_words(c->body->type);
  for (int i = 0; i < (has_rows ? COUNT_OF(SHAPES) : COUNT_OF(PAIR_SHAPES)); i++) {
    double least = best ? list->items[0].seconds : INFINITY;
    Candidate candidate;
    const char *refusal = consider(c, &base, shapes[i], depth, &candidate, list);
    if (refusal && (!reason || candidate.shared_bytes)) reason = refusal;
    if (!refusal && list->items[0].seconds < least) best = &shapes[i];
  }
  if (!best) return reason;
  // A longer step keeps more of a thin product's operands on their way.
  Candidate longer;
  if (!fit_steps(c, &base, *best, 2 * depth, &longer)) {
    longer.seconds *= 1 + MEASURED.simt.long_step_margin;
    candidates_insert(c->plan->arena, list, &longer);
  }
  align_accesses(c, &list->items[0]);
  simt_spend_registers(c, &list->items[0]);
  return NULL;
}
