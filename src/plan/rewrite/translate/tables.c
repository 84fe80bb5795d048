// Tables. A read of one becomes a TERM_TABLE, which touches no tensor and folds where its place is
// known.
#include "plan/rewrite/translate/translator.h"

Tensor *translate_table(Translator *translator, const Array *table) {
  if (translator->tensors[table->id]) return translator->tensors[table->id];
  Plan *plan = translator->plan;
  const Poly *dims[MAX_RANK];
  for (int d = 0; d < table->rank; d++) dims[d] = translate_size(translator, table->dims[d]);
  Tensor *tensor = NEW(plan->arena, Tensor);
  *tensor = (Tensor){-1, table->name, table->type, .rank = table->rank};
  tensor_set_shape(plan->algebra, tensor, dims);
  return translator->tensors[table->id] = tensor;
}

const Term *translate_table_read(const Array *table, const Term *place) {
  return term_table(table, table->type, term_index(place->terms, access_offset(place)));
}

// The line through the elements bends at some of them. A subscript that is a Poly is planned as
// `y - (q // 3 - 1)` would be, and not as a gather.
//
//   [0, 1, 2, 0]   ->   q - 3 * max(q - 2, 0)
const Poly *table_as_poly(const Translator *translator, const Term *element) {
  enum { MOST_ELEMENTS = 32, LARGEST_ELEMENT = 1 << 16 };
  const Array *table = element->table;
  const Poly *place = element->operands.items[0]->index;
  int64_t count = table_element_count(table);
  // A reduction over the table is better unrolled.
  if (count > MOST_ELEMENTS || !type_is_integer(table->type) || !poly_as_symbol(place) ||
      term_uses_any(element, &translator->around.reduced))
    return NULL;
  Interval values = term_interval(element);
  if (values.low < -LARGEST_ELEMENT || values.high > LARGEST_ELEMENT) return NULL;
  Algebra *algebra = place->algebra;
  const Poly *line = poly_int(algebra, table->elements[0].i);
  int64_t slope = 0;
  for (int64_t i = 0; i + 1 < count; i++) {
    int64_t bend = table->elements[i + 1].i - table->elements[i].i - slope;
    line =
        poly_add(line, poly_mul_int(poly_max(poly_add_int(place, -i), poly_int(algebra, 0)), bend));
    slope += bend;
  }
  return poly_min(poly_max(line, poly_int(algebra, values.low)), poly_int(algebra, values.high));
}

// ---- Unrolling ----

// Whether some element becomes a constant once the reduction's indices are.
static bool has_element_to_fold(const Term *reduction) {
  TermList elements = term_find(reduction, TERM_TABLE);
  for (int i = 0; i < elements.count; i++) {
    const SymbolList *symbols = &elements.items[i]->symbols;
    int own = 0;
    while (own < symbols->count && LIST_HAS(&reduction->bound, symbols->items[own])) own++;
    if (own == symbols->count) return true;
  }
  return false;
}

// Combines `body` into `total`, which may be null, at each point of the ranges from `number` on.
static const Term *unroll(const Term *reduction, int number, const Term *body, const Term *total) {
  if (number == reduction->bound.count)
    return total ? term_binary(monoid_op(reduction->monoid), total, body) : body;
  Range range = term_range(reduction, number);
  for (int64_t i = 0; i < poly_interval(range_extent(range)).high; i++) {
    const Poly *at = poly_int(terms_algebra(body->terms), i);
    total = unroll(reduction, number + 1, term_replace_symbol(body, range.symbol, at), total);
  }
  return total;
}

//   const AT = [-2, 3]
//   const TAPS = [1, 4]
//   sum[k](TAPS[k] * X[i + AT[k]])   ->   X[i - 2] + 4 * X[i + 3]
const Term *unroll_table_reduction(const Term *reduction) {
  enum { LARGEST_UNROLLED = 1 << 12 };
  if (reduction->kind != TERM_REDUCE || monoid_finds_index(reduction->monoid) ||
      monoid_needs_exponent(reduction->monoid, reduction->type) ||
      term_has_large_reduction(reduction))
    return reduction;
  for (int i = 0; i < reduction->bound.count; i++)
    if (!range_extent(term_range(reduction, i))) return reduction;
  int64_t points = term_constant_points(reduction);
  if (points < 1 || points * reduction->size > LARGEST_UNROLLED || !has_element_to_fold(reduction))
    return reduction;
  return unroll(reduction, 0, reduction->operands.items[0], NULL);
}
