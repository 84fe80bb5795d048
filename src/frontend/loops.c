// Checks loops. One with a step becomes a loop that counts its iterations:
//
//   for t in a..b by s { ... t ... }      for t in 0..ceil((b - a) / s) { ... a + t * s ... }
#include "frontend/checker.h"
#include "ir/expr.h"

void precondition_set_loops(Arena *arena, Precondition *precondition, const VarList *all) {
  VarList used = {0};
  for (int i = all->count - 1; i >= 0; i--) {
    bool is_used = expr_uses(precondition->condition, all->items[i]);
    for (int n = 0; n < used.count; n++)
      is_used |= expr_uses(used.items[n]->start, all->items[i]) ||
                 expr_uses(used.items[n]->end, all->items[i]);
    if (is_used) LIST_PUSH(arena, &used, all->items[i]);
  }
  precondition->loops = (VarList){0};
  for (int i = used.count - 1; i >= 0; i--) LIST_PUSH(arena, &precondition->loops, used.items[i]);
}

static Typed check_step(Checker *checker, const Node *node) {
  static const char COMPLAINT[] = "a loop's step cannot be 0";
  Typed step =
      signs_saturated(checker, check_size_expression(checker, node, "a loop's step"), TYPE_I64);
  if (typed_is_int(step, 0)) {
    diagnostics_error(checker->diagnostics, node->span, "%s", COMPLAINT);
    return (Typed){0};
  }
  if (!typed_is_valid(step) || typed_is_constant(step) || checker_has_stopped(checker)) return step;
  Typed moves =
      typed_apply_two(checker, node->span, OP_NOT_EQUAL, step, typed_int(checker, node->span, 0));
  Precondition precondition = {node->span, moves.expr, .complaint[0].text = COMPLAINT};
  precondition_set_loops(checker->arena, &precondition, &checker->loops);
  LIST_PUSH(checker->arena, &checker->program->preconditions, precondition);
  return step;
}

// ceil((end - start) / step), of either sign. Nothing is lost if that is negative.
static Typed count_steps(Checker *checker, Span span, Typed start, Typed end, Typed step) {
  if (typed_is_int(step, -1)) return typed_apply_two(checker, span, OP_SUB, start, end);
  Typed one = typed_int(checker, span, 1);
  Typed sign =
      typed_apply_two(checker, span, OP_MAX, typed_apply_two(checker, span, OP_MIN, step, one),
                      typed_int(checker, span, -1));
  Typed reach = typed_apply_two(checker, span, OP_SUB,
                                typed_apply_two(checker, span, OP_SUB, end, start), sign);
  if (typed_is_constant(step) && step.expr->constant.i < 0) {
    reach = typed_apply(checker, span, OP_NEGATE, &reach);
    step = typed_apply(checker, span, OP_NEGATE, &step);
  }
  return typed_apply_two(checker, span, OP_ADD,
                         typed_apply_two(checker, span, OP_FLOOR_DIV, reach, step), one);
}

// Sets the variable's range, and returns what its name stands for.
static Typed check_range(Checker *checker, const Clause *clause, Var *var) {
  const Node *binder = clause->value;
  Typed start = check_size_expression(checker, binder->children[0], "a loop's bound");
  Typed end = check_size_expression(checker, binder->children[1], "a loop's bound");
  convert_range(checker, &start, &end);
  Typed value = typed_of_var(checker, var->span, var);
  Typed step = clause->step ? check_step(checker, clause->step) : typed_int(checker, var->span, 1);
  if (typed_is_constant(step) && step.expr->constant.i > 0) warn_of_range(checker, binder, true);
  if (!typed_is_int(step, 1)) {
    end = count_steps(checker, binder->span, start, end, step);
    value = typed_is_int(step, -1)
                ? typed_apply_two(checker, var->span, OP_SUB, start, value)
                : typed_apply_two(checker, var->span, OP_ADD, start,
                                  typed_apply_two(checker, var->span, OP_MUL, value, step));
    start = typed_int(checker, binder->span, 0);
  }
  var->start = start.expr;
  var->end = end.expr;
  return value;
}

static const Expr *check_loop_condition(Checker *checker, const Node *node) {
  FreeNames names = {.seen.arena = checker->arena};
  scope_collect_free_names(checker, node, &names);
  for (int i = 0; i < names.list.count; i++) {
    if (!free_name_is_index(names.list.items[i])) continue;
    Name name = names.list.items[i]->name;
    diagnostics_error(checker->diagnostics, name.span,
                      "a loop's condition is one bool, so it cannot have the free index '%s'",
                      name.text);
    diagnostics_help(checker->diagnostics, "to go on while it holds anywhere, write 'max[%s](%s)'",
                     name.text, node_quote(checker, node));
    return NULL;
  }
  return check_condition(checker, node).expr;
}

void check_loop(Checker *checker, const Clause *clause, StatementList *block) {
  const Node *binder = clause->value;
  if (checker->loops.count == MAX_LOOP_NESTING) {
    checker_pass_limit(checker, binder->span, "loops are nested more than %d deep",
                       MAX_LOOP_NESTING);
    return;
  }
  int mark = checker->locals.count;
  Var *var = checker_add_var(checker, VAR_LOOP, binder->name, TYPE_I64);
  Typed value = check_range(checker, clause, var);
  scope_define(checker, BINDING_VALUE, binder->name, "a loop's variable")->value = value;
  Statement *loop = add_statement(checker, block, STATEMENT_FOR, clause->span);
  loop->loop.var = var;
  if (clause->condition) var->condition = check_loop_condition(checker, clause->condition);
  LIST_PUSH(checker->arena, &checker->loops, var);
  for (int i = 0; i < clause->body.count; i++)
    check_statement(checker, clause->body.items[i], &loop->loop.body);
  checker->loops.count--;
  scope_release(checker, mark);
}
