// Checks `name(...)`: a cast, a built-in function, or one of the file's functions. Those have no
// types of their own, so the body is checked afresh at each call, with the arguments' types.
#include "frontend/checker.h"

bool require_count(Checker *checker, const Node *call, int count, bool or_more) {
  if (call->count == count || (or_more && call->count > count)) return true;
  const char *name = call->name.text;
  diagnostics_error(checker->diagnostics, call->span, "'%s' takes %d%s argument%s, but is given %d",
                    name, count, or_more ? " or more" : "", count == 1 ? "" : "s", call->count);
  if (or_more)
    diagnostics_help(checker->diagnostics, "to reduce over an index, write '%s[k](...)'", name);
  return false;
}

// ---- Casts ----

bool check_type_name(Checker *checker, Name name, Type *type) {
  const Callable *alias = scope_find_alias(checker, name.text);
  if (alias) {
    *type = alias_type(checker, alias);
    checker->has_invalid_part |= alias->is_broken;
    return !alias->is_broken;
  }
  if (type_from_name(name.text, type)) return true;
  report_undefined_type(checker, name);
  return false;
}

static Typed check_cast(Checker *checker, const Node *call) {
  Type type = TYPE_BOOL;
  if (!check_type_name(checker, call->name, &type) || !require_count(checker, call, 1, false))
    return (Typed){0};
  Typed value = check_expression_for(checker, call->children[0], type);
  return typed_moved(checker, cast_with_whole_powers(checker, call->span, value, type), call->span);
}

// ---- Built-in functions ----

// The operations after OP_SELECT are the ones that are written as calls.
bool find_builtin(const char *name, Op *op) {
  for (*op = OP_SELECT + 1; (int)*op < OP_COUNT; ++*op)
    if (text_equal(name, op_info(*op)->name)) return true;
  return false;
}

void builtin_names(Arena *arena, NameList *names) {
  for (int op = OP_SELECT + 1; op < OP_COUNT; op++) LIST_PUSH(arena, names, op_info((Op)op)->name);
  LIST_PUSH(arena, names, "clamp");
  LIST_PUSH(arena, names, "stop");
  LIST_PUSH(arena, names, "random");
  LIST_PUSH(arena, names, "normal");
  activation_names(arena, names);
  for (int type = 0; type < TYPE_COUNT; type++) LIST_PUSH(arena, names, type_name((Type)type));
}

// Combines the arguments from the left, the first two by `first` and the others by `rest`.
static Typed extremes(Checker *checker, const Node *call, Typed *arguments, Op first, Op rest) {
  if (!typed_are_valid(arguments, call->count)) return (Typed){0};
  Type type = typed_meet_or_bool(checker, arguments, call->count);
  bool may_mix_signs = type == TYPE_U32 || type == TYPE_U64;
  if (type != TYPE_BOOL && !may_mix_signs) typed_unify(checker, arguments, call->count, false);
  Typed result = arguments[0];
  for (int i = 1; i < call->count; i++) {
    Typed pair[] = {result, arguments[i]};
    Op op = i == 1 ? first : rest;
    result = may_mix_signs ? apply_promoted(checker, call->span, op, pair)
                           : typed_apply(checker, call->span, op, pair);
  }
  return result;
}

static Typed check_builtin(Checker *checker, const Node *call, Op op, Typed *arguments) {
  bool is_variadic = op == OP_MIN || op == OP_MAX;
  if (!require_count(checker, call, op_info(op)->arity, is_variadic)) return (Typed){0};
  if (is_variadic) return extremes(checker, call, arguments, op, op);
  if (!typed_are_valid(arguments, call->count)) return (Typed){0};
  Type type = typed_meet(checker, arguments, call->count);
  if (op_rounds(op) && !type_is_float(type)) return typed_cast(checker, arguments[0], type);
  if (op == OP_POPCOUNT && type_is_float(type)) {
    diagnostics_error(checker->diagnostics, call->children[0]->span,
                      "'popcount' takes an integer, but this is %s", type_name(type));
    return (Typed){0};
  }
  return apply_promoted(checker, call->span, op, arguments);
}

// ---- The file's functions ----

// A loose value stays loose on its way into a function or out of it.
static Typed passed(Checker *checker, Typed value) {
  return value.is_loose ? value : typed_settled(checker, value);
}

// The array or the index that an argument passes by name, or null.
static Binding *passed_by_name(const Checker *checker, const Node *argument, ArgumentUse use) {
  Binding *binding = argument->kind == NODE_NAME ? scope_find(checker, argument->name.text) : NULL;
  if (!binding) return NULL;
  bool is_array = binding->kind == BINDING_ARRAY || binding->kind == BINDING_TABLE;
  return binding->use || (use.is_array ? is_array : binding->kind == BINDING_INDEX) ? binding
                                                                                    : NULL;
}

static void report_not_array(Checker *checker, const Node *call, const Callable *function, int at) {
  const Node *argument = call->children[at];
  Name name = function->declaration->arguments.items[at]->name;
  diagnostics_error(checker->diagnostics, argument->span,
                    "'%s' reads its argument '%s' as an array, so this must be an array's name",
                    call->name.text, name.text);
  if (argument->kind == NODE_SUBSCRIPTED)
    diagnostics_help(checker->diagnostics, "pass '%s' whole, and its subscripts as more arguments",
                     argument->name.text);
  else
    diagnostics_note(checker->diagnostics, name.span, "'%s' is defined here", name.text);
}

// What is passed to a function: a value, or what `named` names.
typedef struct {
  Binding *named;
  Typed value;
} Argument;

// Returns false unless it is known and valid.
static bool check_argument(Checker *checker, const Node *call, const Callable *function, int at,
                           Argument *argument) {
  ArgumentUse use = function->uses[at];
  argument->named = passed_by_name(checker, call->children[at], use);
  ArgumentUse *outer = argument->named ? argument->named->use : NULL;
  if (outer)
    *outer =
        (ArgumentUse){outer->is_array || use.is_array, outer->is_subscript || use.is_subscript};
  if (argument->named) return !outer;
  const Node *node = call->children[at];
  const Binding *binding = node->kind == NODE_NAME ? scope_find(checker, node->name.text) : NULL;
  bool is_unknown = node->kind == NODE_NAME && (!binding || binding->kind == BINDING_BROKEN);
  if (use.is_array && !is_unknown)
    report_not_array(checker, call, function, at);
  else
    argument->value = passed(checker, check_expression(checker, node));
  return typed_is_valid(argument->value);
}

static Typed expand(Checker *checker, const Node *call, const Callable *function,
                    const Argument *arguments) {
  bool takes_array = false;
  for (int i = 0; i < call->count; i++) takes_array |= function->uses[i].is_array;
  Let *lets = NEW_ARRAY(checker->arena, Let, call->count);
  int holds = 0;
  checker_charge(checker, call->span, call->count);
  Scope outer = scope_enter_frame(checker, function->order);
  for (int i = 0; i < call->count; i++) {
    Name name = function->declaration->arguments.items[i]->name;
    if (arguments[i].named) {
      scope_define_alias(checker, name, "an argument", arguments[i].named);
      holds |= HOLDS_VARIABLE | (function->uses[i].is_array ? 0 : HOLDS_INDEX);
      continue;
    }
    holds |= arguments[i].value.holds;
    lets[i] = (takes_array ? let_open_subscript : let_open)(checker, name, arguments[i].value);
    lets[i].name.holds |= HOLDS_VARIABLE;
    scope_define(checker, BINDING_VALUE, name, "an argument")->value = lets[i].name;
  }
  Typed result = passed(checker, check_expression(checker, function->declaration->value));
  scope_leave_frame(checker, outer);
  for (int i = call->count - 1; i >= 0; i--)
    result = let_close(checker, &lets[i], call->span, result);
  if (!typed_is_valid(result)) return result;
  // Seen from outside, a function of constants is a constant.
  if (typed_is_constant(result)) result.holds &= ~HOLDS_VARIABLE;
  result.holds |= holds;
  return typed_moved(checker, result, call->span);
}

static Typed call_function(Checker *checker, const Node *call, const Callable *function) {
  const Declaration *declaration = function->declaration;
  if (!require_count(checker, call, declaration->arguments.count, false)) {
    diagnostics_note(checker->diagnostics, declaration->name.span, "'%s' is defined here",
                     call->name.text);
    return (Typed){0};
  }
  Argument *arguments = NEW_ARRAY(checker->arena, Argument, call->count);
  bool is_valid = !function->is_broken;
  for (int i = 0; i < call->count; i++)
    is_valid &= check_argument(checker, call, function, i, &arguments[i]);
  if (!is_valid) return (Typed){0};
  int errors = checker->diagnostics->error_count;
  Typed result = expand(checker, call, function, arguments);
  if (checker->diagnostics->error_count > errors && checker->scope.frame <= checker->kernel_frame)
    diagnostics_note(checker->diagnostics, call->span, "in this call of '%s'", call->name.text);
  return result;
}

// With invalid arguments, what is found is what would be wrong with every call.
void check_function(Checker *checker, const Declaration *function, Callable *callable) {
  int errors = checker->diagnostics->error_count;
  Scope outer = scope_enter_frame(checker, callable->order);
  callable->uses = NEW_ARRAY(checker->arena, ArgumentUse, function->arguments.count);
  for (int i = 0; i < function->arguments.count; i++)
    scope_define(checker, BINDING_VALUE, function->arguments.items[i]->name, "an argument")->use =
        &callable->uses[i];
  check_expression(checker, function->value);
  scope_leave_frame(checker, outer);
  callable->is_broken = checker->diagnostics->error_count > errors;
}

// ---- Any call ----

static Typed check_numeric_call(Checker *checker, const Node *node) {
  const char *name = node->name.text;
  Op op = OP_ADD;
  const Activation *activation = activation_named(name);
  bool is_clamp = text_equal(name, "clamp");
  if (!activation && !is_clamp && !find_builtin(name, &op)) {
    report_undefined_function(checker, node);
    return (Typed){0};
  }
  Typed *arguments = NEW_ARRAY(checker->arena, Typed, node->count);
  for (int i = 0; i < node->count; i++) arguments[i] = check_expression(checker, node->children[i]);
  if (!activation && !is_clamp) return check_builtin(checker, node, op, arguments);
  if (!require_count(checker, node, is_clamp ? 3 : 1, false)) return (Typed){0};
  return is_clamp ? extremes(checker, node, arguments, OP_MAX, OP_MIN)
                  : apply_activation(checker, node->span, activation, arguments[0]);
}

Typed check_call(Checker *checker, const Node *node) {
  const char *name = node->name.text;
  const Callable *callable = scope_find_callable(checker, name);
  Type type = TYPE_BOOL;
  if (callable && callable->declaration->kind == DECLARATION_FUNCTION)
    return call_function(checker, node, callable);
  if (callable || type_from_name(name, &type)) return check_cast(checker, node);
  if (text_equal(name, "stop")) return check_stop(checker, node);
  if (text_equal(name, "bitcast")) return check_bitcast(checker, node);
  if (text_equal(name, "random") || text_equal(name, "normal") || text_equal(name, "philox"))
    return check_random(checker, node);
  return check_numeric_call(checker, node);
}
