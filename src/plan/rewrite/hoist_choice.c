// Which reductions are hoisted out of their statements (hoist.c):
//
// - A large one that lacks some index around it, and would be repeated along that. One that sees an
//   index only through `i // 64` or `i % 64` lacks the rest of it.
// - A scan beside another large reduction, since a scan is linear only at the top of a task.
// - One that threads should share, but could not where it stands.
// - A contraction that no tile would serve there.
// - A sort, unless its own task suits the sort skeleton; and a large reduction in that task.
#include "plan/analysis/ragged.h"
#include "plan/choose/estimate.h"
#include "plan/passes.h"
#include "plan/rewrite/hoist.h"
#include "plan/skeleton/skeleton.h"

static bool is_repeated(const Term *reduction, const LoopNest *nest) {
  int64_t repeats = 1;
  for (int i = 0; i < nest->indices.count; i++) {
    Axis index = nest->indices.items[i];
    int64_t extent;
    if (term_uses(reduction, index.symbol)) continue;
    if (!index.extent || !poly_is_int(index.extent, &extent) ||
        extent > MEASURED.rewrites.nested_repeats)
      return true;
    repeats *= extent > 0 ? extent : 1;
  }
  return repeats > (nest->is_within_reduction ? MEASURED.rewrites.nested_repeats : 1);
}

// The indices that tell the points of `read` apart. A subscript from an array stands for those that
// it is looked up by, and the index of a reduction around the read joins them.
static SymbolList points_of_read(const Term *reduction, const Term *read, const LoopNest *nest) {
  Arena *arena = term_arena(reduction);
  SymbolList all = axes_symbols(arena, &nest->indices), points = {0};
  TermList parts = term_subterms(reduction), lookups = {0};
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    if (part != reduction && !term_uses_any(read, &part->bound)) continue;
    for (int n = 0; n < part->bound.count; n++) LIST_PUSH(arena, &all, part->bound.items[n]);
    if (part->kind == TERM_BIND) LIST_PUSH(arena, &lookups, part->operands.items[1]);
  }
  for (int i = 0; i < all.count; i++) {
    bool is_looked_up = false;
    for (int n = 0; n < lookups.count; n++)
      is_looked_up |= term_uses(lookups.items[n], all.items[i]);
    if (!is_looked_up && !LIST_HAS(&points, all.items[i])) LIST_PUSH(arena, &points, all.items[i]);
  }
  return points;
}

// Whether some read has a different element for each point, around the reduction and within it.
// Otherwise it is a product or a window, which other skeletons fuse with what stands around it.
// Gathered rows may repeat, so their array sets no limit to the results.
static bool reads_each_once(Plan *plan, const Term *reduction, const LoopNest *nest) {
  TermList reads = term_find(reduction, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    SymbolList points = points_of_read(reduction, reads.items[i], nest);
    if (!place_is_injective(reads.items[i], &points)) continue;
    bool is_gathered = false;
    for (int n = 0; n < nest->indices.count; n++)
      is_gathered |= !LIST_HAS(&points, nest->indices.items[n].symbol);
    if (!is_gathered || reduction_can_be_stored(plan, reduction, &nest->indices)) return true;
  }
  return false;
}

// Null if its ranges are no box.
static const Poly *count_points(const Term *reduction) {
  const Poly *points = poly_int(terms_algebra(reduction->terms), 1);
  for (int i = 0; i < reduction->bound.count; i++) {
    const Poly *extent = range_extent(term_range(reduction, i));
    if (!extent) return NULL;
    points = poly_mul(points, extent);
  }
  return points;
}

bool reduction_is_read_along(const Term *reduction, const Symbol *index) {
  if (term_scan_index(reduction) == index) index = reduction->bound.items[0];
  TermList reads = term_find(reduction, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (access_steps_by(reads.items[i], index, 1)) return true;
  return false;
}

// Within a short reduction it is a loop in each thread. That wastes the GPU if the threads are few,
// and its loads if each thread has rows of its own.
static bool is_slow_in_short(const Hoister *hoister, const Term *reduction, const LoopNest *nest) {
  if (term_uses_only(reduction, &hoister->task->axes) || hoister->loop ||
      !plan_may(hoister->plan, LIBERTY_REWORKING))
    return false;
  for (int i = 0; i < nest->indices.count; i++)
    if (!nest->indices.items[i].extent) return false;
  for (int i = 0; i < reduction->bound.count; i++)
    if (reduction_is_read_along(reduction, reduction->bound.items[i])) return true;
  return task_has_few_points(hoister->plan, hoister->task);
}

// Whether threads could share its terms in a task of its own, but cannot here. That is so within
// another reduction, as for the sum in `max[j](sum[k](X[i, j, k]))`, and beside one of another
// length, as for the second in `sum[j](A[i, j]) + sum[k](B[i, k])`.
static bool is_left_to_one_thread(const Hoister *hoister, const Term *reduction,
                                  const LoopNest *nest) {
  Plan *plan = hoister->plan;
  const Poly *points = count_points(reduction);
  if (!points || poly_overflowed(points)) return false;
  bool is_apart =
      nest->is_within_reduction || (hoister->first && count_points(hoister->first) != points);
  if ((!is_apart && !is_slow_in_short(hoister, reduction, nest)) ||
      (hoister->task->axes.count && !reads_each_once(plan, reduction, nest)) ||
      class_at_most(&plan->class, points, MEASURED.rewrites.shortest_shared - 1))
    return false;
  if (!is_apart) plan->taken |= LIBERTY_REWORKING;
  return true;
}

// Null if the indices around it that it uses are no box.
static const Poly *count_results(const Term *reduction, const AxisList *around) {
  AxisList axes = {0};
  if (!reduction_result_axes(reduction, around, &axes)) return NULL;
  return axes_points(terms_algebra(reduction->terms), &axes);
}

// It is a requirement, so that an emitted launcher turns to its general plan beyond the limit.
bool reduction_can_be_stored(Plan *plan, const Term *reduction, const AxisList *around) {
  const Poly *results = count_results(reduction, around);
  if (results && plan->spare_results) results = poly_add(results, plan->spare_results);
  return results && !poly_overflowed(results) &&
         class_require_within(&plan->class, results, INT64_MIN, MOST_SPARE_RESULTS);
}

// Whether its ranges vary, which leaves it to one thread, and its results take little room.
static bool is_nested_and_ragged(const Hoister *hoister, const Term *reduction,
                                 const LoopNest *nest) {
  if (!nest->is_within_reduction || count_points(reduction)) return false;
  const Poly *results = count_results(reduction, &nest->indices);
  return results && task_has_few_points(hoister->plan, hoister->task) &&
         class_at_most(&hoister->plan->class, results, MOST_RAGGED_RESULTS);
}

// A launch balances only the range of its first outer reduction. A bounded one needs no balancing.
static bool is_unbalanced(const Hoister *hoister, const Term *reduction, const LoopNest *nest) {
  const AxisList *axes = &hoister->task->axes;
  Range range = term_range(reduction, 0);
  if (!range_is_ragged(range, axes) || !plan_may(hoister->plan, LIBERTY_REWORKING)) return false;
  Range first = hoister->first ? term_range(hoister->first, 0) : range;
  bool is_second = (first.start != range.start || first.end != range.end) &&
                   (range_extent(first) || range_is_ragged(first, axes));
  const Poly *results = count_results(reduction, &nest->indices);
  if ((!is_second && term_uses_only(reduction, axes)) || !results ||
      !class_at_most(&hoister->plan->class, results, MOST_RAGGED_RESULTS))
    return false;
  hoister->plan->taken |= LIBERTY_REWORKING;
  return true;
}

// One that could be unrolled is still better stored than repeated many times, as a row's norm would
// be for each of its points. In a loop, a task with fewer axes would keep the rest out of one
// kernel.
static bool is_often_repeated(const Hoister *hoister, const Term *reduction, const LoopNest *nest) {
  bool uses_any = false, is_often = false;
  for (int i = 0; i < nest->indices.count; i++) {
    Axis index = nest->indices.items[i];
    if (term_uses(reduction, index.symbol))
      uses_any = true;
    else
      is_often |=
          index.extent && poly_interval(index.extent).high > MEASURED.rewrites.unrolled_repeats;
  }
  return uses_any && is_often && !hoister->loop;
}

// Whether it is a contraction within another reduction, and no contraction around it would fold it.
static bool is_nested_contraction(const Hoister *hoister, const Term *reduction,
                                  const LoopNest *nest) {
  return nest->indices.count > hoister->task->axes.count &&
         reduction_is_contraction(hoister->plan, reduction, &nest->indices) &&
         !contract_wants(hoister->plan, hoister->task);
}

// Short reductions within one another are all unrolled, and their points multiply: a chain of tiny
// matrices would take exponential time.
static bool is_deep_nest(const Term *term, int64_t points_around) {
  enum { MOST_UNROLLED = 4 * SMALL_REDUCTION };
  if (!term->has_reduction) return points_around > MOST_UNROLLED;
  if (term_is_large_reduction(term) || term->size > LARGEST_UNFOLDED) return false;
  if (term->kind == TERM_REDUCE) points_around *= term_constant_points(term);
  for (int i = 0; i < term->operands.count; i++)
    if (points_around > MOST_UNROLLED || is_deep_nest(term->operands.items[i], points_around))
      return true;
  return false;
}

// Thousands of copies of a term take the CUDA compiler many seconds, as pools within pools do.
static bool bloats_code(const Hoister *hoister, const Term *reduction, const LoopNest *nest) {
  enum { TOLERATED_DEPTH = 8 }; // times what makes a nest deep
  if (nest->copies < TOLERATED_DEPTH || !plan_may(hoister->plan, LIBERTY_REWORKING) ||
      !is_deep_nest(reduction, nest->copies / TOLERATED_DEPTH))
    return false;
  hoister->plan->taken |= LIBERTY_REWORKING;
  return true;
}

// Whether it would run faster apart, and the memory for its results can be spared.
static bool is_worth_storing(const Hoister *hoister, const Term *reduction, const LoopNest *nest) {
  bool is_large = term_is_large_reduction(reduction);
  if (!is_large && recomputing_pays(hoister->plan, reduction, 1)) return false;
  bool gains = is_large ? is_nested_and_ragged(hoister, reduction, nest) ||
                              is_unbalanced(hoister, reduction, nest)
                        : is_often_repeated(hoister, reduction, nest) ||
                              bloats_code(hoister, reduction, nest);
  return (gains || is_nested_contraction(hoister, reduction, nest)) &&
         reduction_can_be_stored(hoister->plan, reduction, &nest->indices);
}

bool hoist_reserve_room(Plan *plan, const Term *reduction, const LoopNest *nest) {
  if (!reduction_can_be_stored(plan, reduction, &nest->indices)) return false;
  const Poly *results = count_results(reduction, &nest->indices);
  plan->spare_results = plan->spare_results ? poly_add(plan->spare_results, results) : results;
  return true;
}

// Whether it has results along one index, or along no more than its task has.
static bool is_small_beside_task(const Hoister *hoister, const Term *reduction,
                                 const LoopNest *nest) {
  AxisList axes = {0};
  return term_uses_only(reduction, &hoister->task->axes) ||
         (reduction_result_axes(reduction, &nest->indices, &axes) && axes.count == 1);
}

// Whether it is a prefix that its task could not make a scan of: one along the index of another
// reduction, or one that runs against another.
static bool is_hidden_scan(const Hoister *hoister, const Term *reduction, const LoopNest *nest) {
  if (term_scan_index(reduction) || reduction == task_store(hoister->task)->operands.items[0])
    return false;
  for (int i = 0; i < nest->indices.count; i++) {
    const Axis *index = &nest->indices.items[i];
    if (reduction_can_scan(hoister->plan, reduction, index) &&
        poly_interval(index->extent).high > SMALL_REDUCTION)
      return is_small_beside_task(hoister, reduction, nest) ||
             hoist_reserve_room(hoister->plan, reduction, nest);
  }
  return false;
}

const Axis *guarded_scan_axis(const Term *reduction, const LoopNest *nest) {
  const Symbol *index = term_scan_index(reduction);
  const Axis *axis = index ? axes_find(&nest->indices, index) : NULL;
  bool is_long = axis && axis->extent && poly_interval(axis->extent).high > SMALL_REDUCTION;
  return is_long && !nest->is_certain && nest->path &&
                 term_is_constant(term_range(reduction, 0).start, 0) && !term_is_safe(reduction)
             ? axis
             : NULL;
}

bool wants_hoisting(const Hoister *hoister, const Term *reduction, const LoopNest *nest) {
  if (reduction->kind == TERM_SORT)
    return !hoister->misplaced && !LIST_HAS(&hoister->sorts, reduction);
  if (reduction->kind != TERM_REDUCE) return false;
  Plan *plan = hoister->plan;
  bool is_large = term_is_large_reduction(reduction);
  if (is_large && hoister->sorts.count) {
    if (hoister->misplaced) ++*hoister->misplaced;
    return !hoister->misplaced && hoist_reserve_room(plan, reduction, nest);
  }
  bool is_serial = is_large && nest->is_within_scan && plan_may(plan, LIBERTY_REWORKING);
  if (is_serial) plan->taken |= LIBERTY_REWORKING;
  if (hoister->misplaced) {
    *hoister->misplaced += is_serial ||
                           (is_large && is_left_to_one_thread(hoister, reduction, nest)) ||
                           is_worth_storing(hoister, reduction, nest);
    return false;
  }
  if (term_scan_index(reduction) && (hoister->is_shared || nest->is_within_reduction)) return true;
  if (is_large && (is_repeated(reduction, nest) || is_left_to_one_thread(hoister, reduction, nest)))
    return true;
  if (plan_may(plan, LIBERTY_REWORKING) &&
      (is_hidden_scan(hoister, reduction, nest) || is_serial ||
       guarded_scan_axis(reduction, nest) ||
       (is_repeated(reduction, nest) && is_deep_nest(reduction, 1)))) {
    plan->taken |= LIBERTY_REWORKING;
    return true;
  }
  return is_worth_storing(hoister, reduction, nest) && hoist_reserve_room(plan, reduction, nest);
}
