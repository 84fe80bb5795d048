// Hoisting: a reduction or a sort within a statement becomes a task of its own, over just the
// indices that it uses. hoist_choice.c says which do.
//
//   Y[i, j] = X[i, j] / sum[k](X[i, k])   becomes   Y_sum[i] = sum[k](X[i, k])
//                                                   Y[i, j] = X[i, j] / Y_sum[i]
//
// The new task evaluates the reduction at every point of a box. That is allowed if the statement
// would have done so too, or if the reduction is safe everywhere in the box. Otherwise a task
// before it finds the points at which the statement needs it, and its body is skipped elsewhere.
#include "plan/rewrite/hoist.h"

#include <assert.h>

#include "base/integer.h"
#include "plan/analysis/coarsen.h"
#include "plan/analysis/sorts.h"
#include "plan/choose/estimate.h"
#include "plan/passes.h"

static void hoist_task(Plan *plan, Task *task, const Term *sort, const Symbol *loop,
                       TaskList *tasks);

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
    else if (reduction_is_read_along(reduction, symbol))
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
static bool cover_indices(const Term *reduction, const LoopNest *nest, AxisList *axes,
                          const Poly **subscripts, Table *replacements) {
  SymbolList indices = indices_of(reduction);
  for (int i = 0; i < indices.count; i++) {
    const Symbol *symbol = indices.items[i];
    const Axis *index = axes_find(&nest->indices, symbol);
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
static const Term *others_exist(const Term *reduction, const LoopNest *nest) {
  Terms *terms = reduction->terms;
  const Term *exist = term_int(terms, TYPE_BOOL, true);
  for (int i = 0; i < nest->indices.count; i++) {
    Axis index = nest->indices.items[i];
    if (!term_uses(reduction, index.symbol))
      exist = term_binary(OP_AND, exist,
                          term_less(terms, poly_int(terms_algebra(terms), 0), index.extent));
  }
  return exist;
}

// The condition that the path holds at some point of the indices that the reduction does not use;
// or null. It may be a reduction too, and is then hoisted in its turn.
static const Term *where_needed(const Term *reduction, const LoopNest *nest) {
  Terms *terms = reduction->terms;
  if (!nest->path) return NULL;
  const Term *exist = term_int(terms, TYPE_BOOL, true);
  RangeList others = {0};
  for (int i = 0; i < nest->indices.count; i++) {
    Axis index = nest->indices.items[i];
    bool is_own = term_uses(reduction, index.symbol);
    bool varies = term_uses(nest->path, index.symbol);
    // Of a range that is no box, the path says only that it is not empty.
    if (!index.extent && (is_own || varies)) return NULL;
    if (!index.extent || is_own) continue;
    Range range = {index.symbol, term_int(terms, TYPE_I64, 0), term_index(terms, index.extent)};
    if (varies)
      LIST_PUSH(term_arena(reduction), &others, range);
    else
      exist = term_binary(OP_AND, exist, range_has_points(range));
  }
  const Term *is_needed = term_binary(OP_AND, exist, term_reduce(MONOID_MAX, others, nest->path));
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
static const Term *only_where_needed(const Term *reduction, const LoopNest *nest) {
  const Term *is_needed = where_needed(reduction, nest);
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
  const Axis *scanned = guarded_scan_axis(reduction, nest);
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
static const Term *hoist(Hoister *hoister, const Term *reduction, const LoopNest *nest) {
  Plan *plan = hoister->plan;
  AxisList axes = {0};
  const Poly *subscripts[MAX_RANK];
  Table replacements = {.arena = plan->arena};
  if (!cover_indices(reduction, nest, &axes, subscripts, &replacements)) return NULL;
  const Term *value = term_substitute(reduction, &replacements);
  bool is_safe = term_is_safe(value);
  if (!is_safe && !nest->is_certain) {
    value = only_where_needed(reduction, nest);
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
  if (!is_safe && nest->is_certain)
    task->effect = term_when(others_exist(reduction, nest), task->effect);
  if (plan_may(plan, LIBERTY_REWORKING)) task_recognise_prefixes(plan, task);
  const Term *sort = term_applies(value, OP_SELECT) ? value->operands.items[1] : value;
  hoist_task(plan, task, sort->kind == TERM_SORT ? sort : NULL, hoister->loop, hoister->before);
  plan_note_rewrite(plan, LIBERTY_NONE, "A %s within %s is computed once, as %s.",
                    reduction->kind == TERM_SORT ? "sort" : monoid_name(reduction->monoid),
                    hoister->task->name, tensor->name);

  const Term *read = term_read(plan->terms, tensor, subscripts);
  bool is_everywhere = nest->is_certain && nest->indices.count == hoister->task->axes.count;
  if (is_safe || is_everywhere) table_put_pointer(&hoister->hoisted, reduction, read);
  return read;
}

// Hoists it over quotients or remainders, or returns null. Each of those comes from some point of
// the ranges around it, so it is as certain as it was. But a condition on those points says nothing
// of them, and under one only a safe reduction moves.
static const Term *hoist_coarsened(Hoister *hoister, const Term *reduction, const LoopNest *nest) {
  Plan *plan = hoister->plan;
  if (reduction->kind != TERM_REDUCE || hoister->misplaced || !plan_may(plan, LIBERTY_REWORKING))
    return NULL;
  bool is_large = term_is_large_reduction(reduction);
  if (!is_large && (hoister->loop || recomputing_pays(plan, reduction, 1))) return NULL;
  Coarsening coarse = term_coarsen(&plan->class, reduction, &nest->indices);
  int tolerated = !is_large                   ? MEASURED.rewrites.unrolled_repeats
                  : nest->is_within_reduction ? MEASURED.rewrites.nested_repeats
                                              : 1;
  if (coarse.repeats <= tolerated) return NULL;
  LoopNest wider = *nest;
  wider.path = NULL;
  LIST_DETACH(&wider.indices);
  for (int i = 0; i < coarse.axes.count; i++)
    LIST_PUSH(plan->arena, &wider.indices, coarse.axes.items[i]);
  if (nest->is_within_reduction && !hoist_reserve_room(plan, coarse.term, &wider)) return NULL;
  const Term *read = hoist(hoister, coarse.term, &wider);
  if (!read) return NULL;
  plan_note_rewrite(plan, LIBERTY_REWORKING, "%s has one element for about %.0f points of %s.",
                    read->read.tensor->name, coarse.repeats, hoister->task->name);
  return term_substitute(read, &coarse.values);
}

static const Term *visit(Hoister *hoister, const Term *term, const LoopNest *nest);

// Stores every rank of a sort whose own ranks are no box, or returns null.
static const Term *hoist_whole_rows(Hoister *hoister, const Term *sort, const LoopNest *nest) {
  Terms *terms = sort->terms;
  const Poly *length = range_extent(term_range(sort, 0));
  if (!length) return NULL;
  Axis all = axis_create("rank", length);
  LoopNest wider = *nest;
  LIST_DETACH(&wider.indices);
  LIST_PUSH(term_arena(sort), &wider.indices, all);
  const Term *read =
      hoist(hoister, sort_at_rank(sort, term_index(terms, all.symbol->poly)), &wider);
  if (!read) return NULL;
  const Term *rank = visit(hoister, sort_rank(sort), nest);
  const Symbol *at = term_create_symbol(rank);
  return term_bind(at, rank,
                   term_select(term_is_within(terms, at->poly, length),
                               term_replace_symbol(read, all.symbol, at->poly),
                               term_int(terms, sort->type, 0)));
}

static LoopNest enter_ranges(const Term *term, LoopNest nest) {
  Arena *arena = term_arena(term);
  LIST_DETACH(&nest.indices);
  nest.is_within_reduction |= term_is_large_reduction(term);
  enum { THREAD_SHARE = 16 }; // of a large reduction, at a time
  if (term->kind == TERM_REDUCE)
    nest.copies = term_is_large_reduction(term)
                      ? THREAD_SHARE
                      : int_min(int_max(nest.copies, 1) * term_constant_points(term), INT32_MAX);
  const Symbol *scanned = term_scan_index(term);
  nest.is_within_scan |= scanned != NULL;
  for (int i = 0; i < term->bound.count; i++) {
    Range range = term_range(term, i);
    // Between them, the prefixes of a scan cover its whole axis.
    const Axis *axis = scanned ? axes_find(&nest.indices, scanned) : NULL;
    const Poly *extent = axis ? axis->extent : range_extent(range);
    nest.is_certain &= extent != NULL;
    if (axis)
      nest.path = NULL;
    else if (nest.path && !extent)
      nest.path = term_binary(OP_AND, nest.path, range_has_points(range));
    LIST_PUSH(arena, &nest.indices, (Axis){range.symbol, extent});
  }
  return nest;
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

static const Term *visit_operands(Hoister *hoister, const Term *term, const LoopNest *nest) {
  Arena *arena = hoister->plan->arena;
  bool has_ranges = term_has_ranges(term);
  const Term **operands = NEW_ARRAY(arena, const Term *, term->operands.count);
  for (int i = 0; i < term->operands.count; i++) {
    LoopNest inner = *nest;
    Table done = {.arena = arena};
    if (term_operand_is_lazy(term, i)) {
      if (has_ranges) inner = enter_ranges(term, inner);
      inner.is_certain &= has_ranges && i == 0;
      inner.path = path_to(term, i, operands[0], inner.path);
      if (has_ranges || nest->is_certain || nest->path) inner.done = &done;
    }
    operands[i] = visit(hoister, term->operands.items[i], &inner);
  }
  return term_named(term_with_operands(term, operands), term->name);
}

static const Term *visit(Hoister *hoister, const Term *term, const LoopNest *nest) {
  if (!term->has_reduction) return term;
  const Term *result = table_get_pointer(nest->done, term);
  if (!result) result = table_get_pointer(&hoister->hoisted, term);
  if (!result) result = hoist_coarsened(hoister, term, nest);
  if (!result && wants_hoisting(hoister, term, nest)) {
    assert(!hoister->misplaced);
    result = hoist(hoister, term, nest);
    if (!result && term->kind == TERM_SORT) result = hoist_whole_rows(hoister, term, nest);
  }
  if (!result) result = visit_operands(hoister, term, nest);
  table_put_pointer(nest->done, term, result);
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
  LoopNest nest = {hoister.task->axes, .is_certain = true,
                   .path = term_int(hoister.plan->terms, TYPE_BOOL, true), .done = &done};
  return visit(&hoister, hoister.task->effect, &nest);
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
