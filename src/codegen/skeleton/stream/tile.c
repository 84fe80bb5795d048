// Which rows a block takes, and which steps of the keys their mask leaves.
#include "codegen/skeleton/stream/parts.h"

// This many of the batch are in progress together, so that their keys stay in L2.
enum { BAND = 4 };

void stream_lower(const Lowering *lowering) {
  if (lowering->group->stream->unit == UNIT_WGMMA)
    stream_lower_wgmma(lowering);
  else
    stream_lower_staged(lowering);
}

static const Poly *count_row_tiles(const StreamPlan *plan) {
  return tiles_covering(plan->row.extent, plan->rows);
}

static const Poly *count_batch(const StreamPlan *plan) {
  return poly_mul_int(axes_points(plan->row.extent->algebra, &plan->batch), plan->split);
}

// The pieces of work along the rows: tiles, or pairs of them.
static const Poly *count_pieces(const StreamPlan *plan) {
  return poly_ceil_div_int(count_row_tiles(plan), plan->is_paired ? 2 : 1);
}

static const Poly *count_tiles(const StreamPlan *plan) {
  return poly_mul(count_batch(plan), count_pieces(plan));
}

static const char *describe(Arena *arena, const StreamPlan *plan) {
  const StreamOperand *operands = plan->operands.items;
  Text text = {.arena = arena};
  text_printf(
      &text,
      "A block takes %d of %s, 16 to a warp, and walks %s in steps of %d. Each step multiplies",
      plan->rows, plan->row.symbol->name, plan->key.symbol->name, plan->keys_per_step);
  for (int i = 0; i < plan->firsts.count; i++)
    text_printf(&text, "%s %s by %s", i ? " and" : "", operands[plan->firsts.items[i].rows].name,
                operands[plan->firsts.items[i].keys].name);
  text_printf(&text, ", turns the products into weights%s, and sums those",
              plan->softmax ? " about their running maximum" : "");
  for (int i = 0, named = 0; i < plan->sums.count; i++)
    if (plan->sums.items[i].values >= 0)
      text_printf(&text, "%s times %s", named++ ? " and" : "",
                  operands[plan->sums.items[i].values].name);
  text_add(&text, ".");
  return text_string(&text);
}

void stream_tile_set_warp(StreamTile *block, const Poly *warp) {
  int warps = block->plan->rows / STREAM_WARP_ROWS;
  bool has_teams = block->plan->teams > 1;
  block->warp = has_teams ? poly_mod_int(warp, warps) : warp;
  block->team = has_teams ? poly_div_int(warp, warps) : build_int(block->b, 0);
}

StreamTile stream_tile_begin(const Lowering *lowering, int threads, int min_blocks) {
  const StreamPlan *plan = lowering->group->stream;
  const char *comment = describe(lowering->plan->arena, plan);
  const Poly *blocks = count_tiles(plan);
  if (plan->resident_blocks)
    blocks = poly_min(blocks, poly_int(blocks->algebra, plan->resident_blocks));
  Scope *scope = lowering_begin_kernel(lowering, (KernelShape){.comment = comment,
                                                               .grid = {blocks},
                                                               .block = {threads},
                                                               .min_blocks = min_blocks});
  Builder *b = scope_builder(scope);
  return (StreamTile){lowering->group,
                      plan,
                      b,
                      scope,
                      .lane =
                          build_index(b, "lane", poly_mod_int(build_thread_index(b, 0), WARP_SIZE)),
                      .rows = tiling_constant(b, "BLOCK", plan->row.symbol, plan->rows),
                      .keys = tiling_constant(b, "BLOCK", plan->key.symbol, plan->keys_per_step)};
}

// ---- The mask over intervals ----

// Bounds on a Poly of the row and the key as each runs on from a first value.
static PolyBounds bounds_over(const StreamTile *tile, const Poly *poly, const Poly *first_row,
                              int rows, const Poly *first_key, int keys) {
  Builder *b = tile->b;
  const Poly *down = build_slot(b, "down", build_int(b, rows));
  const Poly *across = build_slot(b, "across", build_int(b, keys));
  Scope *scope = scope_child(tile->scope);
  scope_bind_index(scope, tile->plan->row.symbol, poly_add(first_row, down));
  scope_bind_index(scope, tile->plan->key.symbol, poly_add(first_key, across));
  SymbolList varying = {0};
  LIST_PUSH(builder_arena(b), &varying, poly_as_symbol(down));
  if (keys > 1) LIST_PUSH(builder_arena(b), &varying, poly_as_symbol(across));
  return poly_bounds(scope_poly(scope, poly), &varying);
}

static const Value *lower_at_origin(const StreamTile *tile, const Term *term,
                                    const Poly *first_key) {
  const StreamPlan *plan = tile->plan;
  Scope *scope = scope_child(tile->scope);
  scope_bind_index(scope, plan->row.symbol, tile->first_row);
  scope_bind_index(scope, plan->key.symbol,
                   poly_min(first_key, poly_add_int(plan->key.extent, -1)));
  return lower_term(scope, term);
}

// An end of one of the visits' ranges, or null.
static const Poly *look_up_key(const StreamTile *tile, const char *name, const Term *end) {
  const Poly *zero = build_int(tile->b, 0);
  if (!end) return NULL;
  return build_index_from(tile->b, name, lower_at_origin(tile, end, zero), zero,
                          poly_add_int(tile->plan->key.extent, tile->plan->keys_per_step));
}

const Value *stream_tile_has_share(const StreamTile *tile, const Poly *first_key, int share) {
  Builder *b = tile->b;
  if (!tile->plan->visits.share) return value_int(b, TYPE_BOOL, true);
  return value_binary(b, OP_LESS_EQUAL, value_int(b, TYPE_I32, share),
                      lower_at_origin(tile, tile->plan->visits.share, first_key));
}

const Value *stream_tile_sees_all(const StreamTile *tile, const Poly *first_key) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  const Poly *first_row = poly_add(tile->first_row, poly_mul_int(tile->warp, STREAM_WARP_ROWS));
  const Value *sees =
      value_less(b, poly_add_int(poly_add(first_key, tile->keys), -1), plan->key.extent);
  for (int i = 0; i < plan->mask.count; i++) {
    const Poly *least = bounds_over(tile, plan->mask.items[i], first_row, STREAM_WARP_ROWS,
                                    first_key, plan->keys_per_step)
                            .low;
    sees = value_and(
        b, sees, least ? value_less(b, build_int(b, -1), least) : value_int(b, TYPE_BOOL, false));
  }
  if (tile->all_start)
    sees = value_and(b, sees, value_less(b, tile->all_start, poly_add_int(first_key, 1)));
  if (tile->all_end)
    sees = value_and(
        b, sees, value_less(b, poly_add_int(poly_add(first_key, tile->keys), -1), tile->all_end));
  return value_and(b, sees, stream_tile_has_share(tile, first_key, SHARE_ALL));
}

// A limit `slope * key + rest >= 0` bounds the keys by the greatest `rest` among the tile's rows.
static void narrow_keys(const StreamTile *tile, const Poly *limit, const Poly **start,
                        const Poly **end) {
  const Poly *coefficient = poly_coefficient(limit, tile->plan->key.symbol);
  int64_t slope;
  if (!coefficient || !poly_is_int(coefficient, &slope) || !slope) return;
  const Poly *rest =
      bounds_over(tile, limit, tile->first_row, tile->plan->rows, build_int(tile->b, 0), 1).high;
  if (!rest) return;
  if (slope < 0)
    *end = poly_min(*end, poly_add_int(poly_div_int(rest, -slope), 1));
  else
    *start = poly_max(*start, poly_mul_int(poly_div_int(rest, slope), -1));
}

// Any step beyond the true end is wholly masked, so taking one does no harm.
static void find_steps(StreamTile *tile, const Poly *part) {
  Builder *b = tile->b;
  const StreamPlan *plan = tile->plan;
  const Poly *zero = build_int(b, 0);
  const Poly *start = look_up_key(tile, "start", plan->visits.some.start);
  const Poly *end = look_up_key(tile, "end", plan->visits.some.end);
  start = start ? start : zero;
  end = end ? poly_min(end, plan->key.extent) : plan->key.extent;
  tile->all_start = look_up_key(tile, "all_start", plan->visits.all.start);
  tile->all_end = look_up_key(tile, "all_end", plan->visits.all.end);
  for (int i = 0; i < plan->limits.count; i++)
    narrow_keys(tile, plan->limits.items[i], &start, &end);
  const Poly *first = poly_div(poly_min(start, plan->key.extent), tile->keys);
  const Poly *last = poly_ceil_div(poly_max(end, zero), tile->keys);
  if (plan->split > 1) {
    const Poly *share = build_index(
        b, "share",
        poly_ceil_div_int(poly_max(poly_sub(last, first), build_int(b, 1)), plan->split));
    first = poly_add(first, poly_mul(part, share));
    last = poly_min(last, poly_add(first, share));
  }
  const Poly *most = poly_add_int(poly_ceil_div(plan->key.extent, tile->keys), plan->split + 1);
  tile->first_step = build_ranged_index(b, "first_step", first, zero, most);
  tile->end_step =
      build_ranged_index(b, "end_step", poly_max(last, poly_add_int(tile->first_step, 1)),
                         poly_add_int(tile->first_step, 1), poly_add_int(most, 1));
}

// ---- Tiles in turn ----

// Within a band, the rows that take longest come first, and the short ones then fill the gaps.
// Under a causal mask those are the last.
static void open_rows(StreamTile *tile, const Poly *from_last) {
  Builder *b = tile->b;
  const Poly *last = poly_add_int(count_row_tiles(tile->plan), -1);
  const Poly *place = poly_sub(last, from_last);
  // The middle tile of an odd number is its own partner.
  const Poly *apart = poly_sub(place, from_last);
  const Poly *count =
      tile->plan->is_paired ? poly_min(poly_add_int(apart, 1), build_int(b, 2)) : build_int(b, 1);
  const Poly *partner =
      build_for(b, "partner", build_int(b, 0), count, build_int(b, 1), UNROLL_NEVER);
  const char *name = text_format(builder_arena(b), "block_%s", tile->plan->row.symbol->name);
  place = poly_sub(place, poly_mul(partner, apart));
  if (tile->plan->ascends) place = poly_sub(last, place);
  tile->first_row = tiling_index(b, name, poly_mul(place, tile->rows), tile->plan->row.extent);
}

void stream_tile_close(const StreamTile *tile) {
  build_end(tile->b);
  build_end(tile->b);
}

StreamTile stream_tile_open(const StreamTile *block) {
  StreamTile tile = *block;
  Builder *b = tile.b;
  const StreamPlan *plan = tile.plan;
  tile.scope = scope_child(block->scope);
  const Poly *number = build_block_index(b, 0);
  if (plan->resident_blocks)
    number = build_for(b, "tile", number, count_tiles(plan),
                       build_constant(b, "BLOCKS", plan->resident_blocks), UNROLL_NEVER);
  else
    build_if(b, value_int(b, TYPE_BOOL, true));
  GridPlace place =
      tiling_follow_bands(b, number, (GridPlace){count_batch(plan), count_pieces(plan)}, BAND);
  open_rows(&tile, place.column);
  const Poly *member = place.row;
  for (int i = plan->batch.count - 1; i >= 0; i--) {
    Axis axis = plan->batch.items[i];
    scope_bind_index(
        tile.scope, axis.symbol,
        tiling_index(b, axis.symbol->name, poly_mod(member, axis.extent), axis.extent));
    member = poly_div(member, axis.extent);
  }
  const Poly *part =
      plan->part ? tiling_index(b, "part", member, build_int(b, plan->split)) : build_int(b, 0);
  if (plan->part) scope_bind_index(tile.scope, plan->part, part);
  find_steps(&tile, part);
  return tile;
}
