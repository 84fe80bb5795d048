// Counterexamples. Every symbol has a value within its range at each of a few fixed points. A goal
// that is negative at a point where all the facts hold is false, so the prover need not search.
// Most goals that cannot be proved are false, and a search that fails is the expensive kind.
#include "ir/poly/internal.h"

// Sizes are mostly modest, so that limits on their products hold, and huge in the last few points.
enum { SAMPLE_COUNT = 16, FIRST_HUGE = 13, MODEST = 700 };
static const int64_t HUGE_SPAN = INT64_C(1) << 33;

struct Samples {
  int64_t values[SAMPLE_COUNT];
  SampleMask valid; // clear where a range is empty or the arithmetic overflows
};

static Samples sample(const Poly *poly);

static uint64_t scramble(int symbol, int point) {
  uint64_t bits = ((uint64_t)symbol * SAMPLE_COUNT + (uint64_t)point + 1) * 0x9E3779B97F4A7C15U;
  return (bits ^ bits >> 29) * 0xBF58476D1CE4E5B9U >> 24;
}

// How far above the low end a symbol lies. Indices favour their ends, where guards fail.
static int64_t choose_offset(const Symbol *symbol, int point, int64_t span) {
  uint64_t bits = scramble(symbol->id, point);
  int64_t chance = (int64_t)(bits % 4), anywhere = (int64_t)(bits / 4);
  if (symbol_is_host(symbol)) {
    if (point >= FIRST_HUGE && (chance < 2 || point == FIRST_HUGE)) return span;
    return point % 4 == 3 && chance < 2 ? int_min(chance, span)
                                        : anywhere % (int_min(span, MODEST) + 1);
  }
  if (point % 4 < 2) return point % 4 ? span : 0;
  return chance == 0 ? anywhere % (span + 1) : chance == 1 ? 0 : span;
}

static Samples sample_symbol(const Symbol *symbol) {
  if (symbol->definition) return sample(symbol->definition);
  const Samples none = {.valid = (SampleMask)~0U};
  Samples low = symbol->low ? sample(symbol->low) : none;
  Samples high = symbol->high ? sample(symbol->high) : none;
  Samples result = {.valid = low.valid & high.valid};
  int64_t step = int_max(symbol->multiple_of, 1);
  for (int p = 0; p < SAMPLE_COUNT; p++) {
    int64_t most = symbol->high ? int_clamp(high.values[p], -2 * HUGE_SPAN, HUGE_SPAN) : HUGE_SPAN;
    int64_t least = symbol->low ? int_clamp(low.values[p], -HUGE_SPAN, 2 * HUGE_SPAN) : -MODEST / 2;
    int64_t first = -int_floor_div(-least, step), last = int_floor_div(most, step);
    if (first > last)
      result.valid &= (SampleMask) ~(1U << p);
    else
      result.values[p] = step * (first + choose_offset(symbol, p, last - first));
  }
  return result;
}

static const Samples *sample_atom(Algebra *algebra, const Atom *atom) {
  PolyCache *cache = poly_cache(poly_of_atom(algebra, atom));
  if (cache->samples) return cache->samples;
  Samples result = atom->kind == ATOM_SYMBOL ? sample_symbol(atom->symbol) : sample(atom->left);
  if (atom->kind != ATOM_SYMBOL) {
    Samples right = sample(atom->right);
    result.valid &= right.valid;
    for (int p = 0; p < SAMPLE_COUNT; p++)
      result.values[p] = atom_value(atom->kind, result.values[p], right.values[p]);
  }
  return cache->samples = arena_copy(algebra->arena, &result, 1, sizeof result);
}

static Samples sample(const Poly *poly) {
  Samples sum = {.valid = (SampleMask)~0U};
  unsigned overflows = 0;
  for (int p = 0; p < SAMPLE_COUNT; p++) sum.values[p] = poly->constant;
  for (int i = 0; i < poly->count; i++) {
    const Monomial *term = &poly->monomials[i];
    int64_t products[SAMPLE_COUNT];
    for (int p = 0; p < SAMPLE_COUNT; p++) products[p] = term->coefficient;
    for (int k = 0; k < term->degree; k++) {
      const Samples *factor = sample_atom(poly->algebra, term->atoms[k]);
      sum.valid &= factor->valid;
      for (int p = 0; p < SAMPLE_COUNT; p++)
        if (__builtin_mul_overflow(products[p], factor->values[p], &products[p]))
          overflows |= 1U << p;
    }
    for (int p = 0; p < SAMPLE_COUNT; p++)
      if (__builtin_add_overflow(sum.values[p], products[p], &sum.values[p])) overflows |= 1U << p;
  }
  sum.valid &= (SampleMask)~overflows;
  return sum;
}

SampleSigns poly_sample_signs(const Poly *poly) {
  PolyCache *cache = poly_cache(poly);
  if (cache->has_signs) return cache->signs;
  Samples samples = sample(poly);
  SampleMask negative = 0;
  for (int p = 0; p < SAMPLE_COUNT; p++) negative |= (SampleMask)((samples.values[p] < 0) << p);
  cache->has_signs = true;
  return cache->signs = (SampleSigns){samples.valid & negative, samples.valid & ~negative};
}
