// A stream on wgmma. One producer thread keeps a ring full for each operand, as they are freed at
// different times, and each warpgroup of consumers owns 64 rows.
//
// In a plan that `overlaps`, the second products lag a step behind the first, so that a step's
// weights are computed while the tensor cores work on the last one's. Where that would take too
// many registers, the warpgroups hide their weights behind one another's products instead.
#include "codegen/skeleton/stream/parts.h"
#include "codegen/tile/hopper/feed.h"
#include "codegen/tile/hopper/ring.h"

typedef struct {
  Feed feed;
  Ring ring;
} Supply;

typedef struct {
  StreamTile block;
  Roles roles;
  Supply *supplies;   // by operand
  Tiles tiles;        // in the slots that the consumers last waited for
  Memory **key_terms; // [slot][key]
  Ring key_ring;      // of those
} Streaming;

static Supply declare_supply(const Lowering *lowering, Builder *b, const StreamOperand *operand) {
  const StreamPlan *plan = lowering->group->stream;
  int points = stream_tile_points(plan, operand);
  FeedShape shape = operand->is_transposed ? (FeedShape){operand->width, points, 1}
                                           : (FeedShape){points, operand->width, 1};
  const Poly *slots = operand->is_walked ? build_constant(b, "STAGES", plan->stages)
                                         : build_int(b, plan->row_stages);
  return (Supply){.feed = feed_declare(lowering->plan, b, operand->name, operand->term->type,
                                       operand->copy.window, slots, shape)};
}

// ---- The producers ----

static void load_tile(const Streaming *streaming, const StreamTile *tile, int number,
                      const Poly *first) {
  Builder *b = tile->b;
  const StreamOperand *operand = &tile->plan->operands.items[number];
  const Supply *supply = &streaming->supplies[number];
  const Poly *slot = ring_acquire(&supply->ring, feed_bytes(&supply->feed));
  const Poly *column = supply->feed.column;
  Scope *scope = scope_child(tile->scope);
  if (operand->depth.symbol) first = build_int(b, 0);
  scope_bind_index(scope, stream_line_axis(tile->plan, operand).symbol,
                   operand->is_transposed ? poly_add(first, column) : first);
  scope_bind_index(scope, operand->across.symbol,
                   operand->is_transposed ? build_int(b, 0) : column);
  feed_load(&supply->feed, scope, slot, ring_barrier(&supply->ring, slot));
  ring_advance(&supply->ring);
}

static void load_tiles(const Streaming *streaming, const StreamTile *tile, bool are_walked,
                       const Poly *first) {
  for (int i = 0; i < tile->plan->operands.count; i++)
    if (tile->plan->operands.items[i].is_walked == are_walked) load_tile(streaming, tile, i, first);
}

// Opens the loop over the laps, if there are any, and returns the tile within it.
static StreamTile open_laps(const StreamTile *tile) {
  Builder *b = tile->b;
  Axis axis = tile->plan->lap;
  StreamTile lap = *tile;
  if (!axis.symbol) return lap;
  lap.scope = scope_child(tile->scope);
  scope_bind_index(
      lap.scope, axis.symbol,
      build_for(b, axis.symbol->name, build_int(b, 0), axis.extent, build_int(b, 1), UNROLL_NEVER));
  return lap;
}

static const Value *is_last_lap(const StreamTile *lap) {
  Axis axis = lap->plan->lap;
  if (!axis.symbol) return value_int(lap->b, TYPE_BOOL, true);
  return value_less(lap->b, poly_add_int(axis.extent, -2),
                    scope_poly(lap->scope, axis.symbol->poly));
}

static void close_laps(const StreamTile *lap) {
  if (lap->plan->lap.symbol) build_end(lap->b);
}

// A step that the pattern leaves nothing of is passed over, unless it is the first.
static const Poly *open_steps(const StreamTile *tile, int skipped) {
  Builder *b = tile->b;
  const Poly *step = build_for(b, "step", poly_add_int(tile->first_step, skipped), tile->end_step,
                               build_int(b, 1), UNROLL_NEVER);
  const Value *has_keys = stream_tile_has_share(tile, poly_mul(step, tile->keys), SHARE_SOME);
  const Value *is_first = value_less(b, step, poly_add_int(tile->first_step, 1));
  build_if(b, value_is_true(has_keys) ? has_keys : value_binary(b, OP_OR, is_first, has_keys));
  return step;
}

static void close_steps(const StreamTile *tile) {
  build_end(tile->b);
  build_end(tile->b);
}

static void produce_tiles(void *context) {
  const Streaming *streaming = context;
  StreamTile tile = stream_tile_open(&streaming->block);
  load_tiles(streaming, &tile, false, tile.first_row);
  StreamTile lap = open_laps(&tile);
  load_tiles(streaming, &lap, true, poly_mul(open_steps(&lap, 0), lap.keys));
  close_steps(&lap);
  close_laps(&lap);
  stream_tile_close(&tile);
}

// Each lane of a warp takes some of a step's keys.
static void produce_key_terms(void *context) {
  const Streaming *streaming = context;
  StreamTile tile = stream_tile_open(&streaming->block);
  Builder *b = tile.b;
  const StreamPlan *plan = tile.plan;
  StreamTile lap = open_laps(&tile);
  const Poly *step = open_steps(&lap, 0), *slot = ring_wait_empty(&streaming->key_ring);
  const Poly *turn =
      build_slot(b, "turn", poly_ceil_div_int(build_int(b, plan->keys_per_step), WARP_SIZE));
  const Poly *place = poly_add(poly_mul_int(turn, WARP_SIZE), tile.lane);
  Scope *scope = scope_child(lap.scope);
  scope_bind_index(
      scope, plan->key.symbol,
      poly_min(poly_add(poly_mul(step, tile.keys), place), poly_add_int(plan->key.extent, -1)));
  build_for_slot(b, turn);
  build_if(b, value_less(b, place, tile.keys));
  for (int i = 0; i < plan->key_terms.count; i++)
    build_store(b, value_element(b, streaming->key_terms[i], POLYS(slot, place)),
                lower_term(scope, plan->key_terms.items[i]));
  build_end(b);
  build_end(b);
  ring_publish(&streaming->key_ring, slot);
  ring_advance(&streaming->key_ring);
  close_steps(&lap);
  close_laps(&lap);
  stream_tile_close(&tile);
}

// ---- The products ----

// Whether second products read the operand's tile a step after the first ones have moved on.
static bool is_held_over(const StreamPlan *plan, int number) {
  return plan->overlaps && plan->operands.items[number].in_first &&
         plan->operands.items[number].in_second;
}

static void use_slot(const Streaming *streaming, int number, const Poly *slot) {
  streaming->tiles.operands[number] = feed_tile(&streaming->supplies[number].feed, slot);
}

static void wait_for(const Streaming *streaming, int number) {
  use_slot(streaming, number, ring_wait(&streaming->supplies[number].ring));
}

static void release(const Streaming *streaming, int number) {
  const Ring *ring = &streaming->supplies[number].ring;
  ring_release(ring, streaming->tiles.operands[number].slot);
  if (!is_held_over(streaming->block.plan, number)) ring_advance(ring);
}

static ProductList start_firsts(const Streaming *streaming, const StreamTile *tile,
                                const Registers *registers) {
  const StreamPlan *plan = tile->plan;
  for (int i = 0; i < plan->operands.count; i++)
    if (plan->operands.items[i].is_walked && plan->operands.items[i].in_first)
      wait_for(streaming, i);
  ProductList products = first_products(tile, &streaming->tiles, registers);
  products_start(tile->b, products);
  return products;
}

static ProductList start_seconds(const Streaming *streaming, const StreamTile *tile,
                                 const Registers *registers) {
  const StreamPlan *plan = tile->plan;
  for (int i = 0; i < plan->operands.count; i++) {
    if (plan->operands.items[i].in_second && !plan->operands.items[i].in_first)
      wait_for(streaming, i);
    if (is_held_over(plan, i)) use_slot(streaming, i, ring_previous(&streaming->supplies[i].ring));
  }
  ProductList products = second_products(tile, &streaming->tiles, registers);
  products_start(tile->b, products);
  return products;
}

static void finish_firsts(const Streaming *streaming, ProductList products, int pending) {
  const StreamPlan *plan = streaming->block.plan;
  products_finish(streaming->block.b, products, pending);
  for (int i = 0; i < plan->operands.count; i++)
    if (is_held_over(plan, i))
      ring_advance(&streaming->supplies[i].ring);
    else if (plan->operands.items[i].is_walked && !plan->operands.items[i].in_second)
      release(streaming, i);
}

static void finish_seconds(const Streaming *streaming, ProductList products) {
  const StreamPlan *plan = streaming->block.plan;
  products_finish(streaming->block.b, products, 0);
  for (int i = 0; i < plan->operands.count; i++)
    if (plan->operands.items[i].in_second) release(streaming, i);
}

// The producer may fetch the next tile's rows as soon as this one's are in registers.
static void take_rows(const Streaming *streaming, const StreamTile *tile) {
  for (int i = 0; i < tile->plan->operands.count; i++) {
    if (!tile->plan->operands.items[i].is_walked) wait_for(streaming, i);
    if (!stream_holds(tile->plan, i)) continue;
    tiles_hold(tile, &streaming->tiles, i);
    build_call(tile->b, "__syncwarp", NO_POLYS, NO_VALUES);
    release(streaming, i);
  }
}

// ---- The consumers ----

// Two warpgroups issue their products in turn, so that one's weights meet the other's products.
// With a single slot, the one whose turn it is could be waiting for the other to free it.
static void call_with_group(const Streaming *streaming, const char *helper) {
  Builder *b = streaming->block.b;
  if (streaming->roles.consumer_warps == 2 * GROUP_WARPS && streaming->block.plan->stages > 1)
    build_call(b, helper, NO_POLYS,
               VALUES(value_index(b, poly_div_int(streaming->roles.warp, GROUP_WARPS))));
}

static void update_weights(const Streaming *streaming, const StreamTile *tile,
                           const Registers *registers, const Poly *step) {
  const Ring *ring = tile->plan->key_terms.count ? &streaming->key_ring : NULL;
  KeyStep keys = {poly_mul(step, tile->keys), streaming->key_terms, ring ? ring_wait(ring) : NULL};
  weights_update(tile, registers, &keys);
  if (!ring) return;
  ring_release(ring, keys.slot);
  ring_advance(ring);
}

// A turn lasts from one step's second products to the next one's first.
static void plain_step(const Streaming *streaming, const StreamTile *tile, Registers *registers,
                       const Poly *step) {
  registers_declare_step(tile, registers);
  ProductList firsts = start_firsts(streaming, tile, registers);
  call_with_group(streaming, "hd_pass_turn");
  finish_firsts(streaming, firsts, 0);
  update_weights(streaming, tile, registers, step);
  weights_prepare(tile, registers);
  call_with_group(streaming, "hd_take_turn");
  finish_seconds(streaming, start_seconds(streaming, tile, registers));
}

static void end_weights(const Streaming *streaming, const Registers *registers) {
  Builder *b = streaming->block.b;
  const StreamPlan *plan = streaming->block.plan;
  build_comment(
      b, "ptxas would hoist the wait above the weights. Passing an open barrier again stops it.");
  for (int i = 0; i < plan->sums.count; i++) wgmma_pin(b, registers->weights[i]);
  int open = 0;
  while (!plan->operands.items[open].in_second) open++;
  const Ring *ring = &streaming->supplies[open].ring;
  ring_wait_again(ring, streaming->tiles.operands[open].slot);
}

static void overlapping_step(const Streaming *streaming, const StreamTile *tile,
                             const Registers *registers, const Poly *step) {
  call_with_group(streaming, "hd_take_turn");
  ProductList firsts = start_firsts(streaming, tile, registers);
  ProductList seconds = start_seconds(streaming, tile, registers);
  call_with_group(streaming, "hd_pass_turn");
  finish_firsts(streaming, firsts, 1);
  update_weights(streaming, tile, registers, step);
  end_weights(streaming, registers);
  finish_seconds(streaming, seconds);
  weights_prepare(tile, registers);
}

static void consume_lap(const Streaming *streaming, const StreamTile *tile, Registers *registers) {
  const StreamPlan *plan = tile->plan;
  if (plan->overlaps) {
    registers_declare_step(tile, registers);
    finish_firsts(streaming, start_firsts(streaming, tile, registers), 0);
    update_weights(streaming, tile, registers, tile->first_step);
    weights_prepare(tile, registers);
    overlapping_step(streaming, tile, registers, open_steps(tile, 1));
  } else {
    call_with_group(streaming, "hd_take_turn");
    plain_step(streaming, tile, registers, open_steps(tile, 0));
  }
  close_steps(tile);
  if (!plan->overlaps) call_with_group(streaming, "hd_pass_turn");
  multiply_rows(tile, &streaming->tiles, registers);
  build_if(tile->b, is_last_lap(tile));
  for (int i = 0; i < plan->operands.count; i++)
    if (!plan->operands.items[i].is_walked && !stream_holds(plan, i)) release(streaming, i);
  build_end(tile->b);
  if (plan->overlaps) finish_seconds(streaming, start_seconds(streaming, tile, registers));
}

static void consume_tile(const Streaming *streaming, const StreamTile *tile) {
  Registers registers = registers_declare(tile);
  take_rows(streaming, tile);
  build_blank_line(tile->b);
  StreamTile lap = open_laps(tile);
  consume_lap(streaming, &lap, &registers);
  close_laps(&lap);
  results_finish(tile, &registers, &streaming->roles);
}

static void consume(void *context) {
  Streaming *streaming = context;
  stream_tile_set_warp(&streaming->block, streaming->roles.warp);
  call_with_group(streaming, "hd_first_turn");
  StreamTile tile = stream_tile_open(&streaming->block);
  consume_tile(streaming, &tile);
  stream_tile_close(&tile);
}

// ---- The kernel ----

static void declare_shared(const Lowering *lowering, Streaming *streaming) {
  Builder *b = streaming->block.b;
  Arena *arena = builder_arena(b);
  const StreamPlan *plan = streaming->block.plan;
  int warps = stream_warps(plan);
  streaming->tiles = tiles_create(&streaming->block);
  streaming->supplies = NEW_ARRAY(arena, Supply, plan->operands.count);
  for (int i = 0; i < plan->operands.count; i++)
    streaming->supplies[i] = declare_supply(lowering, b, &plan->operands.items[i]);
  for (int i = 0; i < plan->results.count && !streaming->roles.boxes; i++)
    if (plan->results.items[i].window) roles_declare_boxes(&streaming->roles);
  const Poly *stages = build_constant(b, "STAGES", plan->stages);
  streaming->key_terms = NEW_ARRAY(arena, Memory *, plan->key_terms.count);
  for (int i = 0; i < plan->key_terms.count; i++)
    streaming->key_terms[i] = build_shared(b, "of_key", plan->key_terms.items[i]->type,
                                           POLYS(stages, streaming->block.keys), 16);
  for (int i = 0; i < plan->operands.count; i++) {
    Supply *supply = &streaming->supplies[i];
    supply->ring = ring_create(b, text_format(arena, "%s_", supply->feed.tile.name),
                               supply->feed.tile.memory->dims[0], warps);
  }
  if (plan->key_terms.count)
    streaming->key_ring = ring_create_for_threads(b, "of_key_", stages, warps);
}

void stream_lower_wgmma(const Lowering *lowering) {
  const StreamPlan *plan = lowering->group->stream;
  int warps = stream_warps(plan);
  Streaming streaming = {.block =
                             stream_tile_begin(lowering, (warps + GROUP_WARPS) * WARP_SIZE, 1)};
  streaming.roles = (Roles){streaming.block.b, warps, plan->producer_registers,
                            .consumer_registers = plan->consumer_registers};
  lowering->module->needs_arch_features = true;
  declare_shared(lowering, &streaming);
  roles_run(&streaming.roles,
            (RoleWork){produce_tiles, plan->key_terms.count ? produce_key_terms : NULL, consume},
            &streaming);
  lowering_end_kernel(lowering, streaming.block.scope);
}
