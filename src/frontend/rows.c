// Finishes the forms that look along a whole row of points: scans, softmax and logsumexp. It runs
// when a kernel has been checked, as it needs every range and the type of every loose float.
//
// Their bodies are evaluated at other points of the row, so each takes in the store's condition
// and the local names that change along it. A softmax then becomes what one would write by hand:
//
//                                     P_scores[i, j] = e
//                                     P_top[i]       = max[j](P_scores[i, j])
//   P[i, j] = softmax[j](e)    ->     P_exp[i, j]    = exp(P_scores[i, j] - P_top[i])
//                                     P_total[i]     = sum[j](P_exp[i, j])
//                                     P[i, j]        = P_exp[i, j] / P_total[i]
//
// Under a `?:`, or where the ranges are no box from 0, the same parts stay within the expression.
#include "frontend/checker.h"
#include "ir/expr.h"

// A variable in scope.
typedef struct {
  const Var *var;
  const Expr *value; // of a local name; null for an index
  bool is_taken_in;  // by a row, which may have been its only use
} Local;

typedef struct {
  Checker *checker;
  Table names; // of the kernel's arrays
  StatementList *block;
  const Statement *statement;
  const Expr *condition; // the store's, once that is finished itself
  LIST(Local) scope;     // outermost first
  bool is_certain;       // every point of the statement evaluates this, so it may be stored first
} Rows;

// ---- Making expressions ----

static const Expr *make(const Rows *rows, Expr expr) {
  return arena_copy(rows->checker->arena, &expr, 1, sizeof expr);
}

static const Expr *make_var(const Rows *rows, const Var *var) {
  return make(rows, (Expr){EXPR_VAR, var->type, var->span, .var = var});
}

// `y` is null for one operand.
static const Expr *make_apply(const Rows *rows, Op op, const Expr *x, const Expr *y) {
  return make(rows,
              (Expr){EXPR_APPLY, op_result_type(op, x->type), x->span, .apply = {op, {x, y}}});
}

static const Expr *make_select(const Rows *rows, const Expr *test, const Expr *yes,
                               const Expr *no) {
  return make(rows,
              (Expr){EXPR_APPLY, yes->type, yes->span, .apply = {OP_SELECT, {test, yes, no}}});
}

static const Expr *make_let(const Rows *rows, Local local, const Expr *body) {
  return make(rows,
              (Expr){EXPR_LET, body->type, body->span, .let = {local.var, local.value, body}});
}

// It binds the row's own indices again, until it is copied.
static const Expr *make_reduction(const Rows *rows, const Expr *row, Monoid monoid,
                                  const Expr *body) {
  return make(rows, (Expr){EXPR_REDUCE, body->type, row->span,
                           .reduce = {monoid, row->reduce.indices, body}});
}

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

// The row's body under the store's condition, within the local names that it uses. If `along` is
// given, only what changes along the row is taken in. Adds what the result uses to `used`.
static const Expr *whole_body(Rows *rows, const Expr *row, VarSet *along, VarSet *used) {
  const Expr *body = row->reduce.body;
  if (rows->condition && (!along || expr_find(rows->condition, is_in_set, along))) {
    Scalar identity = monoid_identity(row->reduce.monoid, body->type);
    body =
        make_select(rows, rows->condition, body,
                    make(rows, (Expr){EXPR_CONSTANT, body->type, row->span, .constant = identity}));
  }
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
  return body;
}

// ---- Temporaries ----

static bool varies_in_store(const Expr *expr, void *unused) {
  (void)unused;
  return expr->kind == EXPR_READ || expr_needs_device(expr) ||
         (expr->kind == EXPR_VAR && (expr->var->kind == VAR_INDEX || expr->var->kind == VAR_LET)) ||
         expr_binds_indices(expr);
}

static bool is_size(const Expr *expr) { return !expr_find(expr, varies_in_store, NULL); }

static bool starts_at_zero(const Var *index) {
  return index->start->kind == EXPR_CONSTANT && index->start->constant.i == 0;
}

static bool can_be_dimension(const Var *index) {
  return starts_at_zero(index) && is_size(index->end);
}

static bool can_store_parts(const Rows *rows, const Expr *row) {
  int count = row->reduce.indices.count;
  for (int i = 0; i < count; i++)
    if (!can_be_dimension(row->reduce.indices.items[i])) return false;
  for (int i = 0; i < rows->scope.count; i++) {
    Local local = rows->scope.items[i];
    if (!local.value && !can_be_dimension(local.var)) return false;
    count += !local.value;
  }
  return rows->is_certain && count <= MAX_RANK;
}

static Array *declare_part(Rows *rows, const char *part, const VarList *indices,
                           const Expr *value) {
  Checker *checker = rows->checker;
  const char *target = rows->statement->store.target->name;
  const char *name = text_format(checker->arena, "%s_%s", target, part);
  for (int number = 2; table_get_name(&rows->names, name); number++) {
    checker_charge(checker, value->span, 1);
    name = text_format(checker->arena, "%s_%s%d", target, part, number);
  }
  Array *array = NEW(checker->arena, Array);
  *array = (Array){ARRAY_TEMPORARY,
                   checker->program->arrays.count,
                   name,
                   value->type,
                   value->span,
                   indices->count,
                   .is_implicit = true};
  for (int axis = 0; axis < indices->count; axis++) array->dims[axis] = indices->items[axis]->end;
  table_put_name(&rows->names, name, array);
  LIST_PUSH(checker->arena, &checker->program->arrays, array);
  add_statement(checker, rows->block, STATEMENT_DECLARE, rows->statement->span)->declare = array;
  return array;
}

static const Expr **subscripts_of(const Rows *rows, const VarList *indices) {
  const Expr **subscripts = NEW_ARRAY(rows->checker->arena, const Expr *, indices->count);
  for (int i = 0; i < indices->count; i++) subscripts[i] = make_var(rows, indices->items[i]);
  return subscripts;
}

// Stores the value to a new temporary, ahead of the statement, and returns its read.
static const Expr *store_part(Rows *rows, const char *part, const VarList *indices,
                              const Expr *value) {
  Checker *checker = rows->checker;
  Store store = {declare_part(rows, part, indices, value), .ordinal = 1};
  Table renamed = {.arena = checker->arena};
  for (int i = 0; i < indices->count; i++)
    LIST_PUSH(checker->arena, &store.indices, copy_var(checker, indices->items[i], &renamed));
  store.subscripts = subscripts_of(rows, &store.indices);
  store.value = copy_expression(checker, value, &renamed);
  add_statement(checker, rows->block, STATEMENT_STORE, rows->statement->span)->store = store;
  return make(rows, (Expr){EXPR_READ, value->type, value->span,
                           .read = {store.target, subscripts_of(rows, indices)}});
}

// ---- Softmax and logsumexp ----

// A row's total is NaN where its top is infinite, and the top is then the answer.
static const Expr *soft_result(const Rows *rows, const Expr *row, const Expr *top,
                               const Expr *weight, const Expr *total) {
  if (row->kind == EXPR_SCAN) return make_apply(rows, OP_DIV, weight, total);
  return make_select(rows, make_apply(rows, OP_IS_NAN, total, NULL), top,
                     make_apply(rows, OP_ADD, top, make_apply(rows, OP_LOG, total, NULL)));
}

static const Expr *weight_of(const Rows *rows, const Expr *score, const Expr *top) {
  return make_apply(rows, OP_EXP, make_apply(rows, OP_SUB, score, top), NULL);
}

static bool is_reduction(const Expr *expr, void *unused) {
  (void)unused;
  return expr_binds_indices(expr) || expr->kind == EXPR_SCAN;
}

// A logsumexp may run over far more points than memory holds, so cheap scores are computed twice.
static const Expr *soft_in_temporaries(Rows *rows, const Expr *row) {
  Arena *arena = rows->checker->arena;
  const VarList *own = &row->reduce.indices;
  bool is_softmax = row->kind == EXPR_SCAN;
  VarSet used = var_set_of(rows, own);
  const Expr *score = whole_body(rows, row, NULL, &used);
  VarList all = {0}, outer = {0};
  for (int i = 0; i < rows->scope.count; i++) {
    Local local = rows->scope.items[i];
    if (local.value || !table_get_pointer(&used.vars, local.var)) continue;
    LIST_PUSH(arena, &all, local.var);
    if (!LIST_HAS(own, local.var)) LIST_PUSH(arena, &outer, local.var);
  }
  for (int i = 0; !is_softmax && i < own->count; i++) LIST_PUSH(arena, &all, own->items[i]);
  if (is_softmax || expr_find(score, is_reduction, NULL))
    score = store_part(rows, "scores", &all, score);
  const Expr *top = store_part(rows, "top", &outer, make_reduction(rows, row, MONOID_MAX, score));
  const Expr *weight = weight_of(rows, score, top);
  if (is_softmax) weight = store_part(rows, "exp", &all, weight);
  const Expr *total =
      store_part(rows, "total", &outer, make_reduction(rows, row, MONOID_SUM, weight));
  return soft_result(rows, row, top, weight, total);
}

static Local name_part(const Rows *rows, const char *part, const Expr *value) {
  return (Local){checker_add_var(rows->checker, VAR_LET, (Name){part, value->span}, value->type),
                 .value = value};
}

static const Expr *soft_in_place(Rows *rows, const Expr *row, const Expr *score) {
  Local top = name_part(rows, "top", make_reduction(rows, row, MONOID_MAX, score));
  const Expr *weight = weight_of(rows, score, make_var(rows, top.var));
  Local total = name_part(rows, "total", make_reduction(rows, row, MONOID_SUM, weight));
  const Expr *result =
      soft_result(rows, row, make_var(rows, top.var), weight, make_var(rows, total.var));
  return make_let(rows, top, make_let(rows, total, result));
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

static const Expr *finish(const Expr *expr, void *rows);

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

static bool is_row(const Expr *expr, void *unused) {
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

// ---- Triangles ----

// The greatest value of `i + 1`, `i + 1 + S - L` or the like, as a size; or null.
static const Expr *greatest_end(const Rows *rows, const Expr *end) {
  if (end->kind == EXPR_VAR && end->var->kind == VAR_INDEX && can_be_dimension(end->var))
    return make_apply(rows, OP_SUB, end->var->end, typed_int(rows->checker, end->span, 1).expr);
  Op op = end->kind == EXPR_APPLY ? end->apply.op : OP_SELECT;
  if (op != OP_ADD && op != OP_SUB && op != OP_MIN) return NULL;
  const Expr *x = end->apply.operands[0], *y = end->apply.operands[1];
  if (is_size(y))
    x = greatest_end(rows, x);
  else
    y = op != OP_SUB && is_size(x) ? greatest_end(rows, y) : NULL;
  return x && y ? make_apply(rows, op, x, y) : NULL;
}

static bool is_softmax_along(const Expr *expr, void *index) {
  return expr->kind == EXPR_SCAN && expr->reduce.is_soft && expr->reduce.indices.items[0] == index;
}

static bool is_scan_across(const Expr *expr, void *index) {
  return expr->kind == EXPR_SCAN && expr->reduce.indices.items[0] != index;
}

// A causal softmax over `j in 0..i + 1` becomes one over `j in 0..L, j < i + 1`, whose parts can be
// stored, and so fused.
static void square_triangle(const Rows *rows, Store *store, Var *index) {
  if (!starts_at_zero(index) || !expr_find(store->value, is_softmax_along, index)) return;
  for (int i = 0; i < store->indices.count; i++)
    if (store->indices.items[i] != index && !can_be_dimension(store->indices.items[i])) return;
  // A condition hides points from a scan across the rows, which a range does not. And it hides none
  // from a scan within the conditions.
  const Expr *end = greatest_end(rows, index->end);
  if (!end || statement_find(rows->statement, is_scan_across, index) ||
      (store->condition && expr_find(store->condition, is_row, NULL)))
    return;
  const Expr *is_within = make_apply(rows, OP_LESS, make_var(rows, index), index->end);
  store->condition =
      store->condition ? make_apply(rows, OP_AND, is_within, store->condition) : is_within;
  index->end = end;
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
  Program *program = checker->program;
  Rows rows = {checker, .names.arena = checker->arena};
  for (int i = 0; i < program->arrays.count; i++)
    table_put_name(&rows.names, program->arrays.items[i]->name, program->arrays.items[i]);
  finish_block(&rows, &program->body);
}
