// Promotion: tensor cores sum each step from zero, and ordinary arithmetic adds that sum, times the
// plan's `step_scale`, to the totals. A thread takes its results a band of fragments at a time:
//
//   for each step:
//     take this step's scales, and start to load the next one's
//     for each band:
//       latest = (the engine's products)
//       total[band] += latest * scale
#ifndef CODEGEN_CONTRACT_PROMOTION_H
#define CODEGEN_CONTRACT_PROMOTION_H

#include "codegen/skeleton/contract/tile.h"

typedef struct {
  const Tile *tile;
  const Steps *steps;
  Memory *totals;          // [band]..., in the order of the layout's slots
  Memory **scales, **next; // the thread's values of each of the plan's scales
  PolyList slots;          // one for each slot digit of the layout, slowest first
  const Poly *number;      // of the result that they stand at
  PolyList bands, within;  // those slots, parted
  const Poly *band;
} Promotion;

// Before the loop over the steps, and at the start of each.
Promotion promotion_create(const Tile *tile, const Steps *steps, Memory *totals);
void promotion_begin_step(const Promotion *promotion, const Poly *number);
// Opens the loop over the bands, and declares the registers for one band's sums. `first` may be
// null.
Memory *promotion_open(const Promotion *promotion, const Value *first);
void promotion_close(const Promotion *promotion, const Tile *step, Memory *latest);

// If the plan recomputes: replaces each total that is not finite by the sum as it was written.
void promotion_recompute(const Tile *tile, const Steps *steps, Memory *totals);

#endif
