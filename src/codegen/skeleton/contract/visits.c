// Which tiles a block visits, and which steps of each: those that a triangle or a band reaches, and
// those that a range or a mask from an array leaves. It also looks up the tile's group or page.
#include "codegen/skeleton/contract/tile.h"

// ---- Lookups ----

static bool is_known(const Scope *scope, const Term *term) {
  for (int i = 0; i < term->symbols.count; i++)
    if (!symbol_is_host(term->symbols.items[i]) && !scope_binds(scope, term->symbols.items[i]))
      return false;
  return true;
}

void tile_look_up(Tile *tile) {
  for (int i = 0; i < tile->plan->operands.count; i++) {
    const RangeList *lookups = &tile->plan->operands.items[i].lookups;
    for (int n = 0; n < lookups->count; n++)
      if (is_known(tile->scope, lookups->items[n].start))
        lower_lookup(tile->scope, lookups->items[n].symbol, lookups->items[n].start);
  }
}

const Value *operand_look_up(Scope *scope, const Operand *operand) {
  for (int i = 0; i < operand->lookups.count; i++)
    lower_lookup(scope, operand->lookups.items[i].symbol, operand->lookups.items[i].start);
  return operand->guard ? lower_term(scope, operand->guard) : NULL;
}

// A coordinate has 32 bits, so one that is far outside must not wrap back in.
void operand_look_up_box(Scope *scope, const Operand *operand) {
  Builder *b = scope_builder(scope);
  operand_look_up(scope, operand);
  for (int i = 0; i < operand->lookups.count; i++) {
    const Symbol *symbol = operand->lookups.items[i].symbol;
    const Poly *value = scope_poly(scope, symbol->poly);
    scope_bind_index(scope, symbol,
                     poly_min(poly_max(value, build_int(b, INT32_MIN)), build_int(b, INT32_MAX)));
  }
}

static const Value *lower_for_tile(const Tile *tile, const Term *term) {
  Scope *scope = scope_child(tile->scope);
  for (int axis = 0; axis < tile->tiling->count; axis++)
    if (!tile->tiling->items[axis].is_reduced)
      scope_bind_index(scope, tile->tiling->items[axis].symbol, tile->origins[axis]);
  return lower_term(scope, term);
}

// ---- Tiles ----

// Bounds on a Poly of the task's free indices, over the tile.
static PolyBounds bounds_in_tile(const Tile *tile, const Poly *poly) {
  Arena *arena = builder_arena(tile->b);
  SymbolList varying = {0};
  for (int axis = 0; axis < tile->tiling->count; axis++) {
    const TiledAxis *tiled = &tile->tiling->items[axis];
    const AxisList *parts = &tile->plan->dimensions.items[axis].parts;
    for (int i = 0; i < parts->count && parts->count > 1; i++)
      LIST_PUSH(arena, &varying, parts->items[i].symbol);
    if (tiled->is_reduced || parts->count > 1) continue;
    Axis offset = axis_create(tiled->symbol->name, build_int(tile->b, tiled->block));
    poly = poly_replace(poly, tiled->symbol, poly_add(tile->origins[axis], offset.symbol->poly));
    LIST_PUSH(arena, &varying, offset.symbol);
  }
  return poly_bounds(poly, &varying);
}

const Value *tile_is_needed(const Tile *tile) {
  const Visits *visits = &tile->plan->visits;
  const Value *is_needed = visits->skips_epilogue ? lower_for_tile(tile, visits->is_needed)
                                                  : value_int(tile->b, TYPE_BOOL, true);
  const Term *effect = tile->plan->effect;
  PolyList facts = {0};
  for (; term_applies(effect, OP_SELECT) && effect->operands.items[2]->kind == TERM_SKIP;
       effect = effect->operands.items[1]) {
    const Term *condition = effect->operands.items[0];
    term_add_facts(condition, true, &facts);
    if (!condition->symbols.count && term_is_safe(condition) && !condition->has_reduction)
      is_needed = value_and(tile->b, is_needed, lower_term(tile->scope, condition));
  }
  for (int i = 0; i < facts.count; i++) {
    const Poly *highest = bounds_in_tile(tile, facts.items[i]).high;
    if (highest)
      is_needed =
          value_and(tile->b, is_needed, value_less(tile->b, build_int(tile->b, -1), highest));
  }
  return is_needed;
}

// ---- Steps ----

Steps tile_covering_steps(const Tile *tile, Steps steps) {
  const Poly *block = tile_block(tile, tile->plan->step_axis);
  const Poly *extent = tile->tiling->items[tile->plan->step_axis].extent;
  const Poly *start = bounds_in_tile(tile, tile->plan->start).low;
  const Poly *end = bounds_in_tile(tile, tile->plan->end).high;
  steps.first = start ? poly_div(at_least_zero(start), block) : build_int(tile->b, 0);
  steps.end = poly_ceil_div(at_least_zero(end ? poly_min(end, extent) : extent), block);
  return steps;
}

void tile_keep_common_steps(const Tile *tile, Steps *steps) {
  Builder *b = tile->b;
  const Poly *block = tile_block(tile, tile->plan->step_axis), *zero = build_int(b, 0),
             *all = steps->end;
  const Poly *start = bounds_in_tile(tile, tile->plan->start).high;
  const Poly *end = bounds_in_tile(tile, tile->plan->end).low;
  const Poly *first = start ? poly_min(poly_ceil_div(at_least_zero(start), block), all) : all;
  steps->first = build_ranged_index(b, "first_step", first, zero, all);
  const Poly *last = end ? poly_min(poly_div(at_least_zero(end), block), all) : zero;
  steps->end = build_ranged_index(b, "end_step", poly_max(last, steps->first), steps->first, all);
}

// The step of a point that an array gives, rounded down or up, and kept within low..high.
static const Poly *step_of(const Tile *tile, const Term *point, bool rounds_up, const Poly *low,
                           const Poly *high) {
  Builder *b = tile->b;
  const Poly *block = tile_block(tile, tile->plan->step_axis);
  const Poly *at = at_least_zero(
      build_index_from(b, rounds_up ? "end" : "start", lower_for_tile(tile, point), NULL, NULL));
  const Poly *step = rounds_up ? poly_ceil_div(at, block) : poly_div(at, block);
  return build_ranged_index(b, rounds_up ? "end_step" : "first_step",
                            poly_max(poly_min(step, high), low), low, high);
}

void tile_keep_visited_steps(const Tile *tile, Steps *steps) {
  Builder *b = tile->b;
  const Visits *visits = &tile->plan->visits;
  if (visits->range.end) {
    steps->first = step_of(tile, visits->range.start, false, steps->first, steps->end);
    steps->end = step_of(tile, visits->range.end, true, steps->first, steps->end);
  }
  if (!visits->is_needed || visits->skips_epilogue) return;
  const Value *end = value_select(b, lower_for_tile(tile, visits->is_needed),
                                  value_index(b, steps->end), value_index(b, steps->first));
  steps->end = build_index_from(b, "end_step", end, poly_min(steps->first, steps->end),
                                poly_max(steps->first, steps->end));
}
