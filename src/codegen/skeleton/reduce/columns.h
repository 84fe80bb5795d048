// A thread's share of the column folds (plan/skeleton/reduce/columns.c). If the row is held in
// registers, so are these. Otherwise each step fetches them from the partial results, and puts them
// back.
#ifndef CODEGEN_REDUCE_COLUMNS_H
#define CODEGEN_REDUCE_COLUMNS_H

#include "codegen/skeleton/reduce/sweep.h"

typedef struct {
  RowTile tile;
  const ReducePlan *plan;
  const ColumnFold *folds;
  LongSum *sums; // the state of each, of any monoid, in the tile's column slots
  int count;
} Columns;

// Before the block's first tile of rows, at each, and after its last.
Columns columns_begin(const RowTile *tile, const ReducePlan *plan);
void columns_fold(Columns *columns, Sweep *sweep);
void columns_end(const Columns *columns);

#endif
