// The number format in which tensor cores multiply a product.
//
// They take only values that the format holds exactly, so an operand qualifies by what it was
// converted from, whatever type the program's arithmetic has. The first of these that applies wins:
//
//   as it is      f32(A[i, k]) * f32(B[k, j]), where one format holds both
//   scaled        (f32(A[i, k]) * S[i, k // 128]) * f32(B[k, j]): S multiplies each step's sum
//   rounded       to TF32, if the caller asks
//   emulated      each operand is a sum of bf16 pieces; see pieces.h
#include "plan/skeleton/contract/contraction.h"

#include <limits.h>

#include "plan/analysis/factors.h"

static bool holds_both(Type format, const Contraction *c) {
  return format_holds(format, c->operands.items[0].term) &&
         format_holds(format, c->operands.items[1].term);
}

// The format that holds both operands as they are, or TYPE_F32 if there is none.
static Type common_format(const Contraction *c) {
  if (c->reduction->type == TYPE_F64) return TYPE_F64;
  if (c->reduction->type != TYPE_F32)
    return holds_both(TYPE_I8, c) && type_is_signed(c->reduction->type) ? TYPE_I8 : TYPE_F32;
  return holds_both(TYPE_F16, c) ? TYPE_F16 : holds_both(TYPE_BF16, c) ? TYPE_BF16 : TYPE_F32;
}

bool tensor_cores_could_take(const Contraction *c) {
  return contraction_is_plain_product(c) &&
         (common_format(c) != TYPE_F32 ||
          (c->reduction->type == TYPE_F32 && c->plan->fp32 == FP32_TF32));
}

int tensor_cores_products(const Contraction *c) {
  if (tensor_cores_could_take(c)) return 1;
  if (!contraction_is_plain_product(c) || c->reduction->type != TYPE_F32 ||
      c->plan->fp32 == FP32_IEEE)
    return INT_MAX;
  const Operand *operands = c->operands.items;
  return piece_pairs(term_pieces(operands[0].term), term_pieces(operands[1].term)).count;
}

// ---- Scales ----

// Whether a factor has one value through each run of so many points of an index.
static bool is_steady_for(const Term *factor, const Axis *step, int points) {
  Algebra *algebra = step->extent->algebra;
  Axis run = axis_create("run", poly_ceil_div_int(step->extent, points));
  Axis point = axis_create("point", poly_int(algebra, points));
  const Poly *place = poly_add(poly_mul_int(run.symbol->poly, points), point.symbol->poly);
  return !term_uses(term_replace_symbol(factor, step->symbol, place), point.symbol);
}

static void take_scales(Contraction *c, Operand *operand, const Axis *step, int points,
                        FactorList *scales) {
  FactorList factors = term_factors(operand->term, (Factoring){.opens_quotients = true}),
             kept = {0};
  for (int i = 0; i < factors.count; i++) {
    Factor factor = factors.items[i];
    bool is_scale = factor.term->type == TYPE_F32 && is_steady_for(factor.term, step, points);
    LIST_PUSH(c->plan->arena, is_scale ? scales : &kept, factor);
  }
  operand->term = factors_product(kept);
}

// If f16 holds one operand, no product of the two underflows before its scale could save it.
static bool try_scales(Contraction *c, const Axis *step, int points) {
  Contraction bare = *c;
  Operand *operands = bare.operands.items =
      arena_copy(c->plan->arena, c->operands.items, 2, sizeof(Operand));
  FactorList scales = {0};
  LIST_PUSH(c->plan->arena, &scales, (Factor){term_int(c->plan->terms, TYPE_F32, 1), false});
  for (int i = 0; i < 2; i++) take_scales(c, &operands[i], step, points, &scales);
  if (!operands[0].term || !operands[1].term || common_format(&bare) == TYPE_F32 ||
      !(format_holds(TYPE_F16, operands[0].term) || format_holds(TYPE_F16, operands[1].term)))
    return false;
  *c = bare;
  c->step_scale = factors_product(scales);
  c->scaled_step = step;
  c->longest_step = points;
  return true;
}

static void find_scales(Contraction *c) {
  enum { LONGEST_STEP = 128, SHORTEST_STEP = 32 };
  if (c->plan->switched_off & SWITCH_OFF_REWRITES) return;
  const Axis *step = contraction_best_step(c);
  int points = LONGEST_STEP;
  while (points >= SHORTEST_STEP && !try_scales(c, step, points)) points /= 2;
}

static bool varies_in_tile(const Candidate *candidate, const Term *factor, Role side) {
  for (int i = 0; i < candidate->tiling.count; i++) {
    const Dimension *dimension = &candidate->contract.dimensions.items[i];
    int block = candidate->tiling.items[i].block;
    if (dimension->role == side && block > 1 && dimension_is_used(dimension, factor) &&
        (dimension->parts.count > 1 || !is_steady_for(factor, dimension->parts.items, block)))
      return true;
  }
  return false;
}

void candidate_list_scales(const Contraction *c, Candidate *candidate) {
  if (!c->scaled_step) return;
  FactorList factors = term_factors(c->step_scale, (Factoring){.opens_quotients = true});
  for (int i = 0; i < factors.count; i++) {
    Scale scale = {factors.items[i].term, {false}};
    for (Role side = ROLE_COLUMN; side <= ROLE_ROW; side++)
      scale.varies[side] = varies_in_tile(candidate, scale.term, side);
    if (scale.term->has_read) LIST_PUSH(c->plan->arena, &candidate->contract.scales, scale);
  }
}

// A thread has an eighth of its warp's tall lines, and a quarter of the others.
int contract_scale_registers(const ContractPlan *contract) {
  Role tall = contract_tall_side(contract), wide = other_side(tall);
  int count = 0;
  for (int i = 0; i < contract->scales.count; i++) {
    const bool *varies = contract->scales.items[i].varies;
    count += (varies[tall] ? contract_warp_points(contract, tall) / 8 : 1) *
             (varies[wide] ? contract_warp_points(contract, wide) / QUAD : 1);
  }
  return 2 * count; // for this step and the next
}

// ---- Choosing ----

static bool is_lost_in_rounding(const Term *effect) {
  Type type = effect_store(effect)->store.place->type;
  return type_is_float(type) && float_epsilon(type) >= float_epsilon(TYPE_BF16);
}

// wgmma sums 8-bit floats with about 14 bits, so only a result with far fewer may come from it,
// and only a step at a time. Any other has its operands widened to f16.
static bool take_fp8(Contraction *c) {
  if (c->folds.count || !is_lost_in_rounding(c->task->effect)) return false;
  for (int i = 0; i < c->further_effects.count; i++)
    if (!is_lost_in_rounding(c->further_effects.items[i])) return false;
  Type types[2];
  for (int i = 0; i < 2; i++) {
    const Term *term = c->operands.items[i].term;
    types[i] = format_holds(TYPE_F8E4M3, term) ? TYPE_F8E4M3 : TYPE_F8E5M2;
    if (!format_holds(types[i], term) || format_holds(TYPE_I8, term)) return false;
  }
  for (int i = 0; i < 2; i++) c->operands.items[i].type = types[i];
  c->format = types[0];
  if (!c->step_scale) c->step_scale = term_int(c->plan->terms, TYPE_F32, 1);
  return true;
}

static void emulate(Contraction *c) {
  for (int i = 0; i < 2; i++) c->operands.items[i].pieces = term_pieces(c->operands.items[i].term);
  c->format = TYPE_BF16;
  c->step_scale = term_constant(c->plan->terms,
                                (Scalar){TYPE_F32, .f = operands_piece_pairs(&c->operands).scale});
}

const char *contraction_choose_format(Contraction *c, Unit unit) {
  bool is_f32 = c->reduction->type == TYPE_F32;
  if (is_f32 && common_format(c) == TYPE_F32) find_scales(c);
  c->format = common_format(c);
  for (int i = 0; i < 2; i++) {
    c->operands.items[i].type = c->format;
    c->operands.items[i].pieces = 1;
  }
  if (is_f32 && c->format == TYPE_F16 && unit == UNIT_WGMMA && take_fp8(c)) return NULL;
  if (c->format != TYPE_F32) return NULL;
  if (!is_f32) return "tensor cores multiply no integers but i8";
  if (c->plan->fp32 == FP32_TF32) return NULL;
  if (c->emulation.unit != unit) return c->emulation.refusal;
  emulate(c);
  return NULL;
}
