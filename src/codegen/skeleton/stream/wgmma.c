// A stream on wgmma. One producer thread keeps three rings full, as the operands are freed at
// different times, and each warpgroup of consumers owns 64 rows.
//
// With two warpgroups the second product lags a step behind the first, so that a step's weights are
// computed while the tensor cores work on the last one's. Three have too few registers for that,
// and hide it behind one another instead.
#include "codegen/skeleton/stream/parts.h"
#include "codegen/tile/hopper/calls.h"
#include "codegen/tile/hopper/ring.h"

enum { SLICE = 16 };

// An operand's tiles: [slot][panel * lines + line][column], in panels 64 wide.
typedef struct {
  const StreamOperand *operand;
  Axis line_axis;
  int lines;
  Memory *memory;
  const Value *map;
  Ring ring;
} Feed;

typedef struct {
  RowTile block;
  Feed queries, keys, values;
  Memory *boxes;
  int groups;
} Streaming;

static Feed declare_feed(const Lowering *lowering, Builder *b, const StreamOperand *operand,
                         Axis line_axis, int lines, const Poly *slots) {
  Arena *arena = builder_arena(b);
  PolyList dims = POLYS(slots, build_int(b, (int64_t)operand->width / STREAM_PANEL * lines),
                        build_int(b, STREAM_PANEL));
  Memory *memory = build_shared(b, text_format(arena, "%s_tile", operand->name),
                                operand->term->type, dims, SWIZZLE_PERIOD);
  return (Feed){operand, line_axis, lines, memory,
                .map = window_map(lowering->plan, b, operand->window)};
}

// ---- The producer ----

static void load_tile(const RowTile *tile, const Feed *feed, const Poly *first) {
  Builder *b = tile->b;
  int panels = feed->operand->width / STREAM_PANEL;
  const Poly *slot = ring_acquire(&feed->ring, panels * feed->lines * PANEL_BYTES);
  const Poly *panel = build_slot(b, "panel", build_int(b, panels));
  Scope *scope = scope_child(tile->scope);
  scope_bind_index(scope, feed->line_axis.symbol, first);
  scope_bind_index(scope, feed->operand->across.symbol, poly_mul_int(panel, STREAM_PANEL));
  build_for_slot(b, panel);
  window_call(scope, "hd_load_box",
              VALUES(tile_line_address(b, feed->memory, slot, poly_mul_int(panel, feed->lines)),
                     ring_barrier(&feed->ring, slot), feed->map),
              feed->operand->window);
  build_end(b);
  ring_advance(&feed->ring);
}

static void produce(const Streaming *streaming) {
  Builder *b = streaming->block.b;
  if (streaming->groups > 1)
    build_call(b, "hd_give_up_registers", POLYS(build_int(b, streaming->groups == 2 ? 40 : 32)),
               NO_VALUES);
  build_if(b, value_less(b, build_thread_index(b, 0),
                         build_int(b, streaming->groups * WARPGROUP_THREADS + 1)));
  RowTile tile = row_tile_open(&streaming->block);
  load_tile(&tile, &streaming->queries, tile.first_row);
  const Poly *step =
      build_for(b, "step", tile.first_step, tile.end_step, build_int(b, 1), UNROLL_NEVER);
  load_tile(&tile, &streaming->keys, poly_mul(step, tile.keys));
  load_tile(&tile, &streaming->values, poly_mul(step, tile.keys));
  build_end(b);
  row_tile_close(&tile);
  build_end(b);
}

// ---- The products ----

static const Value *describe(Builder *b, const Feed *feed, const Poly *slot, const Poly *line,
                             int panel_bytes) {
  return wgmma_describe(b, text_format(builder_arena(b), "%s_now", feed->operand->name),
                        tile_line_address(b, feed->memory, slot, line), PANEL_BYTES, panel_bytes);
}

static const Value *along_lines(Builder *b, const Feed *feed, const Value *descriptor,
                                const Poly *slice) {
  int per_panel = STREAM_PANEL / SLICE;
  return wgmma_move(
      b, descriptor,
      poly_add(poly_mul_int(poly_div_int(slice, per_panel), (int64_t)feed->lines * PANEL_BYTES),
               poly_mul_int(poly_mod_int(slice, per_panel), PANEL_BYTES / per_panel)));
}

// Each of these starts a product, and returns the slot that it reads.
static const Poly *start_keys(const Streaming *streaming, const Value *queries,
                              const Weights *weights) {
  Builder *b = streaming->block.b;
  const Feed *feed = &streaming->keys;
  const Poly *zero = build_int(b, 0);
  const Poly *slot = ring_wait(&feed->ring);
  const Value *keys = describe(b, feed, slot, zero, 0);
  const char *name = text_format(builder_arena(b), "hd_wgmma_%d<hd_format::%s, 0, 0>", feed->lines,
                                 type_name(feed->memory->type));
  const Poly *slice =
      build_slot(b, "slice", poly_ceil_div_int(feed->operand->across.extent, SLICE));
  build_call(b, "hd_wgmma_fence", NO_POLYS, NO_VALUES);
  build_for_slot(b, slice);
  build_call(b, name, NO_POLYS,
             VALUES(value_element(b, weights->scores, NO_POLYS),
                    along_lines(b, &streaming->queries, queries, slice),
                    along_lines(b, feed, keys, slice), value_less(b, zero, slice)));
  build_end(b);
  build_call(b, "hd_wgmma_commit", NO_POLYS, NO_VALUES);
  return slot;
}

static const Poly *start_values(const Streaming *streaming, const Weights *weights) {
  Builder *b = streaming->block.b;
  const Feed *feed = &streaming->values;
  const Poly *slot = ring_wait(&feed->ring);
  const Value *values = describe(b, feed, slot, build_int(b, 0), feed->lines * PANEL_BYTES);
  const char *name = text_format(builder_arena(b), "hd_wgmma_chained<hd_format::%s>",
                                 type_name(feed->memory->type));
  const Poly *slice = build_slot(b, "slice", build_int(b, feed->lines / SLICE));
  wgmma_pin(b, weights->sums);
  wgmma_pin(b, weights->packed);
  build_call(b, "hd_wgmma_fence", NO_POLYS, NO_VALUES);
  build_for_slot(b, slice);
  build_call(b, name, NO_POLYS,
             VALUES(value_element(b, weights->sums, NO_POLYS),
                    value_element(b, weights->packed, POLYS(slice)),
                    wgmma_move(b, values, poly_mul_int(slice, (int64_t)SLICE * PANEL_BYTES))));
  build_end(b);
  build_call(b, "hd_wgmma_commit", NO_POLYS, NO_VALUES);
  return slot;
}

// Waits until at most `pending` later products are running, and frees the slot.
static void finish_product(const Feed *feed, const Poly *slot, Memory *results, int pending) {
  wgmma_wait(feed->ring.b, pending);
  wgmma_pin(feed->ring.b, results);
  ring_release(&feed->ring, slot);
  ring_advance(&feed->ring);
}

// ---- The consumers ----

static void weigh_step(const Streaming *streaming, const RowTile *tile, const Value *queries,
                       const Weights *weights, const Poly *step) {
  finish_product(&streaming->keys, start_keys(streaming, queries, weights), weights->scores, 0);
  weights_update(tile, weights, poly_mul(step, tile->keys));
  weights_prepare(tile, weights);
}

static void add_step(const Streaming *streaming, const Weights *weights) {
  finish_product(&streaming->values, start_values(streaming, weights), weights->sums, 0);
}

// Two warpgroups issue their products in turn, so that one's weights meet the other's products.
static void call_with_group(const Streaming *streaming, const char *helper) {
  Builder *b = streaming->block.b;
  if (streaming->groups == 2)
    build_call(b, helper, NO_POLYS,
               VALUES(value_index(b, poly_div_int(streaming->block.warp, GROUP_WARPS))));
}

static void overlap_step(const Streaming *streaming, const RowTile *tile, const Value *queries,
                         const Weights *weights, const Poly *step) {
  Builder *b = tile->b;
  call_with_group(streaming, "hd_take_turn");
  const Poly *keys = start_keys(streaming, queries, weights);
  const Poly *values = start_values(streaming, weights);
  call_with_group(streaming, "hd_pass_turn");
  finish_product(&streaming->keys, keys, weights->scores, 1);
  weights_update(tile, weights, poly_mul(step, tile->keys));
  build_comment(
      b, "ptxas would hoist the wait above the weights. Passing an open barrier again stops it.");
  wgmma_pin(b, weights->scores);
  ring_wait(&streaming->values.ring);
  finish_product(&streaming->values, values, weights->sums, 0);
  weights_prepare(tile, weights);
}

static void consume(const Streaming *streaming) {
  Builder *b = streaming->block.b;
  const Poly *one = build_int(b, 1);
  bool overlaps = streaming->groups < 3;
  if (streaming->groups > 1)
    build_call(b, "hd_claim_registers", POLYS(build_int(b, overlaps ? 232 : 160)), NO_VALUES);
  call_with_group(streaming, "hd_first_turn");
  RowTile tile = row_tile_open(&streaming->block);
  Weights weights = weights_declare(&tile);
  const Poly *slot = ring_wait(&streaming->queries.ring);
  const Value *queries =
      describe(b, &streaming->queries, slot,
               poly_mul_int(poly_div_int(tile.warp, GROUP_WARPS), GROUP_ROWS), 0);
  build_blank_line(b);
  if (overlaps) weigh_step(streaming, &tile, queries, &weights, tile.first_step);
  const Poly *step = build_for(b, "step", poly_add_int(tile.first_step, overlaps), tile.end_step,
                               one, UNROLL_NEVER);
  (overlaps ? overlap_step : weigh_step)(streaming, &tile, queries, &weights, step);
  if (!overlaps) add_step(streaming, &weights);
  build_end(b);
  ring_release(&streaming->queries.ring, slot);
  ring_advance(&streaming->queries.ring);
  if (overlaps) add_step(streaming, &weights);
  weights_finish(&tile, &weights, streaming->boxes);
  row_tile_close(&tile);
  if (!streaming->boxes) return;
  build_comment(b, "Shared memory must outlive the last store.");
  build_call(b, "hd_wait_boxes", POLYS(build_int(b, 0)), NO_VALUES);
}

void stream_lower_wgmma(const Lowering *lowering) {
  const StreamPlan *plan = lowering->group->stream;
  Streaming streaming = {.groups = plan->rows / GROUP_ROWS};
  streaming.block = row_tile_begin(lowering, (streaming.groups + 1) * WARPGROUP_THREADS, 1);
  lowering->module->needs_arch_features = true;
  Builder *b = streaming.block.b;
  const Poly *stages = build_constant(b, "STAGES", plan->stages);
  streaming.queries =
      declare_feed(lowering, b, &plan->queries, plan->row, plan->rows, build_int(b, 1));
  streaming.keys =
      declare_feed(lowering, b, &plan->keys, plan->key, stream_scored_keys(plan), stages);
  streaming.values =
      declare_feed(lowering, b, &plan->values, plan->key, plan->keys_per_step, stages);
  int warps = streaming.groups * GROUP_WARPS;
  if (plan->result_window) {
    PolyList dims = POLYS(build_int(b, warps), build_int(b, STREAM_RESULT_BOXES),
                          build_int(b, STREAM_WARP_ROWS), build_int(b, STREAM_PANEL));
    streaming.boxes = build_shared(b, "boxes", plan->result_window->map.type, dims, SWIZZLE_PERIOD);
  }
  Feed *feeds[] = {&streaming.queries, &streaming.keys, &streaming.values};
  for (int i = 0; i < COUNT_OF(feeds); i++)
    feeds[i]->ring = ring_create(b, text_format(builder_arena(b), "%s_", feeds[i]->operand->name),
                                 feeds[i]->memory->dims[0], warps);
  build_barrier(b);

  build_blank_line(b);
  streaming.block.warp = hopper_warp(b, warps + GROUP_WARPS);
  build_if(b, value_less(b, build_int(b, warps - 1), streaming.block.warp));
  produce(&streaming);
  build_else(b);
  consume(&streaming);
  build_end(b);
  lowering_end_kernel(lowering, streaming.block.scope);
}
