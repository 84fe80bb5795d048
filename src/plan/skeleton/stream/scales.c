// Scales within the first product, as in `sum[d](Q[i, d] * s * K[j, d])`.
//
// A scale may be what keeps its operand's products in range, so it stays with that operand. Tensor
// cores take only bare 16-bit values, so there it moves to the score. No product of f16 can leave
// the range. For bf16, a launch first copies the operand with the scale's power of two, which that
// type holds exactly, and only the rest of the scale moves.
#include "plan/skeleton/stream/steps.h"

static bool is_scaled_operand(const Term *term, const void *depth) {
  if (!term_applies(term, OP_MUL) && !term_applies(term, OP_DIV)) return true;
  const Term *x = term->operands.items[0], *y = term->operands.items[1];
  if (term_uses(x, depth) && term_uses(y, depth)) return false;
  return is_scaled_operand(term_uses(x, depth) ? x : y, depth);
}

// The greatest power of two within its magnitude, or 1 if there is none.
static const Term *power_within(const Term *x) {
  const Term *bits = term_unary(OP_FLOOR, term_unary(OP_LOG2, term_unary(OP_ABS, x)));
  const Term *is_normal =
      term_binary(OP_LESS, term_unary(OP_ABS, bits), term_int(x->terms, x->type, 128));
  return term_select(is_normal, term_unary(OP_EXP2, bits), term_int(x->terms, x->type, 1));
}

// The read of a new copy of the value, which a launch before the stream fills.
static const Term *copy_first(Streamer *streamer, const Term *value, Axis depth) {
  Axis key = streamer->stream->key;
  Plan *plan = streamer->plan;
  AxisList axes = {0};
  for (int i = 0; i < streamer->axes.count; i++)
    if (term_uses(value, streamer->axes.items[i].symbol))
      LIST_PUSH(plan->arena, &axes, streamer->axes.items[i]);
  if (term_uses(value, key.symbol)) LIST_PUSH(plan->arena, &axes, key);
  LIST_PUSH(plan->arena, &axes, depth);
  const Tensor *source = term_find(value, TERM_READ).items[0]->read.tensor;
  const char *name = text_format(plan->arena, "%s_scaled", source->name);
  const Term *place = group_add_buffer(plan, streamer->group, name, TYPE_BF16, &axes);
  stream_add_launch(streamer, &streamer->group->before, &axes,
                    term_store(place, term_cast(value, TYPE_BF16)));
  return term_cast(place, value->type);
}

// Adds the factors of an operand and its scales, all of them apart.
static void add_apart(Streamer *streamer, const Term *scaled, Axis depth, FactorList *result) {
  Arena *arena = streamer->plan->arena;
  FactorList factors = term_factors(scaled, (Factoring){.opens_quotients = true}), scales = {0};
  const Term *operand = scaled;
  for (int i = 0; i < factors.count; i++) {
    Factor factor = factors.items[i];
    FactorList *side = term_is_modest(factor.term) ? result : &scales;
    if (term_uses(factor.term, depth.symbol))
      operand = factor.term;
    else
      LIST_PUSH(arena, side, factor);
  }
  const Term *scale = term_with_factors(term_int(scaled->terms, scaled->type, 1), scales);
  if (scales.count && narrow_type(operand) == TYPE_BF16 && operand->has_read &&
      term_is_safe(scaled)) {
    const Term *power = power_within(scale);
    operand = copy_first(streamer, term_binary(OP_MUL, operand, power), depth);
    scale = term_binary(OP_DIV, scale, power);
  }
  LIST_PUSH(arena, result, (Factor){operand, false});
  LIST_PUSH(arena, result, (Factor){scale, false});
}

static bool is_16_bit_operand(const Term *scaled, const Symbol *depth) {
  FactorList factors = term_factors(scaled, (Factoring){.opens_quotients = true});
  for (int i = 0; i < factors.count; i++)
    if (term_uses(factors.items[i].term, depth) &&
        (factors.items[i].divides || type_bytes(narrow_type(factors.items[i].term)) > 2))
      return false;
  return true;
}

FactorList stream_first_factors(Streamer *streamer, const Term *body, Axis across) {
  const Symbol *depth = across.symbol;
  Factoring how = {.opens_quotients = true, .is_whole = is_scaled_operand, .context = depth};
  FactorList whole = term_factors(body, how), apart = {0};
  for (int i = 0; i < whole.count; i++)
    if (!is_16_bit_operand(whole.items[i].term, depth)) return whole;
  for (int i = 0; i < whole.count; i++) {
    if (term_uses(whole.items[i].term, depth) && !whole.items[i].divides)
      add_apart(streamer, whole.items[i].term, across, &apart);
    else
      LIST_PUSH(streamer->plan->arena, &apart, whole.items[i]);
  }
  return apart;
}
