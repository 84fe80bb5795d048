// Parts a reduction over several indices into two, where the inner one is much faster as a task of
// its own. Hoisting then makes it one.
//
// An error over a whole product, or an energy over all pairs, has no free index to tile by. With
// one of its indices taken alone, the others become the results of a contraction. A range that
// varies, as a triangle's does, would otherwise be left to a single thread. And one that reads
// `A[i, j]` beside `B[j, i]` needs both indices apart, to tile them.
#include "plan/analysis/factors.h"
#include "plan/analysis/ragged.h"
#include "plan/analysis/rows.h"
#include "plan/choose/cost.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

bool reduction_result_axes(const Term *reduction, const AxisList *around, AxisList *axes) {
  for (int i = 0; i < around->count; i++) {
    if (!term_uses(reduction, around->items[i].symbol)) continue;
    if (!around->items[i].extent) return false;
    LIST_PUSH(term_arena(reduction), axes, around->items[i]);
  }
  return true;
}

bool reduction_fills_step(const Term *term) {
  return term_is_large_reduction(term) ||
         (term->kind == TERM_REDUCE &&
          term_constant_points(term) >= MEASURED.rewrites.shortest_parted);
}

TermList possible_products(const Term *term) {
  TermList products = {0};
  if (term_has_large_reduction(term)) {
    term_outer_reductions(term, &products);
    return products;
  }
  TermList all = term_find(term, TERM_REDUCE);
  for (int i = 0; i < all.count; i++)
    if (reduction_fills_step(all.items[i])) LIST_PUSH(term_arena(term), &products, all.items[i]);
  return products;
}

bool reduction_is_contraction(Plan *plan, const Term *reduction, const AxisList *around) {
  Task task = {.name = "trial"};
  if (!reduction_result_axes(reduction, around, &task.axes) || task.axes.count > MAX_RANK ||
      !term_uses_only(reduction, &task.axes))
    return false;
  task.effect = term_store(plan_imaginary_place(plan, &task.axes, reduction->type), reduction);
  return contract_wants(plan, &task);
}

bool task_has_few_points(Plan *plan, const Task *task) {
  return class_at_most(&plan->class, axes_points(plan->algebra, &task->axes),
                       MEASURED.rewrites.few_points);
}

// A reduction in two parts.
typedef struct {
  const Term *inner, *whole;
} Nest;

static bool lacks_index(const Term *term, const void *index) { return !term_uses(term, index); }

// A scalar may be what keeps the inner sum in range.
static bool stays_inside(const Term *factor, const Symbol *index) {
  return term_uses(factor, index) ||
         (term_uses_only(factor, &(AxisList){0}) && !term_is_modest(factor));
}

static void part_factors(const Term *product, const Symbol *index, const Term **inside,
                         const Term **outside) {
  FactorList factors =
      term_factors(product, (Factoring){.is_whole = lacks_index, .context = index});
  for (int i = 0; i < factors.count; i++) {
    const Term **side = stays_inside(factors.items[i].term, index) ? inside : outside;
    *side = term_times(*side, factors.items[i].term);
  }
}

// The same reduction, with its range number `inner` in one of its own. A sum leaves out
// of that the factors which lack its index: `sum[i, j](X[n, i] * S[i, j] * X[n, j])` then has a
// matrix product within it.
static Nest nest(const Term *reduction, int inner) {
  RangeList others = {0};
  for (int i = 0; i < reduction->bound.count; i++)
    if (i != inner) LIST_PUSH(term_arena(reduction), &others, term_range(reduction, i));
  Range range = term_range(reduction, inner);
  const Term *body = reduction->operands.items[0], *inside = NULL, *outside = NULL;
  if (reduction->monoid == MONOID_SUM && type_is_float(reduction->type) && !reduction->has_check &&
      sum_can_lose_factors(reduction))
    part_factors(body, range.symbol, &inside, &outside);
  bool is_factored = inside && outside;
  const Term *part =
      term_reduce(reduction->monoid, (RangeList){&range, 1, 0}, is_factored ? inside : body);
  body = is_factored ? term_times(outside, part) : part;
  return (Nest){part, term_named(term_reduce(reduction->monoid, others, body), reduction->name)};
}

// The same reduction, with its ranges from number `first` on in one of their own.
static const Term *nest_tail(const Term *reduction, int first) {
  RangeList all = term_ranges(reduction);
  const Term *part =
      term_reduce(reduction->monoid, (RangeList){all.items + first, all.count - first, 0},
                  reduction->operands.items[0]);
  return term_named(term_reduce(reduction->monoid, (RangeList){all.items, first, 0}, part),
                    reduction->name);
}

// A triangle as the whole square with half of it masked, if its last range is one; or null. Tiles
// reuse so much that they are faster in spite of that half.
static const Term *as_square(const Term *reduction) {
  RangeList ranges = term_ranges(reduction);
  Range *last = &ranges.items[ranges.count - 1];
  if (last->start->kind != TERM_INDEX || last->end->kind != TERM_INDEX) return NULL;
  const Poly *start = last->start->index, *end = last->end->index;
  const Poly *first = poly_host_bounds(start).low, *stop = poly_host_bounds(end).high;
  const Poly *moving = poly_is_host(start) ? end : poly_is_host(end) ? start : NULL;
  if (!moving || !poly_as_symbol(poly_add_int(moving, -moving->constant)) || !first || !stop ||
      poly_length_may_overflow(first, stop))
    return NULL;
  Terms *terms = reduction->terms;
  const Symbol *index = last->symbol;
  *last = range_create(index->name, term_int(terms, TYPE_I64, 0),
                       term_index(terms, poly_sub(stop, first)));
  const Poly *value = poly_add(last->symbol->poly, first);
  const Term *body = term_replace_symbol(reduction->operands.items[0], index, value);
  const Term *is_inside = term_binary(OP_AND, term_less(terms, start, poly_add_int(value, 1)),
                                      term_less(terms, value, end));
  const Term *identity = term_identity(reduction->monoid, body);
  return term_reduce(reduction->monoid, ranges, term_select(is_inside, body, identity));
}

static const Term *part_reduction(Plan *plan, const Task *task, const Term *reduction);

// For one whose range number `varying` is no box.
static const Term *part_ragged(Plan *plan, const Task *task, const Term *reduction, int varying) {
  if (!varying || !task_has_few_points(plan, task)) return reduction;
  const Term *square = varying == reduction->bound.count - 1 && plan_may(plan, LIBERTY_REWORKING)
                           ? as_square(reduction)
                           : NULL;
  if (square) {
    Task whole = *task;
    whole.effect = term_replace(task->effect, reduction, square);
    const Term *parted = part_reduction(plan, &whole, square);
    if (parted != square) {
      plan_note_rewrite(plan, LIBERTY_REWORKING, "A triangle of pairs in %s is tiled as a square.",
                        task->name);
      return parted;
    }
  }
  return nest_tail(reduction, varying);
}

static bool is_long(Plan *plan, Range range) {
  return !class_at_most(&plan->class, range_extent(range), MEASURED.limits.shortest_crossed - 1);
}

// The last range along which one read is contiguous, while another is so along an earlier; or -1.
static int find_crossed_range(Plan *plan, const Term *reduction) {
  TermList body = {reduction->operands.items, 1, 0};
  for (int i = reduction->bound.count - 1; i > 0; i--)
    for (int n = 0; n < i; n++) {
      Range inner = term_range(reduction, i), outer = term_range(reduction, n);
      if (find_crossing_read(body, inner.symbol, outer.symbol) &&
          find_crossing_read(body, outer.symbol, inner.symbol) && is_long(plan, inner) &&
          is_long(plan, outer))
        return i;
    }
  return -1;
}

// The one range that is no box, if it is ragged and so can be balanced as a task of its own, with
// the others as its rows; or -1. That suits `sum[p in Start[r]..Start[r + 1], d](X[p, d])`.
static int find_ragged_range(Plan *plan, const Task *task, const Term *reduction) {
  AxisList results = task->axes;
  LIST_DETACH(&results);
  int found = -1;
  for (int i = 0; i < reduction->bound.count; i++) {
    Range range = term_range(reduction, i);
    if (range_extent(range))
      LIST_PUSH(plan->arena, &results, (Axis){range.symbol, range_extent(range)});
    else if (found < 0 && range_is_ragged(range, &task->axes))
      found = i;
    else
      return -1;
  }
  for (int i = 0; found >= 0 && i < task->axes.count; i++)
    if (!range_uses(term_range(reduction, found), task->axes.items[i].symbol)) return -1;
  return found >= 0 && !monoid_finds_index(reduction->monoid) &&
                 class_at_most(&plan->class, axes_points(plan->algebra, &results),
                               MOST_RAGGED_RESULTS)
             ? found
             : -1;
}

static const Term *part_reduction(Plan *plan, const Task *task, const Term *reduction) {
  if (monoid_needs_exponent(reduction->monoid, reduction->type)) return reduction;
  int ragged = find_ragged_range(plan, task, reduction);
  if (ragged >= 0) return nest(reduction, ragged).whole;
  int last = reduction->bound.count - 1;
  AxisList around = task->axes;
  LIST_DETACH(&around);
  for (int i = 0; i <= last; i++) {
    Range range = term_range(reduction, i);
    if (!range_extent(range)) return part_ragged(plan, task, reduction, i);
    LIST_PUSH(plan->arena, &around, (Axis){range.symbol, range_extent(range)});
  }
  // One that a contraction folds tile by tile is best, since nothing of it is stored.
  const Term *best = reduction;
  for (int i = last; i >= 0; i--) {
    Nest parts = nest(reduction, i);
    if (parts.whole->kind != TERM_REDUCE || !reduction_is_contraction(plan, parts.inner, &around))
      continue;
    if (contract_wants(plan, task)) break;
    Task parted = *task;
    parted.effect = term_replace(task->effect, reduction, parts.whole);
    if (contract_wants(plan, &parted)) return parts.whole;
    if (best == reduction && reduction_can_be_stored(plan, parts.inner, &around))
      best = parts.whole;
  }
  if (best != reduction || monoid_finds_index(reduction->monoid)) return best;
  int crossed = find_crossed_range(plan, reduction);
  return crossed < 0 || contract_wants(plan, task) ? best : nest(reduction, crossed).whole;
}

bool part_nests(Plan *plan, const TaskList *tasks) {
  bool has_parted = false;
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    const Term *whole = task->effect;
    TermList outer = {0};
    if (whole) term_outer_reductions(whole, &outer);
    for (int n = 0; n < outer.count; n++)
      if (outer.items[n]->bound.count > 1)
        task->effect =
            term_replace(task->effect, outer.items[n], part_reduction(plan, task, outer.items[n]));
    has_parted |= part_nests(plan, &task->body) || task->effect != whole;
  }
  return has_parted;
}
