// The engine for wgmma. Blocks stay resident and take tile after tile. In each, one producer thread
// keeps a ring of shared tiles full, and warpgroups of consumers multiply them. Both sides derive
// the same sequence of tiles, so only data passes between them.
//
// The accelerator clips at the edges and fills with zeros, so no loop has a tail.
#include "codegen/skeleton/contract/engines.h"
#include "codegen/skeleton/contract/exchange.h"
#include "codegen/skeleton/contract/staging.h"
#include "codegen/tile/hopper/calls.h"
#include "codegen/tile/hopper/ring.h"

#include "base/integer.h"

enum {
  BOX_RESULTS = RESULT_BOX_ROWS * GROUP_ROWS / WARP_SIZE,
};

// An operand's shared tiles: [slot][line][column]. Lines run along the reduction, or else across it
// in panels of 64 points. The lines of each piece follow those of the one before.
typedef struct {
  const Operand *operand;
  bool is_k_major;
  int points, lines, line_bytes;
  Memory *memory;
  const Value *map;
} Feed;

typedef struct {
  const Lowering *lowering;
  Group blocks; // the group, tiled as its blocks take it
  Tile block;   // with no place
  Feed feeds[2];
  Ring ring;
  const Poly *warp;
  int consumer_warps;
  Memory *boxes; // [warp][box][row][column], for results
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

static Feed declare_feed(const Wgmma *wgmma, const Operand *operand) {
  const Tile *tile = &wgmma->block;
  Builder *b = tile->b;
  int depth = tile_role_points(tile, ROLE_REDUCED);
  Feed feed = {.operand = operand,
               .is_k_major = operand_is_k_major(tile->plan, operand),
               .points = tile_role_points(tile, operand->side),
               .map = window_map(wgmma->lowering->plan, wgmma->block.b, operand->window)};
  int width = feed.is_k_major ? depth : GROUP_ROWS;
  feed.lines = feed.points * depth / width;
  feed.line_bytes = width * type_bytes(operand->type);
  PolyList dims =
      POLYS(build_constant(b, "STAGES", tile->plan->stages),
            build_int(b, (int64_t)tile->plan->pieces * feed.lines), build_int(b, width));
  feed.memory = build_shared(b, operand_name(builder_arena(b), operand, "tile"), operand->type,
                             dims, SWIZZLE_PERIOD);
  return feed;
}

// The line at which a piece's points start, from a multiple of 64.
static const Poly *line_of(const Feed *feed, const Poly *piece, const Poly *point) {
  const Poly *line = poly_div_int(poly_mul_int(point, feed->lines), feed->points);
  return poly_add(poly_mul_int(piece, feed->lines), line);
}

static int count_panels(const Feed *feed) {
  return feed->is_k_major ? 1 : feed->points / GROUP_ROWS;
}

static void load_feed(const Wgmma *wgmma, const Tile *step, const Feed *feed, const Poly *slot) {
  Builder *b = step->b;
  const Operand *operand = feed->operand;
  const Poly *piece = build_slot(b, "piece", build_int(b, step->plan->pieces));
  const Poly *panel = build_slot(b, "panel", build_int(b, count_panels(feed)));
  const Poly *point = poly_mul_int(panel, GROUP_ROWS);
  Scope *scope = scope_child(step->scope);
  if (operand->piece) scope_bind_index(scope, operand->piece, piece);
  bind_point(step, scope, operand->side, point);
  bind_point(step, scope, ROLE_REDUCED, build_int(b, 0));
  if (operand->lookups.count) operand_look_up_box(scope, operand);
  build_for_slot(b, piece);
  build_for_slot(b, panel);
  window_call(scope, "hd_load_box",
              VALUES(tile_line_address(b, feed->memory, slot, line_of(feed, piece, point)),
                     ring_barrier(&wgmma->ring, slot), feed->map),
              operand->window);
  build_end(b);
  build_end(b);
}

// The producer has nothing else to do while the barriers are set up.
static void prefetch_maps(const Wgmma *wgmma) {
  Builder *b = wgmma->block.b;
  const Poly *producer = build_int(b, (int64_t)wgmma->consumer_warps * WARP_SIZE);
  build_if(
      b, value_binary(b, OP_EQUAL, value_index(b, wgmma->block.thread), value_index(b, producer)));
  for (int i = 0; i < 2; i++)
    build_call(b, "hd_prefetch_map", NO_POLYS, VALUES(wgmma->feeds[i].map));
  build_end(b);
}

static void produce(const Wgmma *wgmma) {
  Builder *b = wgmma->block.b;
  const ContractPlan *plan = wgmma->block.plan;
  build_comment(
      b,
      "The producer is one thread. It comes with a warpgroup, as registers change hands by those.");
  if (plan->consumer_registers)
    build_call(b, "hd_give_up_registers", POLYS(build_int(b, PRODUCER_REGISTERS)), NO_VALUES);
  build_if(b,
           value_less(b, wgmma->block.thread, build_int(b, wgmma->consumer_warps * WARP_SIZE + 1)));
  Tile tile = open_tiles(wgmma);
  Steps steps = tile_steps(&tile, true);
  const Poly *number = build_for(b, "step", steps.first, steps.end, build_int(b, 1), UNROLL_NEVER);
  Tile step = tile_at_step(&tile, &steps, number, "");
  int bytes = 0;
  for (int i = 0; i < 2; i++)
    bytes += plan->pieces * count_panels(&wgmma->feeds[i]) *
             window_box_bytes(wgmma->feeds[i].operand->window);
  const Poly *slot = ring_acquire(&wgmma->ring, bytes);
  for (int i = 0; i < 2; i++) load_feed(wgmma, &step, &wgmma->feeds[i], slot);
  ring_advance(&wgmma->ring);
  build_end(b);
  span_close(&tile);
  for (int blocks = 0; blocks < 3; blocks++) build_end(b);
}

// ---- Multiplying ----

static const Poly *group_row(const Wgmma *wgmma) {
  return poly_mul_int(poly_div_int(wgmma->warp, GROUP_WARPS),
                      (int64_t)GROUP_WARPS * wgmma->block.plan->warp_rows);
}

static const Value *describe_feed(const Wgmma *wgmma, const Feed *feed, const Poly *slot) {
  Builder *b = wgmma->block.b;
  const Poly *zero = build_int(b, 0);
  const Poly *line = line_of(feed, zero, feed->operand->side == ROLE_ROW ? group_row(wgmma) : zero);
  int panel_bytes =
      feed->is_k_major ? 0 : tile_role_points(&wgmma->block, ROLE_REDUCED) * feed->line_bytes;
  return wgmma_describe(b, operand_name(builder_arena(b), feed->operand, "now"),
                        tile_line_address(b, feed->memory, slot, line), feed->line_bytes,
                        panel_bytes);
}

static const Value *slice_of(const Tile *tile, const Feed *feed, const Value *descriptor, int piece,
                             const Poly *point, const Poly *slice) {
  Builder *b = tile->b;
  int stride =
      tile->plan->slice * (feed->is_k_major ? type_bytes(feed->operand->type) : feed->line_bytes);
  const Poly *bytes =
      poly_add(poly_mul_int(line_of(feed, build_int(b, piece), point), feed->line_bytes),
               poly_mul_int(slice, stride));
  return wgmma_move(b, descriptor, bytes);
}

// Issues the product of two pieces. Unless it `adds`, the first slice overwrites the accumulators.
static void multiply_pieces(const Wgmma *wgmma, Memory *totals, const Value *const *descriptors,
                            const int *pieces, bool adds) {
  const Tile *tile = &wgmma->block;
  const Feed *rows = &wgmma->feeds[0], *columns = &wgmma->feeds[1];
  Builder *b = tile->b;
  const char *name =
      text_format(builder_arena(b), "hd_wgmma_%d<hd_format::%s, %d, %d>", columns->points,
                  type_name(rows->operand->type), !rows->is_k_major, !columns->is_k_major);
  const Poly *slice = build_slot(
      b, "slice", build_int(b, tile_role_points(tile, ROLE_REDUCED) / tile->plan->slice));
  const Poly *band = build_slot(b, "band", totals->dims[0]), *zero = build_int(b, 0);
  build_for_slot(b, slice);
  build_for_slot(b, band);
  build_call(
      b, name, NO_POLYS,
      VALUES(value_element(b, totals, POLYS(band)),
             slice_of(tile, rows, descriptors[0], pieces[0], poly_mul_int(band, GROUP_ROWS), slice),
             slice_of(tile, columns, descriptors[1], pieces[1], zero, slice),
             adds ? value_int(b, TYPE_BOOL, true) : value_less(b, zero, slice)));
  build_end(b);
  build_end(b);
}

// Of the products of pieces, the smallest lie below f32's rounding and are left out. The rest go
// from small to large, since tensor cores truncate to the size of what they have accumulated.
static void issue_step(const Wgmma *wgmma, Memory *totals, const Poly *slot) {
  Builder *b = wgmma->block.b;
  int pieces = wgmma->block.plan->pieces;
  const Value *descriptors[2];
  for (int i = 0; i < 2; i++) descriptors[i] = describe_feed(wgmma, &wgmma->feeds[i], slot);
  build_call(b, "hd_wgmma_fence", NO_POLYS, NO_VALUES);
  for (int rank = pieces - 1; rank >= 0; rank--)
    for (int first = 0; first <= rank; first++)
      multiply_pieces(wgmma, totals, descriptors, (int[]){first, rank - first},
                      pieces == 1 || rank < pieces - 1 || first > 0);
  build_call(b, "hd_wgmma_commit", NO_POLYS, NO_VALUES);
}

// Calls a helper for turns in one of two consumers, if the first is to lead. In a tile longer than
// the ring it cannot lead by a whole tile, and so cannot pass a second turn before one is taken.
static void call_if_leading(const Wgmma *wgmma, const Steps *steps, const char *helper, int group,
                            const Value *is_time) {
  Builder *b = wgmma->block.b;
  const ContractPlan *plan = wgmma->block.plan;
  if (!plan->lead) return;
  const Value *is_long = value_less(b, poly_add_int(steps->first, plan->stages), steps->end);
  const Value *is_group = value_within(b, poly_add_int(wgmma->warp, (int64_t)-group * GROUP_WARPS),
                                       build_int(b, GROUP_WARPS));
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
  issue_step(wgmma, totals, ring_wait(ring));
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

// Truncation is a bias that grows with every wgmma, so for f32's accuracy each step starts from
// zero and is added to the totals with ordinary rounding.
static void accumulate_exactly(const Wgmma *wgmma, const Steps *steps, Memory *totals) {
  Builder *b = wgmma->block.b;
  Memory *latest = build_registers(b, "latest", TYPE_F32, POLYS(totals->dims[0], totals->dims[1]),
                                   value_int(b, TYPE_F32, 0));
  build_for(b, "step", steps->first, steps->end, build_int(b, 1), UNROLL_NEVER);
  const Poly *slot = ring_wait(&wgmma->ring);
  wgmma_pin(b, latest);
  issue_step(wgmma, latest, slot);
  wgmma_wait(b, 0);
  wgmma_pin(b, latest);
  ring_release(&wgmma->ring, slot);
  ring_advance(&wgmma->ring);
  PolyList place =
      POLYS(build_slot(b, "band", totals->dims[0]), build_slot(b, "n", totals->dims[1]));
  build_for_slot(b, place.items[0]);
  build_for_slot(b, place.items[1]);
  partial_combine(b, MONOID_SUM, (Partial){value_element(b, totals, place), NULL},
                  (Partial){value_element(b, latest, place), NULL}, true);
  for (int blocks = 0; blocks < 3; blocks++) build_end(b);
}

// ---- Results ----

static const Value *total_of(const Tile *tile, Memory *totals, const Poly *number) {
  int each = tile->plan->warp_columns / 2;
  return value_element(tile->b, totals,
                       POLYS(poly_div_int(number, each), poly_mod_int(number, each)));
}

// A warp has two boxes, and fills one while the accelerator empties the other.
static void send_box(const Wgmma *wgmma, const Tile *tile, const Window *window, Memory *values,
                     const Poly *number, const Value *turn) {
  Builder *b = tile->b;
  const Poly *zero = build_int(b, 0);
  const Poly *which = build_index_from(b, "box", turn, zero, build_int(b, RESULT_BOXES - 1));
  const Value *box =
      value_address(b, value_element(b, wgmma->boxes, POLYS(wgmma->warp, which, zero, zero)));
  build_store(b, turn, value_binary(b, OP_BIT_XOR, turn, value_int(b, TYPE_I32, 1)));

  int across = tile->plan->warp_columns / GROUP_ROWS;
  const Poly *row = poly_add(poly_mul_int(poly_div_int(number, across), GROUP_ROWS),
                             poly_mul_int(poly_mod_int(wgmma->warp, GROUP_WARPS), RESULT_BOX_ROWS));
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

static void store_boxes(const Wgmma *wgmma, const Tile *tile, Memory *totals, const Value *turn) {
  const ContractPlan *plan = tile->plan;
  Results results = results_open(tile, BOX_RESULTS, true);
  const Poly *number = results_number(tile, &results, -1);
  results_take(tile, &results, total_of(tile, totals, number));
  for (int i = 0; i < plan->result_windows.count; i++) {
    Memory *values =
        compute_box(&results.patch, contract_effect(plan, i), poly_mod_int(number, BOX_RESULTS));
    send_box(wgmma, tile, plan->result_windows.items[i], values, poly_div_int(number, BOX_RESULTS),
             turn);
  }
  results_close(tile, &results);
}

static void consume(Wgmma *wgmma) {
  Builder *b = wgmma->block.b;
  const ContractPlan *plan = wgmma->block.plan;
  if (plan->consumer_registers)
    build_call(b, "hd_claim_registers", POLYS(build_int(b, plan->consumer_registers)), NO_VALUES);
  tile_name_thread_offsets(&wgmma->block);
  const Value *turn = build_variable(b, "turn", TYPE_I32, value_int(b, TYPE_I32, 0));
  Tile tile = open_tiles(wgmma);
  Steps steps = tile_steps(&tile, true);
  Type type = tensor_cores_total_type(plan);
  PolyList dims =
      POLYS(build_int(b, plan->warp_rows / RESULT_BOX_ROWS), build_int(b, plan->warp_columns / 2));
  Memory *totals = build_registers(b, "total", type, dims, value_int(b, type, 0));
  if (plan->pieces > 1)
    accumulate_exactly(wgmma, &steps, totals);
  else
    accumulate(wgmma, &steps, totals);

  build_blank_line(b);
  build_comment(b, "Meanwhile the producer fills the ring for the next tile.");
  if (plan->result_windows.count) {
    store_boxes(wgmma, &tile, totals, turn);
  } else if (plan->exchange.columns) {
    results_exchange(&tile, totals);
  } else {
    Results results = results_open(&tile, BOX_RESULTS, false);
    results_store(&tile, &results, total_of(&tile, totals, results_number(&tile, &results, -1)));
  }
  build_end(b);
  build_end(b);
  if (!plan->result_windows.count) return;
  build_comment(b, "Shared memory must outlive the last store.");
  build_call(b, "hd_wait_boxes", POLYS(build_int(b, 0)), NO_VALUES);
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
  Wgmma wgmma = {.lowering = lowering,
                 .blocks = blocks,
                 .block = tile_begin(lowering, shape),
                 .consumer_warps = (plan->threads - WARPGROUP_THREADS) / WARP_SIZE};
  Builder *b = wgmma.block.b;
  lowering->module->needs_arch_features = true;
  for (int i = 0; i < 2; i++) wgmma.feeds[i] = declare_feed(&wgmma, &plan->operands.items[i]);
  if (plan->result_windows.count) {
    PolyList dims = POLYS(build_int(b, wgmma.consumer_warps), build_int(b, RESULT_BOXES),
                          build_int(b, RESULT_BOX_ROWS), build_int(b, GROUP_ROWS));
    wgmma.boxes = build_shared(b, "boxes", TYPE_U16, dims, SWIZZLE_PERIOD);
  }
  prefetch_maps(&wgmma);
  wgmma.ring = ring_create(b, "", build_constant(b, "STAGES", plan->stages), wgmma.consumer_warps);
  build_barrier(b);

  build_blank_line(b);
  wgmma.warp = hopper_warp(b, plan->threads / WARP_SIZE);
  build_if(b, value_less(b, build_int(b, wgmma.consumer_warps - 1), wgmma.warp));
  produce(&wgmma);
  build_else(b);
  consume(&wgmma);
  build_end(b);
  lowering_end_kernel(lowering, wgmma.block.scope);
}
