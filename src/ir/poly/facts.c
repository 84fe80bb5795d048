// Gathers what a proof may assume: the caller's facts, and what follows from the mere use of a
// symbol. Each is expanded and rounded, and joined by its simplest consequences, because the prover
// uses a fact only through an atom that it shares with the goal.
#include "ir/poly/internal.h"

// How many atoms deep a fact is opened, which bounds its consequences at a few dozen.
enum { MAX_OPENINGS = 3 };

const Poly *fact_tighten(const Poly *poly) {
  int64_t step = terms_divisor(poly);
  if (step <= 1) return poly;
  const Poly *rounded = poly_add_int(poly, -int_floor_mod(poly->constant, step));
  int64_t common = step;
  for (int i = 0; i < rounded->count; i++) {
    int64_t coefficient = rounded->monomials[i].coefficient;
    common = int_gcd(common, coefficient < 0 ? -coefficient : coefficient);
  }
  const Poly *reduced = terms_divide(rounded, poly_int(poly->algebra, common));
  return reduced ? reduced : poly;
}

static bool add_new(PolyList *list, const Poly *fact) {
  for (int i = 0; i < list->count; i++)
    if (list->items[i] == fact) return false;
  if (list->count == MAX_FACTS) return false;
  LIST_PUSH(fact->algebra->arena, list, fact);
  return true;
}

static void deduce(PolyList *list, const Poly *fact, int openings);

// If a product is positive, so is each factor that cannot be negative.
static void deduce_factors(PolyList *list, const Poly *fact, int index, int openings) {
  const Monomial *term = &fact->monomials[index];
  if (term->coefficient < 0 || term->degree < 2) return;
  if (poly_interval(terms_add(fact, -1, poly_term(fact, index))).high >= 0) return;
  for (int k = 0; k < term->degree; k++) {
    const Poly *factor = poly_of_atom(fact->algebra, term->atoms[k]);
    if (poly_interval(factor).low >= 0) deduce(list, poly_add_int(factor, -1), openings);
  }
}

// From x < min(a, b) follow x < a and x < b; from x < a // 8 follows 8 * x + 8 <= a.
static void deduce_through(PolyList *list, const Poly *fact, const Monomial *term, int openings) {
  const Atom *atom = term->atoms[0];
  if (term->degree > 1 || atom->kind == ATOM_SYMBOL) return;
  int64_t c = term->coefficient, d = 0;
  const Poly *rest = terms_add(fact, -c, poly_of_atom(fact->algebra, atom));
  if (atom->kind == (c > 0 ? ATOM_MIN : ATOM_MAX)) {
    deduce(list, terms_add(rest, c, atom->left), openings);
    deduce(list, terms_add(rest, c, atom->right), openings);
  } else if (atom->kind == ATOM_DIV && fact->count == 1 && poly_is_int(atom->right, &d) && d > 0) {
    const Poly *multiple = c > 0 ? atom->left : poly_add_int(atom->left, 1 - d);
    deduce(list, terms_add(poly_mul_int(rest, d), c, multiple), openings);
  }
}

static void deduce(PolyList *list, const Poly *fact, int openings) {
  fact = fact_tighten(fact);
  if (!fact->count || poly_overflowed(fact) || poly_interval(fact).low >= 0) return;
  if (!add_new(list, fact) || !openings) return;
  for (int i = 0; i < fact->count; i++) {
    deduce_factors(list, fact, i, openings - 1);
    deduce_through(list, fact, &fact->monomials[i], openings - 1);
  }
}

static void deduce_order(PolyList *list, const Poly *low, const Poly *high) {
  if (low && high) deduce(list, terms_add(poly_expand(high), -1, poly_expand(low)), MAX_OPENINGS);
}

static const PolyList *implied_by(const Symbol *symbol);

static void inherit(PolyList *list, const Poly *poly) {
  for (int i = poly ? poly->symbols.count - 1 : -1; i >= 0; i--) {
    const PolyList *implied = implied_by(poly->symbols.items[i]);
    for (int k = 0; k < implied->count; k++) add_new(list, implied->items[k]);
  }
}

// A symbol's range is not empty, and expanding it must not lose the ends that it was given.
static const PolyList *implied_by(const Symbol *symbol) {
  PolyCache *cache = poly_cache(symbol->poly);
  if (cache->has_implied) return &cache->implied;
  PolyList list = {0};
  deduce_order(&list, symbol->low, symbol->definition);
  deduce_order(&list, symbol->definition, symbol->high);
  deduce_order(&list, symbol->low, symbol->high);
  inherit(&list, symbol->definition);
  inherit(&list, symbol->low);
  inherit(&list, symbol->high);
  cache->implied = list;
  cache->has_implied = true;
  return &cache->implied;
}

static void add_all(FactSet *facts, const PolyList *list) {
  for (int i = 0; i < list->count && facts->count < MAX_FACTS; i++) {
    int at = 0;
    while (at < facts->count && facts->items[at] != list->items[i]) at++;
    if (at == facts->count) facts->items[facts->count++] = list->items[i];
  }
}

void facts_add_implied(FactSet *facts, const Poly *mentioned) {
  for (int i = mentioned->symbols.count - 1; i >= 0; i--)
    add_all(facts, implied_by(mentioned->symbols.items[i]));
}

void facts_add_given(FactSet *facts, const Poly *fact) {
  PolyCache *cache = poly_cache(fact);
  if (!cache->has_consequences) {
    PolyList list = {0};
    // Rounding comes first too, as a symbol's `multiple_of` may say more than its definition.
    deduce(&list, poly_expand(fact_tighten(fact)), MAX_OPENINGS);
    cache->consequences = list;
    cache->has_consequences = true;
  }
  add_all(facts, &cache->consequences);
  facts_add_implied(facts, fact);
}
