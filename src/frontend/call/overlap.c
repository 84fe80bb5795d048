// Whether slices can share an element. Two are apart if in some dimension all that one reaches lies
// below the other, as with `A[k]` and `A[i] where i in k + 1..N`, or if they differ in their
// remainders, as `X[2 * i]` and `X[2 * i + 1]` do.
#include "base/integer.h"
#include "frontend/call/call.h"

static Typed apply(Call *call, Op op, Typed x, Typed y) {
  return size_apply(call->checker, call->node->span, op, x, y);
}

static Typed number(Call *call, int64_t value) {
  return typed_int(call->checker, call->node->span, value);
}

static Typed own(Call *call, const Expr *expr) { return copy_own(call, (Typed){.expr = expr}); }

static bool is_proved(Call *call, Typed condition) {
  return typed_is_valid(condition) && sizes_decide(call, condition.expr) == VERDICT_TRUE;
}

static bool find_number(const Call *call, Typed value, int64_t *found) {
  return typed_is_valid(value) &&
         dimensions_find_number(call->checker->dimensions, value.expr, found);
}

// ---- One subscript ----

// How much it grows with the counter; invalid unless that is linear.
static Typed slope_of(Call *call, Typed value, const Var *counter) {
  if (!expr_is_linear(value.expr, counter)) return (Typed){0};
  return apply(call, OP_SUB, copy_at(call, value.expr, false, counter, number(call, 1)),
               copy_at(call, value.expr, false, counter, number(call, 0)));
}

// Its greatest or least value as one counter runs; invalid if that is not known.
static Typed extreme_along(Call *call, Typed value, const Var *counter, bool is_greatest) {
  if (!typed_is_valid(value) || !expr_uses(value.expr, counter)) return value;
  Typed slope = slope_of(call, value, counter), zero = number(call, 0);
  bool rises = is_proved(call, apply(call, OP_LESS_EQUAL, zero, slope));
  if (!rises && !is_proved(call, apply(call, OP_LESS_EQUAL, slope, zero))) return (Typed){0};
  Typed at = rises == is_greatest ? apply(call, OP_SUB, own(call, counter->end), number(call, 1))
                                  : own(call, counter->start);
  return copy_at(call, value.expr, false, counter, at);
}

// The same over all the call's points.
static Typed extreme(Call *call, Typed value, bool is_greatest) {
  for (int i = call->indices.count - 1; i >= 0; i--)
    value = extreme_along(call, value, call->indices.items[i]->var, is_greatest);
  return value;
}

// The same over the loops around it too.
static Typed extreme_ever(Call *call, Typed value, bool is_greatest) {
  value = extreme(call, value, is_greatest);
  for (int i = call->loops.count - 1; i >= 0; i--)
    value = extreme_along(call, value, call->loops.items[i], is_greatest);
  return value;
}

bool overlap_is_inside(Call *call, const Slice *slice) {
  for (int axis = 0; axis < slice->array->rank; axis++) {
    Typed subscript = slice->subscripts[axis];
    if (!typed_is_valid(subscript)) continue;
    Typed least = extreme_ever(call, subscript, false), most = extreme_ever(call, subscript, true);
    if (!is_proved(call, apply(call, OP_LESS_EQUAL, number(call, 0), least)) ||
        !is_proved(call, apply(call, OP_LESS, most, own(call, slice->array->dims[axis]))))
      return false;
  }
  return true;
}

// ---- One slice ----

// The index among `open` whose step is at least `least`, and smallest; or -1.
static int next_digit(Call *call, Typed subscript, IndexSet open, Typed least, Typed *step) {
  int found = -1;
  for (int i = 0; i < call->indices.count; i++) {
    if (!(open >> i & 1)) continue;
    Typed slope = slope_of(call, subscript, call->indices.items[i]->var);
    if (!is_proved(call, apply(call, OP_LESS_EQUAL, least, slope)))
      slope = apply(call, OP_SUB, number(call, 0), slope);
    if (!is_proved(call, apply(call, OP_LESS_EQUAL, least, slope))) continue;
    if (found >= 0 && !is_proved(call, apply(call, OP_LESS, slope, *step))) continue;
    found = i;
    *step = slope;
  }
  return found;
}

// Whether the subscript tells all these indices, as `b * H + h` does if `h` runs over `H`: each
// steps further than those before it reach.
static bool determines(Call *call, Typed subscript, IndexSet open) {
  Typed reach = number(call, 1), step = {0};
  while (open) {
    int at = next_digit(call, subscript, open, reach, &step);
    if (at < 0) return false;
    open &= ~((IndexSet)1 << at);
    Typed index = typed_of_var(call->checker, call->node->span, call->indices.items[at]->var);
    Typed length = apply(call, OP_SUB, extreme(call, index, true), extreme(call, index, false));
    reach = apply(call, OP_MUL, step, apply(call, OP_ADD, length, number(call, 1)));
  }
  return true;
}

bool overlap_keeps_points_apart(Call *call, const Slice *slice) {
  IndexSet open = call_all_indices(call);
  for (IndexSet before = 0; open && open != before;) {
    before = open;
    for (int axis = 0; axis < slice->array->rank; axis++) {
      Typed subscript = slice->subscripts[axis];
      IndexSet used = 0;
      for (int i = 0; i < call->indices.count && typed_is_valid(subscript); i++)
        used |= (IndexSet)expr_uses(subscript.expr, call->indices.items[i]->var) << i;
      if (determines(call, subscript, used & open)) open &= ~used;
    }
  }
  return !open;
}

// ---- Two slices ----

static bool remainders_differ(Call *call, Typed a, Typed b) {
  int64_t gap = 0, stride = 0;
  if (!find_number(call, apply(call, OP_SUB, a, b), &gap)) return false;
  for (int i = 0; i < call->indices.count; i++) {
    int64_t slope = 0;
    const Var *index = call->indices.items[i]->var;
    if (!find_number(call, slope_of(call, a, index), &slope) || !expr_is_linear(b.expr, index))
      return false;
    stride = int_gcd(stride, slope);
  }
  return stride ? gap % stride != 0 : gap != 0;
}

// Adds a way to be apart, if it is proved or the host can test it.
static Typed or_if_known(Call *call, Typed so_far, Typed way) {
  if (!typed_is_valid(way)) return so_far;
  Verdict verdict = sizes_decide(call, way.expr);
  bool helps = verdict == VERDICT_TRUE || (verdict == VERDICT_OPEN && typed_is_uniform(way));
  return helps ? apply(call, OP_OR, so_far, way) : so_far;
}

// A condition under which they share no element. It is the constant false if none is known.
static Typed apartness(Call *call, const Slice *a, const Slice *b) {
  Checker *checker = call->checker;
  Typed yes = typed_constant(checker, call->node->span, type_highest(TYPE_BOOL));
  Typed apart = typed_constant(checker, call->node->span, type_lowest(TYPE_BOOL));
  if (a->array != b->array) return yes;
  for (int axis = 0; axis < a->array->rank; axis++) {
    Typed x = a->subscripts[axis], y = b->subscripts[axis];
    if (!typed_is_valid(x) || !typed_is_valid(y) || is_proved(call, apply(call, OP_EQUAL, x, y)))
      continue;
    if (remainders_differ(call, x, y)) return yes;
    apart = or_if_known(call, apart,
                        apply(call, OP_LESS, extreme(call, x, true), extreme(call, y, false)));
    apart = or_if_known(call, apart,
                        apply(call, OP_LESS, extreme(call, y, true), extreme(call, x, false)));
  }
  return apart;
}

bool overlap_is_impossible(Call *call, const Slice *a, const Slice *b) {
  return is_proved(call, apartness(call, a, b));
}

static bool are_the_same(Call *call, const Slice *a, const Slice *b) {
  bool is_same = a->array == b->array;
  for (int axis = 0; is_same && axis < a->array->rank; axis++) {
    Typed x = a->subscripts[axis], y = b->subscripts[axis];
    is_same =
        (!typed_is_valid(x) && !typed_is_valid(y)) || is_proved(call, apply(call, OP_EQUAL, x, y));
  }
  return is_same;
}

// ---- The call ----

static bool require_apart(Call *call, const Operand *inout, const Operand *other) {
  Checker *checker = call->checker;
  Typed apart = apartness(call, inout->slice, other->slice);
  bool is_testable = typed_is_valid(apart) && !typed_is_constant(apart);
  for (int i = 0; i < call->indices.count && is_testable; i++) {
    const Index *index = call->indices.items[i];
    apart = or_if_known(call, apart, apply(call, OP_LESS_EQUAL, index->end, index->start));
  }
  const char *complaint = text_format(
      checker->arena, "'%s' stores to '%s', which %s '%s'", call_name(call),
      node_quote(checker, inout->node),
      are_the_same(call, inout->slice, other->slice) ? "is also given as" : "may overlap",
      are_the_same(call, inout->slice, other->slice) ? other->parameter->name.text
                                                     : node_quote(checker, other->node));
  if (sizes_require(call,
                    (Precondition){inout->node->span, apart.expr, .complaint[0].text = complaint}))
    return true;
  if (checker_has_stopped(checker)) return false;
  diagnostics_note(checker->diagnostics, other->node->span, "the other is here");
  diagnostics_help(checker->diagnostics,
                   other->formal->role == ARRAY_OUTPUT
                       ? "an inout argument must share no element with a target"
                       : "an inout argument must share no element with another; pass a copy");
  return false;
}

static bool require_own_elements(Call *call, const Operand *inout) {
  Checker *checker = call->checker;
  if (overlap_keeps_points_apart(call, inout->slice)) return true;
  if (checker_has_stopped(checker)) return false;
  diagnostics_error(checker->diagnostics, inout->node->span,
                    "'%s' stores to '%s', which may be the same at two points of this call",
                    call_name(call), node_quote(checker, inout->node));
  IndexSet lacking = call_all_indices(call) & ~points_used_by_slice(call, inout->slice);
  if (lacking)
    diagnostics_note(checker->diagnostics, call->indices.items[__builtin_ctzll(lacking)]->var->span,
                     "the call runs for each '%s', which is not among its subscripts",
                     call->indices.items[__builtin_ctzll(lacking)]->var->name);
  diagnostics_help(checker->diagnostics,
                   "to run the calls one after another, put them in a 'for' loop");
  return false;
}

static bool check_pair(Call *call, const Operand *first, const Operand *second) {
  if (!second->slice || first->slice->array != second->slice->array) return true;
  if (first->formal->role == ARRAY_INOUT) return require_apart(call, first, second);
  if (second->formal->role == ARRAY_INOUT) return require_apart(call, second, first);
  if (first->formal->role != ARRAY_OUTPUT || !are_the_same(call, first->slice, second->slice))
    return true;
  diagnostics_error(
      call->checker->diagnostics, second->node->span, "'%s' is the target of both '%s' and '%s'",
      node_quote(call->checker, second->node), first->formal->name, second->formal->name);
  return false;
}

bool overlap_check(Call *call) {
  for (int i = 0; i < call->count && !checker_has_stopped(call->checker); i++) {
    const Operand *operand = &call->operands[i];
    if (!operand->slice) continue;
    if (operand->formal->role == ARRAY_INOUT && !require_own_elements(call, operand)) return false;
    checker_charge(call->checker, call->node->span, call->count - i);
    for (int n = i + 1; n < call->count; n++)
      if (!check_pair(call, operand, &call->operands[n])) return false;
  }
  return !checker_has_stopped(call->checker);
}
