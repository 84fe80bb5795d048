// A product whose rows each look their matrix up has no tile, as it is written. But rows with one
// key share a matrix, so a counting sort gathers them into tiles of their own. With tiles of 128:
//
//   Y[t, n] = sum[k](X[t, k] * W[Key[t], n, k])
//
//   Y_count[Key[t]] += 1
//   Y_cursor[g]      = the counts before that of g, each rounded up to whole tiles
//   Y_order[Y_cursor[Key[t]]++] = t, and -1 elsewhere
//   Y[row, n]        = sum[k](X[row, k] * W[Key[first], n, k])
//                      with row = Y_order[128 * tile + t], first = Y_order[128 * tile]
//
// A row's results do not depend on where it lands, so they are the same bits on every run. Rows
// whose subscripts lie outside are left to the statement as it was written, with its faults.
#include <math.h>

#include "base/integer.h"
#include "plan/analysis/factors.h"
#include "plan/analysis/intervals.h"
#include "plan/choose/cost.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

typedef struct {
  Plan *plan;
  Task *task;
  const Symbol *loop;
  const Term *key;    // an i64 of the rows
  const Poly *groups; // that it picks among
  const Term *matrix; // a read that it picks
  AxisList rows;      // the axes that the key uses
  // The rows that are sorted, and the effect at those. It has `group` in place of the key.
  const Term *is_sorted, *effect;
  Axis group;
  bool is_wanted; // by a schedule, or since one thread would walk the range that the key starts
  int height;     // of a tile
} Sorter;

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
  s->rows = (AxisList){0};
  for (int i = 0; i < s->task->axes.count; i++) {
    Axis axis = s->task->axes.items[i];
    bool is_row = term_uses(s->key, axis.symbol), is_column = term_uses(s->matrix, axis.symbol);
    if ((is_row && is_column) || !poly_is_steady(axis.extent)) return false;
    if (is_row) LIST_PUSH(s->plan->arena, &s->rows, axis);
    has_columns |= is_column;
  }
  return has_columns && s->rows.count && poly_is_steady(s->groups);
}

// A subscript that is looked up, or a range that may have just one point, around a long reduction.
static bool take_key(Sorter *s, const Term *binder) {
  bool is_walk = binder->kind == TERM_REDUCE && binder->monoid == MONOID_SUM &&
                 binder->bound.count == 1 && term_has_large_reduction(binder->operands.items[0]);
  if (!is_walk && (binder->kind != TERM_BIND || !binder->bound.count)) return false;
  s->key = binder->operands.items[1];
  s->is_wanted |= is_walk;
  s->matrix = find_picked(binder, &s->groups);
  if (!s->matrix || !s->key->has_read ||
      !term_uses_only(binder->operands.items[1 + is_walk], &s->task->axes) ||
      !term_uses_only(s->key, &s->task->axes) || s->key->has_check || !term_is_safe(s->key) ||
      !find_rows(s))
    return false;
  s->is_sorted = is_within(s->key, s->groups);
  if (!is_walk) return true;
  s->is_sorted = term_binary(OP_AND, range_has_one(term_range(binder, 0)), s->is_sorted);
  return term_is_safe(s->is_sorted) && !s->is_sorted->has_check &&
         term_uses_only(s->is_sorted, &s->rows);
}

// ---- The effect at a sorted row ----

static const Term *at_group(const Sorter *s, const Term *binder) {
  return term_replace_symbol(binder->operands.items[0], binder->bound.items[0],
                             s->group.symbol->poly);
}

// A row that is gathered is sorted only if it lies inside, so its read needs no check.
static const Term *settle_gather(Sorter *s, const Term *bind) {
  const Symbol *symbol = bind->bound.items[0];
  const Term *value = bind->operands.items[1], *body = bind->operands.items[0];
  const Poly *size;
  if (!body->has_check || !term_uses_only(value, &s->rows) || value->has_check ||
      !term_is_safe(value) || !find_picked(bind, &size) ||
      !class_require_within(&s->plan->class, size, 1, INT64_MAX))
    return bind;
  s->is_sorted = term_binary(OP_AND, s->is_sorted, is_within(value, size));
  return term_bind(symbol, value,
                   term_replace_symbol(body, symbol, poly_clamp(symbol->poly, size)));
}

static const Term *assume_sorted(const Term *term, void *context) {
  Sorter *s = context;
  if (term->kind == TERM_BIND && term->bound.count)
    return term->operands.items[1] == s->key ? at_group(s, term) : settle_gather(s, term);
  if (term->kind != TERM_REDUCE || term->monoid != MONOID_SUM || term->bound.count != 1 ||
      term->operands.items[1] != s->key)
    return term;
  const Term *has_one = range_has_one(term_range(term, 0));
  if (!term_contains(s->is_sorted, has_one)) return term;
  return term_replace(at_group(s, term), has_one, term_int(term->terms, TYPE_BOOL, true));
}

// ---- Whether it pays ----

static double estimate(const Sorter *s, const Poly *value) {
  return (double)int_max(class_magnitude(&s->plan->class, value), 1);
}

// Each row reads its matrix, from the L2 cache at best. Sorted, each matrix that is picked is read
// once, after some short launches.
static bool is_worth_sorting(Sorter *s) {
  enum { LAUNCHES = 7, LOWEST = 16, HIGHEST = 128 };
  Plan *plan = s->plan;
  const Target *target = &plan->target;
  const Tensor *matrices = s->matrix->read.tensor;
  double rows = estimate(s, axes_points(plan->algebra, &s->rows)), groups = estimate(s, s->groups);
  double all = estimate(s, tensor_elements(plan->algebra, matrices)) * type_bytes(matrices->type);
  s->height =
      (int)int_clamp(int_ceil_power_of_two((int64_t)ceil(rows / groups) * 2), LOWEST, HIGHEST);
  double plain = cost_of_bytes(target, rows * all / groups) /
                 (cost_fits_cache(target, all) ? MEASURED.cache_speedup : 1);
  double sorted = cost_of_bytes(target, all * -expm1(-rows / groups)) +
                  LAUNCHES * MEASURED.dependent_launch_seconds;
  return s->is_wanted || 1.5 * sorted < plain;
}

// ---- Sorting ----

static Tensor *add_table(const Sorter *s, const char *suffix, const Poly *length) {
  const char *name = text_format(s->plan->arena, "%s_%s", s->task->name, suffix);
  Tensor *table = plan_add_tensor(s->plan, name, TYPE_I32, &length, 1);
  table->loop = s->loop;
  return table;
}

static const Term *entry(const Sorter *s, Tensor *table, const Poly *at) {
  return term_read(s->plan->terms, table, &at);
}

static const Term *number(const Sorter *s, int64_t value) {
  return term_int(s->plan->terms, TYPE_I32, value);
}

static void add_task(const Sorter *s, AxisList axes, const Term *effect, TaskList *tasks) {
  Task *task =
      plan_add_task(s->plan, effect_store(effect)->store.place->read.tensor->name, s->task->span);
  task->axes = axes;
  task->effect = effect;
  LIST_PUSH(s->plan->arena, tasks, task);
}

static void fill_table(const Sorter *s, Tensor *table, Axis axis, const Term *value,
                       TaskList *tasks) {
  AxisList axes = {0};
  LIST_PUSH(s->plan->arena, &axes, axis);
  add_task(s, axes, term_store(entry(s, table, axis.symbol->poly), value), tasks);
}

static void add_row_task(const Sorter *s, const Term *effect, TaskList *tasks) {
  const Symbol *key = term_create_symbol(s->key);
  effect = term_replace_symbol(effect, s->group.symbol, key->poly);
  add_task(s, s->rows, term_when(s->is_sorted, term_bind(key, s->key, effect)), tasks);
}

// The slots of the groups before this one. It is spelt as a scan.
static const Term *slots_before(const Sorter *s, Tensor *count) {
  Terms *terms = s->plan->terms;
  const Poly *group = s->group.symbol->poly;
  const Term *own = term_binary(OP_ADD, entry(s, count, group), number(s, s->height - 1));
  own = term_binary(OP_BIT_AND, own, number(s, -s->height));
  Range range = range_create("earlier", term_int(terms, TYPE_I64, 0),
                             term_index(terms, poly_add_int(group, 1)));
  const Term *through = term_reduce(MONOID_SUM, (RangeList){&range, 1, 0},
                                    term_replace_symbol(own, s->group.symbol, range.symbol->poly));
  return term_binary(OP_SUB, through, own);
}

// Returns the table of rows in their sorted order.
static Tensor *sort(const Sorter *s, Axis tile, TaskList *tasks) {
  const Poly *group = s->group.symbol->poly;
  Axis slot = axis_create("slot", poly_mul_int(tile.extent, s->height));
  Tensor *count = add_table(s, "count", s->groups), *cursor = add_table(s, "cursor", s->groups);
  Tensor *order = add_table(s, "order", slot.extent);
  cursor->gives_tickets = true;
  fill_table(s, count, s->group, number(s, 0), tasks);
  fill_table(s, order, slot, number(s, -1), tasks);
  add_row_task(s, term_atomic(MONOID_SUM, entry(s, count, group), number(s, 1)), tasks);
  fill_table(s, cursor, s->group, slots_before(s, count), tasks);
  const Term *row =
      term_cast(term_index(s->plan->terms, axes_number(s->plan->algebra, &s->rows)), TYPE_I32);
  const Term *ticket = term_cast(term_ticket(entry(s, cursor, group), row), TYPE_I64);
  const Symbol *position = term_create_symbol(ticket);
  add_row_task(s, term_bind(position, ticket, term_store(entry(s, order, position->poly), row)),
               tasks);
  return order;
}

// ---- Tiling ----

// The statement's rows and group, as a tile and a place in it look them up.
typedef struct {
  Range row, key; // each symbol's value is its `start`
  Table done;
} Lookups;

// Each largest part of a product that has the rows alone, or lacks them, makes its own lookups. It
// is then an operand that can be read for any point of a tile.
static const Term *look_up_within(Lookups *l, const Term *term) {
  bool has_row = term_uses(term, l->row.symbol), has_key = term_uses(term, l->key.symbol);
  if (!has_row && !has_key) return term;
  if (has_row != has_key || !term->operands.count) {
    term = has_key ? term_bind(l->key.symbol, l->key.start, term) : term;
    return has_row ? term_bind(l->row.symbol, l->row.start, term) : term;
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
  if (!term_is_large_reduction(term)) return term;
  const Term *body = look_up_within(lookups, term->operands.items[0]);
  return term_named(term_reduce(term->monoid, term_ranges(term), body), term->name);
}

static Range create_lookup(const Term *value) {
  value = term_cast(value, TYPE_I64);
  return (Range){term_create_symbol(value), value, NULL};
}

// A term of the rows, at the one that a lookup gives.
static const Term *at_row(const Sorter *s, const Term *term, Range row) {
  Table parts = {.arena = s->plan->arena};
  Axis merged = axes_merge(&s->rows, &parts);
  return term_replace_symbol(term_substitute(term, &parts), merged.symbol,
                             poly_clamp(row.symbol->poly, merged.extent));
}

static Task tile_rows(const Sorter *s, Axis tile, Tensor *order) {
  Plan *plan = s->plan;
  const char *name = axes_merge(&s->rows, &(Table){.arena = plan->arena}).symbol->name;
  Axis place = axis_create(name, poly_int(plan->algebra, s->height));
  const Poly *top = poly_mul_int(tile.symbol->poly, s->height);
  Range first = create_lookup(entry(s, order, top));
  Lookups l = {create_lookup(entry(s, order, poly_add(top, place.symbol->poly))),
               create_lookup(term_bind(first.symbol, first.start, at_row(s, s->key, first))),
               {.arena = plan->arena}};
  const Term *effect = term_replace_symbol(at_row(s, s->effect, l.row), s->group.symbol,
                                           poly_clamp(l.key.symbol->poly, s->groups));
  effect = term_rewrite(effect, look_up_in_sum, &l);
  if (term_uses(effect, l.key.symbol)) effect = term_bind(l.key.symbol, l.key.start, effect);
  const Term *is_row = term_less(plan->terms, poly_int(plan->algebra, -1), l.row.symbol->poly);
  effect = term_bind(l.row.symbol, l.row.start, term_when(is_row, effect));

  Task task = *s->task;
  task.effect =
      term_when(term_binary(OP_LESS, term_int(plan->terms, TYPE_I64, -1), first.start), effect);
  task.axes = (AxisList){0};
  LIST_PUSH(plan->arena, &task.axes, tile);
  LIST_PUSH(plan->arena, &task.axes, place);
  for (int i = 0; i < s->task->axes.count; i++)
    if (!axes_find(&s->rows, s->task->axes.items[i].symbol))
      LIST_PUSH(plan->arena, &task.axes, s->task->axes.items[i]);
  return task;
}

// ---- The rows that are left ----

static const Term *assume_outside(const Term *term, void *sorter) {
  const Sorter *s = sorter;
  if (term->kind != TERM_BIND || !term->bound.count || term->operands.items[1] != s->key)
    return term;
  const Term *is_inside = term_is_within(term->terms, term->bound.items[0]->poly, s->groups);
  const Term *body =
      term_replace(term->operands.items[0], is_inside, term_int(term->terms, TYPE_BOOL, false));
  return body->kind == TERM_CONSTANT ? body : term;
}

// With `W[Key[t], n, k] ?? 0`, a row that picks no matrix has no terms to walk.
static const Term *skip_empty_sum(const Term *term, void *sorter) {
  const Sorter *s = sorter;
  if (!term_is_large_reduction(term) || term->monoid != MONOID_SUM || term->has_check ||
      !term_is_zero_product(term_rewrite(term->operands.items[0], assume_outside, sorter)))
    return term;
  return term_select(is_within(s->key, s->groups), term, term_identity(MONOID_SUM, term));
}

// A few threads walk each such row's last index, so that the launch is short if there is none.
static void add_rest(Sorter *s, TaskList *tasks) {
  enum { THREADS = 64 };
  Plan *plan = s->plan;
  Terms *terms = plan->terms;
  const char *name = plan_unique_name(plan, text_format(plan->arena, "%s_rest", s->task->name));
  Task *rest = plan_add_task(plan, name, s->task->span);
  Axis last = s->task->axes.items[0];
  for (int i = 1; i < s->task->axes.count; i++)
    if (term_uses(s->matrix, s->task->axes.items[i].symbol)) last = s->task->axes.items[i];
  for (int i = 0; i < s->task->axes.count; i++)
    if (s->task->axes.items[i].symbol != last.symbol)
      LIST_PUSH(plan->arena, &rest->axes, s->task->axes.items[i]);
  Axis lane = axis_create(last.symbol->name, poly_int(plan->algebra, THREADS));
  LIST_PUSH(plan->arena, &rest->axes, lane);
  const Term *zero = term_int(terms, TYPE_I64, 0);
  const Poly *turns = poly_ceil_div_int(poly_sub(last.extent, lane.symbol->poly), THREADS);
  Range walk =
      range_create("turn", zero, term_select(s->is_sorted, zero, term_index(terms, turns)));
  const Poly *column = poly_add(poly_mul_int(walk.symbol->poly, THREADS), lane.symbol->poly);
  const Term *effect = term_rewrite(s->task->effect, skip_empty_sum, s);
  rest->is_fallback = true;
  rest->effect =
      term_each((RangeList){&walk, 1, 0}, term_replace_symbol(effect, last.symbol, column));
  LIST_PUSH(plan->arena, tasks, rest);
}

// ---- The whole ----

static bool try_sorting(Sorter *s, TaskList *tasks) {
  enum { MOST_SLOTS = 1 << 30 };
  Plan *plan = s->plan;
  SizeClass *class = &plan->class;
  if (!is_worth_sorting(s)) return false;
  const Poly *rows = axes_points(plan->algebra, &s->rows);
  for (int i = 0; i < s->rows.count; i++)
    if (!class_require_within(class, s->rows.items[i].extent, 1, MOST_SLOTS)) return false;
  if (!class_require_within(class, rows, 1, MOST_SLOTS) ||
      !class_require_within(class, s->groups, 1, MOST_SLOTS / s->height / 2))
    return false;
  s->group = axis_create("group", s->groups);
  s->effect = term_rewrite(s->task->effect, assume_sorted, s);
  s->effect = term_replace(s->effect, s->key, term_index(plan->terms, s->group.symbol->poly));
  Axis tile = axis_create("tile", poly_add(poly_div_int(rows, s->height), s->groups));
  TaskList added = {0};
  Task tiled = tile_rows(s, tile, sort(s, tile, &added));
  if (!contract_wants(plan, &tiled)) return false;
  for (int i = 0; i < added.count; i++) LIST_PUSH(plan->arena, tasks, added.items[i]);
  add_rest(s, tasks);
  *s->task = tiled;
  plan_note_rewrite(plan, LIBERTY_REWORKING,
                    "The rows of %s are sorted into tiles of %d that share a matrix of %s.",
                    tiled.name, s->height, s->matrix->read.tensor->name);
  return true;
}

static bool asks_for_tiles(const Pin *pin) {
  return pin && (knobs_has(&pin->knobs, KNOB_UNIT) ||
                 knobs_get(&pin->knobs, KNOB_SKELETON, NULL, -1) == SKELETON_CONTRACT);
}

static void sort_task(Insertion *at, Task *task) {
  Plan *plan = at->plan;
  if (!term_has_large_reduction(task->effect)) return;
  TermList parts = term_subterms(task->effect);
  Sorter best = {0};
  for (int i = 0; i < parts.count; i++) {
    Sorter s = {plan, task, at->loop, .is_wanted = asks_for_tiles(pins_find(at->context, task))};
    if (take_key(&s, parts.items[i]) &&
        (!best.matrix || s.matrix->read.tensor->rank > best.matrix->read.tensor->rank))
      best = s;
  }
  if (!best.matrix || contract_wants(plan, task)) return;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  if (!try_sorting(&best, &at->before)) plan_roll_back(plan, checkpoint);
}

void sort_rows(Plan *plan, const Pins *pins, TaskList *tasks) {
  if (plan_may(plan, LIBERTY_REWORKING)) plan_insert_tasks(plan, tasks, sort_task, pins);
}
