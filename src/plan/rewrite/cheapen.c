// Using the freedoms that the language gives over floats.
//
// A function is computed roughly where every result that depends on it is stored in 16 bits. A
// division by something that varies less often than its dividend uses the reciprocal, which is then
// computed once. One correcting step makes the product the true quotient, and that step is left out
// on the same terms, unless a last bit could decide something.
//
// Tasks that pass values to one another are judged together, so that a value is never rough in one
// and exact in another.
#include "base/sets.h"
#include "plan/analysis/shapes.h"
#include "plan/passes.h"
#include "plan/skeleton/skeleton.h"

// The tensors that tasks write, in disjoint sets. Both arrays go by Tensor.id.
typedef struct {
  Plan *plan;
  int *parents;         // -1 for a tensor that no task writes
  Precision *precision; // of a set's root
  Shapes *shapes;
  Table divisions; // by shape: one that uses no reciprocal
} Survey;

// It rounds a float, casts one to an integer, or tests two for equality.
static bool is_exact_decision(const Term *term) {
  static const Op EXACT[] = {OP_FLOOR, OP_CEIL,  OP_ROUND,     OP_TRUNC, OP_FLOOR_DIV,
                             OP_MOD,   OP_EQUAL, OP_NOT_EQUAL, OP_FMOD};
  if (term->kind == TERM_CAST) return !type_is_float(term->type);
  return term_applies_any(term, EXACT, COUNT_OF(EXACT));
}

// Such as `x / n >= 0.5`, the NaN of `sqrt(0.5 - x / n)`, the pole of `1 / (1 - x / n)`, or the
// phase of a far `sin(x / n)`.
static bool has_threshold(const Term *term) {
  static const Op EDGED[] = {
      OP_LESS,     OP_LESS_EQUAL, OP_GREATER, OP_GREATER_EQUAL, OP_SIGN, OP_SQRT, OP_RSQRT,
      OP_LOG,      OP_LOG2,       OP_LOG10,   OP_LOG1P,         OP_POW,  OP_ASIN, OP_ACOS,
      OP_COPYSIGN, OP_ATAN2,      OP_SIN,     OP_COS,           OP_TAN};
  if (term->kind == TERM_REDUCE || term->kind == TERM_SORT) return monoid_finds_index(term->monoid);
  bool has_pole = term_applies(term, OP_DIV) && term_applies(term->operands.items[1], OP_SUB);
  return term->has_read && (has_pole || term_applies_any(term, EDGED, COUNT_OF(EDGED)));
}

// One division after a whole reduction costs nothing.
static bool wants_reciprocal(const Term *division) {
  const Term *x = division->operands.items[0];
  return term_varies_more(x, division->operands.items[1]) && !term_is_large_reduction(x);
}

static void note_divisions(Task *task, void *context) {
  Survey *survey = context;
  TermList parts = term_find(task->effect, TERM_APPLY);
  for (int i = 0; i < parts.count; i++) {
    if (parts.items[i]->op != OP_DIV || wants_reciprocal(parts.items[i])) continue;
    int shape = shape_number(survey->shapes, parts.items[i]);
    table_put(&survey->divisions, &shape, sizeof shape, parts.items[i]);
  }
}

// In `x[r, c] / t[r] - top[r] / t[r]`, the first quotient must round as the second does.
static bool must_match_division(const Survey *survey, const Term *term) {
  if (!term_applies(term, OP_DIV) || !wants_reciprocal(term)) return false;
  int shape = shape_number(survey->shapes, term);
  return table_get(&survey->divisions, &shape, sizeof shape);
}

static Precision precision_needed(const Survey *survey, const Task *task) {
  const Tensor *target = task_target(task);
  if (target->array && !type_is_narrow_float(target->type)) return PRECISION_FULL;
  Precision precision = PRECISION_ROUGH;
  TermList parts = term_subterms(task->effect);
  for (int i = 0; i < parts.count; i++) {
    const Term *part = parts.items[i];
    if (term_applies(part, OP_BITCAST) && !type_is_float(part->type)) return PRECISION_FULL;
    if (!part->operands.count || !type_is_float(part->operands.items[0]->type)) continue;
    if (is_exact_decision(part)) return PRECISION_FULL;
    if (has_threshold(part) || must_match_division(survey, part))
      precision = PRECISION_TRUE_QUOTIENTS;
  }
  return precision;
}

static void raise_precision(const Survey *survey, int root, Precision precision) {
  if (precision < survey->precision[root]) survey->precision[root] = precision;
}

static void note_target(Task *task, void *context) {
  const Survey *survey = context;
  int id = task_target(task)->id;
  if (survey->parents[id] < 0) survey->precision[id] = PRECISION_ROUGH;
  survey->parents[id] = id;
  raise_precision(survey, id, precision_needed(survey, task));
}

// Errors grow from one iteration to the next.
static void note_loop_state(Task *task, void *survey) {
  raise_precision(survey, task_target(task)->id, PRECISION_FULL);
}

static void join_inputs(Task *task, void *context) {
  const Survey *survey = context;
  int root = set_root(survey->parents, task_target(task)->id);
  TensorList tensors = task_tensors(survey->plan->arena, task);
  for (int i = 0; i < tensors.count; i++) {
    if (survey->parents[tensors.items[i]->id] < 0) continue;
    int other = set_root(survey->parents, tensors.items[i]->id);
    raise_precision(survey, root, survey->precision[other]);
    survey->parents[other] = root;
  }
}

static const Term *times_reciprocal(const Term *x, const Term *y) {
  return term_binary(OP_MUL, x, term_binary(OP_DIV, term_int(y->terms, y->type, 1), y));
}

static const Term *cheapen_division(const Term *term, bool is_rough) {
  const Term *x = term->operands.items[0];
  const Term *y = term->operands.items[1];
  if (!wants_reciprocal(term)) return term;
  if ((is_rough || term_is_power_of_two(y)) && term_is_modest(y)) return times_reciprocal(x, y);
  if (term->type != TYPE_F32) return term;
  return term_with_method(term, is_rough ? METHOD_ROUGH_RECIPROCAL : METHOD_RECIPROCAL);
}

static const Term *cheapen(const Term *term, void *context) {
  static const Op HAVE_ROUGH_FORMS[] = {OP_EXP, OP_ERF, OP_ERFC, OP_TANH, OP_SIGMOID};
  Precision precision = *(Precision *)context;
  if (term->method) return term;
  if (term_applies(term, OP_DIV)) return cheapen_division(term, precision == PRECISION_ROUGH);
  bool is_rough = precision != PRECISION_FULL && term->type == TYPE_F32 &&
                  term_applies_any(term, HAVE_ROUGH_FORMS, COUNT_OF(HAVE_ROUGH_FORMS));
  return is_rough ? term_with_method(term, METHOD_ROUGH) : term;
}

const Term *term_cheapen(const Term *term, Precision precision) {
  return term_rewrite(term, cheapen, &precision);
}

static void cheapen_task(Task *task, void *context) {
  const Survey *survey = context;
  task->precision = survey->precision[set_root(survey->parents, task_target(task)->id)];
  task->effect = term_cheapen(task->effect, task->precision);
}

void cheapen_floats(Plan *plan, TaskList *tasks) {
  if (plan->switched_off & SWITCH_OFF_REWRITES) return;
  Survey survey = {plan,
                   NEW_ARRAY(plan->arena, int, plan->tensors.count),
                   NEW_ARRAY(plan->arena, Precision, plan->tensors.count),
                   shapes_by_value(plan->arena, tasks),
                   {.arena = plan->arena}};
  for (int i = 0; i < plan->tensors.count; i++) survey.parents[i] = -1;
  tasks_visit(tasks, note_divisions, &survey);
  tasks_visit(tasks, note_target, &survey);
  for (int i = 0; i < tasks->count; i++)
    tasks_visit(&tasks->items[i]->body, note_loop_state, &survey);
  tasks_visit(tasks, join_inputs, &survey);
  tasks_visit(tasks, cheapen_task, &survey);
}
