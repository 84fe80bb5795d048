// Reads subscripts as lines in their indices, and proves from that where stores land.
#include "frontend/grad/grad.h"

// ---- Linear forms ----

Line line_in(const Grad *g, const Expr *expr, const Var *index) {
  if (!expr_uses(expr, index)) return (Line){new_int(g, 0), expr};
  if (expr->kind == EXPR_VAR) return (Line){new_int(g, 1), new_int(g, 0)};
  Op op = expr->kind == EXPR_APPLY ? expr->apply.op : OP_SELECT;
  if (op != OP_ADD && op != OP_SUB && op != OP_NEGATE && op != OP_MUL) return (Line){0};
  Line x = line_in(g, expr->apply.operands[0], index);
  Line y = op == OP_NEGATE ? (Line){0} : line_in(g, expr->apply.operands[1], index);
  if (!x.slope || (op != OP_NEGATE && !y.slope)) return (Line){0};
  const Expr *rest = new_apply(g, op, x.rest, y.rest);
  if (op != OP_MUL) return (Line){new_apply(g, op, x.slope, y.slope), rest};
  if (is_number(x.slope, 0)) return (Line){new_apply(g, OP_MUL, x.rest, y.slope), rest};
  return is_number(y.slope, 0) ? (Line){new_apply(g, OP_MUL, x.slope, y.rest), rest} : (Line){0};
}

int64_t fixed_slope(const Grad *g, Line line) {
  int64_t slope = 0;
  return line.slope && dimensions_find_number(g->checker->dimensions, line.slope, &slope) ? slope
                                                                                          : 0;
}

bool has_extent(const Grad *g, const Var *index, const Expr *extent) {
  return sizes_match(g, index_extent(g, index), extent);
}

VarList used_among(const Grad *g, const Expr *expr, VarList indices) {
  VarList used = {0};
  for (int i = 0; i < indices.count; i++)
    if (expr_uses(expr, indices.items[i])) LIST_PUSH(g->arena, &used, indices.items[i]);
  return used;
}

VarList without(const Grad *g, VarList indices, const Var *index) {
  VarList rest = {0};
  for (int i = 0; i < indices.count; i++)
    if (indices.items[i] != index) LIST_PUSH(g->arena, &rest, indices.items[i]);
  return rest;
}

// ---- Whether points collide ----

// Whether the indices are the digits of the subscript, as in `(b * H + h) * D + d`: each steps past
// all that the lesser ones reach together, which is `reach`.
static bool are_digits(const Grad *g, const Expr *subscript, VarList indices, const Expr *reach) {
  enum { MOST_DIGITS = 6 }; // as every order of them may be tried
  for (int i = 0; i < indices.count && indices.count <= MOST_DIGITS; i++) {
    const Var *index = indices.items[i];
    Line line = line_in(g, subscript, index);
    if (!line.slope || !is_size_expr(line.slope)) return false;
    const Expr *step =
        fixed_slope(g, line) < 0 ? new_apply(g, OP_NEGATE, line.slope, NULL) : line.slope;
    if (!dimensions_exceed(g->checker->dimensions, step, reach, 1)) continue;
    if (indices.count == 1) return true;
    const Expr *last = new_apply(g, OP_SUB, index_extent(g, index), new_int(g, 1));
    if (!grad_has_failed(g) && index_is_uniform(index) &&
        are_digits(g, subscript, without(g, indices, index),
                   new_apply(g, OP_ADD, reach, new_apply(g, OP_MUL, step, last))))
      return true;
  }
  return false;
}

// What a subscript tells of its point, perhaps with another: `i // B` and `i % B` give `i`, and so
// does `(i + 1) % N` alone if `i` has N values.
static const Expr *revealed_by(const Grad *g, const Store *store, const Expr *subscript,
                               VarList open) {
  if (!expr_applies(subscript, OP_MOD)) return subscript;
  const Expr *whole = subscript->apply.operands[0], *period = subscript->apply.operands[1];
  for (int axis = 0; axis < store->target->rank; axis++) {
    const Expr *other = store->subscripts[axis];
    if (expr_applies(other, OP_FLOOR_DIV) && exprs_match(other->apply.operands[0], whole) &&
        exprs_match(other->apply.operands[1], period))
      return whole;
  }
  VarList used = used_among(g, subscript, open);
  int64_t slope = used.count == 1 ? fixed_slope(g, line_in(g, whole, used.items[0])) : 0;
  return (slope == 1 || slope == -1) && has_extent(g, used.items[0], period) ? whole : subscript;
}

bool store_is_injective(const Grad *g, const Store *store) {
  VarList open = store->indices;
  for (int before = -1; before != open.count;) {
    before = open.count;
    for (int axis = 0; axis < store->target->rank; axis++) {
      const Expr *known = revealed_by(g, store, store->subscripts[axis], open);
      VarList used = used_among(g, known, open);
      bool are_known = are_digits(g, known, used, new_int(g, 0));
      for (int i = 0; are_known && i < used.count; i++) open = without(g, open, used.items[i]);
    }
  }
  return open.count == 0;
}

const Expr *end_of(const Grad *g, const Expr *subscript, VarList indices, bool is_greatest) {
  if (is_size_expr(subscript)) return subscript;
  VarList used = used_among(g, subscript, indices);
  if (used.count != 1 || !index_is_uniform(used.items[0])) return NULL;
  const Var *index = used.items[0];
  Line line = line_in(g, subscript, index);
  if (fixed_slope(g, line) != 1 || !is_size_expr(line.rest)) return NULL;
  return new_apply(g, OP_ADD, line.rest,
                   is_greatest ? new_apply(g, OP_SUB, index->end, new_int(g, 1)) : index->start);
}

bool stores_are_apart(const Grad *g, const Store *a, const Store *b) {
  for (int i = 0; i < 2 * a->target->rank; i++) {
    const Store *lower = i % 2 ? a : b, *upper = i % 2 ? b : a;
    const Expr *high = end_of(g, lower->subscripts[i / 2], lower->indices, true);
    const Expr *low = end_of(g, upper->subscripts[i / 2], upper->indices, false);
    if (high && low && dimensions_exceed(g->checker->dimensions, low, high, 1)) return true;
  }
  return false;
}
