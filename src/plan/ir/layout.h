// A Layout says which points of a tile each thread holds, and in which register slot.
//
// A thread's number and a slot's number are each split into digits, fastest first, and every digit
// moves along one axis of the tile by its stride. A 7x13 block is two thread digits; a wgmma
// accumulator is three thread digits and three slot digits.
#ifndef PLAN_LAYOUT_H
#define PLAN_LAYOUT_H

#include "ir/poly.h"

typedef struct {
  int axis; // its place in the tiling
  int extent, stride;
} Digit;
typedef LIST(Digit) DigitList;

// Appends a digit, unless its extent is 1.
void digits_add(Arena *arena, DigitList *digits, int axis, int extent, int stride);

typedef struct {
  DigitList thread, slot;
} Layout;

// How one index is shared out, in elements.
typedef struct {
  const Symbol *symbol;
  const Poly *extent; // or its greatest, for a range that varies
  bool is_reduced;
  int block;  // for a reduced index, per step
  int warp;   // 0 if warps are just consecutive threads
  int thread; // equal to `block` for a reduced index that threads do not share
  int run;    // a thread's elements come in runs of this many, interleaved with other threads'
  int split;  // blocks that share a reduced index; 0 or 1 for none
  int shift;  // the first tile starts this far before 0, so that runs are aligned in memory
} TiledAxis;

// The axes come in the order that neighbouring threads step through them, fastest first.
typedef LIST(TiledAxis) Tiling;
typedef LIST(int) AxisNumbers; // places in a tiling, fastest first

const Poly *tiles_covering(const Poly *extent, int block);
const Poly *tiles_along(const TiledAxis *axis);
// The blocks that cover a tiling's free axes.
const Poly *tiling_blocks(Algebra *algebra, const Tiling *tiling);
// The free axes that may have several tiles.
AxisNumbers tiling_grid_axes(Arena *arena, const Tiling *tiling);

// The layout that `block`, `warp`, `thread` and `run` describe. Digits of extent 1 are left out.
Layout layout_from_tiling(Arena *arena, const Tiling *tiling);
int layout_threads(const Layout *layout);
int layout_slots(const Layout *layout);

// How many values of thread digit `number` fall among the lanes of one warp, as whole bits of the
// lane's number, and the product of those over an axis. Such threads can exchange by shuffles.
int layout_digit_lanes(const Layout *layout, int number);
int layout_lanes(const Layout *layout, int axis);

// How far along `axis` the digits of `number` move.
const Poly *layout_offset(const DigitList *digits, int axis, const Poly *number);

// Tensor cores take fragments of this many lines, and a quad of neighbouring threads shares each.
enum { FRAGMENT = 16, QUAD = 4 };

// Spreads the rows of a shared tile over the banks: a row's chunks of `chunk` elements are permuted
// by an XOR with row / `rows_per_step` % `period`. All zeros leaves the tile plain.
typedef struct {
  int chunk, rows_per_step, period;
} Swizzle;
const Poly *swizzle_column(Swizzle swizzle, const Poly *row, const Poly *column);

#endif
