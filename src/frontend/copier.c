#include "frontend/copier.h"

Typed finish_read(Checker *checker, Expr *read, const Typed *parts, bool has_fallback) {
  int rank = read->read.array->rank;
  read->read.subscripts = typed_exprs(checker, parts, rank);
  read->read.fallback = parts[rank].expr;
  if (!has_fallback) read->type = read->read.array->type;
  return typed_make(checker, read, parts, rank + has_fallback);
}

static Typed copy_read(Copier *copier, Expr *read) {
  Checker *checker = copier->checker;
  Typed *parts = NEW_ARRAY(checker->arena, Typed, read->read.array->rank + 1);
  for (int axis = 0; axis < read->read.array->rank; axis++)
    parts[axis] = copier_copy(copier, read->read.subscripts[axis]);
  parts = copier->rules->locate(copier, read, parts);
  if (read->read.fallback) parts[read->read.array->rank] = copier_copy(copier, read->read.fallback);
  Type type = read->type;
  return typed_cast(checker, finish_read(checker, read, parts, read->read.fallback), type);
}

static Typed copy_operation(Copier *copier, Expr *expr) {
  int arity = op_info(expr->apply.op)->arity;
  Typed operands[MAX_ARITY] = {0};
  for (int i = 0; i < arity; i++) {
    operands[i] = copier_copy(copier, expr->apply.operands[i]);
    expr->apply.operands[i] = operands[i].expr;
  }
  if (arity != 2 || expr->type != TYPE_I64 || !copier->rules->fold_integers)
    return typed_make(copier->checker, expr, operands, arity);
  return copier->rules->fold_integers(copier->checker, expr->span, expr->apply.op, operands[0],
                                      operands[1]);
}

static Typed copy_cast(Copier *copier, Expr *expr) {
  Typed operand = copier_copy(copier, expr->cast);
  expr->cast = operand.expr;
  return typed_is_constant(operand) ? typed_cast(copier->checker, operand, expr->type)
                                    : typed_make(copier->checker, expr, &operand, 1);
}

static Typed copy_let(Copier *copier, Expr *let) {
  const Var *old = let->let.var;
  const void *outside = table_get_pointer(copier->meanings, old);
  Typed parts[] = {copier_copy(copier, let->let.value), {0}};
  let->let.var = copier->rules->bind(copier, old, (Typed[2]){0});
  parts[1] = copier_copy(copier, let->let.body);
  table_put_pointer(copier->meanings, old, outside);
  let->let.value = parts[0].expr;
  let->let.body = parts[1].expr;
  let->let.written = NULL;
  return typed_make(copier->checker, let, parts, 2);
}

static Typed copy_reduction(Copier *copier, Expr *expr) {
  Checker *checker = copier->checker;
  const CopyRules *rules = copier->rules;
  VarList old = expr->reduce.indices;
  int index_count = checker->index_count;
  const void **outside = NEW_ARRAY(checker->arena, const void *, old.count);
  Typed *parts = NEW_ARRAY(checker->arena, Typed, 2 * old.count + 2), *next = parts;
  expr->reduce.indices = (VarList){0};
  for (int i = 0; i < old.count; i++, next += 2) {
    outside[i] = table_get_pointer(copier->meanings, old.items[i]);
    const Var *index = rules->bind(copier, old.items[i], next);
    bool is_only = i == old.count - 1 && expr->reduce.indices.count == 0;
    if (!is_only && rules->drops_index && rules->drops_index(copier, old.items[i], next)) continue;
    LIST_PUSH(checker->arena, &expr->reduce.indices, index);
    LIST_PUSH(checker->arena, &copier->reduced, index);
  }
  *next = copier_copy(copier, expr->reduce.body);
  expr->reduce.body = next++->expr;
  for (int i = 0; i < old.count; i++) table_put_pointer(copier->meanings, old.items[i], outside[i]);
  checker->index_count = index_count;
  if (expr->kind == EXPR_SORT) {
    *next = copier_copy(copier, expr->reduce.rank);
    expr->reduce.rank = next++->expr;
  }
  return typed_make(checker, expr, parts, (int)(next - parts));
}

// A scan runs along a free index. Along a reduction's, it is a reduction over a prefix.
static Typed copy_scan(Copier *copier, Expr *scan) {
  Checker *checker = copier->checker;
  const Var *index = scan->reduce.indices.items[0];
  Typed here = copier->rules->use(copier, index, scan->span);
  if (typed_is_valid(here) && here.expr->kind == EXPR_VAR) index = here.expr->var;
  if (LIST_HAS(&copier->reduced, index)) {
    scan->kind = EXPR_REDUCE;
    Typed prefix = copy_reduction(copier, scan);
    Typed end =
        typed_apply_two(checker, scan->span, OP_ADD, here, typed_int(checker, scan->span, 1));
    for (int i = 0; i < scan->reduce.indices.count; i++)
      ((Var *)scan->reduce.indices.items[i])->end = end.expr; // It was just made.
    return typed_is_valid(end) ? prefix : end;
  }
  Typed body = copier_copy(copier, scan->reduce.body);
  scan->reduce.indices = (VarList){0};
  LIST_PUSH(checker->arena, &scan->reduce.indices, index);
  scan->reduce.body = body.expr;
  return typed_make(checker, scan, &body, 1);
}

static Typed copy_by_kind(Copier *copier, Expr *expr) {
  switch (expr->kind) {
  case EXPR_CONSTANT: break;
  case EXPR_VAR: return copier->rules->use(copier, expr->var, expr->span);
  case EXPR_READ: return copy_read(copier, expr);
  case EXPR_APPLY: return copy_operation(copier, expr);
  case EXPR_CAST: return copy_cast(copier, expr);
  case EXPR_LET: return copy_let(copier, expr);
  case EXPR_SORT:
  case EXPR_REDUCE: return copy_reduction(copier, expr);
  case EXPR_SCAN: return copy_scan(copier, expr);
  }
  return typed_constant(copier->checker, expr->span, expr->constant);
}

Typed copier_copy(Copier *copier, const Expr *expr) {
  Checker *checker = copier->checker;
  checker_charge(checker, copier->blamed.source ? copier->blamed : expr->span, 1);
  if (checker->is_over_limit ||
      !require_within_limits(checker, expr->span, ++copier->size, copier->depth))
    return (Typed){0};
  Expr *moved = arena_copy(checker->arena, expr, 1, sizeof *expr);
  moved->span = copier->rules->place(copier, expr->span);
  copier->depth++;
  Typed copy = copy_by_kind(copier, moved);
  copier->depth--;
  return copy;
}
