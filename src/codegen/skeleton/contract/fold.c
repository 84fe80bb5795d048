// Folds a thread's results along the columns, in place of storing them. A block that takes a span
// of tiles keeps its states in registers, and its threads meet once, at the end:
//
//   state = identity
//   for (tile in span) { multiply; for (column of this thread) state = combine(state, result) }
//   combine the states of the threads that share a row, and store them
#include "codegen/skeleton/contract/tile.h"

#include "codegen/tile/collective.h"
#include "codegen/tile/running.h"

typedef struct Folding {
  Tile span;             // placed at the first of its tiles
  const Poly **slots;    // as in Results
  PolyList kept, folded; // the slots along the other axes and along the fold's, slowest first
  AccumulatorList accumulators;
} Folding;

static int column_axis(const Tile *tile) {
  int axis = 0;
  while (tile->plan->dimensions.items[axis].role != ROLE_COLUMN) axis++;
  return axis;
}

static bool is_folded(const Tile *tile, Digit digit) {
  return contract_pools(tile->plan) ? digit.stride < tile->plan->dimensions.items[digit.axis].window
                                    : digit.axis == column_axis(tile);
}

static Folding *sort_slots(const Tile *tile, const Poly **slots) {
  Folding *folding = NEW(builder_arena(tile->b), Folding);
  *folding = (Folding){*tile, .slots = slots};
  for (int i = tile->layout->slot.count - 1; i >= 0; i--) {
    PolyList *side =
        is_folded(tile, tile->layout->slot.items[i]) ? &folding->folded : &folding->kept;
    LIST_PUSH(builder_arena(tile->b), side, slots[i]);
  }
  return folding;
}

static Team team_of_row(const Tile *tile, const Folding *folding) {
  enum { KEPT, FOLDED };
  Layout layout = {0};
  for (int i = 0; i < tile->layout->thread.count; i++) {
    Digit digit = tile->layout->thread.items[i];
    digit.axis = is_folded(tile, digit) ? FOLDED : KEPT;
    LIST_PUSH(builder_arena(tile->b), &layout.thread, digit);
  }
  Team team = team_create(tile->b, &layout, FOLDED, tile->thread, folding->kept);
  if (tile->plan->unit == UNIT_WGMMA && team.parts > 1) {
    team.consumers = tile->plan->threads - WARPGROUP_THREADS;
    team_barrier(&team); // some may still be reading the last tile's states
  }
  return team;
}

// Columns past the edge are clamped for what a fold reads, and then count as the identity.
static const Value *within_edge(const Tile *tile, const Results *results, int axis, Monoid monoid,
                                const Value *value) {
  if (!tile_overhangs(tile, axis)) return value;
  Limit limit =
      tile_bind_exact(tile, scope_child(tile->scope), axis, results_spot(tile, results, axis));
  return value_select(tile->b, value_less(tile->b, limit.coordinate, limit.end), value,
                      partial_identity(tile->b, monoid, value->type).value);
}

static Folding *declare_states(const Tile *tile) {
  Builder *b = tile->b;
  Arena *arena = builder_arena(b);
  const TileFold *fold = tile->plan->fold;
  const Poly **slots = NEW_ARRAY(arena, const Poly *, tile->layout->slot.count);
  for (int i = tile->layout->slot.count - 1; i >= 0; i--) slots[i] = results_slot(tile, i);
  Folding *folding = sort_slots(tile, slots);
  for (int i = 0; i < fold->states.count; i++) {
    TileFoldState state = fold->states.items[i];
    Accumulator accumulator =
        accumulator_declare(b, "folded", state.monoid, state.value->type, folding->kept);
    if (state.where) accumulator_add_position(b, &accumulator, state.where->type, folding->kept);
    LIST_PUSH(arena, &folding->accumulators, accumulator);
  }
  return folding;
}

// ---- Spans ----

static bool has_spans(const ContractPlan *plan) { return plan->fold && plan->fold->spans; }

Tiling tiling_of_blocks(Arena *arena, const Group *group) {
  Tiling tiling = group->tiling;
  if (!has_spans(group->contract)) return tiling;
  tiling.items = arena_copy(arena, tiling.items, (size_t)tiling.count, sizeof(TiledAxis));
  TiledAxis *axis = &tiling.items[group->contract->fold->axis];
  axis->extent =
      poly_int(axis->extent->algebra, (int64_t)group->contract->fold->spans * axis->block);
  return tiling;
}

// Spans have one length, so those that are short or empty come last, and lose every tie.
void span_open(Tile *tile) {
  if (!has_spans(tile->plan)) return;
  Builder *b = tile->b;
  const TileFold *fold = tile->plan->fold;
  const TiledAxis *axis = &tile->tiling->items[fold->axis];
  const Poly *block = tile_block(tile, fold->axis);
  const Poly *number = poly_div(tile->origins[fold->axis], block);
  const Poly *length = poly_mul(poly_ceil_div_int(tiles_along(axis), fold->spans), block);
  const Poly *first = build_index(b, "span_start", poly_mul(number, length));
  tile->scope = scope_child(tile->scope);
  scope_bind_index(tile->scope, fold->tile, number);
  tile->folding = declare_states(tile);
  tile->folding->span.origins = tile_origins_with(tile, fold->axis, first);
  const Poly *origin =
      build_for(b, tile_name(tile, "tile_%s", fold->axis), first,
                poly_min(poly_add(first, length), axis->extent), block, UNROLL_NEVER);
  tile_move(tile, fold->axis, origin);
}

void span_close(const Tile *tile) {
  if (has_spans(tile->plan)) build_end(tile->b);
}

// ---- One tile ----

void fold_open(const Tile *tile, Results *results) {
  results->folding = tile->folding ? tile->folding : declare_states(tile);
  results->slots = results->folding->slots;
  results_bind(tile, results, true);
  slots_open(tile->b, results->folding->kept);
}

// Columns past the edge come last, and so lose every tie.
static Partial lower_point(const Tile *tile, const Results *results, Scope *scope, int number) {
  Builder *b = tile->b;
  const TileFold *fold = tile->plan->fold;
  TileFoldState state = fold->states.items[number];
  Partial next = {lower_term(scope, contract_effect(tile->plan, number)->operands.items[0]), NULL};
  Limit limit = tile_bind_exact(tile, scope_child(scope), fold->axis,
                                results_spot(tile, results, fold->axis));
  // The CUDA compiler can see that a place within the span is never the -1 of an empty state.
  if (state.where)
    next.where =
        value_index(b, poly_sub(limit.coordinate, results->folding->span.origins[fold->axis]));
  next.value = within_edge(tile, results, fold->axis, state.monoid, next.value);
  return next;
}

static const Value *state_value(const Folding *folding, int number) {
  return folding->accumulators.items[number].partial.value;
}

// What each sum of exponentials is about now, by its number; null for the other states.
static const Value **copy_centres(const Tile *tile, const Folding *folding, PolyList slots) {
  Builder *b = tile->b;
  const TileFold *fold = tile->plan->fold;
  const Value **centres = NEW_ARRAY(builder_arena(b), const Value *, fold->states.count);
  for (int i = 0; i < fold->states.count; i++) {
    if (fold->states.items[i].about < 0) continue;
    const Value *top = state_value(folding, fold->states.items[i].about);
    centres[i] = slots_declare(b, "about", top->type, slots, NULL);
    slots_open(b, slots);
    build_store(b, centres[i], top);
    slots_close(b, slots);
  }
  return centres;
}

// Moves sum `number` from `before` to its maximum's present value. Returns the new centre.
static const Value *move_sum(const Tile *tile, const Folding *folding, int number,
                             const Value *before) {
  Builder *b = tile->b;
  const Value *top = state_value(folding, tile->plan->fold->states.items[number].about);
  const Value *centre =
      build_let(b, "centre", running_centre(b, RUNNING_EXPONENTIALS, (Basis){top, NULL}));
  const Value *sum = state_value(folding, number);
  build_store(b, sum, running_move(b, RUNNING_EXPONENTIALS, sum, (Basis){before, NULL}, centre));
  return centre;
}

// The state's own effect gives the weight of each exponential.
static void add_exponentials(const Tile *tile, const Results *results, int number,
                             const Value *centre) {
  Builder *b = tile->b;
  const Folding *folding = results->folding;
  const Term *weight = contract_effect(tile->plan, number)->operands.items[0];
  slots_open(b, folding->folded);
  Scope *scope = scope_child(results->patch.scope);
  Partial score = lower_point(tile, results, scope, tile->plan->fold->states.items[number].about);
  const Value *exponent = value_unfused(b, OP_SUB, score.value, centre);
  const Value *term = term_is_constant(weight, 1) && weight->type == TYPE_F32
                          ? running_weight(b, exponent)
                          : value_binary(b, OP_MUL, value_unary(b, OP_EXP, exponent),
                                         lower_point(tile, results, scope, number).value);
  accumulator_add(b, folding->accumulators.items[number], (Partial){term, NULL});
  slots_close(b, folding->folded);
}

static void fold_row(const Tile *tile, const Results *results) {
  const Folding *folding = results->folding;
  const Value **before = copy_centres(tile, folding, NO_POLYS);
  slots_open(tile->b, folding->folded);
  for (int i = 0; i < folding->accumulators.count; i++) {
    Accumulator total = folding->accumulators.items[i];
    if (!before[i])
      partial_combine(tile->b, total.monoid, total.partial,
                      lower_point(tile, results, scope_child(results->patch.scope), i), true);
  }
  slots_close(tile->b, folding->folded);
  for (int i = 0; i < folding->accumulators.count; i++)
    if (before[i]) add_exponentials(tile, results, i, move_sum(tile, folding, i, before[i]));
}

// ---- The end ----

// The sums of exponentials meet second, once each is about the whole row's maximum.
static void combine_threads(const Tile *tile, const Folding *folding) {
  Builder *b = tile->b;
  const Value **before = copy_centres(tile, folding, folding->kept);
  AccumulatorList plain = {0}, running = {0};
  for (int i = 0; i < folding->accumulators.count; i++)
    LIST_PUSH(builder_arena(b), before[i] ? &running : &plain, folding->accumulators.items[i]);
  Team team = team_of_row(tile, folding);
  team_combine(&team, plain);
  for (int i = 0; i < folding->accumulators.count; i++) {
    if (!before[i]) continue;
    slots_open(b, folding->kept);
    move_sum(tile, folding, i, before[i]);
    slots_close(b, folding->kept);
  }
  team_combine(&team, running);
}

static void store_state(Scope *scope, const Term *place, const Value *value) {
  build_store(scope_builder(scope),
              scope_element(scope, place->read.tensor, place->read.subscripts), value);
}

static void store_states(const Tile *tile, const Results *results) {
  Builder *b = tile->b;
  const TileFold *fold = tile->plan->fold;
  const Poly *origin = tile->origins[fold->axis];
  Patch rows = patch_create(tile->scope, 1);
  rows.slots = results->folding->kept;
  if (!fold->spans)
    scope_bind_index(rows.scope, fold->tile, poly_div(origin, tile_block(tile, fold->axis)));
  for (int axis = 0; axis < tile->tiling->count; axis++)
    if (axis != fold->axis) results_bind_exact(tile, results, &rows, axis);
  build_if(b, value_less(b, tile->thread_offsets[fold->axis], build_int(b, 1)));
  Scope *scope = patch_open(&rows);
  for (int i = 0; i < fold->states.count; i++) {
    TileFoldState state = fold->states.items[i];
    Partial partial = results->folding->accumulators.items[i].partial;
    store_state(scope, state.value, partial.value);
    if (!state.where) continue;
    const Value *first = value_cast(b, value_index(b, origin), state.where->type);
    store_state(scope, state.where, value_binary(b, OP_ADD, first, partial.where));
  }
  patch_close(&rows);
  build_end(b);
}

void fold_close(const Tile *tile, const Results *results) {
  fold_row(tile, results);
  slots_close(tile->b, results->folding->kept);
  // The next tile's first copies go into the buffers that this one's last step reads.
  if (has_spans(tile->plan) && tile->plan->unit != UNIT_WGMMA) build_barrier(tile->b);
  span_close(tile);
  combine_threads(&results->folding->span, results->folding);
  store_states(&results->folding->span, results);
}

// ---- Whole rows, and windows ----

static const Value *fold_whole_row(const Tile *tile, const Results *results, const Folding *slots,
                                   const Term *fold) {
  Builder *b = tile->b;
  Accumulator total = accumulator_declare(b, "folded", fold->monoid, fold->type, slots->kept);
  slots_open(b, slots->kept);
  slots_open(b, slots->folded);
  Scope *scope = scope_child(results->patch.scope);
  const Value *value = lower_term(scope, fold->operands.items[0]);
  // A window that reaches past the edge is not stored.
  if (!contract_pools(tile->plan))
    value = within_edge(tile, results, column_axis(tile), fold->monoid, value);
  accumulator_add(b, total, (Partial){value, NULL});
  slots_close(b, slots->folded);
  slots_close(b, slots->kept);
  Team team = team_of_row(tile, slots);
  team_combine(&team, (AccumulatorList){&total, 1, 0});
  return total.partial.value;
}

void fold_whole_rows(const Tile *tile, const Results *results, const Value *value) {
  const ContractPlan *plan = tile->plan;
  Results clamped = {patch_create(tile->scope, 1), .slots = results->slots};
  results_bind(tile, &clamped, true);
  scope_bind_value(clamped.patch.scope, plan->reduction, value);
  const Folding *slots = sort_slots(tile, results->slots);
  for (int i = 0; i < plan->row_folds.count; i++) {
    const Value *total = fold_whole_row(tile, &clamped, slots, plan->row_folds.items[i]);
    scope_bind_value(clamped.patch.scope, plan->row_handles.items[i], total);
    scope_bind_value(results->patch.scope, plan->row_handles.items[i], total);
  }
}
