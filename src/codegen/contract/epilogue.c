// Walks a thread's results and runs the rest of the statement on them. It takes a patch at a time:
// loading for all of them at once would spill, and one at a time would wait for every load.
#include "codegen/contract/tile.h"

#include "base/integer.h"

static bool is_free_digit(const Tile *tile, int digit) {
  return !tile->tiling->items[tile->layout->slot.items[digit].axis].is_reduced;
}

// A digit of stride 1 is the run along its axis.
static Spot spot_of(const Tile *tile, const Results *results, int axis) {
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

static void bind_results(const Tile *tile, Results *results, bool is_clamped) {
  Patch *patch = &results->patch;
  for (int axis = 0; axis < tile->tiling->count; axis++) {
    const TiledAxis *tiled = &tile->tiling->items[axis];
    if (tiled->is_reduced || tiled->block == 1) continue;
    if (is_clamped) {
      tile_bind_clamped(tile, patch->scope, axis, spot_of(tile, results, axis));
      continue;
    }
    Limit limit = tile_bind_exact(tile, patch->scope, axis, spot_of(tile, results, axis));
    if (tile_overhangs(tile, axis)) LIST_PUSH(builder_arena(tile->b), &patch->limits, limit);
  }
}

Results results_open(const Tile *tile, int most_points, bool is_clamped) {
  Builder *b = tile->b;
  const DigitList *digits = &tile->layout->slot;
  Results results = {.patch = patch_create(tile->scope, tile->plan->vector),
                     .slots = NEW_ARRAY(builder_arena(b), const Poly *, digits->count)};
  int inner = patch_digits(tile, most_points);
  for (int i = digits->count - 1; i >= 0; i--) {
    Digit digit = digits->items[i];
    const char *name = tile_name(tile, digit.stride == 1 ? "%s_lane" : "%s_run", digit.axis);
    if (!is_free_digit(tile, i)) {
      results.slots[i] = build_int(b, 0);
    } else if (i < inner) {
      results.slots[i] = patch_add_slot(&results.patch, name, build_int(b, digit.extent));
    } else {
      results.slots[i] = build_slot(b, name, build_int(b, digit.extent));
      build_for_slot(b, results.slots[i]);
      results.outer_loops++;
    }
  }
  bind_results(tile, &results, is_clamped);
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
  for (int i = 0; i < results->outer_loops; i++) build_end(tile->b);
}

void results_store(const Tile *tile, Results *results, const Value *value) {
  const Term *reduction = tile->plan->reduction;
  scope_bind_value(results->patch.scope, reduction, value_cast(tile->b, value, reduction->type));
  patch_run(&results->patch, TERMS(tile->plan->effect));
  results_close(tile, results);
}
