// Which unit a stream runs on, and how its operands lie in their tiles.
#include "base/integer.h"
#include "plan/skeleton/contract/contraction.h"
#include "plan/skeleton/stream/steps.h"

enum {
  WIDEST_SUMS = 256, // a thread holds half as many, in registers
  MOST_TEAMS = 2,
  WIDEST_LINE = MOST_TEAMS * WIDEST_SUMS,
};

// ---- Operands ----

// A tile holds all of `across`, so its length is built into the code.
static const char *fix_width(Plan *plan, Axis *across, int most) {
  int64_t width;
  if (!class_require_constant(&plan->class, across->extent, most, &width) || width < 1)
    return text_format(
        plan->arena, "%s %s %d points, so a tile cannot hold it", across->symbol->name,
        class_at_most(&plan->class, across->extent, most) ? "is not known to have 1 to"
                                                          : "has more than",
        most);
  across->extent = poly_int(plan->algebra, width);
  return NULL;
}

static const char *fix_widths(Streamer *streamer, int most) {
  StreamPlan *stream = streamer->stream;
  const char *refusal = NULL;
  for (int i = 0; i < stream->operands.count && !refusal; i++)
    refusal = fix_width(streamer->plan, &stream->operands.items[i].across, most);
  for (int i = 0; i < stream->row_products.count && !refusal; i++)
    refusal = fix_width(streamer->plan,
                        &stream->operands.items[stream->row_products.items[i].matrix].depth, most);
  for (int i = 0; i < stream->sums.count && !refusal; i++)
    if (stream->sums.items[i].column.symbol)
      refusal = fix_width(streamer->plan, &stream->sums.items[i].column, most);
  for (int i = 0; i < stream->results.count && !refusal; i++)
    if (stream->results.items[i].column.symbol)
      refusal = fix_width(streamer->plan, &stream->results.items[i].column, most);
  return refusal;
}

static bool is_held_exactly(const Term *weight, Type type) {
  if (!term_applies(weight, OP_SELECT))
    return narrow_type(weight) == type || term_is_constant(weight, 0);
  return is_held_exactly(weight->operands.items[1], type) &&
         is_held_exactly(weight->operands.items[2], type);
}

static bool has_exponential_factor(const Term *weight) {
  if (term_applies(weight, OP_SELECT) && term_is_constant(weight->operands.items[2], 0))
    return has_exponential_factor(weight->operands.items[1]);
  FactorList factors = term_factors(weight, (Factoring){.opens_quotients = true});
  for (int i = 0; i < factors.count; i++)
    if (!factors.items[i].divides && (term_applies(factors.items[i].term, OP_EXP) ||
                                      term_applies(factors.items[i].term, OP_EXP2)))
      return true;
  return false;
}

// The language lets a softmax's weights be rounded. With no maximum, only bf16 has their range.
static bool may_round(const Streamer *streamer, const Term *weight, Type type) {
  return streamer->stream->softmax || is_held_exactly(weight, type) ||
         (type == TYPE_BF16 && streamer->has_16_bit_results && has_exponential_factor(weight));
}

// Tensor cores take the operands if all are widened from one 16-bit type.
static const char *tensor_cores_obstacle(const Streamer *streamer) {
  const StreamPlan *stream = streamer->stream;
  Arena *arena = streamer->plan->arena;
  Type type = narrow_type(stream->operands.items[0].term);
  for (int i = 0; i < stream->operands.count; i++) {
    const StreamOperand *operand = &stream->operands.items[i];
    if (operand->term->type != TYPE_F32 || narrow_type(operand->term) != type ||
        !is_16_bit_float(type))
      return text_format(
          arena, "tensor cores need all the operands cast to f16, or all to bf16, and %s%s is %s",
          term_find(operand->term, TERM_READ).count > 1 ? "the one that is computed from " : "",
          operand->name, type_name(narrow_type(operand->term)));
  }
  for (int i = 0; i < stream->sums.count; i++) {
    const StreamSum *sum = &stream->sums.items[i];
    if (sum->values >= 0 && !may_round(streamer, sum->weight, type))
      return text_format(arena, "tensor cores need the weights of %s cast to %s",
                         stream->operands.items[sum->values].name, type_name(type));
  }
  return NULL;
}

// Packing the weights rounds them, so a cast that does the same is dropped.
static void narrow_operands(StreamPlan *stream) {
  for (int i = 0; i < stream->operands.count; i++)
    stream->operands.items[i].term = stream->operands.items[i].term->operands.items[0];
  for (int i = 0; i < stream->sums.count; i++) {
    StreamSum *sum = &stream->sums.items[i];
    if (sum->values >= 0 && narrow_type(sum->weight) == stream->operands.items[0].term->type &&
        narrow_type(sum->weight->operands.items[0]) == TYPE_F32)
      sum->weight = sum->weight->operands.items[0]->operands.items[0];
  }
}

static int extent_of(Axis axis) { return (int)poly_interval(axis.extent).high; }

// Tensor cores read a walked tile either way round, so it lies as its array does.
static void orient_operand(const Streamer *streamer, StreamOperand *operand) {
  const StreamPlan *stream = streamer->stream;
  operand->copy = stream_plan_copy(streamer->plan, operand->term, operand->guard, operand->across);
  if (operand->copy.staging != STAGING_ASYNC && operand->is_walked && stream->unit != UNIT_SIMT &&
      extent_of(operand->across) <= WIDEST_SUMS) {
    Operand turned = stream_plan_copy(streamer->plan, operand->term, operand->guard, stream->key);
    operand->is_transposed = turned.staging == STAGING_ASYNC;
    if (operand->is_transposed) operand->copy = turned;
  }
  operand->copy.name = operand->name;
}

// Each team of wgmma has 64, 128 or 256 columns of a second product.
static void pad_widths(StreamPlan *stream) {
  stream->teams = 1;
  for (int i = 0; i < stream->operands.count; i++)
    if (stream->operands.items[i].in_second &&
        extent_of(stream->operands.items[i].across) > WIDEST_SUMS)
      stream->teams = MOST_TEAMS;
  for (int i = 0; i < stream->operands.count; i++) {
    StreamOperand *operand = &stream->operands.items[i];
    int unit = (stream->unit == UNIT_WGMMA ? STREAM_PANEL : FRAGMENT) *
               (operand->in_second ? stream->teams : 1);
    operand->width = (int)int_round_up(extent_of(operand->across), unit);
    if (stream->unit == UNIT_WGMMA && operand->in_second)
      operand->width = (int)int_ceil_power_of_two(operand->width);
  }
}

// ---- Rows ----

// One long index fills a tile by itself. Short ones are merged, so that all the queries of a group
// share one pass over its keys.
static void choose_row_axis(Streamer *streamer) {
  Plan *plan = streamer->plan;
  StreamPlan *stream = streamer->stream;
  const AxisList *rows = &streamer->rows;
  int longest = -1;
  for (int i = 0; i < rows->count; i++)
    if (!class_at_most(&plan->class, rows->items[i].extent, GROUP_ROWS / 2) &&
        (longest < 0 || class_estimate(&plan->class, rows->items[i].extent) >=
                            class_estimate(&plan->class, rows->items[longest].extent)))
      longest = i;
  if (longest >= 0) {
    stream->row = rows->items[longest];
    for (int i = 0; i < rows->count; i++)
      if (i != longest) LIST_PUSH(plan->arena, &stream->batch, rows->items[i]);
    return;
  }
  if (!rows->count)
    group_remark(plan, streamer->group,
                 "Each row has keys or values of its own, so a tile has just one.");
  Table parts = {.arena = plan->arena};
  stream->row = rows->count
                    ? axes_merge(rows, &parts)
                    : axis_create(text_format(plan->arena, "%s_row", stream->key.symbol->name),
                                  poly_int(plan->algebra, 1));
  stream_substitute(stream, &parts);
}

// ---- Units ----

bool stream_wgmma_takes_tile(int rows, int keys) {
  return rows % GROUP_ROWS == 0 && rows <= 3 * GROUP_ROWS && keys % FRAGMENT == 0 &&
         keys <= 2 * STREAM_PANEL;
}

static bool wgmma_takes_pinned_tile(const Streamer *streamer) {
  const Knobs *pinned = &streamer->group->pinned;
  const StreamPlan *stream = streamer->stream;
  return stream_wgmma_takes_tile(
      knobs_get(pinned, KNOB_BLOCK, stream->row.symbol->name, GROUP_ROWS),
      knobs_get(pinned, KNOB_BLOCK, stream->key.symbol->name, 64));
}

static const char *wgmma_obstacle(Streamer *streamer) {
  Plan *plan = streamer->plan;
  const StreamPlan *stream = streamer->stream;
  const char *obstacle = wgmma_target_obstacle(&plan->target);
  for (int i = 0; i < stream->operands.count && !obstacle; i++) {
    const StreamOperand *operand = &stream->operands.items[i];
    const Operand *copy = &operand->copy;
    Axis tiled[] = {operand->across, stream_line_axis(stream, operand)};
    if (copy->lookups.count) return text_format(plan->arena, "%s is looked up", operand->name);
    if (operand->guard) return text_format(plan->arena, "%s is masked", operand->name);
    if (copy->staging != STAGING_ASYNC || !window_can_clip(copy->read, tiled[0].symbol) ||
        !window_can_clip(copy->read, tiled[1].symbol))
      return text_format(plan->arena, "%s is not a plain read of lines aligned to 16 bytes",
                         operand->name);
    obstacle = operand_window_obstacle(plan, copy, &(AxisList){tiled, 2, 0});
  }
  return obstacle;
}

static bool wants_wgmma(Streamer *streamer, int pinned) {
  if (streamer->stream->unit == UNIT_SIMT || pinned >= 0) return pinned == UNIT_WGMMA;
  return !stream_decodes(streamer) && wgmma_takes_pinned_tile(streamer);
}

static bool emulates(const Streamer *streamer, int pinned) {
  enum { WIDEST_EMULATED = 128 }; // a step's sums wait in registers beside the totals
  Plan *plan = streamer->plan;
  const StreamPlan *stream = streamer->stream;
  if (stream_type(stream) != TYPE_F32 || plan->target.sm < 80 ||
      (pinned >= 0 && pinned != UNIT_MMA) || emulation_obstacle(plan, &streamer->group->pinned))
    return false;
  int width = 0;
  for (int i = 0; i < stream->operands.count; i++)
    width = (int)int_max(width, extent_of(stream->operands.items[i].across));
  if (width > WIDEST_EMULATED || pinned >= 0) return width <= WIDEST_EMULATED;
  if (stream_decodes(streamer)) return false;
  const Poly *points = poly_mul(axes_points(plan->algebra, &stream->batch),
                                poly_mul(stream->row.extent, stream->key.extent));
  return emulation_pays(1 / stream_f32_flops(&plan->target, true),
                        1 / stream_f32_flops(&plan->target, false)) &&
         emulation_may_pay(&plan->target,
                           2.0 * width * (double)class_magnitude(&plan->class, points));
}

const char *stream_choose_unit(Streamer *streamer) {
  StreamPlan *stream = streamer->stream;
  int pinned = knobs_get(&streamer->group->pinned, KNOB_UNIT, NULL, -1);
  const char *obstacle = pinned == UNIT_SIMT ? NULL : tensor_cores_obstacle(streamer);
  stream->unit = obstacle || pinned == UNIT_SIMT ? UNIT_SIMT : UNIT_MMA;
  const char *refusal = fix_widths(streamer, stream->unit == UNIT_SIMT ? WIDEST_SUMS : WIDEST_LINE);
  if (refusal) return refusal;
  choose_row_axis(streamer);
  if (stream->unit != UNIT_SIMT) narrow_operands(stream);
  for (int i = 0; i < stream->operands.count; i++)
    orient_operand(streamer, &stream->operands.items[i]);
  if (!obstacle && wants_wgmma(streamer, pinned) && !(obstacle = wgmma_obstacle(streamer)))
    stream->unit = UNIT_WGMMA;
  stream->obstacle = obstacle;
  stream->is_emulated = stream->unit == UNIT_SIMT && emulates(streamer, pinned);
  if (stream->is_emulated) {
    group_remark(streamer->plan, streamer->group, "It emulates f32 by products of bf16 pieces.");
    obstacle = NULL;
  }
  if (obstacle && pinned > (int)stream->unit) return obstacle;
  // A target that lacks wgmma loses nothing on mma.
  if (obstacle && !(stream->unit == UNIT_MMA && wgmma_target_obstacle(&streamer->plan->target)))
    group_remark(streamer->plan, streamer->group, "It runs on %s: %s.",
                 knob_info(KNOB_UNIT)->words[stream->unit], obstacle);
  pad_widths(stream);
  return NULL;
}
