// From a sort to a TERM_SORT, whose row is always one range from 0:
//
//   argsort[p in A..B](X[p])[k]            A + argsort[p in 0..B - A](X[A + p])[k]
//   sort[a in 0..3, b in 0..5](X[a, b])    sort[a_b in 0..15](X[a_b // 5, a_b % 5])
//   sort[i in 0..N, j in 0..i](X[i, j])    sort[i_j in 0..N * (N - 1)](j < i ? X[i, j] : nan)
//
// The padding of the last sorts after every key, and the rank's check keeps it from being read.
#include <assert.h>

#include "ir/scalar.h"
#include "plan/rewrite/translate/translator.h"

static const Term *number(const Term *like, int64_t value) {
  return term_int(like->terms, TYPE_I64, value);
}

static const Term *length_of(Range range) {
  const Term *last = term_binary(OP_MAX, range.end, range.start);
  return term_binary(OP_SUB, last, range.start);
}

static bool uses_ranges(const Term *term, RangeList ranges) {
  for (int i = 0; i < ranges.count; i++)
    if (term_uses(term, ranges.items[i].symbol)) return true;
  return false;
}

// The most points that a range has, wherever those before it are.
static const Term *longest(Range range, RangeList before) {
  const Term *length = length_of(range);
  if (!uses_ranges(length, before)) return length;
  const Term *span = term_binary(OP_SUB, range.end, range.start);
  const Poly *bound = span->kind == TERM_INDEX ? poly_host_bounds(span->index).high : NULL;
  const Term *most =
      bound ? term_index(span->terms, bound) : term_reduce(MONOID_MAX, before, length);
  return term_binary(OP_MAX, most, number(most, 0));
}

static const Term *last_key(const Term *key) {
  Scalar last = type_is_float(key->type) ? scalar_from_double(key->type, __builtin_nan(""))
                                         : type_highest(key->type);
  return term_constant(key->terms, last);
}

// The key where the range's index is so far past its start.
static const Term *key_at(const Term *key, Range range, const Term *offset) {
  const Term *value = term_binary(OP_ADD, range.start, offset);
  if (value->kind == TERM_INDEX) return term_replace_symbol(key, range.symbol, value->index);
  const Symbol *symbol = term_create_symbol(value);
  return term_bind(symbol, value, term_replace_symbol(key, range.symbol, symbol->poly));
}

typedef struct {
  Range range;
  const Term *key;
  const Term *count; // of the keys that are not padding
} Row;

static Row flatten(Arena *arena, RangeList ranges, const Term *key) {
  const Term **extents = NEW_ARRAY(arena, const Term *, ranges.count);
  const Term *length = number(key, 1);
  Text name = {.arena = arena};
  for (int i = 0; i < ranges.count; i++) {
    extents[i] = longest(ranges.items[i], (RangeList){ranges.items, i, 0});
    length = term_binary(OP_MUL, length, extents[i]);
    text_printf(&name, "%s%s", i ? "_" : "", ranges.items[i].symbol->name);
  }
  Row row = {range_create(text_string(&name), number(key, 0), length), key, length};
  const Term *rest = term_index(key->terms, row.range.symbol->poly);
  bool is_padded = false;
  for (int i = ranges.count - 1; i >= 0; i--) {
    const Term *offset = i ? term_binary(OP_MOD, rest, extents[i]) : rest;
    const Term *own = length_of(ranges.items[i]);
    row.key = key_at(row.key, ranges.items[i], offset);
    if (own != extents[i])
      row.key = term_select(term_binary(OP_LESS, offset, own), row.key, last_key(key));
    is_padded |= own != extents[i];
    rest = term_binary(OP_FLOOR_DIV, rest, extents[i]);
  }
  if (is_padded)
    row.count = term_reduce(MONOID_SUM, (RangeList){ranges.items, ranges.count - 1, 0},
                            length_of(ranges.items[ranges.count - 1]));
  return row;
}

// `index` is the range's symbol, plus what was taken off the range to make it start at 0.
static const Term *first_value(const Term *index, Range range) {
  const Term *moved = term_index(index->terms, poly_sub(index->index, range.symbol->poly));
  return term_binary(OP_ADD, range.start, moved);
}

const Term *translate_sort(Translator *translator, const Expr *expr) {
  Arena *arena = translator->plan->arena;
  const VarList *indices = &expr->reduce.indices;
  Surroundings outside = translator->around;
  RangeList ranges = {0};
  for (int i = 0; i < indices->count; i++)
    LIST_PUSH(arena, &ranges, translate_range(translator, indices->items[i], false));
  const Term *key = translate_expr(translator, expr->reduce.body);
  translator->around = outside;

  Row row = flatten(arena, ranges, key);
  const Term *rank = translate_rank(translator, expr->reduce.rank, row.count);
  const Term *sort = term_sort(expr->reduce.monoid, row.range, row.key, rank);
  if (!monoid_finds_index(expr->reduce.monoid)) return sort;
  assert(ranges.count == 1);
  const Term *index = translator->values[indices->items[0]->id];
  return term_binary(OP_ADD, first_value(index, ranges.items[0]), sort);
}
