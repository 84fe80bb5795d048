// A row program as one kernel runs it, and the steps that reduce.c shares with long_launch.c.
#ifndef CODEGEN_REDUCTION_H
#define CODEGEN_REDUCTION_H

#include "codegen/skeleton/reduce/sweep.h"
#include "codegen/tile/running.h"

typedef struct {
  const Fold *fold;
  Accumulator total;
  LongSum sum; // of the total's value, during a sweep
  // For a follower: the leader's state that `total` is about, and the centre that it gives.
  Basis basis;
  const Value *centre;
} FoldState;

typedef struct {
  const ReducePlan *plan;
  const RowProgram *program;
  Builder *b;
  RowTile tile;
  Sweep sweep;
  FoldState *states; // one for each fold
  int level;
  const Poly *first_part, *seat; // where the row's partial results start, in their two dimensions
  const Value *owns_row;         // false where another launch or lane finishes the row
  const Poly
      *dimension; // or null; a row that lies within it takes a copy of each sweep with no checks
} Reduction;

void reduction_create_states(Reduction *r);
// For a kernel that reads partial results which its own blocks store.
void reduction_let_see_other_blocks(const Reduction *r, Scope *scope);
void reduction_compute_values(Reduction *r, int level);

// The steps of the present level. It is declared, then swept or gathered, then settled or
// published.
void reduction_declare_level(Reduction *r);
void reduction_sweep_level(Reduction *r);
// Leaves each thread with a share of some parts' results, as a sweep would.
void reduction_gather_level(Reduction *r, int first, const Poly *end);
void reduction_settle_level(Reduction *r);
void reduction_publish_level(Reduction *r, const Poly *part);

void reduction_store_results(Reduction *r);
// For the team that ends a row's last sweep, which `gathers` the other teams' results if any.
void reduction_finish_row(Reduction r, const Value *owns_row, bool gathers);

#endif
