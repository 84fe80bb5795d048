// A RowTile is one thread's view of a group that is tiled by rows and columns
// (plan/analysis/rows.h): the rows that it holds, its columns within a step, and the team that
// shares those rows.
#ifndef CODEGEN_ROW_TILE_H
#define CODEGEN_ROW_TILE_H

#include "codegen/tile/collective.h"
#include "codegen/tile/patch.h"
#include "plan/analysis/rows.h"

typedef struct {
  Builder *b;
  Scope *scope; // in which the row is bound
  const RowSpace *space;
  int vector;

  PolyList slots, row_slots, column_slots; // outermost first
  const Poly *row;                         // in the row slots
  const Poly *rows;                        // that a block covers at once
  const Poly *thread_row, *slot_row;       // a row within those is their sum
  const Poly *step;                        // the columns that a block covers at once
  // A column within a step is the sum of a Poly of the thread and one of the slots.
  const Poly *thread_column, *slot_column;
  const Poly *run_slot; // the part of the second that counts through a run
  // The slot that steps through the main read's memory, and how far whole vectors go along it.
  const Poly *vector_slot;
  int run;
  Team team;
} RowTile;

// The columns first..last of a row that its steps cover.
typedef struct {
  const Poly *first, *last;
} Middle;

Limit middle_limit(Middle middle, const Poly *column);

// The blocks that cover the rows.
const Poly *row_tile_count(const Plan *plan, const Group *group);
// What the kernel's comment says of the mapping.
const char *row_tile_describe(const Plan *plan, const Group *group);

// This thread's share of the rows of tile number `number`.
RowTile row_tile_create(Scope *parent, const Group *group, const RowSpace *space, int vector,
                        const Poly *number);

// The same threads and slots, at another tile.
RowTile row_tile_at(const RowTile *tile, const Poly *number);

// The same, at a row that the caller has found for this thread.
RowTile row_tile_at_row(const RowTile *tile, const Poly *row);

// A patch with one point for each of the thread's columns in a step. `column` is in the slots.
Patch row_tile_columns(const RowTile *tile, const Poly *column);
// A patch with one point for each of the thread's rows.
Patch row_tile_rows(const RowTile *tile);
// A patch of the thread's points in a step. `column` is in the slots.
Patch row_tile_points(const RowTile *tile, const Poly *column, Middle middle);
// Whether the row at the current row slots exists.
const Value *row_tile_exists(const RowTile *tile);

// The part of start..end that whole runs cover, if the first starts where the main read's offset is
// a multiple of `elements`.
Middle row_tile_middle(const RowTile *tile, const Poly *start, const Poly *end, int elements);

// Has one member of each team ask the cache for `count` columns of a row from `first`, or for as
// many of them as exist.
void row_tile_prefetch(const RowTile *tile, TermList reads, const Poly *row, const Poly *first,
                       const Poly *count);

#endif
