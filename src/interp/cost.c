// Estimates the interpreter's work before it starts, to show progress and to choose between
// checking every element and checking a sample. Each index is taken at the middle of its range.
#include "interp/machine.h"

// A range that depends on data is not looked at.
enum { GUESSED_LENGTH = 32 };
// Storing an element's uncertainty takes time, and five times the memory of an f64.
enum { STEPS_TO_SETTLE = 6 };

// Binds the index to the middle of its range, notes the range's length, and returns it.
static double enter(Machine *machine, const Var *index, double *lengths) {
  Range range = {0, GUESSED_LENGTH, false};
  if (facts_is_plain(index->start) && facts_is_plain(index->end))
    range = evaluate_range(machine, index);
  machine->scope.vars[index->id] = value_index(range.start / 2 + range.end / 2);
  return lengths[index->id] = fmax((double)range.end - (double)range.start, 0);
}

static double cost_of_expr(Machine *machine, const Expr *expr, double points, double *lengths);

static double cost_of_terms(Machine *machine, const Terms *terms, double points, double *lengths) {
  for (int i = 0; i < terms->indices->count; i++)
    points *= enter(machine, terms->indices->items[i], lengths);
  bool is_line = terms->line_count > 0 &&
                 lengths[terms->indices->items[terms->indices->count - 1]->id] >= GUESSED_LENGTH;
  for (int i = 0; i < terms->line_count; i++)
    is_line &= !machine->tracks_errors || terms->lines[i]->read.array->role == ARRAY_INPUT;
  return is_line ? points * 0.6 : cost_of_expr(machine, terms->body, points, lengths);
}

// At how many of the points the variables have new values.
static double count_distinct(const VarList *uses, double points, const double *lengths) {
  double distinct = 1;
  for (int i = 0; i < uses->count; i++)
    distinct *= uses->items[i]->kind == VAR_INDEX ? lengths[uses->items[i]->id] : points;
  return fmin(points, distinct);
}

static double cost_of_sort(Machine *machine, const Expr *expr, double points, double *lengths) {
  double length = 1;
  for (int i = 0; i < expr->reduce.indices.count; i++)
    length *= enter(machine, expr->reduce.indices.items[i], lengths);
  double keys = length * count_distinct(facts_key_uses(machine, expr), points, lengths);
  return 2 * points + cost_of_expr(machine, expr->reduce.rank, points, lengths) +
         cost_of_expr(machine, expr->reduce.body, keys, lengths) + keys * steps_to_sort(length);
}

static double cost_of_reduction(Machine *machine, const Expr *expr, double points,
                                double *lengths) {
  double distinct = count_distinct(facts_uses(machine, expr), points, lengths);
  const Terms *terms =
      facts_terms(machine, expr->reduce.monoid, &expr->reduce.indices, expr->reduce.body);
  return 2 * points + cost_of_terms(machine, terms, distinct, lengths);
}

// The steps that evaluating the expression at `points` points takes.
static double cost_of_expr(Machine *machine, const Expr *expr, double points, double *lengths) {
  double cost = points;
  switch (expr->kind) {
  case EXPR_CONSTANT:
  case EXPR_VAR: break;
  case EXPR_READ:
    for (int axis = 0; axis < expr->read.array->rank; axis++)
      if (expr->read.subscripts[axis]->kind != EXPR_VAR)
        cost += cost_of_expr(machine, expr->read.subscripts[axis], points, lengths);
    break;
  case EXPR_APPLY:
    for (int i = 0; i < op_info(expr->apply.op)->arity; i++)
      cost += cost_of_expr(machine, expr->apply.operands[i], points, lengths);
    break;
  case EXPR_CAST: cost += cost_of_expr(machine, expr->cast, points, lengths); break;
  case EXPR_LET:
    machine->scope.vars[expr->let.var->id] = value_exact((Scalar){expr->let.var->type, .u = 0});
    cost += cost_of_expr(machine, expr->let.value, points, lengths) +
            cost_of_expr(machine, expr->let.body, points, lengths);
    break;
  case EXPR_REDUCE: cost += cost_of_reduction(machine, expr, points, lengths); break;
  case EXPR_SORT: cost += cost_of_sort(machine, expr, points, lengths); break;
  case EXPR_SCAN: cost += points + cost_of_expr(machine, expr->reduce.body, points, lengths); break;
  }
  return cost;
}

static double cost_of_settling(Machine *machine, const Store *store, const double *lengths) {
  if (!machine->tracks_errors || !type_is_float(store->target->type)) return 0;
  double elements = 1;
  for (int i = 0; i < store->indices.count; i++) {
    bool moves = false;
    for (int axis = 0; axis < store->target->rank; axis++)
      moves |= facts_depends(machine, store->subscripts[axis], store->indices.items[i]);
    if (moves) elements *= lengths[store->indices.items[i]->id];
  }
  return STEPS_TO_SETTLE * elements;
}

static double cost_of_statements(Machine *machine, const StatementList *statements,
                                 double *lengths) {
  double cost = 1;
  for (int i = 0; i < statements->count; i++) {
    const Statement *statement = statements->items[i];
    switch (statement->kind) {
    case STATEMENT_DECLARE: {
      // A large temporary that is barely used must not pass for a small problem.
      Contents contents = {.array = statement->declare};
      contents_shape(machine, &contents);
      cost += (double)contents_count(&contents) / 4;
      break;
    }
    case STATEMENT_STORE: {
      const Store *store = &statement->store;
      Terms plain = {.body = store->value, .indices = &store->indices};
      const Terms *terms = store->combines
                               ? facts_terms(machine, store->monoid, &store->indices, store->value)
                               : &plain;
      cost += cost_of_terms(machine, terms, 1, lengths);
      if (store->condition)
        cost += cost_of_terms(machine, &(Terms){store->condition, &store->indices, .rounding = 0},
                              1, lengths);
      cost += cost_of_settling(machine, store, lengths);
      break;
    }
    case STATEMENT_FOR: {
      double turns = enter(machine, statement->loop.var, lengths);
      if (statement->loop.var->condition) turns = fmin(turns, 1);
      if (turns > 0) cost += turns * cost_of_statements(machine, &statement->loop.body, lengths);
      break;
    }
    }
  }
  return cost;
}

double cost_of_program(Machine *machine) {
  double *lengths = NEW_ARRAY(&machine->arena, double, machine->program->vars.count);
  return cost_of_statements(machine, &machine->program->body, lengths);
}
