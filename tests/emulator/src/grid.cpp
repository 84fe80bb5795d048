// The scheduler. It keeps a few clusters resident, picks one of their warps at random, and runs
// that warp's lanes in random order until none can go on. Letting one warp get as far ahead as it
// can is what exposes a missing barrier.
#include "grid.hpp"

#include "report.hpp"

#include <algorithm>
#include <cstdio>
#include <list>
#include <string>

Thread *running;
uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace {

// Enough blocks at once to shuffle their order, and few enough for their stacks to stay in cache.
constexpr size_t USUAL_THREADS = 1024, MOST_USUAL_CLUSTERS = 8;
// After this many turns of `while` loops with no thread exiting and no barrier opening, first
// another cluster is let in, and in the end the grid is taken to be stuck.
constexpr uint64_t POLLS_TO_ADMIT = 1 << 14, POLLS_TO_GIVE_UP = 1 << 24;

struct Grid {
  const GridLaunch &launch;
  uint64_t random_state;
  uint64_t admitted = 0;
  uint64_t idle_polls = 0;
  bool is_stuck = false;
  std::list<Cluster> resident = {};
  std::vector<Warp *> queue = {};
};

Grid *grid;

uint64_t volume(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

uint3 position(uint64_t linear, dim3 size) {
  return {unsigned(linear % size.x), unsigned(linear / size.x % size.y),
          unsigned(linear / size.x / size.y)};
}

unsigned random_bits() {
  grid->random_state = grid->random_state * 6364136223846793005U + 1442695040888963407U;
  return grid->random_state >> 33;
}

void enqueue(Warp &warp) {
  if (!warp.is_queued) grid->queue.push_back(&warp);
  warp.is_queued = true;
}

void start_block(Block &block) {
  block.live = int(volume(blockDim));
  block.threads.resize(block.live);
  block.warps.resize((block.live + WARP_SIZE - 1) / WARP_SIZE);
  for (int i = 0; i < block.live; i++) {
    Thread &thread = block.threads[i];
    thread.block = &block;
    thread.warp = &block.warps[i / WARP_SIZE];
    thread.lane = i % WARP_SIZE;
    thread.index = position(i, blockDim);
    thread.warp->lanes = &thread - thread.lane;
    thread.warp->live |= 1U << thread.lane;
    wake(&thread);
  }
  shared_start_block(block);
}

// Clusters start in order, as they do on the device.
void admit_cluster() {
  const dim3 shape = grid->launch.kernel->cluster;
  const uint3 at =
      position(grid->admitted++, {gridDim.x / shape.x, gridDim.y / shape.y, gridDim.z / shape.z});
  Cluster &cluster = grid->resident.emplace_back();
  cluster.blocks.resize(volume(shape));
  for (unsigned rank = 0; rank < cluster.blocks.size(); rank++) {
    Block &block = cluster.blocks[rank];
    const uint3 within = position(rank, shape);
    block.cluster = &cluster;
    block.rank = rank;
    block.index = {at.x * shape.x + within.x, at.y * shape.y + within.y, at.z * shape.z + within.z};
    start_block(block);
    cluster.live += block.live;
  }
}

void run_kernel() {
  running->has_waited = false;
  grid->launch.kernel->invoke(grid->launch.arguments);
  if (grid->launch.is_dependent && !running->has_waited)
    fault("a thread of a dependent launch exits without waiting for the launch before it");
  if (!running->bulk_copies.is_idle())
    fault("a thread exits without waiting for its bulk copy, which still reads shared memory");
}

bool resume(Thread &thread) {
  running = &thread;
  threadIdx = thread.index;
  blockIdx = thread.block->index;
  const bool has_exited = thread.fiber.resume(run_kernel);
  running = nullptr;
  return has_exited;
}

void retire(Thread &thread) {
  grid->idle_polls = 0;
  thread.warp->live &= ~(1U << thread.lane);
  thread.block->cluster->live--;
  if (--thread.block->live == 0) shared_end_block(*thread.block);
  release_partners(thread);
}

void run_warp(Warp &warp) {
  while (warp.ready) {
    const unsigned first = random_bits() % WARP_SIZE;
    const uint64_t twice = uint64_t{warp.ready} << WARP_SIZE | warp.ready;
    const unsigned lane = (first + __builtin_ctzll(twice >> first)) % WARP_SIZE;
    warp.ready &= ~(1U << lane);
    if (resume(warp.lanes[lane])) retire(warp.lanes[lane]);
  }
  warp.is_queued = false;
  std::swap(warp.ready, warp.yielded);
  if (warp.ready) enqueue(warp);
}

void run_random_warp() {
  std::swap(grid->queue[random_bits() % grid->queue.size()], grid->queue.back());
  Warp &warp = *grid->queue.back();
  grid->queue.pop_back();
  run_warp(warp);
  Cluster &cluster = *warp.lanes->block->cluster;
  if (cluster.live) return;
  shared_end_cluster(cluster);
  grid->resident.remove_if([](const Cluster &each) { return each.live == 0; });
}

// Says what the threads of the oldest cluster wait for, with a stack for each kind of wait.
[[noreturn]] void report_deadlock() {
  grid->is_stuck = true;
  for (Block &block : grid->resident.front().blocks) {
    std::map<std::string, std::vector<Thread *>> waiting;
    for (Thread &thread : block.threads)
      if (thread.waits_for) waiting[thread.waits_for].push_back(&thread);
    for (const auto &[what, threads] : waiting) {
      fprintf(stderr, "emulated device: in block (%u, %u, %u), %zu threads wait for %s\n",
              block.index.x, block.index.y, block.index.z, threads.size(), what.c_str());
      resume(*threads.front());
    }
  }
  fault("deadlock in %s", running_kernel_name());
}

void yield(const char *what) {
  running->warp->yielded |= 1U << running->lane;
  wait_for(what);
}

} // namespace

void run_grid(const GridLaunch &launch, uint64_t seed) {
  Grid state{launch, seed};
  grid = &state;
  gridDim = launch.grid;
  blockDim = launch.block;
  shared_start_grid(launch);

  const uint64_t blocks = volume(launch.kernel->cluster), clusters = volume(gridDim) / blocks;
  const size_t most = std::max<size_t>(launch.resident_blocks / blocks, 1);
  size_t limit =
      std::clamp<size_t>(USUAL_THREADS / volume(blockDim) / blocks, 2, MOST_USUAL_CLUSTERS);
  while (state.admitted < clusters || !state.resident.empty()) {
    if (state.idle_polls > POLLS_TO_ADMIT && state.admitted < clusters && limit < most) {
      limit++;
      state.idle_polls = 0;
    }
    while (state.admitted < clusters && state.resident.size() < std::min(limit, most))
      admit_cluster();
    if (state.queue.empty() || state.idle_polls > POLLS_TO_GIVE_UP) report_deadlock();
    run_random_warp();
  }
  grid = nullptr;
}

const char *running_kernel_name() { return grid->launch.kernel->name; }

void wait_for(const char *what) {
  running->waits_for = what;
  running->fiber.suspend();
  running->waits_for = nullptr;
  if (!grid->is_stuck) return;
  print_stack();
  running->fiber.suspend();
}

void wake(Thread *thread) {
  thread->warp->ready |= 1U << thread->lane;
  enqueue(*thread->warp);
}

void wake_all(std::vector<Thread *> &waiters) {
  for (Thread *thread : waiters) wake(thread);
  waiters.clear();
  grid->idle_polls = 0;
}

void emu_poll() {
  if (!running) return;
  grid->idle_polls++;
  yield("the end of a while loop");
}

void emu_interleave() {
  if (random_bits() % 4 == 0) yield("their turn");
}

unsigned emu_lane() { return running->lane; }

void AsyncGroups::commit() { committed.push_back(std::move(open)), open.clear(); }

void AsyncGroups::wait(size_t may_remain) {
  for (; committed.size() > may_remain; committed.erase(committed.begin()))
    for (const Landing &land : committed.front()) land();
}

bool AsyncGroups::is_idle() const {
  return open.empty() && std::all_of(committed.begin(), committed.end(),
                                     [](const auto &group) { return group.empty(); });
}
