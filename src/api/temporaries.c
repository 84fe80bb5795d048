// An output and a temporary both start as zeros and may be read back, so one becomes the other by
// joining the signature and losing its declaration. Every read and store points at the Array, and
// needs no change. The casts below drop const from objects that the frontend made in our arena.
#include "api/temporaries.h"

static const Expr *at_least_zero(Arena *arena, const Expr *dim) {
  if (dim->kind == EXPR_VAR && dim->var->kind == VAR_SIZE) return dim;
  Expr *zero = NEW(arena, Expr), *larger = NEW(arena, Expr);
  *zero = (Expr){EXPR_CONSTANT, TYPE_I64, dim->span, .constant = {TYPE_I64, .i = 0}};
  *larger = (Expr){EXPR_APPLY, TYPE_I64, dim->span, .apply = {OP_MAX, {dim, zero}}};
  return larger;
}

static void join_signature(Arena *arena, Program *program, Array *array) {
  const Array **arrays = program->arrays.items;
  int place = program->signature_array_count++;
  for (int id = array->id; id > place; id--) {
    arrays[id] = arrays[id - 1];
    ((Array *)arrays[id])->id = id;
  }
  arrays[place] = array;
  array->id = place;
  array->role = ARRAY_OUTPUT;
  for (int axis = 0; axis < array->rank && array->is_implicit; axis++)
    array->dims[axis] = at_least_zero(arena, array->dims[axis]);
  array->is_implicit = false;
}

static hier_status refuse(Arena *arena, const Program *program, const char *name) {
  const char **names = NEW_ARRAY(arena, const char *, program->arrays.count);
  for (int i = 0; i < program->arrays.count; i++) {
    const Array *array = program->arrays.items[i];
    names[i] = array->name;
    if (!text_equal(array->name, name)) continue;
    if (array->role == ARRAY_OUTPUT) return HIER_OK;
    if (array->role != ARRAY_TEMPORARY)
      return FAIL(HIER_ERROR_USAGE, "'%s' is a %s, not a temporary", name,
                  array->role == ARRAY_TABLE ? "table" : "parameter");
    return FAIL(HIER_ERROR_USAGE,
                "the temporary '%s' lasts for one iteration of its loop; to see its last value, "
                "declare it before the loop",
                name);
  }
  return handle_fail_unknown(arena, text_format(arena, "'%s' has no array", program->name), name,
                             names, program->arrays.count);
}

hier_status temporaries_expose(Arena *arena, const Program *program, const char *name) {
  Program *changed = (Program *)program;
  StatementList *body = &changed->body;
  for (int i = 0; i < body->count; i++) {
    const Statement *statement = body->items[i];
    if (statement->kind != STATEMENT_DECLARE || !text_equal(statement->declare->name, name))
      continue;
    join_signature(arena, changed, (Array *)statement->declare);
    for (body->count--; i < body->count; i++) body->items[i] = body->items[i + 1];
    return HIER_OK;
  }
  return refuse(arena, program, name);
}
