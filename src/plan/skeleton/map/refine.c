// What a tiled map needs for open sizes to be as fast as fixed ones: refinements of its class, and
// a budget of registers. The numbers were measured on an H100.
#include "plan/skeleton/map/steps.h"

// With a halo along the second axis and none along the fastest, as when channels come last, every
// load is so many channels from the last. As a constant that costs no instruction, which gains a
// 7 x 7 filter with narrow loads a quarter. The limits are those of the usual networks.
static void require_round_channels(const Mapper *mapper) {
  enum { FEWEST_BUILT_IN = 32, MOST_BUILT_IN = 2048 };
  const Axis *axes = mapper->axes.items;
  int count = mapper->axes.count;
  int run = mapper->group->tiling.items[0].run;
  if (count > 1 && run * type_bytes(mapper->places.items[0]->type) < WIDEST_ACCESS &&
      !map_has_overlap(mapper, axes[0].symbol) && map_has_overlap(mapper, axes[1].symbol) &&
      (mapper->map->sliding || (count > 2 && map_has_overlap(mapper, axes[2].symbol))))
    class_require_round(&mapper->plan->class, axes[0].extent, FEWEST_BUILT_IN, MOST_BUILT_IN);
}

// Whether it is a stencil in three dimensions whose point reads as much as a long star's.
static bool is_long_star(const Mapper *mapper) {
  enum { MOST_IN_SHORT_STAR = 10 };
  int halos = 0;
  for (int i = 0; i < mapper->axes.count; i++)
    halos += map_has_overlap(mapper, mapper->axes.items[i].symbol);
  int64_t words = type_words(mapper->plan->program->float_type);
  return halos > 2 && map_window_registers(mapper) >
                          MOST_IN_SHORT_STAR * words * layout_slots(&mapper->group->layout);
}

// Each row of a window in three dimensions takes an address of its own, unless the distances
// between them are constants. Only square planes are built in, so that few grids need a build.
static void require_round_planes(const Mapper *mapper) {
  enum { SMALLEST_SIDE = 128, LARGEST_SIDE = 2048 };
  SizeClass *class = &mapper->plan->class;
  for (int i = 0; i < mapper->reads.count; i++) {
    const Tensor *tensor = mapper->reads.items[i]->read.tensor;
    if (tensor->rank < 3) continue;
    const Poly *height = tensor->dims[tensor->rank - 2], *width = tensor->dims[tensor->rank - 1];
    if (!poly_is_steady(height) || !poly_is_steady(width) || !class_equals(class, height, width))
      continue;
    class_require_round(class, height, SMALLEST_SIDE, LARGEST_SIDE);
    class_require_round(class, width, SMALLEST_SIDE, LARGEST_SIDE);
  }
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
void map_refine(const Mapper *mapper) {
  SizeClass *class = &mapper->plan->class;
  const Tiling *tiling = &mapper->group->tiling;
  require_round_channels(mapper);
  for (int i = 0; i < tiling->count; i++) {
    const TiledAxis *axis = &tiling->items[i];
    const Poly *extent = poly_add_int(axis->extent, axis->shift);
    if (i < tiling->count - 1) class_require_one_tile(class, extent, axis->block);
    if (mapper->map->is_stencil) class_require_whole_tiles(class, extent, axis->thread);
    if (mapper->map->bins.count || (mapper->map->shares_ranges && !i))
      class_require_whole_tiles(class, extent, axis->block);
  }
  if (is_long_star(mapper) && tiling->items[0].thread > 1) require_round_planes(mapper);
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

// A star uses each of its vectors soon after loading it, so only a part of its window is held at
// once. Edges take too many registers beside that.
static bool is_streamed_star(const Mapper *mapper) {
  enum { LARGEST_STAR = 600 };
  return is_long_star(mapper) && mapper->group->tiling.items[0].run > 1 &&
         map_window_registers(mapper) <= LARGEST_STAR && !has_edges(mapper);
}

static bool is_cheap(const Mapper *mapper) {
  enum { MOST_COST_PER_BYTE = 40 };
  int64_t stored =
      (int64_t)layout_slots(&mapper->group->layout) * type_bytes(mapper->places.items[0]->type);
  return map_unrolled_cost(mapper) <= MOST_COST_PER_BYTE * stored;
}

// The registers that suit the stencil, or 0 if ptxas had better choose. The larger number is the
// most that leaves room for three small blocks, which open sizes would otherwise just exceed.
static int wanted_registers(const Mapper *mapper) {
  enum { MORE_REGISTERS = 168 };
  int64_t window = map_window_registers(mapper);
  if (window <= STENCIL_REGISTERS) return STENCIL_REGISTERS;
  if (is_streamed_star(mapper))
    return type_bytes(mapper->places.items[0]->type) < 8 ? STENCIL_REGISTERS : MORE_REGISTERS;
  return wraps(mapper) && !is_long_star(mapper) && window <= 2 * (int64_t)STENCIL_REGISTERS
             ? MORE_REGISTERS
             : 0;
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
