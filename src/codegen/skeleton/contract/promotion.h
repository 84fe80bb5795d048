// Promotion: tensor cores sum each step from zero, and ordinary arithmetic adds that sum, times the
// plan's `step_scale`, to the totals. A thread takes its results a band of fragments at a time:
//
//   for band:
//     latest = (the engine's products)
//     total[band] += latest * scale
#ifndef CODEGEN_CONTRACT_PROMOTION_H
#define CODEGEN_CONTRACT_PROMOTION_H

#include "codegen/skeleton/contract/tile.h"

typedef struct {
  const Tile *step;
  Memory *totals;         // [band]..., in the order of the layout's slots
  Patch patch;            // of all the thread's results
  const Poly *number;     // of one of them
  PolyList bands, within; // the patch's slots, parted
  const Poly *band;
} Promotion;

// Starts to load the step's scales.
Promotion promotion_create(const Tile *step, Memory *totals);
// Opens the loop over the bands, and declares the registers for one band's sums. `first` may be
// null.
Memory *promotion_open(const Promotion *promotion, const Value *first);
void promotion_close(const Promotion *promotion, Memory *latest);

// If the plan recomputes: replaces each total that is not finite by the sum as it was written.
void promotion_recompute(const Tile *tile, const Steps *steps, Memory *totals);

#endif
