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
    .attention_share = {0.4, 0.56, 0.7},
    .mma_share = {0.9, 0.62},
    .attention_tile_seconds = 2.5e-6,
    .overlap_power = 3.4,
    .last_wave_loss = 0.16,
    .vacancy_loss = 0.11,
    .part_sector_bytes = 128,
    .unrolled_steps = 8,
    .rewrites.estimate_margin = 1.5,
    .rewrites.atomic_instructions = 40,
    .rewrites.tile_reuse = 256,
    .rewrites.address_instructions = 16,
    .rewrites.nested_repeats = 4,
    .rewrites.unrolled_repeats = 8,
    .rewrites.shortest_stored = 24,
    .rewrites.shortest_shared = 64,
    .rewrites.few_points = 4096,
    .rewrites.statements_in_launch = 64,
    .rewrites.large_clearing = 1 << 22,
    .rewrites.large_copy = 1 << 20,
    .rewrites.unsplit_results = 1 << 20,
    .rewrites.close_columns = 1024,
    .map.thread = 15,
    .map.arithmetic = 0.34,
    .map.guard = 1.2,
    .map.load = 4.5,
    .map.store = 2.8,
    .map.shared = 0.84,
    .map.lookup = 15,
    .map.widen = 2.7,
    .map.word_cycles = 0.65,
    .map.line_cycles = 0.08,
    .map.sector_cycles = 0.19,
    .map.bank_cycles = 0.4,
    .map.bin_cycles = 0.56,
    .map.stream_weight = 0.95,
    .map.fetch_weight = 0.47,
    .map.store_weight = 0.21,
    .map.gap_weight = 0.67,
    .map.atomic_weight = 1.1,
    .map.run_bytes = 12,
    .map.split_bytes = 26,
    .map.round_seconds = 0.67e-6,
    .map.lookup_seconds = 0.063e-6,
    .map.instruction_seconds = 1.6e-9,
    .map.base_registers = 18,
    .map.held_share = 0.6,
    .map.point_registers = 0.25,
    .map.margins.point = 0.011,
    .map.margins.repeat = 0.015,
    .map.margins.unshared = 0.024,
    .map.margins.inner_halo = 0.004,
    .map.margins.narrow = 0.03,
    .map.margins.narrow_halo = 0.15,
    .map.margins.part_row = 0.047,
    .map.margins.small_block = 0.0057,
    .sort.load = 5.3,
    .sort.line = 2.8,
    .sort.result = 9.7,
    .sort.compare = {2.4, 2.6},
    .sort.merge = {13, 18},
    .sort.search = 17,
    .sort.filter = {8, 8},
    .sort.count = 4,
    .sort.radix = {96, 24},
    .sort.thread = 28,
    .sort.instruction_seconds = 0.6e-9,
    .sort.step_seconds = 32e-9,
    .sort.look_back_seconds = 3.3e-6,
    .sort.fetch_weight = 0.8,
    .sort.store_weight = 1.4,
    .sort.run_bytes = 96,
};

// Where there is a newer instruction, it alone has the whole rate.
double cost_of_mma_share(const Target *target, bool is_f64) {
  return (target->sm == 90 || target->sm == 100) && !is_f64 ? 0.62 : 0.9;
}

double cost_of_bytes(const Target *target, double bytes) {
  return bytes / (MEASURED.memory_share * target->bytes_per_second);
}

bool cost_fits_cache(const Target *target, double bytes) {
  return bytes <= MEASURED.cached_share * (double)target->l2_bytes;
}

double cost_of_starving(double bytes_in_flight) {
  return fmax(1, MEASURED.bytes_in_flight / bytes_in_flight);
}

double cost_mma_share(const Target *target) {
  return MEASURED.mma_share[target->sm == 90 || target->sm == 100];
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

double cost_overlapped(double seconds, double others) {
  double power = MEASURED.overlap_power;
  return pow(pow(seconds, power) + pow(others, power), 1 / power);
}

// Each multiprocessor has blocks at every stage, so it computes, waits and moves all at once.
static Price cost_of_staggered(const Target *target, const Demand *demand) {
  double blocks = fmax(demand->blocks / target->multiprocessors, 1);
  double waves = fmax(blocks / demand->resident, 1);
  double issuing = blocks * demand->block_seconds, waiting = waves * demand->chain_seconds;
  // The time for a launch that does little has one trip to memory in it already.
  if (waves == 1) waiting = fmax(waiting - MEASURED.cache_trip_seconds, 0);
  double seconds = cost_overlapped(cost_overlapped(issuing, waiting), demand->memory_seconds);
  seconds *= 1 + MEASURED.last_wave_loss / waves + MEASURED.vacancy_loss / demand->resident;
  if (demand->memory_seconds >= fmax(issuing, waiting)) return (Price){seconds, BOUND_MEMORY};
  return (Price){seconds, issuing >= waiting ? BOUND_ISSUE : BOUND_LATENCY};
}

Price cost_of_running(const Target *target, const Demand *demand) {
  if (demand->is_staggered) return cost_of_staggered(target, demand);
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
