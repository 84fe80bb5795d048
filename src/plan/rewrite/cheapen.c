// Using the freedoms that the language gives over floats.
//
// A division by something that varies less often than its dividend uses the reciprocal, which is
// then computed once. One correcting step makes the product the true quotient. That step is left
// out where every result is stored in 16 bits, unless a last bit could decide something. Rather
// than trace each quotient through memory, a program with any such decision corrects all of them.
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

typedef struct {
  bool decides_exactly; // it rounds a float, casts one to an integer, or tests two for equality
  bool has_thresholds;  // it orders floats, or applies a function whose domain has an edge
  bool has_wide_result;
} Survey;

static bool is_exact_decision(const Term *term) {
  static const Op EXACT[] = {OP_FLOOR, OP_CEIL,  OP_ROUND,     OP_TRUNC, OP_FLOOR_DIV,
                             OP_MOD,   OP_EQUAL, OP_NOT_EQUAL, OP_FMOD};
  if (term->kind == TERM_CAST) return !type_is_float(term->type);
  return term_applies_any(term, EXACT, COUNT_OF(EXACT));
}

// Such as `x / n >= 0.5`, or the NaN of `sqrt(0.5 - x / n)`.
static bool has_threshold(const Term *term) {
  static const Op EDGED[] = {OP_LESS, OP_LESS_EQUAL, OP_GREATER,  OP_GREATER_EQUAL,
                             OP_SIGN, OP_SQRT,       OP_RSQRT,    OP_LOG,
                             OP_LOG2, OP_LOG10,      OP_LOG1P,    OP_POW,
                             OP_ASIN, OP_ACOS,       OP_COPYSIGN, OP_ATAN2};
  if (term->kind == TERM_REDUCE) return monoid_finds_index(term->monoid);
  return term->has_read && term_applies_any(term, EDGED, COUNT_OF(EDGED));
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
    for (int n = 0; n < parts.count; n++) {
      const Term *part = parts.items[n];
      if (!part->operands.count || !type_is_float(part->operands.items[0]->type)) continue;
      survey->decides_exactly |= is_exact_decision(part);
      survey->has_thresholds |= has_threshold(part);
    }
  }
}

static const Term *times_reciprocal(const Term *x, const Term *y) {
  return term_binary(OP_MUL, x, term_binary(OP_DIV, term_int(y->terms, y->type, 1), y));
}

static const Term *use_reciprocal(const Term *term, void *context) {
  const Plan *plan = context;
  if (!term_applies(term, OP_DIV) || term->method) return term;
  const Term *x = term->operands.items[0];
  const Term *y = term->operands.items[1];
  // One division after a whole reduction costs nothing.
  if (!term_varies_more(x, y) || term_is_large_reduction(x)) return term;
  bool is_rough = plan->allows_rough_quotients;
  if ((is_rough || term_is_power_of_two(y)) && term_is_modest(y)) return times_reciprocal(x, y);
  if (term->type != TYPE_F32) return term;
  return term_with_method(term, is_rough ? METHOD_ROUGH_RECIPROCAL : METHOD_RECIPROCAL);
}

const Term *plan_use_reciprocals(const Plan *plan, const Term *term) {
  if (plan->switched_off & SWITCH_OFF_REWRITES) return term;
  return term_rewrite(term, use_reciprocal, (void *)plan);
}

static void rewrite_tasks(const Plan *plan, const TaskList *tasks) {
  for (int i = 0; i < tasks->count; i++) {
    Task *task = tasks->items[i];
    rewrite_tasks(plan, &task->body);
    if (task->effect) task->effect = plan_use_reciprocals(plan, task->effect);
  }
}

void cheapen_floats(Plan *plan, TaskList *tasks) {
  if (plan->switched_off & SWITCH_OFF_REWRITES) return;
  Survey survey = {0};
  survey_tasks(tasks, &survey);
  plan->is_low_precision = !survey.has_wide_result && !survey.decides_exactly;
  plan->allows_rough_quotients = plan->is_low_precision && !survey.has_thresholds;
  rewrite_tasks(plan, tasks);
}
