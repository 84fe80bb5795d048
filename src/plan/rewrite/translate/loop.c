// From a loop to a task. A condition is tested at the end of the iteration before, where it can
// share a launch with the statements that it depends on:
//
//   for t in 0..T while X[t] > 0 {      t_goes_on = 0 < T && X[0] > 0
//     ...                               for t in 0..T while t_goes_on {
//   }                                     ...
//                                         t_goes_on = t + 1 < T && X[t + 1] > 0
//                                       }
#include "plan/rewrite/translate/translator.h"

// Adds the task that says whether the iteration `turn` runs.
static void add_test(Translator *translator, const Task *loop, const Poly *turn, TaskList *tasks) {
  Plan *plan = translator->plan;
  const Var *var = loop->counter->var;
  const Term *is_in_range = term_less(plan->terms, turn, loop->end);
  Surroundings outside = translator->around;
  translate_assume(translator, is_in_range, true);
  translator->values[var->id] = term_index(plan->terms, turn);
  translator->tested_loop = var;
  const Term *holds = translate_expr(translator, var->condition);
  translator->tested_loop = NULL;
  translator->around = outside;

  Task *test = plan_add_task(plan, loop->goes_on->name, var->condition->span);
  if (!term_is_safe(holds)) holds = term_binary(OP_AND, is_in_range, holds);
  test->effect = term_store(term_read(plan->terms, loop->goes_on, NULL), holds);
  translate_limit_points(translator, test);
  LIST_PUSH(plan->arena, tasks, test);
}

// Its kernels then need no compiling, and its temporaries no memory.
static bool never_runs(Plan *plan, const Task *loop) {
  const Poly *trips = poly_sub(loop->end, loop->start);
  return poly_is_steady(trips) && class_require_within(&plan->class, trips, INT64_MIN, 0);
}

void translate_loop(Translator *translator, const Statement *statement, TaskList *tasks) {
  Plan *plan = translator->plan;
  const Var *var = statement->loop.var;
  Task *loop = NEW(plan->arena, Task);
  *loop = (Task){.name = var->name, .span = statement->span};
  loop->start = translate_size(translator, var->start);
  loop->end = translate_size(translator, var->end);
  if (var->counts_segments && never_runs(plan, loop)) return;
  Symbol counter = {SYMBOL_VAR, var->name, loop->start, poly_add_int(loop->end, -1), .var = var};
  loop->counter = symbol_create(plan->algebra, counter);
  if (var->condition) {
    const char *name = text_format(plan->arena, "%s_goes_on", var->name);
    loop->goes_on = plan_add_tensor(plan, name, TYPE_BOOL, NULL, 0);
    loop->goes_on->loop = translator->around.loop;
    loop->goes_on->ends_loop = true;
    add_test(translator, loop, loop->start, tasks);
  }
  translator->values[var->id] = term_index(plan->terms, loop->counter->poly);

  Surroundings outside = translator->around;
  loop->trips = translate_extent(translator, var, loop->start, loop->end);
  translate_enter(translator, loop->counter, loop->trips);
  translator->around.loop = loop->counter;
  // A subscript may overrun in an iteration that never comes.
  translator->around.is_regular &= !var->condition;
  loop->body = translate_block(translator, &statement->loop.body);
  if (var->condition) add_test(translator, loop, poly_add_int(loop->counter->poly, 1), &loop->body);
  translator->around = outside;
  LIST_PUSH(plan->arena, tasks, loop);
}
