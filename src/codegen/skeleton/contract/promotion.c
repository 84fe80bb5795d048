#include "codegen/skeleton/contract/promotion.h"

#include "codegen/tile/collective.h"

// The patch of all the thread's results, and the number of each. Those past an edge are clamped.
static Patch results_patch(const Tile *tile, const Poly **number) {
  Builder *b = tile->b;
  Patch patch = patch_create(tile->scope, 1);
  const Poly **offsets = tile_zero_offsets(tile);
  *number = build_int(b, 0);
  for (int i = tile->layout->slot.count - 1; i >= 0; i--) {
    Digit digit = tile->layout->slot.items[i];
    const Poly *slot =
        patch_add_slot(&patch, tile_name(tile, "%s_slot", digit.axis), build_int(b, digit.extent));
    offsets[digit.axis] = poly_add(offsets[digit.axis], poly_mul_int(slot, digit.stride));
    *number = poly_add(poly_mul_int(*number, digit.extent), slot);
  }
  for (int axis = 0; axis < tile->tiling->count; axis++)
    if (!tile->tiling->items[axis].is_reduced && tile->tiling->items[axis].block > 1)
      tile_bind_clamped(tile, patch.scope, axis,
                        spot_at(poly_add(tile->thread_offsets[axis], offsets[axis])));
  return patch;
}

// ---- Promoting ----

Promotion promotion_create(const Tile *step, Memory *totals) {
  Promotion promotion = {.step = step, .totals = totals};
  promotion.patch = results_patch(step, &promotion.number);
  tile_bind_clamped(step, promotion.patch.scope, step->plan->step_axis,
                    spot_at(build_int(step->b, 0)));
  patch_load(&promotion.patch, TERMS(step->plan->step_scale));
  promotion.band = registers_at(step->b, totals, promotion.number)->element.indices.items[0];
  for (int i = 0; i < promotion.patch.slots.count; i++) {
    const Poly *slot = promotion.patch.slots.items[i];
    bool is_band = poly_as_symbol(slot) && poly_uses(promotion.band, poly_as_symbol(slot));
    LIST_PUSH(builder_arena(step->b), is_band ? &promotion.bands : &promotion.within, slot);
  }
  return promotion;
}

Memory *promotion_open(const Promotion *promotion, const Value *first) {
  const Memory *totals = promotion->totals;
  slots_open(promotion->step->b, promotion->bands);
  return build_registers(promotion->step->b, "latest", TYPE_F32,
                         (PolyList){totals->dims + 1, totals->rank - 1, 0}, first);
}

void promotion_close(const Promotion *promotion, Memory *latest) {
  Builder *b = promotion->step->b;
  slots_open(b, promotion->within);
  const Value *total = registers_at(b, promotion->totals, promotion->number);
  const Value *scale =
      lower_term(scope_child(promotion->patch.scope), promotion->step->plan->step_scale);
  build_store(b, total, value_fused(b, registers_at(b, latest, promotion->number), scale, total));
  slots_close(b, promotion->within);
  slots_close(b, promotion->bands);
}

// ---- Recomputing ----

static const Value *call_on(Builder *b, const char *helper, Memory *registers) {
  return value_call(b, TYPE_BOOL, helper, NO_POLYS, VALUES(value_element(b, registers, NO_POLYS)));
}

// Nothing is staged, so it waits for memory. Where registers allow, it asks for several points.
static void add_terms(const Tile *step, Memory *sums) {
  enum { FEW_RESULTS = 64, POINTS_AT_ONCE = 4 };
  Builder *b = step->b;
  int axis = step->plan->step_axis;
  const Poly *left = poly_sub(step->tiling->items[axis].extent, step->origins[axis]);
  const Poly *point = build_for(
      b, "point", build_int(b, 0), poly_min(left, tile_block(step, axis)), build_int(b, 1),
      layout_slots(step->layout) <= FEW_RESULTS ? POINTS_AT_ONCE : UNROLL_NEVER);
  const Poly *number;
  Patch patch = results_patch(step, &number);
  tile_bind_exact(step, patch.scope, axis, spot_at(point));
  patch_load(&patch, TERMS(step->plan->body));
  const Value *term = lower_term(patch_open(&patch), step->plan->body);
  partial_combine(b, MONOID_SUM, (Partial){registers_at(b, sums, number), NULL},
                  (Partial){term, NULL}, true);
  patch_close(&patch);
  build_end(b);
}

// The sums that are not wanted start as NaN. No term changes a NaN, so once all are, the loop ends.
void promotion_recompute(const Tile *tile, const Steps *steps, Memory *totals) {
  Builder *b = tile->b;
  if (!contract_recomputes(tile->plan)) return;
  build_blank_line(b);
  build_comment(b, "Rarely, a total is not finite. Scaling may be to blame, so sum it as written.");
  build_rarely(b, value_unary(b, OP_NOT, call_on(b, "hd_are_finite", totals)));
  Memory *kept =
      build_registers(b, "kept", TYPE_F32, (PolyList){totals->dims, totals->rank, 0}, NULL);
  ValueList both = VALUES(value_element(b, totals, NO_POLYS), value_element(b, kept, NO_POLYS));
  build_call(b, "hd_begin_again", NO_POLYS, both);
  const Poly *number =
      build_for(b, "step", steps->first, steps->end, build_int(b, 1), UNROLL_NEVER);
  build_while(b, value_unary(b, OP_NOT, call_on(b, "hd_are_nan", totals)));
  Tile step = tile_at_step(tile, steps, number, "");
  add_terms(&step, totals);
  build_end(b);
  build_end(b);
  build_call(b, "hd_end_again", NO_POLYS, both);
  build_end(b);
}
