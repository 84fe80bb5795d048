// Tells a call of a kernel from a store, checks it, and at the end of the caller has it expanded.
#include "frontend/call/call.h"

// ---- Which statements are calls ----

bool node_keeps_dimensions(const Checker *checker, const Node *node) {
  bool is_named = node->kind == NODE_NAME || node->kind == NODE_SUBSCRIPTED;
  const Binding *binding = is_named ? scope_find(checker, node->name.text) : NULL;
  int given = node->count - count_colons(node);
  if (binding && binding->kind == BINDING_TABLE) return table_rank(binding->table) > given;
  if (!binding || binding->kind != BINDING_ARRAY) return false;
  return binding->array->rank > given;
}

static bool passes_array(const Checker *checker, const Node *call) {
  for (int i = 0; i < call->count; i++) {
    const Node *argument = call->children[i];
    if (argument->kind == NODE_KEYWORD) argument = argument->children[0];
    if (node_keeps_dimensions(checker, argument)) return true;
  }
  return false;
}

// A function may share its name with a kernel, and keeps every call that passes it only elements.
bool clause_is_call(Checker *checker, const Clause *clause) {
  const Node *value = clause->value;
  if (value->kind != NODE_CALL) return false;
  bool is_kernel = scope_find_kernel(checker, value->name.text);
  if (!is_kernel && (!passes_array(checker, value) || scope_find(checker, value->name.text)))
    return false;
  if (!name_is_function(checker, value->name.text))
    return is_kernel || !name_is_reduction(value->name.text) ||
           kernel_is_declared(checker, value->name.text);
  return is_kernel && passes_array(checker, value);
}

NodeList clause_written_arrays(Checker *checker, const Clause *clause) {
  NodeList written = clause->targets;
  LIST_DETACH(&written);
  const Node *call = clause->value;
  const Callee *callee =
      call->kind == NODE_CALL ? scope_find_kernel(checker, call->name.text) : NULL;
  if (!callee || (clause->kind == CLAUSE_STORE && name_is_function(checker, call->name.text)))
    return written;
  for (int i = 0; i < call->count; i++) {
    const Parameter *parameter = parameter_for(callee->declaration, call, i);
    const Node *argument = call->children[i];
    if (argument->kind == NODE_KEYWORD) argument = argument->children[0];
    if (parameter && parameter->role == ARRAY_INOUT &&
        (argument->kind == NODE_NAME || argument->kind == NODE_SUBSCRIPTED))
      LIST_PUSH(checker->arena, &written, argument);
  }
  return written;
}

// ---- The callee ----

static bool find_callee(Call *call) {
  Checker *checker = call->checker;
  const Node *node = call->node;
  if (node->kind != NODE_CALL) {
    diagnostics_error(checker->diagnostics, node->span,
                      "only a kernel's call can have several targets");
    diagnostics_help(checker->diagnostics, "give each target a store of its own");
    return false;
  }
  call->callee = scope_find_kernel(checker, call_name(call));
  if (!call->callee) {
    report_undefined_kernel(checker, node);
    return false;
  }
  call->callee->is_called = true;
  Calls *calls = checker->calls;
  if (call->callee->depth == MAX_CALL_DEPTH)
    checker_pass_limit(checker, node->span, "calls are nested more than %d deep", MAX_CALL_DEPTH);
  if (calls->depth <= call->callee->depth) calls->depth = call->callee->depth + 1;
  int *count = table_get_pointer(&calls->counts, call->callee);
  if (!count) table_put_pointer(&calls->counts, call->callee, count = NEW(checker->arena, int));
  call->label = ++*count == 1 ? call_name(call)
                              : text_format(checker->arena, "%s@%d", call_name(call), *count);
  return call->callee->program && !checker_has_stopped(checker);
}

// ---- Indices and targets ----

static bool order_indices(Call *call) {
  VarList ordered = {0};
  if (!indices_resolve(call->checker, &call->group, &ordered)) return false;
  for (int i = 0; i < ordered.count; i++)
    for (int n = 0; n < call->group.indices.count; n++)
      if (call->group.indices.items[n]->var == ordered.items[i])
        LIST_PUSH(call->checker->arena, &call->indices, call->group.indices.items[n]);
  return true;
}

// Under `=`, each point needs a place of its own for its output.
static bool require_indices_in(const Call *call, const Operand *target) {
  Checker *checker = call->checker;
  for (int i = 0; i < call->indices.count && call->clause->store == STORE_ASSIGN; i++) {
    const Var *index = call->indices.items[i]->var;
    bool is_used = false;
    for (int axis = 0; axis < MAX_RANK; axis++)
      is_used |= typed_is_valid(target->slice->subscripts[axis]) &&
                 expr_uses(target->slice->subscripts[axis].expr, index);
    if (is_used) continue;
    diagnostics_error(checker->diagnostics, index->span,
                      "the call runs for each '%s', which is not in the target '%s'", index->name,
                      node_quote(checker, target->node));
    if (!suggest_value(checker, index->name))
      diagnostics_help(checker->diagnostics,
                       "give the target a subscript for it, as in '%s[%s]', or pass a ':' for '%s'",
                       target->node->name.text, index->name, index->name);
    return false;
  }
  return true;
}

// Leaves in `dims`, for each new target, the dimensions that its indices give it.
static bool check_targets(Call *call, const Typed **dims) {
  for (int i = call->count - call->clause->targets.count; i < call->count; i++) {
    const Operand *target = &call->operands[i];
    if (target->is_new && !require_distinct_indices(call->checker, target->node)) return false;
    if (!require_indices_in(call, target)) return false;
    if (target->is_new) dims[i] = find_new_dimensions(call->checker, target->node);
    if (target->is_new && !dims[i]) return false;
  }
  return true;
}

static bool make_target(Call *call, Operand *target, const Typed *dims, StatementList *block) {
  Checker *checker = call->checker;
  const Node *node = target->node;
  int rank = target->formal->rank;
  for (int axis = 0; axis < node->count; axis++) rank += node->children[axis]->kind != NODE_COLON;
  Binding *binding = define_array(checker, ARRAY_TEMPORARY, node->name, target->formal->type, rank);
  if (binding->kind != BINDING_ARRAY) return false;
  binding->array->is_implicit = true;
  for (int axis = 0, kept = 0; axis < rank; axis++)
    set_dimension(binding, axis,
                  typed_is_valid(target->slice->subscripts[axis])
                      ? dims[axis]
                      : sizes_dimension(call, target->formal, kept++, true));
  add_statement(checker, block, STATEMENT_DECLARE, node->span)->declare = binding->array;
  target->binding = binding;
  target->slice->array = binding->array;
  return typed_are_valid(binding->dims, rank);
}

static bool make_targets(Call *call, const Typed *const *dims, StatementList *block) {
  for (int i = 0; i < call->count; i++) {
    Operand *operand = &call->operands[i];
    if (operand->is_new && !make_target(call, operand, dims[i], block)) return false;
    if (operand->parameter->role != ARRAY_OUTPUT) continue;
    warn_of_first_store(call->checker, call->clause, operand->binding);
    operand->is_zero =
        operand->is_new || (operand->binding->array->role != ARRAY_INOUT &&
                            operand->binding->store_count == 0 && call->checker->loops.count == 0);
  }
  return true;
}

// ---- The whole ----

// Everything that needs the free indices in scope.
static bool check_at_points(Call *call, const Typed **dims) {
  if (!free_indices_open(call->checker, call->clause, &call->group)) return false;
  bool has_ranges = free_indices_limit(call->checker, call->clause, &call->condition);
  return operands_check(call) && has_ranges && order_indices(call) && check_targets(call, dims);
}

static bool check_call_parts(Call *call, StatementList *block) {
  Checker *checker = call->checker;
  if (!find_callee(call) || !operands_match(call)) return false;
  const Typed **dims = NEW_ARRAY(checker->arena, const Typed *, call->count);
  operands_find_targets(call);
  int mark = checker->locals.count;
  bool is_valid = check_at_points(call, dims);
  free_indices_close(checker, mark);
  if (is_valid) call->program = instance_for(call);
  return call->program && operands_convert(call) && sizes_bind(call) &&
         make_targets(call, dims, block);
}

// Whether or not the call is right, later statements are not blamed for what it would have done.
static void note_effects(const Call *call) {
  Checker *checker = call->checker;
  for (int i = 0; i < call->count; i++) {
    const Operand *operand = &call->operands[i];
    if (operand->binding && operand->parameter->role != ARRAY_OUTPUT)
      operand->binding->is_read = true;
    if (operand->binding && operand->parameter->role == ARRAY_INOUT)
      operand->binding->store_count++;
  }
  for (int i = 0; i < call->clause->targets.count; i++)
    skip_store(checker, call->clause->targets.items[i]->name);
}

void check_kernel_call(Checker *checker, const Clause *clause, StatementList *block) {
  Call *call = NEW(checker->arena, Call);
  *call = (Call){checker, clause, clause->value, .meanings.arena = checker->arena,
                 .sources.arena = checker->arena};
  bool is_valid = check_call_parts(call, block);
  note_effects(call);
  checker->has_invalid_part |= !is_valid;
  call->block = block;
  call->position = block->count;
  if (is_valid) LIST_PUSH(checker->arena, &checker->calls->list, call);
}

// ---- Expanding ----

// `next` is the first call that is still to be met.
static void expand_within(Checker *checker, StatementList *block, VarList loops, int *next) {
  const Calls *calls = checker->calls;
  StatementList written = *block;
  *block = (StatementList){0};
  for (int i = 0; i <= written.count; i++) {
    for (; *next < calls->list.count; ++*next) {
      Call *call = calls->list.items[*next];
      if (call->block != block || call->position != i) break;
      call->loops = loops;
      checker->errors_before_kernel = checker->diagnostics->error_count;
      if (!checker_has_stopped(checker)) call_expand(call, block);
    }
    if (i == written.count) break;
    Statement *statement = (Statement *)written.items[i];
    LIST_PUSH(checker->arena, block, statement);
    if (statement->kind != STATEMENT_FOR) continue;
    VarList inner = loops;
    LIST_DETACH(&inner);
    LIST_PUSH(checker->arena, &inner, statement->loop.var);
    expand_within(checker, &statement->loop.body, inner, next);
  }
}

void expand_calls(Checker *checker) {
  Program *program = checker->program;
  if (checker->calls->list.count == 0 || checker_kernel_has_failed(checker)) return;
  int errors = checker->errors_before_kernel;
  expand_within(checker, &program->body, (VarList){0}, &(int){0});
  checker->errors_before_kernel = errors;
  number_stores(checker);
}
