// Walks a thread's results and runs the rest of the statement on them. It takes a patch at a time:
// loading for all of them at once would spill, and one at a time would wait for every load.
#include "codegen/skeleton/contract/tile.h"

#include "base/integer.h"
#include "codegen/tile/collective.h"

static bool is_free_digit(const Tile *tile, int digit) {
  return !tile->tiling->items[tile->layout->slot.items[digit].axis].is_reduced;
}

// A digit of stride 1 is the run along its axis.
Spot results_spot(const Tile *tile, const Results *results, int axis) {
  Spot spot = spot_at(tile->thread_offsets[axis]);
  for (int i = 0; i < tile->layout->slot.count; i++) {
    Digit digit = tile->layout->slot.items[i];
    if (digit.axis != axis) continue;
    if (digit.stride == 1 && int_is_power_of_two(digit.extent) &&
        poly_alignment(spot.offset, digit.extent) == digit.extent)
      spot = (Spot){spot.offset, results->slots[i], digit.extent};
    else
      spot.offset = poly_add(spot.offset, poly_mul_int(results->slots[i], digit.stride));
  }
  return spot;
}

// The digits before the returned one make up a patch.
static int patch_digits(const Tile *tile, int most_points) {
  const DigitList *digits = &tile->layout->slot;
  int count = 0;
  for (int points = 1; count < digits->count; count++) {
    if (is_free_digit(tile, count)) points *= digits->items[count].extent;
    if (points > most_points) break;
  }
  return count;
}

static bool is_tiled(const Tile *tile, int axis) {
  return !tile->tiling->items[axis].is_reduced && tile->tiling->items[axis].block > 1;
}

void results_bind_exact(const Tile *tile, const Results *results, Patch *patch, int axis) {
  if (!is_tiled(tile, axis)) return;
  Limit limit = tile_bind_exact(tile, patch->scope, axis, results_spot(tile, results, axis));
  if (tile_overhangs(tile, axis)) LIST_PUSH(builder_arena(tile->b), &patch->limits, limit);
}

void results_bind(const Tile *tile, Results *results, bool is_clamped) {
  for (int axis = 0; axis < tile->tiling->count; axis++)
    if (!is_clamped)
      results_bind_exact(tile, results, &results->patch, axis);
    else if (is_tiled(tile, axis))
      tile_bind_clamped(tile, results->patch.scope, axis, results_spot(tile, results, axis));
}

static const char *slot_name(const Tile *tile, Digit digit) {
  return tile_name(tile, digit.stride == 1 ? "%s_lane" : "%s_run", digit.axis);
}

const Poly *results_slot(const Tile *tile, int number) {
  Digit digit = tile->layout->slot.items[number];
  return build_slot(tile->b, slot_name(tile, digit), build_int(tile->b, digit.extent));
}

Results results_open(const Tile *tile, int most_points, bool is_clamped) {
  Builder *b = tile->b;
  const DigitList *digits = &tile->layout->slot;
  Results results = {.patch = patch_create(tile->scope, tile->plan->vector),
                     .slots = NEW_ARRAY(builder_arena(b), const Poly *, digits->count)};
  if (tile->plan->fold) {
    fold_open(tile, &results);
    return results;
  }
  int inner = patch_digits(tile, most_points);
  for (int i = digits->count - 1; i >= 0; i--) {
    Digit digit = digits->items[i];
    if (!is_free_digit(tile, i)) {
      results.slots[i] = build_int(b, 0);
    } else if (i < inner) {
      results.slots[i] =
          patch_add_slot(&results.patch, slot_name(tile, digit), build_int(b, digit.extent));
    } else {
      results.slots[i] = results_slot(tile, i);
      LIST_PUSH(builder_arena(b), &results.outer, results.slots[i]);
    }
  }
  if (!tile->plan->row_folds.count) slots_open(b, results.outer);
  results_bind(tile, &results, is_clamped);
  return results;
}

const Poly *results_number(const Tile *tile, const Results *results, int axis) {
  const Poly *number = build_int(tile->b, 0);
  for (int i = tile->layout->slot.count - 1; i >= 0; i--) {
    Digit digit = tile->layout->slot.items[i];
    if (axis >= 0 ? digit.axis == axis : is_free_digit(tile, i))
      number = poly_add(poly_mul_int(number, digit.extent), results->slots[i]);
  }
  return number;
}

void results_close(const Tile *tile, const Results *results) {
  slots_close(tile->b, results->outer);
}

void results_take(const Tile *tile, Results *results, const Value *value) {
  value = value_cast(tile->b, value, tile->plan->reduction->type);
  scope_bind_value(results->patch.scope, tile->plan->reduction, value);
  if (!tile->plan->row_folds.count) return;
  fold_whole_rows(tile, results, value);
  slots_open(tile->b, results->outer);
}

static bool reads_only_results(const Tile *tile, TermList effects) {
  const Term *reduction = tile->plan->reduction;
  const Term *zero = term_int(reduction->terms, reduction->type, 0);
  for (int i = 0; i < effects.count; i++)
    if (term_replace(effects.items[i], reduction, zero)->has_read) return false;
  return true;
}

// The CUDA compiler would repeat such a division under the guard of every point.
static bool divides_at_each_point(const Tile *tile) {
  for (int i = 0; i < tile->layout->slot.count; i++) {
    Digit digit = tile->layout->slot.items[i];
    if (is_free_digit(tile, i) && digit.stride == 1 &&
        tile_divides_in_run(tile, digit.axis, digit.extent))
      return true;
  }
  return false;
}

void results_store(const Tile *tile, Results *results, const Value *value) {
  results_take(tile, results, value);
  if (results->folding) {
    fold_close(tile, results);
    return;
  }
  TermList effects = {0};
  for (int i = 0; i <= tile->plan->further_effects.count; i++)
    LIST_PUSH(builder_arena(tile->b), &effects, contract_effect(tile->plan, i));
  // A guard for each pair of a tensor core's results costs more than storing the pair. Reads would
  // need values for the points that do not exist, and registers to hold them.
  results->patch.overruns = tile->plan->unit != UNIT_SIMT && reads_only_results(tile, effects);
  if (tile->plan->unit == UNIT_SIMT && divides_at_each_point(tile))
    patch_run_parted(&results->patch, effects);
  else
    patch_run(&results->patch, effects);
  results_close(tile, results);
}
