// A Chain: statements over one grid, which read each other's results at constant offsets.
//
// The grid's axes are the last dimensions of the arrays. Any before those are short, and each of
// their elements is a field of its own: X[3, H, W] is three fields over a grid of two axes.
#ifndef PLAN_STENCIL_CHAIN_H
#define PLAN_STENCIL_CHAIN_H

#include "plan/skeleton/skeleton.h"

enum { MOST_GRID_AXES = 5 };

// Inclusive, and usually around 0.
typedef struct {
  int low, high;
} Offsets;

// Where along an axis something lies, as positions in the grid.
typedef struct {
  const Poly *start, *end;
} Side;

typedef struct {
  Tensor *tensor;
  const Poly *const *channel; // the subscripts before the grid's
  int shift[MOST_GRID_AXES];  // an element's position, less its subscript
  bool is_written;
  bool is_loaded;     // what it held before the chain matters
  bool is_stored;     // what it holds afterwards does
  const Side *stored; // if only one box of it is; otherwise null
} Field;

// A read of a field, near the point that is being computed.
typedef struct {
  const Term *read;
  int field;
  const Poly *offsets[MOST_GRID_AXES]; // they may use the indices of short reductions
  Offsets reach[MOST_GRID_AXES];
  bool clamps[MOST_GRID_AXES];
} Tap;

// One task's store to one field.
typedef struct {
  const Term *value;
  int field;
  const Symbol *indices[MOST_GRID_AXES]; // count from the box's start; null for a fixed subscript
  Side box[MOST_GRID_AXES];
  LIST(Tap) taps;
  TermList lookups; // the other reads, of arrays that the chain does not write
  bool keeps_rest;  // outside the box, the field's earlier value matters
  // For each point; and the lookups that are the same at all of them.
  double instructions, constants;
} Update;

typedef struct {
  const Task *loop; // that repeats it, or null
  TaskList tasks;
  int tables; // the first tasks may fill short tables, which each thread then computes for itself
  int rank;
  Axis axes[MOST_GRID_AXES];
  bool wraps[MOST_GRID_AXES]; // positions are taken modulo the extent
  LIST(Field) fields;
  LIST(Update) updates;
} Chain;

static inline const Poly *field_extent(const Chain *chain, const Field *field, int axis) {
  return field->tensor->dims[field->tensor->rank - chain->rank + axis];
}

// In a loop, a launch reads such a field from one buffer and writes it to another.
static inline bool field_is_carried(const Field *field) {
  return field->is_loaded && field->is_written;
}

// The first tasks that each fill a temporary of a few elements, which the later ones read alike at
// every point, as they do a filter's weights.
int chain_count_tables(Task *const *tasks, int count);
// Whether the task could be in a chain that starts with `first`, whatever else is.
bool chain_suits(const Task *first, const Task *task);
// Describes the first `count` tasks offered, or the body of the first if that is a loop. Returns
// why they are no chain, or null.
const char *chain_describe(const Offer *offer, int count, Chain *chain);
// Whether some point needs a neighbour's result, so that no map could run it all.
bool chain_has_halo(const Chain *chain);

#endif
