#include "codegen/kernel/width.h"

#include "base/integer.h"

// Offsets into a small array, whose strides may be negative, are within this of 0.
enum { SMALL = 1 << 30 };

static bool is_at_most(const Poly *poly, int64_t limit, const PolyList *facts) {
  return poly_interval(poly).high <= limit ||
         poly_proves_at_most(poly, poly_int(poly->algebra, limit), facts);
}

bool index_fits_int(const Poly *index, const PolyList *facts) {
  Interval range = poly_interval(index);
  if (range.low >= -INT32_MAX && range.high <= INT32_MAX) return true;
  const Atom *atom = poly_as_atom(index);
  if (atom && atom->kind == ATOM_DIV && index_fits_int(atom->left, facts)) return true;
  return is_at_most(index, INT32_MAX, facts) &&
         is_at_most(poly_mul_int(index, -1), INT32_MAX, facts);
}

// A partial sum lies between the sum of the negative terms and that of the positive ones.
static bool terms_fit_int(const Poly *index, const PolyList *facts, bool is_small) {
  Algebra *algebra = index->algebra;
  const Poly *added = poly_int(algebra, index->constant > 0 ? index->constant : 0);
  const Poly *taken = poly_sub(added, poly_int(algebra, index->constant));
  for (int i = 0; i < index->count; i++) {
    const Poly *term = poly_term(index, i);
    Interval range = poly_interval(term);
    if (range.low >= 0 || (range.high > 0 && poly_proves_not_negative(term, facts))) {
      added = poly_add(added, term);
    } else if (range.high <= 0 || is_at_most(term, 0, facts)) {
      taken = poly_sub(taken, term);
    } else {
      if (range.low < -INT32_MAX) return false;
      added = poly_add(added, poly_add_int(term, -range.low));
      taken = poly_add_int(taken, -range.low);
    }
  }
  if (is_small && is_at_most(taken, SMALL, facts)) return true;
  return is_at_most(added, INT32_MAX, facts) && is_at_most(taken, INT32_MAX, facts);
}

// Works inward through Horner's form, from a range that the whole is known to lie in.
static bool nesting_fits_int(const Poly *index, Interval whole, const PolyList *facts) {
  Horner nested = poly_horner(index);
  const Poly *rest = nested.rest;
  int64_t added = int_clamp(rest->constant, 0, INT32_MAX),
          taken = -int_clamp(rest->constant, INT32_MIN, 0);
  for (int i = 0; i < rest->count; i++) {
    Interval term = poly_interval(poly_term(rest, i));
    added += int_clamp(term.high, 0, INT32_MAX);
    taken -= int_clamp(term.low, INT32_MIN, 0);
  }
  // These enclose the product, and every partial sum after it.
  int64_t high = whole.high + taken, low = -taken;
  bool is_natural = !nested.factor || (poly_proves_not_negative(nested.inner, facts) &&
                                       poly_proves_beside(nested.factor, index, facts));
  if (!is_natural) low = whole.low - added;
  if (low < -INT32_MAX || high > INT32_MAX) return false;
  if (!nested.factor) return true;
  // A factor of 0 is the dimension of an empty array, which has no offsets.
  int64_t reach = is_natural ? high : int_max(-low, high);
  return terms_fit_int(nested.factor, facts, false) &&
         nesting_fits_int(nested.inner,
                          (Interval){int_max(-reach, poly_interval(nested.inner).low), reach},
                          facts);
}

bool index_computes_in_int(const Poly *index, const PolyList *facts, bool is_small) {
  if (is_small && nesting_fits_int(index, (Interval){-SMALL, SMALL}, facts)) return true;
  // The terms bound the nested form's values too, unless that has parts which cancel.
  for (Horner nested = poly_horner(index); nested.factor; nested = poly_horner(nested.inner))
    if (!nested.only_groups) return false;
  return terms_fit_int(index, facts, is_small);
}

bool index_wraps_once(const Atom *atom, const PolyList *facts) {
  const Poly *index = atom->left, *size = atom->right;
  if (atom->kind != ATOM_MOD || poly_is_known(poly_expand(size), NULL)) return false;
  return !poly_proves_not_negative(index, facts) && index_fits_int(index, facts) &&
         index_fits_int(size, facts) && poly_proves_not_negative(poly_add(index, size), facts) &&
         poly_proves_at_most(index, poly_add_int(poly_mul_int(size, 2), -1), facts);
}

const Poly *index_host_divisor(const Atom *atom, const PolyList *facts) {
  if (atom->kind != ATOM_DIV && atom->kind != ATOM_MOD) return NULL;
  const Poly *divisor = poly_expand(atom->right);
  if (poly_is_known(divisor, NULL) || !poly_is_host(divisor)) return NULL;
  if (!poly_proves_not_negative(atom->left, facts) || !index_fits_int(atom->left, facts))
    return NULL;
  // A Divisor of 0 gives the right quotient, 0, but not the right remainder.
  const Poly *margin = poly_add_int(divisor, atom->kind == ATOM_MOD ? -1 : 0);
  return poly_proves_beside(margin, atom->left, facts) ? divisor : NULL;
}
