// The blocks that share a row take its steps in turn. If the row is peeled, the steps cover its
// aligned middle, and the few elements before and after that are the fringe, one to a thread.
#include "codegen/sweep.h"

#include "base/integer.h"

static const Symbol *column_of(const Sweep *sweep) { return sweep->tile->space->column.symbol; }

static int run_of(const Sweep *sweep) {
  const Symbol *slot = poly_as_symbol(sweep->tile->run_slot);
  return slot ? (int)poly_interval(slot->poly).high + 1 : 1;
}

// ---- The row's ends ----

// An end that comes from data is read only for a row that exists; any other row is empty.
static const Poly *find_end(const RowTile *tile, const char *suffix, const Term *end) {
  Builder *b = tile->b;
  if (end->kind == TERM_INDEX) return scope_poly(tile->scope, end->index);
  if (end->kind == TERM_CONSTANT) return build_int(b, end->constant.i);
  const char *name = text_format(builder_arena(b), "%s_%s", tile->space->column.symbol->name, suffix);
  const Value *value = build_variable(b, suffix, TYPE_I64, value_int(b, TYPE_I64, 0));
  build_if(b, row_tile_exists(tile));
  build_store(b, value, lower_term(scope_child(tile->scope), end));
  build_end(b);
  return build_index_from(b, name, value, NULL, NULL);
}

// `first` is written as an aligned offset less the row's, so the algebra sees what that aligns.
static void find_middle(Sweep *sweep) {
  Builder *b = sweep->tile->b;
  int run = run_of(sweep);
  const Poly *row = scope_poly(sweep->tile->scope, row_space_offset(sweep->tile->space));
  const Poly *vector = poly_ceil_div_int(poly_add(row, sweep->start), run);
  const Poly *first = poly_sub(poly_mul_int(vector, run), row);
  sweep->first = build_ranged_index(b, "middle", first, sweep->start, poly_add_int(sweep->start, run - 1));
  const Poly *length = poly_max(poly_sub(sweep->end, sweep->first), build_int(b, 0));
  const Poly *vectors = build_index(b, "vectors", poly_div_int(length, run));
  sweep->last = poly_add(sweep->first, poly_mul_int(vectors, run));
}

const Value *sweep_has_points(const Sweep *sweep) {
  return value_less(sweep->tile->b, sweep->start, sweep->end);
}

// ---- Stretches ----

// The thread's points in the step whose first point for it is `from`.
static Stretch step_at(const Sweep *sweep, const Poly *from) {
  const RowTile *tile = sweep->tile;
  Stretch stretch = {row_tile_points(tile), poly_add(from, tile->slot_column), true};
  patch_bind(&stretch.patch, column_of(sweep), stretch.column, sweep->last);
  return stretch;
}

static const Poly *first_point(const Sweep *sweep) {
  const RowTile *tile = sweep->tile;
  return poly_add(poly_add(sweep->first, poly_mul(sweep->part, tile->step)), tile->thread_column);
}

// The fringe is numbered through the head and then the tail.
static Stretch fringe(const Sweep *sweep) {
  const RowTile *tile = sweep->tile;
  Builder *b = tile->b;
  Stretch stretch = {.patch = row_tile_rows(tile)};
  const Poly *number = poly_mul_int(sweep->part, team_size(&tile->team));
  number = poly_add(sweep->start, poly_add(number, team_member(&tile->team)));
  const Value *skip =
      value_select(b, value_less(b, number, sweep->first), value_int(b, TYPE_I64, 0),
                   value_index(b, poly_sub(sweep->last, sweep->first)));
  const Value *column = value_binary(b, OP_ADD, value_index(b, number), skip);
  stretch.column = build_index_from(b, "fringe", column, sweep->start, NULL);
  patch_bind(&stretch.patch, column_of(sweep), stretch.column, sweep->end);
  return stretch;
}

// ---- Sweeping ----

Sweep sweep_create(RowTile *tile, const ReducePlan *plan, const Poly *part) {
  Sweep sweep = {.tile = tile, .plan = plan, .part = part};
  sweep.first = sweep.start = find_end(tile, "start", tile->space->column.start);
  sweep.last = sweep.end = find_end(tile, "end", tile->space->column.end);
  if (plan->is_peeled) find_middle(&sweep);
  if (!plan->is_held) return sweep;

  sweep.held[0] = step_at(&sweep, build_index(tile->b, column_of(&sweep)->name, first_point(&sweep)));
  if (plan->is_peeled) sweep.held[1] = fringe(&sweep);
  for (int i = 0; i <= plan->is_peeled; i++) patch_load(&sweep.held[i].patch, plan->held);
  return sweep;
}

void sweep_run(Sweep *sweep, TermList terms, void (*visit)(Stretch *stretch, void *context),
               void *context) {
  const ReducePlan *plan = sweep->plan;
  Builder *b = sweep->tile->b;
  if (plan->is_held) {
    for (int i = 0; i <= plan->is_peeled; i++) visit(&sweep->held[i], context);
    return;
  }

  // The fringe is loaded first and used last, so that nothing waits for it.
  Stretch ends = {0};
  if (plan->is_peeled) {
    ends = fringe(sweep);
    patch_load(&ends.patch, terms);
  }
  const Poly *step = poly_mul_int(sweep->tile->step, plan->split);
  const Poly *from =
      build_for(b, column_of(sweep)->name, first_point(sweep), sweep->last, step, UNROLL_NEVER);
  Stretch stretch = step_at(sweep, from);
  patch_load(&stretch.patch, terms);
  visit(&stretch, context);
  build_end(b);
  if (plan->is_peeled) visit(&ends, context);
}
