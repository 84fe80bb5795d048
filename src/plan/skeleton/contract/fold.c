// A contraction within another reduction, such as the distances within a search for the nearest.
//
// The outer index becomes the contraction's columns. Each block folds its tile along them instead
// of storing it, and a further launch combines the one value that each tile leaves for each row.
#include "plan/skeleton/contract/contraction.h"

const Task *task_unfold(const Contraction *c, const Term *outer) {
  const Term *value = outer->operands.items[0];
  if (outer->bound.count != 1 || !value->has_reduction || !term_is_large_reduction(outer) ||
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
  if (!c->outer) return 0;
  int axis = candidate_axes(c, candidate, ROLE_COLUMN).items[0];
  int64_t sharing = 1;
  for (int i = 0; i < candidate->layout.thread.count; i++)
    if (candidate->layout.thread.items[i].axis == axis)
      sharing *= candidate->layout.thread.items[i].extent;
  return sharing / layout_lanes(&candidate->layout, axis) * candidate_block(candidate, ROLE_ROW) *
         candidate_block(candidate, ROLE_BATCH) * STATE_BYTES;
}

// The position that the tile with the first extreme found, or -1 if there are no tiles.
static const Term *winning_position(const Fold *fold, const Term *winner, const Poly *tiles) {
  Terms *terms = winner->terms;
  const Symbol *tile = axis_create("winner", tiles).symbol;
  const Term *where = term_replace_symbol(fold->where, fold->tile, tile->poly);
  return term_select(term_less(terms, poly_int(tiles->algebra, 0), tiles),
                     term_bind(tile, winner, term_cast(where, TYPE_I64)),
                     term_int(terms, TYPE_I64, -1));
}

Task *contraction_fold(const Contraction *c, Candidate *candidate) {
  Plan *plan = c->plan;
  Fold *fold = NEW(plan->arena, Fold);
  fold->axis = candidate_axes(c, candidate, ROLE_COLUMN).items[0];
  fold->monoid = c->outer->monoid;
  const TiledAxis *folded = &candidate->tiling.items[fold->axis];
  Axis tile =
      axis_create("tile", poly_ceil_div_int(poly_max(folded->extent, poly_int(plan->algebra, 0)),
                                            folded->block));
  fold->tile = tile.symbol;
  const Term *value =
      contraction_add_parts(c, "tiles", c->outer->operands.items[0]->type, tile, &c->whole->axes);
  fold->value = value;
  if (monoid_finds_index(fold->monoid)) {
    bool is_short = class_require_within(&plan->class, folded->extent, INT64_MIN, INT32_MAX);
    fold->where =
        contraction_add_parts(c, "where", is_short ? TYPE_I32 : TYPE_I64, tile, &c->whole->axes);
  }
  candidate->contract.fold = fold;
  const Term *total = contraction_combine_parts(fold->monoid, value, tile);
  if (fold->where) total = winning_position(fold, total, tile.extent);
  return task_with(plan->arena, c->whole, c->whole->axes,
                   term_replace(c->whole->effect, c->outer, total));
}
