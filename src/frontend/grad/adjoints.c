// Adds contributions to adjoints. Those that reach a whole array make a new temporary with one
// store, which the planner may inline. The rest are added in place.
#include "frontend/grad/grad.h"

static const Array *declare_adjoint(Grad *g, const Cell *cell) {
  return emit_array(g, text_format(g->arena, "grad.%s", cell->shape->name),
                    type_widened(cell->shape->type), cell->shape);
}

const Expr *adjoint_at(Grad *g, const Cell *cell, const Expr **subscripts) {
  if (!cell->formula) return new_read(g, cell->adjoint, subscripts);
  const Expr *value = cell->formula->value;
  for (int axis = 0; axis < cell->shape->rank; axis++)
    value = new_replaced(g, value, cell->formula->indices.items[axis], subscripts[axis]);
  return value;
}

const Array *adjoint_to_change(Grad *g, Cell *cell) {
  if (!cell->adjoint) {
    cell->adjoint = declare_adjoint(g, cell);
    cell->is_dense = false;
  }
  cell->formula = NULL;
  return cell->adjoint;
}

// ---- Scatters ----

// The innermost step that the subscripts need. What lies within it is summed before it is stored.
static const Path *last_needed(const Grad *g, const Contribution *contribution) {
  const Expr *source = contribution->source;
  const Path *path = contribution->path;
  if (source->kind != EXPR_READ) return NULL;
  const Expr *read = new_read(g, source->read.array, source->read.subscripts);
  while (path && path->kind != STEP_GUARD && !(path->var && expr_uses(read, path->var)))
    path = path->outer;
  return path;
}

static const Expr *all_guards(const Grad *g, const Path *path) {
  const Expr *condition = NULL;
  for (; path; path = path->outer) {
    if (path->kind == STEP_GUARD) condition = new_and(g, path->expr, condition);
    if (path->kind == STEP_LOCAL && condition)
      condition = new_let(g, path->var, path->expr, condition);
  }
  return condition;
}

static void fill_scatter(const Grad *g, const Contribution *contribution, int rank, Store *store) {
  const Path *base = last_needed(g, contribution);
  const Expr *value = path_close(g, contribution->path, base, EVERY_STEP, contribution->value);
  store->value = path_close(g, base, NULL, LOCALS | SEEDS, value);
  store->indices = path_index_list(g, base);
  store->condition = all_guards(g, base);
  store->subscripts = NEW_ARRAY(g->arena, const Expr *, rank);
  for (int axis = 0; axis < rank; axis++)
    store->subscripts[axis] =
        path_close(g, base, NULL, LOCALS, contribution->source->read.subscripts[axis]);
}

// ---- Gathers ----

static bool may_change_or_cost(const Expr *expr, void *unused) {
  (void)unused;
  return (expr->kind == EXPR_READ && expr->read.array->role != ARRAY_INPUT) ||
         (expr->kind == EXPR_APPLY && !is_size_expr(expr)) || expr_binds_indices(expr) ||
         expr->kind == EXPR_LET;
}

// The gathers that reach all of one array, over the first one's indices.
typedef struct {
  Cell *cell;
  Store store;
  ExprList terms;
  bool is_dense;
} Sum;

static void add_term(Grad *g, Sum *sum, const Store *store) {
  if (sum->terms.count == 0) sum->store = *store;
  Table renamed = {.arena = g->arena};
  for (int axis = 0; axis < store->indices.count; axis++)
    table_put_pointer(&renamed, store->indices.items[axis], sum->store.indices.items[axis]);
  LIST_PUSH(g->arena, &sum->terms, copy_expression(g->checker, store->value, &renamed));
}

static void emit_sum(Grad *g, const Sum *sum) {
  Cell *cell = sum->cell;
  Store store = sum->store;
  store.value = new_total(g, sum->terms.items, sum->terms.count);
  cell->is_dense = sum->is_dense || (cell->adjoint && cell->is_dense);
  store.combines = cell->adjoint && cell->adjoint == cell->carried;
  if (!store.combines) {
    if (cell->adjoint)
      store.value = new_apply(g, OP_ADD, adjoint_at(g, cell, store.subscripts), store.value);
    cell->adjoint = declare_adjoint(g, cell);
  }
  store.target = cell->adjoint;
  store.skips_outside = false;
  const Store *emitted = emit_store(g, store);
  bool is_free = !store.combines && !expr_find(emitted->value, may_change_or_cost, NULL);
  cell->formula = is_free ? emitted : NULL;
}

// Whether it reaches each element once. Its indices are then put in the array's order.
static bool order_if_whole(const Grad *g, Store *store) {
  VarList ordered = {0};
  for (int axis = 0; axis < store->target->rank; axis++) {
    const Expr *subscript = store->subscripts[axis];
    if (!covers_dimension(g, subscript, store->target->dims[axis]) ||
        LIST_HAS(&ordered, subscript->var))
      return false;
    LIST_PUSH(g->arena, &ordered, subscript->var);
  }
  if (store->indices.count != ordered.count) return false;
  store->indices = ordered;
  return true;
}

// ---- Any of them ----

void adjoint_add(Grad *g, const Contributions *contributions, bool is_seed_dense) {
  LIST(Sum *) sums = {0};
  Table sum_of = {.arena = g->arena};
  for (int i = 0; i < contributions->count && !grad_has_failed(g); i++) {
    const Contribution *each = &contributions->items[i];
    const Expr *source = each->source;
    Cell *cell =
        source->kind == EXPR_READ ? array_cell(g, source->read.array) : cell_of(g, source->var);
    Store store = {cell->shape, .combines = true, .monoid = MONOID_SUM};
    bool is_dense = false;
    bool is_gather = solve_gather(g, each, &store, &is_dense);
    if (is_gather && order_if_whole(g, &store)) {
      Sum *sum = table_get_pointer(&sum_of, cell);
      if (!sum) {
        table_put_pointer(&sum_of, cell, sum = NEW(g->arena, Sum));
        LIST_PUSH(g->arena, &sums, sum);
      }
      sum->cell = cell;
      sum->is_dense |= is_dense && (is_seed_dense || store.value->kind == EXPR_REDUCE);
      add_term(g, sum, &store);
      continue;
    }
    if (!is_gather) fill_scatter(g, each, cell->shape->rank, &store);
    store.skips_outside = cell->shape->rank > 0 && (is_gather || source->read.fallback);
    store.target = adjoint_to_change(g, cell);
    emit_store(g, store);
  }
  for (int i = 0; i < sums.count; i++) emit_sum(g, sums.items[i]);
}
