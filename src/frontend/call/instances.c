// A parameter whose type is a `type` name takes its argument's type. The callee is then checked
// again as if the name were defined so, which reaches its casts, functions and calls too. Each such
// instance is made once.
#include "frontend/call/call.h"

Type alias_type(Checker *checker, const Callable *alias) {
  Type own = alias->type;
  for (const Callable *at = alias; at && checker->type_bindings.count > 0; at = at->aliased) {
    checker_charge(checker, at->declaration->name.span, checker->type_bindings.count);
    for (int i = checker->type_bindings.count - 1; i >= 0; i--)
      if (checker->type_bindings.items[i].order == at->order)
        return (Type)checker->type_bindings.items[i].type;
  }
  return own;
}

// ---- Binding the names ----

static const Callable *alias_of(const Call *call, const Operand *operand) {
  Scope outer = scope_enter_frame(call->checker, call->callee->order);
  const Callable *alias = scope_find_alias(call->checker, operand->parameter->type->name.text);
  scope_leave_frame(call->checker, outer);
  return alias;
}

// How firmly an operand has its type. The firmest decides, and only the rest can convert.
typedef enum { GRIP_NONE, GRIP_WHOLE_NUMBER, GRIP_LOOSE_ARRAY, GRIP_FIRM } Grip;

static Grip grip_of(const Operand *operand) {
  if (!operand->node || operand->parameter->role == ARRAY_OUTPUT) return GRIP_NONE;
  if (operand->slice) return operand->binding->is_loose ? GRIP_LOOSE_ARRAY : GRIP_FIRM;
  if (type_is_float(typed_type(operand->value)))
    return operand->value.is_loose ? GRIP_NONE : GRIP_FIRM;
  return typed_is_constant(operand->value) ? GRIP_NONE : GRIP_WHOLE_NUMBER;
}

static Type type_of(const Call *call, const Operand *operand) {
  if (!operand->slice) return typed_type(operand->value);
  return operand->binding->is_loose ? checker_float_type(call->checker)
                                    : operand->binding->array->type;
}

static void report_disagreement(const Call *call, const Operand *first, const Operand *second) {
  Checker *checker = call->checker;
  const char *name = first->parameter->type->name.text;
  diagnostics_error(checker->diagnostics, second->node->span,
                    "'%s' is %s and '%s' is %s, but '%s' declares both '%s' and '%s' as %s",
                    node_quote(checker, second->node), type_name(type_of(call, second)),
                    node_quote(checker, first->node), type_name(type_of(call, first)),
                    call_name(call), first->parameter->name.text, second->parameter->name.text,
                    name);
  note_parameter(call, second);
  diagnostics_help(
      checker->diagnostics,
      first->slice && second->slice
          ? "give the parameters a type name each, or pass a temporary of the other's type"
          : "cast the scalar, or give its parameter another type");
}

// Leaves in `deciders`, by alias, the operand whose type it takes.
static bool find_deciders(const Call *call, Table *deciders) {
  for (int i = 0; i < call->count; i++) {
    const Operand *operand = &call->operands[i];
    const Callable *alias = grip_of(operand) ? alias_of(call, operand) : NULL;
    if (!alias) continue;
    const Operand *first = table_get_pointer(deciders, alias);
    if (!first || grip_of(first) < grip_of(operand)) {
      table_put_pointer(deciders, alias, operand);
    } else if (grip_of(operand) == GRIP_FIRM && type_of(call, first) != type_of(call, operand)) {
      report_disagreement(call, first, operand);
      return false;
    }
  }
  return true;
}

// Binding one name can change another that is defined by it, so it goes on until all are right.
static void bind_types(const Call *call, const Table *deciders) {
  Checker *checker = call->checker;
  for (int before = -1; before < checker->type_bindings.count && !checker_has_stopped(checker);) {
    before = checker->type_bindings.count;
    for (int i = 0; i < call->count; i++) {
      const Operand *operand = &call->operands[i];
      const Callable *alias = alias_of(call, operand);
      if (table_get_pointer(deciders, alias) != operand) continue;
      Type type = type_of(call, operand);
      if (alias_type(checker, alias) != type)
        LIST_PUSH(checker->arena, &checker->type_bindings, (TypeBinding){alias->order, (int)type});
    }
  }
}

// ---- Checking again ----

static void blame_call(Call *call, int first_message) {
  Diagnostics *diagnostics = call->checker->diagnostics;
  for (int i = first_message; i < diagnostics->list.count; i++) {
    Diagnostic *message = &diagnostics->list.items[i];
    if (message->severity == SEVERITY_ERROR || message->severity == SEVERITY_WARNING)
      message->span = copy_span(call, message->span);
  }
}

static const Program *find_instance(Call *call) {
  Checker *checker = call->checker;
  Callee *callee = call->callee;
  if (checker->type_bindings.count == 0) return callee->program;
  size_t bytes = (size_t)checker->type_bindings.count * sizeof(TypeBinding);
  const Program **instance = table_get(&callee->instances, checker->type_bindings.items, bytes);
  if (instance) return *instance;
  instance = NEW(checker->arena, const Program *);
  table_put(&callee->instances, checker->type_bindings.items, bytes, (const void *)instance);
  int first_message = checker->diagnostics->list.count;
  *instance = check_kernel(checker, callee);
  blame_call(call, first_message);
  return *instance;
}

const Program *instance_for(Call *call) {
  Checker *checker = call->checker;
  Table deciders = {.arena = checker->arena};
  if (!find_deciders(call, &deciders)) return NULL;
  int mark = checker->type_bindings.count;
  bind_types(call, &deciders);
  const Program *instance = find_instance(call);
  checker->type_bindings.count = mark;
  return instance;
}
