// Copies of checked expressions. A variable is bound in one place, so a copy binds its own.
#include "frontend/checker.h"
#include "ir/expr.h"

typedef struct {
  Checker *checker;
  Table *renamed;
  VarList reduced; // the indices of the reductions so far
  int size, depth;
  const Var *replaced; // or null
  const Expr *value;
} Copier;

static const Expr *copy(const Expr *expr, void *context);

static const Var *renamed_var(const Copier *copier, const Var *var) {
  const Var *renamed = table_get_pointer(copier->renamed, var);
  return renamed ? renamed : var;
}

static const Var *bind_anew(Copier *copier, const Var *var) {
  Var *own = checker_add_var(copier->checker, var->kind, (Name){var->name, var->span}, var->type);
  own->counts_segments = var->counts_segments;
  if (var->start) {
    own->start = copy(var->start, copier);
    own->end = copy(var->end, copier);
  }
  table_put_pointer(copier->renamed, var, own);
  if (var->condition) own->condition = copy(var->condition, copier);
  return own;
}

static const Expr *kept(const Copier *copier, Expr expr) {
  return arena_copy(copier->checker->arena, &expr, 1, sizeof expr);
}

static const Expr *copy_let(Copier *copier, Expr let) {
  const Var *old = let.let.var, *outside = renamed_var(copier, old);
  let.let.value = copy(let.let.value, copier);
  let.let.var = bind_anew(copier, old);
  let.let.body = copy(let.let.body, copier);
  let.let.written = NULL;
  table_put_pointer(copier->renamed, old, outside);
  return kept(copier, let);
}

static const Expr *copy_reduction(Copier *copier, Expr reduction) {
  Arena *arena = copier->checker->arena;
  VarList old = reduction.reduce.indices, outside = {0};
  reduction.reduce.indices = (VarList){0};
  for (int i = 0; i < old.count; i++) {
    LIST_PUSH(arena, &outside, renamed_var(copier, old.items[i]));
    const Var *own = bind_anew(copier, old.items[i]);
    LIST_PUSH(arena, &reduction.reduce.indices, own);
    LIST_PUSH(arena, &copier->reduced, own);
  }
  reduction.reduce.body = copy(reduction.reduce.body, copier);
  for (int i = 0; i < old.count; i++)
    table_put_pointer(copier->renamed, old.items[i], outside.items[i]);
  if (reduction.reduce.rank) reduction.reduce.rank = copy(reduction.reduce.rank, copier);
  return kept(copier, reduction);
}

// A scan runs along a free index. Along a reduction's, it is a reduction over a prefix.
static const Expr *copy_scan(Copier *copier, Expr scan) {
  const Var *along = renamed_var(copier, scan.reduce.indices.items[0]);
  if (!LIST_HAS(&copier->reduced, along)) {
    scan.reduce.indices = (VarList){0};
    LIST_PUSH(copier->checker->arena, &scan.reduce.indices, along);
    scan.reduce.body = copy(scan.reduce.body, copier);
    return kept(copier, scan);
  }
  scan.kind = EXPR_REDUCE;
  const Expr *prefix = copy_reduction(copier, scan);
  const Expr *here = kept(copier, (Expr){EXPR_VAR, TYPE_I64, scan.span, .var = along});
  const Expr *one =
      kept(copier, (Expr){EXPR_CONSTANT, TYPE_I64, scan.span, .constant = {TYPE_I64, .i = 1}});
  ((Var *)prefix->reduce.indices.items[0])->end =
      kept(copier, (Expr){EXPR_APPLY, TYPE_I64, scan.span, .apply = {OP_ADD, {here, one}}});
  return prefix;
}

static const Array *renamed_array(const Copier *copier, const Array *array) {
  const Array *renamed = table_get_pointer(copier->renamed, array);
  return renamed ? renamed : array;
}

static const Expr *converted(const Copier *copier, const Expr *value, Type type) {
  if (value->type == type) return value;
  if (value->kind == EXPR_CAST && value->cast->type == type) return value->cast;
  return kept(copier, (Expr){EXPR_CAST, type, value->span, .cast = value});
}

static const Expr *copy_read(Copier *copier, const Expr *expr) {
  Expr read = *expr_with_operands(copier->checker->arena, expr, copy, copier);
  read.read.array = renamed_array(copier, read.read.array);
  if (!read.read.fallback) read.type = read.read.array->type;
  return converted(copier, kept(copier, read), expr->type);
}

static const Expr *copy_by_kind(Copier *copier, const Expr *expr) {
  switch (expr->kind) {
  case EXPR_VAR:
    if (renamed_var(copier, expr->var) == copier->replaced) return copier->value;
    return kept(copier,
                (Expr){EXPR_VAR, expr->type, expr->span, .var = renamed_var(copier, expr->var)});
  case EXPR_LET: return copy_let(copier, *expr);
  case EXPR_SORT:
  case EXPR_REDUCE: return copy_reduction(copier, *expr);
  case EXPR_SCAN: return copy_scan(copier, *expr);
  case EXPR_READ: return copy_read(copier, expr);
  case EXPR_CONSTANT:
  case EXPR_APPLY:
  case EXPR_CAST: break;
  }
  return expr_with_operands(copier->checker->arena, expr, copy, copier);
}

static const Expr *copy(const Expr *expr, void *context) {
  Copier *copier = context;
  checker_charge(copier->checker, expr->span, 1);
  if (!require_within_limits(copier->checker, expr->span, ++copier->size, copier->depth))
    return expr;
  copier->depth++;
  expr = copy_by_kind(copier, expr);
  copier->depth--;
  return expr;
}

// ---- The entrances ----

static Copier copier_for(Checker *checker, Replacements replacements, Table *none) {
  *none = (Table){.arena = checker->arena};
  return (Copier){checker, replacements.renamed ? replacements.renamed : none,
                  .replaced = replacements.var, .value = replacements.value};
}

const Expr *copy_replacing(Checker *checker, const Expr *expr, Replacements replacements) {
  Copier copier = copier_for(checker, replacements, &(Table){0});
  return copy(expr, &copier);
}

const Expr *copy_expression(Checker *checker, const Expr *expr, Table *renamed) {
  return copy_replacing(checker, expr, (Replacements){.renamed = renamed});
}

const Var *copy_binder(Checker *checker, const Var *var, Replacements replacements) {
  Copier copier = copier_for(checker, replacements, &(Table){0});
  return bind_anew(&copier, var);
}

const Var *copy_var(Checker *checker, const Var *var, Table *renamed) {
  return copy_binder(checker, var, (Replacements){.renamed = renamed});
}

const Expr *copy_as_prefix(Checker *checker, const Expr *scan) {
  Copier copier = copier_for(checker, (Replacements){0}, &(Table){0});
  LIST_PUSH(checker->arena, &copier.reduced, scan->reduce.indices.items[0]);
  return copy(scan, &copier);
}

Store copy_store(Checker *checker, const Store *store, Replacements replacements) {
  Copier copier = copier_for(checker, replacements, &(Table){0});
  Store own = *store;
  own.target = renamed_array(&copier, store->target);
  own.indices = (VarList){0};
  for (int i = 0; i < store->indices.count; i++)
    LIST_PUSH(checker->arena, &own.indices, bind_anew(&copier, store->indices.items[i]));
  own.subscripts = NEW_ARRAY(checker->arena, const Expr *, own.target->rank);
  for (int axis = 0; axis < own.target->rank; axis++)
    own.subscripts[axis] = copy(store->subscripts[axis], &copier);
  if (store->condition) own.condition = copy(store->condition, &copier);
  own.value = copy(store->value, &copier);
  if (own.target->type != store->target->type)
    own.value = converted(&copier, own.value, own.target->type);
  return own;
}
