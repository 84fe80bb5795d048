// Takes the cheapest way to sort a group's rows, and settles what follows from it.
#include <stdlib.h>

#include "base/integer.h"
#include "plan/skeleton/sort/chooser.h"

enum {
  SHORT_ROW = 1152, // would take more scratch for the counts of a radix sort than for its keys
  MOST_NEIGHBOURS = 7,
};

static int compare_candidates(const void *first, const void *second) {
  const Candidate *a = first, *b = second;
  return a->seconds != b->seconds ? (a->seconds > b->seconds) - (a->seconds < b->seconds)
                                  : a->number - b->number;
}

static void set_knobs(Arena *arena, const SortPlan *sort, Knobs *knobs) {
  const char *name = sort->rows.column->name;
  knobs_set(arena, knobs, KNOB_METHOD, NULL, sort->method);
  knobs_set(arena, knobs, KNOB_BLOCK, name, sort_tile(sort));
  knobs_set(arena, knobs, KNOB_THREAD, name, sort->items);
  knobs_set(arena, knobs, KNOB_SPLIT, name, sort->split);
}

// Keys that lie side by side are loaded as vectors, by the methods that take them in any order.
static int choose_vector(Plan *plan, const SortPlan *sort) {
  bool streams = sort->method == SORT_FILTER || sort->method == SORT_HISTOGRAM;
  if (!streams || sort->rows.length->kind != TERM_INDEX || plan->switched_off & SWITCH_OFF_VECTORS)
    return 1;
  int64_t vector = 1;
  TermList reads = term_find(sort->rows.key, TERM_READ);
  for (int i = 0; i < reads.count; i++) {
    const Term *read = reads.items[i];
    if (access_steps_by(read, sort->rows.column, 1))
      vector = int_max(vector, class_align_rows(&plan->class, read->read.tensor, WIDEST_ACCESS) /
                                   type_bytes(read->type));
  }
  return (int)int_gcd(vector, sort->items);
}

// Makes what the candidate counts on part of the class.
static void require(const Chooser *chooser, const SortPlan *sort) {
  SizeClass *class = &chooser->plan->class;
  int whole = 8 * type_bytes(sort->rows.count_type), bits = sort->record.tag_bits;
  if (sort->method == SORT_MERGE)
    class_require_within(class, sort->rows.longest, 0, sort_tile(sort));
  if (sort->method == SORT_RADIX && chooser->longest > SHORT_ROW)
    class_require_within(class, sort->rows.longest, SHORT_ROW / 2, INT64_MAX);
  if (sort->method == SORT_RADIX && sort->rows.is_packed)
    class_require_within(class, poly_mul(sort->rows.most_rows, sort->rows.longest), 0, SPARE_KEYS);
  if (bits && bits < whole)
    class_require_within(class, sort->rows.longest, 0,
                         (INT64_C(1) << (bits - sort->record.marks_zeros)) - sort->has_rounds);
  if (sort->method == SORT_FILTER && !sort->has_rounds)
    class_require_within(class, filter_depth(&sort->rows, sort->is_reversed), 0, sort->wanted);
}

// For a plan that knows nothing of the length, and must serve any.
static void merge_short_rows(const Chooser *chooser, SortPlan *radix) {
  Algebra *algebra = chooser->plan->algebra;
  SortRows *rows = &radix->rows;
  const Poly *excess = poly_max(poly_add_int(rows->longest, -SHORT_ROW), poly_int(algebra, 0));
  const Poly *is_long = poly_min(excess, poly_int(algebra, 1));
  SortPlan merge = chooser_merge_up_to(chooser, SHORT_ROW);
  merge.rows.rows = poly_mul(rows->rows, poly_sub(poly_int(algebra, 1), is_long));
  rows->rows = poly_mul(rows->rows, is_long);
  rows->most_rows = poly_mul(rows->most_rows, is_long);
  radix->if_short = arena_copy(chooser->plan->arena, &merge, 1, sizeof merge);
}

const char *sort_choose(Plan *plan, Group *group, const SortRows *rows) {
  const Knobs *pinned = &group->pinned;
  const char *name = rows->column->name;
  Gauge gauge = {plan, .class = &plan->class};
  Chooser chooser = {plan,
                     pricer_create(&gauge, group),
                     rows,
                     knobs_get(pinned, KNOB_BLOCK, name, 0),
                     knobs_get(pinned, KNOB_THREAD, name, 0),
                     knobs_get(pinned, KNOB_SPLIT, name, 0),
                     .longest = covering_number(plan, rows->longest)};
  for (int method = SORT_MERGE; method <= SORT_RADIX; method++)
    if (knobs_get(pinned, KNOB_METHOD, NULL, method) == method)
      chooser_offer_method(&chooser, method, knobs_has(pinned, KNOB_METHOD));
  Candidate *candidates = chooser.candidates.items;
  if (!chooser.candidates.count) return chooser.refusal;
  qsort(candidates, (size_t)chooser.candidates.count, sizeof *candidates, compare_candidates);
  SortPlan *best = &candidates[0].sort;
  require(&chooser, best);
  if (best->method == SORT_RADIX && chooser.longest < 0) merge_short_rows(&chooser, best);
  best->min_blocks = sort_resident_blocks(&plan->target, best);
  best->vector = choose_vector(plan, best);
  group->sort = best;
  set_knobs(plan->arena, best, &group->chosen);
  for (int i = 1; i < chooser.candidates.count && i <= MOST_NEIGHBOURS; i++) {
    Knobs knobs = {0};
    set_knobs(plan->arena, &candidates[i].sort, &knobs);
    LIST_PUSH(plan->arena, &group->neighbours, knobs);
  }
  return NULL;
}
