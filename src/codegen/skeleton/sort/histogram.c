// Finds the key of a rank without sorting. A pass counts one digit of the keys whose higher digits
// are those found so far, and the counts show which digit the rank has. An argsort goes on to the
// digits of the tags, which part equal keys.
//
// Each point of each reader has a block, which makes every pass. With a split it has several, and a
// launch for each pass, which finds the earlier digits again from the counts in memory.
#include "codegen/skeleton/sort/parts.h"
#include "codegen/tile/patch.h"

// The search for one sort's rank.
typedef struct {
  Keyed found;       // the digits so far, in their places
  const Value *rank; // among the keys that have them
} Search;

typedef struct {
  Sorting s;
  const Poly *part, *point;
  Memory *counts;
  Search *searches;
  int count;
  const SortReader *reader; // whose effect is being run
  // Of the current pass:
  bool is_of_tags;
  const Poly *shift;
} Finder;

static int all_digits(const SortPlan *plan) {
  return sort_key_digits(plan) + digits_in(plan->record.tag_bits);
}

// ---- Points ----

// Calls `visit` for the reader that has the block's point, in a scope that knows the point.
static void at_point(Finder *f, void (*visit)(Finder *f, Scope *scope)) {
  Builder *b = f->s.b;
  const Poly *point = f->point;
  for (int i = 0; i < f->s.rows->readers.count; i++) {
    f->reader = &f->s.rows->readers.items[i];
    Axis axis = f->reader->point;
    build_if(b, value_within(b, point, axis.extent));
    Scope *scope = scope_child(f->s.scope);
    if (axis.symbol) scope_bind_index(scope, axis.symbol, point);
    visit(f, scope);
    build_end(b);
    point = poly_sub(point, axis.extent);
  }
}

static void set_ranks(Finder *f, Scope *scope) {
  const SortReader *reader = f->reader;
  for (int i = 0; i < reader_ranks(reader); i++) {
    const Term *rank = reader->rank ? reader->rank
                                    : term_highest_rank(reader->effects.items[0],
                                                        &(TermList){&reader->sorts.items[i], 1, 0});
    build_store(f->s.b, f->searches[i].rank,
                value_cast(f->s.b, lower_term(scope, rank), f->s.rows->count_type));
  }
}

static Finder begin_finder(const Lowering *lowering, const char *name, int parts, int threads) {
  const SortPlan *plan = lowering->group->sort;
  const Poly *points = sort_points(&plan->rows), *each = poly_mul_int(points, parts);
  KernelShape shape = {name, .grid = {poly_mul(plan->rows.rows, each)}, .block = {threads}};
  Finder f = {sorting_begin(lowering, plan, shape), .count = sort_most_ranks(&plan->rows)};
  Builder *b = f.s.b;
  const Poly *share = sorting_enter_part(&f.s, build_block_index(b, 0), each);
  f.part = poly_mod_int(share, parts);
  f.point = tiling_index(b, "point", poly_div_int(share, parts), points);
  f.searches = NEW_ARRAY(builder_arena(b), Search, f.count);
  Type code = key_code_type(plan->rows.format), tag = sorting_tag_type(&f.s),
       count = plan->rows.count_type;
  for (int i = 0; i < f.count; i++)
    f.searches[i] = (Search){{build_variable(b, "found", code, value_int(b, code, 0)),
                              build_variable(b, "found_tag", tag, value_int(b, tag, 0))},
                             build_variable(b, "rank", count, value_int(b, count, 0))};
  at_point(&f, set_ranks);
  return f;
}

static Keyed found_at(const Results *results, const Term *sort, const Value *place) {
  (void)place;
  const Finder *f = results->context;
  int number = 0;
  while (!f->reader->rank && f->reader->sorts.items[number] != sort) number++;
  return f->searches[number].found;
}

static void run_reader(Finder *f, Scope *scope) {
  reader_run(scope, f->reader, &(Results){&f->s, found_at, f, NULL, NULL});
}

static void finish(const Lowering *lowering, Finder *f) {
  build_return_unless(f->s.b, value_less(f->s.b, f->s.member, build_int(f->s.b, 1)));
  at_point(f, run_reader);
  lowering_end_kernel(lowering, f->s.scope);
}

// ---- A pass ----

static void enter_pass(Finder *f, const Poly *pass, bool is_of_tags) {
  int last = (is_of_tags ? all_digits(f->s.plan) : sort_key_digits(f->s.plan)) - 1;
  f->is_of_tags = is_of_tags;
  f->shift = poly_mul_int(poly_sub(build_int(f->s.b, last), pass), DIGIT_BITS);
}

static const Value *word_of(const Finder *f, Keyed keyed) {
  return f->is_of_tags ? keyed.tag : keyed.code;
}

static void count_key(const Sorting *s, Keyed key, const Poly *column, const void *finder) {
  (void)column;
  const Finder *f = finder;
  Builder *b = s->b;
  for (int i = 0; i < f->count; i++) {
    Keyed found = f->searches[i].found;
    const Value *rest = value_binary(b, OP_BIT_XOR, word_of(f, key), word_of(f, found));
    rest = build_let(b, "rest", value_binary(b, OP_SHIFT_RIGHT, rest, value_index(b, f->shift)));
    build_if(b, value_and(b, f->is_of_tags ? value_binary(b, OP_EQUAL, key.code, found.code) : NULL,
                          value_binary(b, OP_LESS, rest, value_int(b, rest->type, DIGIT_COUNT))));
    counts_add_one(s, f->counts, i, rest);
    build_end(b);
  }
}

// `first` is the count of digit 0.
static void find_digit(const Finder *f, int number, const Value *first) {
  Builder *b = f->s.b;
  const Search *search = &f->searches[number];
  const Value *word = word_of(f, search->found);
  const Value *digit = build_call_result(
      b, "digit",
      value_call(b, TYPE_I32, "hd_find_digit", NO_POLYS,
                 VALUES(value_address(b, first), value_address(b, search->rank))));
  digit =
      value_binary(b, OP_SHIFT_LEFT, value_cast(b, digit, word->type), value_index(b, f->shift));
  build_store(b, word, value_binary(b, OP_BIT_OR, word, digit));
}

// ---- In one block ----

static void lower_passes(Finder *f, int first, int end, bool are_of_tags) {
  Builder *b = f->s.b;
  const Poly *zero = build_int(b, 0);
  enter_pass(
      f,
      build_for(b, "pass", build_int(b, first), build_int(b, end), build_int(b, 1), UNROLL_NEVER),
      are_of_tags);
  counts_clear(&f->s, f->counts);
  keys_visit(&f->s, zero, count_key, f);
  for (int i = 0; i < f->count; i++)
    find_digit(f, i, value_element(b, f->counts, POLYS(build_int(b, i), zero)));
  build_barrier(b);
  build_end(b);
}

static void lower_whole(const Lowering *lowering) {
  const SortPlan *plan = lowering->group->sort;
  Finder f = begin_finder(lowering, NULL, 1, plan->threads);
  f.counts = counts_declare(&f.s, f.count);
  lower_passes(&f, 0, sort_key_digits(plan), false);
  if (plan->record.tag_bits) lower_passes(&f, sort_key_digits(plan), all_digits(plan), true);
  finish(lowering, &f);
}

// ---- With a split ----

static const Poly *stored_counts(const Finder *f, int number, int pass) {
  Builder *b = f->s.b;
  const Poly *at[] = {f->s.row, f->point, build_int(b, number), build_int(b, pass),
                      build_int(b, 0)};
  return tensor_offset(builder_algebra(b), f->s.plan->counts, at);
}

// Finds the digits of the passes before `end`, and enters that one.
static void replay(Finder *f, int end) {
  Builder *b = f->s.b;
  Memory *stored = scope_memory(f->s.scope, f->s.plan->counts);
  for (int pass = 0; pass <= end; pass++) {
    enter_pass(f, build_int(b, pass), pass >= sort_key_digits(f->s.plan));
    for (int i = 0; pass < end && i < f->count; i++)
      find_digit(f, i, value_element(b, stored, POLYS(stored_counts(f, i, pass))));
  }
}

static void lower_split_pass(const Lowering *lowering, int pass) {
  const SortPlan *plan = lowering->group->sort;
  Finder f = begin_finder(lowering, "count", plan->split, plan->threads);
  f.counts = counts_declare(&f.s, f.count);
  replay(&f, pass);
  counts_clear(&f.s, f.counts);
  keys_visit(&f.s, f.part, count_key, &f);
  for (int i = 0; i < f.count; i++)
    counts_flush(&f.s, f.counts, i, scope_memory(f.s.scope, plan->counts),
                 stored_counts(&f, i, pass));
  lowering_end_kernel(lowering, f.s.scope);
}

void histogram_lower(const Lowering *lowering) {
  const SortPlan *plan = lowering->group->sort;
  if (plan->split == 1) {
    lower_whole(lowering);
    return;
  }
  lowering_zero(lowering, plan->counts);
  for (int pass = 0; pass < all_digits(plan); pass++) lower_split_pass(lowering, pass);
  Finder f = begin_finder(lowering, NULL, 1, WARP_SIZE);
  replay(&f, all_digits(plan));
  finish(lowering, &f);
}
