// Solves a read's subscripts for its indices, so that each element of the adjoint gathers its own
// contributions, with no atomics. The indices that are left are summed:
//
//   Y[i] = sum[k](X[2 * i + k] * F[k])
//   dX[x] = sum[k]((x - k) % 2 == 0 && i in range ? dY[i] * F[k] : 0), with i = (x - k) // 2
#include "frontend/grad/grad.h"

// ---- Linear forms ----

// slope * index + rest. Both are null if the expression has no such form.
typedef struct {
  const Expr *slope, *rest;
} Line;

static Line line_in(const Grad *g, const Expr *expr, const Var *index) {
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

// 0 unless the slope is a number.
static int64_t fixed_slope(const Grad *g, Line line) {
  int64_t slope = 0;
  return line.slope && dimensions_find_number(g->checker->dimensions, line.slope, &slope) ? slope
                                                                                          : 0;
}

static bool is_operation(const Expr *expr, Op op) {
  return expr->kind == EXPR_APPLY && expr->apply.op == op;
}

static bool has_extent(const Grad *g, const Var *index, const Expr *extent) {
  return sizes_match(g, index_extent(g, index), extent);
}

static VarList used_among(const Grad *g, const Expr *expr, VarList indices) {
  VarList used = {0};
  for (int i = 0; i < indices.count; i++)
    if (expr_uses(expr, indices.items[i])) LIST_PUSH(g->arena, &used, indices.items[i]);
  return used;
}

static VarList without(const Grad *g, VarList indices, const Var *index) {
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
  if (!is_operation(subscript, OP_MOD)) return subscript;
  const Expr *whole = subscript->apply.operands[0], *period = subscript->apply.operands[1];
  for (int axis = 0; axis < store->target->rank; axis++) {
    const Expr *other = store->subscripts[axis];
    if (is_operation(other, OP_FLOOR_DIV) && exprs_match(other->apply.operands[0], whole) &&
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

// The least value of a subscript, or the greatest. Null unless it is one index plus a size.
static const Expr *end_of(const Grad *g, const Store *store, int axis, bool is_greatest) {
  const Expr *subscript = store->subscripts[axis];
  if (is_size_expr(subscript)) return subscript;
  VarList used = used_among(g, subscript, store->indices);
  if (used.count != 1 || !index_is_uniform(used.items[0])) return NULL;
  const Var *index = used.items[0];
  Line line = line_in(g, subscript, index);
  if (fixed_slope(g, line) != 1 || !is_size_expr(line.rest)) return NULL;
  return new_apply(g, OP_ADD, line.rest,
                   is_greatest ? new_apply(g, OP_SUB, index->end, new_int(g, 1)) : index->start);
}

bool stores_are_apart(const Grad *g, const Store *a, const Store *b) {
  for (int i = 0; i < 2 * a->target->rank; i++) {
    const Expr *high = end_of(g, i % 2 ? a : b, i / 2, true),
               *low = end_of(g, i % 2 ? b : a, i / 2, false);
    if (high && low && dimensions_exceed(g->checker->dimensions, low, high, 1)) return true;
  }
  return false;
}

// ---- Gathers ----

typedef struct {
  Grad *g;
  VarList open; // the indices that are neither solved for nor the adjoint's own
  VarList free; // those of the new store
  const Expr **subscripts;
  int rank;
  const Expr *guard, *value;
} Solver;

static bool range_uses(const Var *index, const Var *other) {
  return expr_uses(index->start, other) || expr_uses(index->end, other);
}

static bool bounds_another(const Solver *s, const Var *index) {
  for (int i = 0; i < s->open.count; i++)
    if (range_uses(s->open.items[i], index)) return true;
  return false;
}

// Testing that an index is in a window, as `j in i - 2..i + 3`, would make the sum over `i` long.
static bool can_solve_for(const Solver *s, const Var *index) {
  return !bounds_another(s, index) && (is_size_expr(index->start) || is_size_expr(index->end));
}

static void require(Solver *s, const Expr *condition) {
  s->guard = new_and(s->g, s->guard, condition);
}

static void settle(Solver *s, const Var *index, const Expr *value) {
  const Grad *g = s->g;
  s->open = without(g, s->open, index);
  s->value = new_replaced(g, s->value, index, value);
  if (s->guard) s->guard = new_replaced(g, s->guard, index, value);
  for (int axis = 0; axis < s->rank; axis++)
    s->subscripts[axis] = new_replaced(g, s->subscripts[axis], index, value);
}

static void settle_in_range(Solver *s, const Var *index, const Expr *value) {
  require(s, new_within(s->g, new_var(s->g, index), index->start, index->end));
  settle(s, index, value);
}

// `h * D + d`, with d in 0..D.
static bool solve_digits(Solver *s, const Expr *subscript, VarList used, const Expr *at) {
  const Grad *g = s->g;
  for (int pair = 0; pair < used.count * used.count; pair++) {
    const Var *high = used.items[pair / used.count], *low = used.items[pair % used.count];
    Line outer = line_in(g, subscript, high);
    if (high == low || !outer.slope || !is_size_expr(outer.slope)) continue;
    Line inner = line_in(g, outer.rest, low);
    if (fixed_slope(g, inner) != 1 || !is_number(low->start, 0) ||
        !has_extent(g, low, outer.slope) || !can_solve_for(s, high) || !can_solve_for(s, low))
      continue;
    const Expr *offset = new_apply(g, OP_SUB, at, inner.rest);
    require(s, new_apply(g, OP_GREATER, outer.slope, new_int(g, 0)));
    settle(s, low, new_apply(g, OP_MOD, offset, outer.slope));
    settle_in_range(s, high, new_apply(g, OP_FLOOR_DIV, offset, outer.slope));
    return true;
  }
  return false;
}

// The longest index should be solved for, and the short ones summed. Sizes are not known yet, so it
// is taken to be the first whose range has a size of the dimension, or else has any size.
static const Var *longest_index(const Solver *s, const Expr *subscript, VarList used,
                                const Expr *dimension) {
  const Var *best = NULL;
  double most = -1;
  for (int i = 0; i < used.count; i++) {
    const Var *index = used.items[i];
    if (!can_solve_for(s, index) || !fixed_slope(s->g, line_in(s->g, subscript, index))) continue;
    Dimensions *dimensions = s->g->checker->dimensions;
    int64_t number = 0;
    double length =
        dimensions_find_number(dimensions, index_extent(s->g, index), &number)
            ? (double)number
            : 1e30 * (1 + dimensions_share_a_variable(dimensions, index->end, dimension));
    if (length <= most) continue;
    best = index;
    most = length;
  }
  return best;
}

static bool solve_line(Solver *s, const Expr *subscript, const Expr *at, const Expr *dimension) {
  const Grad *g = s->g;
  VarList used = used_among(g, subscript, s->open);
  if (solve_digits(s, subscript, used, at)) return true;
  const Var *index = longest_index(s, subscript, used, dimension);
  if (!index) return false;
  Line line = line_in(g, subscript, index);
  int64_t slope = fixed_slope(g, line);
  const Expr *offset =
      slope > 0 ? new_apply(g, OP_SUB, at, line.rest) : new_apply(g, OP_SUB, line.rest, at);
  const Expr *step = slope > 0 ? line.slope : new_apply(g, OP_NEGATE, line.slope, NULL);
  if (slope != 1 && slope != -1) {
    require(s, new_apply(g, OP_EQUAL, new_apply(g, OP_MOD, offset, step), new_int(g, 0)));
    offset = new_apply(g, OP_FLOOR_DIV, offset, step);
  }
  settle_in_range(s, index, offset);
  return true;
}

// `(i + k) % N`, with i in 0..N, as `?? wrap` makes.
static bool solve_wrap(Solver *s, const Expr *subscript, const Expr *at, const Expr *dimension) {
  const Grad *g = s->g;
  if (!sizes_match(g, subscript->apply.operands[1], dimension)) return false;
  for (int i = 0; i < s->open.count; i++) {
    const Var *index = s->open.items[i];
    Line line = line_in(g, subscript->apply.operands[0], index);
    if (fixed_slope(g, line) != 1 || !can_solve_for(s, index) ||
        !covers_dimension(g, new_var(g, index), dimension))
      continue;
    settle(s, index, new_apply(g, OP_MOD, new_apply(g, OP_SUB, at, line.rest), dimension));
    return true;
  }
  return false;
}

// `i // 4` is x for the four values `4 * x + part`.
static bool solve_quotient(Solver *s, const Expr *subscript, const Expr *at,
                           const Expr *dimension) {
  const Grad *g = s->g;
  const Expr *divisor = subscript->apply.operands[1];
  const Expr *zero = new_int(g, 0), *whole = subscript->apply.operands[0];
  Dimensions *dimensions = g->checker->dimensions;
  if (!is_size_expr(divisor) || !dimensions_exceed(dimensions, divisor, zero, 0)) return false;
  if (!dimensions_exceed(dimensions, divisor, zero, 1)) {
    // `i // 0` is 0, as if the divisor were past every i.
    if (whole->kind != EXPR_VAR || !is_number(whole->var->start, 0) ||
        !index_is_uniform(whole->var))
      return false;
    divisor = new_select(g, new_apply(g, OP_GREATER, divisor, zero), divisor, whole->var->end);
  }
  const Var *part = new_index(g, "part", zero, divisor);
  at = new_apply(g, OP_ADD, new_apply(g, OP_MUL, at, divisor), new_var(g, part));
  if (!solve_line(s, whole, at, dimension)) return false;
  LIST_PUSH(g->arena, &s->open, part);
  return true;
}

static bool is_loop_var(const Expr *expr, void *unused) {
  (void)unused;
  return expr->kind == EXPR_VAR && expr->var->kind == VAR_LOOP;
}

// A subscript that moves with a loop stays, so that an iteration touches only what it read.
static void solve_axis(Solver *s, int axis, const Expr *dimension) {
  const Grad *g = s->g;
  const Expr *subscript = s->subscripts[axis];
  VarList used = used_among(g, subscript, s->open);
  if (used.count == 0 || expr_find(subscript, is_loop_var, NULL)) return;
  const Var *own = new_index(g, used.items[0]->name, new_int(g, 0), dimension);
  const Expr *at = new_var(g, own);
  bool is_solved = is_operation(subscript, OP_MOD) ? solve_wrap(s, subscript, at, dimension)
                   : is_operation(subscript, OP_FLOOR_DIV)
                       ? solve_quotient(s, subscript, at, dimension)
                       : solve_line(s, subscript, at, dimension);
  if (!is_solved) return;
  s->subscripts[axis] = at;
  LIST_PUSH(g->arena, &s->free, own);
}

// The open indices that a subscript still uses join the store, with those that their ranges use.
static void free_remaining(Solver *s) {
  VarList needed = {0}, open = s->open;
  for (int i = open.count - 1; i >= 0; i--) {
    bool is_needed = false;
    for (int axis = 0; axis < s->rank; axis++)
      is_needed |= expr_uses(s->subscripts[axis], open.items[i]);
    for (int n = 0; n < needed.count; n++) is_needed |= range_uses(needed.items[n], open.items[i]);
    if (is_needed) LIST_PUSH(s->g->arena, &needed, open.items[i]);
  }
  for (int i = needed.count - 1; i >= 0; i--) {
    LIST_PUSH(s->g->arena, &s->free, needed.items[i]);
    s->open = without(s->g, s->open, needed.items[i]);
  }
}

static bool has_data_ranges(const Solver *s) {
  for (int i = 0; i < s->open.count; i++)
    if (!is_index_expr(s->open.items[i]->start) || !is_index_expr(s->open.items[i]->end))
      return true;
  return false;
}

static void keep_whole_axes(Solver *s, const Array *array) {
  for (int axis = 0; axis < s->rank; axis++) {
    const Expr *subscript = s->subscripts[axis];
    if (!covers_dimension(s->g, subscript, array->dims[axis]) ||
        !LIST_HAS(&s->open, subscript->var))
      continue;
    LIST_PUSH(s->g->arena, &s->free, subscript->var);
    s->open = without(s->g, s->open, subscript->var);
  }
}

// Such as the query in `QKV[t, 0, d]`.
static bool picks_among_few(const Expr *subscript, const Expr *dimension) {
  enum { FEW = 4 };
  return subscript->kind == EXPR_CONSTANT && dimension->kind == EXPR_CONSTANT &&
         dimension->constant.i <= FEW;
}

// With one point for each row, as in `Z[n, Label[n]]`, the row's elements test `c == Label[n]`.
static const Path *search_rows(Solver *s, const Array *array, const Path *path) {
  for (int axis = 0; axis < s->rank; axis++) {
    if (is_index_expr(s->subscripts[axis]) &&
        !picks_among_few(s->subscripts[axis], array->dims[axis]))
      continue;
    const Var *own = new_index(s->g, text_format(s->g->arena, "dim%d", axis), new_int(s->g, 0),
                               array->dims[axis]);
    path =
        path_guard(s->g, path, new_apply(s->g, OP_EQUAL, new_var(s->g, own), s->subscripts[axis]));
    s->subscripts[axis] = new_var(s->g, own);
    LIST_PUSH(s->g->arena, &s->free, own);
  }
  return path;
}

// Whether it reaches each element once. Its indices are then put in the array's order.
static bool order_if_whole(Solver *s, const Array *array) {
  VarList ordered = {0};
  for (int axis = 0; axis < s->rank; axis++) {
    const Expr *subscript = s->subscripts[axis];
    if (!covers_dimension(s->g, subscript, array->dims[axis]) || LIST_HAS(&ordered, subscript->var))
      return false;
    LIST_PUSH(s->g->arena, &ordered, subscript->var);
  }
  if (s->free.count != ordered.count) return false;
  s->free = ordered;
  return true;
}

bool solve_gather(Grad *g, const Contribution *contribution, bool may_search, Gather *gather) {
  const Expr *source = contribution->source;
  const Array *array = source->kind == EXPR_READ ? source->read.array : &(Array){0};
  const Path *path = contribution->path;
  Solver s = {g, path_index_list(g, path), .rank = array->rank};
  s.subscripts = NEW_ARRAY(g->arena, const Expr *, s.rank);
  bool uses_data = false;
  for (int axis = 0; axis < s.rank; axis++) {
    s.subscripts[axis] = source->read.subscripts[axis];
    uses_data |= !is_index_expr(s.subscripts[axis]);
  }
  if (has_data_ranges(&s)) return false;
  keep_whole_axes(&s, array);
  if (may_search && s.open.count == 0)
    path = search_rows(&s, array, path);
  else if (uses_data)
    return false;
  s.value = path_close(g, path, NULL, LOCALS | GUARDS | SEEDS, contribution->value);
  for (int axis = 0; axis < s.rank; axis++) solve_axis(&s, axis, array->dims[axis]);
  free_remaining(&s);
  bool is_whole = order_if_whole(&s, array);
  *gather = (Gather){s.subscripts, s.free, s.open, s.guard, s.value, is_whole};
  return true;
}
