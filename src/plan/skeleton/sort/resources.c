// What a planned sort takes of the GPU: shared memory, registers and scratch.
#include "plan/skeleton/sort/sort.h"

int sort_shared_bytes(const SortPlan *sort) {
  int counts = DIGIT_COUNT * type_bytes(sort->rows.count_type);
  switch (sort->method) {
  case SORT_MERGE: return sort->teams * (sort_tile(sort) | 1) * record_bytes(sort->record);
  case SORT_FILTER: return sort->room * record_bytes(sort->record) + WIDEST_ACCESS;
  case SORT_HISTOGRAM: return sort_most_ranks(&sort->rows) * counts;
  case SORT_RADIX: break;
  }
  return sort_tile(sort) * record_bytes(sort->record) +
         sort->threads / WARP_SIZE * DIGIT_COUNT * 4 + 2 * counts;
}

// What ptxas needs for a thread's records and all else, without spilling.
static int count_registers(const SortPlan *sort) {
  int words = record_bytes(sort->record) / 4;
  switch (sort->method) {
  case SORT_MERGE: return sort->items * words + 22;
  case SORT_FILTER: return (sort->items + sort->room / sort->threads) * words + 34;
  case SORT_HISTOGRAM: return sort->items + 24;
  case SORT_RADIX: break;
  }
  return sort->items * words + 32;
}

int sort_resident_blocks(const Target *target, const SortPlan *sort) {
  int threads = sort->threads * sort->teams;
  return target_occupancy(target, threads, count_registers(sort), sort_shared_bytes(sort)).blocks;
}

// ---- Scratch ----

const Poly *radix_counts_in_pass(const SortPlan *sort) {
  const Poly *links = poly_add_int(poly_ceil_div_int(sort->rows.longest, sort_tile(sort)), 1);
  return poly_mul_int(poly_add_int(poly_mul(sort->rows.most_rows, links), 1), DIGIT_COUNT);
}

#define ADD_SCRATCH(name, type, ...)                                                               \
  group_add_scratch(plan, group, name, type, (const Poly *[]){__VA_ARGS__},                        \
                    COUNT_OF(((const Poly *[]){__VA_ARGS__})))

static void add_radix_scratch(Plan *plan, Group *group, SortPlan *sort) {
  const SortRows *rows = &sort->rows;
  int passes = digits_in(rows->format.bits), written = passes - sort->reads_at_once;
  sort->counts = ADD_SCRATCH("counts", rows->count_type, poly_int(plan->algebra, passes),
                             radix_counts_in_pass(sort));
  for (int i = 0; i < 2; i++)
    if (i < written || (i == 1 && sort->stores_records))
      sort->records[i] = ADD_SCRATCH("records", sort->record.word, rows->most_rows, rows->longest,
                                     poly_int(plan->algebra, sort->record.words));
}

void sort_add_scratch(Plan *plan, Group *group, SortPlan *sort) {
  const SortRows *rows = &sort->rows;
  Algebra *algebra = plan->algebra;
  const Poly *count = rows->most_rows;
  if (sort->method == SORT_RADIX) add_radix_scratch(plan, group, sort);
  if (sort->method == SORT_FILTER && sort->split > 1)
    sort->finalists = ADD_SCRATCH("finalists", sort->record.word, count,
                                  poly_int(algebra, (int64_t)sort->split * sort->wanted),
                                  poly_int(algebra, sort->record.words));
  if (sort->method == SORT_HISTOGRAM && sort->split > 1)
    sort->counts = ADD_SCRATCH(
        "counts", rows->count_type, count, poly_steady_bounds(sort_points(rows)).high,
        poly_int(algebra, sort_most_ranks(rows)),
        poly_int(algebra, digits_in(rows->format.bits) + digits_in(sort->record.tag_bits)),
        poly_int(algebra, DIGIT_COUNT));
}
