// The kernel of a stencil: find the block's tile, and walk its planes through every stage.
#include "base/integer.h"
#include "codegen/skeleton/stencil/parts.h"
#include "codegen/tile/patch.h"

static bool walks(const StencilPlan *stencil) {
  return stencil->shape.axes[ROLE_PLANES] != NO_AXIS;
}

// ---- A turn ----

static void age_planes(const Tile *tile, const Stage *stage) {
  Builder *b = tile->b;
  Memory *window = tile_memory(tile, stage)->window;
  if (!stage->oldest) return;
  const Poly *age = tile_for(tile, "age", stage->oldest, stage->oldest, -1);
  const Poly *row = tile_for(tile, "row", 0, (int)poly_interval(window->dims[1]).high, 1);
  const Poly *column = tile_for(tile, "column", 0, (int)poly_interval(window->dims[2]).high, 1);
  build_store(b, value_element(b, window, POLYS(age, row, column)),
              value_element(b, window, POLYS(poly_add_int(age, -1), row, column)));
  tile_close_cells(tile);
  build_end(b);
}

static void run_stage(const Tile *tile, const Stage *stage) {
  build_blank_line(tile->b);
  if (stage->update) tile_compute(tile, stage);
  if (stencil_stores(tile->stencil, stage)) tile_store(tile, stage);
  if (stage->rows_age == 0) {
    tile_publish(tile, stage);
    build_barrier(tile->b);
  }
  tile_exchange(tile, stage);
}

// The rows of older planes are all ready when the turn starts, and share one barrier. Loads start
// before that.
static void run_turn(const Tile *tile) {
  const StencilPlan *stencil = tile->stencil;
  bool has_published = false;
  for (int i = 0; i < stencil->stages.count; i++) {
    const Stage *stage = &stencil->stages.items[i];
    age_planes(tile, stage);
    if (!stage->update) tile_receive(tile, stage);
    if (!stage->update && walks(stencil)) tile_fetch(tile, stage, stencil->shape.prefetch);
    if (stage->rows_age == 0 || stage->rows_age == NEVER) continue;
    tile_publish(tile, stage);
    has_published = true;
  }
  if (has_published) build_barrier(tile->b);
  for (int i = 0; i < stencil->stages.count; i++) run_stage(tile, &stencil->stages.items[i]);
}

static void fetch_first(const Tile *tile) {
  for (int i = 0; i < tile->stencil->stages.count; i++)
    if (!tile->stencil->stages.items[i].update)
      tile_fetch(tile, &tile->stencil->stages.items[i], 0);
}

static void walk(Tile tile) {
  Builder *b = tile.b;
  const StencilPlan *stencil = tile.stencil;
  int axis = stencil->shape.axes[ROLE_PLANES], round = stencil->shape.prefetch;
  const Poly *first = poly_add_int(tile.cores[axis], stencil->halo[ROLE_PLANES].low);
  const Poly *stored_end =
      poly_min(poly_add_int(tile.cores[axis], stencil_core(stencil, ROLE_PLANES)),
               stencil->chain->axes[axis].extent);
  const Poly *end =
      build_index(b, "end", poly_add_int(stored_end, stencil->halo[ROLE_PLANES].high));
  tile.slot = tile_for(&tile, "turn", 0, round, 1);
  tile.turn = poly_add(first, tile.slot);
  fetch_first(&tile);
  build_end(b);
  const Poly *turns = build_for(b, "first_turn", first, end, build_int(b, round), UNROLL_NEVER);
  tile.slot = tile_for(&tile, "turn", 0, round, 1);
  tile.turn = poly_add(turns, tile.slot);
  run_turn(&tile);
  build_end(b);
  build_end(b);
}

// ---- The tile ----

static void declare_stage(const Tile *tile, const Stage *stage) {
  Builder *b = tile->b;
  const StencilShape *shape = &tile->stencil->shape;
  const Tensor *tensor = tile_field(tile, stage)->tensor;
  const char *name = tensor_register_name(builder_arena(b), tensor);
  int rows = shape->points[ROLE_ROWS], columns = shape->points[ROLE_LANES];
  int halo_rows = offsets_width(stage->halo[ROLE_ROWS]);
  Type type = tensor->type == TYPE_BOOL ? TYPE_I32 : type_widened(tensor->type);
  StageMemory *memory = tile_memory(tile, stage);
  memory->window =
      build_registers(b, name, type,
                      POLYS(build_int(b, stage->oldest + 1), build_int(b, rows + halo_rows),
                            build_int(b, columns + offsets_width(stage->halo[ROLE_LANES]))),
                      value_int(b, type, 0));
  if (!stage->update)
    memory->ahead = build_registers(
        b, text_format(builder_arena(b), "%s_ahead", name), tensor->type,
        POLYS(build_int(b, int_max(shape->prefetch, 1)), build_int(b, rows), build_int(b, columns)),
        value_int(b, tensor->type, 0));
  if (!halo_rows) return;
  int64_t vector = int_min(columns, WIDEST_ACCESS / type_bytes(type));
  memory->shared = build_shared(b, text_format(builder_arena(b), "%s_rows", name), type,
                                POLYS(build_int(b, 1 + walks(tile->stencil)),
                                      build_int(b, shape->threads[ROLE_ROWS]),
                                      build_int(b, halo_rows), build_int(b, columns / vector),
                                      build_int(b, WARP_SIZE), build_int(b, vector)),
                                WIDEST_ACCESS);
}

// The tiles of the whole grid, by their cores.
static Tiling core_tiling(Arena *arena, const StencilPlan *stencil) {
  Tiling tiling = {0};
  for (int a = stencil->chain->rank - 1; a >= 0; a--) {
    TiledAxis axis = {stencil->chain->axes[a].symbol, stencil->chain->axes[a].extent,
                      .block = stencil_core_along(stencil, a)};
    LIST_PUSH(arena, &tiling, axis);
  }
  return tiling;
}

static void locate(Tile *tile, const Tiling *cores) {
  Builder *b = tile->b;
  const StencilPlan *stencil = tile->stencil;
  PolyList origins = tiling_origins(b, cores, build_block_index(b, 0), 0);
  for (int a = 0; a < origins.count; a++)
    tile->cores[a] = tile->corners[a] = origins.items[origins.count - 1 - a];
  tile->lane = build_index(b, "lane", poly_mod_int(build_thread_index(b, 0), WARP_SIZE));
  tile->warp = build_index(b, "warp", poly_div_int(build_thread_index(b, 0), WARP_SIZE));
  for (Role role = ROLE_ROWS; role < ROLE_COUNT; role++) {
    int axis = stencil->shape.axes[role];
    if (axis == NO_AXIS) continue;
    const Poly *own =
        poly_mul_int(role == ROLE_ROWS ? tile->warp : tile->lane, stencil->shape.points[role]);
    tile->corners[axis] = build_index(
        b, text_format(builder_arena(b), "first_%s", stencil->chain->axes[axis].symbol->name),
        poly_add(poly_add_int(tile->cores[axis], stencil->halo[role].low), own));
  }
}

static const char *describe(Arena *arena, const StencilPlan *stencil) {
  Text text = {.arena = arena};
  text_add(&text, "A block computes every stage over a tile, in registers, and stores its core.");
  if (walks(stencil))
    text_printf(&text, " It walks along %s, and each stage keeps its latest planes.",
                stencil->chain->axes[stencil->shape.axes[ROLE_PLANES]].symbol->name);
  if (stencil->chain->loop)
    text_printf(&text, " It runs %d of the loop's steps.", stencil->shape.steps);
  return text_string(&text);
}

void stencil_lower(const Lowering *lowering) {
  const Plan *plan = lowering->plan;
  const StencilPlan *stencil = lowering->group->stencil;
  Tiling cores = core_tiling(plan->arena, stencil);
  int threads = stencil->shape.threads[ROLE_ROWS] * WARP_SIZE;
  Scope *scope =
      lowering_begin_kernel(lowering, (KernelShape){.name = stencil->is_second ? "back" : NULL,
                                                    .comment = describe(plan->arena, stencil),
                                                    .grid = {tiling_blocks(plan->algebra, &cores)},
                                                    .block = {threads}});
  Builder *b = scope_builder(scope);
  Tile tile = {scope,
               b,
               stencil,
               NEW_ARRAY(plan->arena, StageMemory, stencil->stages.count),
               .turn = build_int(b, 0),
               .slot = build_int(b, 0)};
  locate(&tile, &cores);
  for (int i = 0; i < stencil->stages.count; i++) declare_stage(&tile, &stencil->stages.items[i]);
  tile_fill_tables(&tile);
  if (walks(stencil)) {
    walk(tile);
  } else {
    fetch_first(&tile);
    run_turn(&tile);
  }
  lowering_end_kernel(lowering, scope);
}
