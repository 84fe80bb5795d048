// The cells of a thread's windows, and where they lie in the grid.
#include "codegen/skeleton/stencil/parts.h"

const Field *tile_field(const Tile *tile, const Stage *stage) {
  return &tile->stencil->chain->fields.items[stage->field];
}

StageMemory *tile_memory(const Tile *tile, const Stage *stage) {
  return &tile->memories[stage - tile->stencil->stages.items];
}

const Value *tile_element(const Tile *tile, const Stage *stage, Cell cell) {
  return value_element(tile->b, tile_memory(tile, stage)->window,
                       POLYS(cell.at[ROLE_PLANES],
                             poly_add_int(cell.at[ROLE_ROWS], -stage->halo[ROLE_ROWS].low),
                             poly_add_int(cell.at[ROLE_LANES], -stage->halo[ROLE_LANES].low)));
}

const Poly *tile_position(const Tile *tile, const Stage *stage, Cell cell, int axis) {
  const int *axes = tile->stencil->shape.axes;
  if (axis == axes[ROLE_PLANES])
    return poly_sub(poly_add_int(tile->turn, -stage->lag), cell.at[ROLE_PLANES]);
  if (axis == axes[ROLE_ROWS]) return poly_add(tile->corners[axis], cell.at[ROLE_ROWS]);
  return axis == axes[ROLE_LANES] ? poly_add(tile->corners[axis], cell.at[ROLE_LANES])
                                  : tile->corners[axis];
}

const Poly *tile_wrapped(const Tile *tile, const Stage *stage, Cell cell, int axis) {
  const Chain *chain = tile->stencil->chain;
  const Poly *position = tile_position(tile, stage, cell, axis);
  return chain->wraps[axis] ? poly_mod(position, chain->axes[axis].extent) : position;
}

const Poly *tile_for(const Tile *tile, const char *name, int first, int count, int step) {
  const Poly *slot = build_slot(tile->b, name, build_int(tile->b, count));
  build_for_slot(tile->b, slot);
  return poly_add_int(poly_mul_int(slot, step), first);
}

Cell tile_open_cells(const Tile *tile, int age, int run) {
  const int *points = tile->stencil->shape.points;
  const Poly *row = tile_for(tile, "row", 0, points[ROLE_ROWS], 1);
  return (Cell){
      {build_int(tile->b, age), row, tile_for(tile, "column", 0, points[ROLE_LANES] / run, run)}};
}

void tile_close_cells(const Tile *tile) {
  build_end(tile->b);
  build_end(tile->b);
}

const Value *value_between(Builder *b, const Poly *x, const Poly *start, const Poly *end) {
  return value_and(b, value_less(b, poly_add_int(start, -1), x), value_less(b, x, end));
}
