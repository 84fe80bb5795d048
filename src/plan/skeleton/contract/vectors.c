// A product of one vector with packed weights. The ordinary units take longer to unpack those than
// memory takes to bring them, so it gets a second row, of zeros, and goes to the tensor cores:
//
//   Y[n] = sum[k](X[k] * W(n, k))
//   Y[n] = sum[k]((n_row < 1 ? X[k] : 0) * W(n, k))    where n_row in 0..2, n_row < 1
#include "plan/skeleton/contract/contraction.h"

#include "base/integer.h"
#include "plan/analysis/factors.h"
#include "plan/analysis/fields.h"
#include "plan/choose/estimate.h"

static bool is_field(const Term *factor) {
  return term_as_narrow_field(factor, TYPE_BF16).read ||
         term_as_narrow_field(factor, TYPE_F16).read;
}

// Tiles of one row are few, so they split the sum, and a further launch combines its parts.
static bool unpacking_shows(Plan *plan, const Term *sum, const Poly *weights) {
  double each = estimate_lone_term(plan, sum->operands.items[0]);
  double fewest = MEASURED.stream_launch_seconds / each;
  return !class_at_most(&plan->class, weights, int_ceil_power_of_two((int64_t)fewest) - 1);
}

// The 16-bit factor that uses none of `columns`, if another is a field and the rest are scales.
static const Term *find_vector(Plan *plan, const Term *sum, const AxisList *columns) {
  if (sum->monoid != MONOID_SUM || sum->bound.count != 1 || plan->target.sm < 80 ||
      plan->target.is_portable)
    return NULL;
  FactorList factors = term_factors(sum->operands.items[0], (Factoring){0});
  SymbolList symbols = axes_symbols(plan->arena, columns);
  const Term *vector = NULL;
  bool has_field = false;
  for (int i = 0; i < factors.count; i++) {
    const Term *factor = factors.items[i].term;
    has_field |= is_field(factor);
    if (!term_uses_any(factor, &symbols) && term_uses_any(factor, &sum->bound) &&
        term_pieces(factor) < MOST_PIECES)
      vector = factor;
  }
  const Poly *length = range_extent(term_range(sum, 0));
  if (!has_field || !vector || !length) return NULL;
  return unpacking_shows(plan, sum, poly_mul(length, axes_points(plan->algebra, columns))) ? vector
                                                                                           : NULL;
}

bool contraction_unpacks_weights(const Contraction *c) {
  return find_vector(c->plan, c->reduction, &c->axes[ROLE_COLUMN]);
}

const Task *task_add_row(Plan *plan, const Task *task) {
  TermList sums = {0};
  term_outer_reductions(task->effect, &sums);
  if (sums.count != 1 || !task->axes.count || task->effect->kind != TERM_STORE) return NULL;
  const Term *vector = find_vector(plan, sums.items[0], &task->axes);
  if (!vector || !term_require_safe(plan, sums.items[0])) return NULL;
  AxisList axes = task->axes;
  LIST_DETACH(&axes);
  const char *name = text_format(plan->arena, "%s_row", axes.items[0].symbol->name);
  Axis row = axis_create(name, poly_int(plan->algebra, 2));
  LIST_PUSH(plan->arena, &axes, row);
  const Term *is_first = term_less(plan->terms, row.symbol->poly, poly_int(plan->algebra, 1));
  const Term *rows = term_select(is_first, vector, term_int(plan->terms, vector->type, 0));
  return task_with(plan->arena, task, axes,
                   term_when(is_first, term_replace(task->effect, vector, rows)));
}
