// A reduction in progress. Floats accumulate in f64 and are rounded once, beside the measures of
// the terms that bound the error of combining them in any other order.
#ifndef INTERP_FOLD_H
#define INTERP_FOLD_H

#include "interp/drift.h"

// The sizes that a product may pass through, if its factors are taken in any order.
typedef struct {
  double large, small; // the products of the |factors| above 1, and of the others except 0
} Factors;

static inline void factors_add(Factors *factors, double factor) {
  double size = fabs(factor);
  factors->large *= size > 1 ? size : 1;
  factors->small *= size < 1 && size > 0 ? size : 1;
}

// Widens `range` to take in another product.
static inline void factors_admit(Factors *range, Factors other) {
  if (other.large > range->large && isfinite(other.large)) range->large = other.large;
  if (other.small < range->small) range->small = other.small;
}

// What a large factor may fail to restore, if numbers below `smallest` are lost on the way.
double factors_underflow(const Factors *factors, Type type, double smallest);

typedef struct {
  Monoid monoid;
  Type type;   // of the terms
  Value total; // for argmax and argmin, the extreme; its error is only what the terms brought
  int64_t count;
  bool never_drifts; // it is a sum that no one f32 accumulator takes many terms of
  union {
    struct {
      double magnitude, squares; // the sums of |term| and of its square
      double peak;               // the largest |total| so far
      Deviation deviation;       // of the terms, added up
    } sum;
    struct {
      Factors factors;
      int64_t exponent; // the total stands for `total * 2^exponent`
      bool is_zero;     // it met an exact zero before it could have overflowed
    } product;
    struct {
      int64_t index;
      double rival; // the nearest that any other term may come to being the extreme
    } search;
  };
} Fold;

Fold fold_start(Monoid monoid, Type type);

// `index` matters only to argmax and argmin.
void fold_add(Fold *fold, Value term, int64_t index);

// Allows for a term that another implementation may add, or may leave out.
void fold_doubt(Fold *fold, Value term);

// Gives a sum more error than its terms have.
void fold_widen(Fold *fold, double error);

// `term_rounding` is the relative error of any rounding that a sum's terms may each be given.
Value fold_result(const Fold *fold, double term_rounding);

// What fold_add() does for a finite term of a float sum, for inner loops.
static inline void fold_add_to_sum(Fold *fold, double term) {
  double total = fold->total.scalar.f += term;
  fold->sum.magnitude += fabs(term);
  fold->sum.squares += term * term;
  if (fabs(total) > fold->sum.peak) fold->sum.peak = fabs(total);
  fold->count++;
}

#endif
