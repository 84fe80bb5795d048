// Evaluates the expressions that the host needs before a launch (dimensions, loop bounds and
// defaults), and words the error for an access outside an array.
#include "ir/arguments.h"

#include <string.h>

#include <assert.h>

#include "ir/scalar.h"

static Scalar evaluate_apply(const Expr *expr, Scalar *vars) {
  Op op = expr->apply.op;
  const Expr *const *operands = expr->apply.operands;
  Scalar values[MAX_ARITY] = {expr_evaluate(operands[0], vars)};
  if (op == OP_SELECT) return expr_evaluate(operands[values[0].i ? 1 : 2], vars);
  if ((op == OP_AND && !values[0].i) || (op == OP_OR && values[0].i)) return values[0];
  for (int i = 1; i < op_info(op)->arity; i++) values[i] = expr_evaluate(operands[i], vars);
  return scalar_apply(op, values);
}

// Combines into `total` the points of the reduction's indices from `level` inward.
static Scalar accumulate(const Expr *expr, int level, Scalar total, Scalar *vars) {
  if (level == expr->reduce.indices.count) {
    Scalar operands[] = {total, expr_evaluate(expr->reduce.body, vars)};
    return scalar_apply(monoid_op(expr->reduce.monoid), operands);
  }
  const Var *index = expr->reduce.indices.items[level];
  // The peak of a size runs over the counters of loops, which may be running.
  Scalar outside = vars[index->id];
  int64_t end = expr_evaluate(index->end, vars).i;
  for (int64_t i = expr_evaluate(index->start, vars).i; i < end; i++) {
    vars[index->id] = (Scalar){TYPE_I64, .i = i};
    total = accumulate(expr, level + 1, total, vars);
  }
  vars[index->id] = outside;
  return total;
}

Scalar expr_evaluate(const Expr *expr, Scalar *vars) {
  switch (expr->kind) {
  case EXPR_CONSTANT: return expr->constant;
  case EXPR_VAR: return vars[expr->var->id];
  case EXPR_APPLY: return evaluate_apply(expr, vars);
  case EXPR_CAST: return scalar_cast(expr_evaluate(expr->cast, vars), expr->type);
  case EXPR_LET:
    vars[expr->let.var->id] = expr_evaluate(expr->let.value, vars);
    return expr_evaluate(expr->let.body, vars);
  case EXPR_REDUCE:
    assert(!monoid_finds_index(expr->reduce.monoid));
    return accumulate(expr, 0, monoid_identity(expr->reduce.monoid, expr->type), vars);
  case EXPR_READ:
  case EXPR_SORT:
  case EXPR_SCAN: break;
  }
  assert(!"the host cannot evaluate a read or a scan");
  return (Scalar){expr->type, .i = 0};
}

static bool holds_within(const Precondition *precondition, int level, Scalar *vars) {
  if (level == precondition->loops.count) return expr_evaluate(precondition->condition, vars).i;
  const Var *loop = precondition->loops.items[level];
  int64_t end = expr_evaluate(loop->end, vars).i;
  for (int64_t i = expr_evaluate(loop->start, vars).i; i < end; i++) {
    vars[loop->id] = (Scalar){TYPE_I64, .i = i};
    if (!holds_within(precondition, level + 1, vars)) return false;
  }
  return true;
}

bool precondition_holds(const Precondition *precondition, Scalar *vars) {
  return holds_within(precondition, 0, vars);
}

const char *access_name(const Access *access) {
  return access->array ? access->array->name : "sort";
}

static void report_rank(const Access *access, const Overrun *overrun, Diagnostics *diagnostics) {
  if (overrun)
    diagnostics_error(diagnostics, access->span,
                      "read outside a sort: the rank is %lld, but its range is 0..%lld",
                      (long long)overrun->subscript, (long long)overrun->dimension);
  else
    diagnostics_error(diagnostics, access->span, "read outside a sort: the rank is out of range");
  diagnostics_help(diagnostics,
                   "to give such ranks a value, write 'k < n ? sort[...](...)[k] : 0'");
}

void access_report(const Access *access, const Overrun *overrun, Diagnostics *diagnostics) {
  if (!access->array) {
    report_rank(access, overrun, diagnostics);
    return;
  }
  Arena *arena = diagnostics->arena;
  const char *action = access->is_store ? "store" : "read";
  const char *name = access->array->name;
  const char *subscript = access->array->rank == 1
                              ? "the subscript"
                              : text_format(arena, "subscript %d", access->axis + 1);
  if (overrun)
    diagnostics_error(diagnostics, access->span,
                      "%s outside '%s': %s is %lld, but its range is 0..%lld", action, name,
                      subscript, (long long)overrun->subscript, (long long)overrun->dimension);
  else
    diagnostics_error(diagnostics, access->span, "%s outside '%s': %s is out of range", action,
                      name, subscript);
  const char *written = access->span.source ? access->span.source->text + access->span.start : "";
  if (written[0] == '-' &&
      strspn(written + 1, "0123456789") == (size_t)(access->span.end - access->span.start - 1))
    diagnostics_help(diagnostics, "arrays do not count from their ends; subtract from the size");
  else if (access->is_store && access->array->is_implicit)
    diagnostics_help(diagnostics, "arrays start at 0; declare '%s', and add to its subscript",
                     name);
  else if (access->is_store)
    diagnostics_help(diagnostics, "to skip the points that fall outside, write '%s[...]?'", name);
  else
    diagnostics_help(diagnostics, "to give such reads a value, write '%s[...] ?? 0'", name);
}
