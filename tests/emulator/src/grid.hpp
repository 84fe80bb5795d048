// A running kernel: its clusters, blocks, warps and threads, and the ways in which they wait for
// each other. One grid runs at a time, on the host thread that holds the driver's lock.
#ifndef EMULATOR_GRID_HPP
#define EMULATOR_GRID_HPP

#include "abi.hpp"
#include "fiber.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

constexpr int WARP_SIZE = 32;
constexpr unsigned ALL_LANES = ~0U;

struct Block;
struct Cluster;
struct Warp;

// The part of an asynchronous operation that is put off until something waits for it.
using Landing = std::function<void()>;

// Operations in flight, in the groups that commit_group makes and wait_group waits for.
struct AsyncGroups {
  std::vector<Landing> open;
  std::vector<std::vector<Landing>> committed;

  void commit();
  void wait(size_t may_remain);
  bool is_idle() const;
};

// Runs once all its lanes have come. `requests` is null for lanes that take no part.
using WarpAction = void (*)(void *const requests[WARP_SIZE]);

struct Thread {
  Fiber fiber;
  Warp *warp;
  Block *block;
  uint3 index;
  int lane;
  const char *waits_for; // null unless it is suspended
  unsigned partners;     // of the warp-wide operation that it waits at
  WarpAction action;
  void *request;
  unsigned cluster_phase; // at its last arrival on the cluster's barrier
  bool has_waited;        // for the launch before
  AsyncGroups copies, bulk_copies;
};

struct Warp {
  Thread *lanes;
  unsigned live, ready, yielded, meeting; // masks of lanes
  bool is_queued;
  AsyncGroups products;
};

struct Barrier {
  int arrived, votes;
  int expected; // or 0 for every thread that has not exited
  int last_votes;
  unsigned phase;
  std::vector<Thread *> waiters;
};

struct MemoryBarrier {
  int expected, pending;
  int64_t pending_bytes;
  unsigned phase;
  std::vector<Landing> in_flight;
  std::vector<Thread *> waiters;
};

struct Block {
  Cluster *cluster;
  uint3 index;
  unsigned rank; // in its cluster
  int live;
  char *shared; // its window of shared memory
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  Barrier barriers[16];
  std::map<const void *, MemoryBarrier> memory_barriers;
};

struct Cluster {
  std::vector<Block> blocks;
  int live;
  Barrier barrier;
};

struct GridLaunch {
  const EmuKernel *kernel;
  dim3 grid, block;
  unsigned dynamic_shared;
  unsigned shared_limit;    // static and dynamic together
  unsigned resident_blocks; // the most that the device holds at once
  void **arguments;
  bool is_dependent; // it may start before the launch before it has ended
};

// ---- grid.cpp: the scheduler ----

extern Thread *running; // null outside a kernel
void run_grid(const GridLaunch &launch, uint64_t seed);
const char *running_kernel_name();
// Suspends the running thread until wake(). `what` completes "waits for" in a deadlock report.
void wait_for(const char *what);
void wake(Thread *thread);
// Also tells the watch for endless spinning that the grid is getting somewhere.
void wake_all(std::vector<Thread *> &waiters);

// ---- barriers.cpp ----

void meet_warp(unsigned mask, const char *what, WarpAction action, void *request);
// `expected` is a count of threads, or 0 for the whole block.
void block_barrier_arrive(unsigned id, int expected, bool vote, bool waits);
void cluster_barrier_arrive();
void cluster_barrier_wait();
// Completes whatever waited only for a thread that has now exited.
void release_partners(const Thread &exited);

// ---- shared_memory.cpp ----

void shared_start_grid(const GridLaunch &launch);
void shared_start_block(Block &block);
void shared_end_block(Block &block);
void shared_end_cluster(Cluster &cluster);
// The block of the running cluster whose shared memory holds `pointer`.
Block &shared_owner(const void *pointer);
// A shared address has a block's rank above this bit, as on the device.
constexpr int RANK_SHIFT = 24;
constexpr unsigned shared_offset(unsigned address) { return address & ((1U << RANK_SHIFT) - 1); }

#endif
