// Where threads meet: warp-wide operations, a block's barriers and a cluster's. As on the device,
// a thread that has exited is not waited for.
#include "grid.hpp"
#include "report.hpp"

#include <utility>

namespace {

// Runs the operation that `thread` waits at, if all its partners have come to the same one.
void try_meeting(const Thread &thread) {
  Warp &warp = *thread.warp;
  const unsigned lanes = thread.partners & warp.live;
  if (lanes & ~warp.meeting) return;
  void *requests[WARP_SIZE] = {};
  for (int lane = 0; lane < WARP_SIZE; lane++) {
    if (!(lanes >> lane & 1)) continue;
    const Thread &other = warp.lanes[lane];
    if (other.partners != thread.partners || other.action != thread.action) return;
    requests[lane] = other.request;
  }
  thread.action(requests);
  warp.meeting &= ~lanes;
  for (int lane = 0; lane < WARP_SIZE; lane++)
    if (lanes >> lane & 1) wake(&warp.lanes[lane]);
}

void try_opening(Barrier &barrier, int live) {
  if (!barrier.arrived || barrier.arrived < (barrier.expected ? barrier.expected : live)) return;
  barrier.arrived = 0;
  barrier.last_votes = std::exchange(barrier.votes, 0);
  barrier.phase++;
  wake_all(barrier.waiters);
}

struct Shuffle {
  unsigned long long bits, result;
  unsigned source;
};

void shuffle(void *const requests[WARP_SIZE]) {
  for (int lane = 0; lane < WARP_SIZE; lane++) {
    auto *own = static_cast<Shuffle *>(requests[lane]);
    if (!own) continue;
    const auto *source = static_cast<Shuffle *>(requests[own->source % WARP_SIZE]);
    own->result = source ? source->bits : POISON;
  }
}

struct Gather {
  unsigned long long bits, *all;
  unsigned present;
};

void gather(void *const requests[WARP_SIZE]) {
  for (int to = 0; to < WARP_SIZE; to++)
    for (int from = 0; requests[to] && from < WARP_SIZE; from++) {
      if (!requests[from]) continue;
      auto *own = static_cast<Gather *>(requests[to]);
      own->all[from] = static_cast<Gather *>(requests[from])->bits;
      own->present |= 1U << from;
    }
}

} // namespace

void meet_warp(unsigned mask, const char *what, WarpAction action, void *request) {
  Thread &thread = *running;
  if (!(mask >> thread.lane & 1)) fault("a lane is missing from its own mask, %#x", mask);
  thread.partners = mask;
  thread.action = action;
  thread.request = request;
  thread.warp->meeting |= 1U << thread.lane;
  try_meeting(thread);
  wait_for(what);
}

void block_barrier_arrive(unsigned id, int expected, bool vote, bool waits) {
  if (id >= std::size(running->block->barriers) || expected % WARP_SIZE)
    fault("there is no barrier %u for %d threads", id, expected);
  Barrier &barrier = running->block->barriers[id];
  if (barrier.arrived && barrier.expected != expected)
    fault("threads disagree on how many meet at barrier %u", id);
  // The device counts whole warps, so no lane may arrive twice before its neighbours have once.
  if (!waits) emu_shuffle(ALL_LANES, 0, 0);
  barrier.expected = expected;
  barrier.arrived++;
  barrier.votes += vote;
  if (waits) barrier.waiters.push_back(running);
  try_opening(barrier, running->block->live);
  if (waits) wait_for(id ? "a named barrier" : "__syncthreads()");
}

void cluster_barrier_arrive() {
  Cluster &cluster = *running->block->cluster;
  running->cluster_phase = cluster.barrier.phase;
  cluster.barrier.arrived++;
  try_opening(cluster.barrier, cluster.live);
}

void cluster_barrier_wait() {
  Barrier &barrier = running->block->cluster->barrier;
  if (barrier.phase != running->cluster_phase) return;
  barrier.waiters.push_back(running);
  wait_for("the cluster's barrier");
}

void release_partners(const Thread &exited) {
  const Warp &warp = *exited.warp;
  for (int lane = 0; warp.meeting && lane < WARP_SIZE; lane++)
    if (warp.meeting >> lane & 1) try_meeting(warp.lanes[lane]);
  Block &block = *exited.block;
  try_opening(block.barriers[0], block.live);
  try_opening(block.cluster->barrier, block.cluster->live);
}

int emu_barrier(bool vote) {
  block_barrier_arrive(0, 0, vote, true);
  return running->block->barriers[0].last_votes;
}

unsigned long long emu_shuffle(unsigned mask, unsigned long long bits, unsigned source_lane) {
  Shuffle request = {bits, 0, source_lane};
  meet_warp(mask, "a shuffle or __syncwarp()", shuffle, &request);
  return request.result;
}

unsigned emu_gather(unsigned mask, unsigned long long bits, unsigned long long all[WARP_SIZE]) {
  Gather request = {bits, all, 0};
  meet_warp(mask, "a vote", gather, &request);
  return request.present;
}
