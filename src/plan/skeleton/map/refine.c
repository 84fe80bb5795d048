// What a tiled map needs for open sizes to be as fast as fixed ones: refinements of its class, and
// a budget of registers.
#include "base/integer.h"
#include "plan/skeleton/map/price.h"
#include "plan/skeleton/map/steps.h"

// The slowest dimension along which the access has a halo, or 0.
static int slowest_halo(const PatternAccess *access) {
  int slowest = access->route == ROUTE_LOAD ? (int)int_max(access->rank - 1, 0) : 0;
  while (slowest && access->strides[slowest].high == access->strides[slowest].low) slowest--;
  return slowest;
}

// Each row that a thread's window spans takes an address of its own, as `X[y + 1, x]` lies an open
// distance from `X[y, x]`.
static double count_addresses(const Mapper *mapper, const Pattern *pattern) {
  enum { LONG_ROW = 1024 };
  const Tiling *tiling = &mapper->group->tiling;
  double *counts = pattern->room, addresses = 0;
  for (int i = 0; i < tiling->count; i++) counts[i] = tiling->items[i].thread;
  counts[0] = pattern->has_halo[0] ? LONG_ROW : 1; // so that the arms along it add no rows
  for (int i = 0; i < pattern->accesses.count; i++) {
    const PatternAccess *access = &pattern->accesses.items[i];
    if (slowest_halo(access))
      addresses += access_runs(pattern, access, (Points){counts, NULL}, COVER_HALO, 1).count;
  }
  return addresses;
}

// A build is for one round number, so that few calls need one. Where no two loads share a row, the
// row's length settles most of their distances. Otherwise it takes all the sizes within the slowest
// halo, which must then be equal.
static void require_round_distances(SizeClass *class, const PatternAccess *access) {
  enum { SHORTEST_ROW = 32, SHORTEST_SIDE = 128, LONGEST = 2048 };
  const Stride *row = &access->strides[0];
  bool shares_rows = row->high > row->low;
  int sizes = shares_rows ? slowest_halo(access) : (int)int_min(slowest_halo(access), 1);
  for (int d = 0; d < sizes; d++)
    if (!poly_is_steady(access->strides[d].extent) ||
        !class_equals(class, access->strides[d].extent, row->extent))
      return;
  for (int d = 0; d < sizes; d++)
    class_require_round(class, access->strides[d].extent,
                        shares_rows ? SHORTEST_SIDE : SHORTEST_ROW, LONGEST);
}

// A constant distance costs no instruction and no register.
static void build_in_distances(const Mapper *mapper, TensorList staged) {
  const Group *group = mapper->group;
  if (!mapper->map->is_stencil) return;
  Gauge gauge = {mapper->plan, .class = &mapper->plan->class, .is_coarse = true};
  Pattern pattern = map_pattern(&gauge, group, staged);
  double stored = layout_slots(&group->layout) * type_bytes(mapper->places.items[0]->type);
  if (count_addresses(mapper, &pattern) <= MEASURED.limits.addresses_per_byte * stored) return;
  for (int i = 0; i < pattern.accesses.count; i++)
    require_round_distances(gauge.class, &pattern.accesses.items[i]);
}

static bool wraps_along(const Term *read, int dimension) {
  const Poly *subscript = read->read.subscripts[dimension];
  return edge_remove(&subscript, read->read.tensor->dims[dimension]) == EDGE_WRAP &&
         !poly_proves_not_negative(subscript, NULL);
}

// A periodic edge needs no division if the array is wider than a thread reaches beyond it. That
// is worth a requirement even of a launcher, which asks for no refinements.
static void require_single_wraps(const Mapper *mapper) {
  enum { WIDE_ARRAY = 64, NARROW_ARRAY = 32 };
  SizeClass *class = &mapper->plan->class;
  for (int i = 0; i < mapper->reads.count; i++) {
    const Term *read = mapper->reads.items[i];
    for (int d = 0; d < read->read.tensor->rank; d++) {
      const Poly *size = read->read.tensor->dims[d];
      if (wraps_along(read, d) && !class_require_at_least(class, size, WIDE_ARRAY))
        class_require_within(class, size, NARROW_ARRAY, INT64_MAX);
    }
  }
}

// With fixed sizes the algebra sees for itself which blocks need no division to find their place,
// and which of a stencil's points need no guard.
void map_refine(const Mapper *mapper, TensorList staged) {
  SizeClass *class = &mapper->plan->class;
  const Tiling *tiling = &mapper->group->tiling;
  build_in_distances(mapper, staged);
  for (int i = 0; i < tiling->count; i++) {
    const TiledAxis *axis = &tiling->items[i];
    const Poly *extent = poly_add_int(axis->extent, axis->shift);
    if (i < tiling->count - 1) class_require_one_tile(class, extent, axis->block);
    // A guard between a thread's points keeps them from sharing loads and tests.
    if (map_tests_subscripts(mapper->group)) class_require_whole_tiles(class, extent, axis->thread);
    if (mapper->map->bins.count || (mapper->map->shares_ranges && !i))
      class_require_whole_tiles(class, extent, axis->block);
  }
  require_single_wraps(mapper);
  if (mapper->map->bins.count && tiling->count > 1) plan_require_few_tiles(mapper->plan, tiling, 1);
}

// Whether some read is padded, clamped or periodic.
static bool has_edges(const Mapper *mapper) {
  for (int i = 0; i < mapper->reads.count; i++)
    if (read_without_edges(mapper->reads.items[i]) != mapper->reads.items[i]) return true;
  for (int i = 0; i < mapper->group->tasks.count; i++) {
    TermList applied = term_find(mapper->group->tasks.items[i]->effect, TERM_APPLY);
    for (int n = 0; n < applied.count; n++)
      if (padded_read(applied.items[n])) return true;
  }
  return false;
}

static bool wraps(const Mapper *mapper) {
  for (int i = 0; i < mapper->reads.count; i++) {
    const Term *read = mapper->reads.items[i];
    for (int d = 0; d < read->read.tensor->rank; d++)
      if (wraps_along(read, d)) return true;
  }
  return false;
}

// Whether a thread's points share so little that each word is used soon after it is loaded.
static bool has_little_reuse(const Mapper *mapper) {
  int64_t words = type_words(mapper->plan->program->float_type);
  return map_window_registers(mapper) >
         MEASURED.limits.streamed_words * words * layout_slots(&mapper->group->layout);
}

// Only a part of such a window is held at once. Edges take too many registers beside that.
static bool is_streamed(const Mapper *mapper) {
  return has_little_reuse(mapper) && mapper->group->tiling.items[0].run > 1 &&
         map_window_registers(mapper) <= MEASURED.registers.streamed_window && !has_edges(mapper);
}

static bool is_cheap(const Mapper *mapper) {
  int64_t stored =
      (int64_t)layout_slots(&mapper->group->layout) * type_bytes(mapper->places.items[0]->type);
  return map_unrolled_cost(mapper) <= MEASURED.registers.budgeted_instructions * stored;
}

// The registers that suit the stencil, or 0 if ptxas had better choose.
static int wanted_registers(const Mapper *mapper) {
  int64_t window = map_window_registers(mapper);
  int usual = MEASURED.registers.stencil_budget, large = MEASURED.registers.large_budget;
  if (window <= usual) return usual;
  if (is_streamed(mapper)) return type_bytes(mapper->places.items[0]->type) < 8 ? usual : large;
  return wraps(mapper) && !has_little_reuse(mapper) && window <= 2 * (int64_t)usual ? large : 0;
}

// Unless it is given a budget, ptxas saves registers by issuing a stencil's loads one after
// another, which costs a small one a tenth and a long star a fifth. Under a budget others would
// spill, as would 64-bit indices, and one that is bound by arithmetic would only lose warps.
void map_budget_registers(const Mapper *mapper) {
  const Plan *plan = mapper->plan;
  MapPlan *map = mapper->map;
  if (!map->is_stencil || map->sliding || plan->class.is_general || !is_cheap(mapper)) return;
  int threads = layout_threads(&mapper->group->layout), registers = wanted_registers(mapper);
  if (registers) map->min_blocks = target_occupancy(&plan->target, threads, registers, 0).blocks;
}
