// A team of threads sorts a whole row, and leaves it in shared memory for the readers.
#include "codegen/skeleton/sort/parts.h"
#include "codegen/tile/patch.h"

typedef struct {
  Memory *sorted;
  const Poly *team;
} Held;

static Keyed held_at(const Results *results, const Term *sort, const Value *place) {
  (void)sort;
  const Held *held = results->context;
  const Sorting *s = results->s;
  return record_unpack(
      s, held->sorted,
      POLYS(held->team, place_within(s, place, build_int(s->b, sort_tile(s->plan)))));
}

void merge_lower(const Lowering *lowering, const SortPlan *plan) {
  const Poly *rows = plan->rows.rows;
  Sorting s = sorting_begin(lowering, plan,
                            (KernelShape){.grid = {poly_ceil_div_int(rows, plan->teams)},
                                          .min_blocks = plan->min_blocks});
  Builder *b = s.b;
  const Poly *thread = s.member, *teams = build_int(b, plan->teams),
             *threads = build_constant(b, "TEAM", plan->threads);
  bool is_crosswise = rows_run_abreast(&plan->rows);
  Held held = {.team = build_index(
                   b, "team", is_crosswise ? poly_mod(thread, teams) : poly_div(thread, threads))};
  s.member =
      build_index(b, "member", is_crosswise ? poly_div(thread, teams) : poly_mod(thread, threads));
  // A team with no row of its own repeats the last, since it must reach the barriers.
  const Poly *row =
      build_index(b, "own", poly_add(poly_mul(build_block_index(b, 0), teams), held.team));
  sorting_enter_row(&s,
                    plan->teams > 1 ? poly_min(row, poly_add_int(plan->rows.row.extent, -1)) : row);
  if (plan->skips_long_rows)
    build_return_unless(b, value_less(b, s.length, build_int(b, sort_tile(plan) + 1)));

  Memory *records = records_pack(&s, keys_of_tile(&s, build_int(b, 0)));
  held.sorted = records_share(&s, "sorted", POLYS(teams, build_int(b, sort_tile(plan) | 1)));
  bool is_in_warp = plan->threads == 1 || (plan->threads <= WARP_SIZE && !is_crosswise);
  build_call(b, "hd_sort_team", POLYS(build_int(b, is_in_warp)),
             VALUES(whole_array(b, records), value_element(b, held.sorted, POLYS(held.team)),
                    value_index(b, s.member), value_index(b, threads)));
  if (plan->teams > 1) build_return_unless(b, value_less(b, row, rows));
  readers_run(&(Results){&s, held_at, &held, NULL, NULL}, s.member, threads);
  lowering_end_kernel(lowering, s.scope);
}
