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
    if (cell->is_bf16_factor) store.value = new_rounded(g, store.value);
    cell->adjoint = declare_adjoint(g, cell);
  }
  store.target = cell->adjoint;
  const Store *emitted = emit_store(g, store);
  bool is_free = !store.combines && !expr_find(emitted->value, may_change_or_cost, NULL);
  cell->formula = is_free ? emitted : NULL;
}

// ---- Any of them ----

typedef struct {
  LIST(Sum *) list;
  Table by_cell;
  bool is_seed_dense;
} Sums;

static Sum *sum_for(Grad *g, Sums *sums, Cell *cell) {
  Sum *sum = table_get_pointer(&sums->by_cell, cell);
  if (sum) return sum;
  table_put_pointer(&sums->by_cell, cell, sum = NEW(g->arena, Sum));
  LIST_PUSH(g->arena, &sums->list, sum);
  sum->cell = cell;
  return sum;
}

// Where a read is a slice of its array, as `QKV[t, E + h * D + d]` is, the sum is taken over the
// slice's own indices first, and so stays a plain product.
static Contribution summed_first(Grad *g, const Cell *cell, Contribution each) {
  const Expr *read = each.source;
  if (read->kind != EXPR_READ || cell->carried) return each;
  bool is_slice = false;
  for (int axis = 0; axis < cell->shape->rank; axis++) {
    if (!is_index_expr(read->read.subscripts[axis])) return each;
    is_slice |= !covers_dimension(g, read->read.subscripts[axis], cell->shape->dims[axis]);
  }
  Store slice = {read->read.array, read->read.subscripts, .indices = {0}};
  VarList all = path_index_list(g, each.path), summed = {0};
  for (int i = 0; i < all.count; i++) {
    bool is_own = expr_uses(new_read(g, slice.target, slice.subscripts), all.items[i]);
    if (is_own && !index_is_uniform(all.items[i])) return each;
    VarList *list = is_own ? &slice.indices : &summed;
    LIST_PUSH(g->arena, list, all.items[i]);
  }
  if (!is_slice || read->read.fallback || summed.count == 0 || !store_is_injective(g, &slice))
    return each;
  const Path *path = path_indices(g, NULL, slice.indices);
  const Expr *term = path_close(g, each.path, NULL, LOCALS | GUARDS | SEEDS, each.value);
  const Expr *sum = path_store(g, path, text_format(g->arena, "grad.%s_slice", cell->shape->name),
                               new_reduce(g, MONOID_SUM, summed, term));
  return sum ? (Contribution){read, path, sum} : each;
}

static void add_one(Grad *g, Sums *sums, Contribution contribution) {
  const Expr *source = contribution.source;
  const Contribution *each = &contribution;
  Cell *cell =
      source->kind == EXPR_READ ? array_cell(g, source->read.array) : cell_of(g, source->var);
  contribution = summed_first(g, cell, contribution);
  Store store = {.combines = true, .monoid = MONOID_SUM};
  Gather gather = {0};
  // Searching takes no longer than clearing the adjoint would, which a loop does not do each time.
  if (solve_gather(g, each, !cell->carried, &gather)) {
    const Expr *term =
        new_select(g, gather.guard, gather.value, new_number(g, gather.value->type, 0));
    store.subscripts = gather.subscripts;
    store.indices = gather.free;
    store.value = new_reduce(g, MONOID_SUM, gather.summed, term);
    store.skips_outside = !gather.is_whole;
  } else {
    fill_scatter(g, each, cell->shape->rank, &store);
    store.skips_outside = cell->shape->rank > 0 && source->read.fallback;
  }
  if (!gather.is_whole) {
    store.target = adjoint_to_change(g, cell);
    emit_store(g, store);
    return;
  }
  note_pieces(g, cell, each);
  Sum *sum = sum_for(g, sums, cell);
  bool is_guarded = gather.guard || path_has(each->path, STEP_GUARD) ||
                    gather.free.count > path_index_list(g, each->path).count;
  sum->is_dense |= !is_guarded && (sums->is_seed_dense || gather.summed.count > 0);
  add_term(g, sum, &store);
}

void adjoint_add(Grad *g, const Contributions *contributions, bool is_seed_dense) {
  Sums sums = {.by_cell.arena = g->arena, .is_seed_dense = is_seed_dense};
  for (int i = 0; i < contributions->count && !grad_has_failed(g); i++)
    add_one(g, &sums, contributions->items[i]);
  for (int i = 0; i < sums.list.count; i++) emit_sum(g, sums.list.items[i]);
}

bool adjoint_mask(Grad *g, Cell *cell, const Store *store) {
  Contribution points = {new_read(g, store->target, store->subscripts), path_of_store(g, store),
                         new_int(g, 0)};
  Gather gather = {0};
  if (cell->carried || store->condition || !solve_gather(g, &points, false, &gather) ||
      !gather.is_whole || gather.summed.count > 0)
    return false;
  const Expr *old = adjoint_at(g, cell, gather.subscripts);
  const Expr *value = new_select(g, gather.guard, new_number(g, old->type, 0), old);
  cell->adjoint = declare_adjoint(g, cell);
  cell->formula = NULL;
  cell->is_dense = false;
  emit_store(g, (Store){cell->adjoint, gather.subscripts, .indices = gather.free, .value = value});
  return true;
}
