// One step of a `resident` kernel: a map over a thread's points, or a fold.
#include "codegen/skeleton/resident/parts.h"

static void lower_map(Scope *scope, const StepTile *tile) {
  Builder *b = scope_builder(scope);
  AxisSet axes = tile_axes(tile, false);
  PolyList slots = tile_slots(b, tile, axes);
  operands_fetch(scope, tile);
  slots_open(b, slots);
  build_if(b, tile_has_point(scope, tile, axes));
  lower_effect(scope_child(scope), tile->step->effect);
  build_end(b);
  slots_close(b, slots);
}

// ---- Folds ----

// An argmax counts from the start of its range, since -1 stands for nothing.
static Partial lower_point(Scope *scope, const Term *reduction) {
  Builder *b = scope_builder(scope);
  const Value *value = lower_term(scope, reduction->operands.items[0]);
  if (monoid_needs_exponent(reduction->monoid, reduction->type)) return partial_of_factor(b, value);
  if (!monoid_finds_index(reduction->monoid)) return (Partial){value, NULL};
  Range range = term_range(reduction, 0);
  const Poly *position = scope_poly(scope, poly_sub(range.symbol->poly, range.start->index));
  return (Partial){value, value_index(b, position)};
}

static const Value *lower_result(Scope *scope, const Term *reduction, Partial total) {
  Builder *b = scope_builder(scope);
  const Value *result = value_cast(b, partial_result(b, reduction->monoid, total), reduction->type);
  if (!monoid_finds_index(reduction->monoid)) return result;
  const Value *start = lower_term(scope, term_range(reduction, 0).start);
  return value_select(b, value_binary(b, OP_LESS, result, value_int(b, TYPE_I64, 0)), result,
                      value_binary(b, OP_ADD, result, start));
}

static bool has_loop(const ResidentStep *step, bool is_reduced) {
  for (int a = 0; a < step->axes.count; a++)
    if (step->axes.items[a].is_reduced == is_reduced && axis_has_loop(&step->axes.items[a]))
      return true;
  return false;
}

// The loads then fly while the lanes combine. The fold must run just once in every iteration.
static bool refills_midway(const ResidentStep *step) {
  return step->reduction && term_is_constant(step->guard, true) && !has_loop(step, false);
}

static void add_points(Scope *scope, const StepTile *tile, Partial total) {
  Builder *b = scope_builder(scope);
  const Term *reduction = tile->step->reduction;
  AxisSet reduced = tile_axes(tile, true), rows = tile_axes(tile, false);
  PolyList row_slots = tile_slots(b, tile, rows), slots = tile_slots(b, tile, reduced);
  operands_fetch(scope, tile);
  slots_open(b, slots);
  slots_open(b, row_slots);
  AxisSet guarded = (tile->step->adds_zeros ? 0 : reduced) | (tile->step->is_pure ? 0 : rows);
  build_if(b, tile_has_point(scope, tile, guarded));
  partial_combine(b, reduction->monoid, total, lower_point(scope, reduction), true);
  build_end(b);
  slots_close(b, row_slots);
  slots_close(b, slots);
}

static void accumulate(Scope *rows, const StepTile *tile, Partial total, PolyList slots) {
  Builder *b = scope_builder(rows);
  bool is_long = tile->step->reduction->method == METHOD_COMPENSATED && has_loop(tile->step, true);
  LongSum sum = long_sum_begin(b, total.value, slots, is_long);
  Scope *scope = scope_child(rows);
  const Value *is_whole = tile_open_axes(scope, tile, tile_axes(tile, true));
  for (int n = 0; build_both(b, is_whole, n); n++)
    add_points(scope_child(scope), tile, (Partial){sum.pending, total.where});
  long_sum_carry(b, sum, slots);
  tile_close_axes(b, tile_axes(tile, true));
}

static void lower_fold(Scope *scope, const StepTile *tile) {
  Builder *b = scope_builder(scope);
  const ResidentStep *step = tile->step;
  const Term *reduction = step->reduction;
  AxisSet rows = tile_axes(tile, false);
  PolyList slots = tile_slots(b, tile, rows);
  Accumulator total =
      accumulator_declare(b, "total", reduction->monoid, reduction->operands.items[0]->type, slots);
  if (monoid_finds_index(reduction->monoid)) accumulator_add_position(b, &total, TYPE_I32, slots);
  accumulate(scope, tile, total.partial, slots);
  if (refills_midway(step)) operands_refill(scope, tile);

  Layout layout = step_fold_layout(builder_arena(b), step);
  const Poly *thread = build_thread_index(b, 0);
  Team team = team_create(b, &layout, 0, thread, slots);
  team_combine_lanes(&team, LIST_OF(AccumulatorList, Accumulator, total));
  if (step->part) scope_bind_index(scope, step->part, team.part);
  build_if(b, value_and(b, value_less(b, team.lane, build_int(b, 1)),
                        value_less(b, thread, build_int(b, step_threads(step)))));
  slots_open(b, slots);
  build_if(b, tile_has_point(scope, tile, rows));
  const Term *part = step->effect->store.place;
  build_store(b, scope_element(scope, part->read.tensor, part->read.subscripts),
              lower_result(scope, reduction, total.partial));
  build_end(b);
  slots_close(b, slots);
  build_end(b);
}

void step_lower(Scope *scope, const StepTile *tile) {
  Builder *b = scope_builder(scope);
  AxisSet axes = tile_axes(tile, false);
  build_if(b, lower_term(scope, tile->step->guard));
  tile_open(b, tile);
  const Value *is_whole = tile_open_axes(scope, tile, axes);
  if (tile->step->reduction) lower_fold(scope, tile);
  for (int n = 0; !tile->step->reduction && build_both(b, is_whole, n); n++)
    lower_map(scope_child(scope), tile);
  tile_close_axes(b, axes);
  build_end(b);
  build_end(b);
  if (!refills_midway(tile->step)) operands_refill(scope, tile);
}
