// The number format in which tensor cores multiply a product.
//
// They take only values that the format holds exactly, so an operand qualifies by what it was
// converted from, whatever type the program's arithmetic has. The first of these that applies wins:
//
//   as it is      f32(A[i, k]) * f32(B[k, j]), where one format holds both
//   scaled        (f32(A[i, k]) * S[i, k // 128]) * f32(B[k, j]): S multiplies each step's sum
//   rounded       to TF32, if the caller asks
//   emulated      each operand is a sum of bf16 pieces; see emulation.c
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

#include "ir/scalar.h"
#include "plan/analysis/factors.h"
#include "plan/analysis/fields.h"

typedef unsigned TypeSet;

static const Type FORMATS[] = {TYPE_I8, TYPE_F8E4M3, TYPE_F8E5M2, TYPE_F16, TYPE_BF16};

static bool has(TypeSet set, Type type) { return set >> type & 1; }

// ---- What holds an operand ----

static bool holds_interval(Type format, Interval interval) {
  int64_t most = INT64_C(1) << type_significant_bits(format);
  return interval.low >= -most && interval.high <= most - !type_is_float(format);
}

static bool holds(Type format, const Term *term) {
  Field field = term_as_field(term);
  if (field.word)
    return holds_interval(format, (Interval){-term_interval(field.zero).high, field.mask});
  if (term->kind == TERM_CONSTANT && type_is_float(term->type))
    return scalar_to_double(scalar_cast(term->constant, format)) == term->constant.f;
  if (!type_is_float(term->type)) return holds_interval(format, term_interval(term));
  return type_is_float(format) && float_holds_type(format, term->type);
}

// The formats that hold every value of a term, looking `depth` operations deep.
static TypeSet formats_within(const Term *term, int depth) {
  TypeSet set = 0;
  for (int i = 0; i < COUNT_OF(FORMATS); i++) set |= (TypeSet)holds(FORMATS[i], term) << FORMATS[i];
  if (depth == 0) return set;
  const Term *const *operands = term->operands.items;
  if (term->kind == TERM_BIND) return set | formats_within(operands[0], depth - 1);
  if (term->kind == TERM_CHECK) return set | formats_within(operands[1], depth - 1);
  if (term_applies(term, OP_SELECT))
    return set | (formats_within(operands[1], depth - 1) & formats_within(operands[2], depth - 1));
  bool keeps_value = !set && term->kind == TERM_CAST && type_is_signed(term->type) &&
                     (type_is_float(term->type) || !type_is_float(operands[0]->type));
  return keeps_value ? formats_within(operands[0], depth - 1) : set;
}

static TypeSet formats_of(const Term *term) {
  enum { DEEPEST_CONVERSION = 8 };
  return formats_within(term, DEEPEST_CONVERSION);
}

static TypeSet common_formats(const Contraction *c) {
  return formats_of(c->operands.items[0].term) & formats_of(c->operands.items[1].term);
}

// The format that holds both operands as they are, or TYPE_F32 if there is none.
static Type common_format(const Contraction *c) {
  if (c->reduction->type == TYPE_F64) return TYPE_F64;
  TypeSet set = common_formats(c);
  if (c->reduction->type != TYPE_F32)
    return has(set, TYPE_I8) && type_is_signed(c->reduction->type) ? TYPE_I8 : TYPE_F32;
  return has(set, TYPE_F16) ? TYPE_F16 : has(set, TYPE_BF16) ? TYPE_BF16 : TYPE_F32;
}

bool tensor_cores_could_take(const Contraction *c) {
  return contraction_is_plain_product(c) &&
         (common_format(c) != TYPE_F32 ||
          (c->reduction->type == TYPE_F32 && c->plan->fp32 == FP32_TF32));
}

int term_pieces(const Term *term) {
  TypeSet set = formats_of(term);
  return has(set, TYPE_BF16) ? 1 : has(set, TYPE_F16) ? 2 : MOST_PIECES;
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
      !has(formats_of(operands[0].term) | formats_of(operands[1].term), TYPE_F16))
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
    TypeSet set = formats_of(c->operands.items[i].term);
    if (has(set, TYPE_I8) || !(has(set, TYPE_F8E4M3) || has(set, TYPE_F8E5M2))) return false;
    types[i] = has(set, TYPE_F8E4M3) ? TYPE_F8E4M3 : TYPE_F8E5M2;
  }
  for (int i = 0; i < 2; i++) c->operands.items[i].type = types[i];
  c->format = types[0];
  if (!c->step_scale) c->step_scale = term_int(c->plan->terms, TYPE_F32, 1);
  return true;
}

static void emulate(Contraction *c) {
  double scale = 1;
  for (int i = 0; i < 2; i++) {
    Operand *operand = &c->operands.items[i];
    operand->pieces = term_pieces(operand->term);
    if (operand->pieces > 1) scale = ldexp(scale, -PIECE_SHIFT);
  }
  c->format = TYPE_BF16;
  c->step_scale = term_constant(c->plan->terms, (Scalar){TYPE_F32, .f = scale});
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
