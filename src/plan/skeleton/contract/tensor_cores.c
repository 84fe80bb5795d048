// What the two tensor-core engines share: which products they can take, and how warps tile them.
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

#include "base/integer.h"
#include "plan/choose/cost.h"

// ---- Accepting ----

bool contraction_is_plain_product(const Contraction *c) {
  const Term *body = c->body;
  if (body->kind == TERM_CAST && body->type == TYPE_I64) body = body->operands.items[0];
  if (c->reduction->monoid != MONOID_SUM || !term_applies(body, OP_MUL) || c->operands.count != 2 ||
      !c->axes[ROLE_ROW].count || type_is_float(body->type) != type_is_float(c->reduction->type))
    return false;
  const AxisList *reduced = &c->axes[ROLE_REDUCED];
  for (int i = 0; i < 2; i++) {
    const Term *term = c->operands.items[i].term;
    if (body->operands.items[i] != term) return false;
    for (int j = 0; j < reduced->count; j++)
      if (!term_uses(term, reduced->items[j].symbol)) return false;
  }
  return true;
}

// The elements in 16 bytes. Emulation counts them as f32, whatever it stages.
static int vector_of(const Contraction *c) {
  return WIDEST_ACCESS / type_bytes(operands_are_emulated(&c->operands) ? TYPE_F32 : c->format);
}

static const char *check_pins(const Contraction *c, Unit unit) {
  const char *name = knob_info(KNOB_UNIT)->words[unit];
  if (knobs_has(c->pinned, KNOB_THREAD) || knobs_has(c->pinned, KNOB_ORDER))
    return text_format(c->plan->arena, "unit(%s) takes warp, and neither thread nor order", name);
  for (int i = 0; i < c->operands.count && unit == UNIT_WGMMA && knobs_has(c->pinned, KNOB_SHARED);
       i++) {
    const char *array = c->operands.items[i].name;
    if (array && !knobs_get(c->pinned, KNOB_SHARED, array, 0))
      return text_format(c->plan->arena, "unit(%s) needs %s in shared memory", name, array);
  }
  int vector = vector_of(c);
  if (knobs_get(c->pinned, KNOB_VECTOR, NULL, vector) != vector)
    return text_format(c->plan->arena, "unit(%s) copies 16 bytes at a time, which is vector(%d)",
                       name, vector);
  return NULL;
}

// Whether the axis is short, and slides along a summed one that is no shorter.
static bool is_tap(const Contraction *c, Axis axis) {
  SizeClass *class = &c->plan->class;
  for (int i = 0; i < c->axes[ROLE_REDUCED].count; i++) {
    Axis summed = c->axes[ROLE_REDUCED].items[i];
    if (indices_share_subscript(c->body, axis.symbol, &(AxisList){&summed, 1, 0}) &&
        !axis_is_phase(c, axis) &&
        class_at_most(class, axis.extent, MEASURED.contract.filter_taps) &&
        !class_at_most(class, poly_sub(summed.extent, axis.extent), -1))
      return true;
  }
  return false;
}

// In a filter's gradient the taps are free and the positions are summed. Each tap is then a product
// of plain tiles, if the channels beside it can fill one.
static void make_taps_a_batch(Contraction *c, Role side) {
  if (c->axes[side].count == 1) return;
  SizeClass *class = &c->plan->class;
  AxisList batch = c->axes[ROLE_BATCH], channels = {0};
  LIST_DETACH(&batch);
  for (int i = 0; i < c->axes[side].count; i++) {
    Axis axis = c->axes[side].items[i];
    AxisList *role = is_tap(c, axis) ? &batch : &channels;
    LIST_PUSH(c->plan->arena, role, axis);
  }
  if (channels.count != 1 ||
      class_at_most(class, channels.items[0].extent, MEASURED.contract.batched_channels - 1))
    return;
  c->axes[side] = channels;
  c->axes[ROLE_BATCH] = batch;
}

const char *tensor_cores_accept(Contraction *c, Unit unit) {
  enum { MOST_I8_TERMS = (1 << 17) - 1 }; // of 128 * 128, before 32 bits overflow
  if (c->keeps_factors) return "it is too small to pay for moving its scales out of the sum";
  if (!contraction_zero_masked_terms(c) && (c->end || c->zeroed_product))
    return "tensor cores cannot leave terms out of a sum";
  if (!contraction_is_plain_product(c)) return "tensor cores only sum products of two operands";
  OperandList given = c->operands;
  c->operands = (OperandList){0};
  for (int i = 0; i < 2; i++)
    LIST_PUSH(c->plan->arena, &c->operands,
              given.items[given.items[0].side == ROLE_ROW ? i : 1 - i]);
  const char *refusal = contraction_choose_format(c, unit);
  if (refusal) return refusal;
  const Poly *terms = axes_points(c->plan->algebra, &c->axes[ROLE_REDUCED]);
  if (c->reduction->type == TYPE_I64 &&
      !class_require_within(&c->plan->class, terms, INT64_MIN, MOST_I8_TERMS))
    return "tensor cores sum integers in 32 bits, which more than 131071 terms could overflow";
  for (int i = 0; i < 2; i++) operand_find_read(&c->operands.items[i]);
  make_taps_a_batch(c, ROLE_ROW);
  make_taps_a_batch(c, ROLE_COLUMN);
  return check_pins(c, unit);
}

double tensor_cores_flops(const Target *target, const ContractPlan *contract) {
  if (contract->format == TYPE_F64) return 2 * target->f64_flops;
  return target->tensor_16_flops * 2 / type_bytes(contract->format) /
         operands_piece_pairs(&contract->operands).count;
}

bool tensor_cores_transpose(Type type, Unit unit) {
  return unit == UNIT_WGMMA ? type_bytes(type) == 2 : type_bytes(type) >= 2;
}

// ---- Tiles ----

// A warp covers consecutive points of its role, as the tile numbers them.
static int share_warp(const Contraction *c, Candidate *candidate, Role role, int points) {
  AxisNumbers axes = candidate_axes(c, candidate, role);
  int64_t pinned = 1;
  bool is_pinned = false;
  for (int i = 0; i < axes.count; i++) {
    int warp =
        knobs_get(c->pinned, KNOB_WARP, candidate->tiling.items[axes.items[i]].symbol->name, 0);
    is_pinned |= warp > 0;
    pinned = int_min(pinned * int_max(warp, 1), INT32_MAX);
  }
  points = (int)(is_pinned ? pinned : int_gcd(points, candidate_block(candidate, role)));
  for (int i = 0, left = points; i < axes.count; i++) {
    TiledAxis *axis = &candidate->tiling.items[axes.items[i]];
    axis->warp = (int)int_min(axis->block, left);
    left = (int)int_ceil_div(left, axis->warp);
  }
  return points;
}

static const char *check_side(const Contraction *c, const Candidate *candidate, Role role,
                              int warp) {
  enum { MOST_POINTS = 1024 };
  AxisNumbers axes = candidate_axes(c, candidate, role);
  const char *name = candidate->tiling.items[axes.items[0]].symbol->name;
  int block = candidate_block(candidate, role);
  if (block > MOST_POINTS || block % warp != 0 || warp % FRAGMENT != 0)
    return text_format(c->plan->arena,
                       "tensor cores need a warp to cover a multiple of %d points of %s, and a "
                       "block a multiple of that up to %d; these cover %d and %d",
                       FRAGMENT, name, MOST_POINTS, warp, block);
  if (axes.count > 1 && !int_is_power_of_two(block))
    return text_format(c->plan->arena, "tensor cores tile several indices only by powers of two");
  return NULL;
}

const char *tensor_cores_shape(const Contraction *c, Candidate *candidate, WarpShape shape,
                               int depth) {
  ContractPlan *contract = &candidate->contract;
  candidate_share_block(c, candidate, ROLE_COLUMN, shape.columns);
  candidate_share_block(c, candidate, ROLE_ROW, shape.rows);
  candidate_share_block(c, candidate, ROLE_BATCH, 1);
  if (candidate_block(candidate, ROLE_BATCH) > 1) return "tensor cores take one batch to a block";
  contract->warp_columns = share_warp(c, candidate, ROLE_COLUMN, shape.warp_columns);
  contract->warp_rows = share_warp(c, candidate, ROLE_ROW, shape.warp_rows);
  contract->vector = vector_of(c);
  contract->format = c->format;
  contract->step_scale = c->step_scale;
  contract->is_unrolled = true;
  const char *refusal = check_side(c, candidate, ROLE_COLUMN, contract->warp_columns);
  if (!refusal) refusal = check_side(c, candidate, ROLE_ROW, contract->warp_rows);
  if (!refusal) refusal = candidate_set_depth(c, candidate, depth);
  if (refusal) return refusal;
  const TiledAxis *step = &candidate->tiling.items[contract->step_axis];
  if (step->block % contract->slice != 0)
    return text_format(c->plan->arena, "tensor cores take %s in multiples of %d, and not %d",
                       step->symbol->name, contract->slice, step->block);
  if (c->scaled_step && (step->symbol != c->scaled_step->symbol || c->longest_step % step->block))
    return text_format(c->plan->arena, "its scales need steps along %s that divide %d",
                       c->scaled_step->symbol->name, c->longest_step);
  candidate_list_scales(c, candidate);
  return NULL;
}

void tensor_cores_add_digit(const Contraction *c, Candidate *candidate, bool is_slot, Role role,
                            int extent, int stride) {
  DigitList *digits = is_slot ? &candidate->layout.slot : &candidate->layout.thread;
  AxisNumbers axes = candidate_axes(c, candidate, role);
  for (int i = 0, base = 1; i < axes.count; i++) {
    TiledAxis *axis = &candidate->tiling.items[axes.items[i]];
    int low = (int)int_max(stride, base), high = (int)int_min(stride * extent, base * axis->block);
    if (high > low) {
      LIST_PUSH(c->plan->arena, digits, (Digit){axes.items[i], high / low, low / base});
      if (is_slot) axis->thread *= high / low;
    }
    base *= axis->block;
  }
}

void tensor_cores_orient(const Contraction *c, const Candidate *candidate, Operand *operand,
                         bool is_k_major) {
  AxisNumbers side = candidate_tiled_axes(c, candidate, operand->side, operand->term);
  AxisNumbers step = candidate_tiled_axes(c, candidate, ROLE_REDUCED, operand->term);
  operand->across = is_k_major ? step : side;
  operand->down = is_k_major ? side : step;
}

// A block is held back by its tensor cores, or by what one multiprocessor can draw from L2: on an
// H100, three times its share of device memory's rate.
Pace tensor_cores_pace(const Contraction *c, const Candidate *candidate, double efficiency) {
  const Target *target = &c->plan->target;
  const ContractPlan *contract = &candidate->contract;
  double rows = candidate_block(candidate, ROLE_ROW);
  double columns = candidate_block(candidate, ROLE_COLUMN);
  double computing = 2 * rows * columns / (efficiency * tensor_cores_flops(target, contract));
  double fetched = 0;
  for (int i = 0; i < 2; i++) {
    const Operand *operand = &contract->operands.items[i];
    fetched +=
        operand_staged_bytes(operand) * (double)int_min(candidate_block(candidate, operand->side),
                                                        contraction_points(c, operand->side));
  }
  double copying = fetched / (3 * target->bytes_per_second);
  // The warps that multiply also issue mma's copies, which therefore never hide completely.
  if (contract->unit == UNIT_MMA) computing += 0.1 * copying;
  double epilogue = (double)(term_cost(contraction_epilogue(c)) - term_cost(c->reduction)) + 4;
  double storing = rows * columns * epilogue * 2 / target->f32_flops * target->multiprocessors;
  double per_tile = storing + 0.4e-6;
  return (Pace){.seconds_per_point = fmax(computing, copying) * target->multiprocessors,
                .seconds_per_tile = contract->min_blocks > 1 ? per_tile / 2 : per_tile,
                .resident = contract->min_blocks};
}
