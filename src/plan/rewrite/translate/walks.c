// A range of rows that is read from an array would be walked by one thread. If each row is a
// product, or holds a long reduction, the rows become an axis over the whole target instead, and
// the range a mask:
//
//   Y[t, n] += sum[k](X[t, k] * W[g, n, k]) where g in 0..G, t in Start[g]..Start[g + 1]
//   Y[t, n] += sum[g](Start[g] <= t && t < Start[g + 1] ? sum[k](X[t, k] * W[g, n, k]) : 0)
//
// No points collide then. The mask checks that the range lies inside the target.
//
// Likewise a few keys that products are scattered by become an axis:
//
//   W[Key[t], n, k] += D[t, n] * X[t, k]
//   W[g, n, k]      += sum[t](Key[t] == g ? D[t, n] * X[t, k] : 0)
#include <math.h>

#include "plan/analysis/intervals.h"
#include "plan/analysis/tma.h"
#include "plan/choose/estimate.h"
#include "plan/passes.h"
#include "plan/rewrite/translate/translator.h"

// Every row now tests every group's range, which must cost no more than tiles save on its product.
static bool has_few_groups(Plan *plan, const Scatter *scatter, const Term *product) {
  AxisList groups = {0};
  for (int i = 0; i < scatter->axes->count; i++)
    if (!term_uses(scatter->location->place, scatter->axes->items[i].symbol))
      LIST_PUSH(plan->arena, &groups, scatter->axes->items[i]);
  if (groups.count != 1) return !groups.count;
  const Poly *count = groups.items[0].extent, *terms = range_extent(term_range(product, 0));
  double saved =
      estimate_lone_term(plan, product->operands.items[0]) - estimate_tiled_term(plan, product);
  double tests = saved / estimate_instructions(plan, MEASURED.defaults.range_test);
  const Poly *most = poly_mul_int(terms ? terms : poly_int(plan->algebra, SMALL_REDUCTION),
                                  (int64_t)fmax(tests, 1));
  return class_at_most(&plan->class, poly_sub(count, most), 0);
}

static bool holds_product(Plan *plan, const Scatter *scatter, const Term *value,
                          const AxisList *axes) {
  TermList sums = possible_products(value);
  for (int i = 0; i < sums.count; i++)
    if (reduction_is_contraction(plan, sums.items[i], axes))
      return has_few_groups(plan, scatter, sums.items[i]);
  return false;
}

// Whether a few threads would take all the rows' long reductions. The range may be a small part of
// an inout array, so there the mask must add no more than a test for each row.
static bool has_long_rows(const Scatter *scatter, const Symbol *row) {
  const Term *place = scatter->location->place;
  const Array *target = place->read.tensor->array;
  if (scatter->axes->count && target && target->role == ARRAY_INOUT) return false;
  for (int i = 0; i < scatter->axes->count; i++)
    if (!term_uses(place, scatter->axes->items[i].symbol)) return false;
  TermList parts = term_subterms(scatter->value);
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    if ((part->kind == TERM_SORT || term_is_large_reduction(part)) &&
        term_uses(part->operands.items[0], row))
      return true;
  }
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
  if (!(has_long_rows(&scatter, walk.symbol) || holds_product(plan, &scatter, value, &axes)) ||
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

// ---- Keys ----

// Trying every key at every term takes as many times the work as there are keys, but at the rate of
// a product whose threads mask an operand. Returns the most keys for which that beats a scatter.
static int64_t count_dense_keys(Plan *plan, const Term *sum, const Poly *terms,
                                const Poly *results) {
  const MeasuredDefaults *measured = &MEASURED.defaults;
  double length = (double)class_magnitude(&plan->class, terms);
  double area = fmax((double)class_magnitude(&plan->class, results), 1);
  double term = fmax(measured->least_tile / area, 1) * estimate_tiled_term(plan, sum) +
                estimate_instructions(plan, measured->masked_element / sqrt(area));
  double each_key = length * term + cost_of_bytes(&plan->target, 2 * type_bytes(sum->type));
  return (int64_t)(length * estimate_instructions(plan, measured->scattered_term) / each_key);
}

static bool is_cheaper_dense(Plan *plan, const Scatter *scatter, Axis term, const Poly *keys) {
  AxisList kept = {0};
  for (int i = 0; i < scatter->axes->count; i++)
    if (scatter->axes->items[i].symbol != term.symbol)
      LIST_PUSH(plan->arena, &kept, scatter->axes->items[i]);
  Range range = range_create(term.symbol->name, term_int(plan->terms, TYPE_I64, 0),
                             term_index(plan->terms, term.extent));
  const Term *sum =
      term_reduce(MONOID_SUM, (RangeList){&range, 1, 0},
                  term_replace_symbol(scatter->value, term.symbol, range.symbol->poly));
  return kept.count > 1 && reduction_is_contraction(plan, sum, &kept) &&
         class_require_within(
             &plan->class, keys, 1,
             count_dense_keys(plan, sum, term.extent, axes_points(plan->algebra, &kept)));
}

// The only axis that the key uses, if the place has all the others and not that one.
static const Axis *find_keyed_axis(const Scatter *scatter, const Term *key) {
  const Axis *found = NULL;
  for (int i = 0; i < scatter->axes->count; i++) {
    const Axis *axis = &scatter->axes->items[i];
    bool is_keyed = term_uses(key, axis->symbol);
    if (is_keyed == term_uses(scatter->location->place, axis->symbol) || (is_keyed && found))
      return NULL;
    if (is_keyed) found = axis;
  }
  return found;
}

// It stores only where the check has failed, which is nowhere.
static Task *key_checks(Plan *plan, const Scatter *scatter, Axis term) {
  const Location *location = scatter->location;
  const Term *effect = term_store(location->place, term_int(plan->terms, location->place->type, 0));
  effect = term_when(term_unary(OP_NOT, location_is_inside(location)),
                     location_guard(location, false, effect));
  Task *task = NEW(plan->arena, Task);
  LIST_PUSH(plan->arena, &task->axes, term);
  for (int i = 0; i < scatter->axes->count; i++)
    if (scatter->axes->items[i].symbol != term.symbol)
      effect =
          term_replace_symbol(effect, scatter->axes->items[i].symbol, poly_int(plan->algebra, 0));
  task->effect = location_bind(location, effect);
  return task;
}

Task *key_as_axis(Plan *plan, Scatter scatter) {
  Location *location = scatter.location;
  if (location->bindings.count != 1 || scatter.masks->count || scatter.value->has_reduction ||
      !type_is_float(scatter.value->type) || !term_is_safe(scatter.value) ||
      !plan_may(plan, LIBERTY_REWORKING))
    return NULL;
  Range key = location->bindings.items[0];
  const Tensor *target = location->place->read.tensor;
  int keyed = access_dimension(location->place, key.symbol);
  for (int d = 0; d < target->rank; d++)
    if (!poly_as_symbol(location->place->read.subscripts[d]) ||
        (d != keyed && location->tests[d].condition))
      return NULL;
  const Axis *term = find_keyed_axis(&scatter, key.start);
  if (keyed < 0 || !term || !term_is_safe(key.start) || term_reads(key.start, target) ||
      !is_cheaper_dense(plan, &scatter, *term, target->dims[keyed]))
    return NULL;

  Task *checks = scatter.skips_outside || !location->tests[keyed].condition
                     ? NULL
                     : key_checks(plan, &scatter, *term);
  const char *name = term->symbol->name;
  Axis keys = axis_create(text_format(plan->arena, "%s_%s", name, name), target->dims[keyed]);
  LIST_PUSH(plan->arena, scatter.axes, keys);
  LIST_PUSH(plan->arena, scatter.masks,
            term_binary(OP_EQUAL, key.start, term_index(plan->terms, keys.symbol->poly)));
  location->place = term_replace_symbol(location->place, key.symbol, keys.symbol->poly);
  location->bindings.count = 0;
  location->tests[keyed].condition = NULL;
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "The scatter into %s is a product for each key, under a mask.", target->name);
  return checks;
}
