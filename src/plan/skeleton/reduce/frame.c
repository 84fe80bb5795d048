#include "plan/skeleton/reduce/frame.h"

#include <assert.h>

#include "plan/analysis/pairing.h"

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

Frame frame_create(SizeClass *class, const Task *task, const Term *reduction, TermList *accesses) {
  const Term *body;
  Frame frame = {term_arena(reduction), class, task->axes, all_ranges(reduction, &body), accesses};
  frame.columns.count = count_columns(&frame.columns);
  *accesses = term_find(body, TERM_READ);
  LIST_PUSH(frame.arena, accesses, task_store(task)->store.place);
  return frame;
}

// Adds the columns that have an extent.
static AxisList with_columns(const Frame *frame, AxisList axes) {
  LIST_DETACH(&axes);
  for (int i = 0; i < frame->columns.count; i++) {
    Axis axis = {frame->columns.items[i].symbol, range_extent(frame->columns.items[i])};
    if (axis.extent) LIST_PUSH(frame->arena, &axes, axis);
  }
  return axes;
}

AxisList frame_axes(const Frame *frame) { return with_columns(frame, frame->rows); }

bool frame_can_transpose(const Frame *frame) {
  return frame->rows.count && range_extent(frame->columns.items[0]);
}

Frame frame_transposed(const Frame *frame) {
  Frame transposed = {frame->arena, frame->class, with_columns(frame, (AxisList){0}),
                      .accesses = frame->accesses};
  Terms *terms = frame->columns.items[0].end->terms;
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

// ---- Fitting ----

Fit frame_fit_of(const Frame *frame, const Task *task) {
  if (axes_without(frame->arena, &frame->rows, &task->axes).count) return FIT_NONE;
  if (task->axes.count == frame->rows.count) return FIT_ROWS;
  return task->axes.count == frame->rows.count + frame->columns.count ? FIT_POINTS : FIT_NONE;
}

static bool pair_with_columns(const Frame *frame, RangeList ranges, const Term *body,
                              Table *replacements) {
  assert(ranges.count && ranges.items);
  Range first = ranges.items[0], column = frame->columns.items[0];
  if (!range_extent(first) || !range_extent(column)) {
    table_put_pointer(replacements, first.symbol, column.symbol->poly);
    return first.start == column.start && first.end == column.end;
  }
  AxisList columns = with_columns(frame, (AxisList){0});
  Pairing pairing = pairing_create(frame->class, &columns, frame->accesses, replacements);
  return pair_ranges(&pairing, &ranges, body);
}

const Term *frame_fit_reduction(const Frame *frame, const Term *reduction, Table *replacements) {
  if (uses_columns(frame, reduction)) return NULL;
  const Term *body;
  RangeList ranges = all_ranges(reduction, &body);
  int count = count_columns(&ranges);
  if (!pair_with_columns(frame, (RangeList){ranges.items, count, 0}, body, replacements))
    return NULL;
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
  for (int i = 0; i < frame->accesses->count; i++)
    if (is_gathered_row(frame, frame->accesses->items[i])) return true;
  return false;
}

bool frame_has_own_rows(const Frame *frame) {
  for (int i = 0; i < frame->accesses->count; i++) {
    const Term *read = frame->accesses->items[i];
    SymbolList symbols = {0};
    for (int j = 0; j < frame->rows.count; j++)
      if (!poly_equals_int(frame->rows.items[j].extent, 1))
        LIST_PUSH(frame->arena, &symbols, frame->rows.items[j].symbol);
    for (int j = 0; j < frame->columns.count; j++)
      LIST_PUSH(frame->arena, &symbols, frame->columns.items[j].symbol);
    if (place_is_injective(read, &symbols)) return true;
  }
  return frame_gathers_rows(frame);
}
