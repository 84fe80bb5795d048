// Makes expressions and statements. Expressions are shared freely until emit_store() copies them.
#include "frontend/grad/grad.h"
#include "ir/scalar.h"

Grad grad_create(Checker *checker, const Gradient *gradient) {
  Table empty = {.arena = checker->arena};
  return (Grad){checker,        checker->arena,     gradient,         gradient->span,
                .cells = empty, .views = empty,     .shadows = empty, .finished = empty,
                .made = empty,  .quotients = empty, .rules = empty};
}

// ---- Values ----

const Expr *new_expr(const Grad *g, Expr expr) {
  expr.span = g->span;
  checker_charge(g->checker, g->gradient->span, 1);
  return arena_copy(g->arena, &expr, 1, sizeof expr);
}

static const Expr *new_constant(const Grad *g, Scalar constant) {
  return new_expr(g, (Expr){EXPR_CONSTANT, constant.type, .constant = constant});
}

const Expr *new_number(const Grad *g, Type type, double number) {
  return new_constant(g, scalar_from_double(type, number));
}

const Expr *new_int(const Grad *g, int64_t number) {
  return new_constant(g, scalar_from_int(TYPE_I64, number));
}

const Expr *new_var(const Grad *g, const Var *var) {
  return new_expr(g, (Expr){EXPR_VAR, var->type, .var = var});
}

const Expr *new_cast(const Grad *g, const Expr *value, Type type) {
  if (value->type == type) return value;
  if (value->kind == EXPR_CONSTANT) return new_constant(g, scalar_cast(value->constant, type));
  return new_expr(g, (Expr){EXPR_CAST, type, .cast = value});
}

static bool is_negation(const Expr *expr) { return expr_applies(expr, OP_NEGATE); }

// Null unless the operation needs no work.
static const Expr *shortcut(const Grad *g, Op op, const Expr *x, const Expr *y) {
  if (op == OP_NEGATE) return is_negation(x) ? x->apply.operands[0] : NULL;
  if ((op == OP_ADD || op == OP_SUB) && is_number(y, 0)) return x;
  if ((op == OP_MUL || op == OP_DIV || op == OP_POW_INT) && is_number(y, 1)) return x;
  if ((op == OP_ADD && is_number(x, 0)) || (op == OP_MUL && is_number(x, 1))) return y;
  if (op == OP_ADD && is_negation(y)) return new_apply(g, OP_SUB, x, y->apply.operands[0]);
  if (op == OP_MUL && is_number(x, -1)) return new_apply(g, OP_NEGATE, y, NULL);
  if (op == OP_MUL && x->type == TYPE_I64 && (is_number(x, 0) || is_number(y, 0)))
    return new_int(g, 0);
  return NULL;
}

const Expr *new_apply(const Grad *g, Op op, const Expr *x, const Expr *y) {
  if (x->kind == EXPR_CONSTANT && (!y || y->kind == EXPR_CONSTANT))
    return new_constant(g, scalar_apply(op, (Scalar[]){x->constant, (y ? y : x)->constant}));
  const Expr *known = shortcut(g, op, x, y);
  if (known) return known;
  return new_expr(g, (Expr){EXPR_APPLY, op_result_type(op, x->type), .apply = {op, {x, y}}});
}

const Expr *new_select(const Grad *g, const Expr *test, const Expr *yes, const Expr *no) {
  if (!test) return yes;
  if (test->kind == EXPR_CONSTANT) return test->constant.i ? yes : no;
  return new_expr(g, (Expr){EXPR_APPLY, yes->type, .apply = {OP_SELECT, {test, yes, no}}});
}

const Expr *new_and(const Grad *g, const Expr *first, const Expr *second) {
  if (!first || !second) return first ? first : second;
  return new_apply(g, OP_AND, first, second);
}

const Expr *new_beats(const Grad *g, Monoid monoid, const Expr *value, const Expr *old) {
  const Expr *stays =
      new_apply(g, monoid == MONOID_MAX ? OP_LESS_EQUAL : OP_GREATER_EQUAL, value, old);
  return new_apply(g, OP_NOT, new_apply(g, OP_OR, stays, new_apply(g, OP_IS_NAN, old, NULL)), NULL);
}

const Expr *new_within(const Grad *g, const Expr *at, const Expr *start, const Expr *end) {
  return new_and(g, new_apply(g, OP_GREATER_EQUAL, at, start), new_apply(g, OP_LESS, at, end));
}

const Expr *new_inside(const Grad *g, const Array *array, const Expr *const *subscripts) {
  const Expr *inside = NULL;
  for (int axis = 0; axis < array->rank; axis++)
    inside = new_and(g, inside, new_within(g, subscripts[axis], new_int(g, 0), array->dims[axis]));
  return inside;
}

// In halves, so that a thousand terms are not a thousand deep.
const Expr *new_total(const Grad *g, const Expr *const *terms, int count) {
  if (count <= 1) return count ? terms[0] : NULL;
  int half = (count + 1) / 2;
  const Expr *first = new_total(g, terms, half);
  return new_apply(g, OP_ADD, first, new_total(g, terms + half, count - half));
}

const Expr *new_let(const Grad *g, const Var *var, const Expr *value, const Expr *body) {
  if (body->kind == EXPR_VAR && body->var == var) return value;
  if (grad_has_failed(g) || !expr_uses(body, var)) return body;
  return new_expr(g, (Expr){EXPR_LET, body->type, .let = {var, value, body, NULL}});
}

const Expr *new_reduce(const Grad *g, Monoid monoid, VarList indices, const Expr *body) {
  if (indices.count == 0) return body;
  Type type = monoid_finds_index(monoid) ? TYPE_I64 : body->type;
  return new_expr(g, (Expr){EXPR_REDUCE, type, .reduce = {monoid, indices, .body = body}});
}

const Expr *new_read(const Grad *g, const Array *array, const Expr **subscripts) {
  return new_expr(g, (Expr){EXPR_READ, array->type, .read = {array, subscripts, NULL}});
}

const Expr *new_fallback(const Grad *g, const Expr *read, const Expr *otherwise) {
  if (read->read.array->rank == 0) return new_cast(g, read, otherwise->type);
  return new_expr(g, (Expr){EXPR_READ, otherwise->type,
                            .read = {read->read.array, read->read.subscripts, otherwise}});
}

const Expr *new_replaced(const Grad *g, const Expr *expr, const Var *var, const Expr *value) {
  return copy_replacing(g->checker, expr, (Replacements){.var = var, .value = value});
}

// ---- Indices ----

const Expr *new_flipped(const Grad *g, const Var *index) {
  const Expr *last = new_apply(g, OP_SUB, index->end, new_int(g, 1));
  return new_apply(g, OP_SUB, last, new_apply(g, OP_SUB, new_var(g, index), index->start));
}

const Expr *index_extent(const Grad *g, const Var *index) {
  return new_apply(g, OP_SUB, index->end, index->start);
}

Var *new_index(const Grad *g, const char *name, const Expr *start, const Expr *end) {
  Var *index = checker_add_var(g->checker, VAR_INDEX, (Name){name, g->span}, TYPE_I64);
  index->start = start;
  index->end = end;
  return index;
}

VarList only_index(const Grad *g, const Var *index) {
  VarList list = {0};
  LIST_PUSH(g->arena, &list, index);
  return list;
}

VarList indices_over(const Grad *g, const Array *array) {
  VarList indices = {0};
  for (int axis = 0; axis < array->rank; axis++)
    LIST_PUSH(g->arena, &indices,
              new_index(g, text_format(g->arena, "dim%d", axis), new_int(g, 0), array->dims[axis]));
  return indices;
}

const Expr **subscripts_from(const Grad *g, VarList indices) {
  const Expr **subscripts = NEW_ARRAY(g->arena, const Expr *, indices.count);
  for (int i = 0; i < indices.count; i++) subscripts[i] = new_var(g, indices.items[i]);
  return subscripts;
}

// ---- Statements ----

const Array *emit_array(Grad *g, const char *name, Type type, const Array *shape) {
  Array *array = NEW(g->arena, Array);
  *array = (Array){ARRAY_TEMPORARY, -1, name, type, g->span, shape->rank, .is_implicit = true};
  for (int axis = 0; axis < shape->rank; axis++) array->dims[axis] = shape->dims[axis];
  table_put_pointer(&g->made, array, array);
  add_statement(g->checker, g->out, STATEMENT_DECLARE, g->span)->declare = array;
  return array;
}

const Store *emit_store(Grad *g, Store store) {
  Statement *statement = add_statement(g->checker, g->out, STATEMENT_STORE, g->span);
  statement->store = copy_store(g->checker, &store, (Replacements){0});
  return &statement->store;
}

Store copying(const Grad *g, const Array *to, const Array *from) {
  VarList indices = indices_over(g, to);
  const Expr **subscripts = subscripts_from(g, indices);
  const Expr *value = from ? new_read(g, from, subscripts) : new_int(g, 0);
  return (Store){to, subscripts, .indices = indices, .value = new_cast(g, value, to->type)};
}

void emit_copy(Grad *g, const Array *to, const Array *from) { emit_store(g, copying(g, to, from)); }

const Array *emit_snapshot(Grad *g, const char *name, const Array *array) {
  const Array *copy = emit_array(g, name, array->type, array);
  emit_copy(g, copy, array);
  return copy;
}

void emit_again(Grad *g, const Statement *statement, Replacements replacements,
                Redeclare *declare) {
  if (grad_has_failed(g)) return;
  g->span = statement->span;
  if (statement->kind == STATEMENT_DECLARE) {
    Array shape = *statement->declare;
    for (int axis = 0; axis < shape.rank; axis++)
      shape.dims[axis] = copy_replacing(g->checker, shape.dims[axis], replacements);
    table_put_pointer(replacements.renamed, statement->declare,
                      declare(g, &shape, statement->declare));
    return;
  }
  StatementList *out = g->out;
  Statement *copy = add_statement(g->checker, out, statement->kind, statement->span);
  if (statement->kind == STATEMENT_STORE) {
    copy->store = copy_store(g->checker, &statement->store, replacements);
    return;
  }
  copy->loop.var = copy_binder(g->checker, statement->loop.var, replacements);
  g->out = &copy->loop.body;
  for (int i = 0; i < statement->loop.body.count; i++)
    emit_again(g, statement->loop.body.items[i], replacements, declare);
  g->out = out;
}

void refuse_derivative(const Grad *g, const char *reason, const char *help) {
  if (grad_has_failed(g)) return;
  diagnostics_error(g->checker->diagnostics, g->span, "this has no derivative: %s", reason);
  diagnostics_note(g->checker->diagnostics, g->gradient->span,
                   g->gradient->last ? "this 'grad' needs one"
                                     : "this kernel's backward kernel needs one");
  diagnostics_help(g->checker->diagnostics, "%s", help);
}

Var *emit_loop(Grad *g, const char *name, const Expr *start, const Expr *end) {
  Var *var = new_index(g, name, start, end);
  var->kind = VAR_LOOP;
  Statement *loop = add_statement(g->checker, g->out, STATEMENT_FOR, g->span);
  loop->loop.var = var;
  g->out = &loop->loop.body;
  return var;
}

const Expr *emit_reversed_loop(Grad *g, const Var *range) {
  Var *var = emit_loop(g, range->name, range->start, range->end);
  var->counts_segments = range->counts_segments;
  return new_flipped(g, var);
}

// ---- Programs ----

Program *begin_program(Grad *g, const Program *original, const char *name) {
  Program *program = g->checker->program = arena_copy(g->arena, original, 1, sizeof *original);
  program->name = name;
  program->arrays = (ArrayList){0};
  program->body = (StatementList){0};
  program->gradients = (GradientList){0};
  program->vars = program->scalars = (VarList){0};
  for (int i = 0; i < original->vars.count; i++)
    LIST_PUSH(g->arena, &program->vars, original->vars.items[i]);
  for (int i = 0; i < original->scalars.count; i++)
    LIST_PUSH(g->arena, &program->scalars, original->scalars.items[i]);
  *g = grad_create(g->checker, g->gradient);
  g->out = &program->body;
  return program;
}

Array *add_array(const Grad *g, const Array *like, ArrayRole role) {
  ArrayList *arrays = &g->checker->program->arrays;
  Array *array = arena_copy(g->arena, like, 1, sizeof *like);
  array->role = role;
  array->id = arrays->count;
  LIST_PUSH(g->arena, arrays, array);
  return array;
}

void end_signature(const Grad *g, const Program *from, Table *renamed) {
  g->checker->program->signature_array_count = g->checker->program->arrays.count;
  for (int i = 0; i < from->arrays.count; i++) {
    const Array *array = from->arrays.items[i];
    if (array->role == ARRAY_TABLE)
      table_put_pointer(renamed, array, add_array(g, array, ARRAY_TABLE));
  }
}

void end_program(Grad *g) {
  if (!grad_has_failed(g)) prune_block(g, &g->checker->program->body);
  if (!grad_has_failed(g)) number_stores(g->checker);
}
