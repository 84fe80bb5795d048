// A contraction within another reduction, such as the distances within a search for the nearest.
//
// The outer index becomes the contraction's columns. Each block folds a tile, or a span of them,
// instead of storing it. A further launch combines the states that the blocks leave for each row.
#include "plan/skeleton/contract/contraction.h"

#include "plan/analysis/running.h"
#include "plan/choose/cost.h"

const Task *task_unfold(const Contraction *c, const Term *outer) {
  const Term *value = outer->operands.items[0];
  if (outer->bound.count != 1 || !value->has_reduction || !term_has_large_reduction(outer) ||
      !contraction_can_buffer(c) || !term_is_safe(outer) ||
      monoid_needs_exponent(outer->monoid, outer->type))
    return NULL;
  Axis folded = {outer->bound.items[0], range_extent(term_range(outer, 0))};
  if (!folded.extent || !poly_is_steady(folded.extent)) return NULL;
  AxisList axes = c->task->axes;
  LIST_DETACH(&axes);
  LIST_PUSH(c->plan->arena, &axes, folded);
  Task *task = task_with(c->plan->arena, c->task, axes,
                         term_store(plan_imaginary_place(c->plan, &axes, value->type), value));
  task->is_literal = true;
  return task;
}

int64_t candidate_fold_bytes(const Contraction *c, const Candidate *candidate) {
  enum { STATE_BYTES = 16 };
  if (!c->folds.count || c->pooled.count) return 0;
  int axis = candidate_axes(c, candidate, ROLE_COLUMN).items[0];
  int64_t sharing = 1;
  for (int i = 0; i < candidate->layout.thread.count; i++)
    if (candidate->layout.thread.items[i].axis == axis)
      sharing *= candidate->layout.thread.items[i].extent;
  return sharing / layout_lanes(&candidate->layout, axis) * candidate_block(candidate, ROLE_ROW) *
         candidate_block(candidate, ROLE_BATCH) * STATE_BYTES * c->folds.count;
}

bool fold_gives(const Term *fold, const Term *reduction) {
  if (reduction->kind != TERM_REDUCE || reduction->bound.count != 1 ||
      reduction->bound.items[0] != fold->bound.items[0] ||
      reduction->operands.items[0] != fold->operands.items[0])
    return false;
  return reduction->monoid == fold->monoid ||
         (monoid_finds_index(fold->monoid) &&
          monoid_op(fold->monoid) == monoid_op(reduction->monoid));
}

// ---- Sums of exponentials ----

bool reduction_as_exponentials(const Term *reduction, Exponentials *parts) {
  const Term *body = reduction->operands.items[0], *power = body;
  *parts = (Exponentials){.weight = term_int(body->terms, body->type, 1)};
  if (term_applies(body, OP_MUL)) {
    bool is_second = !term_applies(body->operands.items[0], OP_EXP);
    power = body->operands.items[is_second];
    parts->weight = body->operands.items[!is_second];
  }
  if (reduction->monoid != MONOID_SUM || !term_applies(power, OP_EXP) ||
      !term_applies(power->operands.items[0], OP_SUB))
    return false;
  parts->score = power->operands.items[0]->operands.items[0];
  parts->centre = power->operands.items[0]->operands.items[1];
  parts->maximum = term_reduce(MONOID_MAX, term_ranges(reduction), parts->score);
  return !term_uses_any(parts->centre, &reduction->bound) &&
         running_is_exponentials(body, parts->score, parts->centre);
}

static int find_fold(const TermList *folds, const Term *reduction) {
  for (int i = 0; i < folds->count; i++)
    if (fold_gives(folds->items[i], reduction)) return i;
  return -1;
}

// The fold whose running maximum this one can be summed about, or -1.
static int find_centre(const TermList *folds, const Term *fold, Exponentials *parts) {
  return reduction_as_exponentials(fold, parts) ? find_fold(folds, parts->maximum) : -1;
}

const Term *fold_term(const TermList *folds, const Term *fold) {
  Exponentials parts;
  return find_centre(folds, fold, &parts) < 0 ? fold->operands.items[0] : parts.weight;
}

// ---- Finishing ----

// The position that the tile with the first extreme found, or -1 if there are no tiles.
static const Term *winning_position(TileFoldState state, Axis tile, const Term *winner) {
  Terms *terms = winner->terms;
  const Symbol *won = axis_create("winner", tile.extent).symbol;
  const Term *where = term_replace_symbol(state.where, tile.symbol, won->poly);
  return term_select(term_less(terms, poly_int(tile.extent->algebra, 0), tile.extent),
                     term_bind(won, winner, term_cast(where, TYPE_I64)),
                     term_int(terms, TYPE_I64, -1));
}

static TileFoldState add_state(const Contraction *c, const Term *fold, Axis tile,
                               const Poly *extent) {
  const AxisList *rows = &c->wholes.items[0]->axes;
  TileFoldState state = {fold->monoid, .about = find_centre(&c->folds, fold, &(Exponentials){0})};
  state.value = contraction_add_parts(c, "tiles", fold->operands.items[0]->type, tile, rows);
  if (monoid_finds_index(fold->monoid)) {
    Type position = plan_type_to_count(c->plan, extent);
    state.where = contraction_add_parts(c, "where", position, tile, rows);
  }
  return state;
}

// A tile's state, as a term of the whole reduction.
static const Term *share_of(const TileFold *fold, TileFoldState state, const Term *reduction) {
  Exponentials parts;
  if (state.about < 0 || !reduction_as_exponentials(reduction, &parts)) return state.value;
  const Term *shift = term_binary(OP_SUB, fold->states.items[state.about].value, parts.centre);
  return term_binary(OP_MUL, state.value, term_unary(OP_EXP, shift));
}

// The statement, with the tiles' states combined in place of each reduction that they give.
static Task *finish(const Contraction *c, const TileFold *fold, Axis tile, const Task *whole) {
  const Term *effect = whole->effect;
  TermList reductions = term_find(effect, TERM_REDUCE);
  for (int i = 0; i < reductions.count; i++) {
    const Term *reduction = reductions.items[i];
    int n = find_fold(&c->folds, reduction);
    if (n < 0) continue;
    TileFoldState state = fold->states.items[n];
    const Term *total =
        contraction_combine_parts(reduction->monoid, share_of(fold, state, reduction), tile);
    if (monoid_finds_index(reduction->monoid)) total = winning_position(state, tile, total);
    effect = term_replace(effect, reduction, total);
  }
  return task_with(c->plan->arena, whole, whole->axes, effect);
}

// The fewest spans that leave the last wave of blocks a small share of the time, or 0 if they would
// be too short to divide the tiles evenly.
static int choose_spans(const Contraction *c, const Candidate *candidate) {
  double tiles =
      (double)contraction_points(c, ROLE_COLUMN) / candidate_block(candidate, ROLE_COLUMN);
  double strips = (double)candidate_tiles(c, candidate) / tiles;
  double wave = (double)candidate->contract.demand.resident * c->plan->target.multiprocessors;
  int spans = 1;
  while (strips * spans < MEASURED.contract.fold_waves * wave && spans < tiles) spans *= 2;
  return spans * MEASURED.contract.shortest_span <= tiles ? spans : 0;
}

TaskList contraction_fold(const Contraction *c, Candidate *candidate) {
  Plan *plan = c->plan;
  TileFold *fold = NEW(plan->arena, TileFold);
  fold->axis = candidate_axes(c, candidate, ROLE_COLUMN).items[0];
  const TiledAxis *folded = &candidate->tiling.items[fold->axis];
  fold->spans = knobs_get(c->pinned, KNOB_SPLIT, folded->symbol->name, choose_spans(c, candidate));
  if (fold->spans)
    knobs_set(plan->arena, &c->group->chosen, KNOB_SPLIT, folded->symbol->name, fold->spans);
  Axis tile = axis_create("tile", fold->spans ? poly_int(plan->algebra, fold->spans)
                                              : tiles_covering(folded->extent, folded->block));
  fold->tile = tile.symbol;
  for (int i = 0; i < c->folds.count; i++)
    LIST_PUSH(plan->arena, &fold->states, add_state(c, c->folds.items[i], tile, folded->extent));
  candidate->contract.fold = fold;
  TaskList tasks = {0};
  for (int i = 0; i < c->wholes.count; i++)
    LIST_PUSH(plan->arena, &tasks, finish(c, fold, tile, c->wholes.items[i]));
  return tasks;
}
