// Plans a product for mma.sync, the tensor-core instruction that each warp issues for itself.
//
// Threads stage the operands, so any index pattern and any prologue will do. Plain aligned reads go
// by cp.async. Lines of a shared tile are swizzled so that a warp's fragments span every bank.
#include "plan/contract/contraction.h"

#include "base/integer.h"

static const WarpShape SHAPES[] = {
    {128, 128, 64, 64}, {128, 256, 64, 64}, {256, 128, 64, 64}, {128, 128, 32, 64},
    {128, 64, 64, 32},  {64, 128, 32, 64},  {64, 64, 32, 32},   {32, 128, 32, 32},
    {128, 32, 32, 32},  {16, 128, 16, 32},  {128, 16, 32, 16},  {32, 64, 16, 32},
    {16, 64, 16, 16},   {32, 32, 16, 16},   {16, 16, 16, 16},
};

enum { STEP_BYTES = 128, MOST_STAGES = 4, MOST_ACCUMULATOR_WORDS = 128, LEAST_ASYNC_BYTES = 4 };

static const char *check_target(const Contraction *c, Type type) {
  const Target *target = &c->plan->target;
  Arena *arena = c->plan->arena;
  if (type == TYPE_F32 && c->plan->fp32 == FP32_EMULATED) return "only unit(wgmma) emulates f32";
  if (type == TYPE_F16 || (type == TYPE_BF16 && target->is_portable)) return NULL;
  if (target->is_portable || target->sm < 80)
    return text_format(arena, "tensor cores for %s need --arch sm_80 or later", type_name(type));
  bool is_wanted = knobs_has(c->pinned, KNOB_UNIT);
  if (type == TYPE_F64 && !is_wanted && 4 * target->f64_flops < target->f32_flops)
    return text_format(arena, "sm_%d has no fast f64 tensor cores", target->sm);
  return NULL;
}

// ---- Staging ----

// The elements along `axis` that cp.async can take at once, or 0.
static int async_run(const Contraction *c, const Operand *operand, const Axis *axis) {
  const Term *read = operand->read;
  if (!read || read_distance(read, axis->symbol) != 0) return 0;
  if (operand->guard && term_uses(operand->guard, axis->symbol)) return 0;
  SizeClass *class = &c->plan->class;
  const Tensor *tensor = read->read.tensor;
  int bytes = type_bytes(operand->type), run = class_align_rows(class, tensor, 16) / bytes;
  if (!operand->has_zero_padding) run = (int)class_require_alignment(class, axis->extent, run);
  const Poly *offset = tensor_offset(c->plan->algebra, tensor, read->read.subscripts);
  run = (int)int_min(run, poly_alignment(poly_sub(offset, axis->symbol->poly), run));
  return run * bytes >= LEAST_ASYNC_BYTES ? run : 0;
}

static void pack_awkward_operands(Contraction *c) {
  const Axis *step = contraction_best_step(c);
  for (int i = 0; i < c->operands.count; i++) {
    Operand *operand = &c->operands.items[i];
    const Symbol *along = operand_contiguous_index(c, operand, operand->side);
    const Axis *axis = along && tensor_cores_transpose(operand->type, UNIT_MMA) &&
                               c->axes[operand->side].count == 1 && !term_has_window(operand->term)
                           ? axes_find(&c->axes[operand->side], along)
                           : step;
    bool is_long = !class_at_most(&c->plan->class, axis->extent, 15);
    if (!async_run(c, operand, axis) && is_long && operand_is_worth_packing(c, operand) &&
        operand_can_pack(c, operand, axis->symbol))
      operand_pack(c, operand, axis->symbol, false);
  }
}

// Swizzling is preferred, because cp.async is slower into lines that padding has misaligned. Wide
// elements are read one to a thread, from four lines at once, so they are moved 32 bytes at a time.
static const char *spread_over_banks(const Contraction *c, const Candidate *candidate,
                                     Operand *operand) {
  enum { ALL_BANKS = 128 };
  int bytes = type_bytes(operand->type);
  bool is_wide = bytes == 8 || (bytes == 4 && !operand_is_k_major(&candidate->contract, operand));
  int chunk = (is_wide ? 32 : 16) / bytes, lines = ALL_BANKS / bytes / chunk;
  int chunks = axis_numbers_points(&candidate->tiling, &operand->across) / chunk;
  int period = (int)int_gcd(chunks, lines);
  bool swizzles = !knobs_has(c->pinned, KNOB_PAD) && !knobs_has(c->pinned, KNOB_SWIZZLE);
  swizzles |= !operand->name || knobs_get(c->pinned, KNOB_SWIZZLE, operand->name, 0);
  if (swizzles) operand->swizzle = (Swizzle){chunk, lines / period, period};
  operand->pad = swizzles ? 0 : 32 / bytes / (bytes > 2 ? 1 : 2);
  if (operand->name) operand->pad = knobs_get(c->pinned, KNOB_PAD, operand->name, operand->pad);
  if (operand->pad * bytes % 16 != 0)
    return text_format(c->plan->arena, "unit(mma) needs pad(%s) to be a multiple of %d",
                       operand->name, 16 / bytes);
  return NULL;
}

static const char *stage_operand(const Contraction *c, const Candidate *candidate,
                                 Operand *operand) {
  const ContractPlan *contract = &candidate->contract;
  int first = candidate_tiled_axes(c, candidate, operand->side, operand->term).items[0];
  const Symbol *along = dimension_fastest(&contract->dimensions.items[first])->symbol;
  bool is_k_major = !tensor_cores_transpose(operand->type, UNIT_MMA) ||
                    read_distance(term_main_read(operand->term), along) != 0;
  tensor_cores_orient(c, candidate, operand, is_k_major);
  operand_plan_copy(c, candidate, operand, contract->vector);

  int across = operand->across.items[0];
  const Dimension *dimension = &contract->dimensions.items[across];
  Operand plain = *operand;
  plain.has_zero_padding &= dimension->parts.count == 1;
  int run = (int)int_gcd(async_run(c, &plain, dimension_fastest(dimension)),
                         candidate->tiling.items[across].block);
  bool is_async = async_run(c, &plain, dimension_fastest(dimension)) &&
                  run * type_bytes(operand->type) >= LEAST_ASYNC_BYTES &&
                  operand->copy_order.items[0] == across && c->plan->target.sm >= 80;
  operand->staging = is_async ? STAGING_ASYNC : STAGING_REGISTERS;
  if (is_async) operand->run = run;
  return spread_over_banks(c, candidate, operand);
}

// ---- Candidates ----

static void lay_out(const Contraction *c, Candidate *candidate) {
  int rows = candidate->contract.warp_rows, columns = candidate->contract.warp_columns;
  tensor_cores_add_digit(c, candidate, false, ROLE_COLUMN, 4, 2);
  tensor_cores_add_digit(c, candidate, false, ROLE_ROW, 8, 1);
  tensor_cores_add_digit(c, candidate, false, ROLE_COLUMN,
                         candidate_block(candidate, ROLE_COLUMN) / columns, columns);
  tensor_cores_add_digit(c, candidate, false, ROLE_ROW, candidate_block(candidate, ROLE_ROW) / rows,
                         rows);
  tensor_cores_add_digit(c, candidate, true, ROLE_COLUMN, 2, 1);
  tensor_cores_add_digit(c, candidate, true, ROLE_ROW, 2, 8);
  tensor_cores_add_digit(c, candidate, true, ROLE_COLUMN, columns / 8, 8);
  tensor_cores_add_digit(c, candidate, true, ROLE_ROW, rows / 16, 16);
  candidate->contract.threads = layout_threads(&candidate->layout);
}

static int accumulator_words(const Contraction *c, const Candidate *candidate) {
  return candidate->contract.warp_rows * candidate->contract.warp_columns / WARP_SIZE *
         (c->reduction->type == TYPE_F64 ? 2 : 1);
}

// Registers that hold operands on their way to shared memory.
static int staged_words(const Candidate *candidate) {
  int words = 0;
  for (int i = 0; i < candidate->contract.operands.count; i++) {
    const Operand *operand = &candidate->contract.operands.items[i];
    if (operand->staging != STAGING_REGISTERS) continue;
    int points = axis_numbers_points(&candidate->tiling, &operand->copy_order);
    words += points / candidate->contract.threads / operand->packing / (operand->run > 1 ? 2 : 1);
  }
  return words;
}

static int needed_registers(const Contraction *c, const Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  int fragments = 2 * (contract->warp_rows + contract->warp_columns) / 4;
  return accumulator_words(c, candidate) + fragments + staged_words(candidate) + 40;
}

// As many stages as leave room for the blocks that the registers allow, or at least two of them.
static const char *choose_stages(const Contraction *c, Candidate *candidate) {
  const Target *target = &c->plan->target;
  ContractPlan *contract = &candidate->contract;
  int64_t bytes = operand_tile_bytes(candidate, &contract->operands.items[0]) +
                  operand_tile_bytes(candidate, &contract->operands.items[1]);
  int registers = (int)int_min(needed_registers(c, candidate), target->registers_per_thread);
  int wanted =
      (int)int_clamp(target_occupancy(target, contract->threads, registers, 0).blocks, 1, 2);
  int64_t room =
      int_min(target->shared_per_sm / wanted - target->shared_reserved, target->shared_per_block);
  bool has_async = contract->operands.items[0].staging == STAGING_ASYNC ||
                   contract->operands.items[1].staging == STAGING_ASYNC;
  int stages = (int)int_clamp(room / bytes, 2, has_async ? MOST_STAGES : 2);
  contract->stages = knobs_get(c->pinned, KNOB_STAGES, NULL, stages);
  candidate->shared_bytes = bytes * contract->stages + candidate_fold_bytes(c, candidate);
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
  lay_out(c, candidate);
  for (int i = 0; i < 2 && !refusal; i++)
    refusal = stage_operand(c, candidate, &candidate->contract.operands.items[i]);
  return refusal ? refusal : choose_stages(c, candidate);
}

// Shared memory feeds a warp of 64 x 64 at about two thirds of an H100's peak, and smaller ones in
// proportion to their reuse.
static Pace find_pace(const Contraction *c, const Candidate *candidate) {
  const ContractPlan *contract = &candidate->contract;
  double rows = contract->warp_rows, columns = contract->warp_columns;
  double reuse = rows * columns / (rows + columns);
  double efficiency = (c->reduction->type == TYPE_F64 ? 0.9 : 0.7) * reuse / (reuse + 8);
  if (contract->stages < 3) efficiency *= 0.9;
  if (candidate_block(candidate, ROLE_REDUCED) < 4 * contract->slice) efficiency *= 0.85;
  if (needed_registers(c, candidate) > c->plan->target.registers_per_thread) efficiency /= 2;
  Pace pace = tensor_cores_pace(c, candidate, efficiency);
  pace.seconds_per_point += 8.0 * staged_words(candidate) * contract->threads /
                            candidate_block(candidate, ROLE_REDUCED) / c->plan->target.f32_flops *
                            c->plan->target.multiprocessors;
  pace.busy_warps = 8;
  return pace;
}

const char *mma_candidates(Contraction *c, CandidateList *list) {
  const char *reason = tensor_cores_accept(c, UNIT_MMA);
  if (!reason) reason = check_target(c, c->operands.items[0].type);
  if (reason) return reason;
  pack_awkward_operands(c);
  int bytes = type_bytes(c->operands.items[0].type), depth = STEP_BYTES / bytes;
  Candidate base = candidate_create(c, UNIT_MMA, contraction_step_index(c, depth / 2));
  base.contract.slice = 32 / bytes;
  for (int i = 0; i < 2 * COUNT_OF(SHAPES); i++) {
    Candidate candidate = candidate_copy(c, &base);
    const char *refusal = fit_shape(c, &candidate, SHAPES[i / 2], depth >> i % 2);
    if (refusal && (!reason || candidate.shared_bytes)) reason = refusal;
    if (refusal) continue;
    candidate_predict(c, &candidate, find_pace(c, &candidate));
    candidates_insert(c->plan->arena, list, &candidate);
  }
  if (!list->count) return reason;
  candidate_align_epilogue(c, &list->items[0], candidate_axes(c, &base, ROLE_COLUMN).items[0], 2);
  return NULL;
}
