// A map's tiling: the cheapest candidate (candidates.c), fitted to the extents and to the schedule.
#include "base/integer.h"
#include "plan/choose/cost.h"
#include "plan/skeleton/map/tiler.h"

enum { MOST_SLOTS = 512 }; // more would only be spilled

bool tiler_fills_gpu(const Tiler *tiler, int points_per_thread) {
  const Plan *plan = tiler->mapper->plan;
  int64_t threads = (int64_t)plan->target.multiprocessors * plan->target.threads_per_sm;
  return !class_at_most(tiler->class, axes_points(plan->algebra, &tiler->mapper->axes),
                        threads * points_per_thread);
}

// ---- A thread's points ----

int tiler_cover(const Tiler *tiler, const Poly *extent, int64_t most) {
  int64_t known;
  if (!poly_is_known(extent, &known)) return (int)class_covering_power(tiler->class, extent, most);
  return (int)(known <= most ? int_max(known, 1) : int_floor_power_of_two(most));
}

// The shortest of the fewest runs of at most `most` that cover the axis, such as 14 and not 16 of
// 56. For an open extent that takes more builds, so only the longest runs are evened.
static int even_run(const Tiler *tiler, const Poly *extent, int most) {
  int64_t length;
  bool is_known = poly_is_known(extent, &length);
  if ((!is_known && (most < MEASURED.sliding.evened_run || !tiler->mapper->map->sliding)) ||
      !class_at_most(tiler->class, extent, (int64_t)MEASURED.sliding.few_runs * most))
    return tiler_cover(tiler, extent, most);
  length = int_max(is_known ? length : class_estimate(tiler->class, extent), 1);
  return (int)int_ceil_div(length, int_ceil_div(length, most));
}

// Along the fastest axis they stay whole vectors.
static void take_points(const Tiler *tiler, const int *points, Tiling *tiling) {
  for (int i = 0; i < tiling->count; i++) {
    TiledAxis *axis = &tiling->items[i];
    *axis = (TiledAxis){axis->symbol, axis->extent, .thread = points[i]};
    if (points[i] > 1 && i)
      axis->thread = even_run(tiler, axis->extent, points[i]);
    else if (points[i] > 1 && tiler->mapper->map->vector == 1)
      axis->thread = tiler_cover(tiler, axis->extent, points[i]);
  }
}

// ---- The schedule ----

static int pin(const Tiler *tiler, Knob knob, const TiledAxis *axis) {
  return knobs_get(tiler->pinned, knob, axis->symbol->name, 0);
}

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
static void thin_threads(const Tiler *tiler, Tiling *tiling, bool within_warp, int64_t most) {
  for (int i = tiling->count - 1; i >= 0; i--) {
    TiledAxis *axis = &tiling->items[i];
    int span = axis->warp ? axis->warp : axis->block;
    while (!pin(tiler, KNOB_THREAD, axis) && axis->thread < span &&
           count_threads(tiling, within_warp) > most) {
      do axis->thread++;
      while (span % axis->thread);
    }
  }
}

static void apply_pins(const Tiler *tiler, Tiling *tiling) {
  bool has_warps = knobs_has(tiler->pinned, KNOB_WARP);
  for (int i = 0; i < tiling->count; i++) {
    TiledAxis *axis = &tiling->items[i];
    axis->block = pin(tiler, KNOB_BLOCK, axis);
    axis->warp = pin(tiler, KNOB_WARP, axis);
    if (pin(tiler, KNOB_THREAD, axis))
      axis->thread = pin(tiler, KNOB_THREAD, axis);
    else if (axis->warp)
      axis->thread = 1;
    else if (axis->block)
      axis->thread = (int)int_gcd(axis->thread, axis->block);
  }
  if (has_warps) thin_threads(tiler, tiling, true, WARP_SIZE);
  thin_threads(tiler, tiling, false, tiler->mapper->plan->target.threads_per_block);
  for (int i = 0; has_warps && i < tiling->count; i++)
    if (!tiling->items[i].warp) tiling->items[i].warp = tiling->items[i].thread;
}

// ---- The block ----

// A round number of threads that leaves few idle at the end of a row.
static int lanes_for(const Tiler *tiler, const Tiling *tiling, int place, int64_t most) {
  if (most < 2) return 1;
  const TiledAxis *axis = &tiling->items[place];
  const Poly *units = poly_ceil_div_int(axis->extent, axis->warp ? axis->warp : axis->thread);
  int lanes = tiler_cover(tiler, units, most);
  if (tiling->count == 1 || !int_is_power_of_two(lanes) || class_at_most(tiler->class, units, 1) ||
      !class_at_most(tiler->class, units, 4 * (int64_t)lanes))
    return lanes;
  int64_t estimate = class_estimate(tiler->class, units);
  // A block that spans whole rows needs no division to find its place, and splits no sector.
  if (!place && estimate > MEASURED.limits.short_axis && estimate <= lanes && tiler->fills_gpu)
    return estimate <= lanes / 4 * 3 ? lanes / 4 * 3 : lanes;
  while (!tiler->staged.count && lanes > 8 && 4 * int_round_up(estimate, lanes) > 5 * estimate)
    lanes /= 2;
  return lanes;
}

// Gives the axis what is left of so many threads. A block stays within one slice of its bins.
static void spread_along(const Tiler *tiler, Tiling *tiling, int place, int64_t threads) {
  TiledAxis *axis = &tiling->items[place];
  if (pin(tiler, KNOB_BLOCK, axis) || place >= tiling->count - tiler->mapper->map->slice_axes)
    return;
  axis->block *= lanes_for(tiler, tiling, place, threads / count_threads(tiling, false));
}

// A batch of small matrices would leave most of a shared tile of powers of two idle.
static void trim_to_extent(const Tiler *tiler, TiledAxis *axis) {
  if (axis->thread % 4 || !class_at_most(tiler->class, axis->extent, (int64_t)axis->block / 4 * 3))
    return;
  axis->thread = axis->thread / 4 * 3;
  axis->block = axis->block / 4 * 3;
}

static void fill_block(const Tiler *tiler, const TileCandidate *candidate, Tiling *tiling) {
  const MapPlan *map = tiler->mapper->map;
  int64_t threads = map->bins.count                      ? MEASURED.bins.threads
                    : map->has_loop && !tiler->fills_gpu ? MEASURED.loops.threads
                                                         : candidate->threads;
  for (int i = 0; i < tiling->count; i++) {
    TiledAxis *axis = &tiling->items[i];
    if (!axis->block) axis->block = axis->warp ? axis->warp : axis->thread;
  }
  for (int i = 0; i < tiling->count; i++)
    spread_along(tiler, tiling, i, i < candidate->across ? candidate->row_threads : threads);
  if (!tiler->staged.count || tiler->is_pinned || !tiler->fills_gpu) return;
  for (int i = 1; i < tiling->count - 1; i++) trim_to_extent(tiler, &tiling->items[i]);
}

// A stencil's rows stay together in a thread, whatever the vector, so that they share their reads.
static void choose_runs(const Tiler *tiler, Tiling *tiling) {
  for (int i = 0; i < tiling->count; i++) {
    TiledAxis *axis = &tiling->items[i];
    bool marches = i > 0 && tiler->has_halo[i];
    axis->run = marches ? axis->thread : (int)int_min(axis->thread, tiler->mapper->map->vector);
    while (axis->thread % axis->run) axis->run--;
  }
}

// A store that starts partway through a vector, as Y[i in 1..N] does, is aligned by starting early.
static int64_t first_offset(const Mapper *mapper) {
  const Term *place = mapper->places.items[mapper->places.count - 1];
  bool is_along = mapper->axes.count && access_steps_by(place, mapper->axes.items[0].symbol, 1);
  return is_along ? access_offset(place)->constant : 0;
}

static const char *check_slots(const Mapper *mapper, const Tiling *tiling) {
  int64_t slots = 1;
  for (int i = 0; i < tiling->count; i++)
    slots = int_min(slots * tiling->items[i].thread, INT32_MAX);
  if (mapper->map->has_loop && slots > 1)
    return "a loop inside a kernel takes one point for each thread";
  if (slots <= MOST_SLOTS) return NULL;
  return text_format(mapper->plan->arena, "gives a thread %lld points; the most is %d",
                     (long long)slots, MOST_SLOTS);
}

const char *tiler_fit(const Tiler *tiler, const TileCandidate *candidate, Tiling *tiling) {
  take_points(tiler, candidate->points, tiling);
  apply_pins(tiler, tiling);
  fill_block(tiler, candidate, tiling);
  const char *refusal = plan_check_tiling(tiler->mapper->plan, tiling);
  if (!refusal) refusal = check_slots(tiler->mapper, tiling);
  if (refusal) return refusal;
  choose_runs(tiler, tiling);
  if (tiling->count && int_is_power_of_two(tiling->items[0].run))
    tiling->items[0].shift = (int)int_floor_mod(tiler->first_offset, tiling->items[0].run);
  return NULL;
}

// ---- Choosing ----

static Tiler create_tiler(Mapper *mapper) {
  Plan *plan = mapper->plan;
  Tiler tiler = {mapper, &plan->class, &mapper->group->pinned,
                 .has_halo = NEW_ARRAY(plan->arena, bool, mapper->axes.count + 1),
                 .first_offset = first_offset(mapper)};
  for (int i = 0; i < mapper->axes.count; i++) {
    Axis axis = mapper->axes.items[i];
    tiler.has_halo[i] = map_has_overlap(mapper, axis.symbol);
    LIST_PUSH(plan->arena, &mapper->group->tiling,
              (TiledAxis){axis.symbol, axis.extent, .thread = 1});
  }
  tiler.is_pinned = knobs_has(tiler.pinned, KNOB_BLOCK) || knobs_has(tiler.pinned, KNOB_WARP) ||
                    knobs_has(tiler.pinned, KNOB_THREAD) ||
                    tiler.pinned->settings[KNOB_SHARED].entries.count;
  tiler.staged = map_staged_tensors(mapper);
  tiler.fills_gpu = tiler_fills_gpu(&tiler, 1);
  return tiler;
}

static bool is_stencil(const Tiler *tiler) {
  const Tiling *tiling = &tiler->mapper->group->tiling;
  for (int i = 0; i < tiling->count; i++)
    if (tiling->items[i].thread > 1 && ((i && tiler->has_halo[i]) || tiler->mapper->map->sliding))
      return true;
  return false;
}

const char *map_choose_tiling(Mapper *mapper) {
  Plan *plan = mapper->plan;
  Group *group = mapper->group;
  int pinned_vector = knobs_get(&group->pinned, KNOB_VECTOR, NULL, 1);
  if (!int_is_power_of_two(pinned_vector))
    return text_format(plan->arena, "vector(%d) is not a power of two", pinned_vector);
  mapper->map->vector = map_choose_vector(mapper);
  Tiler tiler = create_tiler(mapper);
  TileCandidate cheapest = tiler_choose(&tiler);
  const char *refusal = tiler_fit(&tiler, &cheapest, &group->tiling);
  if (refusal) return refusal;
  mapper->map->is_stencil = is_stencil(&tiler);
  group->layout = layout_from_tiling(plan->arena, &group->tiling);
  if (group->tiling.count && tiler_fills_gpu(&tiler, group->tiling.items[0].thread))
    map_refine(mapper, tiler.staged);
  map_budget_registers(mapper);
  group_choose_tiling(plan, group);
  knobs_set(plan->arena, &group->chosen, KNOB_VECTOR, NULL, mapper->map->vector);
  return NULL;
}
