// The ranges that a term binds, and the intervals of the integers that bound them.
#include "base/integer.h"
#include "ir/scalar.h"
#include "plan/ir/term.h"

static Interval table_interval(const Term *lookup) {
  Interval interval = {INT64_MAX, INT64_MIN};
  for (int64_t i = table_element_count(lookup->table) - 1; i >= 0; i--) {
    int64_t element = scalar_cast(lookup->table->elements[i], lookup->type).i;
    interval = (Interval){int_min(interval.low, element), int_max(interval.high, element)};
  }
  return interval;
}

Interval term_interval(const Term *term) {
  if (term->kind == TERM_INDEX) return poly_interval(term->index);
  if (term->type == TYPE_U64 || type_is_float(term->type)) return (Interval){INT64_MIN, INT64_MAX};
  if (term->kind == TERM_TABLE) return table_interval(term);
  Interval whole = {type_lowest(term->type).i, type_highest(term->type).i};
  const Term *const *operands = term->operands.items;
  Scalar right;
  if (term->kind == TERM_CONSTANT) return (Interval){term->constant.i, term->constant.i};
  if (term->kind == TERM_CAST) {
    Interval inner = term_interval(operands[0]);
    if (inner.low >= whole.low && inner.high <= whole.high) return inner;
  } else if (term_applies(term, OP_MOD) && term_as_scalar(operands[1], &right) && right.i > 0) {
    return (Interval){0, right.i - 1};
  } else if (term_applies(term, OP_BIT_AND) && term_as_scalar(operands[1], &right) &&
             right.i >= 0) {
    return (Interval){0, right.i};
  }
  return whole;
}

const Symbol *term_create_symbol(const Term *value) {
  Algebra *algebra = terms_algebra(value->terms);
  Interval interval = term_interval(value);
  Symbol symbol = {.kind = SYMBOL_INDEX, .name = "at"};
  if (interval.low >= INT32_MIN) symbol.low = poly_int(algebra, interval.low);
  if (interval.high <= UINT32_MAX) symbol.high = poly_int(algebra, interval.high);
  return symbol_create(algebra, symbol);
}

Range range_create(const char *name, const Term *start, const Term *end) {
  Algebra *algebra = terms_algebra(start->terms);
  int64_t lowest = term_interval(start).low;
  int64_t highest = term_interval(end).high;
  Symbol symbol = {.kind = SYMBOL_INDEX, .name = name};
  if (start->kind == TERM_INDEX)
    symbol.low = start->index;
  else if (lowest >= INT32_MIN)
    symbol.low = poly_int(algebra, lowest);
  if (end->kind == TERM_INDEX)
    symbol.high = poly_add_int(end->index, -1);
  else if (highest <= UINT32_MAX)
    symbol.high = poly_int(algebra, highest - 1);
  return (Range){symbol_create(algebra, symbol), start, end};
}

bool term_has_ranges(const Term *term) {
  return term->kind == TERM_REDUCE || term->kind == TERM_SORT || term->kind == TERM_EACH;
}

Range term_range(const Term *term, int number) {
  const Term *const *ends = &term->operands.items[1 + 2 * number];
  return (Range){term->bound.items[number], ends[0], ends[1]};
}

RangeList term_ranges(const Term *term) {
  RangeList ranges = {0};
  for (int i = 0; i < term->bound.count; i++)
    LIST_PUSH(term_arena(term), &ranges, term_range(term, i));
  return ranges;
}

const Poly *range_extent(Range range) {
  bool is_box = term_is_constant(range.start, 0) && range.end->kind == TERM_INDEX &&
                poly_is_host(range.end->index);
  return is_box ? range.end->index : NULL;
}
