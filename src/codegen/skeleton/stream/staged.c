// A stream whose threads both copy and compute. The tiles of keys and values go round a few stages
// of shared memory, each step's copies being started before the step ahead of it is computed.
#include "codegen/skeleton/stream/parts.h"

enum { CHUNK_BYTES = 16 };

static int threads_of(const StreamPlan *plan) { return stream_warps(plan) * WARP_SIZE; }

// A chunk of padding puts the lines that a warp reads together in different banks.
static Memory *declare_tile(Builder *b, const char *name, Type type, const Poly *stages,
                            const Poly *lines, int width) {
  const Poly *pitch = build_int(b, width + STREAM_PAD_BYTES / type_bytes(type));
  return build_shared(b, text_format(builder_arena(b), "%s_tile", name), type,
                      POLYS(stages, lines, pitch), CHUNK_BYTES);
}

// Copies the rows or keys from `first` on. What lies past either edge becomes zeros.
static void stage_tile(const RowTile *tile, const StreamOperand *operand, const Poly *first,
                       Memory *shared, const Poly *stage) {
  Builder *b = tile->b;
  bool is_transposed = operand->is_transposed;
  Axis down = is_transposed ? operand->across : stream_line_axis(tile->plan, operand);
  Axis along = is_transposed ? tile->plan->key : operand->across;
  int chunk = operand->is_async ? CHUNK_BYTES / type_bytes(shared->type) : 1;
  int per_line = (is_transposed ? tile->plan->keys_per_step : operand->width) / chunk;
  int threads = threads_of(tile->plan);
  const Poly *chunks = poly_mul_int(shared->dims[1], per_line);
  const Poly *turn = build_for(b, "turn", build_int(b, 0), poly_ceil_div_int(chunks, threads),
                               build_int(b, 1), operand->is_async ? UNROLL_FULLY : 4);
  const Poly *number = poly_add(poly_mul_int(turn, threads), build_thread_index(b, 0));
  build_if(b, value_less(b, number, chunks));
  const Poly *line = build_index(b, "line", poly_div_int(number, per_line));
  const Poly *column =
      build_index(b, "column", poly_mul_int(poly_mod_int(number, per_line), chunk));
  const Value *to = value_element(b, shared, POLYS(stage, line, column));
  if (is_transposed)
    column = poly_add(first, column);
  else
    line = poly_add(first, line);
  const Value *exists =
      value_and(b, value_less(b, line, down.extent), value_less(b, column, along.extent));
  Scope *scope = scope_child(tile->scope);
  if (operand->is_async) {
    scope_bind_index(scope, down.symbol, poly_min(line, poly_add_int(down.extent, -1)));
    scope_bind_index(scope, along.symbol, poly_min(column, poly_add_int(along.extent, -chunk)));
    build_call(
        b, "hd_copy_async", POLYS(build_int(b, CHUNK_BYTES)),
        VALUES(value_address(b, to), value_address(b, lower_term(scope, operand->term)), exists));
  } else {
    scope_bind_index(scope, down.symbol, line);
    scope_bind_index(scope, along.symbol, column);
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

static void stage_tiles(const RowTile *tile, const StagedTiles *tiles, bool are_walked,
                        const Poly *first, const Poly *stage) {
  for (int i = 0; i < tile->plan->operands.count; i++)
    if (tile->plan->operands.items[i].is_walked == are_walked)
      stage_tile(tile, &tile->plan->operands.items[i], first, tiles->operands[i], stage);
}

static const Poly *stage_of(const RowTile *tile, const Poly *step) {
  return build_index(tile->b, "stage",
                     poly_mod(step, build_constant(tile->b, "STAGES", tile->plan->stages)));
}

static void start_step(const RowTile *tile, const StagedTiles *tiles, const Poly *step) {
  Builder *b = tile->b;
  build_if(b, value_less(b, step, tile->end_step));
  const Poly *stage = stage_of(tile, step);
  stage_tiles(tile, tiles, true, build_index(b, "ahead", poly_mul(step, tile->keys)), stage);
  build_end(b);
  build_call(b, "hd_commit_copies", NO_POLYS, NO_VALUES);
}

static Memory *declare_operand(const RowTile *tile, const StreamOperand *operand) {
  Builder *b = tile->b;
  Type type = operand->term->type;
  if (!operand->is_walked)
    return declare_tile(b, operand->name, type, build_int(b, 1), tile->rows, operand->width);
  const Poly *stages = build_constant(b, "STAGES", tile->plan->stages);
  if (!operand->is_transposed)
    return declare_tile(b, operand->name, type, stages, tile->keys, operand->width);
  return declare_tile(b, operand->name, type, stages, build_int(b, operand->width),
                      tile->plan->keys_per_step);
}

static StagedTiles declare_tiles(const RowTile *tile) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  StagedTiles tiles = {NEW_ARRAY(builder_arena(b), Memory *, plan->operands.count),
                       NEW_ARRAY(builder_arena(b), Memory *, plan->sums.count)};
  for (int i = 0; i < plan->operands.count; i++)
    tiles.operands[i] = declare_operand(tile, &plan->operands.items[i]);
  for (int i = 0; i < plan->sums.count && plan->unit == UNIT_SIMT; i++)
    if (plan->sums.items[i].values >= 0)
      tiles.weights[i] = declare_tile(b, "weight", stream_type(plan), build_int(b, 1), tile->rows,
                                      plan->keys_per_step);
  return tiles;
}

void stream_lower_staged(const Lowering *lowering) {
  const StreamPlan *plan = lowering->group->stream;
  RowTile block = row_tile_begin(lowering, threads_of(plan), 0);
  Builder *b = block.b;
  row_tile_set_warp(&block,
                    build_index(b, "warp", poly_div_int(build_thread_index(b, 0), WARP_SIZE)));
  StagedTiles tiles = declare_tiles(&block);
  RowTile tile = row_tile_open(&block);

  build_blank_line(b);
  stage_tiles(&tile, &tiles, false, tile.first_row, build_int(b, 0));
  const Poly *lead = build_int(b, plan->stages - 1);
  const Poly *early = build_for(b, "early", build_int(b, 0), lead, build_int(b, 1), UNROLL_NEVER);
  start_step(&tile, &tiles, poly_add(tile.first_step, early));
  build_end(b);

  build_blank_line(b);
  Registers registers = registers_declare(&tile);
  const Poly *step =
      build_for(b, "step", tile.first_step, tile.end_step, build_int(b, 1), UNROLL_NEVER);
  build_call(b, "hd_wait_copies", POLYS(poly_add_int(lead, -1)), NO_VALUES);
  build_comment(b, "This step's tiles have landed, and nobody still reads the last step's.");
  build_barrier(b);
  start_step(&tile, &tiles, poly_add(step, lead));
  const Poly *stage = stage_of(&tile, step);
  build_blank_line(b);
  registers_declare_step(&tile, &registers);
  staged_multiply_firsts(&tile, &tiles, stage, &registers);
  weights_update(&tile, &registers, &(KeyStep){.first_key = poly_mul(step, tile.keys)});
  weights_prepare(&tile, &registers);
  staged_multiply_seconds(&tile, &tiles, stage, &registers);
  build_end(b);
  results_finish(&tile, &registers, NULL);
  row_tile_close(&tile);
  lowering_end_kernel(lowering, block.scope);
}
