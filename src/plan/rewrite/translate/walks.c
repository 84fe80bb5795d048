// A range of rows that is read from an array would be walked by one thread. If each row is a
// product, the rows become an axis over the whole target instead, and the range a mask:
//
//   Y[t, n] += sum[k](X[t, k] * W[g, n, k]) where g in 0..G, t in Start[g]..Start[g + 1]
//   Y[t, n] += sum[g](Start[g] <= t && t < Start[g + 1] ? sum[k](X[t, k] * W[g, n, k]) : 0)
//
// No points collide then. The mask checks that the range lies inside the target.
#include "plan/analysis/intervals.h"
#include "plan/analysis/tma.h"
#include "plan/passes.h"
#include "plan/rewrite/translate/translator.h"

// Every row now tests every group's range, which must cost no more than its product does.
static bool has_few_groups(Plan *plan, const Scatter *scatter, const Term *product) {
  enum { FEW_GROUPS = 256 };
  AxisList groups = {0};
  for (int i = 0; i < scatter->axes->count; i++)
    if (!term_uses(scatter->location->place, scatter->axes->items[i].symbol))
      LIST_PUSH(plan->arena, &groups, scatter->axes->items[i]);
  if (groups.count != 1) return !groups.count;
  const Poly *count = groups.items[0].extent, *terms = range_extent(term_range(product, 0));
  return class_at_most(&plan->class, count, FEW_GROUPS) ||
         (terms && class_at_most(&plan->class, poly_sub(count, terms), 0));
}

static bool holds_product(Plan *plan, const Scatter *scatter, const Term *value,
                          const AxisList *axes) {
  TermList sums = {0};
  term_outer_reductions(value, &sums);
  for (int i = 0; i < sums.count; i++)
    if (reduction_is_contraction(plan, sums.items[i], axes))
      return has_few_groups(plan, scatter, sums.items[i]);
  return false;
}

const Term *walk_as_axis(Plan *plan, Scatter scatter, Range walk) {
  Location *location = scatter.location;
  int d = access_dimension(location->place, walk.symbol);
  if (d < 0 || location->place->read.subscripts[d] != walk.symbol->poly ||
      location->bindings.count || !scatter.value->has_reduction || !term_is_safe(walk.start) ||
      !term_is_safe(walk.end) || !plan_may(plan, LIBERTY_REWORKING))
    return NULL;
  Axis rows = axis_create(walk.symbol->name, location->place->read.tensor->dims[d]);
  const Term *value = term_replace_symbol(scatter.value, walk.symbol, rows.symbol->poly);
  AxisList axes = *scatter.axes;
  LIST_DETACH(&axes);
  LIST_PUSH(plan->arena, &axes, rows);
  // With no rows there would be no point to make the check.
  if (!holds_product(plan, &scatter, value, &axes) ||
      !class_require_within(&plan->class, rows.extent, 1, INT64_MAX))
    return NULL;

  const Term *mask = range_has(walk, rows.symbol->poly);
  if (location->tests[d].condition && !scatter.skips_outside)
    mask = term_check(location->tests[d].site, range_is_inside(walk, rows.extent), mask);
  LIST_PUSH(plan->arena, scatter.masks, mask);
  *scatter.axes = axes;
  location->place = term_replace_symbol(location->place, walk.symbol, rows.symbol->poly);
  location->tests[d].condition = NULL;
  plan_note_rewrite(plan, LIBERTY_REWORKING, "The range of %s in %s is a mask over all its rows.",
                    walk.symbol->name, location->place->read.tensor->name);
  return value;
}
