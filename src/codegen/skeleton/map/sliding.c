// A long sliding window (plan/skeleton/map/sliding.c). Each step is a patch of its own, with the
// window's indices as further slots, and adds to a total for each of the thread's points.
#include "codegen/skeleton/map/parts.h"
#include "codegen/tile/collective.h"

static void add_step(Patch step, const Patch *points, const Term *body, Accumulator total) {
  Builder *b = scope_builder(step.scope);
  step.scope = scope_child(step.scope);
  patch_load(&step, TERMS(body));
  if (patch_can_overrun(&step, body)) {
    step.limits.items += points->limits.count;
    step.limits.count -= points->limits.count;
    step.starts.count = 0;
    step.ascends = true;
  }
  // The window's slots go outermost, so that a ragged step is tested once for all points.
  PolyList slots = {0};
  for (int i = 0; i < step.slots.count; i++)
    LIST_PUSH(builder_arena(b), &slots,
              step.slots.items[(i + points->slots.count) % step.slots.count]);
  step.slots = slots;
  accumulator_add(b, total, (Partial){lower_term(patch_open(&step), body), NULL});
  patch_close(&step);
}

// Opens the loop over one of the window's indices. Returns whether the step is a whole one.
static const Value *open_steps(Patch *step, Range range, int length) {
  Builder *b = scope_builder(step->scope);
  const Poly *end = scope_poly(step->scope, range_extent(range));
  const Poly *size =
      length > 1 ? tiling_constant(b, "STEP", range.symbol, length) : build_int(b, 1);
  const Poly *first = build_for(b, range.symbol->name, build_int(b, 0), end, size, UNROLL_NEVER);
  const char *name = text_format(builder_arena(b), "d%s", range.symbol->name);
  patch_bind(step, range.symbol, poly_add(first, patch_add_slot(step, name, size)), end);
  return value_less(b, poly_add_int(first, length - 1), end);
}

void map_slide(Patch *points, const MapPlan *map) {
  Builder *b = scope_builder(points->scope);
  const Term *reduction = map->sliding, *body = reduction->operands.items[0];
  Accumulator total = accumulator_in_order(b, reduction->name ? reduction->name : "total",
                                           reduction->monoid, reduction->type, points->slots);
  LongSum sum = long_sum_begin(b, total.partial.value, points->slots, map->is_compensated);
  total.partial.value = sum.pending;
  Patch step = *points;
  step.scope = scope_child(points->scope);
  LIST_DETACH(&step.slots);
  LIST_DETACH(&step.limits);
  const Value *is_whole = NULL;
  for (int i = 0; i < reduction->bound.count; i++)
    is_whole = open_steps(&step, term_range(reduction, i), map->steps[i]);
  for (int copy = 0; build_both(b, is_whole, copy); copy++) add_step(step, points, body, total);
  long_sum_carry(b, sum, points->slots);
  for (int i = 0; i < reduction->bound.count; i++) build_end(b);
  build_blank_line(b);
  scope_bind_value(points->scope, reduction, sum.total);
}
