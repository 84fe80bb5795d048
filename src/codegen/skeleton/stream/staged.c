// A stream whose threads both copy and compute. It is an engine of the contraction's pipeline,
// whose one slice is a whole step of the keys.
#include "codegen/skeleton/stream/parts.h"

typedef struct {
  Engine engine;
  const StreamTile *tile;
  const Pipeline *keys;
  const Tiles *tiles;
  Registers *registers;
} Stepper;

static Tile stager_tile(const StreamTile *tile, const Stager *stager) {
  Tile staging = {&stager->contract, &stager->tiling, .b = tile->b, .scope = tile->scope,
                  .thread = build_thread_index(tile->b, 0)};
  staging.origins = tile_zero_offsets(&staging);
  return staging;
}

// A chunk of padding puts the lines that a warp reads together in different banks.
static void declare_weight_tiles(const StreamTile *tile, const Tiles *tiles) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  Type type = stream_type(plan);
  const Poly *pitch = build_int(b, plan->keys_per_step + STREAM_PAD_BYTES / type_bytes(type));
  for (int i = 0; i < plan->sums.count && plan->unit == UNIT_SIMT; i++)
    if (plan->sums.items[i].values >= 0)
      tiles->weights[i].memory =
          build_shared(b, "weight_tile", type, POLYS(tile->rows, pitch), STREAM_PAD_BYTES);
}

// Points the tiles of the pipeline's operands at one of its buffers.
static void use_buffer(const StreamTile *tile, const Tiles *tiles, const Pipeline *pipeline,
                       bool are_walked, const Poly *buffer) {
  for (int i = 0, staged = 0; i < tile->plan->operands.count; i++)
    if (tile->plan->operands.items[i].is_walked == are_walked)
      tiles->operands[i] = stage_tile(pipeline->tile, &pipeline->stages[staged++], buffer);
}

static void take_step(const Engine *engine, const Tile *step, const Poly *buffer) {
  const Stepper *stepper = (const Stepper *)engine;
  const StreamTile *tile = stepper->tile;
  build_blank_line(tile->b);
  registers_declare_step(tile, stepper->registers);
  use_buffer(tile, stepper->tiles, stepper->keys, true, buffer);
  products_start(tile->b, first_products(tile, stepper->tiles, stepper->registers));
  weights_update(tile, stepper->registers,
                 &(KeyStep){.first_key = step->origins[step->plan->step_axis]});
  weights_prepare(tile, stepper->registers);
  products_start(tile->b, second_products(tile, stepper->tiles, stepper->registers));
}

void stream_lower_staged(const Lowering *lowering) {
  const StreamPlan *plan = lowering->group->stream;
  StreamTile block = stream_tile_begin(lowering, stream_warps(plan) * WARP_SIZE, 0);
  Builder *b = block.b;
  stream_tile_set_warp(&block,
                       build_index(b, "warp", poly_div_int(build_thread_index(b, 0), WARP_SIZE)));
  StreamTile tile = stream_tile_open(&block);
  Tile row_stager = stager_tile(&tile, &plan->row_stager);
  Tile key_stager = stager_tile(&tile, &plan->key_stager);
  Pipeline rows = pipeline_create(&row_stager, 1, true);
  Pipeline keys = pipeline_create(&key_stager, 1, true);
  Tiles tiles = tiles_create(&tile);
  declare_weight_tiles(&tile, &tiles);
  use_buffer(&tile, &tiles, &rows, false, NULL);
  keys.steps.first = tile.first_step;
  keys.steps.end = poly_min(tile.end_step, keys.steps.end);
  // A row product needs its tiles even if the mask leaves no key.
  if (plan->row_products.count)
    keys.steps.first = poly_min(tile.first_step, poly_add_int(keys.steps.end, -1));

  build_blank_line(b);
  Tile own_rows = tile_at_step(&row_stager, &rows.steps, poly_div(tile.first_row, tile.rows), "");
  pipeline_stage_before(&rows, &own_rows, &keys);
  Registers registers = registers_declare(&tile);
  Stepper stepper = {{.begin_step = take_step}, &tile, &keys, &tiles, &registers};
  pipeline_run(&keys, &stepper.engine);
  multiply_rows(&tile, &tiles, &registers);
  results_finish(&tile, &registers, NULL);
  stream_tile_close(&tile);
  lowering_end_kernel(lowering, block.scope);
}
