// Places a block in a contraction, numbers its steps, and binds the task's indices to points of
// its tile.
#include "codegen/skeleton/contract/tile.h"

#include "base/integer.h"

static const Poly **poly_array(const Tile *tile) {
  return NEW_ARRAY(builder_arena(tile->b), const Poly *, tile->tiling->count);
}

const Poly **tile_zero_offsets(const Tile *tile) {
  const Poly **offsets = poly_array(tile);
  for (int axis = 0; axis < tile->tiling->count; axis++) offsets[axis] = build_int(tile->b, 0);
  return offsets;
}

const char *tile_name(const Tile *tile, const char *format, int axis) {
  Text name = {.arena = builder_arena(tile->b)};
  for (const char *c = format; *c; c++)
    if (*c == '%')
      text_add(&name, (c++, tile->tiling->items[axis].symbol->name));
    else
      text_add_bytes(&name, c, 1);
  return text_string(&name);
}

const Poly *tile_block(const Tile *tile, int axis) {
  const TiledAxis *tiled = &tile->tiling->items[axis];
  if (tiled->block == 1) return build_int(tile->b, 1);
  return tiling_constant(tile->b, "BLOCK", tiled->symbol, tiled->block);
}

const Poly *tile_points(const Tile *tile, const AxisNumbers *axes) {
  const Poly *points = build_int(tile->b, 1);
  for (int i = 0; i < axes->count; i++) points = poly_mul(points, tile_block(tile, axes->items[i]));
  return points;
}

AxisNumbers tile_role_axes(const Tile *tile, Role role) {
  AxisNumbers axes = {0};
  for (int axis = 0; axis < tile->tiling->count; axis++)
    if (tile->plan->dimensions.items[axis].role == role && tile->tiling->items[axis].block > 1)
      LIST_PUSH(builder_arena(tile->b), &axes, axis);
  return axes;
}

int tile_role_points(const Tile *tile, Role role) {
  AxisNumbers axes = tile_role_axes(tile, role);
  return axis_numbers_points(tile->tiling, &axes);
}

static bool is_multiple(const Poly *value, int divisor) {
  int64_t number;
  if (poly_is_int(value, &number)) return number % divisor == 0;
  return int_is_power_of_two(divisor) && poly_alignment(value, divisor) == divisor;
}

bool tile_overhangs(const Tile *tile, int axis) {
  const TiledAxis *tiled = &tile->tiling->items[axis];
  return (!tiled->is_reduced || tile->is_ragged) && !is_multiple(tiled->extent, tiled->block);
}

const char *tiling_describe(Arena *arena, const Tiling *tiling, bool of_thread) {
  Text sizes = {.arena = arena}, names = {.arena = arena};
  for (int axis = tiling->count - 1; axis >= 0; axis--) {
    const TiledAxis *tiled = &tiling->items[axis];
    if (tiled->is_reduced || tiled->block == 1) continue;
    const char *separator = sizes.length ? " x " : "";
    text_printf(&sizes, "%s%d", separator, of_thread ? tiled->thread : tiled->block);
    text_printf(&names, "%s%s", separator, tiled->symbol->name);
  }
  if (!sizes.length) return "1";
  if (!of_thread) text_printf(&sizes, " (%s)", text_string(&names));
  return text_string(&sizes);
}

// ---- Coordinates ----

// Splits a merged coordinate into its indices. The lane joins the fastest, whose runs are whole.
static void bind_parts(const Tile *tile, Scope *scope, int axis, const Poly *start,
                       const Poly *lane, bool names) {
  const AxisList *parts = &tile->plan->dimensions.items[axis].parts;
  for (int i = parts->count - 1; i >= 0; i--) {
    Axis part = parts->items[i];
    const Poly *coordinate = i > 0 ? poly_mod(start, part.extent) : start;
    if (lane && i == parts->count - 1) coordinate = poly_add(coordinate, lane);
    if (names)
      coordinate = build_ranged_index(tile->b, part.symbol->name, coordinate, build_int(tile->b, 0),
                                      poly_add_int(part.extent, -1));
    scope_bind_index(scope, part.symbol, coordinate);
    if (i > 0) start = poly_div(start, part.extent);
  }
}

Spot spot_at(const Poly *offset) { return (Spot){offset, poly_int(offset->algebra, 0), 1}; }

// A run that may straddle the end of the fastest index is taken as separate points.
static Spot whole_runs(const Tile *tile, int axis, Spot spot) {
  const Axis *fastest = dimension_fastest(&tile->plan->dimensions.items[axis]);
  return is_multiple(fastest->extent, spot.run) ? spot : spot_at(poly_add(spot.offset, spot.lane));
}

static const Poly *clamped_start(const Tile *tile, int axis, Spot spot) {
  const Poly *start = poly_add(tile->origins[axis], spot.offset);
  if (tile_overhangs(tile, axis))
    start = poly_min(start, poly_add_int(tile->tiling->items[axis].extent, -spot.run));
  return start;
}

void tile_bind_clamped(const Tile *tile, Scope *scope, int axis, Spot spot) {
  spot = whole_runs(tile, axis, spot);
  bind_parts(tile, scope, axis, clamped_start(tile, axis, spot), spot.lane, false);
}

void tile_bind_named(const Tile *tile, Scope *scope, int axis, const Poly *offset) {
  bind_parts(tile, scope, axis, clamped_start(tile, axis, spot_at(offset)), NULL, true);
}

bool tile_divides_in_run(const Tile *tile, int axis, int run) {
  const Dimension *dimension = &tile->plan->dimensions.items[axis];
  return dimension->parts.count > 1 && !is_multiple(dimension_fastest(dimension)->extent, run);
}

Limit tile_bind_exact(const Tile *tile, Scope *scope, int axis, Spot spot) {
  spot = whole_runs(tile, axis, spot);
  const Poly *start = poly_add(tile->origins[axis], spot.offset);
  bind_parts(tile, scope, axis, start, spot.lane, false);
  return (Limit){poly_add(start, spot.lane), tile->tiling->items[axis].extent};
}

const Poly *tile_flatten(const Tile *tile, const AxisNumbers *axes, const Poly *const *offsets) {
  const Poly *number = build_int(tile->b, 0);
  for (int i = axes->count - 1; i >= 0; i--)
    number = poly_add(poly_mul(number, tile_block(tile, axes->items[i])), offsets[axes->items[i]]);
  return number;
}

void tile_unflatten(const Tile *tile, const AxisNumbers *axes, const Poly *number,
                    const Poly **offsets) {
  for (int i = 0; i < axes->count; i++) {
    int block = tile->tiling->items[axes->items[i]].block;
    offsets[axes->items[i]] = poly_mod_int(number, block);
    number = poly_div_int(number, block);
  }
}

// ---- Placing ----

// A tile exists only where its axis has points, and then has a whole run of them.
static void enter_axis(Tile *tile, int axis, const Poly *origin) {
  const Poly *extent = tile->tiling->items[axis].extent;
  const AxisList *parts = &tile->plan->dimensions.items[axis].parts;
  for (int i = 0; i < parts->count; i++)
    build_assume(tile->b, poly_add_int(parts->items[i].extent, -1));
  build_assume(tile->b, poly_add_int(extent, -poly_alignment(extent, WARP_SIZE)));
  tile->origins[axis] = origin;
  if (tile->tiling->items[axis].block == 1) bind_parts(tile, tile->scope, axis, origin, NULL, true);
}

Tile tile_begin(const Lowering *lowering, KernelShape shape) {
  const Group *group = lowering->group;
  shape.block[0] = group->contract->threads;
  if (group->has_axis_grid) tiling_shape_by_axes(lowering->plan->arena, group, &shape);
  shape.min_blocks = group->contract->min_blocks;
  shape.wants_divisors = group->contract->stages > 1;
  Tile tile = {.plan = group->contract,
               .tiling = &group->tiling,
               .layout = &group->layout,
               .scope = lowering_begin_kernel(lowering, shape)};
  tile.b = scope_builder(tile.scope);
  tile.thread = build_thread_number(tile.b, true);
  return tile;
}

void tile_place(Tile *tile, const Poly *const *origins, const Poly *part) {
  tile->scope = scope_child(tile->scope);
  tile->origins = poly_array(tile);
  tile->part = part;
  if (tile->plan->part) scope_bind_index(tile->scope, tile->plan->part, part);
  for (int axis = 0; axis < tile->tiling->count; axis++)
    if (tile->plan->fold && tile->plan->fold->spans && axis == tile->plan->fold->axis)
      tile->origins[axis] = origins[axis];
    else if (!tile->tiling->items[axis].is_reduced)
      enter_axis(tile, axis, origins[axis]);
  tile_look_up(tile);
}

const Poly **tile_origins_with(const Tile *tile, int axis, const Poly *origin) {
  const Poly **origins = arena_copy(builder_arena(tile->b), tile->origins,
                                    (size_t)tile->tiling->count, sizeof(const Poly *));
  origins[axis] = origin;
  return origins;
}

void tile_move(Tile *tile, int axis, const Poly *origin) {
  tile->scope = scope_child(tile->scope);
  tile->origins = tile_origins_with(tile, axis, origin);
  enter_axis(tile, axis, origin);
}

static void name_thread_offsets(Tile *tile, const char *format) {
  tile->thread_offsets = poly_array(tile);
  for (int axis = 0; axis < tile->tiling->count; axis++)
    tile->thread_offsets[axis] =
        build_index(tile->b, tile_name(tile, format, axis),
                    layout_offset(&tile->layout->thread, axis, tile->thread));
}

void tile_name_thread_offsets(Tile *tile) { name_thread_offsets(tile, "thread_%s"); }

void tile_rematerialise_thread(Tile *tile) {
  Builder *b = tile->b;
  build_blank_line(b);
  tile->thread =
      build_index_from(b, "thread", value_call(b, TYPE_I32, "hd_thread_index", NO_POLYS, NO_VALUES),
                       build_int(b, 0), build_int(b, tile->plan->threads - 1));
  name_thread_offsets(tile, "result_%s");
}

// The rows of tiles in a band, or 0. The ordinary units are slow enough to need no bands.
static int band_rows(const Tile *tile) {
  const Dimension *dimensions = tile->plan->dimensions.items;
  if (tile->plan->unit == UNIT_SIMT || tile->plan->end || dimensions[1].role != ROLE_ROW) return 0;
  return BAND_POINTS / tile->tiling->items[1].block;
}

// A launch that usually has nothing to do has few blocks, so that it is soon over.
static const Poly *open_standby_tiles(const Tile *tile, const Poly *tiles) {
  Builder *b = tile->b;
  const Term *is_needed = tile->plan->effect->operands.items[0];
  if (term_applies(tile->plan->effect, OP_SELECT) && term_uses_only(is_needed, &(AxisList){0}))
    build_return_unless(b, lower_term(tile->scope, is_needed));
  return build_for(b, "number", build_block_index(b, 0), tiles,
                   build_constant(b, "BLOCKS", tile->plan->resident_blocks), UNROLL_NEVER);
}

Tile tile_begin_placed(const Lowering *lowering, const char *comment) {
  Algebra *algebra = lowering->plan->algebra;
  const Group *group = lowering->group;
  int split = group->contract->split;
  Tiling blocks = tiling_of_blocks(lowering->plan->arena, group);
  KernelShape shape = {.comment = comment,
                       .grid = {tiling_blocks(algebra, &blocks), poly_int(algebra, split)}};
  const Poly *tiles = shape.grid[0], *last = poly_add_int(tiles, -1);
  int resident = group->contract->resident_blocks;
  if (resident) shape.grid[0] = poly_min(tiles, poly_int(algebra, resident));
  Tile tile = tile_begin(lowering, shape);
  const Poly *block = resident ? open_standby_tiles(&tile, tiles) : build_block_index(tile.b, 0);
  // A range whose end varies is usually longest in the last tiles, which had better start first.
  if (tile.plan->end && !poly_is_host(tile.plan->end))
    block = build_share(tile.b, "tile", poly_sub(last, block), tiles, block);
  PolyList origins = group->has_axis_grid
                         ? tiling_origins_by_axes(tile.b, &blocks, true)
                         : tiling_origins(tile.b, &blocks, block, band_rows(&tile));
  tile_place(&tile, origins.items, split > 1 ? build_block_index(tile.b, 1) : build_int(tile.b, 0));
  if (resident)
    build_if(tile.b, tile_is_needed(&tile));
  else
    build_return_unless(tile.b, tile_is_needed(&tile));
  tile_name_thread_offsets(&tile);
  span_open(&tile);
  return tile;
}

void tile_end_placed(const Lowering *lowering, const Tile *tile) {
  if (tile->plan->resident_blocks) {
    build_end(tile->b);
    build_barrier(tile->b);
    build_end(tile->b);
  }
  lowering_end_kernel(lowering, tile->scope);
}

// ---- Steps ----

static bool is_line_axis(const Tile *tile, int axis) {
  return tile->tiling->items[axis].is_reduced && axis != tile->plan->step_axis;
}

// The points of the other reduced axes.
static const Poly *tile_lines(const Tile *tile) {
  const Poly *lines = build_int(tile->b, 1);
  for (int axis = 0; axis < tile->tiling->count; axis++)
    if (is_line_axis(tile, axis))
      lines = poly_mul(lines, at_least_zero(tile->tiling->items[axis].extent));
  return lines;
}

Steps tile_steps(const Tile *tile, bool is_padded) {
  Builder *b = tile->b;
  int axis = tile->plan->step_axis;
  const Poly *extent = at_least_zero(tile->tiling->items[axis].extent);
  const Poly *block = tile_block(tile, axis);
  Steps steps = {.first = build_int(b, 0),
                 .per_line = is_padded ? poly_ceil_div(extent, block) : poly_div(extent, block),
                 .is_padded = is_padded};
  steps.end = build_index(b, "steps", poly_mul(tile_lines(tile), steps.per_line));
  if (poly_equals_int(tile_lines(tile), 1)) steps.per_line = steps.end;
  const Poly *all = steps.end;
  if (tile->plan->end && is_padded) steps = tile_covering_steps(tile, steps);
  if (tile->plan->end && !is_padded) tile_keep_common_steps(tile, &steps);
  tile_keep_visited_steps(tile, &steps);
  if (tile->plan->split == 1) return steps;
  const Poly *first = steps.first, *count = poly_sub(steps.end, first);
  const Poly *split = build_constant(b, "SPLIT", tile->plan->split);
  const Poly *next_part = poly_add_int(tile->part, 1);
  steps.first = build_ranged_index(
      b, "first_step", poly_add(first, poly_div(poly_mul(count, tile->part), split)), first, all);
  steps.end = build_ranged_index(b, "end_step",
                                 poly_add(first, poly_div(poly_mul(count, next_part), split)),
                                 steps.first, all);
  return steps;
}

static Tile enter_step(const Tile *outer, const Poly *line, const Poly *origin, bool is_ragged) {
  Tile tile = *outer;
  tile.is_ragged = is_ragged;
  tile_move(&tile, tile.plan->step_axis, origin);
  int last = tile.tiling->count - 1;
  while (last >= 0 && !is_line_axis(&tile, last)) last--;
  for (int axis = 0; axis <= last; axis++) {
    if (!is_line_axis(&tile, axis)) continue;
    const Poly *extent = tile.tiling->items[axis].extent;
    enter_axis(&tile, axis, axis < last ? poly_mod(line, extent) : line);
    line = poly_div(line, extent);
  }
  return tile;
}

Tile tile_at_step(const Tile *tile, const Steps *steps, const Poly *step, const char *prefix) {
  Builder *b = tile->b;
  int axis = tile->plan->step_axis;
  const TiledAxis *tiled = &tile->tiling->items[axis];
  const Poly *line = build_int(b, 0), *number = step;
  if (!poly_equals_int(tile_lines(tile), 1)) {
    line = poly_div(step, steps->per_line);
    step = poly_mod(step, steps->per_line);
  }
  bool is_ragged = steps->is_padded && !is_multiple(tiled->extent, tiled->block);
  const char *name = text_format(builder_arena(b), "%s%s0", prefix, tiled->symbol->name);
  const Poly *origin =
      build_ranged_index(b, name, poly_mul(step, tile_block(tile, axis)), build_int(b, 0),
                         poly_add_int(tiled->extent, is_ragged ? -1 : -tiled->block));
  Tile entered = enter_step(tile, line, origin, is_ragged);
  entered.step = number;
  if (*prefix) scope_prefix_windows(entered.scope, prefix);
  return entered;
}

static Tile enter_edge(const Tile *tile, const Poly *line, const Poly *step) {
  int axis = tile->plan->step_axis;
  const Poly *origin = build_ranged_index(
      tile->b, tile_name(tile, "%s0", axis), poly_mul(step, tile_block(tile, axis)),
      build_int(tile->b, 0), poly_add_int(tile->tiling->items[axis].extent, -1));
  return enter_step(tile, line, origin, true);
}

// The steps that are within some result's range, and not among the common ones.
static Tile open_range_edges(const Tile *tile, const Steps *steps) {
  Builder *b = tile->b;
  Steps all = tile_covering_steps(tile, *steps);
  const Poly *step = build_for(b, "step", all.first, all.end, build_int(b, 1), UNROLL_NEVER);
  build_if(b, value_binary(b, OP_OR, value_less(b, step, steps->first),
                           value_less(b, poly_add_int(steps->end, -1), step)));
  return enter_edge(tile, build_int(b, 0), step);
}

Tile tile_open_edges(const Tile *tile, const Steps *steps) {
  if (tile->plan->end) return open_range_edges(tile, steps);
  Builder *b = tile->b;
  int axis = tile->plan->step_axis;
  const Poly *done = poly_mul(steps->per_line, tile_block(tile, axis));
  build_if(b, value_less(b, done, tile->tiling->items[axis].extent));
  // The parts take the lines in turn, from the last part on.
  int split = tile->plan->split;
  const Poly *line = build_for(b, "line", poly_sub(build_int(b, split - 1), tile->part),
                               tile_lines(tile), build_int(b, split), UNROLL_NEVER);
  return enter_edge(tile, line, steps->per_line);
}
