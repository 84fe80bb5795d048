// Recovers the nesting of a row-major address from its multiplied-out form, so that code can read
// `(z * (H - 2) + y) * (W - 2) + x` and needs a multiplication for each dimension, not each term.
#include "ir/poly/internal.h"

static bool is_size(Algebra *algebra, const Atom *atom) {
  const Poly *value = poly_of_atom(algebra, atom);
  return poly_is_host(value) && !poly_is_int(value, NULL);
}

static int term_count(const Poly *poly) { return poly->count + (poly->constant != 0); }

// The product of a term's atoms that are no sizes.
static const Poly *varying_part(Algebra *algebra, const Monomial *term) {
  const Poly *product = algebra->one;
  for (int k = 0; k < term->degree; k++)
    if (!is_size(algebra, term->atoms[k]))
      product = terms_mul(product, poly_of_atom(algebra, term->atoms[k]));
  return product;
}

// What multiplies the varying part of one term, over all the terms, less any common number.
static const Poly *stride_of(const Poly *poly, int index) {
  Algebra *algebra = poly->algebra;
  const Poly *part = varying_part(algebra, &poly->monomials[index]), *stride = algebra->zero;
  if (poly_is_host(part)) return NULL;
  for (int i = 0; i < poly->count; i++)
    if (varying_part(algebra, &poly->monomials[i]) == part)
      stride = terms_add(stride, 1, terms_divide(poly_term(poly, i), part));
  if (!stride->count || term_count(stride) < 2) return NULL;
  int64_t common = stride->constant < 0 ? -stride->constant : stride->constant;
  for (int i = 0; i < stride->count; i++) {
    int64_t coefficient = stride->monomials[i].coefficient;
    common = int_gcd(common, coefficient < 0 ? -coefficient : coefficient);
  }
  bool is_negated = poly_interval(stride).high <= 0;
  return terms_divide(stride, poly_int(algebra, is_negated ? -common : common));
}

// A sum is preferred to a lone size, since it saves terms too; and then what leaves least over.
static void consider(const Poly *poly, const Poly *factor, Horner *best, int *best_score) {
  Division division = poly_take_multiples(poly, factor);
  int inner = term_count(division.quotient), rest = term_count(division.remainder);
  if (!division.quotient->count || poly_overflowed(division.remainder)) return;
  if (term_count(factor) == 1 && (inner < 2 || poly_interval(division.quotient).high <= 0)) return;
  bool is_sum = term_count(factor) > 1;
  if (is_sum && terms_have_atom(division.remainder, factor->monomials->atoms[0]) && inner < 2)
    return;
  int score = term_count(poly) - rest;
  if (is_sum) score += 2 * term_count(poly) - term_count(factor) - rest;
  if (score <= *best_score) return;
  const Poly *rest_terms = division.remainder;
  bool only_groups = terms_contain(poly, rest_terms) &&
                     (!rest_terms->constant || rest_terms->constant == poly->constant);
  *best = (Horner){division.quotient, factor, rest_terms, only_groups};
  *best_score = score;
}

Horner poly_horner(const Poly *poly) {
  PolyCache *cache = poly_cache(poly);
  if (cache->horner) return *cache->horner;
  Horner best = {.rest = poly};
  int score = 0;
  for (int i = 0; poly->count > 1 && i < poly->count; i++) {
    const Monomial *term = &poly->monomials[i];
    bool has_size = false;
    for (int k = 0; k < term->degree; k++) {
      if (!is_size(poly->algebra, term->atoms[k])) continue;
      has_size = true;
      consider(poly, poly_of_atom(poly->algebra, term->atoms[k]), &best, &score);
    }
    const Poly *stride = has_size ? stride_of(poly, i) : NULL;
    if (stride) consider(poly, stride, &best, &score);
  }
  cache->horner = arena_copy(poly->algebra->arena, &best, 1, sizeof best);
  return best;
}
