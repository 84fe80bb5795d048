// A block of 128 to 512 threads spends a power of two of them on each row, and a thread takes a
// power of two of vectors. Those shapes are priced for the longest row that they would serve, so
// that all the lengths of a row need few binaries between them. A snug shape fits one length, as
// 160 threads of 32 elements fit 5,120, and must earn the compilations that it adds.
#include "plan/skeleton/rows/candidates.h"

#include <math.h>

#include "base/integer.h"

enum { FEWEST_THREADS = 128, MOST_THREADS = 512, PLAIN_POINTS = 16, MOST_POINTS = 64 };
enum { MOST_ROWS = 4, MOST_WINDOWS = 8, LONGEST_LINE = 9 }; // in a thread
enum { MOST_SNUG_VECTORS = 8 };
enum { MOST_NARROW_STEPS = 8 }; // along a row that less than a warp shares

// ---- Ranking ----

static double doublings(double value, double plain) { return fmax(log2(value / plain), 0); }

// A chain's block has no loads in flight while it waits, so its threads had better take more.
static double points_margin(const RowSearch *search, RowCandidate candidate) {
  enum { PLAIN_BYTES = 128 };
  const MeasuredRowMargins *margins = &MEASURED.rows.margins;
  const RowSpace *space = search->pricer->space;
  RowShape shape = candidate.shape;
  const Poly *extent = range_extent(space->column);
  double points = shape.row.each * shape.column.each;
  double plain = candidate.is_chained ? MOST_POINTS : PLAIN_POINTS;
  int run = space->is_lengthwise ? row_space_run(space) : shape.vector;
  bool is_rounded = space->is_lengthwise && extent && !poly_is_known(extent, NULL) &&
                    int_is_power_of_two(shape.column.threads * shape.column.each);
  return margins->fewer * doublings(plain, points) +
         (margins->more + is_rounded * margins->open) * doublings(points, plain) +
         margins->many * doublings(points, 2 * plain) +
         margins->heavy *
             doublings(points * search->point_bytes / row_space_run(space), PLAIN_BYTES) +
         margins->row * doublings(shape.row.each, run) +
         margins->narrow * (shape.vector < search->vector);
}

// As with a map, each step away from the plainest candidate must earn a margin. That one has 16
// points of one row in a thread, in whole vectors, and just the block's own registers for the row.
static double margin(const RowSearch *search, RowCandidate candidate) {
  const MeasuredRowMargins *margins = &MEASURED.rows.margins;
  const RowSpace *space = search->pricer->space;
  RowShape shape = candidate.shape;
  double sum = points_margin(search, candidate) + margins->cluster * candidate.is_cluster +
               margins->staged * candidate.is_staged + margins->chain * candidate.is_chained;
  sum +=
      (space->is_lengthwise ? margins->split_along : margins->split_across) * log2(candidate.split);
  if (space->is_lengthwise && shape.row.threads * shape.column.threads > FEWEST_THREADS)
    sum += margins->team * log2(shape.row.threads);
  if (!range_extent(space->column))
    sum += margins->ragged * doublings(WARP_SIZE, shape.column.threads);
  return sum;
}

static double price(const RowSearch *search, RowCandidate candidate) {
  return search->price(search, candidate) * (1 + margin(search, candidate));
}

static void rank(RowSearch *search, RowCandidate candidate, double seconds) {
  ranking_add(search->plan->arena, &search->ranking, &candidate, sizeof candidate, seconds);
}

RowCandidate row_ranked(const Ranking *ranking, int place) {
  return *(const RowCandidate *)ranking->items[place].candidate;
}

void row_search_add(RowSearch *search, RowCandidate candidate) {
  rank(search, candidate, price(search, candidate));
}

static bool is_pinned(const Knobs *pins) {
  return knobs_has(pins, KNOB_BLOCK) || knobs_has(pins, KNOB_WARP) ||
         knobs_has(pins, KNOB_THREAD) || knobs_has(pins, KNOB_VECTOR);
}

static void consider(RowSearch *search, RowShape shape) {
  if (is_pinned(search->pinned)) {
    Group trial = {.pinned = *search->pinned};
    if (row_shape_tile(search->plan, &trial, search->pricer->space, &shape)) return;
  }
  // Vectors that cannot be peeled are single elements again.
  bool is_futile =
      search->may_go_without_vectors && shape.vector > 1 && !row_shape_can_peel(shape, 1);
  if (!is_futile || knobs_has(search->pinned, KNOB_VECTOR)) search->consider(search, shape);
}

// ---- Listing ----

static int64_t covering_power(double extent) {
  return int_ceil_power_of_two((int64_t)fmin(extent, INT32_MAX));
}

// Threads that read less than a sector between them leave the rest of it to a later step.
static bool fills_sector(const RowSpace *space, Share share, double extent) {
  int elements = share.threads * share.each;
  return elements * space->element_bytes >= SECTOR_BYTES || elements >= extent;
}

static void consider_blocks(RowSearch *search, Share column, int rows, int vector) {
  const RowPricer *pricer = search->pricer;
  const RowSpace *space = pricer->space;
  if (!space->row.symbol) {
    if (column.threads >= WARP_SIZE) consider(search, (RowShape){{1, 1}, column, vector});
    return;
  }
  if (space->is_lengthwise && rows == 1 && column.threads < WARP_SIZE &&
      column.threads * column.each * MOST_NARROW_STEPS < pricer->length)
    return;
  for (int threads = FEWEST_THREADS; threads <= MOST_THREADS; threads *= 2) {
    Share row = {threads / column.threads, rows};
    if (row.threads && (space->is_lengthwise ? fills_sector(space, column, pricer->length)
                                             : fills_sector(space, row, pricer->rows)))
      consider(search, (RowShape){row, column, vector});
  }
}

// Windows share their loads within one line of a filter: all of a short one, or part of a long one.
static void consider_windows(RowSearch *search, Share column, int vector) {
  const AxisList *parts = &search->pricer->space->row_parts;
  int64_t line;
  bool is_short = poly_is_int(parts->items[parts->count - 1].extent, &line) && line <= LONGEST_LINE;
  for (int rows = 2; rows <= LONGEST_LINE && rows * column.each <= MOST_POINTS; rows++)
    if (is_short ? rows == line : int_is_power_of_two(rows) && rows <= MOST_WINDOWS)
      consider(search, (RowShape){{1, rows}, column, vector});
}

// A thread may take the rows that share their reads, or several short ones to have more in flight.
static void consider_rows(RowSearch *search, Share column, int vector) {
  const RowSpace *space = search->pricer->space;
  int least = space->is_lengthwise ? 1 : vector, run = row_space_run(space);
  if (least * column.each > MOST_POINTS) return;
  consider_blocks(search, column, least, vector);
  if (!space->row.symbol || search->takes_one_row) return;
  if (search->slides && space->is_lengthwise && column.threads >= FEWEST_THREADS)
    consider_windows(search, column, vector);
  if (run > 1 && (column.each == vector || run * column.each <= 2 * MOST_POINTS))
    consider_blocks(search, column, run, vector);
  bool is_short = space->is_lengthwise ? column.threads <= WARP_SIZE &&
                                             column.threads * column.each >= search->pricer->length
                                       : vector == 1;
  for (int rows = 2; is_short && run == 1 && rows <= MOST_ROWS; rows *= 2)
    if (rows * column.each <= MOST_POINTS / 2) consider_blocks(search, column, rows, vector);
}

static void list_plain(RowSearch *search, int vector) {
  const RowSpace *space = search->pricer->space;
  int least = space->is_lengthwise ? vector : 1;
  int64_t most = covering_power(search->pricer->length);
  if (!range_extent(space->column)) most *= 2;
  most = int_max(most, (int64_t)least * (space->row.symbol ? 1 : WARP_SIZE));
  for (int each = least; each <= search->most_each; each *= 2)
    for (int threads = 1; threads <= MOST_THREADS && threads * each <= most; threads *= 2)
      consider_rows(search, (Share){threads, each}, vector);
}

// A power of two within a warp, or else any number of warps.
static int64_t threads_to_hold(double length, int each) {
  int64_t threads = (int64_t)fmin(ceil(length / each), INT32_MAX);
  return int_min(int_ceil_power_of_two(threads), int_round_up(threads, WARP_SIZE));
}

static void list_snug_columns(RowSearch *search, int vector) {
  double length = search->pricer->length;
  for (int each = vector; each <= MOST_POINTS; each += vector) {
    int64_t threads = threads_to_hold(length, each);
    if ((each <= MOST_SNUG_VECTORS * vector || int_is_power_of_two(each)) &&
        threads <= MOST_THREADS && threads * each < covering_power(length))
      consider_rows(search, (Share){(int)threads, each}, vector);
  }
}

// With a thread for each of a few rows, a warp reads whole lines of an array's last two axes.
static void list_snug_rows(RowSearch *search, int vector) {
  int runs = (int)ceil(search->pricer->rows / vector);
  for (int each = 1; each * vector <= MOST_POINTS && !int_is_power_of_two(runs); each *= 2)
    for (int threads = FEWEST_THREADS; threads <= MOST_THREADS; threads *= 2)
      consider(
          search,
          (RowShape){{runs, vector}, {(int)int_floor_power_of_two(threads / runs), each}, vector});
}

typedef void Lister(RowSearch *search, int vector);

static void list(RowSearch *search, Lister *lister) {
  if (search->may_go_without_vectors) lister(search, 1);
  lister(search, search->vector);
}

// ---- Searching ----

static bool has_few_rows(const RowSpace *space, int vector) {
  return !space->is_lengthwise && space->rows <= (int64_t)WARP_SIZE * vector &&
         space->length > ROUGHLY_SIZED / space->rows;
}

Gauge row_search_gauge(Plan *plan, const RowSpace *space, int vector) {
  int64_t rows;
  return (Gauge){plan, .class = &plan->class,
                 .is_fine =
                     has_few_rows(space, vector) &&
                     class_require_constant(&plan->class, space->row.extent, space->rows, &rows)};
}

// A rounded length stands for shorter ones too, which leave a long step's threads idle.
static void weigh_shorter_rows(RowSearch *search) {
  const double SHORTER = 0.7;
  RowSearch longest = *search;
  search->ranking.count = 0;
  search->pricer->length = ceil(search->pricer->length * SHORTER);
  for (int i = 0; i < longest.ranking.count; i++) {
    RowCandidate candidate = row_ranked(&longest.ranking, i);
    rank(search, candidate, longest.ranking.items[i].seconds + price(search, candidate) / SHORTER);
  }
}

// The snug shapes replace the ranking if the best of them saves enough over its best.
static void contest_with_snug(RowSearch *search) {
  const MeasuredRowMargins *margins = &MEASURED.rows.margins;
  RowSearch snug = *search;
  snug.ranking.count = 0;
  list(&snug, list_snug_columns);
  if (!snug.ranking.count) return;
  double seconds = snug.ranking.items[0].seconds * (1 + margins->snug) + margins->snug_seconds;
  if (!search->ranking.count || seconds < price(search, row_ranked(&search->ranking, 0)))
    search->ranking = snug.ranking;
}

static void list_all(RowSearch *search) {
  RowPricer *pricer = search->pricer;
  const RowSpace *space = pricer->space;
  const Poly *extent = range_extent(space->column);
  bool is_open = extent && !poly_is_known(extent, NULL);
  bool is_rounded = is_open && !search->is_always_snug;
  if (!poly_is_known(space->row.extent, NULL)) pricer->rows = (double)space->rows;
  if (is_open) pricer->length = (double)(is_rounded ? row_space_capacity(space) : space->length);
  list(search, list_plain);
  if (has_few_rows(space, search->vector) && poly_is_known(space->row.extent, NULL))
    list(search, list_snug_rows);
  if (is_rounded) weigh_shorter_rows(search);
  if (!extent || !search->wants_one_step || (is_open && !space->is_lengthwise)) return;
  if (is_open) pricer->length = (double)space->length;
  if (is_rounded)
    contest_with_snug(search);
  else
    list(search, list_snug_columns);
}

Ranking row_search_run(RowSearch *search, ClassCheckpoint checkpoint) {
  list_all(search);
  class_roll_back(&search->plan->class, checkpoint);
  RowShape plain = {{1, 1},
                    {MOST_THREADS, PLAIN_POINTS},
                    search->pricer->space->is_lengthwise ? search->vector : 1};
  if (!search->ranking.count) rank(search, (RowCandidate){plain, .split = 1}, 0);
  return search->ranking;
}

// ---- For the tuner ----

static void set_share(Arena *arena, Knobs *knobs, const Symbol *symbol, Share share) {
  knobs_set(arena, knobs, KNOB_BLOCK, symbol->name, share.threads * share.each);
  knobs_set(arena, knobs, KNOB_THREAD, symbol->name, share.each);
}

Knobs row_shape_knobs(Arena *arena, const Group *group, const RowSpace *space, RowShape shape) {
  Knobs knobs = knobs_copy(arena, &group->chosen);
  if (space->row.symbol) set_share(arena, &knobs, space->row.symbol, shape.row);
  set_share(arena, &knobs, space->column.symbol, shape.column);
  knobs_set(arena, &knobs, KNOB_VECTOR, NULL, shape.vector);
  knobs.settings[KNOB_PREFETCH] = group->pinned.settings[KNOB_PREFETCH];
  return knobs;
}

static bool can_run(const Plan *plan, const RowSpace *space, RowShape shape) {
  int threads = shape.row.threads * shape.column.threads;
  return threads >= WARP_SIZE && threads <= plan->target.threads_per_block && shape.column.each &&
         (space->row.symbol || shape.row.threads * shape.row.each == 1);
}

void row_shape_add_neighbours(Plan *plan, Group *group, const RowSpace *space, RowShape shape) {
  Share row = shape.row, column = shape.column;
  const Share shares[][2] = {
      {row, {column.threads / 2, column.each * 2}}, {row, {column.threads * 2, column.each / 2}},
      {{row.threads * 2, row.each}, column},        {{row.threads / 2, row.each}, column},
      {row, {column.threads * 2, column.each}},     {row, {column.threads, column.each * 2}},
      {row, {column.threads, column.each / 2}},     {{row.threads, row.each * 2}, column},
  };
  for (int i = 0; i < COUNT_OF(shares); i++) {
    RowShape other = {shares[i][0], shares[i][1], shape.vector};
    if (can_run(plan, space, other))
      LIST_PUSH(plan->arena, &group->neighbours, row_shape_knobs(plan->arena, group, space, other));
  }
}
