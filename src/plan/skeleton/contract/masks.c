// Products that leave some terms out, by a condition or by a range that varies.
//
// Tensor cores cannot skip a term, but they can multiply it by zero. That gives the same sum unless
// the other factor is infinite or NaN, which a proviso rules out.
#include "plan/skeleton/contract/contraction.h"

#include <math.h>

static bool uses_only(const Term *condition, const Term *factor, const AxisList *batch) {
  for (int i = 0; i < condition->symbols.count; i++) {
    const Symbol *symbol = condition->symbols.items[i];
    if (!symbol_is_host(symbol) && !term_uses(factor, symbol) && !axes_find(batch, symbol))
      return false;
  }
  return true;
}

// A part that reads memory may rely on the one before it, so those stay together.
static void add_conditions(const Term *mask, TermList *conditions) {
  if (term_applies(mask, OP_AND) && !mask->has_read) {
    add_conditions(mask->operands.items[0], conditions);
    add_conditions(mask->operands.items[1], conditions);
  } else if (!term_is_constant(mask, true) && !LIST_HAS(conditions, mask)) {
    LIST_PUSH(term_arena(mask), conditions, mask);
  }
}

// The factor where the conditions with a bit in `chosen` hold, and otherwise zero.
static const Term *masked(const Term *factor, const TermList *conditions, unsigned chosen) {
  const Term *mask = term_int(factor->terms, TYPE_BOOL, true);
  for (int i = 0; i < conditions->count; i++)
    if (chosen >> i & 1) mask = term_binary(OP_AND, mask, conditions->items[i]);
  return term_select(mask, factor, term_int(factor->terms, factor->type, 0));
}

// Gives each condition to a factor that varies wherever it does, and to both only if both need it
// to stay within their arrays.
static bool share_mask(const Contraction *c, const Term *mask, const Term *const *factors,
                       const Term **results) {
  enum { MOST_CONDITIONS = 31 };
  TermList conditions = {0};
  add_conditions(mask, &conditions);
  if (conditions.count > MOST_CONDITIONS) return false;
  unsigned chosen[2] = {0, 0}, all = (1U << conditions.count) - 1;
  for (int n = 0; n < conditions.count; n++)
    for (int turn = 0; turn < 2 && !((chosen[0] | chosen[1]) >> n & 1); turn++)
      for (int i = 0; i < 2; i++) // Failing both, a factor comes to vary with the batch.
        chosen[i] |= (unsigned)uses_only(conditions.items[n], factors[i],
                                         turn ? &c->axes[ROLE_BATCH] : &(AxisList){0})
                     << n;
  for (int i = 1; i >= 0; i--) {
    for (unsigned bit = 1; bit < 1U << conditions.count; bit *= 2)
      if (chosen[0] & chosen[1] & bit &&
          term_is_safe(masked(factors[i], &conditions, chosen[i] & ~bit)))
        chosen[i] &= ~bit;
    results[i] = masked(factors[i], &conditions, chosen[i]);
    // Under the whole mask, a factor reads and checks just what the product would.
    if (chosen[i] != all && !term_is_safe(results[i])) return false;
  }
  return (chosen[0] | chosen[1]) == all;
}

static const Term *range_mask(const Contraction *c) {
  Terms *terms = c->plan->terms;
  const Poly *index = c->axes[ROLE_REDUCED].items[0].symbol->poly;
  return term_binary(OP_AND, term_less(terms, c->start, poly_add_int(index, 1)),
                     term_less(terms, index, c->end));
}

void contraction_mask_factors(Contraction *c) {
  const Term *product = c->body, *mask = c->end ? range_mask(c) : NULL;
  bool is_selected =
      term_applies(product, OP_SELECT) && term_is_constant(product->operands.items[2], 0);
  if (is_selected) {
    mask =
        mask ? term_binary(OP_AND, mask, product->operands.items[0]) : product->operands.items[0];
    product = product->operands.items[1];
  }
  const Term *factors[2];
  if (!mask || c->reduction->monoid != MONOID_SUM || product->type != TYPE_F32 ||
      !term_applies(product, OP_MUL) || !share_mask(c, mask, product->operands.items, factors))
    return;
  const Term *zero = term_int(c->plan->terms, product->type, 0);
  c->zeroed_product = term_binary(OP_MUL, factors[0], factors[1]);
  for (int i = 0; i < 2; i++)
    if (factors[1 - i] != product->operands.items[1 - i])
      LIST_PUSH(c->plan->arena, &c->must_be_finite, factors[i]);
  // Masked factors can be read ahead, where the bare ones might overrun.
  if (is_selected) c->body = term_select(c->body->operands.items[0], c->zeroed_product, zero);
}

bool contraction_needs_provisos(const Contraction *c) {
  if (!c->zeroed_product || !contraction_is_large(c)) return false;
  Contraction zeroed = *c;
  zeroed.body = c->zeroed_product;
  contraction_find_operands(&zeroed);
  return tensor_cores_could_take(&zeroed);
}

bool contraction_zero_masked_terms(Contraction *c) {
  if (!c->zeroed_product || !contraction_takes_provisos(c) || !contraction_is_large(c))
    return false;
  for (int i = 0; i < c->must_be_finite.count; i++)
    contraction_add_proviso(c, (Proviso){c->must_be_finite.items[i], .most = INFINITY});
  c->body = c->zeroed_product;
  contraction_find_operands(c);
  return true;
}
