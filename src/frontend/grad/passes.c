// Makes a kernel's forward and backward kernels. Its body is differentiated as if it ended in
// `dX = grad(sum(Y * dY), X)`, and each of the two is the part of that which its outputs need:
//
//   the kernel                         forward                  backward
//   n = sum[i](X[i] ** 2)              X -> Y, n                dY, X, Y, n -> dX
//   Y[i] = X[i] / n                    the same statements      dn = -sum[i](dY[i] * Y[i]) / n
//                                                               dX[i] = dY[i] / n + 2 * dn * X[i]
//
// The backward kernel is given the last contents of the outputs, and of what saving.c chooses. It
// computes anything else again.
#include <string.h>

#include "frontend/grad/grad.h"

typedef struct {
  const Differentiation *request;
  Checker *checker;
  Gradient *gradient;
  Grad g;        // for the Program that is being made
  Table renamed; // by Array of the Program that that is made from
  Table names;   // of both kernels' parameters
  // The joint Program has both passes. Its signature is the original's, the outputs' gradients and
  // the inputs' gradients.
  const Program *joint;
  Table saved;     // by Array of the joint Program: see choose_saved()
  Table parameter; // by those, and by its inout arrays: what the backward kernel takes for each
} Splitter;

// ---- Making a Program ----

static Program *begin_pass(Splitter *s, const char *ending) {
  const Program *original = s->request->program;
  s->renamed = (Table){.arena = s->g.arena};
  return begin_program(&s->g, original, text_format(s->g.arena, "%s%s", original->name, ending));
}

static void keep_array(Splitter *s, const Array *array, ArrayRole role) {
  table_put_pointer(&s->renamed, array, add_array(&s->g, array, role));
}

static const Array *redeclare(Grad *g, const Array *shape, const Array *array) {
  Array *copy = table_get_pointer(&g->made, emit_array(g, array->name, array->type, shape));
  copy->is_implicit = array->is_implicit;
  copy->span = array->span;
  return copy;
}

static void keep_statement(Splitter *s, const Statement *statement) {
  emit_again(&s->g, statement, (Replacements){.renamed = &s->renamed}, redeclare);
}

// ---- Names ----

static void take_name(Splitter *s, const char *name) {
  table_put_name(&s->names, name, NEW(s->checker->arena, int));
}

static void take_parameter_names(Splitter *s) {
  const Program *program = s->request->program;
  for (int i = 0; i < program->signature_array_count; i++)
    take_name(s, program->arrays.items[i]->name);
  for (int i = 0; i < program->scalars.count; i++) take_name(s, program->scalars.items[i]->name);
  for (int i = 0; i < program->sizes.count; i++) take_name(s, program->sizes.items[i]->name);
}

// A parameter's name must suit C and Python, so `norm@2.scale` becomes `norm_2_scale`.
static const char *parameter_name(Splitter *s, const char *preferred) {
  char *name = arena_copy(s->g.arena, preferred, strlen(preferred) + 1, 1);
  for (char *c = name; *c; c++)
    if (*c == '.' || *c == '@') *c = '_';
  return unused_array_name(s->checker, &s->names, name);
}

// ---- Both passes in one Program ----

static const Array *add_gradient(Splitter *s, const Array *of, ArrayRole role) {
  bool is_of_result = role == ARRAY_INPUT && of->role == ARRAY_INOUT;
  Array *gradient = add_array(&s->g, of, role);
  gradient->name =
      parameter_name(s, text_format(s->g.arena, "d%s%s", of->name, is_of_result ? "_new" : ""));
  gradient->gradient_of = of->name;
  gradient->is_saved = false;
  return gradient;
}

// Adds the output's gradient to the signature, and returns `sum(Y * dY)`.
static const Expr *weigh(Splitter *s, const Array *output) {
  const Grad *g = &s->g;
  VarList indices = indices_over(g, output);
  const Expr **subscripts = subscripts_from(g, indices);
  Type type = type_widened(output->type);
  const Array *weights = add_gradient(s, output, ARRAY_INPUT);
  const Expr *term = new_apply(g, OP_MUL, new_cast(g, new_read(g, output, subscripts), type),
                               new_cast(g, new_read(g, weights, subscripts), type));
  return new_cast(g, new_reduce(g, MONOID_SUM, indices, term), s->request->program->float_type);
}

static void add_arguments(Splitter *s) {
  const Differentiation *request = s->request;
  for (int i = 0; i < request->inputs.count; i++) {
    const Array *input = table_get_pointer(&s->renamed, request->inputs.items[i]);
    Argument argument = {input, .result = add_gradient(s, input, ARRAY_OUTPUT)};
    LIST_PUSH(s->g.arena, &s->gradient->arguments, argument);
  }
  for (int i = 0; i < request->scalars.count; i++) {
    const Var *scalar = request->scalars.items[i];
    Array shape = {.name = scalar->name, .type = scalar->type, .span = scalar->span};
    Argument argument = {.scalar = scalar, .result = add_gradient(s, &shape, ARRAY_OUTPUT)};
    LIST_PUSH(s->g.arena, &s->gradient->arguments, argument);
  }
}

static void choose_from_forward_pass(Splitter *s, Program *joint) {
  Table candidates = {.arena = s->g.arena};
  for (int i = 0; i < s->g.forward_count; i++)
    if (joint->body.items[i]->kind == STATEMENT_DECLARE)
      table_put_pointer(&candidates, joint->body.items[i]->declare, joint->body.items[i]);
  end_program(&s->g);
  if (!grad_has_failed(&s->g)) s->saved = choose_saved(&s->g, s->request, joint, &candidates);
}

static void make_joint(Splitter *s) {
  const Program *original = s->request->program;
  Program *joint = begin_pass(s, "");
  Grad *g = &s->g;
  for (int i = 0; i < original->signature_array_count; i++)
    keep_array(s, original->arrays.items[i], original->arrays.items[i]->role);
  ExprList terms = {0};
  for (int i = 0; i < s->request->outputs.count; i++)
    LIST_PUSH(g->arena, &terms,
              weigh(s, table_get_pointer(&s->renamed, s->request->outputs.items[i])));
  add_arguments(s);
  end_signature(&s->g, original, &s->renamed);
  for (int i = 0; i < original->body.count; i++) keep_statement(s, original->body.items[i]);
  g->span = original->span;
  s->gradient->value = emit_array(g, "grad.value", original->float_type, &(Array){0});
  emit_store(g, (Store){s->gradient->value, .value = new_total(g, terms.items, terms.count)});
  s->gradient->block = &joint->body;
  s->gradient->written = copy_of_block(g, &joint->body);
  if (!grad_has_failed(g)) reverse_gradient(g, &joint->body);
  if (!grad_has_failed(g)) choose_from_forward_pass(s, joint);
  s->gradient->expanded = joint->body;
  s->joint = s->gradient->program = joint;
}

// ---- The backward kernel ----

// `of` is a temporary, or an inout array as it was at first.
static const Array *add_saved(Splitter *s, const Array *of) {
  const Grad *g = &s->g;
  Array *array = add_array(&s->g, of, ARRAY_INPUT);
  array->name = parameter_name(
      s, of->role == ARRAY_INOUT ? text_format(g->arena, "%s_old", of->name) : of->name);
  const Type *type = table_get_pointer(&s->saved, of);
  if (type) array->type = *type;
  array->is_saved = true;
  array->is_implicit = false;
  for (int axis = 0; axis < of->rank && of->is_implicit; axis++)
    if (!dimensions_exceed(s->checker->dimensions, of->dims[axis], new_int(g, 0), 0))
      array->dims[axis] = new_apply(g, OP_MAX, of->dims[axis], new_int(g, 0));
  table_put_pointer(&s->parameter, of, array);
  return array;
}

// Leaves in `given`, by Array of the joint Program, the parameter that has its last contents.
static void add_backward_signature(Splitter *s, Table *given) {
  const Array *const *arrays = s->joint->arrays.items;
  int own = s->request->program->signature_array_count, weighed = own + s->request->outputs.count;
  for (int i = own; i < weighed; i++) keep_array(s, arrays[i], ARRAY_INPUT);
  for (int i = 0; i < own; i++) {
    Array *array = add_array(&s->g, arrays[i], ARRAY_INPUT);
    array->gradient_of = NULL;
    array->is_saved = false;
    table_put_pointer(arrays[i]->role == ARRAY_INPUT ? &s->renamed : given, arrays[i], array);
  }
  for (int i = 0; i < s->joint->arrays.count; i++) {
    if (arrays[i]->role == ARRAY_INOUT) add_saved(s, arrays[i]);
    if (table_get_pointer(&s->saved, arrays[i]))
      table_put_pointer(given, arrays[i], add_saved(s, arrays[i]));
  }
  for (int i = weighed; i < s->joint->signature_array_count; i++)
    keep_array(s, arrays[i], ARRAY_OUTPUT);
  end_signature(&s->g, s->joint, &s->renamed);
}

// What the original writes is a temporary here, for any earlier contents that are needed.
static void declare_written(Splitter *s) {
  for (int i = 0; i < s->request->program->signature_array_count; i++) {
    const Array *array = s->joint->arrays.items[i];
    if (array->role == ARRAY_INPUT) continue;
    const char *name = text_format(s->g.arena, "%s_again", array->name);
    const Array *again = emit_array(&s->g, name, array->type, array);
    table_put_pointer(&s->renamed, array, again);
    if (array->role == ARRAY_INOUT)
      emit_copy(&s->g, again, table_get_pointer(&s->parameter, array));
  }
}

static void add_backward_body(Splitter *s, const Table *given) {
  const StatementList *body = &s->joint->body;
  StatementList *stores = NEW_ARRAY(s->g.arena, StatementList, body->count);
  int *last_store = NEW_ARRAY(s->g.arena, int, s->joint->arrays.count);
  for (int i = 0; i < body->count; i++) {
    collect_stores(&s->g, body->items[i], &stores[i]);
    for (int n = 0; n < stores[i].count; n++) last_store[stores[i].items[n]->store.target->id] = i;
  }
  declare_written(s);
  for (int i = 0; i < body->count; i++) {
    const Array *only =
        body->items[i]->kind == STATEMENT_STORE ? body->items[i]->store.target : NULL;
    if (!only || last_store[only->id] > i || !table_get_pointer(given, only))
      keep_statement(s, body->items[i]);
    for (int n = 0; n < stores[i].count; n++) {
      const Array *target = stores[i].items[n]->store.target;
      if (last_store[target->id] == i && table_get_pointer(given, target))
        table_put_pointer(&s->renamed, target, table_get_pointer(given, target));
    }
  }
}

// A framework keeps alive whatever the kernel takes. An array that is dropped gets the id -1.
static void drop_unread_inputs(Arena *arena, Program *program) {
  bool *is_read = NEW_ARRAY(arena, bool, program->arrays.count);
  for (int i = 0; i < program->body.count; i++)
    statement_find(program->body.items[i], expr_mark_read, is_read);
  int kept = 0;
  for (int i = 0; i < program->arrays.count; i++) {
    Array *array = (Array *)program->arrays.items[i]; // add_array() made it.
    bool stays = is_read[i] || array->role != ARRAY_INPUT || array->gradient_of;
    array->id = stays ? kept : -1;
    if (stays) program->arrays.items[kept++] = array;
  }
  program->signature_array_count -= program->arrays.count - kept;
  program->arrays.count = kept;
}

static const Program *make_backward(Splitter *s) {
  Program *program = begin_pass(s, "_backward");
  Table given = {.arena = s->g.arena};
  LIST_PUSH(s->g.arena, &program->gradients, s->gradient);
  add_backward_signature(s, &given);
  add_backward_body(s, &given);
  end_program(&s->g);
  if (!grad_has_failed(&s->g)) drop_unread_inputs(s->g.arena, program);
  return program;
}

// ---- The forward kernel ----

// Returns whether anything is saved.
static bool add_forward_signature(Splitter *s) {
  const Program *original = s->request->program;
  const ArrayList *arrays = &s->joint->arrays;
  for (int i = 0; i < original->signature_array_count; i++)
    keep_array(s, arrays->items[i], arrays->items[i]->role);
  for (int i = 0; i < arrays->count; i++) {
    const Array *array = arrays->items[i], *taken = table_get_pointer(&s->parameter, array);
    if (!taken || taken->id < 0) continue;
    const Array *saved = add_array(&s->g, taken, ARRAY_OUTPUT);
    if (array->role == ARRAY_INOUT)
      emit_copy(&s->g, saved, table_get_pointer(&s->renamed, array));
    else
      table_put_pointer(&s->renamed, array, saved);
  }
  end_signature(&s->g, s->joint, &s->renamed);
  return s->checker->program->signature_array_count > original->signature_array_count;
}

static const Program *make_forward(Splitter *s) {
  const Program *program = begin_pass(s, "_forward"), *joint = s->joint;
  if (!add_forward_signature(s)) return s->request->program;
  // As temporaries, the gradients are dropped with all that only they need.
  for (int i = s->request->program->signature_array_count; i < joint->signature_array_count; i++)
    keep_statement(s,
                   &(Statement){STATEMENT_DECLARE, joint->span, .declare = joint->arrays.items[i]});
  for (int i = 0; i < joint->body.count; i++) {
    const Statement *statement = joint->body.items[i];
    if (statement->kind != STATEMENT_DECLARE || !table_get_pointer(&s->renamed, statement->declare))
      keep_statement(s, statement);
  }
  end_program(&s->g);
  return program;
}

Passes frontend_differentiate(Arena *arena, const Differentiation *request,
                              Diagnostics *diagnostics) {
  Checker checker = checker_create(arena, diagnostics, (Files){0});
  Table empty = {.arena = arena};
  Gradient *gradient = NEW(arena, Gradient);
  gradient->span = request->program->span;
  Splitter s = {request,        &checker,          gradient, grad_create(&checker, gradient),
                .names = empty, .parameter = empty};
  take_parameter_names(&s);
  make_joint(&s);
  Passes passes = {0};
  if (!checker_kernel_has_failed(&checker)) passes.backward = make_backward(&s);
  if (!checker_kernel_has_failed(&checker)) passes.forward = make_forward(&s);
  return checker_kernel_has_failed(&checker) ? (Passes){0} : passes;
}
