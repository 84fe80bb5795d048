// The measured constants of the cost model (cost.h), and the crossovers of the choices that it does
// not price. This file says what each means, and measured.c has the values.
#ifndef PLAN_MEASURED_H
#define PLAN_MEASURED_H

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

// For one access of a tile; see usage.h. The constants for accesses, maps and rows are fitted to
// bench/tilings.tsv without the held-out half of the field, but for a few that it does not settle.
typedef struct {
  // Instructions: for a point's guard, and for an access with its address.
  double guard, load, store, shared;
  // More for a subscript from an array, for a padded read, and for each narrow element.
  double lookup, padding, widen;
  // Cycles of the L1 cache for a warp: for each word and line loaded, each sector stored, each turn
  // of the shared banks, and each that an atomic takes there.
  double word_cycles, line_cycles, sector_cycles, bank_cycles, bin_cycles;
  // And for each turn of a load whose conflicts are known (banks.h): there, and in a shared tile.
  double turn_cycles, shared_turn_cycles;
  // The time for a byte in the L2 cache, over that of cost_of_bytes(): fetched, stored, left out of
  // a sector that is stored, and updated atomically.
  double fetch_weight, store_weight, gap_weight, atomic_weight;
  // Bytes that could be streamed instead of starting a run, and of storing parts of its end
  // sectors.
  double run_bytes, split_bytes;
  int bin_conflicts;    // among the lanes of a warp, if they are spread at random
  int cached_row_bytes; // of a row whose scattered elements stay in the L1 cache
  double cast[2];     // instructions as term_cost() counts them, between an integer and f32 or f64
  double tested_load; // more instructions for a load that waits for a test of its own subscripts
  double function_surplus[2]; // of the cost of a library's function in f32 and in f64; see Tally
  double missed_bytes; // that could be streamed instead of fetching one element from device memory
} MeasuredAccess;

typedef struct {
  // Instructions: for a thread to start and for each open axis, and for each that term_cost()
  // counts.
  double thread, arithmetic;
  double serial_arithmetic; // the same, in a thread that loops
  double stream_weight;     // the time for a byte of device memory, over that of cost_of_bytes()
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
  int cheap_key;    // instructions that cost less to repeat than to store
} MeasuredSort;

typedef struct {
  // Instructions: for a thread to start, for each plane that it walks, and for each that
  // term_cost() counts.
  double thread, plane, arithmetic;
  double global, shared, shuffle, barrier; // for an access, with its address
  // What ptxas gives a thread: always, and for each word that lasts from one plane to the next.
  double base_registers, lasting_share;
  // That a warp waits: for each instruction, more if a thread has only one point, and for a round
  // of loads.
  double instruction_seconds, dependence_seconds, round_seconds;
  double halo_weight; // the time for a byte that is read again, over cost_of_bytes()
  double margin;      // the share of the other skeletons' time that it must save
  double clamp;       // instructions for each word of a plane that may be extended past an edge
  double integer;     // the time for an operation on integers, over that in f32
} MeasuredStencil;

typedef struct {
  // Instructions: to start a step and each trip of it, for a point's guard, and for an access.
  double step, trip, point, shared, global;
  int dear_value;  // that are worth registers to share between points
  double position; // to combine two states of an argmax
  // That a block waits: for each instruction of a thread, for a round of loads from shared memory
  // and from the L2 cache, for a round of shuffles, and for each part of a fold.
  double instruction_seconds, shared_seconds, cached_seconds, shuffle_seconds, part_seconds;
  double looped_loads;                                 // in such a round, from a loop in one thread
  double block_seconds, cluster_seconds, grid_seconds; // for a barrier across each
  double cluster_reach;    // the share of the multiprocessors that large clusters can fill
  double queueing_share;   // of the time that each other block is busy, for which a block waits
  double bytes_per_second; // between one block and the L2 cache
  int base_registers, fold_registers; // that ptxas gives a thread: always, and for a fold's loads
  double margin;                      // the share of the launches' time that it must save
} MeasuredResident;

// What decides a rewrite or a fusion before a skeleton has planned it; see estimate.h.
typedef struct {
  double estimate_margin;     // how many times less a rewritten sum's estimate must be
  double atomic_instructions; // that take as long as one atomic on a bin
  int tile_reuse;             // points of a contraction's tile that share an operand
  int address_instructions;   // that a copy may spend on its subscripts, and be as good as a read
  // A reduction is cheaper repeated than stored: within another, or if it could be unrolled.
  int nested_repeats, unrolled_repeats;
  int shortest_shared;      // terms; one thread takes fewer without wasting much of what it loads
  int few_points;           // far too few to keep a GPU busy
  int statements_in_launch; // that one thread runs, each needing the last, in a launch's time
  int large_clearing;       // elements, whose clearing takes as long as a launch for each slab
  int large_copy;           // elements, below which copying an array costs little beside its launch
  int unsplit_results;      // of a product, that fill the GPU with no need to split its reduction
  int close_columns;        // in rows so short that neighbours meet in the L2 cache
  int copied_elements;      // of a whole array, that take as long as one point through a buffer
  int searched_keys;        // whose pairs are compared in the time of a launch or two
  double wide_atomic_weight; // the time for a byte of atomics on f64, over that of cost_of_bytes()
  int shortest_parted;       // terms of an inner sum that may be worth a product's tiles
  int fullest_bucket;        // a scatter's most popular row may take 1 / this of its points
  // The share of its time that must be saved by a stream, which the model knows less well than a
  // product; and by a fold of an inner dimension, whose other arrays are then read across rows.
  double stream_margin, inner_fold_margin;
} MeasuredRewrites;

// What decides a reduction's default skeleton, in instructions; see estimate.h.
typedef struct {
  double term, meeting; // to load and combine a term, and for a team to combine its threads' totals
  double team_share;    // the terms that a team's thread takes, however many threads there could be
  // A term's time in a thread alone, over that in a team: if its row is one stretch that it alone
  // reads, or several; if other rows read it too; and if the thread's own points share their loads.
  double own_row, own_window, shared_row, sliding_window;
  double least_tile;     // results that a block of `contract` computes, however few there are
  double held_operands;  // that a thread of `map` keeps for a patch of a short product's results
  double range_test;     // for a result's share of testing whether its row lies in a group's range
  double masked_element; // to stage an element of an operand under a mask
  double scattered_term; // to add a product to the row that a key picks
} MeasuredDefaults;

// The share of its price that a candidate for `reduce` or `scan` must save, for each step away from
// the plainest.
typedef struct {
  double fewer, more; // each halving or doubling of a thread's points
  double many;        // besides, each doubling after the first
  double open;        // and each along a rounded length, where points have guards
  double heavy;       // each doubling of the bytes that they read, past what registers hold easily
  double ragged; // each halving of a warp's threads on a row that may be far longer than the mean
  double row, team;                 // each doubling of the rows in a thread, and in a large block
  double split_along, split_across; // each doubling of the blocks that share a row
  double cluster, staged, chain;
  double overflow;           // a staged row that does not all fit
  double narrow;             // single elements, where it could have vectors
  double snug, snug_seconds; // a compilation for one open length; and a time besides
} MeasuredRowMargins;

// For `reduce` and `scan`, whose blocks walk along rows.
typedef struct {
  // Instructions.
  double thread, step, fringe; // to start each
  double access, arithmetic;   // for each that a Usage counts
  double division;             // more, for an access whose subscript divides the column
  double ragged_point;         // more, for a point of a row whose ends vary
  double row;                  // for each operation on a whole row's values
  double fold, scan;           // for each word of a state, at each point
  double follow;               // to move each word of a follower, at each step
  double shuffle, exchange;    // to pass a word between lanes, or read it from shared memory
  double cluster_exchange;     // to send it to each block of a cluster
  double fill, staged;         // for a load that stages a row, and one that reads it back
  double dead_share;           // of a point's, that one past the row's end takes

  // Waiting.
  double round_seconds;      // for loads from device memory
  double cached_seconds;     // or from the L2 cache
  double prefetched_seconds; // or that were asked for earlier
  double word_seconds;       // more, for each word of them
  double loads_in_flight;    // the most in one such round
  double lookup_seconds;     // for a subscript from an array
  double checked_seconds;    // more, for each point that has its own
  double instruction_seconds, shuffle_seconds, cluster_seconds;
  double barrier_seconds;              // for each doubling of its warps
  double fill_seconds, staged_seconds; // for each byte that a block stages, and each staged step
  double link_seconds, relay_seconds;  // for a chain's earlier tiles, and from link to link
  double merge_seconds;                // for each turn of a launch that combines partial results
  double start_seconds;                // that a multiprocessor takes to start a block
  double ragged_spread;                // how much longer than the mean the longer of two rows is

  // The time for a byte, over that of cost_of_bytes().
  double read_weight, write_weight, partial_weight;
  double cached_weight; // the share of that, if the L2 cache has them all
  // More, for each halving of a stretch along or across rows, and for each doubling of the steps
  // and of the rows under way.
  double along_loss, across_loss, drift_loss, stream_loss;

  // Times what a Usage counts.
  double cache_weight, line_cycles;   // of the L1 cache, and more for each line
  double fetch_weight, lookup_weight; // from the L2 cache, and more for what is looked up
  double along_weight, across_weight; // wasted, by how the rows lie
  double unaligned_bytes;             // wasted by each run that starts within a sector

  // Shares of the L2 cache. Of so many bytes, a launch finds half there, and so does a later sweep.
  double cached_share, reread_share;

  // What ptxas gives a thread.
  double base_registers, held_share;          // always, and for each that its loads fill
  double point_registers, scan_registers;     // for a word that is held between sweeps, or scanned
  double state_registers, follower_registers; // for a word of a state, and more for a follower's
  double division_registers;

  // Waves.
  double waiting_power;  // how sharply the greater wins, of issuing and waiting
  double moving_power;   // and of those and moving
  double wave_drift;     // how soon blocks drift out of whole waves
  double last_wave_loss; // of a block's life, that the end of a launch then wastes
  double vacancy_loss;   // of that, for which its place stands empty
  // For each doubling of a cluster whose blocks have a multiprocessor each: how much longer they
  // wait, and memory does.
  double cluster_loss, cluster_drag;
  int cached_power;       // how sharply a launch's bytes cease to fit the L2 cache
  int long_stretch_bytes; // that memory streams at its full rate
  MeasuredRowMargins margins;
  // A thread that stores more words in a step of a sweep that folds has so many registers that it
  // takes this many times as long.
  double stored_words, storing_drag;
} MeasuredRows;

// For a contraction on the ordinary units, fitted to matrix products.
typedef struct {
  // Instructions: for each word that a thread loads in a slice, beyond the share of its results
  // that those hide; for each that it stages; and for a step.
  double load, hidden_loads, staged, step;
  double issue_share;                // of the peak
  double tile_cycles, result_cycles; // to start and end a tile, and for each of a thread's results
  double long_step_margin;           // of its price, that a step longer than the usual must save
  int unstaged_steps;                // whose loads wait together, where no barrier parts them
  int many_slots;      // results that leave a thread short of registers, and hide its loads
  int wide_division;   // instructions to divide 64-bit indices
  int spare_registers; // beside a thread's results and operands
  int carry_registers; // to spare, for a thread to carry its addresses
  int short_reduction; // terms, after which dividing to place each result shows
  int busy_warps;      // resident, if their threads have many slots
} MeasuredSimt;

// For a `stream` on one unit.
typedef struct {
  double share;           // of the unit's peak, that its products reach
  double step, copy;      // instructions: for a thread's step, and to stage 16 bytes
  double lone;            // of the time that a warp's instructions take, how much it is held up for
  double latency_seconds; // that it waits in each step besides
  double registers;       // that ptxas gives a thread beside its fragments
} MeasuredStreamUnit;

// Fitted to timed tilings of attention, its backward pass and an MLP.
typedef struct {
  MeasuredStreamUnit units[3], emulated; // by Unit, and for f32 in pieces
  // Instructions at each point: under a softmax or not, and for each that term_cost() counts. A
  // rough function takes a share of those.
  double softmax, point, map, rough;
  double rescale, spill;  // in each step: for a sum under a softmax, and for a spilled register
  double key_step;        // and for what the producer stages by key
  double result, unboxed; // for each, and for one of wgmma that has no room for a box
  double left_share;      // of the keys, that a mask from arrays leaves
  double edge_weight;     // of the keys on the edge of a mask
  double fetch_speedup;   // of a multiprocessor's tiles, over its share of device memory
  double bytes_in_flight; // for a multiprocessor to draw that share
  double overlap_power;   // how sharply the greater of two times wins
  // Waiting: for a step's tiles, in each tile of rows, for its rows, for a new block, and for each
  // part in a merge.
  double trip_seconds, tile_seconds, rows_seconds, block_seconds, part_seconds;
  double last_wave_loss; // of a wave of uneven tiles
  double room_margin;    // of its price, that a ring as large as shared memory must save
  double split_seconds;  // that a split must save, for its scratch and its further kernels
  int least_sharing;     // scores with one test of a pattern, for a survey of it to pay
  int decoding_rows;     // up to which it is planned for keys that grow from one call to the next
  // A thread's registers: the most for its fragments, those that it needs beside them, and more to
  // hold its rows or to test a mask from arrays.
  int fragment_registers, other_registers, extra_registers;
  int lean_producer_registers; // that a producer keeps beside three warpgroups of consumers
} MeasuredStream;

// For a contraction on any unit.
typedef struct {
  int stalling_results;  // of a thread, whose stores take twice their bytes' time
  int staggered_results; // that stall at most, if one consumer leads the other
  int cut_bytes;         // that could be streamed instead of cutting a misaligned row
  int short_reduction;   // terms, up to which guards at a tile's edges show
  int many_tiles;        // on a multiprocessor, likewise
  int fold_waves;        // that spans are cut for, so that the last is a small part
  int shortest_span;     // tiles
  int bytes_ahead;       // that hide the latency of cp.async
  int packed_products;   // that repay a launch which packs an operand
  int packed_reuse;      // of an element, likewise
  int leading_results;   // of a thread, from which one consumer should lead the other
  int thin_columns;      // on a multiprocessor, for a thin product's empty boxes to pay
  double cut_margin;     // how many times faster a box that pads more to cut less must be
  int batched_channels;  // that fill a tile well enough for a filter's taps to be a batch
  int thin_side;         // of a tile of mma.sync that mostly waits for memory
  int thin_rows;         // up to which a whole product does
  int filter_taps;       // up to which a sliding axis is a filter's; the usual have at most 7
  int unrolled_growth;   // results for each term, from which a window is unrolled into a copy
} MeasuredContract;

// For a map's sliding window, in points. It is a line if it has one index, and lies across channels
// if it does not slide along the fastest axis.
typedef struct {
  int step;             // in all of one step
  int outer_step;       // at most, along an index other than the last
  int correlation_step; // where two axes slide past each other
  int unrolled_line, unrolled_line_across,
      unrolled_box_across; // the most that are unrolled with the rest of the statement
  int whole_line, whole_row, whole_line_across; // the longest last index that one step takes whole
  int line_step, short_step, row_step;          // along a longer one
  int long_row, many_channels;   // from which a box across channels goes a row at a time
  int shortest_run, longest_run; // of a thread
  int short_window;              // that a thread's points gain nothing by sharing
  int evened_run;                // from which an open extent's runs are evened
  int few_runs;                  // that cover an extent, up to which they are evened
} MeasuredSliding;

// For a scatter's private bins.
typedef struct {
  int bytes;         // in each block
  int points;        // for each bin, that repay merging every block's
  int sliced_points; // that repay clearing it, where few blocks share a slice
  int slice_points;  // and in the whole slice
  int threads;       // in a block: few blocks, so few copies of the bins to merge
} MeasuredBins;

// What ptxas makes of a thread, in registers.
typedef struct {
  int held_in_large_block;   // past which only one such block may fit
  int streamed_window;       // of which it can hold a part at a time
  int large_budget;          // the most that leaves room for three small blocks
  int budgeted_instructions; // for each byte stored, up to which a budget gains
  int beside_columns;        // for addresses, the row's values and what is being computed
  int beside_totals;         // of a scan, likewise
  int kept_instructions;     // that are worth one for each element of a row
  int loop_budget;           // for a loop with many reads
  int stencil_budget;        // for a thread's window, and to work in
} MeasuredRegisters;

// For a loop within a map's thread, which fetches a stretch of its iterations together.
typedef struct {
  int usual_steps, most_steps; // in a stretch
  int held_bytes;              // of registers for a stretch of the thread's own rows
  int held_registers;          // for one that looks ahead
  int few_reads, many_reads;   // in an iteration, past which stretches are shorter
  int cheap_iteration;         // instructions
  int few_threads;             // on a multiprocessor, that leave the memory idle
  int threads; // in a block, so that few points still spread over every multiprocessor
} MeasuredLoops;

// For the rows that are far longer than the mean; see plan/skeleton/reduce/long_rows.h.
typedef struct {
  // A row is long past so many steps of the first launch, and so many points.
  int first_steps, shortest_long;
  double least_gain; // times that length that a row could have, for a further launch to pay
  // What a lane takes at once there: points, and their instructions.
  int points_at_once, step_instructions;
  int part_steps, shortest_part; // that repay publishing a part's results
  int most_parts;                // of one row, which keep the memory busy
  int most_gathered;             // parts that a lane should combine
  int resident;                  // blocks on a multiprocessor
} MeasuredLongRows;

// Where one way of doing something overtakes another, for choices that come before any price.
typedef struct {
  int threads_to_fill;       // on a multiprocessor, to keep the memory busy
  int last_block_parts;      // that a thread combines in less time than a launch would take
  int shortest_peeled;       // a misaligned row that a scan should read by vectors
  int shortest_shared_row;   // whose threads should load vectors of it in a range that they share
  int shortest_crossed;      // side of a read across the rows that the caches no longer serve
  int reused_share;          // a read gains from reuse if it is 1 / this of the largest
  int prefetch_kib;          // ahead: this gains 3% on a softmax, and four times it loses 10%
  int streamed_words;        // loaded for each point, past which ptxas holds only part of a window
  double addresses_per_byte; // stored, past which a thread gains a tenth from constant distances
  int fewest_shared;         // elements of a row that a thread's run should share
  int longest_sharing_run;   // points that can
  int staged_row_bytes;      // past which a shared tile gains nothing
  int sent_to_cluster;       // results of a fold, past which a block first combines its own
  int link_blocks;           // that a link of a chained scan spans
  int column_threads;        // on a multiprocessor, that column folds gain from
  int short_axis;            // below which the cache transposes well enough
} MeasuredLimits;

// Every measured constant of the model. They are an H100's. Rates are shares of a target's own
// peaks, so another architecture is priced from its own limits.
typedef struct {
  double launch_seconds;            // for a launch within a graph, however little it does
  double overlapped_seconds;        // of that, which a dependent launch saves
  double longest_dependent_seconds; // for a launch to gain by being one
  double stream_launch_seconds;     // for a launch from a stream that waits for the one before
  double memory_share;              // of device memory's peak, that streaming reaches
  double cache_speedup;             // of the L2 cache over device memory
  double tile_speedup;    // the same, for whole tiles that many blocks read at about one time
  double cached_share;    // of the L2 cache, that one launch can leave for the next
  double overlap_loss;    // of the lesser of computing and moving, that shows
  double lone_warp_pace;  // that one warp for each scheduler reaches
  int busy_warps;         // resident, that keep a multiprocessor's ordinary units busy
  int usual_registers;    // that ptxas gives a thread that loops or reduces alone
  double bytes_in_flight; // for a multiprocessor to draw its share of memory
  double thread_bytes_in_flight;        // that a thread usually has
  double cache_trip_seconds;            // to the L2 cache and back
  double prefetched_trip_seconds;       // to a line that the thread asked for earlier
  double f64_latency;                   // of an instruction, over that in f32
  double wgmma_step_seconds;            // from one wgmma to the next that needs its result
  double issue_share;                   // of the peak, for instructions as term_cost() counts them
  double dependent_instruction_seconds; // in a thread that has its scheduler to itself
  double lone_sector_weight;            // the time for its bytes, over that of cost_of_bytes()
  double misaligned_sectors;  // such sectors that a fragment's result costs, in a misaligned row
  double f64_mma_pace;        // over that of the 16-bit types, whose loads show more
  double gather_instructions; // to find, test and stage a single element for the tensor cores
  double atomic_seconds;      // for one to global memory, on a multiprocessor's own path
  double sustained_share[3];  // of a contraction's pace in a short burst, by Unit
  double mma_share[2];        // where mma.sync is the fastest instruction, and where it is not
  // For staggered blocks: how sharply the greatest time wins, the share of a wave that the end of a
  // launch wastes, and the share of a block's time that its place stands empty.
  double overlap_power, last_wave_loss, vacancy_loss;
  double part_sector_bytes; // that could be streamed instead of sharing a stored sector
  int unrolled_steps;       // of a contraction, past which nvcc spills what it hoists out of them
  int padded_steps;         // past which filling the last with zeros costs 5% or less
  // Instructions that take as long as a lone thread's load: of what other threads load too, and of
  // a line that no other lane shares.
  double repeated_load_instructions, own_line_instructions;
  // What a skeleton must save to take a region from its default: a share, and seconds beside.
  double bid_margin, bid_seconds, open_bid_seconds;
  // The share of its time that any other change must save, so that a near tie keeps what was
  // written.
  double least_saving;
  MeasuredDefaults defaults;
  MeasuredRewrites rewrites;
  MeasuredAccess access;
  MeasuredMap map;
  MeasuredSort sort;
  MeasuredRows rows;
  MeasuredSimt simt;
  MeasuredStream stream;
  MeasuredContract contract;
  MeasuredSliding sliding;
  MeasuredBins bins;
  MeasuredRegisters registers;
  MeasuredLoops loops;
  MeasuredLongRows long_rows;
  MeasuredLimits limits;
  MeasuredStencil stencil;
  MeasuredResident resident;
} Measured;
extern const Measured MEASURED;

#endif
