// Turns a sliding scatter into a gather, which needs no atomics and may be a contraction.
//
// In a transposed convolution, `Y[2 * x + r - 1]? += X[x] * F[r]`, several points land on each
// element. Writing the subscript as `2 * x + phase` instead, each element sums the taps r that are
// congruent to its phase, and a mask leaves out the points that the program does not have.
#include "base/integer.h"
#include "plan/rewrite/translate/translator.h"

// A subscript `stride * position + tap + shift`.
typedef struct {
  Axis position, tap;
  int64_t stride;
  const Poly *shift;
} Slide;

static bool is_only_in(const Term *place, int dimension, const Symbol *index) {
  for (int d = 0; d < place->read.tensor->rank; d++)
    if (d != dimension && poly_uses(place->read.subscripts[d], index)) return false;
  return true;
}

static bool match_slide(Plan *plan, const Term *place, int dimension, Slide *slide) {
  enum { MOST_STRIDE = 16, MOST_TAPS = 64 };
  const Poly *subscript = place->read.subscripts[dimension];
  const Poly *stride = poly_coefficient(subscript, slide->position.symbol);
  const Poly *tap_stride = poly_coefficient(subscript, slide->tap.symbol);
  if (!stride || !poly_is_int(stride, &slide->stride) || slide->stride < 1 ||
      slide->stride > MOST_STRIDE || !tap_stride || !poly_equals_int(tap_stride, 1))
    return false;
  slide->shift = poly_sub(poly_sub(subscript, poly_mul(stride, slide->position.symbol->poly)),
                          slide->tap.symbol->poly);
  return poly_is_host(slide->shift) && is_only_in(place, dimension, slide->position.symbol) &&
         is_only_in(place, dimension, slide->tap.symbol) &&
         !poly_proves_at_most(slide->tap.extent, stride, NULL) &&
         class_at_most(&plan->class, slide->tap.extent, MOST_TAPS);
}

// Where either index could be the tap, the one with a constant extent is.
static bool find_slide(Plan *plan, const Term *place, int dimension, const AxisList *axes,
                       Slide *found) {
  bool is_found = false;
  for (int i = 0; i < axes->count; i++)
    for (int j = 0; j < axes->count; j++) {
      Slide slide = {.position = axes->items[i], .tap = axes->items[j]};
      bool is_better =
          !is_found || poly_interval(slide.tap.extent).high < poly_interval(found->tap.extent).high;
      if (i == j || !is_better || !match_slide(plan, place, dimension, &slide)) continue;
      *found = slide;
      is_found = true;
    }
  return is_found;
}

static void gather_dimension(Plan *plan, Scatter *scatter, int dimension, Slide slide) {
  Arena *arena = plan->arena;
  const Term *place = scatter->location->place;
  const Poly *size = place->read.tensor->dims[dimension];
  bool is_whole =
      int_is_power_of_two(slide.stride) && class_require_multiple(&plan->class, size, slide.stride);
  Axis position =
      axis_create(slide.position.symbol->name, is_whole ? poly_div_int(size, slide.stride)
                                                        : poly_ceil_div_int(size, slide.stride));
  Axis tap = axis_create(slide.tap.symbol->name, poly_ceil_div_int(slide.tap.extent, slide.stride));
  Axis phase = axis_create(text_format(arena, "%s_%s", position.symbol->name, tap.symbol->name),
                           poly_int(plan->algebra, slide.stride));
  AxisList axes = {0};
  for (int i = 0; i < scatter->axes->count; i++) {
    Axis axis = scatter->axes->items[i];
    bool is_position = axis.symbol == slide.position.symbol;
    LIST_PUSH(arena, &axes, is_position ? position : axis.symbol == slide.tap.symbol ? tap : axis);
    if (is_position && slide.stride > 1) LIST_PUSH(arena, &axes, phase);
  }
  *scatter->axes = axes;

  const Poly *offset = slide.stride > 1 ? phase.symbol->poly : poly_int(plan->algebra, 0);
  const Poly *lead = poly_sub(offset, slide.shift);
  const Poly *old_position =
      poly_sub(poly_add(position.symbol->poly, poly_div_int(lead, slide.stride)), tap.symbol->poly);
  const Poly *old_tap =
      poly_add(poly_mul_int(tap.symbol->poly, slide.stride), poly_mod_int(lead, slide.stride));
  Table replacements = {.arena = arena};
  table_put_pointer(&replacements, slide.position.symbol, old_position);
  table_put_pointer(&replacements, slide.tap.symbol, old_tap);
  scatter->value = term_substitute(scatter->value, &replacements);
  LIST_PUSH(arena, scatter->masks,
            term_is_within(plan->terms, old_position, slide.position.extent));
  LIST_PUSH(arena, scatter->masks, term_is_within(plan->terms, old_tap, slide.tap.extent));

  const Poly **subscripts =
      arena_copy(arena, place->read.subscripts, (size_t)place->read.tensor->rank, sizeof(Poly *));
  subscripts[dimension] = poly_add(poly_mul_int(position.symbol->poly, slide.stride), offset);
  scatter->location->place = term_read(plan->terms, place->read.tensor, subscripts);
  scatter->location->tests[dimension].condition =
      term_less(plan->terms, subscripts[dimension], size);
}

const Term *scatter_as_gather(Plan *plan, Scatter scatter) {
  const Location *location = scatter.location;
  if (location->bindings.count || scatter.masks->count || plan->switched_off & SWITCH_OFF_REWRITES)
    return scatter.value;
  for (int d = 0; d < location->place->read.tensor->rank; d++) {
    Slide slide = {0};
    bool may_fault = location->tests[d].condition && !scatter.skips_outside;
    if (may_fault || !find_slide(plan, location->place, d, scatter.axes, &slide)) continue;
    gather_dimension(plan, &scatter, d, slide);
    plan_note_rewrite(
        plan, LIBERTY_NONE,
        "Each element of %s gathers its terms along %s, in place of their being scattered.",
        location->place->read.tensor->name, slide.tap.symbol->name);
  }
  return scatter.value;
}
