// A tile of an operand in shared memory, whether threads or the tensor memory accelerator filled
// it. A wide one may be cut into panels, which lie one after another:
//
//   memory[slot][panel * panel_lines + line][column]
#ifndef CODEGEN_SHARED_TILE_H
#define CODEGEN_SHARED_TILE_H

#include "codegen/kernel/kernel.h"
#include "plan/ir/layout.h"

typedef struct {
  const char *name;
  Memory *memory;
  const Poly *slot; // null if the memory has no such dimension
  int panel_lines;  // 0 if it has no panels
  Swizzle swizzle;
  int swizzled_parts; // of a line, if the swizzle takes each as a line of its own; else 0
} SharedTile;

// The columns of a line within one panel.
int shared_tile_columns(const SharedTile *tile);
// `column` runs on from one panel into the next.
const Value *shared_tile_element(Builder *b, const SharedTile *tile, const Poly *line,
                                 const Poly *column);
// Where a line of a panel starts, before it is swizzled.
const Value *shared_tile_address(Builder *b, const SharedTile *tile, const Poly *panel,
                                 const Poly *line);

#endif
