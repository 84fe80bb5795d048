// The rules by which expressions are copied into the caller's Program.
#include "frontend/call/call.h"
#include "frontend/copier.h"

typedef struct {
  Call *call;
  bool is_callees; // or the expression is the caller's own
} Crossing;

static Crossing crossing_of(const Copier *copier) { return *(const Crossing *)copier->context; }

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

static Span place_of(const Copier *copier, Span span) {
  return crossing_of(copier).is_callees ? copy_span(crossing_of(copier).call, span) : span;
}

// A schedule must be able to tell the callee's indices from those that the call puts beside them.
static bool is_taken(const Call *call, const char *name) {
  for (int i = 0; i < call->indices.count; i++)
    if (text_equal(name, call->indices.items[i]->var->name)) return true;
  for (int i = 0; i < call->loops.count; i++)
    if (text_equal(name, call->loops.items[i]->name)) return true;
  return false;
}

static Var *renew_var(Copier *copier, const Var *var) {
  Call *call = crossing_of(copier).call;
  Checker *checker = call->checker;
  Name name = {var->name, place_of(copier, var->span)};
  if (crossing_of(copier).is_callees && var->kind != VAR_LET && is_taken(call, name.text))
    name.text = text_format(checker->arena, "%s.%s", call->label, name.text);
  Var *copy = checker_add_var(checker, var->kind, name, var->type);
  copy_bind(call, var, (Meaning){.value = typed_of_var(checker, name.span, copy)});
  return copy;
}

// ---- Expressions ----

Typed size_apply(Checker *checker, Span span, Op op, Typed x, Typed y) {
  if (!typed_is_valid(x) || !typed_is_valid(y)) return (Typed){0};
  bool adds = op == OP_ADD || op == OP_OR;
  if (typed_is_int(y, 0) && (adds || op == OP_SUB)) return x;
  if (typed_is_int(y, 1) && (op == OP_MUL || op == OP_FLOOR_DIV)) return x;
  if ((typed_is_int(x, 0) && adds) || (typed_is_int(x, 1) && op == OP_MUL)) return y;
  if (op == OP_MUL && typed_is_int(x, 0) && typed_is_uniform(y)) return x;
  if (op == OP_MUL && typed_is_int(y, 0) && typed_is_uniform(x)) return y;
  x.holds |= HOLDS_VARIABLE; // The user wrote no constant, so it may wrap.
  return typed_apply_two(checker, span, op, x, y);
}

static Typed copy_use(Copier *copier, const Var *var, Span span) {
  Call *call = crossing_of(copier).call;
  const Meaning *meaning = copy_meaning(call, var);
  if (!meaning) return typed_of_var(call->checker, span, var);
  Typed value = meaning->value;
  if (call->slices && var->kind == VAR_SCALAR && !typed_is_uniform(value))
    return copy_own(call, value);
  return typed_is_valid(value) && type_is_integer(var->type)
             ? typed_moved(call->checker, value, span)
             : value;
}

static Typed copy_end(Copier *copier, const Expr *expr) {
  bool is_size = expr->kind == EXPR_VAR && expr->var->kind == VAR_SIZE;
  return is_size && crossing_of(copier).is_callees
             ? copy_meaning(crossing_of(copier).call, expr->var)->extent
             : copier_copy(copier, expr);
}

// Leaves the ends of its range in `ends`.
static Var *copy_range(Copier *copier, const Var *var, Typed ends[2]) {
  Checker *checker = copier->checker;
  if (var->kind == VAR_INDEX && checker->index_count++ == MAX_INDICES)
    checker_pass_limit(checker, place_of(copier, var->span),
                       "more than %d indices are in scope here", MAX_INDICES);
  ends[0] = copier_copy(copier, var->start);
  bool counts_up_from_zero = typed_is_constant(ends[0]) && ends[0].expr->constant.i >= 0;
  ends[1] = counts_up_from_zero ? copy_end(copier, var->end) : copier_copy(copier, var->end);
  if (var->kind == VAR_LOOP) {
    ends[0] =
        sizes_require_uniform(crossing_of(copier).call, var->start, ends[0], "a loop's bound");
    if (typed_is_valid(ends[0]))
      ends[1] =
          sizes_require_uniform(crossing_of(copier).call, var->end, ends[1], "a loop's bound");
  }
  Var *counter = renew_var(copier, var);
  counter->counts_segments = var->counts_segments;
  counter->start = ends[0].expr;
  counter->end = ends[1].expr;
  return counter;
}

static const Var *bind(Copier *copier, const Var *var, Typed ends[2]) {
  return var->kind == VAR_LET ? renew_var(copier, var) : copy_range(copier, var, ends);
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

Typed read_slice(Call *call, Span span, const Slice *slice, const Typed *kept) {
  Expr read = {EXPR_READ, .span = span, .read.array = slice->array};
  return finish_read(call->checker, &read, copy_subscripts(call, slice, kept), false);
}

static Typed *locate(Copier *copier, Expr *read, Typed *subscripts) {
  Call *call = crossing_of(copier).call;
  if (!crossing_of(copier).is_callees) return subscripts;
  const Slice *slice = call->slices[read->read.array->id];
  read->read.array = slice->array;
  return copy_subscripts(call, slice, subscripts);
}

// Whether the call's sizes leave the index one value, which it then stands for. A convolution that
// is called with a 1 x 1 filter is thus the plain product that one would write.
static bool takes_one_value(Copier *copier, const Var *index, const Typed ends[2]) {
  if (!crossing_of(copier).is_callees || index->end->kind == EXPR_CONSTANT ||
      !typed_is_int(ends[0], 0) || !typed_is_int(ends[1], 1))
    return false;
  Typed value = ends[0];
  value.holds |= HOLDS_VARIABLE; // The user wrote no constant, so it may wrap.
  copy_bind(crossing_of(copier).call, index, (Meaning){.value = value});
  return true;
}

// ---- The entrances ----

static Copier copier_for(Crossing *crossing) {
  static const CopyRules RULES = {place_of, copy_use, bind, takes_one_value, locate, size_apply};
  Call *call = crossing->call;
  return (Copier){call->checker, &RULES, crossing, &call->meanings, .blamed = call->node->span};
}

static Typed copy(Crossing crossing, const Expr *expr) {
  Copier copier = copier_for(&crossing);
  return copier_copy(&copier, expr);
}

Typed copy_expr(Call *call, const Expr *expr) { return copy((Crossing){call, true}, expr); }

Typed copy_extent(Call *call, const Expr *expr) {
  Copier copier = copier_for(&(Crossing){call, true});
  return copy_end(&copier, expr);
}

Typed copy_own(Call *call, Typed value) {
  return typed_is_valid(value) ? copy((Crossing){call, false}, value.expr) : value;
}

Typed copy_at(Call *call, const Expr *expr, bool is_callees, const Var *var, Typed at) {
  const Meaning *before = copy_meaning(call, var);
  copy_bind(call, var, (Meaning){.value = at});
  Typed value = copy((Crossing){call, is_callees}, expr);
  table_put_pointer(&call->meanings, var, before);
  return value;
}

Var *copy_counter(Call *call, const Var *var, bool is_callees) {
  Copier copier = copier_for(&(Crossing){call, is_callees});
  return copy_range(&copier, var, (Typed[2]){0});
}
