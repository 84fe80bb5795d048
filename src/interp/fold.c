// Combines terms, and bounds what a different order of combining could change.
//
// The textbook bound on a sum of n terms, n roundings of the sum of their magnitudes, is so loose
// that it hides a whole missing term by n = 4096. The bound here has two parts. Roundings that fall
// either way grow as the square root of n. Those that all fall one way (equal terms, or a tensor
// core's truncation) grow as n, but only in proportion to the running total.
#include "interp/fold.h"

// A GPU splits a very long sum into many chains, whose roundings tend to cancel. So past these
// lengths the first part shrinks again, and the second grows only as the square root.
enum { LONGEST_CHAIN = 16384, LONGEST_BIASED_CHAIN = 32768 };
// No more points than this are added plainly into one element of an f32 array.
enum { LONGEST_SCATTERED_CHAIN = 1024 };

double factors_underflow(const Factors *factors, Type type, double smallest) {
  return factors->small * float_epsilon(type) < smallest ? smallest * factors->large : 0;
}

Fold fold_start(Monoid monoid, Type type) {
  Fold fold = {monoid, type, value_exact(monoid_identity(monoid, type)), .sum = {0}};
  if (monoid == MONOID_PROD) fold.product.factors = (Factors){1, 1};
  if (!monoid_finds_index(monoid)) return fold;
  fold.search.index = -1;
  fold.search.rival = -INFINITY;
  return fold;
}

static Value combined(Op op, Value a, Value b) {
  if (a.error > 0 || b.error > 0) return value_applied(op, a, b, TYPE_F64);
  return value_exact(scalar_apply(op, (Scalar[]){a.scalar, b.scalar}));
}

static void add_to_sum(Fold *fold, Value term) {
  fold->total.error += term.error;
  deviation_add(&fold->sum.deviation, &term, 1);
  if (isfinite(term.scalar.f)) {
    fold_add_to_sum(fold, term.scalar.f);
    return;
  }
  // Opposite infinities give NaN in this order, but need not once a common factor is moved out.
  if (fold->total.scalar.f == -term.scalar.f) fold->total.error = INFINITY;
  fold->total.scalar.f += term.scalar.f;
  fold->count++;
}

static Value times_power_of_two(Value value, int64_t exponent) {
  value.scalar.f = scalbln(value.scalar.f, exponent);
  value.error = scalbln(value.error, exponent);
  return value;
}

static void add_to_product(Fold *fold, Value term) {
  fold->total.scalar.type = term.scalar.type = TYPE_F64;
  Value total = combined(OP_MUL, fold->total, term);
  int exponent = isnormal(total.scalar.f) ? ilogb(total.scalar.f) + 1 : 0;
  fold->total = times_power_of_two(total, -exponent);
  fold->product.exponent += exponent;
  factors_add(&fold->product.factors, term.scalar.f);
  fold->product.is_zero |= term.scalar.f == 0 && term.error == 0 &&
                           fold->product.factors.large <= float_largest(fold->type);
  fold->count++;
}

// The best that a term could turn out to be, on a scale where the larger wins.
static double hope(const Fold *fold, Value term) {
  if (isinf(term.error)) return INFINITY;
  double x = scalar_to_double(term.scalar);
  return (fold->monoid == MONOID_ARGMAX ? x : -x) + term.error;
}

static void add_to_search(Fold *fold, Value term, int64_t index) {
  Scalar pair[] = {term.scalar, fold->total.scalar};
  bool is_better = scalar_apply(fold->monoid == MONOID_ARGMAX ? OP_GREATER : OP_LESS, pair).i;
  bool wins = fold->count == 0 || is_better ||
              (scalar_is_nan(term.scalar) && !scalar_is_nan(fold->total.scalar));
  Value loser = wins ? fold->total : term;
  if (wins) {
    fold->total = term;
    fold->search.index = index;
  }
  // A tie between exact terms is no doubt: the first wins.
  if (fold->count++ > 0 && (loser.error > 0 || fold->total.error > 0 || wins))
    fold->search.rival = fmax(fold->search.rival, hope(fold, loser));
}

void fold_add(Fold *fold, Value term, int64_t index) {
  bool is_float = type_is_float(fold->type);
  if (monoid_finds_index(fold->monoid))
    add_to_search(fold, drift_capped(term), index);
  else if (is_float && fold->monoid == MONOID_SUM)
    add_to_sum(fold, term);
  else if (is_float && fold->monoid == MONOID_PROD)
    add_to_product(fold, term);
  else
    fold->total = combined(monoid_op(fold->monoid), fold->total, term);
}

void fold_widen(Fold *fold, double error) {
  fold->total.error += error;
  fold->sum.deviation.fresh += error;
}

void fold_doubt(Fold *fold, Value term) {
  Value nothing = value_exact(monoid_identity(fold->monoid, fold->type));
  if (fold->monoid == MONOID_SUM)
    fold_widen(fold, value_either(nothing, term).error);
  else
    fold->total = value_within(fold->total.scalar, INFINITY);
}

static double sum_error(const Fold *fold, double term_rounding) {
  if (fold->sum.magnitude == 0) return 0;
  if (fold->sum.magnitude > float_largest(fold->type)) return INFINITY;
  double count = (double)fold->count;
  double chain = fold->never_drifts ? fmin(count, LONGEST_SCATTERED_CHAIN) : count;
  double unbiased =
      (8 + sqrt(fmin(chain, LONGEST_CHAIN / (chain / LONGEST_CHAIN)))) * fold->sum.magnitude;
  // The squares of f64 terms may overflow or underflow.
  double norm = isnormal(fold->sum.squares) ? sqrt(fold->sum.squares) : fold->sum.magnitude;
  // A running total is half the peak on average, unless one large term comes first.
  double biased = fmin(chain, sqrt(chain * LONGEST_BIASED_CHAIN)) / 4 * (fold->sum.peak + norm);
  // Terms that are equal are rounded alike, so not all of their errors cancel.
  double terms =
      fmin(fold->sum.magnitude, 2 * norm + fabs(fold->total.scalar.f) + fold->sum.magnitude / 16);
  // An f64 sum has as much error here as it has anywhere else.
  double epsilon = float_epsilon(fold->type) * (fold->type == TYPE_F64 ? 2 : 1);
  return (unbiased + biased) * epsilon + terms * term_rounding + count * float_smallest(fold->type);
}

// Another order may overflow, or underflow and lose what a large factor would have restored.
static double product_error(const Fold *fold, double total) {
  const Factors *factors = &fold->product.factors;
  if (fold->product.is_zero && total == 0) return 0;
  if (factors->large > float_largest(fold->type)) return INFINITY;
  return (double)fold->count * (fabs(total) * float_epsilon(fold->type) +
                                factors_underflow(factors, fold->type, float_smallest(fold->type)));
}

static Value search_result(const Fold *fold) {
  Value extreme = fold->total;
  double worst = hope(fold, extreme) - 2 * extreme.error;
  bool is_close = isinf(extreme.error) || fold->search.rival > worst ||
                  (fold->search.rival == worst && worst > -INFINITY) ||
                  (scalar_is_nan(extreme.scalar) && fold->search.rival == INFINITY);
  return value_within(value_index(fold->search.index).scalar,
                      is_close ? (double)(fold->count - 1) : 0);
}

Value fold_result(const Fold *fold, double term_rounding) {
  if (monoid_finds_index(fold->monoid)) return search_result(fold);
  bool is_sum = fold->monoid == MONOID_SUM;
  if (!type_is_float(fold->type) || (!is_sum && fold->monoid != MONOID_PROD)) return fold->total;
  Value total = is_sum
                    ? deviation_value(&fold->sum.deviation, fold->total.scalar, fold->total.error)
                    : times_power_of_two(fold->total, fold->product.exponent);
  double own = is_sum ? sum_error(fold, term_rounding) : product_error(fold, total.scalar.f);
  total.scalar = scalar_from_double(fold->type, total.scalar.f);
  Value result = drift_widened(total, own);
  return isfinite(result.scalar.f) || isinf(result.error) ? result : value_exact(result.scalar);
}
