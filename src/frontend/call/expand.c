// Puts the callee's statements in place of a call. They read and write the caller's arrays
// directly. A parameter gets a temporary of its own only where that would change a result: the
// output of `X = reverse_twice(X)`, say, or one that its target must convert.
//
// A statement is mapped only over the indices that it depends on, so a table that the callee makes
// of its sizes is made once.
#include "frontend/call/call.h"

// What the callee does with one of its arrays.
typedef struct {
  int first, last;  // the outermost statements that touch it, or -1
  bool is_guarded;  // by `??` or `?`, which must not cover the subscripts that the call adds
  IndexSet indices; // of the call, that its contents depend on
} Usage;

typedef struct {
  Call *call;
  Usage *usage; // by the id of the callee's array
  int position;
  IndexSet found;
} Expansion;

// ---- Surveying the callee ----

static void touch(Expansion *expansion, const Array *array, bool is_guarded) {
  Usage *usage = &expansion->usage[array->id];
  if (usage->first < 0) usage->first = expansion->position;
  usage->last = expansion->position;
  usage->is_guarded |= is_guarded;
}

static bool note_read(const Expr *expr, void *expansion) {
  if (expr->kind == EXPR_READ) touch(expansion, expr->read.array, expr->read.fallback);
  return false;
}

static void note_stores(Expansion *expansion, const Statement *statement) {
  if (statement->kind == STATEMENT_STORE)
    touch(expansion, statement->store.target, statement->store.skips_outside);
  for (int i = 0; statement->kind == STATEMENT_FOR && i < statement->loop.body.count; i++)
    note_stores(expansion, statement->loop.body.items[i]);
}

static void survey(Expansion *expansion) {
  const Program *program = expansion->call->program;
  checker_charge(expansion->call->checker, expansion->call->node->span, program->arrays.count);
  for (int i = 0; i < program->arrays.count; i++) expansion->usage[i] = (Usage){-1, .last = -1};
  for (int i = 0; i < program->body.count; i++) {
    expansion->position = i;
    statement_find(program->body.items[i], note_read, expansion);
    note_stores(expansion, program->body.items[i]);
  }
}

static bool reads_array(const Expr *expr, void *array) {
  return expr->kind == EXPR_READ && expr->read.array == array;
}

// Whether the first thing done with an output is to store all of it, so its zeros are never seen.
static bool is_overwritten(const Expansion *expansion, const Array *output) {
  Call *call = expansion->call;
  int first = expansion->usage[output->id].first;
  const Statement *statement = first < 0 ? NULL : call->program->body.items[first];
  if (!statement || statement->kind != STATEMENT_STORE) return false;
  const Store *store = &statement->store;
  if (store->target != output || store->combines || store->condition ||
      store->indices.count != output->rank ||
      statement_find(statement, reads_array, (void *)output))
    return false;
  for (int axis = 0; axis < output->rank; axis++) {
    const Var *index = store->indices.items[axis];
    const Expr *subscript = store->subscripts[axis];
    if (subscript->kind != EXPR_VAR || subscript->var != index ||
        !dimensions_are_equal(call->checker->dimensions, index->end, output->dims[axis]) ||
        index->start->kind != EXPR_CONSTANT || index->start->constant.i != 0)
      return false;
  }
  return true;
}

// ---- What is evaluated first ----

// A reduction is too dear to repeat at each use, and what the call writes must be read before that.
static bool cannot_wait(const Expr *expr, void *context) {
  const Call *call = context;
  for (int i = 0; expr->kind == EXPR_READ && i < call->count; i++)
    if (operand_is_written(&call->operands[i]) &&
        call->operands[i].slice->array == expr->read.array)
      return true;
  return expr->kind != EXPR_CONSTANT && expr->kind != EXPR_VAR && expr->kind != EXPR_READ &&
         expr->kind != EXPR_APPLY && expr->kind != EXPR_CAST && expr->kind != EXPR_LET;
}

static void evaluate_first(const Site *site, const char *name, const char *ending, Typed *value) {
  enum { LARGEST_REPEATED = 32 };
  if (!typed_is_valid(*value) || typed_is_uniform(*value)) return;
  if (value->size <= LARGEST_REPEATED && !expr_find(value->expr, cannot_wait, site->call)) return;
  name = text_format(site->call->checker->arena, "%s%s", name, ending);
  Typed held = read_slice(site->call, value->expr->span, points_hold(site, name, *value), NULL);
  if (typed_is_valid(held)) *value = held;
}

static void evaluate_operands(Site *site) {
  Call *call = site->call;
  for (int i = 0; i < call->indices.count; i++) {
    Index *index = call->indices.items[i];
    evaluate_first(site, index->var->name, "_start", &index->start);
    evaluate_first(site, index->var->name, "_end", &index->end);
    index->var->start = index->start.expr;
    index->var->end = index->end.expr;
  }
  evaluate_first(site, "is_taken", "", &call->condition);
  site->mask = call->condition;
  for (int i = 0; i < call->count; i++) {
    Operand *operand = &call->operands[i];
    const char *name = operand->parameter->name.text;
    for (int axis = 0; operand->slice && axis < operand->slice->array->rank; axis++)
      evaluate_first(site, name, "_slice", &operand->slice->subscripts[axis]);
    if (operand->slice) continue;
    evaluate_first(site, name, "", &operand->value);
    copy_bind(call, operand->scalar, (Meaning){operand->value, .origin = operand->node});
  }
}

// ---- Which operands are used directly ----

// Whether writing the output where it goes leaves the other operand as it must be.
static bool spares(const Expansion *expansion, const Operand *output, const Operand *other) {
  if (other == output || !other->slice || other->formal->role == ARRAY_INOUT ||
      overlap_is_impossible(expansion->call, output->slice, other->slice))
    return true;
  int written = expansion->usage[output->formal->id].first;
  int read = expansion->usage[other->formal->id].last;
  return other->formal->role == ARRAY_INPUT &&
         (read < written || (read == written && is_overwritten(expansion, output->formal)));
}

static bool is_direct(const Expansion *expansion, const Operand *operand) {
  Call *call = expansion->call;
  const Array *formal = operand->formal;
  bool is_converted = formal->type != operand->slice->array->type;
  if (expansion->usage[formal->id].is_guarded &&
      (is_converted || !overlap_is_inside(call, operand->slice)))
    return false;
  if (formal->role != ARRAY_OUTPUT) return formal->role == ARRAY_INPUT || !is_converted;
  if (is_converted || call->clause->store != STORE_ASSIGN || call->clause->skips_outside ||
      !overlap_keeps_points_apart(call, operand->slice))
    return false;
  for (int i = 0; i < call->count; i++)
    if (!spares(expansion, operand, &call->operands[i])) return false;
  return true;
}

// ---- Which indices each statement needs ----

static bool note_indices(const Expr *expr, void *context) {
  Expansion *expansion = context;
  Call *call = expansion->call;
  checker_charge(call->checker, call->node->span, 1);
  if (expr->kind == EXPR_READ) expansion->found |= expansion->usage[expr->read.array->id].indices;
  if (expr->kind == EXPR_VAR && expr->var->kind == VAR_SCALAR)
    expansion->found |= points_used_by(call, copy_meaning(call, expr->var)->value);
  return false;
}

static IndexSet indices_of_condition(Expansion *expansion, const Var *loop, IndexSet around) {
  expansion->found = around;
  if (loop->condition) expr_find(loop->condition, note_indices, expansion);
  return expansion->found;
}

// Returns whether an array gained an index.
static bool spread_indices(Expansion *expansion, const StatementList *block, IndexSet around) {
  bool has_grown = false;
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    if (statement->kind == STATEMENT_FOR)
      has_grown |= spread_indices(expansion, &statement->loop.body,
                                  indices_of_condition(expansion, statement->loop.var, around));
    if (statement->kind != STATEMENT_STORE) continue;
    IndexSet *indices = &expansion->usage[statement->store.target->id].indices;
    expansion->found = around | *indices;
    statement_find(statement, note_indices, expansion);
    has_grown |= expansion->found != *indices;
    *indices = expansion->found;
  }
  return has_grown;
}

// ---- The callee's statements ----

static const Slice *declare(Expansion *expansion, const Site *site, const Array *array) {
  Array shape = *array;
  shape.span = copy_span(site->call, array->span);
  return points_declare(site, &shape, expansion->usage[array->id].indices);
}

static void expand_store(Expansion *expansion, const Site *site, const Statement *statement) {
  Call *call = site->call;
  const Store *theirs = &statement->store;
  Store store = *theirs;
  store.indices = points_open(site, expansion->usage[theirs->target->id].indices);
  for (int i = 0; i < theirs->indices.count; i++)
    LIST_PUSH(call->checker->arena, &store.indices,
              copy_counter(call, theirs->indices.items[i], true));
  Typed kept[MAX_RANK];
  for (int axis = 0; axis < theirs->target->rank; axis++)
    kept[axis] = copy_expr(call, theirs->subscripts[axis]);
  store.value = copy_expr(call, theirs->value).expr;
  points_store(site, copy_span(call, statement->span), store, call->slices[theirs->target->id],
               kept, theirs->condition ? copy_expr(call, theirs->condition) : (Typed){0});
}

static void expand_statement(Expansion *expansion, const Site *site, const Statement *statement);

// Where a `while` has a condition for each point, the points become loops around it, which the
// planner makes indices again:
//
//   for t in 0..n while r > 0 { ... }      for b in 0..B { for t in 0..n while r[b] > 0 { ... } }
static void expand_loop(Expansion *expansion, const Site *site, const Statement *statement) {
  Call *call = site->call;
  const Var *theirs = statement->loop.var;
  Span span = copy_span(call, statement->span);
  Site inside = *site;
  if (theirs->condition)
    points_open_loops(&inside,
                      indices_of_condition(expansion, theirs, points_used_by(call, site->mask)));
  Var *var = copy_counter(call, theirs, true);
  if (theirs->condition) {
    var->condition = points_masked(&inside, copy_expr(call, theirs->condition)).expr;
    inside.mask = (Typed){0};
  }
  points_add_loop(&inside, span, var);
  for (int i = 0; i < statement->loop.body.count; i++)
    expand_statement(expansion, &inside, statement->loop.body.items[i]);
  points_close(site);
}

static void expand_statement(Expansion *expansion, const Site *site, const Statement *statement) {
  if (checker_kernel_has_failed(site->call->checker)) return;
  switch (statement->kind) {
  case STATEMENT_DECLARE:
    site->call->slices[statement->declare->id] = declare(expansion, site, statement->declare);
    break;
  case STATEMENT_STORE: expand_store(expansion, site, statement); break;
  case STATEMENT_FOR: expand_loop(expansion, site, statement); break;
  }
}

// A table is the same at every point and in every call, so the caller has it once.
static void adopt_table(Call *call, const Array *theirs) {
  Checker *checker = call->checker;
  Slice *slice = table_get_pointer(&checker->calls->tables, theirs->elements);
  if (!slice) {
    Array *table = arena_copy(checker->arena, theirs, 1, sizeof *theirs);
    table->id = checker->program->arrays.count;
    table->name = text_format(checker->arena, "%s.%s", call->label, theirs->name);
    LIST_PUSH(checker->arena, &checker->program->arrays, table);
    slice = NEW(checker->arena, Slice);
    slice->array = table;
    table_put_pointer(&checker->calls->tables, theirs->elements, slice);
  }
  call->slices[theirs->id] = slice;
}

// ---- Whole operands ----

// Stores all of one slice of a parameter's shape: the other's elements, or with none, zeros.
static void fill(const Site *site, const Operand *operand, const Slice *to, const Slice *from) {
  Call *call = site->call;
  Checker *checker = call->checker;
  const Array *formal = operand->formal;
  Span span = operand->node->span;
  if (checker_kernel_has_failed(checker)) return;
  IndexSet indices = to == operand->slice ? call_all_indices(call) : points_used_by_slice(call, to);
  bool collides = from && formal->role == ARRAY_OUTPUT && !overlap_keeps_points_apart(call, to);
  Store store = {.indices = points_open(site, indices)};
  Typed kept[MAX_RANK];
  for (int axis = 0; axis < formal->rank; axis++) {
    Var *index = NEW(checker->arena, Var);
    *index = (Var){VAR_INDEX,
                   .name = text_format(checker->arena, "%c", 'i' + axis),
                   .type = TYPE_I64,
                   .span = formal->span,
                   .start = typed_int(checker, formal->span, 0).expr,
                   .end = formal->dims[axis]};
    if (!index->start) return;
    LIST_PUSH(checker->arena, &store.indices, copy_counter(call, index, true));
    kept[axis] = typed_moved(checker, copy_meaning(call, index)->value, span);
  }
  Typed value = from ? read_slice(call, span, from, kept) : typed_int(checker, span, 0);
  if (!typed_is_valid(value)) return;
  if (from && formal->role == ARRAY_OUTPUT)
    store_set_value(checker, call->clause, operand->binding, value, collides, &store);
  else
    store.value = typed_cast(checker, value, to->array->type).expr;
  points_store(site, span, store, to, kept, (Typed){0});
}

static void place_operands(Expansion *expansion, const Site *site) {
  Call *call = site->call;
  for (int i = 0; i < call->count; i++) {
    const Operand *operand = &call->operands[i];
    if (!operand->slice) continue;
    int id = operand->formal->id;
    if (is_direct(expansion, operand)) call->slices[id] = operand->slice;
    if (call->slices[id] || operand->formal->role != ARRAY_OUTPUT)
      expansion->usage[id].indices = points_used_by_slice(call, operand->slice);
    if (!call->slices[id]) expansion->usage[id].indices |= points_used_by(call, site->mask);
  }
  while (call->indices.count > 0 && !checker_has_stopped(call->checker) &&
         spread_indices(expansion, &call->program->body, points_used_by(call, site->mask)))
    continue;
  for (int i = 0; i < call->count; i++) {
    const Operand *operand = &call->operands[i];
    if (!operand->slice || call->slices[operand->formal->id]) continue;
    const Slice *own = call->slices[operand->formal->id] =
        declare(expansion, site, operand->formal);
    if (operand->formal->role != ARRAY_OUTPUT) fill(site, operand, own, operand->slice);
  }
}

// Outputs start as zeros, so a target is cleared just before the callee first touches it.
static void clear_targets(const Expansion *expansion, const Site *site, int position) {
  const Call *call = site->call;
  for (int i = call->count - call->clause->targets.count; i < call->count; i++) {
    const Operand *operand = &call->operands[i];
    if (expansion->usage[operand->formal->id].first == position && !operand->is_zero &&
        call->slices[operand->formal->id] == operand->slice &&
        !is_overwritten(expansion, operand->formal))
      fill(site, operand, operand->slice, NULL);
  }
}

void call_expand(Call *call, StatementList *block) {
  Checker *checker = call->checker;
  const Program *program = call->program;
  if (!overlap_check(call)) return;
  Site site = {.call = call, .block = block};
  Expansion expansion = {call, .usage = NEW_ARRAY(checker->arena, Usage, program->arrays.count)};
  call->slices = NEW_ARRAY(checker->arena, const Slice *, program->arrays.count);
  for (int i = 0; i < program->arrays.count; i++)
    if (program->arrays.items[i]->role == ARRAY_TABLE) adopt_table(call, program->arrays.items[i]);
  survey(&expansion);
  evaluate_operands(&site);
  if (checker_kernel_has_failed(checker)) return;
  place_operands(&expansion, &site);
  for (int i = 0; i < program->body.count; i++) {
    clear_targets(&expansion, &site, i);
    expand_statement(&expansion, &site, program->body.items[i]);
  }
  clear_targets(&expansion, &site, -1);
  for (int i = 0; i < call->count; i++) {
    const Operand *operand = &call->operands[i];
    if (operand_is_written(operand) && call->slices[operand->formal->id] != operand->slice)
      fill(&site, operand, operand->slice, call->slices[operand->formal->id]);
  }
  if (!checker_kernel_has_failed(checker)) sizes_add_preconditions(call);
}
