// An index that something divides is written as `quotient * divisor + remainder`. If the algebra
// then drops one of the two, the term depends only on the other.
#include "plan/analysis/coarsen.h"

#include "base/integer.h"

// Of `index + shift`.
typedef struct {
  const Poly *shift, *divisor;
} Division;
typedef LIST(Division) DivisionList;

static void add_divisions(const Poly *poly, const Symbol *index, DivisionList *divisions) {
  enum { MOST_DIVISIONS = 8 };
  for (int i = 0; poly_uses(poly, index) && i < poly->count; i++)
    for (int n = 0; n < poly->monomials[i].degree && divisions->count < MOST_DIVISIONS; n++) {
      const Atom *atom = poly->monomials[i].atoms[n];
      if (atom->kind == ATOM_SYMBOL) continue;
      const Poly *shift = poly_sub(atom->left, index->poly);
      if ((atom->kind == ATOM_DIV || atom->kind == ATOM_MOD) && poly_is_host(shift) &&
          poly_is_host(atom->right) && poly_is_steady(atom->right))
        LIST_PUSH(algebra_arena(poly->algebra), divisions, (Division){shift, atom->right});
      add_divisions(atom->left, index, divisions);
      add_divisions(atom->right, index, divisions);
    }
}

static DivisionList find_divisions(const Term *term, const Symbol *index) {
  DivisionList divisions = {0};
  TermList parts = term_subterms(term);
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    if (part->kind == TERM_INDEX) add_divisions(part->index, index, &divisions);
    for (int d = 0; part->kind == TERM_READ && d < part->read.tensor->rank; d++)
      add_divisions(part->read.subscripts[d], index, &divisions);
  }
  return divisions;
}

static bool coarsen_by(SizeClass *class, Axis index, Division division, Coarsening *result) {
  Arena *arena = term_arena(result->term);
  const Poly *divisor = division.divisor, *dividend = poly_add(index.symbol->poly, division.shift);
  const Poly *first = poly_div(division.shift, divisor);
  const Poly *last = poly_div(poly_add_int(poly_add(division.shift, index.extent), -1), divisor);
  const char *name = index.symbol->name;
  Axis quotient =
      axis_create(text_format(arena, "%s_%s", name, name), poly_add_int(poly_sub(last, first), 1));
  Axis remainder = axis_create(name, divisor);
  const Poly *whole =
      poly_add(poly_mul(poly_add(quotient.symbol->poly, first), divisor), remainder.symbol->poly);
  const Term *term =
      term_replace_symbol(result->term, index.symbol, poly_sub(whole, division.shift));
  bool is_periodic = term_uses(term, remainder.symbol);
  if ((is_periodic && term_uses(term, quotient.symbol)) ||
      !class_require_within(class, divisor, 1, INT64_MAX))
    return false;
  // A shorter index would not reach every remainder.
  if (is_periodic && !class_require_within(class, poly_sub(index.extent, divisor), 0, INT64_MAX))
    return false;
  Axis kept = is_periodic ? remainder : quotient;
  result->term = term;
  LIST_PUSH(arena, &result->axes, kept);
  table_put_pointer(&result->values, kept.symbol,
                    is_periodic ? poly_mod(dividend, divisor)
                                : poly_sub(poly_div(dividend, divisor), first));
  result->repeats *=
      (double)int_max(class_magnitude(class, is_periodic ? quotient.extent : divisor), 1);
  return true;
}

Coarsening term_coarsen(SizeClass *class, const Term *term, const AxisList *indices) {
  Coarsening result = {term, .values = {.arena = term_arena(term)}, .repeats = 1};
  for (int i = 0; i < indices->count; i++) {
    Axis index = indices->items[i];
    if (!index.extent || !term_uses(term, index.symbol)) continue;
    DivisionList divisions = find_divisions(result.term, index.symbol);
    for (int n = 0; n < divisions.count; n++)
      if (coarsen_by(class, index, divisions.items[n], &result)) break;
  }
  return result;
}
