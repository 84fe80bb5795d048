// Symbolic bounds: the least and greatest values of a Poly as some of its symbols vary. The symbols
// are removed one at a time, youngest first, since a symbol's ends mention only older ones.
#include "ir/poly/internal.h"

typedef struct {
  const SymbolList *varying;
  const Symbol *symbol; // the one being removed
  bool is_exact;
} Sweep;

static const Symbol *youngest_varying(const Poly *poly, const SymbolList *varying) {
  for (int i = poly->symbols.count - 1; i >= 0; i--) {
    const Symbol *symbol = poly->symbols.items[i];
    if (LIST_HAS(varying, symbol)) return symbol;
    if (symbol->definition && youngest_varying(symbol->definition, varying)) return symbol;
  }
  return NULL;
}

// In these, `side` is 1 for an upper bound and -1 for a lower one. Null means that none was found.
static const Poly *bound(Sweep *sweep, const Poly *poly, int side);

static int sign_of(const Poly *poly, const Poly *witness) {
  if (poly_proves_beside(poly, witness, NULL)) return 1;
  return poly_proves_beside(poly_mul_int(poly, -1), witness, NULL) ? -1 : 0;
}

static const Poly *bound_symbol(Sweep *sweep, int side) {
  const Symbol *symbol = sweep->symbol;
  const Poly *end = side > 0 ? symbol->high : symbol->low;
  if (!end) return NULL;
  if (symbol->definition) sweep->is_exact = false;
  int64_t step = symbol->multiple_of;
  if (step <= 1) return end;
  return poly_mul_int(side > 0 ? poly_div_int(end, step) : poly_ceil_div_int(end, step), step);
}

static const Poly *bound_by_interval(Sweep *sweep, const Poly *value, int side) {
  Interval range = poly_interval(value);
  int64_t end = side > 0 ? range.high : range.low;
  sweep->is_exact = false;
  return end == INT64_MIN || end == INT64_MAX ? NULL : poly_int(value->algebra, end);
}

static const Poly *bound_quotient(Sweep *sweep, const Atom *atom, int side) {
  int sign = poly_uses(atom->right, sweep->symbol) ? 0 : sign_of(atom->right, atom->left);
  const Poly *numerator = sign ? bound(sweep, atom->left, side * sign) : NULL;
  return numerator ? poly_div(numerator, atom->right) : NULL;
}

static const Poly *bound_remainder(Sweep *sweep, const Atom *atom, int side) {
  const Poly *zero = atom->left->algebra->zero;
  sweep->is_exact = false;
  if (sign_of(atom->right, atom->left) <= 0) return NULL;
  const Poly *last = poly_add_int(atom->right, -1);
  if (side < 0) return zero;
  return bound(sweep, sign_of(last, atom->left) > 0 ? last : poly_max(last, zero), side);
}

static const Poly *bound_extreme(Sweep *sweep, const Atom *atom, int side) {
  const Poly *left = bound(sweep, atom->left, side), *right = bound(sweep, atom->right, side);
  if (!left || !right ||
      (poly_uses(atom->left, sweep->symbol) && poly_uses(atom->right, sweep->symbol)))
    sweep->is_exact = false;
  if (left && right) return poly_apply(atom->kind, left, right);
  if (side != (atom->kind == ATOM_MIN ? 1 : -1)) return NULL;
  return left ? left : right;
}

static const Poly *bound_atom(Sweep *sweep, const Atom *atom, int side) {
  const Poly *end = NULL;
  switch (atom->kind) {
  case ATOM_SYMBOL: return bound_symbol(sweep, side);
  case ATOM_DIV: end = bound_quotient(sweep, atom, side); break;
  case ATOM_MOD: end = bound_remainder(sweep, atom, side); break;
  case ATOM_MIN:
  case ATOM_MAX: end = bound_extreme(sweep, atom, side); break;
  case ATOM_XOR: break;
  }
  return end ? end : bound_by_interval(sweep, poly_of_atom(atom->left->algebra, atom), side);
}

static const Atom *first_atom_using(const Poly *poly, const Symbol *symbol) {
  for (int i = 0; i < poly->count; i++)
    for (int k = 0; k < poly->monomials[i].degree; k++)
      if (atom_uses(poly->monomials[i].atoms[k], symbol)) return poly->monomials[i].atoms[k];
  return NULL;
}

static const Poly *bound_product(Sweep *sweep, const Poly *factor, const Atom *atom, int side) {
  int sign = sign_of(factor, poly_of_atom(factor->algebra, atom));
  if (sign) {
    const Poly *end = bound_atom(sweep, atom, side * sign);
    return end ? bound(sweep, poly_mul(factor, end), side) : NULL;
  }
  const Poly *low = bound_atom(sweep, atom, -1), *high = bound_atom(sweep, atom, 1);
  if (!low || !high) return NULL;
  low = bound(sweep, poly_mul(factor, low), side);
  high = bound(sweep, poly_mul(factor, high), side);
  return low && high ? poly_apply(side > 0 ? ATOM_MAX : ATOM_MIN, low, high) : NULL;
}

static const Poly *bound(Sweep *sweep, const Poly *poly, int side) {
  const Atom *atom = first_atom_using(poly, sweep->symbol);
  if (!atom) return poly;
  Factored parts = terms_factor(poly, atom);
  if (poly_uses(parts.factor, sweep->symbol) || poly_uses(parts.rest, sweep->symbol))
    sweep->is_exact = false;
  const Poly *product = bound_product(sweep, parts.factor, atom, side);
  const Poly *rest = product ? bound(sweep, parts.rest, side) : NULL;
  return rest ? poly_add(product, rest) : NULL;
}

static const Poly *sweep_all(Sweep *sweep, const Poly *poly, int side) {
  while (poly && (sweep->symbol = youngest_varying(poly, sweep->varying))) {
    const Symbol *symbol = sweep->symbol;
    bool has_ends = symbol->low && symbol->high && LIST_HAS(sweep->varying, symbol);
    poly = symbol->definition && !has_ends ? poly_replace(poly, symbol, symbol->definition)
                                           : bound(sweep, poly, side);
  }
  return poly && !poly_overflowed(poly) ? poly : NULL;
}

// A range that may be empty for some values of other symbols keeps those values from being reached,
// even if the Poly does not mention it.
static bool ranges_are_independent(const SymbolList *varying) {
  for (int i = 0; i < varying->count; i++) {
    const Symbol *symbol = varying->items[i];
    if (!symbol->low || !symbol->high) continue;
    const Poly *width = poly_sub(symbol->high, symbol->low);
    if (symbol->multiple_of > 1 &&
        (youngest_varying(symbol->low, varying) || youngest_varying(symbol->high, varying)))
      return false;
    if (youngest_varying(width, varying) && !poly_proves_not_negative(width, NULL)) return false;
  }
  return true;
}

PolyBounds poly_bounds(const Poly *poly, const SymbolList *varying) {
  Sweep sweep = {.varying = varying, .is_exact = ranges_are_independent(varying)};
  const Poly *low = sweep_all(&sweep, poly, -1), *high = sweep_all(&sweep, poly, 1);
  return (PolyBounds){low, high, sweep.is_exact && low && high};
}
