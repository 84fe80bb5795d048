#include "plan/analysis/factors.h"

#include "ir/scalar.h"

// These walk a term as a tree, which shared subterms could make exponentially large.
enum { MOST_OPENED = 256, LARGEST_SIGNED = 4096 };

// Whether it is a cast of a product or a negation that is, but for rounding, that operation on
// casts.
static bool distributes(const Term *cast) {
  if (cast->kind != TERM_CAST || cast->type != type_widened(cast->type)) return false;
  const Term *inner = cast->operands.items[0];
  if (!term_applies(inner, OP_MUL) && !term_applies(inner, OP_NEGATE)) return false;
  if (type_is_float(inner->type)) return cast->type == TYPE_F64;
  double most = 1;
  for (int i = 0; i < inner->operands.count; i++) most *= term_magnitude(inner->operands.items[i]);
  return type_is_signed(inner->type) && most < (double)type_highest(inner->type).i;
}

// ---- Factors ----

typedef struct {
  Factoring how;
  int opened;
  FactorList factors;
} Factoriser;

static void add_factors(Factoriser *factoriser, const Term *term) {
  const Factoring *how = &factoriser->how;
  const Term *const *operands = term->operands.items;
  bool is_quotient =
      how->opens_quotients && term_applies(term, OP_DIV) && !term_is_constant(operands[0], 1);
  bool is_cast = how->opens_casts && distributes(term) && term_applies(operands[0], OP_MUL);
  if (!(term_applies(term, OP_MUL) || is_quotient || is_cast) ||
      factoriser->opened == MOST_OPENED || (how->is_whole && how->is_whole(term, how->context))) {
    LIST_PUSH(term_arena(term), &factoriser->factors, (Factor){term, false});
    return;
  }
  factoriser->opened++;
  if (is_cast) operands = operands[0]->operands.items;
  add_factors(factoriser, term_cast(operands[0], term->type));
  if (is_quotient)
    LIST_PUSH(term_arena(term), &factoriser->factors, (Factor){operands[1], true});
  else
    add_factors(factoriser, term_cast(operands[1], term->type));
}

FactorList term_factors(const Term *product, Factoring how) {
  Factoriser factoriser = {.how = how};
  add_factors(&factoriser, product);
  return factoriser.factors;
}

const Term *term_with_factors(const Term *term, FactorList factors) {
  for (int i = 0; i < factors.count; i++)
    term = term_binary(factors.items[i].divides ? OP_DIV : OP_MUL, term, factors.items[i].term);
  return term;
}

const Term *factors_product(FactorList factors) {
  int first = 0;
  while (first < factors.count && factors.items[first].divides) first++;
  if (first == factors.count) return NULL;
  FactorList before = {factors.items, first, 0};
  FactorList after = {factors.items + first + 1, factors.count - first - 1, 0};
  return term_with_factors(term_with_factors(factors.items[first].term, before), after);
}

const Term *factor_multiplier(Factor factor) {
  const Term *term = factor.term;
  return factor.divides ? term_binary(OP_DIV, term_int(term->terms, term->type, 1), term) : term;
}

bool sum_can_lose_factors(const Term *sum) {
  for (int i = 0; i < sum->bound.count; i++) {
    Range range = term_range(sum, i);
    if (range.start->kind != TERM_INDEX || range.end->kind != TERM_INDEX ||
        !poly_proves_less(range.start->index, range.end->index, terms_facts(sum->terms)))
      return false;
  }
  return true;
}

// ---- Signs ----

// Whether negating this operand negates the term.
static bool passes_sign(const Term *term, int operand) {
  if (term_applies(term, OP_SELECT))
    return operand == 1 && term_is_constant(term->operands.items[2], 0);
  return term_applies(term, OP_MUL) || term_applies(term, OP_DIV) || distributes(term);
}

const Term *term_without_sign(const Term *product, bool *is_negative) {
  if (product->size > LARGEST_SIGNED || product->method) return product;
  if (term_applies(product, OP_NEGATE)) {
    *is_negative = !*is_negative;
    return term_without_sign(product->operands.items[0], is_negative);
  }
  if (product->operands.count > MAX_ARITY) return product;
  const Term *operands[MAX_ARITY];
  for (int i = 0; i < product->operands.count; i++) {
    operands[i] = product->operands.items[i];
    if (passes_sign(product, i)) operands[i] = term_without_sign(operands[i], is_negative);
  }
  return term_named(term_with_operands(product, operands), product->name);
}

bool term_is_zero_product(const Term *term) {
  const Term *const *operands = term->operands.items;
  if (term->kind == TERM_CAST || term_applies(term, OP_NEGATE))
    return term_is_zero_product(operands[0]);
  if (term_applies(term, OP_MUL))
    return term_is_zero_product(operands[0]) || term_is_zero_product(operands[1]);
  if (term_applies(term, OP_SELECT))
    return term_is_zero_product(operands[1]) && term_is_zero_product(operands[2]);
  return term_is_constant(term, 0);
}
