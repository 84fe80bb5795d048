// A warp's results change hands in shared memory, a piece of 16 rows at a time. Neighbouring
// threads then have neighbours in the target, and the pieces are a loop around one short epilogue.
#include "codegen/skeleton/contract/exchange.h"

#include "base/integer.h"

// A result's place in a piece.
typedef struct {
  const Poly *row, *column;
} Place;

typedef struct {
  const Tile *tile;
  Exchange shape;
  Memory *lines; // [warp][line][place in the line]
  const Poly *warp, *lane;
  int share; // of a piece, for each thread
} Exchanger;

// A line has a row of the piece. Where few columns lead, it has those columns of every row.
static const Value *shared_element(const Exchanger *e, Place place) {
  int lead = e->shape.lead;
  const Poly *line = place.row, *within = place.column;
  if (lead < e->shape.columns) {
    line = poly_div_int(place.column, lead);
    within = poly_add(poly_mul_int(place.row, lead), poly_mod_int(place.column, lead));
  }
  return value_element(e->tile->b, e->lines, POLYS(e->warp, line, within));
}

static Place place_in_order(const Exchanger *e, const Poly *number) {
  int lead = e->shape.lead;
  const Poly *later = poly_mul_int(poly_div_int(number, (int64_t)lead * FRAGMENT), lead);
  return (Place){poly_mod_int(poly_div_int(number, lead), FRAGMENT),
                 poly_add(later, poly_mod_int(number, lead))};
}

// Registers cannot be indexed by the loop's counter, so each piece has a branch of its own.
static void give_piece(const Exchanger *e, Memory *totals, const Poly *piece, const Poly *pieces) {
  Builder *b = e->tile->b;
  const Poly *own = build_slot(b, "own", pieces);
  const Poly *pair = build_slot(b, "pair", build_int(b, e->share / 2));
  Place place = {
      poly_add(poly_div_int(e->lane, QUAD), poly_mul_int(poly_mod_int(pair, 2), FRAGMENT / 2)),
      poly_mul_int(poly_add(poly_mod_int(e->lane, QUAD), poly_mul_int(poly_div_int(pair, 2), QUAD)),
                   2)};
  const Poly *number = poly_add(poly_mul_int(own, e->share), poly_mul_int(pair, 2));
  build_call(b, "__syncwarp", NO_POLYS, NO_VALUES);
  build_for_slot(b, own);
  build_if(b, value_binary(b, OP_EQUAL, value_index(b, own), value_index(b, piece)));
  build_for_slot(b, pair);
  build_copy(b, shared_element(e, place), registers_at(b, totals, number), 2);
  build_end(b);
  build_end(b);
  build_end(b);
  build_call(b, "__syncwarp", NO_POLYS, NO_VALUES);
}

// Reads the thread's runs of the piece into registers, and returns the element at the slots.
static const Value *take_piece(const Exchanger *e, const Poly *first, const Poly *turn,
                               const Poly *lane) {
  Builder *b = e->tile->b;
  int run = e->shape.run, width = (int)int_min(run, WIDEST_ACCESS / type_bytes(e->lines->type));
  Memory *results = build_registers(b, "results", e->lines->type,
                                    POLYS(build_int(b, e->share / run), build_int(b, run)), NULL);
  const Poly *part = build_slot(b, "part", build_int(b, run / width));
  const Poly *within = poly_mul_int(part, width);
  build_for_slot(b, turn);
  build_for_slot(b, part);
  build_copy(b, value_element(b, results, POLYS(turn, within)),
             shared_element(e, place_in_order(e, poly_add(first, within))), width);
  build_end(b);
  build_end(b);
  return value_element(b, results, POLYS(turn, lane));
}

// The tile, as if it began where the warp's piece does.
static Tile at_piece(const Exchanger *e, const Poly *piece) {
  Tile tile = *e->tile;
  tile.thread_offsets = tile_zero_offsets(&tile);
  for (int axis = 0; axis < tile.tiling->count; axis++) {
    const Poly *offset =
        poly_add(layout_offset(&tile.layout->thread, axis, poly_mul_int(e->warp, WARP_SIZE)),
                 layout_offset(&tile.layout->slot, axis, poly_mul_int(piece, e->share)));
    tile.thread_offsets[axis] = build_index(tile.b, tile_name(&tile, "piece_%s", axis), offset);
  }
  return tile;
}

static void bind_side(const Tile *tile, Patch *patch, Role role, const Poly *number, Spot run) {
  AxisNumbers axes = tile_role_axes(tile, role);
  const Poly **offsets = tile_zero_offsets(tile);
  tile_unflatten(tile, &axes, number, offsets);
  for (int i = 0; i < axes.count; i++) {
    int axis = axes.items[i];
    Spot spot = spot_at(poly_add(tile->thread_offsets[axis], offsets[axis]));
    if (i == 0) spot = (Spot){spot.offset, run.lane, run.run};
    Limit limit = tile_bind_exact(tile, patch->scope, axis, spot);
    if (tile_overhangs(tile, axis)) LIST_PUSH(builder_arena(tile->b), &patch->limits, limit);
  }
}

// Runs an effect over one run. What guards its store is the same for the whole run, and so is taken
// out first: the store can then be a wide one.
static void store_run(const Tile *tile, Patch patch, const Term *effect, const Value *value) {
  Builder *b = tile->b;
  const Term *const *operands = effect->operands.items;
  if (effect->kind == TERM_STORE) {
    scope_bind_value(patch.scope, tile->plan->reduction,
                     value_cast(b, value, tile->plan->reduction->type));
    patch_run(&patch, TERMS(effect));
  } else if (effect->kind == TERM_BIND) {
    if (effect->bound.count)
      lower_lookup(patch.scope, effect->bound.items[0], operands[1]);
    else
      lower_term(patch.scope, operands[1]);
    store_run(tile, patch, operands[0], value);
  } else {
    build_if(b, lower_term(patch.scope, operands[0]));
    patch.scope = scope_child(patch.scope);
    store_run(tile, patch, operands[1], value);
    build_else(b);
    if (effect->kind == TERM_CHECK) build_fault(b, effect->site);
    build_end(b);
  }
}

static bool guards_whole_runs(const Tile *tile, Patch *patch) {
  const Term *effect = tile->plan->effect;
  if (effect->kind == TERM_STORE || tile->plan->further_effects.count || patch->vector == 1)
    return false;
  for (; effect->kind != TERM_STORE; effect = effect->operands.items[effect->kind != TERM_BIND])
    if (term_contains(effect->operands.items[effect->kind == TERM_BIND], tile->plan->reduction))
      return false;
  return true;
}

static void store_piece(const Exchanger *e, const Poly *piece) {
  Builder *b = e->tile->b;
  int run = e->shape.run;
  Tile tile = at_piece(e, piece);
  Results results = {.patch = patch_create(tile.scope, run)};
  Patch *patch = &results.patch;
  const Poly *turn = patch_add_slot(patch, "turn", build_int(b, e->share / run));
  const Poly *lane = patch_add_slot(patch, "lane", build_int(b, run));
  const Poly *first = poly_mul_int(poly_add(poly_mul_int(turn, WARP_SIZE), e->lane), run);
  Place place = place_in_order(e, first);
  bind_side(&tile, patch, ROLE_ROW, place.row, spot_at(place.row));
  bind_side(&tile, patch, ROLE_COLUMN, place.column, (Spot){NULL, lane, run});
  const Value *value = take_piece(e, first, turn, lane);
  if (!guards_whole_runs(&tile, patch)) {
    results_store(&tile, &results, value);
    return;
  }
  patch->slots = POLYS(lane);
  build_for_slot(b, turn);
  build_if(b, patch_exists(patch));
  store_run(&tile, *patch, tile.plan->effect, value);
  build_end(b);
  build_end(b);
}

void results_exchange(const Tile *tile, Memory *totals) {
  Builder *b = tile->b;
  Exchange shape = tile->plan->exchange;
  int warps = layout_threads(tile->layout) / WARP_SIZE;
  PolyList dims = POLYS(build_int(b, warps), build_int(b, exchange_lines(shape)),
                        build_int(b, exchange_line_length(shape) + EXCHANGE_PAD));
  Exchanger e = {
      tile,
      shape,
      build_shared(b, "exchanged", totals->type, dims, WIDEST_ACCESS),
      tiling_index(b, "own_warp", poly_div_int(tile->thread, WARP_SIZE), dims.items[0]),
      build_index(b, "own_lane", poly_mod_int(tile->thread, WARP_SIZE)),
      FRAGMENT * shape.columns / WARP_SIZE,
  };
  const Poly *pieces = build_int(b, layout_slots(tile->layout) / e.share);
  build_comment(b, "Each warp lays out its results as the target has them, %d x %d at a time.",
                FRAGMENT, shape.columns);
  const Poly *piece = build_for(b, "piece", build_int(b, 0), pieces, build_int(b, 1), UNROLL_NEVER);
  give_piece(&e, totals, piece, pieces);
  store_piece(&e, piece);
  build_end(b);
}
