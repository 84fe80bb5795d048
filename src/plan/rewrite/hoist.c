// Hoisting: a large reduction that does not use some index around it becomes a task of its own,
// over just the indices that it does use. So does a scan that shares its statement with another
// large reduction, since a scan is linear only at the top of a task. And so does a reduction that
// threads should share but could not where it stands: within another, or beside one of other
// ranges. The same goes for a contraction that no tile would serve there. A reduction that sees an
// index only through `i // 64` or `i % 64` lacks the rest of it. A sort gets a task unless its own
// suits the sort skeleton, and so does a large reduction in that task.
//
// The new task evaluates the reduction at every point of a box. That is allowed if the statement
// would have done so too, or if the reduction is safe everywhere in the box. Otherwise a task
// before it finds the points at which the statement needs it, and its body is skipped elsewhere.
#include "base/integer.h"
#include "plan/analysis/coarsen.h"
#include "plan/analysis/ragged.h"
#include "plan/analysis/sorts.h"
#include "plan/choose/estimate.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

// Walks that follow every path through a term are not tried on one that unfolds to more.
enum { LARGEST_UNFOLDED = 1024 };

typedef struct {
  Plan *plan;
  const Task *task;
  const Symbol *loop;
  TaskList *before;
  Table hoisted;     // reads of the new tensors, by the reduction that each stands for
  bool is_shared;    // the task has several large reductions
  const Term *first; // of those, or null
  int *misplaced;    // if set, nothing is hoisted, and those that would gain are only counted
  TermList sorts;    // that stay in the task
} Hoister;

// The ranges around a term.
typedef struct {
  AxisList indices;         // an extent is null where the range is not a box
  bool is_certain;          // the term is evaluated at every point of them
  const Term *path;         // or else wherever this holds; null if no condition says that
  bool is_within_reduction; // a large one
  bool is_within_scan;      // whose threads would each take a whole reduction alone
  Table *done;
  int64_t copies; // that the reductions around it unroll it into; 0 for none
} Context;

static void hoist_task(Plan *plan, Task *task, const Term *sort, const Symbol *loop,
                       TaskList *tasks);

static bool is_repeated(const Term *reduction, const Context *context) {
  int64_t repeats = 1;
  for (int i = 0; i < context->indices.count; i++) {
    Axis index = context->indices.items[i];
    int64_t extent;
    if (term_uses(reduction, index.symbol)) continue;
    if (!index.extent || !poly_is_int(index.extent, &extent) ||
        extent > MEASURED.rewrites.nested_repeats)
      return true;
    repeats *= extent > 0 ? extent : 1;
  }
  return repeats > (context->is_within_reduction ? MEASURED.rewrites.nested_repeats : 1);
}

// The indices that tell the points of `read` apart. A subscript from an array stands for those that
// it is looked up by, and the index of a reduction around the read joins them.
static SymbolList points_of_read(const Term *reduction, const Term *read, const Context *context) {
  Arena *arena = term_arena(reduction);
  SymbolList all = axes_symbols(arena, &context->indices), points = {0};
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
static bool reads_each_once(Plan *plan, const Term *reduction, const Context *context) {
  TermList reads = term_find(reduction, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    SymbolList points = points_of_read(reduction, reads.items[i], context);
    if (!place_is_injective(reads.items[i], &points)) continue;
    bool is_gathered = false;
    for (int n = 0; n < context->indices.count; n++)
      is_gathered |= !LIST_HAS(&points, context->indices.items[n].symbol);
    if (!is_gathered || reduction_can_be_stored(plan, reduction, &context->indices)) return true;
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

static bool is_read_along(const Term *reduction, const Symbol *index) {
  if (term_scan_index(reduction) == index) index = reduction->bound.items[0];
  TermList reads = term_find(reduction, TERM_READ);
  for (int i = 0; i < reads.count; i++)
    if (access_steps_by(reads.items[i], index, 1)) return true;
  return false;
}

// Within a short reduction it is a loop in each thread. That wastes the GPU if the threads are few,
// and its loads if each thread has rows of its own.
static bool is_slow_in_short(const Hoister *hoister, const Term *reduction,
                             const Context *context) {
  if (term_uses_only(reduction, &hoister->task->axes) || hoister->loop ||
      !plan_may(hoister->plan, LIBERTY_REWORKING))
    return false;
  for (int i = 0; i < context->indices.count; i++)
    if (!context->indices.items[i].extent) return false;
  for (int i = 0; i < reduction->bound.count; i++)
    if (is_read_along(reduction, reduction->bound.items[i])) return true;
  return task_has_few_points(hoister->plan, hoister->task);
}

static bool is_left_to_one_thread(const Hoister *hoister, const Term *reduction,
                                  const Context *context) {
  Plan *plan = hoister->plan;
  const Poly *points = count_points(reduction);
  if (!points || poly_overflowed(points)) return false;
  bool is_apart =
      context->is_within_reduction || (hoister->first && count_points(hoister->first) != points);
  if ((!is_apart && !is_slow_in_short(hoister, reduction, context)) ||
      (hoister->task->axes.count && !reads_each_once(plan, reduction, context)) ||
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
                                 const Context *context) {
  if (!context->is_within_reduction || count_points(reduction)) return false;
  const Poly *results = count_results(reduction, &context->indices);
  return results && task_has_few_points(hoister->plan, hoister->task) &&
         class_at_most(&hoister->plan->class, results, MOST_RAGGED_RESULTS);
}

// A launch balances only the range of its first outer reduction. A bounded one needs no balancing.
static bool is_unbalanced(const Hoister *hoister, const Term *reduction, const Context *context) {
  const AxisList *axes = &hoister->task->axes;
  Range range = term_range(reduction, 0);
  if (!range_is_ragged(range, axes) || !plan_may(hoister->plan, LIBERTY_REWORKING)) return false;
  Range first = hoister->first ? term_range(hoister->first, 0) : range;
  bool is_second = (first.start != range.start || first.end != range.end) &&
                   (range_extent(first) || range_is_ragged(first, axes));
  const Poly *results = count_results(reduction, &context->indices);
  if ((!is_second && term_uses_only(reduction, axes)) || !results ||
      !class_at_most(&hoister->plan->class, results, MOST_RAGGED_RESULTS))
    return false;
  hoister->plan->taken |= LIBERTY_REWORKING;
  return true;
}

// One that could be unrolled is still better stored than repeated many times, as a row's norm would
// be for each of its points. In a loop, a task with fewer axes would keep the rest out of one
// kernel.
static bool is_often_repeated(const Hoister *hoister, const Term *reduction,
                              const Context *context) {
  bool uses_any = false, is_often = false;
  for (int i = 0; i < context->indices.count; i++) {
    Axis index = context->indices.items[i];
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
                                  const Context *context) {
  return context->indices.count > hoister->task->axes.count &&
         reduction_is_contraction(hoister->plan, reduction, &context->indices) &&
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
static bool bloats_code(const Hoister *hoister, const Term *reduction, const Context *context) {
  enum { TOLERATED_DEPTH = 8 }; // times what makes a nest deep
  if (context->copies < TOLERATED_DEPTH || !plan_may(hoister->plan, LIBERTY_REWORKING) ||
      !is_deep_nest(reduction, context->copies / TOLERATED_DEPTH))
    return false;
  hoister->plan->taken |= LIBERTY_REWORKING;
  return true;
}

// Whether it would run faster apart, and the memory for its results can be spared.
static bool is_worth_storing(const Hoister *hoister, const Term *reduction,
                             const Context *context) {
  bool is_large = term_is_large_reduction(reduction);
  if (!is_large && recomputing_pays(hoister->plan, reduction, 1)) return false;
  bool gains = is_large ? is_nested_and_ragged(hoister, reduction, context) ||
                              is_unbalanced(hoister, reduction, context)
                        : is_often_repeated(hoister, reduction, context) ||
                              bloats_code(hoister, reduction, context);
  return (gains || is_nested_contraction(hoister, reduction, context)) &&
         reduction_can_be_stored(hoister->plan, reduction, &context->indices);
}

// Counts its results among those that are stored only for speed, if there is room.
static bool reserve_room(Plan *plan, const Term *reduction, const Context *context) {
  if (!reduction_can_be_stored(plan, reduction, &context->indices)) return false;
  const Poly *results = count_results(reduction, &context->indices);
  plan->spare_results = plan->spare_results ? poly_add(plan->spare_results, results) : results;
  return true;
}

// Whether it has results along one index, or along no more than its task has.
static bool is_small_beside_task(const Hoister *hoister, const Term *reduction,
                                 const Context *context) {
  AxisList axes = {0};
  return term_uses_only(reduction, &hoister->task->axes) ||
         (reduction_result_axes(reduction, &context->indices, &axes) && axes.count == 1);
}

// Whether it is a prefix that its task could not make a scan of: one along the index of another
// reduction, or one that runs against another.
static bool is_hidden_scan(const Hoister *hoister, const Term *reduction, const Context *context) {
  if (term_scan_index(reduction) || reduction == task_store(hoister->task)->operands.items[0])
    return false;
  for (int i = 0; i < context->indices.count; i++) {
    const Axis *index = &context->indices.items[i];
    if (reduction_can_scan(hoister->plan, reduction, index) &&
        poly_interval(index->extent).high > SMALL_REDUCTION)
      return is_small_beside_task(hoister, reduction, context) ||
             reserve_room(hoister->plan, reduction, context);
  }
  return false;
}

// The axis of a long scan that may fault, and that only some points evaluate; or null. Where it
// stands, each of those would walk its whole prefix.
static const Axis *guarded_scan_axis(const Term *reduction, const Context *context) {
  const Symbol *index = term_scan_index(reduction);
  const Axis *axis = index ? axes_find(&context->indices, index) : NULL;
  bool is_long = axis && axis->extent && poly_interval(axis->extent).high > SMALL_REDUCTION;
  return is_long && !context->is_certain && context->path &&
                 term_is_constant(term_range(reduction, 0).start, 0) && !term_is_safe(reduction)
             ? axis
             : NULL;
}

static bool wants_hoisting(const Hoister *hoister, const Term *reduction, const Context *context) {
  if (reduction->kind == TERM_SORT)
    return !hoister->misplaced && !LIST_HAS(&hoister->sorts, reduction);
  if (reduction->kind != TERM_REDUCE) return false;
  Plan *plan = hoister->plan;
  bool is_large = term_is_large_reduction(reduction);
  if (is_large && hoister->sorts.count) {
    if (hoister->misplaced) ++*hoister->misplaced;
    return !hoister->misplaced && reserve_room(plan, reduction, context);
  }
  bool is_serial = is_large && context->is_within_scan && plan_may(plan, LIBERTY_REWORKING);
  if (is_serial) plan->taken |= LIBERTY_REWORKING;
  if (hoister->misplaced) {
    *hoister->misplaced += is_serial ||
                           (is_large && is_left_to_one_thread(hoister, reduction, context)) ||
                           is_worth_storing(hoister, reduction, context);
    return false;
  }
  if (term_scan_index(reduction) && (hoister->is_shared || context->is_within_reduction))
    return true;
  if (is_large &&
      (is_repeated(reduction, context) || is_left_to_one_thread(hoister, reduction, context)))
    return true;
  if (plan_may(plan, LIBERTY_REWORKING) &&
      (is_hidden_scan(hoister, reduction, context) || is_serial ||
       guarded_scan_axis(reduction, context) ||
       (is_repeated(reduction, context) && is_deep_nest(reduction, 1)))) {
    plan->taken |= LIBERTY_REWORKING;
    return true;
  }
  return is_worth_storing(hoister, reduction, context) && reserve_room(plan, reduction, context);
}

static bool looks_up_by(const Term *reduction, const Symbol *index) {
  TermList binds = term_find(reduction, TERM_BIND);
  for (int i = 0; i < binds.count; i++)
    if (term_uses(binds.items[i]->operands.items[1], index) &&
        !term_uses_any(binds.items[i]->operands.items[1], &reduction->bound))
      return true;
  return false;
}

// The indices that the reduction uses. One along which it reads consecutive elements goes last, so
// that it stores along that too. Those that pick its rows go first.
static SymbolList indices_of(const Term *reduction) {
  SymbolList indices = {0};
  const Symbol *fastest = NULL;
  for (int i = 0; i < reduction->symbols.count; i++) {
    const Symbol *symbol = reduction->symbols.items[i];
    if (symbol_is_host(symbol)) continue;
    if (looks_up_by(reduction, symbol))
      LIST_PUSH(term_arena(reduction), &indices, symbol);
    else if (is_read_along(reduction, symbol))
      fastest = symbol;
  }
  for (int i = 0; i < reduction->symbols.count; i++) {
    const Symbol *symbol = reduction->symbols.items[i];
    if (!symbol_is_host(symbol) && symbol != fastest && !LIST_HAS(&indices, symbol))
      LIST_PUSH(term_arena(reduction), &indices, symbol);
  }
  if (fastest) LIST_PUSH(term_arena(reduction), &indices, fastest);
  return indices;
}

// The box that covers the indices that the reduction uses. `subscripts` say where in it each is.
static bool cover_indices(const Term *reduction, const Context *context, AxisList *axes,
                          const Poly **subscripts, Table *replacements) {
  SymbolList indices = indices_of(reduction);
  for (int i = 0; i < indices.count; i++) {
    const Symbol *symbol = indices.items[i];
    const Axis *index = axes_find(&context->indices, symbol);
    if (!index || axes->count == MAX_RANK) return false;
    PolyBounds bounds = poly_host_bounds(symbol->poly);
    if (!bounds.low || !bounds.high) return false;
    // A range that is read from an array has only the bounds of that array's type.
    if (!index->extent && poly_is_int(bounds.high, NULL) &&
        poly_interval(bounds.high).high > 1 << 24)
      return false;
    Axis axis = axis_create(symbol->name, poly_add_int(poly_sub(bounds.high, bounds.low), 1));
    subscripts[axes->count] = poly_sub(symbol->poly, bounds.low);
    table_put_pointer(replacements, symbol, poly_add(axis.symbol->poly, bounds.low));
    LIST_PUSH(replacements->arena, axes, axis);
  }
  return true;
}

static const Term *range_has_points(Range range) {
  return term_binary(OP_LESS, range.start, range.end);
}

// The condition that the ranges which the reduction does not use have a point.
static const Term *others_exist(const Term *reduction, const Context *context) {
  Terms *terms = reduction->terms;
  const Term *exist = term_int(terms, TYPE_BOOL, true);
  for (int i = 0; i < context->indices.count; i++) {
    Axis index = context->indices.items[i];
    if (!term_uses(reduction, index.symbol))
      exist = term_binary(OP_AND, exist,
                          term_less(terms, poly_int(terms_algebra(terms), 0), index.extent));
  }
  return exist;
}

// The condition that the path holds at some point of the indices that the reduction does not use;
// or null. It may be a reduction too, and is then hoisted in its turn.
static const Term *where_needed(const Term *reduction, const Context *context) {
  Terms *terms = reduction->terms;
  if (!context->path) return NULL;
  const Term *exist = term_int(terms, TYPE_BOOL, true);
  RangeList others = {0};
  for (int i = 0; i < context->indices.count; i++) {
    Axis index = context->indices.items[i];
    bool is_own = term_uses(reduction, index.symbol);
    bool varies = term_uses(context->path, index.symbol);
    // Of a range that is no box, the path says only that it is not empty.
    if (!index.extent && (is_own || varies)) return NULL;
    if (!index.extent || is_own) continue;
    Range range = {index.symbol, term_int(terms, TYPE_I64, 0), term_index(terms, index.extent)};
    if (varies)
      LIST_PUSH(term_arena(reduction), &others, range);
    else
      exist = term_binary(OP_AND, exist, range_has_points(range));
  }
  const Term *is_needed =
      term_binary(OP_AND, exist, term_reduce(MONOID_MAX, others, context->path));
  for (int i = 0; i < is_needed->symbols.count; i++)
    if (!symbol_is_host(is_needed->symbols.items[i]) &&
        !term_uses(reduction, is_needed->symbols.items[i]))
      return NULL;
  return is_needed;
}

// Whether a term of a scan lies in a prefix that is needed. It does not use the scan's axis, so a
// scan that tests it stays one.
static const Term *is_in_needed_prefix(const Term *scan, const Axis *axis, const Term *is_needed) {
  Terms *terms = scan->terms;
  Range all = range_create(axis->symbol->name, term_int(terms, TYPE_I64, 0),
                           term_index(terms, axis->extent));
  const Term *candidate =
      term_select(term_replace_symbol(is_needed, axis->symbol, all.symbol->poly),
                  term_index(terms, all.symbol->poly), term_int(terms, TYPE_I64, -1));
  return term_binary(OP_LESS_EQUAL, term_index(terms, scan->bound.items[0]->poly),
                     term_reduce(MONOID_MAX, (RangeList){&all, 1, 0}, candidate));
}

// The reduction with its body skipped where it is not needed, or null.
static const Term *only_where_needed(const Term *reduction, const Context *context) {
  const Term *is_needed = where_needed(reduction, context);
  if (!is_needed) return NULL;
  if (reduction->kind == TERM_SORT)
    return term_select(is_needed, reduction, term_int(reduction->terms, reduction->type, 0));
  RangeList ranges = term_ranges(reduction);
  bool is_emptied = false;
  for (int i = 0; i < ranges.count; i++) {
    Range *range = &ranges.items[i];
    if (range_extent(*range)) continue;
    if (!term_is_safe(range->start) || !term_is_safe(range->end)) return NULL;
    if (i == 0 && is_needed == range_has_points(*range)) return reduction;
    if (!range_is_unbounded(*range)) continue;
    range->end = term_select(is_needed, range->end, range->start);
    is_emptied = true;
  }
  // A reduction in a second test would be hoisted under a path that holds it, without end.
  if (is_emptied) return term_reduce(reduction->monoid, ranges, reduction->operands.items[0]);
  const Axis *scanned = guarded_scan_axis(reduction, context);
  if (scanned) is_needed = is_in_needed_prefix(reduction, scanned, is_needed);
  const Term *body = reduction->operands.items[0];
  const Term *identity = term_identity(reduction->monoid, body);
  return term_reduce(reduction->monoid, ranges, term_select(is_needed, body, identity));
}

static const char *hoisted_name(const Term *reduction) {
  if (reduction->kind == TERM_SORT) return monoid_sort_name(reduction->monoid);
  return text_format(term_arena(reduction), "%s%s", term_scan_index(reduction) ? "cum" : "",
                     monoid_name(reduction->monoid));
}

// Returns a read of the new task's tensor, or null if the reduction must stay.
static const Term *hoist(Hoister *hoister, const Term *reduction, const Context *context) {
  Plan *plan = hoister->plan;
  AxisList axes = {0};
  const Poly *subscripts[MAX_RANK];
  Table replacements = {.arena = plan->arena};
  if (!cover_indices(reduction, context, &axes, subscripts, &replacements)) return NULL;
  const Term *value = term_substitute(reduction, &replacements);
  bool is_safe = term_is_safe(value);
  if (!is_safe && !context->is_certain) {
    value = only_where_needed(reduction, context);
    if (!value) return NULL;
    value = term_substitute(value, &replacements);
  }

  const Poly *dims[MAX_RANK];
  const Poly *own[MAX_RANK];
  for (int d = 0; d < axes.count; d++) {
    dims[d] = axes.items[d].extent;
    own[d] = axes.items[d].symbol->poly;
  }
  const char *name =
      text_format(plan->arena, "%s_%s", hoister->task->name, hoisted_name(reduction));
  Tensor *tensor = plan_add_tensor(plan, name, reduction->type, dims, axes.count);
  tensor->loop = hoister->loop;
  Task *task = plan_add_task(plan, tensor->name, hoister->task->span);
  task->axes = axes;
  task->effect = term_store(term_read(plan->terms, tensor, own), value);
  if (!is_safe && context->is_certain)
    task->effect = term_when(others_exist(reduction, context), task->effect);
  if (plan_may(plan, LIBERTY_REWORKING)) task_recognise_prefixes(plan, task);
  const Term *sort = term_applies(value, OP_SELECT) ? value->operands.items[1] : value;
  hoist_task(plan, task, sort->kind == TERM_SORT ? sort : NULL, hoister->loop, hoister->before);
  plan_note_rewrite(plan, LIBERTY_NONE, "A %s within %s is computed once, as %s.",
                    reduction->kind == TERM_SORT ? "sort" : monoid_name(reduction->monoid),
                    hoister->task->name, tensor->name);

  const Term *read = term_read(plan->terms, tensor, subscripts);
  bool is_everywhere = context->is_certain && context->indices.count == hoister->task->axes.count;
  if (is_safe || is_everywhere) table_put_pointer(&hoister->hoisted, reduction, read);
  return read;
}

// Hoists it over quotients or remainders, or returns null. Each of those comes from some point of
// the ranges around it, so it is as certain as it was. But a condition on those points says nothing
// of them, and under one only a safe reduction moves.
static const Term *hoist_coarsened(Hoister *hoister, const Term *reduction,
                                   const Context *context) {
  Plan *plan = hoister->plan;
  if (reduction->kind != TERM_REDUCE || hoister->misplaced || !plan_may(plan, LIBERTY_REWORKING))
    return NULL;
  bool is_large = term_is_large_reduction(reduction);
  if (!is_large && (hoister->loop || recomputing_pays(plan, reduction, 1))) return NULL;
  Coarsening coarse = term_coarsen(&plan->class, reduction, &context->indices);
  int tolerated = !is_large                      ? MEASURED.rewrites.unrolled_repeats
                  : context->is_within_reduction ? MEASURED.rewrites.nested_repeats
                                                 : 1;
  if (coarse.repeats <= tolerated) return NULL;
  Context wider = *context;
  wider.path = NULL;
  LIST_DETACH(&wider.indices);
  for (int i = 0; i < coarse.axes.count; i++)
    LIST_PUSH(plan->arena, &wider.indices, coarse.axes.items[i]);
  if (context->is_within_reduction && !reserve_room(plan, coarse.term, &wider)) return NULL;
  const Term *read = hoist(hoister, coarse.term, &wider);
  if (!read) return NULL;
  plan_note_rewrite(plan, LIBERTY_REWORKING, "%s has one element for about %.0f points of %s.",
                    read->read.tensor->name, coarse.repeats, hoister->task->name);
  return term_substitute(read, &coarse.values);
}

static const Term *visit(Hoister *hoister, const Term *term, const Context *context);

// Stores every rank of a sort whose own ranks are no box, or returns null.
static const Term *hoist_whole_rows(Hoister *hoister, const Term *sort, const Context *context) {
  Terms *terms = sort->terms;
  const Poly *length = range_extent(term_range(sort, 0));
  if (!length) return NULL;
  Axis all = axis_create("rank", length);
  Context wider = *context;
  LIST_DETACH(&wider.indices);
  LIST_PUSH(term_arena(sort), &wider.indices, all);
  const Term *read =
      hoist(hoister, sort_at_rank(sort, term_index(terms, all.symbol->poly)), &wider);
  if (!read) return NULL;
  const Term *rank = visit(hoister, sort_rank(sort), context);
  const Symbol *at = term_create_symbol(rank);
  return term_bind(at, rank,
                   term_select(term_is_within(terms, at->poly, length),
                               term_replace_symbol(read, all.symbol, at->poly),
                               term_int(terms, sort->type, 0)));
}

static Context enter_ranges(const Term *term, Context context) {
  Arena *arena = term_arena(term);
  LIST_DETACH(&context.indices);
  context.is_within_reduction |= term_is_large_reduction(term);
  enum { THREAD_SHARE = 16 }; // of a large reduction, at a time
  if (term->kind == TERM_REDUCE)
    context.copies =
        term_is_large_reduction(term)
            ? THREAD_SHARE
            : int_min(int_max(context.copies, 1) * term_constant_points(term), INT32_MAX);
  const Symbol *scanned = term_scan_index(term);
  context.is_within_scan |= scanned != NULL;
  for (int i = 0; i < term->bound.count; i++) {
    Range range = term_range(term, i);
    // Between them, the prefixes of a scan cover its whole axis.
    const Axis *axis = scanned ? axes_find(&context.indices, scanned) : NULL;
    const Poly *extent = axis ? axis->extent : range_extent(range);
    context.is_certain &= extent != NULL;
    if (axis)
      context.path = NULL;
    else if (context.path && !extent)
      context.path = term_binary(OP_AND, context.path, range_has_points(range));
    LIST_PUSH(arena, &context.indices, (Axis){range.symbol, extent});
  }
  return context;
}

// The path to a lazy operand of `term`, whose condition is `first`. Each has its own visit.
static const Term *path_to(const Term *term, int operand, const Term *first, const Term *path) {
  if (!path || term->size > LARGEST_UNFOLDED) return NULL;
  if (term_has_ranges(term)) return operand == 0 ? path : NULL;
  // Where a store is out of bounds the run faults anyway, and its value never relies on that check.
  if (term->kind == TERM_CHECK && term->is_effect) return path;
  bool holds = operand == 1 && !term_applies(term, OP_OR);
  return term_binary(OP_AND, path, holds ? first : term_unary(OP_NOT, first));
}

static const Term *visit_operands(Hoister *hoister, const Term *term, const Context *context) {
  Arena *arena = hoister->plan->arena;
  bool has_ranges = term_has_ranges(term);
  const Term **operands = NEW_ARRAY(arena, const Term *, term->operands.count);
  for (int i = 0; i < term->operands.count; i++) {
    Context inner = *context;
    Table done = {.arena = arena};
    if (term_operand_is_lazy(term, i)) {
      if (has_ranges) inner = enter_ranges(term, inner);
      inner.is_certain &= has_ranges && i == 0;
      inner.path = path_to(term, i, operands[0], inner.path);
      if (has_ranges || context->is_certain || context->path) inner.done = &done;
    }
    operands[i] = visit(hoister, term->operands.items[i], &inner);
  }
  return term_named(term_with_operands(term, operands), term->name);
}

static const Term *visit(Hoister *hoister, const Term *term, const Context *context) {
  if (!term->has_reduction) return term;
  const Term *result = table_get_pointer(context->done, term);
  if (!result) result = table_get_pointer(&hoister->hoisted, term);
  if (!result) result = hoist_coarsened(hoister, term, context);
  if (!result && wants_hoisting(hoister, term, context)) {
    result = hoist(hoister, term, context);
    if (!result && term->kind == TERM_SORT) result = hoist_whole_rows(hoister, term, context);
  }
  if (!result) result = visit_operands(hoister, term, context);
  table_put_pointer(context->done, term, result);
  return result;
}

static const Term *visit_task(Hoister hoister) {
  Arena *arena = hoister.plan->arena;
  TermList outer = {0};
  term_outer_reductions(hoister.task->effect, &outer);
  hoister.hoisted.arena = arena;
  if (!hoister.sorts.count && (hoister.misplaced || !task_sort_obstacle(hoister.task)))
    hoister.sorts = term_outer_sorts(hoister.task->effect);
  hoister.is_shared = outer.count > 1;
  hoister.first = outer.count ? outer.items[0] : NULL;
  Table done = {.arena = arena};
  Context context = {hoister.task->axes, .is_certain = true,
                     .path = term_int(hoister.plan->terms, TYPE_BOOL, true), .done = &done};
  return visit(&hoister, hoister.task->effect, &context);
}

// Appends the task, after those that are hoisted out of it. `sort` is the one that it was made for,
// or null.
static void hoist_task(Plan *plan, Task *task, const Term *sort, const Symbol *loop,
                       TaskList *tasks) {
  task->effect = visit_task((Hoister){.plan = plan,
                                      .task = task,
                                      .loop = loop,
                                      .before = tasks,
                                      .sorts = {&sort, sort != NULL, 0}});
  LIST_PUSH(plan->arena, tasks, task);
}

bool task_misplaces_reduction(Plan *plan, const Task *task) {
  int misplaced = 0;
  visit_task((Hoister){.plan = plan, .task = task, .misplaced = &misplaced});
  return misplaced > 0;
}

static void hoist_block(Plan *plan, TaskList *tasks, const Symbol *loop) {
  TaskList result = {0};
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    if (task->effect) {
      hoist_task(plan, task, NULL, loop, &result);
      continue;
    }
    hoist_block(plan, &task->body, task->counter);
    LIST_PUSH(plan->arena, &result, task);
  }
  *tasks = result;
}

void hoist_reductions(Plan *plan, TaskList *tasks) { hoist_block(plan, tasks, NULL); }
