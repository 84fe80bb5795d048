// Checks the statements other than stores, and makes arrays.
#include "frontend/checker.h"

Statement *add_statement(Checker *checker, StatementList *block, StatementKind kind, Span span) {
  Statement *statement = NEW(checker->arena, Statement);
  statement->kind = kind;
  statement->span = span;
  LIST_PUSH(checker->arena, block, statement);
  return statement;
}

static void number_within(const StatementList *block, int *counts) {
  for (int i = 0; i < block->count; i++) {
    Statement *statement = (Statement *)block->items[i];
    if (statement->kind == STATEMENT_FOR) number_within(&statement->loop.body, counts);
    if (statement->kind == STATEMENT_STORE)
      statement->store.ordinal = ++counts[statement->store.target->id];
  }
}

void number_stores(Checker *checker) {
  const Program *program = checker->program;
  number_within(&program->body, NEW_ARRAY(checker->arena, int, program->arrays.count));
}

// ---- Arrays ----

// With each name goes how many later ones were numbered after it.
Table array_names(Checker *checker) {
  Table names = {.arena = checker->arena};
  const Program *program = checker->program;
  for (int i = 0; i < program->arrays.count; i++)
    table_put_name(&names, program->arrays.items[i]->name, NEW(checker->arena, int));
  return names;
}

const char *unused_array_name(Checker *checker, Table *names, const char *preferred) {
  int *numbered = table_get_name(names, preferred);
  const char *name = preferred;
  while (numbered && table_get_name(names, name))
    name = text_format(checker->arena, "%s%d", preferred, ++*numbered + 1);
  table_put_name(names, name, NEW(checker->arena, int));
  return name;
}

Binding *define_array(Checker *checker, ArrayRole role, Name name, Type type, int rank) {
  static const char *const ROLES[] = {[ARRAY_INPUT] = "an input",
                                      [ARRAY_INOUT] = "an inout array",
                                      [ARRAY_OUTPUT] = "an output",
                                      [ARRAY_TEMPORARY] = "a temporary"};
  if (rank > MAX_RANK) {
    diagnostics_error(checker->diagnostics, name.span, "'%s' has %d dimensions; the limit is %d",
                      name.text, rank, MAX_RANK);
    return scope_define(checker, BINDING_BROKEN, name, NULL);
  }
  Array *array = NEW(checker->arena, Array);
  *array = (Array){role, checker->program->arrays.count, name.text, type, name.span, .rank = rank};
  LIST_PUSH(checker->arena, &checker->program->arrays, array);
  Binding *binding = scope_define(checker, BINDING_ARRAY, name, ROLES[role]);
  binding->array = array;
  binding->dims = NEW_ARRAY(checker->arena, Typed, rank);
  return binding;
}

// An invalid dimension would mean that an error was reported. Until the real ones are known, the
// array can be read only where no read is allowed, so any will do to find that mistake.
Binding *declare_array(Checker *checker, ArrayRole role, Name name, Type type, int rank) {
  Binding *binding = define_array(checker, role, name, type, rank);
  for (int axis = 0; binding->kind == BINDING_ARRAY && axis < rank; axis++)
    binding->dims[axis] = typed_int(checker, name.span, 1);
  return binding;
}

void set_dimension(Binding *array, int axis, Typed dimension) {
  array->dims[axis] = dimension;
  array->array->dims[axis] = dimension.expr;
}

void check_dimensions(Checker *checker, Binding *array, const Node *type) {
  for (int axis = 0; array->kind == BINDING_ARRAY && axis < type->count; axis++) {
    const Node *node = type->children[axis];
    Typed dimension =
        typed_cast(checker, check_size_expression(checker, node, "a dimension"), TYPE_I64);
    bool is_negative = typed_is_constant(dimension) && dimension.expr->constant.i < 0;
    if (is_negative)
      diagnostics_error(checker->diagnostics, node->span, "this dimension of '%s' is negative: %s",
                        array->name.text, expr_quote(checker, dimension.expr));
    set_dimension(array, axis, is_negative ? (Typed){0} : dimension);
  }
}

// ---- Statements ----

static void check_declaration(Checker *checker, const Clause *clause, StatementList *block) {
  Type type = TYPE_BOOL;
  if (!check_type_name(checker, clause->value->name, &type)) {
    scope_define(checker, BINDING_BROKEN, clause->name, NULL);
    return;
  }
  Binding *binding =
      declare_array(checker, ARRAY_TEMPORARY, clause->name, type, clause->value->count);
  check_dimensions(checker, binding, clause->value);
  if (binding->kind == BINDING_ARRAY)
    add_statement(checker, block, STATEMENT_DECLARE, clause->span)->declare = binding->array;
}

static void check_local_table(Checker *checker, const Clause *clause) {
  int mark = checker->locals.count;
  ConstantTable *table = check_table(checker, clause->name, clause->value);
  scope_release(checker, mark);
  table_bind(scope_define(checker, BINDING_CONST, clause->name, "a table"), table);
}

static void check_local_constant(Checker *checker, const Clause *clause) {
  if (clause->value->kind == NODE_TABLE) {
    check_local_table(checker, clause);
    return;
  }
  Typed values[FLOAT_MODE_COUNT];
  int mark = checker->locals.count;
  check_constant(checker, clause->value, values);
  scope_release(checker, mark);
  bool reads = values[0].holds & HOLDS_READ;
  if (reads) {
    diagnostics_error(checker->diagnostics, clause->value->span, "a constant cannot read an array");
    diagnostics_help(checker->diagnostics, "leave out 'const' to make '%s' a temporary",
                     clause->name.text);
  }
  Binding *binding = scope_define(checker, BINDING_CONST, clause->name, "a constant");
  for (int mode = 0; mode < FLOAT_MODE_COUNT; mode++)
    binding->constant.values[mode] = reads ? (Typed){0} : values[mode];
}

void skip_store(Checker *checker, Name name) {
  Binding *target = scope_find(checker, name.text);
  if (!target) scope_define(checker, BINDING_BROKEN, name, NULL);
  if (target && target->kind == BINDING_ARRAY) target->store_count++;
}

void check_statement(Checker *checker, const Clause *clause, StatementList *block) {
  if (checker_has_stopped(checker)) return;
  if (clause_is_gradient(checker, clause)) {
    check_gradient(checker, clause, block);
    return;
  }
  switch (clause->kind) {
  case CLAUSE_STORE:
    (clause_is_call(checker, clause) ? check_kernel_call : check_store)(checker, clause, block);
    break;
  case CLAUSE_CALL: check_kernel_call(checker, clause, block); break;
  case CLAUSE_DECLARE: check_declaration(checker, clause, block); break;
  case CLAUSE_CONST: check_local_constant(checker, clause); break;
  case CLAUSE_FOR: check_loop(checker, clause, block); break;
  case CLAUSE_SKIPPED: skip_store(checker, clause->name); break;
  }
}
