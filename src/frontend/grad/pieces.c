// An array that is read in pieces has its gradient written in the same pieces, as one would by
// hand. The gathers' tests then fold away, and one thread can serve every piece:
//
//   Y[d] = X[d] * X[D + d]      ->      dX[d] = dY[d] * X[D + d]
//                                       dX[D + d] = dY[d] * X[d]
#include "frontend/grad/grad.h"

// Each piece is a statement, with the whole gradient's formula in it until the planner folds that.
enum { MOST_PIECES = 4 };

void note_pieces(Grad *g, Cell *cell, const Contribution *contribution) {
  const Expr *read = contribution->source;
  if (read->kind != EXPR_READ || read->read.fallback) return;
  VarList indices = path_index_list(g, contribution->path);
  for (int axis = 0; axis < cell->shape->rank && cell->pieces.count <= MOST_PIECES; axis++) {
    const Expr *subscript = read->read.subscripts[axis];
    if (is_size_expr(subscript) || covers_dimension(g, subscript, cell->shape->dims[axis]))
      continue;
    const Expr *last = end_of(g, subscript, indices, true);
    if (!last || uses_loop(last)) continue;
    Piece piece = {axis, end_of(g, subscript, indices, false),
                   new_apply(g, OP_ADD, last, new_int(g, 1))};
    bool is_new = true;
    for (int i = 0; i < cell->pieces.count; i++)
      is_new &= cell->pieces.items[i].axis != axis ||
                !sizes_match(g, cell->pieces.items[i].start, piece.start);
    if (is_new) LIST_PUSH(g->arena, &cell->pieces, piece);
  }
}

// Puts the pieces in order. Returns false unless they provably fill one axis, end to end.
static bool order_pieces(const Grad *g, const Cell *cell, Piece *ordered) {
  int count = cell->pieces.count, axis = cell->pieces.items[0].axis;
  const Expr *reached = new_int(g, 0);
  for (int done = 0; done < count; done++) {
    const Piece *next = NULL;
    for (int i = 0; i < count; i++)
      if (sizes_match(g, cell->pieces.items[i].start, reached)) next = &cell->pieces.items[i];
    if (!next || next->axis != axis ||
        !dimensions_exceed(g->checker->dimensions, next->end, next->start, 0))
      return false;
    ordered[done] = *next;
    reached = next->end;
  }
  return sizes_match(g, reached, cell->shape->dims[axis]);
}

// A temporary stays whole, so that it can be inlined.
bool emit_in_pieces(Grad *g, const Cell *cell, const Store *store) {
  Piece pieces[MOST_PIECES];
  if (cell->pieces.count < 2 || cell->pieces.count > MOST_PIECES ||
      store->target->role != ARRAY_OUTPUT || store->target->rank != cell->shape->rank ||
      !store_covers_target(g, store) || !order_pieces(g, cell, pieces))
    return false;
  const Var *whole = store->indices.items[pieces[0].axis];
  for (int i = 0; i < cell->pieces.count; i++) {
    const Var *index = new_index(g, whole->name, new_int(g, 0),
                                 new_apply(g, OP_SUB, pieces[i].end, pieces[i].start));
    Store piece = *store;
    piece.indices.items =
        arena_copy(g->arena, store->indices.items, (size_t)store->indices.count, sizeof(Var *));
    piece.indices.items[pieces[i].axis] = index;
    piece.subscripts = subscripts_from(g, piece.indices);
    const Expr *at = new_apply(g, OP_ADD, pieces[i].start, new_var(g, index));
    piece.subscripts[pieces[i].axis] = at;
    piece.value = new_replaced(g, store->value, whole, at);
    emit_store(g, piece);
  }
  return true;
}
