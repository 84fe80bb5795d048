// A stream whose threads both copy and compute. It is an engine of the contraction's pipeline,
// whose one slice is a whole step of the keys.
#include "codegen/skeleton/stream/parts.h"

typedef struct {
  Engine engine;
  const RowTile *tile;
  const StagedTiles *tiles;
  Registers *registers;
} Stepper;

static Tile stager_tile(const RowTile *tile, const Stager *stager) {
  Tile staging = {&stager->contract, &stager->tiling, .b = tile->b, .scope = tile->scope,
                  .thread = build_thread_index(tile->b, 0)};
  staging.origins = tile_zero_offsets(&staging);
  return staging;
}

// A chunk of padding puts the lines that a warp reads together in different banks.
static Memory **declare_weight_tiles(const RowTile *tile) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  Type type = stream_type(plan);
  const Poly *pitch = build_int(b, plan->keys_per_step + STREAM_PAD_BYTES / type_bytes(type));
  Memory **tiles = NEW_ARRAY(builder_arena(b), Memory *, plan->sums.count);
  for (int i = 0; i < plan->sums.count && plan->unit == UNIT_SIMT; i++)
    if (plan->sums.items[i].values >= 0)
      tiles[i] = build_shared(b, "weight_tile", type, POLYS(tile->rows, pitch), STREAM_PAD_BYTES);
  return tiles;
}

static void take_step(const Engine *engine, const Tile *step, const Poly *buffer) {
  const Stepper *stepper = (const Stepper *)engine;
  const RowTile *tile = stepper->tile;
  build_blank_line(tile->b);
  registers_declare_step(tile, stepper->registers);
  staged_multiply_firsts(tile, stepper->tiles, buffer, stepper->registers);
  weights_update(tile, stepper->registers,
                 &(KeyStep){.first_key = step->origins[step->plan->step_axis]});
  weights_prepare(tile, stepper->registers);
  staged_multiply_seconds(tile, stepper->tiles, buffer, stepper->registers);
}

void stream_lower_staged(const Lowering *lowering) {
  const StreamPlan *plan = lowering->group->stream;
  RowTile block = row_tile_begin(lowering, stream_warps(plan) * WARP_SIZE, 0);
  Builder *b = block.b;
  row_tile_set_warp(&block,
                    build_index(b, "warp", poly_div_int(build_thread_index(b, 0), WARP_SIZE)));
  RowTile tile = row_tile_open(&block);
  Tile rows = stager_tile(&tile, &plan->row_stager), keys = stager_tile(&tile, &plan->key_stager);
  StagedTiles tiles = {pipeline_create(&rows, 1, true), pipeline_create(&keys, 1, true),
                       declare_weight_tiles(&tile)};
  tiles.keys.steps.first = tile.first_step;
  tiles.keys.steps.end = poly_min(tile.end_step, tiles.keys.steps.end);
  // A row product needs its tiles even if the mask leaves no key.
  if (plan->row_products.count)
    tiles.keys.steps.first = poly_min(tile.first_step, poly_add_int(tiles.keys.steps.end, -1));

  build_blank_line(b);
  Tile own_rows = tile_at_step(&rows, &tiles.rows.steps, poly_div(tile.first_row, tile.rows), "");
  pipeline_stage_before(&tiles.rows, &own_rows, &tiles.keys);
  Registers registers = registers_declare(&tile);
  Stepper stepper = {{.begin_step = take_step}, &tile, &tiles, &registers};
  pipeline_run(&tiles.keys, &stepper.engine);
  registers_declare_end(&tile, &registers);
  staged_multiply_rows(&tile, &tiles, &registers);
  results_finish(&tile, &registers, NULL);
  row_tile_close(&tile);
  lowering_end_kernel(lowering, block.scope);
}
