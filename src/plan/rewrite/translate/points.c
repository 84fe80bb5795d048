// Refusing a statement with more points than an index can count. A chain of products is judged by
// the parts that it is summed in: the trace of twelve 64 x 64 matrices has 2^72 points, but no part
// has more than 2^18.
#include <math.h>

#include "plan/passes.h"
#include "plan/rewrite/translate/translator.h"

// Axes are merged and rounded up to whole tiles, so their product needs some room to spare.
static const double MOST_POINTS = 0x1p62;

// The largest number that is written in an extent.
static double known_points(const Poly *extent) {
  double largest = poly_overflowed(extent) ? INFINITY : fmax(1, fabs((double)extent->constant));
  for (int i = 0; i < extent->count; i++)
    largest = fmax(largest, fabs((double)extent->monomials[i].coefficient));
  return largest;
}

void translate_count(Translator *translator, const Var *index, const Poly *extent) {
  translator->around.points *= known_points(extent);
  if (!translator->excess && translator->around.points > MOST_POINTS) translator->excess = index;
}

static double points_of(const SymbolList *symbols) {
  double points = 1;
  for (int i = 0; i < symbols->count; i++) {
    const Symbol *symbol = symbols->items[i];
    if (!symbol_is_host(symbol) && symbol->low && symbol->high)
      points *= known_points(poly_add_int(poly_sub(symbol->high, symbol->low), 1));
  }
  return points;
}

// A reduction counts only the indices around it that it uses, as it is hoisted out of the others.
bool task_has_countable_points(const Task *task) {
  SymbolList axes = axes_symbols(term_arena(task->effect), &task->axes);
  TermList parts = term_subterms(task->effect);
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    if (part->kind != TERM_REDUCE && part->kind != TERM_EACH) continue;
    if (points_of(&part->symbols) * points_of(&part->bound) > MOST_POINTS) return false;
  }
  return points_of(&axes) <= MOST_POINTS;
}

static bool shrinks_enough(Plan *plan, Task *task) {
  if (!task || !plan_may(plan, LIBERTY_REWORKING)) return false;
  const Term *written = task->effect;
  task->effect = term_order_chains(plan, written);
  return task->effect != written && task_has_countable_points(task);
}

void translate_limit_points(Translator *translator, Task *task) {
  const Var *index = translator->excess;
  translator->excess = NULL;
  if (index && !shrinks_enough(translator->plan, task))
    diagnostics_error(translator->diagnostics, index->span,
                      "with the range of '%s', this statement has more than 2^62 points",
                      index->name);
}
