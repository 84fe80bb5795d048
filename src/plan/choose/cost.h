// The cost model. A launch is described by what it demands of the GPU, and costs its start plus the
// greatest of three times: moving its bytes, issuing its instructions over whole waves of blocks,
// and waiting for steps that depend on each other.
#ifndef PLAN_COST_H
#define PLAN_COST_H

#include "ir/target.h"

// Every measured constant of the model. They are an H100's. Rates are shares of a target's own
// peaks, so another architecture is priced from its own limits.
typedef struct {
  double launch_seconds;           // for a launch within a graph, however little it does
  double dependent_launch_seconds; // for a launch from a stream that waits for the one before
  double memory_share;             // of device memory's peak, that streaming reaches
  double cache_speedup;            // of the L2 cache over device memory
  double tile_speedup;    // the same, for whole tiles that many blocks read at about one time
  double cached_share;    // of the L2 cache, that one launch can leave for the next
  double overlap_loss;    // of the lesser of computing and moving, that shows
  double lone_warp_pace;  // that one warp for each scheduler reaches
  double bytes_in_flight; // for a multiprocessor to draw its share of memory
  double thread_bytes_in_flight;        // that a thread usually has
  double cache_trip_seconds;            // to the L2 cache and back
  double wgmma_step_seconds;            // from one wgmma to the next that needs its result
  double issue_share;                   // of the peak, for instructions as term_cost() counts them
  double dependent_instruction_seconds; // in a thread that has its scheduler to itself
  double atomic_seconds;                // for one to global memory, on a multiprocessor's own path
  double sustained_share[3];            // of a contraction's pace in a short burst, by Unit
  double attention_share[3];            // of the unit's peak that `stream` reaches, by Unit
  double attention_tile_seconds;        // to load its queries and store its results
} Measured;
extern const Measured MEASURED;

typedef struct {
  double blocks;         // in the grid
  double warps;          // in a block
  int resident;          // blocks on a multiprocessor
  int busy_warps;        // resident warps that keep a multiprocessor busy
  double block_seconds;  // to issue one block's instructions, on a busy multiprocessor
  double chain_seconds;  // that one block's dependent steps take, however idle the GPU is
  double memory_seconds; // for the whole grid
  bool is_starved;       // most of that is for want of loads in flight
} Demand;

typedef enum { BOUND_LAUNCH, BOUND_MEMORY, BOUND_ISSUE, BOUND_LATENCY } Bound;

typedef struct {
  double seconds;
  Bound bound;
} Price;

// The time between a launch's start and its end, and that with its start included.
Price cost_of_running(const Target *target, const Demand *demand);
Price cost_of_launch(const Target *target, const Demand *demand);

// The time to stream bytes to or from device memory.
double cost_of_bytes(const Target *target, double bytes);
// How many times longer that takes, if a multiprocessor has only so many on their way at once.
double cost_of_starving(double bytes_in_flight);
bool cost_fits_cache(const Target *target, double bytes); // the L2
// The time for one busy multiprocessor to issue an instruction for so many threads.
double cost_of_instructions(const Target *target, double instructions);

#endif
