// Goes back through a block, from the `grad` to where its arguments begin.
#include "frontend/grad/reverse.h"

// ---- Forwards ----

bool is_argument(const Grad *g, const Array *array) {
  for (int i = 0; i < g->gradient->arguments.count; i++)
    if (g->gradient->arguments.items[i].array == array) return true;
  return false;
}

// A kernel's outputs are as new at its start as a temporary is where it is declared.
static Table no_parts(const Grad *g) {
  const Program *program = g->checker->program;
  Table parts = {.arena = g->arena};
  if (g->depth > 0 || g->gradient->enclosures.count > 0) return parts;
  for (int i = 0; i < program->signature_array_count; i++) {
    const Array *array = program->arrays.items[i];
    if (array->role == ARRAY_OUTPUT && !is_argument(g, array))
      table_put_pointer(&parts, array, NEW(g->arena, StatementList));
  }
  return parts;
}

// Whether a store fills a part of a new temporary that no other has, as in a concatenation. `parts`
// has the stores so far to each temporary, until they are too many or one is within a loop.
static bool fills_new_part(Grad *g, Table *parts, const Statement *statement) {
  enum { MOST_PARTS = 16 };
  if (statement->kind == STATEMENT_DECLARE && !is_argument(g, statement->declare))
    table_put_pointer(parts, statement->declare, NEW(g->arena, StatementList));
  StatementList stores = {0};
  collect_stores(g, statement, &stores);
  for (int i = 0; statement->kind == STATEMENT_FOR && i < stores.count; i++)
    table_put_pointer(parts, stores.items[i]->store.target, NULL);
  StatementList *earlier =
      statement->kind == STATEMENT_STORE ? table_get_pointer(parts, statement->store.target) : NULL;
  if (!earlier || earlier->count == MOST_PARTS) return false;
  bool is_new = true;
  for (int i = 0; i < earlier->count; i++)
    is_new &= stores_are_apart(g, &earlier->items[i]->store, &statement->store);
  LIST_PUSH(g->arena, earlier, statement);
  return is_new;
}

static bool consult(const Expr *expr, void *g) {
  if (expr->kind == EXPR_READ) array_cell(g, expr->read.array)->is_consulted = true;
  return false;
}

static void turn_to(Grad *g, const Statement *statement) {
  g->span = statement->span;
  if (statement->kind == STATEMENT_STORE) g->target = statement->store.target->name;
}

// A loop's body is flattened before it is replayed, so the planner can keep any part of it instead.
static StatementList flatten_block(Grad *g, const StatementList *block) {
  StatementList *out = g->out, flat = {0};
  g->out = &flat;
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    turn_to(g, statement);
    if (statement->kind != STATEMENT_FOR || !statement_is_active(g, statement)) {
      flatten_statement(g, statement);
      continue;
    }
    Statement *loop = add_statement(g->checker, &flat, STATEMENT_FOR, statement->span);
    loop->loop.var = statement->loop.var;
    loop->loop.body = flatten_block(g, &statement->loop.body);
  }
  g->out = out;
  return flat;
}

Records run_forwards(Grad *g, const StatementList *block) {
  StatementList *out = g->out, uncut = flatten_block(g, block), flat = with_checkpoints(g, &uncut);
  find_symmetries(g, &flat);
  for (int i = 0; i < flat.count; i++)
    if (statement_is_active(g, flat.items[i])) statement_find(flat.items[i], consult, g);
  Records records = {0};
  Table parts = no_parts(g);
  for (int i = 0; i < flat.count && !grad_has_failed(g); i++) {
    Record record = {flat.items[i], .is_first = fills_new_part(g, &parts, flat.items[i])};
    turn_to(g, record.statement);
    save_overwritten(g, &record);
    if (record.statement->kind == STATEMENT_FOR && statement_is_active(g, record.statement))
      add_taped_loop(g, &record);
    else if (record.statement->kind != STATEMENT_STORE ||
             !table_get_pointer(&g->finished, record.statement->store.target))
      LIST_PUSH(g->arena, out, record.statement);
    record.statement = with_reciprocal(g, record.statement);
    LIST_PUSH(g->arena, &records, record);
  }
  return records;
}

// ---- Backwards ----

static bool has_adjoint(Grad *g, const Slabs *slabs) {
  for (int i = 0; i < slabs->count; i++)
    if (array_cell(g, slabs->items[i].array)->adjoint) return true;
  return false;
}

void run_backwards(Grad *g, const Record *record) {
  const Statement *statement = record->statement;
  if (grad_has_failed(g)) return;
  turn_to(g, statement);
  if (has_adjoint(g, &record->tapes)) reverse_loop(g, record);
  if (statement->kind != STATEMENT_STORE || !has_adjoint(g, &record->overwritten)) {
    undo_overwritten(g, record);
    return;
  }
  const Array *target = statement->store.target, *after = view_of(g, target);
  if (is_shadow(g, target)) after = emit_snapshot(g, named_after(g, target, "new"), target);
  undo_overwritten(g, record);
  Store store = copy_store(g->checker, &statement->store, (Replacements){.renamed = &g->views});
  reverse_store(g, &store,
                (Setting){view_of(g, target), after, table_get_pointer(&g->quotients, statement),
                          record->is_first});
}

// ---- The whole ----

// `dW += grad(loss, W)` makes dW the adjoint itself, so an embedding's touches only the rows that
// were read. Nothing else may then clear that adjoint, or need what dW held.
static const Statement *accumulate_in_place(Grad *g, Argument argument) {
  if (!argument.handover) return NULL;
  const Store *store = &argument.handover->store;
  Cell *cell = argument_cell(g, argument);
  if (!store->combines || store->monoid != MONOID_SUM || store->value->kind != EXPR_READ ||
      store->target->type != argument.result->type ||
      store->target->rank != argument.result->rank || !store_covers_target(g, store) ||
      cell->is_stored || array_cell(g, store->target)->is_consulted || is_active(g, store->target))
    return NULL;
  cell->adjoint = cell->carried = store->target;
  return argument.handover;
}

static void open_argument(Grad *g, Argument argument) {
  Cell *cell = argument_cell(g, argument);
  const Array *target = argument.handover ? argument.handover->store.target : argument.result;
  cell->is_varied = true;
  cell->is_narrowed = target->type == TYPE_BF16;
}

static void close_argument(Grad *g, Argument argument) {
  const Cell *cell = argument_cell(g, argument);
  Store store = copying(g, argument.result, cell->adjoint);
  if (!emit_in_pieces(g, cell, &store)) emit_store(g, store);
}

const Statement *reverse_gradient(Grad *g, StatementList *block) {
  const Gradient *gradient = g->gradient;
  int count = gradient->arguments.count;
  StatementList written = *block;
  *block = (StatementList){0};
  g->out = block;
  for (int i = 0; i < count; i++) open_argument(g, gradient->arguments.items[i]);
  Cell *value = array_cell(g, gradient->value);
  value->is_useful = true;
  find_activity(g, &written);
  Records records = run_forwards(g, &written);
  g->forward_count = block->count;
  StatementList flat = {0};
  for (int i = 0; i < records.count; i++) LIST_PUSH(g->arena, &flat, records.items[i].statement);
  int *origins = NEW_ARRAY(g->arena, int, count), earliest = records.count;
  for (int i = 0; i < count; i++) {
    origins[i] = find_origin(g, &flat, gradient->arguments.items[i].array);
    if (origins[i] < earliest) earliest = origins[i];
  }
  const Statement *needless = accumulate_in_place(g, gradient->arguments.items[0]);
  Contribution one = {new_read(g, gradient->value, NULL), NULL,
                      new_number(g, gradient->value->type, 1)};
  adjoint_add(g, &(Contributions){&one, 1, 0}, true);
  for (int done = records.count; done >= earliest; done--) {
    g->span = gradient->span;
    for (int i = 0; i < count; i++)
      if (origins[i] == done) close_argument(g, gradient->arguments.items[i]);
    if (done > earliest) run_backwards(g, &records.items[done - 1]);
  }
  return needless;
}
