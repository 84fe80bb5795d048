#include "codegen/tile/shared_tile.h"

int shared_tile_columns(const SharedTile *tile) {
  return (int)poly_interval(tile->memory->dims[tile->memory->rank - 1]).high;
}

static const Value *element_in_panel(Builder *b, const SharedTile *tile, const Poly *panel,
                                     const Poly *line, const Poly *column) {
  line = poly_add(poly_mul_int(panel, tile->panel_lines), line);
  return value_element(b, tile->memory,
                       tile->slot ? POLYS(tile->slot, line, column) : POLYS(line, column));
}

const Value *shared_tile_element(Builder *b, const SharedTile *tile, const Poly *line,
                                 const Poly *column) {
  const Poly *panel = build_int(b, 0), *part = line;
  if (tile->panel_lines) {
    panel = poly_div_int(column, shared_tile_columns(tile));
    column = poly_mod_int(column, shared_tile_columns(tile));
  }
  if (tile->swizzled_parts)
    part = poly_add(poly_mul_int(line, tile->swizzled_parts),
                    poly_div_int(column, (int64_t)tile->swizzle.chunk * tile->swizzle.period));
  return element_in_panel(b, tile, panel, line, swizzle_column(tile->swizzle, part, column));
}

const Value *shared_tile_address(Builder *b, const SharedTile *tile, const Poly *panel,
                                 const Poly *line) {
  return value_address(b, element_in_panel(b, tile, panel, line, build_int(b, 0)));
}
