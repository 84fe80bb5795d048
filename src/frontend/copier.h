// The one walk that copies a checked expression. A variable is bound in one place, so a copy binds
// its own. Rules say what else changes: copies.c only renames, and call/copy.c puts a callee's
// expression in its caller's terms.
#ifndef FRONTEND_COPIER_H
#define FRONTEND_COPIER_H

#include "frontend/checker.h"

typedef struct Copier Copier;

// An Expr that a rule is given is the copy, but still has the original's operands.
typedef struct {
  Span (*place)(const Copier *copier, Span span);
  Typed (*use)(Copier *copier, const Var *var, Span span);
  // Makes the variable that `var` then stands for, and leaves the ends of any range in `ends`.
  const Var *(*bind)(Copier *copier, const Var *var, Typed ends[2]);
  // Whether a reduction can do without an index, which then stands for a value. It may be null.
  bool (*drops_index)(Copier *copier, const Var *index, const Typed ends[2]);
  // Sets the array, and returns its subscripts with room for one more.
  Typed *(*locate)(Copier *copier, Expr *read, Typed *subscripts);
  // It may be null, for no folding.
  Typed (*fold_integers)(Checker *checker, Span span, Op op, Typed x, Typed y);
} CopyRules;

struct Copier {
  Checker *checker;
  const CopyRules *rules;
  void *context;   // the rules'
  Table *meanings; // by Var: theirs too, but an entry is put back where its variable's scope ends
  Span blamed;     // for too much work; with no source, the expression at hand is
  VarList reduced; // the new indices of the reductions so far
  int size, depth;
};

// The result is invalid if it passes a limit.
Typed copier_copy(Copier *copier, const Expr *expr);
// `read` lacks its subscripts and its fallback, which are in `parts`.
Typed finish_read(Checker *checker, Expr *read, const Typed *parts, bool has_fallback);

#endif
