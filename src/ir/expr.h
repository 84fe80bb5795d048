// Searching and rebuilding a Program's expressions.
#ifndef IR_EXPR_H
#define IR_EXPR_H

#include "ir/program.h"

static inline bool expr_applies(const Expr *expr, Op op) {
  return expr->kind == EXPR_APPLY && expr->apply.op == op;
}
const Expr *expr_without_casts(const Expr *expr);

typedef bool ExprTest(const Expr *expr, void *context);

// The first expression within `expr`, itself and its reductions' ranges included, that passes the
// test; or null. A test that never passes visits them all.
const Expr *expr_find(const Expr *expr, ExprTest *test, void *context);
// The same over a statement, with its ranges and the body of a loop.
const Expr *statement_find(const Statement *statement, ExprTest *test, void *context);
// Such a test, which sets `is_read[id]`, an array of bool, for each array that is read.
bool expr_mark_read(const Expr *expr, void *is_read);

// A scan uses the index that it runs along, whatever its body does.
bool expr_uses(const Expr *expr, const Var *var);

// Whether it is a bitcast of a narrow float, which a launcher keeps in an f32. No size holds one.
bool expr_needs_device(const Expr *expr);

// The expression with each operand replaced by what `change` makes of it, in the order that they
// are evaluated. The ranges of its indices are not operands. It is copied only if one changes.
typedef const Expr *ExprChange(const Expr *operand, void *context);
const Expr *expr_with_operands(Arena *arena, const Expr *expr, ExprChange *change, void *context);

// Whether it is `a * var + b` as written, with the variable in neither `a` nor `b`. `a` may be 0.
bool expr_is_linear(const Expr *expr, const Var *var);

#endif
