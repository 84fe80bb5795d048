// The running reduction between a stream's two products.
//
// The weights of a row are exponentials about its greatest score so far, 2^((score - top) * gain).
//
// A plan that `fuses_gain` takes that exponent in one instruction, `score * gain - about`, where
// `about` is `top * gain + headroom` rounded. Every weight then has the same excess, which is taken
// out at the end. Past 2^27 that rounding could overflow a weight, so the gain is raised to a
// power of two, which needs none. Unequal scores are then too far apart for the gain to matter.
#include "codegen/skeleton/stream/parts.h"
#include "codegen/tile/collective.h"
#include "codegen/tile/hopper/calls.h"
#include "codegen/tile/running.h"

enum { ROWS = 2, COLUMNS = 2, GROUP = 8 };

// Tensor cores round the weights to 16 bits, so there the hardware's power of two is exact enough.
static bool is_rough(const RowTile *tile) { return tile->plan->unit != UNIT_SIMT; }

const Value *fragment_at(Builder *b, Memory *registers, const Poly *number) {
  if (registers->rank == 1) return value_element(b, registers, POLYS(number));
  return value_element(b, registers, POLYS(poly_div_int(number, QUAD), poly_mod_int(number, QUAD)));
}

// The thread's points of a tile `width` wide, by row, then by group of 8, then by pair.
typedef struct {
  const Poly *half, *group, *pair;
  const Poly *number;       // of the register
  const Poly *row, *column; // in the tile
} Points;

static Points points_of(const RowTile *tile, int width) {
  Builder *b = tile->b;
  Points points = {build_slot(b, "half", build_int(b, ROWS)),
                   build_slot(b, "group", build_int(b, width / GROUP)),
                   .pair = build_slot(b, "e", build_int(b, COLUMNS))};
  points.number = poly_add(
      poly_add(poly_mul_int(points.group, QUAD), poly_mul_int(points.half, COLUMNS)), points.pair);
  points.row =
      poly_add(poly_add(poly_mul_int(tile->warp, STREAM_WARP_ROWS), poly_div_int(tile->lane, QUAD)),
               poly_mul_int(points.half, GROUP));
  points.column = poly_add(poly_add(poly_mul_int(points.group, GROUP),
                                    poly_mul_int(poly_mod_int(tile->lane, QUAD), COLUMNS)),
                           points.pair);
  return points;
}

static PolyList slots_of(Builder *b, const Points *points) {
  const Poly *slots[] = {points->half, points->group, points->pair};
  return (PolyList){arena_copy(builder_arena(b), slots, 3, sizeof *slots), 3, 0};
}

static const Value *of_row(Builder *b, Memory *registers, const Poly *half) {
  return value_element(b, registers, POLYS(half));
}

static Memory *declare_fragments(const RowTile *tile, const char *name, Type type, int width,
                                 const Value *first) {
  Builder *b = tile->b;
  if (tile->plan->unit != UNIT_MMA)
    return build_registers(b, name, type, POLYS(build_int(b, width / 2)), first);
  return build_registers(b, name, type, POLYS(build_int(b, width / GROUP), build_int(b, QUAD)),
                         first);
}

Weights weights_declare(const RowTile *tile) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  Type type = plan->top->type;
  const Value *lowest = value_constant(b, type_lowest(type));
  PolyList rows = POLYS(build_int(b, ROWS));
  Weights weights = {.gain = lower_term(tile->scope, plan->gain)};
  if (is_rough(tile)) {
    const double log2_of_e = 1.4426950408889634;
    weights.gain = value_binary(b, OP_MUL, weights.gain,
                                value_constant(b, (Scalar){type, .f = (float)log2_of_e}));
    weights.packed =
        build_registers(b, "weights", TYPE_U32,
                        POLYS(build_int(b, plan->keys_per_step / 16), build_int(b, QUAD)), NULL);
  }
  weights.gain = build_let(b, "gain", weights.gain);
  const Value *bits = value_unary(b, OP_CEIL, value_unary(b, OP_LOG2, weights.gain));
  weights.exact_gain =
      build_let(b, "exact_gain",
                value_unary(b, OP_EXP2, value_binary(b, OP_MAX, bits, value_int(b, type, 0))));
  weights.headroom = build_let(b, "headroom", lower_term(tile->scope, plan->headroom));
  weights.scores =
      declare_fragments(tile, "scores", type, stream_scored_keys(plan), value_int(b, type, 0));
  weights.sums = declare_fragments(tile, "sums", type, plan->values.width, value_int(b, type, 0));
  weights.top = build_registers(b, "top", type, rows, lowest);
  weights.about = build_registers(b, "about", type, rows, lowest);
  weights.total = build_registers(b, "total", type, rows, value_int(b, type, 0));
  weights.correction = build_registers(b, "correction", type, rows, NULL);
  return weights;
}

// ---- Scores ----

// Points past an edge are masked afterwards, but what they read must exist.
static Scope *scope_at(const RowTile *tile, const Points *points, const Poly *first_key,
                       bool is_clamped) {
  const StreamPlan *plan = tile->plan;
  const Poly *row = poly_add(tile->first_row, points->row);
  const Poly *key = poly_add(first_key, points->column);
  Scope *scope = scope_child(tile->scope);
  scope_bind_index(scope, plan->row.symbol,
                   is_clamped ? poly_min(row, poly_add_int(plan->row.extent, -1)) : row);
  scope_bind_index(scope, plan->key.symbol,
                   is_clamped ? poly_min(key, poly_add_int(plan->key.extent, -1)) : key);
  return scope;
}

static bool reads_along(const Term *term, const Symbol *index, const Term *product) {
  TermList reads = term_find(term, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (reads.items[i] != product && term_uses(reads.items[i], index)) return true;
  return term->has_check;
}

// Sets each score to `term` of it.
static void apply_to_scores(const RowTile *tile, const Weights *weights, const Poly *first_key,
                            const Term *term) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  Points points = points_of(tile, plan->keys_per_step);
  const Value *score = fragment_at(b, weights->scores, points.number);
  Scope *scope = scope_at(tile, &points, first_key,
                          reads_along(term, plan->row.symbol, plan->product) ||
                              reads_along(term, plan->key.symbol, plan->product));
  scope_bind_value(scope, plan->product, score);
  slots_open(b, slots_of(b, &points));
  build_store(b, score, lower_term(scope, term));
  slots_close(b, slots_of(b, &points));
}

static void mask_scores(const RowTile *tile, const Weights *weights, const Poly *first_key) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  Points points = points_of(tile, plan->keys_per_step);
  Scope *scope = scope_at(tile, &points, first_key, false);
  build_if(b, value_unary(b, OP_NOT, row_tile_sees_all(tile, first_key)));
  slots_open(b, slots_of(b, &points));
  const Value *counts = value_less(b, poly_add(first_key, points.column), plan->key.extent);
  for (int i = 0; i < plan->mask.count; i++)
    counts = value_and(b, counts,
                       value_less(b, build_int(b, -1), scope_poly(scope, plan->mask.items[i])));
  const Value *score = fragment_at(b, weights->scores, points.number);
  build_store(b, score,
              value_select(b, counts, score, value_constant(b, type_lowest(score->type))));
  slots_close(b, slots_of(b, &points));
  build_end(b);
}

// ---- Weights ----

static const Value *power(const RowTile *tile, const Value *exponent) {
  if (is_rough(tile))
    return value_call(tile->b, TYPE_F32, "hd_fast_exp2", NO_POLYS, VALUES(exponent));
  return value_unary(tile->b, OP_EXP, exponent);
}

static void combine_across_row(const RowTile *tile, Memory *registers, Monoid monoid) {
  Builder *b = tile->b;
  const Poly *half = build_slot(b, "half", build_int(b, ROWS));
  Team team =
      team_create(b, &tile->group->layout, STREAM_KEY_AXIS, build_thread_index(b, 0), POLYS(half));
  Accumulator state = {registers->name, monoid, {of_row(b, registers, half), NULL}};
  team_combine(&team, (AccumulatorList){&state, 1, 0});
}

static const Term *shrinking(const StreamPlan *plan) {
  return term_unary(OP_EXP2, term_unary(OP_NEGATE, plan->headroom));
}

static const Value *finite_centre(Builder *b, const Value *centre) {
  return build_let(b, "centre", running_centre(b, RUNNING_EXPONENTIALS, (Basis){centre, NULL}));
}

// The gain of a row with this maximum.
static const Value *row_gain(const RowTile *tile, const Weights *weights, const Value *top) {
  enum { LARGEST_SCALED = 1 << 27 };
  Builder *b = tile->b;
  if (!tile->plan->fuses_gain) return weights->gain;
  const Value *limit =
      value_binary(b, OP_DIV, value_int(b, top->type, LARGEST_SCALED), weights->gain);
  const Value *is_small = value_binary(b, OP_LESS, value_unary(b, OP_ABS, top), limit);
  return build_let(b, "row_gain", value_select(b, is_small, weights->gain, weights->exact_gain));
}

// A score may be a product, which the maximum saw rounded.
static const Value *exponent_of(const RowTile *tile, const Weights *weights, const Value *score,
                                const Value *gain, const Value *centre) {
  Builder *b = tile->b;
  if (tile->plan->fuses_gain) return value_fused(b, score, gain, value_unary(b, OP_NEGATE, centre));
  const Value *exponent = value_binary(b, OP_MUL, value_unfused(b, OP_SUB, score, centre), gain);
  return is_rough(tile) ? value_binary(b, OP_SUB, exponent, weights->headroom) : exponent;
}

void weights_update(const RowTile *tile, const Weights *weights, const Poly *first_key) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  if (plan->score != plan->product) apply_to_scores(tile, weights, first_key, plan->score);
  mask_scores(tile, weights, first_key);

  Points points = points_of(tile, plan->keys_per_step);
  const Value *score = fragment_at(b, weights->scores, points.number);
  const Value *top = of_row(b, weights->top, points.half);
  slots_open(b, slots_of(b, &points));
  build_store(b, top, value_binary(b, OP_MAX, top, score));
  slots_close(b, slots_of(b, &points));
  combine_across_row(tile, weights->top, MONOID_MAX);

  const Value *about = of_row(b, weights->about, points.half);
  const Value *correction = of_row(b, weights->correction, points.half);
  const Value *total = of_row(b, weights->total, points.half);
  build_for_slot(b, points.half);
  const Value *gain = row_gain(tile, weights, top);
  const Value *moved =
      plan->fuses_gain ? build_let(b, "moved", value_fused(b, top, gain, weights->headroom)) : top;
  const Value *centre = finite_centre(b, moved), *shift = value_binary(b, OP_SUB, about, centre);
  build_store(b, correction,
              power(tile, plan->fuses_gain ? shift : value_binary(b, OP_MUL, shift, gain)));
  build_store(b, about, moved);
  build_store(b, total, value_binary(b, OP_MUL, total, correction));
  slots_open(b, POLYS(points.group, points.pair));
  build_store(b, score, power(tile, exponent_of(tile, weights, score, gain, centre)));
  build_store(b, total, value_binary(b, OP_ADD, total, score));
  slots_close(b, slots_of(b, &points));
  const Term *weight =
      is_rough(tile) ? plan->product : term_binary(OP_MUL, plan->product, shrinking(plan));
  if (plan->weighting) weight = term_binary(OP_MUL, weight, plan->weighting);
  if (weight != plan->product) apply_to_scores(tile, weights, first_key, weight);
}

// Results packed in pairs already have the layout of the next product's first operand.
void weights_prepare(const RowTile *tile, const Weights *weights) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  if (weights->packed) {
    const Poly *pair = build_slot(b, "pair", build_int(b, plan->keys_per_step / QUAD));
    const Poly *low = poly_mul_int(pair, COLUMNS);
    const char *pack =
        text_format(builder_arena(b), "hd_pack_%s", type_name(plan->values.term->type));
    build_for_slot(b, pair);
    build_store(b, fragment_at(b, weights->packed, pair),
                value_call(b, TYPE_U32, pack, NO_POLYS,
                           VALUES(fragment_at(b, weights->scores, low),
                                  fragment_at(b, weights->scores, poly_add_int(low, 1)))));
    build_end(b);
  }
  Points points = points_of(tile, plan->values.width);
  const Value *sum = fragment_at(b, weights->sums, points.number);
  slots_open(b, slots_of(b, &points));
  build_store(b, sum, value_binary(b, OP_MUL, sum, of_row(b, weights->correction, points.half)));
  slots_close(b, slots_of(b, &points));
}

// ---- Results ----

static Patch row_patch(const RowTile *tile, const Weights *weights, const Points *points) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  Patch patch = patch_create(tile->scope, COLUMNS);
  patch_bind(&patch, plan->row.symbol, poly_add(tile->first_row, points->row), plan->row.extent);
  scope_bind_value(patch.scope, plan->top, of_row(b, weights->top, points->half));
  if (plan->total)
    scope_bind_value(patch.scope, plan->total, of_row(b, weights->total, points->half));
  scope_bind_value(patch.scope, plan->sum,
                   value_binary(b, OP_MUL, fragment_at(b, weights->sums, points->number),
                                of_row(b, weights->correction, points->half)));
  return patch;
}

static void multiply_in_place(Builder *b, const Value *element, const Value *factor) {
  build_store(b, element, value_binary(b, OP_MUL, element, factor));
}

// Leaves `top` and `total` as the effects mean them, and in `correction` what makes the sums so.
static void settle_rows(const RowTile *tile, const Weights *weights, const Points *points) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  const Value *top = of_row(b, weights->top, points->half);
  const Value *correction = of_row(b, weights->correction, points->half);
  combine_across_row(tile, weights->total, MONOID_SUM);
  build_for_slot(b, points->half);
  if (is_rough(tile)) {
    const Value *centre = finite_centre(b, top);
    const Value *excess = exponent_of(tile, weights, centre, row_gain(tile, weights, centre),
                                      finite_centre(b, of_row(b, weights->about, points->half)));
    build_store(b, correction, power(tile, value_unary(b, OP_NEGATE, excess)));
    multiply_in_place(b, of_row(b, weights->total, points->half), correction);
    multiply_in_place(b, correction, lower_term(tile->scope, shrinking(plan)));
  } else {
    build_store(b, correction, value_int(b, top->type, 1));
  }
  build_store(b, top, value_unfused(b, OP_MUL, top, lower_term(tile->scope, plan->scale)));
  if (plan->sum_factor)
    multiply_in_place(b, correction,
                      lower_term(row_patch(tile, weights, points).scope, plan->sum_factor));
  build_end(b);
}

// A warp fills one box of 64 columns while the accelerator empties the other.
static void store_boxes(const RowTile *tile, const Weights *weights, Memory *boxes) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  const Poly *zero = build_int(b, 0);
  const Poly *count = poly_ceil_div_int(plan->values.across.extent, STREAM_PANEL);
  const Poly *panel = build_slot(b, "panel", count);
  build_for_slot(b, panel);
  Memory *results =
      build_registers(b, "results", TYPE_F32, POLYS(build_int(b, STREAM_PANEL / ROWS)), NULL);
  Points points = points_of(tile, STREAM_PANEL);
  const Value *result = fragment_at(b, results, points.number);
  points.number = poly_add(points.number, poly_mul_int(panel, STREAM_PANEL / ROWS));
  Scope *scope = row_patch(tile, weights, &points).scope;
  scope_bind_index(scope, plan->values.across.symbol,
                   poly_add(poly_mul_int(panel, STREAM_PANEL), points.column));
  slots_open(b, slots_of(b, &points));
  build_store(b, result, lower_term(scope, plan->effect->operands.items[0]->operands.items[0]));
  slots_close(b, slots_of(b, &points));

  const Poly *which = poly_mod_int(panel, STREAM_RESULT_BOXES);
  const Value *box =
      value_address(b, value_element(b, boxes, POLYS(tile->warp, which, zero, zero)));
  // After an odd number, the next tile starts with the box that was used last.
  bool alternates = poly_equals_int(poly_mod_int(count, STREAM_RESULT_BOXES), 0);
  Scope *corner = scope_child(tile->scope);
  scope_bind_index(corner, plan->row.symbol,
                   poly_add(tile->first_row, poly_mul_int(tile->warp, STREAM_WARP_ROWS)));
  scope_bind_index(corner, plan->values.across.symbol, poly_mul_int(panel, STREAM_PANEL));
  window_send_box(corner, plan->result_window, box, results,
                  alternates ? STREAM_RESULT_BOXES - 1 : 0);
  build_end(b);
}

void weights_finish(const RowTile *tile, const Weights *weights, Memory *boxes) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  build_blank_line(b);
  Points points = points_of(tile, plan->values.width);
  settle_rows(tile, weights, &points);
  build_for_slot(b, points.half);
  Patch patch = row_patch(tile, weights, &points);
  build_if(b, patch_exists(&patch));
  if (plan->row_effects.count) {
    build_if(b, value_less(b, poly_mod_int(tile->lane, QUAD), build_int(b, 1)));
    for (int i = 0; i < plan->row_effects.count; i++)
      lower_effect(scope_child(patch.scope), plan->row_effects.items[i]);
    build_end(b);
  }
  patch.slots = POLYS(points.group, points.pair);
  patch_bind(&patch, plan->values.across.symbol, points.column, plan->values.across.extent);
  if (!boxes) patch_run(&patch, TERMS(plan->effect));
  build_end(b);
  build_end(b);
  if (boxes) store_boxes(tile, weights, boxes);
}
