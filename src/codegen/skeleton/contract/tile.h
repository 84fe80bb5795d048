// A Tile is where a block stands in a contraction: which results it owns and, within the main loop,
// which step of the reduction it is at. It turns offsets in the tile into the task's indices.
#ifndef CODEGEN_CONTRACT_TILE_H
#define CODEGEN_CONTRACT_TILE_H

#include "codegen/tile/patch.h"
#include "codegen/tile/product/product.h"
#include "plan/skeleton/contract/contract.h"

typedef struct {
  const ContractPlan *plan;
  const Tiling *tiling;
  const Layout *layout;
  Builder *b;
  Scope *scope; // knows every index that the tile covers just one point of
  const Poly *thread;
  const Poly **origins;        // by axis; null for a reduced one outside a step
  const Poly **thread_offsets; // by axis: where the thread's first result lies in the tile
  const Poly *step;            // its number, within a step that is not an edge
  const Poly *part;            // of a split reduction; else 0
  bool is_ragged;              // the step may run past the end of its axis
  struct Folding *folding;     // the states that are carried from tile to tile, or null
} Tile;

// Starts the kernel. The tile has no place yet.
Tile tile_begin(const Lowering *lowering, KernelShape shape);
// Starts a kernel that has a block for each tile and part, and places the tile.
Tile tile_begin_placed(const Lowering *lowering, const char *comment);
void tile_end_placed(const Lowering *lowering, const Tile *tile);
void tile_place(Tile *tile, const Poly *const *origins, const Poly *part);
// The origins with one changed, and moving the tile there.
const Poly **tile_origins_with(const Tile *tile, int axis, const Poly *origin);
void tile_move(Tile *tile, int axis, const Poly *origin);
void tile_name_thread_offsets(Tile *tile);
// Finds the thread and its offsets anew, so that nothing that follows keeps a register until here.
void tile_rematerialise_thread(Tile *tile);

const Poly *tile_block(const Tile *tile, int axis); // the named constant
const Poly *tile_points(const Tile *tile, const AxisNumbers *axes);
AxisNumbers tile_role_axes(const Tile *tile, Role role); // those with a block of several points
int tile_role_points(const Tile *tile, Role role);
const char *tile_name(const Tile *tile, const char *format, int axis); // %s is the axis's name
bool tile_overhangs(const Tile *tile, int axis);
// The sizes of the free axes or of the step, as "128 x 128 (i x j)", slowest first.
const char *tiling_describe(Arena *arena, const Tiling *tiling, bool of_thread);

// ---- Steps ----

// The steps that this block takes. With `is_padded` the last along the axis may be ragged;
// otherwise it is left out, and so is any that is not within the range of every result.
typedef struct {
  const Poly *first, *end;
  const Poly *per_line; // along the step's axis
  bool is_padded;
} Steps;

Steps tile_steps(const Tile *tile, bool is_padded);
// `prefix` begins the names that it makes.
Tile tile_at_step(const Tile *tile, const Steps *steps, const Poly *step, const char *prefix);
// Opens a loop and a branch that reach each step that was left out.
Tile tile_open_edges(const Tile *tile, const Steps *steps);

// ---- Which tiles and steps are visited (visits.c) ----

// Binds the subscripts from arrays that are the same for the whole tile.
void tile_look_up(Tile *tile);
// Binds those of an operand, and returns its guard.
const Value *operand_look_up(Scope *scope, const Operand *operand);
// The same for a box, which the accelerator fills with zeros where the guard fails.
void operand_look_up_box(Scope *scope, const Operand *operand);
// Whether a condition on the statement leaves any of the tile's results to store.
const Value *tile_is_needed(const Tile *tile);
// For a range that varies within a tile: the steps within some result's range, and within all.
Steps tile_covering_steps(const Tile *tile, Steps steps);
void tile_keep_common_steps(const Tile *tile, Steps *steps);
// Leaves out those that the plan's visits do.
void tile_keep_visited_steps(const Tile *tile, Steps *steps);

static inline const Poly *at_least_zero(const Poly *value) {
  return poly_max(value, poly_int(value->algebra, 0));
}

// ---- Coordinates ----

// A place along an axis of the tile: `lane` counts through a run that starts at `offset`.
typedef struct {
  const Poly *offset, *lane;
  int run;
} Spot;

Spot spot_at(const Poly *offset);
// Binds the axis's indices. A spot past the end stands for the last real point, so that it can be
// read with no guard.
void tile_bind_clamped(const Tile *tile, Scope *scope, int axis, Spot spot);
// The same for one point that no slot moves, whose indices are computed here and named.
void tile_bind_named(const Tile *tile, Scope *scope, int axis, const Poly *offset);
// Whether each point of a run takes a division to find its indices.
bool tile_divides_in_run(const Tile *tile, int axis, int run);
// Binds them to the spot itself, and returns the limit that it must be under.
Limit tile_bind_exact(const Tile *tile, Scope *scope, int axis, Spot spot);

// Numbers the points of some axes, the first fastest, and back again. `offsets` is by axis.
const Poly *tile_flatten(const Tile *tile, const AxisNumbers *axes, const Poly *const *offsets);
void tile_unflatten(const Tile *tile, const AxisNumbers *axes, const Poly *number,
                    const Poly **offsets);
const Poly **tile_zero_offsets(const Tile *tile);

// ---- Results (epilogue.c) ----

// A walk over the thread's results, a patch of them at a time.
typedef struct {
  Patch patch;
  const Poly **slots;      // one for each slot digit of the layout; 0 along a reduced axis
  PolyList outer;          // the slots that no patch has
  struct Folding *folding; // if the plan has a fold
} Results;

// Opens the loops over the patches. Points past an edge are skipped, or else clamped.
Results results_open(const Tile *tile, int most_points, bool is_clamped);
// The number of the slot among those that move along `axis`, or among all if it is negative.
const Poly *results_number(const Tile *tile, const Results *results, int axis);
void results_close(const Tile *tile, const Results *results);
// Says what the slots' result is, which results_store() does by itself.
void results_take(const Tile *tile, Results *results, const Value *value);
// Runs the epilogue or the fold on `value`, which may use the slots, and closes the loops.
void results_store(const Tile *tile, Results *results, const Value *value);

// The slot of one of the layout's digits, and where along an axis the slots stand.
const Poly *results_slot(const Tile *tile, int number);
Spot results_spot(const Tile *tile, const Results *results, int axis);
// Binds every index in the results' own patch, or those of one axis in another.
void results_bind(const Tile *tile, Results *results, bool is_clamped);
void results_bind_exact(const Tile *tile, const Results *results, Patch *patch, int axis);

// ---- Folds (fold.c) ----

// The group's tiling, but with one tile for each span of a fold that has them.
Tiling tiling_of_blocks(Arena *arena, const Group *group);
// If the fold has spans, opens the loop over the one that the tile was placed at. It is closed by
// results_store(), or else by span_close().
void span_open(Tile *tile);
void span_close(const Tile *tile);
// What results_open() and results_store() do for a plan with a fold.
void fold_open(const Tile *tile, Results *results);
void fold_close(const Tile *tile, const Results *results);
// Computes the plan's folds of whole rows, and binds their handles. No slot's loop may be open.
void fold_whole_rows(const Tile *tile, const Results *results, const Value *value);

#endif
