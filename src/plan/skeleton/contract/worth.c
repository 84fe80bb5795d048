// Whether `contract` is a contraction's default: the estimate for its tiles, against that for
// threads that load their own operands. Both are for one term, so the answer is the same for any
// batch.
#include <math.h>

#include "base/integer.h"
#include "plan/analysis/rows.h"
#include "plan/choose/estimate.h"
#include "plan/schedule/pins.h"
#include "plan/skeleton/contract/contraction.h"

typedef struct {
  double rows, columns;
  double terms; // infinite, unless they can be unrolled
} Sides;

// A side that is shorter than a fragment takes a tile whose side is a power of two.
static double padded_side(double side) {
  return side < FRAGMENT ? (double)int_ceil_power_of_two((int64_t)side) : side;
}

// A tile stages each line of its operands once.
static double estimate_tiles(const Contraction *c, Sides sides) {
  const MeasuredSimt *simt = &MEASURED.simt;
  double results =
      fmax(MEASURED.defaults.least_tile, padded_side(sides.rows) * padded_side(sides.columns));
  double padding = results / (sides.rows * sides.columns);
  double staging = simt->staged * (1 / sides.rows + 1 / sides.columns);
  return estimate_instructions(c->plan,
                               padding * (1 + simt->result_cycles / sides.terms) + staging);
}

// The side of the square of results that share a thread's loads. A map's thread holds all the terms
// of their operands. One of `reduce` holds a total for each result of a matrix, if they fit.
static double patch_side(const Contraction *c, Sides sides) {
  if (!isinf(sides.terms)) return fmax(MEASURED.defaults.held_operands / (2 * sides.terms), 1);
  const Poly *results = poly_mul(axes_points(c->plan->algebra, &c->axes[ROLE_ROW]),
                                 axes_points(c->plan->algebra, &c->axes[ROLE_COLUMN]));
  int64_t count;
  return poly_is_int(results, &count) && count <= MOST_REUSED_ROWS ? INFINITY : 1;
}

static double estimate_without_tiles(const Contraction *c, Sides sides) {
  double side = patch_side(c, sides);
  double loads = 1 / fmin(side, sides.rows) + 1 / fmin(side, sides.columns);
  return estimate_instructions(c->plan, 1 + LOAD_COST * loads);
}

// A sum over all pairs has no rows. Each column keeps its own operands, and a warp of them shares
// the others. Columns that fill no tile split the sum, and a further launch combines its parts.
static bool pairs_gain_from_tiles(const Contraction *c, double columns) {
  if (columns >= MEASURED.defaults.least_tile) return true;
  double body = (double)term_cost(c->body);
  double loads = LOAD_COST * term_find(c->body, TERM_READ).count;
  double tiled = fmax(WARP_SIZE / columns, 1) * fmax(body - loads, 1);
  double pairs = columns * (double)contraction_points(c, ROLE_REDUCED) *
                 (double)contraction_points(c, ROLE_BATCH);
  return estimate_instructions(c->plan, pairs * tiled) + MEASURED.stream_launch_seconds <
         estimate_instructions(c->plan, pairs * body);
}

static bool pins_steps(const Contraction *c) {
  bool is_tiled = knobs_has(c->pinned, KNOB_SKELETON) || knobs_has(c->pinned, KNOB_UNIT) ||
                  knobs_has(c->pinned, KNOB_STAGES) || knobs_has(c->pinned, KNOB_SPLIT);
  for (int i = 0; i < c->axes[ROLE_REDUCED].count; i++) {
    const char *name = c->axes[ROLE_REDUCED].items[i].symbol->name;
    is_tiled |=
        knobs_get(c->pinned, KNOB_BLOCK, name, 0) || knobs_get(c->pinned, KNOB_THREAD, name, 0);
  }
  return is_tiled;
}

// The tiles of a short product may be meant for `map`, and those of pairs for `reduce`.
static bool is_asked_for(const Contraction *c) {
  if (!c->axes[ROLE_ROW].count)
    return knobs_has(c->pinned, KNOB_SKELETON) || knobs_has(c->pinned, KNOB_STAGES);
  return knobs_shape_launch(c->pinned) && (term_is_large_reduction(c->reduction) || pins_steps(c));
}

const char *contraction_check_pins(const Contraction *c) {
  return c->axes[ROLE_ROW].count || is_asked_for(c) || !knobs_shape_launch(c->pinned)
             ? NULL
             : "a sum over all pairs is tiled only with skeleton(contract)";
}

const char *contraction_check_worth(const Contraction *c) {
  static const char SLOWER[] = "threads that load their own operands are estimated to be faster";
  if (is_asked_for(c)) return NULL;
  bool is_long = term_is_large_reduction(c->reduction);
  Sides sides = {(double)contraction_points(c, ROLE_ROW),
                 (double)contraction_points(c, ROLE_COLUMN),
                 is_long ? INFINITY : (double)term_constant_points(c->reduction)};
  if (!c->axes[ROLE_ROW].count) {
    if (!is_long) return "its reduction is short enough to unroll";
    return pairs_gain_from_tiles(c, sides.columns) ? contraction_check_pins(c) : SLOWER;
  }
  if (sides.rows == 1 && is_long && contraction_unpacks_weights(c)) return NULL;
  if (sides.rows == 1 || sides.columns == 1) return "with one row or column, no operand is reused";
  return estimate_tiles(c, sides) < estimate_without_tiles(c, sides) ? NULL : SLOWER;
}
