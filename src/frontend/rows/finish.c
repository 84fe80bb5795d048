// Finishes a kernel's scans, softmaxes and logsumexps. It runs when the kernel has been checked, as
// it needs every range and the type of every loose float.
//
// Their bodies are evaluated at other points of the row, so each takes in the store's condition
// and the local names that change along it:
//
//   (a = X[i]; cumsum[i](a)) where c[i]   ->   cumsum[i](c[i] ? (a = X[i]; a) : 0) where c[i]
#include "frontend/rows/rows.h"

// ---- What a body uses ----

typedef struct {
  Checker *checker;
  Table vars;
} VarSet;

static VarSet var_set_of(const Rows *rows, const VarList *vars) {
  VarSet set = {rows->checker, {.arena = rows->checker->arena}};
  for (int i = 0; i < vars->count; i++)
    table_put_pointer(&set.vars, vars->items[i], vars->items[i]);
  return set;
}

static const Var *var_used_by(Checker *checker, const Expr *expr) {
  checker_charge(checker, expr->span, 1);
  return expr->kind == EXPR_VAR    ? expr->var
         : expr->kind == EXPR_SCAN ? expr->reduce.indices.items[0]
                                   : NULL;
}

static bool is_in_set(const Expr *expr, void *context) {
  VarSet *set = context;
  return table_get_pointer(&set->vars, var_used_by(set->checker, expr)) ||
         set->checker->is_over_limit;
}

static bool add_to_set(const Expr *expr, void *context) {
  VarSet *set = context;
  const Var *var = var_used_by(set->checker, expr);
  if (var) table_put_pointer(&set->vars, var, var);
  return set->checker->is_over_limit;
}

// The row's indices, and the local names that depend on them.
static VarSet vars_along(const Rows *rows, const Expr *row) {
  VarSet along = var_set_of(rows, &row->reduce.indices);
  for (int i = 0; i < rows->scope.count; i++) {
    Local local = rows->scope.items[i];
    if (local.value && expr_find(local.value, is_in_set, &along))
      table_put_pointer(&along.vars, local.var, local.var);
  }
  return along;
}

// The row's body within the local names that it uses, all under the store's condition. If `along`
// is given, only what changes along the row is taken in. Adds what the result uses to `used`.
static const Expr *whole_body(Rows *rows, const Expr *row, VarSet *along, VarSet *used) {
  const Expr *body = row->reduce.body;
  expr_find(body, add_to_set, used);
  for (int i = rows->scope.count - 1; i >= 0; i--) {
    Local *local = &rows->scope.items[i];
    if (!local->value || !table_get_pointer(&used->vars, local->var) ||
        (along && !table_get_pointer(&along->vars, local->var)))
      continue;
    local->is_taken_in = true;
    expr_find(local->value, add_to_set, used);
    body = make_let(rows, *local, body);
  }
  if (!rows->condition || (along && !expr_find(rows->condition, is_in_set, along))) return body;
  expr_find(rows->condition, add_to_set, used);
  Scalar identity = monoid_identity(row->reduce.monoid, body->type);
  return make_select(
      rows, rows->condition, body,
      make(rows, (Expr){EXPR_CONSTANT, body->type, row->span, .constant = identity}));
}

const Expr *row_body_alone(Rows *rows, const Expr *row, VarList *indices) {
  VarSet used = var_set_of(rows, &row->reduce.indices);
  const Expr *body = whole_body(rows, row, NULL, &used);
  for (int i = 0; i < rows->scope.count; i++) {
    Local local = rows->scope.items[i];
    if (!local.value && table_get_pointer(&used.vars, local.var))
      LIST_PUSH(rows->checker->arena, indices, local.var);
  }
  return body;
}

static const Expr *finish_row(Rows *rows, const Expr *row) {
  if (row->reduce.is_soft && can_store_parts(rows, row)) return soft_in_temporaries(rows, row);
  VarSet along = vars_along(rows, row), used = var_set_of(rows, &(VarList){0});
  Expr whole = *row;
  whole.reduce.body = whole_body(rows, row, &along, &used);
  if (row->reduce.is_soft)
    return copy_expression(rows->checker, soft_in_place(rows, row, whole.reduce.body), NULL);
  return whole.reduce.body == row->reduce.body ? row : copy_expression(rows->checker, &whole, NULL);
}

// ---- Expressions ----

static const Expr *finish(const Expr *expr, void *context);

static const Expr *finish_if_needed(Rows *rows, const Expr *expr) {
  bool was_certain = rows->is_certain;
  rows->is_certain = false;
  expr = finish(expr, rows);
  rows->is_certain = was_certain;
  return expr;
}

static void enter_indices(Rows *rows, const VarList *indices) {
  for (int i = 0; i < indices->count; i++) {
    Var *index = (Var *)indices->items[i]; // The checker made it.
    index->start = finish_if_needed(rows, index->start);
    index->end = finish_if_needed(rows, index->end);
    LIST_PUSH(rows->checker->arena, &rows->scope, (Local){.var = index});
  }
}

static const Expr *finish_let(Rows *rows, const Expr *let) {
  Local local = {let->let.var, .value = finish(let->let.value, rows)};
  LIST_PUSH(rows->checker->arena, &rows->scope, local);
  const Expr *body = finish(let->let.body, rows);
  local = rows->scope.items[--rows->scope.count];
  if (local.value == let->let.value && body == let->let.body) return let;
  VarSet named = var_set_of(rows, &(VarList){&local.var, 1, 0});
  return local.is_taken_in && !expr_find(body, is_in_set, &named) ? body
                                                                  : make_let(rows, local, body);
}

typedef struct {
  Rows *rows;
  int eager; // how many more operands are always evaluated
} Operands;

static const Expr *finish_operand(const Expr *operand, void *context) {
  Operands *operands = context;
  return operands->eager-- > 0 ? finish(operand, operands->rows)
                               : finish_if_needed(operands->rows, operand);
}

static int count_eager_operands(const Expr *expr) {
  if (expr->kind == EXPR_READ) return expr->read.array->rank;
  bool is_lazy = expr->kind == EXPR_APPLY && (expr->apply.op == OP_SELECT ||
                                              expr->apply.op == OP_AND || expr->apply.op == OP_OR);
  return is_lazy ? 1 : MAX_ARITY;
}

bool is_row(const Expr *expr, void *unused) {
  (void)unused;
  return expr->kind == EXPR_SCAN || (expr->kind == EXPR_REDUCE && expr->reduce.is_soft);
}

static const Expr *finish(const Expr *expr, void *context) {
  Rows *rows = context;
  if (rows->checker->is_over_limit) return expr;
  if (expr->kind == EXPR_LET) return finish_let(rows, expr);
  int outside = rows->scope.count;
  if (expr_binds_indices(expr)) enter_indices(rows, &expr->reduce.indices);
  Operands operands = {rows, count_eager_operands(expr)};
  expr = expr_with_operands(rows->checker->arena, expr, finish_operand, &operands);
  rows->scope.count = outside;
  return is_row(expr, NULL) ? finish_row(rows, expr) : expr;
}

// The copy holds the result to the limits on an expression.
static const Expr *finish_whole(Rows *rows, const Expr *expr) {
  const Expr *finished = expr ? finish(expr, rows) : NULL;
  return finished == expr ? expr : copy_expression(rows->checker, finished, NULL);
}

// ---- Statements ----

static void finish_store(Rows *rows, Store *store) {
  for (int i = 0; i < store->indices.count; i++)
    square_triangle(rows, store, (Var *)store->indices.items[i]); // The checker made it.
  enter_indices(rows, &store->indices);
  rows->is_certain = true;
  rows->condition = store->condition = finish_whole(rows, store->condition);
  for (int axis = 0; axis < store->target->rank; axis++)
    store->subscripts[axis] = finish_whole(rows, store->subscripts[axis]);
  rows->is_certain = !store->skips_outside;
  store->value = finish_whole(rows, store->value);
  rows->condition = NULL;
  rows->is_certain = false;
  rows->scope.count = 0;
}

static void finish_block(Rows *rows, StatementList *block) {
  StatementList written = *block;
  *block = (StatementList){0};
  for (int i = 0; i < written.count; i++) {
    Statement *statement = (Statement *)written.items[i]; // The checker made it.
    rows->block = block;
    rows->statement = statement;
    bool is_callees = statement->span.source->callee; // and so finished already
    if (statement->kind == STATEMENT_STORE && !is_callees &&
        statement_find(statement, is_row, NULL))
      finish_store(rows, &statement->store);
    if (statement->kind == STATEMENT_FOR) {
      Var *counter = (Var *)statement->loop.var;
      counter->condition = finish_whole(rows, counter->condition);
      finish_block(rows, &statement->loop.body);
    }
    LIST_PUSH(rows->checker->arena, block, statement);
  }
}

void expand_rows(Checker *checker) {
  if (checker->diagnostics->error_count > checker->earlier_errors) return;
  Rows rows = {checker, .names = array_names(checker)};
  finish_block(&rows, &checker->program->body);
}
