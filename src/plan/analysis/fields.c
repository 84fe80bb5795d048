#include "plan/analysis/fields.h"

static bool is_within(const Term *term, int64_t low, int64_t high) {
  Interval interval = term_interval(term);
  return interval.low >= low && interval.high <= high;
}

Field term_as_field(const Term *term) {
  if (term->kind != TERM_CAST || term->type != TYPE_F32 ||
      term->operands.items[0]->type != TYPE_I32)
    return (Field){0};
  const Term *masked = term->operands.items[0], *zero = term_int(term->terms, TYPE_I32, 0);
  if (term_applies(masked, OP_SUB) && is_within(masked->operands.items[1], 0, UINT8_MAX)) {
    zero = masked->operands.items[1];
    masked = masked->operands.items[0];
  }
  if (!term_applies(masked, OP_BIT_AND)) return (Field){0};
  const Term *shifted = masked->operands.items[0], *mask = masked->operands.items[1];
  if (!term_applies(shifted, OP_SHIFT_RIGHT) || mask->kind != TERM_CONSTANT ||
      !is_within(mask, 0, UINT8_MAX) || !is_within(shifted->operands.items[1], 0, 31))
    return (Field){0};
  return (Field){shifted->operands.items[0], term_cast(shifted->operands.items[1], TYPE_I32),
                 (int)mask->constant.i, zero};
}

static const Term *converted_from(const Term *term, Type type) {
  return term->kind == TERM_CAST && term->operands.items[0]->type == type ? term->operands.items[0]
                                                                          : NULL;
}

// The field becomes the fraction of a float, so it and its zero must fit one. It must also lie
// within its element, since the next is beside it in a register.
static NarrowField narrow_field(const Term *term, const Term *scale, Type type) {
  Field field = term_as_field(term);
  if (!field.word) return (NarrowField){0};
  const Term *read = field.word->kind == TERM_CAST ? field.word->operands.items[0] : field.word;
  int one = 1 << float_format(type)->fraction_bits, bits = 8 * type_bytes(read->type);
  bool fits = read->kind == TERM_READ && type_is_integer(read->type) && bits <= 32 &&
              field.mask < one && is_within(field.zero, 0, one) &&
              (int64_t)field.mask << term_interval(field.shift).high < INT64_C(1) << bits;
  return fits ? (NarrowField){field, read, scale} : (NarrowField){0};
}

NarrowField term_as_narrow_field(const Term *term, Type type) {
  if (type != TYPE_F16 && type != TYPE_BF16) return (NarrowField){0};
  const Term *rounded = converted_from(term, type);
  if (rounded) term = converted_from(rounded, TYPE_F32);
  if (!term) return (NarrowField){0};
  for (int i = 0; i < 2 && rounded && term_applies(term, OP_MUL); i++)
    if (converted_from(term->operands.items[i], type))
      return narrow_field(term->operands.items[1 - i], term->operands.items[i], type);
  return narrow_field(term, NULL, type);
}
