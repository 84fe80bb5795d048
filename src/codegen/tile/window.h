// Fetching a footprint of a tensor from global memory, into registers or into a shared tile.
#ifndef CODEGEN_WINDOW_H
#define CODEGEN_WINDOW_H

#include "codegen/tile/lower.h"
#include "plan/analysis/footprint.h"

// Reads `width` elements into the registers at `row`, from column `column` on. They come from the
// footprint's tensor at `subscripts`. Elements outside the tensor follow its edge rules, or
// else are left as they were.
void window_fetch(Scope *scope, const Footprint *footprint, const Poly *const *subscripts,
                  int width, Memory *registers, PolyList row, const Poly *column);

// Fetches the whole footprint into a register array, and binds its reads to that. If `clears`,
// elements outside the tensor have a value even where the footprint has no fill.
void window_load(Scope *scope, Footprint footprint, int vector, bool clears);

#endif
