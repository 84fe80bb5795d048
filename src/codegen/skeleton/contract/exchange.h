// The epilogue of a plan whose results change hands in shared memory.
#ifndef CODEGEN_CONTRACT_EXCHANGE_H
#define CODEGEN_CONTRACT_EXCHANGE_H

#include "codegen/skeleton/contract/tile.h"

// `totals` holds a tensor core's results in the order of the layout's slots.
void results_exchange(const Tile *tile, Memory *totals);

#endif
