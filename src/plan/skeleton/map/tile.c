// A map's tiling: the points that points.c wishes for each thread, as the schedule changes them,
// and a block of threads around those. Threads fill the fastest axis first. The numbers were
// measured on an H100.
#include "base/integer.h"
#include "plan/skeleton/map/tiler.h"

enum {
  BIN_THREADS = 1024, // few blocks, so few copies of the bins to merge
  LOOP_THREADS = 64,  // loops have few points, which must still spread over every multiprocessor
  MOST_SLOTS = 512,   // more would only be spilled
};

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
  int lanes = tiler_fit(tiler, units, most);
  if (tiler->tiling->count == 1 || !int_is_power_of_two(lanes) ||
      class_at_most(tiler->class, units, 1) ||
      !class_at_most(tiler->class, units, 4 * (int64_t)lanes))
    return lanes;
  int64_t estimate = class_estimate(tiler->class, units);
  // A block that spans whole rows needs no division to find its place, and splits no sector.
  if (axis == tiler->tiling->items && estimate > SHORT_AXIS && estimate <= lanes &&
      tiler_fills_gpu(tiler, 1))
    return estimate <= lanes / 4 * 3 ? lanes / 4 * 3 : lanes;
  while (lanes > 8 && 4 * int_round_up(estimate, lanes) > 5 * estimate) lanes /= 2;
  return lanes;
}

static void fill_block(Tiler *tiler) {
  const MapPlan *map = tiler->mapper->map;
  int64_t budget = map->bins.count                               ? BIN_THREADS
                   : map->has_loop && !tiler_fills_gpu(tiler, 1) ? LOOP_THREADS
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
                 TILER_THREADS};
  tiler_wish_points(&tiler);
  keep_within_slices(&tiler);
  apply_pins(&tiler);
  fill_block(&tiler);
  const char *refusal = plan_check_tiling(plan, &group->tiling);
  if (!refusal) refusal = check_slots(mapper);
  if (refusal) return refusal;
  choose_runs(&tiler);
  if (group->tiling.count) choose_shift(mapper);
  group->layout = layout_from_tiling(plan->arena, &group->tiling);
  if (group->tiling.count && tiler_fills_gpu(&tiler, group->tiling.items[0].thread))
    map_refine(mapper);
  map_budget_registers(mapper);
  group_choose_tiling(plan, group);
  knobs_set(plan->arena, &group->chosen, KNOB_VECTOR, NULL, mapper->map->vector);
  return NULL;
}
