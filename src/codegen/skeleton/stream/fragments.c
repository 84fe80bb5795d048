// A thread's share of a tile of products or sums.
#include "codegen/skeleton/stream/parts.h"
#include "codegen/tile/collective.h"

Memory *fragment_declare(const StreamTile *tile, const char *name, int width, const Value *first) {
  Builder *b = tile->b;
  Type type = stream_type(tile->plan);
  if (tile->plan->unit != UNIT_MMA)
    return build_registers(b, name, type, POLYS(build_int(b, width / 2)), first);
  return build_registers(b, name, type,
                         POLYS(build_int(b, width / FRAGMENT_GROUP), build_int(b, QUAD)), first);
}

Memory *rows_declare(const StreamTile *tile, const char *name, const Value *first) {
  return build_registers(tile->b, name, stream_type(tile->plan),
                         POLYS(build_int(tile->b, THREAD_ROWS)), first);
}

const Value *of_row(Builder *b, Memory *registers, const Poly *half) {
  return value_element(b, registers, POLYS(half));
}

void rows_combine(const StreamTile *tile, Memory *registers, Monoid monoid) {
  Builder *b = tile->b;
  const Poly *half = build_slot(b, "half", build_int(b, THREAD_ROWS));
  Team team =
      team_create(b, &tile->group->layout, STREAM_KEY_AXIS, build_thread_index(b, 0), POLYS(half));
  Accumulator state = {registers->name, monoid, {of_row(b, registers, half), NULL}};
  team_combine(&team, (AccumulatorList){&state, 1, 0});
}

Points points_of(const StreamTile *tile, int width) {
  Builder *b = tile->b;
  Points points = {build_slot(b, "half", build_int(b, THREAD_ROWS)),
                   build_slot(b, "group", build_int(b, width / FRAGMENT_GROUP)),
                   .pair = build_slot(b, "e", build_int(b, THREAD_COLUMNS))};
  const Poly *slots[] = {points.half, points.group, points.pair};
  points.slots = (PolyList){arena_copy(builder_arena(b), slots, 3, sizeof *slots), 3, 0};
  points.number = poly_add(
      poly_add(poly_mul_int(points.group, QUAD), poly_mul_int(points.half, THREAD_COLUMNS)),
      points.pair);
  points.row =
      poly_add(poly_add(poly_mul_int(tile->warp, STREAM_WARP_ROWS), poly_div_int(tile->lane, QUAD)),
               poly_mul_int(points.half, FRAGMENT_GROUP));
  points.column = poly_add(poly_add(poly_mul_int(points.group, FRAGMENT_GROUP),
                                    poly_mul_int(poly_mod_int(tile->lane, QUAD), THREAD_COLUMNS)),
                           points.pair);
  return points;
}

void multiply_in_place(Builder *b, const Value *element, const Value *factor) {
  build_store(b, element, value_binary(b, OP_MUL, element, factor));
}
