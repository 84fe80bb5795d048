// The GPU that code is planned for: its limits, its rates, and how many blocks fit on it.
#ifndef IR_TARGET_H
#define IR_TARGET_H

#include <stdbool.h>
#include <stdint.h>

// What every supported GPU has in common.
enum { WARP_SIZE = 32, MAX_GRID_YZ = 65535, MAX_BLOCK_Z = 64 };
enum { SECTOR_BYTES = 32, CACHE_LINE_BYTES = 128, BANK_COUNT = 32, BANK_BYTES = 4 };
enum { NARROWEST_ACCESS = 4, WIDEST_ACCESS = 16 }; // bytes that a thread moves as one vector
enum { PORTABLE_CLUSTER = 8 };                     // blocks, on any whole GPU that has clusters
enum { SHORT_LOOP = 1 << 30 }; // a loop that ends by this has room in an int for its step

typedef struct {
  int sm; // 90 for sm_90
  // The code must also build for and run on every other supported architecture, as CUDA emitted
  // without --arch does: newer instructions may appear only in helpers that fall back.
  bool is_portable;
  const char *model; // the card whose counts and rates these are, unless a real device gave them
  int multiprocessors;
  int threads_per_sm, blocks_per_sm, registers_per_sm;
  int threads_per_block, registers_per_thread;
  int register_granule, register_partitions; // registers are given to warps in granules
  int shared_per_sm, shared_per_block, shared_reserved, shared_granule; // bytes
  int cluster_limit; // most blocks in a cluster; 1 without clusters
  int64_t l2_bytes, memory_bytes;
  double bytes_per_second;                      // peak, of device memory
  double f32_flops, f64_flops, tensor_16_flops; // peak, per second
} Target;

// The defaults for an architecture. An unlisted one gets those of the nearest discrete card below
// it, and anything before sm_75 is refused.
bool target_for_sm(int sm, Target *target);
// The same from a name such as "sm_90" or "sm_90a".
bool target_for_name(const char *name, Target *target);
// What to plan for when there is neither a device nor --arch.
Target target_portable(void);
// What to plan for so that code for an older architecture also keeps to `device`'s limits.
Target target_within(Target older, const Target *device);

typedef enum {
  OCCUPANCY_THREADS,
  OCCUPANCY_BLOCKS,
  OCCUPANCY_REGISTERS,
  OCCUPANCY_SHARED,
} OccupancyLimit;

typedef struct {
  int blocks, warps; // resident on one multiprocessor; 0 if the block cannot run
  double fraction;   // of the warps it can hold
  OccupancyLimit limit;
} Occupancy;

Occupancy target_occupancy(const Target *target, int threads, int registers, int shared_bytes);

#endif
