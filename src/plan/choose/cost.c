#include "plan/choose/cost.h"

#include <math.h>

#include "base/integer.h"

const Measured MEASURED = {
    .launch_seconds = 1.4e-6,
    .overlapped_seconds = 0.45e-6,
    .longest_dependent_seconds = 8e-6,
    .stream_launch_seconds = 3e-6,
    .memory_share = 0.9,
    .cache_speedup = 1.6,
    .tile_speedup = 2.6,
    .cached_share = 0.6,
    .overlap_loss = 0.1,
    .lone_warp_pace = 0.75,
    .busy_warps = 16,
    .usual_registers = 64,
    .bytes_in_flight = 32 << 10,
    .thread_bytes_in_flight = 64,
    .cache_trip_seconds = 0.5e-6,
    .prefetched_trip_seconds = 0.1e-6,
    .f64_latency = 2.5,
    .wgmma_step_seconds = 0.25e-6,
    .issue_share = 0.8,
    .dependent_instruction_seconds = 1.4e-9,
    .lone_sector_weight = 0.85,
    .misaligned_sectors = 0.21,
    .f64_mma_pace = 1.1,
    .gather_instructions = 25,
    .atomic_seconds = 0.3e-9,
    .sustained_share = {1, 0.88, 0.9},
    .mma_share = {0.9, 0.62},
    .overlap_power = 3.52,
    .last_wave_loss = 0.2,
    .vacancy_loss = 0.11,
    .part_sector_bytes = 128,
    .unrolled_steps = 8,
    .padded_steps = 16,
    .repeated_load_instructions = 8,
    .own_line_instructions = 64,
    .bid_margin = 0.33,
    .bid_seconds = 2e-6,
    .open_bid_seconds = 8e-6,
    .least_saving = 0.02,
    .defaults.term = 3,
    .defaults.meeting = 23,
    .defaults.team_share = 8,
    .defaults.own_row = 2,
    .defaults.own_window = 1.25,
    .defaults.shared_row = 1.11,
    .defaults.sliding_window = 0.25,
    .defaults.least_tile = 256,
    .defaults.held_operands = 90,
    .defaults.range_test = 0.25,
    .defaults.masked_element = 16,
    .defaults.scattered_term = 20,
    .rewrites.estimate_margin = 1.5,
    .rewrites.atomic_instructions = 40,
    .rewrites.wide_atomic_weight = 3,
    .rewrites.stream_margin = 0.1,
    .rewrites.inner_fold_margin = 0.2,
    .rewrites.tile_reuse = 256,
    .rewrites.address_instructions = 16,
    .rewrites.nested_repeats = 4,
    .rewrites.unrolled_repeats = 8,
    .rewrites.shortest_shared = 64,
    .rewrites.few_points = 4096,
    .rewrites.statements_in_launch = 64,
    .rewrites.large_clearing = 1 << 22,
    .rewrites.large_copy = 1 << 20,
    .rewrites.unsplit_results = 1 << 20,
    .rewrites.close_columns = 1024,
    .rewrites.copied_elements = 4,
    .rewrites.searched_keys = 8192,
    .rewrites.shortest_parted = 16,
    .rewrites.fullest_bucket = 16,
    .access.cast = {2, 12},
    .access.tested_load = 5,
    .access.function_surplus = {0.3, 0.75},
    .access.missed_bytes = 96,
    .access.guard = 1.05,
    .access.load = 2.73,
    .access.store = 3.09,
    .access.shared = 0.809,
    .access.lookup = 13.1,
    .access.padding = 2.42,
    .access.widen = 2.63,
    .access.word_cycles = 0.918,
    .access.line_cycles = 0.0749,
    .access.sector_cycles = 0.209,
    .access.bank_cycles = 0.376,
    .access.turn_cycles = 0.8,
    .access.shared_turn_cycles = 0.88,
    .access.bin_cycles = 0.601,
    .access.fetch_weight = 0.424,
    .access.store_weight = 0.39,
    .access.gap_weight = 0.25,
    .access.atomic_weight = 0.999,
    .access.run_bytes = 9.53,
    .access.split_bytes = 21.7,
    .access.bin_conflicts = 6,
    .access.cached_row_bytes = 1 << 16,
    .map.thread = 15.2,
    .map.arithmetic = 0.423,
    .map.serial_arithmetic = 0.65,
    .map.stream_weight = 0.936,
    .map.round_seconds = 7.57e-7,
    .map.lookup_seconds = 6.00e-8,
    .map.instruction_seconds = 1.44e-9,
    .map.base_registers = 18.6,
    .map.held_share = 0.59,
    .map.point_registers = 0.211,
    .map.margins.point = 0.01,
    .map.margins.repeat = 0.015,
    .map.margins.unshared = 0.0199,
    .map.margins.inner_halo = 0.00404,
    .map.margins.narrow = 0.022,
    .map.margins.narrow_halo = 0.1,
    .map.margins.part_row = 0.0337,
    .map.margins.small_block = 0.00648,
    .rows.thread = 23.1,
    .rows.step = 3.87,
    .rows.fringe = 20,
    .rows.access = 0.307,
    .rows.arithmetic = 0.369,
    .rows.row = 0.698,
    .rows.fold = 0.659,
    .rows.scan = 2.18,
    .rows.follow = 4.57,
    .rows.shuffle = 2.57,
    .rows.exchange = 3.56,
    .rows.cluster_exchange = 2.8,
    .rows.fill = 6.13,
    .rows.staged = 2.04,
    .rows.division = 5.53,
    .rows.ragged_point = 13.3,
    .rows.dead_share = 0.29,
    .rows.stored_words = 16,
    .rows.storing_drag = 1.35,
    .rows.ragged_spread = 0.358,
    .rows.round_seconds = 3.43e-7,
    .rows.cached_seconds = 3.93e-7,
    .rows.prefetched_seconds = 2.97e-7,
    .rows.word_seconds = 1.72e-9,
    .rows.lookup_seconds = 2.79e-7,
    .rows.checked_seconds = 7.72e-8,
    .rows.loads_in_flight = 11.5,
    .rows.instruction_seconds = 1.30e-9,
    .rows.shuffle_seconds = 9.81e-9,
    .rows.barrier_seconds = 2.91e-8,
    .rows.cluster_seconds = 9.17e-7,
    .rows.fill_seconds = 3.67e-12,
    .rows.staged_seconds = 3.35e-8,
    .rows.relay_seconds = 1.73e-6,
    .rows.link_seconds = 6.42e-7,
    .rows.merge_seconds = 1.74e-7,
    .rows.start_seconds = 6.35e-8,
    .rows.cluster_loss = 0.199,
    .rows.cluster_drag = 0.0324,
    .rows.read_weight = 0.94,
    .rows.write_weight = 1.06,
    .rows.partial_weight = 2.43,
    .rows.cached_weight = 0.386,
    .rows.along_loss = 0.0103,
    .rows.across_loss = 0.00201,
    .rows.drift_loss = 0.00738,
    .rows.stream_loss = 0.00119,
    .rows.line_cycles = 1.06,
    .rows.lookup_weight = 1.07,
    .rows.cached_share = 0.704,
    .rows.cache_weight = 0.628,
    .rows.fetch_weight = 0.653,
    .rows.along_weight = 0.577,
    .rows.across_weight = 0.547,
    .rows.unaligned_bytes = 12.2,
    .rows.reread_share = 0.557,
    .rows.base_registers = 27.2,
    .rows.held_share = 0.754,
    .rows.point_registers = 0.671,
    .rows.scan_registers = 0.972,
    .rows.division_registers = 0.772,
    .rows.follower_registers = 3.11,
    .rows.state_registers = 0.69,
    .rows.waiting_power = 3.6,
    .rows.moving_power = 2.37,
    .rows.wave_drift = 0.882,
    .rows.last_wave_loss = 0.474,
    .rows.vacancy_loss = 0.0212,
    .rows.cached_power = 8,
    .rows.long_stretch_bytes = 32 << 10,
    .rows.margins.fewer = 0.00406,
    .rows.margins.more = 0.00813,
    .rows.margins.many = 0.0308,
    .rows.margins.open = 0.01,
    .rows.margins.heavy = 0.05,
    .rows.margins.ragged = 0.02,
    .rows.margins.overflow = 0.03,
    .rows.margins.row = 0.00528,
    .rows.margins.team = 0.013,
    .rows.margins.split_along = 0.00227,
    .rows.margins.split_across = 0.00941,
    .rows.margins.cluster = 0.011,
    .rows.margins.staged = 0.00377,
    .rows.margins.chain = 0.00361,
    .rows.margins.narrow = 0.0268,
    .rows.margins.snug = 0.05,
    .rows.margins.snug_seconds = 1.5e-6,
    .simt.load = 2.2,
    .simt.hidden_loads = 0.25,
    .simt.staged = 3,
    .simt.step = 40,
    .simt.issue_share = 0.85,
    .simt.tile_cycles = 1000,
    .simt.result_cycles = 8,
    .simt.long_step_margin = 0.04,
    .simt.unstaged_steps = 16,
    .simt.many_slots = 64,
    .simt.busy_warps = 12,
    .simt.wide_division = 100,
    .simt.spare_registers = 16,
    .simt.carry_registers = 8,
    .simt.short_reduction = 128,
    .contract.stalling_results = 256,
    .contract.staggered_results = 64,
    .contract.cut_margin = 1.1,
    .contract.cut_bytes = 150,
    .contract.short_reduction = 256,
    .contract.many_tiles = 4,
    .contract.fold_waves = 24,
    .contract.shortest_span = 8,
    .contract.bytes_ahead = 96 << 10,
    .contract.packed_products = 1 << 28,
    .contract.packed_reuse = 256,
    .contract.leading_results = 96,
    .contract.thin_columns = 192,
    .contract.batched_channels = 32,
    .contract.thin_side = 64,
    .contract.thin_rows = 16,
    .contract.filter_taps = 8,
    .contract.unrolled_growth = 4,
    .sliding.step = 64,
    .sliding.outer_step = 4,
    .sliding.correlation_step = 4,
    .sliding.unrolled_line = 24,
    .sliding.unrolled_line_across = 12,
    .sliding.unrolled_box_across = 27,
    .sliding.whole_line = 48,
    .sliding.whole_row = 32,
    .sliding.whole_line_across = 24,
    .sliding.line_step = 16,
    .sliding.short_step = 12,
    .sliding.row_step = 8,
    .sliding.long_row = 9,
    .sliding.many_channels = 16,
    .sliding.shortest_run = 8,
    .sliding.longest_run = 16,
    .sliding.short_window = 4,
    .sliding.evened_run = 16,
    .sliding.few_runs = 4,
    .bins.bytes = 32 << 10,
    .bins.points = 512,
    .bins.sliced_points = 2,
    .bins.slice_points = 2048,
    .bins.threads = 1024,
    .registers.held_in_large_block = 112,
    .registers.streamed_window = 600,
    .registers.large_budget = 168,
    .registers.budgeted_instructions = 40,
    .registers.beside_columns = 32,
    .registers.beside_totals = 32,
    .registers.kept_instructions = 8,
    .registers.loop_budget = 128,
    .registers.stencil_budget = 128,
    .loops.usual_steps = 16,
    .loops.most_steps = 64,
    .loops.held_bytes = 512,
    .loops.held_registers = 192,
    .loops.few_reads = 3,
    .loops.many_reads = 6,
    .loops.cheap_iteration = 64,
    .loops.few_threads = 128,
    .loops.threads = 64,
    .long_rows.first_steps = 16,
    .long_rows.shortest_long = 64,
    .long_rows.least_gain = 4,
    .long_rows.points_at_once = 8,
    .long_rows.step_instructions = 256,
    .long_rows.part_steps = 4,
    .long_rows.shortest_part = 128,
    .long_rows.most_parts = 2048,
    .long_rows.most_gathered = 256,
    .long_rows.resident = 8,

    .stream.units[0] = {.share = 0.456,
                        .step = 73.3,
                        .copy = 10.9,
                        .lone = 1.29,
                        .latency_seconds = 2e-7,
                        .registers = 60},
    .stream.units[1] = {.share = 0.622,
                        .step = 41,
                        .copy = 1.22,
                        .lone = 1.37,
                        .latency_seconds = 6.7e-9,
                        .registers = 50},
    .stream.units[2] = {.share = 0.977,
                        .step = 141,
                        .copy = 0,
                        .lone = 1.11,
                        .latency_seconds = 3.65e-8,
                        .registers = 0},
    .stream.emulated = {.share = 0.431,
                        .step = 328,
                        .copy = 21,
                        .lone = 1.56,
                        .latency_seconds = 6.05e-8,
                        .registers = 70},
    .stream.softmax = 9.59,
    .stream.point = 0.189,
    .stream.map = 0.98,
    .stream.rough = 0.5,
    .stream.rescale = 0.658,
    .stream.spill = 25,
    .stream.key_step = 138,
    .stream.result = 2.79,
    .stream.unboxed = 23.6,
    .stream.left_share = 0.25,
    .stream.edge_weight = 1.48,
    .stream.fetch_speedup = 10.2,
    .stream.bytes_in_flight = 16100,
    .stream.overlap_power = 2.29,
    .stream.trip_seconds = 3.04e-7,
    .stream.tile_seconds = 3.15e-7,
    .stream.rows_seconds = 7.99e-7,
    .stream.block_seconds = 1e-6,
    .stream.part_seconds = 8e-8,
    .stream.last_wave_loss = 0.0673,
    .stream.room_margin = 0.03,
    .stream.split_seconds = 8e-6,
    .stream.least_sharing = 4,
    .stream.decoding_rows = 32,
    .stream.fragment_registers = 208,
    .stream.other_registers = 24,
    .stream.extra_registers = 16,
    .stream.lean_producer_registers = 32,
    .limits.threads_to_fill = 1024,
    .limits.last_block_parts = 16,
    .limits.shortest_peeled = 257,
    .limits.shortest_shared_row = 16,
    .limits.shortest_crossed = 128,
    .limits.reused_share = 16,
    .limits.prefetch_kib = 2048,
    .limits.streamed_words = 10,
    .limits.addresses_per_byte = 0.32,
    .limits.fewest_shared = 10,
    .limits.longest_sharing_run = 32,
    .limits.staged_row_bytes = 256,
    .limits.sent_to_cluster = 64,
    .limits.link_blocks = 128,
    .limits.column_threads = 1024,
    .limits.short_axis = 8,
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
    .sort.cheap_key = 16,
    .stencil.clamp = 2,
    .stencil.integer = 2,
    .stencil.thread = 60,
    .stencil.plane = 10,
    .stencil.arithmetic = 1,
    .stencil.global = 6,
    .stencil.shared = 5,
    .stencil.shuffle = 2,
    .stencil.barrier = 20,
    .stencil.base_registers = 28,
    .stencil.lasting_share = 1.2,
    .stencil.instruction_seconds = 0.9e-9,
    .stencil.dependence_seconds = 2.4e-9,
    .stencil.round_seconds = 0.67e-6,
    .stencil.halo_weight = 0.4,
    .stencil.margin = 0.1,
    .resident.step = 10,
    .resident.trip = 6,
    .resident.point = 1,
    .resident.shared = 1.5,
    .resident.global = 3,
    .resident.dear_value = 8,
    .resident.position = 10,
    .resident.instruction_seconds = 1.0e-9,
    .resident.shared_seconds = 25e-9,
    .resident.cached_seconds = 0.25e-6,
    .resident.shuffle_seconds = 17e-9,
    .resident.part_seconds = 5e-9,
    .resident.looped_loads = 4,
    .resident.block_seconds = 25e-9,
    .resident.cluster_seconds = 0.5e-6,
    .resident.grid_seconds = 0.95e-6,
    .resident.cluster_reach = 120.0 / 132,
    .resident.queueing_share = 0.8,
    .resident.bytes_per_second = 70e9,
    .resident.base_registers = 28,
    .resident.fold_registers = 20,
    .resident.margin = 0.2,
};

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
