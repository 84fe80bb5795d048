// A block streams a row past the least records so far, and sorts only those. With a split, each
// block does that for some of the row's tiles, and a second launch filters their finalists. With
// rounds, the block goes along the row again for the records after those that it has dealt with.
#include "codegen/skeleton/sort/parts.h"
#include "codegen/tile/collective.h"
#include "codegen/tile/patch.h"

typedef struct {
  Sorting s;
  Memory *candidates, *bound;
  const Value *count; // in shared memory
  Memory *last;       // in rounds: the greatest record that has been dealt with
  const Poly *done;   // and how many have
} Filter;

static const Value *padding(const Sorting *s) { return value_int(s->b, s->plan->record.word, -1); }

static Filter begin_filter(const Lowering *lowering, const char *name, const Poly *blocks) {
  const SortPlan *plan = lowering->group->sort;
  KernelShape shape = {name, .grid = {blocks}, .min_blocks = plan->min_blocks};
  Filter f = {.s = sorting_begin(lowering, plan, shape)};
  Builder *b = f.s.b;
  f.candidates = records_share(&f.s, "candidates", POLYS(build_int(b, plan->room)));
  f.done = build_int(b, 0);
  f.count = value_element(b, build_shared(b, "count", TYPE_I32, POLYS(build_int(b, 1)), 0),
                          POLYS(f.done));
  return f;
}

static void clear_candidates(Filter *f) {
  Builder *b = f->s.b;
  const RecordFormat *record = &f->s.plan->record;
  f->bound =
      build_registers(b, "bound", record->word, POLYS(build_int(b, record->words)), padding(&f->s));
  build_if(b, value_less(b, f->s.member, build_int(b, 1)));
  build_store(b, f->count, value_int(b, TYPE_I32, 0));
  build_end(b);
  build_barrier(b);
}

static void offer_records(const Filter *f, Memory *records) {
  Builder *b = f->s.b;
  if (f->last)
    build_call(b, "hd_drop_up_to", NO_POLYS,
               VALUES(whole_array(b, records), whole_array(b, f->last),
                      value_less(b, build_int(b, 0), f->done)));
  build_call(b, "hd_filter", POLYS(build_int(b, f->s.plan->threads)),
             VALUES(whole_array(b, records), whole_array(b, f->bound),
                    whole_array(b, f->candidates), value_address(b, f->count),
                    value_int(b, TYPE_I32, f->s.plan->wanted)));
}

// Returns how many there are.
static const Poly *sort_candidates(const Filter *f) {
  Builder *b = f->s.b;
  const SortPlan *plan = f->s.plan;
  const Poly *count =
      build_index_from(b, "held", f->count, build_int(b, 0), build_int(b, plan->room));
  build_call(b, "hd_sort_candidates", POLYS(build_int(b, plan->threads)),
             VALUES(whole_array(b, f->candidates), value_index(b, count),
                    value_int(b, TYPE_I32, plan->has_rounds ? 1 : plan->wanted)));
  return count;
}

// Offers the keys of every `split`th tile, from `part` on.
static void offer_keys(const Filter *f, const Poly *part) {
  const Sorting *s = &f->s;
  Builder *b = s->b;
  const Poly *zero = build_int(b, 0), *one = build_int(b, 1);
  int split = s->plan->split;
  const Poly *tiles =
      build_index(b, "tiles", poly_ceil_div_int(poly_sub(sorting_tiles(s), part), split));
  const Poly *steps = build_index_from(
      b, "steps",
      value_call(b, TYPE_I64, "hd_scattered_steps", NO_POLYS, VALUES(value_index(b, tiles))), zero,
      s->rows->longest ? poly_add_int(s->rows->longest, 1) : NULL);
  const Poly *step = build_for(b, "step", zero, steps, one, UNROLL_NEVER);
  const Value *scattered =
      build_let(b, "scattered",
                value_call(b, TYPE_I64, "hd_scattered_tile", NO_POLYS,
                           VALUES(value_index(b, step), value_index(b, steps))));
  build_if(b, value_binary(b, OP_LESS, scattered, value_index(b, tiles)));
  const Poly *tile = build_index_from(b, "turn", scattered, zero, poly_add_int(tiles, -1));
  tile = tiling_index(b, "tile", poly_add(poly_mul_int(tile, split), part), sorting_tiles(s));
  offer_records(f, records_pack(s, keys_of_tile(s, poly_mul_int(tile, sort_tile(s->plan)))));
  build_end(b);
  build_end(b);
}

static Keyed candidate_at(const Results *results, const Term *sort, const Value *place) {
  (void)sort;
  const Filter *f = results->context;
  const Sorting *s = &f->s;
  Builder *b = s->b;
  if (s->plan->is_reversed)
    place = value_binary(b, OP_SUB, value_index(b, poly_add_int(s->length, -1)), place);
  if (f->last) place = value_binary(b, OP_SUB, place, value_index(b, f->done));
  return record_unpack(
      s, f->candidates,
      POLYS(place_within(s, place, build_int(b, f->last ? s->plan->room : s->plan->wanted))));
}

static void run_readers(const Filter *f, const Poly *end) {
  readers_run(&(Results){&f->s, candidate_at, f, end ? f->done : NULL, end}, f->s.member,
              build_int(f->s.b, f->s.plan->threads));
}

// ---- With a split ----

static const Value *finalist(const Filter *f, const Poly *number, const Poly *word) {
  return scope_element(f->s.scope, f->s.plan->finalists, (const Poly *[]){f->s.row, number, word});
}

static void store_finalists(const Filter *f, const Poly *part) {
  Builder *b = f->s.b;
  const SortPlan *plan = f->s.plan;
  const Poly *rank = build_for(b, "rank", f->s.member, build_int(b, plan->wanted),
                               build_int(b, plan->threads), UNROLL_AUTO);
  for (int w = 0; w < plan->record.words; w++)
    build_store(b, finalist(f, poly_add(poly_mul_int(part, plan->wanted), rank), build_int(b, w)),
                value_element(b, f->candidates, POLYS(rank, build_int(b, w))));
  build_end(b);
}

static void offer_finalists(const Filter *f) {
  Builder *b = f->s.b;
  const SortPlan *plan = f->s.plan;
  const Poly *count = build_int(b, (int64_t)plan->split * plan->wanted);
  const Poly *origin =
      build_for(b, "origin", build_int(b, 0), count, build_int(b, sort_tile(plan)), UNROLL_NEVER);
  Memory *records = records_declare(&f->s, "records", plan->items, padding(&f->s));
  const Poly *item = build_slot(b, "n", build_int(b, plan->items));
  const Poly *number = poly_add(poly_add(origin, f->s.member), poly_mul_int(item, plan->threads));
  build_for_slot(b, item);
  build_if(b, value_less(b, number, count));
  for (int w = 0; w < plan->record.words; w++)
    build_store(b, value_element(b, records, POLYS(item, build_int(b, w))),
                finalist(f, number, build_int(b, w)));
  build_end(b);
  build_end(b);
  offer_records(f, records);
  build_end(b);
}

static void lower_parts(const Lowering *lowering) {
  int split = lowering->group->sort->split;
  Filter f = begin_filter(lowering, "parts", poly_mul_int(lowering->group->sort->rows.rows, split));
  const Poly *part = sorting_enter_part(&f.s, build_block_index(f.s.b, 0), build_int(f.s.b, split));
  clear_candidates(&f);
  offer_keys(&f, part);
  sort_candidates(&f);
  store_finalists(&f, part);
  lowering_end_kernel(lowering, f.s.scope);
}

// ---- In rounds ----

// Each round but the last deals with `wanted` ranks or more. An empty row has one, for its readers.
static void lower_rounds(Filter *f) {
  Sorting *s = &f->s;
  Builder *b = s->b;
  const Poly *zero = build_int(b, 0), *one = build_int(b, 1);
  f->last = build_registers(b, "last", s->plan->record.word,
                            POLYS(build_int(b, s->plan->record.words)), padding(s));
  const Value *done = build_variable(b, "dealt", TYPE_I64, value_index(b, zero));
  const Poly *rounds = poly_max(poly_ceil_div_int(s->length, s->plan->wanted), one);
  const Poly *round = build_for(b, "round", zero, rounds, one, UNROLL_NEVER);
  build_if(b, value_binary(b, OP_OR, value_less(b, round, one),
                           value_binary(b, OP_LESS, done, value_index(b, s->length))));
  f->done = build_index_from(b, "done", done, zero, s->rows->longest);
  clear_candidates(f);
  offer_keys(f, zero);
  const Poly *count = sort_candidates(f);
  run_readers(f, poly_add(f->done, count));
  build_store(b, done, value_index(b, poly_add(f->done, count)));
  build_call(
      b, "hd_assign", NO_POLYS,
      VALUES(whole_array(b, f->last),
             value_element(b, f->candidates, POLYS(poly_max(poly_add_int(count, -1), zero)))));
  build_end(b);
  build_end(b);
}

static void lower_long_rows(const Lowering *lowering) {
  const SortPlan *plan = lowering->group->sort;
  Filter f = begin_filter(lowering, "long", poly_ceil_div_int(plan->rows.rows, ROWS_SEARCHED));
  Builder *b = f.s.b;
  const Poly *first = poly_mul_int(build_block_index(b, 0), ROWS_SEARCHED);
  const Poly *end = poly_min(poly_add_int(first, ROWS_SEARCHED), plan->rows.rows);
  sorting_enter_row(&f.s, build_for(b, "row", first, end, build_int(b, 1), UNROLL_NEVER));
  build_if(b, value_less(b, build_int(b, sort_tile(plan->if_short)), f.s.length));
  lower_rounds(&f);
  build_end(b);
  build_end(b);
  lowering_end_kernel(lowering, f.s.scope);
}

void filter_lower(const Lowering *lowering) {
  const SortPlan *plan = lowering->group->sort;
  if (plan->if_short) {
    lower_long_rows(lowering);
    return;
  }
  if (plan->split > 1) lower_parts(lowering);
  Filter f = begin_filter(lowering, NULL, plan->rows.rows);
  sorting_enter_row(&f.s, build_block_index(f.s.b, 0));
  if (plan->has_rounds) {
    lower_rounds(&f);
  } else {
    clear_candidates(&f);
    if (plan->split > 1)
      offer_finalists(&f);
    else
      offer_keys(&f, build_int(f.s.b, 0));
    sort_candidates(&f);
    run_readers(&f, NULL);
  }
  lowering_end_kernel(lowering, f.s.scope);
}
