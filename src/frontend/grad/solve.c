// Solves a read's subscripts for its indices, so that each element of the adjoint gathers its own
// contributions, with no atomics. The indices that are left are summed:
//
//   Y[i] = sum[k](X[2 * i + k] * F[k])
//   dX[x] = sum[k]((x - k) % 2 == 0 && i in range ? dY[i] * F[k] : 0), with i = (x - k) // 2
#include "frontend/grad/grad.h"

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

// A subscript that moves with a loop stays, so that an iteration touches only what it read.
static void solve_axis(Solver *s, int axis, const Expr *dimension) {
  const Grad *g = s->g;
  const Expr *subscript = s->subscripts[axis];
  VarList used = used_among(g, subscript, s->open);
  if (used.count == 0 || uses_loop(subscript)) return;
  const Var *own = new_index(g, used.items[0]->name, new_int(g, 0), dimension);
  const Expr *at = new_var(g, own);
  bool is_solved = expr_applies(subscript, OP_MOD) ? solve_wrap(s, subscript, at, dimension)
                   : expr_applies(subscript, OP_FLOOR_DIV)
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
