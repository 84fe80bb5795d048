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
  const Poly *slot; // that the consumers last waited for
} Supply;

typedef struct {
  RowTile block;
  Roles roles;
  Supply *supplies;   // by operand
  Memory **key_terms; // [slot][key]
  Ring key_ring;      // of those
} Streaming;

static Supply declare_supply(const Lowering *lowering, Builder *b, const StreamOperand *operand) {
  const StreamPlan *plan = lowering->group->stream;
  int points = stream_tile_points(plan, operand);
  FeedShape shape = operand->is_transposed
                        ? (FeedShape){points / STREAM_PANEL, operand->width, STREAM_PANEL}
                        : (FeedShape){operand->width / STREAM_PANEL, points, STREAM_PANEL};
  const Poly *slots = operand->is_walked ? build_constant(b, "STAGES", plan->stages)
                                         : build_int(b, plan->row_stages);
  return (Supply){.feed = feed_declare(lowering->plan, b, operand->name, operand->term->type,
                                       operand->window, slots, shape)};
}

// ---- The producers ----

static void load_tile(const Streaming *streaming, const RowTile *tile, int number,
                      const Poly *first) {
  Builder *b = tile->b;
  const StreamOperand *operand = &tile->plan->operands.items[number];
  const Supply *supply = &streaming->supplies[number];
  const Poly *slot = ring_acquire(&supply->ring, feed_bytes(&supply->feed));
  const Poly *panel = build_slot(b, "panel", build_int(b, supply->feed.shape.panels));
  const Poly *column = poly_mul_int(panel, STREAM_PANEL);
  Scope *scope = scope_child(tile->scope);
  if (operand->depth.symbol) first = build_int(b, 0);
  scope_bind_index(scope, stream_line_axis(tile->plan, operand).symbol,
                   operand->is_transposed ? poly_add(first, column) : first);
  scope_bind_index(scope, operand->across.symbol,
                   operand->is_transposed ? build_int(b, 0) : column);
  build_for_slot(b, panel);
  feed_load(&supply->feed, scope, slot, panel, ring_barrier(&supply->ring, slot));
  build_end(b);
  ring_advance(&supply->ring);
}

static void load_tiles(const Streaming *streaming, const RowTile *tile, bool are_walked,
                       const Poly *first) {
  for (int i = 0; i < tile->plan->operands.count; i++)
    if (tile->plan->operands.items[i].is_walked == are_walked) load_tile(streaming, tile, i, first);
}

// A step that the pattern leaves nothing of is passed over, unless it is the first.
static const Poly *open_steps(const RowTile *tile, int skipped) {
  Builder *b = tile->b;
  const Poly *step = build_for(b, "step", poly_add_int(tile->first_step, skipped), tile->end_step,
                               build_int(b, 1), UNROLL_NEVER);
  const Value *has_keys = row_tile_has_share(tile, poly_mul(step, tile->keys), SHARE_SOME);
  const Value *is_first = value_less(b, step, poly_add_int(tile->first_step, 1));
  build_if(b, value_is_true(has_keys) ? has_keys : value_binary(b, OP_OR, is_first, has_keys));
  return step;
}

static void close_steps(const RowTile *tile) {
  build_end(tile->b);
  build_end(tile->b);
}

static void produce_tiles(void *context) {
  const Streaming *streaming = context;
  RowTile tile = row_tile_open(&streaming->block);
  load_tiles(streaming, &tile, false, tile.first_row);
  load_tiles(streaming, &tile, true, poly_mul(open_steps(&tile, 0), tile.keys));
  close_steps(&tile);
  row_tile_close(&tile);
}

// Each lane of a warp takes some of a step's keys.
static void produce_key_terms(void *context) {
  const Streaming *streaming = context;
  RowTile tile = row_tile_open(&streaming->block);
  Builder *b = tile.b;
  const StreamPlan *plan = tile.plan;
  const Poly *step = open_steps(&tile, 0), *slot = ring_wait_empty(&streaming->key_ring);
  const Poly *turn =
      build_slot(b, "turn", poly_ceil_div_int(build_int(b, plan->keys_per_step), WARP_SIZE));
  const Poly *place = poly_add(poly_mul_int(turn, WARP_SIZE), tile.lane);
  Scope *scope = scope_child(tile.scope);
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
  close_steps(&tile);
  row_tile_close(&tile);
}

// ---- The products ----

static const Poly *count_slices(Builder *b, const Poly *extent) {
  return build_slot(b, "slice", poly_ceil_div_int(extent, FRAGMENT));
}

// Whether second products read the operand's tile a step after the first ones have moved on.
static bool is_held_over(const StreamPlan *plan, int number) {
  return plan->overlaps && plan->operands.items[number].in_first &&
         plan->operands.items[number].in_second;
}

static void wait_for(const Streaming *streaming, int number) {
  streaming->supplies[number].slot = ring_wait(&streaming->supplies[number].ring);
}

static void release(const Streaming *streaming, int number) {
  const Supply *supply = &streaming->supplies[number];
  ring_release(&supply->ring, supply->slot);
  if (!is_held_over(streaming->block.plan, number)) ring_advance(&supply->ring);
}

static bool is_first_user(const StreamPlan *plan, int product) {
  for (int i = 0; i < product; i++)
    if (plan->firsts.items[i].keys == plan->firsts.items[product].keys) return false;
  return true;
}

// Starts the product of an operand by row and another, by their numbers.
static void issue_from_tiles(const Streaming *streaming, const RowTile *tile, int rows, int other,
                             bool crosses, Memory *results) {
  Builder *b = tile->b;
  const Supply *supplies = streaming->supplies;
  const Poly *zero = build_int(b, 0);
  FeedReader left = feed_read(&supplies[rows].feed, false, supplies[rows].slot, zero,
                              poly_mul_int(poly_div_int(tile->warp, GROUP_WARPS), GROUP_ROWS));
  FeedReader right = feed_read(&supplies[other].feed, crosses, supplies[other].slot, zero, zero);
  const Poly *slice = count_slices(b, tile->plan->operands.items[rows].across.extent);
  build_call(b, "hd_wgmma_fence", NO_POLYS, NO_VALUES);
  build_for_slot(b, slice);
  feed_multiply(value_element(b, results, NO_POLYS), feed_slice(&left, zero, zero, slice),
                feed_slice(&right, zero, zero, slice), value_less(b, zero, slice));
  build_end(b);
}

static void issue_second(const Streaming *streaming, const RowTile *tile,
                         const Registers *registers, int number) {
  Builder *b = tile->b;
  const StreamSum *sum = &tile->plan->sums.items[number];
  const StreamOperand *operand = &tile->plan->operands.items[sum->values];
  const Supply *values = &streaming->supplies[sum->values];
  const Poly *zero = build_int(b, 0);
  const Poly *panel = poly_mul_int(tile->team, stream_team_columns(tile->plan, sum) / STREAM_PANEL);
  FeedReader right = feed_read(&values->feed, !operand->is_transposed, values->slot, panel, zero);
  const Poly *slice = count_slices(b, build_int(b, tile->plan->keys_per_step));
  build_for_slot(b, slice);
  feed_multiply_held(value_element(b, registers->sums[number], NO_POLYS),
                     value_element(b, registers->packed[number], POLYS(slice)),
                     feed_slice(&right, zero, zero, slice), value_int(b, TYPE_BOOL, true));
  build_end(b);
}

static void start_firsts(const Streaming *streaming, const RowTile *tile,
                         const Registers *registers) {
  const StreamPlan *plan = tile->plan;
  for (int i = 0; i < plan->firsts.count; i++) {
    FirstProduct product = plan->firsts.items[i];
    if (is_first_user(plan, i)) wait_for(streaming, product.keys);
    issue_from_tiles(streaming, tile, product.rows, product.keys,
                     plan->operands.items[product.keys].is_transposed, registers->products[i]);
  }
  build_call(tile->b, "hd_wgmma_commit", NO_POLYS, NO_VALUES);
}

static void start_seconds(const Streaming *streaming, const RowTile *tile,
                          const Registers *registers) {
  const StreamPlan *plan = tile->plan;
  for (int i = 0; i < plan->operands.count; i++) {
    if (plan->operands.items[i].in_second && !plan->operands.items[i].in_first)
      wait_for(streaming, i);
    if (is_held_over(plan, i))
      streaming->supplies[i].slot = ring_previous(&streaming->supplies[i].ring);
  }
  for (int i = 0; i < plan->sums.count; i++) {
    if (!registers->packed[i]) continue;
    wgmma_pin(tile->b, registers->sums[i]);
    wgmma_pin(tile->b, registers->packed[i]);
  }
  build_call(tile->b, "hd_wgmma_fence", NO_POLYS, NO_VALUES);
  for (int i = 0; i < plan->sums.count; i++)
    if (registers->packed[i]) issue_second(streaming, tile, registers, i);
  build_call(tile->b, "hd_wgmma_commit", NO_POLYS, NO_VALUES);
}

// Waits until at most `pending` later groups of products are running.
static void finish_firsts(const Streaming *streaming, const Registers *registers, int pending) {
  const StreamPlan *plan = streaming->block.plan;
  wgmma_wait(streaming->block.b, pending);
  for (int i = 0; i < plan->firsts.count; i++)
    wgmma_pin(streaming->block.b, registers->products[i]);
  for (int i = 0; i < plan->operands.count; i++)
    if (is_held_over(plan, i))
      ring_advance(&streaming->supplies[i].ring);
    else if (plan->operands.items[i].is_walked && !plan->operands.items[i].in_second)
      release(streaming, i);
}

static void finish_seconds(const Streaming *streaming, const Registers *registers) {
  const StreamPlan *plan = streaming->block.plan;
  wgmma_wait(streaming->block.b, 0);
  for (int i = 0; i < plan->sums.count; i++)
    if (registers->packed[i]) wgmma_pin(streaming->block.b, registers->sums[i]);
  for (int i = 0; i < plan->operands.count; i++)
    if (plan->operands.items[i].in_second) release(streaming, i);
}

static void multiply_rows(const Streaming *streaming, const RowTile *tile, Registers *registers) {
  registers_declare_end(tile, registers);
  for (int i = 0; i < tile->plan->row_products.count; i++) {
    RowProduct product = tile->plan->row_products.items[i];
    wgmma_pin(tile->b, registers->row_products[i]);
    issue_from_tiles(streaming, tile, product.rows, product.matrix, true,
                     registers->row_products[i]);
    build_call(tile->b, "hd_wgmma_commit", NO_POLYS, NO_VALUES);
    wgmma_wait(tile->b, 0);
    wgmma_pin(tile->b, registers->row_products[i]);
  }
}

// ---- The consumers ----

// Two warpgroups issue their products in turn, so that one's weights meet the other's products.
static void call_with_group(const Streaming *streaming, const char *helper) {
  Builder *b = streaming->block.b;
  if (streaming->roles.consumer_warps == 2 * GROUP_WARPS)
    build_call(b, helper, NO_POLYS,
               VALUES(value_index(b, poly_div_int(streaming->roles.warp, GROUP_WARPS))));
}

static void update_weights(const Streaming *streaming, const RowTile *tile,
                           const Registers *registers, const Poly *step) {
  const Ring *ring = tile->plan->key_terms.count ? &streaming->key_ring : NULL;
  KeyStep keys = {poly_mul(step, tile->keys), streaming->key_terms, ring ? ring_wait(ring) : NULL};
  weights_update(tile, registers, &keys);
  if (!ring) return;
  ring_release(ring, keys.slot);
  ring_advance(ring);
}

static void plain_step(const Streaming *streaming, const RowTile *tile, Registers *registers,
                       const Poly *step) {
  registers_declare_step(tile, registers);
  call_with_group(streaming, "hd_take_turn");
  start_firsts(streaming, tile, registers);
  call_with_group(streaming, "hd_pass_turn");
  finish_firsts(streaming, registers, 0);
  update_weights(streaming, tile, registers, step);
  weights_prepare(tile, registers);
  if (!stream_count_second_products(tile->plan)) return;
  call_with_group(streaming, "hd_take_turn");
  start_seconds(streaming, tile, registers);
  call_with_group(streaming, "hd_pass_turn");
  finish_seconds(streaming, registers);
}

static void finish_after_weights(const Streaming *streaming, const Registers *registers) {
  Builder *b = streaming->block.b;
  const StreamPlan *plan = streaming->block.plan;
  build_comment(
      b, "ptxas would hoist the wait above the weights. Passing an open barrier again stops it.");
  for (int i = 0; i < plan->sums.count; i++) wgmma_pin(b, registers->weights[i]);
  int last = plan->operands.count - 1;
  bool is_open = plan->operands.items[last].in_second && !is_held_over(plan, last);
  ring_wait(&streaming->supplies[is_open ? last : 0].ring);
  finish_seconds(streaming, registers);
}

static void overlapping_step(const Streaming *streaming, const RowTile *tile,
                             const Registers *registers, const Poly *step) {
  call_with_group(streaming, "hd_take_turn");
  start_firsts(streaming, tile, registers);
  start_seconds(streaming, tile, registers);
  call_with_group(streaming, "hd_pass_turn");
  finish_firsts(streaming, registers, 1);
  update_weights(streaming, tile, registers, step);
  finish_after_weights(streaming, registers);
  weights_prepare(tile, registers);
}

static void consume_tile(const Streaming *streaming, const RowTile *tile) {
  const StreamPlan *plan = tile->plan;
  Registers registers = registers_declare(tile);
  for (int i = 0; i < plan->operands.count; i++)
    if (!plan->operands.items[i].is_walked) wait_for(streaming, i);
  build_blank_line(tile->b);
  if (plan->overlaps) {
    registers_declare_step(tile, &registers);
    start_firsts(streaming, tile, &registers);
    finish_firsts(streaming, &registers, 0);
    update_weights(streaming, tile, &registers, tile->first_step);
    weights_prepare(tile, &registers);
    overlapping_step(streaming, tile, &registers, open_steps(tile, 1));
  } else {
    plain_step(streaming, tile, &registers, open_steps(tile, 0));
  }
  close_steps(tile);
  multiply_rows(streaming, tile, &registers);
  for (int i = 0; i < plan->operands.count; i++)
    if (!plan->operands.items[i].is_walked) release(streaming, i);
  if (plan->overlaps) {
    start_seconds(streaming, tile, &registers);
    finish_seconds(streaming, &registers);
  }
  results_finish(tile, &registers, &streaming->roles);
}

static void consume(void *context) {
  Streaming *streaming = context;
  row_tile_set_warp(&streaming->block, streaming->roles.warp);
  call_with_group(streaming, "hd_first_turn");
  RowTile tile = row_tile_open(&streaming->block);
  consume_tile(streaming, &tile);
  row_tile_close(&tile);
}

// ---- The kernel ----

static void declare_shared(const Lowering *lowering, Streaming *streaming) {
  Builder *b = streaming->block.b;
  Arena *arena = builder_arena(b);
  const StreamPlan *plan = streaming->block.plan;
  int warps = stream_warps(plan);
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
    supply->ring = ring_create(b, text_format(arena, "%s_", supply->feed.name),
                               supply->feed.memory->dims[0], warps);
  }
  if (plan->key_terms.count)
    streaming->key_ring = ring_create_for_threads(b, "of_key_", stages, warps);
}

void stream_lower_wgmma(const Lowering *lowering) {
  const StreamPlan *plan = lowering->group->stream;
  int warps = stream_warps(plan);
  Streaming streaming = {.block = row_tile_begin(lowering, (warps + GROUP_WARPS) * WARP_SIZE, 1)};
  streaming.roles = (Roles){streaming.block.b, warps, plan->producer_registers,
                            .consumer_registers = plan->consumer_registers};
  lowering->module->needs_arch_features = true;
  declare_shared(lowering, &streaming);
  roles_run(&streaming.roles,
            (RoleWork){produce_tiles, plan->key_terms.count ? produce_key_terms : NULL, consume},
            &streaming);
  lowering_end_kernel(lowering, streaming.block.scope);
}
