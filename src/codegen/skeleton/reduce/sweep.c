// The blocks that share a row take its steps in turn. If the row is peeled, the steps cover its
// aligned middle, and the few elements before and after that are the fringe, one to a thread.
#include "codegen/skeleton/reduce/sweep.h"

static const Symbol *column_of(const Sweep *sweep) { return sweep->tile->space->column.symbol; }

// ---- The row's ends ----

// An end that comes from data is read only for a row that exists; any other row is empty.
static const Poly *find_end(const RowTile *tile, const char *suffix, const Term *end) {
  Builder *b = tile->b;
  if (end->kind == TERM_INDEX) return scope_poly(tile->scope, end->index);
  if (end->kind == TERM_CONSTANT) return build_int(b, end->constant.i);
  const char *name =
      text_format(builder_arena(b), "%s_%s", tile->space->column.symbol->name, suffix);
  const Value *value = build_variable(b, suffix, TYPE_I64, value_int(b, TYPE_I64, 0));
  build_if(b, row_tile_exists(tile));
  build_store(b, value, lower_term(scope_child(tile->scope), end));
  build_end(b);
  return build_index_from(b, name, value, NULL, NULL);
}

// Steps are counted up to `end - start`, which wraps round for an empty row such as 2^63 - 1..-5.
// Such a row becomes 0..0, and any other gets a length that has room to spare.
static void bound_length(Sweep *sweep) {
  Builder *b = sweep->tile->b;
  const Value *has_points = build_let(b, "has_points", sweep_has_points(sweep));
  const Value *start = value_index(b, sweep->start), *zero = value_int(b, TYPE_I64, 0);
  const Value *length = value_binary(b, OP_SUB, value_cast(b, value_index(b, sweep->end), TYPE_U64),
                                     value_cast(b, start, TYPE_U64));
  length = value_binary(b, OP_MIN, length, value_int(b, TYPE_U64, LONGEST_RANGE));
  length = value_select(b, has_points, value_cast(b, length, TYPE_I64), zero);
  if (!poly_equals_int(sweep->start, 0))
    sweep->start =
        build_index_from(b, "first", value_select(b, has_points, start, zero), NULL, NULL);
  sweep->end = poly_add(sweep->start, build_index_from(b, "points", length, build_int(b, 0), NULL));
}

// What is left is short and within its dimension, which the algebra is told.
static void empty_long_row(Sweep *sweep) {
  Builder *b = sweep->tile->b;
  const LongRows *rows = sweep->plan->long_rows;
  sweep->length = long_rows_measure(sweep->tile->scope, rows, sweep->start, sweep->end);
  const Value *is_taken = build_let(
      b, "is_taken",
      value_and(b, sweep_has_points(sweep), value_unary(b, OP_NOT, sweep->length.is_long)));
  const Poly *zero = build_int(b, 0);
  const Poly *dimension = rows->dimension ? scope_poly(sweep->tile->scope, rows->dimension) : NULL;
  const Value *none = value_index(b, zero);
  if (!poly_equals_int(sweep->start, 0))
    sweep->start =
        build_index_from(b, "first", value_select(b, is_taken, value_index(b, sweep->start), none),
                         dimension ? zero : NULL, dimension);
  const Value *points =
      value_select(b, is_taken, value_cast(b, sweep->length.points, TYPE_I64), none);
  sweep->end = poly_add(sweep->start,
                        build_index_from(b, "points", points, zero, build_int(b, rows->longest)));
  if (dimension) build_assume(b, poly_sub(dimension, sweep->end));
}

const Value *sweep_has_points(const Sweep *sweep) {
  return value_less(sweep->tile->b, sweep->start, sweep->end);
}

// ---- Stretches ----

// The thread's points in the step whose first point for it is `at` after the first of all.
static Stretch step_at(const Sweep *sweep, const Poly *at) {
  const RowTile *tile = sweep->tile;
  const Poly *column = poly_add(poly_add(sweep->middle.first, at), tile->slot_column);
  if (!sweep->plan->repeats_last_point)
    return (Stretch){row_tile_points(tile, column, sweep->middle), column, .is_rising = true};
  const Poly *last = poly_add_int(sweep->end, -1), *clamped = poly_min(column, last);
  // A point past the end of a row that may reach 2^63 - 1 has an offset, but no number.
  if (!poly_proves_at_most(sweep->end, build_int(tile->b, LONGEST_RANGE), builder_facts(tile->b)))
    clamped = poly_add(sweep->start,
                       poly_min(poly_sub(column, sweep->start), poly_sub(last, sweep->start)));
  return (Stretch){row_tile_columns(tile, clamped), clamped, true, poly_sub(column, last)};
}

// Counting from the middle's start keeps what the algebra knows of each step's alignment.
static const Poly *first_point(const Sweep *sweep) {
  return poly_add(poly_mul(sweep->part, sweep->tile->step), sweep->tile->thread_column);
}

static const Poly *length_of(const Sweep *sweep) {
  return poly_sub(sweep->middle.last, sweep->middle.first);
}

static const char *point_name(const Sweep *sweep) {
  return poly_equals_int(sweep->middle.first, 0) ? column_of(sweep)->name : "at";
}

// The fringe is numbered through the head and then the tail.
static Stretch fringe(const Sweep *sweep) {
  const RowTile *tile = sweep->tile;
  Builder *b = tile->b;
  Stretch stretch = {.patch = row_tile_rows(tile)};
  const Poly *number = poly_mul_int(sweep->part, team_size(&tile->team));
  number = poly_add(sweep->start, poly_add(number, team_member(&tile->team)));
  const Value *skip = value_select(b, value_less(b, number, sweep->middle.first),
                                   value_int(b, TYPE_I64, 0), value_index(b, length_of(sweep)));
  const Value *column = value_binary(b, OP_ADD, value_index(b, number), skip);
  stretch.column = build_index_from(b, "fringe", column, sweep->start, NULL);
  patch_bind(&stretch.patch, column_of(sweep), stretch.column, sweep->end);
  return stretch;
}

static void load_stretch(const Sweep *sweep, Stretch *stretch, TermList terms) {
  const RowTile *tile = sweep->tile;
  RowStep step = {build_int(tile->b, 0), stretch->column, sweep->middle};
  if (stretch->beyond) return;
  if (sweep->plan->peel || !range_extent(tile->space->column))
    row_load_points(tile, terms, step, stretch->patch.scope);
  patch_load(&stretch->patch, terms);
}

static void load_fringe(Sweep *sweep, TermList terms) {
  Builder *b = sweep->tile->b;
  sweep->held[1] = fringe(sweep);
  Patch *patch = &sweep->held[1].patch;
  TermList reads = row_space_reads(sweep->tile->space, terms);
  for (int i = 0; i < reads.count; i++) {
    const Term *read = reads.items[i];
    const char *name = text_format(builder_arena(b), "%s_fringe",
                                   tensor_register_name(builder_arena(b), read->read.tensor));
    const Value *element = build_variable(b, name, read->type, NULL);
    build_store(b, element, lower_term(patch_open(patch), read));
    patch_close(patch);
    scope_bind_value(patch->scope, read, element);
  }
}

// ---- Shared memory ----

static const Poly *stride_of(const Sweep *sweep) {
  return poly_mul(sweep->tile->step, sweep->parts);
}

// Opens the loop over the steps, and names the thread's first point in each.
static const Poly *for_steps(const Sweep *sweep, const Poly *count, int unroll, const Poly **at) {
  Builder *b = sweep->tile->b;
  const Poly *number = build_for(b, "step", build_int(b, 0), count, build_int(b, 1), unroll);
  *at = build_index(b, point_name(sweep),
                    poly_add(first_point(sweep), poly_mul(number, stride_of(sweep))));
  return number;
}

static void fill_stages(Sweep *sweep) {
  const ReducePlan *plan = sweep->plan;
  Builder *b = sweep->tile->b;
  sweep->stages = NEW_ARRAY(builder_arena(b), RowStage, plan->held.count);
  for (int i = 0; i < plan->held.count; i++)
    sweep->stages[i] = row_stage_create(sweep->tile, plan->held.items[i], plan->steps);
  build_comment(b, "Each thread keeps what it alone will read, so no barrier is needed.");
  const Poly *at;
  const Poly *number = for_steps(sweep, build_constant(b, "STEPS", plan->steps), UNROLL_AUTO, &at);
  RowStep step = {number, step_at(sweep, at).column, sweep->middle};
  for (int i = 0; i < plan->held.count; i++) row_stage_fill(&sweep->stages[i], step);
  build_end(b);
}

static Stretch open_staged_step(const Sweep *sweep) {
  const ReducePlan *plan = sweep->plan;
  const Poly *count = plan->is_bounded ? build_constant(sweep->tile->b, "STEPS", plan->steps)
                                       : poly_ceil_div(length_of(sweep), stride_of(sweep));
  const Poly *at;
  const Poly *number = for_steps(sweep, count, UNROLL_NEVER, &at);
  Stretch stretch = step_at(sweep, at);
  for (int i = 0; i < plan->held.count; i++)
    row_stage_bind(&sweep->stages[i], (RowStep){number, stretch.column, sweep->middle},
                   stretch.patch.scope);
  return stretch;
}

// ---- Sweeping ----

static void hold_row(Sweep *sweep) {
  sweep->held[0] =
      step_at(sweep, build_index(sweep->tile->b, point_name(sweep), first_point(sweep)));
  load_stretch(sweep, &sweep->held[0], sweep->plan->held);
}

// The blocks that share a row ask for a slice each.
static void prefetch_row(const Sweep *sweep) {
  const RowTile *tile = sweep->tile;
  const Prefetch *prefetch = &sweep->plan->prefetch;
  const Poly *slice = poly_ceil_div_int(sweep->end, sweep->plan->split);
  const Poly *row = poly_add(tile->row, build_constant(tile->b, "AHEAD", prefetch->ahead));
  row_tile_prefetch(tile, prefetch->reads, row, poly_mul(sweep->part, slice), slice);
}

Sweep sweep_create(RowTile *tile, const ReducePlan *plan, const Poly *part) {
  Sweep sweep = {
      .tile = tile, .plan = plan, .part = part, .parts = build_int(tile->b, plan->split)};
  Range column = tile->space->column;
  sweep.start = find_end(tile, "start", column.start);
  sweep.end = find_end(tile, "end", column.end);
  bool subtracts_start = plan->peel || !term_is_constant(column.start, 0);
  if (plan->long_rows)
    empty_long_row(&sweep);
  else if (subtracts_start && (term_may_be_huge(column.start) || term_may_be_huge(column.end)))
    bound_length(&sweep);
  sweep.middle = (Middle){sweep.start, sweep.end};
  if (plan->peel) sweep.middle = row_tile_middle(tile, sweep.start, sweep.end, plan->peel);
  if (plan->residence == RESIDENCE_REGISTERS) hold_row(&sweep);
  if (plan->residence == RESIDENCE_SHARED) fill_stages(&sweep);
  if (plan->residence != RESIDENCE_MEMORY && plan->peel) load_fringe(&sweep, plan->held);
  if (plan->prefetch.ahead) prefetch_row(&sweep);
  if (plan->residence == RESIDENCE_SHARED) row_stage_wait(tile->b);
  return sweep;
}

Sweep sweep_within(const Sweep *sweep, const Poly *dimension) {
  Builder *b = sweep->tile->b;
  const Poly *zero = build_int(b, 0);
  Sweep within = *sweep;
  within.start = build_index_from(b, "first", value_index(b, sweep->start), zero, dimension);
  within.end =
      poly_add(within.start,
               build_index_from(b, "points", value_index(b, length_of(sweep)), zero, dimension));
  build_assume(b, poly_sub(dimension, within.end));
  within.middle = (Middle){within.start, within.end};
  return within;
}

static Stretch open_step(const Sweep *sweep) {
  if (sweep->plan->residence == RESIDENCE_SHARED) return open_staged_step(sweep);
  return step_at(sweep, build_for(sweep->tile->b, point_name(sweep), first_point(sweep),
                                  length_of(sweep), stride_of(sweep), UNROLL_NEVER));
}

static void visit_steps(const Sweep *sweep, TermList terms, Visit *visit, void *context) {
  Builder *b = sweep->tile->b;
  Stretch step = open_step(sweep);
  const Value *takes_first =
      sweep->plan->parts_whole_steps ? patch_is_whole(&step.patch) : value_int(b, TYPE_BOOL, true);
  for (int copy = 0; build_both(b, takes_first, copy); copy++) {
    Stretch own = step;
    own.patch.scope = scope_child(step.patch.scope);
    load_stretch(sweep, &own, terms);
    visit(&own, context);
  }
  build_end(b);
}

void sweep_run(Sweep *sweep, TermList terms, Visit *visit, void *context) {
  const ReducePlan *plan = sweep->plan;
  // The fringe is loaded first and used last, so that nothing waits for it.
  if (plan->peel && plan->residence == RESIDENCE_MEMORY) load_fringe(sweep, terms);
  if (plan->residence == RESIDENCE_REGISTERS) {
    load_stretch(sweep, &sweep->held[0], terms);
    visit(&sweep->held[0], context);
  } else {
    visit_steps(sweep, terms, visit, context);
  }
  if (plan->peel) visit(&sweep->held[1], context);
}
