// Recognises the sums that can be taken about a running centre.
#include "plan/analysis/running.h"

static bool contains(const Term *term, const Term *part) {
  TermList subterms = term_subterms(term);
  return LIST_HAS(&subterms, part);
}

bool running_is_exponentials(const Term *body, const Term *x, const Term *top) {
  if (!type_is_float(x->type) || body->type != x->type) return false;
  const Term *const *operands = body->operands.items;
  if (term_applies(body, OP_EXP)) return operands[0] == term_binary(OP_SUB, x, top);
  if (!term_applies(body, OP_MUL) && !term_applies(body, OP_DIV)) return false;
  if (!contains(operands[1], top)) return running_is_exponentials(operands[0], x, top);
  return body->op == OP_MUL && !contains(operands[0], top) &&
         running_is_exponentials(operands[1], x, top);
}

const Term *running_squares_centre(const Term *body, const Term *x) {
  if (!type_is_float(body->type)) return NULL;
  const Term *const *operands = body->operands.items;
  bool is_square = (term_applies(body, OP_POW_INT) && term_is_constant(operands[1], 2)) ||
                   (term_applies(body, OP_MUL) && operands[0] == operands[1]);
  if (!is_square || !term_applies(operands[0], OP_SUB)) return NULL;
  const Term *const *sides = operands[0]->operands.items;
  if (sides[0] == x) return sides[1];
  return sides[1] == x ? sides[0] : NULL;
}
