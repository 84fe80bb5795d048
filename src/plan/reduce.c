// Plans the reduce skeleton: which threads share a row, and where the row is between its sweeps.
//
// A row that fits the registers of a block, or of a cluster, is read once and held. A longer one is
// read in steps, once for each sweep. Where there are too few rows to fill the GPU, several blocks
// share each: as a cluster if they are few, and otherwise by passing partial results from one
// launch to the next. Nothing is combined by atomics, so every run gives the same bits.
#include "plan/reduce.h"

#include "base/integer.h"

// Measured on an H100.
enum {
  LINE_BYTES = 128,   // the least that a row's threads should read together
  STEP_BYTES = 64,    // that a thread loads before it uses any
  HELD_ELEMENTS = 32, // for each thread; more would cost occupancy
  MOST_HELD = 128,    // for each thread, under a schedule
  SMALL_BLOCK = 128,
  USUAL_BLOCK = 256,
  CLUSTER_BLOCK = 512,
  THREADS_TO_FILL = 1024, // on each multiprocessor
  LEAST_PART_BYTES = 32 << 10,
  // Below this, a second launch costs more than a lone block loses.
  LEAST_SPLIT_BYTES = 256 << 10,
  SHORTEST_PEELED = 256,
  // A window or a short strided sum is better left in one thread, if there are threads enough.
  LONGEST_LEFT_TO_MAP = 64,
};

typedef struct {
  RowShape shape;
  int split;
} Choice;

static int64_t threads_to_fill(const Plan *plan) {
  return (int64_t)plan->target.multiprocessors * THREADS_TO_FILL;
}

static int cluster_limit(const Plan *plan) {
  return plan->target.is_portable ? 1 : plan->target.cluster_limit;
}

static int power_within(int64_t wanted, int64_t least, int64_t most) {
  return (int)int_clamp(int_ceil_power_of_two(wanted), least, most);
}

// The elements that a thread loads at once. Single ones take a register each, however narrow.
static int step_elements(const RowSpace *space, int vector) {
  int bytes = vector > 1 ? space->element_bytes : (int)int_max(space->element_bytes, 4);
  return (int)int_min(STEP_BYTES / bytes, HELD_ELEMENTS);
}

static int held_elements(const RowSpace *space) {
  return space->element_bytes > 4 ? HELD_ELEMENTS / 2 : HELD_ELEMENTS;
}

// ---- The automatic choice ----

// Blocks to share each row, so that the GPU is full and each has enough to do.
static int choose_split(const Plan *plan, const RowSpace *space, RowShape shape) {
  int64_t tile_rows = int_min(shape.row.threads * shape.row.each, space->rows);
  int64_t threads = int_ceil_div(space->rows, tile_rows) * shape.row.threads * shape.column.threads;
  int64_t tile_bytes = int_min(space->length, INT32_MAX) * tile_rows * space->element_bytes;
  int64_t steps = space->length / (shape.column.threads * shape.column.each);
  int64_t most = int_min(tile_bytes / LEAST_PART_BYTES, steps);
  int64_t split = int_floor_power_of_two(int_min(2 * threads_to_fill(plan) / threads, most));
  if (split > cluster_limit(plan) && tile_bytes < LEAST_SPLIT_BYTES) return cluster_limit(plan);
  return threads < threads_to_fill(plan) ? (int)split : 1;
}

// The threads for a row of which each takes `each` elements. A short row gets more, so that they
// read whole lines, and so does one of few, so that the GPU is full.
static int64_t threads_along(const Plan *plan, const RowSpace *space, int vector, int each) {
  int64_t capacity = int_ceil_power_of_two(space->length);
  int64_t most = int_max(capacity / int_max(vector, 4), 1);
  int64_t for_lines = int_min(LINE_BYTES / (vector * space->element_bytes), WARP_SIZE);
  int64_t for_filling = power_within(threads_to_fill(plan) / space->rows, 1, USUAL_BLOCK);
  return int_max(capacity / each, int_min(int_max(for_lines, for_filling), most));
}

static Choice choose_lengthwise(const Plan *plan, const RowProgram *program, int vector) {
  const RowSpace *space = &program->space;
  bool wants_holding = row_program_sweep_count(program) > 1 && range_extent(space->column);
  int most_threads = plan->target.threads_per_block;
  int each = wants_holding ? held_elements(space) : step_elements(space, vector);
  int64_t threads = threads_along(plan, space, vector, each);
  Choice choice = {.shape.vector = vector};
  if (wants_holding && threads > CLUSTER_BLOCK && cluster_limit(plan) > 1 &&
      threads <= (int64_t)most_threads * cluster_limit(plan)) {
    choice.split = (int)int_min(threads / CLUSTER_BLOCK, cluster_limit(plan));
    threads /= choice.split;
  } else if (threads > (wants_holding ? most_threads : USUAL_BLOCK)) {
    // Large blocks keep few rows under way, so a row is still cached when it is read again.
    threads = wants_holding ? most_threads : USUAL_BLOCK;
    each = step_elements(space, vector);
  } else {
    choice.split = 1;
    each = (int)int_max(int_ceil_power_of_two(space->length) / threads, vector);
  }

  Share rows = {space->row.symbol ? (int)int_max(SMALL_BLOCK / threads, 1) : 1, 1};
  bool may_take_more = range_extent(space->column) && space->length <= SHORTEST_PEELED;
  while (may_take_more && rows.each * each * 2 <= step_elements(space, vector) &&
         space->rows / rows.each >= 4 * threads_to_fill(plan) / threads)
    rows.each *= 2;
  choice.shape.row = rows;
  choice.shape.column = (Share){(int)threads, each};
  if (!choice.split) choice.split = choose_split(plan, space, choice.shape);
  return choice;
}

// Neighbouring threads take neighbouring rows, and so do the elements of a vector.
static Choice choose_crosswise(const Plan *plan, const RowProgram *program, int vector) {
  const RowSpace *space = &program->space;
  int64_t capacity = int_ceil_power_of_two(space->length), runs = int_ceil_div(space->rows, vector);
  int across = power_within(runs, 1, WARP_SIZE);
  int each = (int)int_clamp(held_elements(space) / vector, 1, capacity);
  int narrowest = (int)int_clamp(LINE_BYTES / 2 / (vector * space->element_bytes), 1, across);
  int64_t along = capacity / each;

  Choice choice = {.shape.vector = vector};
  if (row_program_sweep_count(program) > 1 && range_extent(space->column) &&
      along * narrowest <= CLUSTER_BLOCK) {
    choice.split = 1;
    across = (int)int_max(USUAL_BLOCK / along, narrowest);
  } else {
    each = (int)int_clamp(step_elements(space, vector) / vector, 1, capacity);
    along = power_within(2 * threads_to_fill(plan) / runs, 1, USUAL_BLOCK / across);
    along = int_min(along, capacity / each);
    across = (int)(USUAL_BLOCK / along);
  }
  choice.shape.row = (Share){across, vector};
  choice.shape.column = (Share){(int)along, each};
  if (!choice.split) choice.split = choose_split(plan, space, choice.shape);
  return choice;
}

// ---- Vectors ----

static bool can_peel(const RowSpace *space, int vector) {
  return space->is_lengthwise && row_space_offset(space) &&
         tensor_alignment(space->main_read->read.tensor) >= vector * space->element_bytes;
}

// Whether rows can be read in whole vectors, and if not, whether their middles can.
typedef enum { ALIGNED_NOT, ALIGNED_MIDDLES, ALIGNED_WHOLLY } Aligned;

static Aligned align_rows(Plan *plan, const RowProgram *program, int vector) {
  if (vector == 1) return ALIGNED_WHOLLY;
  if (plan->switched_off & SWITCH_OFF_VECTORS) return ALIGNED_NOT;
  TermList terms = row_program_point_terms(plan->arena, program);
  for (int i = 0; i < program->row_effects.count; i++)
    LIST_PUSH(plan->arena, &terms, program->row_effects.items[i]);
  if (row_space_align(plan, &program->space, terms, vector)) return ALIGNED_WHOLLY;
  return can_peel(&program->space, vector) ? ALIGNED_MIDDLES : ALIGNED_NOT;
}

static int choose_vector(Plan *plan, const RowProgram *program) {
  if (!program->space.is_lengthwise && !range_extent(program->space.column)) return 1;
  int widest = row_space_widest(&program->space);
  Aligned aligned = align_rows(plan, program, widest);
  if (aligned == ALIGNED_MIDDLES) return program->space.length > SHORTEST_PEELED ? widest : 1;
  return aligned == ALIGNED_WHOLLY ? widest : 1;
}

// Gives the contiguous axis the runs that its alignment allows.
static void set_runs(Plan *plan, Group *group, ReducePlan *reduce, RowShape shape) {
  const RowSpace *space = &reduce->program.space;
  TiledAxis *axis = (space->is_lengthwise ? tiling_column : tiling_row)(&group->tiling);
  int run = (int)int_gcd(int_min(shape.vector, row_space_widest(space)), axis->thread);
  Aligned aligned = align_rows(plan, &reduce->program, run);
  // Each element of the fringe needs a thread.
  bool has_threads = shape.column.threads * reduce->split >= 2 * (run - 1);
  reduce->is_peeled = aligned == ALIGNED_MIDDLES && shape.row.each == 1 && has_threads;
  axis->run = aligned == ALIGNED_WHOLLY || reduce->is_peeled ? run : 1;
  reduce->vector = shape.vector;
}

// ---- Blocks that share a row ----

static const char *set_split(Plan *plan, Group *group, ReducePlan *reduce, int split) {
  const Knobs *pins = &group->pinned;
  TiledAxis *column = tiling_column(&group->tiling);
  int cluster = knobs_get(pins, KNOB_CLUSTER, NULL, 0);
  if (knobs_has(pins, KNOB_THREAD)) split = 1;
  split = knobs_get(pins, KNOB_SPLIT, column->symbol->name, cluster > 1 ? cluster : split);
  if (!cluster) cluster = split <= cluster_limit(plan) ? split : 1;
  if (cluster > cluster_limit(plan))
    return text_format(plan->arena, "needs clusters of %d blocks; %s allows %d", cluster,
                       plan->target.is_portable ? "code for any GPU"
                                                : text_format(plan->arena, "sm_%d", plan->target.sm),
                       cluster_limit(plan));
  if (cluster > 1 && cluster != split)
    return text_format(plan->arena, "needs `cluster` to be 1 or the split, %d, not %d", split,
                       cluster);
  if (split > MAX_GRID_YZ)
    return text_format(plan->arena, "can split a row %d ways, not %d", MAX_GRID_YZ, split);
  column->split = reduce->split = split;
  reduce->is_cluster = cluster > 1;
  return NULL;
}

static void add_partials(Plan *plan, Group *group, const ReducePlan *reduce) {
  const RowProgram *program = &reduce->program;
  const Poly *dims[] = {poly_int(plan->algebra, reduce->split), program->space.row.extent};
  for (int i = 0; i < program->folds.count; i++) {
    Fold *fold = program->folds.items[i];
    const char *name = text_format(plan->arena, "%s_parts", fold->name);
    fold->partials[0] = group_add_scratch(plan, group, name, fold->body->type, dims, 2);
    if (!monoid_finds_index(fold->monoid)) continue;
    name = text_format(plan->arena, "%s_places", fold->name);
    fold->partials[1] = group_add_scratch(plan, group, name, TYPE_I64, dims, 2);
  }
}

static bool require_holding(Plan *plan, const ReducePlan *reduce, RowShape shape) {
  const Poly *extent = range_extent(reduce->program.space.column);
  int64_t capacity = (int64_t)shape.column.threads * shape.column.each * reduce->split;
  return extent && (reduce->split == 1 || reduce->is_cluster) &&
         shape.row.each * shape.column.each <= MOST_HELD &&
         class_require_within(&plan->class, extent, 0, capacity);
}

// An upper bound: each fold has a slot for each row and each warp's worth of its threads.
static int64_t shared_bytes(const ReducePlan *reduce, const Group *group, RowShape shape) {
  int64_t bytes = 0;
  for (int i = 0; i < reduce->program.folds.count; i++) {
    const Fold *fold = reduce->program.folds.items[i];
    bytes += type_bytes(fold->body->type) + (monoid_finds_index(fold->monoid) ? 8 : 0);
  }
  int column = (int)(tiling_column(&group->tiling) - group->tiling.items);
  int parts = shape.column.threads / layout_lanes(&group->layout, column);
  parts *= reduce->is_cluster ? reduce->split : 1;
  return parts > 1 ? bytes * parts * shape.row.threads * shape.row.each : 0;
}

// ---- Reports ----

static void remark_on_followers(Plan *plan, Group *group, const RowProgram *program) {
  for (int i = 0; i < program->folds.count; i++) {
    const Fold *fold = program->folds.items[i];
    if (fold->leader)
      group_remark(plan, group, "%s is summed in the same sweep as %s, and rescaled as that moves.",
                   fold->name, fold->leader->name);
  }
}

static void remark(Plan *plan, Group *group, const ReducePlan *reduce, RowShape shape) {
  int sweeps = row_program_sweep_count(&reduce->program);
  const char *column = reduce->program.space.column.symbol->name;
  if (shape.column.threads == 1)
    group_remark(plan, group, "One thread of a block runs along %s for each result.", column);
  else
    group_remark(plan, group, "%d threads of a block share %s, %d elements each at a time.",
                 shape.column.threads, column, shape.column.each);
  if (reduce->split > 1)
    group_remark(plan, group, "%d blocks share %s, and combine their results %s.", reduce->split,
                 column, reduce->is_cluster ? "within a cluster" : "in a further launch");
  if (sweeps > 1 && reduce->is_held)
    group_remark(plan, group, "Each row is read once, and held in registers for its %d sweeps.",
                 sweeps);
  else if (sweeps > 1)
    group_remark(plan, group, "Each row is read %d times, as it is not known to fit in registers.",
                 sweeps);
  if (reduce->is_peeled)
    group_remark(plan, group, "Rows may be misaligned, so their ends are read element by element.");
  remark_on_followers(plan, group, &reduce->program);
}

static void add_neighbours(Plan *plan, Group *group, const ReducePlan *reduce, RowShape shape) {
  const RowSpace *space = &reduce->program.space;
  Share row = shape.row, column = shape.column;
  const RowShape shapes[] = {
      {row, {column.threads / 2, column.each * 2}, 0},
      {row, {column.threads * 2, column.each / 2}, 0},
      {{row.threads * 2, row.each}, column, 0},
      {{row.threads / 2, row.each}, column, 0},
      {row, {column.threads * 2, column.each}, 0},
      {row, {column.threads, column.each * 2}, 0},
      {{row.threads, row.each * 2}, column, 0},
  };
  for (int i = 0; i < COUNT_OF(shapes); i++) row_shape_add_neighbour(plan, group, space, shapes[i]);
  const int splits[] = {reduce->split * 2, reduce->split / 2};
  for (int i = 0; i < COUNT_OF(splits) && splits[i]; i++) {
    Knobs knobs = knobs_copy(plan->arena, &group->chosen);
    knobs_set(plan->arena, &knobs, KNOB_SPLIT, space->column.symbol->name, splits[i]);
    knobs_set(plan->arena, &knobs, KNOB_CLUSTER, NULL,
              splits[i] <= cluster_limit(plan) ? splits[i] : 1);
    LIST_PUSH(plan->arena, &group->neighbours, knobs);
  }
}

static void record_choices(Plan *plan, Group *group, const ReducePlan *reduce) {
  row_shape_choose(plan, group, reduce->vector);
  knobs_set_empty(&group->chosen, KNOB_SHARED);
  if (reduce->split > 1 || knobs_has(&group->pinned, KNOB_CLUSTER))
    knobs_set(plan->arena, &group->chosen, KNOB_CLUSTER, NULL,
              reduce->is_cluster ? reduce->split : 1);
}

// ---- The skeleton ----

static const char *leave_to_map(const Plan *plan, const Group *group, const RowProgram *program) {
  const RowSpace *space = &program->space;
  if (knobs_has(&group->pinned, KNOB_SKELETON) || row_program_sweep_count(program) > 1) return NULL;
  if (space->length > LONGEST_LEFT_TO_MAP || space->rows < threads_to_fill(plan)) return NULL;
  if (!range_extent(space->column) || program->has_own_rows) return NULL;
  return text_format(plan->arena, "leaves about %lld windows of %lld elements to a thread each",
                     (long long)space->rows, (long long)space->length);
}

static const char *shape_launch(Plan *plan, Group *group, ReducePlan *reduce, RowShape *shape) {
  RowProgram *program = &reduce->program;
  int vector = choose_vector(plan, program);
  Choice choice =
      (program->space.is_lengthwise ? choose_lengthwise : choose_crosswise)(plan, program, vector);
  *shape = choice.shape;
  const char *refusal = row_shape_tile(plan, group, &program->space, shape);
  if (!refusal) refusal = set_split(plan, group, reduce, choice.split);
  if (refusal) return refusal;
  if (shape->row.each > 1 && !range_extent(program->space.column))
    return text_format(plan->arena, "gives a thread one row where the ends of rows vary, not %d", shape->row.each);

  set_runs(plan, group, reduce, *shape);
  group->layout = row_tiling_layout(plan->arena, &group->tiling);
  reduce->is_held = require_holding(plan, reduce, *shape);
  if (reduce->is_held)
    reduce_plan_holding(plan, reduce);
  else if (!(plan->switched_off & SWITCH_OFF_REWRITES))
    row_program_add_followers(plan, program);
  return plan_check_block(plan, layout_threads(&group->layout), shared_bytes(reduce, group, *shape));
}

const char *reduce_plan(const Offer *offer, Group *group) {
  Plan *plan = offer->plan;
  Fusion fusion;
  const char *refusal = reduce_fuse(offer, &fusion);
  if (refusal) return refusal;
  ReducePlan *reduce = NEW(plan->arena, ReducePlan);
  reduce->program = fusion.program;
  group->reduce = reduce;
  group->tasks = fusion.tasks;
  RowShape shape;
  refusal = offer_take(offer, fusion.tasks.count, group);
  if (!refusal) refusal = leave_to_map(plan, group, &reduce->program);
  if (!refusal) refusal = shape_launch(plan, group, reduce, &shape);
  if (refusal) return refusal;

  for (int i = 0; i < fusion.locals.count; i++) group_keep_local(plan, group, fusion.locals.items[i]);
  if (reduce->split > 1 && !reduce->is_cluster) add_partials(plan, group, reduce);
  record_choices(plan, group, reduce);
  add_neighbours(plan, group, reduce, shape);
  remark(plan, group, reduce, shape);
  if (fusion.why_not_more) group_remark(plan, group, "%s", fusion.why_not_more);
  return NULL;
}
