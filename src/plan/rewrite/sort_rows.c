// A product whose rows each look their matrix up has no tile, as it is written. But rows with one
// key share a matrix, so they are given tiles of their own, which tables describe:
//
//   Y[t, n]   = sum[k](X[t, k] * W[Key[t], n, k])
//   Y[row, n] = sum[k](X[row, k] * W[key, n, k]) with the row of (tile, t), and the key of the tile
//
// A row's results do not depend on where it lands, so they are the same bits on every run. Rows
// whose subscripts lie outside are left to the statement as it was written, with its faults.
#include <math.h>

#include "base/integer.h"
#include "plan/analysis/factors.h"
#include "plan/analysis/intervals.h"
#include "plan/choose/cost.h"
#include "plan/passes.h"
#include "plan/rewrite/row_tiles.h"
#include "plan/skeleton/skeleton.h"

typedef struct {
  Plan *plan;
  KeyedRows keyed;
  const Poly *groups; // that the key picks among
  const Term *matrix; // a read that it picks
  bool is_wanted;     // by a schedule, or since one thread would walk the range that the key starts
} Sorter;

static bool has_product(const Term *term) {
  return term_has_large_reduction(term) || possible_products(term).count;
}

// ---- Finding the key ----

// A read that has the bound symbol as a subscript, and the size of that dimension. A range's symbol
// may be clamped.
static const Term *find_picked(const Term *binder, const Poly **size) {
  const Poly *at = binder->bound.items[0]->poly;
  TermList reads = term_find(binder->operands.items[0], TERM_READ);
  const Term *picked = NULL;
  for (int i = 0; i < reads.count; i++) {
    const Term *read = reads.items[i];
    for (int d = 0; d < read->read.tensor->rank; d++) {
      const Poly *dim = read->read.tensor->dims[d], *subscript = read->read.subscripts[d];
      bool is_clamped = binder->kind == TERM_REDUCE && subscript == poly_clamp(at, dim);
      if ((subscript != at && !is_clamped) ||
          (picked && picked->read.tensor->rank >= read->read.tensor->rank))
        continue;
      picked = read;
      *size = dim;
    }
  }
  return picked;
}

static const Term *is_within(const Term *value, const Poly *size) {
  return term_binary(OP_AND, term_binary(OP_LESS_EQUAL, term_int(value->terms, TYPE_I64, 0), value),
                     term_binary(OP_LESS, value, term_index(value->terms, size)));
}

// Whether the matrix has a free index of its own, and none of the rows.
static bool find_rows(Sorter *s) {
  bool has_columns = false;
  s->keyed.rows = (AxisList){0};
  for (int i = 0; i < s->keyed.task->axes.count; i++) {
    Axis axis = s->keyed.task->axes.items[i];
    bool is_row = term_uses(s->keyed.key, axis.symbol),
         is_column = term_uses(s->matrix, axis.symbol);
    if ((is_row && is_column) || !poly_is_steady(axis.extent)) return false;
    if (is_row) LIST_PUSH(s->plan->arena, &s->keyed.rows, axis);
    has_columns |= is_column;
  }
  return has_columns && s->keyed.rows.count && poly_is_steady(s->groups);
}

// A subscript that is looked up, or a range that may have just one point, around a product.
static bool take_key(Sorter *s, const Term *binder) {
  bool is_walk = binder->kind == TERM_REDUCE && binder->monoid == MONOID_SUM &&
                 binder->bound.count == 1 && has_product(binder->operands.items[0]);
  if (!is_walk && (binder->kind != TERM_BIND || !binder->bound.count)) return false;
  s->keyed.key = binder->operands.items[1];
  s->is_wanted |= is_walk;
  s->matrix = find_picked(binder, &s->groups);
  if (!s->matrix || !s->keyed.key->has_read ||
      !term_uses_only(binder->operands.items[1 + is_walk], &s->keyed.task->axes) ||
      !term_uses_only(s->keyed.key, &s->keyed.task->axes) || s->keyed.key->has_check ||
      !term_is_safe(s->keyed.key) || !find_rows(s))
    return false;
  s->keyed.is_sorted = is_within(s->keyed.key, s->groups);
  if (!is_walk) return true;
  s->keyed.is_sorted =
      term_binary(OP_AND, range_has_one(term_range(binder, 0)), s->keyed.is_sorted);
  return term_is_safe(s->keyed.is_sorted) && !s->keyed.is_sorted->has_check &&
         term_uses_only(s->keyed.is_sorted, &s->keyed.rows);
}

// ---- The effect at a sorted row ----

static const Term *at_group(const Sorter *s, const Term *binder) {
  return term_replace_symbol(binder->operands.items[0], binder->bound.items[0],
                             s->keyed.group.symbol->poly);
}

// A row that is gathered is sorted only if it lies inside, so its read needs no check.
static const Term *settle_gather(Sorter *s, const Term *bind) {
  const Symbol *symbol = bind->bound.items[0];
  const Term *value = bind->operands.items[1], *body = bind->operands.items[0];
  const Poly *size;
  if (!body->has_check || !term_uses_only(value, &s->keyed.rows) || value->has_check ||
      !term_is_safe(value) || !find_picked(bind, &size) ||
      !class_require_within(&s->plan->class, size, 1, INT64_MAX))
    return bind;
  s->keyed.is_sorted = term_binary(OP_AND, s->keyed.is_sorted, is_within(value, size));
  return term_bind(symbol, value,
                   term_replace_symbol(body, symbol, poly_clamp(symbol->poly, size)));
}

static const Term *assume_sorted(const Term *term, void *context) {
  Sorter *s = context;
  if (term->kind == TERM_BIND && term->bound.count)
    return term->operands.items[1] == s->keyed.key ? at_group(s, term) : settle_gather(s, term);
  if (term->kind != TERM_REDUCE || term->monoid != MONOID_SUM || term->bound.count != 1 ||
      term->operands.items[1] != s->keyed.key)
    return term;
  const Term *has_one = range_has_one(term_range(term, 0));
  if (!term_contains(s->keyed.is_sorted, has_one)) return term;
  return term_replace(at_group(s, term), has_one, term_int(term->terms, TYPE_BOOL, true));
}

// ---- Whether it pays ----

static double estimate(const Sorter *s, const Poly *value) {
  return (double)int_max(class_magnitude(&s->plan->class, value), 1);
}

// Each row reads its matrix, from the L2 cache at best. Sorted, each matrix that is picked is read
// once, after some short launches.
static bool is_worth_sorting(const Sorter *s) {
  enum { LAUNCHES = 7 };
  Plan *plan = s->plan;
  const Target *target = &plan->target;
  const Tensor *matrices = s->matrix->read.tensor;
  double rows = estimate(s, axes_points(plan->algebra, &s->keyed.rows)),
         groups = estimate(s, s->groups);
  double all = estimate(s, tensor_elements(plan->algebra, matrices)) * type_bytes(matrices->type);
  double plain = cost_of_bytes(target, rows * all / groups) /
                 (cost_fits_cache(target, all) ? MEASURED.cache_speedup : 1);
  double sorted = cost_of_bytes(target, all * -expm1(-rows / groups)) +
                  LAUNCHES * MEASURED.stream_launch_seconds;
  return s->is_wanted || MEASURED.rewrites.estimate_margin * sorted < plain;
}

// ---- Tiling ----

typedef struct {
  RowTiles tiles;
  Table done;
} Lookups;

static const Term *bind_if_used(Range lookup, const Term *term) {
  return term_uses(term, lookup.symbol) ? term_bind(lookup.symbol, lookup.start, term) : term;
}

// Each largest part of a product that has the rows alone, or lacks them, makes its own lookups. It
// is then an operand that can be read for any point of a tile.
static const Term *look_up_within(Lookups *l, const Term *term) {
  bool has_row = term_uses(term, l->tiles.lookup.symbol);
  bool has_key = term_uses(term, l->tiles.key.symbol);
  if (!has_row || !has_key || !term->operands.count) {
    if (has_row) term = term_select(l->tiles.is_inside, term, term_int(term->terms, term->type, 0));
    return bind_if_used(l->tiles.lookup, bind_if_used(l->tiles.key, term));
  }
  const Term *known = table_get_pointer(&l->done, term);
  if (known) return known;
  const Term **operands = NEW_ARRAY(term_arena(term), const Term *, term->operands.count);
  for (int i = 0; i < term->operands.count; i++)
    operands[i] = look_up_within(l, term->operands.items[i]);
  known = term_named(term_with_operands(term, operands), term->name);
  table_put_pointer(&l->done, term, known);
  return known;
}

static const Term *look_up_in_sum(const Term *term, void *lookups) {
  if (!reduction_fills_step(term)) return term;
  const Term *body = look_up_within(lookups, term->operands.items[0]);
  return term_named(term_reduce(term->monoid, term_ranges(term), body), term->name);
}

// `effect` is that of a sorted row, with the group in place of the key.
static Task tile_rows(const KeyedRows *k, RowTiles tiles, const Term *effect) {
  Arena *arena = term_arena(effect);
  effect = term_replace_symbol(term_at_row(k, effect, tiles.row), k->group.symbol,
                               poly_clamp(tiles.key.symbol->poly, k->group.extent));
  effect = term_rewrite(effect, look_up_in_sum, &(Lookups){tiles, {.arena = arena}});
  effect = term_when(tiles.is_row, bind_if_used(tiles.key, effect));
  Task task = *k->task;
  task.effect = term_when(tiles.is_used, bind_if_used(tiles.lookup, effect));
  task.axes = (AxisList){0};
  LIST_PUSH(arena, &task.axes, k->tile);
  LIST_PUSH(arena, &task.axes, k->place);
  for (int i = 0; i < k->task->axes.count; i++)
    if (!axes_find(&k->rows, k->task->axes.items[i].symbol))
      LIST_PUSH(arena, &task.axes, k->task->axes.items[i]);
  return task;
}

// ---- The rows that are left ----

static const Term *assume_outside(const Term *term, void *sorter) {
  const Sorter *s = sorter;
  if (term->kind != TERM_BIND || !term->bound.count || term->operands.items[1] != s->keyed.key)
    return term;
  const Term *is_inside = term_is_within(term->terms, term->bound.items[0]->poly, s->groups);
  const Term *body =
      term_replace(term->operands.items[0], is_inside, term_int(term->terms, TYPE_BOOL, false));
  return body->kind == TERM_CONSTANT ? body : term;
}

// With `W[Key[t], n, k] ?? 0`, a row that picks no matrix has no terms to walk.
static const Term *skip_empty_sum(const Term *term, void *sorter) {
  const Sorter *s = sorter;
  if (!reduction_fills_step(term) || term->monoid != MONOID_SUM || term->has_check ||
      !term_is_zero_product(term_rewrite(term->operands.items[0], assume_outside, sorter)))
    return term;
  return term_select(is_within(s->keyed.key, s->groups), term, term_identity(MONOID_SUM, term));
}

// A few threads walk each such row's last index, so that the launch is short if there is none.
static void add_rest(Sorter *s) {
  enum { THREADS = 64 };
  Plan *plan = s->plan;
  Terms *terms = plan->terms;
  const char *name =
      plan_unique_name(plan, text_format(plan->arena, "%s_rest", s->keyed.task->name));
  Task *rest = plan_add_task(plan, name, s->keyed.task->span);
  Axis last = s->keyed.task->axes.items[0];
  for (int i = 1; i < s->keyed.task->axes.count; i++)
    if (term_uses(s->matrix, s->keyed.task->axes.items[i].symbol))
      last = s->keyed.task->axes.items[i];
  for (int i = 0; i < s->keyed.task->axes.count; i++)
    if (s->keyed.task->axes.items[i].symbol != last.symbol)
      LIST_PUSH(plan->arena, &rest->axes, s->keyed.task->axes.items[i]);
  Axis lane = axis_create(last.symbol->name, poly_int(plan->algebra, THREADS));
  LIST_PUSH(plan->arena, &rest->axes, lane);
  const Term *zero = term_int(terms, TYPE_I64, 0);
  const Poly *turns = poly_ceil_div_int(poly_sub(last.extent, lane.symbol->poly), THREADS);
  Range walk =
      range_create("turn", zero, term_select(s->keyed.is_sorted, zero, term_index(terms, turns)));
  const Poly *column = poly_add(poly_mul_int(walk.symbol->poly, THREADS), lane.symbol->poly);
  const Term *effect = term_rewrite(s->keyed.task->effect, skip_empty_sum, s);
  rest->is_fallback = true;
  rest->effect =
      term_each((RangeList){&walk, 1, 0}, term_replace_symbol(effect, last.symbol, column));
  LIST_PUSH(plan->arena, &s->keyed.at->before, rest);
}

// ---- The whole ----

// A tile is about twice as high as the usual group, so that most groups fill just one.
static bool add_axes(Sorter *s) {
  enum { LOWEST = 16, HIGHEST = 128, MOST_SLOTS = 1 << 30 };
  Plan *plan = s->plan;
  KeyedRows *k = &s->keyed;
  const Poly *rows = axes_points(plan->algebra, &k->rows);
  int64_t usual = (int64_t)ceil(estimate(s, rows) / estimate(s, s->groups));
  int64_t height = int_clamp(2 * usual, LOWEST, HIGHEST);
  for (int i = 0; i < k->rows.count; i++)
    if (!class_require_within(&plan->class, k->rows.items[i].extent, 1, MOST_SLOTS)) return false;
  if (!class_require_within(&plan->class, rows, 1, MOST_SLOTS) ||
      !class_require_within(&plan->class, s->groups, 1, MOST_SLOTS / height / 2))
    return false;
  k->group = axis_create("group", s->groups);
  k->tile = axis_create("tile", poly_add(poly_div_int(rows, height), s->groups));
  k->place = axis_create(axes_merge(&k->rows, &(Table){.arena = plan->arena}).symbol->name,
                         poly_int(plan->algebra, height));
  return true;
}

static bool try_sorting(Sorter *s, Task *task) {
  Plan *plan = s->plan;
  KeyedRows *k = &s->keyed;
  if (!is_worth_sorting(s) || !add_axes(s)) return false;
  const Term *effect = term_replace(term_rewrite(task->effect, assume_sorted, s), k->key,
                                    term_index(plan->terms, k->group.symbol->poly));
  Task tiled = tile_rows(k, tabulate_rows(k), effect);
  if (!contract_wants(plan, &tiled)) return false;
  add_rest(s);
  *task = tiled;
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "The rows of %s are put in tiles of %s that each share a matrix of %s.",
                    tiled.name, poly_text(k->place.extent), s->matrix->read.tensor->name);
  return true;
}

static bool asks_for_tiles(const Pin *pin) {
  return pin && (knobs_has(&pin->knobs, KNOB_UNIT) ||
                 knobs_get(&pin->knobs, KNOB_SKELETON, NULL, -1) == SKELETON_CONTRACT);
}

static void sort_task(Insertion *at, Task *task) {
  Plan *plan = at->plan;
  if (!has_product(task->effect)) return;
  TermList parts = term_subterms(task->effect);
  Sorter best = {0};
  for (int i = 0; i < parts.count; i++) {
    Sorter s = {
        plan, {at, .task = task}, .is_wanted = asks_for_tiles(pins_find(at->context, task))};
    if (take_key(&s, parts.items[i]) &&
        (!best.matrix || s.matrix->read.tensor->rank > best.matrix->read.tensor->rank))
      best = s;
  }
  if (!best.matrix || contract_wants(plan, task)) return;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  int count = at->before.count;
  if (try_sorting(&best, task)) return;
  at->before.count = count;
  plan_roll_back(plan, checkpoint);
}

void sort_rows(Plan *plan, const Pins *pins, TaskList *tasks) {
  if (plan_may(plan, LIBERTY_REWORKING)) plan_insert_tasks(plan, tasks, sort_task, pins);
}
