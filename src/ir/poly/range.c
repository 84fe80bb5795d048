// What numbers alone say about a Poly: an interval that encloses it, and a number that divides it.
// Both are cached, and they settle most questions before the prover has to search.
#include "ir/poly/internal.h"

// ---- Intervals ----
// The ends of int64_t stand for the infinities.

static const Interval EVERYTHING = {INT64_MIN, INT64_MAX};

static bool is_infinite(int64_t x) { return x == INT64_MIN || x == INT64_MAX; }

// Keeps a low end from reading as +infinity, or a high end as -infinity.
static Interval between(int64_t low, int64_t high) {
  return (Interval){int_min(low, INT64_MAX - 1), int_max(high, INT64_MIN + 1)};
}

static int64_t add_ends(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (is_infinite(a) || is_infinite(b)) return is_infinite(a) ? a : b;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? INT64_MIN : INT64_MAX;
  return sum;
}

static int64_t multiply_ends(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!a || !b) return 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product))
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
  return product;
}

static int64_t divide_ends(int64_t a, int64_t positive) {
  return is_infinite(a) ? a : int_floor_div(a, positive);
}

static Interval corners(Interval a, Interval b, int64_t (*combine)(int64_t, int64_t)) {
  int64_t p = combine(a.low, b.low), q = combine(a.low, b.high);
  int64_t r = combine(a.high, b.low), s = combine(a.high, b.high);
  return between(int_min(int_min(p, q), int_min(r, s)), int_max(int_max(p, q), int_max(r, s)));
}

Interval interval_hull(Interval a, Interval b) {
  return (Interval){int_min(a.low, b.low), int_max(a.high, b.high)};
}

static Interval negated(Interval a) { return corners(a, (Interval){-1, -1}, multiply_ends); }

static Interval quotient_interval(Interval a, Interval d) {
  if (d.low > 0) return corners(a, d, divide_ends);
  Interval result = {0, 0};
  if (d.high > 0) result = interval_hull(result, a);
  return d.low < 0 ? interval_hull(result, negated(a)) : result;
}

static Interval remainder_interval(Interval a, Interval d) {
  Interval result = {d.low < 0 ? add_ends(d.low, 1) : 0, d.high > 0 ? add_ends(d.high, -1) : 0};
  if (a.low >= 0) result.high = int_min(result.high, a.high);
  return result;
}

static Interval xor_interval(Interval a, Interval b) {
  if (a.low < 0 || b.low < 0) return EVERYTHING;
  int64_t high = int_max(a.high, b.high);
  return (Interval){0, high >= INT64_MAX / 2 ? INT64_MAX : int_ceil_power_of_two(high + 1) - 1};
}

static Interval symbol_interval(const Symbol *symbol) {
  Interval result = symbol->definition ? poly_interval(symbol->definition) : EVERYTHING;
  if (symbol->low) result.low = int_max(result.low, poly_interval(symbol->low).low);
  if (symbol->high) result.high = int_min(result.high, poly_interval(symbol->high).high);
  if (symbol->ceiling) result.high = int_min(result.high, symbol->ceiling);
  int64_t step = symbol->multiple_of;
  if (step > 1 && !is_infinite(result.low))
    result.low = add_ends(result.low, int_floor_mod(-result.low, step));
  if (step > 1 && !is_infinite(result.high))
    result.high = add_ends(result.high, -int_floor_mod(result.high, step));
  // An empty range is never entered, so any interval encloses it.
  return between(result.low, int_max(result.low, result.high));
}

static Interval atom_interval(const Atom *atom) {
  if (atom->kind == ATOM_SYMBOL) return symbol_interval(atom->symbol);
  Interval a = poly_interval(atom->left), b = poly_interval(atom->right);
  switch (atom->kind) {
  case ATOM_DIV: return quotient_interval(a, b);
  case ATOM_MOD: return remainder_interval(a, b);
  case ATOM_MIN: return corners(a, b, int_min);
  case ATOM_MAX: return corners(a, b, int_max);
  case ATOM_XOR: return xor_interval(a, b);
  case ATOM_SYMBOL: break;
  }
  return EVERYTHING;
}

static Interval sum_interval(const Poly *poly) {
  Interval sum = between(poly->constant, poly->constant);
  for (int i = 0; i < poly->count; i++) {
    const Monomial *term = &poly->monomials[i];
    Interval product = between(term->coefficient, term->coefficient);
    for (int k = 0; k < term->degree; k++) {
      Interval factor = poly_interval(poly_of_atom(poly->algebra, term->atoms[k]));
      product = corners(product, factor, multiply_ends);
    }
    sum = between(add_ends(sum.low, product.low), add_ends(sum.high, product.high));
  }
  return sum;
}

Interval poly_interval(const Poly *poly) {
  PolyCache *cache = poly_cache(poly);
  if (!cache->has_interval) {
    const Atom *atom = poly_as_atom(poly);
    cache->interval = atom ? atom_interval(atom) : sum_interval(poly);
    cache->has_interval = true;
  }
  return cache->interval;
}

// ---- Divisors ----

static int64_t magnitude(int64_t x) { return x == INT64_MIN ? INT64_C(1) << 62 : x < 0 ? -x : x; }

static int64_t symbol_divisor(const Symbol *symbol) {
  int64_t given = int_max(symbol->multiple_of, 1);
  int64_t found = symbol->definition ? poly_divisor(symbol->definition) : 1;
  return found ? int_max(given, found) : 0;
}

// A constant below the divisor drops out, so (W + 1) // 2 is a multiple of 8 when W is one of 16.
static int64_t quotient_divisor(const Poly *numerator, const Poly *denominator) {
  int64_t n = 0, terms = terms_divisor(numerator);
  if (!poly_is_int(denominator, &n) || n <= 0 || terms % n) return 1;
  return int_gcd(terms / n, magnitude(int_floor_div(numerator->constant, n)));
}

static int64_t atom_divisor(const Atom *atom) {
  if (atom->kind == ATOM_SYMBOL) return symbol_divisor(atom->symbol);
  int64_t both = int_gcd(poly_divisor(atom->left), poly_divisor(atom->right));
  switch (atom->kind) {
  case ATOM_DIV: return quotient_divisor(atom->left, atom->right);
  case ATOM_XOR: return both & -both;
  case ATOM_MOD:
  case ATOM_MIN:
  case ATOM_MAX:
  case ATOM_SYMBOL: break;
  }
  return both;
}

int64_t terms_divisor(const Poly *poly) {
  int64_t divisor = 0;
  for (int i = 0; i < poly->count && divisor != 1; i++) {
    const Monomial *term = &poly->monomials[i];
    int64_t product = magnitude(term->coefficient), larger = 0;
    for (int k = 0; k < term->degree; k++) {
      int64_t factor = poly_divisor(poly_of_atom(poly->algebra, term->atoms[k]));
      if (!__builtin_mul_overflow(product, factor, &larger)) product = larger;
    }
    divisor = int_gcd(divisor, product);
  }
  return divisor;
}

int64_t poly_divisor(const Poly *poly) {
  PolyCache *cache = poly_cache(poly);
  if (!cache->has_divisor) {
    const Atom *atom = poly_as_atom(poly);
    cache->divisor =
        atom ? atom_divisor(atom) : int_gcd(terms_divisor(poly), magnitude(poly->constant));
    cache->has_divisor = true;
  }
  return cache->divisor;
}

int64_t poly_alignment(const Poly *poly, int64_t limit) {
  limit = int_floor_power_of_two(limit);
  int64_t alignment = int_gcd(poly_divisor(poly), limit);
  // Terms may cancel, or add up to a multiple, once the definitions are open.
  if (alignment == limit) return limit;
  return int_max(alignment, int_gcd(poly_divisor(poly_expand(poly)), limit));
}

bool poly_is_known(const Poly *poly, int64_t *value) {
  Interval range = poly_interval(poly);
  if (value) *value = range.low;
  return range.low == range.high && range.low > INT64_MIN && range.high < INT64_MAX;
}
