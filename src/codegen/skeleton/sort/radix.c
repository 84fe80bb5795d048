// A radix sort in one sweep for each digit (Adinets and Merrill's "Onesweep"). A first launch
// counts every digit of every row. In each pass after it, a block orders a tile by one digit in
// shared memory, learns from the tiles before it where each digit's keys go, and stores them there.
#include "codegen/skeleton/sort/parts.h"
#include "codegen/tile/collective.h"
#include "codegen/tile/patch.h"

static const Poly *most_tiles(const SortPlan *plan) {
  return poly_ceil_div_int(plan->rows.longest, sort_tile(plan));
}

// ---- Scratch ----

// The counts come in lines of a word for each digit. A pass has a line for its ticket, and then for
// each row one for its totals and one for each tile.
static const Poly *line_offset(const Sorting *s, int pass, const Poly *line) {
  return poly_add(poly_mul_int(radix_counts_in_pass(s->plan), pass),
                  poly_mul_int(line, DIGIT_COUNT));
}

static const Poly *totals_line(const Sorting *s) {
  return poly_add_int(poly_mul(s->row, poly_add_int(most_tiles(s->plan), 1)), 1);
}

static const Value *line_address(const Sorting *s, int pass, const Poly *line) {
  Memory *counts = scope_memory(s->scope, s->plan->counts);
  counts->may_alias = true;
  return value_address(s->b, value_element(s->b, counts, POLYS(line_offset(s, pass, line))));
}

// The first word of what pass number `pass` wrote at a place in the row. Counting is pass -1.
static const Value *stored_at(const Sorting *s, int pass, const Poly *place) {
  const Tensor *records = s->plan->records[(pass + 2) % 2];
  return scope_element(s->scope, records, (const Poly *[]){s->row, place, build_int(s->b, 0)});
}

static void move_record(const Sorting *s, const Value *to, const Value *from) {
  build_copy(s->b, to, from, s->plan->record.words);
}

static const Value *first_word(const Sorting *s, Memory *records, const Poly *number) {
  return value_element(s->b, records, POLYS(number, build_int(s->b, 0)));
}

// Of the pass's digit, in a record's first word.
static int digit_shift(const SortPlan *plan, int pass) {
  return pass * DIGIT_BITS + (plan->record.words == 1 ? plan->record.tag_bits : 0);
}

// ---- Counting ----

static void count_key(const Sorting *s, Keyed key, const Poly *column, const void *counts) {
  Builder *b = s->b;
  for (int pass = 0; pass < sort_key_digits(s->plan); pass++)
    counts_add_one(s, (Memory *)counts, pass,
                   code_digit(b, key.code, build_int(b, pass * DIGIT_BITS)));
  if (!s->plan->stores_records) return;
  Memory *record = records_declare(s, "record", 1, NULL);
  record_pack(s, record, build_int(b, 0), key);
  move_record(s, stored_at(s, -1, column), first_word(s, record, build_int(b, 0)));
}

static void lower_counting(const Lowering *lowering) {
  const SortPlan *plan = lowering->group->sort;
  const Poly *parts = poly_min(most_tiles(plan), poly_int(lowering->plan->algebra, plan->split));
  Sorting s = sorting_begin(lowering, plan,
                            (KernelShape){"count", .grid = {poly_mul(plan->rows.rows, parts)}});
  const Poly *part = sorting_enter_part(&s, build_block_index(s.b, 0), parts);
  Memory *counts = counts_declare(&s, sort_key_digits(plan));
  counts_clear(&s, counts);
  keys_visit(&s, part, count_key, counts);
  for (int pass = 0; pass < sort_key_digits(plan); pass++)
    counts_flush(&s, counts, pass, scope_memory(s.scope, plan->counts),
                 line_offset(&s, pass, totals_line(&s)));
  lowering_end_kernel(lowering, s.scope);
}

// ---- A pass ----

typedef struct {
  Sorting s;
  int number;
  const Poly *tile, *origin;
  const Value *is_whole;
  Memory *ordered; // the tile, in order of the digit
  Memory *offsets; // for each digit, from a place in that to one in the row
} Sweep;

static const Poly *take_ticket(const Sweep *sweep, const Poly *blocks) {
  const Sorting *s = &sweep->s;
  Builder *b = s->b;
  const Value *counter = line_address(s, sweep->number, build_int(b, 0));
  return block_take_ticket(
      b, value_call(b, s->rows->count_type, "hd_count_up", NO_POLYS, VALUES(counter)), blocks);
}

// Each warp takes a stretch of the tile, with its lanes side by side.
static Memory *load_tile(const Sweep *sweep) {
  const Sorting *s = &sweep->s;
  Builder *b = s->b;
  const Poly *stretch =
      poly_mul_int(poly_div_int(s->member, WARP_SIZE), WARP_SIZE * s->plan->items);
  const Poly *first =
      poly_add(poly_add(sweep->origin, stretch), poly_mod_int(s->member, WARP_SIZE));
  if (sweep->number == 0 && !s->plan->stores_records)
    return records_pack(s, keys_compute(s, first, WARP_SIZE));
  Memory *records =
      records_declare(s, "records", s->plan->items, value_int(b, s->plan->record.word, -1));
  const Poly *item = build_slot(b, "n", build_int(b, s->plan->items));
  const Poly *column = poly_add(build_index(b, "first", first), poly_mul_int(item, WARP_SIZE));
  for (int copy = 0; build_both(b, sweep->is_whole, copy); copy++) {
    build_for_slot(b, item);
    build_if(b, copy ? value_less(b, column, s->length) : value_int(b, TYPE_BOOL, true));
    move_record(s, first_word(s, records, item), stored_at(s, sweep->number - 1, column));
    build_end(b);
    build_end(b);
  }
  return records;
}

static void order_tile(Sweep *sweep, Memory *records) {
  const Sorting *s = &sweep->s;
  const SortPlan *plan = s->plan;
  Builder *b = s->b;
  Type type = s->rows->count_type;
  const Poly *digits = build_int(b, DIGIT_COUNT), *warps = build_int(b, plan->threads / WARP_SIZE);
  const Poly *digit_warps = build_int(b, DIGIT_COUNT / WARP_SIZE);
  sweep->ordered = records_share(s, "ordered", POLYS(build_int(b, sort_tile(plan))));
  sweep->offsets = build_shared(b, "offsets", type, POLYS(digits), 0);
  Memory *counters = build_shared(b, "counters", TYPE_I32, POLYS(warps, digits), 0);
  Memory *sums = build_shared(b, "warp_sums", type, POLYS(build_int(b, 2), digit_warps), 0);
  const Value *totals = line_address(s, sweep->number, totals_line(s));
  const Value *link =
      line_address(s, sweep->number, poly_add_int(poly_add(totals_line(s), sweep->tile), 1));
  const Value *offsets = whole_array(b, sweep->offsets);
  ValueList arguments =
      VALUES(whole_array(b, records), value_int(b, TYPE_I32, digit_shift(plan, sweep->number)),
             whole_array(b, sweep->ordered), whole_array(b, counters), whole_array(b, sums),
             offsets, totals, link, value_less(b, sweep->tile, build_int(b, 1)));
  const Value *count = build_call_result(
      b, "count", value_call(b, TYPE_I32, "hd_order_by_digit", NO_POLYS, arguments));
  build_call(b, "hd_look_back", NO_POLYS,
             VALUES(link, value_index(b, sweep->tile), count, offsets));
}

static Keyed known_at(const Results *results, const Term *sort, const Value *place) {
  (void)sort, (void)place;
  return *(const Keyed *)results->context;
}

static void run_readers_of(const Sorting *s, Keyed keyed, const Poly *place) {
  for (int i = 0; i < s->rows->readers.count; i++) {
    const SortReader *reader = &s->rows->readers.items[i];
    Scope *scope = scope_child(s->scope);
    scope_bind_index(scope, s->rows->place, place);
    const Poly *point = scope_poly(scope, reader->point_of_place);
    scope_bind_index(scope, reader->point.symbol, point);
    build_if(s->b, value_within(s->b, point, reader->point.extent));
    reader_run(scope, reader, &(Results){s, known_at, &keyed, NULL, NULL});
    build_end(s->b);
  }
}

static void store_key(const Sweep *sweep, const Poly *held) {
  const Sorting *s = &sweep->s;
  Builder *b = s->b;
  const Poly *zero = build_int(b, 0);
  Memory *record = records_declare(s, "record", 1, NULL);
  const Value *word = first_word(s, record, zero);
  move_record(s, word, first_word(s, sweep->ordered, held));
  const Poly *shift = build_int(b, digit_shift(s->plan, sweep->number));
  const Poly *digit =
      build_index_from(b, "digit", code_digit(b, word, shift), zero, build_int(b, DIGIT_COUNT - 1));
  const Value *offset = value_element(b, sweep->offsets, POLYS(digit));
  const Poly *place = build_index_from(
      b, "place",
      value_binary(b, OP_ADD, offset, value_cast(b, value_index(b, held), offset->type)), zero,
      poly_add_int(s->length, -1));
  if (sweep->number == sort_key_digits(s->plan) - 1 && s->plan->reads_at_once)
    run_readers_of(s, record_unpack(s, record, POLYS(zero)), place);
  else
    move_record(s, stored_at(s, sweep->number, place), word);
}

static void store_tile(const Sweep *sweep) {
  const Sorting *s = &sweep->s;
  Builder *b = s->b;
  const Poly *item = build_slot(b, "n", build_int(b, s->plan->items));
  const Poly *held = poly_add(s->member, poly_mul_int(item, s->plan->threads));
  for (int copy = 0; build_both(b, sweep->is_whole, copy); copy++) {
    build_for_slot(b, item);
    build_if(b, copy ? value_less(b, poly_add(sweep->origin, held), s->length)
                     : value_int(b, TYPE_BOOL, true));
    store_key(sweep, held);
    build_end(b);
    build_end(b);
  }
}

static void lower_pass(const Lowering *lowering, int number) {
  const SortPlan *plan = lowering->group->sort;
  const Poly *blocks = poly_mul(plan->rows.rows, most_tiles(plan));
  KernelShape shape = {"pass", .grid = {blocks}, .min_blocks = plan->min_blocks};
  Sweep sweep = {sorting_begin(lowering, plan, shape), .number = number};
  Sorting *s = &sweep.s;
  sweep.tile = sorting_enter_part(s, take_ticket(&sweep, blocks), most_tiles(plan));
  sweep.origin = poly_mul_int(sweep.tile, sort_tile(plan));
  build_return_unless(s->b, value_less(s->b, sweep.origin, s->length));
  sweep.is_whole = value_less(s->b, poly_add_int(sweep.origin, sort_tile(plan) - 1), s->length);
  order_tile(&sweep, load_tile(&sweep));
  store_tile(&sweep);
  lowering_end_kernel(lowering, s->scope);
}

// ---- Readers in a launch of their own ----

static Keyed sorted_at(const Results *results, const Term *sort, const Value *place) {
  (void)sort;
  const Sorting *s = results->s;
  Builder *b = s->b;
  const Poly *zero = build_int(b, 0);
  Memory *record = records_declare(s, "record", 1, value_int(b, s->plan->record.word, 0));
  build_if(b, value_less(b, zero, s->length));
  move_record(s, first_word(s, record, zero),
              stored_at(s, sort_key_digits(s->plan) - 1, place_within(s, place, s->length)));
  build_end(b);
  return record_unpack(s, record, POLYS(zero));
}

static void lower_readers(const Lowering *lowering) {
  const SortPlan *plan = lowering->group->sort;
  const Poly *points = sort_points(&plan->rows);
  for (int i = 0; i < plan->rows.readers.count; i++)
    if (plan->rows.readers.items[i].walk.symbol) points = poly_add(points, plan->rows.longest);
  const Poly *parts = poly_ceil_div_int(points, sort_tile(plan));
  Sorting s =
      sorting_begin(lowering, plan, (KernelShape){.grid = {poly_mul(plan->rows.rows, parts)}});
  const Poly *part = sorting_enter_part(&s, build_block_index(s.b, 0), parts);
  readers_run(&(Results){&s, sorted_at, NULL, NULL, NULL},
              poly_add(poly_mul_int(part, plan->threads), s.member),
              poly_mul_int(parts, plan->threads));
  lowering_end_kernel(lowering, s.scope);
}

void radix_lower(const Lowering *lowering) {
  const SortPlan *plan = lowering->group->sort;
  lowering_zero(lowering, plan->counts);
  lower_counting(lowering);
  for (int pass = 0; pass < sort_key_digits(plan); pass++) lower_pass(lowering, pass);
  if (!plan->reads_at_once) lower_readers(lowering);
}
