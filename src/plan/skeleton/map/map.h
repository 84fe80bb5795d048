// The plan of a `map`: each thread takes a few points of a box and runs the tasks at each, with no
// help from other threads. It can run anything. It is fast for elementwise work, gathers, scatters,
// transposes, stencils, and loops whose iterations stay within one thread.
#ifndef PLAN_MAP_H
#define PLAN_MAP_H

#include "plan/analysis/footprint.h"
#include "plan/choose/usage.h"
#include "plan/plan.h"

// A block's footprint of one tensor, kept in shared memory as rows of `pitch` elements.
typedef struct {
  Footprint footprint;
  int width; // elements in each load from global memory
  int rows, pitch;
  Swizzle swizzle;
} SharedTile;

// A scatter's target, gathered first in `copies` interleaved copies in each block. If the map has
// slices, the bins are just the `elements` of one.
typedef struct {
  const Term *store;
  const Poly *elements;
  Type type;
  int capacity, copies;
} PrivateBins;

// An element that a loop inside the kernel keeps in a register.
typedef struct {
  const Term *place;
  bool is_loaded;
} LoopState;

struct MapPlan {
  bool only_clears; // so it is a fill of its one task's target, and no kernel
  TaskList program; // the group's tasks, within their loops
  bool has_loop;
  bool is_serial;  // each thread loops or reduces alone
  bool is_stencil; // a thread's points along some axis read the same elements
  int vector;
  int min_blocks; // on a multiprocessor, which tells ptxas how many registers it may use; or 0

  // A long sliding window, or null; and how much of each of its indices one step takes.
  const Term *sliding;
  int *steps;
  bool is_compensated; // that window is so long that a plain sum would drift

  // The first task's ragged sums are the same loops for all of a thread's points.
  bool shares_ranges;
  const struct LongRows *long_rows; // of those, or of a walk, that it leaves to further launches

  // The shared tiles' footprints speak of each axis of the tiling as `corner + offset`.
  LIST(SharedTile) tiles;
  SymbolList corners, offsets;

  TermList constant_reads;
  LIST(PrivateBins) bins;
  // The slowest axes that pick a slice of the bins' target, as the rows of a batch of histograms
  // do. A block stays within one slice.
  int slice_axes;
  int resident_blocks; // with bins, how many blocks walk through all the tiles

  LIST(LoopState) states;
  TensorList written;
  int prefetched_steps; // iterations of an innermost loop whose reads are fetched together
  bool looks_ahead;     // a warp meanwhile asks the L2 cache for the next such iterations
};

// The effect's one large reduction, if its windows overlap along one of the axes; otherwise null.
const Term *map_find_sliding(const Term *effect, const AxisList *axes);
// Whether the effect reads, as a loop's counter moves, an array that the map does not write.
bool map_streams_input(const MapPlan *map, const Term *effect, const Symbol *counter);
// Whether the axis slides past another in what a reduction reads, as `d` does in `R[c, x - d]`,
// while none of the reduction's own indices slides.
bool map_correlates(const Term *reduction, const AxisList *axes, const Symbol *axis);

// Whether its points test their subscripts, as a stencil's and a checked gather's do.
static inline bool map_tests_subscripts(const Group *group) {
  bool tests = group->map->is_stencil;
  for (int i = 0; i < group->tasks.count; i++) tests |= group->tasks.items[i]->effect->has_check;
  return tests;
}

#endif
