// Which rows each tile has. Every group starts a new tile, so with tiles of 128 there are at most
// T / 128 + G. Any keys are sorted by counting:
//
//   Y_count[Key[t]] += 1
//   Y_cursor[g]      = the counts before that of g, each rounded up to whole tiles
//   Y_order[Y_cursor[Key[t]]++] = t, and -1 elsewhere
//
// Keys that come from ranges need no sort, and a tile's rows are then neighbours:
//
//   Y_through[g] = the lengths up to that of g, each rounded up to whole tiles
//   Y_key[tile]  = the first g whose Y_through lies past the tile's start
#include "plan/analysis/intervals.h"
#include "plan/rewrite/row_tiles.h"

static int height_of(const KeyedRows *k) { return (int)poly_interval(k->place.extent).high; }

static const Poly *top_of(const KeyedRows *k) {
  return poly_mul(k->tile.symbol->poly, k->place.extent);
}

const Term *term_at_row(const KeyedRows *k, const Term *term, const Poly *row) {
  Table parts = {.arena = term_arena(term)};
  Axis merged = axes_merge(&k->rows, &parts);
  return term_replace_symbol(term_substitute(term, &parts), merged.symbol, row);
}

// ---- Tables ----

static Tensor *add_table(const KeyedRows *k, const char *suffix, const Poly *length) {
  Plan *plan = k->at->plan;
  const char *name = text_format(plan->arena, "%s_%s", k->task->name, suffix);
  Tensor *table = plan_add_tensor(plan, name, TYPE_I32, &length, 1);
  table->loop = k->at->loop;
  return table;
}

static const Term *entry(const KeyedRows *k, Tensor *table, const Poly *at) {
  return term_read(k->at->plan->terms, table, &at);
}

static const Term *number(const KeyedRows *k, int64_t value) {
  return term_int(k->at->plan->terms, TYPE_I32, value);
}

static void add_task(const KeyedRows *k, AxisList axes, const Term *effect) {
  const char *name = effect_store(effect)->store.place->read.tensor->name;
  insert_task(k->at, name, k->task->span, axes, effect);
}

static Tensor *fill_table(const KeyedRows *k, const char *suffix, Axis axis, const Term *value) {
  Tensor *table = add_table(k, suffix, axis.extent);
  AxisList axes = {0};
  LIST_PUSH(k->at->plan->arena, &axes, axis);
  add_task(k, axes, term_store(entry(k, table, axis.symbol->poly), value));
  return table;
}

static Range create_lookup(const Term *value) {
  value = term_cast(value, TYPE_I64);
  return (Range){term_create_symbol(value), value, NULL};
}

static const Term *in_whole_tiles(const KeyedRows *k, const Term *count) {
  const Term *raised =
      term_binary(OP_ADD, count, term_int(count->terms, count->type, height_of(k) - 1));
  return term_binary(OP_BIT_AND, raised, term_int(count->terms, count->type, -height_of(k)));
}

// The sum of a term over the groups before `end`.
static const Term *sum_groups(const KeyedRows *k, const Poly *end, const Term *term) {
  Range range =
      range_create("earlier", term_int(term->terms, TYPE_I64, 0), term_index(term->terms, end));
  return term_reduce(MONOID_SUM, (RangeList){&range, 1, 0},
                     term_replace_symbol(term, k->group.symbol, range.symbol->poly));
}

static const Term *sum_through(const KeyedRows *k, const Term *term) {
  return sum_groups(k, poly_add_int(k->group.symbol->poly, 1), term);
}

// ---- Sorting ----

static void add_row_task(const KeyedRows *k, const Term *effect) {
  const Symbol *key = term_create_symbol(k->key);
  effect = term_replace_symbol(effect, k->group.symbol, key->poly);
  add_task(k, k->rows, term_when(k->is_sorted, term_bind(key, k->key, effect)));
}

static Tensor *sort(const KeyedRows *k) {
  Plan *plan = k->at->plan;
  const Poly *group = k->group.symbol->poly;
  const Term *count = entry(k, fill_table(k, "count", k->group, number(k, 0)), group);
  Axis slot = axis_create("slot", poly_mul(k->tile.extent, k->place.extent));
  Tensor *order = fill_table(k, "order", slot, number(k, -1));
  add_row_task(k, term_atomic(MONOID_SUM, count, number(k, 1)));
  const Term *slots = in_whole_tiles(k, count);
  Tensor *cursor =
      fill_table(k, "cursor", k->group, term_binary(OP_SUB, sum_through(k, slots), slots));
  cursor->gives_tickets = true;
  const Term *row =
      term_cast(term_index(plan->terms, axes_number(plan->algebra, &k->rows)), TYPE_I32);
  Range position = create_lookup(term_ticket(entry(k, cursor, group), row));
  add_row_task(k, term_bind(position.symbol, position.start,
                            term_store(entry(k, order, position.symbol->poly), row)));
  return order;
}

// A tile has the key of its first row.
static RowTiles tiles_by_sorting(const KeyedRows *k) {
  Plan *plan = k->at->plan;
  const Poly *rows = axes_points(plan->algebra, &k->rows);
  Tensor *order = sort(k);
  Range first = create_lookup(entry(k, order, top_of(k)));
  Range row = create_lookup(entry(k, order, poly_add(top_of(k), k->place.symbol->poly)));
  const Term *key = term_at_row(k, k->key, poly_clamp(first.symbol->poly, rows));
  return (RowTiles){row,
                    create_lookup(term_bind(first.symbol, first.start, key)),
                    poly_clamp(row.symbol->poly, rows),
                    term_int(plan->terms, TYPE_BOOL, true),
                    term_less(plan->terms, poly_int(plan->algebra, -1), row.symbol->poly),
                    term_binary(OP_LESS, term_int(plan->terms, TYPE_I64, -1), first.start)};
}

// ---- Ranges ----

// The task that stores the key, if nothing that it reads has changed since.
static const Task *find_definition(const KeyedRows *k) {
  const Term *read = k->key->kind == TERM_CAST ? k->key->operands.items[0] : k->key;
  if (read->kind != TERM_READ || k->rows.count != 1 ||
      read->read.subscripts[0] != k->rows.items[0].symbol->poly || !read->read.tensor->is_table)
    return NULL;
  const TaskList *before = &k->at->before;
  int found = before->count - 1;
  while (found >= 0 && before->items[found]->effect &&
         task_target(before->items[found]) != read->read.tensor)
    found--;
  if (found < 0 || !before->items[found]->effect) return NULL;
  for (int i = found + 1; i < before->count; i++)
    if (term_reads(before->items[found]->effect, task_target(before->items[i]))) return NULL;
  return before->items[found];
}

// The rows of `group`, if find_owners() made the key from such ranges. They are cut to the array.
static bool find_ranges(const KeyedRows *k, Range *range) {
  const Task *definition = find_definition(k);
  const Term *least = definition ? task_store(definition)->operands.items[0] : NULL;
  if (!least || least->kind != TERM_REDUCE ||
      range_extent(term_range(least, 0)) != k->group.extent ||
      definition->axes.items[0].extent != k->rows.items[0].extent ||
      !term_applies(least->operands.items[0], OP_SELECT))
    return false;
  const Term *mask = term_replace_symbol(least->operands.items[0]->operands.items[0],
                                         least->bound.items[0], k->group.symbol->poly);
  if (!mask_as_range(mask, definition->axes.items[0].symbol, range) || !range->start || !range->end)
    return false;
  *range = range_cut(*range, k->rows.items[0].extent);
  return true;
}

// Ranges that overlap may need more tiles than there are. No row is in a tile then.
static RowTiles tiles_of_ranges(KeyedRows *k, Range range) {
  Plan *plan = k->at->plan;
  Terms *terms = plan->terms;
  const Poly *groups = k->group.extent, *all = poly_mul(k->tile.extent, k->place.extent);
  const Term *length = term_binary(OP_MAX, term_binary(OP_SUB, range.end, range.start),
                                   term_int(terms, TYPE_I64, 0));
  const Term *slots = in_whole_tiles(k, length);
  const Term *capped =
      term_binary(OP_MIN, sum_through(k, slots), term_index(terms, poly_add_int(all, 1)));
  Tensor *table = fill_table(k, "through", k->group, term_cast(capped, TYPE_I32));
  const Term *through = term_cast(entry(k, table, k->group.symbol->poly), TYPE_I64);
  const Term *top = term_index(terms, top_of(k));
  const Term *is_before = term_cast(term_binary(OP_LESS_EQUAL, through, top), TYPE_I32);
  Range key = create_lookup(entry(
      k, fill_table(k, "key", k->tile, sum_groups(k, groups, is_before)), k->tile.symbol->poly));

  const Term *first = term_binary(OP_ADD, range.start,
                                  term_binary(OP_SUB, top, term_binary(OP_SUB, through, slots)));
  first = term_replace_symbol(first, k->group.symbol, poly_clamp(key.symbol->poly, groups));
  first = term_cast(term_bind(key.symbol, key.start, first), TYPE_I32);
  Range start = create_lookup(entry(k, fill_table(k, "top", k->tile, first), k->tile.symbol->poly));

  const Term *total = term_cast(entry(k, table, poly_add_int(groups, -1)), TYPE_I64);
  k->is_sorted =
      term_binary(OP_AND, k->is_sorted, term_binary(OP_LESS_EQUAL, total, term_index(terms, all)));
  const Poly *row = poly_add(start.symbol->poly, k->place.symbol->poly);
  const Term *is_own = term_binary(OP_AND, k->is_sorted, term_binary(OP_EQUAL, k->key, key.start));
  const Term *is_inside = term_is_within(terms, row, k->rows.items[0].extent);
  return (RowTiles){start,
                    key,
                    row,
                    is_inside,
                    term_binary(OP_AND, is_inside, term_at_row(k, is_own, row)),
                    term_binary(OP_LESS, key.start, term_index(terms, groups))};
}

RowTiles tabulate_rows(KeyedRows *k) {
  Range range;
  return find_ranges(k, &range) ? tiles_of_ranges(k, range) : tiles_by_sorting(k);
}
