// Describes an array to the tensor memory accelerator, which copies a box of up to five dimensions
// and gives zeros for whatever lies outside. A box may start anywhere, so a convolution's shifted
// reads and its `?? 0` cost nothing.
#ifndef PLAN_TMA_H
#define PLAN_TMA_H

#include "plan/plan.h"

enum {
  WARPGROUP_THREADS = 128, // issue one wgmma together
  GROUP_ROWS = 64,         // of that instruction
  PANEL_BYTES = 128,       // the longest line of a swizzled tile
  // Each warp stores results by two boxes of this many lines.
  RESULT_BOX_ROWS = 16,
  RESULT_BOXES = 2,
};

// How the tensor memory accelerator copies tiles of an array. The dimensions are in its order.
typedef struct {
  const Tensor *tensor;
  TensorMap map; // but for its base
  const Poly *subscripts[MAX_TENSOR_MAP_RANK];
  const Poly *row_end; // where it ends along the contiguous dimension
} Window;

// The one dimension whose subscript has the index, or -1.
int access_dimension(const Term *access, const Symbol *index);
// Why it cannot copy tiles along `tiled` of the element that `access` names, or null. One of those
// indices must be contiguous.
const char *window_check(Plan *plan, const Term *access, const AxisList *tiled);
// Whether an index has a subscript to itself, so that a window can end where the index does.
bool window_can_clip(const Term *access, const Symbol *index);
// Whether `guard` says just that the read is within its array.
bool window_matches_guard(const Term *read, const Term *guard);
// A window whose first dimensions follow `axes` with the sizes in `box`. If `clips_all` it ends
// where each of them does; otherwise only where a reduced one does. Null if the box is too large.
Window *window_create(Plan *plan, const Tiling *tiling, const Term *access, const AxisNumbers *axes,
                      const int *box, bool clips_all);
// One that ends where each of `axes` does, if the access allows it and is contiguous along the
// first; or null.
const Window *window_for_boxes(Plan *plan, const Tiling *tiling, const Term *access,
                               const AxisNumbers *axes, const int *box);
// Such a one through which the effect's results leave, if it just rounds f32 to 16 bits; or null.
const Window *window_for_results(Plan *plan, const Tiling *tiling, const Term *effect,
                                 const AxisNumbers *axes, const int *box);
// The bytes that one copy delivers.
int window_box_bytes(const Window *window);
// Of shared memory, for the boxes of so many warps.
int result_boxes_bytes(int warps);

// Why the target has no wgmma, or null.
const char *wgmma_target_obstacle(const Target *target);
// What each thread of so many warpgroups may claim, once the producer's keep just `kept` registers.
// It is 0 if they start with enough.
int wgmma_consumer_registers(const Target *target, int blocks, int consumers, int kept);

#endif
