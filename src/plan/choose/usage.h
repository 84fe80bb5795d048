// What one tile of a pattern uses of the GPU: a map's whole block, or one step along some rows.
#ifndef PLAN_USAGE_H
#define PLAN_USAGE_H

#include "plan/analysis/pattern.h"

enum { WORD_BYTES = 4, L1_BYTES = 128 << 10 };
enum { STAGED_IN_FLIGHT = 8 }; // loads for each thread; a larger tile is fetched in several rounds

typedef struct {
  double points, threads, tiles; // in a thread, in a block, and to cover the extents
  // For a thread.
  double instructions;     // of its accesses and guards
  double arithmetic;       // as term_cost() counts it
  double loads, divisions; // among those
  double held;             // registers that its loads fill in one step
  double rounds;           // of loads, each of which waits for the one before
  // For a warp.
  double cache_cycles; // of the L1 cache and shared memory
  double lines;        // that its loads touch
  double write_bytes;  // that go through to the L2 cache, weighted by their cost
  // For a block.
  double fetch_bytes;    // from the L2 cache, weighted likewise
  double lookup_bytes;   // of those, where a subscript is read from an array
  double waste_bytes;    // what scattered rows cost device memory, beyond their own bytes
  double unaligned_runs; // that it reads from there
  double shared_bytes;
} Usage;

// The tiling has the pattern's axes, and its own extents are not used.
Usage usage_of_tiling(const Pattern *pattern, const Tiling *tiling, int vector);
// The sectors or lines that runs overlap, on average over the places where they may start.
double runs_granules(Runs runs, int granule);

#endif
