// Checks `grad` and `stop`. A `grad` is checked as if it were these statements, and the middle one
// is filled in once the kernel's calls have been expanded:
//
//   dW = grad(e, W)      ->      grad.value = e
//                                grad.dW: f32[N]
//                                dW[dim0] = grad.dW[dim0]
#include "frontend/grad/grad.h"

// It is a cast to the value's own type, which nothing else makes, and which costs nothing.
Typed check_stop(Checker *checker, const Node *call) {
  if (!require_count(checker, call, 1, false)) return (Typed){0};
  Typed value = check_expression(checker, call->children[0]);
  if (!typed_is_valid(value) || typed_is_constant(value)) return value;
  value = typed_settled(checker, value);
  if (!type_is_float(typed_type(value))) return value;
  Expr stop = {EXPR_CAST, typed_type(value), call->span, .cast = value.expr};
  return typed_make(checker, &stop, &value, 1);
}

bool clause_is_gradient(const Checker *checker, const Clause *clause) {
  return (clause->kind == CLAUSE_STORE || clause->kind == CLAUSE_CALL) &&
         clause->value->kind == NODE_CALL && text_equal(clause->value->name.text, "grad") &&
         !scope_find_callable(checker, "grad") && !scope_find_kernel(checker, "grad");
}

// ---- Operands ----

static Node *name_node(Checker *checker, const char *name, Span span) {
  Node *node = NEW(checker->arena, Node);
  *node = (Node){NODE_NAME, .span = span, .name = {name, span}};
  return node;
}

static Name hidden_name(Checker *checker, const char *name, Span span) {
  int number = checker->calls->gradient_count;
  return (Name){number == 1 ? text_format(checker->arena, "grad.%s", name)
                            : text_format(checker->arena, "grad@%d.%s", number, name),
                span};
}

static void store_to(Checker *checker, Clause clause, const Node *target, const Node *value,
                     StatementList *block) {
  clause.kind = CLAUSE_STORE;
  clause.name = target->name;
  clause.target = target;
  clause.value = value;
  check_store(checker, arena_copy(checker->arena, &clause, 1, sizeof clause), block);
}

static bool require_one_number(Checker *checker, const Node *node) {
  const Binding *named = node->kind == NODE_NAME ? scope_find(checker, node->name.text) : NULL;
  if (!named || named->kind != BINDING_ARRAY || named->array->rank == 0) return true;
  diagnostics_error(checker->diagnostics, node->span,
                    "'grad' differentiates one number, but '%s' is an array", node->name.text);
  diagnostics_help(checker->diagnostics,
                   "sum it with a weight for each element, as in 'sum[i](Y[i] * dY[i])'");
  return false;
}

static const Array *check_value(Checker *checker, const Clause *clause, StatementList *block) {
  const Node *node = clause->value->children[0];
  if (!require_one_number(checker, node)) return NULL;
  Name name = hidden_name(checker, "value", node->span);
  store_to(checker, (Clause){.span = clause->span}, name_node(checker, name.text, name.span), node,
           block);
  Binding *binding = scope_find(checker, name.text);
  if (binding->kind != BINDING_ARRAY) return NULL;
  binding->is_read = true;
  if (type_is_float(binding->array->type)) return binding->array;
  diagnostics_error(checker->diagnostics, node->span, "'grad' needs a float, but this is %s",
                    type_name(binding->array->type));
  return NULL;
}

// Returns its binding, or null after an error.
static Binding *check_argument(Checker *checker, const Node *node, Argument *argument) {
  Binding *binding = node->kind == NODE_NAME ? scope_find(checker, node->name.text) : NULL;
  if (node->kind == NODE_NAME && !binding) report_undefined_value(checker, node);
  if (node->kind == NODE_NAME && (!binding || binding->kind == BINDING_BROKEN)) return NULL;
  const Expr *value = binding && binding->kind == BINDING_VALUE ? binding->value.expr : NULL;
  if (binding && binding->kind == BINDING_ARRAY) argument->array = binding->array;
  if (value && value->kind == EXPR_VAR && value->var->kind == VAR_SCALAR)
    argument->scalar = value->var;
  if (!argument->array && !argument->scalar) {
    diagnostics_error(
        checker->diagnostics, node->span,
        "'%s' is not the name of an array or of a scalar parameter, so it has no gradient",
        node_quote(checker, node));
    diagnostics_help(checker->diagnostics,
                     "store it to a temporary first, and use that in its place");
    return NULL;
  }
  Type type = argument->array ? argument->array->type : argument->scalar->type;
  if (type_is_float(type)) return binding;
  diagnostics_error(checker->diagnostics, node->span, "'%s' is %s, and only floats have gradients",
                    node->name.text, type_name(type));
  return NULL;
}

static bool declare_result(Checker *checker, const Binding *of, Argument *argument, Name name,
                           StatementList *block) {
  const Array *array = argument->array;
  if (array && !typed_are_valid(of->dims, array->rank)) return false;
  Type type = !array         ? argument->scalar->type
              : of->is_loose ? checker_float_type(checker)
                             : array->type;
  Binding *result =
      define_array(checker, ARRAY_TEMPORARY, name, type_widened(type), array ? array->rank : 0);
  result->array->is_implicit = true;
  result->store_count = 1;
  for (int axis = 0; axis < result->array->rank; axis++)
    set_dimension(result, axis, of->dims[axis]);
  add_statement(checker, block, STATEMENT_DECLARE, name.span)->declare = result->array;
  argument->result = result->array;
  return true;
}

// ---- Targets ----

static const Node *fresh_index(Checker *checker, int axis, Span span) {
  const char *name = text_format(checker->arena, "dim%d", axis);
  while (scope_find(checker, name)) name = text_format(checker->arena, "%s_", name);
  return name_node(checker, name, span);
}

static const Node *subscripted(Checker *checker, Name name, Span span, NodeList subscripts) {
  Node *node = name_node(checker, name.text, span);
  node->name = name;
  node->kind = NODE_SUBSCRIPTED;
  node->children = subscripts.items;
  node->count = subscripts.count;
  return node;
}

static bool require_shape(Checker *checker, const Node *target, const Node *of, const Array *result,
                          NodeList subscripts, NodeList indices) {
  const Binding *binding = scope_find(checker, target->name.text);
  if (!binding || binding->kind != BINDING_ARRAY) return true;
  bool fits = binding->array->rank == subscripts.count;
  for (int axis = 0, kept = 0; fits && axis < subscripts.count && kept < indices.count; axis++) {
    const Expr *dimension = binding->array->dims[axis];
    if (subscripts.items[axis] == indices.items[kept])
      fits =
          !dimension || dimensions_are_equal(checker->dimensions, dimension, result->dims[kept++]);
  }
  if (!fits)
    diagnostics_error(checker->diagnostics, target->span,
                      "'%s' does not have the shape of '%s', whose gradient it is to hold",
                      node_quote(checker, target), of->name.text);
  return fits;
}

// A target is a slice, as a call's is: `:` keeps a dimension, and so does leaving out the last
// ones.
static bool store_result(Checker *checker, const Clause *clause, int at, const Array *result,
                         StatementList *block) {
  const Node *target = clause->targets.items[at];
  NodeList indices = {0}, subscripts = {0};
  for (int axis = 0; axis < result->rank; axis++)
    LIST_PUSH(checker->arena, &indices, fresh_index(checker, axis, target->span));
  for (int axis = 0, kept = 0; axis < target->count || kept < indices.count; axis++) {
    bool is_kept = kept < indices.count &&
                   (axis >= target->count || target->children[axis]->kind == NODE_COLON);
    LIST_PUSH(checker->arena, &subscripts,
              is_kept ? indices.items[kept++] : target->children[axis]);
  }
  if (!require_shape(checker, target, clause->value->children[at + 1], result, subscripts, indices))
    return false;
  store_to(checker, *clause, subscripted(checker, target->name, target->span, subscripts),
           subscripted(checker, (Name){result->name, target->span}, clause->value->span, indices),
           block);
  return true;
}

// ---- The whole ----

static bool check_parts(Checker *checker, const Clause *clause, Gradient *gradient) {
  const Node *call = clause->value;
  int count = clause->targets.count;
  if (count == 0 || call->count != count + 1) {
    diagnostics_error(checker->diagnostics, clause->span,
                      "'grad' takes a value, and then one array or scalar for each of its targets");
    diagnostics_help(checker->diagnostics, "write it as in 'dA, dB = grad(loss, A, B)'");
    return false;
  }
  gradient->value = check_value(checker, clause, gradient->block);
  for (int i = 0; i < count && gradient->value; i++) {
    Argument argument = {0};
    const Node *node = call->children[i + 1];
    const Binding *of = check_argument(checker, node, &argument);
    const char *name = text_format(checker->arena, "result%d", i + 1);
    if (!of || !declare_result(checker, of, &argument, hidden_name(checker, name, node->span),
                               gradient->block))
      return false;
    LIST_PUSH(checker->arena, &gradient->arguments, argument);
    gradient->last = gradient->block->items[gradient->block->count - 1];
  }
  for (int i = 0; i < gradient->arguments.count; i++) {
    Argument *argument = &gradient->arguments.items[i];
    if (!store_result(checker, clause, i, argument->result, gradient->block)) return false;
    argument->handover = gradient->block->items[gradient->block->count - 1];
  }
  return gradient->value;
}

void check_gradient(Checker *checker, const Clause *clause, StatementList *block) {
  Gradient *gradient = NEW(checker->arena, Gradient);
  *gradient = (Gradient){clause->span, .block = block};
  checker->calls->gradient_count++;
  if (check_parts(checker, clause, gradient)) {
    LIST_PUSH(checker->arena, &checker->calls->gradients, gradient);
    return;
  }
  checker->has_invalid_part = true;
  for (int i = 0; i < clause->targets.count; i++)
    skip_store(checker, clause->targets.items[i]->name);
}

// Returns whether the gradient's block is this one, or lies within it.
static bool find_enclosures(const Grad *g, Gradient *gradient, const StatementList *block) {
  checker_charge(g->checker, gradient->span, 1);
  if (block == gradient->block) return true;
  for (int i = 0; i < block->count; i++) {
    const Statement *loop = block->items[i];
    if (loop->kind != STATEMENT_FOR || !find_enclosures(g, gradient, &loop->loop.body)) continue;
    Enclosure enclosure = {copy_of_block(g, &(StatementList){block->items, i, 0}), loop->loop.var};
    LIST_PUSH(g->arena, &gradient->enclosures, enclosure);
    return true;
  }
  return false;
}

static void keep_later(Grad *g, const Statement *statement) {
  for (int i = 0; i < g->gradient->arguments.count && !grad_has_failed(g); i++) {
    Argument argument = g->gradient->arguments.items[i];
    if (argument.handover == statement &&
        emit_in_pieces(g, argument_cell(g, argument), &statement->store))
      return;
  }
  LIST_PUSH(g->arena, g->gradient->block, statement);
}

static void expand(Checker *checker, Gradient *gradient) {
  Grad g = grad_create(checker, gradient);
  gradient->program = checker->program;
  LIST_PUSH(checker->arena, &checker->program->gradients, gradient);
  find_enclosures(&g, gradient, &checker->program->body);
  checker_charge(checker, gradient->span, 4 * checker->program->arrays.count);
  StatementList *block = gradient->block, all = *block;
  while (block->items[block->count - 1] != gradient->last) block->count--;
  int later = block->count;
  gradient->written = copy_of_block(&g, block);
  const Statement *done = reverse_gradient(&g, block);
  if (!grad_has_failed(&g)) prune_block(&g, block);
  gradient->expanded = copy_of_block(&g, block);
  if (done) gradient->arguments.items[0].result = done->store.target;
  for (; later < all.count; later++)
    if (all.items[later] != done) keep_later(&g, all.items[later]);
}

void expand_gradients(Checker *checker) {
  const Calls *calls = checker->calls;
  if (calls->gradients.count == 0 || checker->diagnostics->error_count > checker->earlier_errors)
    return;
  for (int i = 0; i < calls->gradients.count && !checker_kernel_has_failed(checker); i++)
    expand(checker, calls->gradients.items[i]);
  if (!checker_kernel_has_failed(checker)) number_stores(checker);
}
