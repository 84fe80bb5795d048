// The way out: the tasks' effects, with their sorts read from a row's results.
#include "codegen/skeleton/sort/parts.h"

const Poly *place_within(const Sorting *s, const Value *place, const Poly *count) {
  Builder *b = s->b;
  const Poly *zero = build_int(b, 0), *last = poly_add_int(count, -1);
  if (place->kind == VALUE_INDEX && value_is_true(value_within(b, place->index, count)))
    return place->index;
  place = value_binary(b, OP_MAX, value_binary(b, OP_MIN, place, value_index(b, last)),
                       value_index(b, zero));
  return build_index_from(b, "place", place, zero, last);
}

static const Value *read_rank(const void *context, const Term *sort, const Value *rank) {
  const Results *results = context;
  const Sorting *s = results->s;
  Builder *b = s->b;
  Keyed keyed = results->at(results, sort, rank);
  if (!monoid_finds_index(sort->monoid))
    return key_decode(b, s->rows->format, key_untagged(s, keyed), sort->type);
  const Value *marks = value_int(b, TYPE_I64, s->plan->record.marks_zeros);
  return value_cast(b, value_binary(b, OP_SHIFT_RIGHT, keyed.tag, marks), TYPE_I64);
}

// A point whose rank is outside the row is run with the first ranks, and reports that.
static const Value *is_due(Scope *scope, const SortReader *reader, const Results *results) {
  Builder *b = scope_builder(scope);
  if (!results->first) return value_int(b, TYPE_BOOL, true);
  const Value *rank = build_let(b, "rank", lower_term(scope, reader->rank));
  const Value *zero = value_int(b, TYPE_I64, 0), *first = value_index(b, results->first);
  const Value *is_ranked =
      value_and(b, value_binary(b, OP_LESS_EQUAL, zero, rank),
                value_binary(b, OP_LESS, rank, value_index(b, results->s->length)));
  return value_select(b, is_ranked,
                      value_and(b, value_binary(b, OP_LESS_EQUAL, first, rank),
                                value_binary(b, OP_LESS, rank, value_index(b, results->end))),
                      value_binary(b, OP_EQUAL, first, zero));
}

void reader_run(Scope *outer, const SortReader *reader, const Results *results) {
  Builder *b = scope_builder(outer);
  Scope *scope = scope_child(outer);
  build_if(b, is_due(scope, reader, results));
  scope_bind_sorted(scope, (SortedRow){read_rank, results});
  for (int i = 0; i < reader->effects.count; i++) lower_effect(scope, reader->effects.items[i]);
  build_end(b);
}

static void open_shared(Scope *scope, const Symbol *index, const Poly *start, const Poly *end,
                        const Poly *step) {
  enum { UNROLLED = 4 };
  const Poly *counter =
      build_for(scope_builder(scope), index ? index->name : "only", start, end, step, UNROLLED);
  if (index) scope_bind_index(scope, index, counter);
}

// The threads share a walk if there is one, and otherwise the points.
void readers_run(const Results *results, const Poly *first, const Poly *step) {
  const Sorting *s = results->s;
  Builder *b = s->b;
  for (int i = 0; i < s->rows->readers.count; i++) {
    const SortReader *reader = &s->rows->readers.items[i];
    Scope *scope = scope_child(s->scope);
    Range walk = reader->walk;
    build_blank_line(b);
    open_shared(scope, reader->point.symbol, walk.symbol ? build_int(b, 0) : first,
                reader->point.extent, walk.symbol ? build_int(b, 1) : step);
    if (walk.symbol) {
      const Poly *start = lower_index(scope, walk.start, "start"),
                 *end = lower_index(scope, walk.end, "end");
      open_shared(scope, walk.symbol, poly_add(start, first), end, step);
    }
    reader_run(scope, reader, results);
    if (walk.symbol) build_end(b);
    build_end(b);
  }
}
