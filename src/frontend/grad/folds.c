// The derivatives of reductions, scans and sorts. None divides, so zeros need no care, and each
// takes time in proportion to the original.
#include "frontend/grad/grad.h"

// ---- Indices ----

// A contribution's indices move out of the guards and the names around them, so a range that
// depends on data takes those in.
static const Path *enter(const Grad *g, const Path *path, const Var *own) {
  Var *index = (Var *)own; // The fold is a copy.
  if (!is_index_expr(index->start) || !is_index_expr(index->end)) {
    index->start = path_close(g, path, NULL, LOCALS | GUARDS, index->start);
    index->end = path_close(g, path, NULL, LOCALS | GUARDS, index->end);
  }
  return path_step(g, path, STEP_INDEX, index, NULL);
}

// max[a, b](e) as max[a](max[b](e)), which has the same first extreme.
static const Expr *inner_part(const Grad *g, const Expr *fold) {
  VarList rest = {fold->reduce.indices.items + 1, fold->reduce.indices.count - 1, 0};
  return new_reduce(g, fold->reduce.monoid, rest, fold->reduce.body);
}

static bool is_box(VarList indices) {
  for (int i = 0; i < indices.count; i++)
    for (int n = 0; n < i; n++)
      if (expr_uses(indices.items[i]->start, indices.items[n]) ||
          expr_uses(indices.items[i]->end, indices.items[n]))
        return false;
  return true;
}

static const Expr *point_count(const Grad *g, const Var *index) {
  const Expr *extent = index_extent(g, index);
  if (dimensions_exceed(g->checker->dimensions, index->end, index->start, 0)) return extent;
  return new_apply(g, OP_MAX, extent, new_int(g, 0));
}

// The number of a box's point, in row-major order.
static const Expr *point_number(const Grad *g, VarList indices) {
  if (indices.count == 1) return new_var(g, indices.items[0]);
  const Expr *number = new_int(g, 0);
  for (int i = 0; i < indices.count; i++) {
    const Var *index = indices.items[i];
    number = new_apply(g, OP_ADD, new_apply(g, OP_MUL, number, point_count(g, index)),
                       new_apply(g, OP_SUB, new_var(g, index), index->start));
  }
  return number;
}

// The same fold over one index, which is that number.
static Expr over_numbers(const Grad *g, const Expr *fold) {
  Expr flat = *fold;
  VarList indices = fold->reduce.indices;
  if (indices.count == 1) return flat;
  Var *number = new_index(g, "point", new_int(g, 0), new_int(g, 1));
  for (int i = indices.count - 1; i >= 0; i--) {
    const Var *index = indices.items[i];
    const Expr *at = new_var(g, number);
    if (!is_number(number->end, 1)) at = new_apply(g, OP_FLOOR_DIV, at, number->end);
    if (i > 0) at = new_apply(g, OP_MOD, at, point_count(g, index));
    flat.reduce.body =
        new_replaced(g, flat.reduce.body, index, new_apply(g, OP_ADD, at, index->start));
    number->end = new_apply(g, OP_MUL, number->end, point_count(g, index));
  }
  flat.reduce.indices = only_index(g, number);
  return flat;
}

// The argmax, argmin or argsort of a fold over one index.
static const Expr *hold_place(Grad *g, const Path **path, Expr fold) {
  fold.type = TYPE_I64;
  fold.reduce.monoid = fold.reduce.monoid == MONOID_MAX ? MONOID_ARGMAX : MONOID_ARGMIN;
  return path_hold(g, path, "at", copy_expression(g->checker, new_expr(g, fold), NULL));
}

// The fold of the body over the points before `index`, or after it. `is_strict` leaves its own out.
static const Expr *running(Grad *g, const Path *path, Monoid monoid, const Var *index,
                           const Expr *body, bool is_after, bool is_strict) {
  const Expr *here = new_var(g, index), *flipped = new_flipped(g, index);
  const Expr *gap = new_int(g, is_strict);
  const Expr *read = path_store_scan(
      g, path, text_format(g->arena, "%s_%s", g->target, is_after ? "after" : "before"), monoid,
      index, is_after ? new_replaced(g, body, index, flipped) : body);
  if (read) {
    read = new_replaced(g, read, index, new_apply(g, OP_SUB, is_after ? flipped : here, gap));
    const Expr *identity = new_number(g, body->type, monoid == MONOID_PROD);
    return is_strict ? new_fallback(g, read, identity) : read;
  }
  const Expr *past = new_apply(g, OP_ADD, here, new_int(g, !is_strict));
  const Var *other = is_after ? new_index(g, "later", new_apply(g, OP_ADD, here, gap), index->end)
                              : new_index(g, "earlier", index->start, past);
  return new_reduce(g, monoid, only_index(g, other),
                    new_replaced(g, body, index, new_var(g, other)));
}

// ---- Reductions and sorts ----

static void walk_sum(Walk *w, const Path *path, const Expr *original, const Expr *seed) {
  Expr *sum = arena_copy(w->g->arena, original, 1, sizeof *original);
  Grad *g = w->g;
  seed = seed_of_sum(w, &path, sum, seed);
  for (int i = 0; i < sum->reduce.indices.count; i++)
    path = enter(g, path, sum->reduce.indices.items[i]);
  walk_expr(w, path, sum->reduce.body, seed);
}

static void walk_product(Walk *w, const Path *path, const Expr *product, const Expr *seed) {
  Grad *g = w->g;
  const Var *index = product->reduce.indices.items[0];
  const Expr *factor = inner_part(g, product);
  path = enter(g, path, index);
  const Expr *before = running(g, path, MONOID_PROD, index, factor, false, true);
  const Expr *after = running(g, path, MONOID_PROD, index, factor, true, true);
  walk_expr(w, path, factor, new_apply(g, OP_MUL, seed, new_apply(g, OP_MUL, before, after)));
}

static void walk_extreme(Walk *w, const Path *path, const Expr *extreme, const Expr *seed) {
  Grad *g = w->g;
  Expr fold = *extreme;
  if (!is_box(fold.reduce.indices)) {
    fold.reduce.body = inner_part(g, extreme);
    fold.reduce.indices.count = 1;
  }
  VarList indices = fold.reduce.indices;
  const Expr *at = hold_place(g, &path, over_numbers(g, &fold));
  for (int i = 0; i < indices.count; i++) path = enter(g, path, indices.items[i]);
  path = path_guard(g, path, new_apply(g, OP_EQUAL, point_number(g, indices), at));
  walk_expr(w, path, fold.reduce.body, seed);
}

static void walk_sort(Walk *w, const Path *path, const Expr *sort, const Expr *seed) {
  Grad *g = w->g;
  if (!is_box(sort->reduce.indices)) {
    refuse_derivative(g, "one index of this sort has a range that depends on another",
                      "sort over a box, with a key of 'inf' at the points that do not count");
    return;
  }
  Expr fold = over_numbers(g, sort);
  const Expr *at = hold_place(g, &path, fold);
  walk_expr(w, path, new_replaced(g, fold.reduce.body, fold.reduce.indices.items[0], at), seed);
}

// ---- Scans ----
// flatten_statement() has made each the whole value of a store, so `w->result` reads it.

static const Expr *result_before(const Walk *w, const Var *index, const Expr *otherwise) {
  const Grad *g = w->g;
  const Expr *previous = new_apply(g, OP_SUB, new_var(g, index), new_int(g, 1));
  return new_fallback(g, new_replaced(g, w->result, index, previous), otherwise);
}

// The running extreme comes from the last point at which it changed.
static void walk_running_extreme(Walk *w, const Path *path, const Expr *scan, const Expr *seed) {
  Grad *g = w->g;
  const Var *index = scan->reduce.indices.items[0];
  const Expr *before = result_before(w, index, w->result);
  const Expr *changes = new_beats(g, scan->reduce.monoid, scan->reduce.body, before);
  const Expr *place = new_select(g, changes, new_var(g, index), index->start);
  const Expr *at = running(g, path, MONOID_MAX, index, place, false, false);
  walk_expr(w, path, new_replaced(g, scan->reduce.body, index, at), seed);
}

// With Y = cumprod(x), the seed of x[i] is Y[i - 1] * R[i], where R[i] = dY[i] + x[i + 1] * R[i +
// 1]. That is a loop, from the end.
static void walk_running_product(Walk *w, const Path *path, const Expr *scan, const Expr *seed) {
  Grad *g = w->g;
  const Var *index = scan->reduce.indices.items[0];
  const Expr *factor = scan->reduce.body;
  const Array *rest =
      emit_array(g, text_format(g->arena, "%s_rest", g->target), scan->type, w->result->read.array);
  const Expr *here = new_read(g, rest, w->result->read.subscripts);
  const Expr *next = new_apply(g, OP_ADD, new_var(g, index), new_int(g, 1));
  const Expr *carried = new_select(g, new_apply(g, OP_LESS, next, index->end),
                                   new_replaced(g, new_apply(g, OP_MUL, factor, here), index, next),
                                   new_number(g, scan->type, 0));
  Store step = {rest, here->read.subscripts, .value = new_apply(g, OP_ADD, seed, carried)};
  VarList indices = path_index_list(g, path);
  for (int i = 0; i < indices.count; i++)
    if (indices.items[i] != index) LIST_PUSH(g->arena, &step.indices, indices.items[i]);
  StatementList *outside = g->out;
  const Expr *at = emit_reversed_loop(g, index);
  emit_store(g, copy_store(g->checker, &step, (Replacements){.var = index, .value = at}));
  g->out = outside;
  const Expr *before = result_before(w, index, new_number(g, scan->type, 1));
  walk_expr(w, path, factor, new_apply(g, OP_MUL, before, here));
}

static void walk_scan(Walk *w, const Path *path, const Expr *scan, const Expr *seed) {
  const Var *index = scan->reduce.indices.items[0];
  if (scan->reduce.monoid == MONOID_SUM)
    walk_expr(w, path, scan->reduce.body,
              running(w->g, path, MONOID_SUM, index, seed, true, false));
  else if (scan->reduce.monoid == MONOID_PROD)
    walk_running_product(w, path, scan, seed);
  else
    walk_running_extreme(w, path, scan, seed);
}

// ---- Any of them ----

// A seed may hold the fold itself, so the path gets indices that are not the fold's.
void walk_fold(Walk *w, const Path *path, const Expr *fold, const Expr *seed) {
  if (fold->kind == EXPR_SCAN) {
    walk_scan(w, path, fold, seed);
    return;
  }
  fold = copy_expression(w->g->checker, fold, NULL);
  if (fold->kind == EXPR_SORT)
    walk_sort(w, path, fold, seed);
  else if (fold->reduce.monoid == MONOID_SUM)
    walk_sum(w, path, fold, seed);
  else if (fold->reduce.monoid == MONOID_PROD)
    walk_product(w, path, fold, seed);
  else
    walk_extreme(w, path, fold, seed);
}
