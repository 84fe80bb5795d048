// The price of a `resident` kernel. A step makes its block wait, and keeps the multiprocessor busy.
// Blocks that share a multiprocessor hide each other's waits.
#include <math.h>

#include "base/integer.h"
#include "plan/skeleton/resident/draft.h"

// ---- One step ----

typedef struct {
  const StepWork *work;
  const StepShape *shape;
  int lanes[MOST_STEP_AXES]; // of a warp, along each axis
  double trips[MOST_STEP_AXES];
  AxisSet all, rows;
  double warps;
} Sharing;

static Sharing share_out(const StepWork *work, const StepShape *shape) {
  Sharing sharing = {work, shape, .all = 0};
  int threads = 1;
  for (int a = 0; a < work->step->axes.count; a++) {
    const StepAxis *axis = &work->step->axes.items[a];
    sharing.lanes[a] = (int)int_clamp(WARP_SIZE / threads, 1, shape->threads[a]);
    threads *= shape->threads[a];
    double width = shape->threads[a] * shape->slots[a], tiles = work->means[a] / width;
    // A reach that varies leaves half of its last tile empty.
    sharing.trips[a] = width >= (double)axis->span   ? 1
                       : poly_is_steady(axis->reach) ? ceil(tiles)
                                                     : tiles + 0.5;
    sharing.all |= 1U << a;
    sharing.rows |= (AxisSet)!axis->is_reduced << a;
  }
  sharing.warps = ceil((double)threads / WARP_SIZE);
  return sharing;
}

static int count_slots(const Sharing *sharing, AxisSet axes) {
  int slots = 1;
  for (int a = 0; axes >> a; a++)
    if (axes >> a & 1) slots *= sharing->shape->slots[a];
  return slots;
}

static double count_trips(const Sharing *sharing, AxisSet axes) {
  double trips = 1;
  for (int a = 0; axes >> a; a++)
    if (axes >> a & 1) trips *= sharing->trips[a];
  return trips;
}

Fetch access_fetch(const StepWork *work, const StepAccess *access, const StepShape *shape) {
  if (!shape->fetches_early) return FETCH_IN_STEP;
  for (int a = 0; access->axes >> a; a++)
    if (access->axes >> a & 1 &&
        (int64_t)shape->threads[a] * shape->slots[a] < work->step->axes.items[a].span)
      return FETCH_IN_STEP;
  return access->earliest;
}

// Turns of the banks, or lines of the cache, for one warp's access.
static double count_cycles(const Sharing *sharing, const StepAccess *access) {
  int bytes = type_bytes(access->place->type);
  double elements = 1, lines = 1, turns = 1;
  for (int a = 0; access->axes >> a; a++) {
    if (!(access->axes >> a & 1)) continue;
    int lanes = sharing->lanes[a];
    int64_t step = int_min(access->strides[a], SHORT_LOOP) * bytes;
    elements *= lanes;
    lines *= fmin(lanes, ceil((double)(lanes * step) / CACHE_LINE_BYTES));
    turns = fmax(turns, (double)(lanes * int_gcd(step, CACHE_LINE_BYTES)) / CACHE_LINE_BYTES);
  }
  return fmax(elements * bytes / CACHE_LINE_BYTES, access->is_on_chip ? turns : lines);
}

// That one block moves to or from the L2 cache, in whole sectors.
static double count_bytes(const Sharing *sharing, const StepAccess *access) {
  int bytes = type_bytes(access->place->type);
  double elements = access->repeats, step = SECTOR_BYTES;
  for (int a = 0; access->axes >> a; a++) {
    if (!(access->axes >> a & 1)) continue;
    double length = sharing->work->means[a];
    elements *= length;
    step = fmin(step, fmax((double)access->strides[a] * bytes, SECTOR_BYTES / length));
  }
  return elements * (access->repeats > 1 ? bytes : step);
}

// What a thread does in one run of a step.
typedef struct {
  double instructions, cycles;
  double round_seconds; // that it waits for the loads of one trip
  double fold_seconds;
} Effort;

static void add_access(const Sharing *sharing, const StepAccess *access, Effort *effort,
                       StepPrice *price) {
  const MeasuredResident *measured = &MEASURED.resident;
  Fetch fetch = access_fetch(sharing->work, access, sharing->shape);
  int slots = count_slots(sharing, access->axes);
  int registers = slots * (int)int_ceil_div(type_bytes(access->place->type), BANK_BYTES);
  if (access->is_operand)
    *(fetch == FETCH_IN_STEP ? &price->registers : &price->lasting_registers) += registers;
  if (fetch == FETCH_ONCE) return;
  double count =
      slots * access->repeats * count_trips(sharing, fetch == FETCH_AHEAD ? 0 : sharing->all);
  effort->instructions += count * (access->is_on_chip ? measured->shared : measured->global);
  effort->cycles += count * count_cycles(sharing, access);
  if (!access->is_on_chip) price->bytes += count_bytes(sharing, access);
  if (access->is_operand && fetch == FETCH_IN_STEP)
    effort->round_seconds =
        fmax(effort->round_seconds, access->is_on_chip                ? measured->shared_seconds
                                    : access->earliest == FETCH_AHEAD ? MEASURED.cache_trip_seconds
                                                                      : measured->cached_seconds);
}

// The reader's turns through the parts count here, as the fold's shape decides them.
static void add_fold(const Sharing *sharing, Effort *effort, StepPrice *price) {
  const MeasuredResident *measured = &MEASURED.resident;
  const ResidentStep *step = sharing->work->step;
  double lanes = 1, parts = 1;
  for (int a = 0; a < step->axes.count; a++) {
    if (!step->axes.items[a].is_reduced) continue;
    lanes *= sharing->lanes[a];
    parts *= (double)sharing->shape->threads[a] / sharing->lanes[a];
  }
  int words = (int)int_ceil_div(type_bytes(step->reduction->type), BANK_BYTES);
  int slots = count_slots(sharing, sharing->rows);
  double rounds = log2(lanes) * count_trips(sharing, sharing->rows);
  bool has_position = monoid_finds_index(step->reduction->monoid);
  bool is_fused = step->reduction->monoid == MONOID_SUM &&
                  term_as_product(step->reduction->operands.items[0], NULL);
  double combine = has_position ? measured->position : 1;
  double points = count_trips(sharing, sharing->all) * count_slots(sharing, sharing->all);
  effort->instructions += rounds * slots * (words + combine) + (is_fused ? 0 : points * combine);
  effort->cycles += rounds * slots * words;
  effort->fold_seconds = rounds * measured->shuffle_seconds + parts * measured->part_seconds;
  // A fold stores nothing between its loads, so the CUDA compiler may put them off.
  price->registers = (int)int_min(price->registers, measured->fold_registers) + slots * words;
}

StepPrice price_step(const Draft *draft, const StepWork *work, const StepShape *shape) {
  const MeasuredResident *measured = &MEASURED.resident;
  const Target *target = &draft->plan->target;
  Sharing sharing = share_out(work, shape);
  StepPrice price = {0};
  double trips = count_trips(&sharing, sharing.all);
  Effort effort = {.instructions = measured->step +
                                   trips * (measured->trip +
                                            measured->point * count_slots(&sharing, sharing.all))};
  for (int i = 0; i < work->operations.count; i++) {
    const StepOperations *operations = &work->operations.items[i];
    effort.instructions +=
        trips * count_slots(&sharing, operations->axes) * operations->instructions;
  }
  for (int i = 0; i < work->accesses.count; i++)
    add_access(&sharing, &work->accesses.items[i], &effort, &price);
  if (work->step->reduction) add_fold(&sharing, &effort, &price);
  price.busy_seconds =
      fmax(cost_of_instructions(target, WARP_SIZE * sharing.warps *
                                            fmax(effort.instructions, 4 * effort.cycles)),
           price.bytes / measured->bytes_per_second);
  // A map's points store in turn, so each waits for its own lookups.
  int lookups = work->step->reduction ? 1 : count_slots(&sharing, sharing.all);
  price.waiting_seconds = trips * (effort.round_seconds + lookups * work->load_seconds) +
                          effort.fold_seconds + effort.instructions * measured->instruction_seconds;
  return price;
}

// ---- The kernel ----

double resident_blocks(Gauge *gauge, const ResidentPlan *resident) {
  double blocks = 1;
  for (int i = 0; i < resident->cuts.count; i++)
    blocks *= gauge_extent(gauge, resident->cuts.items[i].blocks);
  return blocks;
}

static double cost_of_barrier(const ResidentPlan *resident, Barrier barrier) {
  const MeasuredResident *measured = &MEASURED.resident;
  switch (barrier) {
  case BARRIER_NONE: break;
  case BARRIER_BLOCK: return measured->block_seconds;
  case BARRIER_SPREAD:
    return resident->is_cluster ? measured->cluster_seconds : measured->grid_seconds;
  }
  return 0;
}

// Leaves one block's bytes in place of the memory's seconds.
static void add_steps(Gauge *gauge, const ResidentPlan *resident, const ResidentSteps *steps,
                      double runs, Demand *demand) {
  for (int i = 0; i < steps->count; i++) {
    const ResidentStep *step = steps->items[i];
    demand->chain_seconds += runs * (cost_of_barrier(resident, step->barrier) +
                                     step->waiting_seconds + step->busy_seconds);
    demand->block_seconds += runs * step->busy_seconds;
    demand->memory_seconds += runs * step->bytes;
    if (!step->loop) continue;
    double iterations = runs * gauge_trips(gauge, step->loop->counter);
    demand->chain_seconds += iterations * cost_of_barrier(resident, step->last_barrier);
    add_steps(gauge, resident, &step->body, iterations, demand);
  }
}

Demand resident_demand(const Pricer *pricer, const ResidentPlan *resident) {
  const Target *target = pricer->target;
  Demand demand = {
      resident_blocks(pricer->gauge, resident), (double)resident->threads / WARP_SIZE,
      cost_resident(target, resident->threads, resident->registers, resident->shared_bytes),
      .busy_warps = 1};
  add_steps(pricer->gauge, resident, &resident->steps, 1, &demand);
  if (resident->is_cluster && resident->spread > PORTABLE_CLUSTER / 2)
    demand.blocks /= MEASURED.resident.cluster_reach;
  // Blocks that take turns do not always find the multiprocessor free.
  double others = fmin(ceil(demand.blocks / target->multiprocessors), demand.resident) - 1;
  demand.chain_seconds += MEASURED.resident.queueing_share * others * demand.block_seconds;
  demand.memory_seconds = pricer_memory_seconds(pricer, demand.blocks * demand.memory_seconds);
  return demand;
}

void resident_price(Pricer *pricer) {
  pricer_add(pricer, resident_demand(pricer, pricer->group->resident));
}
