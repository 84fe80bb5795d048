#include "plan/choose/cost.h"

#include <math.h>

const Measured MEASURED = {
    .launch_seconds = 1.4e-6,
    .dependent_launch_seconds = 3e-6,
    .memory_share = 0.9,
    .cache_speedup = 1.6,
    .tile_speedup = 2.6,
    .cached_share = 0.6,
    .overlap_loss = 0.1,
    .lone_warp_pace = 0.75,
    .bytes_in_flight = 32 << 10,
    .thread_bytes_in_flight = 64,
    .cache_trip_seconds = 0.5e-6,
    .wgmma_step_seconds = 0.25e-6,
    .issue_share = 0.8,
    .dependent_instruction_seconds = 2.5e-9,
    .atomic_seconds = 0.3e-9,
    .sustained_share = {1, 0.88, 0.9},
    .attention_share = {0.4, 0.35, 0.7},
    .attention_tile_seconds = 2.5e-6,
};

double cost_of_bytes(const Target *target, double bytes) {
  return bytes / (MEASURED.memory_share * target->bytes_per_second);
}

bool cost_fits_cache(const Target *target, double bytes) {
  return bytes <= MEASURED.cached_share * (double)target->l2_bytes;
}

double cost_of_starving(double bytes_in_flight) {
  return fmax(1, MEASURED.bytes_in_flight / bytes_in_flight);
}

double cost_of_instructions(const Target *target, double instructions) {
  return instructions * 2 * target->multiprocessors / (MEASURED.issue_share * target->f32_flops);
}

// The share of its pace that a multiprocessor keeps with so many blocks.
static double utilisation(const Demand *demand, double blocks) {
  enum { SCHEDULERS = 4 };
  double warps = demand->warps * blocks, lone = MEASURED.lone_warp_pace;
  if (warps >= demand->busy_warps) return 1;
  if (warps <= SCHEDULERS) return lone * warps / SCHEDULERS;
  return lone + (1 - lone) * sqrt((warps - SCHEDULERS) / (demand->busy_warps - SCHEDULERS));
}

// The busiest multiprocessor sets the time. Its last wave may hold too few warps to keep it busy.
static double issue_seconds(const Demand *demand, double blocks) {
  double last_wave = fmod(blocks, demand->resident);
  double seconds =
      (blocks - last_wave) * demand->block_seconds / utilisation(demand, demand->resident);
  if (last_wave > 0) seconds += last_wave * demand->block_seconds / utilisation(demand, last_wave);
  return seconds;
}

Price cost_of_running(const Target *target, const Demand *demand) {
  double blocks = ceil(demand->blocks / target->multiprocessors);
  double issuing = issue_seconds(demand, blocks);
  double waiting = ceil(blocks / demand->resident) * demand->chain_seconds;
  double computing = fmax(issuing, waiting), moving = demand->memory_seconds;
  Price price = {fmax(computing, moving) + MEASURED.overlap_loss * fmin(computing, moving),
                 issuing >= waiting ? BOUND_ISSUE : BOUND_LATENCY};
  if (moving >= computing) price.bound = demand->is_starved ? BOUND_LATENCY : BOUND_MEMORY;
  return price;
}

Price cost_of_launch(const Target *target, const Demand *demand) {
  if (demand->blocks <= 0) return (Price){0, BOUND_LAUNCH};
  Price price = cost_of_running(target, demand);
  return (Price){MEASURED.launch_seconds + price.seconds,
                 price.seconds < MEASURED.launch_seconds ? BOUND_LAUNCH : price.bound};
}
