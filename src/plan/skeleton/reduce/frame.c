// Matches a task's indices with a frame's. Any pairing of equal extents covers the same points, so
// a poor one is never wrong: it only fails to make accesses equal, and fusion then stops.
#include "plan/skeleton/reduce/frame.h"

#include <assert.h>

#include "base/integer.h"

// A sum of sums is one sum over the ranges of both.
static RangeList all_ranges(const Term *reduction, const Term **body) {
  RangeList ranges = {0};
  const Term *term = reduction;
  do {
    for (int i = 0; i < term->bound.count; i++)
      LIST_PUSH(term_arena(term), &ranges, term_range(term, i));
    term = term->operands.items[0];
  } while (term->kind == TERM_REDUCE && term->monoid == reduction->monoid &&
           !monoid_finds_index(term->monoid));
  *body = term;
  return ranges;
}

static int count_columns(const RangeList *ranges) {
  int count = 0;
  while (count < ranges->count && range_extent(ranges->items[count])) count++;
  return count ? count : 1;
}

Frame frame_create(SizeClass *class, const Task *task, const Term *reduction) {
  const Term *body;
  Frame frame = {term_arena(reduction), class, task->axes, all_ranges(reduction, &body), {0}};
  frame.columns.count = count_columns(&frame.columns);
  frame.accesses = term_find(body, TERM_READ);
  LIST_PUSH(frame.arena, &frame.accesses, task_store(task)->store.place);
  return frame;
}

bool frame_can_transpose(const Frame *frame) {
  return frame->rows.count && range_extent(frame->columns.items[0]);
}

Frame frame_transposed(const Frame *frame) {
  Frame transposed = {frame->arena, frame->class, .accesses = frame->accesses};
  LIST_DETACH(&transposed.accesses);
  Terms *terms = frame->columns.items[0].end->terms;
  for (int i = 0; i < frame->columns.count; i++) {
    Range column = frame->columns.items[i];
    LIST_PUSH(frame->arena, &transposed.rows, (Axis){column.symbol, range_extent(column)});
  }
  for (int i = 0; i < frame->rows.count; i++) {
    Axis row = frame->rows.items[i];
    LIST_PUSH(frame->arena, &transposed.columns,
              (Range){row.symbol, term_int(terms, TYPE_I64, 0), term_index(terms, row.extent)});
  }
  return transposed;
}

static bool uses_columns(const Frame *frame, const Term *term) {
  for (int i = 0; i < frame->columns.count; i++)
    if (term_uses(term, frame->columns.items[i].symbol)) return true;
  return false;
}

// ---- Pairing ----

typedef struct {
  const Frame *frame;
  AxisList free; // the frame's indices that nothing is paired with yet
  Table *replacements;
} Pairing;

static void add_columns(Pairing *pairing) {
  const RangeList *columns = &pairing->frame->columns;
  for (int i = 0; i < columns->count; i++) {
    Axis axis = {columns->items[i].symbol, range_extent(columns->items[i])};
    if (axis.extent) LIST_PUSH(pairing->frame->arena, &pairing->free, axis);
  }
}

static void pair(Pairing *pairing, const Symbol *symbol, const Poly *poly) {
  table_put_pointer(pairing->replacements, symbol, poly);
  int kept = 0;
  for (int i = 0; i < pairing->free.count; i++)
    if (!poly_uses(poly, pairing->free.items[i].symbol))
      pairing->free.items[kept++] = pairing->free.items[i];
  pairing->free.count = kept;
}

// C // 128 groups of 128 make C, in the class of calls where that divides.
static bool groups_make(SizeClass *class, const Poly *groups, const Poly *size, const Poly *whole) {
  int64_t known;
  if (poly_mul(groups, size) == whole) return true;
  return poly_is_int(size, &known) && known > 0 && int_is_power_of_two(known) &&
         groups == poly_div(whole, size) && class_require_multiple(class, whole, known);
}

// Whether a subscript takes each value in 0..extent once: as a free index does, or `g * C + c`.
static bool counts_through(const Pairing *pairing, const Poly *subscript, const Poly *extent) {
  for (int i = 0; i < pairing->free.count; i++) {
    const Axis *low = &pairing->free.items[i];
    if (subscript == low->symbol->poly) return low->extent == extent;
    if (!poly_proves_not_negative(low->extent, NULL)) continue;
    for (int j = 0; j < pairing->free.count; j++) {
      const Axis *high = &pairing->free.items[j];
      if (j != i &&
          poly_add(poly_mul(high->symbol->poly, low->extent), low->symbol->poly) == subscript &&
          groups_make(pairing->frame->class, high->extent, low->extent, extent))
        return true;
    }
  }
  return false;
}

// The subscript that the frame uses where `access` has the axis alone, or null.
static const Poly *find_partner(const Pairing *pairing, const Term *access, Axis axis) {
  const TermList *known = &pairing->frame->accesses;
  for (int d = 0; d < access->read.tensor->rank; d++) {
    if (access->read.subscripts[d] != axis.symbol->poly) continue;
    for (int i = 0; i < known->count; i++)
      if (known->items[i]->read.tensor == access->read.tensor &&
          counts_through(pairing, known->items[i]->read.subscripts[d], axis.extent))
        return known->items[i]->read.subscripts[d];
  }
  return NULL;
}

static bool pair_by_extent(Pairing *pairing, Axis axis) {
  for (int i = 0; i < pairing->free.count; i++) {
    if (pairing->free.items[i].extent != axis.extent) continue;
    pair(pairing, axis.symbol, pairing->free.items[i].symbol->poly);
    return true;
  }
  return false;
}

static bool pair_axes(Pairing *pairing, const AxisList *axes, const TermList *accesses) {
  for (int i = 0; i < axes->count; i++) {
    const Poly *partner = NULL;
    for (int j = 0; j < accesses->count && !partner; j++)
      partner = find_partner(pairing, accesses->items[j], axes->items[i]);
    if (partner) pair(pairing, axes->items[i].symbol, partner);
  }
  for (int i = 0; i < axes->count; i++)
    if (!table_get_pointer(pairing->replacements, axes->items[i].symbol) &&
        !pair_by_extent(pairing, axes->items[i]))
      return false;
  return true;
}

// ---- Fitting ----

static Fit fit_of(const Frame *frame, const AxisList *free) {
  for (int i = 0; i < frame->rows.count; i++)
    if (axes_find(free, frame->rows.items[i].symbol)) return FIT_NONE;
  if (!range_extent(frame->columns.items[0]) || free->count == frame->columns.count)
    return FIT_ROWS;
  return free->count ? FIT_NONE : FIT_POINTS;
}

static Task *rename_task(const Frame *frame, const Task *task, const Table *replacements, Fit fit) {
  Task *renamed = task_rename(task, replacements);
  renamed->axes = (AxisList){0};
  for (int i = 0; i < frame->rows.count; i++)
    LIST_PUSH(frame->arena, &renamed->axes, frame->rows.items[i]);
  for (int i = 0; fit == FIT_POINTS && i < frame->columns.count; i++) {
    Range column = frame->columns.items[i];
    LIST_PUSH(frame->arena, &renamed->axes, (Axis){column.symbol, range_extent(column)});
  }
  return renamed;
}

Fit frame_fit_task(Frame *frame, const Task *task, Task **renamed) {
  Table replacements = {.arena = frame->arena};
  Pairing pairing = {.frame = frame, .replacements = &replacements};
  for (int i = 0; i < frame->rows.count; i++)
    LIST_PUSH(frame->arena, &pairing.free, frame->rows.items[i]);
  add_columns(&pairing);
  TermList accesses = task_accesses(task);
  Fit fit = pair_axes(&pairing, &task->axes, &accesses) ? fit_of(frame, &pairing.free) : FIT_NONE;
  if (fit == FIT_NONE) return fit;

  *renamed = rename_task(frame, task, &replacements, fit);
  accesses = task_accesses(*renamed);
  for (int i = 0; i < accesses.count; i++)
    LIST_PUSH(frame->arena, &frame->accesses, accesses.items[i]);
  return fit;
}

static bool pair_ranges(const Frame *frame, RangeList ranges, const Term *body,
                        Table *replacements) {
  assert(ranges.count && ranges.items);
  Range first = ranges.items[0], column = frame->columns.items[0];
  if (!range_extent(first) || !range_extent(column)) {
    table_put_pointer(replacements, first.symbol, column.symbol->poly);
    return first.start == column.start && first.end == column.end;
  }
  Pairing pairing = {.frame = frame, .replacements = replacements};
  add_columns(&pairing);
  AxisList axes = {0};
  for (int i = 0; i < ranges.count; i++)
    LIST_PUSH(frame->arena, &axes, (Axis){ranges.items[i].symbol, range_extent(ranges.items[i])});
  TermList reads = term_find(body, TERM_READ);
  return pair_axes(&pairing, &axes, &reads) && !pairing.free.count;
}

const Term *frame_fit_reduction(const Frame *frame, const Term *reduction, Table *replacements) {
  if (uses_columns(frame, reduction)) return NULL;
  const Term *body;
  RangeList ranges = all_ranges(reduction, &body);
  int count = count_columns(&ranges);
  if (!pair_ranges(frame, (RangeList){ranges.items, count, 0}, body, replacements)) return NULL;
  RangeList rest = {ranges.items + count, ranges.count - count, 0};
  if (rest.count && monoid_needs_exponent(reduction->monoid, reduction->type)) return NULL;
  if (rest.count) body = term_reduce(reduction->monoid, rest, body);
  return term_substitute(body, replacements);
}

// ---- Whose elements the rows read ----

// Whether data picks a row of the read's tensor, which the frame's one column then runs along.
static bool is_gathered_row(const Frame *frame, const Term *read) {
  const Symbol *column = frame->columns.items[0].symbol;
  int last = read->read.tensor->rank - 1;
  if (frame->columns.count > 1 || last < 1 || read->read.subscripts[last] != column->poly)
    return false;
  bool is_gathered = false;
  for (int i = 0; i < read->symbols.count; i++) {
    const Symbol *symbol = read->symbols.items[i];
    is_gathered |= !symbol_is_host(symbol) && symbol != column && !axes_find(&frame->rows, symbol);
  }
  return is_gathered;
}

bool frame_gathers_rows(const Frame *frame) {
  for (int i = 0; i < frame->accesses.count; i++)
    if (is_gathered_row(frame, frame->accesses.items[i])) return true;
  return false;
}

bool frame_has_own_rows(const Frame *frame) {
  for (int i = 0; i < frame->accesses.count; i++) {
    const Term *read = frame->accesses.items[i];
    SymbolList symbols = axes_symbols(frame->arena, &frame->rows);
    for (int j = 0; j < frame->columns.count; j++)
      LIST_PUSH(frame->arena, &symbols, frame->columns.items[j].symbol);
    if (place_is_injective(read, &symbols)) return true;
  }
  return frame_gathers_rows(frame);
}
