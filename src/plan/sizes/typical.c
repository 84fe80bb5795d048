// The call that is planned for when there is no real one.
#include "base/integer.h"
#include "ir/scalar.h"
#include "plan/planner.h"

// Open sizes are round, and as large as they can be while every array stays within 2^28 elements.
enum { TYPICAL_ELEMENTS = 1 << 28, LARGEST_TYPICAL = 1 << 24, MATRIX_SIDE = 4096 };

static const Assumption *find_assumption(const Var *var, const Assumption *assumptions, int count) {
  for (int i = 0; i < count; i++)
    if (assumptions[i].var == var) return &assumptions[i];
  return NULL;
}

static void set_vars(const Program *program, const Assumption *assumptions, int count, int64_t open,
                     Scalar *vars) {
  for (int i = 0; i < program->sizes.count; i++) {
    const Var *size = program->sizes.items[i];
    const Assumption *assumed = find_assumption(size, assumptions, count);
    int64_t value = assumed ? assumed->value : open;
    vars[size->id] = scalar_from_int(TYPE_I64, size->is_fixed ? size->fixed : value);
  }
  enum { TYPICAL_PARAMETER = 64 };
  for (int i = 0; i < program->scalars.count; i++) {
    const Var *scalar = program->scalars.items[i];
    vars[scalar->id] = scalar_from_int(scalar->type, TYPICAL_PARAMETER);
  }
  for (int i = 0; i < program->scalars.count; i++) {
    const Var *scalar = program->scalars.items[i];
    const Assumption *assumed = find_assumption(scalar, assumptions, count);
    if (assumed)
      vars[scalar->id] = scalar_from_int(scalar->type, assumed->value);
    else if (scalar->default_value)
      vars[scalar->id] = expr_evaluate(scalar->default_value, vars);
  }
}

// Returns the most elements in any of them.
static double set_views(const Program *program, const Arguments *arguments) {
  double most = 0;
  for (int i = 0; i < program->signature_array_count; i++) {
    const Array *array = program->arrays.items[i];
    View *view = &arguments->views[i];
    double elements = 1;
    for (int d = array->rank - 1; d >= 0; d--) {
      view->shape[d] = int_max(expr_evaluate(array->dims[d], arguments->vars).i, 0);
      view->strides[d] = elements < 0x1p62 ? (int64_t)elements : 0;
      elements *= (double)view->shape[d];
    }
    if (elements > most) most = elements;
  }
  return most;
}

static bool uses_guess(const Expr *expr, const bool *is_guessed) {
  if (expr->kind == EXPR_VAR) return is_guessed[expr->var->id];
  if (expr->kind == EXPR_CAST) return uses_guess(expr->cast, is_guessed);
  if (expr->kind != EXPR_APPLY) return expr->kind != EXPR_CONSTANT;
  for (int i = 0; i < op_info(expr->apply.op)->arity; i++)
    if (uses_guess(expr->apply.operands[i], is_guessed)) return true;
  return false;
}

// A default is no guess, unless it is computed from one.
static bool *find_guessed(Arena *arena, const Program *program, const Assumption *assumptions,
                          int count) {
  bool *is_guessed = NEW_ARRAY(arena, bool, program->vars.count);
  for (int i = 0; i < program->vars.count; i++) {
    const Var *var = program->vars.items[i];
    is_guessed[i] = !var->is_fixed && !find_assumption(var, assumptions, count);
  }
  for (int i = 0; i < program->scalars.count; i++) {
    const Var *scalar = program->scalars.items[i];
    if (scalar->default_value && !uses_guess(scalar->default_value, is_guessed))
      is_guessed[scalar->id] = false;
  }
  return is_guessed;
}

const Arguments *planner_typical_arguments(Arena *arena, const Program *program,
                                           const Assumption *assumptions, int count) {
  enum { SMALLEST_TYPICAL = 16 };
  Arguments *arguments = NEW(arena, Arguments);
  arguments->vars = NEW_ARRAY(arena, Scalar, program->vars.count);
  arguments->views = NEW_ARRAY(arena, View, program->signature_array_count);
  arguments->is_guessed = find_guessed(arena, program, assumptions, count);
  int64_t open = LARGEST_TYPICAL;
  for (;; open = open > MATRIX_SIDE ? MATRIX_SIDE : open / 2) {
    set_vars(program, assumptions, count, open, arguments->vars);
    if (set_views(program, arguments) <= TYPICAL_ELEMENTS) return arguments;
    if (open == SMALLEST_TYPICAL) break;
  }
  // The sizes that the user gave are large by themselves, so shrinking the others says nothing.
  set_vars(program, assumptions, count, MATRIX_SIDE, arguments->vars);
  set_views(program, arguments);
  return arguments;
}
