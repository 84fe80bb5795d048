// Describes a group's sorts apart from any method: how long their rows are, and who reads them.
#include <assert.h>

#include "base/integer.h"
#include "plan/skeleton/sort/sort.h"

static const Poly *not_negative(Plan *plan, const Poly *poly) {
  if (poly_proves_not_negative(poly, &plan->class.facts)) return poly;
  return poly_max(poly, poly_int(plan->algebra, 0));
}

// With no axes, it has one point and no symbol.
static Axis merge(Plan *plan, const AxisList *axes, Table *replacements) {
  if (!axes->count) return (Axis){NULL, poly_int(plan->algebra, 1)};
  Axis merged = axes_merge(axes, replacements);
  merged.extent = not_negative(plan, merged.extent);
  return merged;
}

// ---- Readers ----

static const Term *only_rank(const SortReader *reader) {
  for (int i = 0; i < reader->sorts.count; i++) {
    const Term *rank = sort_rank(reader->sorts.items[i]),
               *first = sort_rank(reader->sorts.items[0]);
    if (rank != first) return NULL;
  }
  return term_highest_rank(reader->effects.items[0], &reader->sorts);
}

// Inverts a rank of `k + c` or `c - k`, which every point reads.
static const Poly *find_point_of_place(const SortReader *reader, const Symbol *place) {
  const Symbol *point = reader->point.symbol;
  if (!point || reader->walk.symbol || !reader->rank) return NULL;
  const Term *rank = reader->rank;
  const Poly *slope = rank->kind == TERM_INDEX ? poly_coefficient(rank->index, point) : NULL;
  if (!slope || !(poly_equals_int(slope, 1) || poly_equals_int(slope, -1))) return NULL;
  const Poly *first = poly_replace(rank->index, point, poly_int(slope->algebra, 0));
  return poly_mul(poly_sub(place->poly, first), slope);
}

static SortReader create_reader(Plan *plan, const Task *task, const AxisList *rows,
                                const Table *merged_rows) {
  AxisList others = {0};
  Table replacements = {.arena = plan->arena};
  for (int i = 0; i < task->axes.count; i++) {
    Axis axis = task->axes.items[i];
    const Poly *merged = table_get_pointer(merged_rows, axis.symbol);
    if (merged) table_put_pointer(&replacements, axis.symbol, merged);
    if (!axes_find(rows, axis.symbol)) LIST_PUSH(plan->arena, &others, axis);
  }
  SortReader reader = {.point = merge(plan, &others, &replacements)};
  const Term *effect =
      replacements.count ? term_substitute(task->effect, &replacements) : task->effect;
  if (effect->kind == TERM_EACH && effect->bound.count == 1) {
    reader.walk = term_range(effect, 0);
    effect = effect->operands.items[0];
  }
  LIST_PUSH(plan->arena, &reader.effects, effect);
  reader.sorts = term_outer_sorts(effect);
  if (!term_find(effect, TERM_EACH).count) reader.rank = only_rank(&reader);
  return reader;
}

static const Term *at_point_of(const SortReader *reader, const SortReader *other,
                               const Term *term) {
  return reader->point.symbol
             ? term_replace_symbol(term, other->point.symbol, reader->point.symbol->poly)
             : term;
}

static bool reads_alike(const SortReader *reader, const SortReader *other) {
  return reader->rank && other->rank && !reader->walk.symbol && !other->walk.symbol &&
         !reader->point.symbol == !other->point.symbol &&
         reader->point.extent == other->point.extent &&
         at_point_of(reader, other, other->rank) == reader->rank;
}

static void add_reader(Plan *plan, SortRows *rows, SortReader next) {
  for (int i = 0; i < next.sorts.count; i++) {
    bool finds_index = monoid_finds_index(next.sorts.items[i]->monoid);
    rows->gives_positions |= finds_index;
    rows->gives_keys |= !finds_index;
  }
  for (int i = 0; i < rows->readers.count; i++) {
    SortReader *reader = &rows->readers.items[i];
    if (!reads_alike(reader, &next)) continue;
    LIST_PUSH(plan->arena, &reader->effects, at_point_of(reader, &next, next.effects.items[0]));
    return;
  }
  LIST_PUSH(plan->arena, &rows->readers, next);
}

// A store that fails its check ends the run, so it does no harm to sort for one.
static bool always_reads(const SortReader *reader) {
  const Term *effect = reader->effects.items[0];
  for (;; effect = effect->operands.items[effect->kind == TERM_CHECK]) {
    TermList certain = term_certain_subterms(effect);
    for (int i = 0; i < reader->sorts.count; i++)
      if (LIST_HAS(&certain, reader->sorts.items[i])) return true;
    if (effect->kind != TERM_BIND && effect->kind != TERM_CHECK) return false;
  }
}

// Every thread evaluates it, so it first tries the range's start, where it usually holds.
static const Term *holds_somewhere(const Term *condition, Range range) {
  const Term *has_points = term_binary(OP_LESS, range.start, range.end);
  if (!term_uses(condition, range.symbol)) return term_binary(OP_AND, has_points, condition);
  const Term *anywhere = term_reduce(MONOID_MAX, (RangeList){&range, 1, 0}, condition);
  if (range.start->kind != TERM_INDEX) return anywhere;
  const Term *at_start = term_replace_symbol(condition, range.symbol, range.start->index);
  return term_binary(OP_AND, has_points, term_binary(OP_OR, at_start, anywhere));
}

// Whether some point of the reader reads a rank of the row.
static const Term *reads_row(const SortReader *reader) {
  Terms *terms = reader->effects.items[0]->terms;
  const Term *zero = term_int(terms, TYPE_I64, 0), *reads = term_int(terms, TYPE_BOOL, true);
  if (!always_reads(reader))
    reads = term_binary(OP_LESS_EQUAL, zero,
                        term_highest_rank(reader->effects.items[0], &reader->sorts));
  if (reader->walk.symbol) reads = holds_somewhere(reads, reader->walk);
  Range points = {reader->point.symbol, zero, term_index(terms, reader->point.extent)};
  return points.symbol ? holds_somewhere(reads, points) : reads;
}

const Poly *sort_points(const SortRows *rows) {
  const Poly *points = poly_int(rows->rows->algebra, 0);
  for (int i = 0; i < rows->readers.count; i++)
    points = poly_add(points, rows->readers.items[i].point.extent);
  return points;
}

int sort_most_ranks(const SortRows *rows) {
  int most = 0;
  for (int i = 0; i < rows->readers.count; i++)
    most = (int)int_max(most, reader_ranks(&rows->readers.items[i]));
  return most;
}

// ---- Lengths ----

enum { LONGEST_WINDOW = 1 << 16 };

// A read that every key makes, and its dimension that moves by one from each key to the next.
typedef struct {
  const Term *read;
  const Poly *dimension;
} Stride;

static bool follows(const Term *value, const Symbol *index) {
  if (value->kind == TERM_INDEX) {
    const Poly *slope = poly_coefficient(value->index, index);
    return slope && poly_equals_int(slope, 1);
  }
  const Term *const *operands = value->operands.items;
  return term_applies(value, OP_ADD) && !term_uses(operands[0], index) &&
         follows(operands[1], index);
}

static Stride find_stride(const Term *term, const Symbol *index, int depth) {
  for (int d = 0; term->kind == TERM_READ && d < term->read.tensor->rank; d++)
    if (follows(term_index(term->terms, term->read.subscripts[d]), index))
      return (Stride){term, term->read.tensor->dims[d]};
  if (!depth || !term_uses(term, index)) return (Stride){0};
  if (term->kind == TERM_BIND && term->bound.count && follows(term->operands.items[1], index))
    return find_stride(term->operands.items[0], term->bound.items[0], depth - 1);
  Stride stride = {0};
  for (int i = 0; i < term->operands.count && !stride.read; i++)
    if (term->kind == TERM_CHECK || !term_operand_is_lazy(term, i))
      stride = find_stride(term->operands.items[i], index, depth - 1);
  return stride;
}

// A row that is longer than the dimension along which it is read has a fault in it. So it can be
// cut short, if the first key that is cut off is still checked.
static void bound_by_dimension(Plan *plan, SortRows *rows, const AxisList *axes, Stride stride) {
  rows->longest = not_negative(plan, stride.dimension);
  const Term *end = term_index(plan->terms, rows->longest);
  const Term *beyond = term_select(term_binary(OP_LESS, end, rows->length),
                                   term_replace_symbol(rows->key, rows->column, rows->longest),
                                   term_int(plan->terms, rows->key->type, 0));
  rows->length = term_bind(NULL, beyond, term_binary(OP_MIN, rows->length, end));
  rows->is_packed = axes->count && !term_uses(stride.read, rows->row.symbol);
}

// A window that is clipped at the array's ends is no longer for that. Returns null if it is none.
static const Poly *window_bound(Plan *plan, const Poly *length) {
  if (poly_is_host(length) ||
      !poly_proves_at_most(length, poly_int(plan->algebra, LONGEST_WINDOW), NULL))
    return NULL;
  int64_t low = 0, high = LONGEST_WINDOW;
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (poly_proves_at_most(length, poly_int(plan->algebra, middle), NULL))
      high = middle;
    else
      low = middle + 1;
  }
  return poly_int(plan->algebra, high);
}

static void bound_length(Plan *plan, SortRows *rows, const AxisList *axes) {
  enum { DEEPEST_READ = 12 };
  if (rows->length->kind == TERM_INDEX) {
    const Poly *longest = window_bound(plan, rows->length->index);
    if (!longest) longest = poly_host_bounds(rows->length->index).high;
    if (longest) longest = poly_steady_bounds(longest).high;
    if (longest) rows->longest = not_negative(plan, longest);
    if (longest) return;
  }
  int64_t most = term_tight_interval(rows->length).high;
  Stride stride = find_stride(rows->key, rows->column, DEEPEST_READ);
  if (most <= LONGEST_WINDOW)
    rows->longest = poly_int(plan->algebra, int_max(most, 0));
  else if (stride.read && poly_is_steady(stride.dimension))
    bound_by_dimension(plan, rows, axes, stride);
}

// A key that may fault, or run past its array, is computed only for rows that the program sorts.
static void skip_unread_rows(Plan *plan, SortRows *rows, const Term *sort) {
  const Term *zero = term_int(plan->terms, TYPE_I64, 0), *is_read = NULL;
  if (term_is_safe(sort_at_rank(sort, zero))) return;
  for (int i = 0; i < rows->readers.count; i++) {
    const Term *reads = reads_row(&rows->readers.items[i]);
    is_read = !is_read || is_read == reads ? reads : term_binary(OP_OR, is_read, reads);
  }
  const Poly *points = sort_points(rows);
  const Term *has_points = term_less(plan->terms, zero->index, rows->readers.items[0].point.extent);
  if (is_read == has_points) {
    rows->rows = poly_mul(rows->rows, poly_min(points, poly_int(plan->algebra, 1)));
    return;
  }
  // No point reads an empty row, and it would take all of them to find that out.
  if (term_has_large_reduction(is_read) && term_is_safe(sort_length(sort)))
    is_read = term_binary(OP_AND, term_binary(OP_LESS, zero, sort_length(sort)), is_read);
  rows->length = term_select(is_read, rows->length, zero);
}

static bool is_crosswise(const Term *sort, const AxisList *axes) {
  bool crosses = false;
  TermList reads = term_find(sort_key(sort), TERM_READ);
  for (int i = 0; axes->count && i < reads.count; i++) {
    if (access_is_contiguous(reads.items[i], sort->bound.items[0])) return false;
    crosses |= term_uses(reads.items[i], sort->bound.items[0]) &&
               access_is_contiguous(reads.items[i], axes->items[axes->count - 1].symbol);
  }
  return crosses;
}

SortRows sort_rows_create(Plan *plan, const TaskList *tasks, const AxisList *axes) {
  Table merged = {.arena = plan->arena};
  Axis row = merge(plan, axes, &merged);
  SortRows rows = {row, row.extent, .most_rows = poly_steady_bounds(row.extent).high};
  for (int i = 0; i < tasks->count; i++)
    add_reader(plan, &rows, create_reader(plan, tasks->items[i], axes, &merged));
  assert(rows.readers.count);
  const Term *sort = rows.readers.items[0].sorts.items[0];
  rows.column = sort->bound.items[0];
  rows.place = symbol_create(plan->algebra, *rows.column);
  rows.key = sort_key(sort);
  rows.length = sort_length(sort);
  rows.format = key_format(rows.key);
  rows.is_crosswise = is_crosswise(term_outer_sorts(tasks->items[0]->effect).items[0], axes);
  for (int i = 0; i < rows.readers.count; i++)
    rows.readers.items[i].point_of_place = find_point_of_place(&rows.readers.items[i], rows.place);
  const Term *place = task_store(tasks->items[0])->store.place;
  rows.is_stored_crosswise = axes->count && tasks->items[0]->axes.count > axes->count &&
                             access_is_contiguous(place, axes->items[axes->count - 1].symbol);
  bound_length(plan, &rows, axes);
  skip_unread_rows(plan, &rows, sort);
  bool is_short = rows.longest && class_require_within(&plan->class, rows.longest, 0, SHORT_LOOP);
  rows.count_type = is_short ? TYPE_I32 : TYPE_I64;
  return rows;
}
