// Takes out of a comparison what cannot change its answer. The CUDA compiler does that for fixed
// sizes, but not for open ones.
#include "ir/poly/internal.h"

static PolyLess cancel_terms(PolyLess less) {
  const Poly *end = less.y;
  for (int i = 0; i < end->count; i++) {
    const Poly *term = poly_term(end, i);
    if (terms_contain(less.x, term))
      less = (PolyLess){terms_add(less.x, -1, term), terms_add(less.y, -1, term)};
  }
  return less;
}

// The elements of a short row then share one test: 3 * j + e < 3 * N does not need its e.
static PolyLess drop_fine_terms(PolyLess less) {
  if (poly_is_int(less.y, NULL)) return less;
  for (int i = 0; i < less.x->count; i++) {
    int64_t unit = int_gcd(poly_divisor(less.y), poly_divisor(poly_term(less.x, i)));
    if (unit <= 1) continue;
    const Poly *coarse = poly_mul_int(poly_div_int(less.x, unit), unit);
    if (!poly_overflowed(coarse) && coarse->length < poly_plain(less.x)->length)
      return (PolyLess){coarse, less.y};
  }
  return less;
}

PolyLess poly_simplify_less(PolyLess less) { return drop_fine_terms(cancel_terms(less)); }
