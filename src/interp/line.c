// The interpreter's one shortcut: a sum of floats, or of products of two, that lie along straight
// lines through stored arrays. It gives what walking the tree would, about twenty times sooner.
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "interp/machine.h"

enum { SHORTEST_LINE = 8, BATCH = 128, PAGE_BYTES = 4096 };

typedef struct {
  Type type;
  const char *first;
  int64_t step; // in bytes
} Line;

static const char *address_at(Machine *machine, const Expr *read, const Var *index, int64_t i) {
  const Contents *contents = machine->scope.arrays[read->read.array->id];
  Site site;
  machine->scope.vars[index->id] = value_index(i);
  evaluate_site(machine, contents, read->read.subscripts, &site);
  return site.outside < 0 && !site.is_in_doubt
             ? view_element(&contents->view, contents->array, site.at)
             : NULL;
}

// Fails unless the read's elements are stored, exact, and all inside the array.
static bool find_line(Machine *machine, const Expr *read, const Var *index, Range range,
                      Line *line) {
  const Contents *contents = machine->scope.arrays[read->read.array->id];
  if (!contents->view.data || contents->recipe || contents->uncertainties || contents->is_unknown)
    return false;
  const char *first = address_at(machine, read, index, range.start);
  const char *second = address_at(machine, read, index, range.start + 1);
  if (!first || !second || !address_at(machine, read, index, range.end - 1)) return false;
  *line = (Line){contents->array->type, first, second - first};
  return true;
}

static void load_batch(Line line, int64_t from, int count, double *values) {
  const char *address = line.first + from * line.step;
  for (int i = 0; i < count; i++) {
    if (line.type == TYPE_F32) {
      float single;
      memcpy(&single, address + i * line.step, sizeof single);
      values[i] = single;
    } else {
      values[i] = scalar_load(line.type, address + i * line.step).f;
    }
  }
}

// Allows for products, or factors, that are too small to be normal numbers, and notes their range.
static void weigh_products(Machine *machine, const Terms *terms, const double *a, const double *b,
                           int count, Fold *sum) {
  double smallest = float_smallest(sum->type);
  double least_normal = smallest / float_epsilon(sum->type);
  for (int i = 0; i < count; i++) {
    double x = fabs(a[i]);
    double y = fabs(b[i]);
    Factors factors = {1, 1};
    factors_add(&factors, x);
    factors_add(&factors, y);
    factors_admit(&machine->products, factors);
    if (factors.small < least_normal && x != 0 && y != 0)
      fold_widen(sum, smallest + terms->smallest * factors.large);
  }
}

bool line_sum(Machine *machine, const Terms *terms, Range range, Fold *fold) {
  int64_t length;
  if (!terms->line_count || __builtin_sub_overflow(range.end, range.start, &length) ||
      length < SHORTEST_LINE)
    return false;
  const Var *index = terms->indices->items[terms->indices->count - 1];
  Line lines[2] = {0};
  for (int i = 0; i < terms->line_count; i++)
    if (!find_line(machine, terms->lines[i], index, range, &lines[i])) return false;

  Fold sum = *fold;
  bool is_pair = terms->line_count == 2;
  // A line that visits a new page for each term waits on memory, and counts as more work.
  bool is_scattered =
      llabs(lines[0].step) >= PAGE_BYTES || llabs(lines[is_pair].step) >= PAGE_BYTES;
  for (int64_t from = 0; from < length; from += BATCH) {
    int count = (int)int_min(BATCH, length - from);
    double values[2][BATCH];
    for (int i = 0; i <= is_pair; i++) load_batch(lines[i], from, count, values[i]);
    for (int i = 0; i < count; i++) {
      double term = is_pair ? values[0][i] * values[1][i] : values[0][i];
      fold_add_to_sum(&sum, sum.type == TYPE_F32 ? (float)term : term);
    }
    if (terms->is_product) weigh_products(machine, terms, values[0], values[1], count, &sum);
    machine->steps += is_scattered ? (int64_t)count * 2 : count / 2;
    machine_tick(machine);
  }
  // Infinities and NaNs have rules of their own, which the long way knows.
  if (!isfinite(sum.sum.magnitude)) return false;
  *fold = sum;
  return true;
}
