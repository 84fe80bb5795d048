// Asynchronous copies: cp.async, and the TMA unit's bulk and tensor copies. A load poisons its
// destination when it is issued and fills it only when it is waited for, and a store reads shared
// memory only then. So touching the bytes at any time in between gives a wrong result.
#include "ptx.hpp"
#include "tensor_map.hpp"

#include <algorithm>
#include <array>

namespace {

// ---- cp.async ----

Action copy_async(const Instruction &in) {
  const bool has_source_size = in.arguments.size() > (in.has("L2::cache_hint") ? 4U : 3U);
  return [&in, has_source_size](Frame &frame) {
    char *to = resolve_address(frame, in[0], Space::BLOCK_SHARED);
    const char *from = resolve_address(frame, in[1], Space::GENERIC);
    const uint32_t size = frame.get(in[2]), read = has_source_size ? frame.get(in[3]) : size;
    std::array<char, 16> bytes = {};
    if (size > bytes.size() || read > size) fault("cp.async of %u of %u bytes", read, size);
    check_access(to, size, size);
    check_access(from, read, size);
    if (read) memcpy(bytes.data(), from, read);
    fill_with_poison(to, size);
    running->copies.open.emplace_back([=] { memcpy(to, bytes.data(), size); });
  };
}

AsyncGroups Thread::*groups_of(const Instruction &in) {
  return in.has("bulk") ? &Thread::bulk_copies : &Thread::copies;
}

Action commit_group(const Instruction &in) {
  return [groups = groups_of(in)](Frame &) { (running->*groups).commit(); };
}

Action wait_group(const Instruction &in) {
  return [&in, groups = groups_of(in)](Frame &frame) { (running->*groups).wait(frame.get(in[0])); };
}

Action wait_all(const Instruction &) {
  return [](Frame &) {
    running->copies.commit();
    running->copies.wait(0);
  };
}

Action arrive_when_copied(const Instruction &in) {
  return [&in, space = state_space(in), increments = !in.has("noinc")](Frame &frame) {
    MemoryBarrier &barrier = find_memory_barrier(resolve_address(frame, in[0], space));
    barrier.pending += increments;
    running->copies.commit();
    auto land = [copies = std::move(running->copies)]() mutable { copies.wait(0); };
    running->copies = {};
    land_on_barrier(barrier, std::move(land), 0, 1);
  };
}

// ---- Bulk and tensor copies ----

// Part of a copy, at `offset` in shared memory. Only its first `inside` bytes are in the tensor.
struct Piece {
  char *global;
  unsigned offset, size, inside;
  bool rounds_to_tf32 = false;
};
using Pieces = std::vector<Piece>;

TensorMap read_tensor_map(const Frame &frame, const Argument &argument) {
  TensorMap map;
  const char *address = resolve_address(frame, argument, Space::GENERIC);
  check_access(address, sizeof map, 64);
  memcpy(&map, address, sizeof map);
  if (map.magic != TensorMap::MAGIC) fault("%p is not a tensor map", address);
  if (map.rank != argument.values.size() - 1) fault("the tensor map has rank %d", map.rank);
  return map;
}

// Cuts a box into the 16-byte pieces that a swizzle moves.
Pieces box_pieces(const Frame &frame, const Argument &argument, unsigned start) {
  const TensorMap map = read_tensor_map(frame, argument);
  const auto corner = [&](unsigned i) { return int64_t{int(frame.get(argument.values[1 + i]))}; };
  const int64_t first_byte = corner(0) * map.element_bytes, end = map.dims[0] * map.element_bytes;
  const unsigned row_bytes = map.box[0] * map.element_bytes;
  if (start % 128) fault("a tensor copy's shared address must be 128-byte aligned");
  if (first_byte % 16) fault("a tensor copy's innermost coordinate must be 16-byte aligned");
  if (row_bytes < map.swizzle_bytes) fault("a box narrower than its swizzle is not emulated");
  unsigned rows = 1;
  for (unsigned i = 1; i < map.rank; i++) rows *= map.box[i];

  Pieces pieces;
  for (unsigned row = 0; row < rows; row++) {
    char *global = map.base;
    bool is_inside = true;
    for (unsigned i = 1, rest = row; i < map.rank; rest /= map.box[i++]) {
      const uint64_t at = corner(i) + rest % map.box[i] * map.steps[i];
      is_inside &= at < map.dims[i];
      global += at * map.strides[i];
    }
    for (int64_t at = first_byte; at < first_byte + row_bytes; at += 16, start += 16) {
      const unsigned inside = is_inside && at >= 0 ? std::clamp<int64_t>(end - at, 0, 16) : 0;
      pieces.push_back(
          {global + at, swizzled(start, map.swizzle_bytes), 16, inside, map.rounds_to_tf32});
    }
  }
  return pieces;
}

Pieces find_pieces(const Instruction &in, const Frame &frame, int shared, int global) {
  const unsigned start = shared_offset(frame.get(in[shared]) + in[shared].offset);
  Pieces pieces;
  if (in.has("tensor")) {
    pieces = box_pieces(frame, in[global], start);
  } else {
    const uint32_t size = frame.get(in[2]);
    if (size % 16) fault("a bulk copy's size, %u, must be a multiple of 16", size);
    pieces = {{resolve_address(frame, in[global], Space::GENERIC), start, size, size}};
  }
  for (const Piece &piece : pieces) {
    if (piece.inside) check_access(piece.global, piece.inside, 16);
    check_access(running->block->shared + piece.offset, piece.size, 16);
  }
  return pieces;
}

// To nearest even. Infinity and NaN are left alone.
void round_to_tf32(char *bytes, unsigned size) {
  for (unsigned at = 0; at < size; at += 4) {
    uint32_t bits;
    memcpy(&bits, bytes + at, 4);
    if (~bits & 0x7f800000) bits = (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffU;
    memcpy(bytes + at, &bits, 4);
  }
}

void load_into(const Block &block, const Pieces &pieces, unsigned barrier_address) {
  char *shared = block.shared;
  int64_t bytes = 0;
  MemoryBarrier &barrier = find_memory_barrier(shared + shared_offset(barrier_address));
  for (const Piece &piece : pieces) {
    fill_with_poison(shared + piece.offset, piece.size);
    bytes += piece.size;
  }
  const auto land = [=] {
    for (const Piece &piece : pieces) {
      if (piece.inside < piece.size) memset(shared + piece.offset, 0, piece.size);
      if (piece.inside) memcpy(shared + piece.offset, piece.global, piece.inside);
      if (piece.rounds_to_tf32) round_to_tf32(shared + piece.offset, piece.inside);
    }
  };
  land_on_barrier(barrier, land, bytes, 0);
}

Action bulk_load(const Instruction &in) {
  return [&in, barrier = in.has("tensor") ? 2 : 3, space = state_space(in),
          is_multicast = in.has("multicast::cluster")](Frame &frame) {
    const Pieces pieces = find_pieces(in, frame, 0, 1);
    const std::vector<Block> &blocks = running->block->cluster->blocks;
    const unsigned ranks = is_multicast
                               ? uint16_t(frame.get(in[barrier + 1]))
                               : 1U << shared_owner(resolve_address(frame, in[0], space)).rank;
    if (ranks >> blocks.size()) fault("the multicast mask %#x names no block", ranks);
    for (const Block &block : blocks)
      if (ranks >> block.rank & 1)
        load_into(block, pieces, frame.get(in[barrier]) + in[barrier].offset);
  };
}

// A piece that starts inside the tensor is stored whole, even past the end of its row.
Action bulk_store(const Instruction &in) {
  return [&in](Frame &frame) {
    const Pieces pieces = find_pieces(in, frame, 1, 0);
    for (const Piece &piece : pieces)
      if (piece.inside) check_access(piece.global, piece.size, 16);
    running->bulk_copies.open.emplace_back([pieces, shared = running->block->shared] {
      for (const Piece &piece : pieces)
        if (piece.inside) memcpy(piece.global, shared + piece.offset, piece.size);
    });
  };
}

Action bulk_copy(const Instruction &in) {
  if (!in.has("global") || in.has("im2col")) in.refuse();
  return state_space(in) == Space::GENERIC ? bulk_store(in) : bulk_load(in);
}

Action bulk_prefetch(const Instruction &in) {
  return [&in, is_tensor = in.has("tensor")](Frame &frame) {
    if (is_tensor) return;
    const uint32_t size = frame.get(in[1]);
    if (size % 16) fault("a bulk prefetch's size, %u, must be a multiple of 16", size);
    check_access(resolve_address(frame, in[0], Space::GENERIC), size, 16);
  };
}

} // namespace

const Opcode COPY_OPCODES[] = {
    {"cp.async.ca", copy_async},
    {"cp.async.cg", copy_async},
    {"cp.async.commit_group", commit_group},
    {"cp.async.wait_group", wait_group},
    {"cp.async.wait_all", wait_all},
    {"cp.async.mbarrier.arrive", arrive_when_copied},
    {"cp.async.bulk", bulk_copy},
    {"cp.async.bulk.prefetch", bulk_prefetch},
    {"cp.async.bulk.commit_group", commit_group},
    {"cp.async.bulk.wait_group", wait_group},
    {nullptr, nullptr},
};
