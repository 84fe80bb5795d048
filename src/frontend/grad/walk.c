// Carries a seed from the root of an expression down to its reads. A side that is not taken is
// skipped by a guard, and never multiplied by 0, so its NaN does not spread.
#include "frontend/grad/grad.h"

// Reads of one element along one path are one contribution, as in `X[i] * X[i]`.
static void contribute(Walk *w, const Path *path, const Expr *source, const Expr *seed) {
  enum { RECENT = 32 };
  for (int i = w->found.count - 1; i >= 0 && i >= w->found.count - RECENT; i--) {
    Contribution *earlier = &w->found.items[i];
    if (earlier->path != path || !exprs_match(earlier->source, source)) continue;
    earlier->value = new_apply(w->g, OP_ADD, earlier->value, seed);
    return;
  }
  LIST_PUSH(w->g->arena, &w->found, (Contribution){source, path, seed});
}

static void walk_read(Walk *w, const Path *path, const Expr *read, const Expr *seed) {
  Grad *g = w->g;
  const Array *array = read->read.array;
  if (is_varied(g, new_read(g, array, read->read.subscripts)))
    contribute(w, path, read, new_cast(g, seed, type_widened(array->type)));
  if (!read->read.fallback || array->rank == 0) return;
  const Expr *inside = new_inside(g, array, read->read.subscripts);
  walk_expr(w, path_guard(g, path, new_apply(g, OP_NOT, inside, NULL)), read->read.fallback, seed);
}

static void walk_operation(Walk *w, const Path *path, const Expr *operation, const Expr *seed) {
  const Expr *result = operation == w->root && w->result ? w->result : operation;
  for (int i = 0; i < op_info(operation->apply.op)->arity; i++) {
    if (!is_varied(w->g, operation->apply.operands[i])) continue;
    Partial partial = rule_apply(w->g, operation, i, result, seed);
    if (partial.seed)
      walk_expr(w, path_guard(w->g, path, partial.guard), operation->apply.operands[i],
                partial.seed);
  }
}

static void walk_cast(Walk *w, const Path *path, const Expr *cast, const Expr *seed) {
  bool was_rounded = w->is_rounded;
  w->is_rounded |= cast->type == TYPE_BF16;
  walk_expr(w, path, cast->cast, seed);
  w->is_rounded = was_rounded;
}

// ---- Local names ----

static bool is_within(const Path *path, const Path *step) {
  while (path && path != step) path = path->outer;
  return path == step;
}

// The innermost step that both paths have.
static const Path *shared_path(const Path *path, const Path *other) {
  while (!is_within(other, path)) path = path->outer;
  return path;
}

static bool is_guarded_below(const Path *path, const Path *base) {
  while (path != base && path->kind != STEP_GUARD) path = path->outer;
  return path != base;
}

// Takes the contributions to a local name, from `first` on, and returns their sum as seen from
// `path`. It is null if there are none. `may_be_unused` says that each lies under a guard.
static const Expr *take_seed(Walk *w, int first, const Path *path, const Var *var,
                             bool *may_be_unused) {
  ExprList terms = {0};
  int kept = first;
  *may_be_unused = true;
  for (int i = first; i < w->found.count; i++) {
    Contribution use = w->found.items[i];
    if (use.source->kind != EXPR_VAR || use.source->var != var) {
      w->found.items[kept++] = use;
      continue;
    }
    const Path *base = shared_path(use.path, path);
    *may_be_unused &= is_guarded_below(use.path, base) || use.path->kind == STEP_SEED;
    LIST_PUSH(w->g->arena, &terms, path_close(w->g, use.path, base, EVERY_STEP, use.value));
  }
  w->found.count = kept;
  return new_total(w->g, terms.items, terms.count);
}

// Gives a local name's seed a name too, and returns the path that has it.
static const Path *walk_local(Walk *w, int first, const Path *path, const Path *local) {
  Grad *g = w->g;
  bool may_be_unused = false;
  const Expr *total = take_seed(w, first, path, local->var, &may_be_unused);
  if (!total) return path;
  Name name = {text_format(g->arena, "d%s", local->var->name), g->span};
  const Var *var = checker_add_var(g->checker, VAR_LET, name, total->type);
  path = path_step(g, path, STEP_LOCAL, var, copy_expression(g->checker, total, NULL));
  const Expr *seed = new_var(g, var);
  bool is_tested = may_be_unused && is_nonlinear(g, local->expr);
  walk_expr(w, is_tested ? path_step(g, path, STEP_SEED, NULL, seed) : path, local->expr, seed);
  return path;
}

// The names of `(a = ...; b = ...; body)` are reversed together, so that each seed is spelt once.
// Arithmetic on indices goes where it is used, so that subscripts show what they are.
static void walk_let(Walk *w, const Path *outside, const Expr *expr, const Expr *seed) {
  Grad *g = w->g;
  const Path *path = outside;
  while (expr->kind == EXPR_LET && !grad_has_failed(g)) {
    const Var *var = expr->let.var;
    const Expr *value = expr->let.value;
    expr = expr->let.body;
    cell_of(g, var)->is_varied = is_varied(g, value);
    if (var->type == TYPE_I64 && is_short(value) && is_index_expr(value))
      expr = new_replaced(g, expr, var, value);
    else
      path = path_step(g, path, STEP_LOCAL, var, value);
  }
  int first = w->found.count;
  walk_expr(w, path, expr, seed);
  for (const Path *local = path; local != outside; local = local->outer)
    path = walk_local(w, first, path, local);
}

// ---- Any expression ----

void walk_expr(Walk *w, const Path *path, const Expr *expr, const Expr *seed) {
  if (grad_has_failed(w->g) || !is_varied(w->g, expr)) return;
  seed = new_cast(w->g, seed, type_widened(expr->type));
  switch (expr->kind) {
  case EXPR_CONSTANT: break;
  case EXPR_VAR: contribute(w, path, expr, seed); break;
  case EXPR_READ: walk_read(w, path, expr, seed); break;
  case EXPR_APPLY: walk_operation(w, path, expr, seed); break;
  case EXPR_CAST: walk_cast(w, path, expr, seed); break;
  case EXPR_LET: walk_let(w, path, expr, seed); break;
  case EXPR_REDUCE:
  case EXPR_SCAN:
  case EXPR_SORT: walk_fold(w, path, expr, seed); break;
  }
}

// A product within a sum does not count, so that it stays a contraction.
static bool has_curve(Grad *g, const Expr *expr, bool is_summed) {
  if (!is_varied(g, expr)) return false;
  if (expr->kind == EXPR_CAST) return has_curve(g, expr->cast, is_summed);
  if (expr->kind == EXPR_REDUCE || expr->kind == EXPR_SCAN || expr->kind == EXPR_SORT)
    return expr->reduce.monoid == MONOID_PROD || has_curve(g, expr->reduce.body, true);
  if (expr->kind != EXPR_APPLY) return expr->kind == EXPR_LET;
  Op op = expr->apply.op;
  const Expr *const *operands = expr->apply.operands;
  bool is_straight =
      op == OP_ADD || op == OP_SUB || op == OP_NEGATE || op == OP_SELECT || op == OP_MAX ||
      op == OP_MIN || (op == OP_DIV && is_size_expr(operands[1])) ||
      (op == OP_MUL && (is_summed || is_index_expr(operands[0]) || is_index_expr(operands[1])));
  for (int i = 0; is_straight && i < op_info(op)->arity; i++)
    is_straight = !has_curve(g, operands[i], is_summed);
  return !is_straight;
}

bool is_nonlinear(Grad *g, const Expr *expr) { return has_curve(g, expr, false); }
