// Plans the reduce skeleton: which threads share a row, and where the row is between its sweeps.
//
// A row that fits the registers of a block is read once and held there, and so is one that fits the
// shared memory of a block or a cluster. A longer one is read again in each sweep. Blocks that
// share a row and are too many for a cluster pass partial results from one launch to the next.
// Nothing is combined by atomics, so every run gives the same bits.
#include "plan/skeleton/reduce/reduce.h"

#include "base/integer.h"
#include "plan/analysis/accuracy.h"
#include "plan/choose/cost.h"
#include "plan/skeleton/reduce/long_rows.h"
enum {
  MERGING_BLOCK = 512,
  MERGED_ROWS = 8,  // that neighbouring threads take, for whole sectors
  MERGED_PARTS = 4, // that one thread takes in turn
};

// ---- Vectors ----

// Whether rows can be read in whole vectors, and if not, whether their middles can.
typedef enum { ALIGNED_NOT, ALIGNED_MIDDLES, ALIGNED_WHOLLY } Aligned;

static Aligned align_rows(Plan *plan, const RowProgram *program, int vector) {
  if (vector == 1) return ALIGNED_WHOLLY;
  if (plan->switched_off & SWITCH_OFF_VECTORS) return ALIGNED_NOT;
  TermList terms = row_program_point_terms(plan->arena, program);
  for (int i = 0; i < program->row_effects.count; i++)
    LIST_PUSH(plan->arena, &terms, program->row_effects.items[i]);
  if (row_space_align(plan, &program->space, terms, vector)) return ALIGNED_WHOLLY;
  // Peeling would give a thread other columns in each row.
  bool can_peel = !program->column_folds.count && row_space_can_peel(&program->space, vector);
  return can_peel ? ALIGNED_MIDDLES : ALIGNED_NOT;
}

static int choose_vector(Plan *plan, const RowProgram *program, bool *is_peeled) {
  if (!program->space.is_lengthwise && !range_extent(program->space.column)) return 1;
  int widest = row_space_widest(&program->space);
  Aligned aligned = align_rows(plan, program, widest);
  *is_peeled = aligned == ALIGNED_MIDDLES;
  if (*is_peeled) return widest;
  // Short stretches cannot be peeled, but may hold whole narrower vectors.
  int vector = widest;
  while (aligned != ALIGNED_WHOLLY && vector > 1) {
    vector = vector * program->space.element_bytes > NARROWEST_ACCESS ? vector / 2 : 1;
    aligned = align_rows(plan, program, vector);
  }
  return vector;
}

// Gives the contiguous axis the runs that its alignment allows.
static void set_runs(Plan *plan, Group *group, ReducePlan *reduce, RowShape shape) {
  const RowSpace *space = &reduce->program.space;
  TiledAxis *axis = (space->is_lengthwise ? tiling_column : tiling_row)(&group->tiling);
  int run = (int)int_gcd(int_min(shape.vector, row_space_widest(space)), axis->thread);
  Aligned aligned = align_rows(plan, &reduce->program, run);
  // Each element of the fringe needs a thread. With enough of them, steps start on whole lines.
  int64_t threads = (int64_t)shape.column.threads * reduce->split;
  if (aligned == ALIGNED_MIDDLES && row_shape_can_peel(shape, reduce->split))
    reduce->peel =
        (int)int_min(int_floor_power_of_two(threads / 2), CACHE_LINE_BYTES / space->element_bytes);
  axis->run = aligned == ALIGNED_WHOLLY || reduce->peel ? run : 1;
  reduce->vector = shape.vector;
  if (space->is_lengthwise && space->row.symbol)
    tiling_row(&group->tiling)->run = (int)int_gcd(row_space_run(space), shape.row.each);
  // A thread's results then lie side by side.
  const TermList *stores = &reduce->program.row_effects;
  for (int i = 0; space->reused.count && run > 1 && i < stores->count; i++)
    class_align_tensor(&plan->class, effect_store(stores->items[i])->store.place->read.tensor,
                       WIDEST_ACCESS);
}

// ---- Blocks that share a row ----

static const char *limiter_of_clusters(const Plan *plan) {
  const Target *target = &plan->target;
  if (target->is_portable) return "code for any GPU";
  if (target->sm >= 90 && target->cluster_limit < PORTABLE_CLUSTER) return "this part of the GPU";
  return text_format(plan->arena, "sm_%d", target->sm);
}

static const char *set_split(Plan *plan, Group *group, ReducePlan *reduce, RowCandidate choice) {
  const Knobs *pins = &group->pinned;
  TiledAxis *column = tiling_column(&group->tiling);
  int cluster = knobs_get(pins, KNOB_CLUSTER, NULL, 0);
  int split = knobs_has(pins, KNOB_THREAD) ? 1 : choice.split;
  bool wants_cluster = choice.is_cluster || knobs_has(pins, KNOB_SPLIT);
  split = knobs_get(pins, KNOB_SPLIT, column->symbol->name, cluster > 1 ? cluster : split);
  if (!cluster) cluster = wants_cluster && split <= reduce_cluster_limit(plan) ? split : 1;
  if (cluster > reduce_cluster_limit(plan))
    return text_format(plan->arena, "needs clusters of %d blocks; %s allows %d", cluster,
                       limiter_of_clusters(plan), reduce_cluster_limit(plan));
  if (cluster > 1 && cluster != split)
    return text_format(plan->arena, "needs `cluster` to be 1 or the split, %d, not %d", split,
                       cluster);
  if (split > MAX_GRID_YZ)
    return text_format(plan->arena, "can split a row %d ways, not %d", MAX_GRID_YZ, split);
  column->split = reduce->split = split;
  reduce->is_cluster = cluster > 1;
  return NULL;
}

// Few rows to a block and many threads along the parts, as this launch is all latency.
RowShape reduce_merging_shape(const RowSpace *space, int split) {
  int across = (int)int_min(int_ceil_power_of_two(space->rows), MERGED_ROWS);
  int along =
      (int)int_clamp(int_ceil_power_of_two(split) / MERGED_PARTS, 1, MERGING_BLOCK / across);
  if (space->row.symbol) across = (int)int_max(across, MERGING_BLOCK / 4 / along);
  return (RowShape){{across, 1}, {along, 1}, 1};
}

bool reduce_needs_merging(RowShape shape, int split) {
  return split > MERGED_PARTS * shape.column.threads;
}

static void plan_merging(Plan *plan, const Group *group, ReducePlan *reduce) {
  const TiledAxis *row = tiling_row(&group->tiling), *column = tiling_column(&group->tiling);
  RowShape shape = reduce_merging_shape(&reduce->program.space, reduce->split);
  if (row)
    LIST_PUSH(
        plan->arena, &reduce->merge_tiling,
        (TiledAxis){row->symbol, row->extent, .block = shape.row.threads, .thread = 1, .run = 1});
  LIST_PUSH(plan->arena, &reduce->merge_tiling,
            (TiledAxis){column->symbol, column->extent, true, .block = shape.column.threads,
                        .thread = 1, .run = 1});
  reduce->merge_layout = row_tiling_layout(plan->arena, &reduce->merge_tiling);
  reduce->merges = reduce_needs_merging(row_tiling_shape(&group->tiling, 1), reduce->split);
}

bool fold_has_second_part(const Fold *fold) {
  return monoid_finds_index(fold->monoid) || monoid_needs_exponent(fold->monoid, fold->body->type);
}

void reduce_add_partials(Plan *plan, Group *group, const RowProgram *program,
                         const Poly *const *dims) {
  for (int i = 0; i < program->folds.count; i++) {
    Fold *fold = program->folds.items[i];
    const char *name = text_format(plan->arena, "%s_parts", fold->name);
    fold->partials[0] = group_add_scratch(plan, group, name, fold->body->type, dims, 2);
    if (!fold_has_second_part(fold)) continue;
    name = text_format(plan->arena, "%s_places", fold->name);
    fold->partials[1] = group_add_scratch(plan, group, name, TYPE_I64, dims, 2);
  }
}

static void add_partials(Plan *plan, Group *group, ReducePlan *reduce) {
  row_program_store_in_last_sweep(plan, &reduce->program);
  plan_merging(plan, group, reduce);
  const Poly *dims[] = {poly_int(plan->algebra, reduce->split + reduce->merges),
                        reduce->program.space.row.extent};
  reduce_add_partials(plan, group, &reduce->program, dims);
}

Tensor *reduce_finish_in_last_block(Plan *plan, Group *group) {
  const RowProgram *program = &group->reduce->program;
  if (!reduce_passes_partials(group->reduce) || program->point_effects.count ||
      program->space.row.symbol ||
      group->reduce->split > MEASURED.limits.last_block_parts * layout_threads(&group->layout))
    return NULL;
  const char *name = text_format(plan->arena, "%s_arrivals", program->folds.items[0]->name);
  Tensor *arrivals = plan_add_tensor(plan, name, TYPE_I32, NULL, 0);
  ReducePlan *reduce = arena_copy(plan->arena, group->reduce, 1, sizeof *reduce);
  reduce->arrivals = arrivals;
  group->reduce = reduce;
  group_remark(plan, group, "The last block to finish takes the place of the last launch.");
  return arrivals;
}

// ---- Where the row stays ----

static bool fits(Plan *plan, const ReducePlan *reduce, RowShape shape) {
  const Poly *extent = range_extent(reduce->program.space.column);
  int64_t step = (int64_t)shape.column.threads * shape.column.each * reduce->split;
  return extent && class_require_within(&plan->class, extent, 0, step * reduce->steps);
}

// A row that is held as single elements has a guard for each. It fills more than half of its
// registers, or it would have had fewer, so those need none.
static void require_half_full(Plan *plan, const ReducePlan *reduce, RowShape shape) {
  enum { FEWEST_GUARDS = 4 };
  int64_t step = (int64_t)shape.column.threads * shape.column.each * reduce->split;
  if (shape.vector == 1 && shape.column.each >= FEWEST_GUARDS)
    class_require_at_least(&plan->class, range_extent(reduce->program.space.column), step / 2 + 1);
}

static bool is_named(const Group *group, const Term *read) {
  return knobs_get(&group->chosen, KNOB_SHARED, read->read.tensor->name, 0);
}

// Records which arrays are staged, and returns their reads.
static TermList choose_staged(Plan *plan, Group *group, const RowProgram *program, bool is_wanted) {
  TermList reads = row_space_reads(&program->space, row_program_point_terms(plan->arena, program));
  TermList streams = row_program_streams(plan->arena, program), staged = {0};
  knobs_set_empty(&group->chosen, KNOB_SHARED);
  is_wanted = is_wanted && !knobs_has(&group->pinned, KNOB_SHARED) &&
              !knobs_has(&group->pinned, KNOB_BLOCK) && !knobs_has(&group->pinned, KNOB_THREAD);
  for (int i = 0; i < reads.count; i++) {
    const char *name = reads.items[i]->read.tensor->name;
    if (knobs_get(&group->pinned, KNOB_SHARED, name,
                  is_wanted && LIST_HAS(&streams, reads.items[i])))
      knobs_set(plan->arena, &group->chosen, KNOB_SHARED, name, 1);
  }
  for (int i = 0; i < reads.count; i++)
    if (is_named(group, reads.items[i])) LIST_PUSH(plan->arena, &staged, reads.items[i]);
  return staged;
}

static int64_t staged_step_bytes(const ReducePlan *reduce, RowShape shape) {
  int64_t bytes = 0;
  for (int i = 0; reduce->residence == RESIDENCE_SHARED && i < reduce->held.count; i++)
    bytes += type_bytes(reduce->held.items[i]->type);
  return bytes * shape.row.threads * shape.row.each * shape.column.threads * shape.column.each;
}

// Makes room for the whole row, or for as much of it as a block may keep.
static void stage_row(Plan *plan, ReducePlan *reduce, RowShape shape) {
  reduce->residence = RESIDENCE_SHARED;
  int64_t step = (int64_t)shape.column.threads * shape.column.each * reduce->split;
  int64_t steps = int_ceil_div(row_space_capacity(&reduce->program.space), step);
  int64_t room = reduce_staging_limit(plan) / int_max(staged_step_bytes(reduce, shape), 1);
  reduce->steps = (int)int_clamp(room, 1, steps);
  reduce->is_bounded = reduce->steps == steps && fits(plan, reduce, shape);
}

static const char *set_residence(Plan *plan, Group *group, ReducePlan *reduce,
                                 const RowProgram *running, RowCandidate choice) {
  RowShape shape = choice.shape;
  bool is_one_launch = reduce->split == 1 || reduce->is_cluster;
  reduce->steps = 1;
  reduce->held = choose_staged(plan, group, &reduce->program, choice.is_staged && is_one_launch);
  if (reduce->held.count && !is_one_launch)
    return "cannot keep a row in shared memory from one launch to the next";
  if (reduce->held.count) {
    stage_row(plan, reduce, shape);
  } else if (is_one_launch && shape.row.each * shape.column.each <= MOST_HELD &&
             fits(plan, reduce, shape)) {
    reduce->residence = RESIDENCE_REGISTERS;
    reduce->is_bounded = true;
    reduce_plan_holding(plan, reduce);
    require_half_full(plan, reduce, shape);
    return NULL;
  }
  reduce->program = *running;
  return NULL;
}

static const char *set_prefetch(Plan *plan, Group *group, ReducePlan *reduce, RowShape shape) {
  const RowSpace *space = &reduce->program.space;
  TermList terms = {0};
  if (space->row.symbol && range_extent(space->column))
    terms = row_program_point_terms(plan->arena, &reduce->program);
  bool is_wanted = reduce->is_bounded && row_program_sweep_count(&reduce->program) > 1;
  int64_t columns = int_min(int_ceil_power_of_two(space->length), INT32_MAX);
  if (reduce->is_bounded)
    columns = (int64_t)shape.column.threads * shape.column.each * reduce->split * reduce->steps;
  const char *refusal =
      row_space_prefetch(plan, group, space, terms, columns,
                         is_wanted ? MEASURED.limits.prefetch_kib : 0, &reduce->prefetch);
  // Blocks that take rows in turn ask for their own, as nearer ones are being read already.
  if (reduce->row_split)
    reduce->prefetch.ahead =
        (int)int_min(int_round_up(reduce->prefetch.ahead,
                                  (int64_t)reduce->row_split * tiling_row(&group->tiling)->block),
                     SHORT_LOOP);
  return refusal;
}

// Guards cost a row nothing while it streams from memory, and row lengths need few classes. They
// show where a cache feeds the rows, where a thread holds many, and where a snug shape was worth a
// class of its own.
static void require_whole_tiles(Plan *plan, const Group *group, const ReducePlan *reduce) {
  const RowProgram *program = &reduce->program;
  const TiledAxis *row = tiling_row(&group->tiling), *column = tiling_column(&group->tiling);
  if (reduce->residence == RESIDENCE_REGISTERS && !int_is_power_of_two(column->block))
    class_require_round(&plan->class, column->extent, column->block, column->block);
  if (program->has_own_rows && !program->gathers_rows && program->space.is_lengthwise) return;
  if (row) class_require_whole_tiles(&plan->class, row->extent, row->block);
  if (range_extent(program->space.column))
    class_require_whole_tiles(&plan->class, column->extent,
                              column->block * (reduce->is_cluster ? reduce->split : 1));
}

static bool needs_compensation(Plan *plan, const ReducePlan *reduce, RowShape shape) {
  const Poly *extent = range_extent(reduce->program.space.column);
  int64_t threads = (int64_t)shape.column.threads * reduce->split;
  bool has_sum = false;
  for (int i = 0; i < reduce->program.folds.count; i++) {
    const Fold *fold = reduce->program.folds.items[i];
    has_sum |= fold->monoid == MONOID_SUM && fold->body->type == TYPE_F32;
  }
  return has_sum && !reduce->is_bounded &&
         sum_may_drift(plan, extent ? poly_ceil_div_int(extent, threads) : NULL, TYPE_F32);
}

// The groups of a row's threads that shuffles cannot join.
static int count_parts(const Group *group, RowShape shape) {
  int column = (int)(tiling_column(&group->tiling) - group->tiling.items);
  return shape.column.threads / layout_lanes(&group->layout, column);
}

static bool combines_blocks_first(RowCandidate candidate, int parts) {
  Share rows = candidate.shape.row;
  return candidate.is_cluster && parts > 1 &&
         parts * rows.threads * rows.each > MEASURED.limits.sent_to_cluster;
}

// Each fold has a slot for each row and each of the parts.
int64_t reduce_exchange_bytes(const RowProgram *program, RowCandidate candidate, int parts) {
  int64_t bytes = 0;
  for (int i = 0; i < program->folds.count; i++) {
    const Fold *fold = program->folds.items[i];
    bytes += type_bytes(fold->body->type) + (fold_has_second_part(fold) ? 8 : 0);
  }
  if (candidate.is_cluster)
    parts =
        combines_blocks_first(candidate, parts) ? parts + candidate.split : parts * candidate.split;
  int64_t padding = 32 * program->folds.count;
  return parts > 1
             ? bytes * parts * candidate.shape.row.threads * candidate.shape.row.each + padding
             : 0;
}

// ---- The skeleton ----

static const char *apply_choice(Plan *plan, Group *group, ReducePlan *reduce,
                                const RowProgram *running, RowCandidate choice, RowShape *shape) {
  const RowProgram *program = &reduce->program;
  const char *refusal = row_shape_tile(plan, group, &program->space, &choice.shape);
  if (!refusal) refusal = set_split(plan, group, reduce, choice);
  if (refusal) return refusal;
  *shape = choice.shape;
  if (shape->row.each > 1 && !range_extent(program->space.column))
    return text_format(plan->arena, "gives a thread one row where the ends of rows vary, not %d",
                       shape->row.each);

  set_runs(plan, group, reduce, *shape);
  group->layout = row_tiling_layout(plan->arena, &group->tiling);
  row_space_part_slots(plan->arena, &program->space, &group->tiling, &group->layout);
  int parts = count_parts(group, *shape);
  choice.split = reduce->split;
  choice.is_cluster = reduce->is_cluster;
  reduce->combines_blocks_first = combines_blocks_first(choice, parts);
  refusal = set_residence(plan, group, reduce, running, choice);
  if (!refusal && program->column_folds.count)
    refusal = columns_split_rows(plan, group, reduce, choice);
  if (!refusal) refusal = set_prefetch(plan, group, reduce, *shape);
  if (refusal) return refusal;
  int64_t bytes = reduce_exchange_bytes(program, choice, parts) +
                  staged_step_bytes(reduce, *shape) * reduce->steps;
  return plan_check_block(plan, layout_threads(&group->layout), bytes);
}

// Many folds may not fit the shared memory of the cheapest candidate. A plainer one is still far
// faster than the thread for each row that refusing would lead to.
static const char *choose_launch(Plan *plan, Group *group, ReducePlan *reduce, RowShape *shape,
                                 Ranking *ranking) {
  RowProgram running = row_program_with_followers(plan, &reduce->program);
  bool is_peeled = false;
  int vector = choose_vector(plan, &reduce->program, &is_peeled);
  *ranking = reduce_search(plan, group, &reduce->program, &running, vector, is_peeled);
  RowCandidate choice = row_ranked(ranking, 0);
  const ReducePlan untouched = *reduce;
  const Knobs chosen = knobs_copy(plan->arena, &group->chosen);
  const char *refusal = apply_choice(plan, group, reduce, &running, choice, shape);
  if (!refusal) return NULL;
  *reduce = untouched;
  group->chosen = chosen;
  choice.is_staged = choice.is_cluster = false;
  choice.shape.vector = choice.shape.row.each = 1;
  return apply_choice(plan, group, reduce, &running, choice, shape) ? refusal : NULL;
}

static const char *plan_fusion(const Offer *offer, Group *group, const Fusion *fusion) {
  Plan *plan = offer->plan;
  ReducePlan *reduce = NEW(plan->arena, ReducePlan);
  reduce->program = fusion->program;
  group->reduce = reduce;
  group->tasks = fusion->tasks;
  RowShape shape;
  Ranking ranking;
  const char *refusal = offer_take(offer, fusion->tasks.count, group);
  if (reduce->program.has_own_rows) row_space_adopt_pins(plan, &reduce->program.space, group);
  if (!refusal && !offer->is_bid)
    refusal = offer_decline(offer, reduce_check_worth(plan, offer->tasks[0], group, fusion));
  if (refusal) return refusal;
  for (int i = 0; i < fusion->locals.count; i++)
    group_keep_local(plan, group, fusion->locals.items[i]);
  refusal = choose_launch(plan, group, reduce, &shape, &ranking);
  if (refusal) return refusal;

  if (reduce->split > 1 && !reduce->is_cluster) add_partials(plan, group, reduce);
  require_whole_tiles(plan, group, reduce);
  reduce->is_compensated = needs_compensation(plan, reduce, shape);
  reduce->parts_whole_steps =
      shape.vector == 1 && row_program_divides_to_read(plan->arena, &reduce->program);
  reduce_record_choices(plan, group, reduce);
  reduce_remark(plan, group, reduce, shape);
  reduce->long_rows = long_rows_plan(plan, group, &fusion->program,
                                     (int64_t)tiling_column(&group->tiling)->block * reduce->split);
  reduce_add_neighbours(plan, group, reduce, shape, &ranking);
  if (reduce->row_split) columns_finish(offer, group, reduce, fusion);
  if (fusion->why_not_more) group_remark(plan, group, "%s", fusion->why_not_more);
  return NULL;
}

// Takes the reductions across the rows too, or else leaves all as it was.
static bool plan_with_columns(Offer *offer, Group *group) {
  Plan *plan = offer->plan;
  PlanCheckpoint checkpoint = plan_checkpoint(plan);
  if (reduce_may_fold_columns(offer)) {
    Offer trial = offer_copy(offer);
    Group fused = *group;
    fused.chosen = knobs_copy(plan->arena, &group->chosen);
    Fusion fusion;
    if (!reduce_fuse_with_columns(&trial, &fusion) && columns_may_join(&trial, &fusion) &&
        !plan_fusion(&trial, &fused, &fusion) && columns_are_worthwhile(&trial, &fused, &fusion)) {
      offer_assign(offer, &trial);
      *group = fused;
      plan->taken |= LIBERTY_REGROUPING;
      return true;
    }
    offer_decline(offer, "takes no column folds");
  }
  plan_roll_back(plan, checkpoint);
  return false;
}

const char *reduce_plan(Offer *offer, Group *group) {
  if (plan_with_columns(offer, group)) return NULL;
  Fusion fusion;
  const char *refusal = reduce_fuse(offer, &fusion);
  return refusal ? refusal : plan_fusion(offer, group, &fusion);
}
