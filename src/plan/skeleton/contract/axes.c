// Lays a contraction's indices out as the axes of a tiling.
//
// The indices of one role are merged into one axis, so that short ones still fill a tile. An index
// stays apart if the schedule names it, or if a tile must extend along it as well as along another
// for two arrays both to be contiguous.
#include "plan/skeleton/contract/contraction.h"

#include <assert.h>
#include <math.h>

#include "base/integer.h"
#include "plan/analysis/rows.h"
#include "plan/choose/cost.h"

bool dimension_is_used(const Dimension *dimension, const Term *term) {
  for (int i = 0; i < dimension->parts.count; i++)
    if (term_uses(term, dimension->parts.items[i].symbol)) return true;
  return false;
}

// The rows are usually a batch that changes from call to call, so few counts are told apart.
int64_t contraction_extent(const Contraction *c, const Poly *extent, Role role) {
  static const int64_t ROW_STEPS[] = {1, 16, 32, 64, 128, 256, 384, 512, 768, 1024};
  if (role == ROLE_ROW && c->axes[ROLE_ROW].count == 1)
    for (int i = 0; i < COUNT_OF(ROW_STEPS); i++)
      if (class_at_most(&c->plan->class, extent, ROW_STEPS[i])) return ROW_STEPS[i];
  // Ranges with two ends from arrays usually share their axis out among the batches.
  if (role == ROLE_REDUCED && c->visited.end && c->visited.start->has_read)
    return int_max(1, class_estimate(&c->plan->class, extent) / contraction_points(c, ROLE_BATCH));
  // Waves of tiles need a closer figure than the usual estimate.
  int64_t points = int_max(1, class_estimate(&c->plan->class, extent));
  int64_t step = int_ceil_power_of_two(points) / 16;
  for (int i = 0; i < 4 && step >= (i < 2 ? 4 : 32); i++, step /= 2)
    if (class_at_most(&c->plan->class, extent, points - step)) points -= step;
  return points;
}

int64_t contraction_points(const Contraction *c, Role role) {
  return contraction_extent(c, axes_points(c->plan->algebra, &c->axes[role]), role);
}

bool contraction_is_thin(const Contraction *c) {
  return c->axes[ROLE_ROW].count && contraction_points(c, ROLE_ROW) <= MEASURED.contract.thin_rows;
}

bool axis_is_phase(const Contraction *c, Axis axis) {
  const Term *place = task_store(c->task)->store.place;
  int d = access_dimension(place, axis.symbol);
  for (int i = 0; i < c->task->axes.count && d >= 0; i++)
    if (poly_coefficient(place->read.subscripts[d], c->task->axes.items[i].symbol) == axis.extent)
      return true;
  return false;
}

// ---- Order ----

static const Term *side_read(const Contraction *c, Role side) {
  for (int i = 0; i < c->operands.count; i++) {
    const Operand *operand = &c->operands.items[i];
    if (operand->side == side && !operand->is_fixed && operand->name)
      return term_main_read(operand->term);
  }
  return NULL;
}

// Slowest first, as `read` has them.
static AxisList sorted_by(Arena *arena, const AxisList *axes, const Term *read) {
  AxisList sorted = {0};
  for (int distance = UNUSED_INDEX; distance >= 0; distance--)
    for (int i = 0; i < axes->count; i++)
      if (read_distance(read, axes->items[i].symbol) == distance)
        LIST_PUSH(arena, &sorted, axes->items[i]);
  return sorted;
}

const Symbol *read_contiguous_index(const Term *read, const AxisList *axes) {
  for (int i = 0; i < axes->count; i++)
    if (read_distance(read, axes->items[i].symbol) == 0) return axes->items[i].symbol;
  return NULL;
}

// The access that a role's indices are ordered for: one that is contiguous along them, if any is.
static const Term *leading_access(const Contraction *c, Role role) {
  const Term *result = task_store(c->task)->store.place;
  const Term *first = side_read(c, role == ROLE_COLUMN ? ROLE_COLUMN : ROLE_ROW);
  const Term *second = role == ROLE_REDUCED ? side_read(c, ROLE_COLUMN) : result;
  return read_contiguous_index(first, &c->axes[role]) ? first : second;
}

// ---- Merging ----

static void add_axis(const Contraction *c, Candidate *candidate, Role role, AxisList parts) {
  Arena *arena = c->plan->arena;
  if (!parts.count) return;
  require_quick_merging(c->plan, &parts);
  Table unused = {.arena = arena};
  Axis axis = axes_merge(&parts, &unused);
  TiledAxis tiled = {.symbol = axis.symbol,
                     .extent = axis.extent,
                     .is_reduced = role == ROLE_REDUCED,
                     .block = 1,
                     .thread = 1,
                     .run = 1};
  LIST_PUSH(arena, &candidate->tiling, tiled);
  LIST_PUSH(arena, &candidate->contract.dimensions, (Dimension){role, .parts = parts});
}

static void add_lone_axis(const Contraction *c, Candidate *candidate, Role role, Axis axis) {
  AxisList parts = {0};
  LIST_PUSH(c->plan->arena, &parts, axis);
  add_axis(c, candidate, role, parts);
}

// Adds the axes of a role, fastest first. `apart` is an index to put first and alone, or null.
static void add_role(const Contraction *c, Candidate *candidate, Role role, const Symbol *apart,
                     bool merges) {
  Arena *arena = c->plan->arena;
  AxisList sorted = sorted_by(arena, &c->axes[role], leading_access(c, role)), rest = {0};
  if (apart) add_lone_axis(c, candidate, role, *axes_find(&sorted, apart));
  for (int i = 0; i < sorted.count; i++) {
    const Symbol *symbol = sorted.items[i].symbol;
    bool is_bound = c->end && (poly_uses(c->start, symbol) || poly_uses(c->end, symbol));
    is_bound |=
        !c->axes[ROLE_ROW].count && role == ROLE_BATCH && axis_is_component(&sorted.items[i]);
    if (symbol != apart && merges && !is_bound && !knobs_name_index(c->pinned, symbol->name) &&
        !contraction_given_block(c, symbol))
      LIST_PUSH(arena, &rest, sorted.items[i]);
  }
  for (int i = sorted.count - 1; i >= 0; i--) {
    Axis axis = sorted.items[i];
    if (axis.symbol == apart) continue;
    if (!axes_find(&rest, axis.symbol))
      add_lone_axis(c, candidate, role, axis);
    else if (axis.symbol == rest.items[rest.count - 1].symbol)
      add_axis(c, candidate, role, rest);
  }
}

// The result's contiguous index, if the columns' operand is contiguous along a different column.
static const Symbol *contested_column(const Contraction *c) {
  const AxisList *columns = &c->axes[ROLE_COLUMN];
  const Symbol *stored = read_contiguous_index(task_store(c->task)->store.place, columns);
  const Symbol *read = read_contiguous_index(side_read(c, ROLE_COLUMN), columns);
  return read && read != stored ? stored : NULL;
}

// The other reduced indices are then the same throughout a step, which spares each copy its
// divisions. A schedule that names the merged index gets it.
const Symbol *contraction_step_index(const Contraction *c, int depth) {
  if (c->axes[ROLE_REDUCED].count == 1) return NULL;
  AxisList sorted =
      sorted_by(c->plan->arena, &c->axes[ROLE_REDUCED], leading_access(c, ROLE_REDUCED));
  Table unused = {.arena = c->plan->arena};
  if (knobs_name_index(c->pinned, axes_merge(&sorted, &unused).symbol->name)) return NULL;
  Axis fastest = sorted.items[sorted.count - 1];
  SizeClass *class = &c->plan->class;
  bool is_long = !class_at_most(class, fastest.extent, 16 * (int64_t)depth);
  return is_long || class_require_multiple(class, fastest.extent, depth) ? fastest.symbol : NULL;
}

static int pinned_place(const Knobs *pinned, const char *name) {
  const KnobSetting *order = &pinned->settings[KNOB_ORDER];
  int place = 0;
  while (place < order->entries.count && !text_equal(order->entries.items[place].name, name))
    place++;
  return place;
}

static void apply_pinned_order(const Contraction *c, Candidate *candidate) {
  Candidate ordered = {0};
  for (int place = 0; place <= c->pinned->settings[KNOB_ORDER].entries.count; place++)
    for (int i = 0; i < candidate->tiling.count; i++) {
      if (pinned_place(c->pinned, candidate->tiling.items[i].symbol->name) != place) continue;
      LIST_PUSH(c->plan->arena, &ordered.tiling, candidate->tiling.items[i]);
      LIST_PUSH(c->plan->arena, &ordered.contract.dimensions,
                candidate->contract.dimensions.items[i]);
    }
  candidate->tiling = ordered.tiling;
  candidate->contract.dimensions = ordered.contract.dimensions;
}

// The tensor memory accelerator takes a box of several dimensions, but no merged one.
Candidate candidate_create(const Contraction *c, Unit unit, const Symbol *step) {
  Candidate candidate = {.contract = {.unit = unit,
                                      .effect = c->task->effect,
                                      .further_effects = c->further_effects,
                                      .reduction = c->reduction,
                                      .body = c->body,
                                      .start = c->start,
                                      .end = c->end,
                                      .operands = c->operands,
                                      .fragment_points = c->fragment_points}};
  bool merges = unit != UNIT_WGMMA;
  add_role(c, &candidate, ROLE_COLUMN, unit == UNIT_SIMT ? contested_column(c) : NULL, merges);
  add_role(c, &candidate, ROLE_ROW, NULL, merges);
  add_role(c, &candidate, ROLE_BATCH, NULL, true);
  add_role(c, &candidate, ROLE_REDUCED, step, true);
  apply_pinned_order(c, &candidate);
  return candidate;
}

Candidate candidate_copy(const Contraction *c, const Candidate *candidate) {
  Candidate copy = *candidate;
  OperandList *operands = &copy.contract.operands;
  copy.tiling.items =
      arena_copy(c->plan->arena, copy.tiling.items, (size_t)copy.tiling.count, sizeof(TiledAxis));
  operands->items =
      arena_copy(c->plan->arena, operands->items, (size_t)operands->count, sizeof(Operand));
  copy.tiling.capacity = operands->capacity = 0;
  return copy;
}

// ---- Block sizes ----

AxisNumbers candidate_axes(const Contraction *c, const Candidate *candidate, Role role) {
  AxisNumbers axes = {0};
  for (int i = 0; i < candidate->tiling.count; i++)
    if (candidate->contract.dimensions.items[i].role == role) LIST_PUSH(c->plan->arena, &axes, i);
  return axes;
}

AxisNumbers candidate_tiled_axes(const Contraction *c, const Candidate *candidate, Role role,
                                 const Term *term) {
  AxisNumbers axes = {0};
  for (int i = 0; i < candidate->tiling.count; i++) {
    const Dimension *dimension = &candidate->contract.dimensions.items[i];
    if (dimension->role == role && candidate->tiling.items[i].block > 1 &&
        dimension_is_used(dimension, term))
      LIST_PUSH(c->plan->arena, &axes, i);
  }
  return axes;
}

// Saturates far above any tile that fits a device, since a schedule may ask for anything.
int candidate_block(const Candidate *candidate, Role role) {
  int64_t points = 1;
  for (int i = 0; i < candidate->tiling.count; i++)
    if (candidate->contract.dimensions.items[i].role == role)
      points = int_min(points * candidate->tiling.items[i].block, INT32_MAX);
  return (int)points;
}

int64_t candidate_tiles(const Contraction *c, const Candidate *candidate) {
  int64_t tiles = 1;
  for (int i = 0; i < candidate->tiling.count; i++) {
    const TiledAxis *axis = &candidate->tiling.items[i];
    if (axis->is_reduced) continue;
    int64_t extent =
        contraction_extent(c, axis->extent, candidate->contract.dimensions.items[i].role);
    tiles = int_min(tiles * int_min(int_ceil_div(extent, axis->block), INT32_MAX), INT32_MAX);
  }
  return tiles;
}

// The largest power of two up to `limit` that pads the axis by at most a sixteenth, or else 4.
static int fitting_block(const Contraction *c, const Poly *extent, Role role, int limit) {
  int64_t points = contraction_extent(c, extent, role);
  int block = (int)int_floor_power_of_two(limit);
  while (block > 4 && int_round_up(points, block) - points > points / 16) block /= 2;
  return (int)int_min(block, int_ceil_power_of_two(points));
}

// Shares `points` among some axes in powers of two, so that they are padded least. Earlier axes
// take what they can, and the first at least `least`. A narrower block must pad less than `margin`
// times as much. Returns the padded points; `blocks` may be null.
static double pad_least(const int64_t *extents, int count, int points, int least, double margin,
                        int *blocks) {
  int best = points;
  double fewest = INFINITY;
  for (int block = points; block >= (count > 1 ? int_min(least, points) : points); block /= 2) {
    double padded =
        (double)int_round_up(extents[0], block) *
        (count > 1 ? pad_least(extents + 1, count - 1, points / block, 1, margin, NULL) : 1);
    if (padded >= margin * fewest) continue;
    fewest = padded;
    best = block;
  }
  if (blocks) blocks[0] = best;
  if (blocks && count > 1) pad_least(extents + 1, count - 1, points / best, 1, margin, blocks + 1);
  return fewest;
}

// Rows that begin within a sector may be worth some padding, to be cut less often. Returns the
// least block along them, from `least` up, for which multiplying and storing take least time.
static int cheapest_cut(const Contraction *c, const Symbol *first, const int64_t *extents,
                        int count, int points, int least, double margin) {
  const Target *target = &c->plan->target;
  // Where a narrow box is preferred to spare compilations, a longer one must save as much as a bid.
  double gain = margin > 1 ? 1 / (1 - MEASURED.bid_margin) : MEASURED.contract.cut_margin;
  double multiplying =
      2 * (double)contraction_points(c, ROLE_REDUCED) /
      tensor_cores_flops(target, &(ContractPlan){.format = c->format, .operands = c->operands});
  int64_t phases = 1; // that lie between neighbours along the rows, and are stored with them
  const Poly *step = access_step(task_store(c->task)->store.place, first);
  if (step) poly_is_int(step, &phases);
  double results = 1, fastest = INFINITY;
  for (int i = 0; i < count; i++) results *= (double)extents[i];
  int best = least;
  for (int block = least; block <= points; block *= 2) {
    double padded = pad_least(extents, count, points, block, margin, NULL);
    double cuts = (double)int_ceil_div(extents[0], block) /
                  (double)(extents[0] * int_clamp(phases, 1, WARP_SIZE));
    double bytes = type_bytes(task_target(c->task)->type) + MEASURED.contract.cut_bytes * cuts;
    double seconds = cost_overlapped(padded * multiplying, cost_of_bytes(target, results * bytes));
    if (seconds * gain >= fastest) continue;
    fastest = seconds;
    best = block;
  }
  return best;
}

// A box's shape costs the accelerator nothing, but results are stored a sector at a time at best.
static void share_box(const Contraction *c, Candidate *candidate, Role role,
                      const AxisNumbers *axes, int points) {
  enum { LEAST_COLUMNS = SECTOR_BYTES / sizeof(float) };
  int64_t extents[MAX_TENSOR_MAP_RANK];
  int blocks[MAX_TENSOR_MAP_RANK];
  bool is_open = false;
  for (int i = 0; i < axes->count; i++) {
    const Poly *extent = candidate->tiling.items[axes->items[i]].extent;
    extents[i] = contraction_extent(c, extent, role);
    is_open |= !poly_is_int(extent, &(int64_t){0});
  }
  // Each box is a compilation, and emulation has many already. The narrowest box suits most sizes.
  double margin = is_open && operands_are_emulated(&c->operands) ? 1.05 : 0.97;
  // Where the columns begin with a few phases, the rows go on from those in the result.
  const Symbol *first = candidate->tiling.items[axes->items[0]].symbol;
  bool is_stored_along =
      role == ROLE_COLUMN || read_distance(task_store(c->task)->store.place, first) <= 1;
  int64_t least = int_min(is_stored_along ? LEAST_COLUMNS : 1, int_ceil_power_of_two(extents[0]));
  pad_least(extents, axes->count, points, (int)least, margin, blocks);
  if (is_stored_along && !c->folds.count && contraction_has_misaligned_rows(c)) {
    int longest = cheapest_cut(c, first, extents, axes->count, points, blocks[0], margin);
    pad_least(extents, axes->count, points, longest, margin, blocks);
  }
  for (int i = 0; i < axes->count; i++) candidate->tiling.items[axes->items[i]].block = blocks[i];
}

void candidate_share_block(const Contraction *c, Candidate *candidate, Role role, int points) {
  AxisNumbers axes = candidate_axes(c, candidate, role), open = {0};
  for (int i = 0; i < axes.count; i++) {
    TiledAxis *axis = &candidate->tiling.items[axes.items[i]];
    axis->block = contraction_given_block(c, axis->symbol);
    if (axis->block)
      points = (int)int_ceil_div(points, axis->block);
    else
      LIST_PUSH(c->plan->arena, &open, axes.items[i]);
  }
  if (candidate->contract.unit == UNIT_WGMMA && open.count > 1 &&
      open.count <= MAX_TENSOR_MAP_RANK) {
    share_box(c, candidate, role, &open, points);
    return;
  }
  // Where threads copy and store, the next axis needs a sector's worth of points too.
  const int reserved = 8;
  for (int i = 0; i < open.count; i++) {
    TiledAxis *axis = &candidate->tiling.items[open.items[i]];
    int limit = (int)int_max(points / reserved, int_min(points, 4));
    axis->block = i == open.count - 1 ? points : fitting_block(c, axis->extent, role, limit);
    points = (int)int_ceil_div(points, axis->block);
  }
}

const char *candidate_set_depth(const Contraction *c, Candidate *candidate, int depth) {
  AxisNumbers axes = candidate_axes(c, candidate, ROLE_REDUCED);
  assert(axes.count > 0);
  int step_axis = -1, first_open = -1;
  for (int i = 0; i < axes.count; i++) {
    const char *name = candidate->tiling.items[axes.items[i]].symbol->name;
    int block = knobs_get(c->pinned, KNOB_BLOCK, name, 0);
    if ((!block && first_open < 0) || knobs_get(c->pinned, KNOB_SPLIT, name, 1) > 1)
      first_open = axes.items[i];
    if (block <= 1) continue;
    if (step_axis >= 0)
      return text_format(c->plan->arena,
                         "a step runs along one reduced index, not along both %s and %s",
                         candidate->tiling.items[step_axis].symbol->name, name);
    step_axis = axes.items[i];
  }
  if (step_axis < 0) step_axis = first_open < 0 ? axes.items[0] : first_open;
  TiledAxis *axis = &candidate->tiling.items[step_axis];
  axis->block = axis->thread = knobs_get(c->pinned, KNOB_BLOCK, axis->symbol->name, depth);
  candidate->contract.step_axis = step_axis;
  if (c->end && knobs_get(c->pinned, KNOB_SPLIT, axis->symbol->name, 1) > 1)
    return text_format(c->plan->arena, "the range of %s varies, so it is not split",
                       axis->symbol->name);
  return NULL;
}
