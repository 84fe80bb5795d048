// The L1 cache and shared memory serve one word from each bank in a cycle, so the lanes of a warp
// that read down a column may have to take turns.
#ifndef PLAN_BANKS_H
#define PLAN_BANKS_H

#include "plan/choose/price.h"

// The turns for a warp of the group to read elements of `bytes` at `offset`, where `indices` are
// those that the axes of its tiling move. A column takes 32 if rows are 32 words apart, and 1 if
// they are 33. Only a call has such exact strides, so for a class it is always 1.
int bank_turns(const Pricer *pricer, const SymbolList *indices, const Poly *offset, int bytes);

#endif
