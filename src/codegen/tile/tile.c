// From a tiling and its layout to the coordinates of a block and of a thread.
#include <ctype.h>

#include "codegen/tile/patch.h"

const Poly *tiling_index(Builder *b, const char *name, const Poly *value, const Poly *end) {
  return build_ranged_index(b, name, value, build_int(b, 0), poly_add_int(end, -1));
}

GridPlace tiling_follow_columns(const Poly *number, GridPlace size) {
  return (GridPlace){poly_mod(number, size.row), poly_div(number, size.row)};
}

// Only the last band can be low, so both divisors are known before the launch.
static const Poly *column_in_band(Builder *b, const Poly *within, const Poly *top, const Poly *band,
                                  GridPlace size) {
  const Poly *last_height = poly_add_int(poly_mod(poly_add_int(size.row, -1), band), 1);
  const Value *column = value_select(b, value_less(b, size.row, poly_add(top, band)),
                                     value_index(b, poly_div(within, last_height)),
                                     value_index(b, poly_div(within, band)));
  return build_index_from(b, "tile_column", column, build_int(b, 0), poly_add_int(size.column, -1));
}

GridPlace tiling_follow_bands(Builder *b, const Poly *number, GridPlace size, int band_rows) {
  if (poly_equals_int(size.column, 1)) return (GridPlace){number, build_int(b, 0)};
  const Poly *band = build_constant(b, "BAND", band_rows);
  if (poly_proves_at_most(size.row, band, NULL)) return tiling_follow_columns(number, size);
  const Poly *in_band = poly_mul(band, size.column);
  const Poly *top =
      build_share(b, "top", poly_mul(poly_div(number, in_band), band), size.row, number);
  const Poly *height = build_ranged_index(b, "height", poly_min(band, poly_sub(size.row, top)),
                                          build_int(b, 1), band);
  const Poly *within =
      build_share(b, "within", poly_sub(number, poly_mul(top, size.column)), in_band, number);
  const Poly *column = column_in_band(b, within, top, band, size);
  const Poly *row = poly_add(top, poly_sub(within, poly_mul(column, height)));
  return (GridPlace){build_share(b, "tile_row", row, size.row, number), column};
}

const Poly *tiling_constant(Builder *b, const char *prefix, const Symbol *index, int value) {
  char *name = (char *)text_format(builder_arena(b), "%s_%s", prefix, index->name);
  for (char *c = name; *c; c++) *c = (char)toupper((unsigned char)*c);
  return build_constant(b, name, value);
}

void tiling_assume_tiles(Builder *b, const Tiling *tiling) {
  for (int i = 0; i < tiling->count; i++)
    if (!tiling->items[i].is_reduced)
      build_assume(b, poly_add_int(tiles_along(&tiling->items[i]), -1));
}

// Which tile along each free axis is number `block`.
static const Poly **find_tiles(Builder *b, const Tiling *tiling, const Poly *block, int band_rows) {
  const Poly **found = NEW_ARRAY(builder_arena(b), const Poly *, tiling->count);
  int slowest = tiling->count - 1;
  while (slowest > 0 && tiling->items[slowest].is_reduced) slowest--;
  if (band_rows) {
    GridPlace size = {tiles_along(&tiling->items[1]), tiles_along(&tiling->items[0])};
    const Poly *matrix = poly_mul(size.row, size.column), *number = block;
    if (matrix != tiling_blocks(block->algebra, tiling))
      number = build_share(b, "in_matrix", poly_mod(block, matrix), matrix, block);
    GridPlace place = tiling_follow_bands(b, number, size, band_rows);
    found[0] = place.column;
    found[1] = place.row;
    block = poly_div(block, matrix);
  }
  for (int i = 0; i < tiling->count; i++) {
    if (found[i] || tiling->items[i].is_reduced) continue;
    const Poly *tiles = tiles_along(&tiling->items[i]);
    found[i] = poly_equals_int(tiles, 1) ? build_int(b, 0)
               : i == slowest            ? block
                                         : poly_mod(block, tiles);
    block = poly_div(block, tiles);
  }
  return found;
}

static PolyList find_origins(Builder *b, const Tiling *tiling, const Poly *const *tiles,
                             bool are_named) {
  Arena *arena = builder_arena(b);
  PolyList origins = {0};
  for (int i = 0; i < tiling->count; i++) {
    const TiledAxis *axis = &tiling->items[i];
    const Poly *origin = NULL;
    if (!axis->is_reduced) {
      const Poly *size = axis->block > 1 ? tiling_constant(b, "BLOCK", axis->symbol, axis->block)
                                         : build_int(b, 1);
      const char *name =
          text_format(arena, axis->block > 1 ? "block_%s" : "%s", axis->symbol->name);
      origin = poly_mul(tiles[i], size);
      // The last tile starts inside the extent.
      if (are_named)
        origin = build_ranged_index(b, name, origin, build_int(b, 0),
                                    poly_mul_int(poly_add_int(tiles_along(axis), -1), axis->block));
      build_assume(b, poly_add_int(poly_sub(axis->extent, origin), axis->shift - 1));
    }
    LIST_PUSH(arena, &origins, origin);
  }
  return origins;
}

PolyList tiling_origins(Builder *b, const Tiling *tiling, const Poly *block, int band_rows) {
  tiling_assume_tiles(b, tiling);
  return find_origins(b, tiling, find_tiles(b, tiling, block, band_rows), true);
}

void tiling_shape_by_axes(Arena *arena, const Group *group, KernelShape *shape) {
  AxisNumbers axes = tiling_grid_axes(arena, &group->tiling);
  for (int d = 0; d < axes.count; d++)
    shape->grid[d] = tiles_along(&group->tiling.items[axes.items[d]]);
  const DigitList *digits = &group->layout.thread;
  if (digits->count > 3 || (digits->count == 3 && digits->items[2].extent > MAX_BLOCK_Z)) return;
  for (int d = 0; d < digits->count; d++) shape->block[d] = digits->items[d].extent;
}

PolyList tiling_origins_by_axes(Builder *b, const Tiling *tiling, bool are_named) {
  AxisNumbers axes = tiling_grid_axes(builder_arena(b), tiling);
  const Poly **tiles = NEW_ARRAY(builder_arena(b), const Poly *, tiling->count);
  for (int i = 0; i < tiling->count; i++) tiles[i] = build_int(b, 0);
  for (int d = 0; d < axes.count; d++) tiles[axes.items[d]] = build_block_index(b, d);
  return find_origins(b, tiling, tiles, are_named);
}

Patch patch_from_layout(Scope *parent, const Tiling *tiling, const Layout *layout,
                        const PolyList *origins, const Poly *thread, int vector) {
  Builder *b = scope_builder(parent);
  Arena *arena = builder_arena(b);
  Patch patch = patch_create(parent, vector);
  const Poly **coordinates = NEW_ARRAY(arena, const Poly *, tiling->count);
  for (int i = 0; i < tiling->count; i++)
    if (origins->items[i])
      coordinates[i] =
          build_index(b, tiling->items[i].symbol->name,
                      poly_add(origins->items[i], layout_offset(&layout->thread, i, thread)));
  for (int n = layout->slot.count - 1; n >= 0; n--) {
    Digit digit = layout->slot.items[n];
    if (!coordinates[digit.axis]) continue;
    const char *name = text_format(arena, digit.stride == 1 ? "d%s" : "run_%s",
                                   tiling->items[digit.axis].symbol->name);
    const Poly *slot = patch_add_slot(&patch, name, build_int(b, digit.extent));
    coordinates[digit.axis] = poly_add(coordinates[digit.axis], poly_mul_int(slot, digit.stride));
  }
  for (int i = 0; i < tiling->count; i++) {
    const TiledAxis *axis = &tiling->items[i];
    if (!coordinates[i]) continue;
    const Poly *coordinate = poly_add_int(coordinates[i], -axis->shift);
    patch_bind(&patch, axis->symbol, coordinate, scope_poly(parent, axis->extent));
    if (axis->shift) LIST_PUSH(arena, &patch.starts, coordinate);
  }
  return patch;
}
