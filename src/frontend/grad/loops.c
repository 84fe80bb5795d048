// Reverses a loop. It saves its state at the start of each iteration. The reversed loop loads that,
// runs the body again, and goes back through it as through any block:
//
//   for t in 0..T {              for t in 0..T { H_tape[t] = H;  H = f(H) }
//     H = f(H)            ->     for t in T - 1..-1 by -1 {
//   }                              H_again = H_tape[t]
//                                  grad.H = grad.H * f'(H_again)
//                                }
#include "frontend/grad/reverse.h"

// ---- Forwards ----

typedef struct {
  const Grad *g;
  const Store *store;
  int axis;
  int64_t direction; // in which the store moves along it
  bool has_stored;   // in this iteration
} Frontier;

static bool reads_ahead(const Expr *expr, void *context) {
  const Frontier *f = context;
  if (expr->kind != EXPR_READ || expr->read.array != f->store->target) return false;
  const Expr *lead =
      new_apply(f->g, OP_SUB, expr->read.subscripts[f->axis], f->store->subscripts[f->axis]);
  int64_t gap = 0;
  if (!dimensions_find_number(f->g->checker->dimensions, lead, &gap)) return true;
  return gap == 0 ? !f->has_stored : (gap > 0) == (f->direction > 0);
}

static bool reads_only_behind(const Grad *g, const Statement *loop, const Statement *store,
                              int axis) {
  Frontier frontier = {
      g, &store->store, axis,
      .direction = fixed_slope(g, line_in(g, store->store.subscripts[axis], loop->loop.var))};
  for (int i = 0; i < loop->loop.body.count && frontier.direction; i++) {
    if (statement_find(loop->loop.body.items[i], reads_ahead, &frontier)) return false;
    frontier.has_stored |= loop->loop.body.items[i] == store;
  }
  return frontier.has_stored;
}

// Whether the loop reads only what the array still holds at its end, as `H[t] = f(H[t - 1])` does.
static bool is_written_once(const Grad *g, const Statement *loop, const StatementList *stores,
                            const Slab *slab) {
  const Statement *only = NULL;
  for (int i = 0; i < stores->count; i++) {
    const Store *store = &stores->items[i]->store;
    checker_charge(g->checker, g->gradient->span, 1);
    if (store->target != slab->array) continue;
    if (only || (store->combines && store->monoid != MONOID_SUM)) return false;
    only = stores->items[i];
  }
  for (int axis = 0; only && axis < slab->array->rank && !is_shadow(g, slab->array); axis++)
    if (slab->fixed[axis] && reads_only_behind(g, loop, only, axis)) return true;
  return false;
}

void add_taped_loop(Grad *g, Record *record) {
  const Var *var = record->statement->loop.var;
  const StatementList *body = &record->statement->loop.body;
  record->tapes = slabs_of(g, body, &(Table){.arena = g->arena});
  StatementList stores = {0};
  collect_stores(g, record->statement, &stores);
  for (int i = 0; i < record->tapes.count && !grad_has_failed(g); i++)
    if (!is_written_once(g, record->statement, &stores, &record->tapes.items[i]))
      slab_declare(g, &record->tapes.items[i], var);
  StatementList *outside = g->out;
  Statement *taped = add_statement(g->checker, outside, STATEMENT_FOR, g->span);
  taped->loop.var = var;
  g->out = &taped->loop.body;
  for (int i = 0; i < record->tapes.count && !grad_has_failed(g); i++)
    if (record->tapes.items[i].saved) slab_save(g, &record->tapes.items[i], var);
  for (int i = 0; i < body->count; i++) LIST_PUSH(g->arena, g->out, body->items[i]);
  g->out = outside;
}

// ---- Running a loop's body again ----

const Array *emit_twin(Grad *g, const Array *shape, const Array *array, const char *part) {
  const Array *copy = emit_array(g, named_after(g, array, part), array->type, shape);
  const Cell *cell = array_cell(g, array);
  *array_cell(g, copy) = (Cell){copy, cell->is_varied, .is_useful = cell->is_useful,
                                .holds_bf16 = cell->holds_bf16, .is_rounded = cell->is_rounded};
  return copy;
}

static const Array *redeclare(Grad *g, const Array *shape, const Array *array) {
  return emit_twin(g, shape, array, "again");
}

// ---- Backwards ----

typedef struct {
  Cell *cell;
  const Array *outer, *adjoint; // what a loop further out carries, and what this one does
} Carry;

typedef struct {
  Grad *g;
  Table inner, seen;
  Table renamed;
  LIST(Carry) carries;
} LoopState;

static void carry(LoopState *state, Cell *cell) {
  if (!cell->is_varied || !cell->shape || table_get_pointer(&state->seen, cell)) return;
  table_put_pointer(&state->seen, cell, cell);
  Carry each = {cell, cell->carried, adjoint_to_change(state->g, cell)};
  LIST_PUSH(state->g->arena, &state->carries, each);
  cell->carried = each.adjoint;
  cell->is_dense = false;
}

static void note_array(LoopState *state, const Array *array) {
  if (table_get_pointer(&state->inner, array)) return;
  table_put_pointer(&state->renamed, array, view_of(state->g, array));
  if (is_active(state->g, array)) carry(state, array_cell(state->g, array));
}

static bool note_source(const Expr *expr, void *context) {
  LoopState *state = context;
  if (expr->kind == EXPR_READ) note_array(state, expr->read.array);
  if (expr->kind == EXPR_VAR && expr->var->kind == VAR_SCALAR)
    carry(state, cell_of(state->g, expr->var));
  return false;
}

// Finds the arrays from outside the loop, and gives the active ones an adjoint that it can carry.
static void open_state(LoopState *state, const Record *record) {
  slabs_of(state->g, &record->statement->loop.body, &state->inner);
  statement_find(record->statement, note_source, state);
  for (int i = 0; i < record->tapes.count; i++) note_array(state, record->tapes.items[i].array);
}

// Gives each array that the loop stores to, whole or in slabs as asked, a copy to run on.
static void copy_state(LoopState *state, const Slabs *tapes, bool in_slabs) {
  Grad *g = state->g;
  for (int i = 0; i < tapes->count; i++) {
    const Array *array = tapes->items[i].array, *view = view_of(g, array);
    if (!tapes->items[i].saved || slab_is_whole(&tapes->items[i]) == in_slabs ||
        is_shadow(g, array) || table_get_pointer(&state->renamed, array) != view)
      continue;
    const char *name = named_after(g, array, "again");
    const Array *copy =
        in_slabs ? emit_snapshot(g, name, view) : emit_array(g, name, array->type, array);
    if (in_slabs) table_put_pointer(&g->shadows, copy, copy);
    share_cell(g, copy, array);
    table_put_pointer(&state->renamed, array, copy);
  }
}

static void load_state(Grad *g, const Record *record, Replacements replacements) {
  for (int i = 0; i < record->tapes.count; i++) {
    const Slab *tape = &record->tapes.items[i];
    if (!tape->saved) {
      table_put_pointer(&g->finished, view_of(g, tape->array), tape);
      continue;
    }
    Store load = slab_restoring(g, tape, record->statement->loop.var);
    emit_store(g, copy_store(g->checker, &load, replacements));
  }
}

static void close_state(const LoopState *state) {
  for (int i = 0; i < state->carries.count; i++) {
    Carry each = state->carries.items[i];
    if (each.cell->adjoint != each.adjoint) emit_copy(state->g, each.adjoint, each.cell->adjoint);
    each.cell->adjoint = each.adjoint;
    each.cell->carried = each.outer;
    each.cell->formula = NULL;
    each.cell->is_dense = false;
  }
}

void reverse_loop(Grad *g, const Record *record) {
  const Statement *loop = record->statement;
  const Var *var = loop->loop.var;
  if (var->condition) {
    refuse_derivative(
        g, "the number of iterations of a loop with 'while' depends on its data",
        "leave out 'while', and put the condition after 'where' on the loop's stores");
    return;
  }
  Table empty = {.arena = g->arena};
  LoopState state = {g, empty, empty, .renamed = empty};
  open_state(&state, record);
  copy_state(&state, &record->tapes, true);
  StatementList *outside = g->out, body = {0};
  Replacements replacements = {&state.renamed, var, emit_reversed_loop(g, var)};
  copy_state(&state, &record->tapes, false);
  load_state(g, record, replacements);
  StatementList *inside = g->out;
  g->out = &body;
  for (int i = 0; i < loop->loop.body.count; i++)
    emit_again(g, loop->loop.body.items[i], replacements, redeclare);
  g->out = inside;
  g->depth++;
  Records records = run_forwards(g, &body);
  for (int i = records.count - 1; i >= 0; i--) run_backwards(g, &records.items[i]);
  g->depth--;
  for (int i = 0; i < record->tapes.count; i++)
    table_put_pointer(&g->finished, view_of(g, record->tapes.items[i].array), NULL);
  g->span = loop->span;
  close_state(&state);
  g->out = outside;
}
