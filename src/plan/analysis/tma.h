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
// Whether stores through the window stay inside it. They write whole pieces of 16 bytes, so a row
// of 100 bf16 would lose the four elements after it.
bool window_can_store(Plan *plan, const Window *window);
// The bytes that one copy delivers.
int window_box_bytes(const Window *window);

#endif
