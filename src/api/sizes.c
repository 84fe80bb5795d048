// A dimension that is linear in one unknown size gives that size: evaluating it with the size at 0
// and at 1 finds the two coefficients. Dimensions that are a size alone go first, so that a message
// blames the more intricate one. Then the others and the scalars' defaults are gone through until
// nothing more is learnt, and at last every dimension is checked against the values found.
#include "api/sizes.h"

#include <inttypes.h>
#include <math.h>

#include "api/parameters.h"
#include "base/integer.h"
#include "ir/expr.h"
#include "ir/scalar.h"

static bool is_known(const Binding *binding, const Var *var) {
  return binding->origins[var->id].kind != ORIGIN_NONE;
}

// ---- What a size expression depends on ----

typedef struct {
  const Binding *binding;
  const VarList *granted; // count as known
  VarList known;
} Survey;

// Indices and local names are bound within the expression.
static bool is_unknown(const Expr *expr, void *context) {
  const Survey *survey = context;
  return expr->kind == EXPR_VAR && expr->var->kind != VAR_INDEX && expr->var->kind != VAR_LET &&
         !is_known(survey->binding, expr->var) && !LIST_HAS(survey->granted, expr->var);
}

// A variable that `expr` needs, that has no value yet and that is not granted; or null.
static const Var *first_unknown_but(const Binding *binding, const Expr *expr, VarList granted) {
  const Expr *found = expr_find(expr, is_unknown, &(Survey){binding, .granted = &granted});
  return found ? found->var : NULL;
}

// Most dimensions are a size alone, and every run asks about each of them.
static const Var *first_unknown(const Binding *binding, const Expr *expr) {
  if (expr->kind == EXPR_VAR && is_known(binding, expr->var)) return NULL;
  return first_unknown_but(binding, expr, (VarList){0});
}

static bool collect_known(const Expr *expr, void *context) {
  Survey *survey = context;
  if (expr->kind == EXPR_VAR && is_known(survey->binding, expr->var) &&
      !LIST_HAS(&survey->known, expr->var))
    LIST_PUSH(survey->binding->arena, &survey->known, expr->var);
  return false;
}

// ---- Messages ----

static void print_shape(const Binding *binding, const Array *array, Text *out) {
  const View *view = &binding->arguments.views[array->id];
  text_printf(out, "[%s]", text_of_integers(out->arena, view->shape, array->rank));
}

static void print_origin(const Binding *binding, const Var *var, Text *out) {
  Origin origin = binding->origins[var->id];
  text_printf(out, "%s = %s ", var->name,
              scalar_text(binding->arena, binding->arguments.vars[var->id]));
  switch (origin.kind) {
  case ORIGIN_NONE:
  case ORIGIN_PASSED: text_add(out, "as given"); break;
  case ORIGIN_FIXED: text_add(out, "as defined"); break;
  case ORIGIN_DEFAULT: text_add(out, "as preset"); break;
  case ORIGIN_ARRAY:
    text_printf(out, "from the shape of '%s', ", origin.array->name);
    print_shape(binding, origin.array, out);
    break;
  }
}

// As ", with K = 5 from the shape of 'B', [5, 2]; N = 2 as given".
static void print_origins(const Binding *binding, const Expr *expr, Text *out) {
  Survey survey = {.binding = binding};
  expr_find(expr, collect_known, &survey);
  for (int i = 0; i < survey.known.count; i++) {
    text_add(out, i ? "; " : ", with ");
    print_origin(binding, survey.known.items[i], out);
  }
}

// Fails with "'A' is declared f32[M, K] and has shape [3, 4], but <problem> (K = 5 from ...)".
static bool was_passed(const Binding *binding, const Array *array) {
  return array->id < binding->program->signature_array_count && binding->kinds[array->id];
}

static hier_status fail_dimension(const Binding *binding, const Array *array, int axis,
                                  const char *problem) {
  Text text = {.arena = binding->arena};
  text_printf(&text, "'%s' is declared ", array->name);
  parameters_print_type(array, &text);
  if (was_passed(binding, array)) {
    text_add(&text, " and has shape ");
    print_shape(binding, array, &text);
  }
  text_printf(&text, ", but %s", problem);
  print_origins(binding, array->dims[axis], &text);
  return FAIL(HIER_ERROR_ARGUMENTS, "%s", text_string(&text));
}

static const char *dimension_text(const Binding *binding, const Array *array, int axis) {
  Text text = {.arena = binding->arena};
  expr_print(array->dims[axis], &text);
  return text_string(&text);
}

static hier_status fail_unknown(const Binding *binding, const Var *var) {
  const Var *cause = var;
  for (int i = 0; cause && cause->default_value && i < binding->program->scalars.count; i++)
    cause = first_unknown(binding, cause->default_value);
  if (cause) var = cause;
  if (var->kind == VAR_SIZE)
    return FAIL(HIER_ERROR_OPEN_SIZE,
                "the arrays do not determine the size '%s', so it must be given a value",
                var->name);
  return FAIL(HIER_ERROR_USAGE, "the scalar '%s' has no default, so it must be given a value",
              var->name);
}

// ---- Solving ----

static int64_t evaluate_at(const Binding *binding, const Expr *dim, const Var *size,
                           int64_t value) {
  binding->arguments.vars[size->id] = (Scalar){TYPE_I64, .i = value};
  return expr_evaluate(dim, binding->arguments.vars).i;
}

static void learn(Binding *binding, const Var *size, int64_t value, const Array *from) {
  binding->arguments.vars[size->id] = (Scalar){TYPE_I64, .i = value};
  binding->origins[size->id] = (Origin){ORIGIN_ARRAY, from};
}

static void solve_plain_dimensions(Binding *binding, const Array *array) {
  for (int axis = 0; axis < array->rank; axis++) {
    const Expr *dim = array->dims[axis];
    if (dim->kind == EXPR_VAR && dim->var->kind == VAR_SIZE && !is_known(binding, dim->var))
      learn(binding, dim->var, binding->arguments.views[array->id].shape[axis], array);
  }
}

static hier_status solve_dimension(Binding *binding, const Array *array, int axis, bool *learnt) {
  const Expr *dim = array->dims[axis];
  const Var *size = first_unknown(binding, dim);
  if (!size || size->kind != VAR_SIZE || !expr_is_linear(dim, size) ||
      first_unknown_but(binding, dim, (VarList){&size, 1, 0}))
    return HIER_OK;
  int64_t given = binding->arguments.views[array->id].shape[axis], slope = 0, rise = 0;
  int64_t base = evaluate_at(binding, dim, size, 0);
  if (__builtin_sub_overflow(evaluate_at(binding, dim, size, 1), base, &slope) || slope == 0 ||
      __builtin_sub_overflow(given, base, &rise))
    return HIER_OK;

  int64_t value = int_floor_div(rise, slope);
  if (int_floor_mod(rise, slope) != 0 || value < 0)
    return fail_dimension(binding, array, axis,
                          text_format(binding->arena, "%s = %" PRId64 " %s '%s'",
                                      dimension_text(binding, array, axis), given,
                                      value < 0 ? "needs a negative" : "leaves a remainder for",
                                      size->name));
  learn(binding, size, value, array);
  *learnt = true;
  return HIER_OK;
}

static bool take_defaults(Binding *binding) {
  bool learnt = false;
  for (int i = 0; i < binding->program->scalars.count; i++) {
    const Var *scalar = binding->program->scalars.items[i];
    const Expr *value = scalar->default_value;
    if (is_known(binding, scalar) || !value || first_unknown(binding, value)) continue;
    binding->arguments.vars[scalar->id] = expr_evaluate(value, binding->arguments.vars);
    binding->origins[scalar->id].kind = ORIGIN_DEFAULT;
    learnt = true;
  }
  return learnt;
}

// ---- Checking ----

// Evaluates sums and products in floating point, where they cannot wrap round to a small number.
static double estimate(const Expr *expr, Scalar *vars) {
  Op op = expr->kind == EXPR_APPLY ? expr->apply.op : OP_SELECT;
  if (op != OP_ADD && op != OP_SUB && op != OP_MUL && op != OP_POW_INT)
    return scalar_to_double(expr_evaluate(expr, vars));
  double a = estimate(expr->apply.operands[0], vars), b = estimate(expr->apply.operands[1], vars);
  return op == OP_ADD ? a + b : op == OP_SUB ? a - b : op == OP_MUL ? a * b : pow(a, b);
}

static hier_status check_dimension(const Binding *binding, const Array *array, int axis) {
  const Expr *dim = array->dims[axis];
  Scalar *vars = binding->arguments.vars;
  if (first_unknown(binding, dim)) return HIER_OK;
  int64_t value = expr_evaluate(dim, vars).i;
  bool overflows = dim->kind == EXPR_APPLY && fabs(estimate(dim, vars)) > (double)INT64_MAX;
  bool is_passed = was_passed(binding, array);
  bool is_right = is_passed ? value == binding->arguments.views[array->id].shape[axis]
                            : value >= 0 || array->is_implicit;
  if (is_right && !overflows) return HIER_OK;

  const char *text = dimension_text(binding, array, axis);
  if (is_passed && text_equal(text, text_format(binding->arena, "%" PRId64, value)))
    return fail_dimension(binding, array, axis,
                          text_format(binding->arena, "dimension %d must be %s", axis + 1, text));
  const char *problem = overflows ? text_format(binding->arena, "%s overflows 64 bits", text)
                                  : text_format(binding->arena, "%s is %" PRId64 "%s", text, value,
                                                value < 0 ? ", which is negative" : "");
  return fail_dimension(binding, array, axis, problem);
}

static hier_status check_arrays(const Binding *binding, int first, int end) {
  const Array *const *arrays = binding->program->arrays.items;
  for (int i = first; i < end; i++)
    for (int axis = 0; axis < arrays[i]->rank; axis++)
      TRY(check_dimension(binding, arrays[i], axis));
  return HIER_OK;
}

static bool can_evaluate(const Binding *binding, const Precondition *precondition) {
  const VarList *loops = &precondition->loops;
  for (int i = 0; i < loops->count; i++)
    if (first_unknown_but(binding, loops->items[i]->start, *loops) ||
        first_unknown_but(binding, loops->items[i]->end, *loops))
      return false;
  return !first_unknown_but(binding, precondition->condition, *loops);
}

static hier_status check_precondition(const Binding *binding, const Precondition *precondition) {
  Scalar *vars = binding->arguments.vars;
  if (!can_evaluate(binding, precondition) || precondition_holds(precondition, vars))
    return HIER_OK;
  Text problem = {.arena = binding->arena}, rendered = {.arena = binding->arena};
  for (int i = 0; i < COUNT_OF(precondition->complaint); i++) {
    Phrase phrase = precondition->complaint[i];
    if (phrase.text) text_add(&problem, phrase.text);
    if (phrase.value) text_printf(&problem, "%" PRId64, expr_evaluate(phrase.value, vars).i);
  }
  print_origins(binding, precondition->condition, &problem);
  Diagnostics diagnostics = {.arena = binding->arena};
  diagnostics_error(&diagnostics, precondition->span, "%s", text_string(&problem));
  diagnostics_render(&diagnostics, &rendered, false);
  return FAIL(HIER_ERROR_ARGUMENTS, "%.*s", (int)rendered.length - 1, text_string(&rendered));
}

hier_status sizes_solve(Binding *binding) {
  const Program *program = binding->program;
  const Array *const *arrays = program->arrays.items;
  for (int i = 0; i < program->signature_array_count; i++)
    if (binding->kinds[i]) solve_plain_dimensions(binding, arrays[i]);
  for (bool learnt = true; learnt;) {
    learnt = take_defaults(binding);
    for (int i = 0; i < program->signature_array_count; i++)
      for (int axis = 0; axis < arrays[i]->rank && binding->kinds[i]; axis++)
        TRY(solve_dimension(binding, arrays[i], axis, &learnt));
  }
  TRY(check_arrays(binding, 0, program->signature_array_count));
  for (int i = 0; i < program->preconditions.count; i++)
    TRY(check_precondition(binding, &program->preconditions.items[i]));
  return check_arrays(binding, program->signature_array_count, program->arrays.count);
}

// ---- Answers ----

hier_status sizes_find_value(const Binding *binding, const Var *size, int64_t *value) {
  if (!is_known(binding, size)) return fail_unknown(binding, size);
  *value = binding->arguments.vars[size->id].i;
  return HIER_OK;
}

hier_status sizes_find_shape(const Binding *binding, const Array *array, int64_t *shape) {
  for (int axis = 0; axis < array->rank; axis++) {
    if (binding->kinds[array->id]) {
      shape[axis] = binding->arguments.views[array->id].shape[axis];
      continue;
    }
    const Var *unknown = first_unknown(binding, array->dims[axis]);
    if (unknown) return fail_unknown(binding, unknown);
    shape[axis] = expr_evaluate(array->dims[axis], binding->arguments.vars).i;
  }
  return HIER_OK;
}

hier_status sizes_check_complete(const Binding *binding) {
  const VarList *lists[] = {&binding->program->scalars, &binding->program->sizes};
  for (int i = 0; i < COUNT_OF(lists); i++)
    for (int j = 0; j < lists[i]->count; j++)
      if (!is_known(binding, lists[i]->items[j])) return fail_unknown(binding, lists[i]->items[j]);
  return HIER_OK;
}
