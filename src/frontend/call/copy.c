// Copies expressions into the caller's Program. Whatever binds a variable gets a new one, since an
// index belongs to one store or reduction.
#include "frontend/call/call.h"

typedef struct {
  Call *call;
  bool is_callees; // or the expression is the caller's own
} Copier;

// ---- Places and variables ----

Span copy_span(Call *call, Span span) {
  if (!span.source) return span;
  Source *source = table_get_pointer(&call->sources, span.source);
  if (!source) {
    Checker *checker = call->checker;
    source = arena_copy(checker->arena, span.source, 1, sizeof *source);
    source->call = source->callee ? copy_span(call, source->call) : call->node->span;
    if (!source->callee) source->callee = call_name(call);
    source->number = checker->files.sources->count;
    LIST_PUSH(checker->arena, checker->files.sources, source);
    table_put_pointer(&call->sources, span.source, source);
  }
  return (Span){source, span.start, span.end};
}

void copy_bind(Call *call, const Var *var, Meaning meaning) {
  if (!typed_is_valid(meaning.extent)) meaning.extent = meaning.value;
  table_put_pointer(&call->meanings, var,
                    arena_copy(call->checker->arena, &meaning, 1, sizeof meaning));
}

const Meaning *copy_meaning(const Call *call, const Var *var) {
  return table_get_pointer(&call->meanings, var);
}

static Span place_of(Copier copier, Span span) {
  return copier.is_callees ? copy_span(copier.call, span) : span;
}

// A schedule must be able to tell the callee's indices from those that the call puts beside them.
static bool is_taken(const Call *call, const char *name) {
  for (int i = 0; i < call->indices.count; i++)
    if (text_equal(name, call->indices.items[i]->var->name)) return true;
  for (int i = 0; i < call->loops.count; i++)
    if (text_equal(name, call->loops.items[i]->name)) return true;
  return false;
}

static Var *renew_var(Copier copier, const Var *var) {
  Call *call = copier.call;
  Checker *checker = call->checker;
  Name name = {var->name, place_of(copier, var->span)};
  if (copier.is_callees && var->kind != VAR_LET && is_taken(call, name.text))
    name.text = text_format(checker->arena, "%s.%s", call->label, name.text);
  Var *copy = checker_add_var(checker, var->kind, name, var->type);
  copy_bind(call, var, (Meaning){.value = typed_of_var(checker, name.span, copy)});
  return copy;
}

// ---- Expressions ----

static Typed copy(Copier copier, const Expr *expr);

Typed size_apply(Checker *checker, Span span, Op op, Typed x, Typed y) {
  Typed both[] = {x, y};
  if (!typed_are_valid(both, 2)) return (Typed){0};
  bool adds = op == OP_ADD || op == OP_OR;
  if (typed_is_int(y, 0) && (adds || op == OP_SUB)) return x;
  if (typed_is_int(y, 1) && (op == OP_MUL || op == OP_FLOOR_DIV)) return x;
  if ((typed_is_int(x, 0) && adds) || (typed_is_int(x, 1) && op == OP_MUL)) return y;
  if (op == OP_MUL && typed_is_int(x, 0) && typed_is_uniform(y)) return x;
  if (op == OP_MUL && typed_is_int(y, 0) && typed_is_uniform(x)) return y;
  both[0].holds |= HOLDS_VARIABLE; // The user wrote no constant, so it may wrap.
  return typed_apply(checker, span, op, both);
}

static Typed copy_use(Copier copier, const Expr *expr, Span span) {
  Call *call = copier.call;
  const Meaning *meaning = copy_meaning(call, expr->var);
  if (!meaning) return typed_of_var(call->checker, span, expr->var);
  Typed value = meaning->value;
  if (call->slices && expr->var->kind == VAR_SCALAR && !typed_is_uniform(value))
    return copy_own(call, value);
  return typed_is_valid(value) && type_is_integer(expr->type)
             ? typed_moved(call->checker, value, span)
             : value;
}

static Typed copy_end(Copier copier, const Expr *expr) {
  bool is_size = expr->kind == EXPR_VAR && expr->var->kind == VAR_SIZE;
  return is_size && copier.is_callees ? copy_meaning(copier.call, expr->var)->extent
                                      : copy(copier, expr);
}

// Leaves the ends of its range in `ends`.
static Var *copy_range(Copier copier, const Var *var, Typed ends[2]) {
  Checker *checker = copier.call->checker;
  if (var->kind == VAR_INDEX && checker->index_count++ == MAX_INDICES)
    checker_pass_limit(checker, place_of(copier, var->span),
                       "more than %d indices are in scope here", MAX_INDICES);
  ends[0] = copy(copier, var->start);
  bool counts_up_from_zero = typed_is_constant(ends[0]) && ends[0].expr->constant.i >= 0;
  ends[1] = counts_up_from_zero ? copy_end(copier, var->end) : copy(copier, var->end);
  if (var->kind == VAR_LOOP) {
    ends[0] = sizes_require_uniform(copier.call, var->start, ends[0], "a loop's bound");
    if (typed_is_valid(ends[0]))
      ends[1] = sizes_require_uniform(copier.call, var->end, ends[1], "a loop's bound");
  }
  Var *counter = renew_var(copier, var);
  counter->counts_segments = var->counts_segments;
  counter->start = ends[0].expr;
  counter->end = ends[1].expr;
  return counter;
}

Typed *copy_subscripts(Call *call, const Slice *slice, const Typed *kept) {
  // The room for one more is for a fallback.
  Typed *all = NEW_ARRAY(call->checker->arena, Typed, slice->array->rank + 1);
  for (int axis = 0; axis < slice->array->rank; axis++) {
    Typed own = slice->subscripts[axis];
    all[axis] = typed_is_valid(own) ? copy_own(call, own) : *kept++;
  }
  return all;
}

// `read` lacks its subscripts and its fallback, which are in `parts`.
static Typed finish_read(Checker *checker, Expr *read, const Typed *parts, bool has_fallback) {
  int rank = read->read.array->rank;
  read->read.subscripts = typed_exprs(checker, parts, rank);
  read->read.fallback = parts[rank].expr;
  if (!has_fallback) read->type = read->read.array->type;
  return typed_make(checker, read, parts, rank + has_fallback);
}

Typed read_slice(Call *call, Span span, const Slice *slice, const Typed *kept) {
  Expr read = {EXPR_READ, .span = span, .read.array = slice->array};
  return finish_read(call->checker, &read, copy_subscripts(call, slice, kept), false);
}

static Typed copy_read(Copier copier, Expr *read) {
  Checker *checker = copier.call->checker;
  const Array *array = read->read.array;
  Typed *parts = NEW_ARRAY(checker->arena, Typed, array->rank + 1);
  for (int axis = 0; axis < array->rank; axis++)
    parts[axis] = copy(copier, read->read.subscripts[axis]);
  if (copier.is_callees) {
    const Slice *slice = copier.call->slices[array->id];
    parts = copy_subscripts(copier.call, slice, parts);
    read->read.array = slice->array;
  }
  if (read->read.fallback) parts[read->read.array->rank] = copy(copier, read->read.fallback);
  Type type = read->type;
  return typed_cast(checker, finish_read(checker, read, parts, read->read.fallback), type);
}

static Typed copy_operation(Copier copier, Expr *expr) {
  Checker *checker = copier.call->checker;
  int arity = op_info(expr->apply.op)->arity;
  Typed operands[MAX_ARITY] = {0};
  for (int i = 0; i < arity; i++) {
    operands[i] = copy(copier, expr->apply.operands[i]);
    expr->apply.operands[i] = operands[i].expr;
  }
  return arity == 2 && expr->type == TYPE_I64
             ? size_apply(checker, expr->span, expr->apply.op, operands[0], operands[1])
             : typed_make(checker, expr, operands, arity);
}

static Typed copy_cast(Copier copier, Expr *expr) {
  Typed operand = copy(copier, expr->cast);
  expr->cast = operand.expr;
  return typed_is_constant(operand) ? typed_cast(copier.call->checker, operand, expr->type)
                                    : typed_make(copier.call->checker, expr, &operand, 1);
}

static Typed copy_let(Copier copier, Expr *let) {
  Typed parts[] = {copy(copier, let->let.value), {0}};
  let->let.var = renew_var(copier, let->let.var);
  parts[1] = copy(copier, let->let.body);
  let->let.value = parts[0].expr;
  let->let.body = parts[1].expr;
  let->let.written = NULL;
  return typed_make(copier.call->checker, let, parts, 2);
}

// Whether the call's sizes leave the index one value, which it then stands for. A convolution that
// is called with a 1 x 1 filter is thus the plain product that one would write.
static bool takes_one_value(Copier copier, const Var *index, const Typed ends[2]) {
  if (!copier.is_callees || index->end->kind == EXPR_CONSTANT || !typed_is_int(ends[0], 0) ||
      !typed_is_int(ends[1], 1))
    return false;
  Typed value = ends[0];
  value.holds |= HOLDS_VARIABLE; // The user wrote no constant, so it may wrap.
  copy_bind(copier.call, index, (Meaning){.value = value});
  return true;
}

static Typed copy_reduction(Copier copier, Expr *expr) {
  Checker *checker = copier.call->checker;
  VarList indices = expr->reduce.indices;
  Typed *parts = NEW_ARRAY(checker->arena, Typed, 2 * indices.count + 2), *next = parts;
  expr->reduce.indices = (VarList){0};
  for (int i = 0; i < indices.count; i++, next += 2) {
    const Var *index = copy_range(copier, indices.items[i], next);
    bool is_only = i == indices.count - 1 && expr->reduce.indices.count == 0;
    if (is_only || !takes_one_value(copier, indices.items[i], next))
      LIST_PUSH(checker->arena, &expr->reduce.indices, index);
  }
  *next = copy(copier, expr->reduce.body);
  expr->reduce.body = next++->expr;
  checker->index_count -= indices.count;
  if (expr->kind == EXPR_SORT) {
    *next = copy(copier, expr->reduce.rank);
    expr->reduce.rank = next++->expr;
  }
  return typed_make(checker, expr, parts, (int)(next - parts));
}

static Typed copy_scan(Copier copier, Expr *scan) {
  Checker *checker = copier.call->checker;
  const Var *index = scan->reduce.indices.items[0];
  const Meaning *meaning = copy_meaning(copier.call, index);
  if (meaning && typed_is_valid(meaning->value)) index = meaning->value.expr->var;
  Typed body = copy(copier, scan->reduce.body);
  scan->reduce.indices = (VarList){0};
  LIST_PUSH(checker->arena, &scan->reduce.indices, index);
  scan->reduce.body = body.expr;
  return typed_make(checker, scan, &body, 1);
}

static Typed copy(Copier copier, const Expr *expr) {
  Checker *checker = copier.call->checker;
  checker_charge(checker, copier.call->node->span, 1);
  if (checker->is_over_limit) return (Typed){0};
  Expr *moved = arena_copy(checker->arena, expr, 1, sizeof *expr);
  moved->span = place_of(copier, expr->span);
  switch (expr->kind) {
  case EXPR_CONSTANT: return typed_constant(checker, moved->span, expr->constant);
  case EXPR_VAR: return copy_use(copier, expr, moved->span);
  case EXPR_READ: return copy_read(copier, moved);
  case EXPR_APPLY: return copy_operation(copier, moved);
  case EXPR_CAST: return copy_cast(copier, moved);
  case EXPR_LET: return copy_let(copier, moved);
  case EXPR_SORT:
  case EXPR_REDUCE: return copy_reduction(copier, moved);
  case EXPR_SCAN: return copy_scan(copier, moved);
  }
  return (Typed){0};
}

// ---- The entrances ----

Typed copy_expr(Call *call, const Expr *expr) { return copy((Copier){call, true}, expr); }

Typed copy_extent(Call *call, const Expr *expr) { return copy_end((Copier){call, true}, expr); }

Typed copy_own(Call *call, Typed value) {
  return typed_is_valid(value) ? copy((Copier){call, false}, value.expr) : value;
}

Typed copy_at(Call *call, const Expr *expr, bool is_callees, const Var *var, Typed at) {
  const Meaning *before = copy_meaning(call, var);
  copy_bind(call, var, (Meaning){.value = at});
  Typed value = copy((Copier){call, is_callees}, expr);
  table_put_pointer(&call->meanings, var, before);
  return value;
}

Var *copy_counter(Call *call, const Var *var, bool is_callees) {
  return copy_range((Copier){call, is_callees}, var, (Typed[2]){0});
}
