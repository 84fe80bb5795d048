// How large values can be, which says whether 32 bits hold a sum, whether 64 hold a range's length,
// and whether a float can overflow.
#include <math.h>

#include "plan/ir/term.h"

// The bound walks a term as a tree.
enum { LARGEST_BOUNDED = 64 };
static const double UNBOUNDED = 0x1p64;

double term_magnitude(const Term *term) {
  const Term *const *operands = term->operands.items;
  if (type_is_float(term->type) || term->size > LARGEST_BOUNDED) return UNBOUNDED;
  double most = UNBOUNDED;
  if (term->kind == TERM_CAST || term->kind == TERM_BIND || term_applies(term, OP_ABS) ||
      term_applies(term, OP_NEGATE))
    most = term_magnitude(operands[0]);
  else if (term_applies(term, OP_ADD) || term_applies(term, OP_SUB))
    most = term_magnitude(operands[0]) + term_magnitude(operands[1]);
  else if (term_applies(term, OP_MUL))
    most = term_magnitude(operands[0]) * term_magnitude(operands[1]);
  else if (term_applies(term, OP_MIN) || term_applies(term, OP_MAX))
    most = fmax(term_magnitude(operands[0]), term_magnitude(operands[1]));
  else if (term_applies(term, OP_SELECT))
    most = fmax(term_magnitude(operands[1]), term_magnitude(operands[2]));
  else if (term->kind == TERM_CONSTANT && term->type != TYPE_U64)
    most = fabs((double)term->constant.i);
  // Only a signed type that holds the result is sure not to wrap it.
  if (type_is_signed(term->type) && most <= (double)type_highest(term->type).i) return most;
  Interval range = term_interval(term);
  return term->type == TYPE_U64 ? UNBOUNDED : fmax(-(double)range.low, (double)range.high);
}

// Sizes count things in memory. A size expression that the class does not bound may be anything,
// and so may an index that runs to one, or to a 64-bit value from an array.
static bool may_be_huge(const Poly *poly) {
  for (int i = 0; i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    if (symbol->kind == SYMBOL_VAR && symbol->var->kind == VAR_SIZE) continue;
    Interval interval = poly_interval(symbol->poly);
    if (interval.low > -LONGEST_RANGE / 2 && interval.high < LONGEST_RANGE / 2) continue;
    if (!symbol->low || !symbol->high || may_be_huge(symbol->low) || may_be_huge(symbol->high))
      return true;
  }
  return false;
}

bool poly_length_may_overflow(const Poly *start, const Poly *end) {
  return !poly_equals_int(start, 0) && !poly_is_int(poly_sub(end, start), NULL) &&
         (may_be_huge(start) || may_be_huge(end));
}

bool term_may_be_huge(const Term *term) {
  if (term->kind == TERM_INDEX) return may_be_huge(term->index);
  return term_magnitude(term) >= (double)LONGEST_RANGE / 2;
}

// Sizes are far from overflowing or underflowing a float, and so are modest powers of them.
bool term_is_modest(const Term *term) {
  enum { LARGEST = 12 };
  const Term *const *operands = term->operands.items;
  if (term->kind == TERM_CONSTANT)
    return type_is_float(term->type) && term->constant.f > 1e-9 && term->constant.f < 1e9;
  if (term->kind == TERM_INDEX)
    return poly_is_host(term->index) && poly_interval(term->index).low > 0;
  if (term->kind == TERM_CAST) return type_is_float(term->type) && term_is_modest(operands[0]);
  if (term->size > LARGEST) return false;
  if (term_applies(term, OP_SQRT) || term_applies(term, OP_RSQRT))
    return term_is_modest(operands[0]);
  if (term_applies(term, OP_POW))
    return term_is_modest(operands[0]) && operands[1]->kind == TERM_CONSTANT &&
           fabs(operands[1]->constant.f) <= 1;
  return (term_applies(term, OP_MUL) || term_applies(term, OP_DIV)) &&
         term_is_modest(operands[0]) && term_is_modest(operands[1]);
}
