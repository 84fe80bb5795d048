// Sorts. A row is sorted once, and kept under the values of the indices that its key uses.
//
// Keys whose errors overlap may come in any order. They form a cluster, within which a value is as
// uncertain as the least certain key, and an argsort may give any of the cluster's indices.
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "interp/drift.h"
#include "interp/machine.h"

// A longer row might push all else out of the machine's cache, or be pushed out by it.
enum { LONGEST_CACHED = 1 << 16 };

typedef struct {
  Scalar key;
  double error;     // the key's; once the row is sorted, that of the sort's result at this rank
  int64_t position; // an argsort's index. A sort of several has no need of stability.
} Entry;

// The first entry of a stored row is a header, whose position is the row's length.
typedef LIST(Entry) Row;

typedef struct {
  Key key;
  Row row;
} LongRow;

struct Sorts {
  Row gathering;   // a stack, since a key may need another sort
  Table long_rows; // by Expr: the latest
};

// ---- Sorting a row ----

// Returns whether every range is certain.
static bool gather(Machine *machine, const Expr *expr, int level) {
  const Var *index = expr->reduce.indices.items[level];
  Range range = evaluate_range(machine, index);
  bool is_certain = !range.is_in_doubt;
  // Sorting is counted first, so that a row that is too long to check is refused at once.
  double length = fmin(fmax((double)range.end - (double)range.start, 0), INT32_MAX);
  machine->steps += (int64_t)(length * steps_to_sort(machine->sorts->gathering.count + length));
  machine->scope.index_count++;
  for (int64_t i = range.start; i < range.end; i++) {
    machine->scope.vars[index->id] = value_index(i);
    machine_tick(machine);
    if (level + 1 < expr->reduce.indices.count) {
      is_certain &= gather(machine, expr, level + 1);
      continue;
    }
    Value key = drift_capped(evaluate(machine, expr->reduce.body));
    Row *stack = &machine->sorts->gathering;
    if (stack->count >= INT32_MAX / 2) machine_stop(machine, INTERP_OUT_OF_MEMORY);
    LIST_PUSH(&machine->arena, stack, (Entry){key.scalar, key.error, i});
  }
  machine->scope.index_count--;
  return is_certain;
}

static int compare_keys(Scalar a, Scalar b) {
  if (a.type == TYPE_U64) return (a.u > b.u) - (a.u < b.u);
  if (!type_is_float(a.type)) return (a.i > b.i) - (a.i < b.i);
  if (isnan(a.f) || isnan(b.f)) return !!isnan(a.f) - !!isnan(b.f);
  return (a.f > b.f) - (a.f < b.f);
}

static int compare_entries(const void *first, const void *second) {
  const Entry *a = first, *b = second;
  int order = compare_keys(a->key, b->key);
  return order ? order : (a->position > b->position) - (a->position < b->position);
}

// An end of the key's interval, for a `side` of -1 or 1. NaN lies with infinity.
static double reach(const Entry *entry, double side) {
  double key = scalar_to_double(entry->key);
  if (isinf(entry->error)) return side * INFINITY;
  return isnan(key) ? INFINITY : key + side * entry->error;
}

static void settle_cluster(Entry *entries, int count, bool finds_index) {
  double error = 0;
  int64_t first = INT64_MAX, last = INT64_MIN;
  for (int i = 0; i < count; i++) {
    error = fmax(error, entries[i].error);
    first = int_min(first, entries[i].position);
    last = int_max(last, entries[i].position);
  }
  for (int i = 0; i < count && error > 0; i++) {
    int64_t position = entries[i].position;
    entries[i].error = finds_index ? (double)int_max(position - first, last - position) : error;
  }
}

// A cluster ends where no key up to there reaches as high as a later one reaches low.
static void settle_errors(Machine *machine, Entry *entries, int count, bool finds_index) {
  Arena scratch = {.out_of_memory = machine->arena.out_of_memory};
  double *lowest_after = NEW_ARRAY(&scratch, double, count);
  double low = INFINITY, high = -INFINITY;
  for (int i = count - 1; i >= 0; i--) {
    lowest_after[i] = low;
    low = fmin(low, reach(&entries[i], -1));
  }
  for (int i = 0, first = 0; i < count; i++) {
    high = fmax(high, reach(&entries[i], 1));
    if (i + 1 < count && high >= lowest_after[i]) continue;
    settle_cluster(entries + first, i + 1 - first, finds_index);
    first = i + 1;
  }
  arena_free(&scratch);
}

// The row lies above the top of the stack, so it lasts until the next is gathered.
static const Entry *sort_row(Machine *machine, const Expr *expr) {
  Row *stack = &machine->sorts->gathering;
  int mark = stack->count, sums = machine->sums;
  LIST_PUSH(&machine->arena, stack, (Entry){0});
  machine->sums = 0;
  bool is_certain = gather(machine, expr, 0);
  machine->sums = sums;
  Entry *header = &stack->items[mark];
  int count = stack->count - mark - 1;
  stack->count = mark;
  *header = (Entry){.error = is_certain ? 0 : INFINITY, .position = count};
  qsort(header + 1, (size_t)count, sizeof *header, compare_entries);
  if (machine->tracks_errors)
    settle_errors(machine, header + 1, count, monoid_finds_index(expr->reduce.monoid));
  return header;
}

// ---- Keeping rows ----

static const Entry *recall_row(Machine *machine, const Expr *expr, const Key *key) {
  const LongRow *kept = table_get_pointer(&machine->sorts->long_rows, expr);
  if (kept && !memcmp(kept->key.words, key->words, (size_t)key->count * sizeof *key->words))
    return kept->row.items;
  return machine_peek(machine, key->words, key->count);
}

static void remember_row(Machine *machine, const Expr *expr, const Key *key, const Entry *header) {
  int count = (int)header->position + 1;
  if (count <= LONGEST_CACHED) {
    machine_remember(machine, key->words, key->count, header, (size_t)count * sizeof *header);
    return;
  }
  LongRow *kept = table_get_pointer(&machine->sorts->long_rows, expr);
  if (!kept)
    table_put_pointer(&machine->sorts->long_rows, expr, kept = NEW(&machine->arena, LongRow));
  kept->key = *key;
  kept->row.count = 0;
  for (int i = 0; i < count; i++) LIST_PUSH(&machine->arena, &kept->row, header[i]);
}

static const Entry *find_row(Machine *machine, const Expr *expr) {
  if (!machine->sorts) {
    machine->sorts = NEW(&machine->arena, struct Sorts);
    machine->sorts->long_rows.arena = &machine->arena;
  }
  Key key;
  if (!key_create(machine, expr, NULL, &key)) return sort_row(machine, expr);
  const Entry *header = recall_row(machine, expr, &key);
  if (header) return header;
  header = sort_row(machine, expr);
  remember_row(machine, expr, &key, header);
  return header;
}

// ---- Reading a rank ----

static Value value_at(const Expr *expr, const Entry *entry) {
  Value position = value_index(entry->position);
  return value_within(monoid_finds_index(expr->reduce.monoid) ? position.scalar : entry->key,
                      entry->error);
}

Value evaluate_sort(Machine *machine, const Expr *expr) {
  enum { MOST_DOUBTFUL_RANKS = 64 };
  Value rank = evaluate(machine, expr->reduce.rank);
  const Entry *header = find_row(machine, expr), *entries = header + 1;
  int64_t at = rank.scalar.i, count = header->position;
  if (at < 0 || at >= count) {
    if (machine->speculation || rank.error > 0 || header->error > 0)
      return value_within((Scalar){expr->type, .u = 0}, INFINITY);
    access_report(&(Access){.span = expr->reduce.rank->span}, &(Overrun){at, count},
                  machine->diagnostics);
    machine_stop(machine, INTERP_OUT_OF_BOUNDS);
  }
  Value value = value_at(expr, &entries[at]);
  if (header->error > 0 || rank.error > MOST_DOUBTFUL_RANKS)
    return value_within(value.scalar, INFINITY);
  int64_t doubt = (int64_t)rank.error;
  for (int64_t i = int_max(at - doubt, 0); doubt && i <= int_min(at + doubt, count - 1); i++)
    value = value_either(value, value_at(expr, &entries[i]));
  return value;
}
