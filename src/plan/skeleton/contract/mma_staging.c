// How the operands of mma.sync reach their fragments.
//
// Threads stage them, so any index pattern and any prologue will do. Plain aligned reads go by
// cp.async, and narrow weights are widened only once they are in registers. Lines of a shared tile
// are swizzled so that a warp's fragments span every bank.
#include "plan/skeleton/contract/contraction.h"

#include "base/integer.h"

// ---- By cp.async ----

void mma_pack_awkward_operands(Contraction *c) {
  const Axis *step = contraction_best_step(c);
  for (int i = 0; i < c->operands.count; i++) {
    Operand *operand = &c->operands.items[i];
    const Symbol *along = operand_contiguous_index(c, operand, operand->side);
    const AxisList *side = &c->axes[operand->side];
    bool may_turn = along && tensor_cores_transpose(operand->type, UNIT_MMA) && side->count == 1;
    bool is_shifted = may_turn && term_has_window(operand->term) &&
                      indices_share_subscript(operand->term, along, &c->axes[ROLE_REDUCED]);
    const Axis *axis = may_turn && !is_shifted ? side->items : step;
    bool is_long = !class_at_most(&c->plan->class, axis->extent, 15);
    if (!operand_async_run(c->plan, operand, axis) && is_long &&
        operand_is_worth_packing(c, operand) && operand_can_pack(c, operand, axis->symbol))
      operand_pack(c, operand, axis->symbol, false);
  }
}

// ---- In shared memory ----

// Swizzling is preferred, because cp.async is slower into lines that padding has misaligned. Wide
// elements are read one to a thread, from four lines at once, so they are moved 32 bytes at a time.
static const char *spread_over_banks(const Contraction *c, const Candidate *candidate,
                                     Operand *operand) {
  enum { ALL_BANKS = 128 };
  int bytes = type_bytes(operand_tile_type(operand));
  bool is_wide = bytes == 8 || (bytes == 4 && !operand_is_k_major(&candidate->contract, operand));
  int chunk = (is_wide ? 32 : 16) / bytes, lines = ALL_BANKS / bytes / chunk;
  int chunks = axis_numbers_points(&candidate->tiling, &operand->across) /
               operand_tile_packing(operand) / chunk;
  int period = (int)int_gcd(chunks, lines);
  bool swizzles = !knobs_has(c->pinned, KNOB_PAD) && !knobs_has(c->pinned, KNOB_SWIZZLE);
  swizzles |= !operand->name || knobs_get(c->pinned, KNOB_SWIZZLE, operand->name, 0);
  if (swizzles) operand->swizzle = (Swizzle){chunk, lines / period, period};
  // Each thread of a quad reads its own quarter of a line, and those would share their banks.
  bool is_quartered =
      operand->is_raw ||
      operand_skips_tile(&candidate->contract.operands.items[operand->side == ROLE_ROW]);
  if (swizzles && is_quartered && chunks > lines) operand->swizzled_parts = chunks / lines;
  operand->pad = swizzles ? 0 : 32 / bytes / (bytes > 2 ? 1 : 2);
  if (operand->name) operand->pad = knobs_get(c->pinned, KNOB_PAD, operand->name, operand->pad);
  if (operand->pad * bytes % 16 != 0)
    return text_format(c->plan->arena, "unit(mma) needs pad(%s) to be a multiple of %d",
                       operand->name, 16 / bytes);
  return NULL;
}

static bool runs_along_step(const Contraction *c, const Candidate *candidate,
                            const Operand *operand) {
  int first = candidate_tiled_axes(c, candidate, operand->side, operand->term).items[0];
  const Symbol *along = dimension_fastest(&candidate->contract.dimensions.items[first])->symbol;
  return !tensor_cores_transpose(operand->type, UNIT_MMA) ||
         read_distance(term_main_read(operand->term), along) != 0;
}

// ---- Through registers ----

// Whether threads can take an operand straight into their fragments, a quarter of a step each.
static bool can_skip_staging(const Contraction *c, const Candidate *candidate, int number) {
  const Operand *other = &candidate->contract.operands.items[1 - number];
  int depth = candidate_block(candidate, ROLE_REDUCED);
  return type_bytes(other->type) == 2 && int_is_power_of_two(depth) &&
         depth >= QUAD * candidate->contract.vector && runs_along_step(c, candidate, other);
}

// Narrow weights are widened by their prologue, and would then be most of shared memory's traffic.
// They gain nothing there if only one warp wants them, and each of its threads reads whole words.
static bool widens_in_registers(const Contraction *c, const Candidate *candidate, int number) {
  enum { WORD = 4 };
  const ContractPlan *contract = &candidate->contract;
  const Operand *operand = &contract->operands.items[number];
  const Term *read = term_main_read(operand->term);
  const Dimension *step = &contract->dimensions.items[contract->step_axis];
  if (!read || step->parts.count > 1 || !contract->operands.items[1 - number].read) return false;
  int packing = operand_packing(operand, dimension_fastest(step)->symbol);
  bool is_narrow = type_bytes(read->type) < packing * type_bytes(operand->type);
  bool is_shared = operand->side == ROLE_ROW
                       ? contract->warp_columns < candidate_block(candidate, ROLE_COLUMN)
                       : contract->warp_rows < candidate_block(candidate, ROLE_ROW);
  return is_narrow && !is_shared && can_skip_staging(c, candidate, number) &&
         (runs_along_step(c, candidate, operand) || type_bytes(read->type) >= WORD);
}

// Whether cp.async can take the operand's stored elements along the step, 16 bytes at a time.
static bool can_copy_raw(const Contraction *c, const Candidate *candidate, const Operand *operand) {
  SizeClass *class = &c->plan->class;
  const Term *read = term_main_read(operand->term);
  const Axis *step =
      dimension_fastest(&candidate->contract.dimensions.items[candidate->contract.step_axis]);
  int packing = operand_packing(operand, step->symbol),
      depth = candidate_block(candidate, ROLE_REDUCED);
  int elements = WIDEST_ACCESS / type_bytes(read->type), run = elements * packing;
  if (c->plan->target.sm < 80 || depth % run || depth < QUAD * packing ||
      !term_require_safe(c->plan, read) || operand->term->has_check ||
      term_find(operand->term, TERM_BIND).count)
    return false;
  const Poly *rest = poly_sub(access_offset(read), poly_div_int(step->symbol->poly, packing));
  return !poly_uses(rest, step->symbol) &&
         class_require_multiple(class, step->extent, int_max(run, depth / QUAD)) &&
         class_align_rows(class, read->read.tensor, WIDEST_ACCESS) == WIDEST_ACCESS &&
         poly_alignment(poly_sub(access_offset(read), poly_div_int(step->symbol->poly, packing)),
                        elements) == elements;
}

typedef enum { ROUTE_TILE, ROUTE_RAW_TILE, ROUTE_DIRECT } Route;

static Route choose_route(const Contraction *c, const Candidate *candidate, int number) {
  const Operand *operand = &candidate->contract.operands.items[number];
  bool is_pinned = knobs_has(c->pinned, KNOB_SHARED);
  if (is_pinned && operand->name && !knobs_get(c->pinned, KNOB_SHARED, operand->name, 0))
    return ROUTE_DIRECT;
  if (!widens_in_registers(c, candidate, number)) return ROUTE_TILE;
  if (can_copy_raw(c, candidate, operand)) return ROUTE_RAW_TILE;
  return is_pinned ? ROUTE_TILE : ROUTE_DIRECT;
}

static void stage_raw(const Contraction *c, const Candidate *candidate, Operand *operand) {
  tensor_cores_orient(c, candidate, operand, true);
  operand_plan_runs(c, candidate, operand, candidate_block(candidate, ROLE_REDUCED) / QUAD);
  operand->staging = STAGING_ASYNC;
  operand->packed_read = term_main_read(operand->term);
  operand->run = WIDEST_ACCESS / type_bytes(operand->packed_read->type) * operand->packing;
}

static const char *skip_staging(const Contraction *c, Candidate *candidate, int number) {
  Operand *operand = &candidate->contract.operands.items[number];
  if (!can_skip_staging(c, candidate, number))
    return text_format(c->plan->arena,
                       "unit(mma) needs %s in shared memory, unless it has 16 bits, the other "
                       "operand runs along the step, and a step is a power of two from 32",
                       operand->name);
  tensor_cores_orient(c, candidate, operand, true);
  operand_plan_runs(c, candidate, operand, candidate_block(candidate, ROLE_REDUCED) / QUAD);
  return NULL;
}

// A window with few channels is read an element at a time. If the steps are few enough to unroll,
// a thread keeps to one line: it finds that line's place once, and each tap is a constant from it.
static void gather_lines(const Contraction *c, const Candidate *candidate, Operand *operand) {
  enum { MOST_TAPS = 512 };
  int64_t taps;
  if (operand->run > 1 || !term_has_window(operand->term) ||
      !operand_is_k_major(&candidate->contract, operand) ||
      knobs_get(c->pinned, KNOB_STAGES, NULL, 1) > 1 ||
      !poly_is_int(axes_points(c->plan->algebra, &c->axes[ROLE_REDUCED]), &taps) ||
      taps > MOST_TAPS)
    return;
  operand_plan_runs(c, candidate, operand, candidate->contract.vector);
  operand->is_gathered = true;
}

// ---- Choosing ----

// The tall side's four registers must be neighbours. That costs nothing if they are computed, and
// a move for each if they come from runs along the step.
void mma_route_operands(const Contraction *c, Candidate *candidate) {
  Operand *operands = candidate->contract.operands.items;
  for (int i = 0; i < 2; i++) {
    Route route = choose_route(c, candidate, i);
    operands[i].staging = route == ROUTE_DIRECT ? STAGING_NONE : STAGING_REGISTERS;
    operands[i].is_raw = route == ROUTE_RAW_TILE;
  }
  operands[1].is_held = operand_skips_tile(&operands[1]);
}

const char *mma_stage_operand(const Contraction *c, Candidate *candidate, int number) {
  const ContractPlan *contract = &candidate->contract;
  Operand *operand = &contract->operands.items[number];
  if (operand->staging == STAGING_NONE) return skip_staging(c, candidate, number);
  if (operand->is_raw) {
    stage_raw(c, candidate, operand);
    return spread_over_banks(c, candidate, operand);
  }
  tensor_cores_orient(c, candidate, operand, runs_along_step(c, candidate, operand));
  operand_plan_copy(c, candidate, operand, contract->vector);

  int across = operand->across.items[0];
  const Dimension *dimension = &contract->dimensions.items[across];
  Operand plain = *operand;
  plain.has_zero_padding &= dimension->parts.count == 1;
  int run = (int)int_gcd(operand_async_run(c->plan, &plain, dimension_fastest(dimension)),
                         candidate->tiling.items[across].block);
  bool is_async = operand_async_run(c->plan, &plain, dimension_fastest(dimension)) &&
                  run * type_bytes(operand->type) >= LEAST_ASYNC_BYTES &&
                  operand->copy_order.items[0] == across && c->plan->target.sm >= 80;
  operand->staging = is_async ? STAGING_ASYNC : STAGING_REGISTERS;
  if (is_async)
    operand->run = run;
  else
    gather_lines(c, candidate, operand);
  return spread_over_banks(c, candidate, operand);
}
