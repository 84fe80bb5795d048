// The kernel of a map: find the block's tile, stage what is shared, and run the thread's patch.
#include "codegen/skeleton/map/parts.h"

static void add_extents(Text *text, const Tiling *tiling, bool per_thread) {
  for (int i = tiling->count - 1; i >= 0; i--)
    text_printf(text, "%d%s", per_thread ? tiling->items[i].thread : tiling->items[i].block,
                i ? " x " : "");
}

static const char *describe(Arena *arena, const Group *group) {
  const Tiling *tiling = &group->tiling;
  if (!tiling->count) return "One thread does it all.";
  Text text = {.arena = arena};
  text_printf(&text, "A block of %d threads covers ", layout_threads(&group->layout));
  add_extents(&text, tiling, false);
  text_add(&text, " of ");
  for (int i = tiling->count - 1; i >= 0; i--)
    text_printf(&text, "%s%s", tiling->items[i].symbol->name, i ? " x " : "");
  text_add(&text, ", and each thread ");
  add_extents(&text, tiling, true);
  text_add(&text, ".");
  if (tiling->count > 1)
    text_printf(&text, " Neighbouring threads step through %s.", tiling->items[0].symbol->name);
  if (group->map->bins.count) text_add(&text, " Each block walks over many tiles.");
  return text_string(&text);
}

static void bind_constants(const Lowering *lowering, Scope *scope) {
  const TermList *reads = &lowering->group->map->constant_reads;
  Memory *copy = NULL;
  for (int i = 0; i < reads->count; i++) {
    const Tensor *tensor = reads->items[i]->read.tensor;
    if (!i || tensor != reads->items[i - 1]->read.tensor)
      copy = lowering_constant_copy(lowering, scope, tensor);
    scope_bind_copy(scope, reads->items[i], copy, POLYS(access_offset(reads->items[i])));
  }
}

static void run_tile(Scope *kernel_scope, const Group *group, const Poly *tile) {
  Scope *scope = scope_child(kernel_scope);
  Builder *b = scope_builder(scope);
  const MapPlan *map = group->map;
  PolyList origins = group->has_axis_grid
                         ? tiling_origins_by_axes(b, &group->tiling, map->tiles.count)
                         : tiling_origins(b, &group->tiling, tile, 0);
  if (map->tiles.count) map_stage_tiles(scope, group, &origins);
  Patch patch = patch_from_layout(scope, &group->tiling, &group->layout, &origins,
                                  build_thread_number(b, false), map->vector);
  for (int i = 0; map->tiles.count && i < group->tiling.count; i++) {
    const TiledAxis *axis = &group->tiling.items[i];
    const Poly *coordinate = poly_add_int(scope_poly(patch.scope, axis->symbol->poly), axis->shift);
    scope_bind_index(patch.scope, map->offsets.items[i],
                     poly_sub(poly_expand(coordinate), poly_expand(origins.items[i])));
  }
  // Guards between overlapping points would keep the CUDA compiler from sharing their work.
  patch.overruns = map->is_stencil && !map->tiles.count;
  // A block with bins has a barrier still to come.
  if (map->bins.count)
    build_if(b, patch_exists(&patch));
  else
    build_return_unless(b, patch_exists(&patch));
  build_blank_line(b);
  if (map->has_loop) {
    map_run_loops(patch.scope, map);
  } else {
    if (map->sliding) map_slide(&patch, map);
    if (map->long_rows) build_if(b, map_leave_long_rows(&patch, map->long_rows));
    if (map->shares_ranges) map_share_ranges(&patch, &group->tasks);
    TermList effects = {0};
    for (int i = 0; i < group->tasks.count; i++)
      LIST_PUSH(builder_arena(b), &effects, group->tasks.items[i]->effect);
    patch_run(&patch, effects);
    if (map->long_rows) build_end(b);
  }
  if (map->bins.count) build_end(b);
}

// How blocks with bins share the tiles. A map with no slices has one that holds them all.
typedef struct {
  const Poly *slices, *tiles, *blocks; // the last two for each slice
} TileShares;

static TileShares share_tiles(Algebra *algebra, const Group *group) {
  const Tiling *tiling = &group->tiling;
  int within = tiling->count - group->map->slice_axes;
  TileShares walk = {
      tiling_blocks(algebra, &(Tiling){tiling->items + within, tiling->count - within, 0}),
      tiling_blocks(algebra, &(Tiling){tiling->items, within, 0}), NULL};
  const Poly *one = poly_int(algebra, 1),
             *resident = poly_int(algebra, group->map->resident_blocks);
  walk.blocks = poly_min(walk.tiles, poly_max(poly_div(resident, poly_max(walk.slices, one)), one));
  return walk;
}

static void run_tiles_into_bins(Scope *scope, const Group *group, TileShares walk) {
  Builder *b = scope_builder(scope);
  const MapPlan *map = group->map;
  const Poly *slice = build_int(b, 0), *first = build_block_index(b, 0);
  if (map->slice_axes) {
    slice = build_ranged_index(b, "slice", poly_div(first, walk.blocks), slice,
                               poly_add_int(walk.slices, -1));
    first = poly_mod(first, walk.blocks);
  }
  int threads = layout_threads(&group->layout);
  Memory **shared = NEW_ARRAY(builder_arena(b), Memory *, map->bins.count);
  for (int i = 0; i < map->bins.count; i++)
    shared[i] = map_open_bins(scope, &map->bins.items[i], map->slice_axes, threads);
  build_barrier(b);
  build_blank_line(b);
  const Poly *tile = build_for(b, "tile", first, walk.tiles, walk.blocks, UNROLL_NEVER);
  run_tile(scope, group, poly_add(poly_mul(slice, walk.tiles), tile));
  build_end(b);
  build_blank_line(b);
  build_barrier(b);
  for (int i = 0; i < map->bins.count; i++)
    map_merge_bins(scope, &map->bins.items[i], shared[i], slice, threads);
}

void map_lower(const Lowering *lowering) {
  const Plan *plan = lowering->plan;
  const Group *group = lowering->group;
  const MapPlan *map = group->map;
  if (map->only_clears) {
    lowering_zero(lowering, task_target(group->tasks.items[0]));
    return;
  }
  TileShares walk = share_tiles(plan->algebra, group);
  const Poly *blocks = map->bins.count ? poly_mul(walk.slices, walk.blocks) : walk.tiles;
  KernelShape shape = {.comment = describe(plan->arena, group),
                       .grid = {blocks},
                       .min_blocks = map->min_blocks,
                       .states_signs = map_tests_subscripts(group),
                       .block = {layout_threads(&group->layout)}};
  if (group->has_axis_grid) tiling_shape_by_axes(plan->arena, group, &shape);
  Scope *scope = lowering_begin_kernel(lowering, shape);
  bind_constants(lowering, scope);
  if (map->bins.count)
    run_tiles_into_bins(scope, group, walk);
  else
    run_tile(scope, group, build_block_index(scope_builder(scope), 0));
  lowering_end_kernel(lowering, scope);
  if (map->long_rows) reduce_lower_long_rows(lowering, map->long_rows);
}
