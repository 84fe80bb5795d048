// A Sweep walks a thread's points of a row, as often as a reduction kernel asks. It hides whether
// the row is held on chip or read again, and whether it has a misaligned fringe.
#ifndef CODEGEN_REDUCE_SWEEP_H
#define CODEGEN_REDUCE_SWEEP_H

#include "codegen/skeleton/reduce/long_rows.h"
#include "codegen/tile/row_stage.h"

// Some of those points.
typedef struct {
  Patch patch;
  const Poly *column;
  bool is_rising;     // each is further along the row than all that the thread has visited
  const Poly *beyond; // if points may repeat the row's last: positive at those that do
} Stretch;

typedef struct {
  RowTile *tile;
  const ReducePlan *plan;
  const Poly *part, *parts; // which of the blocks that share the row this is, and their number
  const Poly *start, *end;  // of the row; for a thread with several rows, in the row slots
  // If the plan leaves long rows to further launches, such a row is empty here.
  RowLength length;
  Middle middle;
  Stretch held[2];  // the middle and the fringe
  RowStage *stages; // for each held read, if they are in shared memory
} Sweep;

// Finds the row's ends, and reads it if it is held.
Sweep sweep_create(RowTile *tile, const ReducePlan *plan, const Poly *part);

// The same sweep, for where its row is known to lie within the dimension. Its indices are narrower.
Sweep sweep_within(const Sweep *sweep, const Poly *dimension);

typedef void Visit(Stretch *stretch, void *context);

// Calls `visit` for each stretch, once what `terms` read there is in registers.
void sweep_run(Sweep *sweep, TermList terms, Visit *visit, void *context);

// Whether the row at the current row slots has any points.
const Value *sweep_has_points(const Sweep *sweep);

#endif
