// Questions about expressions and statements.
#include "frontend/grad/grad.h"
#include "ir/scalar.h"

// ---- Expressions ----

static bool needs_data(const Expr *expr, void *unused) {
  (void)unused;
  return expr->kind == EXPR_READ || expr->kind == EXPR_SCAN || expr_binds_indices(expr) ||
         expr_needs_device(expr) || (expr->kind == EXPR_VAR && expr->var->kind == VAR_LET);
}

static bool needs_point(const Expr *expr, void *unused) {
  return needs_data(expr, unused) || (expr->kind == EXPR_VAR && expr->var->kind == VAR_INDEX);
}

bool is_index_expr(const Expr *expr) { return !expr_find(expr, needs_data, NULL); }

bool is_size_expr(const Expr *expr) { return !expr_find(expr, needs_point, NULL); }

static bool is_loop_var(const Expr *expr, void *unused) {
  (void)unused;
  return expr->kind == EXPR_VAR && expr->var->kind == VAR_LOOP;
}

bool uses_loop(const Expr *expr) { return expr_find(expr, is_loop_var, NULL); }

static bool uses_up(const Expr *expr, void *room) {
  (void)expr;
  return --*(int *)room < 0;
}

bool is_short(const Expr *expr) {
  enum { SHORT = 64 };
  return !expr_find(expr, uses_up, &(int){SHORT});
}

bool is_number(const Expr *expr, double number) {
  return expr->kind == EXPR_CONSTANT && scalar_to_double(expr->constant) == number;
}

bool is_stop(const Expr *expr) { return expr->kind == EXPR_CAST && expr->type == expr->cast->type; }

static bool all_match(const Expr *const *a, const Expr *const *b, int count) {
  for (int i = 0; i < count; i++)
    if (!exprs_match(a[i], b[i])) return false;
  return true;
}

// As written. Two that bind variables of their own never match.
bool exprs_match(const Expr *a, const Expr *b) {
  if (a == b) return true;
  if (!a || !b || a->kind != b->kind || a->type != b->type) return false;
  switch (a->kind) {
  case EXPR_CONSTANT: return a->constant.u == b->constant.u;
  case EXPR_VAR: return a->var == b->var;
  case EXPR_READ:
    return a->read.array == b->read.array && exprs_match(a->read.fallback, b->read.fallback) &&
           all_match(a->read.subscripts, b->read.subscripts, a->read.array->rank);
  case EXPR_APPLY:
    return a->apply.op == b->apply.op &&
           all_match(a->apply.operands, b->apply.operands, op_info(a->apply.op)->arity);
  case EXPR_CAST: return exprs_match(a->cast, b->cast);
  case EXPR_LET:
  case EXPR_REDUCE:
  case EXPR_SCAN:
  case EXPR_SORT: break;
  }
  return false;
}

bool sizes_match(const Grad *g, const Expr *a, const Expr *b) {
  return dimensions_are_equal(g->checker->dimensions, a, b);
}

// ---- Ranges ----

bool index_is_uniform(const Var *index) {
  return is_size_expr(index->start) && is_size_expr(index->end);
}

bool covers_dimension(const Grad *g, const Expr *subscript, const Expr *dimension) {
  return subscript->kind == EXPR_VAR && subscript->var->kind == VAR_INDEX &&
         is_number(subscript->var->start, 0) && sizes_match(g, subscript->var->end, dimension);
}

bool store_covers_target(const Grad *g, const Store *store) {
  if (store->condition || store->indices.count != store->target->rank) return false;
  for (int axis = 0; axis < store->target->rank; axis++)
    if (!covers_dimension(g, store->subscripts[axis], store->target->dims[axis]) ||
        store->subscripts[axis]->var != store->indices.items[axis])
      return false;
  return true;
}

static bool may_fault(const Expr *expr, void *g) {
  for (int axis = 0; expr->kind == EXPR_READ && axis < expr->read.array->rank; axis++)
    if (!expr->read.fallback &&
        !covers_dimension(g, expr->read.subscripts[axis], expr->read.array->dims[axis]))
      return true;
  return expr->kind == EXPR_SORT;
}

bool cannot_fault(const Grad *g, const Expr *expr) {
  return !expr_find(expr, may_fault, (void *)g);
}

// ---- Statements ----

void collect_stores(const Grad *g, const Statement *statement, StatementList *stores) {
  checker_charge(g->checker, g->gradient->span, 1);
  if (statement->kind == STATEMENT_STORE) LIST_PUSH(g->arena, stores, statement);
  for (int i = 0; statement->kind == STATEMENT_FOR && i < statement->loop.body.count; i++)
    collect_stores(g, statement->loop.body.items[i], stores);
}

StatementList copy_of_block(const Grad *g, const StatementList *block) {
  checker_charge(g->checker, g->gradient->span, block->count);
  StatementList copy = {0};
  for (int i = 0; i < block->count; i++) LIST_PUSH(g->arena, &copy, block->items[i]);
  return copy;
}

// The statement of the kernel's own text that a callee's came from.
static Span written_at(Span span) {
  while (span.source->callee) span = span.source->call;
  return span;
}

static bool stores_to(const Statement *statement, const Array *array) {
  for (int i = 0; statement->kind == STATEMENT_FOR && i < statement->loop.body.count; i++)
    if (stores_to(statement->loop.body.items[i], array)) return true;
  return statement->kind == STATEMENT_STORE && statement->store.target == array;
}

// None, or if the block makes the argument, all that its first store became.
int find_origin(const Grad *g, const StatementList *block, const Array *argument) {
  if (!argument) return 0;
  bool is_made = argument->role == ARRAY_OUTPUT && g->gradient->enclosures.count == 0;
  int origin = 0;
  Span first = {0};
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    if (statement->kind == STATEMENT_DECLARE && statement->declare == argument) {
      is_made = true;
      origin = i + 1;
    }
    if (!is_made || !stores_to(statement, argument)) continue;
    Span span = written_at(statement->span);
    if (first.source && span.start != first.start) break;
    first = span;
    origin = i + 1;
  }
  return origin;
}
