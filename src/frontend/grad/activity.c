// Finds the active arrays: those that depend on an argument, and that the value depends on. Only
// they have adjoints, and only their stores need a derivative.
#include "frontend/grad/grad.h"

Cell *cell_of(Grad *g, const void *owner) {
  Cell *cell = table_get_pointer(&g->cells, owner);
  if (!cell) table_put_pointer(&g->cells, owner, cell = NEW(g->arena, Cell));
  return cell;
}

Cell *array_cell(Grad *g, const Array *array) {
  Cell *cell = cell_of(g, array);
  if (!cell->shape) cell->shape = array;
  return cell;
}

Cell *argument_cell(Grad *g, Argument argument) {
  if (argument.array) return array_cell(g, argument.array);
  Cell *cell = cell_of(g, argument.scalar);
  Array shape = {.name = argument.scalar->name, .type = argument.scalar->type};
  if (!cell->shape) cell->shape = arena_copy(g->arena, &shape, 1, sizeof shape);
  return cell;
}

bool is_active(Grad *g, const Array *array) {
  const Cell *cell = array_cell(g, array);
  return cell->is_varied && cell->is_useful;
}

bool statement_is_active(Grad *g, const Statement *statement) {
  StatementList stores = {0};
  collect_stores(g, statement, &stores);
  for (int i = 0; i < stores.count; i++)
    if (is_active(g, stores.items[i]->store.target)) return true;
  return false;
}

// ---- Expressions ----

bool find_source(const Expr *expr, ExprTest *visit, void *context) {
  if (!type_is_float(expr->type) || is_stop(expr)) return false;
  switch (expr->kind) {
  case EXPR_CONSTANT: break;
  case EXPR_VAR: return visit(expr, context);
  case EXPR_READ:
    return (type_is_float(expr->read.array->type) && visit(expr, context)) ||
           (expr->read.fallback && find_source(expr->read.fallback, visit, context));
  case EXPR_APPLY:
    for (int i = 0; i < op_info(expr->apply.op)->arity && !op_rounds(expr->apply.op); i++)
      if (find_source(expr->apply.operands[i], visit, context)) return true;
    break;
  case EXPR_CAST: return find_source(expr->cast, visit, context);
  case EXPR_LET:
    return find_source(expr->let.value, visit, context) ||
           find_source(expr->let.body, visit, context);
  case EXPR_REDUCE:
  case EXPR_SCAN:
  case EXPR_SORT: return find_source(expr->reduce.body, visit, context);
  }
  return false;
}

static bool source_is_varied(const Expr *source, void *context) {
  const Grad *g = context;
  const void *owner = source->kind == EXPR_VAR ? (const void *)source->var : source->read.array;
  const Cell *cell = table_get_pointer(&g->cells, owner);
  return cell && cell->is_varied && !cell->is_bypassed;
}

bool is_varied(Grad *g, const Expr *expr) { return find_source(expr, source_is_varied, g); }

// ---- Statements ----

typedef struct {
  Grad *g;
  bool has_spread;
} Spread;

static void raise_flag(Spread *spread, bool *flag) {
  spread->has_spread |= !*flag;
  *flag = true;
}

static bool make_useful(const Expr *source, void *context) {
  Spread *spread = context;
  if (source->kind == EXPR_READ)
    raise_flag(spread, &array_cell(spread->g, source->read.array)->is_useful);
  return false;
}

static void spread_forwards(Spread *spread, const Store *store) {
  Cell *cell = array_cell(spread->g, store->target);
  cell->is_stored = true;
  cell->holds_bf16 = !store->combines && is_cast_to_bf16(store->value);
  if (is_varied(spread->g, store->value)) raise_flag(spread, &cell->is_varied);
}

static void spread_backwards(Spread *spread, const Store *store) {
  if (array_cell(spread->g, store->target)->is_useful)
    find_source(store->value, make_useful, spread);
}

// A loop's stores feed one another in any order.
static void spread_through(Grad *g, const Statement *statement, bool is_forwards) {
  Spread spread = {g, true};
  while (spread.has_spread && !grad_has_failed(g)) {
    StatementList stores = {0};
    collect_stores(g, statement, &stores);
    spread.has_spread = false;
    for (int i = 0; i < stores.count; i++)
      if (is_forwards)
        spread_forwards(&spread, &stores.items[i]->store);
      else
        spread_backwards(&spread, &stores.items[stores.count - 1 - i]->store);
    spread.has_spread &= statement->kind == STATEMENT_FOR;
  }
}

void find_activity(Grad *g, const StatementList *block) {
  for (int i = 0; i < block->count; i++) spread_through(g, block->items[i], true);
  for (int i = block->count - 1; i >= 0; i--) spread_through(g, block->items[i], false);
}
