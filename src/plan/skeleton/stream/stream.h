// The plan of a `stream`: a contraction, a running reduction over one of its indices, and a second
// contraction over that same index, with nothing of the first one's size ever stored.
//
// A block owns a tile of rows and walks the keys in steps. At each step it multiplies the rows'
// operand by the keys', turns the products into scores and the scores into weights about their
// running maximum, and adds the weights' product with the values to its sums. Whenever the maximum
// moves, what has been summed so far is rescaled (running.h).
#ifndef PLAN_STREAM_H
#define PLAN_STREAM_H

#include "plan/analysis/tma.h"

// One of the three factors. Its tile has a line for each row or key.
typedef struct {
  const Term *term; // in the type that its tile holds
  const char *name;
  Axis across;          // the index along a line, which a tile holds whole
  int width;            // of a line: that index's extent, padded with zeros
  bool is_async;        // it is a plain read of aligned lines
  const Window *window; // for UNIT_WGMMA
} StreamOperand;

struct StreamPlan {
  Unit unit;
  AxisList batch;
  Axis row, key;
  StreamOperand queries, keys, values;

  // A weight is weighting * exp(gain * (score - the greatest score)). `score` reads the first
  // product through a handle. `gain` and `scale` are positive, and the same along a row.
  const Term *product, *score, *gain, *scale;
  const Term *weighting; // or null
  // Weights that the program normalises add up to 1, and these to the number of keys. So that the
  // second product cannot overflow, it is taken 2^headroom times smaller.
  const Term *headroom;
  bool fuses_gain; // with the subtraction of the maximum, which suits only some scores
  // A key counts where every one of `mask` is not negative. None of `limits` is negative there
  // either, so whole steps that fail one are skipped.
  PolyList mask, limits;

  // The effects read these handles: scale * the greatest score, the sum of the weights without
  // their weighting, and the second product. Both sums are 0 for a row whose scores are all -inf.
  const Term *top, *total, *sum;
  const Term *sum_factor; // of the other two handles, or null; `sum` then stands for their product
  TermList row_effects;
  const Term *effect;
  const Window *result_window; // if its results leave through the tensor memory accelerator

  int rows, keys_per_step, stages;
  int split;           // blocks that share a tile of rows
  const Symbol *part;  // says in the effects which of them this is
  int resident_blocks; // each of which takes tile after tile; 0 for a block to each tile
  bool is_paired;      // a block takes tile n from the start together with tile n from the end
};

enum { STREAM_WARP_ROWS = 16, STREAM_PAD_BYTES = 16, STREAM_PANEL = 64, STREAM_RESULT_BOXES = 2 };
// Places in the group's tiling.
enum { STREAM_KEY_AXIS, STREAM_ROW_AXIS };

// The keys that a step's first product covers. That of wgmma takes whole panels, and the scores
// past the step's end go unused.
int stream_scored_keys(const StreamPlan *stream);

#endif
