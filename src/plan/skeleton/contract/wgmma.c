// Plans a product for Hopper's wgmma, which four warps issue together on tiles in shared memory.
//
// One thread copies the operands with the tensor memory accelerator, so they must be plain reads
// of aligned arrays. An operand that is not gets packed first, or the product is left to mma.sync.
#include "plan/skeleton/contract/contraction.h"

#include "base/integer.h"
#include "plan/choose/cost.h"

// With what each reached of an H100's peak on large products. The rows are the tall side.
typedef struct {
  WarpShape shape;
  double efficiency;
} RatedShape;

static const RatedShape SHAPES[] = {
    {{128, 256, 16, 256}, 0.80}, {{256, 128, 32, 128}, 0.78}, {{128, 192, 16, 192}, 0.77},
    {{192, 192, 16, 192}, 0.78}, {{192, 128, 16, 128}, 0.74}, {{128, 128, 16, 128}, 0.70},
    {{128, 128, 32, 128}, 0.64}, {{256, 64, 32, 64}, 0.55},   {{128, 64, 16, 64}, 0.50},
    {{64, 256, 16, 256}, 0.62},  {{64, 192, 16, 192}, 0.58},  {{64, 128, 16, 128}, 0.55},
    {{64, 64, 16, 64}, 0.40},
};

// Emulation multiplies each tile up to six times, so small tiles lose less.
static const RatedShape EMULATING_SHAPES[] = {
    {{128, 128, 16, 128}, 0.85}, {{256, 64, 32, 64}, 0.68}, {{128, 64, 16, 64}, 0.62},
    {{64, 128, 16, 128}, 0.62},  {{64, 64, 16, 64}, 0.50},
};

enum {
  SLICE_BYTES = 32,
  MOST_STAGES = 8,
  MOST_ACCUMULATORS = 128,
  MOST_PROMOTED_ACCUMULATORS = 204, // with the band that is being multiplied, and the scales
  MOST_CONSUMERS = 3,
};

// ---- Operands ----

// The elements in the longest line of a tile.
static int panel_width(Type type) { return PANEL_BYTES / type_bytes(type); }

// The side's contiguous index, if the operand's lines can run along it in whole panels.
static const Symbol *transposed_index(const Contraction *c, const Operand *operand, Type type) {
  const AxisList *side = &c->axes[operand->side];
  const Symbol *index = operand_contiguous_index(c, operand, operand->side);
  if (!index || !(operand->is_held || tensor_cores_transpose(type, UNIT_WGMMA))) return NULL;
  bool is_whole =
      side->count == 1 ||
      class_require_multiple(&c->plan->class, axes_find(side, index)->extent, panel_width(type));
  return is_whole ? index : NULL;
}

static const char *check_operand(const Contraction *c, const Operand *operand, const Axis *step) {
  AxisList tiled = c->axes[operand->side];
  LIST_DETACH(&tiled);
  LIST_PUSH(c->plan->arena, &tiled, *step);
  if (operand->read && read_distance(operand->read, step->symbol) != 0 &&
      !transposed_index(c, operand, operand->type))
    return text_format(c->plan->arena, "%s is not contiguous along %s",
                       operand->name ? operand->name : "an operand", step->symbol->name);
  return operand_window_obstacle(c->plan, operand, &tiled);
}

// Emulation is chosen by a price that counts its copies.
static bool may_pack(const Contraction *c, const Operand *operand) {
  if (knobs_has(c->pinned, KNOB_UNIT)) return true;
  return operands_are_emulated(&c->operands) ? !operand_would_swell(c, operand)
                                             : operand_is_worth_packing(c, operand);
}

static const char *prepare_operand(Contraction *c, Operand *operand, const Axis *step) {
  bool splits = operand->pieces > 1 && !operand->is_held;
  const char *refusal =
      splits ? "an operand cannot be copied into pieces" : check_operand(c, operand, step);
  if (!refusal) return NULL;
  const Symbol *index = transposed_index(c, operand, splits ? TYPE_BF16 : operand->type);
  if (!index || term_has_window(operand->term)) index = step->symbol;
  if (!may_pack(c, operand) || !operand_can_pack(c, operand, index)) return refusal;
  const Term *read = operand->read;
  bool is_masked = read && !window_matches_guard(read, operand->guard);
  operand_pack(c, operand, index, splits);
  return operand->guard && is_masked ? refusal : check_operand(c, operand, step);
}

// A step covers a panel's line, or less of a short index. If a window cannot end where the index
// does, steps must.
static int choose_depth(const Contraction *c, const Axis *step, bool *must_divide) {
  int least = SLICE_BYTES / type_bytes(c->format);
  // Under emulation it is long enough for one warpgroup's products to hide the other's splitting.
  bool has_many_products = operands_piece_pairs(&c->operands).count > MOST_PIECES;
  int depth = panel_width(has_many_products ? TYPE_F32 : c->format);
  if (c->scaled_step) depth = (int)int_min(depth, c->longest_step);
  int64_t points = contraction_extent(c, step->extent, ROLE_REDUCED);
  while (depth > least && int_round_up(points, depth) > points + points / 3) depth /= 2;
  *must_divide = !window_can_clip(c->operands.items[0].read, step->symbol) ||
                 !window_can_clip(c->operands.items[1].read, step->symbol);
  if (!*must_divide) return depth;
  return (int)int_max(class_require_alignment(&c->plan->class, step->extent, depth), least);
}

static const char *stage_operand(const Contraction *c, const Candidate *candidate,
                                 Operand *operand) {
  const Tiling *tiling = &candidate->tiling;
  const TiledAxis *step = &tiling->items[candidate->contract.step_axis];
  bool is_k_major = read_distance(operand->read, step->symbol) == 0;
  tensor_cores_orient(c, candidate, operand, is_k_major);
  operand->staging = STAGING_TMA;
  bool is_plain = operand->name && !knobs_get(c->pinned, KNOB_SWIZZLE, operand->name, 0) &&
                  (knobs_has(c->pinned, KNOB_SWIZZLE) ||
                   knobs_get(c->pinned, KNOB_PAD, operand->name, -1) == 0);
  if (is_plain || (operand->name && knobs_get(c->pinned, KNOB_PAD, operand->name, 0)))
    return "unit(wgmma) swizzles both its tiles and cannot pad them";

  AxisNumbers axes = {0};
  int width = panel_width(operand->type);
  int box[MAX_TENSOR_MAP_RANK] = {is_k_major ? (int)int_min(step->block, width) : width};
  LIST_PUSH(c->plan->arena, &axes, operand->across.items[0]);
  for (int i = 0; i < operand->down.count; i++) {
    box[axes.count] = tiling->items[operand->down.items[i]].block;
    LIST_PUSH(c->plan->arena, &axes, operand->down.items[i]);
  }
  const TiledAxis *first = &tiling->items[axes.items[0]];
  if (!is_k_major && (first->block % width || read_distance(operand->read, first->symbol)))
    return text_format(c->plan->arena,
                       "unit(wgmma) needs a multiple of %d points along the rows of %s", width,
                       operand->read->read.tensor->name);
  Window *window = window_create(c->plan, &candidate->tiling, operand->read, &axes, box, false);
  if (!window) return "a strided tile would span more than 256 elements";
  // wgmma itself would truncate.
  window->map.rounds_to_tf32 = c->format == TYPE_F32;
  operand->window = window;
  return NULL;
}

static bool has_short_box(const Contraction *c, const Operand *operand, const Symbol *step) {
  return c->axes[operand->side].count == 1 && read_distance(operand->read, step) == 0;
}

// The accelerator fills a line with zeros more slowly than it loads one. So the box of a thin
// operand stops short, and the rest of its tile holds anything. That might be taken for overflow.
static void shorten_box(const Contraction *c, const Candidate *candidate, Operand *operand) {
  enum { CORE_LINES = 8 };
  if (contract_recomputes(&candidate->contract) ||
      !has_short_box(c, operand, candidate->tiling.items[candidate->contract.step_axis].symbol))
    return;
  const TiledAxis *side = &candidate->tiling.items[operand->down.items[0]];
  int64_t lines = int_round_up(contraction_points(c, operand->side), CORE_LINES);
  if (2 * lines > side->block ||
      !class_require_within(&c->plan->class, side->extent, INT64_MIN, lines))
    return;
  Window *window = arena_copy(c->plan->arena, operand->window, 1, sizeof *window);
  window->map.box[1] = (int)lines * window->map.steps[1];
  operand->window = window;
}

// ---- Candidates ----

static int consumers_of(const Candidate *candidate) {
  Role tall = contract_tall_side(&candidate->contract);
  return candidate_block(candidate, tall) / (4 * contract_warp_points(&candidate->contract, tall));
}

static int accumulators_of(const ContractPlan *contract) {
  int band = contract_warp_points(contract, other_side(contract_tall_side(contract))) / 2;
  return contract->warp_rows * contract->warp_columns / WARP_SIZE +
         (contract->step_scale ? band : 0) + contract_scale_registers(contract);
}

static int most_accumulators(const Contraction *c, const Candidate *candidate) {
  if (consumers_of(candidate) == MOST_CONSUMERS) return MOST_ACCUMULATORS * 3 / 4;
  return c->step_scale && !operands_are_emulated(&c->operands) ? MOST_PROMOTED_ACCUMULATORS
                                                               : MOST_ACCUMULATORS;
}

static const char *check_sides(const Contraction *c, const Candidate *candidate) {
  static const char *const NAMES[] = {[ROLE_ROW] = "rows", [ROLE_COLUMN] = "columns"};
  Arena *arena = c->plan->arena;
  const ContractPlan *contract = &candidate->contract;
  Role tall = contract_tall_side(contract), wide = other_side(tall);
  int height = candidate_block(candidate, tall), width = candidate_block(candidate, wide);
  int warp = contract_warp_points(contract, tall);
  if (width % GROUP_ROWS || width > 256)
    return text_format(arena, "unit(wgmma) takes 64, 128, 192 or 256 %s, and not %d", NAMES[wide],
                       width);
  if (contract_warp_points(contract, wide) != width)
    return text_format(arena, "a warp of unit(wgmma) covers all %d %s of its block", width,
                       NAMES[wide]);
  if (height > 256 || height % (4 * warp) || consumers_of(candidate) > MOST_CONSUMERS)
    return text_format(
        arena, "unit(wgmma) takes up to 256 %s in 4, 8 or 12 warps, and not %d in warps of %d",
        NAMES[tall], height, warp);
  return NULL;
}

static const char *check_shape(const Contraction *c, const Candidate *candidate, bool must_divide) {
  Arena *arena = c->plan->arena;
  const ContractPlan *contract = &candidate->contract;
  const TiledAxis *step = &candidate->tiling.items[contract->step_axis];
  int line = step->block * type_bytes(contract->format);
  const char *refusal = check_sides(c, candidate);
  if (refusal) return refusal;
  if (accumulators_of(contract) > most_accumulators(c, candidate))
    return text_format(arena, "a thread's results would take %d registers; the most is %d",
                       accumulators_of(contract), most_accumulators(c, candidate));
  if (line > PANEL_BYTES || !int_is_power_of_two(line))
    return text_format(arena, "unit(wgmma) takes steps of 32, 64 or 128 bytes, and not %d", line);
  if (must_divide && poly_alignment(step->extent, step->block) < step->block)
    return text_format(arena, "steps of %d may not divide %s", step->block, step->symbol->name);
  return NULL;
}

// A thread's two lines of a fragment are 8 apart. An operand that it holds may come from any two,
// and neighbours can be read and stored together.
static void lay_out(const Contraction *c, Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  Role tall = contract_tall_side(contract), wide = other_side(tall);
  int height = contract_warp_points(contract, tall), width = contract_warp_points(contract, wide);
  bool holds = contract->operands.items[tall == ROLE_COLUMN].is_held;
  tensor_cores_add_digit(c, candidate, false, wide, 4, 2);
  tensor_cores_add_digit(c, candidate, false, tall, 8, holds ? 2 : 1);
  tensor_cores_add_digit(c, candidate, false, tall, 4, 16);
  tensor_cores_add_digit(c, candidate, false, tall, consumers_of(candidate), 4 * height);
  tensor_cores_add_digit(c, candidate, true, wide, 2, 1);
  tensor_cores_add_digit(c, candidate, true, tall, 2, holds ? 1 : 8);
  tensor_cores_add_digit(c, candidate, true, wide, 8, 8);
  tensor_cores_add_digit(c, candidate, true, wide, width / 64, 64);
  tensor_cores_add_digit(c, candidate, true, tall, height / 16, GROUP_ROWS);
  candidate->contract.threads = (consumers_of(candidate) + 1) * WARPGROUP_THREADS;
}

// A block with one consumer shares its multiprocessor with another, which keeps the tensor cores
// busy during its epilogue.
static const char *choose_stages(const Contraction *c, Candidate *candidate) {
  const Target *target = &c->plan->target;
  ContractPlan *contract = &candidate->contract;
  int consumers = consumers_of(candidate);
  int64_t stage = 0;
  for (int i = 0; i < 2; i++)
    stage += operand_tiles(&contract->operands.items[i]) *
             operand_tile_bytes(candidate, &contract->operands.items[i]);
  int64_t boxes = result_boxes_bytes(4 * consumers);
  int64_t fixed = (contract->result_windows.count ? boxes : 0) + 16 * MOST_STAGES;
  fixed += candidate_exchange_bytes(candidate);
  if (contract_tall_side(contract) == ROLE_COLUMN) fixed += candidate_fold_bytes(c, candidate);
  int64_t half = target->shared_per_sm / 2 - target->shared_reserved - fixed;
  // ptxas needs each instruction to fit the registers that a thread starts with.
  bool can_pair = consumers == 1 && contract->warp_columns < 256 &&
                  accumulators_of(contract) <= MOST_ACCUMULATORS;
  int64_t room = can_pair && half >= 3 * stage ? half : target->shared_per_block - fixed;
  contract->stages =
      knobs_get(c->pinned, KNOB_STAGES, NULL, (int)int_clamp(room / stage, 2, MOST_STAGES));
  candidate->shared_bytes = stage * contract->stages + fixed;
  contract->min_blocks = can_pair && stage * contract->stages <= half ? 2 : 1;
  contract->resident_blocks = contract->min_blocks * target->multiprocessors;

  int at_entry = target->registers_per_sm / contract->min_blocks / contract->threads / 8 * 8;
  if (accumulators_of(contract) > at_entry / 2)
    contract->consumer_registers =
        wgmma_consumer_registers(target, contract->min_blocks, consumers, PRODUCER_REGISTERS);
  if (contract->stages < 2) return "unit(wgmma) needs at least 2 stages";
  return plan_check_block(c->plan, contract->threads, candidate->shared_bytes);
}

// Two consumers that end a tile together leave the tensor cores idle through both epilogues. The
// ring has room for one to get this far ahead. On an H100 that gains up to 4%, but loses as much
// where threads store their own results, or where trailers fill the ring.
static int choose_lead(const Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  bool staggers = consumers_of(candidate) == 2 && !contract->step_scale &&
                  contract->result_windows.count && !contract->trailers.count &&
                  accumulators_of(contract) >= MEASURED.contract.leading_results;
  return staggers ? contract->stages - 1 : 0;
}

static const char *fit_shape(const Contraction *c, Candidate *candidate, WarpShape shape,
                             const Axis *step) {
  ContractPlan *contract = &candidate->contract;
  bool must_divide;
  const char *refusal =
      tensor_cores_shape(c, candidate, shape, choose_depth(c, step, &must_divide));
  if (!refusal && candidate->tiling.items[contract->step_axis].symbol != step->symbol)
    refusal = text_format(c->plan->arena, "unit(wgmma) steps along %s", step->symbol->name);
  if (!refusal) refusal = check_shape(c, candidate, must_divide);
  if (refusal) return refusal;
  lay_out(c, candidate);
  for (int i = 0; i < 2 && !refusal; i++)
    refusal = stage_operand(c, candidate, &contract->operands.items[i]);
  if (refusal) return refusal;
  candidate_plan_boxes(c, candidate);
  candidate_plan_exchange(c, candidate);
  refusal = choose_stages(c, candidate);
  if (refusal && candidate_drop_exchange(c, candidate)) refusal = choose_stages(c, candidate);
  contract->lead = choose_lead(candidate);
  return refusal;
}

static const char *check_product(const Contraction *c, const Axis *step) {
  if (c->reduction->type == TYPE_F64) return "unit(wgmma) does not multiply f64";
  if (knobs_has(c->pinned, KNOB_UNIT)) return NULL;
  if (contraction_points(c, ROLE_ROW) < GROUP_ROWS &&
      contraction_points(c, ROLE_COLUMN) < GROUP_ROWS)
    return "its matrices are smaller than one wgmma";
  // Boxes that are mostly empty hold narrow tiles back, so a thin product needs many wide ones, or
  // else a box that can be shortened.
  int64_t columns = contraction_points(c, ROLE_COLUMN);
  if (contraction_is_thin(c) &&
      columns < (int64_t)MEASURED.contract.thin_columns * c->plan->target.multiprocessors &&
      !operands_are_emulated(&c->operands) &&
      !has_short_box(c, &c->operands.items[0], step->symbol))
    return "it has too few rows to fill one wgmma";
  if (c->axes[ROLE_REDUCED].count > 1 && class_at_most(&c->plan->class, step->extent, 15))
    return "its reduced indices are each shorter than one wgmma";
  return NULL;
}

// Threads split one operand as they take it into registers. The other's pieces are copied first.
static const char *hold_operand(Contraction *c) {
  Operand *held = &c->operands.items[c->emulation.held == ROLE_COLUMN];
  Operand *other = &c->operands.items[c->emulation.held == ROLE_ROW];
  if (held->pieces == 1) return "the operand that its warps share out needs no splitting";
  held->is_held = true;
  if (other->pieces > 1) return NULL;
  other->type = TYPE_BF16;
  operand_find_read(other);
  return NULL;
}

static const char *prepare(Contraction *c, const Axis **step) {
  const char *refusal = tensor_cores_accept(c, UNIT_WGMMA);
  if (!refusal) refusal = wgmma_target_obstacle(&c->plan->target);
  if (refusal) return refusal;
  *step = c->scaled_step ? c->scaled_step : contraction_best_step(c);
  refusal = check_product(c, *step);
  if (!refusal && operands_are_emulated(&c->operands)) refusal = hold_operand(c);
  for (int i = 0; i < 2 && !refusal; i++)
    refusal = prepare_operand(c, &c->operands.items[i], *step);
  return refusal;
}

const char *wgmma_candidates(Contraction *c, CandidateList *list) {
  const Axis *step = NULL;
  const char *reason = prepare(c, &step);
  if (reason) return reason;
  Candidate base = candidate_create(c, UNIT_WGMMA, step->symbol);
  base.contract.slice = SLICE_BYTES / type_bytes(c->format);
  bool emulates = operands_are_emulated(&c->operands);
  for (int i = 0; i < (emulates ? COUNT_OF(EMULATING_SHAPES) : COUNT_OF(SHAPES)); i++) {
    RatedShape rated = emulates ? EMULATING_SHAPES[i] : SHAPES[i];
    WarpShape shape = rated.shape;
    if (contract_tall_side(&base.contract) == ROLE_COLUMN)
      shape = (WarpShape){shape.columns, shape.rows, shape.warp_columns, shape.warp_rows};
    Candidate candidate = candidate_copy(c, &base);
    const char *refusal = fit_shape(c, &candidate, shape, step);
    if (refusal && (!reason || candidate.shared_bytes)) reason = refusal;
    if (refusal) continue;
    candidate_predict(c, &candidate, tensor_cores_pace(c, &candidate, rated.efficiency));
    candidates_insert(c->plan->arena, list, &candidate);
  }
  if (!list->count) return reason;
  Candidate *best = &list->items[0];
  best->contract.is_one_band = contraction_points(c, ROLE_ROW) <= BAND_POINTS;
  for (int i = 0; i < 2; i++) shorten_box(c, best, &best->contract.operands.items[i]);
  candidate_align_epilogue(c, best, candidate_axes(c, &base, ROLE_COLUMN).items[0], 2);
  return NULL;
}
