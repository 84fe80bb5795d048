// Which points of a step a thread takes: along each axis, `origin + tile + slot * threads + lane`.
#include "base/integer.h"
#include "codegen/skeleton/resident/parts.h"

StepTile tile_create(Builder *b, const ResidentStep *step, const Task *loop) {
  Arena *arena = builder_arena(b);
  StepTile tile = {step, loop, .registers = NEW_ARRAY(arena, Memory *, step->operands.count)};
  for (int a = 0; a < step->axes.count; a++) {
    const StepAxis *axis = &step->axes.items[a];
    tile.slots[a] =
        build_slot(b, text_format(arena, "d%s", axis->symbol->name), build_int(b, axis->slots));
  }
  return tile;
}

AxisSet tile_axes(const StepTile *tile, bool is_reduced) {
  AxisSet axes = 0;
  for (int a = 0; a < tile->step->axes.count; a++)
    axes |= (AxisSet)(tile->step->axes.items[a].is_reduced == is_reduced) << a;
  return axes;
}

PolyList tile_slots(Builder *b, const StepTile *tile, AxisSet axes) {
  PolyList slots = {0};
  for (int a = tile->step->axes.count - 1; a >= 0; a--)
    if (axes >> a & 1 && tile->step->axes.items[a].slots > 1)
      LIST_PUSH(builder_arena(b), &slots, tile->slots[a]);
  return slots;
}

void tile_open(Builder *b, const StepTile *tile) {
  int64_t threads = int_max(step_threads(tile->step), tile->step->reduction ? WARP_SIZE : 1);
  build_if(b, value_less(b, build_thread_index(b, 0), build_int(b, threads)));
}

static const Poly *tile_lane(Builder *b, const StepTile *tile, int axis) {
  const StepAxis *axes = tile->step->axes.items;
  int below = 1;
  for (int a = 0; a < axis; a++) below *= axes[a].threads;
  return poly_mod_int(poly_div_int(build_thread_index(b, 0), below), axes[axis].threads);
}

static const Value *open_axis(Scope *scope, const StepTile *tile, int number) {
  Builder *b = scope_builder(scope);
  const StepAxis *axis = &tile->step->axes.items[number];
  const Poly *width = build_int(b, (int64_t)axis->threads * axis->slots);
  const Poly *start =
      build_for(b, text_format(builder_arena(b), "tile_%s", axis->symbol->name), build_int(b, 0),
                axis_has_loop(axis) ? scope_poly(scope, axis->reach) : width, width, UNROLL_NEVER);
  const Poly *lane = build_index(b, axis->symbol->name, tile_lane(b, tile, number));
  const Poly *within =
      poly_add(poly_add(start, lane), poly_mul_int(tile->slots[number], axis->threads));
  scope_bind_index(scope, axis->symbol, poly_add(scope_poly(scope, axis->origin), within));
  if (!axis_has_loop(axis) || axis->slots == 1 || poly_is_steady(axis->reach)) return NULL;
  return value_less(b, poly_add_int(poly_add(start, width), -1), scope_poly(scope, axis->reach));
}

// A reduced axis may start at a free one's coordinate.
const Value *tile_open_axes(Scope *scope, const StepTile *tile, AxisSet axes) {
  Builder *b = scope_builder(scope);
  const Value *is_whole = value_int(b, TYPE_BOOL, true);
  for (int is_reduced = 0; is_reduced < 2; is_reduced++)
    for (int a = MOST_STEP_AXES - 1; a >= 0; a--)
      if ((axes & tile_axes(tile, is_reduced)) >> a & 1)
        is_whole = value_and(b, is_whole, open_axis(scope, tile, a));
  return is_whole;
}

void tile_close_axes(Builder *b, AxisSet axes) {
  for (; axes; axes &= axes - 1) build_end(b);
}

const Value *tile_has_point(Scope *scope, const StepTile *tile, AxisSet axes) {
  Builder *b = scope_builder(scope);
  const Value *has = value_int(b, TYPE_BOOL, true);
  for (int a = 0; a < tile->step->axes.count; a++) {
    const StepAxis *axis = &tile->step->axes.items[a];
    if (!(axes >> a & 1)) continue;
    const Poly *at = scope_poly(scope, axis->symbol->poly);
    const Poly *start = scope_poly(scope, axis->start);
    has = value_and(b, has, value_less(b, poly_add_int(start, -1), at));
    has = value_and(b, has, value_less(b, at, scope_poly(scope, axis->end)));
    bool overhangs = axis->span % ((int64_t)axis->threads * axis->slots);
    if (overhangs && axis->reach != poly_sub(axis->end, axis->origin))
      has = value_and(b, has,
                      value_less(b, poly_sub(at, scope_poly(scope, axis->origin)),
                                 scope_poly(scope, axis->reach)));
  }
  return has;
}
