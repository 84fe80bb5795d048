#include "plan/analysis/pieces.h"

#include <math.h>

#include "ir/scalar.h"
#include "plan/analysis/fields.h"
#include "plan/choose/cost.h"
#include "plan/schedule/pins.h"

// ---- What holds a term ----

static bool holds_interval(Type format, Interval interval) {
  int64_t most = INT64_C(1) << type_significant_bits(format);
  return interval.low >= -most && interval.high <= most - !type_is_float(format);
}

static bool holds_as_it_is(Type format, const Term *term) {
  Field field = term_as_field(term);
  if (field.word)
    return holds_interval(format, (Interval){-term_interval(field.zero).high, field.mask});
  if (!type_is_float(term->type)) return holds_interval(format, term_interval(term));
  if (term->kind == TERM_CONSTANT)
    return scalar_to_double(scalar_cast(term->constant, format)) == term->constant.f;
  return type_is_float(format) && float_holds_type(format, term->type);
}

static bool holds_within(Type format, const Term *term, int depth) {
  if (holds_as_it_is(format, term)) return true;
  if (depth-- == 0) return false;
  const Term *const *operands = term->operands.items;
  if (term->kind == TERM_BIND || term->kind == TERM_CHECK)
    return holds_within(format, operands[term->kind == TERM_CHECK], depth);
  if (term_applies(term, OP_SELECT))
    return holds_within(format, operands[1], depth) && holds_within(format, operands[2], depth);
  bool keeps_value = term->kind == TERM_CAST && type_bytes(term->type) >= 4 &&
                     type_is_signed(term->type) &&
                     (type_is_float(term->type) || !type_is_float(operands[0]->type));
  return keeps_value && holds_within(format, operands[0], depth);
}

bool format_holds(Type format, const Term *term) {
  enum { DEEPEST_CONVERSION = 8 };
  return holds_within(format, term, DEEPEST_CONVERSION);
}

// ---- Pieces ----

// It has at most 16 significant bits.
static bool is_product_of_two_bf16(const Term *term) {
  return term->type == TYPE_F32 && term_applies(term, OP_MUL) &&
         format_holds(TYPE_BF16, term->operands.items[0]) &&
         format_holds(TYPE_BF16, term->operands.items[1]);
}

int term_pieces(const Term *term) {
  if (format_holds(TYPE_BF16, term)) return 1;
  return format_holds(TYPE_F16, term) || is_product_of_two_bf16(term) ? 2 : MOST_PIECES;
}

// The small products come first, since tensor cores truncate to the size of what they have summed.
PiecePairs piece_pairs(int left, int right) {
  PiecePairs pairs = {.scale = ldexp(1, -PIECE_SHIFT * ((left > 1) + (right > 1)))};
  for (int rank = MOST_PIECES - 1; rank >= 0; rank--)
    for (int first = 0; first <= rank; first++) {
      if (first >= left || rank - first >= right) continue;
      pairs.pieces[pairs.count][0] = first;
      pairs.pieces[pairs.count++][1] = rank - first;
    }
  return pairs;
}

// ---- When ----

const char *emulation_obstacle(const Plan *plan, const Knobs *pinned) {
  if (plan->fp32 == FP32_IEEE)
    return "--fp32 ieee keeps f32 operands off tensor cores: cast both with bf16(...) or f16(...), "
           "or pass another mode";
  if (plan->fp32 == FP32_EMULATED || knobs_has(pinned, KNOB_UNIT)) return NULL;
  if (plan->target.is_portable) return "f32 is emulated only for a known GPU: pass --arch";
  return knobs_shape_launch(pinned)
             ? "a schedule for f32 is for unit(simt), unless it names another"
             : NULL;
}

bool emulation_pays(double seconds, double ordinary_seconds) {
  return seconds < 0.85 * ordinary_seconds;
}

bool emulation_may_pay(const Target *target, double terms) {
  return 2 * terms / target->f32_flops >= 2 * MEASURED.stream_launch_seconds;
}
