// The cost model. A launch is described by what it demands of the GPU, and costs its start plus the
// greatest of three times: moving its bytes, issuing its instructions over whole waves of blocks,
// and waiting for steps that depend on each other.
#ifndef PLAN_COST_H
#define PLAN_COST_H

#include "ir/target.h"
#include "plan/choose/measured.h"

// How a launch's blocks take their places.
typedef enum {
  ARRIVAL_WAVES,     // together
  ARRIVAL_DRIFTING,  // together at first, and less so with each wave
  ARRIVAL_STAGGERED, // they are short, and soon at every stage
} Arrival;

typedef struct {
  double blocks;         // in the grid
  double warps;          // in a block
  int resident;          // blocks on a multiprocessor
  int busy_warps;        // resident warps that keep a multiprocessor busy
  double block_seconds;  // to issue one block's instructions, on a busy multiprocessor
  double chain_seconds;  // that one block's dependent steps take, however idle the GPU is
  double memory_seconds; // for the whole grid
  bool is_starved;       // most of that is for want of loads in flight
  Arrival arrival;
} Demand;

typedef enum { BOUND_LAUNCH, BOUND_MEMORY, BOUND_ISSUE, BOUND_LATENCY } Bound;

typedef struct {
  double seconds;
  Bound bound;
} Price;

// The time between a launch's start and its end, and that with its start included.
Price cost_of_running(const Target *target, const Demand *demand);
Price cost_of_launch(const Target *target, const Demand *demand);

// The time for two kinds of work that go on side by side, in staggered blocks.
double cost_overlapped(double seconds, double others);
// The share of the tensor cores' peak that mma.sync can reach.
double cost_of_mma_share(const Target *target, bool is_f64);
// The time to stream bytes to or from device memory.
double cost_of_bytes(const Target *target, double bytes);
// How many times longer that takes, if a multiprocessor has only so many on their way at once.
double cost_of_starving(double bytes_in_flight);
// The time to fetch sectors from the L2 cache for one element each.
double cost_of_lone_sectors(const Target *target, double sectors);
bool cost_fits_cache(const Target *target, double bytes); // the L2
// The time for one busy multiprocessor to issue an instruction for so many threads.
double cost_of_instructions(const Target *target, double instructions);
// The same for a block, whose threads each issue `instructions` and whose warps each take
// `cache_cycles` of the L1 cache.
double cost_of_block(const Target *target, double warps, double instructions, double cache_cycles);
// The blocks that a multiprocessor holds, if ptxas keeps to what one of them may have.
int cost_resident(const Target *target, double threads, double registers, double shared_bytes);

#endif
