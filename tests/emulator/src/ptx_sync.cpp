// PTX's barriers: named ones, the cluster's, and mbarriers, whose state is kept beside the block
// and not in the eight bytes of shared memory that stand for it.
#include "ptx.hpp"

namespace {

constexpr int64_t MAX_BARRIER_COUNT = (1 << 20) - 1;

Action block_barrier(const Instruction &in) {
  if (in.has("red")) in.refuse();
  return [&in, waits = !in.has("arrive")](Frame &frame) {
    const int expected = in.arguments.size() > 1 ? int(frame.get(in[1])) : 0;
    block_barrier_arrive(frame.get(in[0]), expected, false, waits);
  };
}

Action warp_barrier(const Instruction &in) {
  return [&in](Frame &frame) { emu_shuffle(frame.get(in[0]), 0, 0); };
}

Action cluster_barrier(const Instruction &in) {
  return [step = in.has("arrive") ? cluster_barrier_arrive : cluster_barrier_wait](Frame &) {
    step();
  };
}

Action elect(const Instruction &in) {
  return [&in](Frame &frame) {
    unsigned long long unused[WARP_SIZE];
    const unsigned leader = __builtin_ctz(emu_gather(frame.get(in[1]), 0, unused));
    frame.set(in[0].values.front(), leader);
    frame.set(in[0].values.back(), leader == emu_lane());
  };
}

Action sleep(const Instruction &) {
  return [](Frame &) { emu_poll(); };
}

// Launches never overlap here, so there is nothing to wait for.
Action control_dependents(const Instruction &in) {
  return [waits = in.has("wait")](Frame &) { running->has_waited |= waits; };
}

Action trap(const Instruction &) {
  return [](Frame &) { fault("trap"); };
}

// ---- mbarriers ----

void update(MemoryBarrier &barrier, int64_t bytes, int arrivals) {
  barrier.pending_bytes += bytes;
  barrier.pending -= arrivals;
  if (barrier.pending < 0) fault("more threads arrive on an mbarrier than it expects");
  if (std::abs(barrier.pending_bytes) > MAX_BARRIER_COUNT)
    fault("an mbarrier's byte count overflows");
  if (barrier.pending || barrier.pending_bytes) return;
  barrier.phase++;
  barrier.pending = barrier.expected;
  wake_all(barrier.waiters);
}

// Copies land one at a time, and only as far as the phase that is waited for needs them.
bool has_completed(MemoryBarrier &barrier, unsigned parity) {
  while (barrier.phase % 2 == parity && !barrier.in_flight.empty()) {
    const Landing land = std::move(barrier.in_flight.front());
    barrier.in_flight.erase(barrier.in_flight.begin());
    land();
  }
  return barrier.phase % 2 != parity;
}

Action initialize(const Instruction &in) {
  return [&in, space = state_space(in)](Frame &frame) {
    char *address = resolve_address(frame, in[0], space);
    const int count = int(frame.get(in[1]));
    check_access(address, 8, 8);
    if (count < 1 || count > MAX_BARRIER_COUNT) fault("an mbarrier cannot expect %d", count);
    fill_with_poison(address, 8);
    shared_owner(address).memory_barriers[address] = {count, count, 0, 0, {}, {}};
  };
}

Action invalidate(const Instruction &in) {
  return [&in, space = state_space(in)](Frame &frame) {
    const char *address = resolve_address(frame, in[0], space);
    shared_owner(address).memory_barriers.erase(address);
  };
}

// The state that it gives is the phase in which it arrived.
Action arrive(const Instruction &in) {
  return [&in, space = state_space(in), expects = in.has("expect_tx")](Frame &frame) {
    MemoryBarrier &barrier = find_memory_barrier(resolve_address(frame, in[1], space));
    const int count = in.arguments.size() > 2 ? int(frame.get(in[2])) : 1;
    frame.set(in[0], barrier.phase);
    update(barrier, expects ? count : 0, expects ? 1 : count);
    emu_interleave();
  };
}

Action expect_bytes(const Instruction &in) {
  return [&in, space = state_space(in)](Frame &frame) {
    update(find_memory_barrier(resolve_address(frame, in[0], space)), int(frame.get(in[1])), 0);
  };
}

// try_wait may suspend a thread for as long as it likes, so here it always succeeds.
Action wait(const Instruction &in) {
  return [&in, space = state_space(in), suspends = in.has("try_wait")](Frame &frame) {
    MemoryBarrier &barrier = find_memory_barrier(resolve_address(frame, in[1], space));
    const unsigned parity = frame.get(in[2]) % 2;
    while (suspends && !has_completed(barrier, parity)) {
      barrier.waiters.push_back(running);
      wait_for("an mbarrier");
    }
    frame.set(in[0], has_completed(barrier, parity));
  };
}

} // namespace

MemoryBarrier &find_memory_barrier(const void *address) {
  Block &owner = shared_owner(address);
  if (!owner.live) fault("an mbarrier is used after its block has exited");
  const auto found = owner.memory_barriers.find(address);
  if (found == owner.memory_barriers.end()) fault("an mbarrier is used before it is initialised");
  if (memcmp(address, &POISON, sizeof POISON) != 0) fault("an mbarrier has been overwritten");
  return found->second;
}

void land_on_barrier(MemoryBarrier &barrier, Landing land, int64_t bytes, int arrivals) {
  barrier.in_flight.emplace_back([=, &barrier, land = std::move(land)] {
    land();
    update(barrier, -bytes, arrivals);
  });
  wake_all(barrier.waiters);
}

const Opcode SYNC_OPCODES[] = {
    {"bar", block_barrier},
    {"barrier", block_barrier},
    {"bar.warp", warp_barrier},
    {"barrier.cluster", cluster_barrier},
    {"elect", elect},
    {"nanosleep", sleep},
    {"griddepcontrol", control_dependents},
    {"trap", trap},
    {"mbarrier.init", initialize},
    {"mbarrier.inval", invalidate},
    {"mbarrier.arrive", arrive},
    {"mbarrier.expect_tx", expect_bytes},
    {"mbarrier.try_wait", wait},
    {"mbarrier.test_wait", wait},
    {nullptr, nullptr},
};
