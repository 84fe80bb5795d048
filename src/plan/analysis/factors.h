// Taking products and sums apart, and putting them together again.
#ifndef PLAN_FACTORS_H
#define PLAN_FACTORS_H

#include "plan/ir/term.h"

typedef struct {
  const Term *term;
  bool divides;
} Factor;
typedef LIST(Factor) FactorList;

// How far to take a product apart. Multiplications are always opened.
typedef struct {
  bool opens_quotients; // `a * b / c` has three factors, but `1 / c` is one
  bool opens_casts;     // `i64(a * b)` has `i64(a)` and `i64(b)`, if `a * b` cannot wrap
  // Whether a product is wanted as one factor. It may be null.
  bool (*is_whole)(const Term *product, const void *context);
  const void *context;
} Factoring;

// The factors from left to right. Of a product with hundreds, some are left as products.
FactorList term_factors(const Term *product, Factoring how);
// Multiplies and divides from left to right. Returns null if there is nothing to multiply.
const Term *factors_product(FactorList factors);
// The term, multiplied or divided by each factor in turn.
const Term *term_with_factors(const Term *term, FactorList factors);
// The factor, or its reciprocal if it divides.
const Term *factor_multiplier(Factor factor);
bool term_is_zero_product(const Term *term); // one of its factors is the constant 0
// Whether a factor may move out of the sum. An empty one is 0, even if that factor is infinite.
bool sum_can_lose_factors(const Term *sum);

// The same product less its minus signs, each of which flips `is_negative`. It has the same
// magnitude to the last bit: `(-a * b) / c` gives `(a * b) / c`.
const Term *term_without_sign(const Term *product, bool *is_negative);

#endif
