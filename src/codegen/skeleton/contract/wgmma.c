// The engine for wgmma. Blocks stay resident and take tile after tile. In each, one producer thread
// keeps a ring of shared tiles full, and warpgroups of consumers multiply them. Both sides derive
// the same sequence of tiles, so only data passes between them.
//
// The accelerator clips at the edges and fills with zeros, so no loop has a tail.
#include "codegen/skeleton/contract/engines.h"
#include "codegen/skeleton/contract/exchange.h"
#include "codegen/skeleton/contract/promotion.h"
#include "codegen/skeleton/contract/staging.h"
#include "codegen/tile/collective.h"
#include "codegen/tile/hopper/feed.h"
#include "codegen/tile/hopper/ring.h"
#include "codegen/tile/hopper/roles.h"
#include "codegen/tile/product/fragments.h"

#include "base/integer.h"

enum {
  BOX_RESULTS = RESULT_BOX_ROWS * GROUP_ROWS / WARP_SIZE,
};

// An operand and its tiles.
typedef struct {
  const Operand *operand;
  bool crosses; // its lines cross the reduction
  Feed feed;
} Side;

typedef struct {
  Group blocks; // the group, tiled as its blocks take it
  Tile block;   // with no place
  Side sides[2];
  Ring ring;
  Roles roles;
} Wgmma;

// ---- Tiles in turn ----

static const Poly *count_tiles(const Group *group, Role role) {
  const Poly *count = poly_int(group->tiling.items[0].extent->algebra, 1);
  for (int axis = 0; axis < group->tiling.count; axis++)
    if (group->contract->dimensions.items[axis].role == role)
      count = poly_mul(count, tiles_along(&group->tiling.items[axis]));
  return count;
}

static const Poly *count_all_tiles(const Group *group) {
  const Tiling *tiling = &group->tiling;
  return poly_mul_int(tiling_blocks(tiling->items[0].extent->algebra, tiling),
                      group->contract->split);
}

// Opens a loop and a branch that reach each tile that this block must compute.
static Tile open_tiles(const Wgmma *wgmma) {
  const Group *group = &wgmma->blocks;
  Tile tile = wgmma->block;
  Builder *b = tile.b;
  const Poly *number =
      build_for(b, "tile", build_block_index(b, 0), count_all_tiles(group),
                build_constant(b, "BLOCKS", tile.plan->resident_blocks), UNROLL_NEVER);
  tiling_assume_tiles(b, &group->tiling);
  GridPlace size = {count_tiles(group, ROLE_ROW), count_tiles(group, ROLE_COLUMN)};
  const Poly *matrix = poly_mul(size.row, size.column);
  const Poly *batches = count_tiles(group, ROLE_BATCH), *rest = poly_div(number, matrix);
  if (count_all_tiles(group) != matrix)
    number = build_share(b, "in_matrix", poly_mod(number, matrix), matrix, number);
  GridPlace place =
      tile.plan->is_one_band
          ? tiling_follow_columns(number, size)
          : tiling_follow_bands(b, number, size, BAND_POINTS / tile_role_points(&tile, ROLE_ROW));
  const Poly *numbers[ROLE_COUNT] = {
      [ROLE_COLUMN] = place.column, [ROLE_ROW] = place.row, [ROLE_BATCH] = poly_mod(rest, batches)};

  const Poly **origins = tile_zero_offsets(&tile);
  for (int axis = 0; axis < tile.tiling->count; axis++) {
    const TiledAxis *tiled = &group->tiling.items[axis];
    if (tiled->is_reduced) continue;
    const Poly **left = &numbers[tile.plan->dimensions.items[axis].role];
    const Poly *origin = poly_mul(poly_mod(*left, tiles_along(tiled)), tile_block(&tile, axis));
    origins[axis] = tiling_index(b, tile_name(&tile, "%s0", axis), origin, tiled->extent);
    *left = poly_div(*left, tiles_along(tiled));
  }
  const Poly *split = build_int(b, tile.plan->split);
  tile_place(&tile, origins,
             tile.plan->split > 1 ? tiling_index(b, "part", poly_div(rest, batches), split)
                                  : build_int(b, 0));
  build_if(b, tile_is_needed(&tile));
  span_open(&tile);
  return tile;
}

static void close_tiles(const Tile *tile) {
  build_end(tile->b);
  build_end(tile->b);
}

// ---- Windows ----

// Binds a role's indices to point `number` of the tile.
static void bind_point(const Tile *tile, Scope *scope, Role role, const Poly *number) {
  AxisNumbers axes = tile_role_axes(tile, role);
  const Poly **offsets = tile_zero_offsets(tile);
  tile_unflatten(tile, &axes, number, offsets);
  for (int i = 0; i < axes.count; i++)
    tile_bind_exact(tile, scope, axes.items[i], spot_at(offsets[axes.items[i]]));
}

// ---- The producer ----

static Side declare_side(const Plan *plan, const Tile *tile, const Operand *operand) {
  Builder *b = tile->b;
  int depth = tile_role_points(tile, ROLE_REDUCED), points = tile_role_points(tile, operand->side);
  bool crosses = !operand_is_k_major(tile->plan, operand);
  FeedShape shape = {crosses ? depth : points, crosses ? points : depth, operand_tiles(operand)};
  return (Side){operand, crosses,
                feed_declare(plan, b, operand->name ? operand->name : "operand", operand->type,
                             operand->window, build_constant(b, "STAGES", tile->plan->stages),
                             shape)};
}

static void load_side(const Wgmma *wgmma, const Tile *step, const Side *side, const Poly *slot) {
  const Operand *operand = side->operand;
  const Poly *along = side->feed.column, *zero = build_int(step->b, 0);
  Scope *scope = scope_child(step->scope);
  if (operand->piece) scope_bind_index(scope, operand->piece, side->feed.piece);
  bind_point(step, scope, operand->side, side->crosses ? along : zero);
  bind_point(step, scope, ROLE_REDUCED, side->crosses ? zero : along);
  if (operand->lookups.count) operand_look_up_box(scope, operand);
  feed_load(&side->feed, scope, slot, ring_barrier(&wgmma->ring, slot));
}

static const Value *trailer_place(const Wgmma *wgmma, const Trailer *trailer, const Poly *slot) {
  Builder *b = wgmma->block.b;
  SharedTile tile = feed_tile(&wgmma->sides[trailer->operand].feed, slot);
  return shared_tile_address(b, &tile, build_int(b, 0), build_int(b, 0));
}

static void load_trailer(const Wgmma *wgmma, const Tile *tile, const Trailer *trailer,
                         const Poly *column, const Poly *slot) {
  Scope *scope = scope_child(tile->scope);
  bind_point(tile, scope, ROLE_ROW, build_int(tile->b, 0));
  bind_point(tile, scope, ROLE_COLUMN, poly_add_int(column, trailer->first_column));
  window_call(scope, "hd_load_box",
              VALUES(trailer_place(wgmma, trailer, slot), ring_barrier(&wgmma->ring, slot),
                     window_map(scope_plan(scope), tile->b, trailer->window)),
              trailer->window);
}

static void load_trailers(const Wgmma *wgmma, const Tile *tile) {
  Builder *b = tile->b;
  const TrailerList *trailers = &tile->plan->trailers;
  if (!trailers->count) return;
  int bytes = 0;
  for (int i = 0; i < trailers->count; i++) bytes += window_box_bytes(trailers->items[i].window);
  build_comment(b, "What the epilogue reads follows the last step through the ring.");
  const Poly *panel =
      build_for(b, "panel", build_int(b, 0), build_int(b, tile->plan->warp_columns / GROUP_ROWS),
                build_int(b, 1), UNROLL_NEVER);
  const Poly *slot = ring_acquire(&wgmma->ring, bytes);
  for (int i = 0; i < trailers->count; i++)
    load_trailer(wgmma, tile, &trailers->items[i], poly_mul_int(panel, GROUP_ROWS), slot);
  ring_advance(&wgmma->ring);
  build_end(b);
}

// The producer has nothing else to do while the barriers are set up.
static void prefetch_maps(const Wgmma *wgmma) {
  Builder *b = wgmma->block.b;
  const Poly *producer = build_int(b, (int64_t)wgmma->roles.consumer_warps * WARP_SIZE);
  build_if(
      b, value_binary(b, OP_EQUAL, value_index(b, wgmma->block.thread), value_index(b, producer)));
  for (int i = 0; i < 2; i++)
    build_call(b, "hd_prefetch_map", NO_POLYS, VALUES(wgmma->sides[i].feed.map));
  build_end(b);
}

static void produce(void *context) {
  const Wgmma *wgmma = context;
  Builder *b = wgmma->block.b;
  Tile tile = open_tiles(wgmma);
  Steps steps = tile_steps(&tile, true);
  const Poly *number = build_for(b, "step", steps.first, steps.end, build_int(b, 1), UNROLL_NEVER);
  Tile step = tile_at_step(&tile, &steps, number, "");
  const Poly *slot = ring_acquire(&wgmma->ring, feed_bytes(&wgmma->sides[0].feed) +
                                                    feed_bytes(&wgmma->sides[1].feed));
  for (int i = 0; i < 2; i++) load_side(wgmma, &step, &wgmma->sides[i], slot);
  ring_advance(&wgmma->ring);
  build_end(b);
  load_trailers(wgmma, &tile);
  span_close(&tile);
  close_tiles(&tile);
}

// ---- Multiplying ----

static const Poly *group_row(const Wgmma *wgmma) {
  const ContractPlan *plan = wgmma->block.plan;
  return poly_mul_int(poly_div_int(wgmma->roles.warp, GROUP_WARPS),
                      (int64_t)GROUP_WARPS * contract_warp_points(plan, contract_tall_side(plan)));
}

static Matrix matrix_of(const Side *side, const Poly *slot, const Poly *first) {
  return (Matrix){feed_tile(&side->feed, slot), side->crosses, first,
                  .pieces = side->operand->pieces, .piece_panels = side->feed.panels};
}

// A step's product for the warpgroup's rows, from band number `band` of 64 on. An f32 operand is
// split by the threads, which have their rows in pairs.
static Product product_of(const Wgmma *wgmma, Memory *sums, const Poly *slot, const Poly *band) {
  const Tile *tile = &wgmma->block;
  int tall = contract_tall_side(tile->plan) == ROLE_COLUMN;
  const Poly *row = poly_add(group_row(wgmma), poly_mul_int(band, GROUP_ROWS));
  Product product = {PRODUCT_WGMMA, .sums = sums, .rows = matrix_of(&wgmma->sides[tall], slot, row),
                     .columns = matrix_of(&wgmma->sides[!tall], slot, build_int(tile->b, 0)),
                     .depth = tile_role_points(tile, ROLE_REDUCED)};
  if (operands_are_emulated(&tile->plan->operands))
    product.rows.held =
        fragments_hold(tile->b, &product.rows, (FragmentShape){true, FRAGMENT, 2, true},
                       product.depth, poly_mod_int(tile->thread, WARPGROUP_THREADS));
  return product;
}

// Calls a helper for turns in one of two consumers, if the first is to lead. In a tile longer than
// the ring it cannot lead by a whole tile, and so cannot pass a second turn before one is taken.
static void call_if_leading(const Wgmma *wgmma, const Steps *steps, const char *helper, int group,
                            const Value *is_time) {
  Builder *b = wgmma->block.b;
  const ContractPlan *plan = wgmma->block.plan;
  if (!plan->lead) return;
  const Value *is_long = value_less(b, poly_add_int(steps->first, plan->stages), steps->end);
  const Value *is_group = value_within(
      b, poly_add_int(wgmma->roles.warp, (int64_t)-group * GROUP_WARPS), build_int(b, GROUP_WARPS));
  build_if(b, value_and(b, value_and(b, is_long, is_group), is_time));
  build_comment(b, group ? "Let the other warpgroup finish, so that its epilogue meets these steps."
                         : "The other warpgroup now has the tensor cores to itself.");
  build_call(b, helper, NO_POLYS, VALUES(value_int(b, TYPE_I32, group)));
  build_end(b);
}

// Each step is issued before the one before it is waited for.
static void accumulate(const Wgmma *wgmma, const Steps *steps, Memory *totals) {
  Builder *b = wgmma->block.b;
  const Ring *ring = &wgmma->ring;
  wgmma_pin(b, totals);
  const Poly *step = build_for(b, "step", steps->first, steps->end, build_int(b, 1), UNROLL_NEVER);
  const Poly *pause = poly_add_int(steps->end, -wgmma->block.plan->lead);
  call_if_leading(wgmma, steps, "hd_take_turn", 1,
                  value_binary(b, OP_EQUAL, value_index(b, step), value_index(b, pause)));
  Product product = product_of(wgmma, totals, ring_wait(ring), build_int(b, 0));
  product.adds = true;
  products_start(b, (ProductList){&product, 1, 0});
  wgmma_wait(b, 1);
  build_if(b, value_less(b, steps->first, step));
  ring_release(ring, ring_previous(ring));
  build_end(b);
  ring_advance(ring);
  build_end(b);
  call_if_leading(wgmma, steps, "hd_pass_turn", 0, NULL);
  wgmma_wait(b, 0);
  wgmma_pin(b, totals);
  build_if(b, value_less(b, steps->first, steps->end));
  ring_release(ring, ring_previous(ring));
  build_end(b);
}

// While one warpgroup waits and promotes, the other has the tensor cores.
static void accumulate_by_steps(const Wgmma *wgmma, const Tile *tile, const Steps *steps,
                                Memory *totals) {
  Builder *b = tile->b;
  Promotion promotion = promotion_create(tile, steps, totals);
  const Poly *number =
      build_for(b, "step", steps->first, steps->end, build_int(b, 1), UNROLL_NEVER);
  Tile step = tile_at_step(tile, steps, number, "");
  promotion_begin_step(&promotion, number);
  const Poly *slot = ring_wait(&wgmma->ring);
  Memory *latest = promotion_open(&promotion, NULL);
  Product product = product_of(wgmma, latest, slot, promotion.band);
  products_start(b, (ProductList){&product, 1, 0});
  products_finish(b, (ProductList){&product, 1, 0}, 0);
  build_if(b, value_less(b, poly_add_int(totals->dims[0], -2), promotion.band));
  ring_release(&wgmma->ring, slot);
  build_end(b);
  promotion_close(&promotion, &step, latest);
  ring_advance(&wgmma->ring);
  build_end(b);
}

// ---- Results ----

// A warp has two boxes, and fills one while the accelerator empties the other.
static void send_box(const Wgmma *wgmma, const Tile *tile, const Window *window, Memory *values,
                     const Poly *number, const Value *turn) {
  Builder *b = tile->b;
  const Poly *zero = build_int(b, 0);
  const Poly *which = build_index_from(b, "box", turn, zero, build_int(b, RESULT_BOXES - 1));
  const Value *box = roles_box(&wgmma->roles, which);
  build_store(b, turn, value_binary(b, OP_BIT_XOR, turn, value_int(b, TYPE_I32, 1)));

  int across = tile->plan->warp_columns / GROUP_ROWS;
  const Poly *row =
      poly_add(poly_mul_int(poly_div_int(number, across), GROUP_ROWS),
               poly_mul_int(poly_mod_int(wgmma->roles.warp, GROUP_WARPS), RESULT_BOX_ROWS));
  Scope *scope = scope_child(tile->scope);
  bind_point(tile, scope, ROLE_ROW, poly_add(group_row(wgmma), row));
  bind_point(tile, scope, ROLE_COLUMN, poly_mul_int(poly_mod_int(number, across), GROUP_ROWS));
  window_send_box(scope, window, box, values, RESULT_BOXES - 1);
}

// What an effect stores at each point of a patch, before it is rounded.
static Memory *compute_box(const Patch *results, const Term *effect, const Poly *place) {
  Builder *b = scope_builder(results->scope);
  const Term *unrounded = effect->operands.items[0]->operands.items[0];
  Memory *values = build_registers(b, "results", TYPE_F32, POLYS(build_int(b, BOX_RESULTS)), NULL);
  Patch patch = *results;
  patch.scope = scope_child(patch.scope);
  patch_load(&patch, TERMS(unrounded));
  const Value *value = lower_term(patch_open(&patch), unrounded);
  build_store(b, value_element(b, values, POLYS(place)), value);
  patch_close(&patch);
  return values;
}

// Moves the warp's share of the next panel into registers, which then stand for those reads.
static void take_trailers(const Wgmma *wgmma, Scope *scope, const Poly *place) {
  Builder *b = wgmma->block.b;
  const ContractPlan *plan = wgmma->block.plan;
  if (!plan->trailers.count) return;
  const Poly *slot = ring_wait(&wgmma->ring);
  Memory *values = NULL;
  for (int i = 0; i < plan->trailers.count; i++) {
    const Trailer *trailer = &plan->trailers.items[i];
    const Term *read = trailer->read;
    if (!trailer->first_column) {
      const char *name = text_format(builder_arena(b), "%s_box", read->read.tensor->name);
      values = build_registers(b, name, read->type, POLYS(build_int(b, BOX_RESULTS)), NULL);
      scope_bind_value(scope, read, value_element(b, values, POLYS(place)));
    }
    const Poly *first = build_int(b, (int64_t)trailer->first_column * BOX_RESULTS / GROUP_ROWS);
    build_call(b, "hd_read_box", NO_POLYS,
               VALUES(value_address(b, value_element(b, values, POLYS(first))),
                      trailer_place(wgmma, trailer, slot), value_index(b, wgmma->roles.warp)));
  }
  ring_release(&wgmma->ring, slot);
  ring_advance(&wgmma->ring);
}

static void store_boxes(const Wgmma *wgmma, const Tile *tile, Memory *totals, const Value *turn) {
  const ContractPlan *plan = tile->plan;
  Results results = results_open(tile, BOX_RESULTS, true);
  const Poly *number = results_number(tile, &results, -1);
  results_take(tile, &results, registers_at(tile->b, totals, number));
  take_trailers(wgmma, results.patch.scope, poly_mod_int(number, BOX_RESULTS));
  for (int i = 0; i < plan->result_windows.count; i++) {
    Memory *values =
        compute_box(&results.patch, contract_effect(plan, i), poly_mod_int(number, BOX_RESULTS));
    send_box(wgmma, tile, plan->result_windows.items[i], values, poly_div_int(number, BOX_RESULTS),
             turn);
  }
  results_close(tile, &results);
}

static void consume(void *context) {
  Wgmma *wgmma = context;
  Builder *b = wgmma->block.b;
  const ContractPlan *plan = wgmma->block.plan;
  tile_name_thread_offsets(&wgmma->block);
  const Value *turn = build_variable(b, "turn", TYPE_I32, value_int(b, TYPE_I32, 0));
  Tile tile = open_tiles(wgmma);
  Steps steps = tile_steps(&tile, true);
  Type type = tensor_cores_total_type(plan);
  Role tall = contract_tall_side(plan);
  PolyList dims = POLYS(build_int(b, contract_warp_points(plan, tall) / FRAGMENT),
                        build_int(b, contract_warp_points(plan, other_side(tall)) / 2));
  Memory *totals = build_registers(b, "total", type, dims, value_int(b, type, 0));
  if (plan->step_scale)
    accumulate_by_steps(wgmma, &tile, &steps, totals);
  else
    accumulate(wgmma, &steps, totals);
  promotion_recompute(&tile, &steps, totals);

  build_blank_line(b);
  build_comment(b, "Meanwhile the producer fills the ring for the next tile.");
  if (plan->result_windows.count) {
    store_boxes(wgmma, &tile, totals, turn);
  } else if (plan->exchange.columns) {
    results_exchange(&tile, totals);
  } else {
    Results results = results_open(&tile, BOX_RESULTS, false);
    results_store(&tile, &results, registers_at(b, totals, results_number(&tile, &results, -1)));
  }
  close_tiles(&tile);
}

// ---- The kernel ----

static const char *describe(const Lowering *lowering) {
  Arena *arena = lowering->plan->arena;
  const Tiling *tiling = &lowering->group->tiling;
  const ContractPlan *plan = lowering->group->contract;
  const TiledAxis *step = &tiling->items[plan->step_axis];
  return text_format(
      arena,
      "A block stays resident and takes tiles of %s in turn. One thread copies steps "
      "of %d along %s into a ring of %d, and %d warps multiply them with wgmma.",
      tiling_describe(arena, tiling, false), step->block, step->symbol->name, plan->stages,
      (plan->threads - WARPGROUP_THREADS) / WARP_SIZE);
}

void wgmma_lower(const Lowering *lowering) {
  const ContractPlan *plan = lowering->group->contract;
  const Poly *resident = poly_int(lowering->plan->algebra, plan->resident_blocks);
  Group blocks = *lowering->group;
  blocks.tiling = tiling_of_blocks(lowering->plan->arena, lowering->group);
  KernelShape shape = {.comment = describe(lowering),
                       .grid = {poly_min(count_all_tiles(&blocks), resident)}};
  Wgmma wgmma = {.blocks = blocks, .block = tile_begin(lowering, shape)};
  Builder *b = wgmma.block.b;
  int warps = (plan->threads - WARPGROUP_THREADS) / WARP_SIZE;
  wgmma.roles = (Roles){b, warps, plan->consumer_registers ? PRODUCER_REGISTERS : 0,
                        .consumer_registers = plan->consumer_registers};
  lowering->module->needs_arch_features = true;
  for (int i = 0; i < 2; i++)
    wgmma.sides[i] = declare_side(lowering->plan, &wgmma.block, &plan->operands.items[i]);
  if (plan->result_windows.count) roles_declare_boxes(&wgmma.roles);
  prefetch_maps(&wgmma);
  wgmma.ring = ring_create(b, "", build_constant(b, "STAGES", plan->stages), warps);
  roles_run(&wgmma.roles, (RoleWork){produce, .consume = consume}, &wgmma);
  lowering_end_kernel(lowering, wgmma.block.scope);
}
