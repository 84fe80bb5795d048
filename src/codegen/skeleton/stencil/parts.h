// What the parts of a stencil's kernel share.
#ifndef CODEGEN_STENCIL_PARTS_H
#define CODEGEN_STENCIL_PARTS_H

#include "codegen/tile/lower.h"
#include "plan/skeleton/stencil/stencil.h"

typedef struct {
  Memory *window; // [age][row][column], with the halo
  Memory *ahead;  // of a load: [turn][row][column]
  Memory *shared; // the rows that warps exchange
} StageMemory;

typedef struct {
  Scope *scope;
  Builder *b;
  const StencilPlan *stencil;
  StageMemory *memories;               // by stage
  const Poly *cores[MOST_GRID_AXES];   // the first position that the block stores
  const Poly *corners[MOST_GRID_AXES]; // the thread's first
  const Poly *lane, *warp;
  const Poly *turn, *slot; // of the walk, and its place in the unrolled round
  Table tables;            // by tensor: its registers
} Tile;

// A place in a stage's window, counted from the thread's first point.
typedef struct {
  const Poly *at[ROLE_COUNT]; // the plane's age, the row and the column
} Cell;

// ---- cells.c ----

const Field *tile_field(const Tile *tile, const Stage *stage);
StageMemory *tile_memory(const Tile *tile, const Stage *stage);
const Value *tile_element(const Tile *tile, const Stage *stage, Cell cell);
// Where the cell lies along an axis of the grid; and the same within the period, if the axis wraps.
const Poly *tile_position(const Tile *tile, const Stage *stage, Cell cell, int axis);
const Poly *tile_wrapped(const Tile *tile, const Stage *stage, Cell cell, int axis);
// Opens an unrolled loop, which build_end() closes, and returns `first + step * n` for n in
// 0..count.
const Poly *tile_for(const Tile *tile, const char *name, int first, int count, int step);
// Opens the loops over the thread's own cells of a plane, `run` columns at a time.
Cell tile_open_cells(const Tile *tile, int age, int run);
void tile_close_cells(const Tile *tile);
const Value *value_between(Builder *b, const Poly *x, const Poly *start, const Poly *end);

// ---- update.c ----

// It comes before any stage.
void tile_fill_tables(Tile *tile);
void tile_compute(const Tile *tile, const Stage *stage);

// ---- transfer.c ----

// Starts to load the plane that the stage has `turns` from now, into this turn's slot.
void tile_fetch(const Tile *tile, const Stage *stage, int turns);
// Makes what was fetched into that slot the stage's newest plane.
void tile_receive(const Tile *tile, const Stage *stage);
void tile_store(const Tile *tile, const Stage *stage);

// ---- exchange.c ----

// Stores the rows that other warps need. A barrier must follow.
void tile_publish(const Tile *tile, const Stage *stage);
// Fills the halos that are due, and extends a clamped field past its edges.
void tile_exchange(const Tile *tile, const Stage *stage);

#endif
