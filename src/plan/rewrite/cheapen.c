// Using the freedoms that the language gives over floats.
//
// A division by something that varies less often than its dividend becomes a multiplication by the
// reciprocal, which the CUDA compiler then hoists. That is forbidden where the quotient decides
// something exactly, and rather than trace each quotient through memory, a program with any such
// decision keeps all of its divisions.
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

typedef struct {
  bool decides_exactly; // it rounds a float, casts one to an integer, or tests two for equality
  bool has_wide_result;
} Survey;

static bool is_exact_decision(const Term *term) {
  if (!term->operands.count || !type_is_float(term->operands.items[0]->type)) return false;
  if (term->kind == TERM_CAST) return !type_is_float(term->type);
  static const Op EXACT[] = {OP_FLOOR, OP_CEIL,  OP_ROUND,     OP_TRUNC, OP_FLOOR_DIV,
                             OP_MOD,   OP_EQUAL, OP_NOT_EQUAL, OP_FMOD};
  for (int i = 0; i < COUNT_OF(EXACT); i++)
    if (term_applies(term, EXACT[i])) return true;
  return false;
}

static void survey_tasks(const TaskList *tasks, Survey *survey) {
  for (int i = 0; i < tasks->count; i++) {
    const Task *task = tasks->items[i];
    survey_tasks(&task->body, survey);
    // Errors grow from one iteration to the next, so a loop's state gets full precision.
    survey->has_wide_result |= !task->effect;
    if (!task->effect) continue;
    const Tensor *target = task_target(task);
    survey->has_wide_result |=
        target->array && target->type != TYPE_F16 && target->type != TYPE_BF16;
    TermList parts = term_subterms(task->effect);
    for (int n = 0; n < parts.count; n++)
      survey->decides_exactly |= is_exact_decision(parts.items[n]);
  }
}

static bool varies_more(const Term *x, const Term *y) {
  for (int i = 0; i < x->symbols.count; i++)
    if (!symbol_is_host(x->symbols.items[i]) && !term_uses(y, x->symbols.items[i])) return true;
  return false;
}

static const Term *use_reciprocal(const Term *term, void *context) {
  (void)context;
  if (!term_applies(term, OP_DIV)) return term;
  const Term *x = term->operands.items[0];
  const Term *y = term->operands.items[1];
  // One division after a whole reduction costs nothing, and keeps a mean of equal values exact.
  if (!varies_more(x, y) || term_is_large_reduction(x)) return term;
  return term_binary(OP_MUL, x, term_binary(OP_DIV, term_int(term->terms, term->type, 1), y));
}

const Term *plan_use_reciprocals(const Plan *plan, const Term *term) {
  return plan->allows_reciprocals ? term_rewrite(term, use_reciprocal, NULL) : term;
}

static void rewrite_tasks(const Plan *plan, const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    rewrite_tasks(plan, &task->body);
    if (task->effect) task->effect = plan_use_reciprocals(plan, task->effect);
  }
}

void cheapen_floats(Plan *plan, TaskList *tasks) {
  Survey survey = {0};
  survey_tasks(tasks, &survey);
  if (survey.decides_exactly || plan->switched_off & SWITCH_OFF_REWRITES) return;
  plan->is_low_precision = !survey.has_wide_result;
  plan->allows_reciprocals = true;
  rewrite_tasks(plan, tasks);
}
