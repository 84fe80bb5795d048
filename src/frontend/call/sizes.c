// Solves the callee's sizes from the operands' dimensions, as expressions in the caller's. A
// dimension `a * S + b` gives `S = (given - b) // a`, once the rest of it is known. Every dimension
// must then equal the operand's; what is neither proved nor refuted becomes a precondition.
#include "frontend/call/call.h"

// ---- Preconditions ----

Verdict sizes_decide(const Call *call, const Expr *condition) {
  Dimensions *dimensions = call->checker->dimensions;
  if (condition->kind == EXPR_CONSTANT) return condition->constant.i ? VERDICT_TRUE : VERDICT_FALSE;
  Op op = condition->apply.op;
  if (op == OP_NOT_EQUAL) return VERDICT_OPEN;
  const Expr *a = condition->apply.operands[0], *b = condition->apply.operands[1];
  if (op == OP_OR) {
    Verdict first = sizes_decide(call, a), second = sizes_decide(call, b);
    return first == VERDICT_FALSE || second == VERDICT_TRUE ? second : first;
  }
  if (op == OP_EQUAL && dimensions_are_equal(dimensions, a, b)) return VERDICT_TRUE;
  if (op == OP_EQUAL)
    return dimensions_exceed(dimensions, a, b, 1) || dimensions_exceed(dimensions, b, a, 1)
               ? VERDICT_FALSE
               : VERDICT_OPEN;
  int gap = op == OP_LESS;
  if (dimensions_exceed(dimensions, b, a, gap)) return VERDICT_TRUE;
  return dimensions_exceed(dimensions, a, b, 1 - gap) ? VERDICT_FALSE : VERDICT_OPEN;
}

bool sizes_require(Call *call, Precondition precondition) {
  Checker *checker = call->checker;
  if (!precondition.condition || checker_has_stopped(checker)) return false;
  Verdict verdict = sizes_decide(call, precondition.condition);
  if (verdict == VERDICT_OPEN) LIST_PUSH(checker->arena, &call->preconditions, precondition);
  if (verdict != VERDICT_FALSE) return true;
  Text message = {.arena = checker->arena};
  for (int i = 0; i < COUNT_OF(precondition.complaint); i++) {
    Phrase phrase = precondition.complaint[i];
    if (phrase.text) text_add(&message, phrase.text);
    if (phrase.value) text_add(&message, expr_quote(checker, phrase.value));
  }
  diagnostics_error(checker->diagnostics, precondition.span, "%s", text_string(&message));
  return false;
}

static bool require_not_negative(Call *call, Span span, const char *subject, Typed value) {
  Checker *checker = call->checker;
  Typed holds = size_apply(checker, span, OP_LESS_EQUAL, typed_int(checker, span, 0), value);
  if (!sizes_require(call, (Precondition){span, holds.expr,
                                          .complaint = {{subject, value.expr},
                                                        {", which is negative", NULL}}}))
    return false;
  dimensions_assume_not_negative(checker->dimensions, value.expr);
  return true;
}

static void inherit(Call *call, const Precondition *theirs) {
  Precondition ours = *theirs;
  ours.span = copy_span(call, theirs->span);
  ours.condition =
      sizes_require_uniform(call, theirs->condition, copy_expr(call, theirs->condition),
                            "what this call needs of its sizes")
          .expr;
  for (int i = 0; i < COUNT_OF(ours.complaint); i++)
    if (ours.complaint[i].value)
      ours.complaint[i].value = copy_expr(call, ours.complaint[i].value).expr;
  sizes_require(call, ours);
}

// Many layers of one model need the same.
static bool is_repeat(Checker *checker, const Precondition *precondition) {
  if (precondition->loops.count > 0) return false;
  Text text = {.arena = checker->arena};
  expr_print(precondition->condition, &text);
  if (table_get_name(&checker->calls->conditions, text_string(&text))) return true;
  table_put_name(&checker->calls->conditions, text_string(&text), precondition);
  return false;
}

void sizes_add_preconditions(Call *call) {
  Checker *checker = call->checker;
  for (int i = 0; i < call->program->preconditions.count; i++)
    inherit(call, &call->program->preconditions.items[i]);
  for (int i = 0; i < call->preconditions.count && !checker_has_stopped(checker); i++) {
    Precondition *precondition = &call->preconditions.items[i];
    VarList loops = call->loops;
    LIST_DETACH(&loops);
    for (int n = 0; n < precondition->loops.count; n++)
      LIST_PUSH(checker->arena, &loops,
                copy_meaning(call, precondition->loops.items[n])->value.expr->var);
    precondition_set_loops(checker->arena, precondition, &loops);
    if (!is_repeat(checker, precondition))
      LIST_PUSH(checker->arena, &checker->program->preconditions, *precondition);
  }
}

// ---- The callee's size expressions ----

static bool is_varying_scalar(const Expr *expr, void *call) {
  return expr->kind == EXPR_VAR && expr->var->kind == VAR_SCALAR &&
         !typed_is_uniform(copy_meaning(call, expr->var)->value);
}

Typed sizes_require_uniform(Call *call, const Expr *original, Typed copy, const char *what) {
  if (typed_is_uniform(copy)) return copy;
  const Expr *use = expr_find(original, is_varying_scalar, call);
  if (!use) return copy;
  const Meaning *meaning = copy_meaning(call, use->var);
  Diagnostics *diagnostics = call->checker->diagnostics;
  diagnostics_error(diagnostics, copy_span(call, use->span),
                    "'%s' is part of %s, so its argument cannot %s", use->var->name, what,
                    meaning->value.holds & HOLDS_READ ? "read an array" : "use an index");
  if (meaning->origin) diagnostics_note(diagnostics, meaning->origin->span, "this is the argument");
  diagnostics_help(diagnostics,
                   "it may use numbers, constants, sizes, scalar parameters and loop variables");
  return (Typed){0};
}

Typed sizes_dimension(Call *call, const Array *array, int axis, bool must_not_be_negative) {
  const Expr *dim = array->dims[axis];
  Typed value = sizes_require_uniform(call, dim, copy_expr(call, dim), "a dimension");
  if (!typed_is_valid(value)) return value;
  const char *subject =
      text_format(call->checker->arena, "dimension %d of '%s' is ", axis + 1, array->name);
  if (must_not_be_negative &&
      !require_not_negative(call, copy_span(call, dim->span), subject, value))
    return (Typed){0};
  return dim->kind == EXPR_VAR ? copy_extent(call, dim) : value;
}

// ---- Solving ----

// The dimension of a temporary may be negative, and then counts as 0.
static Meaning dimension_given(const Call *call, const Operand *operand, int kept) {
  Checker *checker = call->checker;
  Typed dim = operand->binding->dims[slice_axis(operand->slice, kept)];
  Span span = operand->node->span;
  Typed zero = typed_int(checker, span, 0);
  if (!typed_is_valid(zero)) return (Meaning){0};
  if (operand->binding->array->role != ARRAY_TEMPORARY)
    dimensions_assume_not_negative(checker->dimensions, dim.expr);
  bool is_sound = dimensions_exceed(checker->dimensions, dim.expr, zero.expr, 0);
  return (Meaning){is_sound ? dim : size_apply(checker, span, OP_MAX, dim, zero), dim,
                   operand->node};
}

typedef struct {
  const Call *call;
  const Var *but;
} Unknowns;

static bool is_unknown(const Expr *expr, void *context) {
  const Unknowns *unknowns = context;
  return expr->kind == EXPR_VAR && (expr->var->kind == VAR_SIZE || expr->var->kind == VAR_SCALAR) &&
         expr->var != unknowns->but && !copy_meaning(unknowns->call, expr->var);
}

static const Var *first_unknown(const Call *call, const Expr *expr, const Var *but) {
  checker_charge(call->checker, call->node->span, 1);
  const Expr *use = expr_find(expr, is_unknown, &(Unknowns){call, but});
  return use ? use->var : NULL;
}

// `H * D` over `H` is `D`, which a division would hide, since `H` may be 0.
static Typed quotient(Call *call, Span span, Typed product, Typed factor) {
  const Expr *expr = product.expr;
  for (int i = 0; i < 2 && expr_applies(expr, OP_MUL); i++)
    if (dimensions_are_equal(call->checker->dimensions, expr->apply.operands[i], factor.expr))
      return copy_own(call, (Typed){.expr = expr->apply.operands[1 - i]});
  return size_apply(call->checker, span, OP_FLOOR_DIV, product, factor);
}

// Returns whether it gave a size a meaning, which is an invalid one after an error.
static bool solve_dimension(Call *call, const Operand *operand, int axis, bool only_if_plain) {
  Checker *checker = call->checker;
  const Expr *dim = operand->formal->dims[axis];
  const Var *size = first_unknown(call, dim, NULL);
  if (!size || size->kind != VAR_SIZE || (only_if_plain && dim->kind != EXPR_VAR) ||
      first_unknown(call, dim, size) || !expr_is_linear(dim, size))
    return false;
  Meaning given = dimension_given(call, operand, axis);
  if (dim->kind == EXPR_VAR) {
    copy_bind(call, size, given);
    return true;
  }
  Span span = operand->node->span;
  Typed base = copy_at(call, dim, true, size, typed_int(checker, span, 0));
  Typed slope = size_apply(checker, span, OP_SUB,
                           copy_at(call, dim, true, size, typed_int(checker, span, 1)), base);
  Typed rise = size_apply(checker, span, OP_SUB, given.value, base);
  if (!typed_is_valid(slope) || !typed_is_valid(rise) || !typed_is_uniform(slope)) return false;
  int64_t number = 0;
  if (dimensions_find_number(checker->dimensions, slope.expr, &number)) {
    if (number == 0) return false;
    slope = typed_int(checker, span, number);
  }
  Typed value = quotient(call, span, rise, slope);
  const char *subject =
      text_format(checker->arena, "'%s' declares this dimension as %s, so '%s' would be ",
                  call_name(call), expr_quote(checker, dim), size->name);
  if (!require_not_negative(call, span, subject, value)) value = (Typed){0};
  copy_bind(call, size, (Meaning){value, .origin = operand->node});
  return true;
}

static bool solve_from(Call *call, bool targets, bool only_if_plain) {
  bool learnt = false;
  for (int i = 0; i < call->count; i++) {
    const Operand *operand = &call->operands[i];
    if (!operand->slice || operand->is_new || (operand->formal->role == ARRAY_OUTPUT) != targets)
      continue;
    for (int axis = 0; axis < operand->formal->rank; axis++)
      learnt |= solve_dimension(call, operand, axis, only_if_plain);
  }
  return learnt;
}

static bool take_defaults(Call *call) {
  bool learnt = false;
  for (int i = 0; i < call->count; i++) {
    Operand *operand = &call->operands[i];
    if (!operand->scalar || copy_meaning(call, operand->scalar) ||
        first_unknown(call, operand->scalar->default_value, NULL))
      continue;
    operand->value = copy_expr(call, operand->scalar->default_value);
    copy_bind(call, operand->scalar, (Meaning){.value = operand->value});
    learnt = true;
  }
  return learnt;
}

static bool take_named_size(Call *call, const NamedSize *named) {
  const Var *size = call->program->sizes.items[named->place];
  copy_bind(call, size, (Meaning){named->value, .origin = named->node});
  const char *subject =
      text_format(call->checker->arena, "the size '%s' of '%s' is ", size->name, call_name(call));
  return require_not_negative(call, named->node->span, subject, named->value);
}

static bool take_arguments(Call *call) {
  for (int i = 0; i < call->count; i++) {
    const Operand *operand = &call->operands[i];
    if (operand->scalar && operand->node)
      copy_bind(call, operand->scalar, (Meaning){operand->value, .origin = operand->node});
  }
  bool is_valid = true;
  for (int i = 0; i < call->named_sizes.count; i++)
    is_valid &= take_named_size(call, &call->named_sizes.items[i]);
  return is_valid;
}

static bool require_all_sizes(const Call *call) {
  Diagnostics *diagnostics = call->checker->diagnostics;
  for (int i = 0; i < call->program->sizes.count; i++) {
    const Var *size = call->program->sizes.items[i];
    const Meaning *meaning = copy_meaning(call, size);
    if (meaning && typed_is_valid(meaning->value)) continue;
    if (meaning || checker_has_stopped(call->checker)) return false;
    diagnostics_error(diagnostics, call->node->span,
                      "the arrays do not determine the size '%s' of '%s'", size->name,
                      call_name(call));
    diagnostics_note(diagnostics, size->span, "'%s' is first used here", size->name);
    diagnostics_help(diagnostics, "give it by name, as in '%s(..., %s=8)'", call_name(call),
                     size->name);
    return false;
  }
  return true;
}

// ---- Comparing ----

static bool require_dimension(Call *call, const Operand *operand, int axis) {
  Checker *checker = call->checker;
  const Expr *dim = operand->formal->dims[axis];
  Meaning given = dimension_given(call, operand, axis);
  Typed wanted = sizes_require_uniform(call, dim, copy_expr(call, dim), "a dimension");
  if (!typed_is_valid(wanted) || !typed_is_valid(given.value)) return false;
  if (dim->kind == EXPR_VAR && dim->var->kind == VAR_SIZE &&
      dimensions_are_equal(checker->dimensions, given.extent.expr, copy_extent(call, dim).expr))
    return true;
  Span span = operand->node->span;
  const char *found = text_format(checker->arena, "dimension %d of '%s' is ",
                                  slice_axis(operand->slice, axis) + 1, operand->node->name.text);
  const char *needed = text_format(checker->arena, ", but '%s' of '%s' needs ",
                                   operand->formal->name, call_name(call));
  if (dim->kind != EXPR_CONSTANT && dim->kind != EXPR_VAR)
    needed = text_format(checker->arena, "%s%s = ", needed, expr_quote(checker, dim));
  Typed holds = size_apply(checker, span, OP_EQUAL, given.value, wanted);
  if (sizes_require(
          call, (Precondition){span, holds.expr,
                               .complaint = {{found, given.value.expr}, {needed, wanted.expr}}}))
    return true;
  if (checker_has_stopped(checker)) return false;
  note_parameter(call, operand);
  const Node *origin = dim->kind == EXPR_VAR ? copy_meaning(call, dim->var)->origin : NULL;
  if (origin)
    diagnostics_note(checker->diagnostics, origin->span, "this gives '%s'", dim->var->name);
  return false;
}

// A target gives a size only where the arguments leave it open.
bool sizes_bind(Call *call) {
  if (!take_arguments(call)) return false;
  while (!checker_has_stopped(call->checker) &&
         (solve_from(call, false, true) || take_defaults(call) || solve_from(call, false, false) ||
          solve_from(call, true, true) || solve_from(call, true, false)))
    continue;
  if (checker_has_stopped(call->checker) || !require_all_sizes(call)) return false;
  for (int i = 0; i < call->count; i++) {
    const Operand *operand = &call->operands[i];
    for (int axis = 0; operand->slice && !operand->is_new && axis < operand->formal->rank; axis++)
      if (!require_dimension(call, operand, axis)) return false;
  }
  return true;
}
