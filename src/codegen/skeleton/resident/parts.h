// What the files that lower a `resident` kernel share.
#ifndef CODEGEN_RESIDENT_PARTS_H
#define CODEGEN_RESIDENT_PARTS_H

#include "codegen/tile/collective.h"
#include "plan/skeleton/resident/resident.h"

// A thread's share of a step.
typedef struct {
  const ResidentStep *step;
  const Task *loop; // the innermost around it, or null
  const Poly *slots[MOST_STEP_AXES];
  Memory **registers; // of each operand, once they are declared
} StepTile;

// ---- points.c ----

StepTile tile_create(Builder *b, const ResidentStep *step, const Task *loop);
AxisSet tile_axes(const StepTile *tile, bool is_reduced);
PolyList tile_slots(Builder *b, const StepTile *tile, AxisSet axes);
// Opens an `if` for the threads that take part: whole warps, for a fold.
void tile_open(Builder *b, const StepTile *tile);
// Gives the axes coordinates, and opens a loop for each, which tile_close_axes() closes. Returns
// whether the tile is whole along those whose reach varies.
const Value *tile_open_axes(Scope *scope, const StepTile *tile, AxisSet axes);
void tile_close_axes(Builder *b, AxisSet axes);
// Whether the coordinates are those of a point that the block takes.
const Value *tile_has_point(Scope *scope, const StepTile *tile, AxisSet axes);

// ---- operands.c ----

// Before the loop: declares and fills the registers that last through it.
void operands_start(Scope *scope, const StepTile *tile);
// Needs the axes open. Loads the step's own operands, and binds all of them in the scope.
void operands_fetch(Scope *scope, const StepTile *tile);
// Once those that are fetched ahead have been used: loads the next iteration's.
void operands_refill(Scope *scope, const StepTile *tile);
// Asks the L2 cache for those of a later iteration.
void operands_prefetch(Scope *outer, const StepTile *tile, int threads);

// ---- step.c ----

void step_lower(Scope *scope, const StepTile *tile);

#endif
