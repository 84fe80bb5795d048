// Recognises the sums that can be taken about a running centre.
#include "plan/analysis/running.h"

static bool is_exponential(const Term *term, const Term *x, const Term *top) {
  return term_applies(term, OP_EXP) &&
         term_with_method(term->operands.items[0], METHOD_ANY) == term_binary(OP_SUB, x, top);
}

bool running_is_exponentials(const Term *body, const Term *x, const Term *top) {
  if (!type_is_float(x->type) || body->type != x->type) return false;
  const Term *const *operands = body->operands.items;
  for (int i = 0; i < 2 && term_applies(body, OP_MUL); i++)
    if (is_exponential(operands[i], x, top)) return !term_contains(operands[1 - i], top);
  return is_exponential(body, x, top);
}

const Term *running_squares_centre(const Term *body, const Term *x) {
  if (!type_is_float(body->type)) return NULL;
  const Term *factors[2];
  if (!term_as_product(body, factors) || factors[0] != factors[1] ||
      !term_applies(factors[0], OP_SUB))
    return NULL;
  const Term *const *sides = factors[0]->operands.items;
  if (sides[0] == x) return sides[1];
  return sides[1] == x ? sides[0] : NULL;
}
