// The plan of a contraction: a reduction whose operands are reused across two groups of free
// indices, the rows and the columns. A block owns a tile of results and walks the reduced indices
// in steps. At each step it stages a tile of every operand, and an engine combines them.
#ifndef PLAN_CONTRACT_H
#define PLAN_CONTRACT_H

#include "plan/analysis/pieces.h"
#include "plan/analysis/tma.h"
#include "plan/choose/cost.h"

// The columns are whichever of the two groups the result is more nearly contiguous along.
typedef enum { ROLE_COLUMN, ROLE_ROW, ROLE_BATCH, ROLE_REDUCED } Role;
enum { ROLE_COUNT = ROLE_REDUCED + 1 };

// What one axis of the group's tiling stands for.
typedef struct {
  Role role;
  AxisList parts; // the task's indices that it counts through, the last fastest
  int window;     // its points that are pooled together, or 0
} Dimension;

typedef enum {
  STAGING_NONE,      // each thread reads what it needs from global memory
  STAGING_REGISTERS, // loaded, put through the prologue, and stored to shared memory
  STAGING_ASYNC,     // copied by cp.async
  STAGING_TMA,
} Staging;

// A largest part of the reduction's body that does not depend on both rows and columns.
typedef struct {
  const Term *term;
  const char *name; // of the largest array that it reads, or null
  Role side;        // ROLE_BATCH if it uses neither rows nor columns
  bool is_fixed;    // it uses no reduced index
  Type type;        // in shared memory and registers

  // Its shared tile has a line for each point of `down`, and a column for each point of `across`.
  Staging staging;
  AxisNumbers down, across;
  int pad;
  Swizzle swizzle;
  int swizzled_parts; // of a line, if the swizzle takes each as a line of its own; else 0
  bool is_raw;        // the tile holds `packed_read` as it is stored, and the prologue comes after
  // Neighbouring threads copy neighbouring runs of `run` elements, in this order.
  AxisNumbers copy_order;
  int run;
  bool is_gathered;    // instead, neighbouring threads take the same run of neighbouring lines
  bool is_zero_filled; // past the end of every axis, and not just of a padded step
  bool is_carried; // a plain read that waits in registers from one step until the next stores it
  int packing; // neighbours in a run that read one element, as two halves of a byte do; at least 1
  const Term *packed_read; // of that element, if there are several or it is raw

  // For copies that no thread sees: the term is this read, or zero where `guard` is false.
  const Term *read, *guard;
  RangeList lookups; // subscripts from arrays that those use: each symbol's value is its `start`
  bool has_zero_padding; // its rows end in zeros, up to a whole run
  const Window *window;

  // On tensor cores.
  int pieces;          // bf16 values that each element is the sum of; 1 unless f32 is emulated
  const Symbol *piece; // which of them `read` is, if they were packed; else threads split it
  bool is_held;        // threads compute its fragments, so it is on the tall side
} Operand;
typedef LIST(Operand) OperandList;

// The places where a tile leaves one reduction's state. Only argmax and argmin have `where`.
typedef struct {
  Monoid monoid;
  const Term *value, *where;
  // For a sum of `weight * exp(x - top)`, the number of the state that holds `top`, the maximum of
  // x so far (running.h). This state's effect then gives just the weight. Otherwise -1.
  int about;
} TileFoldState;

// Outer reductions over the columns, which each block makes of its own tile or span of tiles.
typedef struct {
  int axis;
  int spans;          // that the axis is cut into, however long it is; 0 for a block to each tile
  const Symbol *tile; // the number of the tile or span along that axis
  LIST(TileFoldState) states; // one for each effect
} TileFold;

// A term that is one point of an operand's fragment, as X[0, k] is of X[c, k].
typedef struct {
  const Term *term;
  int operand;
  const Symbol *index; // of an axis that each thread covers all of
  int point;
} FragmentPoint;
typedef LIST(FragmentPoint) FragmentPointList;

typedef LIST(const Window *) WindowList;

// A read of the epilogue's that has an element for each result, as a residual does. It follows a
// tile's last step through the ring, 64 columns to a slot. Each operand's place there takes one box
// with lines of 128 bytes, so a slot holds two reads of 16 bits, or one of 32.
typedef struct {
  const Term *read;
  const Window *window;
  int operand;      // whose place it takes
  int first_column; // of its box, among the 64
} Trailer;
typedef LIST(Trailer) TrailerList;

// What arrays say of the work that a block may leave out. The terms have one value for a tile, and
// in them each of the tiling's symbols stands for the tile's origin.
typedef struct {
  Range range;           // outside of which the reduction has no terms; its ends may be null
  const Term *is_needed; // whether anything uses the tile's sums; null if that is always so
  bool skips_epilogue;   // a tile that is not needed stores nothing either
} Visits;

// How a warp's results change hands in shared memory, in pieces of 16 rows by `columns`.
typedef struct {
  int columns; // 0 if they do not
  int lead;    // columns that come before the next row does, in the target
  int run;     // neighbours that a thread then has
} Exchange;
enum { EXCHANGE_PAD = 8 }; // after each line, so that a warp's pairs span the banks

static inline int exchange_line_length(Exchange exchange) {
  return exchange.lead < exchange.columns ? exchange.lead * FRAGMENT : exchange.columns;
}

static inline int exchange_lines(Exchange exchange) {
  return FRAGMENT * exchange.columns / exchange_line_length(exchange);
}

// A factor of a step's scale that reads memory, and whether it varies along each side of a tile.
typedef struct {
  const Term *term;
  bool varies[ROLE_ROW + 1];
} Scale;

struct ContractPlan {
  Unit unit;
  const Term *effect;       // the epilogue, which holds `reduction` somewhere
  TermList further_effects; // of other statements that share it
  const Term *reduction;    // stands for the accumulators
  const Term *body;         // what it combines, in terms of the operands
  // The range of the one reduced index, if it differs from one result to the next; else null. The
  // index's axis then covers all of those ranges.
  const Poly *start, *end;
  Visits visits;
  OperandList operands;
  FragmentPointList fragment_points;
  const TileFold *fold; // if there is one, it takes the values that the effects would store
  // Or else reductions of whole rows, or of the dimensions' windows, which come before the effects.
  // Those read them by the handles.
  TermList row_folds, row_handles;
  LIST(Dimension) dimensions; // one for each axis of the tiling
  int step_axis;              // the one reduced axis that a step may cover several points of
  int split;                  // blocks that share a tile, each of which stores a partial result
  const Symbol *part;         // says in `effect` which of them this is
  Demand demand;
  double steps; // that a block is expected to take
  int threads, min_blocks, stages, vector;
  bool is_unrolled; // a step's points are laid out in line
  bool pads_steps;  // the ordinary units fill a ragged step with zeros, as tensor cores do
  bool rematerialises_thread; // the epilogue finds its places anew, to leave the main loop more
                              // registers

  // On tensor cores there are two operands, the rows' and then the columns'.
  int warp_rows, warp_columns;
  int slice;   // points of the reduction in one instruction
  Type format; // that they multiply
  // Tensor cores truncate as they add. With this, their sum starts from zero at each step, and is
  // then multiplied by it and added to the totals with ordinary rounding. Else it is null.
  const Term *step_scale;
  LIST(Scale) scales;
  int consumer_registers; // taken over from the producer; 0 to leave registers alone
  int lead;               // steps by which one of two consumers ends a tile before the other, or 0
  int resident_blocks;    // on the whole device, each of which takes tile after tile
  bool is_one_band;       // the rows are expected to fit one, so the kernel need not look for it
  WindowList result_windows; // one for each effect, if results leave through the accelerator
  TrailerList trailers;      // only beside those
  Exchange exchange;
};

enum {
  // Blocks that run together cover a near-square of this many rows, to share operands in L2.
  BAND_POINTS = 2048,
  PRODUCER_REGISTERS = 40,
};

static inline const Term *contract_effect(const ContractPlan *plan, int number) {
  return number ? plan->further_effects.items[number - 1] : plan->effect;
}

// The product of the block sizes of some axes.
static inline int axis_numbers_points(const Tiling *tiling, const AxisNumbers *axes) {
  int points = 1;
  for (int i = 0; i < axes->count; i++) points *= tiling->items[axes->items[i]].block;
  return points;
}

static inline const Axis *dimension_fastest(const Dimension *dimension) {
  return &dimension->parts.items[dimension->parts.count - 1];
}

// Whether the lines of an operand's tile run along the reduction.
static inline bool operand_is_k_major(const ContractPlan *plan, const Operand *operand) {
  return operand->across.count && operand->across.items[0] == plan->step_axis;
}

static inline bool contract_gathers(const ContractPlan *plan) {
  for (int i = 0; i < plan->operands.count; i++)
    if (plan->operands.items[i].is_gathered) return true;
  return false;
}

static inline bool operands_are_emulated(const OperandList *operands) {
  return operands->items[0].pieces > 1 || (operands->count > 1 && operands->items[1].pieces > 1);
}

// Whether each thread applies its prologue to the points of its own fragments.
static inline bool operand_skips_tile(const Operand *operand) {
  return operand->staging == STAGING_NONE || operand->is_raw;
}

// Whether each thread of mma.sync then holds a quarter of a step, of both operands.
static inline bool contract_takes_quarters(const ContractPlan *plan) {
  return operand_skips_tile(&plan->operands.items[0]) ||
         operand_skips_tile(&plan->operands.items[1]);
}

// What its shared tile holds, and the points that share each element of that.
static inline Type operand_tile_type(const Operand *operand) {
  return operand->is_raw ? operand->packed_read->type : operand->type;
}

static inline int operand_tile_packing(const Operand *operand) {
  return operand->is_raw ? operand->packing : 1;
}

// The tiles that it has in each buffer of shared memory.
static inline int operand_tiles(const Operand *operand) {
  return operand->piece ? operand->pieces : 1;
}

// The side of an instruction's first operand. It has 16 lines in mma.sync, and 64 in wgmma.
static inline Role contract_tall_side(const ContractPlan *plan) {
  return plan->operands.items[1].is_held ? ROLE_COLUMN : ROLE_ROW;
}

static inline Role other_side(Role side) { return side == ROLE_ROW ? ROLE_COLUMN : ROLE_ROW; }

static inline int contract_warp_points(const ContractPlan *plan, Role side) {
  return side == ROLE_ROW ? plan->warp_rows : plan->warp_columns;
}

// Whether scaling may overflow where the program does not. Results that are not finite are then
// computed again, as they were written.
static inline bool contract_recomputes(const ContractPlan *plan) {
  return plan->step_scale && !term_is_constant(plan->step_scale, 1);
}

static inline PiecePairs operands_piece_pairs(const OperandList *operands) {
  return piece_pairs(operands->items[0].pieces, operands->items[1].pieces);
}

// Tensor cores sum integers in 32 bits, where the planner has shown that they fit.
static inline Type tensor_cores_total_type(const ContractPlan *plan) {
  return type_is_float(plan->reduction->type) ? plan->reduction->type : TYPE_I32;
}

static inline bool contract_pools(const ContractPlan *plan) {
  for (int i = 0; i < plan->dimensions.count; i++)
    if (plan->dimensions.items[i].window) return true;
  return false;
}

// How a pool reads one dimension of a product: at `points * outer + inner`. `inner` may be null.
typedef struct {
  const Symbol *outer, *inner;
  int64_t points;
} PoolSide;
typedef struct {
  PoolSide sides[MAX_RANK];
} Pooling;

// Whether the reduction folds windows of the product that do not overlap, in powers of two.
bool reduction_as_pooling(const Term *reduction, const Tensor *product, Pooling *pooling);
// The task's one reduction, if it is such and the task has a point for each window; or null.
const Term *task_find_pooling(const Task *task, const Tensor *product, Pooling *pooling);

bool dimension_is_used(const Dimension *dimension, const Term *term);

#endif
