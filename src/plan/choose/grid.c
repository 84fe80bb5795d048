// Gives a launch's grid and block a dimension for each of its axes, as a person would.
//
// A block of a flat grid divides its number to find its tile. A thread with several points spreads
// that cost, and a flat grid serves every size. One with a single point cannot spread it, so its
// class is made to know that the tiles fit the grid's short y and z.
#include "plan/passes.h"
#include "plan/skeleton/contract/contract.h"
#include "plan/skeleton/map/map.h"

// Whether a block takes one whole tile, and its threads never meet by their lanes' numbers.
static bool has_plain_blocks(const Group *group) {
  if (group->skeleton == SKELETON_MAP) {
    const MapPlan *map = group->map;
    return !map->only_clears && !map->bins.count && !map->has_loop && !map->shares_ranges &&
           !map->long_rows;
  }
  if (group->skeleton != SKELETON_CONTRACT) return false;
  const ContractPlan *contract = group->contract;
  return contract->unit == UNIT_SIMT && contract->split == 1 && !contract->resident_blocks &&
         !contract->end && !contract->fold && !contract->row_folds.count;
}

static bool require_tiles_to_fit(Plan *plan, const Tiling *tiling) {
  AxisNumbers axes = tiling_grid_axes(plan->arena, tiling);
  ClassCheckpoint checkpoint = class_checkpoint(&plan->class);
  bool fits = axes.count <= 3;
  for (int d = 1; fits && d < axes.count; d++) {
    const TiledAxis *axis = &tiling->items[axes.items[d]];
    fits = class_require_within(&plan->class, axis->extent, INT64_MIN,
                                (int64_t)MAX_GRID_YZ * axis->block - axis->shift);
  }
  if (!fits) class_roll_back(&plan->class, checkpoint);
  return fits;
}

// Only the blocks along x share out what a launch prefetches.
static void shape_groups(Plan *plan, const GroupList *groups) {
  for (int i = 0; i < groups->count; i++) {
    Group *group = groups->items[i];
    shape_groups(plan, &group->body);
    group->has_axis_grid = !group->loop && has_plain_blocks(group) && !group->prefetched.count &&
                           layout_slots(&group->layout) == 1 &&
                           require_tiles_to_fit(plan, &group->tiling);
  }
}

void shape_grids(Plan *plan) { shape_groups(plan, &plan->groups); }
