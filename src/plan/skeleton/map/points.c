// How many points a thread of a map takes along each axis.
//
// It takes one vector along the fastest axis, and then enough more to keep the memory busy or to
// share a stencil's rows. The numbers were measured on an H100.
#include "base/integer.h"
#include "plan/skeleton/map/tiler.h"

enum {
  BYTES_IN_FLIGHT = 16, // for each thread
  STENCIL_ROWS = 4,
  TRANSPOSE_SIDE = 64,
};

int tiler_fit(const Tiler *tiler, const Poly *extent, int64_t wish) {
  int64_t known;
  if (poly_is_known(extent, &known) && known <= wish) return (int)int_max(known, 1);
  return (int)class_covering_power(tiler->class, extent, wish);
}

static TiledAxis *find_axis(const Tiler *tiler, const Symbol *symbol) {
  TiledAxis *axis = tiler->tiling->items;
  while (axis->symbol != symbol) axis++;
  return axis;
}

bool tiler_fills_gpu(const Tiler *tiler, int points_per_thread) {
  const Plan *plan = tiler->mapper->plan;
  int64_t threads = (int64_t)plan->target.multiprocessors * plan->target.threads_per_sm;
  return !class_at_most(tiler->class, axes_points(plan->algebra, &tiler->mapper->axes),
                        threads * points_per_thread);
}

// A batch of small matrices would leave most of a tile of powers of two idle.
static int fit_side(const Tiler *tiler, const Poly *extent, int64_t wish) {
  int covering = tiler_fit(tiler, extent, wish);
  if (tiler->tiling->count == 2 || poly_is_known(extent, NULL) || !tiler_fills_gpu(tiler, 1))
    return covering;
  int less = covering / 4 * 3;
  return covering > SHORT_AXIS && class_at_most(tiler->class, extent, less) ? less : covering;
}

static bool shape_transpose(Tiler *tiler) {
  Mapper *mapper = tiler->mapper;
  for (int i = 0; i < mapper->reads.count; i++) {
    const Term *read = mapper->reads.items[i];
    if (!map_wants_shared_tile(mapper, read)) continue;
    TiledAxis *along = &tiler->tiling->items[0];
    TiledAxis *across = find_axis(tiler, map_transposed_axis(mapper, read)->symbol);
    // Rows that are not aligned waste part of a sector at each end, so they are made longer.
    int bytes = type_bytes(read->type);
    int side = along->thread == 1 && bytes < 4 ? 2 * TRANSPOSE_SIDE : TRANSPOSE_SIDE;
    int area = side * TRANSPOSE_SIDE * 4 / (int)int_max(bytes, 4);
    int width = fit_side(tiler, along->extent, side);
    tiler->threads = TILER_THREADS * side / TRANSPOSE_SIDE;
    int height = fit_side(tiler, across->extent, area / width);
    width = fit_side(tiler, along->extent, area / height);
    tiler->lanes[0] = (int)int_min(int_ceil_div(width, along->thread), TILER_THREADS);
    int rows =
        (int)int_floor_power_of_two(int_min(tiler->threads / int_max(tiler->lanes[0], 1), height));
    tiler->lanes[across - tiler->tiling->items] = rows;
    across->thread = (int)int_ceil_div(height, rows);
    for (int n = 0; n < tiler->tiling->count; n++)
      if (!tiler->lanes[n]) tiler->lanes[n] = 1;
    return true;
  }
  return false;
}

// An axis too short to transpose through shared memory goes to one thread whole.
static bool shape_interleaved(Tiler *tiler) {
  Mapper *mapper = tiler->mapper;
  for (int i = 0; i < mapper->reads.count; i++) {
    const Axis *across = map_transposed_axis(mapper, mapper->reads.items[i]);
    if (!across || !map_streams(mapper, mapper->reads.items[i]) ||
        !class_at_most(tiler->class, across->extent, SHORT_AXIS - 1))
      continue;
    find_axis(tiler, across->symbol)->thread = tiler_fit(tiler, across->extent, SHORT_AXIS);
    return true;
  }
  return false;
}

// So does a short axis that nothing is read along, so that what is read is loaded once.
static bool shape_repeated(Tiler *tiler) {
  enum { MOST_REPEATS = 4 };
  const TermList *reads = &tiler->mapper->reads;
  for (int i = 1; i < tiler->tiling->count && reads->count; i++) {
    TiledAxis *axis = &tiler->tiling->items[i];
    int64_t extent;
    bool repeats = poly_is_int(axis->extent, &extent) && extent > 1 && extent <= MOST_REPEATS;
    for (int n = 0; n < reads->count; n++) repeats &= !term_uses(reads->items[n], axis->symbol);
    if (!repeats) continue;
    axis->thread = (int)extent;
    return true;
  }
  return false;
}

// Points that read the same row go to one thread a few at a time, even if they are no vector.
static bool shape_shared_row(Tiler *tiler) {
  enum { SHARING_POINTS = 4 };
  const AxisList *axes = &tiler->mapper->axes;
  TiledAxis *fastest = &tiler->tiling->items[0];
  if (axes->count < 2 || fastest->thread >= SHARING_POINTS ||
      !map_shares_row(tiler->mapper, axes->items[1], axes->items[0]))
    return false;
  fastest->thread = SHARING_POINTS;
  return true;
}

// Short rows that change places, as pixels do when an image is turned, are parts of sectors. A
// block takes a square of them, so that the cache keeps each sector until all of it has been read.
static bool shape_turned_rows(Tiler *tiler) {
  enum { MOST_POINTS = 16 };
  Mapper *mapper = tiler->mapper;
  const TiledAxis *row = &tiler->tiling->items[0];
  for (int i = 0; i < mapper->reads.count; i++) {
    const Axis *across = map_across_short_rows(mapper, mapper->reads.items[i]);
    int bytes = type_bytes(mapper->reads.items[i]->type);
    if (!across || !class_at_most(tiler->class, row->extent, SECTOR_BYTES / bytes)) continue;
    // The narrower its loads, the more of them a thread needs in flight.
    int loads = (int)int_max(WIDEST_ACCESS / (row->thread * bytes), 1);
    find_axis(tiler, across->symbol)->thread =
        tiler_fit(tiler, across->extent, int_min(loads * loads, MOST_POINTS));
    tiler->lanes[1] = loads > 1 ? WARP_SIZE : WARP_SIZE / 2;
    return true;
  }
  return false;
}

// A correlation's shifts share both of its operands, in a thread and then across the block.
static bool shape_correlation(Tiler *tiler) {
  enum { SHIFTS = 8 };
  const Mapper *mapper = tiler->mapper;
  const Term *sliding = mapper->map->sliding;
  for (int i = tiler->tiling->count - 1; sliding && i > 0; i--) {
    TiledAxis *axis = &tiler->tiling->items[i];
    if (!map_correlates(sliding, &mapper->axes, axis->symbol)) continue;
    axis->thread = tiler_fit(tiler, axis->extent, SHIFTS);
    for (int n = 0; n < i; n++) tiler->lanes[n] = n ? 1 : WARP_SIZE;
    tiler->threads = TILER_THREADS / 2;
    return true;
  }
  return false;
}

// The shortest of the fewest runs of at most `most` that cover the axis.
static int even_run(const Tiler *tiler, const Poly *extent, int most) {
  if (!class_at_most(tiler->class, extent, 4 * (int64_t)most)) return most;
  int64_t length;
  if (!poly_is_known(extent, &length)) length = class_estimate(tiler->class, extent);
  length = int_max(length, 1);
  return (int)int_ceil_div(length, int_ceil_div(length, most));
}

// With no halo along the fastest axis, as when channels come last, a long run there shares nothing.
// A thread takes a pair of it, and a patch of the two axes that have one, or a run of a long row.
static bool shape_channels_last(Tiler *tiler) {
  enum { FEWEST_BUILT_IN = 32, MOST_BUILT_IN = 2048 };
  TiledAxis *axes = tiler->tiling->items;
  if (tiler->tiling->count < 2 || map_has_overlap(tiler->mapper, axes[0].symbol) ||
      !map_has_overlap(tiler->mapper, axes[1].symbol))
    return false;
  bool has_two = tiler->tiling->count > 2 && map_has_overlap(tiler->mapper, axes[2].symbol);
  if (!has_two && !tiler->mapper->map->sliding) return false;
  // Every load is so many channels from the last. As a constant that costs no instruction, which
  // gains a 7 x 7 filter a quarter on an H100. The limits are those of the usual networks.
  class_require_round(tiler->class, axes[0].extent, FEWEST_BUILT_IN, MOST_BUILT_IN);
  axes[0].thread =
      (int)int_min(axes[0].thread, type_bytes(tiler->mapper->places.items[0]->type) < 4 ? 2 : 1);
  if (has_two && map_slides_long_rows(tiler->mapper)) {
    axes[1].thread = even_run(tiler, axes[1].extent, 4 * STENCIL_ROWS);
  } else {
    axes[1].thread = tiler_fit(tiler, axes[1].extent, has_two ? STENCIL_ROWS : 8 * STENCIL_ROWS);
    if (has_two) axes[2].thread = tiler_fit(tiler, axes[2].extent, 2 * (int64_t)STENCIL_ROWS);
  }
  tiler->threads = TILER_THREADS / 2;
  return true;
}

// The slowest axis with a halo gets most of a thread's points, and the next one a pair. A block is
// one thread deep along the first, since long rows keep its reads together in memory.
static bool shape_stencil(Tiler *tiler) {
  enum { HEAVY_POINT = 64, WIDE_RUN = 8, LONG_STAR = 320 };
  Mapper *mapper = tiler->mapper;
  TiledAxis *halos[2] = {NULL, NULL};
  for (int i = tiler->tiling->count - 1; i > 0 && !halos[1]; i--)
    if (map_has_overlap(mapper, tiler->tiling->items[i].symbol))
      halos[halos[0] != NULL] = &tiler->tiling->items[i];
  if (!halos[0]) return false;

  int run = tiler->tiling->items[0].thread;
  bool is_heavy = !halos[1] && !mapper->map->sliding &&
                  term_cost(mapper->group->tasks.items[0]->effect) > HEAVY_POINT;
  bool is_deep = (run == 1 && !halos[1]) || (is_heavy && run < WIDE_RUN);
  halos[0]->thread = tiler_fit(tiler, halos[0]->extent, is_deep ? 2 * STENCIL_ROWS : STENCIL_ROWS);
  if (halos[1]) {
    tiler->lanes[tiler->tiling->count - 1] = 1;
    halos[1]->thread = tiler_fit(tiler, halos[1]->extent, run < WIDE_RUN ? 2 : 1);
    // The arms of a long star share little between the pair, and would spill with open sizes.
    // Single elements reach that point sooner, as each needs an address.
    mapper->is_long_star = map_window_registers(mapper) > (run > 1 ? LONG_STAR : STENCIL_REGISTERS);
    if (mapper->is_long_star) halos[1]->thread = 1;
    // With no pair, it takes neighbouring threads to share those rows, through the cache.
    if (halos[1]->thread == 1) tiler->lanes[0] = WARP_SIZE;
  }
  // A tall window's rows come from the cache if the block has several threads down them.
  if (mapper->map->sliding) tiler->lanes[0] = WARP_SIZE;
  tiler->threads = TILER_THREADS / 2;
  return true;
}

// Whether the term uses the index, itself or through a subscript that is read from an array.
static bool follows_index(const Mapper *mapper, const Term *term, const Symbol *index) {
  SymbolList followers = {0};
  LIST_PUSH(mapper->plan->arena, &followers, index);
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    TermList binds = term_find(mapper->group->tasks.items[i]->effect, TERM_BIND);
    for (int n = binds.count - 1; n >= 0; n--)
      if (binds.items[n]->bound.count &&
          term_uses_any(binds.items[n]->operands.items[1], &followers))
        LIST_PUSH(mapper->plan->arena, &followers, binds.items[n]->bound.items[0]);
  }
  return term_uses_any(term, &followers);
}

static void shape_stream(Tiler *tiler) {
  Mapper *mapper = tiler->mapper;
  TiledAxis *fastest = &tiler->tiling->items[0];
  bool is_indirect = term_find(mapper->group->tasks.items[0]->effect, TERM_BIND).count > 0;
  // What is looked up once for a whole row does not grow with the thread's points.
  int64_t bytes = 0;
  for (int i = 0; i < mapper->reads.count; i++)
    if (map_streams(mapper, mapper->reads.items[i]) &&
        (!is_indirect || follows_index(mapper, mapper->reads.items[i], fastest->symbol)))
      bytes += type_bytes(mapper->reads.items[i]->type);
  bytes = int_max(bytes, map_stored_bytes(mapper, mapper->places.items[0])) * fastest->thread;
  // A gather waits twice for memory, and a scatter's atomics hold its threads up.
  int64_t wanted = is_indirect ? 2 * BYTES_IN_FLIGHT : BYTES_IN_FLIGHT;
  int repeats = (int)int_floor_power_of_two(int_min(wanted / int_max(bytes, 1), 8));
  // Repeating along the fastest axis keeps a gathered row within one thread.
  bool is_long = !class_at_most(tiler->class, fastest->extent,
                                (int64_t)fastest->thread * repeats * WARP_SIZE - 1);
  if (is_long || tiler->tiling->count == 1)
    fastest->thread *= repeats;
  else
    tiler->tiling->items[1].thread = tiler_fit(tiler, tiler->tiling->items[1].extent, repeats);
  // A multiprocessor would hold one whole block of such threads, and leave much of its room unused.
  if (!mapper->map->sliding && map_window_registers(mapper) > STENCIL_REGISTERS)
    tiler->threads = TILER_THREADS / 2;
}

// Takes points from the axis that has most, until a thread's window fits its registers and its code
// is short enough to compile in a second or two.
static void trim_points(Tiler *tiler) {
  enum { MOST_UNROLLED_COST = 10000 };
  TiledAxis *axes = tiler->tiling->items;
  while (map_window_elements(tiler->mapper) > LARGEST_WINDOW ||
         map_unrolled_cost(tiler->mapper) > MOST_UNROLLED_COST) {
    TiledAxis *fullest = &axes[tiler->tiling->count - 1];
    for (int i = tiler->tiling->count - 2; i >= 0; i--)
      if (axes[i].thread > fullest->thread && (i > 0 || fullest->thread == 1)) fullest = &axes[i];
    if (fullest->thread == 1) return;
    fullest->thread /= 2;
  }
}

// A thread that shares a loop between its points takes them all from one row. If they are no
// vector, it takes as many as leave the row a warp.
static bool shape_ragged(Tiler *tiler) {
  enum { MOST_POINTS = 8 };
  if (!tiler->mapper->map->shares_ranges) return false;
  TiledAxis *fastest = &tiler->tiling->items[0];
  if (fastest->thread == 1)
    fastest->thread = tiler_fit(tiler, poly_ceil_div_int(fastest->extent, WARP_SIZE), MOST_POINTS);
  return true;
}

void tiler_wish_points(Tiler *tiler) {
  Mapper *mapper = tiler->mapper;
  if (!tiler->tiling->count || map_is_serial(mapper)) return;
  TiledAxis *fastest = &tiler->tiling->items[0];
  fastest->thread = mapper->map->vector;
  if (shape_ragged(tiler) || shape_transpose(tiler)) return;
  if (tiler_fills_gpu(tiler, fastest->thread) && !shape_correlation(tiler) &&
      !shape_interleaved(tiler) && !shape_channels_last(tiler) && !shape_stencil(tiler) &&
      !shape_repeated(tiler) && !shape_turned_rows(tiler) && !shape_shared_row(tiler))
    shape_stream(tiler);
  trim_points(tiler);
}
