// The architectures' limits, a typical card of each, and the occupancy calculation.
#include "ir/target.h"

#include <string.h>

#include "base/integer.h"
#include "base/list.h"

enum { KIB = 1024, PORTABLE_SM = 80, NEWEST_SM = 999 };

// The limits are those of the toolkit's cuda_occupancy.h. The rates are the cards' published peaks,
// dense, with f32 accumulation on the tensor cores.
typedef struct {
  int sm, threads, blocks, shared_kib;
  const char *model;
  int multiprocessors, l2_mib;
  double memory_gib, gigabytes, f32_teraflops, f64_teraflops, tensor_teraflops;
  bool is_embedded; // so it is unlike the architectures that follow it
} Architecture;

static const Architecture ARCHITECTURES[] = {
    {75, 1024, 16, 64, "T4", 40, 4, 16, 320, 8.1, 0.25, 65, false},
    {80, 2048, 32, 164, "A100 SXM 80GB", 108, 40, 80, 2039, 19.5, 9.7, 312, false},
    {86, 1536, 16, 100, "GeForce RTX 3090", 82, 6, 24, 936, 35.6, 0.56, 71, false},
    {87, 1536, 16, 164, "Jetson AGX Orin", 16, 4, 64, 204.8, 5.3, 0.083, 43, true},
    {89, 1536, 24, 100, "GeForce RTX 4090", 128, 72, 24, 1008, 82.6, 1.29, 165, false},
    {90, 2048, 32, 228, "H100 SXM", 132, 50, 80, 3352, 66.9, 33.5, 989, false},
    {100, 2048, 32, 228, "B200", 148, 126, 180, 7700, 75, 37, 2250, false},
    // CUDA 13 renamed sm_101 to sm_110.
    {101, 1536, 24, 228, "Jetson AGX Thor", 20, 32, 128, 273, 8.06, 0.126, 258, true},
    {110, 1536, 24, 228, "Jetson AGX Thor", 20, 32, 128, 273, 8.06, 0.126, 258, true},
    {120, 1536, 24, 100, "GeForce RTX 5090", 170, 96, 32, 1792, 104.8, 1.64, 209.5, false},
};

bool target_for_sm(int sm, Target *target) {
  const Architecture *nearest = NULL;
  for (int i = 0; i < COUNT_OF(ARCHITECTURES) && ARCHITECTURES[i].sm <= sm; i++)
    if (!ARCHITECTURES[i].is_embedded || ARCHITECTURES[i].sm == sm) nearest = &ARCHITECTURES[i];
  if (!nearest) return false;
  int reserved = sm >= 80 ? KIB : 0;
  *target = (Target){
      .sm = sm,
      .model = nearest->model,
      .multiprocessors = nearest->multiprocessors,
      .threads_per_sm = nearest->threads,
      .blocks_per_sm = nearest->blocks,
      .registers_per_sm = 64 * KIB,
      .threads_per_block = 1024,
      .registers_per_thread = 255,
      .register_granule = 256,
      .register_partitions = 4,
      .shared_per_sm = nearest->shared_kib * KIB,
      .shared_per_block = nearest->shared_kib * KIB - reserved,
      .shared_reserved = reserved,
      .shared_granule = sm >= 80 ? 128 : 256,
      .cluster_limit = sm >= 90 ? PORTABLE_CLUSTER : 1,
      .l2_bytes = (int64_t)nearest->l2_mib * KIB * KIB,
      .memory_bytes = (int64_t)nearest->memory_gib * KIB * KIB * KIB,
      .bytes_per_second = nearest->gigabytes * 1e9,
      .f32_flops = nearest->f32_teraflops * 1e12,
      .f64_flops = nearest->f64_teraflops * 1e12,
      .tensor_16_flops = nearest->tensor_teraflops * 1e12,
  };
  return true;
}

bool target_for_name(const char *name, Target *target) {
  if (strncmp(name, "sm_", 3) != 0 || name[3] == '0') return false;
  int sm = 0;
  for (name += 3; *name >= '0' && *name <= '9' && sm <= NEWEST_SM; name++)
    sm = 10 * sm + (*name - '0');
  if ((*name == 'a' && sm >= 90) || (*name == 'f' && sm >= 100)) name++;
  return !*name && sm <= NEWEST_SM && target_for_sm(sm, target);
}

Target target_portable(void) {
  Target target = {0}, smallest = {0};
  target_for_sm(PORTABLE_SM, &target);
  target_for_sm(ARCHITECTURES[0].sm, &smallest);
  target.is_portable = true;
  target.shared_per_block = smallest.shared_per_block;
  return target;
}

static void lower_to(int *limit, int most) { *limit = (int)int_min(*limit, most); }

Target target_within(Target older, const Target *device) {
  lower_to(&older.threads_per_sm, device->threads_per_sm);
  lower_to(&older.blocks_per_sm, device->blocks_per_sm);
  lower_to(&older.shared_per_sm, device->shared_per_sm);
  lower_to(&older.shared_per_block, device->shared_per_block);
  lower_to(&older.cluster_limit, device->cluster_limit);
  older.memory_bytes = int_min(older.memory_bytes, device->memory_bytes);
  return older;
}

// Each partition of the register file holds whole warps.
static int blocks_by_registers(const Target *target, int warps, int registers) {
  if (registers > target->registers_per_thread) return 0;
  if (registers <= 0) return target->blocks_per_sm;
  int per_warp = (int)int_round_up((int64_t)registers * WARP_SIZE, target->register_granule);
  int per_partition = target->registers_per_sm / target->register_partitions / per_warp;
  return per_partition * target->register_partitions / warps;
}

static int blocks_by_shared(const Target *target, int bytes) {
  if (bytes > target->shared_per_block) return 0;
  int per_block = (int)int_round_up(bytes + target->shared_reserved, target->shared_granule);
  return per_block ? target->shared_per_sm / per_block : target->blocks_per_sm;
}

Occupancy target_occupancy(const Target *target, int threads, int registers, int shared_bytes) {
  if (threads <= 0 || threads > target->threads_per_block)
    return (Occupancy){.limit = OCCUPANCY_THREADS};
  int warps = (int)int_ceil_div(threads, WARP_SIZE), capacity = target->threads_per_sm / WARP_SIZE;
  const int blocks[] = {
      [OCCUPANCY_THREADS] = capacity / warps,
      [OCCUPANCY_BLOCKS] = target->blocks_per_sm,
      [OCCUPANCY_REGISTERS] = blocks_by_registers(target, warps, registers),
      [OCCUPANCY_SHARED] = blocks_by_shared(target, shared_bytes),
  };
  OccupancyLimit limit = OCCUPANCY_THREADS;
  for (int i = 0; i < COUNT_OF(blocks); i++)
    if (blocks[i] < blocks[limit]) limit = (OccupancyLimit)i;
  int resident = blocks[limit] * warps;
  return (Occupancy){blocks[limit], resident, (double)resident / capacity, limit};
}
