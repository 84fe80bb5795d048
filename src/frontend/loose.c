// Loose floats: those made of literals and integers alone, such as `0.1` or `A[i] / n`. They have
// no type of their own, so they are built in f64, and their use decides whether they stay so:
//
//   floor(A[i] / n)     keeps    floor(f64(A[i]) / f64(n))
//   X[i] + A[i] / n     narrows  X[i] + f32(A[i]) / f32(n)
//
// A temporary or a function's argument that holds one may have many uses. It stays f64 if any of
// them keeps it, which is known only at the end of the kernel.
#include "frontend/checker.h"
#include "ir/scalar.h"

struct Holder {
  Type *type;  // of the temporary or the variable
  Expr *value; // no other holder's, so it may be changed in place
  bool is_kept;
  LIST(Expr *) casts; // of its reads, to f32
};

static bool is_table_element(const Expr *expr) {
  return expr->kind == EXPR_READ && expr->read.array->role == ARRAY_TABLE && !expr->read.fallback;
}

bool loose_is_literal(Typed value) {
  if (!value.is_loose) return false;
  return is_table_element(value.expr) ||
         (typed_is_constant(value) && !(value.holds & HOLDS_VARIABLE));
}

Typed loose_from(Checker *checker, Typed value) {
  if (value.is_loose) return value;
  value = typed_cast(checker, value, TYPE_F64);
  value.is_loose = typed_is_valid(value);
  value.has_elements = !typed_is_uniform(value);
  return value;
}

bool op_decides(Op op) {
  return op_rounds(op) || op == OP_FLOOR_DIV || op == OP_MOD || op == OP_FMOD || op == OP_SIGN ||
         op_info(op)->class == OP_CLASS_COMPARE;
}

// ---- Holders ----

const Expr *loose_hold(Checker *checker, const void *owner, Type *type, Typed value) {
  Holder *holder = NEW(checker->arena, Holder);
  holder->type = type;
  holder->value = arena_copy(checker->arena, value.expr, 1, sizeof *value.expr);
  table_put_pointer(&checker->holder_of, owner, holder);
  LIST_PUSH(checker->arena, &checker->holders, holder);
  return holder->value;
}

// Null unless the expression reads one.
static Holder *find_holder(const Checker *checker, const Expr *expr) {
  if (expr->kind == EXPR_VAR) return table_get_pointer(&checker->holder_of, expr->var);
  return expr->kind == EXPR_READ ? table_get_pointer(&checker->holder_of, expr->read.array) : NULL;
}

// ---- Keeping and narrowing ----

// Finds the places of the operands that are loose too, and returns their number.
static int find_loose_parts(Expr *expr, const Expr **parts[MAX_ARITY]) {
  int count = 0;
  switch (expr->kind) {
  case EXPR_CONSTANT:
  case EXPR_VAR:
  case EXPR_CAST: break;
  case EXPR_READ:
    if (expr->read.fallback) parts[count++] = &expr->read.fallback;
    break;
  case EXPR_APPLY:
    for (int i = 0; i < op_info(expr->apply.op)->arity; i++)
      if (expr->apply.operands[i]->type == TYPE_F64) parts[count++] = &expr->apply.operands[i];
    break;
  case EXPR_LET: parts[count++] = &expr->let.body; break;
  case EXPR_REDUCE:
  case EXPR_SORT:
  case EXPR_SCAN: parts[count++] = &expr->reduce.body; break;
  }
  return count;
}

// Whether it is f64 whatever its use: it has rounded something, or it is a table's element or the
// sum of a mean of 64-bit integers.
static bool is_always_wide(const Expr *expr) {
  if (is_table_element(expr)) return true;
  if (expr->kind == EXPR_REDUCE) return expr->reduce.body->kind == EXPR_CAST;
  return expr->kind == EXPR_APPLY && op_decides(expr->apply.op);
}

void loose_keep(Checker *checker, const Expr *expr) {
  checker_charge(checker, expr->span, 1);
  if (is_always_wide(expr)) return;
  Holder *holder = find_holder(checker, expr);
  if (holder) holder->is_kept = true;
  Expr copy = *expr;
  const Expr **parts[MAX_ARITY];
  int count = find_loose_parts(&copy, parts);
  for (int i = 0; i < count; i++) loose_keep(checker, *parts[i]);
}

static const Expr *narrowed(Checker *checker, const Expr *expr);

static void narrow_in_place(Checker *checker, Expr *expr) {
  checker_charge(checker, expr->span, 1);
  bool converts_itself = expr->kind == EXPR_READ && expr->read.fallback;
  Holder *holder = converts_itself ? NULL : find_holder(checker, expr);
  if (holder || is_always_wide(expr)) {
    const Expr *wide = arena_copy(checker->arena, expr, 1, sizeof *expr);
    *expr = (Expr){EXPR_CAST, TYPE_F32, expr->span, .cast = wide};
    if (holder) LIST_PUSH(checker->arena, &holder->casts, expr);
    return;
  }
  const Expr **parts[MAX_ARITY];
  int count = find_loose_parts(expr, parts);
  for (int i = 0; i < count; i++) *parts[i] = narrowed(checker, *parts[i]);
  expr->type = TYPE_F32;
  if (expr->kind != EXPR_CONSTANT) return;
  warn_of_literal(checker, expr, TYPE_F32);
  expr->constant = scalar_cast(expr->constant, TYPE_F32);
}

static const Expr *narrowed(Checker *checker, const Expr *expr) {
  Expr *copy = arena_copy(checker->arena, expr, 1, sizeof *expr);
  narrow_in_place(checker, copy);
  return copy;
}

// The type that it is computed in, on its way to `to`.
static Type computing_type(const Checker *checker, Typed value, Type to) {
  if (!type_is_float(to)) return TYPE_F64;
  return loose_is_literal(value) ? type_widened(to) : type_meet(to, checker_float_type(checker));
}

Typed loose_settled(Checker *checker, Typed value, Type to) {
  Type type = computing_type(checker, value, to);
  value.is_loose = value.has_elements = false;
  if (typed_is_constant(value) && type_is_float(to)) warn_of_literal(checker, value.expr, to);
  if (type == TYPE_F64) {
    loose_keep(checker, value.expr);
    return value;
  }
  value.expr = narrowed(checker, value.expr);
  value.size += value.expr->kind == EXPR_CAST;
  if (checker->floats != FLOATS_OF_SIZE) value.holds |= HOLDS_NARROW_FLOAT;
  return value;
}

static void narrow_holder(Checker *checker, const Holder *holder) {
  *holder->type = TYPE_F32;
  narrow_in_place(checker, holder->value);
  for (int i = 0; i < holder->casts.count; i++) {
    Expr *cast = holder->casts.items[i];
    *cast = *cast->cast;
    cast->type = TYPE_F32;
  }
}

// A holder's value reads only older holders, so each has seen all of its uses when its turn comes.
void loose_settle_holders(Checker *checker) {
  while (checker->holders.count > 0 && checker->floats == FLOATS_F32) {
    const Holder *holder = checker->holders.items[--checker->holders.count];
    if (holder->is_kept)
      loose_keep(checker, holder->value);
    else
      narrow_holder(checker, holder);
  }
  checker->holders.count = 0;
}
