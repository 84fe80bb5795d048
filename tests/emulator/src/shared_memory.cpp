// Each resident block has a window of shared memory: the dynamic part first, then each static
// array as threads come to its declaration. Arrays start out poisoned, and AddressSanitizer guards
// the gaps between them, and the whole window once its block has exited.
#include "grid.hpp"
#include "report.hpp"

#include <algorithm>
#include <sys/mman.h>

namespace {

constexpr unsigned WINDOW_BYTES = 512 << 10, DYNAMIC_OFFSET = 1024, GAP_BYTES = 256;
constexpr unsigned STATIC_LIMIT = 48 << 10;

struct Region {
  const void *site; // null for the dynamic part
  unsigned offset, size;
};

auto &free_windows = *new std::vector<char *>;
auto &live_windows = *new std::vector<char *>;
auto &regions = *new std::vector<Region>;
unsigned static_bytes, shared_limit;

char *take_window() {
  if (!free_windows.empty()) {
    char *window = free_windows.back();
    free_windows.pop_back();
    return window;
  }
  void *window =
      mmap(nullptr, WINDOW_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (window == MAP_FAILED) fault("no memory for a block's shared memory");
  forbid_access(window, WINDOW_BYTES);
  return static_cast<char *>(window);
}

void open_region(char *window, const Region &region) {
  allow_access(window + region.offset, region.size);
  fill_with_poison(window + region.offset, region.size);
}

const Region &add_region(const void *site, unsigned size, unsigned alignment) {
  static_bytes += size;
  if (static_bytes > STATIC_LIMIT || static_bytes + regions.front().size > shared_limit)
    fault("%u bytes of static and %u of dynamic shared memory are more than a block may have",
          static_bytes, regions.front().size);
  // Aligned as declared and no better, down to AddressSanitizer's granule.
  const unsigned unit = std::max(alignment, 8U);
  const unsigned end = regions.back().offset + regions.back().size + GAP_BYTES;
  regions.push_back({site, ((end + unit - 1) / unit | 1) * unit, size});
  for (char *window : live_windows) open_region(window, regions.back());
  return regions.back();
}

} // namespace

void shared_start_grid(const GridLaunch &launch) {
  regions = {{nullptr, DYNAMIC_OFFSET, launch.dynamic_shared}};
  static_bytes = 0;
  shared_limit = launch.shared_limit;
}

void shared_start_block(Block &block) {
  block.shared = live_windows.emplace_back(take_window());
  for (const Region &region : regions) open_region(block.shared, region);
}

void shared_end_block(Block &block) {
  forbid_access(block.shared, regions.back().offset + regions.back().size + GAP_BYTES);
  live_windows.erase(std::find(live_windows.begin(), live_windows.end(), block.shared));
}

void shared_end_cluster(Cluster &cluster) {
  for (const Block &block : cluster.blocks) free_windows.push_back(block.shared);
}

Block &shared_owner(const void *pointer) {
  for (Block &block : running->block->cluster->blocks)
    if (pointer >= block.shared && pointer < block.shared + WINDOW_BYTES) return block;
  fault("%p is not in shared memory", pointer);
}

void *emu_static_shared(const void *site, unsigned size, unsigned alignment) {
  for (const Region &region : regions)
    if (region.site == site) return running->block->shared + region.offset;
  return running->block->shared + add_region(site, size, alignment).offset;
}

void *emu_dynamic_shared() { return running->block->shared + DYNAMIC_OFFSET; }

unsigned emu_shared_address(const void *pointer) {
  const Block &block = shared_owner(pointer);
  return block.rank << RANK_SHIFT | (static_cast<const char *>(pointer) - block.shared);
}

void *emu_shared_pointer(unsigned address) {
  const std::vector<Block> &blocks = running->block->cluster->blocks;
  if (address >> RANK_SHIFT >= blocks.size() || shared_offset(address) >= WINDOW_BYTES)
    fault("%#x is not an address in the cluster's shared memory", address);
  return blocks[address >> RANK_SHIFT].shared + shared_offset(address);
}
