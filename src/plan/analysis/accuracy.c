#include "plan/analysis/accuracy.h"

// The error is at most about 2^-25 of the sum for each term.
static int64_t longest_plain_sum(Type result) {
  return result == TYPE_BF16 ? 1 << 15 : result == TYPE_F16 ? 1 << 12 : LONGEST_PLAIN_SUM;
}

// A launcher's plan also serves calls that would answer otherwise, so there only a proof will do.
bool sum_may_drift(Plan *plan, const Poly *terms, Type result) {
  if (!terms || poly_overflowed(terms)) return true;
  int64_t longest = longest_plain_sum(result);
  if (poly_interval(terms).high <= longest) return false;
  SizeClass *class = &plan->class;
  return class->is_broad || class->is_general || !class_at_most(class, terms, longest);
}

static int64_t longest_extent(const Axis *axis) {
  return axis->extent ? poly_interval(axis->extent).high : INT64_MAX;
}

// A subscript `x // 4` is x but for 4 points. Returns that dividend, and multiplies `points` by 4.
static const Poly *without_divisor(const Poly *subscript, const Poly **points) {
  if (subscript->count != 1 || subscript->monomials[0].degree != 1) return subscript;
  const Atom *atom = subscript->monomials[0].atoms[0];
  if (atom->kind != ATOM_DIV || !poly_is_host(atom->right) || poly_interval(atom->right).low < 0)
    return subscript;
  *points = poly_mul(*points, atom->right);
  return atom->left;
}

// The longest axis that the subscript gives away once the others in it are known, or null.
static const Axis *solved_axis(const AxisList *axes, const Poly *subscript,
                               const SymbolList *spoken_for) {
  for (int i = 0; i < subscript->symbols.count; i++)
    if (!symbol_is_host(subscript->symbols.items[i]) &&
        !axes_find(axes, subscript->symbols.items[i]))
      return NULL;
  const Axis *longest = NULL;
  for (int i = 0; i < axes->count; i++) {
    const Axis *axis = &axes->items[i];
    const Poly *step = poly_coefficient(subscript, axis->symbol);
    int64_t stride;
    if (!step || !poly_is_int(step, &stride) || !stride || LIST_HAS(spoken_for, axis->symbol))
      continue;
    if (!longest || longest_extent(axis) > longest_extent(longest)) longest = axis;
  }
  return longest;
}

// In `Y[Row[n], x + r]`, the second subscript gives away x, which leaves the points of n and r.
const Poly *most_points_at_place(Plan *plan, const AxisList *axes, const Term *place) {
  SymbolList solved = {0}, spoken_for = {0};
  const Poly *points = poly_int(plan->algebra, 1);
  for (int d = 0; d < place->read.tensor->rank; d++) {
    const Poly *with_remainders = points;
    const Poly *subscript = without_divisor(place->read.subscripts[d], &with_remainders);
    const Axis *axis = solved_axis(axes, subscript, &spoken_for);
    if (!axis) continue;
    points = with_remainders;
    LIST_PUSH(plan->arena, &solved, axis->symbol);
    for (int i = 0; i < subscript->symbols.count; i++)
      LIST_PUSH(plan->arena, &spoken_for, subscript->symbols.items[i]);
  }
  for (int i = 0; i < axes->count && points; i++) {
    const Axis *axis = &axes->items[i];
    if (!LIST_HAS(&solved, axis->symbol))
      points = axis->extent ? poly_mul(points, axis->extent) : NULL;
  }
  return points;
}
