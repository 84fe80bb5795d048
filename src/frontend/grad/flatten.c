// Gives a reduction a statement of its own where its derivative would otherwise repeat it. The
// backward pass then reads its value, and sums its seed once:
//
//   v[r] = sum[c]((X[r, c] - sum[k](X[r, k])) ** 2)    v_part[r] = sum[k](X[r, k])
//                                                      v[r] = sum[c]((X[r, c] - v_part[r]) ** 2)
//
// So do every scan, and each long operand that a derivative would copy.
// What cannot be stored, since its indices are no box, stays in place.
#include "frontend/grad/grad.h"

typedef struct {
  Grad *g;
  const Path *path;
  const Expr *condition; // the store's, as it is in the path
  bool is_needed;        // a derivative uses the value of this expression
  bool is_rounded;       // as Walk.is_rounded
  bool is_factor;        // it is the body of a sum, or a factor of that
} Place;

static const Expr *flatten_expr(const Expr *expr, void *context);

static const Expr *flatten_needed(Place place, const Expr *expr) {
  place.is_needed = true;
  place.is_factor = false;
  return expr ? flatten_expr(expr, &place) : NULL;
}

static const char *part_name(const Grad *g) { return text_format(g->arena, "%s_part", g->target); }

static const Expr *as_part(const Place *place, const Expr *read, const Expr *expr) {
  Cell *cell = array_cell(place->g, read->read.array);
  cell->is_varied = is_varied(place->g, expr);
  cell->is_rounded = place->is_rounded;
  cell->holds_bf16 = is_cast_to_bf16(expr);
  cell->is_useful = true;
  return read;
}

static const Expr *as_part_if_box(const Place *place, const Expr *expr) {
  const Expr *read = path_store(place->g, place->path, part_name(place->g), expr);
  return read ? as_part(place, read, expr) : expr;
}

// ---- Reductions and scans ----

static bool lacks_index(const Place *place, const Expr *expr) {
  VarList indices = path_index_list(place->g, place->path);
  expr = path_close(place->g, place->path, NULL, LOCALS, expr);
  for (int i = 0; i < indices.count; i++)
    if (!expr_uses(expr, indices.items[i])) return true;
  return false;
}

static void flatten_ranges(Place *place, VarList indices) {
  for (int i = 0; i < indices.count; i++) {
    Var *index = (Var *)indices.items[i]; // The store is a copy.
    index->start = flatten_needed(*place, index->start);
    index->end = flatten_needed(*place, index->end);
    place->path = path_step(place->g, place->path, STEP_INDEX, index, NULL);
  }
}

static const Expr *flatten_reduction(Place place, const Expr *expr) {
  Grad *g = place.g;
  Place inside = place;
  inside.is_needed = expr->kind == EXPR_SORT || expr->reduce.monoid != MONOID_SUM;
  inside.is_factor = !inside.is_needed;
  flatten_ranges(&inside, expr->reduce.indices);
  Expr flat = *expr;
  flat.reduce.body = flatten_expr(expr->reduce.body, &inside);
  flat.reduce.rank = flatten_needed(place, expr->reduce.rank);
  expr = new_expr(g, flat);
  return place.is_needed || lacks_index(&place, expr) ? as_part_if_box(&place, expr) : expr;
}

// A scan evaluates its body at other points than the one that passed a guard. It holds the store's
// condition itself, so only another guard can have kept it from a fault.
static const Path *path_of_row(const Place *place, const Path *path, const Var *index,
                               bool *is_guarded) {
  if (!path) return NULL;
  const Grad *g = place->g;
  const Path *outer = path_of_row(place, path->outer, index, is_guarded);
  if (path->kind != STEP_GUARD || !expr_uses(path_close(g, path, NULL, LOCALS, path->expr), index))
    return path_step(g, outer, path->kind, path->var, path->expr);
  *is_guarded |= path->expr != place->condition;
  return outer;
}

static const Expr *flatten_scan(Place place, const Expr *scan) {
  Grad *g = place.g;
  const Var *index = scan->reduce.indices.items[0];
  bool is_guarded = false;
  Place row = place;
  row.path = path_of_row(&place, place.path, index, &is_guarded);
  if (!is_guarded || cannot_fault(g, scan)) {
    const Expr *body = flatten_needed(row, scan->reduce.body);
    const Expr *read = path_store_scan(g, row.path, part_name(g), scan->reduce.monoid, index, body);
    if (read) return as_part(&place, read, body);
  }
  return flatten_reduction(place, copy_as_prefix(g->checker, scan));
}

// ---- Other expressions ----

static bool operand_is_needed(Grad *g, const Expr *operation, int operand) {
  Op op = operation->apply.op;
  if (op == OP_ADD || op == OP_SUB || op == OP_NEGATE) return false;
  if (op == OP_SELECT) return operand == 0;
  if (op == OP_MUL || (op == OP_DIV && operand == 0))
    return is_varied(g, operation->apply.operands[1 - operand]);
  return true;
}

// Null if the operand is always evaluated.
static const Expr *guard_of(const Grad *g, const Expr *operation, int operand) {
  Op op = operation->apply.op;
  const Expr *first = operation->apply.operands[0];
  if (operand == 0 || (op != OP_SELECT && op != OP_AND && op != OP_OR)) return NULL;
  return op == OP_OR || operand == 2 ? new_apply(g, OP_NOT, first, NULL) : first;
}

static const Expr *flatten_operation(const Place *place, const Expr *expr) {
  Expr *flat = arena_copy(place->g->arena, expr, 1, sizeof *expr);
  for (int i = 0; i < op_info(expr->apply.op)->arity; i++) {
    Place inner = *place;
    inner.path = path_guard(place->g, place->path, guard_of(place->g, flat, i));
    inner.is_needed = inner.is_needed || operand_is_needed(place->g, expr, i);
    inner.is_factor = inner.is_factor && expr->apply.op == OP_MUL;
    const Expr *operand = flatten_expr(expr->apply.operands[i], &inner);
    bool is_repeated = operand_is_needed(place->g, expr, i) && type_is_float(operand->type);
    flat->apply.operands[i] =
        is_repeated && !is_short(operand) ? as_part_if_box(&inner, operand) : operand;
  }
  return flat;
}

static const Expr **flatten_subscripts(Place place, const Expr **subscripts, int rank) {
  const Expr **flat = NEW_ARRAY(place.g->arena, const Expr *, rank);
  for (int axis = 0; axis < rank; axis++) flat[axis] = flatten_needed(place, subscripts[axis]);
  return flat;
}

static const Expr *flatten_read(Place place, const Expr *read) {
  Grad *g = place.g;
  Expr *flat = arena_copy(g->arena, read, 1, sizeof *read);
  flat->read.subscripts = flatten_subscripts(place, read->read.subscripts, read->read.array->rank);
  const Expr *inside =
      read->read.fallback ? new_inside(g, read->read.array, flat->read.subscripts) : NULL;
  if (!inside) return flat;
  place.path = path_guard(g, place.path, new_apply(g, OP_NOT, inside, NULL));
  flat->read.fallback = flatten_expr(read->read.fallback, &place);
  return flat;
}

// A sum that the program rounds is stored rounded, which halves what is saved of it.
static const Expr *flatten_cast(Place place, const Expr *cast) {
  const Expr *sum = expr_without_casts(cast);
  bool is_part = place.is_needed && is_cast_to_bf16(cast) && sum->kind == EXPR_REDUCE &&
                 sum->reduce.monoid == MONOID_SUM && !lacks_index(&place, sum);
  Place inside = place;
  inside.is_needed &= !is_part;
  inside.is_rounded |= cast->type == TYPE_BF16;
  cast = expr_with_operands(place.g->arena, cast, flatten_expr, &inside);
  return is_part ? as_part_if_box(&place, cast) : cast;
}

static const Expr *flatten_let(Place place, const Expr *let) {
  Expr flat = *let;
  flat.let.value = flatten_needed(place, let->let.value);
  cell_of(place.g, let->let.var)->is_varied = is_varied(place.g, flat.let.value);
  place.path = path_step(place.g, place.path, STEP_LOCAL, let->let.var, flat.let.value);
  flat.let.body = flatten_expr(let->let.body, &place);
  return new_expr(place.g, flat);
}

// Such as `gelu(H[i, k])` in a product with `W[k, j]`. Its seed is then a product too.
static bool is_shared_factor(const Place *place, const Expr *expr) {
  const Expr *inner = expr_without_casts(expr);
  return place->is_factor && (inner->kind == EXPR_APPLY || inner->kind == EXPR_LET) &&
         is_varied(place->g, expr) && lacks_index(place, expr);
}

static const Expr *flatten_factor(Place place, const Expr *factor) {
  place.is_factor = place.is_rounded = false;
  return as_part_if_box(&place, flatten_expr(factor, &place));
}

static const Expr *flatten_expr(const Expr *expr, void *context) {
  const Place *place = context;
  if (grad_has_failed(place->g)) return expr;
  if (is_shared_factor(place, expr)) return flatten_factor(*place, expr);

  switch (expr->kind) {
  case EXPR_CONSTANT:
  case EXPR_VAR: break;
  case EXPR_READ: return flatten_read(*place, expr);
  case EXPR_APPLY: return flatten_operation(place, expr);
  case EXPR_CAST: return flatten_cast(*place, expr);
  case EXPR_LET: return flatten_let(*place, expr);
  case EXPR_REDUCE:
  case EXPR_SORT: return flatten_reduction(*place, expr);
  case EXPR_SCAN: return flatten_scan(*place, expr);
  }
  return expr;
}

// ---- Statements ----

static bool is_fold(const Expr *expr, void *unused) {
  (void)unused;
  return expr->kind == EXPR_SCAN || expr_binds_indices(expr);
}

void flatten_statement(Grad *g, const Statement *statement) {
  if (statement->kind != STATEMENT_STORE || !is_active(g, statement->store.target) ||
      (is_short(statement->store.value) && !statement_find(statement, is_fold, NULL))) {
    LIST_PUSH(g->arena, g->out, statement);
    return;
  }
  Store store = copy_store(g->checker, &statement->store, (Replacements){0});
  Place place = {g, .is_needed = store.combines && store.monoid != MONOID_SUM};
  flatten_ranges(&place, store.indices);
  place.condition = store.condition = flatten_needed(place, store.condition);
  place.path = path_guard(g, place.path, store.condition);
  store.subscripts = flatten_subscripts(place, store.subscripts, store.target->rank);
  place.path = path_of_store(g, &store);
  store.value = flatten_expr(store.value, &place);
  emit_store(g, store);
}
