// The rules of floor division and modulus. They undo the flattening of indices: multiples of the
// divisor move out, a part too small to matter is dropped, and nested divisions become one. Going
// the other way, a quotient and its remainder are recombined.
//
// Both operators give 0 for a divisor of 0, so nearly every rule waits for a positive divisor.
#include "ir/poly/internal.h"

// These prove something of `poly` wherever `witness` has a value.
static bool is_not_negative(const Poly *poly, const Poly *witness) {
  return poly_proves_beside(poly, witness, NULL);
}
static bool is_positive(const Poly *poly, const Poly *witness) {
  return is_not_negative(poly_add_int(poly, -1), witness);
}

static bool is_remainder(const Poly *r, const Poly *d, const Poly *witness) {
  return is_not_negative(r, witness) && is_positive(terms_add(d, -1, r), witness);
}

// Keeps the names of constants if it can.
static const Poly *exact_quotient(const Poly *a, const Poly *d) {
  const Poly *quotient = terms_divide(a, d);
  if (!quotient) quotient = terms_divide(a, poly_plain(d));
  return quotient ? quotient : terms_divide(poly_plain(a), poly_plain(d));
}

// Whether a product of two divisors of x is still within 64 bits. Where the symbols' own ranges do
// not show it, it is enough that x's range is as long, as a flattened index's is.
static bool is_safe_divisor(const Poly *product, const Poly *x) {
  Interval range = poly_interval(product);
  if (range.low > INT64_MIN && range.high < INT64_MAX) return true;
  SymbolList varying = {0};
  x = poly_expand(x);
  for (int i = 0; i < x->symbols.count; i++)
    if (!symbol_is_host(x->symbols.items[i]))
      LIST_PUSH(x->algebra->arena, &varying, x->symbols.items[i]);
  const Poly *last = range.low > INT64_MIN ? poly_bounds(x, &varying).high : NULL;
  return last && is_not_negative(terms_add(poly_add_int(last, 1), -1, product), x);
}

// ---- Taking out multiples ----

// The constant, with the terms that are only named constants.
static const Poly *constant_part(const Poly *a) {
  const Poly *part = poly_int(a->algebra, a->constant);
  for (int i = 0; i < a->count; i++) {
    const Symbol *youngest = atom_youngest(a->monomials[i].atoms[0]);
    if (youngest && youngest->kind == SYMBOL_CONSTANT && poly_is_int(poly_term(a, i), NULL))
      part = terms_add(part, 1, poly_term(a, i));
  }
  return part;
}

static Division take_multiples_of_term(const Poly *a, const Poly *d) {
  Algebra *algebra = a->algebra;
  const Poly *constant = constant_part(a), *varying = terms_add(a, -1, constant);
  Division division = {algebra->zero, a};
  for (int i = 0; i < varying->count; i++) {
    const Poly *term = poly_term(varying, i), *quotient = exact_quotient(term, d);
    if (!quotient) continue;
    division.quotient = terms_add(division.quotient, 1, quotient);
    division.remainder = terms_add(division.remainder, -1, term);
  }
  int64_t c = 0, n = 0;
  if (poly_is_int(d, &n) && poly_is_int(constant, &c) && n > 0 && (c < 0 || c >= n)) {
    division.quotient = poly_add_int(division.quotient, int_floor_div(c, n));
    division.remainder =
        poly_add_int(terms_add(division.remainder, -1, constant), int_floor_mod(c, n));
  }
  return division;
}

// Long division, by steps that each leave fewer terms.
static Division take_multiples_of_sum(const Poly *a, const Poly *d) {
  Division division = {a->algebra->zero, a};
  for (int i = 0; i < division.remainder->count; i++) {
    const Poly *quotient = terms_divide(poly_term(division.remainder, i), poly_term(d, 0));
    if (!quotient) continue;
    const Poly *remainder = terms_add(division.remainder, -1, terms_mul(quotient, d));
    if (remainder->count >= division.remainder->count || poly_overflowed(remainder)) continue;
    division = (Division){terms_add(division.quotient, 1, quotient), remainder};
    i = -1;
  }
  return division;
}

Division poly_take_multiples(const Poly *a, const Poly *divisor) {
  const Poly *plain = poly_plain(divisor);
  bool is_sum = divisor->count && plain->count + (plain->constant != 0) > 1;
  return is_sum ? take_multiples_of_sum(a, divisor) : take_multiples_of_term(a, divisor);
}

// Finds the quotient and the true remainder, if ranges decide them. The divisor is positive.
static bool divide_by_range(const Poly *a, const Poly *d, Division *division) {
  *division = (Division){a->algebra->zero, a};
  if (is_remainder(a, d, a)) return true;
  *division = poly_take_multiples(a, d);
  Interval r = poly_interval(division->remainder);
  int64_t n = 0, shift = r.high < 0 ? -1 : 0;
  if (poly_is_int(d, &n) && r.low != INT64_MIN) shift = int_floor_div(r.low, n);
  const Poly *remainder = terms_add(division->remainder, -shift, d);
  if (!is_remainder(remainder, d, a)) return false;
  *division = (Division){poly_add_int(division->quotient, shift), remainder};
  return true;
}

// A numerator that cannot be negative divides faster, so `(N + s - 1) // s` is left whole.
static bool is_worth_taking(const Poly *a, Division division) {
  if (division.remainder == a || poly_overflowed(division.remainder)) return false;
  return is_not_negative(division.remainder, a) || !is_not_negative(a, NULL);
}

// ---- Dropping what is too small to matter ----

// a = coarse + fine, where `unit` divides both the divisor and `coarse`, and 0 <= fine < unit.
typedef struct {
  const Poly *coarse, *fine, *unit;
} Scales;

static bool separate_by_number(const Poly *a, int64_t unit, Scales *scales) {
  const Poly *constant = constant_part(a), *varying = terms_add(a, -1, constant);
  int64_t c = 0;
  if (!poly_is_int(constant, &c)) return false;
  const Poly *fine = poly_int(a->algebra, int_floor_mod(c, unit));
  const Poly *coarse = poly_add_int(varying, c - fine->constant);
  for (int i = 0; i < varying->count; i++) {
    const Poly *term = poly_term(varying, i);
    if (poly_divisor(term) % unit == 0) continue;
    coarse = terms_add(coarse, -1, term);
    fine = terms_add(fine, 1, term);
  }
  *scales = (Scales){coarse, fine, poly_int(a->algebra, unit)};
  bool helps = fine != a->algebra->zero || exact_quotient(coarse, scales->unit);
  return helps && is_remainder(fine, scales->unit, a);
}

static bool separate_by_atom(const Poly *a, const Atom *atom, Scales *scales) {
  const Poly *unit = poly_of_atom(a->algebra, atom), *fine = terms_factor(a, atom).rest;
  *scales = (Scales){terms_add(a, -1, fine), fine, unit};
  return fine != a && is_remainder(fine, unit, a);
}

enum { WIDEST_VECTOR = 16 };

static bool separate_scales(const Poly *a, const Poly *d, Scales *scales) {
  int64_t n = 0;
  if (poly_is_int(d, &n)) {
    int64_t best = 1;
    for (int i = 0; i < a->count; i++) {
      Scales trial;
      int64_t unit = int_gcd(poly_divisor(poly_term(a, i)), n);
      if (unit <= best || !separate_by_number(a, unit, &trial)) continue;
      best = unit;
      *scales = trial;
    }
    return best > 1;
  }
  for (int k = 0; d->count == 1 && !d->constant && k < d->monomials->degree; k++)
    if (separate_by_atom(a, d->monomials->atoms[k], scales)) return true;
  // The elements of an aligned vector stay together under a divisor that is as aligned.
  for (int64_t unit = poly_alignment(d, WIDEST_VECTOR); unit > 1; unit /= 2)
    if (separate_by_number(a, unit, scales) && scales->fine != a->algebra->zero) return true;
  return false;
}

// ---- The operators ----

// For a = x % (d * e), with e positive, returns e.
static const Poly *outer_modulus(const Poly *a, const Poly *d) {
  const Atom *atom = poly_as_atom(a);
  if (!atom || atom->kind != ATOM_MOD) return NULL;
  Division division = poly_take_multiples(atom->right, d);
  if (!poly_equals_int(division.remainder, 0)) return NULL;
  return is_positive(division.quotient, a) ? division.quotient : NULL;
}

// (x - x % d + rest) // d is x // d + rest // d. Returns null if `a` has another form.
static const Poly *divide_rounded(const Poly *a, const Poly *d) {
  for (int i = 0; i < a->count; i++) {
    const Atom *atom = a->monomials[i].atoms[0];
    if (a->monomials[i].coefficient != -1 || a->monomials[i].degree != 1 ||
        atom->kind != ATOM_MOD || atom->right != d)
      continue;
    const Poly *rest = terms_add(terms_add(a, -1, poly_term(a, i)), -1, atom->left);
    if (rest->count == a->count - 1 - atom->left->count)
      return poly_add(poly_div(atom->left, d), poly_div(rest, d));
  }
  return NULL;
}

static const Poly *divide_by_positive(const Poly *a, const Poly *d) {
  Division division;
  if (divide_by_range(a, d, &division)) return division.quotient;
  const Poly *rounded = divide_rounded(a, d);
  if (rounded) return rounded;
  if (is_worth_taking(a, division))
    return poly_add(division.quotient, poly_div(division.remainder, d));
  const Poly *modulus = outer_modulus(a, d);
  if (modulus) return poly_mod(poly_div(poly_as_atom(a)->left, d), modulus);
  Scales scales;
  if (!separate_scales(a, d, &scales)) return NULL;
  const Poly *units = exact_quotient(scales.coarse, scales.unit);
  const Poly *d_units = exact_quotient(d, scales.unit);
  if (units && d_units) return poly_div(units, d_units);
  // A reader knows (N + 127) // 128, and would stumble over (N + 124) // 128.
  bool is_familiar =
      poly_is_host(a) && poly_alignment(scales.coarse, INT64_MAX) < poly_interval(d).low;
  return is_familiar ? NULL : poly_div(scales.coarse, d);
}

const Poly *simplify_div(const Poly *a, const Poly *d) {
  int64_t m = 0, n = 0;
  bool is_by_number = poly_is_int(d, &n);
  if (poly_equals_int(a, 0) || (is_by_number && n == 0)) return a->algebra->zero;
  if (is_by_number && n == 1) return a;
  if (is_by_number && n < 0) return poly_div(poly_mul_int(a, -1), poly_mul_int(poly_plain(d), -1));
  if (is_by_number && poly_is_int(a, &m)) return poly_int(a->algebra, int_floor_div(m, n));
  const Poly *simpler = is_positive(d, a) ? divide_by_positive(a, d) : NULL;
  if (simpler && !poly_overflowed(simpler)) return simpler;
  const Atom *inner = poly_as_atom(a);
  if (inner && inner->kind == ATOM_DIV && is_not_negative(d, a)) {
    const Poly *both = poly_mul(inner->right, d);
    if (is_safe_divisor(both, inner->left)) return poly_div(inner->left, both);
  }
  return poly_compound(ATOM_DIV, a, d);
}

static const Poly *reduce_by_positive(const Poly *a, const Poly *d) {
  Division division;
  if (divide_by_range(a, d, &division)) return division.remainder;
  if (is_worth_taking(a, division)) return poly_mod(division.remainder, d);
  if (outer_modulus(a, d)) return poly_mod(poly_as_atom(a)->left, d);
  Scales scales;
  if (!separate_scales(a, d, &scales)) return NULL;
  const Poly *units = exact_quotient(scales.coarse, scales.unit);
  const Poly *d_units = exact_quotient(d, scales.unit);
  if (!units || !d_units) return poly_add(poly_mod(scales.coarse, d), scales.fine);
  const Poly *reduced = poly_mod(units, d_units);
  return poly_add(poly_mul(reduced, scales.unit), scales.fine);
}

const Poly *simplify_mod(const Poly *a, const Poly *d) {
  int64_t m = 0, n = 0;
  bool is_by_number = poly_is_int(d, &n);
  if (poly_equals_int(a, 0) || (is_by_number && (n == 0 || !int_floor_mod(poly_divisor(a), n))))
    return a->algebra->zero;
  if (is_by_number && poly_is_int(a, &m)) return poly_int(a->algebra, int_floor_mod(m, n));
  const Poly *simpler = is_positive(d, a) ? reduce_by_positive(a, d) : NULL;
  return simpler && !poly_overflowed(simpler) ? simpler : poly_compound(ATOM_MOD, a, d);
}

// ---- Recombining ----

// Replaces scale * (x % d) + scale * d * upper by scale * whole, if the Poly has those terms.
static const Poly *merge_digits(const Poly *poly, int term, const Atom *mod, const Poly *upper,
                                const Poly *whole) {
  const Poly *lower = poly_term(poly, term), *rest = terms_add(poly, -1, lower);
  const Poly *scale = terms_factor(lower, mod).factor;
  const Poly *partner = terms_mul(terms_mul(scale, mod->right), upper);
  if (!partner->count || poly_overflowed(partner)) return NULL;
  if (!terms_contain(rest, partner)) {
    rest = poly_plain(rest);
    partner = poly_plain(partner);
    if (!partner->count || !terms_contain(rest, partner)) return NULL;
  }
  if (!is_positive(mod->right, mod->left)) return NULL;
  return terms_add(terms_add(rest, -1, partner), 1, terms_mul(scale, whole));
}

// The digit above x % d is either x // d or, with more digits above that, x // d % e.
static const Poly *recombine_digit(const Poly *poly, int term, const Atom *mod) {
  const Poly *x = mod->left, *d = mod->right, *quotient = poly_div(x, d);
  const Poly *merged = merge_digits(poly, term, mod, quotient, x);
  for (int i = 0; i < poly->count && !merged; i++) {
    for (int k = 0; k < poly->monomials[i].degree && !merged; k++) {
      const Atom *upper = poly->monomials[i].atoms[k];
      if (upper->kind != ATOM_MOD || upper->left != quotient) continue;
      const Poly *both = poly_mul(d, upper->right);
      if (!is_positive(upper->right, x) || !is_safe_divisor(both, x)) continue;
      merged = merge_digits(poly, term, mod, poly_of_atom(poly->algebra, upper), poly_mod(x, both));
    }
  }
  return merged;
}

static bool may_recombine(const Poly *poly) {
  int moduli = 0, quotients = 0;
  for (int i = 0; i < poly->count; i++) {
    for (int k = 0; k < poly->monomials[i].degree; k++) {
      moduli += poly->monomials[i].atoms[k]->kind == ATOM_MOD;
      quotients += poly->monomials[i].atoms[k]->kind == ATOM_DIV;
    }
  }
  return moduli && moduli + quotients > 1 && poly->count > 1;
}

const Poly *poly_recombine(const Poly *poly) {
  if (!may_recombine(poly)) return poly;
  PolyCache *cache = poly_cache(poly);
  if (cache->recombined) return cache->recombined;
  cache->recombined = poly;
  for (int i = 0; i < poly->count; i++) {
    for (int k = 0; k < poly->monomials[i].degree; k++) {
      const Atom *atom = poly->monomials[i].atoms[k];
      const Poly *merged = atom->kind == ATOM_MOD ? recombine_digit(poly, i, atom) : NULL;
      if (merged && !poly_overflowed(merged)) return cache->recombined = poly_recombine(merged);
    }
  }
  return poly;
}

const Poly *poly_split_divisions(const Poly *index) {
  const Poly *parted = poly_int(index->algebra, index->constant);
  for (int i = 0; i < index->count; i++) {
    const Monomial *monomial = &index->monomials[i];
    const Atom *atom = monomial->atoms[0];
    int64_t divisor;
    if (monomial->degree > 1 || (atom->kind != ATOM_DIV && atom->kind != ATOM_MOD) ||
        !poly_is_int(atom->right, &divisor) || !int_is_power_of_two(divisor)) {
      parted = poly_add(parted, poly_term(index, i));
      continue;
    }
    const Poly *dividend = poly_split_divisions(atom->left), *rest = dividend;
    for (int n = 0; n < dividend->count; n++)
      if (poly_alignment(poly_term(dividend, n), divisor) == divisor)
        rest = poly_sub(rest, poly_term(dividend, n));
    const Poly *result = atom->kind == ATOM_MOD
                             ? poly_mod_int(rest, divisor)
                             : poly_add(poly_div_int(poly_sub(dividend, rest), divisor),
                                        poly_div_int(rest, divisor));
    parted = poly_add(parted, poly_mul_int(result, monomial->coefficient));
  }
  return parted;
}
