#include "codegen/skeleton/contract/promotion.h"

#include "codegen/tile/collective.h"

// ---- A thread's results ----

static Digit digit_of(const Tile *tile, int slot) {
  return tile->layout->slot.items[tile->layout->slot.count - 1 - slot];
}

static PolyList result_slots(const Tile *tile) {
  PolyList slots = {0};
  for (int i = 0; i < tile->layout->slot.count; i++) {
    Digit digit = digit_of(tile, i);
    LIST_PUSH(builder_arena(tile->b), &slots,
              build_slot(tile->b, tile_name(tile, "%s_slot", digit.axis),
                         build_int(tile->b, digit.extent)));
  }
  return slots;
}

// Some of the results: those along the sides that `scale` varies along, or all if it is null.
typedef struct {
  PolyList slots;
  const Poly *number;
  int count;
} Share;

static bool is_in_share(const Tile *tile, const Scale *scale, int axis) {
  return !scale || scale->varies[tile->plan->dimensions.items[axis].role];
}

static Share share_of(const Tile *tile, PolyList slots, const Scale *scale) {
  Share share = {.number = build_int(tile->b, 0), .count = 1};
  for (int i = 0; i < slots.count; i++) {
    Digit digit = digit_of(tile, i);
    if (!is_in_share(tile, scale, digit.axis)) continue;
    LIST_PUSH(builder_arena(tile->b), &share.slots, slots.items[i]);
    share.number = poly_add(poly_mul_int(share.number, digit.extent), slots.items[i]);
    share.count *= digit.extent;
  }
  return share;
}

// Results past an edge are clamped. Along another side, the tile's first point stands for all.
static Patch patch_of_share(const Tile *tile, PolyList slots, const Scale *scale) {
  Patch patch = patch_create(tile->scope, 1);
  patch.slots = share_of(tile, slots, scale).slots;
  for (int axis = 0; axis < tile->tiling->count; axis++) {
    if (tile->tiling->items[axis].is_reduced || tile->tiling->items[axis].block == 1) continue;
    const Poly *offset = tile->thread_offsets[axis];
    for (int i = 0; i < slots.count; i++)
      if (digit_of(tile, i).axis == axis)
        offset = poly_add(offset, poly_mul_int(slots.items[i], digit_of(tile, i).stride));
    tile_bind_clamped(tile, patch.scope, axis,
                      spot_at(is_in_share(tile, scale, axis) ? offset : build_int(tile->b, 0)));
  }
  return patch;
}

// ---- Promoting ----

static const Value *scale_at(const Promotion *promotion, Memory *const *values, int number) {
  const Tile *tile = promotion->tile;
  return registers_at(tile->b, values[number],
                      share_of(tile, promotion->slots, &tile->plan->scales.items[number]).number);
}

static void load_scales(const Promotion *promotion, const Poly *number) {
  Builder *b = promotion->tile->b;
  build_if(b, value_less(b, number, promotion->steps->end));
  Tile step = tile_at_step(promotion->tile, promotion->steps, number, "scale_");
  for (int i = 0; i < step.plan->scales.count; i++) {
    const Scale *scale = &step.plan->scales.items[i];
    Patch patch = patch_of_share(&step, promotion->slots, scale);
    tile_bind_clamped(&step, patch.scope, step.plan->step_axis, spot_at(build_int(b, 0)));
    const Value *value = lower_term(patch_open(&patch), scale->term);
    build_store(b, scale_at(promotion, promotion->next, i), value);
    patch_close(&patch);
  }
  build_end(b);
}

static Memory **declare_scales(const Promotion *promotion, const char *name) {
  const Tile *tile = promotion->tile;
  Memory **values = NEW_ARRAY(builder_arena(tile->b), Memory *, tile->plan->scales.count);
  for (int i = 0; i < tile->plan->scales.count; i++) {
    int count = share_of(tile, promotion->slots, &tile->plan->scales.items[i]).count;
    values[i] = build_registers(tile->b, name, TYPE_F32, POLYS(build_int(tile->b, count)),
                                value_int(tile->b, TYPE_F32, 0));
  }
  return values;
}

Promotion promotion_create(const Tile *tile, const Steps *steps, Memory *totals) {
  Promotion promotion = {tile, steps, totals, .slots = result_slots(tile)};
  promotion.number = share_of(tile, promotion.slots, NULL).number;
  promotion.band = registers_at(tile->b, totals, promotion.number)->element.indices.items[0];
  for (int i = 0; i < promotion.slots.count; i++) {
    const Poly *slot = promotion.slots.items[i];
    bool is_band = poly_as_symbol(slot) && poly_uses(promotion.band, poly_as_symbol(slot));
    LIST_PUSH(builder_arena(tile->b), is_band ? &promotion.bands : &promotion.within, slot);
  }
  promotion.scales = declare_scales(&promotion, "scale");
  promotion.next = declare_scales(&promotion, "next_scale");
  if (tile->plan->scales.count) load_scales(&promotion, steps->first);
  return promotion;
}

void promotion_begin_step(const Promotion *promotion, const Poly *number) {
  const Tile *tile = promotion->tile;
  for (int i = 0; i < tile->plan->scales.count; i++) {
    PolyList slots = share_of(tile, promotion->slots, &tile->plan->scales.items[i]).slots;
    slots_open(tile->b, slots);
    build_store(tile->b, scale_at(promotion, promotion->scales, i),
                scale_at(promotion, promotion->next, i));
    slots_close(tile->b, slots);
  }
  if (tile->plan->scales.count) load_scales(promotion, poly_add_int(number, 1));
}

Memory *promotion_open(const Promotion *promotion, const Value *first) {
  const Memory *totals = promotion->totals;
  slots_open(promotion->tile->b, promotion->bands);
  return build_registers(promotion->tile->b, "latest", TYPE_F32,
                         (PolyList){totals->dims + 1, totals->rank - 1, 0}, first);
}

void promotion_close(const Promotion *promotion, const Tile *step, Memory *latest) {
  Builder *b = step->b;
  Scope *scope = patch_of_share(step, promotion->slots, NULL).scope;
  tile_bind_clamped(step, scope, step->plan->step_axis, spot_at(build_int(b, 0)));
  for (int i = 0; i < step->plan->scales.count; i++)
    scope_bind_value(scope, step->plan->scales.items[i].term,
                     scale_at(promotion, promotion->scales, i));
  slots_open(b, promotion->within);
  const Value *total = registers_at(b, promotion->totals, promotion->number);
  const Value *scale = lower_term(scope, step->plan->step_scale);
  build_store(b, total, value_fused(b, registers_at(b, latest, promotion->number), scale, total));
  slots_close(b, promotion->within);
  slots_close(b, promotion->bands);
}

// ---- Recomputing ----

static const Value *call_on(Builder *b, const char *helper, Memory *registers) {
  return value_call(b, TYPE_BOOL, helper, NO_POLYS, VALUES(value_element(b, registers, NO_POLYS)));
}

// Nothing is staged, so it asks memory for several points at once.
static void add_terms(const Tile *step, Memory *sums) {
  enum { POINTS_AT_ONCE = 4 };
  Builder *b = step->b;
  int axis = step->plan->step_axis;
  const Poly *left = poly_sub(step->tiling->items[axis].extent, step->origins[axis]);
  const Poly *point = build_for(b, "point", build_int(b, 0), poly_min(left, tile_block(step, axis)),
                                build_int(b, 1), POINTS_AT_ONCE);
  PolyList slots = result_slots(step);
  Patch patch = patch_of_share(step, slots, NULL);
  const Value *sum = registers_at(b, sums, share_of(step, slots, NULL).number);
  tile_bind_exact(step, patch.scope, axis, spot_at(point));
  patch_load(&patch, TERMS(step->plan->body));
  const Value *term = lower_term(patch_open(&patch), step->plan->body);
  partial_combine(b, MONOID_SUM, (Partial){sum, NULL}, (Partial){term, NULL}, true);
  patch_close(&patch);
  build_end(b);
}

// The sums that are not wanted start as NaN. No term changes a NaN, so once all are, the loop ends.
static void recompute_chunk(const Tile *tile, const Steps *steps, const Value *totals, int points) {
  Builder *b = tile->b;
  Memory *sums = build_registers(b, "sums", TYPE_F32, POLYS(build_int(b, points)), NULL);
  ValueList both = VALUES(totals, value_element(b, sums, NO_POLYS));
  build_call(b, "hd_begin_again", NO_POLYS, both);
  const Poly *number =
      build_for(b, "step", steps->first, steps->end, build_int(b, 1), UNROLL_NEVER);
  build_while(b, value_unary(b, OP_NOT, call_on(b, "hd_are_nan", sums)));
  Tile step = tile_at_step(tile, steps, number, "");
  add_terms(&step, sums);
  build_end(b);
  build_end(b);
  build_call(b, "hd_end_again", NO_POLYS, both);
}

// The layout of the first slots alone, up to `most` of them.
static Layout first_slots(const Layout *layout, int most) {
  Layout first = *layout;
  while (layout_slots(&first) > most) first.slot.count--;
  return first;
}

static void copy_all(Builder *b, Memory *to, Memory *from, int count) {
  const Poly *number = build_slot(b, "n", build_int(b, count));
  build_for_slot(b, number);
  build_store(b, registers_at(b, to, number), registers_at(b, from, number));
  build_end(b);
}

// The totals wait in local memory, and a loop takes a chunk at a time. So it needs few registers,
// and the main loop loses none to it.
void promotion_recompute(const Tile *tile, const Steps *steps, Memory *totals) {
  enum { MOST_IN_CHUNK = 32 };
  Builder *b = tile->b;
  if (!contract_recomputes(tile->plan)) return;
  Layout layout = first_slots(tile->layout, MOST_IN_CHUNK);
  int all = layout_slots(tile->layout), points = layout_slots(&layout);
  build_blank_line(b);
  build_comment(b, "Rarely, a total is not finite. Scaling may be to blame, so sum it as written.");
  build_rarely(b, value_unary(b, OP_NOT, call_on(b, "hd_are_finite", totals)));
  Memory *kept = build_registers(b, "kept", TYPE_F32,
                                 POLYS(build_int(b, all / points), build_int(b, points)), NULL);
  copy_all(b, kept, totals, all);
  const Poly *number =
      build_for(b, "chunk", build_int(b, 0), kept->dims[0], build_int(b, 1), UNROLL_NEVER);
  Tile chunk = *tile;
  chunk.layout = &layout;
  chunk.thread_offsets = tile_zero_offsets(tile);
  for (int axis = 0; axis < tile->tiling->count; axis++)
    chunk.thread_offsets[axis] = build_index(
        b, tile_name(tile, "chunk_%s", axis),
        poly_add(tile->thread_offsets[axis],
                 layout_offset(&tile->layout->slot, axis, poly_mul_int(number, points))));
  recompute_chunk(&chunk, steps, value_element(b, kept, POLYS(number)), points);
  build_end(b);
  copy_all(b, totals, kept, all);
  build_end(b);
}
