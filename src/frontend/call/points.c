// Adds statements that run at the points of a mapped call, and temporaries that have a part for
// each.
#include "frontend/call/call.h"

// ---- Which indices ----

typedef struct {
  const Call *call;
  IndexSet used;
} Survey;

static bool note_index(const Expr *expr, void *context) {
  Survey *survey = context;
  const Var *var = expr->kind == EXPR_VAR ? expr->var : NULL;
  if (expr->kind == EXPR_SCAN) var = expr->reduce.indices.items[0];
  for (int i = 0; var && i < survey->call->indices.count; i++)
    survey->used |= (IndexSet)(survey->call->indices.items[i]->var == var) << i;
  return false;
}

IndexSet points_used_by(const Call *call, Typed value) {
  Survey survey = {.call = call};
  if (typed_is_valid(value)) expr_find(value.expr, note_index, &survey);
  for (int i = call->indices.count - 1; i >= 0; i--) {
    if (!(survey.used >> i & 1)) continue;
    expr_find(call->indices.items[i]->var->start, note_index, &survey);
    expr_find(call->indices.items[i]->var->end, note_index, &survey);
  }
  return survey.used;
}

IndexSet points_used_by_slice(const Call *call, const Slice *slice) {
  IndexSet used = 0;
  for (int axis = 0; axis < slice->array->rank; axis++)
    used |= points_used_by(call, slice->subscripts[axis]);
  return used;
}

// ---- Statements ----

static Statement *add_called_statement(const Site *site, StatementKind kind, Span span) {
  Checker *checker = site->call->checker;
  if (++checker->called_statements > MAX_CALLED_STATEMENTS)
    checker_pass_limit(checker, site->call->node->span,
                       "the file's calls expand to more than %d statements", MAX_CALLED_STATEMENTS);
  return add_statement(checker, site->block, kind, span);
}

VarList points_open(const Site *site, IndexSet indices) {
  Call *call = site->call;
  VarList vars = {0};
  for (int i = 0; i < call->indices.count; i++)
    if ((indices & ~site->looped) >> i & 1)
      LIST_PUSH(call->checker->arena, &vars,
                copy_counter(call, call->indices.items[i]->var, false));
  return vars;
}

void points_close(const Site *site) {
  Call *call = site->call;
  for (int i = 0; i < call->indices.count; i++)
    if (!(site->looped >> i & 1))
      table_put_pointer(&call->meanings, call->indices.items[i]->var, NULL);
  call->checker->index_count = 0;
}

// Places an index after those that its range uses.
static void place(Arena *arena, const VarList *indices, int at, VarList *ordered) {
  const Var *index = indices->items[at];
  if (LIST_HAS(ordered, index)) return;
  for (int i = 0; i < at; i++)
    if (expr_uses(index->start, indices->items[i]) || expr_uses(index->end, indices->items[i]))
      place(arena, indices, i, ordered);
  LIST_PUSH(arena, ordered, index);
}

static VarList in_target_order(Arena *arena, const Store *store) {
  VarList ordered = {0};
  for (int axis = 0; axis <= store->target->rank; axis++)
    for (int i = 0; i < store->indices.count; i++)
      if (axis == store->target->rank ||
          expr_uses(store->subscripts[axis], store->indices.items[i]))
        place(arena, &store->indices, i, &ordered);
  return ordered;
}

// Either may be invalid, for no condition.
static Typed both_hold(const Call *call, Typed first, Typed second) {
  Typed both[] = {first, second};
  if (typed_are_valid(both, 2)) return typed_apply(call->checker, call->node->span, OP_AND, both);
  return both[typed_is_valid(second)];
}

Typed points_masked(const Site *site, Typed condition) {
  return both_hold(site->call, copy_own(site->call, site->mask), condition);
}

void points_store(const Site *site, Span span, Store store, const Slice *target, const Typed *kept,
                  Typed condition) {
  Call *call = site->call;
  Checker *checker = call->checker;
  store.target = target->array;
  store.subscripts = typed_exprs(checker, copy_subscripts(call, target, kept), target->array->rank);
  store.condition = points_masked(site, condition).expr;
  Statement *statement = add_called_statement(site, STATEMENT_STORE, span);
  if (!checker_kernel_has_failed(checker)) store.indices = in_target_order(checker->arena, &store);
  statement->store = store;
  points_close(site);
}

// ---- Temporaries ----

// A range that varies still lies within any array that has the index as a subscript at each point.
static Typed bounding_dimension(const Call *call, const Index *index) {
  Checker *checker = call->checker;
  for (int i = 0; i < call->count; i++) {
    const Operand *operand = &call->operands[i];
    if (!operand->slice || (operand->formal->role == ARRAY_OUTPUT && call->clause->skips_outside))
      continue;
    for (int axis = 0; axis < operand->slice->array->rank; axis++) {
      const Expr *subscript = operand->slice->subscripts[axis].expr;
      if (subscript && subscript->kind == EXPR_VAR && subscript->var == index->var)
        return operand->binding->dims[axis];
    }
  }
  for (int i = 0; i < index->uses.count; i++) {
    const IndexUse *use = &index->uses.items[i];
    if (use->kind == USE_READ) return use->array->dims[use->axis];
  }
  if (checker_kernel_has_failed(checker)) return (Typed){0};
  diagnostics_error(checker->diagnostics, index->binder->span,
                    "'%s' needs room for each '%s', but no size bounds this range", call_name(call),
                    index->var->name);
  diagnostics_help(checker->diagnostics,
                   "let '%s' run over 0..N, and skip the rest with a condition after 'where'",
                   index->var->name);
  return (Typed){0};
}

static void add_dimension_for(Call *call, const Index *index, Array *array, Slice *slice) {
  Checker *checker = call->checker;
  Span span = index->var->span;
  Typed subscript = typed_of_var(checker, span, index->var);
  bool is_box = typed_is_uniform(index->start) && typed_is_uniform(index->end);
  slice->subscripts[array->rank] =
      is_box ? size_apply(checker, span, OP_SUB, subscript, index->start) : subscript;
  array->dims[array->rank++] =
      is_box ? size_apply(checker, span, OP_SUB, index->end, index->start).expr
             : bounding_dimension(call, index).expr;
}

const Slice *points_declare(const Site *site, const Array *shape, IndexSet indices) {
  Call *call = site->call;
  Checker *checker = call->checker;
  indices &= ~site->looped;
  Span span = shape->span;
  const char *name = text_format(checker->arena, "%s.%s", call->label, shape->name);
  Array *array = NEW(checker->arena, Array);
  *array = (Array){ARRAY_TEMPORARY,    checker->program->arrays.count, name, shape->type, span,
                   .is_implicit = true};
  LIST_PUSH(checker->arena, &checker->program->arrays, array);
  Slice *slice = NEW(checker->arena, Slice);
  slice->array = array;
  if (__builtin_popcountll(indices) + shape->rank > MAX_RANK) {
    checker_pass_limit(checker, span,
                       "with one for each index of the call, this has more than %d dimensions",
                       MAX_RANK);
    return slice;
  }
  for (int i = 0; i < call->indices.count; i++)
    if (indices >> i & 1) add_dimension_for(call, call->indices.items[i], array, slice);
  for (int axis = 0; axis < shape->rank; axis++)
    array->dims[array->rank++] =
        sizes_dimension(call, shape, axis, !shape->is_implicit && site->depth == 0).expr;
  add_called_statement(site, STATEMENT_DECLARE, span)->declare = array;
  return slice;
}

const Slice *points_hold(const Site *site, const char *name, Typed value) {
  Call *call = site->call;
  Span span = value.expr->span;
  IndexSet indices = points_used_by(call, value) | points_used_by(call, site->mask);
  const Slice *slice = points_declare(
      site, &(Array){.name = name, .type = typed_type(value), .span = span}, indices);
  Store store = {.indices = points_open(site, indices)};
  store.value = copy_own(call, value).expr;
  points_store(site, call->node->span, store, slice, NULL, (Typed){0});
  return slice;
}

// ---- Loops ----

void points_add_loop(Site *site, Span span, const Var *var) {
  if (site->call->loops.count + site->depth++ == MAX_LOOP_NESTING)
    checker_pass_limit(site->call->checker, var->span, "loops are nested more than %d deep",
                       MAX_LOOP_NESTING);
  Statement *loop = add_called_statement(site, STATEMENT_FOR, span);
  loop->loop.var = var;
  site->block = &loop->loop.body;
}

// A loop's bounds read no array, so a range that does becomes part of the mask.
static void open_loop(Site *site, const Index *index) {
  Call *call = site->call;
  Checker *checker = call->checker;
  Span span = index->var->span;
  Typed start = copy_own(call, index->start), end = copy_own(call, index->end);
  Var *var = checker_add_var(checker, VAR_LOOP, (Name){index->var->name, span}, TYPE_I64);
  Typed at = typed_of_var(checker, span, var);
  if (!typed_is_uniform(start) || !typed_is_uniform(end)) {
    Typed within =
        size_apply(checker, span, OP_AND, size_apply(checker, span, OP_LESS_EQUAL, start, at),
                   size_apply(checker, span, OP_LESS, at, end));
    site->mask = both_hold(call, site->mask, within);
    start = typed_int(checker, span, 0);
    end = bounding_dimension(call, index);
  }
  var->start = start.expr;
  var->end = end.expr;
  copy_bind(call, index->var, (Meaning){.value = at});
  points_add_loop(site, call->node->span, var);
}

void points_open_loops(Site *site, IndexSet indices) {
  Call *call = site->call;
  Typed mask = site->mask;
  site->mask = (Typed){0};
  for (int i = 0; i < call->indices.count; i++)
    if ((indices & ~site->looped) >> i & 1) open_loop(site, call->indices.items[i]);
  site->looped |= indices;
  site->mask = both_hold(call, site->mask, mask);
}
