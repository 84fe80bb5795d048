// The running softmax between a stream's products.
//
// The weights of a row are exponentials about its greatest score so far, 2^((score - top) * gain).
//
// A plan that `fuses_gain` takes that exponent in one instruction, `score * gain - about`, where
// `about` is `top * gain + headroom` rounded. Every weight then has the same excess, which is taken
// out at the end. Past 2^27 that rounding could overflow a weight, so the gain is raised to a
// power of two, which needs none. Unequal scores are then too far apart for the gain to matter.
#include "codegen/skeleton/stream/parts.h"
#include "codegen/tile/collective.h"
#include "codegen/tile/running.h"

// Tensor cores round the weights to 16 bits, so there the hardware's power of two is exact enough.
static bool is_rough(const StreamPlan *plan) { return plan->unit != UNIT_SIMT; }

RunningSoftmax softmax_declare(const StreamTile *tile) {
  Builder *b = tile->b;
  Type type = stream_type(tile->plan);
  const Value *lowest = value_constant(b, type_lowest(type));
  RunningSoftmax softmax = {.gain = lower_term(tile->scope, tile->plan->softmax->gain)};
  if (is_rough(tile->plan)) {
    const double log2_of_e = 1.4426950408889634;
    softmax.gain = value_binary(b, OP_MUL, softmax.gain,
                                value_constant(b, (Scalar){type, .f = (float)log2_of_e}));
  }
  softmax.gain = build_let(b, "gain", softmax.gain);
  const Value *bits = value_unary(b, OP_CEIL, value_unary(b, OP_LOG2, softmax.gain));
  softmax.exact_gain =
      build_let(b, "exact_gain",
                value_unary(b, OP_EXP2, value_binary(b, OP_MAX, bits, value_int(b, type, 0))));
  softmax.headroom =
      build_let(b, "headroom", lower_term(tile->scope, tile->plan->softmax->headroom));
  softmax.top = rows_declare(tile, "top", lowest);
  softmax.about = rows_declare(tile, "about", lowest);
  softmax.total = rows_declare(tile, "total", value_int(b, type, 0));
  softmax.correction = rows_declare(tile, "correction", NULL);
  return softmax;
}

static const Value *power(const StreamTile *tile, const Value *exponent) {
  if (is_rough(tile->plan))
    return value_call(tile->b, TYPE_F32, "hd_fast_exp2", NO_POLYS, VALUES(exponent));
  return value_unary(tile->b, OP_EXP, exponent);
}

static const Term *shrinking(const StreamPlan *plan) {
  return term_unary(OP_EXP2, term_unary(OP_NEGATE, plan->softmax->headroom));
}

const Term *softmax_shrinking(const StreamPlan *plan) {
  return plan->softmax && !is_rough(plan) ? shrinking(plan) : NULL;
}

static const Value *finite_centre(Builder *b, const Value *centre) {
  return build_let(b, "centre", running_centre(b, RUNNING_EXPONENTIALS, (Basis){centre, NULL}));
}

// The gain of a row with this maximum.
static const Value *row_gain(const StreamTile *tile, const RunningSoftmax *softmax,
                             const Value *top) {
  enum { LARGEST_SCALED = 1 << 27 };
  Builder *b = tile->b;
  if (!tile->plan->softmax->fuses_gain) return softmax->gain;
  const Value *limit =
      value_binary(b, OP_DIV, value_int(b, top->type, LARGEST_SCALED), softmax->gain);
  const Value *is_small = value_binary(b, OP_LESS, value_unary(b, OP_ABS, top), limit);
  return build_let(b, "row_gain", value_select(b, is_small, softmax->gain, softmax->exact_gain));
}

// A score may be a product, which the maximum saw rounded.
static const Value *exponent_of(const StreamTile *tile, const RunningSoftmax *softmax,
                                const Value *score, const Value *gain, const Value *centre) {
  Builder *b = tile->b;
  if (tile->plan->softmax->fuses_gain)
    return value_fused(b, score, gain, value_unary(b, OP_NEGATE, centre));
  const Value *exponent = value_binary(b, OP_MUL, value_unfused(b, OP_SUB, score, centre), gain);
  return is_rough(tile->plan) ? value_binary(b, OP_SUB, exponent, softmax->headroom) : exponent;
}

static void take_exponentials(const StreamTile *tile, const RunningSoftmax *softmax,
                              const Points *points) {
  Builder *b = tile->b;
  bool fuses_gain = tile->plan->softmax->fuses_gain;
  const Value *score = registers_at(b, softmax->scores, points->number);
  const Value *top = of_row(b, softmax->top, points->half);
  const Value *about = of_row(b, softmax->about, points->half);
  const Value *correction = of_row(b, softmax->correction, points->half);
  const Value *total = of_row(b, softmax->total, points->half);
  build_for_slot(b, points->half);
  const Value *gain = row_gain(tile, softmax, top);
  const Value *moved =
      fuses_gain ? build_let(b, "moved", value_fused(b, top, gain, softmax->headroom)) : top;
  const Value *centre = finite_centre(b, moved), *shift = value_binary(b, OP_SUB, about, centre);
  build_store(b, correction,
              power(tile, fuses_gain ? shift : value_binary(b, OP_MUL, shift, gain)));
  build_store(b, about, moved);
  multiply_in_place(b, total, correction);
  slots_open(b, POLYS(points->group, points->pair));
  build_store(b, score, power(tile, exponent_of(tile, softmax, score, gain, centre)));
  build_store(b, total, value_binary(b, OP_ADD, total, score));
  slots_close(b, points->slots);
}

void softmax_update(const StreamTile *tile, const Registers *registers, const KeyStep *step) {
  Builder *b = tile->b;
  const RunningSoftmax *softmax = &registers->softmax;
  weights_map(tile, registers, step, &softmax->scores, TERMS(tile->plan->softmax->score));
  weights_mask(tile, step, &softmax->scores, 1,
               value_constant(b, type_lowest(stream_type(tile->plan))));
  Points points = points_of(tile, tile->plan->keys_per_step);
  const Value *top = of_row(b, softmax->top, points.half);
  slots_open(b, points.slots);
  build_store(b, top,
              value_binary(b, OP_MAX, top, registers_at(b, softmax->scores, points.number)));
  slots_close(b, points.slots);
  rows_combine(tile, softmax->top, MONOID_MAX);
  take_exponentials(tile, softmax, &points);
}

void softmax_bind(const StreamTile *tile, const RunningSoftmax *softmax, Scope *scope,
                  const Poly *half) {
  const Softmax *plan = tile->plan->softmax;
  scope_bind_value(scope, plan->top, of_row(tile->b, softmax->top, half));
  if (plan->total) scope_bind_value(scope, plan->total, of_row(tile->b, softmax->total, half));
}

void softmax_settle(const StreamTile *tile, const RunningSoftmax *softmax) {
  Builder *b = tile->b;
  const Softmax *plan = tile->plan->softmax;
  Points points = points_of(tile, FRAGMENT_GROUP);
  const Value *top = of_row(b, softmax->top, points.half);
  const Value *correction = of_row(b, softmax->correction, points.half);
  rows_combine(tile, softmax->total, MONOID_SUM);
  build_for_slot(b, points.half);
  if (is_rough(tile->plan)) {
    const Value *centre = finite_centre(b, top);
    const Value *excess = exponent_of(tile, softmax, centre, row_gain(tile, softmax, centre),
                                      finite_centre(b, of_row(b, softmax->about, points.half)));
    build_store(b, correction, power(tile, value_unary(b, OP_NEGATE, excess)));
    multiply_in_place(b, of_row(b, softmax->total, points.half), correction);
    multiply_in_place(b, correction, lower_term(tile->scope, shrinking(tile->plan)));
  } else {
    build_store(b, correction, value_int(b, top->type, 1));
  }
  build_store(b, top, value_unfused(b, OP_MUL, top, lower_term(tile->scope, plan->scale)));
  if (plan->sum_factor) {
    Scope *scope = scope_child(tile->scope);
    scope_bind_index(scope, tile->plan->row.symbol, poly_add(tile->first_row, points.row));
    softmax_bind(tile, softmax, scope, points.half);
    multiply_in_place(b, correction, lower_term(scope, plan->sum_factor));
  }
  build_end(b);
}
