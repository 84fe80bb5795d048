// Checks a kernel. Parameters and sizes are visible throughout the signature, and the constants
// that open the body are visible in the outputs' dimensions, so the order is: every name, the
// inputs' dimensions and defaults, those constants, the outputs' dimensions, and then the rest.
#include "frontend/checker.h"

typedef struct {
  const Parameter *syntax;
  Binding *binding;
  Var *scalar;              // or null
  bool is_entered, is_done; // in the search for defaults that use each other
} Entry;

typedef struct {
  Checker *checker;
  Entry *entries;
  int count;
  Table by_var;
} Signature;

// ---- Names ----

static void define_parameter(Signature *signature, Entry *entry) {
  Checker *checker = signature->checker;
  const Parameter *parameter = entry->syntax;
  Type type = TYPE_BOOL;
  if (!check_type_name(checker, parameter->type->name, &type)) {
    entry->binding = scope_define(checker, BINDING_BROKEN, parameter->name, NULL);
    return;
  }
  if (type == TYPE_F64) checker->program->float_type = TYPE_F64;
  if (parameter->role != ARRAY_INPUT || parameter->type->kind == NODE_SUBSCRIPTED) {
    entry->binding =
        declare_array(checker, parameter->role, parameter->name, type, parameter->type->count);
    const Callable *alias = scope_find_alias(checker, parameter->type->name.text);
    while (alias && alias->aliased) alias = alias->aliased;
    if (alias && entry->binding->kind == BINDING_ARRAY)
      entry->binding->array->type_name = alias->declaration->name.text;
    return;
  }
  entry->scalar = checker_add_var(checker, VAR_SCALAR, parameter->name, type);
  table_put_pointer(&signature->by_var, entry->scalar, entry);
  LIST_PUSH(checker->arena, &checker->program->scalars, entry->scalar);
  entry->binding = scope_define(checker, BINDING_VALUE, parameter->name, "a scalar parameter");
  entry->binding->value = typed_of_var(checker, parameter->name.span, entry->scalar);
}

static int count_opening_constants(const Declaration *kernel) {
  int count = 0;
  while (count < kernel->body.count && kernel->body.items[count]->kind == CLAUSE_CONST) count++;
  return count;
}

static void define_sizes(Signature *signature) {
  Checker *checker = signature->checker;
  FreeNames names = {.seen.arena = checker->arena};
  int mark = checker->locals.count;
  int constants = count_opening_constants(checker->kernel);
  for (int i = 0; i < signature->count; i++) {
    const Parameter *parameter = signature->entries[i].syntax;
    // From the first output on, the names of the opening constants are taken.
    for (; parameter->role == ARRAY_OUTPUT && constants > 0; constants--)
      scope_define(checker, BINDING_BROKEN, checker->kernel->body.items[constants - 1]->name, NULL);
    if (parameter->type->count > 0) scope_collect_free_names(checker, parameter->type, &names);
  }
  scope_release(checker, mark);
  for (int i = 0; i < names.list.count; i++) {
    Name name = names.list.items[i]->name;
    Var *size = checker_add_var(checker, VAR_SIZE, name, TYPE_I64);
    LIST_PUSH(checker->arena, &checker->program->sizes, size);
    Typed value = typed_of_var(checker, name.span, size);
    scope_define(checker, BINDING_VALUE, name, "a size")->value = value;
  }
}

// ---- Defaults ----

static void check_default(Checker *checker, const Entry *entry) {
  const Node *node = entry->syntax->default_value;
  if (!node || entry->binding->kind == BINDING_BROKEN) return;
  if (!entry->scalar) {
    diagnostics_error(checker->diagnostics, node->span,
                      "'%s' is an array, and only a scalar can have a default",
                      entry->syntax->name.text);
    return;
  }
  Typed value = check_expression(checker, node);
  checker_charge(checker, node->span, value.size);
  if (!require_uniform(checker, value, node->span, "a default")) return;
  Var *scalar = entry->scalar;
  if (require_storable(checker, value, node, scalar->type, scalar->name))
    scalar->default_value = typed_cast(checker, value, scalar->type).expr;
}

static void require_no_circle(Signature *signature, Entry *entry);

static void follow_default(Signature *signature, const Node *node) {
  Checker *checker = signature->checker;
  if (checker->nesting > MAX_DEPTH)
    checker_pass_limit(checker, node->span, "defaults use each other more than %d operations deep",
                       MAX_DEPTH);
  if (checker_has_stopped(checker)) return;
  checker->nesting++;
  const Binding *binding = node->kind == NODE_NAME ? scope_find(checker, node->name.text) : NULL;
  if (binding && binding->kind == BINDING_VALUE && typed_is_valid(binding->value)) {
    Entry *used = table_get_pointer(&signature->by_var, binding->value.expr->var);
    if (used && used->is_entered && !used->is_done)
      diagnostics_error(checker->diagnostics, node->span, "the default of '%s' depends on itself",
                        node->name.text);
    else if (used)
      require_no_circle(signature, used);
  }
  for (int i = 0; i < node->count; i++) follow_default(signature, node->children[i]);
  checker->nesting--;
}

static void require_no_circle(Signature *signature, Entry *entry) {
  if (entry->is_entered || !entry->syntax->default_value) return;
  entry->is_entered = true;
  follow_default(signature, entry->syntax->default_value);
  entry->is_done = true;
}

// ---- The kernel ----

static void check_inputs(Signature *signature) {
  for (int i = 0; i < signature->count; i++) {
    Entry *entry = &signature->entries[i];
    if (entry->syntax->role == ARRAY_OUTPUT) break;
    check_dimensions(signature->checker, entry->binding, entry->syntax->type);
    check_default(signature->checker, entry);
    require_no_circle(signature, entry);
  }
}

static void check_signature_and_body(Checker *checker, const Declaration *kernel) {
  Program *program = checker->program;
  int count = kernel->parameters.count;
  Signature signature = {
      checker, NEW_ARRAY(checker->arena, Entry, count), count, {.arena = checker->arena}};
  for (int i = 0; i < count; i++) {
    signature.entries[i].syntax = kernel->parameters.items[i];
    define_parameter(&signature, &signature.entries[i]);
  }
  program->signature_array_count = program->arrays.count;
  checker->floats = program->float_type == TYPE_F64 ? FLOATS_F64 : FLOATS_F32;
  define_sizes(&signature);
  check_inputs(&signature);
  int opening = count_opening_constants(kernel);
  for (int i = 0; i < opening; i++) check_statement(checker, kernel->body.items[i], &program->body);
  for (int i = 0; i < count; i++) {
    const Entry *entry = &signature.entries[i];
    if (entry->syntax->role == ARRAY_OUTPUT)
      check_dimensions(checker, entry->binding, entry->syntax->type);
  }
  for (int i = opening; i < kernel->body.count; i++)
    check_statement(checker, kernel->body.items[i], &program->body);
}

// A call may have its callee checked in the midst of the caller, whose state must then wait.
static void set_kernel_state(Checker *checker, const Checker *outside) {
  checker->kernel = outside->kernel;
  checker->kernel_frame = outside->kernel_frame;
  checker->program = outside->program;
  checker->calls = outside->calls;
  checker->holders = outside->holders;
  checker->floats = outside->floats;
  checker->errors_before_kernel = outside->errors_before_kernel;
  checker->has_invalid_part = outside->has_invalid_part;
}

const Program *check_kernel(Checker *checker, Callee *callee) {
  const Declaration *kernel = callee->declaration;
  const Checker *outside = arena_copy(checker->arena, checker, 1, sizeof *checker);
  Program *program = NEW(checker->arena, Program);
  *program = (Program){.name = kernel->name.text,
                       .span = kernel->name.span,
                       .float_type = TYPE_F32,
                       .sources = checker->files.sources};
  Calls calls = {.counts.arena = checker->arena,
                 .conditions.arena = checker->arena,
                 .tables.arena = checker->arena};
  Scope outer = scope_enter_frame(checker, callee->order);
  set_kernel_state(checker, &(Checker){.kernel = kernel,
                                       .kernel_frame = checker->scope.frame,
                                       .program = program,
                                       .calls = &calls,
                                       .errors_before_kernel = checker->diagnostics->error_count});
  find_repeated_stores(checker, &kernel->body);
  check_signature_and_body(checker, kernel);
  loose_settle_holders(checker);
  expand_calls(checker);
  expand_rows(checker);
  expand_gradients(checker);
  warn_of_misspelt_outputs(checker);
  scope_leave_frame(checker, outer);
  bool has_failed = checker_kernel_has_failed(checker);
  callee->depth = calls.depth;
  set_kernel_state(checker, outside);
  return has_failed ? NULL : program;
}
