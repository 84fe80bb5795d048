// A stream whose threads both copy and compute. The tiles of keys and values go round a few stages
// of shared memory, each step's copies being started before the step ahead of it is computed.
#include "codegen/skeleton/stream/parts.h"

enum { CHUNK_BYTES = 16 };

static int threads_of(const StreamPlan *plan) { return plan->rows / STREAM_WARP_ROWS * WARP_SIZE; }

// A chunk of padding puts the lines that a warp reads together in different banks.
static Memory *declare_tile(Builder *b, const char *name, Type type, const Poly *stages,
                            const Poly *lines, int width) {
  const Poly *pitch = build_int(b, width + STREAM_PAD_BYTES / type_bytes(type));
  return build_shared(b, text_format(builder_arena(b), "%s_tile", name), type,
                      POLYS(stages, lines, pitch), CHUNK_BYTES);
}

// Copies lines from `first` on. What lies past either edge becomes zeros.
static void stage_tile(const RowTile *tile, const StreamOperand *operand, Axis line_axis,
                       const Poly *first, Memory *shared, const Poly *stage) {
  Builder *b = tile->b;
  int chunk = operand->is_async ? CHUNK_BYTES / type_bytes(shared->type) : 1;
  int per_line = operand->width / chunk;
  int threads = threads_of(tile->plan);
  const Poly *chunks = poly_mul_int(shared->dims[1], per_line);
  const Poly *turn = build_for(b, "turn", build_int(b, 0), poly_ceil_div_int(chunks, threads),
                               build_int(b, 1), operand->is_async ? UNROLL_FULLY : 4);
  const Poly *number = poly_add(poly_mul_int(turn, threads), build_thread_index(b, 0));
  build_if(b, value_less(b, number, chunks));
  const Poly *line = build_index(b, "line", poly_div_int(number, per_line));
  const Poly *column =
      build_index(b, "column", poly_mul_int(poly_mod_int(number, per_line), chunk));
  const Poly *point = poly_add(first, line);
  const Value *exists = value_and(b, value_less(b, point, line_axis.extent),
                                  value_less(b, column, operand->across.extent));
  const Value *to = value_element(b, shared, POLYS(stage, line, column));
  Scope *scope = scope_child(tile->scope);
  if (operand->is_async) {
    scope_bind_index(scope, line_axis.symbol, poly_min(point, poly_add_int(line_axis.extent, -1)));
    scope_bind_index(scope, operand->across.symbol,
                     poly_min(column, poly_add_int(operand->across.extent, -chunk)));
    build_call(
        b, "hd_copy_async", POLYS(build_int(b, CHUNK_BYTES)),
        VALUES(value_address(b, to), value_address(b, lower_term(scope, operand->term)), exists));
  } else {
    scope_bind_index(scope, line_axis.symbol, point);
    scope_bind_index(scope, operand->across.symbol, column);
    const Value *element =
        build_variable(b, "element", shared->type, value_int(b, shared->type, 0));
    build_if(b, exists);
    build_store(b, element, lower_term(scope, operand->term));
    build_end(b);
    build_store(b, to, element);
  }
  build_end(b);
  build_end(b);
}

static const Poly *stage_of(const RowTile *tile, const StagedTiles *tiles, const Poly *step) {
  return build_index(tile->b, "stage", poly_mod(step, tiles->keys->dims[0]));
}

static void start_step(const RowTile *tile, const StagedTiles *tiles, const Poly *step) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  build_if(b, value_less(b, step, tile->end_step));
  const Poly *stage = stage_of(tile, tiles, step);
  const Poly *first_key = build_index(b, "ahead", poly_mul(step, tile->keys));
  stage_tile(tile, &plan->keys, plan->key, first_key, tiles->keys, stage);
  stage_tile(tile, &plan->values, plan->key, first_key, tiles->values, stage);
  build_end(b);
  build_call(b, "hd_commit_copies", NO_POLYS, NO_VALUES);
}

static StagedTiles declare_tiles(const RowTile *tile) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  const Poly *one = build_int(b, 1);
  const Poly *stages = build_constant(b, "STAGES", plan->stages);
  StagedTiles tiles = {NULL};
  tiles.queries = declare_tile(b, plan->queries.name, plan->queries.term->type, one, tile->rows,
                               plan->queries.width);
  tiles.keys =
      declare_tile(b, plan->keys.name, plan->keys.term->type, stages, tile->keys, plan->keys.width);
  tiles.values = declare_tile(b, plan->values.name, plan->values.term->type, stages, tile->keys,
                              plan->values.width);
  if (plan->unit == UNIT_SIMT)
    tiles.weights =
        declare_tile(b, "weight", plan->sum->type, one, tile->rows, plan->keys_per_step);
  return tiles;
}

void stream_lower_staged(const Lowering *lowering) {
  const StreamPlan *plan = lowering->group->stream;
  RowTile block = row_tile_begin(lowering, threads_of(plan), 0);
  Builder *b = block.b;
  block.warp = build_index(b, "warp", poly_div_int(build_thread_index(b, 0), WARP_SIZE));
  StagedTiles tiles = declare_tiles(&block);
  RowTile tile = row_tile_open(&block);

  build_blank_line(b);
  stage_tile(&tile, &plan->queries, plan->row, tile.first_row, tiles.queries, build_int(b, 0));
  const Poly *lead = build_int(b, plan->stages - 1);
  const Poly *early = build_for(b, "early", build_int(b, 0), lead, build_int(b, 1), UNROLL_NEVER);
  start_step(&tile, &tiles, poly_add(tile.first_step, early));
  build_end(b);

  build_blank_line(b);
  Weights weights = weights_declare(&tile);
  const Poly *step =
      build_for(b, "step", tile.first_step, tile.end_step, build_int(b, 1), UNROLL_NEVER);
  build_call(b, "hd_wait_copies", POLYS(poly_add_int(lead, -1)), NO_VALUES);
  build_comment(b, "This step's tiles have landed, and nobody still reads the last step's.");
  build_barrier(b);
  start_step(&tile, &tiles, poly_add(step, lead));
  const Poly *stage = stage_of(&tile, &tiles, step);
  build_blank_line(b);
  staged_multiply_keys(&tile, &tiles, stage, &weights);
  weights_update(&tile, &weights, poly_mul(step, tile.keys));
  weights_prepare(&tile, &weights);
  staged_multiply_values(&tile, &tiles, stage, &weights);
  build_end(b);
  weights_finish(&tile, &weights, NULL);
  row_tile_close(&tile);
  lowering_end_kernel(lowering, block.scope);
}
