#include "plan/ir/layout.h"

#include "base/integer.h"
#include "ir/target.h"

void digits_add(Arena *arena, DigitList *digits, int axis, int extent, int stride) {
  if (extent > 1) LIST_PUSH(arena, digits, (Digit){axis, extent, stride});
}

const Poly *tiles_covering(const Poly *extent, int block) {
  return poly_ceil_div_int(poly_max(extent, poly_int(extent->algebra, 0)), block);
}

const Poly *tiles_along(const TiledAxis *axis) {
  return tiles_covering(poly_add_int(axis->extent, axis->shift), axis->block);
}

const Poly *tiling_blocks(Algebra *algebra, const Tiling *tiling) {
  const Poly *blocks = poly_int(algebra, 1);
  for (int i = 0; i < tiling->count; i++)
    if (!tiling->items[i].is_reduced) blocks = poly_mul(blocks, tiles_along(&tiling->items[i]));
  return blocks;
}

AxisNumbers tiling_grid_axes(Arena *arena, const Tiling *tiling) {
  AxisNumbers axes = {0};
  for (int i = 0; i < tiling->count; i++)
    if (!tiling->items[i].is_reduced && !poly_equals_int(tiles_along(&tiling->items[i]), 1))
      LIST_PUSH(arena, &axes, i);
  return axes;
}

// Along one axis the digits nest as: element of a run, lane, run, warp.
Layout layout_from_tiling(Arena *arena, const Tiling *tiling) {
  Layout layout = {0};
  DigitList runs = {0};
  DigitList warps = {0};
  for (int i = 0; i < tiling->count; i++) {
    TiledAxis axis = tiling->items[i];
    if (axis.is_reduced && axis.thread == axis.block) continue;
    int span = axis.warp ? axis.warp : axis.block;
    int run = axis.run ? axis.run : 1;
    int lanes = span / axis.thread;
    digits_add(arena, &layout.slot, i, lanes > 1 ? run : axis.thread, 1);
    digits_add(arena, &layout.thread, i, lanes, run);
    if (lanes > 1) digits_add(arena, &runs, i, axis.thread / run, run * lanes);
    digits_add(arena, &warps, i, axis.block / span, span);
  }
  for (int i = 0; i < runs.count; i++) LIST_PUSH(arena, &layout.slot, runs.items[i]);
  for (int i = 0; i < warps.count; i++) LIST_PUSH(arena, &layout.thread, warps.items[i]);
  return layout;
}

static int product(const DigitList *digits) {
  int result = 1;
  for (int i = 0; i < digits->count; i++) result *= digits->items[i].extent;
  return result;
}

int layout_threads(const Layout *layout) { return product(&layout->thread); }
int layout_slots(const Layout *layout) { return product(&layout->slot); }

int layout_digit_lanes(const Layout *layout, int number) {
  int weight = product(&(DigitList){layout->thread.items, number, 0});
  if (layout_threads(layout) % WARP_SIZE || WARP_SIZE % weight) return 1;
  return (int)int_gcd(layout->thread.items[number].extent, WARP_SIZE / weight);
}

int layout_lanes(const Layout *layout, int axis) {
  int lanes = 1;
  for (int i = 0; i < layout->thread.count; i++)
    if (layout->thread.items[i].axis == axis) lanes *= layout_digit_lanes(layout, i);
  return lanes;
}

const Poly *layout_offset(const DigitList *digits, int axis, const Poly *number) {
  const Poly *offset = poly_int(number->algebra, 0);
  int64_t weight = 1;
  for (int i = 0; i < digits->count; weight *= digits->items[i++].extent) {
    Digit digit = digits->items[i];
    if (digit.axis != axis) continue;
    const Poly *value = poly_mod_int(poly_div_int(number, weight), digit.extent);
    offset = poly_add(offset, poly_mul_int(value, digit.stride));
  }
  return offset;
}

const Poly *swizzle_column(Swizzle swizzle, const Poly *row, const Poly *column) {
  if (swizzle.period <= 1) return column;
  const Poly *mask = poly_mod_int(poly_div_int(row, swizzle.rows_per_step), swizzle.period);
  const Poly *chunk = poly_xor(poly_div_int(column, swizzle.chunk), mask);
  return poly_add(poly_mul_int(chunk, swizzle.chunk), poly_mod_int(column, swizzle.chunk));
}
