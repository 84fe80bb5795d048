// Spells a softmax out as one would by hand, and a logsumexp likewise:
//
//                                     P_scores[i, j] = e
//                                     P_top[i]       = max[j](P_scores[i, j])
//   P[i, j] = softmax[j](e)    ->     P_exp[i, j]    = exp(P_scores[i, j] - P_top[i])
//                                     P_total[i]     = sum[j](P_exp[i, j])
//                                     P[i, j]        = P_exp[i, j] / P_total[i]
//
// Under a `?:`, or where the ranges are no box from 0, the same parts stay within the expression.
#include "frontend/rows/rows.h"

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

bool can_store_parts(const Rows *rows, const Expr *row) {
  // The parts would take the condition's indices too, and a logsumexp be repeated for each.
  if (rows->condition && row->kind != EXPR_SCAN) return false;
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
  const char *name =
      unused_array_name(checker, &rows->names, text_format(checker->arena, "%s_%s", target, part));
  Array *array = NEW(checker->arena, Array);
  *array = (Array){ARRAY_TEMPORARY,
                   checker->program->arrays.count,
                   name,
                   value->type,
                   value->span,
                   indices->count,
                   .is_implicit = true};
  for (int axis = 0; axis < indices->count; axis++) array->dims[axis] = indices->items[axis]->end;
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
                           .read = {store.target, subscripts_of(rows, indices), NULL}});
}

// ---- Softmax and logsumexp ----

// It binds the row's own indices again, until it is copied.
static const Expr *make_reduction(const Rows *rows, const Expr *row, Monoid monoid,
                                  const Expr *body) {
  return make(rows, (Expr){EXPR_REDUCE, body->type, row->span,
                           .reduce = {monoid, row->reduce.indices, .body = body}});
}

// A row's total is NaN where its top is infinite, and the top is then the answer. The logarithm
// stays outside the choice, where the points that read it can share it.
static const Expr *soft_result(const Rows *rows, const Expr *row, const Expr *top,
                               const Expr *weight, const Expr *total) {
  if (row->kind == EXPR_SCAN) return make_apply(rows, OP_DIV, weight, total);
  const Expr *one =
      make(rows, (Expr){EXPR_CONSTANT, total->type, row->span, .constant = {total->type, .f = 1}});
  total = make_select(rows, make_apply(rows, OP_IS_NAN, total, NULL), one, total);
  return make_apply(rows, OP_ADD, top, make_apply(rows, OP_LOG, total, NULL));
}

static const Expr *weight_of(const Rows *rows, const Expr *score, const Expr *top) {
  return make_apply(rows, OP_EXP, make_apply(rows, OP_SUB, score, top), NULL);
}

static bool is_reduction(const Expr *expr, void *unused) {
  (void)unused;
  return expr_binds_indices(expr) || expr->kind == EXPR_SCAN;
}

// A logsumexp may run over far more points than memory holds, so cheap scores are computed twice.
const Expr *soft_in_temporaries(Rows *rows, const Expr *row) {
  Arena *arena = rows->checker->arena;
  const VarList *own = &row->reduce.indices;
  bool is_softmax = row->kind == EXPR_SCAN;
  VarList all = {0}, outer = {0};
  const Expr *score = row_body_alone(rows, row, &all);
  for (int i = 0; i < all.count; i++)
    if (!LIST_HAS(own, all.items[i])) LIST_PUSH(arena, &outer, all.items[i]);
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

const Expr *soft_in_place(Rows *rows, const Expr *row, const Expr *score) {
  Local top = name_part(rows, "top", make_reduction(rows, row, MONOID_MAX, score));
  const Expr *weight = weight_of(rows, score, make_var(rows, top.var));
  Local total = name_part(rows, "total", make_reduction(rows, row, MONOID_SUM, weight));
  const Expr *result =
      soft_result(rows, row, make_var(rows, top.var), weight, make_var(rows, total.var));
  return make_let(rows, top, make_let(rows, total, result));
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

void square_triangle(const Rows *rows, Store *store, Var *index) {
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
