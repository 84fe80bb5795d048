// Plans a product for mma.sync, the tensor-core instruction that each warp issues for itself.
// A few shapes of tile are bent to the pins and costed.
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

#include "base/integer.h"
#include "plan/analysis/fields.h"
#include "plan/choose/cost.h"

static const WarpShape SHAPES[] = {
    {128, 128, 64, 64}, {128, 256, 64, 64}, {256, 128, 64, 64}, {128, 128, 32, 64},
    {128, 128, 64, 32}, {64, 128, 64, 32},  {32, 64, 32, 16},   {128, 64, 64, 32},
    {64, 128, 32, 64},  {64, 64, 32, 32},   {32, 128, 32, 32},  {128, 32, 32, 32},
    {16, 128, 16, 32},  {128, 16, 32, 16},  {32, 64, 16, 32},   {16, 64, 16, 16},
    {32, 32, 16, 16},   {16, 32, 16, 16},   {16, 16, 16, 16},
};

enum {
  SLICE_BYTES = 32,
  LEAST_SLICE = 8,
  STEP_BYTES = 128,
  MOST_STAGES = 4,
  MOST_ACCUMULATOR_WORDS = 128
};

static double share_of_peak(const Contraction *c) {
  return cost_of_mma_share(&c->plan->target, c->reduction->type == TYPE_F64);
}

// Each warp splits its own fragments, which on an H100 takes nearly as long as multiplying them.
static bool emulates_too_slowly(const Contraction *c) {
  const Target *target = &c->plan->target;
  return operands_are_emulated(&c->operands) && c->plan->fp32 == FP32_AUTO &&
         share_of_peak(c) * target->tensor_16_flops <
             2 * target->f32_flops * operands_piece_pairs(&c->operands).count;
}

static const char *check_target(const Contraction *c, Type type) {
  const Target *target = &c->plan->target;
  Arena *arena = c->plan->arena;
  if (type == TYPE_F16 || (type == TYPE_BF16 && target->is_portable)) return NULL;
  if (target->is_portable || target->sm < 80)
    return text_format(arena, "tensor cores for %s need --arch sm_80 or later", type_name(type));
  bool is_wanted = knobs_has(c->pinned, KNOB_UNIT);
  if (!is_wanted && emulates_too_slowly(c)) return "mma.sync is too slow to emulate f32";
  if (type == TYPE_F64 && !is_wanted && 4 * target->f64_flops < target->f32_flops)
    return text_format(arena, "sm_%d has no fast f64 tensor cores", target->sm);
  return NULL;
}

// ---- Candidates ----

// The instruction takes 16 lines of the tall side, and 8 of the other.
static void lay_out(const Contraction *c, Candidate *candidate) {
  Role tall = contract_tall_side(&candidate->contract), wide = other_side(tall);
  int height = contract_warp_points(&candidate->contract, tall);
  int width = contract_warp_points(&candidate->contract, wide);
  tensor_cores_add_digit(c, candidate, false, wide, 4, 2);
  tensor_cores_add_digit(c, candidate, false, tall, 8, 1);
  for (Role side = ROLE_COLUMN; side <= ROLE_ROW; side++) {
    int points = contract_warp_points(&candidate->contract, side);
    tensor_cores_add_digit(c, candidate, false, side, candidate_block(candidate, side) / points,
                           points);
  }
  tensor_cores_add_digit(c, candidate, true, wide, 2, 1);
  tensor_cores_add_digit(c, candidate, true, tall, 2, 8);
  tensor_cores_add_digit(c, candidate, true, wide, width / 8, 8);
  tensor_cores_add_digit(c, candidate, true, tall, height / 16, 16);
  candidate->contract.threads = layout_threads(&candidate->layout);
}

static int accumulator_words(const Contraction *c, const Candidate *candidate) {
  return candidate->contract.warp_rows * candidate->contract.warp_columns / WARP_SIZE *
         (c->reduction->type == TYPE_F64 ? 2 : 1);
}

// The points of an operand that each thread takes through its registers in a step.
static int handled_points(const Candidate *candidate, const Operand *operand) {
  const ContractPlan *contract = &candidate->contract;
  if (operand->staging == STAGING_ASYNC && !operand->is_raw) return 0;
  if (operand->staging == STAGING_REGISTERS)
    return axis_numbers_points(&candidate->tiling, &operand->copy_order) / contract->threads;
  return contract_warp_points(contract, operand->side) * candidate_block(candidate, ROLE_REDUCED) /
         WARP_SIZE;
}

// Registers that hold them as they were loaded.
static int staged_words(const Candidate *candidate) {
  int words = 0;
  for (int i = 0; i < candidate->contract.operands.count; i++) {
    const Operand *operand = &candidate->contract.operands.items[i];
    bool is_paired = operand->run > 1 && !operand->is_gathered;
    words += handled_points(candidate, operand) / operand->packing / (is_paired ? 2 : 1);
  }
  return words;
}

static int needed_registers(const Contraction *c, const Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  int fragments = 2 * (contract->warp_rows + contract->warp_columns) / 4;
  if (operands_are_emulated(&contract->operands))
    fragments += fragments / 2 + contract->warp_columns / 2;
  if (contract->step_scale)
    fragments += contract->warp_columns / 2 + contract_scale_registers(contract);
  return accumulator_words(c, candidate) + fragments + staged_words(candidate) + 40;
}

static int64_t step_bytes(const Candidate *candidate) {
  const Operand *operands = candidate->contract.operands.items;
  return operand_tile_bytes(candidate, &operands[0]) + operand_tile_bytes(candidate, &operands[1]);
}

// Only cp.async runs more than a step ahead, and a stage beyond what hides its latency takes L1.
static int useful_stages(const Candidate *candidate) {
  const Operand *operands = candidate->contract.operands.items;
  int64_t bytes = step_bytes(candidate);
  if (!bytes || contract_gathers(&candidate->contract)) return 1;
  if (operands[0].staging != STAGING_ASYNC || operands[1].staging != STAGING_ASYNC) return 2;
  return (int)int_clamp(1 + MEASURED.contract.bytes_ahead / bytes, MOST_STAGES - 1, MOST_STAGES);
}

// As many stages as leave room for the blocks that the registers allow, or at least two of them.
static const char *choose_stages(const Contraction *c, Candidate *candidate) {
  const Target *target = &c->plan->target;
  ContractPlan *contract = &candidate->contract;
  int64_t bytes = step_bytes(candidate);
  int registers = (int)int_min(needed_registers(c, candidate), target->registers_per_thread);
  int wanted =
      (int)int_clamp(target_occupancy(target, contract->threads, registers, 0).blocks, 1, 2);
  int64_t room =
      int_min(target->shared_per_sm / wanted - target->shared_reserved, target->shared_per_block);
  room -= candidate_exchange_bytes(candidate);
  int stages = (int)int_min(int_max(room / int_max(bytes, 1), 2), useful_stages(candidate));
  contract->stages = knobs_get(c->pinned, KNOB_STAGES, NULL, stages);
  candidate->shared_bytes = bytes * contract->stages + candidate_fold_bytes(c, candidate);
  candidate->shared_bytes += candidate_exchange_bytes(candidate);
  const char *refusal = plan_check_block(c->plan, contract->threads, candidate->shared_bytes);
  if (refusal) return refusal;
  contract->min_blocks =
      target_occupancy(target, contract->threads, registers, (int)candidate->shared_bytes).blocks;
  if (contract->min_blocks) return NULL;
  return text_format(c->plan->arena, "%d threads cannot have %d registers each", contract->threads,
                     registers);
}

static const char *fit_shape(const Contraction *c, Candidate *candidate, WarpShape shape,
                             int depth) {
  const char *refusal = tensor_cores_shape(c, candidate, shape, depth);
  if (refusal) return refusal;
  if (accumulator_words(c, candidate) > MOST_ACCUMULATOR_WORDS)
    return text_format(c->plan->arena, "a thread's results would take %d registers; the most is %d",
                       accumulator_words(c, candidate), MOST_ACCUMULATOR_WORDS);
  mma_route_operands(c, candidate);
  lay_out(c, candidate);
  candidate_plan_exchange(c, candidate);
  for (int i = 0; i < 2 && !refusal; i++) refusal = mma_stage_operand(c, candidate, i);
  if (refusal) return refusal;
  refusal = choose_stages(c, candidate);
  return refusal && candidate_drop_exchange(c, candidate) ? choose_stages(c, candidate) : refusal;
}

// What a block moves through shared memory for each point of the reduction. Copies into it count
// for a quarter more, and a quarter of a step is read with a two-way bank conflict.
static double shared_traffic(const Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  double points = 0;
  for (int i = 0; i < 2; i++) {
    const Operand *operand = &contract->operands.items[i];
    if (operand_skips_tile(operand)) continue;
    double warp = contract_warp_points(contract, operand->side);
    points +=
        warp * contract->threads / WARP_SIZE + 1.25 * candidate_block(candidate, operand->side);
  }
  return points * type_bytes(contract->operands.items[0].type);
}

// For each point, roughly. Quantised weights are widened in pairs.
static double prologue_instructions(const Operand *operand) {
  return term_as_narrow_field(operand->term, operand->type).read ? 2.5 : 5;
}

// What a block's threads spend for each point of the reduction, on splitting and on promoting.
static double side_instructions(const Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  double period = contract_takes_quarters(contract) ? candidate_block(candidate, ROLE_REDUCED)
                                                    : contract->slice;
  double count = contract->step_scale ? contract->warp_rows * contract->warp_columns / period : 0;
  for (int i = 0; i < 2 && operands_are_emulated(&contract->operands); i++) {
    const Operand *operand = &contract->operands.items[i];
    count += 2.5 * operand->pieces * contract_warp_points(contract, operand->side);
  }
  return count * contract->threads / WARP_SIZE;
}

// On an H100, mma.sync has under two thirds of wgmma's rate, and shared memory moves a byte for
// each f32 lane in a cycle. The two overlap only in part.
static Pace find_pace(const Contraction *c, const Candidate *candidate) {
  const Target *target = &c->plan->target;
  const ContractPlan *contract = &candidate->contract;
  int depth = candidate_block(candidate, ROLE_REDUCED);
  double lane_seconds = 2 / target->f32_flops * target->multiprocessors;
  Pace pace = tensor_cores_pace(c, candidate, share_of_peak(c));
  double sharing = shared_traffic(candidate) * lane_seconds / (target->sm == 80 ? 2 : 1);
  pace.seconds_per_point = hypot(pace.seconds_per_point, sharing);
  pace.seconds_per_point += side_instructions(candidate) * lane_seconds;
  if (contract->stages < 3) pace.seconds_per_point /= 0.9;
  if (depth * type_bytes(contract->operands.items[0].type) < STEP_BYTES)
    pace.seconds_per_point /= 0.85;
  if (needed_registers(c, candidate) > target->registers_per_thread) pace.seconds_per_point *= 2;
  for (int i = 0; i < 2; i++)
    pace.seconds_per_point += prologue_instructions(&contract->operands.items[i]) *
                              handled_points(candidate, &contract->operands.items[i]) *
                              contract->threads / depth * lane_seconds;
  // Widening in registers is a long chain, which starts with loads.
  pace.busy_warps = contract_takes_quarters(contract) ? 16 : 8;
  return pace;
}

static bool has_packed_operand(const Contraction *c) {
  const Symbol *step = contraction_best_step(c)->symbol;
  return operand_packing(&c->operands.items[0], step) > 1 ||
         operand_packing(&c->operands.items[1], step) > 1;
}

// With 9 rows, a tile of 32 has warps that multiply only zeros, and that make the others share
// their weights through a tile. A shape with fewer rows serves instead.
static bool has_idle_warps(const Contraction *c, WarpShape shape) {
  return !knobs_has(c->pinned, KNOB_BLOCK) && !knobs_has(c->pinned, KNOB_WARP) &&
         shape.rows - shape.warp_rows >= contraction_points(c, ROLE_ROW);
}

// A thin tile may take longer steps, as its short ones would each wait for memory. Packed weights
// need longer ones still to fill a cache line.
static void add_shape(const Contraction *c, const Candidate *base, WarpShape shape,
                      CandidateList *list, const char **reason) {
  int depth = STEP_BYTES / type_bytes(c->operands.items[0].type);
  bool is_thin = int_min(shape.rows, shape.columns) <= MEASURED.contract.thin_side;
  int depths[] = {depth, depth / 2, depth * 2, depth * 4};
  for (int i = 0; i < (is_thin ? 3 + has_packed_operand(c) : 2); i++) {
    Candidate candidate = candidate_copy(c, base);
    const char *refusal = fit_shape(c, &candidate, shape, depths[i]);
    if (refusal && (!*reason || candidate.shared_bytes)) *reason = refusal;
    if (refusal) continue;
    candidate_predict(c, &candidate, find_pace(c, &candidate));
    candidates_insert(c->plan->arena, list, &candidate);
  }
}

const char *mma_candidates(Contraction *c, CandidateList *list) {
  const char *reason = tensor_cores_accept(c, UNIT_MMA);
  if (!reason) reason = check_target(c, c->operands.items[0].type);
  if (reason) return reason;
  mma_pack_awkward_operands(c);
  int bytes = type_bytes(c->operands.items[0].type), depth = STEP_BYTES / bytes;
  const Symbol *step =
      c->scaled_step ? c->scaled_step->symbol : contraction_step_index(c, depth / 2);
  Candidate base = candidate_create(c, UNIT_MMA, step);
  base.contract.slice = (int)int_max(SLICE_BYTES / type_bytes(c->format), LEAST_SLICE);
  for (int i = 0; i < COUNT_OF(SHAPES); i++)
    if (!has_idle_warps(c, SHAPES[i])) add_shape(c, &base, SHAPES[i], list, &reason);
  if (!list->count) return reason;
  candidate_align_epilogue(c, &list->items[0], candidate_axes(c, &base, ROLE_COLUMN).items[0], 2);
  return NULL;
}
