// Keeps what statements overwrite. A derivative needs the arrays as its statement saw them, so each
// is copied first. Nearly all of those copies are never read, and prune.c drops them.
//
// Where a loop's iteration stores only a slab, such as `H[t, :]`, only that is saved. It is put
// back into a shadow: one copy of the array, which runs backwards in place.
#include "frontend/grad/reverse.h"

const char *named_after(const Grad *g, const Array *array, const char *part) {
  return text_format(g->arena, "%s_%s", array->name, part);
}

bool is_shadow(const Grad *g, const Array *array) { return table_get_pointer(&g->shadows, array); }

const Array *view_of(const Grad *g, const Array *array) {
  const Array *view = table_get_pointer(&g->views, array);
  return view ? view : array;
}

void share_cell(Grad *g, const Array *copy, const Array *array) {
  table_put_pointer(&g->cells, copy, array_cell(g, array));
}

// ---- Slabs ----

typedef struct {
  Grad *g;
  Table *inner; // the arrays and the loops' variables that belong to the statement
  Table whole;  // the arrays that are saved whole
  Slabs slabs;
} Survey;

static bool is_inner_var(const Expr *expr, void *inner) {
  return expr->kind == EXPR_VAR && table_get_pointer(inner, expr->var);
}

bool slab_is_whole(const Slab *slab) {
  for (int axis = 0; axis < slab->array->rank; axis++)
    if (slab->fixed[axis]) return false;
  return true;
}

static void survey_store(Survey *survey, const Store *store) {
  Slab slab = {.array = store->target};
  if (table_get_pointer(survey->inner, slab.array) || table_get_pointer(&survey->whole, slab.array))
    return;
  for (int axis = 0; axis < slab.array->rank; axis++) {
    const Expr *subscript = store->subscripts[axis];
    if (is_size_expr(subscript) && !expr_find(subscript, is_inner_var, survey->inner))
      slab.fixed[axis] = subscript;
  }
  if (slab_is_whole(&slab)) table_put_pointer(&survey->whole, slab.array, slab.array);
  LIST_PUSH(survey->g->arena, &survey->slabs, slab);
}

static void survey_block(Survey *survey, const StatementList *block) {
  for (int i = 0; i < block->count; i++) {
    const Statement *statement = block->items[i];
    switch (statement->kind) {
    case STATEMENT_DECLARE: table_put_pointer(survey->inner, statement->declare, statement); break;
    case STATEMENT_STORE: survey_store(survey, &statement->store); break;
    case STATEMENT_FOR:
      table_put_pointer(survey->inner, statement->loop.var, statement);
      survey_block(survey, &statement->loop.body);
      break;
    }
  }
}

Slabs slabs_of(Grad *g, const StatementList *block, Table *inner) {
  Survey survey = {g, inner, .whole.arena = g->arena};
  survey_block(&survey, block);
  Slabs slabs = {0};
  for (int i = 0; i < survey.slabs.count; i++) {
    Slab slab = survey.slabs.items[i];
    if (slab_is_whole(&slab) || !table_get_pointer(&survey.whole, slab.array))
      LIST_PUSH(g->arena, &slabs, slab);
  }
  return slabs;
}

void slab_declare(Grad *g, Slab *slab, const Var *loop) {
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

void slab_save(Grad *g, const Slab *slab, const Var *loop) {
  Store store = saving(g, slab, loop);
  Type type = slab->array->type;
  const Expr *zero = new_number(g, type == TYPE_BOOL ? type : type_widened(type), 0);
  if (!slab_is_whole(slab)) store.value = new_cast(g, new_fallback(g, store.value, zero), type);
  emit_store(g, store);
}

Store slab_restoring(const Grad *g, const Slab *slab, const Var *loop) {
  Store save = saving(g, slab, loop);
  return (Store){slab->array, save.value->read.subscripts, .skips_outside = !slab_is_whole(slab),
                 .indices = save.indices, .value = new_read(g, slab->saved, save.subscripts)};
}

// ---- Statements ----

void save_overwritten(Grad *g, Record *record) {
  Slabs slabs =
      slabs_of(g, &(StatementList){&record->statement, 1, 0}, &(Table){.arena = g->arena});
  Table copied = {.arena = g->arena};
  for (int i = 0; i < slabs.count; i++) {
    Slab slab = slabs.items[i];
    bool matters = is_active(g, slab.array) || array_cell(g, slab.array)->is_consulted;
    if (!matters || table_get_pointer(&copied, slab.array)) continue;
    if (table_get_pointer(&g->finished, slab.array)) {
      LIST_PUSH(g->arena, &record->overwritten, slab);
      continue;
    }
    if (!is_shadow(g, slab.array)) {
      slab = (Slab){.array = slab.array};
      table_put_pointer(&copied, slab.array, slab.array);
    }
    slab_declare(g, &slab, NULL);
    slab_save(g, &slab, NULL);
    LIST_PUSH(g->arena, &record->overwritten, slab);
  }
}

void undo_overwritten(Grad *g, const Record *record) {
  for (int i = 0; i < record->overwritten.count; i++) {
    const Slab *slab = &record->overwritten.items[i];
    if (!slab->saved) continue;
    if (is_shadow(g, slab->array)) {
      emit_store(g, slab_restoring(g, slab, NULL));
    } else {
      share_cell(g, slab->saved, slab->array);
      table_put_pointer(&g->views, slab->array, slab->saved);
    }
  }
}
