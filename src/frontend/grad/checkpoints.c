// Cuts a long loop into segments. The reversal of the nest saves the state at the start of each
// segment, and within one segment at a time, at the cost of one more run. The last stands apart, so
// that the others have one length, and a short loop costs no more than it did:
//
//                                           for segment in 0..(T - 1) // 128 {
//   for t in 0..T { U = f(U) }      ->        for t in 0..128 { U = f(U) }
//                                           }
//                                           for t in (T - 1) // 128 * 128..T { U = f(U) }
#include "frontend/grad/reverse.h"

// About the square root of a long simulation's steps, at which the fewest states are held.
enum { SEGMENT = 128 };

// ---- Which loops ----

typedef struct {
  Grad *g;
  const Var *var;
  Table whole;    // the arrays from outside the loop that it overwrites
  int state_rank; // the highest among those that it reads too
  int step_rank;  // the highest of a slice that each iteration has to itself, as in `X[t, i]`
} Survey;

static void note_access(Survey *survey, const Array *array, const Expr *const *subscripts) {
  int rank = 0;
  bool moves = false;
  for (int axis = 0; axis < array->rank; axis++) {
    bool is_fixed = is_size_expr(subscripts[axis]);
    moves |= is_fixed && expr_uses(subscripts[axis], survey->var);
    rank += !is_fixed;
  }
  if (moves && rank > survey->step_rank) survey->step_rank = rank;
}

static bool note_read(const Expr *expr, void *context) {
  Survey *survey = context;
  if (expr->kind != EXPR_READ) return false;
  const Array *array = expr->read.array;
  note_access(survey, array, expr->read.subscripts);
  if (table_get_pointer(&survey->whole, array) && array->rank > survey->state_rank)
    survey->state_rank = array->rank;
  return false;
}

// Where each iteration has a matrix of its own, or a slice of its state's rank, as a layer or a
// token has, the kernel's arrays grow with the iterations as fast as the saved states do.
static bool outgrows_its_arrays(Grad *g, const Statement *loop) {
  Table empty = {.arena = g->arena};
  Survey survey = {g, loop->loop.var, .whole = empty};
  Slabs slabs = slabs_of(g, &loop->loop.body, &empty);
  for (int i = 0; i < slabs.count; i++)
    if (slab_is_whole(&slabs.items[i]))
      table_put_pointer(&survey.whole, slabs.items[i].array, &slabs.items[i]);
  StatementList stores = {0};
  collect_stores(g, loop, &stores);
  for (int i = 0; i < stores.count; i++)
    note_access(&survey, stores.items[i]->store.target, stores.items[i]->store.subscripts);
  statement_find(loop, note_read, &survey);
  return survey.step_rank < survey.state_rank && survey.step_rank < 2;
}

// The last segment takes over the loop's temporaries, so their shapes may not depend on its
// variables.
static bool has_changing_shapes(const StatementList *block) {
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    if (statement->kind == STATEMENT_FOR && has_changing_shapes(&statement->loop.body)) return true;
    for (int axis = 0; statement->kind == STATEMENT_DECLARE && axis < statement->declare->rank;
         axis++)
      if (uses_loop(statement->declare->dims[axis])) return true;
  }
  return false;
}

// As a loop's body, it makes a nest that has been cut already, here or by hand.
static bool is_one_loop(const StatementList *block) {
  return block->count == 1 && block->items[0]->kind == STATEMENT_FOR;
}

static bool needs_checkpoints(Grad *g, const Statement *loop) {
  if (loop->kind != STATEMENT_FOR || loop->loop.var->condition || !statement_is_active(g, loop))
    return false;
  const StatementList *body = &loop->loop.body;
  return !is_one_loop(body) &&
         !dimensions_exceed(g->checker->dimensions, new_int(g, SEGMENT),
                            index_extent(g, loop->loop.var), 0) &&
         !has_changing_shapes(body) && outgrows_its_arrays(g, loop);
}

// ---- Cutting one ----

static const Array *declare_early(Grad *g, const Array *shape, const Array *array) {
  return emit_twin(g, shape, array, "early");
}

static const Array *declare_same(Grad *g, const Array *shape, const Array *array) {
  (void)shape;
  add_statement(g->checker, g->out, STATEMENT_DECLARE, g->span)->declare = array;
  return array;
}

static void emit_body(Grad *g, const Statement *loop, const Expr *at, Redeclare *declare) {
  Replacements replacements = {&(Table){.arena = g->arena}, loop->loop.var, at};
  for (int i = 0; i < loop->loop.body.count; i++)
    emit_again(g, loop->loop.body.items[i], replacements, declare);
}

static void cut_into_segments(Grad *g, const Statement *loop, StatementList *block) {
  const Var *var = loop->loop.var;
  StatementList *outside = g->out;
  g->span = loop->span;
  const Expr *zero = new_int(g, 0), *length = new_int(g, SEGMENT);
  const Expr *last = new_apply(g, OP_SUB, index_extent(g, var), new_int(g, 1));
  const Expr *count = new_apply(g, OP_FLOOR_DIV, new_apply(g, OP_MAX, last, zero), length);
  g->out = block;
  Var *segment = emit_loop(g, "segment", zero, count);
  segment->counts_segments = true;
  const Expr *done = new_apply(g, OP_MUL, new_var(g, segment), length);
  const Expr *step = new_var(g, emit_loop(g, var->name, zero, length));
  emit_body(g, loop, new_apply(g, OP_ADD, new_apply(g, OP_ADD, var->start, done), step),
            declare_early);
  g->out = block;
  g->span = loop->span;
  const Expr *start = new_apply(g, OP_ADD, var->start, new_apply(g, OP_MUL, count, length));
  emit_body(g, loop, new_var(g, emit_loop(g, var->name, start, var->end)), declare_same);
  g->out = outside;
}

StatementList with_checkpoints(Grad *g, const StatementList *block) {
  if (g->depth > 0 && is_one_loop(block)) return *block;
  StatementList cut = {0};
  for (int i = 0; i < block->count; i++)
    if (needs_checkpoints(g, block->items[i]))
      cut_into_segments(g, block->items[i], &cut);
    else
      LIST_PUSH(g->arena, &cut, block->items[i]);
  return cut;
}
