#include "plan/analysis/intervals.h"

const Term *range_has(Range range, const Poly *index) {
  const Term *at = term_index(range.end->terms, index);
  return term_binary(OP_AND, term_binary(OP_LESS_EQUAL, range.start, at),
                     term_binary(OP_LESS, at, range.end));
}

const Term *range_has_one(Range range) {
  const Term *one = term_int(range.end->terms, TYPE_I64, 1);
  return term_binary(OP_EQUAL, term_binary(OP_SUB, range.end, range.start), one);
}

const Poly *poly_clamp(const Poly *index, const Poly *size) {
  return poly_min(poly_max(index, poly_int(index->algebra, 0)), poly_add_int(size, -1));
}

static const Term *cut_end(const Term *end, const Poly *size) {
  const Term *zero = term_int(end->terms, TYPE_I64, 0);
  if (term_is_constant(end, 0)) return end;
  return term_binary(OP_MAX, term_binary(OP_MIN, end, term_index(end->terms, size)), zero);
}

Range range_cut(Range range, const Poly *size) {
  return (Range){range.symbol, cut_end(range.start, size), cut_end(range.end, size)};
}

const Term *range_is_inside(Range range, const Poly *size) {
  Terms *terms = range.end->terms;
  const Term *fits =
      term_binary(OP_AND, term_binary(OP_LESS_EQUAL, term_int(terms, TYPE_I64, 0), range.start),
                  term_binary(OP_LESS_EQUAL, range.end, term_index(terms, size)));
  return term_binary(OP_OR, term_binary(OP_LESS_EQUAL, range.end, range.start), fits);
}

static bool is_index(const Term *term, const Symbol *index) {
  return term->kind == TERM_INDEX && term->index == index->poly;
}

// Sets the end that one comparison gives, unless there is one already.
static bool add_end(const Term *comparison, Range *range) {
  static const Op ORDERS[] = {OP_LESS, OP_LESS_EQUAL, OP_GREATER, OP_GREATER_EQUAL};
  if (term_applies(comparison, OP_AND))
    return add_end(comparison->operands.items[0], range) &&
           add_end(comparison->operands.items[1], range);
  if (!term_applies_any(comparison, ORDERS, COUNT_OF(ORDERS))) return false;
  Op op = comparison->op;
  bool is_rising = op == OP_LESS || op == OP_LESS_EQUAL;
  bool is_strict = op == OP_LESS || op == OP_GREATER;
  const Term *lower = comparison->operands.items[!is_rising];
  const Term *upper = comparison->operands.items[is_rising];
  bool is_end = is_index(lower, range->symbol);
  const Term *limit = is_end ? upper : lower, **end = is_end ? &range->end : &range->start;
  if (*end || !is_index(is_end ? lower : upper, range->symbol) || term_uses(limit, range->symbol))
    return false;
  if (is_strict == is_end) {
    *end = limit;
    return true;
  }
  if (term_may_be_huge(limit))
    limit = term_binary(OP_MIN, limit, term_int(limit->terms, TYPE_I64, LONGEST_RANGE));
  *end = term_binary(OP_ADD, limit, term_int(limit->terms, TYPE_I64, 1));
  return true;
}

bool mask_as_range(const Term *mask, const Symbol *index, Range *range) {
  *range = (Range){index, NULL, NULL};
  if (mask->kind == TERM_CHECK) mask = mask->operands.items[1];
  return mask->has_read && add_end(mask, range) && (!range->start || term_is_safe(range->start)) &&
         (!range->end || term_is_safe(range->end));
}

const Term *term_at_extreme(const Term *term, const AxisList *axes, bool is_greatest) {
  static const Op RISING[] = {OP_ADD, OP_MIN, OP_MAX, OP_AND};
  static const Op FALLING[] = {OP_SUB, OP_GREATER, OP_GREATER_EQUAL};
  static const Op RISING_LAST[] = {OP_LESS, OP_LESS_EQUAL};
  enum { LARGEST_WALKED = 64 };
  SymbolList symbols = axes_symbols(term_arena(term), axes);
  if (!term_uses_any(term, &symbols)) return term;
  if (term->kind == TERM_INDEX) {
    PolyBounds bounds = poly_bounds(term->index, &symbols);
    const Poly *bound = is_greatest ? bounds.high : bounds.low;
    return bound ? term_index(term->terms, bound) : NULL;
  }
  bool first_falls = term_applies_any(term, RISING_LAST, COUNT_OF(RISING_LAST));
  bool last_falls = term_applies_any(term, FALLING, COUNT_OF(FALLING));
  if (term->size > LARGEST_WALKED ||
      !(first_falls || last_falls || term_applies_any(term, RISING, COUNT_OF(RISING))))
    return NULL;
  const Term *const *operands = term->operands.items;
  bool may_wrap =
      (term->op == OP_ADD || term->op == OP_SUB) &&
      (term->type != TYPE_I64 || term_may_be_huge(operands[0]) || term_may_be_huge(operands[1]));
  const Term *first = term_at_extreme(operands[0], axes, is_greatest != first_falls);
  const Term *last = term_at_extreme(operands[1], axes, is_greatest != last_falls);
  return first && last && !may_wrap ? term_binary(term->op, first, last) : NULL;
}

// The size that a check's condition compares the index itself with, or null.
static const Poly *compared_size(const Term *condition, const Symbol *index) {
  PolyList facts = {0};
  term_add_facts(condition, true, &facts);
  for (int i = 0; i < facts.count; i++) {
    const Poly *size = poly_add_int(poly_add(facts.items[i], index->poly), 1);
    if (poly_is_host(size)) return size;
  }
  return NULL;
}

const Poly *term_checked_size(const Term *body, const Symbol *index, int *site) {
  TermList certain = term_certain_subterms(body);
  for (int i = 0; i < certain.count; i++) {
    const Term *check = certain.items[i];
    if (check->kind != TERM_CHECK || !term_uses(check->operands.items[0], index)) continue;
    const Poly *size = compared_size(check->operands.items[0], index);
    *site = check->site;
    if (size) return size;
  }
  return NULL;
}
