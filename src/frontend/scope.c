// Which name means what. No value may hide another, so each frame needs only one table of names,
// and leaving a block removes the ones that it added.
#include "frontend/checker.h"

Checker checker_create(Arena *arena, Diagnostics *diagnostics, Files files) {
  Table empty = {.arena = arena};
  return (Checker){
      .arena = arena,
      .diagnostics = diagnostics,
      .files = files,
      .kernel_frame = 1,
      .scope.file = files.root,
      .local_values = empty,
      .definitions = empty,
      .program = NEW(arena, Program), // It owns the variables made outside any kernel.
      .dimensions = dimensions_create(arena),
      .stored_again = empty,
      .holder_of = empty,
      .warned = empty,
  };
}

bool checker_has_stopped(const Checker *checker) {
  return checker->is_over_limit ||
         checker->diagnostics->error_count - checker->earlier_errors >= MAX_ERRORS;
}

bool checker_kernel_has_failed(const Checker *checker) {
  return checker_has_stopped(checker) || checker->has_invalid_part ||
         checker->diagnostics->error_count > checker->errors_before_kernel;
}

void checker_pass_limit(Checker *checker, Span span, const char *what, int limit) {
  if (!checker->is_over_limit) diagnostics_error(checker->diagnostics, span, what, limit);
  checker->is_over_limit = true;
}

void checker_charge(Checker *checker, Span span, int work) {
  checker->work += work;
  if (checker->work > MAX_FILE_SIZE)
    checker_pass_limit(
        checker, span,
        "the file's constants, functions and calls expand to more than %d operations",
        MAX_FILE_SIZE);
}

Var *checker_add_var(Checker *checker, VarKind kind, Name name, Type type) {
  Var *var = NEW(checker->arena, Var);
  VarList *vars = &checker->program->vars;
  *var = (Var){.kind = kind, .id = vars->count, .name = name.text, .type = type, .span = name.span};
  LIST_PUSH(checker->arena, vars, var);
  return var;
}

static Binding *find_as_written(const Checker *checker, const char *name) {
  Binding *local = table_get_name(&checker->local_values, name);
  if (local && local->frame == checker->scope.frame) return local;
  Binding *constant = table_get_name(&checker->scope.file->values, name);
  return constant && constant->order < checker->scope.horizon ? constant : NULL;
}

Binding *scope_find(const Checker *checker, const char *name) {
  Binding *binding = find_as_written(checker, name);
  return binding && binding->alias ? binding->alias : binding;
}

static const Callable *find_visible(const Checker *checker, const Table *table, const char *name) {
  const Callable *callable = table_get_name(table, name);
  return callable && callable->since < checker->scope.horizon ? callable : NULL;
}

const Callable *scope_find_callable(const Checker *checker, const char *name) {
  return find_visible(checker, &checker->scope.file->callables, name);
}

const Callable *scope_find_alias(const Checker *checker, const char *name) {
  const Callable *callable = scope_find_callable(checker, name);
  return callable && callable->declaration->kind == DECLARATION_TYPE ? callable : NULL;
}

Callee *scope_find_kernel(const Checker *checker, const char *name) {
  const Callable *callable = find_visible(checker, &checker->scope.file->kernels, name);
  return callable ? callable->kernel : NULL;
}

static void report_hiding(Checker *checker, const Binding *binding, const Binding *hidden) {
  const char *name = binding->name.text;
  diagnostics_error(checker->diagnostics, binding->name.span, "'%s' is already the name of %s",
                    name, hidden->role);
  bool is_free_index = hidden->kind == BINDING_INDEX && !hidden->index->group->reduction;
  diagnostics_note(checker->diagnostics, hidden->name.span,
                   is_free_index ? "no reduction binds '%s' here" : "'%s' is defined here", name);
  if (binding->kind == BINDING_INDEX && hidden->kind == BINDING_VALUE)
    diagnostics_help(checker->diagnostics, "an index needs a name of its own, as in 'k in 0..%s'",
                     name);
  else if (binding->kind == BINDING_CONST && text_equal(hidden->role, "a size"))
    diagnostics_help(
        checker->diagnostics,
        "only the outputs' dimensions can use a kernel's constants, and only those that open it");
  else
    diagnostics_help(checker->diagnostics, "no name may hide another; rename one of them");
}

// Returns false if the name is taken.
static bool is_available(Checker *checker, const Binding *binding) {
  const Binding *hidden = find_as_written(checker, binding->name.text);
  if (!hidden || hidden->kind == BINDING_BROKEN) return true;
  if (binding->kind != BINDING_BROKEN && !checker_has_stopped(checker))
    report_hiding(checker, binding, hidden);
  return false;
}

Binding *scope_define(Checker *checker, BindingKind kind, Name name, const char *role) {
  Binding *binding = NEW(checker->arena, Binding);
  binding->kind = kind;
  binding->name = name;
  binding->role = role;
  binding->frame = checker->scope.frame;
  if (!is_available(checker, binding)) return binding;
  binding->shadowed = table_get_name(&checker->local_values, name.text);
  table_put_name(&checker->local_values, name.text, binding);
  LIST_PUSH(checker->arena, &checker->locals, binding);
  return binding;
}

void scope_define_alias(Checker *checker, Name name, const char *role, Binding *meant) {
  scope_define(checker, BINDING_VALUE, name, role)->alias = meant;
}

Binding *scope_define_in_file(Checker *checker, Name name) {
  Binding *binding = NEW(checker->arena, Binding);
  *binding = (Binding){BINDING_CONST, name, "a constant", .order = checker->scope.horizon};
  if (is_available(checker, binding))
    table_put_name(&checker->scope.file->values, name.text, binding);
  return binding;
}

void scope_release(Checker *checker, int mark) {
  while (checker->locals.count > mark) {
    const Binding *binding = checker->locals.items[--checker->locals.count];
    table_put_name(&checker->local_values, binding->name.text, binding->shadowed);
  }
}

Scope scope_enter_frame(Checker *checker, int horizon) {
  Scope outer = checker->scope;
  File *file = horizon == outer.horizon ? outer.file : checker->files.owners.items[horizon];
  checker->scope = (Scope){outer.frame + 1, horizon, checker->locals.count, file};
  return outer;
}

void scope_leave_frame(Checker *checker, Scope outer) {
  scope_release(checker, checker->scope.mark);
  checker->scope = outer;
}

// Where a name stands.
typedef enum { PLACE_OUTSIDE, PLACE_IN_BRACKETS, PLACE_WHOLE_SUBSCRIPT } Place;

static void add_free_name(Checker *checker, Name name, Place place, FreeNames *names) {
  if (scope_find(checker, name.text)) return;
  FreeName *known = table_get_name(&names->seen, name.text);
  if (!known) {
    known = NEW(checker->arena, FreeName);
    known->name = name;
    table_put_name(&names->seen, name.text, known);
    LIST_PUSH(checker->arena, &names->list, known);
  }
  known->is_in_brackets |= place != PLACE_OUTSIDE;
  known->can_have_range |= place == PLACE_WHOLE_SUBSCRIPT;
}

static Place place_of_child(const Checker *checker, const Node *node, int child, Place place) {
  // A name in a bound must get its range elsewhere, so standing there does not make it an index.
  if (node->kind == NODE_BINDER) return PLACE_OUTSIDE;
  const Callable *function =
      node->kind == NODE_CALL ? scope_find_callable(checker, node->name.text) : NULL;
  bool is_passed = function && child < function->declaration->arguments.count &&
                   function->uses[child].is_subscript;
  if (is_passed || node->kind == NODE_SUBSCRIPTED ||
      (node->kind == NODE_REDUCTION && child < node->count - 1))
    return PLACE_WHOLE_SUBSCRIPT;
  if (node->kind == NODE_RANKED && child == 1) return PLACE_IN_BRACKETS;
  return place == PLACE_OUTSIDE ? place : PLACE_IN_BRACKETS;
}

static bool takes_type_first(const Checker *checker, const Node *node) {
  return node->kind == NODE_CALL && text_equal(node->name.text, "bitcast") &&
         !scope_find_callable(checker, node->name.text);
}

static void collect(Checker *checker, const Node *node, Place place, FreeNames *names) {
  int mark = checker->locals.count;
  bool is_reduction = node->kind == NODE_REDUCTION;
  if (node->kind == NODE_NAME) add_free_name(checker, node->name, place, names);
  if (node->kind == NODE_BINDER) add_free_name(checker, node->name, PLACE_WHOLE_SUBSCRIPT, names);
  for (int i = 0; is_reduction && !name_is_scan(node->name.text) && i < node->count - 1; i++) {
    const Node *index = node->children[i];
    if (index->kind == NODE_NAME || index->kind == NODE_BINDER)
      scope_define(checker, BINDING_BROKEN, index->name, NULL);
  }
  for (int i = takes_type_first(checker, node); i < node->count; i++) {
    collect(checker, node->children[i], place_of_child(checker, node, i, place), names);
    if (node->children[i]->kind == NODE_LOCAL)
      scope_define(checker, BINDING_BROKEN, node->children[i]->name, NULL);
  }
  scope_release(checker, mark);
}

void scope_collect_free_names(Checker *checker, const Node *node, FreeNames *names) {
  collect(checker, node, PLACE_OUTSIDE, names);
}

// A name that is in no brackets could get no range, so it is left to be reported. A built-in one
// keeps its meaning unless it could.
bool free_name_is_index(const FreeName *name) {
  bool is_builtin = text_equal(name->name.text, "pi") || edge_rule_named(name->name.text);
  return is_builtin ? name->can_have_range : name->is_in_brackets;
}
