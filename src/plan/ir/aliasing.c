// Whether two accesses, or two points of one, may touch the same element.
#include "plan/ir/task.h"

// The indices that a Poly depends on, directly or through the ends of another.
static void add_indices(Arena *arena, const Poly *poly, SymbolList *indices) {
  for (int i = 0; poly && i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    if (symbol->kind != SYMBOL_INDEX || LIST_HAS(indices, symbol)) continue;
    LIST_PUSH(arena, indices, symbol);
    add_indices(arena, symbol->low, indices);
    add_indices(arena, symbol->high, indices);
  }
}

PolyBounds poly_host_bounds(const Poly *poly) {
  SymbolList indices = {0};
  add_indices(algebra_arena(poly->algebra), poly, &indices);
  return poly_bounds(poly, &indices);
}

// A subscript gives away its most significant digit: the unknown index whose coefficient exceeds
// the whole spread of the other unknown parts.
static const Symbol *leading_digit(const Poly *subscript, const SymbolList *unknown) {
  const Poly *zero = poly_int(subscript->algebra, 0);
  for (int i = 0; i < unknown->count; i++) {
    const Symbol *symbol = unknown->items[i];
    const Poly *step = poly_uses(subscript, symbol) ? poly_coefficient(subscript, symbol) : NULL;
    if (!step || !poly_is_host(step) || poly_uses_any(step, unknown)) continue;
    PolyBounds rest = poly_bounds(poly_replace(subscript, symbol, zero), unknown);
    if (!rest.low || !rest.high) continue;
    const Poly *spread = poly_sub(rest.high, rest.low);
    if (poly_proves_less(spread, step, NULL) ||
        poly_proves_less(spread, poly_sub(zero, step), NULL))
      return symbol;
  }
  return NULL;
}

// A subscript that depends on data tells nothing.
static bool uses_only(const Poly *poly, const SymbolList *symbols) {
  for (int i = 0; i < poly->symbols.count; i++) {
    const Symbol *symbol = poly->symbols.items[i];
    if (!symbol_is_host(symbol) && !LIST_HAS(symbols, symbol)) return false;
  }
  return true;
}

bool subscripts_are_injective(const PolyList *subscripts, const SymbolList *symbols) {
  if (!subscripts->count) return !symbols->count;
  Arena *arena = algebra_arena(subscripts->items[0]->algebra);
  SymbolList unknown = *symbols;
  unknown.items = arena_copy(arena, symbols->items, (size_t)symbols->count, sizeof(Symbol *));
  for (int d = 0; d < subscripts->count && unknown.count; d++) {
    const Poly *subscript = subscripts->items[d];
    const Symbol *found = uses_only(subscript, symbols) ? leading_digit(subscript, &unknown) : NULL;
    if (!found) continue;
    for (int i = 0; i < unknown.count; i++)
      if (unknown.items[i] == found) unknown.items[i] = unknown.items[--unknown.count];
    d = -1; // what is known now may unlock an earlier subscript
  }
  return !unknown.count;
}

bool place_is_injective(const Term *place, const SymbolList *symbols) {
  PolyList subscripts = {place->read.subscripts, place->read.tensor->rank, 0};
  return subscripts_are_injective(&subscripts, symbols);
}

static bool lies_below(PolyBounds a, PolyBounds b, const PolyList *facts) {
  return a.high && b.low && poly_proves_less(a.high, b.low, facts);
}

// Every index moves both subscripts by a multiple of one number, and they start on different
// residues: the red and black points of a relaxation.
static bool differ_in_residue(const Poly *a, const Poly *b) {
  enum { WIDEST_PERIOD = 64 };
  const Poly *a_moving = poly_add_int(a, -a->constant);
  const Poly *b_moving = poly_add_int(b, -b->constant);
  int64_t period = poly_alignment(b_moving, poly_alignment(a_moving, WIDEST_PERIOD));
  return (a->constant - b->constant) % period != 0;
}

bool places_are_disjoint(const Term *a, const Term *b) {
  if (a->read.tensor != b->read.tensor) return true;
  const PolyList *facts = terms_facts(a->terms);
  for (int d = 0; d < a->read.tensor->rank; d++) {
    PolyBounds of_a = poly_host_bounds(a->read.subscripts[d]);
    PolyBounds of_b = poly_host_bounds(b->read.subscripts[d]);
    if (lies_below(of_a, of_b, facts) || lies_below(of_b, of_a, facts) ||
        differ_in_residue(a->read.subscripts[d], b->read.subscripts[d]))
      return true;
  }
  return false;
}

bool task_has_hazard(const Task *task) {
  const Term *store = task_store(task);
  const Term *place = store->store.place;
  if (!term_reads(task->effect, place->read.tensor)) return false;
  SymbolList points = task_point_symbols(task);
  if (!points.count) return false;
  // A sort may read its row again after some of its points have stored.
  TermList sorts = task->effect->has_sort ? term_find(task->effect, TERM_SORT) : (TermList){0};
  bool owns_place = !store->store.is_atomic && place_is_injective(place, &points);
  for (int i = 0; i < sorts.count; i++) owns_place &= !term_contains(sorts.items[i], place);
  TermList reads = term_find(task->effect, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (!(owns_place && reads.items[i] == place) && !places_are_disjoint(reads.items[i], place))
      return true;
  return false;
}
