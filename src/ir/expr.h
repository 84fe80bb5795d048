// Questions about a Program's expressions.
#ifndef IR_EXPR_H
#define IR_EXPR_H

#include "ir/program.h"

typedef bool ExprTest(const Expr *expr, void *context);

// The first expression within `expr`, itself and its reductions' ranges included, that passes the
// test; or null. A test that never passes visits them all.
const Expr *expr_find(const Expr *expr, ExprTest *test, void *context);
// The same over a statement, with its ranges and the body of a loop.
const Expr *statement_find(const Statement *statement, ExprTest *test, void *context);

bool expr_uses(const Expr *expr, const Var *var);

// Whether it is `a * var + b` as written, with the variable in neither `a` nor `b`. `a` may be 0.
bool expr_is_linear(const Expr *expr, const Var *var);

#endif
