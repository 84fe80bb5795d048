// A reduction over `0..i` or `i..N` is a scan, though it is not spelt as one, and is quadratic
// unless it is found to be.
//
//   sum[j](j <= i ? X[j] : 0)            ->  sum[j in 0..i + 1](X[j])
//   sum[a in 0..y, b in 0..x](X[a, b])   ->  sum[a in 0..y](sum[b in 0..x](X[a, b]))
//   sum[j in 0..i](X[j])                 ->  sum[j in 0..i + 1](j > 0 ? X[j - 1] : 0)
//   sum[j in 0..i + 9](X[j])             ->  sum[j in 0..8](X[j]) + sum[j in 0..i + 1](X[j + 8])
//
// A task with a suffix runs along its axis backwards. Its points may run in any order, and the
// language lets a reduction's. Each form evaluates the body at just the points that it did, so it
// raises the same faults, and an empty range still gives the identity.
#include "plan/passes.h"

// A range with one fixed end, whose length is `axis + 1 + excess`.
typedef struct {
  bool is_suffix;
  const Poly *excess;
} Growth;

static const Poly *reversed(const Axis *axis) {
  return poly_sub(poly_add_int(axis->extent, -1), axis->symbol->poly);
}

// `position` is the axis, or the axis as it would run backwards.
static bool grows_along(Range range, const Symbol *axis, const Poly *position, Growth *growth) {
  if (range.start->kind != TERM_INDEX || range.end->kind != TERM_INDEX) return false;
  growth->is_suffix = term_uses(range.start, axis);
  if (growth->is_suffix == term_uses(range.end, axis)) return false;
  const Poly *length = poly_replace(poly_sub(range.end->index, range.start->index), axis, position);
  growth->excess = poly_add_int(poly_sub(length, axis->poly), -1);
  return poly_is_host(growth->excess) && poly_is_tame(growth->excess);
}

// The forms that are scans whatever the schedule: one range, from a size to at most the axis.
static Liberty liberty_needed(const Term *term, Growth growth) {
  Range range = term_range(term, 0);
  int64_t excess;
  bool is_plain = !monoid_finds_index(term->monoid) && poly_is_int(growth.excess, &excess) &&
                  excess <= 0 && poly_is_host((growth.is_suffix ? range.end : range.start)->index);
  return is_plain ? LIBERTY_NONE : LIBERTY_REWORKING;
}

static bool can_scan(Plan *plan, const Term *term, const Axis *axis, const Poly *position,
                     Growth *growth) {
  if (term->kind != TERM_REDUCE || term->bound.count != 1 ||
      term_uses(term->operands.items[0], axis->symbol) ||
      !grows_along(term_range(term, 0), axis->symbol, position, growth))
    return false;
  Liberty liberty = liberty_needed(term, *growth);
  if (!plan_may(plan, liberty)) return false;
  if (liberty && poly_interval(axis->extent).high <= SMALL_REDUCTION) return false;
  return reduction_can_be_split(term) ||
         poly_proves_at_most(growth->excess, poly_int(plan->algebra, 0), &plan->class.facts);
}

bool reduction_can_scan(Plan *plan, const Term *reduction, const Axis *axis) {
  Growth growth;
  return axis->extent && (can_scan(plan, reduction, axis, axis->symbol->poly, &growth) ||
                          can_scan(plan, reduction, axis, reversed(axis), &growth));
}

typedef struct {
  Plan *plan;
  const Axis *axis;
  const AxisList *axes; // all of the task's
} Along;

// ---- Uncovering a range that grows ----

// The part of `mask` that is left once those comparisons that bound the range have moved into it.
// One moves only if it is the tighter bound, and depends on the axis.
static const Term *narrow_range(const Term *mask, bool holds, const Symbol *axis, Range *range) {
  enum { LARGEST_MASK = 64 };
  const Term *const *operands = mask->operands.items;
  const Term *kept = holds ? mask : term_unary(OP_NOT, mask);
  if (mask->size > LARGEST_MASK || mask->has_read) return kept;
  if (term_applies(mask, OP_NOT)) return narrow_range(operands[0], !holds, axis, range);
  if (term_applies(mask, holds ? OP_AND : OP_OR)) {
    const Term *first = narrow_range(operands[0], holds, axis, range);
    return term_binary(OP_AND, first, narrow_range(operands[1], holds, axis, range));
  }
  PolyList facts = {0};
  if (term_applies(mask, OP_LESS) && term_uses(mask, axis)) term_add_facts(mask, holds, &facts);
  const Poly *step = facts.count ? poly_coefficient(facts.items[0], range->symbol) : NULL;
  if (!step || !(poly_equals_int(step, 1) || poly_equals_int(step, -1))) return kept;
  const Poly *rest = poly_replace(facts.items[0], range->symbol, poly_int(step->algebra, 0));
  if (!poly_is_host(poly_replace(rest, axis, poly_int(step->algebra, 0)))) return kept;
  bool is_start = poly_equals_int(step, 1);
  const Term **end = is_start ? &range->start : &range->end;
  const Poly *bound = is_start ? poly_mul_int(rest, -1) : poly_add_int(rest, 1);
  if (!poly_proves_not_negative(poly_mul(poly_sub(bound, (*end)->index), step),
                                terms_facts(mask->terms)))
    return kept;
  *end = term_index(mask->terms, bound);
  return term_int(mask->terms, TYPE_BOOL, true);
}

// The reduction's body less what of its mask can bound `range`, which may get a new symbol.
static const Term *unmask(const Term *reduction, const Symbol *axis, Range *range) {
  const Term *body = reduction->operands.items[0];
  if (!term_applies(body, OP_SELECT) || !range_extent(*range)) return body;
  const Term *const *operands = body->operands.items;
  const Term *identity = term_identity(reduction->monoid, body);
  bool holds = operands[2] == identity;
  if (!holds && operands[1] != identity) return body;
  Range narrowed = *range;
  const Term *mask = narrow_range(operands[0], holds, axis, &narrowed);
  if (narrowed.start == range->start && narrowed.end == range->end) return body;
  *range = range_create(narrowed.symbol->name, narrowed.start, narrowed.end);
  return term_replace_symbol(term_select(mask, operands[holds ? 1 : 2], identity), narrowed.symbol,
                             range->symbol->poly);
}

const Term *reduction_without_masks(const Term *reduction) {
  SymbolList around = reduction->symbols;
  for (int n = 0; n < around.count; n++)
    for (int i = 0; i < reduction->bound.count && !symbol_is_host(around.items[n]); i++) {
      RangeList ranges = term_ranges(reduction);
      const Term *body = unmask(reduction, around.items[n], &ranges.items[i]);
      reduction = term_reduce(reduction->monoid, ranges, body);
    }
  return reduction;
}

// The reduction with range `number` outermost and alone, or null if the others' ends are not
// indices.
static const Term *nest_within(const Term *reduction, int number, const Symbol *axis) {
  Range outer = term_range(reduction, number);
  const Symbol *written = outer.symbol;
  RangeList others = {0};
  for (int i = 0; i < reduction->bound.count; i++) {
    Range range = term_range(reduction, i);
    if (range.start->kind != TERM_INDEX || range.end->kind != TERM_INDEX ||
        term_uses(outer.start, range.symbol) || term_uses(outer.end, range.symbol))
      return NULL;
    if (i != number) LIST_PUSH(term_arena(reduction), &others, range);
  }
  const Term *inner = term_reduce(reduction->monoid, others, unmask(reduction, axis, &outer));
  if (outer.symbol != written) inner = term_replace_symbol(inner, written, outer.symbol->poly);
  return term_reduce(reduction->monoid, (RangeList){&outer, 1, 0}, inner);
}

static const Term *uncover_scan(const Term *term, void *context) {
  const Along *along = context;
  if (term->kind != TERM_REDUCE || monoid_finds_index(term->monoid) ||
      (term->bound.count > 1 && !reduction_can_be_split(term)) ||
      !term_uses(term, along->axis->symbol) ||
      poly_interval(along->axis->extent).high <= SMALL_REDUCTION)
    return term;
  for (int i = 0; i < term->bound.count; i++) {
    const Term *nested = nest_within(term, i, along->axis->symbol);
    if (!nested || nested == term || !reduction_can_scan(along->plan, nested, along->axis))
      continue;
    plan_note_rewrite(along->plan, LIBERTY_REWORKING, "The range of %s in a %s grows with %s.",
                      term->bound.items[i]->name, monoid_name(term->monoid),
                      along->axis->symbol->name);
    return nested;
  }
  return term;
}

// ---- Making the scan ----

// The body where `condition` holds, and otherwise the identity. Within a reduction of the same kind
// it masks that one's body, which can then be hoisted without overrunning; but not if that would
// keep it from being a scan along `step` in its turn.
static const Term *masked(Monoid monoid, const Symbol *step, const Term *condition,
                          const Term *body) {
  bool is_nest = body->kind == TERM_REDUCE && body->monoid == monoid && !monoid_finds_index(monoid);
  for (int i = 1; is_nest && i < body->operands.count; i++)
    is_nest =
        body->operands.items[i]->kind == TERM_INDEX && !term_uses(body->operands.items[i], step);
  if (is_nest)
    return term_reduce(monoid, term_ranges(body),
                       masked(monoid, step, condition, body->operands.items[0]));
  return term_select(condition, body, term_identity(monoid, body));
}

// The element that is `taken` steps from the fixed end.
static const Term *body_at(const Term *term, Growth growth, const Poly *taken) {
  Range range = term_range(term, 0);
  const Poly *place = growth.is_suffix ? poly_sub(poly_add_int(range.end->index, -1), taken)
                                       : poly_add(range.start->index, taken);
  return term_replace_symbol(term->operands.items[0], range.symbol, place);
}

static const Term *is_not_negative(Terms *terms, const Poly *poly) {
  return term_less(terms, poly_int(poly->algebra, -1), poly);
}

static Range range_between(const Term *like, const Poly *start, const Poly *end) {
  return range_create(like->bound.items[0]->name, term_index(like->terms, start),
                      term_index(like->terms, end));
}

static const Term *scan_values(const Term *term, const Axis *axis, Growth growth) {
  const Poly *zero = poly_int(axis->extent->algebra, 0);
  Range steps = range_between(term, zero, poly_add_int(axis->symbol->poly, 1));
  const Poly *taken = poly_add(steps.symbol->poly, growth.excess);
  const Term *scan =
      term_reduce(term->monoid, (RangeList){&steps, 1, 0},
                  masked(term->monoid, steps.symbol, is_not_negative(term->terms, taken),
                         body_at(term, growth, taken)));
  if (poly_proves_at_most(growth.excess, zero, terms_facts(term->terms))) return scan;
  Range head = range_between(term, zero, growth.excess);
  return term_binary(
      monoid_op(term->monoid),
      term_reduce(term->monoid, (RangeList){&head, 1, 0}, body_at(term, growth, head.symbol->poly)),
      scan);
}

// A tie goes to the lowest position, so the scan of a suffix counts its positions down. Masked ones
// hold the identity. Those of a suffix lose every tie; if one of a prefix wins, so does the first
// real one.
static const Term *scan_positions(const Term *term, const Axis *axis, Growth growth) {
  Terms *terms = term->terms;
  Range range = term_range(term, 0);
  const Poly *zero = poly_int(axis->extent->algebra, 0), *last = poly_add_int(axis->extent, -1);
  Range steps = growth.is_suffix ? range_between(term, reversed(axis), axis->extent)
                                 : range_between(term, zero, poly_add_int(axis->symbol->poly, 1));
  const Poly *step = steps.symbol->poly;
  const Poly *taken = poly_add(growth.is_suffix ? poly_sub(last, step) : step, growth.excess);
  const Term *found = term_reduce(term->monoid, (RangeList){&steps, 1, 0},
                                  masked(term->monoid, steps.symbol, is_not_negative(terms, taken),
                                         body_at(term, growth, taken)));
  const Poly *shift = growth.is_suffix
                          ? poly_sub(poly_sub(range.end->index, axis->extent), growth.excess)
                          : poly_add(range.start->index, growth.excess);
  found = term_binary(OP_ADD, found, term_index(terms, shift));
  if (!growth.is_suffix && !poly_equals_int(growth.excess, 0))
    found = term_binary(OP_MAX, found, range.start);
  const Term *result =
      term_select(is_not_negative(terms, poly_add(axis->symbol->poly, growth.excess)), found,
                  term_int(terms, TYPE_I64, -1));
  // An empty prefix reads nothing, so a scan that could fault need not stand under the condition.
  return result == found || term_is_safe(found) ? result : term_bind(NULL, found, result);
}

static const Term *as_scan(const Term *term, void *context) {
  const Along *along = context;
  const Axis *axis = along->axis;
  Growth growth;
  if (term_scan_index(term) || !can_scan(along->plan, term, axis, axis->symbol->poly, &growth))
    return term;
  // One within another reduction must be stored, and hoisting knows whether there is room.
  if (liberty_needed(term, growth) && !term_uses_only(term, along->axes)) return term;
  if (liberty_needed(term, growth))
    plan_note_rewrite(along->plan, LIBERTY_REWORKING, "A %s over a %s is a scan along %s.",
                      monoid_name(term->monoid), growth.is_suffix ? "suffix" : "prefix",
                      axis->symbol->name);
  return (monoid_finds_index(term->monoid) ? scan_positions : scan_values)(term, axis, growth);
}

// Whether running the axis backwards would make a scan, and spoil none.
static bool should_reverse(Plan *plan, const Term *effect, const Axis *axis) {
  bool would_gain = false;
  TermList reductions = term_find(effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    Growth growth;
    if (term_scan_index(reductions.items[i]) == axis->symbol ||
        can_scan(plan, reductions.items[i], axis, axis->symbol->poly, &growth))
      return false;
    would_gain |= can_scan(plan, reductions.items[i], axis, reversed(axis), &growth);
  }
  return would_gain;
}

void task_recognise_prefixes(Plan *plan, Task *task) {
  for (int n = 0; plan_may(plan, LIBERTY_NONE) && n < task->axes.count; n++) {
    Along along = {plan, &task->axes.items[n], &task->axes};
    if (plan_may(plan, LIBERTY_REWORKING))
      task->effect = term_rewrite(task->effect, uncover_scan, &along);
    if (should_reverse(plan, task->effect, along.axis))
      task->effect = term_replace_symbol(task->effect, along.axis->symbol, reversed(along.axis));
    task->effect = term_rewrite(task->effect, as_scan, &along);
  }
}

static void recognise_in_task(Task *task, void *plan) {
  if (task->effect->has_reduction) task_recognise_prefixes(plan, task);
}

void recognise_prefixes(Plan *plan, const TaskList *tasks) {
  tasks_visit(tasks, recognise_in_task, plan);
}
