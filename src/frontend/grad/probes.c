// Makes the Programs that compare a gradient with finite differences. Every float becomes an f64,
// and every rounding between floats goes. A statement runs twice: once with the arguments moved a
// step, and once as they are. Whatever has no derivative is taken from the second, so that neither
// `stop` nor a change of branch disturbs the difference:
//
//                                          X_moved[i] = X[i] + step * X_direction[i]
//   Y[i] = X[i] * stop(X[i])      ->       Y_moved[i] = X_moved[i] * X[i]
//                                          Y[i] = X[i] * X[i]
//
// The arguments are first shaken a little, since data of few bits is full of ties, at which a
// maximum has no one slope. A loop around the `grad` runs its first iteration.
#include <math.h>

#include "frontend/grad/grad.h"

typedef enum { SIDE_STILL, SIDE_MOVED, SIDE_COUNT } Side;

typedef struct {
  Grad g;
  const Program *kernel;
  bool moves;
  Side side;
  Table renamed[SIDE_COUNT]; // by Array and by Var; a scalar argument's is an Array of rank 0
  Table loops;               // by Var: the part of that which sizes may use
  const Var *scalars[PROBE_SCALAR_COUNT];
  const Array *results;
  const Array **directions; // by argument
} Prober;

static Type wide(Type type) { return type_is_float(type) ? TYPE_F64 : type; }

static const void *renamed(const Prober *p, Side side, const void *owner) {
  const void *own = table_get_pointer(&p->renamed[side], owner);
  return own ? own : table_get_pointer(&p->renamed[SIDE_STILL], owner);
}

// ---- Expressions ----

static const Expr *widen(const Expr *expr, void *context);

static const Expr *widen_on(Prober *p, Side side, const Expr *expr) {
  Side outer = p->side;
  p->side = side;
  expr = expr ? widen(expr, p) : NULL;
  p->side = outer;
  return expr;
}

static const Var *widen_range(Prober *p, const Var *var) {
  const Expr *start = widen_on(p, SIDE_STILL, var->start);
  Var *own = new_index(&p->g, var->name, start, widen_on(p, SIDE_STILL, var->end));
  table_put_pointer(&p->renamed[SIDE_STILL], var, own);
  return own;
}

static VarList widen_indices(Prober *p, VarList indices) {
  VarList own = {0};
  for (int i = 0; i < indices.count; i++) {
    const Var *index = widen_range(p, indices.items[i]);
    LIST_PUSH(p->g.arena, &own, index);
  }
  return own;
}

static const Expr *widen_var(const Prober *p, const Var *var) {
  const void *own = renamed(p, p->side, var);
  if (own && var->kind == VAR_SCALAR) return new_read(&p->g, own, NULL);
  return new_cast(&p->g, new_var(&p->g, own ? own : var), wide(var->type));
}

static const Expr *widen_read(Prober *p, const Expr *expr) {
  Expr read = *expr_with_operands(p->g.arena, expr, widen, p);
  read.read.array = renamed(p, p->side, expr->read.array);
  read.type = read.read.fallback ? read.read.fallback->type : read.read.array->type;
  return new_cast(&p->g, new_expr(&p->g, read), wide(expr->type));
}

static const Expr *widen_operation(Prober *p, const Expr *expr) {
  Expr own = *expr_with_operands(p->g.arena, expr, widen, p);
  bool keeps_types = expr->apply.op == OP_BITCAST;
  for (int i = 0; keeps_types && i < op_info(OP_BITCAST)->arity; i++)
    own.apply.operands[i] = new_cast(&p->g, own.apply.operands[i], expr->apply.operands[i]->type);
  if (!keeps_types) own.type = wide(own.type);
  return new_cast(&p->g, new_expr(&p->g, own), wide(own.type));
}

// The name gets a value for each side up to this one.
static const Expr *widen_let(Prober *p, const Expr *let, Side side) {
  const Var *var = let->let.var;
  const Expr *value = widen_on(p, side, let->let.value);
  const Var *own =
      checker_add_var(p->g.checker, VAR_LET, (Name){var->name, var->span}, value->type);
  table_put_pointer(&p->renamed[side], var, own);
  const Expr *body = side < p->side ? widen_let(p, let, SIDE_MOVED) : widen(let->let.body, p);
  return new_let(&p->g, own, value, body);
}

static const Expr *widen_fold(Prober *p, const Expr *fold) {
  Expr own = *fold;
  own.type = wide(own.type);
  own.reduce.rank = widen_on(p, SIDE_STILL, fold->reduce.rank);
  own.reduce.indices =
      fold->kind == EXPR_SCAN
          ? only_index(&p->g, renamed(p, SIDE_STILL, fold->reduce.indices.items[0]))
          : widen_indices(p, fold->reduce.indices);
  own.reduce.body = widen(fold->reduce.body, p);
  return new_expr(&p->g, own);
}

static const Expr *widen(const Expr *expr, void *context) {
  Prober *p = context;
  Grad *g = &p->g;
  bool is_flat = !type_is_float(expr->type) || is_stop(expr) ||
                 (expr->kind == EXPR_APPLY && op_rounds(expr->apply.op));
  if (is_flat && p->side == SIDE_MOVED) return widen_on(p, SIDE_STILL, expr);
  if (grad_has_failed(g)) return expr;
  // A size must stay what it is in the kernel, however it is rounded.
  if (expr->type == TYPE_I64 && is_size_expr(expr))
    return copy_expression(g->checker, expr, &p->loops);
  switch (expr->kind) {
  case EXPR_CONSTANT: break;
  case EXPR_VAR: return widen_var(p, expr->var);
  case EXPR_READ: return widen_read(p, expr);
  case EXPR_APPLY: return widen_operation(p, expr);
  case EXPR_CAST: return new_cast(g, widen(expr->cast, p), wide(expr->type));
  case EXPR_LET: return widen_let(p, expr, SIDE_STILL);
  case EXPR_REDUCE:
  case EXPR_SCAN:
  case EXPR_SORT: return widen_fold(p, expr);
  }
  return new_cast(g, expr, wide(expr->type));
}

// ---- Statements ----

static Side last_side(const Prober *p, const Array *array) {
  return p->moves && type_is_float(array->type) ? SIDE_MOVED : SIDE_STILL;
}

// Gives `owner` an array on each side, which starts as a copy of `from`, or else as zeros.
static void declare(Prober *p, const void *owner, const Array *like, const Array *from) {
  Array shape = *like;
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = widen_on(p, SIDE_STILL, like->dims[axis]);
  for (Side side = SIDE_STILL; side <= last_side(p, like); side++) {
    const char *name = text_format(p->g.arena, "%s_%s", like->name, side ? "moved" : "still");
    const Array *own = emit_array(&p->g, name, wide(like->type), &shape);
    table_put_pointer(&p->renamed[side], owner, own);
    if (from) emit_copy(&p->g, own, from);
  }
}

static void widen_store(Prober *p, const Store *store, Side side) {
  Store own = *store;
  own.target = renamed(p, side, store->target);
  own.indices = widen_indices(p, store->indices);
  own.subscripts = NEW_ARRAY(p->g.arena, const Expr *, own.target->rank);
  for (int axis = 0; axis < own.target->rank; axis++)
    own.subscripts[axis] = widen_on(p, SIDE_STILL, store->subscripts[axis]);
  own.condition = widen_on(p, SIDE_STILL, store->condition);
  own.value = widen_on(p, side, store->value);
  if (!grad_has_failed(&p->g)) emit_store(&p->g, own);
}

// Adds a loop like this one, and moves the output into it.
static Var *enter_loop(Prober *p, const Var *var) {
  const Expr *start = widen(var->start, p);
  Var *own = emit_loop(&p->g, var->name, start, widen(var->end, p));
  table_put_pointer(&p->renamed[SIDE_STILL], var, own);
  table_put_pointer(&p->loops, var, own);
  own->condition = widen_on(p, SIDE_STILL, var->condition);
  return own;
}

static void widen_statement(Prober *p, const Statement *statement) {
  StatementList *out = p->g.out;
  p->g.span = statement->span;
  if (grad_has_failed(&p->g)) return;
  switch (statement->kind) {
  case STATEMENT_DECLARE: declare(p, statement->declare, statement->declare, NULL); break;
  case STATEMENT_STORE:
    if (last_side(p, statement->store.target)) widen_store(p, &statement->store, SIDE_MOVED);
    widen_store(p, &statement->store, SIDE_STILL);
    break;
  case STATEMENT_FOR:
    enter_loop(p, statement->loop.var);
    for (int i = 0; i < statement->loop.body.count; i++)
      widen_statement(p, statement->loop.body.items[i]);
    p->g.out = out;
    break;
  }
}

// ---- Moving the arguments ----

static const Expr *real(const Prober *p, double number) {
  return new_number(&p->g, TYPE_F64, number);
}

// In -1..1, and unrelated for each element, seed and `stream`.
static const Expr *noise(const Prober *p, VarList indices, int stream) {
  const Grad *g = &p->g;
  const Expr *phase = new_apply(g, OP_ADD, new_var(g, p->scalars[PROBE_SEED]), real(p, stream));
  for (int i = 0; i <= indices.count; i++) {
    phase = new_apply(g, OP_SIN, new_apply(g, OP_MUL, phase, real(p, 1009)), NULL);
    if (i < indices.count)
      phase = new_apply(g, OP_ADD, phase, new_cast(g, new_var(g, indices.items[i]), TYPE_F64));
  }
  return phase;
}

static const Expr *element(const Prober *p, const Array *array, VarList indices) {
  return new_read(&p->g, array, subscripts_from(&p->g, indices));
}

static void fill(Prober *p, const Array *array, VarList indices, const Expr *value) {
  emit_store(&p->g,
             (Store){array, subscripts_from(&p->g, indices), .indices = indices, .value = value});
}

// In proportion to the element, so that it keeps to its domain. An infinity stays.
static const Expr *reach_of(const Prober *p, const Expr *x) {
  const Grad *g = &p->g;
  const Expr *size = new_select(g, new_apply(g, OP_EQUAL, x, real(p, 0)), real(p, 1),
                                new_apply(g, OP_ABS, x, NULL));
  return new_select(g, new_apply(g, OP_LESS, size, real(p, INFINITY)), size, real(p, 0));
}

static void move_argument(Prober *p, int number, const void *owner) {
  static const double SHAKE = 1e-3;
  Grad *g = &p->g;
  const Array *still = renamed(p, SIDE_STILL, owner);
  const Array *direction = p->directions[number] = emit_array(g, "direction", TYPE_F64, still);
  VarList indices = indices_over(g, still);
  const Expr *x = element(p, still, indices), *reach = reach_of(p, x);
  fill(p, direction, indices, new_apply(g, OP_MUL, reach, noise(p, indices, 2 * number)));
  const Expr *shake = new_apply(g, OP_ADD, real(p, 2), noise(p, indices, 2 * number + 1));
  shake = new_apply(g, OP_MUL, reach, new_apply(g, OP_MUL, shake, real(p, SHAKE)));
  // The moved side may differ already, if an earlier argument went into this one.
  const Array *moved = renamed(p, SIDE_MOVED, owner);
  const Expr *is_chosen = new_within(g, real(p, number), new_var(g, p->scalars[PROBE_FIRST]),
                                     new_var(g, p->scalars[PROBE_END]));
  const Expr *step = new_select(g, is_chosen, new_var(g, p->scalars[PROBE_STEP]), real(p, 0));
  step = new_apply(g, OP_ADD, shake, new_apply(g, OP_MUL, step, element(p, direction, indices)));
  if (p->moves) fill(p, moved, indices, new_apply(g, OP_ADD, element(p, moved, indices), step));
  fill(p, still, indices, new_apply(g, OP_ADD, x, shake));
}

static void open_argument(Prober *p, int number) {
  Argument argument = p->g.gradient->arguments.items[number];
  const Var *scalar = argument.scalar;
  if (scalar) declare(p, scalar, &(Array){.name = scalar->name, .type = scalar->type}, NULL);
  for (Side side = SIDE_STILL; scalar && side < SIDE_COUNT; side++)
    fill(p, renamed(p, side, scalar), (VarList){0},
         new_cast(&p->g, new_var(&p->g, scalar), TYPE_F64));
  move_argument(p, number, scalar ? (const void *)scalar : argument.array);
}

// ---- The Programs ----

static void give(Prober *p, int place, const Expr *value) {
  const Expr *at = new_int(&p->g, place);
  emit_store(&p->g, (Store){p->results, &at, .value = value});
}

static void give_results(Prober *p) {
  Grad *g = &p->g;
  const Gradient *gradient = g->gradient;
  give(p, PROBE_IS_REACHED, real(p, 1));
  if (p->moves) {
    give(p, PROBE_HERE, new_read(g, renamed(p, SIDE_STILL, gradient->value), NULL));
    give(p, PROBE_THERE, new_read(g, renamed(p, SIDE_MOVED, gradient->value), NULL));
  }
  for (int i = 0; i < gradient->arguments.count; i++) {
    const Array *result = renamed(p, SIDE_STILL, gradient->arguments.items[i].result);
    VarList indices = indices_over(g, result);
    const Expr *term =
        new_apply(g, OP_MUL, element(p, result, indices), element(p, p->directions[i], indices));
    give(p, PROBE_SLOPES + i, new_reduce(g, MONOID_SUM, indices, term));
  }
}

static bool is_passed(const Prober *p, const Array *array) {
  for (int i = 0; array->role != ARRAY_OUTPUT && i < p->kernel->signature_array_count; i++)
    if (text_equal(p->kernel->arrays.items[i]->name, array->name)) return true;
  return false;
}

// A backward kernel lacks the inputs that it does not read, for which any numbers will do.
static void open_parameter(Prober *p, const Array *array) {
  const Array *given = renamed(p, SIDE_STILL, array);
  if (given && array->role == ARRAY_INPUT && !is_argument(&p->g, array)) return;
  if (!given && array->role != ARRAY_OUTPUT && type_is_float(array->type)) {
    given = emit_array(&p->g, array->name, TYPE_F64, array);
    VarList indices = indices_over(&p->g, given);
    fill(p, given, indices, noise(p, indices, -1 - array->id));
  }
  declare(p, array, array, given);
}

static void add_signature(Prober *p, Program *program) {
  static const char *const NAMES[] = {"probe.seed", "probe.step", "probe.first", "probe.end"};
  Grad *g = &p->g;
  const Program *from = g->gradient->program;
  for (int i = 0; i < PROBE_SCALAR_COUNT; i++) {
    p->scalars[i] = checker_add_var(g->checker, VAR_SCALAR, (Name){NAMES[i], g->span}, TYPE_F64);
    LIST_PUSH(g->arena, &program->scalars, p->scalars[i]);
  }
  for (int i = 0; i < from->signature_array_count; i++) {
    const Array *array = from->arrays.items[i];
    if (is_passed(p, array))
      table_put_pointer(&p->renamed[SIDE_STILL], array, add_array(g, array, ARRAY_INPUT));
  }
  Array results = {.name = "probe.results", .type = TYPE_F64, .span = g->span, .rank = 1};
  results.dims[0] = new_int(g, PROBE_SLOPES + g->gradient->arguments.count);
  p->results = add_array(g, &results, ARRAY_OUTPUT);
  end_signature(g, from, &p->renamed[SIDE_STILL]);
  for (int i = 0; i < from->signature_array_count; i++) open_parameter(p, from->arrays.items[i]);
}

static void enter_enclosures(Prober *p) {
  Grad *g = &p->g;
  for (int i = g->gradient->enclosures.count - 1; i >= 0; i--) {
    const Enclosure *each = &g->gradient->enclosures.items[i];
    for (int n = 0; n < each->before.count; n++) widen_statement(p, each->before.items[n]);
    Var *var = enter_loop(p, each->var);
    var->end = new_apply(g, OP_MIN, var->end, new_apply(g, OP_ADD, var->start, new_int(g, 1)));
  }
}

static const Program *make_probe(Checker *checker, const Program *kernel, const Gradient *gradient,
                                 bool moves) {
  Table empty = {.arena = checker->arena};
  Prober p = {grad_create(checker, gradient), kernel, moves, .renamed = {empty, empty},
              .loops = empty};
  int count = gradient->arguments.count;
  p.directions = NEW_ARRAY(checker->arena, const Array *, count);
  Program *program = begin_program(&p.g, gradient->program, moves ? "moved" : "derived");
  program->float_type = TYPE_F64;
  add_signature(&p, program);
  enter_enclosures(&p);
  const StatementList *block = moves ? &gradient->written : &gradient->expanded;
  int *origins = NEW_ARRAY(checker->arena, int, count);
  for (int i = 0; i < count; i++)
    origins[i] = find_origin(&p.g, block, gradient->arguments.items[i].array);
  for (int done = 0; done <= block->count && !grad_has_failed(&p.g); done++) {
    for (int i = 0; i < count; i++)
      if (origins[i] == done) open_argument(&p, i);
    if (done < block->count) widen_statement(&p, block->items[done]);
  }
  if (!grad_has_failed(&p.g)) give_results(&p);
  end_program(&p.g);
  return grad_has_failed(&p.g) ? NULL : program;
}

Probe frontend_probe(Arena *arena, const Program *kernel, const Gradient *gradient,
                     Diagnostics *diagnostics) {
  Checker checker = checker_create(arena, diagnostics, (Files){0});
  Probe probe = {make_probe(&checker, kernel, gradient, true), .span = gradient->span};
  if (probe.moved) probe.derived = make_probe(&checker, kernel, gradient, false);
  if (!probe.derived) probe.moved = NULL;
  for (int i = 0; i < gradient->arguments.count; i++) {
    Argument argument = gradient->arguments.items[i];
    LIST_PUSH(arena, &probe.arguments,
              argument.array ? argument.array->name : argument.scalar->name);
  }
  return probe;
}
