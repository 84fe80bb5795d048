// Goes back through a block. A derivative needs the arrays as its statement saw them, so what a
// statement overwrites is saved first. Nearly all of that is never read, and prune_block() drops
// it.
//
// A loop saves its state at the start of each iteration. The reversed loop loads that, runs the
// body again, and goes back through it as through any block:
//
//   for t in 0..T {              for t in 0..T { H_tape[t] = H;  H = f(H) }
//     H = f(H)            ->     for t in T - 1..-1 by -1 {
//   }                              H_again = H_tape[t]
//                                  grad.H = grad.H * f'(H_again)
//                                }
//
// Where an iteration stores only a slab, such as `H[t, :]`, only that is saved. It is put back into
// a shadow: one copy of the array, which runs backwards in place.
#include "frontend/grad/grad.h"

// The subscripts that are the same throughout a statement or an iteration; null for the others.
typedef struct {
  const Array *array;
  const Expr *fixed[MAX_RANK];
  const Array *saved;
} Slab;
typedef LIST(Slab) Slabs;

// A statement, and what it overwrites.
typedef struct {
  const Statement *statement;
  Slabs overwritten;
  Slabs tapes;   // of a loop
  bool is_first; // as in a Setting
} Record;
typedef LIST(Record) Records;

static const char *named_after(const Grad *g, const Array *array, const char *part) {
  return text_format(g->arena, "%s_%s", array->name, part);
}

static bool is_shadow(const Grad *g, const Array *array) {
  return table_get_pointer(&g->shadows, array);
}

static const Array *view_of(const Grad *g, const Array *array) {
  const Array *view = table_get_pointer(&g->views, array);
  return view ? view : array;
}

static void share_cell(Grad *g, const Array *copy, const Array *array) {
  table_put_pointer(&g->cells, copy, array_cell(g, array));
}

// ---- Slabs ----

typedef struct {
  Grad *g;
  Table inner; // the arrays and the loops' variables that belong to the statement
  Table whole; // the arrays that are saved whole
  Slabs slabs;
} Survey;

static bool is_inner_var(const Expr *expr, void *inner) {
  return expr->kind == EXPR_VAR && table_get_pointer(inner, expr->var);
}

static bool is_whole(const Slab *slab) {
  for (int axis = 0; axis < slab->array->rank; axis++)
    if (slab->fixed[axis]) return false;
  return true;
}

static void survey_store(Survey *survey, const Store *store) {
  Slab slab = {.array = store->target};
  if (table_get_pointer(&survey->inner, slab.array) ||
      table_get_pointer(&survey->whole, slab.array))
    return;
  for (int axis = 0; axis < slab.array->rank; axis++) {
    const Expr *subscript = store->subscripts[axis];
    if (is_size_expr(subscript) && !expr_find(subscript, is_inner_var, &survey->inner))
      slab.fixed[axis] = subscript;
  }
  if (is_whole(&slab)) table_put_pointer(&survey->whole, slab.array, slab.array);
  LIST_PUSH(survey->g->arena, &survey->slabs, slab);
}

static void survey_block(Survey *survey, const StatementList *block) {
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    switch (statement->kind) {
    case STATEMENT_DECLARE: table_put_pointer(&survey->inner, statement->declare, statement); break;
    case STATEMENT_STORE: survey_store(survey, &statement->store); break;
    case STATEMENT_FOR:
      table_put_pointer(&survey->inner, statement->loop.var, statement);
      survey_block(survey, &statement->loop.body);
      break;
    }
  }
}

// What the block stores to, of the arrays from outside it. A whole array is listed once.
static Slabs slabs_of(Grad *g, const StatementList *block) {
  Survey survey = {g, {.arena = g->arena}, .whole.arena = g->arena};
  survey_block(&survey, block);
  Slabs slabs = {0};
  for (int i = 0; i < survey.slabs.count; i++) {
    Slab slab = survey.slabs.items[i];
    if (is_whole(&slab) || !table_get_pointer(&survey.whole, slab.array))
      LIST_PUSH(g->arena, &slabs, slab);
  }
  return slabs;
}

// Declares room for a slab, in each iteration of `loop` if that is not null.
static void declare_saved(Grad *g, Slab *slab, const Var *loop) {
  Array shape = {0};
  if (loop) shape.dims[shape.rank++] = index_extent(g, loop);
  for (int axis = 0; axis < slab->array->rank; axis++) {
    if (slab->fixed[axis]) continue;
    if (shape.rank == MAX_RANK)
      checker_pass_limit(g->checker, g->span,
                         "with one for the iterations, a gradient's copy of this loop's state has "
                         "more than %d dimensions",
                         MAX_RANK);
    else
      shape.dims[shape.rank++] = slab->array->dims[axis];
  }
  slab->saved =
      emit_array(g, named_after(g, slab->array, loop ? "tape" : "old"), slab->array->type, &shape);
}

// The store that saves a slab. With its two sides swapped, it restores it.
static Store saving(const Grad *g, const Slab *slab, const Var *loop) {
  VarList all = indices_over(g, slab->array);
  const Expr **subscripts = subscripts_from(g, all);
  Store store = {slab->saved, .subscripts = NEW_ARRAY(g->arena, const Expr *, all.count + 1)};
  const Expr **next = store.subscripts;
  if (loop) *next++ = new_apply(g, OP_SUB, new_var(g, loop), loop->start);
  for (int axis = 0; axis < all.count; axis++) {
    if (!slab->fixed[axis]) {
      LIST_PUSH(g->arena, &store.indices, all.items[axis]);
      *next++ = subscripts[axis];
    } else {
      subscripts[axis] = slab->fixed[axis];
    }
  }
  store.value = new_read(g, slab->array, subscripts);
  return store;
}

static void emit_save(Grad *g, const Slab *slab, const Var *loop) {
  Store store = saving(g, slab, loop);
  Type type = slab->array->type;
  const Expr *zero = new_number(g, type == TYPE_BOOL ? type : type_widened(type), 0);
  if (!is_whole(slab)) store.value = new_cast(g, new_fallback(g, store.value, zero), type);
  emit_store(g, store);
}

static Store restoring(const Grad *g, const Slab *slab, const Var *loop) {
  Store save = saving(g, slab, loop);
  return (Store){slab->array, save.value->read.subscripts, .skips_outside = !is_whole(slab),
                 .indices = save.indices, .value = new_read(g, slab->saved, save.subscripts)};
}

// ---- Forwards ----

static void save_overwritten(Grad *g, Record *record) {
  Slabs slabs = slabs_of(g, &(StatementList){&record->statement, 1, 0});
  Table copied = {.arena = g->arena};
  for (int i = 0; i < slabs.count; i++) {
    Slab slab = slabs.items[i];
    bool matters = is_active(g, slab.array) || array_cell(g, slab.array)->is_consulted;
    if (!matters || table_get_pointer(&copied, slab.array)) continue;
    if (!is_shadow(g, slab.array)) {
      slab = (Slab){.array = slab.array};
      table_put_pointer(&copied, slab.array, slab.array);
    }
    declare_saved(g, &slab, NULL);
    emit_save(g, &slab, NULL);
    LIST_PUSH(g->arena, &record->overwritten, slab);
  }
}

static void add_taped_loop(Grad *g, Record *record) {
  const Var *var = record->statement->loop.var;
  const StatementList *body = &record->statement->loop.body;
  record->tapes = slabs_of(g, body);
  for (int i = 0; i < record->tapes.count; i++) declare_saved(g, &record->tapes.items[i], var);
  StatementList *outside = g->out;
  Statement *taped = add_statement(g->checker, outside, STATEMENT_FOR, g->span);
  taped->loop.var = var;
  g->out = &taped->loop.body;
  for (int i = 0; i < record->tapes.count && !grad_has_failed(g); i++)
    emit_save(g, &record->tapes.items[i], var);
  for (int i = 0; i < body->count; i++) LIST_PUSH(g->arena, g->out, body->items[i]);
  g->out = outside;
}

static bool is_argument(const Grad *g, const Array *array) {
  for (int i = 0; i < g->gradient->arguments.count; i++)
    if (g->gradient->arguments.items[i].array == array) return true;
  return false;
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

// Adds the block's statements to the output, with what their reversal needs.
static Records run_forwards(Grad *g, const StatementList *block) {
  StatementList *out = g->out, flat = {0};
  g->out = &flat;
  for (int i = 0; i < block->count; i++) {
    turn_to(g, block->items[i]);
    flatten_statement(g, block->items[i]);
  }
  g->out = out;
  find_symmetries(g, &flat);
  for (int i = 0; i < flat.count; i++)
    if (statement_is_active(g, flat.items[i])) statement_find(flat.items[i], consult, g);
  Records records = {0};
  Table parts = {.arena = g->arena};
  for (int i = 0; i < flat.count && !grad_has_failed(g); i++) {
    Record record = {flat.items[i], .is_first = fills_new_part(g, &parts, flat.items[i])};
    turn_to(g, record.statement);
    save_overwritten(g, &record);
    if (record.statement->kind == STATEMENT_FOR && statement_is_active(g, record.statement))
      add_taped_loop(g, &record);
    else
      LIST_PUSH(g->arena, out, record.statement);
    LIST_PUSH(g->arena, &records, record);
  }
  return records;
}

// ---- Running a loop's body again ----

static const Array *redeclare(Grad *g, const Array *array, Replacements replacements) {
  Array shape = *array;
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = copy_replacing(g->checker, array->dims[axis], replacements);
  const Array *copy = emit_array(g, named_after(g, array, "again"), array->type, &shape);
  const Cell *cell = array_cell(g, array);
  *array_cell(g, copy) =
      (Cell){copy, cell->is_varied, .is_useful = cell->is_useful, .holds_bf16 = cell->holds_bf16};
  return copy;
}

static void replay(Grad *g, const StatementList *block, Replacements replacements) {
  StatementList *out = g->out;
  for (int i = 0; i < block->count && !grad_has_failed(g); i++) {
    const Statement *statement = block->items[i];
    g->span = statement->span;
    if (statement->kind == STATEMENT_DECLARE) {
      table_put_pointer(replacements.renamed, statement->declare,
                        redeclare(g, statement->declare, replacements));
      continue;
    }
    Statement *copy = add_statement(g->checker, out, statement->kind, statement->span);
    if (statement->kind == STATEMENT_STORE) {
      copy->store = copy_store(g->checker, &statement->store, replacements);
      continue;
    }
    copy->loop.var = copy_binder(g->checker, statement->loop.var, replacements);
    g->out = &copy->loop.body;
    replay(g, &statement->loop.body, replacements);
    g->out = out;
  }
}

// ---- Backwards ----

static void run_backwards(Grad *g, const Record *record);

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
  Survey survey = {state->g, state->inner, .whole.arena = state->g->arena};
  survey_block(&survey, &record->statement->loop.body);
  state->inner = survey.inner;
  statement_find(record->statement, note_source, state);
  for (int i = 0; i < record->tapes.count; i++) note_array(state, record->tapes.items[i].array);
}

// Gives each array that the loop stores to, whole or in slabs as asked, a copy to run on.
static void copy_state(LoopState *state, const Slabs *tapes, bool in_slabs) {
  Grad *g = state->g;
  for (int i = 0; i < tapes->count; i++) {
    const Array *array = tapes->items[i].array, *view = view_of(g, array);
    if (is_whole(&tapes->items[i]) == in_slabs || is_shadow(g, array) ||
        table_get_pointer(&state->renamed, array) != view)
      continue;
    const char *name = named_after(g, array, "again");
    const Array *copy =
        in_slabs ? emit_snapshot(g, name, view) : emit_array(g, name, array->type, array);
    if (in_slabs) table_put_pointer(&g->shadows, copy, copy);
    share_cell(g, copy, array);
    table_put_pointer(&state->renamed, array, copy);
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

static void reverse_loop(Grad *g, const Record *record) {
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
  for (int i = 0; i < record->tapes.count; i++) {
    Store load = restoring(g, &record->tapes.items[i], var);
    emit_store(g, copy_store(g->checker, &load, replacements));
  }
  StatementList *inside = g->out;
  g->out = &body;
  replay(g, &loop->loop.body, replacements);
  g->out = inside;
  g->depth++;
  Records records = run_forwards(g, &body);
  for (int i = records.count - 1; i >= 0; i--) run_backwards(g, &records.items[i]);
  g->depth--;
  g->span = loop->span;
  close_state(&state);
  g->out = outside;
}

static void undo(Grad *g, const Record *record) {
  for (int i = 0; i < record->overwritten.count; i++) {
    const Slab *slab = &record->overwritten.items[i];
    if (is_shadow(g, slab->array)) {
      emit_store(g, restoring(g, slab, NULL));
    } else {
      share_cell(g, slab->saved, slab->array);
      table_put_pointer(&g->views, slab->array, slab->saved);
    }
  }
}

static bool has_adjoint(Grad *g, const Slabs *slabs) {
  for (int i = 0; i < slabs->count; i++)
    if (array_cell(g, slabs->items[i].array)->adjoint) return true;
  return false;
}

static void run_backwards(Grad *g, const Record *record) {
  const Statement *statement = record->statement;
  if (grad_has_failed(g)) return;
  turn_to(g, statement);
  if (has_adjoint(g, &record->tapes)) reverse_loop(g, record);
  if (statement->kind != STATEMENT_STORE || !has_adjoint(g, &record->overwritten)) {
    undo(g, record);
    return;
  }
  const Array *target = statement->store.target, *after = view_of(g, target);
  if (is_shadow(g, target)) after = emit_snapshot(g, named_after(g, target, "new"), target);
  undo(g, record);
  Store store = copy_store(g->checker, &statement->store, (Replacements){.renamed = &g->views});
  reverse_store(g, &store,
                (Setting){view_of(g, target), after, table_get_pointer(&g->quotients, statement),
                          record->is_first});
}

// ---- The whole ----

// The statement of the kernel's own text that a callee's came from.
static Span written_at(Span span) {
  while (span.source->callee) span = span.source->call;
  return span;
}

static bool overwrites(const Record *record, const Array *array) {
  for (int i = 0; i < record->overwritten.count; i++)
    if (record->overwritten.items[i].array == array) return true;
  return false;
}

// The number of statements that have run when an argument has the contents that count: none, or if
// the block makes it, all that its first store became.
static int find_origin(const Grad *g, const Records *records, const Array *array) {
  if (!array) return 0;
  bool is_made = array->role == ARRAY_OUTPUT && g->gradient->block == &g->checker->program->body;
  int origin = 0;
  Span first = {0};
  for (int i = 0; i < records->count; i++) {
    const Statement *statement = records->items[i].statement;
    if (statement->kind == STATEMENT_DECLARE && statement->declare == array) {
      is_made = true;
      origin = i + 1;
    }
    if (!is_made || !overwrites(&records->items[i], array)) continue;
    Span span = written_at(statement->span);
    if (first.source && span.start != first.start) break;
    first = span;
    origin = i + 1;
  }
  return origin;
}

void reverse_gradient(Grad *g, StatementList *block) {
  const Gradient *gradient = g->gradient;
  int count = gradient->arguments.count;
  StatementList written = *block;
  *block = (StatementList){0};
  g->out = block;
  for (int i = 0; i < count; i++) argument_cell(g, gradient->arguments.items[i])->is_varied = true;
  Cell *value = array_cell(g, gradient->value);
  value->is_useful = true;
  find_activity(g, &written);
  Records records = run_forwards(g, &written);
  int *origins = NEW_ARRAY(g->arena, int, count), earliest = records.count;
  for (int i = 0; i < count; i++) {
    origins[i] = find_origin(g, &records, gradient->arguments.items[i].array);
    if (origins[i] < earliest) earliest = origins[i];
  }
  Contribution one = {new_read(g, gradient->value, NULL), NULL,
                      new_number(g, gradient->value->type, 1)};
  adjoint_add(g, &(Contributions){&one, 1, 0}, true);
  for (int done = records.count; done >= earliest; done--) {
    g->span = gradient->span;
    for (int i = 0; i < count; i++) {
      Argument argument = gradient->arguments.items[i];
      if (origins[i] == done) emit_copy(g, argument.result, argument_cell(g, argument)->adjoint);
    }
    if (done > earliest) run_backwards(g, &records.items[done - 1]);
  }
}
