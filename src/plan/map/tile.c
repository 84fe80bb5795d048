// A map's tiling: how many points a thread takes along each axis, and how many threads a block has.
//
// A thread takes one vector along the fastest axis, and then enough more to keep the memory busy or
// to share a stencil's rows. Threads fill the fastest axis first. The numbers were measured on an
// H100.
#include "base/integer.h"
#include "plan/map/steps.h"

enum {
  THREADS = 256,
  BIN_THREADS = 1024,   // few blocks, so few copies of the bins to merge
  LOOP_THREADS = 64,    // loops have few points, which must still spread over every multiprocessor
  BYTES_IN_FLIGHT = 16, // for each thread
  STENCIL_ROWS = 4,
  TRANSPOSE_SIDE = 64,
  MOST_SLOTS = 512, // more would only be spilled
};

typedef struct {
  Mapper *mapper;
  SizeClass *class;
  const Knobs *pinned;
  Tiling *tiling;
  int *lanes;  // the most threads that each axis should get; 0 for no limit
  int threads; // in a block, if there is work for so many
} Tiler;

static int pin(const Tiler *tiler, Knob knob, const TiledAxis *axis) {
  return knobs_get(tiler->pinned, knob, axis->symbol->name, 0);
}

// ---- Points for each thread ----

// How much of an axis to cover, up to `wish`: all of a short one, or else a power of two.
static int fit(const Tiler *tiler, const Poly *extent, int64_t wish) {
  int64_t known;
  if (poly_is_known(extent, &known) && known <= wish) return (int)int_max(known, 1);
  return (int)class_covering_power(tiler->class, extent, wish);
}

static TiledAxis *find_axis(const Tiler *tiler, const Symbol *symbol) {
  TiledAxis *axis = tiler->tiling->items;
  while (axis->symbol != symbol) axis++;
  return axis;
}

static bool fills_gpu(const Tiler *tiler, int points_per_thread) {
  const Plan *plan = tiler->mapper->plan;
  int64_t threads = (int64_t)plan->target.multiprocessors * plan->target.threads_per_sm;
  return !class_at_most(tiler->class, axes_points(plan->algebra, &tiler->mapper->axes),
                        threads * points_per_thread);
}

// A batch of small matrices would leave most of a tile of powers of two idle.
static int fit_side(const Tiler *tiler, const Poly *extent, int64_t wish) {
  int covering = fit(tiler, extent, wish);
  if (tiler->tiling->count == 2 || poly_is_known(extent, NULL) || !fills_gpu(tiler, 1))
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
    tiler->threads = THREADS * side / TRANSPOSE_SIDE;
    int height = fit_side(tiler, across->extent, area / width);
    width = fit_side(tiler, along->extent, area / height);
    tiler->lanes[0] = (int)int_min(int_ceil_div(width, along->thread), THREADS);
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
    find_axis(tiler, across->symbol)->thread = fit(tiler, across->extent, SHORT_AXIS);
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
        fit(tiler, across->extent, int_min(loads * loads, MOST_POINTS));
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
    axis->thread = fit(tiler, axis->extent, SHIFTS);
    for (int n = 0; n < i; n++) tiler->lanes[n] = n ? 1 : WARP_SIZE;
    tiler->threads = THREADS / 2;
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
    axes[1].thread = fit(tiler, axes[1].extent, has_two ? STENCIL_ROWS : 8 * STENCIL_ROWS);
    if (has_two) axes[2].thread = fit(tiler, axes[2].extent, 2 * (int64_t)STENCIL_ROWS);
  }
  tiler->threads = THREADS / 2;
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
  halos[0]->thread = fit(tiler, halos[0]->extent, is_deep ? 2 * STENCIL_ROWS : STENCIL_ROWS);
  if (halos[1]) {
    tiler->lanes[tiler->tiling->count - 1] = 1;
    halos[1]->thread = fit(tiler, halos[1]->extent, run < WIDE_RUN ? 2 : 1);
    // The arms of a long star share little between the pair, and would spill with open sizes.
    // Single elements reach that point sooner, as each needs an address.
    mapper->is_long_star = map_window_registers(mapper) > (run > 1 ? LONG_STAR : STENCIL_REGISTERS);
    if (mapper->is_long_star) halos[1]->thread = 1;
    // With no pair, it takes neighbouring threads to share those rows, through the cache.
    if (halos[1]->thread == 1) tiler->lanes[0] = WARP_SIZE;
  }
  // A tall window's rows come from the cache if the block has several threads down them.
  if (mapper->map->sliding) tiler->lanes[0] = WARP_SIZE;
  tiler->threads = THREADS / 2;
  return true;
}

static void shape_stream(Tiler *tiler) {
  Mapper *mapper = tiler->mapper;
  TiledAxis *fastest = &tiler->tiling->items[0];
  int64_t bytes = 0;
  for (int i = 0; i < mapper->reads.count; i++)
    if (map_streams(mapper, mapper->reads.items[i]))
      bytes += type_bytes(mapper->reads.items[i]->type);
  bytes = int_max(bytes, type_bytes(mapper->places.items[0]->type)) * fastest->thread;
  // A gather waits twice for memory, and a scatter's atomics hold its threads up.
  bool is_indirect = term_find(mapper->group->tasks.items[0]->effect, TERM_BIND).count > 0;
  int64_t wanted = is_indirect ? 2 * BYTES_IN_FLIGHT : BYTES_IN_FLIGHT;
  int repeats = (int)int_floor_power_of_two(int_min(wanted / int_max(bytes, 1), 8));
  // Repeating along the fastest axis keeps a gathered row within one thread.
  bool is_long = !class_at_most(tiler->class, fastest->extent,
                                (int64_t)fastest->thread * repeats * WARP_SIZE - 1);
  if (is_long || tiler->tiling->count == 1)
    fastest->thread *= repeats;
  else
    tiler->tiling->items[1].thread = fit(tiler, tiler->tiling->items[1].extent, repeats);
  // A multiprocessor would hold one whole block of such threads, and leave much of its room unused.
  if (!mapper->map->sliding && map_window_registers(mapper) > STENCIL_REGISTERS)
    tiler->threads = THREADS / 2;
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

static void wish_points(Tiler *tiler) {
  Mapper *mapper = tiler->mapper;
  if (!tiler->tiling->count || map_is_serial(mapper)) return;
  TiledAxis *fastest = &tiler->tiling->items[0];
  fastest->thread = mapper->map->vector;
  if (shape_transpose(tiler)) return;
  if (fills_gpu(tiler, fastest->thread) && !shape_correlation(tiler) && !shape_interleaved(tiler) &&
      !shape_channels_last(tiler) && !shape_stencil(tiler) && !shape_repeated(tiler) &&
      !shape_turned_rows(tiler) && !shape_shared_row(tiler))
    shape_stream(tiler);
  trim_points(tiler);
}

// ---- Completing what the schedule leaves open ----

static int64_t count_threads(const Tiling *tiling, bool within_warp) {
  int64_t threads = 1;
  for (int i = 0; i < tiling->count; i++) {
    const TiledAxis *axis = &tiling->items[i];
    int span = within_warp ? axis->warp : axis->block;
    if (span) threads = int_min(threads * int_max(span / axis->thread, 1), INT32_MAX);
  }
  return threads;
}

// Gives more points to threads whose share is open, slowest axis first, until few enough are left.
static void thin_threads(Tiler *tiler, bool within_warp, int64_t most) {
  for (int i = tiler->tiling->count - 1; i >= 0; i--) {
    TiledAxis *axis = &tiler->tiling->items[i];
    int span = axis->warp ? axis->warp : axis->block;
    while (!pin(tiler, KNOB_THREAD, axis) && axis->thread < span &&
           count_threads(tiler->tiling, within_warp) > most) {
      do axis->thread++;
      while (span % axis->thread);
    }
  }
}

static void keep_within_slices(Tiler *tiler) {
  for (int i = tiler->tiling->count - tiler->mapper->map->slice_axes; i < tiler->tiling->count; i++)
    tiler->lanes[i] = tiler->tiling->items[i].thread = 1;
}

static void apply_pins(Tiler *tiler) {
  bool has_warps = knobs_has(tiler->pinned, KNOB_WARP);
  for (int i = 0; i < tiler->tiling->count; i++) {
    TiledAxis *axis = &tiler->tiling->items[i];
    axis->block = pin(tiler, KNOB_BLOCK, axis);
    axis->warp = pin(tiler, KNOB_WARP, axis);
    if (pin(tiler, KNOB_THREAD, axis))
      axis->thread = pin(tiler, KNOB_THREAD, axis);
    else if (axis->warp)
      axis->thread = 1;
    else if (axis->block)
      axis->thread = (int)int_gcd(axis->thread, axis->block);
  }
  if (has_warps) thin_threads(tiler, true, WARP_SIZE);
  thin_threads(tiler, false, tiler->mapper->plan->target.threads_per_block);
  for (int i = 0; has_warps && i < tiler->tiling->count; i++)
    if (!tiler->tiling->items[i].warp)
      tiler->tiling->items[i].warp = tiler->tiling->items[i].thread;
}

// A round number of threads that leaves few idle at the end of a row.
static int lanes_for(const Tiler *tiler, const TiledAxis *axis, int64_t most) {
  const Poly *units = poly_ceil_div_int(axis->extent, axis->warp ? axis->warp : axis->thread);
  int lanes = fit(tiler, units, most);
  if (tiler->tiling->count == 1 || !int_is_power_of_two(lanes) ||
      class_at_most(tiler->class, units, 1) ||
      !class_at_most(tiler->class, units, 4 * (int64_t)lanes))
    return lanes;
  int64_t estimate = class_estimate(tiler->class, units);
  // A block that spans whole rows needs no division to find its place, and splits no sector.
  if (axis == tiler->tiling->items && estimate > SHORT_AXIS && estimate <= lanes &&
      fills_gpu(tiler, 1))
    return estimate <= lanes / 4 * 3 ? lanes / 4 * 3 : lanes;
  while (lanes > 8 && 4 * int_round_up(estimate, lanes) > 5 * estimate) lanes /= 2;
  return lanes;
}

static void fill_block(Tiler *tiler) {
  const MapPlan *map = tiler->mapper->map;
  int64_t budget = map->bins.count                         ? BIN_THREADS
                   : map->has_loop && !fills_gpu(tiler, 1) ? LOOP_THREADS
                                                           : tiler->threads;
  for (int i = 0; i < tiler->tiling->count; i++) {
    TiledAxis *axis = &tiler->tiling->items[i];
    if (axis->block) continue;
    axis->block = axis->warp ? axis->warp : axis->thread;
  }
  for (int i = 0; i < tiler->tiling->count; i++) {
    TiledAxis *axis = &tiler->tiling->items[i];
    int64_t most = int_max(budget / count_threads(tiler->tiling, false), 1);
    if (pin(tiler, KNOB_BLOCK, axis)) continue;
    axis->block *=
        tiler->lanes[i] && tiler->lanes[i] <= most && !map_has_overlap(tiler->mapper, axis->symbol)
            ? tiler->lanes[i]
            : lanes_for(tiler, axis, tiler->lanes[i] ? int_min(most, tiler->lanes[i]) : most);
  }
}

// A stencil's rows stay together in a thread, whatever the vector, so that they share their reads.
static void choose_runs(Tiler *tiler) {
  for (int i = 0; i < tiler->tiling->count; i++) {
    TiledAxis *axis = &tiler->tiling->items[i];
    bool marches = i > 0 && map_has_overlap(tiler->mapper, axis->symbol);
    tiler->mapper->map->is_stencil |= (marches || tiler->mapper->map->sliding) && axis->thread > 1;
    axis->run = marches ? axis->thread : (int)int_min(axis->thread, tiler->mapper->map->vector);
    while (axis->thread % axis->run) axis->run--;
  }
}

// A store that starts partway through a vector, as Y[i in 1..N] does, is aligned by starting early.
static void choose_shift(const Mapper *mapper) {
  TiledAxis *fastest = &mapper->group->tiling.items[0];
  const Term *place = mapper->places.items[mapper->places.count - 1];
  if (!access_steps_by(place, fastest->symbol, 1) || !int_is_power_of_two(fastest->run)) return;
  const Poly *offset = access_offset(place);
  fastest->shift = (int)int_floor_mod(offset->constant, fastest->run);
}

static const char *check_slots(const Mapper *mapper) {
  int64_t slots = 1;
  for (int i = 0; i < mapper->group->tiling.count; i++)
    slots = int_min(slots * mapper->group->tiling.items[i].thread, INT32_MAX);
  if (mapper->map->has_loop && slots > 1)
    return "a loop inside a kernel takes one point for each thread";
  if (slots <= MOST_SLOTS) return NULL;
  return text_format(mapper->plan->arena, "gives a thread %lld points; the most is %d",
                     (long long)slots, MOST_SLOTS);
}

const char *map_choose_tiling(Mapper *mapper) {
  Plan *plan = mapper->plan;
  Group *group = mapper->group;
  int pinned_vector = knobs_get(&group->pinned, KNOB_VECTOR, NULL, 1);
  if (!int_is_power_of_two(pinned_vector))
    return text_format(plan->arena, "vector(%d) is not a power of two", pinned_vector);
  mapper->map->vector = map_choose_vector(mapper);
  for (int i = 0; i < mapper->axes.count; i++)
    LIST_PUSH(plan->arena, &group->tiling,
              (TiledAxis){mapper->axes.items[i].symbol, mapper->axes.items[i].extent, .thread = 1});
  Tiler tiler = {mapper,
                 &plan->class,
                 &group->pinned,
                 &group->tiling,
                 NEW_ARRAY(plan->arena, int, mapper->axes.count),
                 THREADS};
  wish_points(&tiler);
  keep_within_slices(&tiler);
  apply_pins(&tiler);
  fill_block(&tiler);
  const char *refusal = plan_check_tiling(plan, &group->tiling);
  if (!refusal) refusal = check_slots(mapper);
  if (refusal) return refusal;
  choose_runs(&tiler);
  if (group->tiling.count) choose_shift(mapper);
  group->layout = layout_from_tiling(plan->arena, &group->tiling);
  if (group->tiling.count && fills_gpu(&tiler, group->tiling.items[0].thread)) map_refine(mapper);
  map_budget_registers(mapper);
  group_choose_tiling(plan, group);
  knobs_set(plan->arena, &group->chosen, KNOB_VECTOR, NULL, mapper->map->vector);
  return NULL;
}
