// Paths, and how an expression at the end of one is moved into a statement of its own.
#include "frontend/grad/grad.h"

// ---- Making ----

const Path *path_step(const Grad *g, const Path *path, StepKind kind, const Var *var,
                      const Expr *expr) {
  return arena_copy(g->arena, &(Path){path, kind, var, expr}, 1, sizeof(Path));
}

const Path *path_guard(const Grad *g, const Path *path, const Expr *condition) {
  return condition ? path_step(g, path, STEP_GUARD, NULL, condition) : path;
}

const Path *path_indices(const Grad *g, const Path *path, VarList indices) {
  for (int i = 0; i < indices.count; i++)
    path = path_step(g, path, STEP_INDEX, indices.items[i], NULL);
  return path;
}

const Path *path_of_store(const Grad *g, const Store *store) {
  const Path *path = path_guard(g, path_indices(g, NULL, store->indices), store->condition);
  if (!store->skips_outside) return path;
  return path_guard(g, path, new_inside(g, store->target, store->subscripts));
}

VarList path_index_list(const Grad *g, const Path *path) {
  if (!path) return (VarList){0};
  VarList indices = path_index_list(g, path->outer);
  if (path->kind == STEP_INDEX) LIST_PUSH(g->arena, &indices, path->var);
  return indices;
}

bool path_has(const Path *path, StepKind kind) {
  while (path && path->kind != kind) path = path->outer;
  return path;
}

// ---- Closing ----

// A seed of 0 may mean that the element was never used, and its derivative may then be NaN. Only a
// NaN is replaced, so that a second derivative still sees the product. `&` makes no branch.
static const Expr *without_false_nan(const Grad *g, const Expr *seed, const Expr *value) {
  const Var *var = checker_add_var(g->checker, VAR_LET, (Name){"slope", g->span}, value->type);
  const Expr *slope = new_var(g, var);
  const Expr *is_unused = new_apply(g, OP_EQUAL, seed, new_number(g, seed->type, 0));
  const Expr *is_false = new_apply(g, OP_BIT_AND, is_unused, new_apply(g, OP_IS_NAN, slope, NULL));
  return new_let(g, var, value, new_select(g, is_false, new_number(g, value->type, 0), slope));
}

static const Expr *close_step(const Grad *g, const Path *step, const Expr *value) {
  switch (step->kind) {
  case STEP_INDEX: return new_reduce(g, MONOID_SUM, only_index(g, step->var), value);
  case STEP_LOCAL: return new_let(g, step->var, step->expr, value);
  case STEP_GUARD: return new_select(g, step->expr, value, new_number(g, value->type, 0));
  case STEP_SEED: return without_false_nan(g, step->expr, value);
  }
  return value;
}

const Expr *path_close(const Grad *g, const Path *path, const Path *base, StepSet kinds,
                       const Expr *value) {
  for (; path != base; path = path->outer)
    if (kinds >> path->kind & 1) value = close_step(g, path, value);
  return value;
}

// ---- Storing ----

static VarList indices_used(const Grad *g, const Path *path, const Expr *value, const Var *also) {
  VarList all = path_index_list(g, path), used = {0};
  for (int i = 0; i < all.count; i++)
    if (all.items[i] == also || expr_uses(value, all.items[i]))
      LIST_PUSH(g->arena, &used, all.items[i]);
  return used;
}

// The path without the guards that use other indices than these.
static const Path *path_within(const Grad *g, const Path *path, VarList indices) {
  if (!path) return NULL;
  const Path *outer = path_within(g, path->outer, indices);
  if (path->kind == STEP_GUARD) {
    VarList used = indices_used(g, path, path_close(g, path, NULL, LOCALS, path->expr), NULL);
    for (int i = 0; i < used.count; i++)
      if (!LIST_HAS(&indices, used.items[i])) return outer;
  }
  return path_step(g, outer, path->kind, path->var, path->expr);
}

// The value, apart from the path. A guard that would add a dimension is left out if that is safe.
static const Expr *detached(const Grad *g, const Path *path, const Expr *value, const Var *along) {
  VarList used = indices_used(g, path, path_close(g, path, NULL, LOCALS, value), along);
  const Expr *lean = path_close(g, path_within(g, path, used), NULL, LOCALS | GUARDS, value);
  return cannot_fault(g, lean) ? lean : path_close(g, path, NULL, LOCALS | GUARDS, value);
}

static const Expr *store_over(Grad *g, VarList indices, const char *name, const Expr *value) {
  if (indices.count > MAX_RANK || grad_has_failed(g)) return NULL;
  Array shape = {.rank = indices.count};
  const Expr **subscripts = subscripts_from(g, indices);
  for (int axis = 0; axis < shape.rank; axis++) {
    const Var *index = indices.items[axis];
    if (!index_is_uniform(index)) return NULL;
    shape.dims[axis] = index_extent(g, index);
    subscripts[axis] = new_apply(g, OP_SUB, subscripts[axis], index->start);
  }
  const Array *array = emit_array(g, name, value->type, &shape);
  emit_store(g, (Store){array, subscripts, .indices = indices, .value = value});
  return new_read(g, array, subscripts);
}

const Expr *path_store(Grad *g, const Path *path, const char *name, const Expr *value) {
  value = detached(g, path, value, NULL);
  return store_over(g, indices_used(g, path, value, NULL), name, value);
}

const Expr *path_hold(Grad *g, const Path **path, const char *name, const Expr *value) {
  const Expr *read = path_store(g, *path, text_format(g->arena, "%s_%s", g->target, name), value);
  if (read) return read;
  const Var *var = checker_add_var(g->checker, VAR_LET, (Name){name, g->span}, value->type);
  *path = path_step(g, *path, STEP_LOCAL, var, value);
  return new_var(g, var);
}

const Expr *path_store_scan(Grad *g, const Path *path, const char *name, Monoid monoid,
                            const Var *index, const Expr *body) {
  body = detached(g, path, body, index);
  const Expr *scan = new_expr(
      g, (Expr){EXPR_SCAN, body->type, .reduce = {monoid, only_index(g, index), .body = body}});
  return store_over(g, indices_used(g, path, body, index), name, scan);
}
