// The plan of a `stream`: a chain of products, with nothing between them ever stored. A block owns
// a tile of rows and walks the keys in steps:
//
//   for each step of the keys:
//     each first product = its rows' operand times its keys' operand       a fragment, rows x keys
//     each weight = a term of those fragments                              a map
//     each sum += its weight times its values, or just its weight          a product, or a fold
//   run the effects on the sums
//
// An MLP has one of each. Attention's backward pass has two first products, and one or two sums.
// In attention itself a Softmax stands before the weights.
#ifndef PLAN_STREAM_H
#define PLAN_STREAM_H

#include "plan/skeleton/contract/contract.h"

// A factor of some products. Its tile holds all of `across`, for the block's rows or a step's keys.
typedef struct {
  const Term *term; // in the type that its tile holds
  const char *name;
  const Term *guard; // its tile holds zeros for a key that fails this; or null
  Axis across;
  Axis depth; // of a row product's matrix, whose tile holds all of this too; else it has no symbol
  int width;  // that index's extent, padded with zeros
  bool is_walked;           // it goes by key, and not by row
  bool is_transposed;       // its tile's lines run along the keys, and not along `across`
  bool in_first, in_second; // the products that use it
  Operand copy;             // how it reaches its tile, which is as in a contraction
} StreamOperand;

typedef struct {
  int rows, keys; // its operands
  const Term *handle;
} FirstProduct;

// A product that the keys have no part in, of an operand by row and a matrix that all rows share.
// Linear attention adds one to its sums: `sum[d](Q[i, d] * State[d, e])`.
typedef struct {
  int rows, matrix; // its operands
  Axis column;
  const Term *handle;
} RowProduct;

// A sum over the keys: a second product, or else a fold, which has one result for each row.
typedef struct {
  const Term *weight;
  int values; // its operand, or -1
  Axis column;
  const Term *handle;
} StreamSum;

// An effect at each row, and at each point of `column` if that has a symbol.
typedef struct {
  const Term *effect;
  Axis column;
  const Window *window; // if it leaves through the tensor memory accelerator
} StreamResult;
typedef LIST(StreamResult) StreamResultList;

// Every weight has a factor exp(gain * (score - the greatest score so far)). Whenever that maximum
// moves, the sums are rescaled (running.h).
typedef struct {
  const Term *score;        // of the first products
  const Term *gain, *scale; // positive, and the same along a row
  const Term *exponential;  // the handle of that factor
  // Weights that the program normalises add up to 1, and these to the number of keys. So that the
  // sums cannot overflow, they are taken 2^headroom times smaller.
  const Term *headroom;
  bool fuses_gain; // with the subtraction of the maximum, which suits only some scores
  // Handles for the effects: scale * the greatest score, and the sum of the exponentials or null.
  // All sums are 0 for a row whose scores are all -inf.
  const Term *top, *total;
  const Term *sum_factor; // of those two, or null; the one sum's handle stands for their product
} Softmax;

// How much of a step a pattern leaves to a tile's rows.
enum { SHARE_NONE, SHARE_SOME, SHARE_ALL };

// The part of the mask that is no comparison of indices. In the other terms, the row's and the
// key's symbols stand for the first of a tile and of a step. Any may be null.
typedef struct {
  const Term *mask;
  Range some, all;   // the keys that its ranges leave to some of a tile's rows, and to all of them
  const Term *share; // of its pattern
} StreamVisits;

// Some of the operands, as those of a contraction that only stages them.
typedef struct {
  ContractPlan contract;
  Tiling tiling;
} Stager;

struct StreamPlan {
  Unit unit;
  const char *obstacle; // that keeps it off a faster one, or null
  bool is_emulated;     // it is laid out for UNIT_SIMT, but mma.sync multiplies its f32 in pieces
  AxisList batch;
  Axis row, key;
  Axis
      lap; // a further index of the sums, for each point of which the keys are walked; or no symbol
  LIST(StreamOperand) operands;
  LIST(FirstProduct) firsts;
  Softmax *softmax; // or null
  LIST(StreamSum) sums;
  LIST(RowProduct) row_products;
  StreamResultList results;

  // A key counts where every one of `mask` is not negative. None of `limits` is negative there
  // either, so whole steps that fail one are skipped.
  PolyList mask, limits;
  TermList conditions; // the other ones, until they join the score or the visits
  StreamVisits visits;
  // Parts of the score and the weights that read memory, and go by row alone or by key alone. The
  // first are kept in registers, and the producer stages the second.
  TermList row_terms, key_terms;

  Stager row_stager, key_stager; // unless on UNIT_WGMMA
  int rows, keys_per_step, stages;
  int row_stages;  // tiles of the rows' operands in flight
  int teams;       // of warps that have the same rows, and each a share of the columns
  bool overlaps;   // a step's weights are computed during the last step's second products
  bool holds_rows; // the fragments of the operands by row stay in registers through all the steps
  bool has_boxes;  // there is room for results to leave through the tensor memory accelerator
  int producer_registers, consumer_registers; // on wgmma; 0 to leave them alone
  int split;                                  // blocks that share a tile of rows
  const Symbol *part;                         // says in the effects which of them this is
  int resident_blocks; // each of which takes tile after tile; 0 for a block to each tile
  bool is_paired;      // a block takes tile n from the start together with tile n from the end
  bool ascends;        // the first rows have the most keys, and so start first
  double seconds;      // that its shape was weighed at
};

enum { STREAM_WARP_ROWS = 16, STREAM_PAD_BYTES = 16, STREAM_PANEL = 64 };
// Places in the group's tiling.
enum { STREAM_KEY_AXIS, STREAM_ROW_AXIS };

// The keys that a step's first products cover. Those of wgmma take whole panels, and the results
// past the step's end go unused.
int stream_scored_keys(const StreamPlan *stream);
// The rows, keys or depth in an operand's tile.
int stream_tile_points(const StreamPlan *stream, const StreamOperand *operand);
// The points that a product sums over, for one of the operands by row.
int stream_depth(const StreamPlan *stream, int operand);
int stream_warps(const StreamPlan *stream); // that compute
// The columns of a second product that one team holds.
int stream_team_columns(const StreamPlan *stream, const StreamSum *sum);
bool stream_reads_products(const StreamPlan *stream, const Term *term);

// Whether tiles may take different numbers of steps.
static inline bool stream_is_masked(const StreamPlan *stream) {
  return stream->limits.count || stream->visits.mask;
}

static inline Axis stream_line_axis(const StreamPlan *stream, const StreamOperand *operand) {
  if (operand->depth.symbol) return operand->depth;
  return operand->is_walked ? stream->key : stream->row;
}

static inline bool stream_holds(const StreamPlan *stream, int operand) {
  const StreamOperand *own = &stream->operands.items[operand];
  return stream->holds_rows && !own->is_walked && !own->depth.symbol;
}

// That of the products' results.
static inline Type stream_type(const StreamPlan *stream) {
  return stream->firsts.items[0].handle->type;
}

#endif
