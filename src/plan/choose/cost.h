// The cost model. A launch is described by what it demands of the GPU, and costs its start plus the
// greatest of three times: moving its bytes, issuing its instructions over whole waves of blocks,
// and waiting for steps that depend on each other.
#ifndef PLAN_COST_H
#define PLAN_COST_H

#include "ir/target.h"

// The share of its price that a map's tiling must save for each step away from the plainest.
typedef struct {
  double point;      // each doubling of a thread's points, except within a run that has a halo
  double repeat;     // besides, for each doubling of its runs along the fastest axis
  double unshared;   // or of its points along another axis that has no reuse
  double inner_halo; // each doubling of a run with a halo, if the next axis has one to take instead
  double narrow, narrow_halo; // each halving of its vector, and of one that has a halo
  double part_row;            // a block that has parts of several rows or planes
  double small_block;
} MeasuredMargins;

// Fitted to bench/tilings.tsv, but for a few that it does not settle.
typedef struct {
  // Instructions: for a thread to start and for each open axis, for each that term_cost() counts,
  // and for a point's guard.
  double thread, arithmetic, guard;
  double load, store, shared; // for an access, with its address
  double lookup, widen;       // more for a subscript from an array, and for each narrow element
  // Cycles of the L1 cache for a warp: for each word and line loaded, each sector stored, each turn
  // of the shared banks, and each that an atomic takes there.
  double word_cycles, line_cycles, sector_cycles, bank_cycles, bin_cycles;
  // The time for a byte, over that of cost_of_bytes(): in device memory; and in the L2 cache,
  // fetched, stored, left out of a sector that is stored, and updated atomically.
  double stream_weight, fetch_weight, store_weight, gap_weight, atomic_weight;
  // Bytes that could be streamed instead of starting a run, and of storing parts of its end
  // sectors.
  double run_bytes, split_bytes;
  // That a thread waits: for a round of loads, for a subscript first, and for each instruction.
  double round_seconds, lookup_seconds, instruction_seconds;
  // What ptxas gives a thread: always, for each register that loads fill, and for each point.
  double base_registers, held_share, point_registers;
  MeasuredMargins margins;
} MeasuredMap;

// Fitted to 59 timed sorts, which they predict to about 12%.
typedef struct {
  // Instructions, which stand for turns of the shared banks too. A pair is for records of one
  // word, and for each further word.
  double load;       // to fetch a key and encode it
  double line;       // more, for each further line that its warp's load touches
  double result;     // to decode a rank's record and store it
  double compare[2]; // for a comparison in a network
  double merge[2];   // for a key in a round of merging
  double search;     // for a thread's step towards the start of its share of a merge
  double filter[2];  // to test a key against the bound
  double count;      // to count one digit
  double radix[2];   // for a key in a pass of a radix sort
  double thread;     // for a thread, apart from its keys
  // That a thread waits: for each instruction, for a dependent read of shared memory, and for
  // a radix sort's ticket, tile and chain.
  double instruction_seconds, step_seconds, look_back_seconds;
  // The time for a sector that holds few wanted elements, over that of cost_of_bytes().
  double fetch_weight, store_weight;
  double run_bytes; // that could be streamed instead of starting a run of one digit's keys
} MeasuredSort;

// What decides a rewrite or a fusion before a skeleton has planned it; see estimate.h.
typedef struct {
  double estimate_margin;     // how many times less a rewritten sum's estimate must be
  double atomic_instructions; // that take as long as one atomic on a bin
  int tile_reuse;             // points of a contraction's tile that share an operand
  int address_instructions;   // that a copy may spend on its subscripts, and be as good as a read
  // A reduction is cheaper repeated than stored: within another, or if it could be unrolled.
  int nested_repeats, unrolled_repeats;
  int shortest_stored;      // terms; fewer cost less than a trip to memory
  int shortest_shared;      // terms; one thread takes fewer without wasting much of what it loads
  int few_points;           // far too few to keep a GPU busy
  int statements_in_launch; // that one thread runs, each needing the last, in a launch's time
  int large_clearing;       // elements, whose clearing takes as long as a launch for each slab
  int large_copy;           // elements, below which copying an array costs little beside its launch
  int unsplit_results;      // of a product, that fill the GPU with no need to split its reduction
  int close_columns;        // in rows so short that neighbours meet in the L2 cache
} MeasuredRewrites;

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
  double attention_share[3];     // of what the unit can reach, that `stream` reaches, by Unit
  double mma_share[2];           // where mma.sync is the fastest instruction, and where it is not
  double attention_tile_seconds; // to load its queries and store its results
  // For staggered blocks: how sharply the greatest time wins, the share of a wave that the end of a
  // launch wastes, and the share of a block's time that its place stands empty.
  double overlap_power, last_wave_loss, vacancy_loss;
  double
      part_sector_bytes; // that could be streamed instead of sharing a stored sector with another
  int unrolled_steps;    // of a contraction, past which nvcc spills what it hoists out of them
  MeasuredRewrites rewrites;
  MeasuredMap map;
  MeasuredSort sort;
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
  bool is_staggered;     // its blocks are short, and soon drift out of whole waves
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
bool cost_fits_cache(const Target *target, double bytes); // the L2
// The share of the tensor cores' peak that mma.sync can reach, for types narrower than f64.
double cost_mma_share(const Target *target);
// The time for one busy multiprocessor to issue an instruction for so many threads.
double cost_of_instructions(const Target *target, double instructions);

#endif
