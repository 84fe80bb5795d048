// A reduction over `0..i` or `i..N` is a scan, though it is not spelt as one, and is quadratic
// unless it is found to be. An exclusive prefix becomes an inclusive one of elements that have
// moved up, and a task with a suffix runs along its axis backwards.
#include "ir/scalar.h"
#include "plan/passes.h"

// If `end` is `axis + c` for a c of at most 1, returns 1 - c: how far the prefix lags. Otherwise
// -1.
static int64_t lag_behind(const Poly *end, const Symbol *axis) {
  int64_t c;
  return poly_is_int(poly_sub(end, axis->poly), &c) && c <= 1 && c > INT32_MIN ? 1 - c : -1;
}

static bool could_scan(const Term *term, const Symbol *axis) {
  if (term->kind != TERM_REDUCE || term->bound.count != 1 || monoid_finds_index(term->monoid) ||
      term_uses(term->operands.items[0], axis))
    return false;
  Range range = term_range(term, 0);
  return range.start->kind == TERM_INDEX && range.end->kind == TERM_INDEX;
}

static const Poly *length_of(Range range) { return poly_sub(range.end->index, range.start->index); }

// Returns the term itself unless one end of its range is fixed, and it grows with the axis.
static const Term *as_scan(const Term *term, void *context) {
  const Symbol *axis = context;
  if (!could_scan(term, axis) || term_scan_index(term)) return term;
  Range range = term_range(term, 0);
  int64_t lag = lag_behind(length_of(range), axis);
  bool is_suffix = poly_is_host(range.end->index);
  if (lag < 0 || !(is_suffix || poly_is_host(range.start->index))) return term;

  Terms *terms = term->terms;
  Range steps = range_create(range.symbol->name, term_int(terms, TYPE_I64, 0),
                             term_index(terms, poly_add_int(axis->poly, 1)));
  const Poly *taken = poly_add_int(steps.symbol->poly, -lag);
  const Poly *place = is_suffix ? poly_sub(poly_add_int(range.end->index, -1), taken)
                                : poly_add(range.start->index, taken);
  const Term *body = term_replace_symbol(term->operands.items[0], range.symbol, place);
  body = term_select(term_less(terms, poly_int(taken->algebra, -1), taken), body,
                     term_constant(terms, monoid_identity(term->monoid, body->type)));
  return term_named(term_reduce(term->monoid, (RangeList){&steps, 1, 0}, body), term->name);
}

// Whether running the axis backwards would make a scan of a suffix, and spoil none of a prefix.
static bool should_reverse(const Term *effect, const Axis *axis, const Poly *reversed) {
  bool has_suffix = false;
  TermList reductions = term_find(effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    if (!could_scan(reductions.items[i], axis->symbol)) continue;
    Range range = term_range(reductions.items[i], 0);
    if (lag_behind(length_of(range), axis->symbol) >= 0) return false;
    const Poly *length = poly_replace(length_of(range), axis->symbol, reversed);
    has_suffix |= poly_is_host(range.end->index) && lag_behind(length, axis->symbol) >= 0;
  }
  return has_suffix;
}

void recognise_prefixes(const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    recognise_prefixes(&task->body);
    for (int n = 0; task->effect && task->effect->has_reduction && n < task->axes.count; n++) {
      const Axis *axis = &task->axes.items[n];
      const Poly *reversed = poly_sub(poly_add_int(axis->extent, -1), axis->symbol->poly);
      if (should_reverse(task->effect, axis, reversed))
        task->effect = term_replace_symbol(task->effect, axis->symbol, reversed);
      task->effect = term_rewrite(task->effect, as_scan, (void *)axis->symbol);
    }
  }
}
