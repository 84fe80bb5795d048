#include "ir/expr.h"

#include "base/integer.h"

// ---- Searching ----

const Expr *expr_without_casts(const Expr *expr) {
  while (expr->kind == EXPR_CAST) expr = expr->cast;
  return expr;
}

bool expr_mark_read(const Expr *expr, void *is_read) {
  if (expr->kind == EXPR_READ) ((bool *)is_read)[expr->read.array->id] = true;
  return false;
}

static const Expr *find_among(const Expr *const *exprs, int count, ExprTest *test, void *context) {
  const Expr *found = NULL;
  for (int i = 0; i < count && !found; i++)
    found = exprs[i] ? expr_find(exprs[i], test, context) : NULL;
  return found;
}

static const Expr *find_in_pair(const Expr *a, const Expr *b, ExprTest *test, void *context) {
  return find_among((const Expr *[]){a, b}, 2, test, context);
}

static const Expr *find_in_ranges(const VarList *indices, ExprTest *test, void *context) {
  const Expr *found = NULL;
  for (int i = 0; i < indices->count && !found; i++)
    found = find_in_pair(indices->items[i]->start, indices->items[i]->end, test, context);
  return found;
}

const Expr *expr_find(const Expr *expr, ExprTest *test, void *context) {
  if (test(expr, context)) return expr;
  const Expr *found = NULL;
  switch (expr->kind) {
  case EXPR_CONSTANT:
  case EXPR_VAR: break;
  case EXPR_READ:
    found = find_among(expr->read.subscripts, expr->read.array->rank, test, context);
    return found ? found : find_among(&expr->read.fallback, 1, test, context);
  case EXPR_APPLY:
    return find_among(expr->apply.operands, op_info(expr->apply.op)->arity, test, context);
  case EXPR_CAST: return expr_find(expr->cast, test, context);
  case EXPR_LET: return find_in_pair(expr->let.value, expr->let.body, test, context);
  case EXPR_SCAN: return expr_find(expr->reduce.body, test, context);
  case EXPR_REDUCE:
  case EXPR_SORT:
    found = find_in_ranges(&expr->reduce.indices, test, context);
    return found ? found : find_in_pair(expr->reduce.body, expr->reduce.rank, test, context);
  }
  return NULL;
}

const Expr *statement_find(const Statement *statement, ExprTest *test, void *context) {
  const Expr *found = NULL;
  switch (statement->kind) {
  case STATEMENT_DECLARE:
    return find_among(statement->declare->dims, statement->declare->rank, test, context);
  case STATEMENT_STORE: {
    const Store *store = &statement->store;
    found = find_in_ranges(&store->indices, test, context);
    if (!found) found = find_among(&store->condition, 1, test, context);
    if (!found) found = find_among(store->subscripts, store->target->rank, test, context);
    return found ? found : expr_find(store->value, test, context);
  }
  case STATEMENT_FOR: {
    const Var *var = statement->loop.var;
    found = find_among((const Expr *[]){var->start, var->end, var->condition}, 3, test, context);
    for (int i = 0; i < statement->loop.body.count && !found; i++)
      found = statement_find(statement->loop.body.items[i], test, context);
  }
  }
  return found;
}

static bool is_var(const Expr *expr, void *var) {
  if (expr->kind == EXPR_SCAN) return expr->reduce.indices.items[0] == var;
  return expr->kind == EXPR_VAR && expr->var == var;
}

bool expr_uses(const Expr *expr, const Var *var) { return expr_find(expr, is_var, (void *)var); }

bool expr_needs_device(const Expr *expr) {
  return expr_applies(expr, OP_BITCAST) && type_bytes(expr->type) < 4;
}

// ---- Rebuilding ----

// Returns whether any changed. Some may be null.
static bool change_each(const Expr **operands, int count, ExprChange *change, void *context) {
  bool has_changed = false;
  for (int i = 0; i < count; i++) {
    const Expr *old = operands[i];
    if (old) operands[i] = change(old, context);
    has_changed |= operands[i] != old;
  }
  return has_changed;
}

const Expr *expr_with_operands(Arena *arena, const Expr *expr, ExprChange *change, void *context) {
  Expr copy = *expr;
  bool has_changed = false;
  switch (expr->kind) {
  case EXPR_CONSTANT:
  case EXPR_VAR: break;
  case EXPR_READ: {
    int rank = expr->read.array->rank;
    copy.read.subscripts = (const Expr **)arena_copy(arena, (const void *)expr->read.subscripts,
                                                     (size_t)rank, sizeof(Expr *));
    has_changed = change_each(copy.read.subscripts, rank, change, context);
    has_changed |= change_each(&copy.read.fallback, 1, change, context);
    break;
  }
  case EXPR_APPLY:
    has_changed = change_each(copy.apply.operands, op_info(expr->apply.op)->arity, change, context);
    break;
  case EXPR_CAST: has_changed = change_each(&copy.cast, 1, change, context); break;
  case EXPR_LET:
    has_changed = change_each(&copy.let.value, 1, change, context);
    has_changed |= change_each(&copy.let.body, 1, change, context);
    copy.let.written = NULL;
    break;
  case EXPR_REDUCE:
  case EXPR_SCAN:
  case EXPR_SORT:
    has_changed = change_each(&copy.reduce.body, 1, change, context);
    has_changed |= change_each(&copy.reduce.rank, 1, change, context);
    break;
  }
  return has_changed ? arena_copy(arena, &copy, 1, sizeof copy) : expr;
}

// ---- Linearity ----

enum { CONSTANT, LINEAR, NONLINEAR };

// The variable in question, and within it the local names, each with its degree.
typedef struct Degrees Degrees;
struct Degrees {
  const Degrees *outer;
  const Var *var;
  int degree;
};

static int degree_of(const Expr *expr, const Degrees *degrees);

static int degree_of_var(const Var *var, const Degrees *degrees) {
  for (; degrees; degrees = degrees->outer)
    if (degrees->var == var) return degrees->degree;
  return CONSTANT;
}

static bool varies(const Expr *expr, void *degrees) {
  return expr->kind == EXPR_VAR && degree_of_var(expr->var, degrees) != CONSTANT;
}

static int degree_of_operation(const Expr *expr, const Degrees *degrees) {
  Op op = expr->apply.op;
  int operands[MAX_ARITY] = {0}, highest = CONSTANT;
  for (int i = 0; i < op_info(op)->arity; i++) {
    operands[i] = degree_of(expr->apply.operands[i], degrees);
    if (operands[i] > highest) highest = operands[i];
  }
  if (op == OP_ADD || op == OP_SUB || op == OP_NEGATE) return highest;
  if (op == OP_MUL) return (int)int_min(operands[0] + operands[1], NONLINEAR);
  if (op == OP_SHIFT_LEFT && operands[1] == CONSTANT) return operands[0];
  return highest == CONSTANT ? CONSTANT : NONLINEAR;
}

static int degree_of(const Expr *expr, const Degrees *degrees) {
  if (expr->kind == EXPR_VAR) return degree_of_var(expr->var, degrees);
  if (expr->kind == EXPR_APPLY) return degree_of_operation(expr, degrees);
  if (expr->kind == EXPR_LET)
    return degree_of(expr->let.body,
                     &(Degrees){degrees, expr->let.var, degree_of(expr->let.value, degrees)});
  if (expr->kind == EXPR_CAST && expr->type == expr->cast->type)
    return degree_of(expr->cast, degrees);
  return expr_find(expr, varies, (void *)degrees) ? NONLINEAR : CONSTANT;
}

bool expr_is_linear(const Expr *expr, const Var *var) {
  return degree_of(expr, &(Degrees){NULL, var, LINEAR}) != NONLINEAR;
}
