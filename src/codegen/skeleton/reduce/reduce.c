// Lowers the reduce skeleton (plan/skeleton/reduce/reduce.h). Level by level, each thread folds its
// points, the team combines what its members have, and the row's values are computed. The stores
// come last.
//
// Where blocks that share a row are no cluster, a launch ends at its first new sweep by publishing
// the block's partial results. Later launches gather those in place of that sweep. If they are
// many, a launch with a shape of its own first merges them into one.
#include "codegen/skeleton/reduce/columns.h"
#include "codegen/skeleton/reduce/reduction.h"
#include "codegen/tile/running.h"

// ---- Choosing folds ----

typedef LIST(FoldState *) States;
typedef enum { LEADERS, FOLLOWERS } Role;

// The folds that need a sweep at `level`, or those that follow them in it.
static States states_of(const Reduction *r, int level, Role role) {
  States states = {0};
  for (int i = 0; i < r->program->folds.count; i++) {
    const Fold *fold = r->program->folds.items[i];
    if ((role == FOLLOWERS) == !!fold->leader && fold->level == level + (role == FOLLOWERS))
      LIST_PUSH(builder_arena(r->b), &states, &r->states[i]);
  }
  return states;
}

static const Value *total_of(const Reduction *r, const Fold *fold) {
  for (int i = 0; i < r->program->folds.count; i++)
    if (r->states[i].fold == fold) return r->states[i].total.partial.value;
  return NULL;
}

// ---- Combining ----

// Its rows lie side by side, or else anywhere among the block's.
static bool is_common_to_thread(const Reduction *r, const Fold *fold) {
  const RowTile *tile = &r->tile;
  if (!tile->row_slots.count) return false;
  int64_t each = 1, span = poly_interval(tile->slot_row).high + 1;
  for (int i = 0; i < tile->row_slots.count; i++)
    each *= poly_interval(tile->row_slots.items[i]).high + 1;
  return fold_is_common(fold, (int)(span == each ? each : poly_interval(tile->rows).high));
}

static const Value *of_first_row(const Reduction *r, const Value *element) {
  PolyList zeros = {0};
  for (int i = 0; i < element->element.indices.count; i++)
    LIST_PUSH(builder_arena(r->b), &zeros, build_int(r->b, 0));
  return value_element(r->b, element->element.memory, zeros);
}

// Only the first row's totals meet. The CUDA compiler then drops the others' arithmetic too.
static void combine_once(Reduction *r, AccumulatorList totals) {
  Team *team = &r->tile.team;
  PolyList slots = team->slots;
  AccumulatorList firsts = {0};
  if (!totals.count) return;
  for (int i = 0; i < totals.count; i++) {
    LIST_PUSH(builder_arena(r->b), &firsts, totals.items[i]);
    firsts.items[i].partial.value = of_first_row(r, totals.items[i].partial.value);
  }
  team->slots = NO_POLYS;
  team_combine(team, firsts);
  team->slots = slots;
  slots_open(r->b, slots);
  for (int i = 0; i < totals.count; i++)
    partial_store(r->b, totals.items[i].partial, firsts.items[i].partial);
  slots_close(r->b, slots);
}

static void combine(Reduction *r, States first, States second) {
  AccumulatorList totals = {0};
  bool are_common = true;
  for (int i = 0; i < first.count + second.count; i++) {
    const FoldState *state = i < first.count ? first.items[i] : second.items[i - first.count];
    LIST_PUSH(builder_arena(r->b), &totals, state->total);
    are_common &= is_common_to_thread(r, state->fold);
  }
  if (are_common)
    combine_once(r, totals);
  else
    team_combine(&r->tile.team, totals);
}

// ---- Declaring ----

static const Value *declare_beside(Reduction *r, const Fold *fold, const char *suffix,
                                   const Value *first) {
  const char *name = text_format(builder_arena(r->b), "%s_%s", fold->name, suffix);
  return slots_declare(r->b, name, first->type, r->tile.row_slots, first);
}

// Positions count from the row's start, which may be negative, so that -1 is free to mean none.
static const Value *result_of(const Reduction *r, Accumulator accumulator) {
  Builder *b = r->b;
  Partial total = accumulator.partial;
  if (!monoid_finds_index(accumulator.monoid)) return partial_result(b, accumulator.monoid, total);
  total.where = value_cast(b, total.where, TYPE_I64);
  if (poly_equals_int(r->sweep.start, 0)) return total.where;
  const Value *is_none = value_binary(b, OP_LESS, total.where, value_int(b, TYPE_I64, 0));
  return value_select(b, is_none, total.where,
                      value_binary(b, OP_ADD, total.where, value_index(b, r->sweep.start)));
}

static void declare_fold(Reduction *r, FoldState *state) {
  const Fold *fold = state->fold;
  Type type = fold->body->type;
  state->total = accumulator_declare(r->b, fold->name, fold->monoid, type, r->tile.row_slots);
  bool is_short = poly_proves_less(poly_sub(r->sweep.end, r->sweep.start),
                                   build_int(r->b, INT32_MAX), builder_facts(r->b));
  if (monoid_finds_index(fold->monoid))
    accumulator_add_position(r->b, &state->total, is_short ? TYPE_I32 : TYPE_I64,
                             r->tile.row_slots);
  state->sum = (LongSum){state->total.partial.value, state->total.partial.value};
  scope_bind_value(r->tile.scope, fold->handle, result_of(r, state->total));
  if (!fold->leader) return;
  const Value *zero = value_int(r->b, type, 0);
  state->basis.from =
      declare_beside(r, fold, "basis", partial_identity(r->b, fold->leader->monoid, type).value);
  if (fold->count) state->basis.count = declare_beside(r, fold, "count", zero);
  state->centre = declare_beside(r, fold, "centre", zero);
  scope_bind_value(r->tile.scope, fold->centre, state->centre);
}

// ---- Followers ----

// Moves each follower's total to the centre that its leader's present state gives.
static void follow_leaders(Reduction *r, States followers) {
  Builder *b = r->b;
  if (!followers.count) return;
  slots_open(b, r->tile.row_slots);
  for (int i = 0; i < followers.count; i++) {
    const FoldState *state = followers.items[i];
    const Fold *fold = state->fold;
    const Value *total = state->total.partial.value;
    Basis now = running_basis(b, total_of(r, fold->leader), total_of(r, fold->count));
    build_store(b, state->centre, running_centre(b, fold->running, now));
    build_store(b, total, running_move(b, fold->running, total, state->basis, state->centre));
    if (state->sum.pending != total && fold->running == RUNNING_EXPONENTIALS)
      build_store(b, state->sum.pending,
                  running_move(b, fold->running, state->sum.pending, state->basis, state->centre));
    build_store(b, state->basis.from, now.from);
    if (now.count) build_store(b, state->basis.count, now.count);
  }
  slots_close(b, r->tile.row_slots);
}

// Moves them to the centres that the program asked for. An empty row's is NaN or infinite.
static void finish_followers(Reduction *r, States followers) {
  Builder *b = r->b;
  if (!followers.count) return;
  Patch rows = row_tile_rows(&r->tile);
  Scope *scope = patch_open(&rows);
  build_if(b, sweep_has_points(&r->sweep));
  for (int i = 0; i < followers.count; i++) {
    const FoldState *state = followers.items[i];
    const Value *total = state->total.partial.value;
    const Value *centre = lower_term(scope, state->fold->final_centre);
    build_store(b, total, running_move(b, state->fold->running, total, state->basis, centre));
  }
  build_end(b);
  patch_close(&rows);
}

// ---- Sweeping ----

static void keep_subterms(Reduction *r, Stretch *stretch) {
  for (int i = 0; i < r->plan->kept.count; i++) {
    const Kept *kept = &r->plan->kept.items[i];
    if (kept->level != r->level) continue;
    const Value *element = slots_declare(r->b, kept->term->name ? kept->term->name : "kept",
                                         kept->term->type, stretch->patch.slots, NULL);
    build_store(r->b, element, lower_term(patch_open(&stretch->patch), kept->term));
    patch_close(&stretch->patch);
    scope_bind_value(stretch->patch.scope, kept->term, element);
  }
}

static const Value *lower_body(Scope *scope, const Fold *fold) {
  if (!fold->is_normalised || scope_has(scope, fold->body)) return lower_term(scope, fold->body);
  return running_weight(scope_builder(scope), lower_term(scope, fold->body->operands.items[0]));
}

static void fold_points(Reduction *r, Stretch *stretch, States states) {
  if (!states.count) return;
  Scope *scope = patch_open(&stretch->patch);
  for (int i = 0; i < states.count; i++) {
    Accumulator total = states.items[i]->total;
    total.partial.value = states.items[i]->sum.pending;
    Partial point = {lower_body(scope, states.items[i]->fold), NULL};
    if (stretch->beyond && (total.monoid == MONOID_SUM || total.monoid == MONOID_PROD))
      point.value = value_select(r->b, value_less(r->b, stretch->beyond, build_int(r->b, 1)),
                                 build_let(r->b, "term", point.value),
                                 partial_identity(r->b, total.monoid, point.value->type).value);
    if (monoid_finds_index(total.monoid))
      point.where = value_index(r->b, poly_sub(stretch->column, r->sweep.start));
    else if (total.partial.where)
      point = partial_of_factor(r->b, point.value);
    partial_combine(r->b, total.monoid, total.partial, point, stretch->is_rising);
  }
  patch_close(&stretch->patch);
  for (int i = 0; i < states.count; i++)
    long_sum_carry(r->b, states.items[i]->sum, r->tile.row_slots);
}

static bool stores_early(const Reduction *r) {
  return r->program->early_effects.count && r->level == row_program_last_sweep(r->program);
}

static void fold_stretch(Stretch *stretch, void *context) {
  Reduction *r = context;
  States followers = states_of(r, r->level, FOLLOWERS);
  keep_subterms(r, stretch);
  fold_points(r, stretch, states_of(r, r->level, LEADERS));
  follow_leaders(r, followers);
  fold_points(r, stretch, followers);
  if (stores_early(r)) patch_run(&stretch->patch, r->program->early_effects);
}

static States both_roles(const Reduction *r) {
  States states = states_of(r, r->level, LEADERS), followers = states_of(r, r->level, FOLLOWERS);
  for (int i = 0; i < followers.count; i++)
    LIST_PUSH(builder_arena(r->b), &states, followers.items[i]);
  return states;
}

void reduction_declare_level(Reduction *r) {
  States states = both_roles(r);
  build_blank_line(r->b);
  for (int i = 0; i < states.count; i++) declare_fold(r, states.items[i]);
}

void reduction_sweep_level(Reduction *r) {
  States states = both_roles(r);
  TermList bodies = {0};
  for (int i = 0; i < states.count; i++) {
    FoldState *state = states.items[i];
    LIST_PUSH(builder_arena(r->b), &bodies, state->fold->body);
    state->sum = long_sum_begin(r->b, state->sum.total, r->tile.row_slots,
                                r->plan->is_compensated && state->fold->monoid == MONOID_SUM);
  }
  TermList early = stores_early(r) && r->program->space.is_lengthwise ? r->program->early_effects
                                                                      : (TermList){0};
  for (int i = 0; i < early.count; i++) LIST_PUSH(builder_arena(r->b), &bodies, early.items[i]);
  if (r->dimension) {
    build_if(r->b, range_lies_within(r->b, r->sweep.start, r->sweep.end, r->dimension));
    Sweep within = sweep_within(&r->sweep, r->dimension);
    sweep_run(&within, bodies, fold_stretch, r);
    build_else(r->b);
  }
  sweep_run(&r->sweep, bodies, fold_stretch, r);
  if (r->dimension) build_end(r->b);
}

// ---- Between launches ----

static Partial published(const Reduction *r, const Fold *fold, const Poly *part) {
  const Value *elements[2] = {0};
  for (int i = 0; i < 2 && fold && fold->partials[i]; i++) {
    const Tensor *tensor = fold->partials[i];
    const Poly *offset = tensor_offset(part->algebra, tensor,
                                       (const Poly *[]){poly_add(r->first_part, part), r->seat});
    elements[i] = value_element(r->b, scope_memory(r->tile.scope, tensor), POLYS(offset));
  }
  return (Partial){elements[0], elements[1]};
}

static const Value *is_first(const Reduction *r, const Poly *number) {
  return value_less(r->b, number, build_int(r->b, 1));
}

void reduction_publish_level(Reduction *r, const Poly *part) {
  States followers = states_of(r, r->level, FOLLOWERS), states = both_roles(r);
  combine(r, states_of(r, r->level, LEADERS), (States){0});
  follow_leaders(r, followers);
  combine(r, followers, (States){0});
  build_if(r->b, is_first(r, team_member(&r->tile.team)));
  Patch rows = row_tile_rows(&r->tile);
  patch_open(&rows);
  for (int i = 0; i < states.count; i++)
    partial_store(r->b, published(r, states.items[i]->fold, part), states.items[i]->total.partial);
  patch_close(&rows);
  build_end(r->b);
}

static void gather_states(Reduction *r, States states, const Poly *part) {
  Patch rows = row_tile_rows(&r->tile);
  if (!states.count) return;
  patch_open(&rows);
  for (int i = 0; i < states.count; i++) {
    const FoldState *state = states.items[i];
    const Fold *fold = state->fold;
    Partial next = published(r, fold, part);
    if (fold->leader) {
      Basis basis = running_basis(r->b, published(r, fold->leader, part).value,
                                  published(r, fold->count, part).value);
      next.value = running_move(r->b, fold->running, next.value, basis, state->centre);
    }
    accumulator_add(r->b, state->total, next);
  }
  patch_close(&rows);
}

void reduction_gather_level(Reduction *r, int first, const Poly *end) {
  Builder *b = r->b;
  const Team *team = &r->tile.team;
  States followers = states_of(r, r->level, FOLLOWERS);
  const Poly *part = build_for(b, "part", poly_add_int(team_member(team), first), end,
                               build_int(b, team_size(team)), UNROLL_AUTO);
  gather_states(r, states_of(r, r->level, LEADERS), part);
  follow_leaders(r, followers);
  gather_states(r, followers, part);
  build_end(b);
}

// ---- Values and stores ----

static const Value *compute_value(Reduction *r, const RowValue *value) {
  Builder *b = r->b;
  Type type = value->value->type;
  if (!r->tile.row_slots.count && !term_reads_memory(value->value))
    return build_let(b, value->name, lower_term(r->tile.scope, value->value));
  const Value *element =
      slots_declare(b, value->name, type, r->tile.row_slots, value_int(b, type, 0));
  Patch rows = row_tile_rows(&r->tile);
  build_if(b, r->owns_row);
  build_store(b, element, lower_term(patch_open(&rows), value->value));
  patch_close(&rows);
  build_end(b);
  return element;
}

void reduction_compute_values(Reduction *r, int level) {
  for (int i = 0; i < r->program->values.count; i++) {
    const RowValue *value = &r->program->values.items[i];
    if (value->level == level)
      scope_bind_value(r->tile.scope, value->handle, compute_value(r, value));
  }
}

void reduction_settle_level(Reduction *r) {
  States followers = states_of(r, r->level - 1, FOLLOWERS);
  finish_followers(r, followers);
  combine(r, states_of(r, r->level, LEADERS), followers);
  reduction_compute_values(r, r->level);
}

static void store_stretch(Stretch *stretch, void *context) {
  const Reduction *r = context;
  patch_run(&stretch->patch, r->program->point_effects);
}

static const Value *leads_row(const Reduction *r) {
  return value_and(r->b, is_first(r, r->sweep.part), is_first(r, team_member(&r->tile.team)));
}

void reduction_store_results(Reduction *r) {
  Builder *b = r->b;
  if (r->program->row_effects.count) {
    build_blank_line(b);
    build_if(b, value_and(b, leads_row(r), r->owns_row));
    Patch rows = row_tile_rows(&r->tile);
    patch_run(&rows, r->program->row_effects);
    build_end(b);
  }
  if (!r->program->point_effects.count) return;
  build_blank_line(b);
  sweep_run(&r->sweep, r->program->point_effects, store_stretch, r);
}

// ---- Launches ----

typedef enum {
  JOB_SWEEP, // sweeps a level, and publishes each block's results
  JOB_MERGE, // merges those, and publishes them as one further part
  JOB_STORE,
} JobKind;

// What one launch does, after settling all the levels before `level`.
typedef struct {
  JobKind kind;
  int level;
  const Group *group; // whose tiling it has
} Job;

// A row whose ends are read from arrays is checked at each column. With two tests for each, the
// predicates run out, and the loads wait for one another.
static bool checks_columns(const ReducePlan *reduce) {
  return reduce->program.space.column.start->has_read;
}

static KernelShape launch_shape(const Lowering *lowering, Job job) {
  const Plan *plan = lowering->plan;
  const ReducePlan *reduce = lowering->group->reduce;
  KernelShape shape = {.comment = row_tile_describe(plan, job.group),
                       .grid = {row_tile_count(plan, job.group)},
                       .states_signs = checks_columns(reduce),
                       .block = {layout_threads(&job.group->layout)}};
  if (job.kind != JOB_STORE) shape.name = job.kind == JOB_SWEEP ? "parts" : "merge";
  if (job.group != lowering->group) {
    shape.comment = "Combines the partial results of the launch before.";
  } else if (reduce->is_cluster) {
    shape.cluster = reduce->split;
    shape.grid[0] = poly_mul_int(shape.grid[0], reduce->split);
  } else if (reduce->row_split) {
    shape.grid[0] = poly_int(plan->algebra, reduce->row_split);
    shape.min_blocks = reduce->resident;
  } else {
    shape.grid[1] = poly_int(plan->algebra, reduce->split);
  }
  return shape;
}

// A thread with one row, whose team meets only by shuffles, has no barrier to stay for. Leaving at
// once saves a test of the row at each point.
static void leave_missing_row(const RowTile *tile) {
  if (tile->space->row.symbol && !tile->row_slots.count &&
      tile->team.parts * tile->team.blocks == 1)
    build_return_unless(tile->b, row_tile_exists(tile));
}

void reduction_create_states(Reduction *r) {
  r->states = NEW_ARRAY(builder_arena(r->b), FoldState, r->program->folds.count);
  for (int i = 0; i < r->program->folds.count; i++) r->states[i].fold = r->program->folds.items[i];
}

// Returns which of the blocks that share a row this is.
static const Poly *begin_launch(Reduction *r, const Group *group, Scope *scope) {
  const ReducePlan *plan = r->plan;
  Builder *b = r->b = scope_builder(scope);
  const Poly *number = build_block_index(b, 0), *part = build_block_index(b, 1);
  if (plan->is_cluster) {
    part = build_index(b, "rank", poly_mod_int(number, plan->split));
    number = poly_div_int(number, plan->split);
  }
  r->tile = row_tile_create(scope, group, &r->program->space, plan->vector, number);
  if (plan->is_cluster) team_span_cluster(&r->tile.team, plan->split, part);
  r->tile.team.combines_blocks_first = plan->combines_blocks_first;
  if (!plan->row_split) leave_missing_row(&r->tile);
  reduction_create_states(r);
  r->first_part = build_int(b, 0);
  r->seat = r->tile.row;
  r->owns_row = value_int(b, TYPE_BOOL, true);
  return part;
}

static void obtain_level(Reduction *r) {
  int split = r->plan->split;
  reduction_declare_level(r);
  if (!reduce_passes_partials(r->plan))
    reduction_sweep_level(r);
  else if (reduce_merges_after(r->plan, r->level))
    reduction_gather_level(r, split, build_int(r->b, split + 1));
  else
    reduction_gather_level(r, 0, r->sweep.parts);
}

void reduction_finish_row(Reduction r, const Value *owns_row, bool gathers) {
  r.tile.scope = scope_child(r.tile.scope);
  if (gathers) {
    reduction_declare_level(&r);
    reduction_gather_level(&r, 0, r.sweep.parts);
  }
  for (; r.level < r.program->levels; r.level++) reduction_settle_level(&r);
  r.sweep.part = build_int(r.b, 0);
  r.owns_row = owns_row;
  reduction_store_results(&r);
}

void reduction_let_see_other_blocks(const Reduction *r, Scope *scope) {
  for (int i = 0; i < r->program->folds.count; i++)
    for (int n = 0; n < 2 && r->states[i].fold->partials[n]; n++)
      scope_memory(scope, r->states[i].fold->partials[n])->may_alias = true;
}

static void finish_in_last_block(Reduction *r) {
  Builder *b = r->b;
  reduction_let_see_other_blocks(r, r->tile.scope);
  const Value *arrivals = value_address(b, scope_element(r->tile.scope, r->plan->arrivals, NULL));
  const Value *call = value_call(b, TYPE_I32, "hd_arrives_last", NO_POLYS,
                                 VALUES(arrivals, value_index(b, r->sweep.parts)));
  build_if(b, value_less(b, build_int(b, 0), block_take_ticket(b, call, build_int(b, 2))));
  reduction_finish_row(*r, r->owns_row, true);
  build_end(b);
}

static void finish_job(Reduction *r, JobKind kind) {
  switch (kind) {
  case JOB_SWEEP:
    reduction_declare_level(r);
    reduction_sweep_level(r);
    reduction_publish_level(r, r->sweep.part);
    if (r->plan->arrivals && r->level == row_program_last_sweep(r->program))
      finish_in_last_block(r);
    break;
  case JOB_MERGE:
    reduction_declare_level(r);
    reduction_gather_level(r, 0, r->sweep.parts);
    reduction_publish_level(r, build_int(r->b, r->plan->split));
    break;
  case JOB_STORE: reduction_store_results(r); break;
  }
}

static void settle_levels(Reduction *r, int first, int end) {
  for (r->level = first; r->level < end; r->level++) {
    if (row_program_sweeps(r->program, r->level)) obtain_level(r);
    reduction_settle_level(r);
  }
}

// The block takes tile after tile of rows, and folds their columns before it stores anything.
static void walk_rows(Reduction *r, const Poly *tiles) {
  Builder *b = r->b;
  Columns columns = columns_begin(&r->tile, r->plan);
  const Poly *number = build_for(b, "tile", build_block_index(b, 0), tiles,
                                 build_int(b, r->plan->row_split), UNROLL_NEVER);
  r->tile = row_tile_at(&r->tile, number);
  r->sweep = sweep_create(&r->tile, r->plan, build_int(b, 0));
  reduction_compute_values(r, -1);
  // The last tile's results may still be being read from shared memory.
  if (r->tile.team.parts > 1) build_barrier(b);
  settle_levels(r, 0, r->program->levels);
  columns_fold(&columns, &r->sweep);
  reduction_store_results(r);
  build_end(b);
  columns_end(&columns);
}

static void leave_long_row(Reduction *r, JobKind kind) {
  Builder *b = r->b;
  r->owns_row = value_unary(b, OP_NOT, r->sweep.length.is_long);
  if (kind != JOB_STORE) return;
  build_rarely(b, value_and(b, r->sweep.length.is_long, leads_row(r)));
  long_rows_list(r->tile.scope, r->plan->long_rows, r->tile.row, r->sweep.length.points);
  build_end(b);
}

static void lower_launch(const Lowering *lowering, Job job) {
  const ReducePlan *plan = lowering->group->reduce;
  Reduction r = {.plan = plan, .program = &plan->program};
  Scope *scope = lowering_begin_kernel(lowering, launch_shape(lowering, job));
  const Poly *part = begin_launch(&r, job.group, scope);
  if (plan->row_split) {
    walk_rows(&r, row_tile_count(lowering->plan, job.group));
  } else {
    r.sweep = sweep_create(&r.tile, plan, part);
    if (plan->long_rows) leave_long_row(&r, job.kind);
    reduction_compute_values(&r, -1);
    settle_levels(&r, job.kind == JOB_MERGE ? job.level : 0, job.level);
    finish_job(&r, job.kind);
  }
  lowering_end_kernel(lowering, scope);
}

void reduce_lower(const Lowering *lowering) {
  const Group *group = lowering->group;
  const ReducePlan *plan = group->reduce;
  Group merging = {.tiling = plan->merge_tiling, .layout = plan->merge_layout};
  for (int level = 0; reduce_passes_partials(plan) && level < plan->program.levels; level++) {
    if (!row_program_sweeps(&plan->program, level)) continue;
    lower_launch(lowering, (Job){JOB_SWEEP, level, group});
    if (reduce_merges_after(plan, level)) lower_launch(lowering, (Job){JOB_MERGE, level, &merging});
  }
  if (plan->arrivals) return;
  bool only_gathers = reduce_passes_partials(plan) && !plan->program.point_effects.count;
  lower_launch(lowering, (Job){JOB_STORE, plan->program.levels, only_gathers ? &merging : group});
  if (plan->long_rows) reduce_lower_long_rows(lowering, plan->long_rows);
}
