// Pairs a call's arguments and targets with the callee's parameters, and checks each by itself.
#include "frontend/call/call.h"

static bool is_array_parameter(const Parameter *parameter) {
  return parameter->role != ARRAY_INPUT || parameter->type->kind == NODE_SUBSCRIPTED;
}

static const char *plural(int count) { return count == 1 ? "" : "s"; }

void note_parameter(const Call *call, const Operand *operand) {
  const Parameter *parameter = operand->parameter;
  diagnostics_note(call->checker->diagnostics,
                   span_join(parameter->name.span, parameter->type->span), "'%s' is declared here",
                   parameter->name.text);
}

static void note_callee(const Call *call) {
  diagnostics_note(call->checker->diagnostics, call->callee->declaration->name.span,
                   "'%s' is defined here", call_name(call));
}

// ---- Matching ----

static int find_place(const Declaration *kernel, const Node *call, int place) {
  const Node *argument = call->children[place];
  if (argument->kind != NODE_KEYWORD) return place < kernel->parameters.count ? place : -1;
  for (int i = 0; i < kernel->parameters.count; i++)
    if (text_equal(kernel->parameters.items[i]->name.text, argument->name.text)) return i;
  return -1;
}

const Parameter *parameter_for(const Declaration *kernel, const Node *call, int place) {
  int found = find_place(kernel, call, place);
  return found < 0 ? NULL : kernel->parameters.items[found];
}

static bool report_repeat(const Call *call, const Node *argument, const Node *first) {
  diagnostics_error(call->checker->diagnostics, argument->name.span, "'%s' is given twice",
                    argument->name.text);
  diagnostics_note(call->checker->diagnostics, first->span, "the first is here");
  return false;
}

static bool match_size(Call *call, const Node *argument, int input_count) {
  Checker *checker = call->checker;
  const char *name = argument->name.text;
  for (int i = 0; i < call->named_sizes.count; i++)
    if (text_equal(name, call->named_sizes.items[i].node->name.text))
      return report_repeat(call, argument, call->named_sizes.items[i].node);
  NameList names = {0};
  const VarList *sizes = &call->callee->program->sizes;
  for (int i = 0; i < sizes->count; i++) {
    LIST_PUSH(checker->arena, &names, sizes->items[i]->name);
    if (!text_equal(name, sizes->items[i]->name)) continue;
    LIST_PUSH(checker->arena, &call->named_sizes, (NamedSize){argument, .place = i});
    return true;
  }
  for (int i = 0; i < input_count; i++)
    LIST_PUSH(checker->arena, &names, call->operands[i].parameter->name.text);
  diagnostics_error(checker->diagnostics, argument->name.span, "'%s' has no parameter or size '%s'",
                    call_name(call), name);
  if (!suggest_among(checker->diagnostics, name, &names)) note_callee(call);
  return false;
}

static bool match_argument(Call *call, int place, int input_count) {
  Diagnostics *diagnostics = call->checker->diagnostics;
  const Node *argument = call->node->children[place];
  bool is_named = argument->kind == NODE_KEYWORD;
  if (!is_named && place > 0 && call->node->children[place - 1]->kind == NODE_KEYWORD) {
    diagnostics_error(diagnostics, argument->span,
                      "this argument follows one that goes by name, so it needs a name too");
    return false;
  }
  int found = find_place(call->callee->declaration, call->node, place);
  checker_charge(call->checker, argument->span,
                 is_named ? call->count + call->callee->program->sizes.count : 1);
  if (found < 0 && is_named) return match_size(call, argument, input_count);
  if (found < 0 || found >= input_count) {
    diagnostics_error(diagnostics, argument->span, "'%s' takes %d argument%s, but is given %d",
                      call_name(call), input_count, plural(input_count), call->node->count);
    note_callee(call);
    if (found >= 0 &&
        (is_named || argument->kind == NODE_NAME || argument->kind == NODE_SUBSCRIPTED))
      diagnostics_help(diagnostics, "an output goes before the '=', as in '%s = %s(...)'",
                       call->operands[found].parameter->name.text, call_name(call));
    return false;
  }
  Operand *operand = &call->operands[found];
  if (operand->node) return report_repeat(call, argument, operand->node);
  operand->node = is_named ? argument->children[0] : argument;
  return true;
}

static void report_target_count(const Call *call, int first_output) {
  Diagnostics *diagnostics = call->checker->diagnostics;
  int outputs = call->count - first_output, targets = call->clause->targets.count;
  diagnostics_error(diagnostics, call->clause->span,
                    "'%s' has %d output%s, but is given %d target%s", call_name(call), outputs,
                    plural(outputs), targets, plural(targets));
  note_callee(call);
  Text names = {.arena = call->checker->arena};
  for (int i = first_output; i < call->count; i++)
    text_printf(&names, "%s%s", call->operands[i].parameter->name.text,
                i + 1 < call->count ? ", " : " = ");
  diagnostics_help(diagnostics, "write '%s%s(...)'", text_string(&names), call_name(call));
}

bool operands_match(Call *call) {
  const ParameterList *parameters = &call->callee->declaration->parameters;
  int input_count = 0;
  call->count = parameters->count;
  call->operands = NEW_ARRAY(call->checker->arena, Operand, call->count);
  checker_charge(call->checker, call->node->span, call->count);
  for (int i = 0; i < call->count; i++) {
    call->operands[i].parameter = parameters->items[i];
    input_count += parameters->items[i]->role != ARRAY_OUTPUT;
  }
  for (int i = 0; i < call->node->count; i++)
    if (checker_has_stopped(call->checker) || !match_argument(call, i, input_count)) return false;
  for (int i = 0; i < input_count; i++) {
    const Operand *operand = &call->operands[i];
    if (operand->node || operand->parameter->default_value) continue;
    diagnostics_error(call->checker->diagnostics, call->node->span,
                      "'%s' needs an argument for '%s'", call_name(call),
                      operand->parameter->name.text);
    note_parameter(call, operand);
    return false;
  }
  const NodeList *targets = &call->clause->targets;
  if (targets->count != call->count - input_count) {
    report_target_count(call, input_count);
    return false;
  }
  for (int i = 0; i < targets->count; i++) call->operands[input_count + i].node = targets->items[i];
  return true;
}

// ---- Slices ----

int slice_axis(const Slice *slice, int kept) {
  int axis = 0;
  while (typed_is_valid(slice->subscripts[axis]) || kept-- > 0) axis++;
  return axis;
}

static Binding *find_argument(const Call *call, const Operand *operand) {
  Checker *checker = call->checker;
  const Node *node = operand->node;
  bool is_named = node->kind == NODE_NAME || node->kind == NODE_SUBSCRIPTED;
  const Binding *named = is_named ? scope_find(checker, node->name.text) : NULL;
  bool is_value = named && (named->kind == BINDING_VALUE || named->kind == BINDING_CONST);
  if (is_named && !is_value) return find_array(checker, node);
  const char *name = operand->parameter->name.text;
  diagnostics_error(checker->diagnostics, node->span,
                    "'%s' takes an array for '%s', but this is %s", call_name(call), name,
                    named ? named->role : "not an array's name");
  note_parameter(call, operand);
  if (!named)
    diagnostics_help(checker->diagnostics, "store it to a temporary first, and pass that");
  return NULL;
}

static bool require_writable(const Call *call, const Operand *operand) {
  const Array *array = operand->binding->array;
  if (!operand_is_written(operand) || array->role == ARRAY_INOUT || array->role == ARRAY_OUTPUT ||
      array->role == ARRAY_TEMPORARY)
    return true;
  Diagnostics *diagnostics = call->checker->diagnostics;
  diagnostics_error(diagnostics, operand->node->span, "'%s' is %s, but '%s' stores to it",
                    array->name, operand->binding->role, call_name(call));
  note_parameter(call, operand);
  if (array->role == ARRAY_INPUT)
    diagnostics_help(diagnostics, "to change it in place, declare it 'inout %s'", array->name);
  return false;
}

int count_colons(const Node *node) {
  int count = 0;
  for (int axis = 0; axis < node->count; axis++) count += node->children[axis]->kind == NODE_COLON;
  return count;
}

static bool require_rank(const Call *call, const Operand *operand) {
  Checker *checker = call->checker;
  const Node *node = operand->node;
  int wanted = operand->parameter->type->count, kept = count_colons(node);
  if (!operand->is_new && node->count > operand->binding->array->rank) {
    report_rank(checker, node, operand->binding->array);
    return false;
  }
  if (!operand->is_new) kept += operand->binding->array->rank - node->count;
  if (kept == wanted || (operand->is_new && kept < wanted)) return true;
  diagnostics_error(checker->diagnostics, node->span,
                    "'%s' of '%s' has %d dimension%s, but '%s' has %d",
                    operand->parameter->name.text, call_name(call), wanted, plural(wanted),
                    node_quote(checker, node), kept);
  note_parameter(call, operand);
  if (kept > wanted)
    diagnostics_help(
        checker->diagnostics,
        "to call '%s' for each part, give the other dimensions an index, as in '%s[b]'",
        call_name(call), node->name.text);
  else if (node->count > 0)
    diagnostics_help(checker->diagnostics,
                     "':' keeps a dimension, and so does leaving out the last subscripts");
  return false;
}

static bool check_slice(Call *call, Operand *operand) {
  Checker *checker = call->checker;
  const Node *node = operand->node;
  bool is_target = operand->parameter->role == ARRAY_OUTPUT;
  if (!is_target) operand->binding = find_argument(call, operand);
  if (!operand->is_new && (!operand->binding || !require_writable(call, operand))) return false;
  if (!require_rank(call, operand)) return false;
  UseKind kind = is_target ? USE_TARGET : checker->is_conditional ? USE_CONDITIONAL_READ : USE_READ;
  operand->slice = NEW(checker->arena, Slice);
  operand->slice->array = operand->binding ? operand->binding->array : NULL;
  bool is_valid = true;
  for (int axis = 0; axis < node->count && axis < MAX_RANK; axis++) {
    const Node *subscript = node->children[axis];
    if (subscript->kind == NODE_COLON) continue;
    operand->slice->subscripts[axis] = check_subscript(
        checker, subscript, (IndexUse){kind, operand->binding, axis, subscript->span});
    is_valid &= typed_is_valid(operand->slice->subscripts[axis]);
  }
  return is_valid && (operand->is_new ||
                      typed_are_valid(operand->binding->dims, operand->binding->array->rank));
}

static bool check_scalar(Call *call, Operand *operand) {
  Checker *checker = call->checker;
  if (!node_keeps_dimensions(checker, operand->node)) {
    operand->value = check_expression(checker, operand->node);
    return typed_is_valid(operand->value);
  }
  diagnostics_error(checker->diagnostics, operand->node->span,
                    "'%s' takes a scalar for '%s', but this is an array", call_name(call),
                    operand->parameter->name.text);
  note_parameter(call, operand);
  return false;
}

void operands_find_targets(Call *call) {
  call->group.makes_temporary = call->clause->targets.count > 0;
  for (int i = call->count - call->clause->targets.count; i < call->count; i++) {
    Operand *target = &call->operands[i];
    target->binding =
        find_target(call->checker, target->node->name, call->clause->store, &target->is_new);
    call->group.makes_temporary &= target->is_new;
  }
}

bool operands_check(Call *call) {
  Checker *checker = call->checker;
  bool is_valid = true;
  for (int i = 0; i < call->count; i++) {
    Operand *operand = &call->operands[i];
    if (!operand->node) continue;
    is_valid &= is_array_parameter(operand->parameter) ? check_slice(call, operand)
                                                       : check_scalar(call, operand);
  }
  for (int i = 0; i < call->named_sizes.count; i++) {
    NamedSize *size = &call->named_sizes.items[i];
    size->value = typed_cast(
        checker, check_size_expression(checker, size->node->children[0], "a size"), TYPE_I64);
    is_valid &= typed_is_valid(size->value);
  }
  return is_valid;
}

// ---- Types ----

static bool convert_scalar(Call *call, Operand *operand) {
  const Var *scalar = operand->scalar;
  if (!operand->node) return true;
  if (!require_storable(call->checker, operand->value, operand->node, scalar->type, scalar->name)) {
    note_parameter(call, operand);
    return false;
  }
  operand->value = typed_cast(call->checker, operand->value, scalar->type);
  return typed_is_valid(operand->value);
}

static bool can_convert(const Call *call, const Operand *operand) {
  Type ours = operand->binding->array->type, theirs = operand->formal->type;
  if (operand->formal->role != ARRAY_OUTPUT)
    return ours == theirs || (type_is_float(ours) && type_is_float(theirs));
  bool takes_extreme = call->clause->store == STORE_MAX || call->clause->store == STORE_MIN;
  if (ours == TYPE_BOOL)
    return theirs == TYPE_BOOL && (call->clause->store == STORE_ASSIGN || takes_extreme);
  return type_is_float(ours) || !type_is_float(theirs);
}

static bool check_array_type(Call *call, const Operand *operand) {
  Checker *checker = call->checker;
  Binding *binding = operand->binding;
  if (operand->is_new) return true;
  // A temporary is loose only if it has one store, but a call that hides behind a function's name
  // is not foreseen.
  if (binding->is_loose && (operand->formal->type == TYPE_F64 || operand_is_written(operand)))
    loose_keep(checker,
               &(Expr){EXPR_READ, TYPE_F64, operand->node->span, .read.array = binding->array});
  binding->is_loose &= !operand_is_written(operand);
  if (can_convert(call, operand)) return true;
  bool is_target = operand->formal->role == ARRAY_OUTPUT;
  const char *name = binding->name.text, *theirs = type_name(operand->formal->type);
  const char *ours =
      type_name(binding->is_loose ? checker_float_type(checker) : binding->array->type);
  diagnostics_error(checker->diagnostics, operand->node->span, "'%s' holds %s, but '%s' %s %s",
                    name, ours, call_name(call), is_target ? "gives" : "takes", theirs);
  note_parameter(call, operand);
  if (is_target)
    diagnostics_help(checker->diagnostics, "give the output a new name, and store a cast of that");
  else
    diagnostics_help(checker->diagnostics,
                     "only floats are converted; store a cast to a temporary of %s, or give the "
                     "parameter a 'type' name, which takes any argument's type",
                     theirs);
  return false;
}

bool operands_convert(Call *call) {
  bool is_valid = true;
  for (int i = 0, arrays = 0, scalars = 0; i < call->count; i++) {
    Operand *operand = &call->operands[i];
    if (operand->slice)
      operand->formal = call->program->arrays.items[arrays++];
    else
      operand->scalar = call->program->scalars.items[scalars++];
    is_valid &= operand->slice ? check_array_type(call, operand) : convert_scalar(call, operand);
  }
  return is_valid;
}
