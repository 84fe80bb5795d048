// What a `stencil` demands of the GPU.
#include <math.h>

#include "base/integer.h"
#include "plan/choose/cost.h"
#include "plan/skeleton/stencil/stencil.h"

static int own_points(const StencilShape *shape) {
  return shape->points[ROLE_ROWS] * shape->points[ROLE_LANES];
}

static Type stage_type(const StencilPlan *stencil, const Stage *stage) {
  return stencil->chain->fields.items[stage->field].tensor->type;
}

static int stage_words(const StencilPlan *stencil, const Stage *stage) {
  return (int)int_ceil_div(type_bytes(stage_type(stencil, stage)), 4);
}

// The elements of a plane's halo that a thread has by that age.
static int halo_rows(const StencilShape *shape, const Stage *stage, int age) {
  return age < stage->rows_age ? 0
                               : offsets_width(stage->halo[ROLE_ROWS]) * shape->points[ROLE_LANES];
}

static int halo_columns(const StencilShape *shape, const Stage *stage, int age) {
  int rows = (age < stage->columns_age ? 0 : shape->points[ROLE_ROWS]) +
             (age < stage->corners_age ? 0 : offsets_width(stage->halo[ROLE_ROWS]));
  return rows * offsets_width(stage->halo[ROLE_LANES]);
}

static int plane_words(const StencilPlan *stencil, const Stage *stage, int age) {
  const StencilShape *shape = &stencil->shape;
  return stage_words(stencil, stage) *
         (own_points(shape) + halo_rows(shape, stage, age) + halo_columns(shape, stage, age));
}

// Those that a plane of that age keeps for the next turn.
static int lasting_words(const StencilPlan *stencil, const Stage *stage, int age) {
  return plane_words(stencil, stage, age < stage->oldest_halo ? age : -1);
}

// ---- Resources ----

// All but a stage's oldest plane last from turn to turn. Those of a few stages are alive besides.
int stencil_registers(const StencilPlan *stencil) {
  const StencilShape *shape = &stencil->shape;
  bool walks = shape->axes[ROLE_PLANES] != NO_AXIS;
  double lasting = 0, widest = 0, fields = 0;
  for (int i = 0; i < stencil->stages.count; i++) {
    const Stage *stage = &stencil->stages.items[i];
    for (int age = 0; age < stage->oldest; age++) lasting += lasting_words(stencil, stage, age);
    widest = fmax(widest, plane_words(stencil, stage, stage->oldest));
    if (stage->update && walks) lasting += stage->update->constants;
    if (stage->update) continue;
    lasting += shape->prefetch * plane_words(stencil, stage, -1);
    fields += walks ? 0 : plane_words(stencil, stage, -1);
  }
  return (int)(MEASURED.stencil.base_registers + MEASURED.stencil.lasting_share * lasting + fields +
               2 * widest);
}

// A walk uses two copies in turn, so that one barrier parts each store from the loads before it.
int64_t stencil_shared_bytes(const StencilPlan *stencil) {
  const StencilShape *shape = &stencil->shape;
  int64_t bytes = 0;
  for (int i = 0; i < stencil->stages.count; i++) {
    const Stage *stage = &stencil->stages.items[i];
    bytes += (int64_t)halo_rows(shape, stage, NEVER - 1) * stage_words(stencil, stage) * 4;
  }
  return bytes * shape->threads[ROLE_ROWS] * WARP_SIZE *
         (shape->axes[ROLE_PLANES] == NO_AXIS ? 1 : 2);
}

// ---- Instructions ----

static double transfer_instructions(const StencilPlan *stencil, const Stage *stage) {
  int vector =
      (int)int_min(stencil->transfers[stage->field].vector, stencil->shape.points[ROLE_LANES]);
  return MEASURED.stencil.global * own_points(&stencil->shape) / vector;
}

// Planes move between registers only at the end of an unrolled round, and only the older ones.
static double stage_instructions(const StencilPlan *stencil, const Stage *stage) {
  const StencilShape *shape = &stencil->shape;
  const MeasuredStencil *each = &MEASURED.stencil;
  int words = stage_words(stencil, stage), points = own_points(shape);
  double count = stage->update ? each->arithmetic * stage->update->instructions * points
                               : transfer_instructions(stencil, stage) + points * words;
  if (stage->is_stored) count += transfer_instructions(stencil, stage);
  if (stage->earlier != NO_STAGE) count += points * (words + 0.5);
  count += words * (each->shuffle * halo_columns(shape, stage, NEVER - 1) +
                    each->shared * halo_rows(shape, stage, NEVER - 1) / 2);
  // A walk tests for edges at every turn. Any other block does so once.
  for (Role role = 0; role < ROLE_COUNT && shape->axes[ROLE_PLANES] != NO_AXIS; role++)
    if (stage->clamps[role]) count += each->clamp * plane_words(stencil, stage, NEVER - 1);
  if (stage->rows_age == 0) count += each->barrier;
  if (stage->oldest >= shape->prefetch && stage->oldest)
    count +=
        (double)stage->oldest * lasting_words(stencil, stage, stage->oldest - 1) / shape->prefetch;
  return count;
}

double stencil_turn_instructions(const StencilPlan *stencil) {
  double count = MEASURED.stencil.plane;
  if (stencil->shape.axes[ROLE_ROWS] != NO_AXIS) count += MEASURED.stencil.barrier;
  for (int i = 0; i < stencil->stages.count; i++)
    count += stage_instructions(stencil, &stencil->stages.items[i]);
  return count;
}

static double count_turns(const StencilPlan *stencil, double planes) {
  double round = fmax(stencil->shape.prefetch, 1);
  return round * ceil((planes + offsets_width(stencil->halo[ROLE_PLANES])) / round);
}

double stencil_repetition(const StencilPlan *stencil) {
  const StencilShape *shape = &stencil->shape;
  double computed = count_turns(stencil, shape->points[ROLE_PLANES]) * own_points(shape) *
                    shape->threads[ROLE_ROWS] * WARP_SIZE;
  for (Role role = 0; role < ROLE_COUNT; role++) computed /= stencil_core(stencil, role);
  return computed;
}

// ---- Launches ----

typedef struct {
  double blocks, turns, points;
} Coverage;

static Coverage cover_grid(Gauge *gauge, const StencilPlan *stencil) {
  Coverage coverage = {1, 1, 1};
  for (int axis = 0; axis < stencil->chain->rank; axis++) {
    double extent = gauge_extent(gauge, stencil->chain->axes[axis].extent);
    double core = stencil_core_along(stencil, axis);
    if (stencil->shape.axes[ROLE_PLANES] == axis)
      coverage.turns = count_turns(stencil, fmin(core, extent));
    coverage.blocks *= ceil(extent / core);
    coverage.points *= extent;
  }
  return coverage;
}

// A thread's run that is no single vector takes several accesses to each sector.
static double memory_seconds(const Target *target, const StencilPlan *stencil, Coverage coverage) {
  const StencilShape *shape = &stencil->shape;
  double computed =
      coverage.blocks * coverage.turns * own_points(shape) * shape->threads[ROLE_ROWS] * WARP_SIZE;
  double once = 0, again = 0;
  for (int i = 0; i < stencil->stages.count; i++) {
    const Stage *stage = &stencil->stages.items[i];
    double size = type_bytes(stage_type(stencil, stage));
    double pieces =
        fmax((double)shape->points[ROLE_LANES] / stencil->transfers[stage->field].vector, 1);
    if (!stage->update) again += size * (computed - coverage.points);
    if (stage->is_stored) again += size * coverage.points * (pieces - 1);
    if (!stage->update || stage->is_stored) once += size * coverage.points;
  }
  if (cost_fits_cache(target, once)) once /= MEASURED.cache_speedup;
  return cost_of_bytes(target, once + MEASURED.stencil.halo_weight * again);
}

static double table_instructions(Gauge *gauge, const Chain *chain) {
  double count = 0;
  for (int i = 0; i < chain->tables; i++) {
    const Task *task = chain->tasks.items[i];
    count += (double)term_cost(task->effect) *
             gauge_extent(gauge, axes_points(gauge->plan->algebra, &task->axes));
  }
  return count;
}

// A warp stays with one scheduler, so smaller blocks count in bundles that have a warp for each.
static Demand find_demand(Gauge *gauge, const StencilPlan *stencil) {
  const Target *target = &gauge->plan->target;
  const MeasuredStencil *measured = &MEASURED.stencil;
  const StencilShape *shape = &stencil->shape;
  int threads = shape->threads[ROLE_ROWS] * WARP_SIZE;
  int bundle = (int)int_max(target->register_partitions / shape->threads[ROLE_ROWS], 1);
  Occupancy occupancy =
      target_occupancy(target, threads, stencil->registers, (int)stencil_shared_bytes(stencil));
  Coverage coverage = cover_grid(gauge, stencil);
  double instructions = measured->thread + table_instructions(gauge, stencil->chain) +
                        coverage.turns * stencil_turn_instructions(stencil);
  double computing = instructions * (measured->instruction_seconds +
                                     measured->dependence_seconds / own_points(shape));
  double waiting = coverage.turns / fmax(shape->prefetch, 1) * measured->round_seconds;
  return (Demand){ceil(coverage.blocks / bundle),
                  shape->threads[ROLE_ROWS] * bundle,
                  (int)int_max(occupancy.blocks / bundle, 1),
                  .busy_warps = MEASURED.busy_warps,
                  .block_seconds = cost_of_instructions(target, instructions * threads * bundle),
                  .chain_seconds = cost_overlapped(computing, waiting),
                  .memory_seconds = memory_seconds(target, stencil, coverage)};
}

double stencil_seconds(Gauge *gauge, const StencilPlan *stencil) {
  const Task *loop = stencil->chain->loop;
  Demand demand = find_demand(gauge, stencil);
  double launches =
      loop ? 2 * fmax(gauge_tiles(gauge, loop->trips, 2 * stencil->shape.steps), 1) : 1;
  return launches * cost_of_launch(&gauge->plan->target, &demand).seconds;
}

void stencil_price(Pricer *pricer) {
  pricer_add(pricer, find_demand(pricer->gauge, pricer->group->stencil));
}
