// A RowStage keeps one read's elements in shared memory between the sweeps of a row. A thread reads
// back only what it put there, so the stage is just more registers, and needs no barrier.
#ifndef CODEGEN_ROW_STAGE_H
#define CODEGEN_ROW_STAGE_H

#include "codegen/tile/row_tile.h"

typedef struct {
  const RowTile *tile;
  const Term *read;
  int steps;
  PolyList outer_slots; // all but the tile's vector slot
  Memory *shared;       // [step][outer slots][thread][vector slot]
} RowStage;

// A thread's points in one step of a sweep.
typedef struct {
  const Poly *number;
  const Poly *column; // in the tile's slots
  Middle middle;      // the columns that exist
} RowStep;

RowStage row_stage_create(const RowTile *tile, const Term *read, int steps);
// Starts copying a step's elements, which have arrived after row_stage_wait().
void row_stage_fill(const RowStage *stage, RowStep step);
void row_stage_wait(Builder *b);
// Brings a step's elements into registers, from global memory if the stage had no room for them,
// and gives the read their value in `scope`.
void row_stage_bind(const RowStage *stage, RowStep step, Scope *scope);

// Loads what the terms read at a step's points, and binds it in `scope`. A patch would load all
// that lies within each tensor; where the steps cover only part of a row, this needs no narrow
// accesses at the ends.
void row_load_points(const RowTile *tile, TermList terms, RowStep step, Scope *scope);

#endif
