#include "plan/choose/cost.h"

#include <math.h>

#include "base/integer.h"

// Where there is a newer instruction, it alone has the whole rate.
double cost_of_mma_share(const Target *target, bool is_f64) {
  return MEASURED.mma_share[(target->sm == 90 || target->sm == 100) && !is_f64];
}

double cost_of_bytes(const Target *target, double bytes) {
  return bytes / (MEASURED.memory_share * target->bytes_per_second);
}

double cost_of_lone_sectors(const Target *target, double sectors) {
  return cost_of_bytes(target, MEASURED.lone_sector_weight * SECTOR_BYTES * sectors);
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

double cost_of_block(const Target *target, double warps, double instructions, double cache_cycles) {
  enum { INSTRUCTIONS_IN_CYCLE = 4 * WARP_SIZE };
  return cost_overlapped(
      cost_of_instructions(target, warps * WARP_SIZE * instructions),
      cost_of_instructions(target, warps * INSTRUCTIONS_IN_CYCLE * cache_cycles));
}

int cost_resident(const Target *target, double threads, double registers, double shared_bytes) {
  double most = fmin((double)target->registers_per_sm / WARP_SIZE / ceil(threads / WARP_SIZE),
                     target->registers_per_thread);
  int shared = (int)fmin(shared_bytes, target->shared_per_block);
  return (int)int_max(
      target_occupancy(target, (int)threads, (int)fmin(registers, most), shared).blocks, 1);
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

static double overlapped(double seconds, double others, double power) {
  return pow(pow(seconds, power) + pow(others, power), 1 / power);
}

double cost_overlapped(double seconds, double others) {
  return overlapped(seconds, others, MEASURED.overlap_power);
}

static Bound greatest_bound(double moving, double issuing, double waiting) {
  if (moving >= fmax(issuing, waiting)) return BOUND_MEMORY;
  return issuing >= waiting ? BOUND_ISSUE : BOUND_LATENCY;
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
  return (Price){seconds, greatest_bound(demand->memory_seconds, issuing, waiting)};
}

// For so many of the launch's blocks, which all have places at once.
static double wave_seconds(const Target *target, const Demand *demand, double blocks) {
  double issuing = ceil(blocks / target->multiprocessors) * demand->block_seconds;
  double moving = demand->memory_seconds * blocks / demand->blocks;
  return overlapped(overlapped(issuing, demand->chain_seconds, MEASURED.rows.waiting_power), moving,
                    MEASURED.rows.moving_power);
}

// A last wave that is nearly empty still takes a block's whole life. After many waves the blocks
// end at all times, and a share of that is lost whatever their number.
static Price cost_of_drifting(const Target *target, const Demand *demand) {
  const MeasuredRows *measured = &MEASURED.rows;
  double places = (double)demand->resident * target->multiprocessors;
  double waves = demand->blocks / places, whole = ceil(waves) - 1;
  double seconds = wave_seconds(target, demand, demand->blocks - whole * places);
  if (whole > 0) {
    double full = wave_seconds(target, demand, places);
    double drifted = waves * full + measured->last_wave_loss * demand->chain_seconds;
    seconds = drifted + (whole * full + seconds - drifted) / (1 + measured->wave_drift * whole);
  }
  seconds *= 1 + measured->vacancy_loss / demand->resident;
  double issuing = ceil(demand->blocks / target->multiprocessors) * demand->block_seconds;
  return (Price){
      fmax(seconds - MEASURED.cache_trip_seconds, seconds / 2),
      greatest_bound(demand->memory_seconds, issuing, ceil(waves) * demand->chain_seconds)};
}

static Price cost_of_waves(const Target *target, const Demand *demand) {
  double blocks = ceil(demand->blocks / target->multiprocessors);
  double issuing = issue_seconds(demand, blocks);
  double waiting = ceil(blocks / demand->resident) * demand->chain_seconds;
  double computing = fmax(issuing, waiting), moving = demand->memory_seconds;
  Price price = {fmax(computing, moving) + MEASURED.overlap_loss * fmin(computing, moving),
                 issuing >= waiting ? BOUND_ISSUE : BOUND_LATENCY};
  if (moving >= computing) price.bound = demand->is_starved ? BOUND_LATENCY : BOUND_MEMORY;
  return price;
}

Price cost_of_running(const Target *target, const Demand *demand) {
  switch (demand->arrival) {
  case ARRIVAL_WAVES: break;
  case ARRIVAL_DRIFTING: return cost_of_drifting(target, demand);
  case ARRIVAL_STAGGERED: return cost_of_staggered(target, demand);
  }
  return cost_of_waves(target, demand);
}

Price cost_of_launch(const Target *target, const Demand *demand) {
  if (demand->blocks <= 0) return (Price){0, BOUND_LAUNCH};
  Price price = cost_of_running(target, demand);
  return (Price){MEASURED.launch_seconds + price.seconds,
                 price.seconds < MEASURED.launch_seconds ? BOUND_LAUNCH : price.bound};
}
