// Turns a sliding scatter into a gather, which needs no atomics and may be a contraction.
//
// In a transposed convolution several points land on each element. Each element instead sums the
// taps that reach it, so that one task defines the array and its readers can be an epilogue:
//
//   Y[2 * x + r - 1]? += X[x] * F[r]
//   Y[x] += sum[r]((x + 1 - r) % 2 == 0 && inside ? X[(x + 1 - r) // 2] * F[r] : 0)
//
// rewrite/phases.c then takes away the taps that the first condition leaves out.
#include <stdlib.h>

#include "base/integer.h"
#include "plan/passes.h"
#include "plan/rewrite/translate/translator.h"

// A subscript `stride * position + dilation * tap + shift`.
typedef struct {
  Axis position, tap;
  int64_t stride, dilation;
  const Poly *shift;
} Slide;

static bool is_only_in(const Term *place, int dimension, const Symbol *index) {
  for (int d = 0; d < place->read.tensor->rank; d++)
    if (d != dimension && poly_uses(place->read.subscripts[d], index)) return false;
  return true;
}

static bool find_step(const Poly *subscript, Axis axis, int64_t *step) {
  const Poly *coefficient = poly_coefficient(subscript, axis.symbol);
  return coefficient && poly_is_int(coefficient, step) && *step != 0;
}

static bool reads_one_without_other(const Term *value, Axis one, Axis other) {
  TermList reads = term_find(value, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (term_uses(reads.items[i], one.symbol) && !term_uses(reads.items[i], other.symbol))
      return true;
  return false;
}

static bool sums_channels(const Scatter *scatter) {
  for (int i = 0; i < scatter->axes->count; i++)
    if (!term_uses(scatter->location->place, scatter->axes->items[i].symbol)) return true;
  return false;
}

// Two points meet only if they lie `stride` taps and `dilation` positions apart, in lowest terms.
static bool taps_overlap(Slide slide) {
  Algebra *algebra = slide.shift->algebra;
  int64_t dilation = llabs(slide.dilation), common = int_gcd(slide.stride, dilation);
  return !poly_proves_at_most(slide.tap.extent, poly_int(algebra, slide.stride / common), NULL) &&
         !poly_proves_at_most(slide.position.extent, poly_int(algebra, dilation / common), NULL);
}

// A schedule for such a statement may name its tap as a free index.
static Liberty liberty_needed(Slide slide) {
  return slide.dilation == 1 && taps_overlap(slide) ? LIBERTY_NONE : LIBERTY_REWORKING;
}

// Taps that never meet need no atomics as they are, and gain only if a filter has them.
static bool is_worth_gathering(Plan *plan, const Scatter *scatter, Slide slide) {
  enum { MOST_TAPS = 64 };
  bool is_filtered = sums_channels(scatter) &&
                     reads_one_without_other(scatter->value, slide.position, slide.tap) &&
                     reads_one_without_other(scatter->value, slide.tap, slide.position);
  return (taps_overlap(slide) || (is_filtered && slide.stride > 1)) &&
         plan_may(plan, liberty_needed(slide)) &&
         class_at_most(&plan->class, slide.tap.extent, MOST_TAPS);
}

static bool match_slide(const Term *place, int dimension, Slide *slide) {
  enum { MOST_DILATION = 1 << 16 };
  const Poly *subscript = place->read.subscripts[dimension];
  if (!find_step(subscript, slide->position, &slide->stride) || slide->stride < 1 ||
      slide->stride > MOST_PHASES || !find_step(subscript, slide->tap, &slide->dilation) ||
      slide->dilation < -MOST_DILATION || slide->dilation > MOST_DILATION)
    return false;
  slide->shift =
      poly_sub(subscript, poly_add(poly_mul_int(slide->position.symbol->poly, slide->stride),
                                   poly_mul_int(slide->tap.symbol->poly, slide->dilation)));
  return poly_is_host(slide->shift) && is_only_in(place, dimension, slide->position.symbol) &&
         is_only_in(place, dimension, slide->tap.symbol);
}

// Where either index could be the tap, the one with a constant extent is.
static bool find_slide(Plan *plan, const Scatter *scatter, int dimension, Slide *found) {
  const AxisList *axes = scatter->axes;
  bool is_found = false;
  for (int i = 0; i < axes->count; i++)
    for (int j = 0; j < axes->count; j++) {
      Slide slide = {.position = axes->items[i], .tap = axes->items[j]};
      bool is_better =
          !is_found || poly_interval(slide.tap.extent).high < poly_interval(found->tap.extent).high;
      if (i == j || !is_better || !match_slide(scatter->location->place, dimension, &slide) ||
          !is_worth_gathering(plan, scatter, slide))
        continue;
      *found = slide;
      is_found = true;
    }
  return is_found;
}

static void gather_dimension(Plan *plan, Scatter *scatter, int dimension, Slide slide) {
  Arena *arena = plan->arena;
  Terms *terms = plan->terms;
  const Term *place = scatter->location->place;
  Axis element = axis_create(slide.position.symbol->name, place->read.tensor->dims[dimension]);
  for (int i = 0; i < scatter->axes->count; i++)
    if (scatter->axes->items[i].symbol == slide.position.symbol) scatter->axes->items[i] = element;

  const Poly *lead = poly_sub(poly_sub(element.symbol->poly, slide.shift),
                              poly_mul_int(slide.tap.symbol->poly, slide.dilation));
  const Poly *position = poly_div_int(lead, slide.stride);
  scatter->value = term_replace_symbol(scatter->value, slide.position.symbol, position);
  LIST_PUSH(arena, scatter->masks,
            term_binary(OP_EQUAL, term_index(terms, poly_mod_int(lead, slide.stride)),
                        term_int(terms, TYPE_I64, 0)));
  LIST_PUSH(arena, scatter->masks, term_is_within(terms, position, slide.position.extent));

  const Poly **subscripts =
      arena_copy(arena, place->read.subscripts, (size_t)place->read.tensor->rank, sizeof(Poly *));
  subscripts[dimension] = element.symbol->poly;
  scatter->location->place = term_read(terms, place->read.tensor, subscripts);
  scatter->location->tests[dimension].condition = NULL;
}

const Term *scatter_as_gather(Plan *plan, Scatter scatter) {
  const Location *location = scatter.location;
  if (location->bindings.count || scatter.masks->count || plan->switched_off & SWITCH_OFF_REWRITES)
    return scatter.value;
  for (int d = 0; d < location->place->read.tensor->rank; d++) {
    Slide slide = {0};
    bool may_fault = location->tests[d].condition && !scatter.skips_outside;
    if (may_fault || !find_slide(plan, &scatter, d, &slide)) continue;
    gather_dimension(plan, &scatter, d, slide);
    plan_note_rewrite(
        plan, liberty_needed(slide),
        "Each element of %s gathers its terms along %s, in place of their being scattered.",
        location->place->read.tensor->name, slide.tap.symbol->name);
  }
  return scatter.value;
}
