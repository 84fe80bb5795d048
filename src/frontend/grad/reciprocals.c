// A backward pass divides by a softmax's total twice for each score. Where symmetry.c has taken a
// divisor out of the derivative, the backward pass multiplies by its reciprocal instead:
//
//   P[i, j] = E[i, j] / total[i]      ->      total_inverse[i] = 1 / total[i]
//                                             P_scaled[i, j] = E[i, j] * total_inverse[i]
//
// The forward pass keeps P as it was written.
#include <float.h>

#include "frontend/grad/reverse.h"

// It has no comparison or copysign, which would deny 16-bit results their fast divisions.
const Expr *away_from_zero(const Grad *g, const Expr *x) {
  const Expr *least = new_number(g, x->type, x->type == TYPE_F64 ? DBL_MIN : FLT_MIN);
  const Expr *below = new_apply(g, OP_MIN, x, new_number(g, x->type, 0));
  return new_apply(g, OP_ADD, new_apply(g, OP_MAX, x, least), below);
}

static const Array *emit_inverse(Grad *g, const Array *array) {
  const Array *inverse = emit_array(g, named_after(g, array, "inverse"), array->type, array);
  Store store = copying(g, inverse, array);
  store.value = new_apply(g, OP_DIV, new_number(g, array->type, 1), away_from_zero(g, store.value));
  emit_store(g, store);
  return inverse;
}

// Null unless the value is such a quotient, perhaps rounded.
static const Expr *as_product(Grad *g, const Expr *value) {
  if (value->kind == EXPR_CAST) {
    Expr cast = *value;
    cast.cast = as_product(g, value->cast);
    return cast.cast ? new_expr(g, cast) : NULL;
  }
  const Expr *divisor = expr_applies(value, OP_DIV) ? value->apply.operands[1] : NULL;
  if (!divisor || divisor->kind != EXPR_READ || divisor->read.fallback ||
      !array_cell(g, divisor->read.array)->is_bypassed)
    return NULL;
  const Expr *inverse = new_read(g, emit_inverse(g, divisor->read.array), divisor->read.subscripts);
  return new_apply(g, OP_MUL, value->apply.operands[0], inverse);
}

const Statement *with_reciprocal(Grad *g, const Statement *statement) {
  const Store *store = &statement->store;
  if (statement->kind != STATEMENT_STORE || store->target->role != ARRAY_TEMPORARY ||
      !array_cell(g, store->target)->is_defined_once || !is_active(g, store->target) ||
      table_get_pointer(&g->quotients, statement))
    return statement;
  const Expr *product = as_product(g, store->value);
  if (!product) return statement;
  Statement *own = arena_copy(g->arena, statement, 1, sizeof *statement);
  own->store.value = product;
  Store scaled = own->store;
  scaled.target =
      emit_array(g, named_after(g, store->target, "scaled"), store->target->type, store->target);
  emit_store(g, scaled);
  share_cell(g, scaled.target, store->target);
  table_put_pointer(&g->views, store->target, scaled.target);
  return own;
}
