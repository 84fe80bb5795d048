// Lists the ways to sort a group's rows, as a method and a shape, each with its price.
#include <math.h>

#include "base/integer.h"
#include "plan/skeleton/sort/chooser.h"

enum {
  MOST_ITEMS = 64,       // that a thread's network sorts
  MOST_FILTERED = 32,    // a thread notes those that pass in the bits of a word
  MOST_HELD_BYTES = 288, // of records in a thread's registers
  SMALLEST_BLOCK = 128,  // that is made of several teams
  MOST_RANKS = 8,        // that histograms follow at once
};

// ---- What every method needs ----

static int bits_for(int64_t count) {
  return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 1;
}

// Tags are cut to the rows' length only where that spares a word, or a pass over the keys.
static RecordFormat choose_record(const Chooser *chooser, SortMethod method, bool needs_tags) {
  const SortRows *rows = chooser->rows;
  Type code = key_code_type(rows->format);
  if (!needs_tags) return (RecordFormat){0, false, code, 1};
  bool marks_zeros = rows->gives_keys && type_is_float(rows->format.type);
  int bits = chooser->longest < 0 ? 64 : bits_for(chooser->longest + 1) + marks_zeros;
  if (chooser->longest > 0 && method != SORT_FILTER)
    bits = bits_for(chooser->longest) + marks_zeros;
  if (rows->format.bits + bits <= 32 && method != SORT_HISTOGRAM)
    return (RecordFormat){32 - rows->format.bits, marks_zeros, TYPE_U32, 1};
  int whole = 8 * type_bytes(rows->count_type);
  bits = method == SORT_HISTOGRAM ? (int)int_min(int_round_up(bits, DIGIT_BITS), whole) : whole;
  return (RecordFormat){bits, marks_zeros, TYPE_U64, code == TYPE_U64 || whole > 32 ? 2 : 1};
}

static SortPlan begin(const Chooser *chooser, SortMethod method, int threads, int items) {
  if (chooser->items) items = chooser->items;
  if (chooser->block) threads = (int)int_max(chooser->block / items, 1);
  return (SortPlan){
      *chooser->rows, method,    choose_record(chooser, method, chooser->rows->gives_positions),
      threads,        items,     .vector = 1,
      .teams = 1,     .split = 1};
}

static const char *check_shape(const Chooser *chooser, const SortPlan *sort) {
  Plan *plan = chooser->plan;
  if (chooser->block && chooser->block != sort_tile(sort))
    return text_format(plan->arena, "a thread's %d keys do not divide a tile of %d", sort->items,
                       chooser->block);
  if (sort->items > (sort->method == SORT_FILTER ? MOST_FILTERED : MOST_ITEMS))
    return text_format(plan->arena, "a thread cannot sort %d keys in registers", sort->items);
  bool is_part_warp = sort->method == SORT_MERGE && WARP_SIZE % sort->threads == 0;
  if (sort->threads % WARP_SIZE && !is_part_warp)
    return text_format(plan->arena, "%d threads are not whole warps", sort->threads);
  if (chooser->split && chooser->split != sort->split) return "this method does not split its rows";
  return plan_check_block(plan, (int64_t)sort->threads * sort->teams, sort_shared_bytes(sort));
}

static bool is_same(const SortPlan *a, const SortPlan *b) {
  return a->method == b->method && a->threads == b->threads && a->items == b->items &&
         a->split == b->split && a->is_reversed == b->is_reversed &&
         a->has_rounds == b->has_rounds && !a->if_short == !b->if_short;
}

static void offer(Chooser *chooser, SortPlan sort) {
  const char *refusal = check_shape(chooser, &sort);
  if (refusal) {
    chooser->refusal = refusal;
    return;
  }
  for (int i = 0; i < chooser->candidates.count; i++)
    if (is_same(&chooser->candidates.items[i].sort, &sort)) return;
  Pricer pricer = chooser->pricer;
  sort_price_plan(&pricer, &sort);
  Candidate candidate = {sort, 0, chooser->candidates.count};
  for (int i = 0; i < pricer.prices.count; i++) candidate.seconds += pricer.prices.items[i].seconds;
  LIST_PUSH(chooser->plan->arena, &chooser->candidates, candidate);
}

// The splits of a row into shares of at least a tile, up to enough to fill the GPU several times.
static void offer_splits(Chooser *chooser, SortPlan sort) {
  enum { BLOCKS_TO_FILL = 16 };
  Plan *plan = chooser->plan;
  int64_t rows = int_max(class_magnitude(&plan->class, sort.rows.row.extent), 1);
  int64_t most = int_min(plan->target.multiprocessors * BLOCKS_TO_FILL / rows,
                         class_magnitude(&plan->class, sort.rows.longest) / sort_tile(&sort));
  if (chooser->split) sort.split = chooser->split;
  do offer(chooser, sort);
  while (!chooser->split && (sort.split *= 2) <= most);
}

static bool has_steady_rows(const SortRows *rows) {
  return rows->longest && rows->most_rows && poly_steady_bounds(sort_points(rows)).high;
}

// ---- Merging ----

// Short rows share a block. So do enough of those that lie side by side to fill two sectors.
static void choose_teams(const Target *target, SortPlan *sort) {
  const SortRows *rows = &sort->rows;
  if (!int_is_power_of_two(sort->threads) || (!rows->row.symbol && sort->threads >= WARP_SIZE))
    return;
  sort->teams = (int)int_max(SMALLEST_BLOCK / sort->threads, 1);
  int abreast = 2 * SECTOR_BYTES * 8 / (int)int_max(rows->format.bits, 16);
  for (SortPlan wider = *sort; rows_run_abreast(rows) && sort->teams < abreast; *sort = wider) {
    wider.teams *= 2;
    if (!sort_resident_blocks(target, &wider)) break;
  }
}

// An odd number of items keeps a team's threads in different banks.
static void offer_merges(Chooser *chooser) {
  const Target *target = &chooser->plan->target;
  chooser->refusal = "its rows may be too long for a block to hold";
  for (int threads = 1; chooser->longest >= 0 && threads <= target->threads_per_block;
       threads *= 2) {
    int64_t items = chooser->block ? chooser->block / threads
                                   : int_ceil_div(chooser->longest, threads) | (threads > 1);
    SortPlan sort = begin(chooser, SORT_MERGE, threads, (int)int_clamp(items, 1, MOST_ITEMS));
    bool spills = items > MOST_ITEMS || sort.items * record_bytes(sort.record) > MOST_HELD_BYTES ||
                  !sort_resident_blocks(target, &sort);
    if (sort_tile(&sort) < chooser->longest || (spills && !chooser->items)) continue;
    choose_teams(target, &sort);
    offer(chooser, sort);
  }
}

SortPlan chooser_merge_up_to(const Chooser *chooser, int length) {
  enum { USUAL_ITEMS = 9 };
  int threads = (int)int_max(int_ceil_power_of_two(int_ceil_div(length, USUAL_ITEMS)), WARP_SIZE);
  int items = (int)int_ceil_div(length, threads) | 1;
  Chooser unpinned = {.rows = chooser->rows, .longest = (int64_t)threads * items};
  SortPlan sort = begin(&unpinned, SORT_MERGE, threads, items);
  if (threads == WARP_SIZE && !rows_run_abreast(&sort.rows))
    sort.teams = SMALLEST_BLOCK / WARP_SIZE;
  sort.skips_long_rows = true;
  return sort;
}

// ---- Filtering ----

static const Term *unchecked(const Term *rank) {
  return rank->kind == TERM_CHECK ? rank->operands.items[1] : rank;
}

// A steady bound on how many ranks from one end a sort reads, or null.
static const Poly *depth_of(const Term *sort, bool is_reversed) {
  const Term *rank = unchecked(sort_rank(sort));
  if (is_reversed)
    rank = term_binary(
        OP_SUB, term_binary(OP_SUB, sort_length(sort), term_int(sort->terms, TYPE_I64, 1)), rank);
  const Poly *highest = rank->kind == TERM_INDEX ? poly_host_bounds(rank->index).high : NULL;
  if (highest) highest = poly_steady_bounds(highest).high;
  if (highest) return poly_add_int(highest, 1);
  int64_t most = term_tight_interval(rank).high;
  return most < INT32_MAX ? poly_int(terms_algebra(sort->terms), most + 1) : NULL;
}

const Poly *filter_depth(const SortRows *rows, bool is_reversed) {
  const Poly *deepest = poly_int(rows->rows->algebra, 1);
  for (int i = 0; i < rows->readers.count; i++) {
    const TermList *sorts = &rows->readers.items[i].sorts;
    for (int n = 0; n < sorts->count; n++) {
      const Poly *depth = depth_of(sorts->items[n], is_reversed);
      if (!depth) return NULL;
      deepest = poly_max(deepest, depth);
    }
  }
  return deepest;
}

int64_t covering_number(Plan *plan, const Poly *poly) {
  int64_t value;
  if (!poly) return -1;
  if (poly_is_known(poly, &value)) return int_max(value, 0);
  return plan->class.is_general ? -1 : class_estimate(&plan->class, poly);
}

// With more room the candidates are sorted less often, and each sort is dearer.
static int choose_room(const SortPlan *sort) {
  enum { AMPLE = 8, FEWEST_EACH = 3, MOST_WORDS = 36 };
  int64_t each = int_ceil_div((int64_t)AMPLE * sort->wanted, sort->threads);
  return (int)(int_clamp(each, FEWEST_EACH, MOST_WORDS * 4 / record_bytes(sort->record) - 1) | 1) *
         sort->threads;
}

static int64_t usual_length(const Chooser *chooser) {
  const SortRows *rows = chooser->rows;
  SizeClass *class = &chooser->plan->class;
  if (!rows->is_packed) return chooser->longest < 0 ? INT32_MAX : chooser->longest;
  return class_magnitude(class, rows->longest) /
         int_max(class_magnitude(class, rows->row.extent), 1);
}

// As many as keep memory busy, unless a warp's share would then be longer than the rows.
static int keys_at_once(const Chooser *chooser) {
  int most = chooser->rows->format.bits > 32 ? 8 : 16;
  return (int)int_clamp(int_ceil_power_of_two(usual_length(chooser)) / WARP_SIZE, 2, most);
}

static void offer_filters(Chooser *chooser, bool is_reversed) {
  enum { MOST_WANTED = 1 << 14 };
  int64_t wanted = covering_number(chooser->plan, filter_depth(chooser->rows, is_reversed));
  if (chooser->longest >= 0 && wanted >= chooser->longest) return;
  for (int threads = WARP_SIZE; wanted > 0 && wanted <= MOST_WANTED && threads <= 512;
       threads *= 2) {
    SortPlan sort = begin(chooser, SORT_FILTER, threads, keys_at_once(chooser));
    sort.is_reversed = is_reversed;
    sort.wanted = (int)wanted;
    sort.room = choose_room(&sort);
    if (sort.room < 2 * wanted) continue;
    if (has_steady_rows(chooser->rows))
      offer_splits(chooser, sort);
    else
      offer(chooser, sort);
  }
}

// Rounds need no bound on anything, and no scratch. But they are quadratic in long rows, and so
// want large blocks, while most ranges from data are short. A merge may then take those.
static void offer_rounds(Chooser *chooser) {
  enum { EACH = 9, AT_ONCE = 8, MOST_THREADS = 1024, MARGIN = 4, LONGEST_SHORT = 4096 };
  int64_t usual = int_clamp(usual_length(chooser), 1, LONGEST_SHORT);
  for (int i = 0; i < chooser->rows->readers.count; i++)
    if (!chooser->rows->readers.items[i].rank) return;
  for (int threads = WARP_SIZE; threads <= MOST_THREADS; threads *= 2) {
    SortPlan sort = begin(chooser, SORT_FILTER, threads, AT_ONCE);
    sort.record = choose_record(chooser, SORT_FILTER, true);
    sort.has_rounds = true;
    sort.room = EACH * sort.threads;
    sort.wanted = sort.room / 2;
    offer(chooser, sort);
    if (!chooser->rows->is_packed || MARGIN * usual > LONGEST_SHORT) continue;
    SortPlan merge = chooser_merge_up_to(chooser, (int)(MARGIN * usual));
    sort.if_short = arena_copy(chooser->plan->arena, &merge, 1, sizeof merge);
    offer(chooser, sort);
  }
}

// ---- Counting digits ----

static void offer_histograms(Chooser *chooser) {
  const SortRows *rows = chooser->rows;
  chooser->refusal = "histograms follow only a few ranks at each point of a box";
  for (int i = 0; i < rows->readers.count; i++)
    if (rows->readers.items[i].walk.symbol ||
        term_find(rows->readers.items[i].effects.items[0], TERM_EACH).count)
      return;
  for (int threads = WARP_SIZE; sort_most_ranks(rows) <= MOST_RANKS && threads <= 512;
       threads *= 2) {
    SortPlan sort = begin(chooser, SORT_HISTOGRAM, threads, keys_at_once(chooser));
    if (has_steady_rows(rows))
      offer_splits(chooser, sort);
    else
      offer(chooser, sort);
  }
}

// Whether every launch surely finds the same bits for the key, and soon. The digits that a pass
// meets must be those that were counted.
static bool is_repeatable(const Term *key) {
  TermList parts = term_subterms(key);
  for (int i = 0; i < parts.count; i++)
    if (type_is_float(parts.items[i]->type) && parts.items[i]->kind == TERM_APPLY &&
        !term_applies_any(parts.items[i], (Op[]){OP_NEGATE, OP_ABS, OP_SELECT}, 3))
      return false;
  return !key->has_reduction && term_cost(key) <= MEASURED.sort.cheap_key;
}

// Rows whose keys are computed, or whose lengths come from data, may need far more scratch than
// their arrays take.
static bool has_room_for_radix(const Chooser *chooser) {
  enum { KEYS_FOR_EACH_BYTE = 2 };
  const Pricer *pricer = &chooser->pricer;
  if (!has_steady_rows(chooser->rows)) return false;
  SizeClass *class = &chooser->plan->class;
  const Poly *keys = poly_mul(chooser->rows->most_rows, chooser->rows->longest);
  if (chooser->rows->is_packed) return !class->is_general && class_at_most(class, keys, SPARE_KEYS);
  return gauge_extent(pricer->gauge, keys) <=
         fmax(SPARE_KEYS, KEYS_FOR_EACH_BYTE * (pricer->read + pricer->written));
}

static void offer_radix(Chooser *chooser) {
  enum { COUNTING_BLOCKS = 4 };
  static const int SHAPES[][2] = {{256, 16}, {256, 8}, {512, 16}, {256, 32}, {512, 32}};
  const SortRows *rows = chooser->rows;
  Plan *plan = chooser->plan;
  chooser->refusal = "a radix sort would need scratch for every row at the most that it could hold";
  for (int i = 0; has_room_for_radix(chooser) && i < COUNT_OF(SHAPES); i++) {
    SortPlan sort = begin(chooser, SORT_RADIX, SHAPES[i][0], SHAPES[i][1]);
    int64_t count = int_max(class_magnitude(&plan->class, rows->row.extent), 1);
    sort.split = (int)int_ceil_div(plan->target.multiprocessors * COUNTING_BLOCKS, count);
    if (chooser->split) sort.split = chooser->split;
    sort.stores_records = !is_repeatable(rows->key);
    sort.reads_at_once = true;
    for (int n = 0; n < rows->readers.count; n++)
      sort.reads_at_once &= rows->readers.items[n].point_of_place != NULL;
    if (sort.threads < DIGIT_COUNT)
      chooser->refusal = "a radix sort needs a thread for each of 256 digits";
    else if (chooser->items || sort_resident_blocks(&plan->target, &sort))
      offer(chooser, sort);
  }
}

// ---- Any method ----

void chooser_offer_method(Chooser *chooser, SortMethod method, bool is_named) {
  switch (method) {
  case SORT_MERGE: offer_merges(chooser); break;
  case SORT_FILTER:
    chooser->refusal = "its ranks are not near one end of the row";
    offer_filters(chooser, false);
    offer_filters(chooser, true);
    if (is_named || chooser->rows->is_packed || !has_room_for_radix(chooser)) offer_rounds(chooser);
    break;
  case SORT_HISTOGRAM: offer_histograms(chooser); break;
  case SORT_RADIX: offer_radix(chooser); break;
  }
}
