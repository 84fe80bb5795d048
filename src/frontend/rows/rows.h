// What the files that finish scans, softmax and logsumexp share. Each of those is a row: it looks
// along a whole row of points.
#ifndef FRONTEND_ROWS_H
#define FRONTEND_ROWS_H

#include "frontend/checker.h"
#include "ir/expr.h"

// A variable in scope.
typedef struct {
  const Var *var;
  const Expr *value; // of a local name; null for an index
  bool is_taken_in;  // by a row, which may have been its only use
} Local;

typedef struct {
  Checker *checker;
  Table names; // of the kernel's arrays: how many later ones were numbered after each
  StatementList *block;
  const Statement *statement;
  const Expr *condition; // the store's, once that is finished itself
  LIST(Local) scope;     // outermost first
  bool is_certain;       // every point of the statement evaluates this, so it may be stored first
} Rows;

// ---- Making expressions ----

static inline const Expr *make(const Rows *rows, Expr expr) {
  return arena_copy(rows->checker->arena, &expr, 1, sizeof expr);
}

static inline const Expr *make_var(const Rows *rows, const Var *var) {
  return make(rows, (Expr){EXPR_VAR, var->type, var->span, .var = var});
}

// `y` is null for one operand.
static inline const Expr *make_apply(const Rows *rows, Op op, const Expr *x, const Expr *y) {
  return make(rows,
              (Expr){EXPR_APPLY, op_result_type(op, x->type), x->span, .apply = {op, {x, y}}});
}

static inline const Expr *make_select(const Rows *rows, const Expr *test, const Expr *yes,
                                      const Expr *no) {
  return make(rows,
              (Expr){EXPR_APPLY, yes->type, yes->span, .apply = {OP_SELECT, {test, yes, no}}});
}

static inline const Expr *make_let(const Rows *rows, Local local, const Expr *body) {
  return make(
      rows, (Expr){EXPR_LET, body->type, body->span, .let = {local.var, local.value, body, NULL}});
}

// ---- finish.c ----

bool is_row(const Expr *expr, void *unused);
// The row's body under the store's condition and within the local names that it uses, so that it
// can stand in another statement. `indices` gets those in scope that it or the row uses.
const Expr *row_body_alone(Rows *rows, const Expr *row, VarList *indices);

// ---- softmax.c ----

// Whether the parts of a softmax or a logsumexp can be stored ahead of its statement.
bool can_store_parts(const Rows *rows, const Expr *row);
const Expr *soft_in_temporaries(Rows *rows, const Expr *row);
// The result must be copied before it is used, as its reductions bind the row's own indices.
const Expr *soft_in_place(Rows *rows, const Expr *row, const Expr *score);
// Makes a causal softmax over `j in 0..i + 1` one over `j in 0..L, j < i + 1`, whose parts can be
// stored, and so fused.
void square_triangle(const Rows *rows, Store *store, Var *index);

#endif
